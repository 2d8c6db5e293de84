"""Stores the tests and benchmarks of a result."""

from collections import Counter

from sqlalchemy import insert
from sqlalchemy.orm import Session

from dgl_bot.analysis import series
from dgl_bot.analysis.failures import identity, note_flakes
from dgl_bot.store.models import BenchmarkRecord, CaseRecord, Job, SampleRecord
from dgl_runner.protocol import Result


def record(session: Session, job: Job, result: Result, now: float) -> None:
    _record_tests(session, job, result)
    if result.tests:
        note_flakes(session, job, now)
    if result.benchmarks:
        series.record(session, job, _record_benchmarks(session, job, result), now)


def _record_tests(session: Session, job: Job, result: Result) -> None:
    job.test_counts = dict(Counter(case.outcome for case in result.tests))
    rows = [
        {
            **case.model_dump(exclude={"flaky"}),
            "job_id": job.id,
            "identity": identity(job, case.classname, case.name),
            "mark": "flaky" if case.flaky else None,
        }
        for case in result.tests
    ]
    if rows:
        session.execute(insert(CaseRecord).execution_options(render_nulls=True), rows)


def _record_benchmarks(session: Session, job: Job, result: Result) -> list[BenchmarkRecord]:
    rows = [
        BenchmarkRecord(
            **benchmark.model_dump(exclude={"samples"}),
            job_id=job.id,
            samples=[SampleRecord(base=pair.base, head=pair.head) for pair in benchmark.samples],
        )
        for benchmark in result.benchmarks
    ]
    session.add_all(rows)
    return rows
