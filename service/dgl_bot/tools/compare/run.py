"""From two revisions to a plan, and on to a comparison."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

from dgl_bot.git import variables_of_no_repository
from dgl_bot.tools.compare import copies
from dgl_bot.tools.compare.options import Options
from dgl_bot.tools.compare.report import Comparison
from dgl_bot.tools.compare.revisions import Revisions, has_uncommitted
from dgl_runner.machine import gpus
from dgl_runner.machine.hardware import describe
from dgl_runner.measure import driver
from dgl_runner.measure.plan import Checkout, Plan
from dgl_runner.measure.preparation import local_cache
from dgl_runner.measure.preparation.janitor import disposable_folder
from dgl_runner.measure.preparation.own_folders import BUILD_CACHES
from dgl_runner.measure.progress import Show
from dgl_runner.protocol import BenchmarkWork, Hardware, Result
from dgl_runner.text import clip

Say = Callable[[str], None]


def compared(
    root: Path, sides: Revisions, work: BenchmarkWork, options: Options, say: Say, show: Show | None = None
) -> Comparison:
    with _planned(root, sides, work, options, say) as plan:
        found = described(root, sides, driver.compare(plan, say, show))
    found.interpreters = [options.base_python, options.python] if options.base_python else []
    return found


def listed(
    root: Path, sides: Revisions, work: BenchmarkWork, options: Options, say: Say
) -> tuple[list[str], list[str]]:
    with _planned(root, sides, work, options, say) as plan:
        return driver.list_benchmarks(plan, say)


def described(root: Path, sides: Revisions, result: Result) -> Comparison:
    result.hardware = hardware()
    return Comparison(
        sha=sides.head,
        tested_sha=sides.head,
        base_sha=sides.base,
        base_ref=clip(sides.base_name, 200),
        has_uncommitted=has_uncommitted(root, sides),
        result=result,
    )


@cache
def hardware() -> Hardware:
    return describe(gpus.discover().gpus)


@contextmanager
def _planned(root: Path, sides: Revisions, work: BenchmarkWork, options: Options, say: Say) -> Iterator[Plan]:
    """Both sides are copies, so measuring never writes into the working tree."""
    is_one_code = bool(options.base_python) and sides.base == sides.head and not has_uncommitted(root, sides)
    say_once, work = cache(say), options.applied(work, is_one_code)
    with ExitStack() as stack:
        own = None
        if any(suite.venv or suite.cache or suite.setup for suite in work.suites):
            own = stack.enter_context(local_cache.held(root))
        if own:
            (own / "setup.log").write_text("")
        # An environment or a build that is kept remembers where the checkout was.
        fixed = [own / "work"] if own and any(suite.venv or suite.cache for suite in work.suites) else []
        folder = [stack.enter_context(disposable_folder(*fixed)), *fixed][-1]
        copies.make(root, folder / "base", sides.base, False, say_once)
        copies.make(root, folder / "head", sides.head, sides.with_working_tree, say_once)
        yield Plan(
            work=work,
            base=Checkout(path=folder / "base", commit=sides.base),
            head=Checkout(path=folder / "head", commit=sides.head),
            python=options.python,
            base_python=options.base_python,
            is_one_code=is_one_code,
            scratch=folder / "scratch",
            variables={name: str(folder / name) for name in BUILD_CACHES if os.environ.get(name)},
            inherited=variables_of_no_repository(),
            setup_log=own and own / "setup.log",
            kept=own and own / "kept",
            keeps_environments=True,
        )
