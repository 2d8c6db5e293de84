"""What is to be measured."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from dgl_bot.config import reader
from dgl_bot.config.pipeline import FILE_NAME, Pipeline, read_pipeline
from dgl_bot.config.settings import read_file
from dgl_bot.git import GitError, ask_around
from dgl_bot.tools.init import pipeline as drafts
from dgl_bot.tools.init.checkout import Checkout, InitError
from dgl_bot.tools.init.project import Project
from dgl_runner.measure.plan import MeasureError
from dgl_runner.protocol import BenchmarkWork

FROM_THE_CHECKOUT = {"PYTHONPATH": os.pathsep.join(("${WORKSPACE}", "${WORKSPACE}/src"))}
"""With no set-up to install the code, it is looked for where projects usually keep it."""


def repository_root() -> Path:
    try:
        return Path(ask_around(Path.cwd(), "--show-toplevel"))
    except GitError as error:
        raise MeasureError(f"`compare` runs inside a git repository ({error}).") from None


def default_python(root: Path, say: Callable[[str], None]) -> str:
    """This one, unless the project needs a newer one."""
    try:
        least = drafts.newer_python(Project.find(Checkout(root)))
    except InitError:  # Installing it says what is wrong.
        least = None
    if least is None:
        return sys.executable
    for found in filter(None, (shutil.which(f"python3.{minor}") for minor in range(least, least + 10))):
        # pyenv has a program for every version, and most of them fail.
        if subprocess.run([found, "-c", ""], capture_output=True).returncode == 0:
            say(f"Using {found}.")
            return found
    raise MeasureError(
        f"The project needs Python 3.{least} or newer, and there is no `python3.{least}` on PATH. "
        "Name one with `--python`."
    )


def pipeline_for(
    root: Path,
    kind: str | None,
    path: Path | None,
    run: str | None,
    imports: Sequence[str],
    say: Callable[[str], None],
) -> Pipeline:
    """The repository's own, one made up of a single suite, or the one that `init` would write."""
    if not (kind or path or run or imports):
        if not (root / FILE_NAME).exists():
            return _detected(root, say)
        return read_pipeline(read_file(root / FILE_NAME))
    if not kind or not (path or run):
        raise MeasureError(
            "Without a pipeline file, give `--kind` with `--path`, or with `--run` for a command."
        )
    if path and not (path.exists() and path.resolve().is_relative_to(root.resolve())):
        raise MeasureError(f"`{path}` is not a file or folder of this repository.")
    inside = path and path.resolve().relative_to(root.resolve()).as_posix()
    suite = {"kind": kind, "path": inside, "run": run, "imports": imports}
    return reader.Document("options", {"env": FROM_THE_CHECKOUT, "suites": {"bench": suite}}).validate(
        Pipeline
    )


def _detected(root: Path, say: Callable[[str], None]) -> Pipeline:
    try:
        drafted = drafts.draft(checkout := Checkout(root), venv=True).get("suites", {})
    except InitError as error:
        raise MeasureError(f"There is no `{FILE_NAME}`, and the suites cannot be found: {error}") from None
    if not (suites := {name: keys for name, keys in drafted.items() if keys["kind"] != "tests"}):
        raise MeasureError(
            f"There is no `{FILE_NAME}`, and no suite of benchmarks was found. "
            "Write that file, or give `compare` a `--kind` and a `--path`."
        )
    for name, keys in suites.items():
        say(f"Found the {keys['kind']} suite {name}" + (f" in {keys['path']}." if "path" in keys else "."))
    for note in (each for each in checkout.notes if "--python" not in each):  # That one is about runners.
        say(note)
    return reader.Document("the suites that were found", {"suites": suites}).validate(Pipeline)


def select_work(pipeline: Pipeline, items: Sequence[str]) -> BenchmarkWork:
    named, patterns = (list(pipeline.suites), []) if items == ("all",) else pipeline.split_selection(items)
    work = pipeline.benchmark_work(list(pipeline.suites), named, patterns, {})
    if work is None:
        raise MeasureError(
            "That selects no suite of benchmarks; `compare` does not run suites of kind `tests`."
        )
    return work.on_one_machine()
