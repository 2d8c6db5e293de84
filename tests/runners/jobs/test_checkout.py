import os
import random
import shutil
import subprocess

import pytest

from tests.runners.fake_service import DROP, refusal
from tests.runners.rig import with_source


def test_the_pinned_commit_is_tested_after_its_branch_has_moved(served):
    repository = served.repository
    repository.git("tag", "v1")
    pinned = repository.commit({"README": "pinned\n"})
    repository.git("update-ref", "refs/dgl-bot/kept", pinned)
    repository.git("reset", "--hard", "v1")
    moved = repository.commit({"README": "forced\n"})
    attempt = served.stage(
        "cat README; git rev-parse HEAD origin/main",
        "git describe --tags --abbrev=0; git rev-list --count HEAD",
        "git remote get-url origin; git status --porcelain",
        commit=pinned,
    )
    assert attempt.wait().outcome == "succeeded"
    assert attempt.output == ["pinned", pinned, moved, "v1", "2", "https://forge.example/lab/tool.git"]


@pytest.mark.parametrize(("default", "found"), [("main", ["origin/main"]), ("gone", []), (None, [])])
def test_origin_head_is_the_default_branch(served, default, found):
    command = "git symbolic-ref --quiet --short refs/remotes/origin/HEAD || true"
    attempt = with_source(served, lambda: served.stage(command), default_branch=default)
    assert (attempt.wait().outcome, attempt.output) == ("succeeded", found)


def test_odd_names_of_refs_stay_as_they_are(served):
    served.repository.git("tag", "--annotate", "--message=m", "größe/1")
    served.repository.git("branch", "refs/heads/x")
    attempt = served.stage("git for-each-ref --format='%(refname) %(objecttype)'; git fsck --no-dangling")
    assert attempt.wait().outcome == "succeeded"
    assert {"refs/tags/größe/1 tag", "refs/remotes/origin/refs/heads/x commit"} <= set(attempt.output)


def test_no_token_is_stored(served):
    attempt = served.stage(f"! grep -r -e '-token[-]' '{served.runner.work_dir}'")
    assert (attempt.wait().outcome, attempt.output) == ("succeeded", [])


def test_later_jobs_fetch_little_but_trust_keeps_caches_apart(served):
    served.repository.commit({"big": random.Random(0).randbytes(200_000).hex()})
    first = served.stage("true")
    first.wait()
    served.repository.commit({"small": "change"})
    second, untrusted = served.stage("test -s big -a -s small"), served.stage("true", trusted=False)
    assert [attempt.wait().outcome for attempt in (second, untrusted)] == ["succeeded"] * 2
    assert second.git_bytes < 10_000 < 200_000 < min(first.git_bytes, untrusted.git_bytes)


def test_the_cache_stays_small_however_many_commits_pass_through_it(served):
    repository, commits = served.repository, []
    for number in range(15):
        commits.append(repository.commit({"passing": str(number)}))
        repository.git("update-ref", f"refs/dgl-bot/{number}", commits[-1])
        repository.git("reset", "--hard", "HEAD^")
        assert served.stage("true", commit=commits[-1]).wait().outcome == "succeeded"
    (cache,) = (served.runner.work_dir / "git/trusted").iterdir()
    assert len(list(cache.glob("objects/pack/*.pack"))) <= 12
    os.utime(cache / "collected", (0, 0))
    attempt = served.stage(f"! git cat-file -e {commits[0]}")
    assert attempt.wait().outcome == "succeeded"


def _empty_objects(cache, blob):
    for path in (cache / "objects").rglob("*"):
        if path.is_file():
            path.unlink()
            path.touch()


def _lose_a_blob(cache, blob):
    for index in list(cache.glob("objects/pack/*.idx")):
        listing = subprocess.check_output(["git", "show-index"], input=index.read_bytes()).decode()
        if blob in listing:
            others = "".join(f"{line.split()[1]}\n" for line in listing.splitlines() if blob not in line)
            packing = ["git", "-C", cache, "pack-objects", "--quiet", "objects/pack/pack"]
            subprocess.check_output(packing, input=others.encode())
            for path in index.parent.glob(f"{index.stem}.*"):
                path.unlink()


def _lose_the_refs(cache, blob):
    (cache / "packed-refs").unlink()


@pytest.mark.parametrize("damage", [_empty_objects, _lose_a_blob, _lose_the_refs])
def test_a_broken_cache_is_rebuilt(served, damage):
    served.repository.commit({"old": damage.__name__})
    served.stage("true").wait()
    (cache,) = (served.runner.work_dir / "git/trusted").iterdir()
    damage(cache, served.repository.git("rev-parse", "HEAD:old"))
    served.repository.commit({"new": damage.__name__})
    broken, fixed = served.stage("cat old"), served.stage("true")
    assert (broken.wait().outcome, broken.output) == ("succeeded", [damage.__name__])
    assert "fetched afresh" in broken.text
    assert fixed.wait().outcome == "succeeded"
    assert "fetched afresh" not in fixed.text


def test_a_checkout_outlasts_a_short_outage(served):
    served.faults["source.pack"] = [refusal(503, "Busy."), DROP]
    assert served.stage("test -s README").wait().outcome == "succeeded"


def test_a_failed_checkout_is_abandoned_and_keeps_the_cache(serve):
    served = serve(prelude="from dgl_runner.jobs import job; job._PATIENCE = 0.5")
    served.stage("true").wait()
    missing = served.stage("echo ran", commit="1" * 40)
    assert missing.wait().message == "The checkout failed: There is no such commit."
    served.faults["source.pack"] = [(200, b"<html>")] * 2
    garbled = served.stage("echo ran")
    assert "not a list of refs and a pack" in garbled.wait().message
    served.faults["source.pack"] = [(200, b"#\n#\n!git failed\n")] * 2
    assert served.stage("echo ran").wait().message == "The checkout failed: at the service, git failed"
    served.faults["source.pack"] = [refusal(503, "Busy.")] * 100
    refused = served.stage("echo ran")
    assert refused.wait().message == "The job's files did not come: Busy."
    assert [(each.result.outcome, each.output) for each in (missing, garbled, refused)] == [
        ("abandoned", [])
    ] * 3
    served.faults.clear()
    later = served.stage("true")
    assert later.wait().outcome == "succeeded"
    assert later.git_bytes < 10_000


def test_a_ref_is_never_taken_for_a_commit(served):
    result = served.stage("true", commit="main").wait()
    assert (result.outcome, "not a full commit id" in result.message) == ("error", True)


def test_each_job_has_a_fresh_folder_which_goes_with_its_read_only_files(served, tmp_path):
    (tmp_path / "kept").touch()
    first = served.stage(
        f"mkdir -p a/b; touch a/b/c; ln -s '{tmp_path}' a/link; chmod 0 a/b/c a/b; chmod 500 a ."
    )
    second = served.stage("test ! -e a")
    assert [attempt.wait().outcome for attempt in (first, second)] == ["succeeded"] * 2
    served.runner.wait_until_clean()
    assert (tmp_path / "kept").exists()


def test_a_job_cannot_reach_the_caches_objects_through_its_own(served):
    attempt = served.stage("find .. -name '*.pack' -links +1", "ls .git/objects/pack/*.pack >/dev/null")
    assert (attempt.wait().outcome, attempt.output) == ("succeeded", [])


def test_a_tree_too_deep_for_any_path_is_removed(served):
    script = "import os\nfor _ in range(1500):\n    os.mkdir('nested'); os.chdir('nested')"
    assert served.stage(script, shell="python").wait().outcome == "succeeded"
    served.runner.wait_until_clean()


def test_without_git_the_source_comes_as_an_archive(service, start_runner, tmp_path):
    repository = service.repository
    (repository.path / "outward").symlink_to("/etc/hostname")
    (repository.path / "tool").write_text("#!/bin/sh\necho ran\n")
    (repository.path / "tool").chmod(0o755)
    repository.commit({})
    attempt = service.stage("./tool; test -L outward; test ! -e .git", shell="/bin/sh -e")
    start_runner("--once", variables={"PATH": str(tmp_path)})
    assert (attempt.wait().outcome, attempt.output) == ("succeeded", ["ran"])


def test_git_lfs_is_told_to_fetch_nothing(service, start_runner, tmp_path):
    (tmp_path / ".gitconfig").write_text('[filter "probe"]\nsmudge = echo skip=$GIT_LFS_SKIP_SMUDGE\n')
    service.repository.commit({".gitattributes": "README filter=probe\n", "README": "pointer\n"})
    attempt = service.stage("cat README")
    start_runner("--once", variables={"HOME": str(tmp_path)})
    assert (attempt.wait().outcome, attempt.output) == ("succeeded", ["skip=1"])


def test_a_deleted_work_folder_is_made_again(served):
    served.runner.wait_until_clean()
    shutil.rmtree(served.runner.work_dir)
    assert served.stage("cat README").wait().outcome == "succeeded"
