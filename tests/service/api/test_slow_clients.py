"""Clients that are slow, silent or many, against the real HTTP server."""

import shutil
import socket
import threading
from contextlib import ExitStack, closing
from http.client import HTTPResponse

import httpx
import pytest

from dgl_bot.api import limits
from dgl_bot.api.rest import streams
from dgl_bot.server import connections, process
from dgl_runner import protocol
from tests.service.world import TWO_STAGES
from tests.support.github import signed
from tests.support.prerequisites import eventually


@pytest.fixture
def database():
    return "sqlite"


class Served(ExitStack):
    def __init__(self, world):
        super().__init__()
        listener, self.url = process.listen("127.0.0.1", 0)
        self._address, self._hub = self.enter_context(listener).getsockname(), world.github
        server = process.Server(world.bot)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        self.callback(thread.join)
        self.callback(setattr, server, "should_exit", True)
        assert self.webhook() == 202

    def connect(self, sending=b""):
        client = self.enter_context(socket.create_connection(self._address, timeout=30))
        client.sendall(sending)
        return client

    def webhook(self):
        return httpx.post(f"{self.url}/webhooks/github", timeout=30, **signed("ping", {})).status_code


def status(client):
    with closing(HTTPResponse(client)) as reply:
        reply.begin()
        return reply.status


def unfinished(line, size, token=""):
    head = (
        f"{line} HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {token}\r\nContent-Length: {size + 1}\r\n\r\n"
    )
    return head.encode() + bytes(size)


def test_stalled_uploads_hold_no_thread_and_can_still_finish(world):
    world.start(TWO_STAGES).open_pull()
    given = world.runner.claim().assignment
    route = f"{protocol.ROOT}/attempts/{given.attempt_id}"
    with Served(world) as served:
        uploads = [
            served.connect(unfinished(f"PUT {route}/artifacts", 70_000, given.token)) for _ in range(60)
        ]
        assert (served.webhook(), httpx.get(f"{served.url}/readyz").status_code) == (202, 200)
        uploads[-1].sendall(b"!")
        assert status(uploads[-1]) == 204
    assert next(world.folder.glob("data/blobs/artifacts/*/*")).read_bytes() == bytes(70_000) + b"!"


def test_a_body_and_a_request_must_come_in_time(world, monkeypatch):
    monkeypatch.setattr(limits, "BODY_SECONDS", 0.5)
    monkeypatch.setattr(connections, "IDLE_SECONDS", 1)
    with Served(world.start()) as served:
        silent, half = served.connect(), served.connect(b"GET / HT")
        assert status(served.connect(unfinished("POST /webhooks/github", 10))) == 408
        assert (silent.recv(1), half.recv(1)) == (b"", b"")


def test_unfinished_bodies_share_a_limit_that_keeps_no_small_one_out(world, monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNFINISHED_BYTES", 1)
    with Served(world.start()) as served:
        assert status(served.connect(unfinished("POST /webhooks/github", 2**16 + 2))) == 503
        assert served.webhook() == 202
        fitting = served.connect(unfinished("POST /webhooks/github", 2**16 + 1) + b"!")
        assert status(fitting) == 401


def test_at_the_limit_an_idle_connection_makes_way_and_a_busy_one_does_not(world, monkeypatch):
    monkeypatch.setattr(connections, "make_room", lambda: 3)
    with Served(world.start()) as served:
        idle = [served.connect() for _ in range(3)]
        assert (served.webhook(), idle[0].recv(1)) == (202, b"")
        expecting = (
            b"POST /webhooks/github HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\nExpect: 100-continue\r\n\r\n"
        )
        for _ in range(3):
            assert b" 100 " in served.connect(expecting).recv(100)
        assert status(served.connect()) == 503


def test_the_viewers_of_a_log_share_their_looks(world, monkeypatch):
    world.start(TWO_STAGES, {"public": True}).open_pull()
    attempt, looks, look = world.runner.claim(), [], streams._LogWatch.look
    monkeypatch.setattr(streams._LogWatch, "look", lambda watch: looks.append(watch.offset) or look(watch))

    def all_see(text):
        for viewer in viewers:
            eventually(lambda viewer=viewer: text in viewer.recv(4096), "the line", pause=0)

    with Served(world) as served:
        attempt.log("one\n")
        request = b"GET /api/v1/builds/1/log/events?stage=A HTTP/1.1\r\nHost: a\r\n\r\n"
        viewers = [served.connect(request) for _ in range(30)]
        all_see(b"one")
        attempt.log("two\n", 4)
        all_see(b"two")
        looks.clear()
        attempt.log("three\n", 8)
        all_see(b"three")
    assert len(looks) < len(viewers)


def test_an_upload_ends_with_its_attempt_and_leaves_room_on_the_disk(world, monkeypatch):
    world.start(TWO_STAGES).open_pull()
    attempt, usage = world.runner.claim(), shutil.disk_usage(world.folder)
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=10**5))
        assert "half of the room" in attempt.call("PUT", "artifacts", content=bytes(10**5 + 1)).text
    attempt.report()
    given = attempt.assignment
    with Served(world) as served:
        line = f"PUT {protocol.ROOT}/attempts/{given.attempt_id}/artifacts"
        assert status(served.connect(unfinished(line, 70_000, given.token))) == 410
