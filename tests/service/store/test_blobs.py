"""Blobs in a folder, and on a real S3 server."""

import random
import threading
import time
from contextlib import closing

import pytest
from werkzeug import Response
from werkzeug.serving import make_server

from dgl_bot.config.reader import FileError
from dgl_bot.config.settings import read_settings
from dgl_bot.maintenance import replicas
from dgl_bot.maintenance.retention import Retention
from dgl_bot.store.backup import back_up, restore
from dgl_bot.store.blobs.base import BlobsUnavailableError
from dgl_bot.store.blobs.factory import open_blobs
from dgl_bot.store.database import Database
from tests.service.world import REPO
from tests.support.processes import free_port
from tests.support.seaweedfs import BUCKET, KEYS, SeaweedFS


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch, closing(SeaweedFS(tmp_path_factory.mktemp("s3"))) as server:
        for name, value in KEYS.items():
            patch.setenv(name, value)
        yield server


@pytest.fixture(params=["folder", "s3"])
def blobs(request, tmp_path):
    return open_blobs(
        tmp_path if request.param == "folder" else request.getfixturevalue("s3").url(tmp_path.name)
    )


def test_blobs_of_any_size_come_back_whole(blobs):
    contents = {f"logs/1/{size}": random.Random(size).randbytes(size) for size in (0, 1, 17 * 2**20 + 1)}
    for key, data in contents.items():
        blobs.write(key, (data[start : start + 70_000] for start in range(0, len(data), 70_000)))
        assert b"".join(blobs.stream(key)) == data
    blobs.write("logs-other/1", [b"x"])
    listed = list(blobs.list("logs"))
    assert {blob.key: blob.size for blob in listed} == {key: len(data) for key, data in contents.items()}
    assert all(abs(blob.written_at - time.time()) < 900 for blob in listed)
    blobs.delete([*contents, "logs/never/there"])
    assert [blob.key for blob in blobs.list()] == ["logs-other/1"]
    with pytest.raises(FileNotFoundError):
        list(blobs.stream("logs/1/1"))


def test_many_small_blobs_are_read_in_order(blobs):
    for number in range(20):
        blobs.write(f"logs/{number}", [b"%d" % number])
    assert list(map(int, blobs.read_each(f"logs/{number}" for number in range(20)))) == list(range(20))


def test_an_upload_that_breaks_off_leaves_nothing(blobs, s3):
    def pieces():
        yield bytes(9 * 2**20)
        raise ConnectionResetError("the runner hung up")

    with pytest.raises(ConnectionResetError):
        blobs.write("artifacts/1/a", pieces())
    assert list(blobs.list()) == []
    assert s3.client.list_multipart_uploads(Bucket=BUCKET).get("Uploads", []) == []


def test_a_missing_or_wrong_region_is_named(monkeypatch):
    for name, value in KEYS.items():
        monkeypatch.setenv(name, value)
    server = make_server("127.0.0.1", 0, Response(status=301))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    try:
        with pytest.raises(BlobsUnavailableError, match=r"another region; .*\?region="):
            list(open_blobs(f"s3://far/a?endpoint=http://127.0.0.1:{server.port}").list())
    finally:
        server.shutdown()


def test_trouble_with_s3_names_its_cause(s3, monkeypatch):
    with pytest.raises(BlobsUnavailableError, match="s3://absent/a: there is no such bucket"):
        list(open_blobs(s3.url("a", bucket="absent")).list())
    with pytest.raises(BlobsUnavailableError, match=r"s3://dgl-bot/a: .*error sending request"):
        open_blobs(f"s3://dgl-bot/a?endpoint=http://127.0.0.1:{free_port()}").write("x", [b"x"])
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(BlobsUnavailableError, match="403"):
        open_blobs(s3.url("a")).write("x", [b"x"])
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(BlobsUnavailableError, match="set AWS_ACCESS_KEY_ID"):
        open_blobs(s3.url("a"))


@pytest.mark.parametrize("database", ["postgresql"])
def test_replicas_that_share_no_disk_serve_a_build_from_s3(world, s3, tmp_path):
    pipeline = "stages: [{name: A, run: x, artifacts: out}, {name: B, run: x, needs: A}]"
    world.start(pipeline, blob_url=s3.url("service")).open_pull()
    first = world.runner.claim()
    first.log("one\n"), first.log("two\n", 4)
    assert first.call("PUT", "artifacts", content=b"archive").status_code == 204
    first.report()

    leader = world.background
    world.use(world.add_replica())
    world.github.git_is_down = True
    second = world.runner.claim()
    assert second.call("GET", f"artifacts/{first.assignment.attempt_id}").content == b"archive"
    second.fetch()
    assert world.bot.mirrors[REPO].has(second.commit)
    second.report()
    replicas.leave(world.bot)
    world.use(leader)
    world.reply()
    assert "one\ntwo\n" in world.get("/builds/1/log")
    assert not list(world.folder.rglob("blobs"))

    back_up(world.bot.db, world.bot.blobs, tmp_path / "backup")
    with closing(Database(tmp_path / "restored.db")) as db:
        restore(db, copy := open_blobs(s3.url("restored")), tmp_path / "backup")
    kept = (blob for prefix in ("logs", "artifacts", "sources") for blob in world.bot.blobs.list(prefix))
    assert {blob[:2] for blob in copy.list()} == {blob[:2] for blob in kept}

    world.clock.now += 100 * 86400
    world.restart()
    Retention(world.bot).run()
    assert {blob.key for blob in world.bot.blobs.list()} == {"owner", f"replicas/{world.bot.replica}"}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("blob_url: bucket", "expected s3://bucket/prefix or file:///folder"),
        ("blob_url: file://relative/folder", "expected s3://bucket/prefix or file:///folder"),
        ("blob_url: s3://key:secret@bucket", "give the keys as AWS_ACCESS_KEY_ID"),
        ("blob_url: s3://bucket?endpont=x", "unknown option `endpont`"),
        ("blob_url: s3://bucket?endpoint=host", "expected an endpoint"),
        ("database_url: mysql://user:secret@host/bot", "expected postgresql://"),
        ("keep_logs: 90", "such as 90d, or `forever`"),
        ("keep_artifacts: 0d", "expected 1 to 36,500 days"),
    ],
)
def test_a_bad_place_or_term_is_refused(tmp_path, line, cause):
    (tmp_path / "settings.yml").write_text(line)
    with pytest.raises(FileError) as refusal:
        read_settings(tmp_path / "settings.yml")
    assert (cause in str(refusal.value), "secret@" in str(refusal.value)) == (True, False)
