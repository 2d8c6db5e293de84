"""On a real Gitea, with real processes: runs by a label, `accept`, and an issue for a merged slowdown."""

import json

import pytest

from tests.support.gitea import GiteaRepository
from tests.support.prerequisites import eventually

pytestmark = pytest.mark.thorough
GATE = "dgl-bot/regression/cpu"


def start(gitea, deployment, tmp_path, **keys):
    suite = {"kind": "command", "run": 'echo "cost $(cat cost) ms" > "$DGL_RESULTS_FILE"', **keys}
    hub = GiteaRepository(gitea, tmp_path)
    hub.push_to_main({".dgl-bot.yml": json.dumps({"suites": {"s": suite}}), "cost": "100"})
    deployment.configure(repositories={hub.name: hub.settings() | {"poll": "5s"}})
    deployment.serve()
    hub.send_webhooks_to(deployment.url)
    deployment.start_runner()
    return hub


def test_a_label_a_gate_and_an_acceptance(gitea, deployment, tmp_path):
    hub = start(gitea, deployment, tmp_path, fail_on_regression=True, pull_requests={"label": "benchmark"})
    label = hub.call("maintainer", "POST", "/labels", name="Benchmark", color="#336699")["id"]
    pull = hub.open_pull({"cost": "120"})
    eventually(pull.bot_comments, "the greeting")
    assert hub.statuses(pull.sha) == {}

    def ends_as(state):
        eventually(lambda: hub.statuses(pull.sha).get(GATE) == state, f"the gate's {state}")

    hub.call("maintainer", "POST", f"/issues/{pull.number}/labels", labels=[label])
    ends_as("failure")
    eventually(lambda: "found 1 slower" in pull.bot_comments()[-1], "the result")
    pull.comment("maintainer", "@dgl-bot accept cost")
    ends_as("success")
    pull.push({"README.md": "Unrelated"})
    ends_as("success")
    pull.push({"cost": "150"})
    ends_as("failure")
    eventually(lambda: "Slower than what was accepted" in pull.bot_comments()[1], "the sticky comment")
    assert len(pull.bot_comments()) == 3


def test_a_merged_slowdown_becomes_one_issue_although_the_service_is_killed(gitea, deployment, tmp_path):
    hub = start(gitea, deployment, tmp_path, history={"push": True, "issues": True})
    eventually(lambda: hub.statuses(hub.repository.sha("main")).get(GATE) == "success", "the first run")
    pull = hub.open_pull({"step": "0"})
    commits = [pull.push({"step": str(n), "cost": "150" if n >= 6 else "100"}) for n in range(1, 10)]
    eventually(
        lambda: hub.call("maintainer", "GET", f"/pulls/{pull.number}")["head"]["sha"] == pull.sha, "the push"
    )
    eventually(pull.try_merge, "the merge")

    def log():
        return (tmp_path / "output.log").read_text()

    def issues():
        return hub.call("maintainer", "GET", "/issues?type=issues&state=all")

    for sign in ("pull=None reason=slower", "Step 2", "Confirmation", "kind=bisect"):
        eventually(lambda sign=sign: sign in log(), sign)
        deployment.service.kill()
        deployment.service.wait()
        deployment.serve()
    (issue,) = eventually(issues, "the issue")
    assert issue["body"].startswith(
        f"Commit {commits[5]}, from pull request #{pull.number}, made 1 benchmark slower"
    )

    hub.repository.git("-c", hub.header("maintainer"), "fetch", f"{gitea.url}/{hub.name}.git", "+main:main")
    hub.push_to_main({"cost": "100"})
    (told,) = eventually(
        lambda: hub.call("maintainer", "GET", f"/issues/{issue['number']}/comments"), "its end"
    )
    assert ("Nothing is left of this slowdown" in told["body"], len(issues())) == (True, 1)
