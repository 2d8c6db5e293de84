"""Stores the tests and benchmarks of a result."""

from collections import Counter

from sqlalchemy import insert
from sqlalchemy.orm import Session

from dgl_bot.analysis.changed_files import ChangedFiles
from dgl_bot.analysis.failures import FAILING, identity, note_flakes
from dgl_bot.builds import verdicts
from dgl_bot.reports import causes
from dgl_bot.store.models import CaseRecord, Job
from dgl_runner.protocol import Result


def record(session: Session, job: Job, result: Result, changed: ChangedFiles, now: float) -> None:
    _record_tests(session, job, result, changed)
    if result.tests:
        note_flakes(session, job, now)
    if job.is_comparison and result.outcome != "timeout":  # `lifecycle.time_out` sees to that
        unfinished = causes.RUN_ENDED if result.outcome == "error" else ""
        verdicts.conclude(session, job, now, result.benchmarks, unfinished)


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
