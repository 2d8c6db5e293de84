"""What a suite's adapter is told, beside the benchmarks to run."""

import importlib.util
from pathlib import Path
from tempfile import mkdtemp

from dgl_runner.measure.plan import MeasureError
from dgl_runner.measure.preparation.files import Layout
from dgl_runner.measure.workers import Event
from dgl_runner.protocol import BenchmarkSuite
from dgl_runner.workspace.shells import shell_command
from dgl_runner.workspace.variables import SetupError


def _folder_of(package: str) -> str:
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        raise MeasureError(f"This installation of dgl-bot lacks `{package}`; install it again.")
    return str(Path(spec.origin).parents[1])


def adapter_job(suite: BenchmarkSuite, layout: Layout, packages: list[str], scratch: Path) -> Event:
    """`packages` are those whose origins the workers report."""
    try:
        commands = [(script, shell_command(script, suite.shell, scratch)) for script in suite.run]
    except SetupError as error:
        raise MeasureError(f"Suite `{suite.name}` cannot be set up. {error}") from error
    return {
        "adapter": suite.traits.adapter,
        "packages": packages,
        "args": suite.args,
        "commands": commands,
        "venv": suite.venv,
        "package": str(layout.package()),
        "lent": {package: _folder_of(package) for package in suite.traits.lent},
        "lasting": mkdtemp(prefix="caches-", dir=scratch),
    }
