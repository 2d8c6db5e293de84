"""Runs a stage: checkout, the artifacts that it receives, its commands, then what they left."""

import functools
from pathlib import Path

from dgl_runner import protocol, system
from dgl_runner.connection.client import Refused, persist
from dgl_runner.jobs import received, submodules
from dgl_runner.jobs.cache import JobCache, cache_variables
from dgl_runner.jobs.checkout import check_out
from dgl_runner.jobs.confinement import Inside, confine
from dgl_runner.jobs.job import Job, JobEnded
from dgl_runner.outputs import artifacts, junit
from dgl_runner.protocol import Result, StageWork
from dgl_runner.text import clip, count
from dgl_runner.workspace import added_variables
from dgl_runner.workspace.paths import PathError
from dgl_runner.workspace.shells import shell_command
from dgl_runner.workspace.variables import SetupError, job_variables

_COMMAND_CHARS = 300


def run_stage(job: Job, work: StageWork) -> Result:
    workspace = job.folder / "workspace"
    if len(job.gpus) < (work.gpus or 0):
        raise JobEnded(
            "error", f"The stage needs {count(work.gpus or 0, 'GPU')}, and has {len(job.gpus)} here."
        )
    check_out(job, {workspace: job.assignment.source.commit})
    submodules.fetch(job, [work], [workspace])
    cache = JobCache(job, work.image, workspace, work.cache)
    cache.restore()
    files = system.long_path(workspace)
    junit.remove_old(files, work.junit, work.cache)
    not_its_own = received.receive(job, work, files)
    old_reports = junit.present(files, work.junit)
    variables = _variables(job, work, workspace, confine(job, work, [workspace]))
    added_variables.offer(added := job.scratch / "variables", variables)
    result = Result(outcome="succeeded")
    try:
        for script in work.setup + work.run:
            _run_script(job, script, work.shell, workspace, variables)
            try:
                added_variables.take(added, variables)
            except ValueError as error:
                raise JobEnded("failed", str(error)) from error
    except JobEnded as ended:
        if ended.result.outcome == "abandoned":
            raise
        result = ended.result
    # First, so that no process can change a file or a link while it is read.
    job.end_processes()
    job.look_at_disk()
    report = junit.read(files, work.junit, job.check_wanted, job.masker.text, old_reports)
    result.tests = report.cases
    problems = report.problems + _hand_over(job, work, files)
    if failing := sum(case.outcome in ("failed", "error") for case in report.cases):
        problems.insert(0, f"{failing:,} of {len(report.cases):,} tests failed.")
    if problems and result.outcome == "succeeded":
        result.outcome, result.message = "failed", clip(problems.pop(0), protocol.MAX_MESSAGE_CHARS)
    for problem in problems:
        job.log.note(problem)
    # Any other may have left half of a file, which a build tool would take for done.
    if result.outcome == "succeeded" and not job.log.problem and not job.met_full_disk:
        cache.save(not_its_own)
    return result


def _variables(job: Job, work: StageWork, workspace: Path, inside: Inside) -> dict[str, str]:
    for name in work.secrets:
        if name not in job.assignment.secrets:
            job.log.note(f"The secret {name} is not given to this build.")
    if work.venv:
        job.log.note("Making a virtual environment")
    own = {"GIT_COMMIT": job.assignment.source.commit, "NUMBA_CACHE_DIR": str(job.cache / "numba")}
    given = cache_variables(job) | job.assignment.variables | job.assignment.secrets | own
    try:
        return job_variables(
            workspace,
            job.scratch,
            inside.python,
            inside.variables,
            given,
            work.env,
            work.venv,
            execute=job.capture,
        )
    except (SetupError, FileNotFoundError) as error:
        raise JobEnded("error", str(error)) from error


def _run_script(job: Job, script: str, shell: str | None, workspace: Path, variables: dict[str, str]) -> None:
    first, *more = script.strip().splitlines() or [""]
    command = f'"{clip(first, _COMMAND_CHARS)}{" …" if more else ""}"'
    job.log.command(script)
    try:
        argv = shell_command(script, shell, job.scripts)
    except SetupError as error:
        raise JobEnded("error", str(error)) from error
    try:
        code = job.run(argv, workspace, variables)
    except OSError as error:
        raise JobEnded("error", f"{command} could not be run: {error}") from error
    except JobEnded as ended:
        if ended.result.outcome == "timeout":
            raise JobEnded("timeout", f"{ended} {command} was running.") from ended
        raise
    if code != 0:
        raise JobEnded("failed", f"{command} {system.describe_exit(code)}")


def _hand_over(job: Job, work: StageWork, workspace: Path) -> list[str]:
    """Upload the artifacts, and give what went wrong."""
    if not work.artifacts:
        return []
    archive = job.folder / "artifacts.tar.gz"

    def pause(seconds: float) -> None:
        job.lease.pause(seconds)
        job.check_wanted()

    try:
        secrets = job.masker.spellings
        if entries := artifacts.pack(
            workspace, work.artifacts, archive, job.log.note, job.check_wanted, secrets
        ):
            job.log.note(f"Uploading artifacts: {entries:,} entries, {archive.stat().st_size:,} bytes")
            persist(functools.partial(job.client.upload_artifacts, archive, job.check_wanted), pause)
    except (PathError, Refused) as error:
        return [job.masker.text(f"The artifacts were not kept: {error}")]
    return []
