"""Which files both sides take from the head."""

import pytest

from dgl_runner.measure.plan import MeasureError
from dgl_runner.measure.preparation.files import Layout, Overlay
from dgl_runner.protocol import BenchmarkSuite

TREE = {
    "lib/__init__.py": "",
    "lib/core.py": "import os, engine as fast",
    "lib/test_inline.py": "",
    "lib/mixed/kernel.py": "N = 1",
    "lib/mixed/test_e.py": "import lib",
    "lib/tests/__init__.py": "",
    "lib/tests/speed/__init__.py": "",
    "lib/tests/speed/test_a.py": "from ...core import work",
    "perf/api/test_b.py": "import tool",
    "src/tool.py": "",
    "src/test_tool.py": "from tool import work",
    "timings/__init__.py": "",
    "timings/common.py": "import lib.core",
    "timings/sorting/__init__.py": "",
    "timings/sorting/test_c.py": "",
    "engine/__init__.py": "",
    "engine/timed/__init__.py": "",
    "engine/timed/test_d.py": "def test_d():\n    import lib",
}


def shared(project, **settings):
    for file in TREE:
        project.write(file, TREE[file])
    suite = BenchmarkSuite(**{"name": "s", "kind": "pytest-benchmark", **settings})
    layout = Layout(suite, (project.folder / "head").resolve())
    above = {folder / "conftest.py" for folder in layout.path.parents if suite.kind == "pytest-benchmark"}
    assert above <= set(layout.shared)
    return sorted(path.as_posix() for path in set(layout.shared) - above)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"path": "perf/api/", "imports": ["tool"]}, ["perf/api"]),
        ({"path": "./perf/api/test_b.py"}, ["perf/api/test_b.py"]),
        ({"path": "perf/api", "root": "perf"}, ["perf"]),
        ({"path": "lib/tests/speed/test_a.py", "imports": ["lib"]}, ["lib/tests/speed/test_a.py"]),
        ({"path": "lib/tests/speed"}, ["lib/tests/speed"]),
        ({"path": "lib/mixed"}, ["lib/mixed/test_e.py"]),
        ({"path": "lib/tests/speed", "root": "lib/tests"}, ["lib/tests"]),
        ({"path": "lib/tests/speed", "kind": "asv", "imports": ["lib"]}, ["lib/tests/speed"]),
        ({"path": "perf/api"}, ["perf/api"]),
        ({"path": "timings/sorting"}, ["timings"]),
        ({"path": "timings/sorting", "kind": "asv"}, ["timings"]),
        ({"path": "engine/timed"}, ["engine/timed"]),
        (
            {"path": "lib", "imports": ["lib"]},
            ["lib/mixed/test_e.py", "lib/test_inline.py", "lib/tests/speed/test_a.py"],
        ),
        ({"path": "src", "imports": ["tool"]}, ["src/test_tool.py"]),
        ({"path": "src"}, ["src/test_tool.py"]),
        ({"path": "src/tool.py", "imports": ["tool"]}, []),
    ],
)
def test_the_code_under_test_is_never_shared(project, settings, expected):
    assert shared(project, **settings) == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"path": "../base"}, "outside the repository"),
        ({"path": "perf", "root": "/"}, "outside the repository"),
        ({"path": "perf", "root": "src"}, "not inside its `root`"),
        ({"path": "perf", "root": "."}, "holds the code under test"),
        ({"path": "lib/tests", "root": "lib", "imports": ["lib"]}, "holds the code under test"),
        ({"kind": "asv", "path": "src/tool.py", "imports": ["tool"]}, "holds the code under test"),
        ({"kind": "command", "path": "lib/core.py", "imports": ["lib.core"]}, "holds the code under test"),
    ],
)
def test_bad_paths_are_refused(project, settings, message):
    with pytest.raises(MeasureError, match=message):
        shared(project, **settings)


def test_nothing_is_written_through_a_link_that_leaves_the_base(project):
    project.write("perf/api/test_a.py", "", "head")
    elsewhere = project.folder / "elsewhere"
    elsewhere.mkdir()
    base, head = ((project.folder / side).resolve() for side in ("base", "head"))
    (base / "perf").symlink_to(elsewhere)
    with pytest.raises(MeasureError, match="outside the repository"):
        Overlay([(head / "perf/api").relative_to(head)], base, head, project.folder / "store")
    assert not list(elsewhere.iterdir())
