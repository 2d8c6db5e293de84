"""What one comparison leaves for the next: builds, environments, and a journal of verdicts."""

import os
import shutil
import venv

import pytest

from dgl_runner.measure import stats
from dgl_runner.measure.driver import compare
from dgl_runner.measure.preparation import kept_environments
from dgl_runner.protocol import Interim
from dgl_runner.workspace import variables
from tests.runners.measure.project import Project, verdicts

REPORT = 'echo "cost $(cat build/cost) ms" > "$DGL_RESULTS_FILE"'


def afresh(folder, files, **settings):
    """Compares new checkouts at the same paths. Gives the two costs, and what the set-up noted."""
    for name in ("base", "head", "scratch"):
        shutil.rmtree(folder / name, ignore_errors=True)
    (folder / "notes").unlink(missing_ok=True)
    project = Project(folder)
    for name, both in files.items():
        for side, text in zip(("base", "head"), both, strict=True):
            if text is not None:
                project.write(name, text, side)
    plan = project.plan(kind="command", path="", **{"run": [REPORT], **settings})
    plan.kept, plan.keeps_environments, plan.setup_log = folder / "kept", True, folder / "log"
    [row] = compare(plan, project.said.append).benchmarks
    assert row.base, row.message
    return round(row.base * 1000), round(row.head * 1000), " ".join(word for [word] in project.notes())


def test_a_cached_build_is_made_again_only_for_the_side_whose_source_changed(tmp_path, two_pairs):
    build = """
        [ build/cost -nt cost ] || { mkdir -p build; sleep 0.05; cp cost build; echo $DGL_SIDE >> "$NOTES"; }
        [ ! -e build/tracked ] || echo tracked >> "$NOTES"
    """
    settings = {"setup": [build], "cache": ["build"]}
    first = {"cost": "12", "build/tracked": ("", None)}
    assert afresh(tmp_path, first, **settings) == (1, 2, "base tracked head")
    assert afresh(tmp_path, {"cost": "12"}, **settings) == (1, 2, "base")  # It has lost a file.
    assert afresh(tmp_path, {"cost": "12"}, **settings) == (1, 2, "")
    assert afresh(tmp_path, {"cost": "13"}, **settings) == (1, 3, "head")
    assert afresh(tmp_path, {"cost": "31"}, **settings) == (3, 1, "base head")


@pytest.fixture
def quick_venvs(monkeypatch, two_pairs):
    """Without pip. `setup.py` stands in for an installer, and notes whether its environment is new."""

    def execute(argv, folder, variables):
        venv.create(argv[-1], symlinks=True)
        return 0, ""

    monkeypatch.setitem(variables.job_variables.__kwdefaults__, "execute", execute)


INSTALL = """
    import os, pathlib, shutil, sysconfig
    packages = pathlib.Path(sysconfig.get_path("purelib"))
    with open(os.environ["NOTES"], "a") as notes:
        print(os.environ["DGL_SIDE"] + ("" if (packages / "dependency").exists() else ":new"), file=notes)
    (packages / "dependency").touch()
    print("Collecting dependency")
    if not (packages / "own").exists():
        shutil.copy("cost", packages / "own")
        (info := packages / "own-1.dist-info").mkdir()
        (info / "RECORD").write_text("own,,")
        (info / "direct_url.json").write_text('{"url": "%s"}' % pathlib.Path.cwd().as_uri())
    os.makedirs("build", exist_ok=True)
    shutil.copy(packages / "own", "build/cost")
"""


def test_environments_are_reused_while_their_inputs_are_unchanged(tmp_path, quick_venvs):
    def run(costs, requirements="aa"):
        files = {"cost": costs, "setup.py": [INSTALL] * 2, "requirements.txt": requirements}
        return afresh(tmp_path, files, venv=True, setup=["python setup.py install"])

    assert run("12") == (1, 2, "base:new head:new")
    assert "Collecting dependency" in (tmp_path / "log").read_text()
    assert run("12") == (1, 2, "")
    assert run("13") == (1, 3, "head")
    assert run("13", requirements="ab") == (1, 3, "base:new head:new")
    for made in tmp_path.glob("kept/*/made"):
        os.utime(made, (0, made.stat().st_mtime - kept_environments.MAX_AGE))
    assert run("13", requirements="ab") == (1, 3, "base:new head:new")


def test_a_dependency_that_one_side_upgrades_is_upgraded_on_both(tmp_path, quick_venvs):
    upgrade = """
    (packages / "dep-1.dist-info").mkdir(exist_ok=True)
    shutil.copy(os.environ["NOTES"] + ".release", packages / "dep-1.dist-info/RECORD")
    """
    runs = []
    for release, costs in (("dep.py,1,", "12"), ("dep.py,1,", "13"), ("dep.py,2,", "14")):
        (tmp_path / "notes.release").write_text(release)
        files = {"cost": costs, "setup.py": [INSTALL + upgrade] * 2}
        runs.append(afresh(tmp_path, files, venv=True, setup=["python setup.py install"])[2])
    assert runs == ["base:new head:new", "head", "head base:new head:new"]


def test_with_kept_builds_the_set_up_always_runs(tmp_path, quick_venvs):
    files, settings = {"cost": "12", "setup.py": [INSTALL] * 2}, {"venv": True, "cache": ["build"]}
    runs = [afresh(tmp_path, files, setup=["python setup.py install"], **settings)[2] for _ in range(2)]
    assert runs == ["base:new head:new", "base head"]


def test_a_set_up_that_does_more_than_install_always_runs_and_may_need_a_new_environment(
    tmp_path, quick_venvs
):
    files = {"cost": "12", "setup.py": [INSTALL] * 2}
    runs = [afresh(tmp_path, files, venv=True, setup=["python setup.py install; true"])[2] for _ in range(2)]
    assert runs == ["base:new head:new", "base head"]
    once = ['mkdir "$VIRTUAL_ENV/data"', "python setup.py install"]
    assert [afresh(tmp_path, files, venv=True, setup=once)[2] for _ in range(2)] == ["base:new head:new"] * 2


@pytest.fixture
def values(project):
    for side, cost in (("base", 1), ("head", 2)):
        project.write("lib.py", f"COST = {cost}", side)
    functions = (f"def track_time_{n}(): return {1 if n else 'lib.COST'}\n" for n in range(4))
    project.write("perf/b.py", "import lib\n" + "".join(functions))
    return project


def test_the_journal_has_the_plan_and_then_each_verdict_as_it_comes(values):
    plan = values.plan(kind="asv")
    plan.journal, plan.work.settled = values.folder / "journal", ["perf.b.track_time_3"]
    result = compare(plan, values.said.append)
    first, *rest = map(Interim.model_validate_json, plan.journal.read_bytes().splitlines())
    assert first.pending == [("perf", f"perf.b.track_time_{n}") for n in range(3)]
    assert [row for news in rest for row in news.benchmarks] == [*result.benchmarks[1:], result.benchmarks[0]]
    assert rest[0].seconds_left > rest[-1].seconds_left == 0


def test_two_shards_give_the_verdicts_of_one_at_one_error_rate(values, monkeypatch):
    rates, weigh = set(), stats.weigh
    monkeypatch.setattr(
        stats, "weigh", lambda pairs, alpha, *more: rates.add(alpha) or weigh(pairs, alpha, *more)
    )
    plan = values.plan(kind="asv", shards=2)
    whole, *shards = (
        verdicts(compare(plan.model_copy(update={"work": work}), values.said.append))
        for work in (plan.work.on_one_machine(), *plan.work.in_shards())
    )
    assert all(shards) and sum(map(len, shards)) == 4 and shards[0] | shards[1] == whole
    assert rates == {stats.error_rate(4), *(stats.error_rate(len(shard)) / 2 for shard in shards)}
