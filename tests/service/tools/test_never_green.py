"""A comparison is broken at random around a threefold slowdown. It must never read as a pass."""

import random

import pytest

from dgl_bot.reports.statuses import status_line
from dgl_bot.tools.compare.report import Comparison
from dgl_runner.measure import pairs, stats
from dgl_runner.measure.driver import compare
from tests.runners.measure.project import Project

SHOP = """
import os, time

def fault(place):
    if (place, os.environ["DGL_SIDE"]) != ({place!r}, {side!r}):
        return
    with open(os.environ["NOTES"], "a") as visits:
        visits.write(".")
        is_due = visits.tell() > {spared}
    if is_due:
        {how}

def size():
    fault("call")
    return {size}

def work():
    time.sleep(size() / 10_000)

fault("import")
"""
SUITES = {
    "asv": """
        import shop
        shop.fault("collection")
        def setup(): shop.fault("fixture")
        def track_size(): return shop.size()
    """,
    "pytest-benchmark": """
        import pytest, shop
        @pytest.fixture(params=[shop.fault("collection")])
        def data(): shop.fault("fixture")
        def test_work(benchmark, data): benchmark(shop.work)
    """,
    "command": """
        import os, shop
        shop.fault("collection"), shop.fault("fixture")
        print("size", shop.size(), "ms", file=open(os.environ["DGL_RESULTS_FILE"], "w"))
    """,
}
PLACES = ("setup", "import", "collection", "fixture", "call", "budget")
CRASHES = ("os._exit(0)", "os.kill(os.getpid(), 9)", "time.sleep(60)")
ERRORS = ("raise ImportError('gone')", "raise OSError(28, 'No space left on device')")


@pytest.mark.parametrize("seed", range(24))
def test_no_fault_hides_a_slowdown(seed, tmp_path, monkeypatch):
    chance, project = random.Random(seed), Project(tmp_path)
    place, side = PLACES[seed % 6], ("base", "head")[seed // 6 % 2]
    kind, spared = chance.choice(list(SUITES)), chance.choice((0, 0, 1, 3))
    # A benchmark whose own code raises on the base is `new`: the change has fixed it.
    how = chance.choice(CRASHES + ERRORS * ((place, side) != ("call", "base")))
    for each, size in (("base", 10), ("head", 30)):
        project.write("shop.py", SHOP.format(place=place, side=side, spared=spared, how=how, size=size), each)
    project.write("perf/test_b.py", SUITES[kind])
    if chance.random() < 0.5:
        project.write("perf/test_b.py", SUITES[kind] + "\n# The benchmark's file differs too.", "head")
    plan = project.plan(
        kind=kind,
        run=["python perf/test_b.py"] * (kind == "command"),
        env=[("PYTHONPATH", "${WORKSPACE}")],
        setup=[f"test $DGL_SIDE != {side}"] * (place == "setup"),
        budget=chance.uniform(0.01, 0.5) if place == "budget" else None,
        timeout=1.5 if "sleep" in how else 60,
    )
    bystander = {
        "name": "other",
        "kind": "command",
        "path": "",
        "run": ['echo "a 1 s" > "$DGL_RESULTS_FILE"'],
    }
    plan.work.suites += [type(plan.work.suites[0])(**bystander)] * chance.choice((0, 1))
    monkeypatch.setattr(stats, "CHECKS", (4, 8))
    monkeypatch.setattr(pairs, "_LEAST_START_TIMEOUT", 2)
    result = compare(plan, project.said.append)

    def build(is_gated):
        shas = dict.fromkeys(("sha", "tested_sha", "base_sha"), "a" * 40)
        return Comparison(**shas, base_ref="main", gated=["perf"] * is_gated, result=result).build()

    story = (kind, place, side, spared, how, [(row.verdict, row.message) for row in result.benchmarks])
    assert build(is_gated=True).status in ("failed", "error"), story
    assert not status_line(build(is_gated=False)).startswith("✅"), story
