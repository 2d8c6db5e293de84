"""From two revisions to a plan, and from its result to what a build would say."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

from dgl_bot.analysis import headline
from dgl_bot.config.pipeline import Pipeline
from dgl_bot.git import variables_of_no_repository
from dgl_bot.planning.regression import BENCHMARK_STAGE
from dgl_bot.store.models import Build
from dgl_bot.tools.compare import copies
from dgl_bot.tools.compare.revisions import Revisions
from dgl_runner.measure.plan import Checkout, Plan
from dgl_runner.measure.preparation import local_cache
from dgl_runner.measure.preparation.janitor import disposable_folder
from dgl_runner.measure.preparation.own_folders import BUILD_CACHES
from dgl_runner.protocol import BenchmarkWork, Result


@contextmanager
def planned(root: Path, sides: Revisions, work: BenchmarkWork, say: Callable[[str], None]) -> Iterator[Plan]:
    """Both sides are copies, so measuring never writes into the working tree."""
    say_once = cache(say)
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
            python=sys.executable,
            scratch=folder / "scratch",
            variables={name: str(folder / name) for name in BUILD_CACHES if os.environ.get(name)},
            inherited=variables_of_no_repository(),
            setup_log=own and own / "setup.log",
            kept=own and own / "kept",
            keeps_environments=True,
        )


def as_build(result: Result, pipeline: Pipeline) -> Build:
    """One that is never stored."""
    counts = Counter(row.verdict for row in result.benchmarks)
    build = Build(
        kind="regression", failed_stage=BENCHMARK_STAGE, slower_count=counts["slower"], verdict_counts=counts
    )
    if result.outcome == "error":
        build.status, build.reason = "error", "stage_error"
    else:
        gated = [name for name, suite in pipeline.suites.items() if suite.fail_on_regression]
        build.status, build.reason = headline.choose(
            ((row.suite, row.verdict) for row in result.benchmarks), gated
        )
    return build
