"""On a real Gitea, with real processes: what starts which stages, and the recipe for scripts."""

import json
import os
import subprocess
import sys

import httpx
import pytest

from tests.support.gitea import GiteaRepository
from tests.support.prerequisites import eventually

pytestmark = pytest.mark.thorough


def start(gitea, deployment, tmp_path, pipeline):
    hub = GiteaRepository(gitea, tmp_path)
    hub.push_to_main({".dgl-bot.yml": json.dumps(pipeline)})
    deployment.configure(repositories={hub.name: hub.settings() | {"poll": "5s"}})
    deployment.serve()
    hub.send_webhooks_to(deployment.url)
    deployment.start_runner()
    return hub, deployment.token("--role", "admin")


@pytest.mark.timeout(600)
def test_a_label_a_tag_a_branch_and_a_schedule_each_start_their_stages_once(gitea, deployment, tmp_path):
    stages = [
        {"name": "Unit", "run": "true"},
        {"name": "Slow", "run": "true", "label": "slow", "when": "pull_request"},
        {"name": "Publish", "run": 'test -n "$DGL_TAG"', "when": "tag"},
        {"name": "Nightly", "run": "false", "when": "schedule"},
    ]
    pipeline = {"branches": "release/*", "tags": "v*", "schedule": "0 0 1 1 *", "stages": stages}
    hub, token = start(gitea, deployment, tmp_path, pipeline)
    expected = []

    def ran():
        reply = httpx.get(f"{deployment.url}/api/v1/builds", headers={"Authorization": f"Bearer {token}"})
        return sorted(
            (
                build["event"],
                build["base_ref"],
                *(s["name"] for s in build["stages"] if s["status"] != "skipped"),
            )
            for build in reply.json()["items"]
            if build["finished_at"]
        )

    def adds(*builds):
        expected.extend(builds)
        eventually(lambda: ran() == sorted(expected), str(builds))

    def push_refs(version):
        for ref in (
            f"tags/v{version}",
            f"heads/release/{version}",
            f"heads/v{version}.x",
            f"tags/x{version}",
        ):
            hub.repository.commit(f"refs/{ref}", {"ref": ref}, "main")
            url = f"{gitea.url}/{hub.name}.git"
            hub.repository.git("-c", hub.header("maintainer"), "push", "--quiet", url, f"refs/{ref}")
        return ("tag", f"v{version}", "Publish"), ("push", f"release/{version}", "Unit")

    def add_label(pull):
        hub.call("maintainer", "POST", f"/issues/{pull.number}/labels", labels=[label])
        return "pull_request", "main", "Unit", "Slow"

    adds(("push", "main", "Unit"), ("schedule", "main", "Nightly"))
    eventually(
        lambda: hub.statuses(hub.repository.sha("main")).get("dgl-bot/schedule") == "failure", "a status"
    )
    label = hub.call("maintainer", "POST", "/labels", name="Slow", color="#336699")["id"]
    first, second = hub.open_pull({"a": "1"}), hub.open_pull({"a": "2"})
    adds(*[("pull_request", "main", "Unit")] * 2)
    adds(*push_refs(1), add_label(first))

    deployment.service.kill()
    deployment.service.wait()
    missed = (*push_refs(2), add_label(second))
    deployment.serve()
    adds(*missed)
    hub.push_to_main({"last": "1"})
    adds(("push", "main", "Unit"))


@pytest.mark.timeout(1200)
def test_the_recipe_for_scripts_gives_its_builds_result_every_time(gitea, deployment, tmp_path):
    hub, token = start(gitea, deployment, tmp_path, {"stages": [{"name": "Unit", "run": "exit $(cat code)"}]})
    hub.push_to_main({"code": "0"})
    pull = hub.open_pull({"try": "first"})
    env = os.environ | {"DGL_BOT_URL": deployment.url, "DGL_BOT_TOKEN": token}
    for number in range(50):
        sha = pull.push({"try": str(number), "code": str(number % 2)})
        command = [
            sys.executable,
            "-m",
            "dgl_bot",
            "run",
            str(pull.number),
            "--sha",
            sha,
            "--watch",
            "--json",
        ]
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        assert done.returncode == number % 2, done.stdout + done.stderr
        assert json.loads(done.stdout)["sha"] == sha
