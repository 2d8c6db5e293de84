"""A comparison's verdicts: kept as its runner reaches them, and made final when its job ends."""

from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, groupby, islice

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
_BATCH_BYTES = 2**20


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
    final = select(BenchmarkRecord.name).filter_by(job_id=job.id)  # of a result that was stored in part
    return [] if job.build.traits.has_steps else [*session.scalars(query), *session.scalars(final)]


def store(session: Session, job: Job, now: float, rows: Sequence[BenchmarkResult], here: bool = True) -> None:
    """Makes verdicts final, unless they already are. `here`: the job's last attempt has measured them."""
    names = [row.name for row in rows]
    session.execute(delete(InterimVerdict).filter_by(job_id=job.id).where(InterimVerdict.name.in_(names)))
    is_stage = job in job.build.stages
    jobs = [other.id for other in job.build.comparisons] if is_stage else [job.id]
    told = select(BenchmarkRecord.name, BenchmarkRecord.job_id, BenchmarkRecord.verdict)
    fresh = {row.name: row for row in rows}
    for name, job_id, verdict in session.execute(
        told.where(BenchmarkRecord.job_id.in_(jobs), BenchmarkRecord.name.in_(names))
    ):
        # Every shard reports a file that cannot be imported.
        if name in fresh and (job_id == job.id or verdict == fresh[name].verdict):
            del fresh[name]
    records = [
        BenchmarkRecord(**row.model_dump(exclude={"samples"}), job_id=job.id) for row in fresh.values()
    ]
    session.add_all(records)
    session.flush()
    pairs = (
        {"benchmark_id": record.id, "base": pair.base, "head": pair.head}
        for record in records
        for pair in fresh[record.name].samples
    )
    while batch := list(islice(pairs, 10 * _BATCH)):
        session.execute(insert(SampleRecord), batch)
    if here:
        series.record(session, job, records, now)
    if is_stage:
        counts = Counter(job.build.verdict_counts) + Counter(record.verdict for record in records)
        job.build.verdict_counts = dict(counts)


def conclude(session: Session, job: Job, now: float, unfinished: str = "") -> None:
    """Makes final what was kept, and is not in a result. `unfinished` says why some have no verdict."""
    own = select(InterimVerdict.id, InterimVerdict.size).filter_by(job_id=job.id).order_by(InterimVerdict.id)
    kept = session.execute(own if unfinished else own.where(InterimVerdict.verdict.in_(_LASTING))).all()
    message = causes.unmeasured(unfinished, job.seconds_left)
    totals = accumulate(size + _BATCH_BYTES // _BATCH for _, size in kept)
    for _, batch in groupby(zip(totals, kept, strict=True), lambda each: each[0] // _BATCH_BYTES):
        query = select(InterimVerdict).where(InterimVerdict.id.in_([row.id for _, row in batch]))
        found = session.scalars(query.order_by(InterimVerdict.id)).all()
        for attempt_id, alike in groupby(found, lambda each: each.attempt_id):
            rows = [_final(each, message) for each in alike]
            store(session, job, now, rows, here=attempt_id == job.attempts[-1].id)
    session.execute(delete(InterimVerdict).filter_by(job_id=job.id))


def _final(kept: InterimVerdict, unmeasured: str) -> BenchmarkResult:
    if kept.verdict:
        return BenchmarkResult.model_validate_json(kept.result)
    return BenchmarkResult(suite=kept.suite, name=kept.name, verdict="not_compared", message=unmeasured)


def of_build(session: Session, build: Build) -> list[tuple[str, str]]:
    """Each row's suite and verdict, once all of its shards have ended."""
    own = BenchmarkRecord.job_id.in_([job.id for job in build.comparisons])
    if set(build.verdict_counts) == {"skipped"}:
        message = f"{protocol.ALL_SKIPPED} " + BenchmarkRecord.message
        session.execute(update(BenchmarkRecord).where(own).values(verdict="not_compared", message=message))
        build.verdict_counts = {"not_compared": build.verdict_counts["skipped"]}
    rows = session.execute(select(BenchmarkRecord.suite, BenchmarkRecord.verdict).where(own))
    return [(suite, verdict) for suite, verdict in rows]
