"""One attempt, from its assignment to the service's receipt for its result."""

import contextlib
import functools
import logging

from dgl_runner import protocol
from dgl_runner.benchmarks import run_benchmarks
from dgl_runner.client import AttemptClient, AttemptOver, Refused, persist
from dgl_runner.job import Host, Job, JobEnded
from dgl_runner.joblog import JobLog
from dgl_runner.lease import Lease
from dgl_runner.protocol import Assignment, Result
from dgl_runner.stage import run_stage

_log = logging.getLogger(__name__)


def run_attempt(host: Host, assignment: Assignment) -> None:
    _log.info("Attempt %d: %s", assignment.attempt_id, assignment.title)
    with contextlib.closing(AttemptClient(host.url, assignment)) as client:
        lease = Lease(AttemptClient(host.url, assignment), assignment.lease)
        try:
            result = _deliver(_run_logged(host, assignment, client, lease), client, lease)
            _log.info("Attempt %d: %s", assignment.attempt_id, f"{result.outcome}. {result.message}".strip())
        except AttemptOver as error:
            _log.info("Attempt %d: ended by the service. %s", assignment.attempt_id, error)
        finally:
            lease.end("The attempt is finished.")
            host.work_dir.remove_job_folders()


def _run_logged(host: Host, assignment: Assignment, client: AttemptClient, lease: Lease) -> Result:
    """Return when the job's processes are gone and the service has its whole log."""
    try:
        folder = host.work_dir.new_job_folder()
        log = JobLog(folder / "log", client, lease)
    except OSError as error:
        return JobEnded("abandoned", f"The runner could not make a folder for the job: {error}").result
    with contextlib.closing(log):
        try:
            result = _work(Job(host, assignment, folder, client, lease, log))
        except JobEnded as ended:
            result = ended.result
        except AttemptOver as error:
            lease.end(str(error))
            raise
        except Exception as error:
            _log.exception("Attempt %d broke", assignment.attempt_id)
            result = JobEnded("error", f"The runner failed: {type(error).__name__}: {error}").result
        _mind_the_log(result, log)
        if result.message:
            log.note(result.message)
    _mind_the_log(result, log)
    return result


def _work(job: Job) -> Result:
    try:
        job.scratch.mkdir()
        work = job.assignment.work
        return run_stage(job, work) if work.kind == "stage" else run_benchmarks(job, work)
    finally:
        job.end_processes()


def _mind_the_log(result: Result, log: JobLog) -> None:
    """A job that lost part of its log, even in its last moment, is not a pass."""
    if log.problem and result.outcome == "succeeded":
        result.outcome, result.message = log.problem.outcome, log.problem.message


def _deliver(result: Result, client: AttemptClient, lease: Lease) -> Result:
    """Give the result that the service accepted."""
    try:
        _send(result, client, lease)
    except Refused as refusal:
        result = JobEnded(
            "error", f"The job's outcome was `{result.outcome}`, but its result was refused: {refusal}"
        ).result
        try:
            _send(result, client, lease)
        except Refused as error:
            raise AttemptOver(f"It refused every result: {error}") from error
    return result


def _send(result: Result, client: AttemptClient, lease: Lease) -> None:
    body = result.model_dump_json().encode()
    if len(body) > protocol.MAX_RESULT_BYTES:
        raise Refused(413, f"it is over the limit of {protocol.MAX_RESULT_BYTES // 2**20} MiB.")
    lease.pause()
    persist(functools.partial(client.send_result, body), lease.pause)
