"""The kinds of benchmark suite. The pipeline file, `compare` and the driver know them only from here."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SuiteKind:
    adapter: str
    """The module of `measure/harness/` that lists and runs its benchmarks."""
    required: str
    """The key that a suite must have."""
    keys: tuple[str, ...]
    """Those that it takes, of the keys that only some kinds do."""
    why_empty: str
    """Ends the sentence that says that no benchmark was found."""
    imports_project: bool = True
    """The worker itself runs the project's code, and so can profile it."""
    measures: tuple[str, ...] = ("time", "memory")
    """What its `measure` may hold."""
    files: tuple[str, ...] = ()
    """Patterns for its files, if they may lie among the code under test. Otherwise `path` holds only them."""
    process_each: bool = False
    """Each benchmark is promised a process of its own."""
    lent: tuple[str, ...] = ()
    """Pure Python packages that the adapter needs, and that the project's interpreter may lack."""


SUITE_KINDS = {
    "pytest-benchmark": SuiteKind(
        "pytest_adapter",
        required="path",
        keys=("args", "shards"),
        why_empty="no test there has the `benchmark` fixture or marker",
        files=("test_*.py", "*_test.py", "bench_*.py", "*_bench.py", "conftest.py"),
    ),
    "asv": SuiteKind(
        "asv_adapter",
        required="path",
        keys=("higher_is_better", "shards"),
        why_empty="no function there is named `time_…`, `timeraw_…`, `track_…`, `mem_…` or `peakmem_…`, "
        "or those that are lie in a folder without an `__init__.py`",
        process_each=True,
        lent=("asv_runner", "pympler"),
    ),
    "command": SuiteKind(
        "command_adapter",
        required="run",
        keys=("run", "higher_is_better"),
        why_empty="its `run` reports none",
        imports_project=False,
        measures=("time",),
    ),
}
