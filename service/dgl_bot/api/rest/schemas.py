"""What REST answers with."""

from collections.abc import Collection
from datetime import datetime
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict

from dgl_bot.config.forges import ForgeName
from dgl_bot.queries import flaky_tests, runners
from dgl_bot.reports.statuses import status_line
from dgl_bot.store import models
from dgl_runner.protocol import FunctionTime, Hardware, Outcome, PairSamples, Side, Verdict


class Shape(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True, from_attributes=True)

    @classmethod
    def of(cls, row: object, **computed: Any) -> Self:
        """The row's attributes of the same names, and `computed` for the rest."""
        copied = {name: getattr(row, name) for name in cls.model_fields if name not in computed}
        return cls.model_validate(copied | computed, from_attributes=True)


class Counts(Shape):
    total: int
    failures: int
    errors: int
    skipped: int


class Stage(Shape):
    name: str
    status: models.JobStatus
    reason: models.Reason | None
    message: str
    excerpt: str
    """The error excerpt of the log, for a failure that no test explains."""
    group: str | None
    """The stage of whose matrix it is a cell."""
    allow_failure: bool
    reused_build_id: int | None
    """The build in which it really ran, if that is another."""
    needs: list[str]
    labels: list[str]
    optional: bool
    side: Side
    tests: Counts
    attempts: int
    """How many there were. The next four fields are of the last one."""
    runner: str | None
    hardware: Hardware | None
    has_artifacts: bool
    log_size: int
    """In bytes."""
    queued_at: datetime | None
    started_at: datetime | None
    finished_at: datetime | None


class Attempt(Shape):
    stage: str
    number: int
    status: models.AttemptStatus
    """`reported`: its runner ended it. `stopped`: the service did. `lost`: its runner fell silent."""
    runner: str
    hardware: Hardware
    log_size: int
    started_at: datetime
    finished_at: datetime | None


class BuildInBrief(Shape):
    id: int
    number: int
    kind: models.BuildKind
    sha: str
    status: models.BuildStatus
    reason: models.Reason | None
    created_at: datetime


class Build(Shape):
    id: int
    repo: str
    pull: int | None
    """Null for a build of the branch or tag `base_ref`."""
    event: models.BuildEvent
    title: str | None
    """The pull request's."""
    number: int
    """Counts within the pull request, or else among the repository's branches and tags."""
    kind: models.BuildKind
    sha: str
    tested_sha: str | None
    """`sha`, or its merge into `base_sha`."""
    base_ref: str
    base_sha: str | None
    status: models.BuildStatus
    reason: models.Reason | None
    message: str
    summary: str
    """The status line of the bot's comment."""
    failed_stage: str | None
    slower_count: int
    """How many benchmarks are slower, once the build has ended."""
    superseded_by: int | None
    """The number of the build that overran this one."""
    superseded_by_id: int | None
    trusted: bool
    requested_by: str | None
    instance: str | None
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    stages: list[Stage]


class Test(Shape):
    stage: str
    classname: str
    name: str
    outcome: Outcome
    mark: models.Mark | None
    seconds: float | None
    message: str


class Benchmark(Shape):
    stage: str
    suite: str
    name: str
    verdict: Verdict
    ratio: float | None
    """Head over base; `low` and `high` bound it."""
    low: float | None
    high: float | None
    base: float | None
    head: float | None
    unit: str
    higher_is_better: bool
    message: str
    results_changed: bool
    """Each side gave one digest of its output throughout, and the two differ."""
    profile: list[FunctionTime]
    """For the worst slowdowns, the functions to which they are due. The likeliest cause is first."""
    chosen: str
    """In a `bench` run, how the change can reach it."""
    samples: list[PairSamples] | None
    """One entry for each pair of processes, with `?samples=true`."""


class LogPiece(Shape):
    stage: str
    attempt: int
    offset: int
    end: int
    """The piece is the attempt's bytes from `offset` up to `end`. It may end within a line."""
    text: str
    """Read as UTF-8, with U+FFFD for whatever is not."""


class End(Shape):
    status: models.BuildStatus | models.JobStatus


class Repository(Shape):
    name: str
    forge: ForgeName
    public: bool
    last_result: BuildInBrief | None
    """The last CI result of the default branch's newest commit that has one."""


class PullRequest(Shape):
    number: int
    title: str
    url: str | None
    """On its forge."""
    state: Literal["open", "closed"]
    draft: bool
    sha: str
    """Its head, as the bot last saw it."""
    head_ref: str | None
    """Its branch. In a fork, `owner:branch`."""
    base_ref: str
    last_build: BuildInBrief | None


class FlakyTest(Shape):
    stage: str
    labels: list[str]
    classname: str
    name: str
    times: int
    """In how many jobs it flaked."""
    first_seen_at: datetime
    last_seen_at: datetime
    build_id: int
    """Where it flaked last, with that `message`."""
    message: str


class Job(Shape):
    build_id: int
    repo: str
    pull: int | None
    number: int
    """The build's."""
    stage: str


class WaitingJob(Job):
    labels: list[str]
    status: Literal["waiting", "queued"]
    place: int | None
    """Among the queued jobs with the same labels, from 1."""
    reason: runners.WaitReason
    message: str
    queued_at: datetime | None


class Runner(Shape):
    id: int
    name: str
    labels: list[str]
    hardware: Hardware
    online: bool
    busy: bool
    untrusted: bool
    """Whether it takes untrusted jobs."""
    slots: int
    """How many jobs it runs at once."""
    sandbox: str | None
    capabilities: list[str]
    paused: str | None
    """Why it takes no jobs for now."""
    seen_at: datetime
    jobs: list[Job]
    """What it is running, in the repositories that the caller may read."""


class Comment(Shape):
    id: int
    author: str
    body: str
    created_at: datetime


class LocalPull(Shape):
    number: int
    title: str
    author: str
    head: str
    base: str


def build(row: models.Build) -> Build:
    return Build.of(
        row,
        pull=row.pull and row.pull.number,
        title=row.pull and row.pull.title,
        summary=status_line(row),
        superseded_by_id=successor.id if (successor := row.successor) else None,
        stages=[_stage(job) for job in row.jobs],
    )


def _stage(job: models.Job) -> Stage:
    attempt, counts = job.last_attempt, job.test_counts
    return Stage.of(
        job,
        tests=Counts(
            total=sum(counts.values()),
            failures=counts.get("failed", 0),
            errors=counts.get("error", 0),
            skipped=counts.get("skipped", 0),
        ),
        reused_build_id=job.reused and job.reused.build_id,
        attempts=len(job.executed.attempts),
        runner=attempt and attempt.runner.name,
        hardware=attempt and attempt.hardware,
        has_artifacts=bool(attempt and attempt.artifacts_blob),
        log_size=attempt.log_size if attempt else 0,
    )


def attempts(job: models.Job) -> list[Attempt]:
    tried = enumerate(job.executed.attempts, 1)
    return [Attempt.of(row, stage=job.name, number=number, runner=row.runner.name) for number, row in tried]


def pull_request(row: models.Pull, last: models.Build | None) -> PullRequest:
    return PullRequest.of(
        row,
        state="open" if row.is_open else "closed",
        draft=row.is_draft,
        sha=row.head_sha,
        head_ref=row.head_branch,
        last_build=last and BuildInBrief.of(last),
    )


def flaky_test(test: flaky_tests.FlakyTest) -> FlakyTest:
    job = test.case.job
    return FlakyTest.of(
        test.case,
        stage=job.name,
        labels=job.labels,
        build_id=job.build_id,
        times=test.times,
        first_seen_at=test.first_seen_at,
        last_seen_at=test.last_seen_at,
    )


def _whereabouts(job: models.Job) -> dict[str, Any]:
    row = job.build
    return {"repo": row.repo, "pull": row.pull and row.pull.number, "number": row.number, "stage": job.name}


def waiting_job(wait: runners.Wait) -> WaitingJob:
    return WaitingJob.of(
        wait.job, **_whereabouts(wait.job), place=wait.place, reason=wait.reason, message=wait.message
    )


def runner(state: runners.RunnerState, repos: Collection[str]) -> Runner:
    return Runner.of(
        state.runner,
        online=state.online,
        paused=state.paused,
        busy=bool(state.jobs),
        untrusted=bool(state.runner.token.untrusted or state.runner.sandbox),
        jobs=[Job.of(job, **_whereabouts(job)) for job in state.jobs if job.build.repo in repos],
    )
