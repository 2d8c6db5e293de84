"""No untrusted job reads what belongs to a service, wherever it lies."""

import os

import pytest
import typer
import zstandard

from dgl_bot.bot import open_database
from dgl_bot.config.settings import Settings
from dgl_bot.store.backup import back_up
from dgl_runner.cli.options import checked_mounts
from dgl_runner.isolation import service_files
from tests.runners.rig import need_bubblewrap


@pytest.fixture(scope="module")
def backup(tmp_path_factory):
    folder = tmp_path_factory.mktemp("service")
    db = open_database(Settings(data_dir=folder / "data"))
    back_up(db, None, folder / "backup")
    db.engine.dispose()
    return (folder / "backup").read_bytes()


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def test_what_each_kind_of_job_reads(service, start_runner, tmp_path, backup):
    need_bubblewrap()
    for_all = {
        "open/a/b/set.tar.zst": zstandard.compress(b"rows"),
        "open/a/b/broken.zst": zstandard.FRAME_HEADER + b"rows",
        "open/a/b/owner": b"A team",
        "tools/program": b"code",
        "vouched/a/set": b"rows",
    }
    for_trusted = {
        "closed/set": b"rows",
        "open/closed too/set": b"rows",
        "open/a/b/c/renamed": backup,
        "open/a/b/c/beside the backup": b"rows",
        "open/a/unpacked/one.tar": zstandard.ZstdDecompressor().stream_reader(backup).read(),
        "open/a/b/store/owner": b"0" * 64,
        "open/a/b/store/logs/1/chunk": b"a log",
        "open/a/b/data/dgl-bot.db": b"rows",
        "open/a/b/dgl-bot.db.bak": b"rows",
        "open/a/b/dgl-bot-server.yml": b"settings",
        "open/a/b/.env": b"tokens",
        "tools/backups/monday": backup,
    }
    for_none = {
        "closed/nightly.tar.zst": backup,
        "closed/blobs/owner": b"0" * 64,
        "data/dgl-bot.db": b"rows",
    }
    write(top := tmp_path / "machine", for_all | for_trusted | for_none)
    mounts = ("closed", "open:public", "open/closed too", "data:public", "vouched:public:unsearched")
    options = [f"--mount={top}/{mount}" for mount in mounts]
    start_runner("--sandbox=on", *options, variables={"PATH": f"{top}/tools:{os.environ['PATH']}"})
    for trusted, readable in ((True, for_all | for_trusted), (False, for_all)):
        attempt = service.stage(f"find '{top}' -type f -size +0 -printf '%P\\n'", trusted=trusted)
        assert (attempt.wait().outcome, sorted(attempt.output)) == ("succeeded", sorted(readable))
    assert f"Not mounted, as the job is untrusted: {top}/closed, " in attempt.text
    assert f"Part of {top}/open is covered" in attempt.text
    assert f"All of {top}/data is covered" in attempt.text


def test_a_mount_that_has_outgrown_the_search_is_covered(service, start_runner, tmp_path):
    need_bubblewrap()
    write(tmp_path / "sets", {"first": b""})
    prelude = "from dgl_runner.isolation import service_files; service_files.MAX_FOUND = 2"
    start_runner("--sandbox=on", f"--mount={tmp_path}/sets:public", prelude=prelude)
    before = service.stage(f"ls {tmp_path}/sets", trusted=False)
    assert (before.wait().outcome, before.output) == ("succeeded", ["first"])
    write(tmp_path / "sets", {f"{number}/.env": b"" for number in range(3)})
    after = service.stage(f"ls {tmp_path}/sets", trusted=False)
    assert (after.wait().outcome, after.output) == ("succeeded", [])
    assert f"{tmp_path}/sets is covered: it has over 2 private or unreadable files" in after.text


def test_a_public_mount_past_the_limit_is_refused_at_the_start(tmp_path, monkeypatch):
    monkeypatch.setattr(service_files, "MAX_ENTRIES", 3)
    write(tmp_path, {f"many/{number}": b"" for number in range(3)})
    with pytest.raises(typer.BadParameter, match=r"has over 3 files and folders.*add :unsearched"):
        checked_mounts([f"{tmp_path}:public"], [])
    assert checked_mounts([f"{tmp_path}:public"], [tmp_path / "many"])
    assert len(checked_mounts([f"{tmp_path}:public:unsearched", str(tmp_path)], [])) == 2


def test_the_search_opens_no_pipe_and_follows_no_link(tmp_path, backup):
    write(tmp_path, {"outside/backup": backup, "top/a/backup": backup})
    os.mkfifo(tmp_path / "top/owner")
    (tmp_path / "top/out").symlink_to("../outside")
    (tmp_path / "top/loop").symlink_to(".")
    assert service_files.search(tmp_path / "top", [], lambda: None) == ([tmp_path / "top/a/backup"], [])


def test_a_closed_mount_is_covered_in_a_folder_of_tools(service, start_runner, tmp_path):
    need_bubblewrap()
    (licence := tmp_path / "tools/licence").mkdir(parents=True)
    (licence / "key").write_text("private\n")
    variables = {"PATH": f"{os.environ['PATH']}:{licence.parent}"}
    start_runner("--sandbox=on", "--mount", licence, variables=variables)
    for trusted, seen in ((True, ["key"]), (False, [])):
        (attempt := service.stage(f"ls {licence}", trusted=trusted)).wait()
        assert attempt.output == seen
