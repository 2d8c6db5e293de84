"""One attempt, from its assignment to the service's receipt for its result."""

import contextlib
import errno
import functools
import logging

from dgl_runner import protocol
from dgl_runner.connection.client import AttemptClient, AttemptOver, Refused, persist
from dgl_runner.connection.lease import Lease
from dgl_runner.connection.log import JobLog
from dgl_runner.connection.masking import Masker
from dgl_runner.jobs.comparison import run_benchmarks
from dgl_runner.jobs.job import Job, JobEnded
from dgl_runner.jobs.stage import run_stage
from dgl_runner.machine import hardware
from dgl_runner.machine.gpus import Gpu
from dgl_runner.machine.host import Host
from dgl_runner.machine.readiness import missing_gpus
from dgl_runner.protocol import Assignment, Result
from dgl_runner.result_lines import lines_of
from dgl_runner.text import clip

_log = logging.getLogger(__name__)


def run_attempt(host: Host, assignment: Assignment, gpus: list[Gpu]) -> None:
    _log.info("Attempt %d: %s", assignment.attempt_id, assignment.title)
    with contextlib.closing(AttemptClient(host.url, assignment)) as client:
        lease = Lease(AttemptClient(host.url, assignment), assignment.lease)
        masker, folder = Masker(assignment.secrets.values()), None
        try:
            try:
                folder = host.work_dir.new_job_folder()
                log = JobLog(folder / "log", client, lease, masker)
            except OSError as error:
                result = JobEnded(
                    "abandoned", f"The runner could not make a folder for the job: {error}"
                ).result
            else:
                result = _run_logged(Job(host, assignment, folder, client, lease, log, masker, gpus))
            result.message = clip(masker.text(result.message), protocol.MAX_MESSAGE_CHARS)
            result.hardware = hardware.describe(gpus)
            result = _deliver(result, client, lease)
            _log.info("Attempt %d: %s", assignment.attempt_id, f"{result.outcome}. {result.message}".strip())
        except AttemptOver as error:
            _log.info("Attempt %d: ended by the service. %s", assignment.attempt_id, error)
        finally:
            lease.close()
            host.clean(folder)
            host.cache_store.evict(short_of_room=lambda: False)


def _run_logged(job: Job) -> Result:
    """Return when the job's processes are gone and the service has its whole log."""
    with contextlib.closing(job.log) as log:
        try:
            result = _work(job)
        except JobEnded as ended:
            result = ended.result
        except AttemptOver as error:
            job.lease.end(str(error))
            raise
        except Exception as error:
            if not (isinstance(error, OSError) and error.errno == errno.ENOSPC):
                _log.exception("Attempt %d broke", job.assignment.attempt_id)
            result = JobEnded("error", f"The runner failed: {type(error).__name__}: {error}").result
        job.look_at_disk()
        if job.met_full_disk and result.outcome in ("failed", "timeout", "error"):
            # Without its tests, whose failures say nothing about the code.
            result = JobEnded("error", f"The runner's disk filled up during the job. {result.message}").result
        _mind_the_log(result, log)
        if result.message:
            log.note(result.message)
    _mind_the_log(result, log)
    return result


def _work(job: Job) -> Result:
    if fault := missing_gpus(job.gpus):
        job.host.gpus_in_doubt.set()
        raise JobEnded("abandoned", fault)
    try:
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
    body = b"".join(lines_of(result))
    if len(body) > protocol.MAX_RESULT_BYTES:
        raise Refused(413, f"it is over the limit of {protocol.MAX_RESULT_BYTES // 2**20} MiB.")
    lease.pause()
    persist(functools.partial(client.send_result, body), lease.pause)
