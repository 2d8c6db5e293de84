"""`dgl-bot compare`: the working tree against a commit, on this machine."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from dgl_bot.config import reader
from dgl_bot.config.pipeline import FILE_NAME, Pipeline, read_pipeline
from dgl_bot.config.settings import read_file
from dgl_bot.git import GitError, git, git_bytes, refs
from dgl_bot.text.spelling import suggestion
from dgl_runner.measure.plan import Checkout, MeasureError, Plan
from dgl_runner.protocol import BenchmarkWork


def repository_root() -> Path:
    try:
        return Path(git(Path.cwd(), "rev-parse", "--show-toplevel"))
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
    return work


@contextmanager
def planned(root: Path, base: str, work: BenchmarkWork) -> Iterator[Plan]:
    """Both sides are copies, so measuring never writes into the working tree."""
    base_sha, head_sha = _commit(root, base), _commit(root, "HEAD")
    with tempfile.TemporaryDirectory(prefix="dgl-compare-", ignore_cleanup_errors=True) as name:
        folder = Path(name).resolve()
        for side in ("base", "head"):
            git(folder, "clone", "--quiet", "--shared", "--no-checkout", "--", str(root), side)
        git(folder / "base", "checkout", "--quiet", "--detach", base_sha)
        git(folder / "head", "reset", "--quiet", head_sha)
        _copy_working_tree(root, folder / "head")
        (folder / "scratch").mkdir()
        yield Plan(
            work=work,
            base=Checkout(path=folder / "base", commit=base_sha),
            head=Checkout(path=folder / "head", commit=head_sha),
            python=sys.executable,
            scratch=folder / "scratch",
            variables={},
        )


def _commit(root: Path, name: str) -> str:
    for candidate in (name, f"origin/{name}"):
        with suppress(GitError):
            return git(root, "rev-parse", "--verify", "--end-of-options", f"{candidate}^{{commit}}")
    known = (ref for kind in ("heads", "tags", "remotes") for ref in refs(root, f"refs/{kind}/"))
    raise MeasureError(f"There is no branch, tag or commit `{name}`{suggestion(name, known)}")


def _copy_working_tree(root: Path, target: Path) -> None:
    """What git tracks or would track, as it is now."""
    listing = git_bytes(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    for name in {os.fsdecode(name) for name in listing.split(b"\0") if name}:
        if (root / name).is_symlink() or (root / name).is_file():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(root / name, target / name, follow_symlinks=False)
