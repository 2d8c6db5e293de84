"""What a sandboxed job has of the git cache, and of an `origin` on its machine."""

import io
import os
import shutil
import subprocess
import tarfile

import pytest

from tests.runners.fake_service import until
from tests.runners.rig import Repository, need_bubblewrap, with_source
from tests.support.prerequisites import lacking


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    (folder := tmp_path_factory.mktemp("machine") / "signals").mkdir()
    return folder.parent


@pytest.fixture(scope="module")
def served(serve, machine):
    need_bubblewrap()
    return serve("--sandbox=on", "--slots=2", "--mount", machine / "signals", "--hide", machine / "hidden")


def test_a_job_borrows_the_packs_and_cannot_change_them(served):
    change = """
        for pack in "$(cat .git/objects/info/alternates)"/pack/*; do
          chmod 644 "$pack" || echo >> "$pack" || rm "$pack" || ln "$pack" mine || echo kept
        done 2>/dev/null | uniq"""
    work = "git -c user.name=a -c user.email=a@example.org commit -qm new --allow-empty; git gc -q; git fsck"
    attempt = served.stage(
        "ls .git/objects/pack", change, work, "git clone -qn . /tmp/copy; git -C /tmp/copy show HEAD:README"
    )
    assert (attempt.wait().outcome, attempt.output) == ("succeeded", ["kept", "first"]), attempt.text


def test_a_job_keeps_its_history_while_the_cache_is_repacked_and_removed(served, machine):
    waiting = served.stage(f"echo ready; until test -e {machine}/signals/go; do sleep 0.05; done", "git fsck")
    until(lambda: waiting.output)
    (cache,) = (served.runner.work_dir / "git/trusted").iterdir()
    before = set(cache.glob("objects/pack/*.pack"))
    os.utime(cache / "collected", (0, 0))
    served.repository.commit({"more": "text"})
    assert served.stage("true").wait().outcome == "succeeded"
    assert not before & set(cache.glob("objects/pack/*.pack"))
    shutil.rmtree(cache)
    (machine / "signals/go").touch()
    assert (waiting.wait().outcome, waiting.output) == ("succeeded", ["ready"])


def test_a_git_folder_that_becomes_an_artifact_is_whole(served):
    attempt = served.stage("true", artifacts=[".git"])
    assert attempt.wait().outcome == "succeeded"
    with tarfile.open(fileobj=io.BytesIO(attempt.artifacts)) as archive:
        names = archive.getnames()
    assert any(name.endswith(".pack") for name in names)
    assert ".git/objects/info/alternates" not in names


def test_only_a_trusted_job_fetches_submodules_and_lfs_files_from_a_local_origin(served, machine):
    if not shutil.which("git-lfs"):
        lacking("install git-lfs")
    origin, library, other = served.repository, Repository(machine / "library"), Repository(machine / "other")
    origin.git("lfs", "install", "--local")
    origin.git(
        "-c", "protocol.file.allow=always", "submodule", "add", os.path.relpath(library.path, origin.path)
    )
    origin.git("config", "--file=.gitmodules", "submodule.other.url", str(other.path))
    origin.commit({".gitattributes": "large filter=lfs\n", "large": "from LFS\n"})
    assert "git-lfs" in origin.git("show", "HEAD:large")
    if os.getuid() == 0:  # as where the runner has a user of its own
        subprocess.run(["chown", "-R", "1234", library.path], check=True)
    places = (origin.path / ".git/HEAD", library.path / ".git/HEAD", origin.path / "README", other.path)
    look = f"for place in {' '.join(map(str, places))}; do if test -e $place; then echo $place; fi; done"
    fetch = (
        "git submodule -q update --init; git lfs install >/dev/null; git lfs pull; cat library/README large"
    )
    write = f"! touch {origin.path}/.git/new 2>/dev/null"
    trusted = with_source(served, lambda: served.stage(look, fetch, write), origin=str(origin.path))
    untrusted = with_source(served, lambda: served.stage(look, trusted=False), origin=str(origin.path))
    assert trusted.wait().outcome == "succeeded", trusted.text
    assert trusted.output == [*map(str, places[:2]), "first", "from LFS"]
    assert (untrusted.wait().outcome, untrusted.output) == ("succeeded", [])


def test_a_hidden_origin_stays_hidden(served, machine):
    hidden = Repository(machine / "hidden")
    attempt = with_source(served, lambda: served.stage(f"test ! -e {hidden.path}"), origin=str(hidden.path))
    assert attempt.wait().outcome == "succeeded"
