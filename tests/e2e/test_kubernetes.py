"""Machines on demand against a real control plane, with no more rights than our own role gives."""

import base64
import re
import sys
from contextlib import closing

import pytest
import yaml

from dgl_bot.config.check import check
from dgl_bot.fleet import pod
from dgl_bot.fleet.visits import LAUNCH_PAUSE
from tests.e2e.project import Reader
from tests.service.fleet_loops import SUITES, ask, error_of, tend
from tests.service.world import Runner, World, status_of
from tests.support.kubernetes import BATCH, CORE, MANIFESTS, Kubelet, running_cluster
from tests.support.prerequisites import eventually

pytestmark = [pytest.mark.thorough, pytest.mark.xdist_group("kubernetes")]

TYPE = "node.kubernetes.io/instance-type"
CANCELLED = "⚪️ Regression test cancelled."


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.add_node("small", labels={TYPE: "t3.small"})
        cluster.add_node("windows", "windows")
        for name in ("g4dn.4xlarge", "p3.2xlarge"):
            cluster.add_node(name, labels={TYPE: name}, gpus=1)
        yield cluster


@pytest.fixture
def kubelet(cluster, tmp_path):
    with closing(Kubelet(cluster, tmp_path)) as kubelet:
        yield kubelet
        eventually(lambda: not cluster.leftovers(), cluster.leftovers, patience=60)


@pytest.fixture
def world(tmp_path):
    with closing(World(tmp_path)) as world:
        yield world


def instance(cluster, kubernetes=None, **keys):
    return {"kubernetes": {"kubeconfig": str(cluster.bot), "image": "runner", **(kubernetes or {})}, **keys}


def asked(world, cluster, kubernetes=None, **keys):
    """The test's clock races while it waits for the cluster, so the machine has ample time."""
    instances = {"big": instance(cluster, kubernetes, start_timeout="20d", max_lifetime="20d", **keys)}
    pull = world.start(SUITES, runner=False, instances=instances).open_pull()
    ask(world, pull, "big")
    return pull


def next_reply(world):
    (reply,) = eventually(lambda: tend(world) or world.replies(), "a comment")
    return reply


def cancel(world, pull):
    world.say(pull, "maintainer", "@dgl-bot cancel")
    assert world.results() == [(1, CANCELLED)]
    tend(world)


def test_the_manifests_pass_a_server_side_dry_run(cluster, monkeypatch):
    output = cluster.kubectl("apply", "--kustomize", MANIFESTS, "--dry-run=server", "--warnings-as-errors")
    assert "deployment.apps/dgl-bot created (server dry run)" in output
    settings = MANIFESTS / "dgl-bot-server.yml"
    given = {"DATABASE_URL": "postgresql://db/bot", "BLOB_URL": "s3://bucket", "TOKEN": "t", "SECRET": "s"}
    for name, value in given.items():
        monkeypatch.setenv(name, value)
    assert "valid settings" in check(settings)


def test_a_comment_runs_on_the_right_node_and_leaves_nothing(cluster, kubelet, deployment, on_fake_github):
    hub, released = on_fake_github, deployment.folder / "released"
    script = f"while test -e hold && ! test -e {released}; do sleep 0.1; done"
    suite = {"kind": "tests", "run": script}
    hub.repository.commit("main", {".dgl-bot.yml": yaml.safe_dump({"suites": {"unit": suite}})})
    gpu = {
        "resources": {"nvidia.com/gpu": 1, "cpu": 2},
        "node_selector": {TYPE: "g4dn.4xlarge"},
        "tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists"}],
    }
    # The runner would refuse the label `gpu` here, where there is none.
    instances = {
        "g4dn.4xlarge": instance(cluster, gpu, labels="t4", max_machines=1, service_url=deployment.url)
    }
    deployment.configure(repositories={hub.name: hub.settings()}, instances=instances)
    deployment.serve()
    hub.send_webhooks_to(deployment.url)
    pull = hub.open_pull({"hold": ""})
    thread = Reader(pull)
    thread.next()

    def run_until_held():
        pull.comment("maintainer", "@dgl-bot run g4dn.4xlarge unit")
        assert thread.next().startswith("Started [build ")
        eventually(lambda: list(deployment.folder.glob("dgl-bot-*/work/runner/*/*/hold")), "the job to start")

    def crash():
        deployment.service.kill()
        deployment.service.wait()

    # A cancel deletes the Job, although the service dies as it hears of it.
    run_until_held()
    (started,) = kubelet.started
    assert started["spec"]["nodeName"] == "g4dn.4xlarge"
    assert started["spec"]["containers"][0]["resources"]["requests"] == {"nvidia.com/gpu": "1", "cpu": "2"}
    assert [next(iter(set(volume) - {"name"})) for volume in started["spec"]["volumes"]] == ["emptyDir"] * 2
    assert "dgl_runner_" not in str(started)
    pull.comment("maintainer", "@dgl-bot cancel")
    crash()
    deployment.serve()
    assert status_of(thread.next()) == (1, CANCELLED)
    eventually(lambda: not cluster.leftovers(), cluster.leftovers)
    for path in deployment.folder.glob("dgl-bot-*/work/runner/*/*/hold"):
        path.unlink()

    # A job carries on through a crash.
    run_until_held()
    crash()
    released.touch()
    deployment.serve()
    verdict = thread.next()
    assert status_of(verdict) == (2, "✅ Regression test succeeded.")
    names = [started["metadata"]["labels"][pod.MACHINE_LABEL] for started in kubelet.started[1:]]
    assert re.findall(r"- Hardware: .*cores.* \(runner `(.*)`\)", verdict) == names
    assert len(names) == 2  # the head, and the base
    eventually(lambda: not cluster.leftovers(), cluster.leftovers)
    thread.assert_no_more()


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"resources": {"nvidia.com/gpu": 8}}, "No node can take its pod: 0/4 nodes are available: "),
        ({"image": "misspelt"}, "The image `misspelt` cannot be pulled: not found."),
        ({"priority_class": "absent"}, "no PriorityClass with name absent was found."),
    ],
    ids=["unschedulable", "image", "admission"],
)
def test_what_keeps_a_pod_from_starting_is_told(cluster, kubelet, world, keys, cause):
    pull = asked(world, cluster, keys)
    reply = next_reply(world)
    assert reply.startswith("Build 1 is waiting for a machine of `big`. ")
    assert cause in reply
    cancel(world, pull)


def test_a_namespace_that_is_not_ours_ends_the_build_at_once(cluster, world):
    asked(world, cluster, {"namespace": "dgl-bot"})
    tend(world)
    assert "Kubernetes says `Forbidden`: jobs.batch is forbidden" in error_of(world)


def test_a_missing_kubeconfig_ends_the_build_at_once(cluster, world, tmp_path):
    asked(world, cluster, {"kubeconfig": str(tmp_path / "absent")})
    tend(world)
    assert "The service has no usable credentials for Kubernetes" in error_of(world)


def test_a_runner_that_fails_at_its_start_is_quoted(cluster, kubelet, world):
    asked(world, cluster, runner=["sh", "-c", "echo no driver; exit 3"])
    assert (
        "3 machines of `big` ended before they took the job. The last one: Its runner exited with code 3."
        "\n\n```text\nno driver\n```"
    ) in next_reply(world)


def test_a_launch_cut_in_half_is_completed_and_a_deleted_pod_is_replaced(
    cluster, kubelet, world, monkeypatch
):
    windows = {"node_selector": {"kubernetes.io/os": "windows"}}
    pull = asked(world, cluster, windows, runner=["sh", "-c", "sleep 600"])
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(pod, "secret", lambda *_: sys.exit())
        tend(world)
    world.restart()
    tend(world, LAUNCH_PAUSE)
    (job,), (secret,) = cluster.items(f"{BATCH}/jobs"), cluster.items(f"{CORE}/secrets")
    assert secret["metadata"]["ownerReferences"][0]["uid"] == job["metadata"]["uid"]
    (first,) = eventually(lambda: kubelet.started, "the pod")
    assert first["spec"]["nodeName"] == "windows"

    token = base64.b64decode(secret["data"]["token"]).decode()
    runner = Runner(world, {"Authorization": f"Bearer {token}"}, [])
    attempt = runner.claim()
    cluster.http.delete(f"{CORE}/pods/{first['metadata']['name']}").raise_for_status()
    eventually(
        lambda: (attempt.is_wanted() and tend(world)) or not attempt.is_wanted(), "the attempt to be lost"
    )
    eventually(lambda: tend(world) or kubelet.started[1:], "another pod")
    cancel(world, pull)
