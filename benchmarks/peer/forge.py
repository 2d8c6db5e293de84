"""A repository with many pull requests, and a forge for it that answers at once and limits nothing."""

import hashlib
import hmac
import itertools
import json
import random
import re
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from dgl_bot.git import git, refs

REPO, AUTHOR, SECRET = "lab/tool", "developer", "the webhook's secret"
COMMAND = "sh job.sh"
_FILES = 200
# The links and counts that make a delivery 17 kB long, about as a real one is.
_BALLAST = {f"link_{n}_url": f"https://forge.example/api/repos/{REPO}/resource-{n}" for n in range(75)}


def _commit(ref: str, number: int, files: dict[str, str], *parents: str) -> Iterator[str]:
    yield f"commit {ref}\ncommitter test <test@localhost> {1_700_000_000 + number} +0000\ndata 6\nchange\n"
    yield from (f"{word} {parent}\n" for word, parent in zip(("from", "merge"), parents, strict=False))
    yield from (f"M 644 inline {name}\ndata {len(text)}\n{text}\n" for name, text in files.items())


def make_repository(path: Path, scripts: Sequence[str]) -> None:
    """One pull request for each script, numbered from 1. `main` has moved on, so each needs a merge."""
    chance = random.Random(0)
    files = {
        f"package/part{n % 20}/module{n}.py": f"# {chance.randbytes(1000).hex()}\n" for n in range(_FILES)
    }
    files["job.sh"] = ""
    files[".dgl-bot.yml"] = json.dumps({"stages": [{"name": "Job", "run": COMMAND}]})
    lines = [
        *_commit("refs/tags/v1", 0, files),
        *_commit("refs/heads/main", 1, {"NEWS": "1"}, "refs/tags/v1"),
    ]
    for number, script in enumerate(scripts, 1):
        head, change = f"refs/pull/{number}/head", {"job.sh": f"# {number}\n{script}\n"}
        lines += _commit(head, number, change, "refs/tags/v1")
        lines += _commit(f"refs/pull/{number}/merge", number, change, "refs/heads/main", head)
    path.mkdir(parents=True)
    git(path, "init", "--quiet", "--bare", "--template=", "--initial-branch=main")
    git(path, "fast-import", "--quiet", given=(line.encode() for line in lines))
    git(path, "gc", "--quiet")


class Forge:
    def __init__(self, repository: Path) -> None:
        self.clone_url = repository.as_uri()
        self._heads = refs(repository, "refs/pull/")
        self._ids = itertools.count(1)
        self._news = threading.Condition()
        self._verdicts: dict[tuple[str, str], tuple[str, float]] = {}
        self._comments: dict[int, list[str]] = defaultdict(list)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _handler(self), bind_and_activate=False)
        self._server.request_queue_size = 128
        self._server.server_bind()
        self._server.server_activate()
        self._server.handle_error = lambda *_: None  # type: ignore[method-assign]  # a contender was killed
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def head(self, number: int) -> str:
        return self._heads[f"{number}/head"]

    def _repository(self, name: str = REPO) -> dict[str, Any]:
        facts = {"id": 1 + (name != REPO), "name": "tool", "full_name": name, "default_branch": "main"}
        return facts | {"clone_url": self.clone_url, "html_url": self.clone_url} | _BALLAST

    def _pull(self, number: int) -> dict[str, Any]:
        return {
            "number": number,
            "title": "A change",
            "body": "",
            "state": "open",
            "commits": 1,
            "user": {"login": AUTHOR},
            "created_at": "2030-01-01T00:00:00Z",
            "_links": {"html": {"href": f"{self.url}/{REPO}/pull/{number}"}},
            "head": {"sha": self.head(number), "ref": "change", "repo": self._repository(f"{AUTHOR}/tool")},
            "base": {"ref": "main", "repo": self._repository()},
        }

    def delivery(self, number: int) -> tuple[bytes, dict[str, str]]:
        """The signed news that a developer has opened a pull request from their fork."""
        payload = {"action": "opened", "number": number, "pull_request": self._pull(number)}
        body = json.dumps(payload | {"repository": self._repository(), "sender": {"login": AUTHOR}}).encode()
        headers = {"Content-Type": "application/json"}
        for forge in ("GitHub", "Gitea"):
            headers |= {f"X-{forge}-Event": "pull_request", f"X-{forge}-Delivery": uuid.uuid4().hex}
        for name, digest in (("X-Hub-Signature", hashlib.sha1), ("X-Hub-Signature-256", hashlib.sha256)):
            headers[name] = f"{digest().name}={hmac.new(SECRET.encode(), body, digest).hexdigest()}"
        return body, headers

    def answer(self, path: str, body: dict[str, Any] | None) -> Any:
        path = path.partition("?")[0].removeprefix("/api/v1").removeprefix(f"/repos/{REPO}")
        if body is not None:
            with self._news:
                if path.startswith("/statuses/") and body["state"] != "pending":
                    self._verdicts[path.split("/")[2], body["context"]] = body["state"], time.time()
                elif path.endswith("/comments"):
                    self._comments[int(path.split("/")[2])].append(body["body"])
                self._news.notify_all()
            return {"id": next(self._ids)}
        if found := re.fullmatch(r"/pulls/(\d+)(/files)?", path):
            return [{"filename": "job.sh"}] if found[2] else self._pull(int(found[1]))
        if path.startswith(("/commits/", "/branches/")):
            return {"commit": {"message": "change", "sha": "1" * 40}}
        return self._repository() if not path else []

    def ended(self, context: str) -> int:
        """How many builds have a final status."""
        with self._news:
            return sum(each == context for _, each in self._verdicts)

    def verdict(self, number: int, context: str, comment: str) -> tuple[str, float]:
        """Waits for a build's final status and its comment. Gives the status, and when it came."""
        key = self.head(number), context

        def is_here() -> bool:
            return key in self._verdicts and any(comment in body for body in self._comments[number])

        with self._news:
            if not self._news.wait_for(is_here, 900):
                raise TimeoutError(f"pull request {number} got no verdict")
            return self._verdicts[key]


def _handler(forge: Forge) -> type[BaseHTTPRequestHandler]:
    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm, wbufsize = "HTTP/1.1", True, 2**16

        def do_GET(self, body: dict[str, Any] | None = None) -> None:
            reply = json.dumps(forge.answer(self.path, body)).encode()
            self.send_response_only(200 if body is None else 201)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

        def do_POST(self) -> None:
            self.do_GET(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

    return Handler
