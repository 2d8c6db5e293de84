"""Runs a comparison: two checkouts, and `dgl_runner.measure` as a process of the job."""

import sys

from pydantic import ValidationError

from dgl_runner import system
from dgl_runner.checkout import check_out
from dgl_runner.job import Job, JobEnded
from dgl_runner.measure.plan import Checkout, Plan
from dgl_runner.protocol import BenchmarkWork, Result


def run_benchmarks(job: Job, work: BenchmarkWork) -> Result:
    source = job.assignment.source
    if source.base_commit is None:
        raise JobEnded("error", "The service asked for a comparison without naming a base commit.")
    # Names of equal length: the length of a path shifts a process's memory, and with it its speed.
    plan = Plan(
        work=work,
        base=Checkout(path=job.folder / "base", commit=source.base_commit),
        head=Checkout(path=job.folder / "head", commit=source.commit),
        python=job.host.python,
        scratch=job.scratch,
        variables=job.assignment.variables,
    )
    check_out(job, {side.path: side.commit for side in (plan.base, plan.head)})
    plan_file, result_file = job.folder / "plan.json", job.folder / "result.json"
    plan_file.write_text(plan.model_dump_json(), encoding="utf-8")
    argv = [sys.executable, "-m", "dgl_runner.measure", str(plan_file), str(result_file)]
    code = job.run(argv, job.scratch, job.host.inherited)
    job.end_processes()
    try:
        return Result.model_validate_json(result_file.read_bytes())
    except (FileNotFoundError, ValidationError) as error:
        what = "no result" if isinstance(error, FileNotFoundError) else "a result that cannot be read"
        raise JobEnded("error", f"The comparison {system.describe_exit(code)} and left {what}.") from error
