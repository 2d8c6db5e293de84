"""Logs by byte range, and builds and logs as server-sent events."""

import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import zstandard
from sqlalchemy import update

from dgl_bot.store.logs import ranges
from dgl_bot.store.models import Token
from tests.service.visits import Page, sign_in
from tests.service.world import ONE_STAGE
from tests.support.prerequisites import eventually

STAGE = {"stage": "unit TEST"}


def send(attempt, data, offset):
    reply = attempt.call("POST", "log", params={"offset": offset}, content=zstandard.compress(data))
    return reply.raise_for_status().json()["size"]


def events(world, path, last=None, wait=0, **params):
    headers = world.reader | ({"Last-Event-ID": last} if last else {})
    reply = world.http.get(f"/api/v1/builds/1{path}", params={"wait": wait, **params}, headers=headers)
    assert reply.headers["content-type"].startswith("text/event-stream"), reply.text
    blocks = [
        dict(line.split(": ", 1) for line in text.split("\n")) for text in reply.text.split("\n\n") if text
    ]
    return [(block["event"], block["id"], json.loads(block["data"])) for block in blocks if "event" in block]


def texts(found):
    return [(data["attempt"], data["text"]) if kind == "log" else data["status"] for kind, _, data in found]


@pytest.fixture
def running(world):
    world.start(ONE_STAGE).open_pull()
    return world.runner.claim()


def test_any_range_of_a_log_is_those_very_bytes(world, running, monkeypatch):
    monkeypatch.setattr(ranges, "_CHUNKS_PER_QUERY", 3)
    draws, size = random.Random(1), 0
    log = draws.randbytes(1000)
    while size < len(log):
        size = send(running, log[size : size + draws.randint(1, 150)], size)

    def get(wanted):
        reply = world.http.get(
            "/api/v1/builds/1/log/raw", params=STAGE, headers=world.reader | {"Range": wanted}
        )
        return reply.status_code, reply.headers.get("content-range"), reply.content

    for first, last in (sorted(draws.choices(range(1000), k=2)) for _ in range(12)):
        assert get(f"bytes={first}-{last}") == (206, f"bytes {first}-{last}/1000", log[first : last + 1])
    for tail in ("bytes=990-", "bytes=-10", "bytes=990-5000"):
        assert get(tail) == (206, "bytes 990-999/1000", log[990:])
    assert get("bytes=-5000") == (206, "bytes 0-999/1000", log)
    for ignored in ("", "lines=1-2", "bytes=5-1", "bytes=0-1,5-6", "bytes=-"):
        assert get(ignored) == (200, None, log)
    for beyond in ("bytes=1000-", "bytes=-0"):
        assert get(beyond)[:2] == (416, "bytes */1000")


@pytest.mark.parametrize("database", ["sqlite"])
def test_a_range_reads_only_the_chunks_that_hold_it(world, running, monkeypatch):
    for start in range(0, 100, 10):
        send(running, b"0123456789", start)
    opened, read = [], world.bot.blobs.read_each
    monkeypatch.setattr(world.bot.blobs, "read_each", lambda keys: opened.extend(keys) or read(opened))
    reply = world.http.get(
        "/api/v1/builds/1/log/raw", params=STAGE, headers=world.reader | {"Range": "bytes=58-61"}
    )
    assert (reply.text, len(opened)) == ("8901", 2)


@pytest.mark.parametrize("database", ["sqlite"])
def test_a_log_resumes_where_it_broke_off_and_never_splits_a_character(world, running):
    log = "one\r\n\ndata: 中文\n".encode()
    size = send(running, log[:13], 0)
    first = events(world, "/log/events", **STAGE)
    assert first == [
        (
            "log",
            "1:12",
            {"stage": "Unit test", "attempt": 1, "offset": 0, "end": 12, "text": "one\r\n\ndata: "},
        )
    ]
    assert events(world, "/log/events", "1:12", **STAGE) == []
    send(running, log[13:] + b"\xe4", size)
    running.report()
    world.reply()
    assert texts(events(world, "/log/events", "1:12", **STAGE)) == [(1, "中文\n\ufffd"), "succeeded"]
    assert texts(events(world, "/log/events", offset=-7, **STAGE)) == [(1, "文\n\ufffd"), "succeeded"]
    assert events(world, "/log/events", text=False, **STAGE)[0][2].items() >= {"end": 20, "text": ""}.items()
    ended = world.http.get(
        "/api/v1/builds/1/log/events", params=STAGE, headers=world.reader | {"Last-Event-ID": "end"}
    )
    assert (ended.status_code, ended.content) == (204, b"")


def test_a_log_goes_on_to_the_next_attempt(world, running):
    running.log("first")
    running.report("abandoned")
    assert texts(events(world, "/log/events", **STAGE)) == [(1, "first")]
    world.runner.claim().log("second")
    assert texts(events(world, "/log/events", "1:2", **STAGE)) == [(1, "rst"), (2, "second")]
    assert texts(events(world, "/log/events", attempt=1, **STAGE)) == [(1, "first"), "running"]
    assert [world.get("/builds/1/log/raw", **STAGE, **which) for which in ({"attempt": 1}, {})] == [
        "first",
        "second",
    ]
    tried = [
        (row["number"], row["status"], row["log_size"]) for row in world.get("/builds/1/attempts")["items"]
    ]
    assert tried == [(1, "reported", 5), (2, "running", 6)]


def test_a_build_is_sent_at_once_and_again_only_when_it_changes(world, running):
    ((kind, last, build),) = events(world, "/events")
    assert (kind, build) == ("build", world.get("/builds/1"))
    running.log("more output")
    assert events(world, "/events", last) == []

    followed = []
    follower = threading.Thread(target=lambda: followed.extend(events(world, "/events", last, wait=600)))
    follower.start()
    eventually(lambda: "build:1" in world.bot.wakeups._listeners, "the stream to open")
    running.report("failed")
    follower.join()
    assert [(kind, data["status"]) for kind, _, data in followed] == [("build", "failed"), ("end", "failed")]
    world.reply()


@pytest.mark.parametrize("database", ["sqlite"])
def test_a_stream_closes_when_its_token_is_revoked(world, running):
    with ThreadPoolExecutor() as pool:
        followed = pool.submit(events, world, "/log/events", wait=600, **STAGE)
        eventually(lambda: "build:1" in world.bot.wakeups._listeners, "the stream to open")
        with world.bot.change() as change:
            change.session.execute(update(Token).filter_by(role="read").values(revoked_at=change.now))
        running.log("private")
        assert followed.result() == []


@pytest.mark.parametrize("database", ["sqlite"])
def test_a_stream_closes_when_its_browser_signs_out(world, running):
    sign_in(world, world.reader)
    proof = Page(world.http.get("/")).field("proof")
    with ThreadPoolExecutor() as pool:
        followed = pool.submit(world.http.get, "/api/v1/builds/1/log/events", params={"wait": 600, **STAGE})
        eventually(lambda: "build:1" in world.bot.wakeups._listeners, "the stream to open")
        world.http.post("/logout", data={"proof": proof})
        running.log("private")
        running.report()
        assert (followed.result().status_code, followed.result().text) == (200, "")
    world.reply()
