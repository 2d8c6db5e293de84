import os
import time

import pytest

from dgl_runner.machine.cache_store import MAX_IDLE_DAYS, CacheStore
from dgl_runner.machine.work_dir import WorkDir
from dgl_runner.protocol import Cache
from tests.runners.fake_service import until


@pytest.fixture(scope="module")
def served(serve, tmp_path_factory):
    return serve(work_dir=tmp_path_factory.mktemp("work"))


@pytest.fixture
def run(served, request):
    def run(command, *scopes, outcome="succeeded", key=request.node.name, **fields):
        attempt = served.stage(command, cache=Cache(key=key, scopes=scopes or ["shared"]), **fields)
        assert attempt.wait().outcome == outcome, attempt.text
        return attempt.output

    return run


def test_a_pull_request_starts_from_the_shared_cache_and_never_changes_it(run):
    def visit(name, *scopes, **fields):
        script = f"mkdir -p build $PIP_CACHE_DIR; echo {name} | tee -a build/seen >> $PIP_CACHE_DIR/seen"
        return run(
            f"{script}; cmp build/seen $PIP_CACHE_DIR/seen; cat build/seen",
            *scopes,
            folders=["build"],
            **fields,
        )

    assert visit("main") == ["main"]
    assert visit("poison", "untrusted-1", "shared", trusted=False) == ["main", "poison"]
    assert visit("again", "untrusted-1", "shared", trusted=False) == ["main", "poison", "again"]
    assert visit("pull", "pull-1", "shared") == ["main", "pull"]
    assert visit("main") == ["main", "main"]
    assert visit("other stage", key="other") == ["other stage"]


def test_make_sees_only_changed_files_as_newer_than_the_build_folder(served, run):
    served.repository.commit({"same.c": "1", "changed.c": "1"})
    run("mkdir build; sleep 0.02; touch build/all.o", folders=["build"])
    served.repository.commit({"changed.c": "2", "new.c": "1"})
    assert run("find *.c -newer build/all.o", folders=["build"]) == ["changed.c", "new.c"]


def test_numbas_cache_lasts_until_any_python_file_changes(served, run):
    script = "mkdir -p $NUMBA_CACHE_DIR; ls $NUMBA_CACHE_DIR; touch $NUMBA_CACHE_DIR/kernel"
    served.repository.commit({"constants.py": "SIZE = 1"})
    run(script)
    served.repository.commit({"README": "reworded"})
    assert run(script) == ["kernel"]
    served.repository.commit({"constants.py": "SIZE = 2"})
    assert run(script) == []


def test_only_a_job_that_passed_saves(served, run, request):
    run("touch $DGL_CACHE_DIR/whole")
    run("touch $DGL_CACHE_DIR/unfinished; false", outcome="failed")
    cut = served.stage(
        "touch $DGL_CACHE_DIR/half; echo ready; sleep 600",
        cache=Cache(key=request.node.name, scopes=["shared"]),
    )
    until(lambda: cut.output)
    cut.over.set()
    assert run("ls $DGL_CACHE_DIR") == ["whole"]


def test_an_earlier_commits_junit_files_never_count(served, run):
    def report(name, content=""):
        case = f'<testsuite><testcase name="{name}">{content}</testcase></testsuite>'
        return f"mkdir -p build/results; echo '{case}' > build/results/{name}.xml"

    fields = {"folders": ["build"], "junit": ["build/results"]}
    run(report("renamed", "<failure/>"), outcome="failed", **fields)
    run(report("new"), **fields)
    assert [case.name for case in served.attempts[-1].result.tests] == ["new"]
    run("true", outcome="failed", **fields)


def test_links_lead_a_cache_nowhere(served, run, tmp_path):
    (tmp_path / "private").write_text("kept")
    folders = ["linked", "built"]
    run(
        f"ln -s {tmp_path} linked; mkdir -p built/in; touch built/in/planted; mkfifo built/pipe",
        folders=folders,
    )
    assert '"linked" is not cached' in served.attempts[-1].text
    (served.repository.path / "built").mkdir()
    (served.repository.path / "built/in").symlink_to(tmp_path)
    served.repository.commit({})
    assert run("test ! -e linked; ls built", folders=folders) == ["in"]
    assert [path.name for path in tmp_path.iterdir()] == ["private"]


def test_eviction_takes_the_stale_then_the_oldest_and_spares_what_is_in_use(tmp_path):
    cache_store = CacheStore(tmp_path)
    days = {"stale": MAX_IDLE_DAYS + 1, "held": 3, "old": 2, "new": 1}
    paths = {name: cache_store.cache(name) for name in days} | {"git": cache_store.git("a/b", True)}
    for name, path in paths.items():
        path.mkdir(parents=True)
        os.utime(path, (0, time.time() - days.get(name, 5) * 86400))

    def left():
        return [name for name, path in paths.items() if path.exists()]

    cache_store.evict(lambda: False)
    assert left() == ["held", "old", "new", "git"]
    with cache_store.holding(paths["held"], lambda: None):
        cache_store.evict(lambda: len(left()) > 3)
    assert left() == ["held", "new", "git"]


def test_what_else_the_work_folder_holds_is_never_deleted(tmp_path):
    cache_store, work_dir = CacheStore(tmp_path), WorkDir(tmp_path)
    own = [
        cache_store.cache("a"),
        cache_store.git("a/b", True),
        cache_store.git("a/b", False),
        tmp_path / "dgl-job-12",
    ]
    foreign = [
        tmp_path / name for name in ("git/thesis/src", "git/lab/tool.git", "caches/pip", "dgl-job-notes")
    ]
    for path in own + foreign:
        path.mkdir(parents=True)
        os.utime(path, (0, 0))
    cache_store.evict(lambda: True)
    work_dir.clean(lambda folder: None)
    assert [path for path in own + foreign if path.exists()] == foreign
