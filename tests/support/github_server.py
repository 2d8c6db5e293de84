"""The HTTP side of the fake GitHub: REST and git, with GitHub's limits."""

import base64
import functools
import gzip
import hashlib
import json
import os
import re
import subprocess
import tempfile
import traceback
from dataclasses import dataclass
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

import jwt

from tests.support.github_description import description
from tests.support.repository import Repository


@dataclass
class Issue:
    number: int
    author: str
    title: str
    body: str

    def json(self):
        return {"number": self.number, "title": self.title, "body": self.body, "user": {"login": self.author}}


class Refusal(Exception):
    def __init__(self, status, message, **headers):
        self.reply = (status, {"message": message}, headers)


def _upload_pack(path, request, *options):
    env = {"PATH": os.environ["PATH"], "GIT_PROTOCOL": "version=2"}
    command = [
        "git",
        "-c",
        "uploadpack.allowAnySHA1InWant=true",
        "upload-pack",
        "--stateless-rpc",
        *options,
        path,
    ]
    return subprocess.run(command, input=request, env=env, capture_output=True).stdout


@functools.cache
def _capabilities():
    """They are git's own, and so the same for every repository."""
    with tempfile.TemporaryDirectory() as folder:
        return _upload_pack(Repository(Path(folder, "empty")).path, b"", "--advertise-refs")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def date_time_string(self, timestamp=None):
        return formatdate(self.hub.clock(), usegmt=True)

    @property
    def hub(self):
        return self.server.hub

    def _handle(self):
        url = urlsplit(self.path)
        self.route, self.query = unquote(url.path), dict(parse_qsl(url.query))
        raw = self.rfile.read(size := int(self.headers.get("content-length", 0)))
        if len(raw) < size:  # its sender was killed
            self.close_connection = True
            return None
        try:
            if ".git/" in self.route:
                return self._git(url.query, raw)
            if self.route.startswith("/files/"):
                assert "authorization" not in self.headers
                return self._send(200, self.hub.artifacts[int(self.route.removeprefix("/files/"))][2], {})
            with self.hub.lock:
                status, value, headers = self._rest(json.loads(raw) if raw else None)
        except Refusal as refusal:
            status, value, headers = refusal.reply
        except Exception:
            self.hub.violations.append(traceback.format_exc())
            status, value, headers = 500, {}, {}
        body = b"" if status == 204 else json.dumps(value).encode()
        if self.command == "GET" and status == 200:
            headers["ETag"] = f'"{hashlib.sha256(body).hexdigest()}"'
            if self.headers.get("if-none-match") == headers["ETag"]:
                status, body = 304, b""
        self.hub.requests.append((self.command, self.route, status))
        return self._send(status, body, {"Content-Type": "application/json", **headers})

    do_GET = do_POST = do_PATCH = do_DELETE = _handle

    def _send(self, status, body, headers):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def _git(self, query, body):
        given = base64.b64decode(self.headers.get("authorization", "").removeprefix("Basic ")).decode()
        self._login(given.removeprefix("x-access-token:"))
        if self.hub.git_is_down:
            raise Refusal(503, "git is down")
        assert self.headers["git-protocol"] == "version=2"
        if self.command == "GET":
            assert query == "service=git-upload-pack"
            kind, content = "advertisement", _capabilities()
        else:
            is_packed = self.headers.get("content-encoding") == "gzip"
            kind, content = (
                "result",
                _upload_pack(self.hub.repository.path, gzip.decompress(body) if is_packed else body),
            )
        self._send(200, content, {"Content-Type": f"application/x-git-upload-pack-{kind}"})

    def _login(self, token):
        login, expires = self.hub.tokens.get(token, (None, 0))
        if self.hub.clock() >= expires:
            raise Refusal(401, "Bad credentials")
        return login

    def _check_jwt(self, token):
        options = {"verify_exp": False, "verify_iat": False}
        claims = jwt.decode(token, self.hub.app_key, ["RS256"], options=options)
        assert claims["iss"] == self.hub.app_id
        assert claims["iat"] <= self.hub.clock() < claims["exp"] <= self.hub.clock() + 600

    def _rest(self, body):
        hub = self.hub
        assert self.headers["user-agent"]
        assert self.route.startswith(hub.api_prefix)
        route = self.route.removeprefix(hub.api_prefix)
        for old in hub.old_names:
            if f"{route}/".startswith(f"/repos/{old}/"):
                moved = self.path.replace(f"/repos/{old}", f"/repositories/{hub.repository_id}")
                raise Refusal(301 if self.command == "GET" else 307, "Moved", Location=hub.url + moved)
        for other in hub.siblings:
            route = route.replace(f"/repos/{other}", f"/repos/{hub.name}")
        route = route.replace(f"/repositories/{hub.repository_id}", f"/repos/{hub.name}")
        token = self.headers.get("authorization", "").removeprefix("Bearer ")
        is_for_apps = route.startswith("/app") or route.endswith("/installation")
        self.login = self._check_jwt(token) if is_for_apps else self._login(token)
        if operation := description() and description().operation(self.command, route):
            description().check_request(operation, self.query, body)
        fault = hub.take_fault(self.command, route)
        if fault and not fault.takes_effect:
            raise Refusal(fault.status, fault.message, **fault.headers)
        if self.command != "GET":
            self._count_write(is_content="/statuses/" not in route)
        self.reply_headers = {}
        status, value = self._dispatch(route.replace(f"/repos/{hub.name}", "R", 1), body or {})
        if fault:
            raise Refusal(fault.status, fault.message)
        if operation and hub.checks_replies and status != 204:
            value = description().reply(operation, status, value)
        return status, value, self.reply_headers

    def _count_write(self, is_content):
        """By account, whichever repository it writes to."""
        self.hub.writes.append((now := self.hub.clock(), is_content, self.login))
        writes = [(time, content) for time, content, login in self.hub.writes if login == self.login]
        in_minute = sum(time > now - 60 for time, _ in writes)
        in_hour = sum(time > now - 3600 and content for time, content in writes)
        if in_minute > 80 or in_hour > 500:
            self.hub.violations.append(
                f"{in_minute} writes in a minute, {in_hour} pieces of content in an hour"
            )
            raise Refusal(403, "You have exceeded a secondary rate limit")

    def _dispatch(self, route, body):
        hub = self.hub
        routes = {
            "GET /user": self._user,
            "GET /app": lambda: (200, {"slug": hub.app_slug}),
            "GET R/installation": lambda: (200, {"id": 77}),
            "POST /app/installations/77/access_tokens": lambda: (201, hub.installation_token()),
            "GET R": lambda: (200, hub.repository_json()),
            "GET R/pulls": self._open_pulls,
            r"GET R/pulls/(\d+)": self._read_pull,
            "GET R/git/matching-refs/(.+)": self._refs,
            "GET R/branches/(.+)": self._branch,
            "GET R/collaborators/([^/]+)/permission": self._permission,
            "GET R/commits/([0-9a-f]{40})/pulls": self._pulls_of,
            r"GET R/actions/runs/(\d+)/artifacts": self._artifacts,
            r"GET R/actions/artifacts/(\d+)/zip": self._to_artifact,
            "GET R/issues": lambda: self._page([issue.json() for issue in hub.issues.values()]),
            "POST R/issues": self._open_issue,
            "GET R/issues/comments": lambda: self._comments(None),
            r"GET R/issues/(\d+)/comments": self._comments,
            r"POST R/issues/(\d+)/comments": self._post_comment,
            r"PATCH R/issues/comments/(\d+)": self._edit_comment,
            r"DELETE R/issues/comments/(\d+)": self._delete_comment,
            r"POST R/issues/comments/(\d+)/reactions": self._react,
            "POST R/statuses/([0-9a-f]{40})": self._set_status,
        }
        for pattern, handler in routes.items():
            if found := re.fullmatch(pattern, f"{self.command} {route}"):
                return handler(*found.groups(), **body)
        raise Refusal(404, "Not Found")

    def _page(self, items):
        size, page = min(100, int(self.query.get("per_page", 30))), int(self.query.get("page", 1))
        if len(items) > size * page:
            following = urlencode({**self.query, "page": page + 1})
            self.reply_headers["Link"] = f'<{self.hub.url}{self.route}?{following}>; rel="next"'
        return 200, items[size * (page - 1) : size * page]

    def _user(self):
        if self.login.endswith("[bot]"):
            raise Refusal(403, "Resource not accessible by integration")
        return 200, {"login": self.login}

    def _pull(self, number):
        if int(number) not in self.hub.pulls:
            raise Refusal(404, "Not Found")
        return self.hub.pulls[int(number)]

    def _read_pull(self, number):
        if (shown := self._pull(number).as_read()) is None:
            raise Refusal(404, "Not Found")
        return 200, shown

    def _open_pulls(self):
        shown = (pull.as_read() for pull in self.hub.pulls.values() if pull.state == "open" or self.hub.lag)
        return self._page([pull for pull in shown if pull and pull["state"] == "open"])

    def _pulls_of(self, sha):
        return self._page([pull.json() for pull in self.hub.pulls.values() if pull.merged_as == sha])

    def _artifacts(self, run):
        found = [
            {"id": number, "name": name, "expired": False}
            for number, (own_run, name, _) in enumerate(self.hub.artifacts)
            if own_run == int(run)
        ]
        return 200, {"total_count": len(found), "artifacts": found}

    def _to_artifact(self, number):
        """Under another name, this server stands in for the host that keeps the files."""
        raise Refusal(
            302, "Found", Location=f"{self.hub.url.replace('127.0.0.1', 'localhost')}/files/{number}"
        )

    def _open_issue(self, title, body):
        self._check_body(body)
        number = self.hub.next_number()
        self.hub.issues[number] = Issue(number, self.login, title, body)
        return 201, self.hub.issues[number].json()

    def _refs(self, start):
        listing = self.hub.repository.git(
            "for-each-ref", "--format=%(refname) %(objectname)", f"refs/{start}"
        )
        return 200, [
            {"ref": ref, "object": {"sha": sha}} for ref, sha in map(str.split, listing.splitlines())
        ]

    def _branch(self, name):
        return 200, {"name": name, "commit": {"sha": self.hub.repository.sha(f"refs/heads/{name}")}}

    def _permission(self, login):
        level = self.hub.permissions.get(login.lower(), "read")
        return 200, {"permission": level, "role_name": level, "user": {"login": login}}

    def _comments(self, number):
        chosen = [c for c in self.hub.comments if number is None or c.number == int(number)]
        return self._page(
            [c for c in map(self.hub.comment_json, chosen) if c["updated_at"] >= self.query.get("since", "")]
        )

    def _comment(self, comment_id):
        for comment in self.hub.comments:
            if comment.id == int(comment_id):
                return comment
        raise Refusal(404, "Not Found")

    def _check_body(self, body):
        if not 0 < len(body) <= 65_536:
            self.hub.violations.append(f"a comment of {len(body)} characters")
            raise Refusal(422, "Body is too long (maximum is 65536 characters)")

    def _post_comment(self, number, body):
        self._check_body(body)
        if self.hub.clock() < self.hub.spam_guard_until:
            raise Refusal(422, "Validation Failed: was submitted too quickly")
        thread = self.hub.issues.get(int(number)) or self._pull(number)
        return 201, self.hub.comment_json(self.hub.add_comment(thread.number, self.login, body))

    def _edit_comment(self, comment_id, body):
        self._check_body(body)
        comment = self._comment(comment_id)
        self.hub.edit(comment, body)
        return 200, self.hub.comment_json(comment)

    def _delete_comment(self, comment_id):
        self.hub.comments.remove(self._comment(comment_id))
        return 204, None

    def _react(self, comment_id, content):
        reactions = self._comment(comment_id).reactions
        status = 200 if content in reactions else 201
        reactions.add(content)
        return status, {"id": 1, "content": content}

    def _set_status(self, sha, **status):
        text = status["description"]
        if len(text) > 140 or any(ord(character) > 0xFFFF for character in text + status["context"]):
            self.hub.violations.append(f"a status that GitHub refuses: {status}")
            raise Refusal(422, "Validation Failed")
        if (
            sum(
                (at, s["context"].lower()) == (sha, status["context"].lower())
                for at, s in self.hub.status_log
            )
            >= 1000
        ):
            raise Refusal(422, "This SHA and context has reached the maximum number of statuses")
        self.hub.status_log.append((sha, status))
        return 201, {"id": len(self.hub.status_log), **status}
