"""A day in a project's life, with made-up results, on the local forge. Every page has something to show."""

import random

from dgl_bot.handlers import polling
from tests.service.world import Runner
from tests.support.history import add_series
from tests.support.repository import Repository

REPO = "lab/loader"
PIPELINE = """
stages:
  - {name: Lint Check, run: lint}
  - {name: CPU Build, run: build, needs: Lint Check, artifacts: dist}
  - {name: GPU Build, run: build, needs: Lint Check, runs_on: gpu}
  - {name: Torch CPU Unit test, run: test, needs: CPU Build, junit: unit.xml}
  - {name: Torch GPU Unit test, run: test, needs: GPU Build, runs_on: gpu, junit: unit.xml}
  - {name: Documentation, run: docs, needs: Lint Check}
  - {name: Package, run: pack, needs: [Torch CPU Unit test, Torch GPU Unit test, Documentation]}
suites:
  kernel: {kind: pytest-benchmark, path: perf/kernel}
  api: {kind: pytest-benchmark, path: perf/api}
"""
FAILING_STAGE, FAILING_TEST = "Torch CPU Unit test", "test_fanout_is_respected[replace-15]"
SLOWEST = "kernel.test_sampling.test_sample_neighbors[fanout=10]"
TRACEBACK = """AssertionError: a seed has 16 neighbours, but the fanout is 15

    def test_fanout_is_respected(graph, replace, fanout):
        block = graph.sample_neighbors(seeds, fanout, replace=replace)
>       assert block.in_degrees().max() <= fanout
E       assert tensor(16) <= 15

tests/test_neighbors.py:88: AssertionError"""
_SUBJECTS = ("sample_neighbors", "gather_features", "compact_blocks", "shuffle_items", "negative_edges")


def _cases(failing):
    passing = [
        {"classname": "tests.test_pipes", "name": f"test_{subject}[{size}]", "outcome": "passed"}
        | {"seconds": size * 0.013}
        for subject in _SUBJECTS
        for size in range(1, 30)
    ]
    broken = {"name": FAILING_TEST, "message": TRACEBACK, "seconds": 0.42}
    flaky = {"name": "test_workers_stop", "message": "TimeoutError: 1 worker is alive", "flaky": True}
    failed = [{"classname": "tests.test_neighbors", "outcome": "failed", **one} for one in (flaky, broken)]
    return passing + failed * failing


def _log(cases):
    words = {"passed": "\x1b[32mPASSED\x1b[0m", "failed": "\x1b[31mFAILED\x1b[0m"}
    lines = [
        "[dgl-runner] Checking out the source",
        "$ python -m pytest tests --junitxml=unit.xml",
        "\x1b[1m============ test session starts ============\x1b[0m",
        "Loading the graph:  10%\rLoading the graph: 100%",
        *(f"{case['classname']}::{case['name']} {words[case['outcome']]}" for case in cases),
        *(f"\x1b[1m\x1b[31m{case['message']}\x1b[0m" for case in cases if "message" in case),
    ]
    return "\n".join([*lines, ""])


def benchmarks(count, sampled=8):
    chance = random.Random(7)

    def one(index, name, verdict, ratio, width):
        base = 10 ** chance.uniform(-4.5, -2)
        pairs = [base * chance.gauss(1, 0.012) for _ in range(12 if index < sampled else 0)]
        noisy = lambda level: [level * (1 + chance.expovariate(50)) for _ in range(24)]  # noqa: E731
        return {
            "suite": name.partition(".")[0],
            "name": name,
            "verdict": verdict,
            "ratio": ratio,
            "low": ratio - width,
            "high": ratio + width,
            "base": base,
            "head": base * ratio,
            "samples": [{"base": noisy(level), "head": noisy(level * ratio)} for level in pairs],
        }

    plan = [
        (SLOWEST, "slower", 1.42, 0.04),
        ("api.test_loader.test_one_epoch[workers=2]", "slower", 1.094, 0.021),
        ("kernel.test_features.test_gather[float16]", "faster", 0.81, 0.02),
        ("api.test_loader.test_prefetch[threads=4]", "inconclusive", 1.03, 0.07),
    ]
    for index in range(count - len(plan)):
        name = f"kernel.test_ops.test_{_SUBJECTS[index % 5]}[{1000 * (index // 5 + 1)}]"
        plan.append((name, "unchanged", chance.gauss(1, 0.007), chance.uniform(0.005, 0.025)))
    rows = [one(index, *planned) for index, planned in enumerate(plan)]
    base = rows[0]["base"]
    rows[0]["profile"] = [
        {
            "function": name,
            "file": file,
            "line": line,
            "own": bool(file),
            "base": base * was,
            "head": base * now,
        }
        for name, file, line, was, now in (
            ("pick_neighbors", "loader/neighbors.py", 61, 0.52, 0.86),
            ("compact", "loader/compaction.py", 18, 0.31, 0.37),
            ("torch.unique", "", 0, 0.08, 0.1),
        )
    ]
    return rows


class Project:
    """A private repository on the local forge, in which nothing has happened yet."""

    def __init__(self, world, pipeline="stages: [{name: Unit test, run: test}]", **settings):
        self.world, self.git = world, Repository(world.folder / "loader.git")
        self.git.commit("main", {".dgl-bot.yml": pipeline})
        local = {REPO: {"forge": "local", "path": "loader.git"}}
        world.start(runner=False, repositories=local, **settings)
        self.admin = world.token("admin", name="maintainer")
        self.runners = [world.add_runner("cpu"), world.add_runner("cpu"), world.add_runner("gpu")]
        self._chance = random.Random(3)
        world.has_seen(self.git.sha("main"), REPO)
        self.push(None)

    def push(self, branch, parent=None):
        if branch:
            self.git.commit(branch, {"change.txt": str(self._chance.random())}, parent)
        polling.poll(self.world.bot, REPO)
        self.world.settle()

    def _post(self, path, **body):
        reply = self.world.http.post(f"/api/v1/repos/{REPO}/pulls{path}", json=body, headers=self.admin)
        self.world.settle()
        return reply.raise_for_status().json()

    def open_pull(self, branch, title):
        self.push(branch, "main")
        return self._post("", head=branch, base="main", title=title)["number"]

    def comment(self, body, number=1):
        self._post(f"/{number}/comments", body=body)

    def newest_build(self):
        return self.world.get("/builds")["items"][0]["id"]

    @property
    def secret(self):
        return self.admin["Authorization"].removeprefix("Bearer ")


class Scene(Project):
    """Builds 1 to 5: the default branch's, an overrun one, a failed one, a comparison, and a running one."""

    def __init__(self, world, benchmark_count, **settings):
        super().__init__(world, PIPELINE, **settings)
        self.push("main")
        self.work()
        self.open_pull("fused-sampling", "[Feature] Fuse sampling and compaction into one kernel")
        self.push("fused-sampling")
        self.work(failing=True)
        self.comment("@dgl-bot run cpu kernel,api")
        attempt = self.runners[0].claim()
        world.wait(94)
        attempt.report(benchmarks=benchmarks(benchmark_count))
        self.open_pull("lazy-features", "[Performance] Read features lazily")
        self.running = self.runners[0].claim()
        world.wait(12)
        for name, levels in (
            (SLOWEST, (50, 61, 53)),
            ("api.test_loader.test_one_epoch[workers=2]", (470,) * 3),
        ):
            values = [level * 1e-6 * self._chance.gauss(1, 0.012) for level in levels for _ in range(25)]
            add_series(world.bot, REPO, name, values, slower_at=[25] * (name == SLOWEST))

    def work(self, failing=False):
        while attempts := list(filter(None, map(Runner.claim, self.runners))):
            for attempt in attempts:
                self.world.wait(self._chance.randint(20, 60))
                is_broken = failing and attempt.stage == FAILING_STAGE
                cases = _cases(is_broken) if "test" in attempt.stage else []
                attempt.log(_log(cases))
                if attempt.stage == "CPU Build":
                    attempt.call("PUT", "artifacts", content=b"archive")
                attempt.report("failed" if is_broken else "succeeded", tests=cases)
