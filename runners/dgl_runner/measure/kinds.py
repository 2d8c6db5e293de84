"""What the driver has to know about each kind of suite."""

import importlib.util
from pathlib import Path
from tempfile import mkdtemp

from dgl_runner.measure import files
from dgl_runner.measure.plan import MeasureError
from dgl_runner.measure.workers import Event
from dgl_runner.protocol import BenchmarkSuite
from dgl_runner.workspace.shells import shell_command
from dgl_runner.workspace.variables import SetupError

WHY_EMPTY = {
    "pytest-benchmark": "no test there uses the `benchmark` fixture",
    "asv": "no function there is named `time_…`, `timeraw_…`, `track_…`, `mem_…` or `peakmem_…`, "
    "or those that are lie in a folder without an `__init__.py`",
    "command": "its `run` reports none",
}


def _lent() -> dict[str, str]:
    """Where this interpreter has the pure Python packages that asv would install beside a project."""
    folders = {}
    for package in ("asv_runner", "pympler"):
        spec = importlib.util.find_spec(package)
        if spec is None or spec.origin is None:
            raise MeasureError(f"This installation of dgl-bot lacks `{package}`; install it again.")
        folders[package] = str(Path(spec.origin).parents[1])
    return folders


def adapter_job(suite: BenchmarkSuite, head: Path, scratch: Path) -> Event:
    """Which module of `inside` runs the suite, and what it needs to be told."""
    if suite.kind == "asv":
        return {
            "adapter": "asv_adapter",
            "package": str(files.asv_package(suite, head)),
            "venv": suite.venv,
            "lent": _lent(),
            "lasting": mkdtemp(prefix="caches-", dir=scratch),
        }
    if suite.kind == "command":
        if not suite.run:
            raise MeasureError(f"Suite `{suite.name}` is of kind `command`, and so needs `run`.")
        try:
            commands = [(script, shell_command(script, suite.shell, scratch)) for script in suite.run]
        except SetupError as error:
            raise MeasureError(f"Suite `{suite.name}` cannot be set up. {error}") from error
        return {"adapter": "command_adapter", "commands": commands}
    return {"adapter": "pytest_adapter", "args": suite.args}
