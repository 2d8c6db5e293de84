"""Every change of state of a build, a job or an attempt. Each runs inside the caller's transaction,
which holds the lock of the build's pull request."""

from collections.abc import Sequence

from sqlalchemy import delete, select

from dgl_bot.bot import Change
from dgl_bot.builds import announcements, commit_statuses, verdicts
from dgl_bot.builds.courses import course_of
from dgl_bot.reports import causes
from dgl_bot.scheduling import capacity, offers, queue
from dgl_bot.scheduling.capacity import served_test
from dgl_bot.store.models import (
    MAX_ATTEMPTS,
    UNFINISHED,
    Attempt,
    AttemptStatus,
    Build,
    BuildStatus,
    CaseRecord,
    Job,
    JobStatus,
    Pull,
    Reason,
    Repository,
    Runner,
)
from dgl_bot.store.wakeups import attempt_topic
from dgl_runner.protocol import Result


def unfinished_builds(change: Change, pull: Pull, command: str | None = None) -> Sequence[Build]:
    query = select(Build).filter_by(pull_id=pull.id).where(Build.status.in_(UNFINISHED)).order_by(Build.id)
    return change.session.scalars(query.filter_by(command=command) if command else query).all()


def start(change: Change, build: Build, pull: Pull | None) -> None:
    """Number, store and announce a planned build. One that was planned with a `reason` ends as an error."""
    counter = pull or change.session.scalars(select(Repository).filter_by(repo=build.repo)).one()
    counter.last_build_number += 1
    build.number = counter.last_build_number
    if pull:
        _overtake(change, pull, build)
    build.pull, build.status, build.created_at = pull, "queued", change.now
    change.session.add(build)
    change.session.flush()
    if build.reason:
        finish(change, build, "error", build.reason, build.message)
        return
    if optional := [job for job in build.jobs if job.optional and job.status == "waiting"]:
        offer = capacity.Offer.read(change.session, change.bot.settings, build.repo)
        for job in optional:
            if not offer.includes(job.labels):
                job.skip("optional", causes.not_offered(job.labels))
    _skip_without_artifacts(build)
    announcements.build_started(change, build)
    _advance(change, build)


def _skip_without_artifacts(build: Build) -> None:
    """The stages for which every stage that they take artifacts from is skipped."""
    for job in sorted(build.jobs, key=lambda job: len(job.prerequisites)):
        givers = [each for each in job.prerequisites if each.work["artifacts"]]
        if job.status == "waiting" and givers and all(each.status == "skipped" for each in givers):
            job.skip("no_artifacts", causes.no_artifacts([each.name for each in givers]))


def _overtake(change: Change, pull: Pull, build: Build) -> None:
    for older in unfinished_builds(change, pull, build.command):
        finish(change, older, "overrun", "superseded", causes.overtaken_by_build(build.number))
    # A push overruns a build before its successor exists, so the link is made here in either case.
    alike = select(Build).filter_by(pull_id=pull.id, command=build.command)
    previous = change.session.scalar(alike.order_by(Build.id.desc()).limit(1))
    if previous and previous.reason == "superseded":
        previous.superseded_by = build.number


def finish(
    change: Change, build: Build, status: BuildStatus, reason: Reason | None, message: str = ""
) -> None:
    """End a build, stopping whatever of it is unfinished."""
    _cancel_unfinished(change, build, reason, message)
    build.status, build.reason, build.message, build.finished_at = status, reason, message, change.now
    announcements.build_finished(change, build)
    if build.pull and build.command == "ci" and reason not in ("superseded", "closed", "removed"):
        _release(change, build.pull)


def _release(change: Change, pull: Pull) -> None:
    """Lets the runs go that have waited for the pull request's CI."""
    for build in unfinished_builds(change, pull):
        if build.is_automatic:
            _advance(change, build)


def lease(change: Change, job: Job, runner: Runner, claim_id: str) -> Attempt:
    attempt = Attempt(
        runner=runner,
        claim_id=claim_id,
        queue=job.queue,
        hardware=runner.hardware,
        status="running",
        started_at=change.now,
        lease_until=change.now + change.bot.settings.lease,
    )
    job.attempts.append(attempt)
    job.status, job.started_at, job.unserved_since = "running", change.now, None
    job.build.status, job.build.started_at = "running", job.build.started_at or change.now
    change.session.flush()
    if job.is_comparison:
        runner.last_comparison_id = attempt.id
    return attempt


def report(change: Change, attempt: Attempt, result: Result) -> None:
    """Take a runner's word on how its attempt ended."""
    if result.outcome == "abandoned":
        lose(change, attempt, result.message, "reported")
        return
    _end_attempt(change, attempt, "reported")
    if result.outcome == "timeout":
        time_out(change, attempt.job)
    else:
        _settle(change, attempt.job, result.outcome, None, result.message)


def time_out(change: Change, job: Job) -> None:
    if verdicts.has_begun(change.session, job):
        # Its rows say what was left out, and the build's status follows from them.
        verdicts.conclude(change.session, job, change.now, causes.TIME_RAN_OUT)
        _settle(change, job, "succeeded", None, "")
    else:
        _settle(change, job, "failed", "timeout", causes.stage_timed_out(job.timeout))


def outrun(change: Change, build: Build, timeout: float) -> None:
    """The build's time is up. If only comparisons were in progress, it ends by their verdicts."""
    unfinished = [job for job in build.jobs if job.status in UNFINISHED]
    if all(verdicts.has_begun(change.session, job) for job in unfinished):
        for job in unfinished:
            time_out(change, job)
    else:
        finish(change, build, "overrun", "timeout", causes.build_timed_out(timeout))


def give_up(change: Change, job: Job, reason: Reason, message: str) -> None:
    """End a job as an error, because its machine did not come or may not stay."""
    _settle(change, job, "error", reason, message)


def lose(change: Change, attempt: Attempt, cause: str, status: AttemptStatus = "lost") -> None:
    """The attempt was lost through no fault of the code: try again, a bounded number of times."""
    _end_attempt(change, attempt, status)
    attempt.was_lost = True
    if rest := offers.rest_after(offers.losses_in_a_row(change.session, attempt.runner)):
        attempt.runner.resting_until = change.now + rest
    if attempt.job.test_counts:  # its result was being stored
        change.session.execute(delete(CaseRecord).filter_by(job_id=attempt.job_id))
        attempt.job.test_counts = {}
    # A runner that keeps losing other jobs too says little about this one.
    if (count := len(attempt.job.attempts)) >= MAX_ATTEMPTS * (2 if rest else 1):
        _settle(change, attempt.job, "error", "lost", causes.attempts_lost(count, cause))
    else:
        queue.enqueue(change, [attempt.job])


def check_runners(change: Change, build: Build) -> None:
    """Say so when no runner can take a queued job, and end the job when that has lasted too long."""
    patience = change.bot.settings.runner_wait
    untold = []
    is_served = served_test(change.bot, change.session, change.now)
    for job in build.jobs:
        if job.status != "queued":
            continue
        if is_served(job):
            job.unserved_since = None
        elif job.unserved_since is None:
            job.unserved_since = change.now
            if not job.told_unserved:
                job.told_unserved = True
                untold.append(job)
        elif change.now - max(job.unserved_since, change.bot.started_at) >= patience:
            _settle(change, job, "error", "no_runner", causes.no_runner_came(job, patience))
    if untold:
        announcements.no_runner(change, build, untold)


def _settle(change: Change, job: Job, status: JobStatus, reason: Reason | None, message: str) -> None:
    _end_job(change, job, status, reason, message)
    if status == "failed" and job.build.fail_fast and not job.allow_failure:
        for other in job.build.jobs:
            if other.status in UNFINISHED and not other.always:
                _end_job(change, other, "cancelled", "fail_fast", causes.did_not_pass(job.name))
    _advance(change, job.build)


def _advance(change: Change, build: Build) -> None:
    if build.is_automatic and build.pull and _is_behind_ci(change, build.pull, build):
        return
    ready = []
    # Those that run always come last, since they wait for the others to be skipped.
    for job in sorted(build.jobs, key=lambda job: job.always):
        if job.status != "waiting":
            continue
        needed = job.prerequisites
        if not job.always and (blocker := next((each for each in needed if each.has_failed_its_build), None)):
            _end_job(change, job, "skipped", "needs", causes.did_not_pass(blocker.name))
        elif not any(other.status in UNFINISHED for other in needed):
            ready.append(job)
    if ready:
        queue.enqueue(change, ready)
        check_runners(change, build)
    elif not any(job.status in UNFINISHED for job in build.jobs):
        course = course_of(build)
        if following := course.next_job(change.session, build):
            build.jobs.append(following)
            change.session.flush()
            _advance(change, build)
        else:
            finish(change, build, *course.outcome(change.session, build))


def _is_behind_ci(change: Change, pull: Pull, build: Build) -> bool:
    return all(job.status == "waiting" for job in build.jobs) and bool(unfinished_builds(change, pull, "ci"))


def _cancel_unfinished(change: Change, build: Build, reason: Reason | None, message: str) -> None:
    for job in build.jobs:
        if job.status in UNFINISHED:
            _end_job(change, job, "cancelled", reason, message)


def _end_job(change: Change, job: Job, status: JobStatus, reason: Reason | None, message: str) -> None:
    for attempt in job.attempts:
        if attempt.status == "running":
            _end_attempt(change, attempt, "stopped")
    if job.is_comparison and job.attempts:
        verdicts.conclude(change.session, job, change.now, causes.RUN_ENDED)
    job.status, job.reason, job.message, job.finished_at = status, reason, message, change.now
    commit_statuses.of_job(change, job)


def _end_attempt(change: Change, attempt: Attempt, status: AttemptStatus) -> None:
    attempt.status, attempt.finished_at = status, change.now
    change.wake.add(attempt_topic(attempt.id))
