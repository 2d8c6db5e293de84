"""A comparison's verdicts: kept as its runner reaches them, and made final when its job ends."""

from collections import Counter
from collections.abc import Sequence

from sqlalchemy import delete, func, insert, select, update
from sqlalchemy.orm import Session

from dgl_bot.analysis import series
from dgl_bot.reports import causes
from dgl_bot.store.models import Attempt, BenchmarkRecord, Build, InterimVerdict, Job, SampleRecord
from dgl_runner import protocol
from dgl_runner.protocol import BenchmarkResult, Interim

_LASTING = (*protocol.COMPARED, "unreached")
"""Another attempt does not measure these again."""
_BATCH = 500


def keep(session: Session, attempt: Attempt, news: Interim) -> None:
    """Raises ValueError past the limits of a result."""
    own = InterimVerdict.job_id == attempt.job_id
    for suite in {each["name"] for each in attempt.job.work["suites"]}.intersection(news.listed):
        session.execute(delete(InterimVerdict).where(own).filter_by(name=suite, verdict=None))
    known = dict(session.execute(select(InterimVerdict.name, InterimVerdict.id).where(own)).all())
    rows: dict[str, dict[str, object]] = {
        name: {"suite": suite, "verdict": None, "result": ""}
        for suite, name in news.pending
        if name not in known
    }
    for found in news.benchmarks:
        rows[found.name] = {"suite": found.suite, "verdict": found.verdict, "result": found.model_dump_json()}
    if len(known.keys() | rows.keys()) > protocol.MAX_BENCHMARKS:
        raise ValueError(f"A comparison has at most {protocol.MAX_BENCHMARKS:,} benchmarks.")
    replaced = [known[name] for name in rows if name in known]
    for first in range(0, len(replaced), _BATCH):
        session.execute(delete(InterimVerdict).where(InterimVerdict.id.in_(replaced[first : first + _BATCH])))
    if rows:
        where = {"job_id": attempt.job_id, "attempt_id": attempt.id}
        session.execute(
            insert(InterimVerdict).execution_options(render_nulls=True),
            [row | where | {"name": name, "size": len(str(row["result"]))} for name, row in rows.items()],
        )
    if (session.scalar(select(func.sum(InterimVerdict.size)).where(own)) or 0) > protocol.MAX_RESULT_BYTES:
        raise ValueError(f"A result is at most {protocol.MAX_RESULT_BYTES // 2**20} MiB.")
    attempt.job.seconds_left = news.seconds_left


def has_begun(session: Session, job: Job) -> bool:
    """Whether it is a comparison that has said what it will measure."""
    query = select(InterimVerdict.id).filter_by(job_id=job.id).limit(1)
    return job.is_comparison and session.scalar(query) is not None


def settled(session: Session, job: Job) -> list[str]:
    """A bisection starts afresh, since it holds each step's times against those of its machine."""
    query = select(InterimVerdict.name).filter_by(job_id=job.id).where(InterimVerdict.verdict.in_(_LASTING))
    return [] if job.build.traits.has_steps else list(session.scalars(query))


def conclude(
    session: Session, job: Job, now: float, final: Sequence[BenchmarkResult] = (), unfinished: str = ""
) -> None:
    """Stores the `final` rows, and what was kept of others. `unfinished` says why some have no verdict."""
    rows, elsewhere = {row.name: row for row in final}, set()
    kept = session.scalars(select(InterimVerdict).filter_by(job_id=job.id).order_by(InterimVerdict.id)).all()
    for each in kept:
        if each.name in rows or not (unfinished or each.verdict in _LASTING):
            continue
        if each.verdict:
            rows[each.name] = BenchmarkResult.model_validate_json(each.result)
        else:
            message = causes.unmeasured(unfinished, job.seconds_left)
            rows[each.name] = BenchmarkResult(
                suite=each.suite, name=each.name, verdict="not_compared", message=message
            )
        if each.attempt_id != job.attempts[-1].id:
            elsewhere.add(each.name)
    if kept:
        session.execute(delete(InterimVerdict).filter_by(job_id=job.id))
    if not rows:
        return
    shards = (
        [other.id for other in job.build.comparisons if other is not job] if job in job.build.stages else []
    )
    # Every shard reports a file that cannot be imported.
    told = select(BenchmarkRecord.name, BenchmarkRecord.verdict).where(BenchmarkRecord.job_id.in_(shards))
    repeated = {(name, verdict) for name, verdict in session.execute(told)} if shards else set()
    records = [
        BenchmarkRecord(
            **row.model_dump(exclude={"samples"}),
            job_id=job.id,
            samples=[SampleRecord(base=pair.base, head=pair.head) for pair in row.samples],
        )
        for row in rows.values()
        if (row.name, row.verdict) not in repeated
    ]
    session.add_all(records)
    series.record(session, job, [record for record in records if record.name not in elsewhere], now)
    if job in job.build.stages:
        counts = Counter(job.build.verdict_counts) + Counter(record.verdict for record in records)
        job.build.verdict_counts = dict(counts)


def of_build(session: Session, build: Build) -> list[tuple[str, str]]:
    """Each row's suite and verdict, once all of its shards have ended."""
    own = BenchmarkRecord.job_id.in_([job.id for job in build.comparisons])
    if set(build.verdict_counts) == {"skipped"}:
        message = f"{protocol.ALL_SKIPPED} " + BenchmarkRecord.message
        session.execute(update(BenchmarkRecord).where(own).values(verdict="not_compared", message=message))
        build.verdict_counts = {"not_compared": build.verdict_counts["skipped"]}
    rows = session.execute(select(BenchmarkRecord.suite, BenchmarkRecord.verdict).where(own))
    return [(suite, verdict) for suite, verdict in rows]
