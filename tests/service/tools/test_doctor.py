"""`dgl-bot doctor` on GitHub, with what its docs say of tokens and webhooks. Gitea is in the e2e tests."""

import base64
import json
from contextlib import closing

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from typer.testing import CliRunner

from dgl_bot.addresses import is_loopback
from dgl_bot.cli import app
from dgl_bot.store import migrations
from dgl_bot.store.database import Database
from dgl_bot.store.migrations import migrate
from tests.service.kits import new_database
from tests.service.serving import serving
from tests.service.world import REPO
from tests.support.github_server import Handler, Refusal

PIPELINE = """
stages:
  - {name: Lint, run: x}
  - {name: Train, run: x, runs_on: gpu}
  - {name: Windows, run: x, runs_on: win64, optional: true}
"""
EVENTS = ["push", "pull_request", "issue_comment"]


@pytest.fixture
def database():
    return "sqlite"


@pytest.fixture
def doctor(world, tmp_path, monkeypatch):
    """Runs it, and gives its findings by check. `answers` stand in for the fake's, by request."""
    world.start(PIPELINE)
    answers, headers = {}, {"X-OAuth-Scopes": "repo, user"}

    class WithAnswers(Handler):
        def _rest(self, body):
            answer = answers.get(f"{self.command} {self.route.replace(f'/repos/{REPO}', 'R')}")
            if isinstance(answer, int):
                raise Refusal(answer, "Refused")
            return super()._rest(body) if answer is None else (200, answer, dict(headers))

    monkeypatch.setattr(world.github._server, "RequestHandlerClass", WithAnswers)
    monkeypatch.setattr("dgl_bot.tools.doctor.examination.time.time", world.clock)
    with serving(world) as url:
        hook = {
            "active": True,
            "events": EVENTS,
            "config": {"url": f"{url}/webhooks/github", "secret": "********"},
        }
        answers["GET R"] = world.github.repository_json() | {"private": True, "permissions": {"push": True}}
        answers["GET R/hooks"] = [hook]
        answers["GET R/contents/.dgl-bot.yml"] = {"content": base64.encodebytes(PIPELINE.encode()).decode()}

        def run(repository=None, **others):
            keys = {"repositories": {REPO: world.github.settings() | (repository or {})}, "public_url": url}
            (tmp_path / "doctor.yml").write_text(json.dumps({"database_url": world.kit.url} | keys | others))
            arguments = ["doctor", "--json", "--config", str(tmp_path / "doctor.yml"), "--url", url]
            done = CliRunner().invoke(app, arguments, catch_exceptions=False)
            findings = json.loads(done.stdout)
            assert done.exit_code == any(found["level"] == "problem" for found in findings)
            assert all(bool(found["remedy"]) == (found["level"] != "ok") for found in findings)
            said = dict.fromkeys((found["check"] for found in findings), "")
            for found in findings:
                said[found["check"]] += f"{found['level']}: {found['text']} {found['remedy']}\n"
            return said

        run.answers, run.headers, run.hook, run.url = answers, headers, hook, url
        yield run


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_each_label_needs_a_runner_and_all_else_is_in_order(world, doctor):
    said = doctor()
    assert "ok: `cpu`, for the stage `Lint`: runner-1." in said["runners"]
    assert "problem: `gpu`, for the stage `Train`: no runner has connected." in said["runners"]
    assert "--role runner --labels gpu" in said["runners"]
    assert "warning: `win64`" in said["runners"]
    assert "No event of a pull request has come through it yet" in said["webhook"]

    world.add_runner("gpu", "win64")
    world.open_pull()
    assert "Set `name: bot`" in doctor()["name"]
    assert [text for text in doctor(name="bot").values() if "problem: " in text or "warning: " in text] == []
    world.clock.now += 1000
    assert "problem: `gpu`, for the stage `Train`: runner-2 went offline." in doctor()["runners"]


def test_a_token_that_will_not_do_is_named(world, doctor, tmp_path):
    assert "401" in doctor({"token": "expired"})["token"]
    doctor.headers["X-OAuth-Scopes"] = "public_repo"
    assert "problem: It lacks the scope `repo`; it has public_repo." in doctor()["token"]
    del doctor.headers["X-OAuth-Scopes"]
    doctor.answers[f"POST R/statuses/{'0' * 40}"] = 403
    assert "problem: It has no access to Commit statuses." in doctor()["token"]
    doctor.answers[f"POST R/statuses/{'0' * 40}"] = 422
    assert "warning: It is fine-grained" in doctor()["token"]
    doctor.answers["GET R"]["permissions"]["push"] = False
    assert "give the account Write" in doctor()["token"]

    key = rsa.generate_private_key(65537, 2048)
    world.github.app_key = key.public_key()
    form = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (tmp_path / "app.pem").write_bytes(key.private_bytes(*form))
    rights = {"contents": "write", "issues": "write", "pull_requests": "read"}
    doctor.answers["GET R/installation"] = {"id": 77, "permissions": rights, "events": ["push"]}
    doctor.answers |= {"GET /app/hook/config": doctor.hook["config"], "GET R/hooks": 403}
    said = doctor({"token": None, "app_id": world.github.app_id, "private_key_file": "app.pem"})
    assert "problem: The App lacks pull_requests: write, statuses: write." in said["token"]
    assert "problem: It does not send pull_request, issue_comment." in said["webhook"]
    assert world.github.writes[:-1] == []  # the one is the App's request for its token


def test_what_is_wrong_with_the_webhook_or_the_address_is_named(doctor):
    assert "The running service has another `webhook_secret`" in doctor({"webhook_secret": "new"})["webhook"]
    assert "polls every 30s" in doctor({"webhook_secret": None})["webhook"]
    assert "problem: There is no address to which" in doctor(public_url=None)["public_url"]
    said = doctor(public_url=f"{doctor.url}/ci")
    assert "problem: " in said["public_url"]
    assert "A webhook goes to this host, but not to" in said["webhook"]

    doctor.hook.update(
        active=False, events=["*"], last_response={"code": 502, "status": "x", "message": "Bad"}
    )
    del doctor.hook["config"]["secret"]
    faults = [line.partition(".")[0] for line in doctor()["webhook"].splitlines()]
    assert faults == [
        "problem: It is switched off",
        "problem: It has no secret, so its deliveries are refused",
        "problem: Its last delivery failed: 502 Bad",
    ]
    doctor.answers["GET R/hooks"] = 404
    assert "--hooks-token-file" in doctor()["webhook"]


def test_the_local_forge_and_unusable_settings(world, doctor, tmp_path):
    local = {"forge": "local", "path": str(world.github.repository.path)}
    assert "ok: `main` has 3 stages" in doctor(repositories={"a/b": local})["pipeline"]
    world.github.repository.commit("main", {".dgl-bot.yml": "stagez: []"})
    assert "did you mean `stages`?" in doctor(repositories={"a/b": local})["pipeline"]
    assert "is not a git repository" in doctor(repositories={"a/b": local | {"path": "absent"}})["fetch"]
    assert "Set UNSET_TOKEN here" in doctor({"token": "${UNSET_TOKEN}"})["settings"]


def test_a_database_of_another_version_is_left_as_it_is(doctor):
    with closing(Database(url := new_database("sqlite"))) as db:
        migrate(db, "0001")
        assert "another version's format, 0001" in doctor(database_url=url)["settings"]
        with db.engine.connect() as connection:
            assert migrations.format_of(connection) == "0001"


@pytest.mark.parametrize("host", ["127.0.0.2", "[::1]", "0.0.0.0", "LocalHost", "ci.localhost"])
def test_loopback_is_known_in_each_spelling(host):
    assert is_loopback(f"http://{host}:8000")
    assert not is_loopback(f"http://{host.strip('[:]')}.example.org")
