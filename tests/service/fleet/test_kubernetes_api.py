"""Machines on Kubernetes, against a fake API that gives the answers which a real one gives only by chance."""

import json
import threading

import pytest
from werkzeug import Request, Response
from werkzeug.serving import make_server

from dgl_bot.fleet.visits import LAUNCH_PAUSE
from tests.service.fleet_loops import SUITES, ask, error_of, tend
from tests.service.world import Runner, benchmark, status_of

OUT_OF_MEMORY = "Its machine ran out of memory. Use less, or raise `memory` in the `resources` of `big`."


class Api:
    """It lists all objects of a kind, whatever the selector."""

    def __init__(self):
        self.objects = {"jobs": {}, "secrets": {}, "pods": {}, "events": {}}
        self.refusals = {}

    @Request.application
    def __call__(self, request):
        kind, _, name = request.path.partition("/namespaces/default/")[2].partition("/")
        status, body = self._answer(request, kind, name)
        return Response(json.dumps(body), status, mimetype="application/json")

    def _answer(self, request, kind, name):
        objects = self.objects[kind]
        if request.method == "GET":
            return 200, {"items": list(objects.values())}
        if request.method == "DELETE":
            return 200, objects.pop(name)
        if kind in self.refusals:
            status, reason, message = self.refusals.pop(kind)
            return status, {"reason": reason, "message": message}
        made = json.loads(request.data)
        if (name := made["metadata"]["name"]) in objects:
            return 409, {"reason": "AlreadyExists", "message": f"{name} already exists"}
        made["metadata"]["uid"] = f"uid-of-{name}"
        objects[name] = made
        return 201, made

    def kill_for_memory(self):
        ((name, job),) = self.objects["jobs"].items()
        runner = {"name": "runner", "state": {"terminated": {"exitCode": 137, "reason": "OOMKilled"}}}
        self.objects["pods"][name] = job["spec"]["template"] | {"status": {"containerStatuses": [runner]}}


@pytest.fixture
def database():
    return "sqlite"


@pytest.fixture
def api(world, tmp_path):
    """A `run` on the instance `big` has been asked for."""
    server = make_server("127.0.0.1", 0, api := Api())
    thread = threading.Thread(target=server.serve_forever, args=[0.01], daemon=True)
    thread.start()
    kubeconfig = {
        "current-context": "fake",
        "contexts": [{"name": "fake", "context": {"cluster": "fake"}}],
        "clusters": [{"name": "fake", "cluster": {"server": f"http://127.0.0.1:{server.port}"}}],
    }
    (tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig))
    instances = {"big": {"kubernetes": {"kubeconfig": str(tmp_path / "kubeconfig"), "image": "runner"}}}
    ask(world, world.start(SUITES, runner=False, instances=instances).open_pull(), "big")
    yield api
    server.shutdown()
    thread.join()


def claim(world, api):
    (secret,) = api.objects["secrets"].values()
    return Runner(world, {"Authorization": f"Bearer {secret['stringData']['token']}"}, []).claim()


@pytest.mark.parametrize(
    ("kind", "refusal"),
    [
        ("jobs", (409, "Conflict", "Operation cannot be fulfilled on resourcequotas")),
        ("secrets", (409, "Conflict", "Operation cannot be fulfilled on resourcequotas")),
        ("jobs", (403, "Forbidden", "jobs.batch is forbidden: status unknown for quota: q")),
        ("jobs", (403, "Forbidden", "jobs.batch is forbidden: not yet ready to handle request")),
        ("secrets", (403, "Forbidden", "secrets is forbidden: exceeded quota: q")),
    ],
)
def test_a_passing_refusal_is_told_and_the_same_launch_is_completed(world, api, kind, refusal):
    api.refusals[kind] = refusal
    tend(world)
    tend(world, 15)
    assert f"is waiting for a machine of `big`. Kubernetes says `{refusal[1]}`" in world.reply()
    tend(world, LAUNCH_PAUSE)
    assert api.objects["jobs"].keys() == api.objects["secrets"].keys()
    assert claim(world, api)


def test_a_missing_permission_ends_the_build_at_once(world, api):
    api.refusals["jobs"] = (403, "Forbidden", "the user cannot create jobs")
    tend(world)
    assert error_of(world).endswith("Kubernetes says `Forbidden`: the user cannot create jobs.")


@pytest.mark.parametrize("takes_job", [False, True])
def test_a_job_gets_no_second_machine_when_the_first_ran_out_of_memory(world, api, takes_job):
    tend(world)
    if takes_job:
        assert claim(world, api)
    api.kill_for_memory()
    tend(world)
    assert error_of(world) == OUT_OF_MEMORY
    tend(world)
    assert (api.objects["jobs"], len(api.objects["secrets"])) == ({}, 1)


def test_a_result_stands_although_the_machine_then_runs_out_of_memory(world, api):
    tend(world)
    claim(world, api).report(benchmarks=[benchmark("kernel.test_a", "unchanged")])
    api.kill_for_memory()
    world.wait(5)
    assert world.background.fleet.visit_next()
    assert status_of(world.reply()) == (1, "✅ Regression test succeeded.")
