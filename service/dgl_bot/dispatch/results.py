"""Stores the tests and benchmarks of a result."""

from collections import Counter

from sqlalchemy import insert
from sqlalchemy.orm import Session

from dgl_bot.analysis import series
from dgl_bot.analysis.changed_files import ChangedFiles
from dgl_bot.analysis.failures import FAILING, identity, note_flakes
from dgl_bot.store.models import BenchmarkRecord, CaseRecord, Job, SampleRecord
from dgl_runner.protocol import Result


def record(session: Session, job: Job, result: Result, changed: ChangedFiles, now: float) -> None:
    _record_tests(session, job, result, changed)
    if result.tests:
        note_flakes(session, job, now)
    if result.benchmarks:
        if job is job.build.jobs[0]:  # not a step of a bisection
            job.build.verdict_counts = dict(Counter(row.verdict for row in result.benchmarks))
        series.record(session, job, _record_benchmarks(session, job, result), now)


def _record_tests(session: Session, job: Job, result: Result, changed: ChangedFiles) -> None:
    job.test_counts = dict(Counter(case.outcome for case in result.tests))
    rows = [
        {
            **case.model_dump(exclude={"flaky"}),
            "job_id": job.id,
            "identity": identity(job, case.classname, case.name),
            "mark": "flaky" if case.flaky else None,
            "touched": case.outcome in FAILING and changed.hold(case.classname or case.name),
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
