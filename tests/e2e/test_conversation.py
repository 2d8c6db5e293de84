"""The real service and a real runner, on a real Gitea and on the fake GitHub."""

import re
import time

import httpx
import psutil
import pytest

from tests.e2e.project import Reader, held_process, widgets
from tests.service.world import status_of
from tests.support.prerequisites import eventually

SUCCEEDED = "✅ CI test succeeded."
CI_CONTEXTS = ["dgl-bot/ci", "dgl-bot/ci/Lint Check", "dgl-bot/ci/Unit test"]


def usually_on(forge):
    """On the other one, the test is `thorough`."""
    (other,) = {"on_gitea", "on_fake_github"} - {forge}
    return pytest.mark.parametrize(
        "hub", [forge, pytest.param(other, marks=pytest.mark.thorough)], indirect=True
    )


@pytest.fixture
def hub(request):
    return request.getfixturevalue(request.param)


def deploy(deployment, hub, *runner_options, poll=None):
    repository = hub.settings(webhooks=not poll) | {"poll": poll}
    deployment.configure(repositories={hub.name: repository})
    deployment.start_runner(*runner_options)
    deployment.serve()
    headers = {"Authorization": f"Bearer {deployment.token('--role', 'read')}"}
    eventually(
        lambda: httpx.get(f"{deployment.url}/api/v1/runners", headers=headers).json()["items"], "the runner"
    )
    if not poll:
        hub.send_webhooks_to(deployment.url)


def await_next_second():
    """Forges round a comment's time down, so only a later second counts as later."""
    now = time.time()
    eventually(lambda: time.time() > int(now) + 1, "the next second")


def await_statuses(hub, sha, expected):
    eventually(lambda: hub.statuses(sha) == expected, lambda: f"{expected}, and saw {hub.statuses(sha)}")


@usually_on("on_fake_github")
def test_greeting_overrun_success_and_a_benchmark_table(hub, deployment, tmp_path):
    deploy(deployment, hub)
    pull = hub.open_pull({"hold": ""})
    thread, first = Reader(pull), pull.sha
    assert thread.next().startswith("To trigger regression tests:\n\n- `@dgl-bot run [instance-type]")

    stray = psutil.Process(held_process(tmp_path))
    second = pull.push({"hold": None, "widgets.py": widgets(steps=8000)})
    overrun = thread.next()
    assert (first in overrun, status_of(overrun)) == (True, (1, "⚪️ CI test cancelled due to overrun."))
    eventually(lambda: not stray.is_running(), "the overrun job's processes to end")
    await_statuses(hub, first, dict(zip(CI_CONTEXTS, ["error", "success", "error"], strict=True)))

    success = thread.next()
    assert (second in success, status_of(success)) == (True, (2, SUCCEEDED))
    page, log = (
        httpx.get(url).raise_for_status().text for url in re.findall(r"path: \[link\]\((\S+)\)", success)
    )
    assert "CI test succeeded." in page
    assert "3 passed" in log

    pull.comment("maintainer", f"@dgl-bot run c5.9xlarge kernel,model {hub.name.partition('/')[0]}/main")
    assert thread.next().startswith("Started [build 3]")
    table = thread.next()
    assert status_of(table) == (3, "⚠️ Regression test found 2 slower.")
    assert "| -93.8% (higher is better) | `model.quality.track_rate` | 500.3 GFLOPS | 31.25 GFLOPS |" in table
    assert re.search(r"^\| \*\*slower\*\* \|.*\| `kernel\.test_speed\.test_count` \|", table, re.MULTILINE)
    assert re.search(
        r"^\| (unchanged|inconclusive) \|.*\| `kernel\.test_speed\.test_greet` \|", table, re.MULTILINE
    )
    await_statuses(hub, second, dict.fromkeys([*CI_CONTEXTS, "dgl-bot/regression/c5.9xlarge"], "success"))

    pull.comment("maintainer", "@dgl-bot run cpu kernal")
    thread.next()
    assert "nothing matches `kernal`; did you mean `kernel`?" in thread.next()
    thread.assert_no_more()


@usually_on("on_gitea")
def test_a_fork_is_approved_fails_and_is_retried(hub, deployment):
    deploy(deployment, hub, "--untrusted")
    pull = hub.open_pull(
        {"coin": "", ".dgl-bot.yml": "stages: [{name: Mine, run: 'true'}]"}, "outsider", fork=True
    )
    thread = Reader(pull)
    assert thread.next().startswith("Not authorized to trigger CI.")
    pull.comment("outsider", f"@dgl-bot ci {pull.sha}")
    assert thread.next().startswith("Not authorized to use `ci`.")
    pull.comment("developer", "@dgl-bot run cpu")
    assert thread.next().startswith("Not authorized to trigger regression tests.")

    await_next_second()
    pull.comment("developer", "Looks safe.\r\n@DGL-Bot.")
    failure = thread.next()
    assert status_of(failure) == (1, "❌ CI test failed in Stage [Unit test].")
    assert "`test_widgets.test_coin`: *new*\n\n```text\nValueError: tails" in failure
    pull.comment("developer", "@dgl-bot retry")
    success = thread.next()
    assert (status_of(success), "It passed in build 1." in success) == ((2, SUCCEEDED), True)
    await_statuses(hub, pull.sha, dict.fromkeys(CI_CONTEXTS, "success"))

    pull.push({"another.txt": "1"})
    pull.comment("developer", "@dgl-bot retry")
    assert thread.next().startswith("Build 2 cannot be retried: the head has moved")
    assert hub.statuses(pull.sha) == {}
    thread.assert_no_more()


@usually_on("on_gitea")
def test_polling_alone_carries_a_conversation_through_a_killed_service(hub, deployment, tmp_path):
    old = hub.open_pull({"old.txt": "1"})
    old.comment("maintainer", "@dgl-bot")
    await_next_second()
    deploy(deployment, hub, poll="1s")
    pull = hub.open_pull({"hold": ""})
    thread = Reader(pull)
    assert thread.next().startswith("To trigger")
    held = held_process(tmp_path)

    deployment.service.kill()
    deployment.service.wait()
    pull.comment("developer", "@dgl-bot status")
    tip = hub.push_to_main({"news.txt": "1"})
    deployment.serve()
    assert "`Unit test` is running" in thread.next()
    (tmp_path / "released").touch()
    assert status_of(thread.next()) == (1, SUCCEEDED)
    assert held_process(tmp_path) == held, "the job was started again"
    await_statuses(hub, tip, dict.fromkeys(CI_CONTEXTS, "success"))
    thread.assert_no_more()
    assert old.bot_comments() == []
