"""A real Gitea on loopback, and repositories on it that tests act on as its users would."""

import itertools
import os
import pwd
import re
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from tests.support.prerequisites import eventually, lacking
from tests.support.processes import answers, free_port
from tests.support.repository import Repository

SECRET = "webhook-secret"
# The bot gets the fewest scopes that the docs ask for, and nobody is a site admin.
_SCOPES = {
    "maintainer": "all",
    "developer": "all",
    "outsider": "all",
    "bot": "write:issue,write:repository,read:user",
    "reader": "read:repository",
}
_OFF = ("oauth2", "cron.update_checker", "mirror", "mailer", "federation", "actions", "packages")
_CONFIG = """\
RUN_USER = {user}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
LOCAL_ROOT_URL = http://127.0.0.1:{port}/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
[webhook]
ALLOWED_HOST_LIST = loopback
[picture]
DISABLE_GRAVATAR = true
ENABLE_FEDERATED_AVATAR = false
[indexer]
ISSUE_INDEXER_TYPE = db
[log]
LEVEL = Warn
""" + "".join(f"[{section}]\nENABLED = false\n" for section in _OFF)


@contextmanager
def running_gitea():
    binary = os.environ.get("GITEA_BIN") or shutil.which("gitea")
    if not binary:
        lacking("needs Gitea: put `gitea` on PATH or in GITEA_BIN (see CONTRIBUTING.md)")
    # Gitea refuses to run as root, and `nobody` cannot enter pytest's own temporary folders.
    user = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
    with tempfile.TemporaryDirectory(prefix="gitea-") as name:
        folder, port = Path(name), free_port()
        (folder / "app.ini").write_text(_CONFIG.format(user=user.pw_name, port=port))
        options = {
            "cwd": folder,
            "env": {"HOME": name, "USER": user.pw_name, "PATH": f"{Path(binary).parent}:/usr/bin:/bin"},
        }
        if os.geteuid() == 0:
            options |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
            for path in (folder, folder / "app.ini"):
                os.chown(path, user.pw_uid, user.pw_gid)
        command = [binary, "--work-path", name, "--config", f"{name}/app.ini"]
        subprocess.check_output([*command, "migrate"], **options)
        tokens = {}
        for login, scopes in _SCOPES.items():
            account = ["--username", login, "--email", f"{login}@example.invalid", "--random-password"]
            access = ["--must-change-password=false", "--access-token", "--access-token-scopes", scopes]
            said = subprocess.check_output(
                [*command, "admin", "user", "create", *account, *access], **options
            )
            tokens[login] = re.search(rb"[0-9a-f]{40}", said)[0].decode()
        with subprocess.Popen([*command, "web"], stdout=subprocess.DEVNULL, **options) as process:
            try:
                eventually(lambda: answers(f"http://127.0.0.1:{port}/api/healthz"), "Gitea")
                yield Gitea(f"http://127.0.0.1:{port}", tokens)
            finally:
                process.kill()


class Gitea:
    def __init__(self, url, tokens):
        self.url, self.tokens = url, tokens
        self.numbers = itertools.count(1)
        self._http = httpx.Client(base_url=f"{url}/api/v1", timeout=60)

    def call(self, login, method, path, **body):
        headers = {"Authorization": f"token {self.tokens[login]}"}
        reply = self._http.request(method, path, json=body or None, headers=headers)
        assert reply.is_success, f"{method} {path}: {reply.status_code} {reply.text}"
        return reply.json() if reply.content else None


class GiteaRepository:
    """Private. It has the methods of the fake GitHub that the end-to-end tests use."""

    def __init__(self, gitea, folder, organisation=None):
        self.gitea, self.repository = gitea, Repository(folder / "gitea.git")
        path = f"/orgs/{organisation}/repos" if organisation else "/user/repos"
        created = gitea.call(
            "maintainer",
            "POST",
            path,
            name=f"widgets-{next(gitea.numbers)}",
            private=True,
            default_branch="main",
        )
        self.name = created["full_name"]
        self.call("maintainer", "PUT", "/collaborators/bot", permission="write")
        if not organisation:
            self.call("maintainer", "PUT", "/collaborators/developer", permission="write")
            self.call("maintainer", "PUT", "/collaborators/outsider", permission="read")

    def call(self, login, method, path, **body):
        return self.gitea.call(login, method, f"/repos/{self.name}{path}", **body)

    def settings(self, webhooks=True):
        base = {"forge": "gitea", "api_url": f"{self.gitea.url}/api/v1", "token": self.gitea.tokens["bot"]}
        return base | ({"webhook_secret": SECRET} if webhooks else {})

    def send_webhooks_to(self, url, content_type="json"):
        config = {"url": f"{url}/webhooks/gitea", "content_type": content_type, "secret": SECRET}
        self.call(
            "maintainer",
            "POST",
            "/hooks",
            type="gitea",
            active=True,
            events=["push", "pull_request"],
            config=config,
        )

    def header(self, login):
        return f"http.extraHeader=Authorization: token {self.gitea.tokens[login]}"

    def upload(self, login, name, branch):
        header = self.header(login)
        self.repository.git(
            "-c", header, "push", "--quiet", "--force", f"{self.gitea.url}/{name}.git", branch
        )
        # Gitea takes in a push a moment after git has left.
        url = f"/repos/{name}/branches"
        eventually(
            lambda: branch in [found["name"] for found in self.gitea.call(login, "GET", url) or ()], branch
        )

    def push_to_main(self, files):
        sha = self.repository.commit("main", files)
        self.upload("maintainer", self.name, "main")
        return sha

    def open_pull(self, files, author="developer", fork=False):
        return GiteaPull(self, files, author, fork)

    def statuses(self, sha):
        combined = self.call("maintainer", "GET", f"/commits/{sha}/status")
        return {status["context"]: status["status"] for status in combined["statuses"] or ()}


class GiteaPull:
    def __init__(self, hub, files, author, fork):
        self._hub, self._author, self._branch = hub, author, f"change-{next(hub.gitea.numbers)}"
        self.source = (
            hub.call(author, "POST", "/forks", name=hub.name.partition("/")[2])["full_name"]
            if fork
            else hub.name
        )
        self.push(files, parent="main")
        head = f"{author}:{self._branch}" if fork else self._branch
        self.number = hub.call(author, "POST", "/pulls", head=head, base="main", title="[Feature] A change")[
            "number"
        ]

    def push(self, files, parent=None):
        self.sha = self._hub.repository.commit(self._branch, files, parent)
        self._hub.upload(self._author, self.source, self._branch)
        return self.sha

    def try_merge(self):
        """Gitea refuses while it is still checking for conflicts."""
        with suppress(AssertionError):
            self._hub.call("maintainer", "POST", f"/pulls/{self.number}/merge", Do="merge")
            return True
        return False

    def set_state(self, state):
        self._hub.call(self._author, "PATCH", f"/pulls/{self.number}", state=state)

    def comment(self, author, body):
        return self._hub.call(author, "POST", f"/issues/{self.number}/comments", body=body)

    def bot_comments(self):
        comments = self._hub.call("maintainer", "GET", f"/issues/{self.number}/comments")
        return [comment["body"] for comment in comments if comment["user"]["login"] == "bot"]
