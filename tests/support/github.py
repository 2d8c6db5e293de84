"""A stateful fake of GitHub on loopback, with one repository. Tests act on it as its users would."""

import hmac
import itertools
import json
import math
import re
import threading
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from http.server import ThreadingHTTPServer
from urllib.parse import urlencode

import httpx

from tests.support.github_server import Handler
from tests.support.repository import Repository

SECRET = "webhook-secret"
TOKEN = "bot-token"


def _iso(seconds):
    return datetime.fromtimestamp(int(seconds), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def signed(kind, payload, secret=SECRET, form=False):
    """The arguments of a POST that delivers a webhook."""
    body = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    body = urlencode({"payload": body}).encode() if form else body
    headers = {
        "Content-Type": "application/x-www-form-urlencoded" if form else "application/json",
        "X-GitHub-Event": kind,
        "X-GitHub-Delivery": str(uuid.uuid4()),
        "X-Hub-Signature-256": "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest(),
    }
    return {"content": body, "headers": headers}


@dataclass
class Comment:
    id: int
    number: int
    author: str
    body: str
    created_at: float
    updated_at: float
    reactions: set = field(default_factory=set)


@dataclass
class Fault:
    request: str
    status: int
    times: int = 1
    headers: dict = field(default_factory=dict)
    message: str = "A fault"
    takes_effect: bool = False


class GitHub:
    app_id, app_slug, repository_id = "1234", "ci-app", 4242

    def __init__(self, folder, clock=time.time):
        self.clock = clock
        self.name, self.old_names, self.api_prefix = "acme/widgets", [], ""
        self.siblings = []
        """Other repositories of the account. They hold the same as this one."""
        self.repository = Repository(folder / "github.git")
        self.permissions = {"maintainer": "admin", "developer": "write", "bot": "write"}
        self.tokens = {TOKEN: ("bot", math.inf)}
        self.app_key, self.checks_replies = None, True
        self.pulls, self.comments, self.status_log = {}, [], []
        self.issues, self.artifacts = {}, []
        """An artifact is its run's id, its name and its zip file."""
        self.faults, self.git_is_down = [], False
        self.lag = 0
        """For so many seconds after a webhook, a read of its pull request still gives what was before."""
        self.spam_guard_until = 0
        """Until then a comment gets the 422 that passes."""
        self.requests, self.writes, self.violations = [], [], []
        self.deliveries = []
        """Webhooks that have yet to be sent, as (event, payload)."""
        self.lock = threading.RLock()
        self._closed = threading.Event()
        self._ids = itertools.count(9_000_000_000)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.hub = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()
        assert not self.violations, "\n".join(self.violations)

    def settings(self, webhooks=True):
        base = {"forge": "github", "api_url": self.url + self.api_prefix, "token": TOKEN}
        return base | ({"webhook_secret": SECRET} if webhooks else {})

    def send_webhooks_to(self, url):
        def forward():
            with httpx.Client() as client:
                while not self._closed.wait(0.02):
                    while self.deliveries:
                        with suppress(httpx.TransportError):  # GitHub never tries again
                            client.post(f"{url}/webhooks/github", **signed(*self.deliveries.pop(0)))

        threading.Thread(target=forward, daemon=True).start()

    def emit(self, kind, **payload):
        self.deliveries.append((kind, {**payload, "repository": self.repository_json()}))

    def next_number(self):
        return len(self.pulls) + len(self.issues) + 1

    def move_main(self, sha):
        before = self.repository.sha("refs/heads/main")
        self.repository.git("update-ref", "refs/heads/main", sha)
        self.emit("push", ref="refs/heads/main", before=before, after=sha)
        return sha

    def push_to_main(self, files):
        before = self.repository.git("for-each-ref", "--format=%(objectname)", "refs/heads/main") or "0" * 40
        after = self.repository.commit("main", files)
        self.emit("push", ref="refs/heads/main", before=before, after=after)
        return after

    def open_pull(self, files=None, author="developer", fork=False, **state):
        with self.lock:
            pull = Pull(self, self.next_number(), author, author if fork is True else fork or None, **state)
            pull.commit(files or {f"change-{pull.number}.txt": "first"}, parent=pull.base)
            self.pulls[pull.number] = pull
            pull.emit("opened")
        return pull

    def open_pull_from(self, sha, base, author="outsider"):
        """Anyone who can read the repository may propose one of its branches for another."""
        with self.lock:
            pull = Pull(self, self.next_number(), author, None, base=base, sha=sha)
            self.repository.git("update-ref", f"refs/pull/{pull.number}/head", sha)
            self.pulls[pull.number] = pull
            pull.emit("opened")
        return pull

    def rename(self, name):
        self.old_names.append(self.name)
        self.name = name
        self.emit("repository", action="renamed")

    def edit(self, comment, body):
        comment.body, comment.updated_at = body, self.clock()
        self.emit_comment(comment, "edited")

    def statuses(self, sha):
        return {status["context"]: status["state"] for at, status in self.status_log if at == sha}

    def fail(self, request, status, **details):
        self.faults.append(Fault(request, status, **details))

    def take_fault(self, method, route):
        for fault in self.faults:
            if fault.times and re.search(fault.request, f"{method} {route}"):
                fault.times -= 1
                return fault
        return None

    def installation_token(self):
        token, expires = uuid.uuid4().hex, self.clock() + 3600
        self.tokens[token] = (f"{self.app_slug}[bot]", expires)
        return {"token": token, "expires_at": _iso(expires)}

    def add_comment(self, number, author, body):
        with self.lock:
            self.comments.append(Comment(next(self._ids), number, author, body, self.clock(), self.clock()))
            self.emit_comment(self.comments[-1], "created")
            return self.comments[-1]

    def emit_comment(self, comment, action):
        issue = {"number": comment.number} | (
            {"pull_request": {"url": "x"}} if comment.number in self.pulls else {}
        )
        self.emit("issue_comment", action=action, issue=issue, comment=self.comment_json(comment))

    def repository_json(self, fork_owner=None):
        name = f"{fork_owner}/widgets" if fork_owner else self.name
        identity = self.repository_id + bool(fork_owner)
        return {
            "id": identity,
            "full_name": name,
            "default_branch": "main",
            "clone_url": f"{self.url}/{name}.git",
        }

    def comment_json(self, comment):
        section = "pull" if comment.number in self.pulls else "issues"
        return {
            "id": comment.id,
            "user": {"login": comment.author},
            "body": comment.body,
            "html_url": f"{self.url}/{self.name}/{section}/{comment.number}#issuecomment-{comment.id}",
            "created_at": _iso(comment.created_at),
            "updated_at": _iso(comment.updated_at),
        }


@dataclass
class Pull:
    hub: GitHub
    number: int
    author: str
    fork_owner: str | None
    title: str = "[Feature] A change"
    base: str = "main"
    draft: bool = False
    state: str = "open"
    sha: str = ""
    labels: tuple = ()
    merged_as: str = ""

    def __post_init__(self):
        self.created_at = self.pushed_at = self.updated_at = self.hub.clock()
        self._states, self._queue_ref = [], None
        self._pushes = itertools.count(1)

    def commit(self, files, parent=None):
        repository, self.pushed_at = self.hub.repository, self.hub.clock()
        self.sha = repository.commit(f"refs/pull/{self.number}/head", files, parent)
        if not self.fork_owner:
            repository.git("update-ref", f"refs/heads/change-{self.number}", self.sha)

    def push(self, files=None, parent=None):
        """With a `parent`, it is a force push."""
        with self.hub.lock:
            before = self.sha
            self.commit(files or {f"change-{self.number}.txt": f"push {next(self._pushes)}"}, parent)
            self.emit("synchronize", before=before, after=self.sha)
        return self.sha

    def update(self, action, **state):
        vars(self).update(state)
        self.emit(action)

    def test_merge(self):
        sha = self.hub.repository.merge(self.base, self.sha)
        self.hub.repository.git("update-ref", f"refs/pull/{self.number}/merge", sha)
        return sha

    def merge(self):
        self.update("closed", state="closed", merged_as=self.test_merge())
        return self.hub.move_main(self.merged_as)

    def comment(self, author, body):
        return self.hub.add_comment(self.number, author, body)

    def bot_comments(self):
        return [
            c.body for c in self.hub.comments if c.number == self.number and "<!-- dgl-bot:" in c.body[-60:]
        ]

    def emit(self, action, **more):
        self.updated_at = self.hub.clock()
        self._states.append((self.updated_at, self.json()))
        self.hub.emit("pull_request", action=action, number=self.number, pull_request=self.json(), **more)

    def as_read(self):
        """None while reads do not yet know of it."""
        if not self.hub.lag:
            return self.json()
        known = [state for time, state in self._states if time <= self.hub.clock() - self.hub.lag]
        return known[-1] if known else None

    def enqueue(self, files=None, event="push"):
        """Gives the merge queue's commit. `event` is the webhook that tells of it."""
        repository = self.hub.repository
        tip = repository.sha(f"refs/heads/{self.base}")
        self._queue_ref = f"refs/heads/gh-readonly-queue/{self.base}/pr-{self.number}-{tip}"
        sha = repository.commit(self._queue_ref, files or {f"change-{self.number}.txt": "queued"}, tip)
        self._tell_of_queue(event, "checks_requested", sha, before="0" * 40, after=sha)
        return sha

    def dequeue(self, event="push"):
        sha = self.hub.repository.sha(self._queue_ref)
        self.hub.repository.git("update-ref", "-d", self._queue_ref)
        self._tell_of_queue(event, "destroyed", sha, before=sha, after="0" * 40)

    def _tell_of_queue(self, event, action, sha, **push):
        if event == "push":
            self.hub.emit(event, ref=self._queue_ref, **push)
        elif event:
            self.hub.emit(event, action=action, merge_group={"head_ref": self._queue_ref, "head_sha": sha})

    def json(self):
        hub = self.hub
        head = {"ref": f"change-{self.number}", "sha": self.sha, "repo": hub.repository_json(self.fork_owner)}
        head["repo"]["pushed_at"] = _iso(self.pushed_at)
        return {
            "number": self.number,
            "title": self.title,
            "user": {"login": self.author},
            "html_url": f"{hub.url}/{hub.name}/pull/{self.number}",
            "state": self.state,
            "draft": self.draft,
            "labels": [{"name": name, "archived_at": None} for name in self.labels],
            "merged_at": _iso(self.updated_at) if self.merged_as else None,
            "created_at": _iso(self.created_at),
            "updated_at": _iso(self.updated_at),
            "head": head,
            "base": {"ref": self.base, "sha": "0" * 40, "repo": hub.repository_json()},
        }
