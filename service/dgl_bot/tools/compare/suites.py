"""What is to be measured."""

import os
from collections.abc import Sequence
from pathlib import Path

from dgl_bot.config import reader
from dgl_bot.config.pipeline import FILE_NAME, Pipeline, read_pipeline
from dgl_bot.config.settings import read_file
from dgl_bot.git import GitError, ask_around
from dgl_runner.measure.plan import MeasureError
from dgl_runner.protocol import BenchmarkWork


def repository_root() -> Path:
    try:
        return Path(ask_around(Path.cwd(), "--show-toplevel"))
    except GitError as error:
        raise MeasureError(f"`compare` runs inside a git repository ({error}).") from None


def pipeline_for(
    root: Path, kind: str | None, path: Path | None, run: str | None, imports: Sequence[str]
) -> Pipeline:
    """The repository's own, or one made up of a single suite."""
    if not (kind or path or run or imports):
        if not (root / FILE_NAME).exists():
            raise MeasureError(f"There is no `{FILE_NAME}`; name a suite with `--kind` and `--path`.")
        return read_pipeline(read_file(root / FILE_NAME))
    if not kind or not (path or run):
        raise MeasureError(
            "Without a pipeline file, give `--kind` with `--path`, or with `--run` for a command."
        )
    if path and not (path.exists() and path.resolve().is_relative_to(root.resolve())):
        raise MeasureError(f"`{path}` is not a file or folder of this repository.")
    inside = path and path.resolve().relative_to(root.resolve()).as_posix()
    suite = {"kind": kind, "path": inside, "run": run, "imports": imports}
    # With no pipeline to say so, look for the code where projects usually keep it.
    env = {"PYTHONPATH": os.pathsep.join(("${WORKSPACE}", "${WORKSPACE}/src"))}
    return reader.Document("options", {"env": env, "suites": {"bench": suite}}).validate(Pipeline)


def select_work(pipeline: Pipeline, items: Sequence[str]) -> BenchmarkWork:
    named, patterns = (list(pipeline.suites), []) if items == ("all",) else pipeline.split_selection(items)
    work = pipeline.benchmark_work(list(pipeline.suites), named, patterns, {})
    if work is None:
        raise MeasureError(
            "That selects no suite of benchmarks; `compare` does not run suites of kind `tests`."
        )
    return work.on_one_machine()
