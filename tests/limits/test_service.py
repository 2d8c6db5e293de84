"""One real service, with little memory and time, is sent far more than it takes, and goes on serving."""

import itertools
import select
import socket
import uuid
from contextlib import closing, suppress
from http.client import HTTPResponse

import httpx
import pytest
import zstandard

from dgl_bot.reports.replies import too_many
from dgl_runner import protocol
from tests.limits.capped import cap
from tests.service.world import HARDWARE, ONE_STAGE
from tests.support.prerequisites import eventually
from tests.support.processes import Deployment
from tests.support.repository import Repository

MIB = 2**20
PULLS = "/api/v1/repos/me/project/pulls"
JSON = {"Content-Type": "application/json"}
FORM = {"Content-Type": "application/x-www-form-urlencoded"}


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    with closing(Deployment(tmp_path_factory.mktemp("limits"))) as deployment:
        repository = Repository(deployment.folder / "project.git")
        repository.commit("main", {".dgl-bot.yml": ONE_STAGE})
        repository.commit("change", {"a": "1"}, parent="main")
        repository.commit("large", {".dgl-bot.yml": bytes(64 * MIB)}, parent="main")
        deployment.configure(
            repositories={"me/project": {"forge": "local", "path": "project.git"}}, lease="1h"
        )
        deployment.serve()
        cap(deployment.service.pid, memory=512 * MIB, seconds=120)
        yield deployment
        assert httpx.get(f"{deployment.url}/readyz").is_success


def client(deployment, token, path=""):
    return httpx.Client(
        base_url=deployment.url + path, headers={"Authorization": f"Bearer {token}"}, timeout=120
    )


@pytest.fixture(scope="module")
def admin(deployment):
    with client(deployment, deployment.token("--role", "admin")) as http:
        http.post(PULLS, json={"head": "change", "base": "main"}).raise_for_status()
        yield http


@pytest.fixture(scope="module")
def attempt(deployment, admin):
    with client(deployment, deployment.token("--role", "runner"), protocol.ROOT) as runner:
        hello = {
            "protocol": protocol.VERSION,
            "detected": ["cpu"],
            "name": "one",
            "labels": ["cpu"],
            "hardware": HARDWARE,
        }
        absurd = runner.post("/hello", json=hello | {"hardware": HARDWARE | {"memory_bytes": 10**400}})
        assert refusal(absurd)[1].startswith("hardware.memory_bytes: Input should be less than")
        runner_id = runner.post("/hello", json=hello).json()["runner_id"]
        given = runner.post(
            "/claim", json={"runner_id": runner_id, "claim_id": uuid.uuid4().hex, "wait": 60}
        ).json()
    with client(deployment, given["token"], f"{protocol.ROOT}/attempts/{given['attempt_id']}") as http:
        yield http


def refusal(reply):
    return reply.status_code, reply.json()["error"]["message"]


def flood(deployment, head, piece=b""):
    """Sends a gigabyte of pieces, or as many as it takes to get an answer, and gives that answer's start."""
    with socket.create_connection(("127.0.0.1", deployment.port), timeout=120) as connection:
        connection.sendall(head)
        connection.settimeout(0)
        pieces, unsent = itertools.repeat(piece, 2**30 // len(piece) if piece else 0), b""
        while unsent := unsent or next(pieces, b""):
            if select.select([connection], [connection], [], 120)[0]:
                break
            with suppress(ConnectionError):
                unsent = unsent[connection.send(unsent) :]
        connection.settimeout(120)
        with closing(HTTPResponse(connection)) as reply:
            reply.begin()
            return reply.status, reply.read1().decode()


def head(line, headers):
    return "\r\n".join(
        [f"{line} HTTP/1.1", "Host: a", *(f"{k}: {v}" for k, v in headers.items()), "\r\n"]
    ).encode()


CHUNKED = {"Transfer-Encoding": "chunked"}
CHUNK = b"10000\r\n" + b"x" * 0x10000 + b"\r\n"


@pytest.mark.parametrize(
    ("path", "headers", "limit"),
    [
        ("/webhooks/github", JSON, 25 * MIB),
        ("/webhooks/gitea", FORM, 25 * MIB),
        (f"{PULLS}/1/comments", JSON, MIB),
        (f"{protocol.ROOT}/claim", JSON, MIB),
    ],
)
def test_a_strangers_body_without_an_end(deployment, path, headers, limit):
    status, text = flood(deployment, head(f"POST {path}", headers | CHUNKED), CHUNK)
    assert status == 413 and f"The body is larger than {limit:,} bytes." in text


def test_a_form_without_an_end(deployment):
    piece = b"10000\r\n" + b"x" * 0xFFFF + b"&\r\n"
    assert flood(deployment, head("POST /login", FORM | CHUNKED), piece)[0] == 413


@pytest.mark.parametrize("start", [b"GET /?q=", b"GET / HTTP/1.1\r\nHost: a\r\nCookie: "])
def test_an_address_or_a_header_without_an_end(deployment, start):
    assert flood(deployment, start, b"x" * 2**16)[0] == 400


def test_a_long_head_that_arrives_at_once(admin):
    assert admin.get("/healthz", headers={"X-Filling": "x" * 60_000}).status_code == 200
    assert admin.get("/healthz", headers={"X-Filling": "x" * 66_000}).status_code == 400


def test_the_largest_webhook_gets_as_far_as_its_signature(admin):
    assert admin.post("/webhooks/github", content=bytes(25 * MIB)).status_code == 401


@pytest.mark.parametrize(
    ("method", "route", "limit"),
    [
        ("PUT", "artifacts", 2 * 2**30),
        ("POST", "source.pack", 16 * MIB),
        ("POST", "result", 128 * MIB),
        ("POST", "log?offset=0", 4 * MIB + 2**16),
    ],
)
def test_a_runners_body_is_refused_by_its_stated_length(deployment, attempt, method, route, limit):
    headers = {"Authorization": attempt.headers["authorization"], "Content-Length": limit + 1}
    status, text = flood(deployment, head(f"{method} {attempt.base_url.path}{route}", headers))
    assert status == 413 and f"The body is larger than {limit:,} bytes." in text


def test_json_that_is_small_and_hard(admin):
    assert admin.post(f"{PULLS}/1/comments", content=b"[" * MIB, headers=JSON).status_code == 400
    many = {"command": "run", "instance": "cpu", "tests": ["a"] * 200_000}
    assert "at most 100 items" in refusal(admin.post(f"{PULLS}/1/builds", json=many))[1]
    long = admin.post(f"{PULLS}/1/comments", json={"body": "x" * 1_000_000})
    assert refusal(long) == (422, "body.body: String should have at most 65536 characters")


def test_queries(admin):
    assert "less than or equal to 1000" in refusal(admin.get("/api/v1/builds", params={"limit": 10**9}))[1]
    assert admin.get("/api/v1/builds", params={"limit": "9" * 50_000}).status_code == 422
    search = admin.get("/benchmarks", params={"q": "x " * 20_000})
    assert search.status_code == 422 and "at most 1,000 characters" in search.text


def test_a_result_of_too_many_samples(attempt):
    start = b'{"outcome":"succeeded","benchmarks":[{"suite":"a","name":"a","verdict":"new","samples":['
    reply = attempt.post("/result", content=start + b"{}," * 20 * MIB + b"{}]}]}")
    assert refusal(reply) == (422, "A line of a result is at most 4 MiB.")


def test_a_chunk_that_swells(attempt):
    writer = zstandard.ZstdCompressor(level=1).compressobj()
    bomb = b"".join(writer.compress(bytes(MIB)) for _ in range(1024)) + writer.flush()
    status, message = refusal(attempt.post("/log", params={"offset": 0}, content=bomb))
    assert (status, message) == (422, "A log chunk holds at most 4194304 bytes.")


def test_a_log_of_one_line_up_to_its_limit(admin, attempt):
    chunk = zstandard.compress(b"x" * 4 * MIB)
    for offset in range(0, 2**30, 4 * MIB):
        attempt.post("/log", params={"offset": offset}, content=chunk).raise_for_status()
    past = attempt.post("/log", params={"offset": 2**30}, content=zstandard.compress(b"x"))
    assert refusal(past) == (422, "A log holds at most 1073741824 bytes.")
    page = admin.get("/builds/1/log").text
    assert "x" * 4000 in page and "x" * 4001 not in page


def comments(admin, pull):
    return [item["body"] for item in admin.get(f"{PULLS}/{pull}/comments?limit=1000").json()["items"]]


def test_a_large_pipeline_file_in_a_commit(admin):
    pull = admin.post(PULLS, json={"head": "large", "base": "main"}).json()["number"]
    eventually(lambda: "the file is larger than 256 KiB" in "".join(comments(admin, pull)), "the refusal")


def test_commands_in_an_hour(admin):
    body = "\n".join(f"@dgl-bot cancel {number}" for number in range(100, 110))
    for _ in range(25):
        admin.post(f"{PULLS}/1/comments", json={"body": body}).raise_for_status()
    eventually(lambda: "\ndgl_bot_inbox_pending 0" in admin.get("/metrics").text, "the commands")
    eventually(lambda: "\ndgl_bot_outbox_pending 0" in admin.get("/metrics").text, "the replies")
    replies = comments(admin, 1)
    assert sum(reply.startswith("Build 10") for reply in replies) == 200
    assert [reply for reply in replies if "hour" in reply] == [too_many(200)]
