"""Takes a runner's result. A large one is stored in short transactions, which keep no webhook waiting."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO

from sqlalchemy import insert, select

from dgl_bot.analysis.changed_files import ChangedFiles
from dgl_bot.analysis.failures import FAILING, identity, note_flakes
from dgl_bot.analysis.log_excerpt import TAIL_BYTES, error_excerpt
from dgl_bot.bot import Bot, Change
from dgl_bot.builds import lifecycle, verdicts
from dgl_bot.dispatch.attempts import running
from dgl_bot.git import GitError
from dgl_bot.mirrors.mirror import FetchError, MergeError
from dgl_bot.reports import causes
from dgl_bot.store import locks
from dgl_bot.store.database import retried
from dgl_bot.store.logs import chunks
from dgl_bot.store.models import Attempt, Build, CaseRecord, Job
from dgl_runner.protocol import BenchmarkResult, CaseResult, Interim, Result
from dgl_runner.result_lines import parts_of

_TESTS_AT_ONCE, _BENCHMARKS_AT_ONCE = 2000, 200


def keep_interim(bot: Bot, attempt_id: int, file: IO[bytes]) -> None:
    """Raises ValueError."""
    for news in parts_of(Interim, file):
        _keep(bot, attempt_id, news)


@retried
def _keep(bot: Bot, attempt_id: int, news: Interim) -> None:
    with _changing(bot, attempt_id) as (change, attempt):
        if not attempt.job.is_comparison:
            raise ValueError("Only a comparison has verdicts.")
        verdicts.keep(change.session, attempt, news)


@contextmanager
def _changing(bot: Bot, attempt_id: int) -> Iterator[tuple[Change, Attempt]]:
    with bot.change(locks.ROWS) as change:
        change.lock_attempt(attempt_id)
        yield change, running(change.session, attempt_id)


@dataclass(frozen=True)
class Checked:
    """A result that is valid to its end."""

    file: IO[bytes]
    summary: Result
    """Without its lists."""
    has_failures: bool
    has_benchmarks: bool


def checked(file: IO[bytes]) -> Checked:
    """Raises ValueError."""
    has_failures = has_benchmarks = False
    for part in parts_of(Result, file):
        has_failures |= any(case.outcome in FAILING for case in part.tests)
        has_benchmarks |= bool(part.benchmarks)
        part.tests, part.benchmarks = [], []
    return Checked(file, part, has_failures, has_benchmarks)


def was_reported(bot: Bot, attempt_id: int) -> bool:
    with bot.db.read() as session:
        return session.scalar(select(Attempt.status).filter_by(id=attempt_id)) == "reported"


@dataclass(frozen=True)
class _Batch:
    tests_before: int
    tests: Sequence[CaseResult] = ()
    benchmarks: Sequence[BenchmarkResult] = ()


def _batches(result: Checked) -> Iterator[_Batch]:
    result.file.seek(0)
    count = 0
    for part in parts_of(Result, result.file) if result.summary.outcome != "abandoned" else ():
        for first in range(0, len(part.tests), _TESTS_AT_ONCE):
            yield _Batch(count + first, tests=part.tests[first : first + _TESTS_AT_ONCE])
        count += len(part.tests)
        for first in range(0, len(part.benchmarks), _BENCHMARKS_AT_ONCE):
            yield _Batch(count, benchmarks=part.benchmarks[first : first + _BENCHMARKS_AT_ONCE])


@retried
def report(bot: Bot, attempt_id: int, result: Checked) -> None:
    summary = result.summary
    # A comparison that has rows explains itself.
    is_unexplained = summary.outcome in ("failed", "timeout", "error") and not result.has_benchmarks
    excerpt = _excerpt(bot, attempt_id) if is_unexplained else ""
    changed = ChangedFiles(_changed_by_pull(bot, attempt_id) if result.has_failures else ())
    batches = _batches(result)
    last = next(batches, _Batch(0))
    for following in batches:
        with _changing(bot, attempt_id) as (change, attempt):
            _store(change, attempt, summary, last, changed)
        last = following
    with _changing(bot, attempt_id) as (change, attempt):
        _store(change, attempt, summary, last, changed)
        job = attempt.job
        if summary.outcome != "abandoned":
            job.excerpt = excerpt
            if job.work.get("lists_packages"):
                attempt.packages = summary.packages
            if job.test_counts:
                note_flakes(change.session, job, change.now)
            if job.is_comparison and summary.outcome != "timeout":  # `lifecycle.time_out` sees to that
                unfinished = causes.RUN_ENDED if summary.outcome == "error" else ""
                verdicts.conclude(change.session, job, change.now, unfinished)
        lifecycle.report(change, attempt, summary)


def _store(change: Change, attempt: Attempt, summary: Result, batch: _Batch, changed: ChangedFiles) -> None:
    """The same result may come again, after a crash or beside the first, and stores nothing twice."""
    job = attempt.job
    if summary.hardware:
        attempt.hardware = summary.hardware.model_dump()
    if batch.benchmarks and job.is_comparison and summary.outcome != "timeout":
        verdicts.store(change.session, job, change.now, batch.benchmarks)
    if batch.tests and sum(job.test_counts.values()) == batch.tests_before:
        job.test_counts = dict(Counter(job.test_counts) + Counter(case.outcome for case in batch.tests))
        rows = [
            {
                **case.model_dump(exclude={"flaky"}),
                "job_id": job.id,
                "identity": identity(job, case.classname, case.name),
                "mark": "flaky" if case.flaky else None,
                "touched": case.outcome in FAILING and changed.hold(case.classname or case.name),
            }
            for case in batch.tests
        ]
        change.session.execute(insert(CaseRecord).execution_options(render_nulls=True), rows)


def _changed_by_pull(bot: Bot, attempt_id: int) -> list[str]:
    query = select(Build).join(Job).join(Attempt).where(Attempt.id == attempt_id, Job.side == "head")
    with bot.db.read() as session:
        build = session.scalar(query)
    if build and build.pull_id and build.base_sha and (mirror := bot.mirrors.get(build.repo)):
        with suppress(GitError, FetchError, MergeError, OSError):  # the result matters more than its order
            return mirror.changed_files(mirror.fork_point(build.base_sha, build.sha), build.sha)
    return []


def _excerpt(bot: Bot, attempt_id: int) -> str:
    with bot.db.read() as session:
        size = session.scalar(select(Attempt.log_size).filter_by(id=attempt_id)) or 0
        tail = chunks.chunks_from(session, attempt_id, size - TAIL_BYTES)
    try:
        return error_excerpt(b"".join(chunks.read_chunks(bot.blobs, tail))[-TAIL_BYTES:])
    except OSError:  # the result matters more than its explanation
        return ""
