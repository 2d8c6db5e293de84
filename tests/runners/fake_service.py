"""The service's side of the runner protocol, on loopback, with real git behind it."""

import io
import json
import subprocess
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import zstandard

from dgl_bot.dispatch.source import Source
from dgl_bot.mirrors.mirror import Mirror
from dgl_runner import protocol
from dgl_runner.result_lines import parts_of, read_result

TOKEN = "runner-token-7c1d"
DROP = "drop"
"""A fault: the connection closes with no answer, and the request has no effect."""
LOSE_ANSWER = "lose answer"
"""A fault: the request takes effect, and then the connection closes with no answer."""


def until(condition, timeout=20):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return value


def refusal(status, message):
    return status, json.dumps({"error": {"code": "refused", "message": message}}).encode()


@dataclass
class Attempt:
    assignment: protocol.Assignment
    claim_id: str | None = None
    log: bytearray = field(default_factory=bytearray)
    log_at_result: bytes | None = None
    artifacts: bytes | None = None
    result: protocol.Result | None = None
    interim: list[protocol.Interim] = field(default_factory=list)
    heartbeats: int = 0
    git_bytes: int = 0
    over: threading.Event = field(default_factory=threading.Event)

    @property
    def text(self):
        return self.log.decode(errors="replace")

    @property
    def output(self):
        """The lines that the job itself wrote."""
        return [line for line in self.text.splitlines() if not line.startswith(("$ ", "[dgl-runner] "))]

    def wait(self):
        return until(lambda: self.result, timeout=self.assignment.timeout + 60)


class FakeService:
    def __init__(self, repository):
        self.repository = repository
        self.attempts = []
        self.hellos = []
        self.statuses = []
        self.requests = []
        self.stored = {}
        self.faults = {}
        """Route -> what its next requests get: `DROP`, `LOSE_ANSWER` or a `refusal`."""
        self.down = False
        self._changed = threading.Condition()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler, bind_and_activate=False)
        self._server.fake = self
        self._server.server_bind()
        self._listening = False
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def listen(self):
        self._server.server_activate()
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        self._listening = True

    def close(self):
        if self._listening:
            self._server.shutdown()
        self._server.server_close()

    def offer(self, work, commit=None, base_commit=None, **fields):
        number = len(self.attempts) + 1
        source = protocol.Source(
            repo="lab/tool",
            origin="https://forge.example/lab/tool.git",
            commit=commit or self.repository.head,
            base_commit=base_commit,
        )
        defaults = {
            "lease": 30,
            "title": "A job",
            "trusted": True,
            "variables": {"CI": "true"},
            "timeout": 60,
        }
        assignment = protocol.Assignment(
            attempt_id=number, token=f"attempt-token-{number}", source=source, work=work, **defaults | fields
        )
        with self._changed:
            self.attempts.append(Attempt(assignment))
            self._changed.notify_all()
        return self.attempts[-1]

    def stage(self, *run, commit=None, **fields):
        """`cache` and `secrets` are the assignment's; the work's own are `folders` and `asks`."""
        own = protocol.StageWork.model_fields.keys() - protocol.Assignment.model_fields.keys()
        work = {name: fields.pop(name) for name in own & fields.keys()}
        work |= {"cache": fields.pop("folders", []), "secrets": fields.pop("asks", [])}
        return self.offer(protocol.StageWork(run=list(run), **work), commit, **fields)

    def answer(self, request, body):
        """(status, body[, content type]), or None to hang up."""
        url = urlsplit(request.path)
        parts = url.path.removeprefix(protocol.ROOT + "/").split("/")
        route = parts[2] if parts[0] == "attempts" else parts[0]
        self.requests.append(route)
        fault = self.faults[route].pop(0) if self.faults.get(route) else None
        if self.down or fault == DROP:
            return None
        if isinstance(fault, tuple):
            return fault
        attempt = self.attempts[int(parts[1]) - 1] if parts[0] == "attempts" else None
        if request.headers["Authorization"] != f"Bearer {attempt.assignment.token if attempt else TOKEN}":
            return refusal(401, "This token is not known.")
        if attempt and attempt.over.is_set() and not (route == "result" and attempt.result):
            return refusal(410, "The attempt is over.")
        if route == "source.pack":
            answer = self._pack(attempt, body)
        elif route == "source.tar.gz":
            command = ["git", "archive", "--format=tar.gz", parse_qs(url.query)["commit"][0]]
            answer = 200, subprocess.check_output(command, cwd=self.repository.path)
        elif route == "interim":
            attempt.interim.extend(parts_of(protocol.Interim, io.BytesIO(body)))
            answer = 204, b""
        elif route == "log":
            answer = self._log(attempt, int(parse_qs(url.query)["offset"][0]), body)
        elif route == "artifacts" and request.command == "GET":
            stored = self.stored.get(int(parts[3]))
            answer = (200, stored) if stored else refusal(404, "There is no such artifact.")
        else:
            answer = getattr(self, f"_{route}")(attempt, body)
        return None if fault == LOSE_ANSWER or self.down else answer

    def _hello(self, _, body):
        self.hellos.append(protocol.Hello.model_validate_json(body))
        welcome = protocol.Welcome(runner_id=len(self.hellos), labels=self.hellos[-1].labels or ["cpu"])
        return 200, welcome.model_dump_json().encode()

    def _status(self, _, body):
        with self._changed:
            status = protocol.Status.model_validate_json(body)
            self.statuses += [] if status.leaving else [status.paused]
            self._changed.notify_all()
        return 204, b""

    def _claim(self, _, body):
        claim = protocol.Claim.model_validate_json(body)
        assert claim.runner_id == len(self.hellos)

        def mine():
            if claim.runner_id != len(self.hellos) or any(self.statuses[-1:]):
                return None
            for attempt in (a for a in self.attempts if a.claim_id in (claim.claim_id, None)):
                if claim.busy and attempt.assignment.work.kind == "benchmarks":
                    break
                if not (claim.gpus_taken and attempt.assignment.gpu):
                    return attempt
            return None

        with self._changed:
            if attempt := self._changed.wait_for(mine, claim.wait):
                attempt.claim_id = claim.claim_id
                return 200, attempt.assignment.model_dump_json().encode()
        return 204, b""

    def _heartbeat(self, attempt, body):
        attempt.heartbeats += 1
        over = attempt.over.wait(protocol.Heartbeat.model_validate_json(body).wait)
        return refusal(410, "The attempt is over.") if over else (204, b"")

    def _log(self, attempt, offset, body):
        chunk = zstandard.decompress(body)
        assert max(len(body), len(chunk)) <= protocol.MAX_LOG_CHUNK_BYTES
        if offset == len(attempt.log):
            attempt.log += chunk
        return 200, protocol.LogReceipt(size=len(attempt.log)).model_dump_json().encode()

    def _artifacts(self, attempt, body):
        attempt.artifacts = self.stored[attempt.assignment.attempt_id] = body
        return 204, b""

    def _result(self, attempt, body):
        attempt.log_at_result = bytes(attempt.log)
        attempt.result = read_result(io.BytesIO(body))
        attempt.over.set()
        return 204, b""

    def _pack(self, attempt, body):
        source, mirror = attempt.assignment.source, Mirror(self.repository.path / ".git")
        commits = [sha for sha in (source.commit, source.base_commit) if sha]
        if not mirror.has_all(commits):
            return refusal(404, "There is no such commit.")
        content = b"".join(Source(mirror, commits).pack(body.decode().split()))
        attempt.git_bytes += len(content)
        return 200, content, "application/octet-stream"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        try:
            super().handle()
        except ConnectionError:
            self.close_connection = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        answer = self.server.fake.answer(self, body)
        if answer is None:
            self.close_connection = True
            return
        status, content, *content_type = answer
        self.send_response(status)
        self.send_header("Content-Type", content_type[0] if content_type else "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_PUT = do_POST

    def log_message(self, *_):
        pass
