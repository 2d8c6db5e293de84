"""compose.yaml: what it says, and with `-m thorough`, what it does on the Docker engine of DOCKER_HOST."""

import json
import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import httpx
import pytest

from dgl_bot.config.settings import read_settings
from tests.service.world import status_of
from tests.support.prerequisites import eventually, lacking
from tests.support.processes import free_port

ROOT = Path(__file__).parents[2]
_PASSED_ON = ("PATH", "HOME", "DOCKER_", "BASE_IMAGE", "POSTGRES_IMAGE", "BUILD_NETWORK", "PIP_FIND_LINKS")


class Compose:
    def __init__(self, folder):
        self.folder = folder
        self._env = {name: value for name, value in os.environ.items() if name.startswith(_PASSED_ON)}
        for self._command in (["docker-compose"], ["docker", "compose"]):
            if shutil.which(self._command[0]) and self.attempt("version").returncode == 0:
                return
        lacking("install Docker Compose")

    def attempt(self, *arguments, stdin=subprocess.DEVNULL):
        command = [*self._command, "--project-name", "dgl-bot-test", *arguments]
        return subprocess.run(
            command, cwd=self.folder, env=self._env, stdin=stdin, capture_output=True, text=True
        )

    def __call__(self, *arguments, **options):
        done = self.attempt(*arguments, **options)
        assert done.returncode == 0, done.stdout[-5000:] + done.stderr[-5000:]
        return done.stdout.strip()

    def inside(self, service, script):
        return self("exec", "-T", service, "sh", "-ec", script)


def test_the_stack_is_closed_to_the_outside_and_its_runners_to_the_database(tmp_path):
    shutil.copy(ROOT / "compose.yaml", tmp_path)
    services = json.loads(Compose(tmp_path)("--profile", "gpu", "config", "--format", "json"))["services"]
    assert [port["host_ip"] for service in services.values() for port in service.get("ports", ())] == [
        "127.0.0.1"
    ]
    database = services["database"]
    for runner in (services["runner"], services["gpu-runner"]):
        assert not runner["networks"].keys() & database["networks"].keys()
        assert {volume["target"] for volume in runner["volumes"]} == {"/work", "/runner-token"}
        assert "environment" not in runner


@pytest.mark.parametrize(
    ("lines", "repository", "forge"),
    [
        ([], "local/sample", "local"),
        (["FORGE=local"], "local/project", "local"),
        (
            ["FORGE=github", "REPOSITORY=Acme/Widgets", "FORGE_TOKEN=t", "WEBHOOK_SECRET="],
            "acme/widgets",
            "github",
        ),
        (
            ["FORGE=gitea", "REPOSITORY=a/b", "FORGE_TOKEN=t", "API_URL=https://git.test/api/v1"],
            "a/b",
            "gitea",
        ),
    ],
)
def test_an_env_file_points_it_at_a_forge(tmp_path, monkeypatch, lines, repository, forge):
    shutil.copy(ROOT / "compose.yaml", tmp_path)
    (tmp_path / ".env").write_text("\r\n".join([(ROOT / ".env.example").read_text(), *lines]), "utf-8-sig")
    service = json.loads(Compose(tmp_path)("config", "--format", "json"))["services"]["service"]
    for name, value in service["environment"].items():
        monkeypatch.setenv(name, value)
    sources = {volume["target"]: volume["source"] for volume in service["volumes"]}
    settings = read_settings(ROOT / Path(sources[os.environ["DGL_BOT_CONFIG"]]).relative_to(tmp_path))
    assert {name: found.forge for name, found in settings.repositories.items()} == {repository: forge}


@pytest.fixture
def compose(tmp_path):
    """In a copy of the repository, so that the developer's own .env and volumes stay out of it."""
    if "DOCKER_HOST" not in os.environ:
        lacking("set DOCKER_HOST to the engine to use, such as unix:///var/run/docker.sock")
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, tmp_path / name)
    compose = Compose(tmp_path)
    yield compose
    print(compose("logs", "--tail", "50"))
    compose("down", "--volumes")


@pytest.mark.thorough
def test_a_comment_gets_its_verdict_and_it_survives_down_and_up(compose):
    port = free_port()
    (compose.folder / ".env").write_text(f"PORT={port}\n")
    compose("up", "--build", "--wait")
    token = compose.inside("service", "cat /data/admin-token")
    http = httpx.Client(
        base_url=f"http://127.0.0.1:{port}/api/v1", headers={"Authorization": f"Bearer {token}"}, timeout=120
    )
    comments = "/repos/local/sample/pulls/1/comments"

    def results():
        time.sleep(0.5)  # the benchmarks share this machine
        found = http.get(comments).json().get("items", ())
        return [comment["body"] for comment in found if comment["body"].startswith("Commit ID: ")]

    def log_of(result):
        return (
            httpx.get(re.search(r"Full logs path: \[link\]\((\S+)\)", result)[1], timeout=120)
            .raise_for_status()
            .text
        )

    assert status_of(eventually(results, "CI", 300)[0]) == (1, "✅ CI test succeeded.")
    http.post(comments, json={"body": "@dgl-bot run cpu speed"}).raise_for_status()
    (verdict,) = eventually(lambda: results()[1:], "the verdict", 600)
    assert status_of(verdict) == (2, "⚠️ Regression test found 1 slower.")
    assert "test_out_degrees" in verdict

    assert "0" not in [compose.inside(name, "id -u") for name in ("database", "service", "runner")]
    assert "torch" not in compose.inside("service", "pip list")
    assert compose.inside("service", "find /data -name '*.db'") == ""
    address = compose.inside("database", "hostname -i").split()[0]
    connect = ("python", "-c", f"import socket; socket.create_connection(('{address}', 5432), 3)")
    compose("exec", "-T", "service", *connect)
    assert re.search("TimeoutError|unreachable", compose.attempt("exec", "-T", "runner", *connect).stderr)

    before = results()
    compose("down")
    compose("up", "--wait")
    assert results() == before
    assert "2 passed" in log_of(before[0])
    http.post(comments, json={"body": "@dgl-bot"}).raise_for_status()
    assert status_of(eventually(lambda: results()[2:], "CI again", 300)[0]) == (3, "✅ CI test succeeded.")

    compose("exec", "-T", "service", "dgl-bot", "backup", "/tmp/backup.tar.zst")
    compose("cp", "service:/tmp/backup.tar.zst", ".")
    compose("down", "--volumes")
    with (compose.folder / "backup.tar.zst").open("rb") as backup:
        script = "cat >/tmp/backup && dgl-bot restore /tmp/backup && echo stale >/runner-token/token"
        compose("run", "--rm", "-T", "service", "sh", "-c", script, stdin=backup)
    compose("up", "--detach")
    eventually(lambda: "A token to sign in with" in compose("logs", "service"), "the service")
    assert results()[:2] == before
    assert "2 passed" in log_of(before[0])
    assert compose.inside("service", "cat /runner-token/token").startswith("dgl_runner_")
