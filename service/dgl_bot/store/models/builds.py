"""Pull requests, and their builds down to the chunks of a log."""

from typing import Any, Literal

from sqlalchemy import JSON, BigInteger, ForeignKey, Index, UniqueConstraint, select
from sqlalchemy.orm import Mapped, mapped_column, object_session, relationship

from dgl_bot.store.kinds import KINDS, BuildKind, Traits
from dgl_bot.store.models.access import Runner
from dgl_bot.store.models.table import Table
from dgl_bot.store.types import partial_index
from dgl_runner.protocol import IMAGES, OFFLINE, PYTHON, Side

BuildStatus = Literal["queued", "running", "succeeded", "failed", "overrun", "cancelled", "error"]
JobStatus = Literal["waiting", "queued", "running", "succeeded", "failed", "skipped", "cancelled", "error"]
Reason = Literal[
    "superseded",
    "timeout",
    "command",
    "closed",
    "dequeued",
    "removed",
    "slower",
    "not_compared",
    "incomplete",
    "no_runner",
    "lost",
    "stage_error",
    "merge_conflict",
    "no_base",
    "no_pipeline",
    "bad_pipeline",
    # Only for a stage:
    "needs",
    "paths",
    "optional",
    "reused",
    "fail_fast",
    "when",
    "label",
    "no_artifacts",
]
BuildEvent = Literal["pull_request", "push", "tag", "schedule", "manual"]
AttemptStatus = Literal["running", "reported", "stopped", "lost"]

UNFINISHED = ("waiting", "queued", "running")
NOT_CALLED_FOR = ("optional", "paths", "when", "label", "no_artifacts")
"""The reasons of a stage that was skipped although nothing went wrong."""
MAX_ATTEMPTS = 3
BASE_SUFFIX = " (base)"
"""Ends the name of the job that runs a suite of tests on the base."""


class Repository(Table):
    """What the bot has learned of a repository in its settings."""

    __tablename__ = "repositories"

    repo: Mapped[str] = mapped_column(unique=True)
    forge_id: Mapped[str | None]
    """Outlives a rename."""
    watched_since: Mapped[float]
    polled_at: Mapped[float | None]
    tip: Mapped[str | None]
    """The default branch at the last poll."""
    ref_patterns: Mapped[dict[str, Any]] = mapped_column(default=dict)
    """The `branches` and `tags` of its pipeline file, as `heads` and `tags`."""
    seen_refs: Mapped[dict[str, Any]] = mapped_column(default=dict, deferred=True)
    """The commit of each that those matched at the last poll, as `heads/NAME` or `tags/NAME`."""
    last_build_number: Mapped[int] = mapped_column(default=0)


class Pull(Table):
    """A pull request as the bot last saw it."""

    __tablename__ = "pulls"
    __table_args__ = (UniqueConstraint("repo", "number"), Index(None, "repo", "is_open", "number"))

    repo: Mapped[str]
    number: Mapped[int]
    title: Mapped[str]
    url: Mapped[str | None]
    is_open: Mapped[bool]
    is_draft: Mapped[bool]
    head_sha: Mapped[str]
    head_branch: Mapped[str | None]
    """In a fork, `owner:branch`."""
    base_ref: Mapped[str]
    head_seen_at: Mapped[float]
    updated_at: Mapped[float] = mapped_column(default=0)
    """By the forge's clock. An answer with an earlier time is out of date."""
    approved_sha: Mapped[str | None]
    """The last untrusted head that a command approved."""
    ci_due: Mapped[bool]
    """No CI build has been started since the head or the base last changed."""
    labels: Mapped[list[str] | None] = mapped_column(JSON(none_as_null=True))
    """In lower case. None until they are first seen."""
    runs_due: Mapped[bool] = mapped_column(default=False)
    """Something has happened that may call for a stage with a `label`, or a suite with `pull_requests`."""
    suites_started: Mapped[list[str]] = mapped_column(default=list)
    """Those of them that have been started for this head and base."""
    greeted: Mapped[bool] = mapped_column(default=False)
    told_unauthorized: Mapped[bool] = mapped_column(default=False)
    last_build_number: Mapped[int] = mapped_column(default=0)


class HandledCommand(Table):
    """Committed with a command's effect, so that it takes effect once however often it is delivered."""

    __tablename__ = "handled_commands"
    __table_args__ = (
        UniqueConstraint("pull_id", "comment_id", "position"),
        Index(None, "author", "handled_at"),
    )

    pull_id: Mapped[int] = mapped_column(ForeignKey("pulls.id"))
    comment_id: Mapped[int] = mapped_column(BigInteger)
    position: Mapped[int]
    author: Mapped[str]
    handled_at: Mapped[float]


class Build(Table):
    __tablename__ = "builds"
    __table_args__ = (
        UniqueConstraint("pull_id", "number"),
        Index(None, "repo", "sha"),
        Index(None, "repo", "kind", "status", "id"),
        partial_index("ix_builds_of_branch", "repo base_ref kind status id", "pull_id IS NULL"),
        partial_index("ix_builds_of_any_branch", "repo kind id", "pull_id IS NULL"),
    )

    repo: Mapped[str]
    pull_id: Mapped[int | None] = mapped_column(ForeignKey("pulls.id"))
    """None for a build of the branch or tag `base_ref`."""
    event: Mapped[BuildEvent] = mapped_column(default="pull_request")
    number: Mapped[int]
    kind: Mapped[BuildKind]
    status: Mapped[BuildStatus] = mapped_column(index=True)
    reason: Mapped[Reason | None]
    message: Mapped[str] = mapped_column(default="")
    """Why it ended as it did, in plain text."""
    failed_stage: Mapped[str | None]
    slower_count: Mapped[int] = mapped_column(default=0)
    verdict_counts: Mapped[dict[str, Any]] = mapped_column(default=dict)
    """Of its comparison, by verdict."""
    sha: Mapped[str]
    tested_sha: Mapped[str | None]
    """`sha`, or its merge into `base_sha`."""
    base_ref: Mapped[str]
    base_sha: Mapped[str | None]
    origin: Mapped[str]
    default_branch: Mapped[str | None]
    trusted: Mapped[bool]
    requested_by: Mapped[str | None]
    instance: Mapped[str | None]
    command: Mapped[str] = mapped_column(default="ci")
    """A newer build of the pull request with the same command overruns this one."""
    is_automatic: Mapped[bool] = mapped_column(default=False)
    """A comparison that the pipeline file calls for, and that nobody asked for."""
    is_partial: Mapped[bool] = mapped_column(default=False)
    """It takes only part of the suites, or another base than the target, and so cannot clear the head."""
    suites_left_out: Mapped[list[str]] = mapped_column(default=list)
    must_not_regress: Mapped[list[str]] = mapped_column(default=list)
    """The suites with `fail_on_regression`."""
    timeout: Mapped[float | None]
    outage_seconds: Mapped[float] = mapped_column(default=0)
    """For how long the service was away while a stage ran."""
    fail_fast: Mapped[bool] = mapped_column(default=False)
    superseded_by: Mapped[int | None]
    """A build number."""
    created_at: Mapped[float]
    started_at: Mapped[float | None]
    finished_at: Mapped[float | None]

    pull: Mapped[Pull | None] = relationship(lazy="joined")
    jobs: Mapped[list["Job"]] = relationship(back_populates="build", order_by="Job.id")

    @property
    def traits(self) -> Traits:
        return KINDS[self.kind]

    @property
    def is_of_default_branch(self) -> bool:
        """Builds from before others could be built do not name it."""
        return self.pull is None and self.event != "tag" and self.default_branch in (None, self.base_ref)

    @property
    def successor(self) -> "Build | None":
        session = object_session(self)
        later = select(Build).filter_by(pull_id=self.pull_id, number=self.superseded_by)
        return session.scalar(later) if session and self.superseded_by else None

    @property
    def stages(self) -> list["Job"]:
        """Its jobs, without the steps of a search."""
        return self.jobs[:1] if self.traits.has_steps else self.jobs

    @property
    def comparisons(self) -> list["Job"]:
        """The stages that measure its benchmarks: one, or one for each shard."""
        return [job for job in self.stages if job.is_comparison]

    def seconds_used(self, now: float) -> float:
        """The time for which at least one stage was on a runner, in an attempt that was not lost."""
        attempts = (each for job in self.jobs for each in job.attempts if not each.was_lost)
        total = reached = 0.0
        for start, end in sorted((each.started_at, each.finished_at or now) for each in attempts):
            total += max(0, end - max(start, reached))
            reached = max(reached, end)
        return max(0, total - self.outage_seconds)


class Job(Table):
    """A stage of one build, with its place in the queue and its result."""

    __tablename__ = "jobs"
    __table_args__ = (
        Index(None, "status", "queue", "turn", "id"),
        Index(None, "status", "queue", "party", "turn"),
        Index(None, "status", "queue", "unserved_since"),
        partial_index(
            "ix_jobs_with_tests", "finished_at", "finished_at IS NOT NULL AND tests_pruned_at IS NULL"
        ),
    )

    build_id: Mapped[int] = mapped_column(ForeignKey("builds.id"), index=True)
    name: Mapped[str]
    needs: Mapped[list[str]] = mapped_column(default=list)
    labels: Mapped[list[str]]
    group: Mapped[str | None]
    """The stage of whose matrix it is a cell."""
    optional: Mapped[bool] = mapped_column(default=False)
    always: Mapped[bool] = mapped_column(default=False)
    allow_failure: Mapped[bool] = mapped_column(default=False)
    label: Mapped[str | None]
    """The one that a pull request must have."""
    side: Mapped[Side] = mapped_column(default="head")
    """A job on the base only informs: its failure is not the build's."""
    commit: Mapped[str]
    base_commit: Mapped[str | None]
    """What a comparison holds `commit` against, where that is not the build's base."""
    tree: Mapped[str] = mapped_column(index=True)
    instance: Mapped[str | None]
    """Set if only a machine of this instance, started for this very job, may take it."""
    timeout: Mapped[float]
    work: Mapped[dict[str, Any]]
    status: Mapped[JobStatus]
    reason: Mapped[Reason | None]
    message: Mapped[str] = mapped_column(default="")
    excerpt: Mapped[str] = mapped_column(default="")
    """The error excerpt of the log, for a failure that no test explains."""
    test_counts: Mapped[dict[str, Any]] = mapped_column(default=dict)
    """By outcome."""
    tests_pruned_at: Mapped[float | None]
    """When retention removed the results that `test_counts` counts."""
    seconds_left: Mapped[float | None]
    """How long the rest of a comparison would take, as its runner last said."""
    reused_id: Mapped[int | None] = mapped_column(ForeignKey("jobs.id"))
    """The job of an earlier build that holds this one's log, tests and artifacts."""
    unserved_since: Mapped[float | None]
    told_unserved: Mapped[bool] = mapped_column(default=False)
    queued_at: Mapped[float | None]
    """When it last entered the queue."""
    queue: Mapped[str | None]
    party: Mapped[int] = mapped_column(default=0)
    """Who takes turns in the queue: its pull request's id, or 0 for the default branch."""
    turn: Mapped[int] = mapped_column(default=0)
    started_at: Mapped[float | None]
    finished_at: Mapped[float | None]

    build: Mapped[Build] = relationship(back_populates="jobs")
    attempts: Mapped[list["Attempt"]] = relationship(back_populates="job", order_by="Attempt.id")
    reused: Mapped["Job | None"] = relationship(remote_side="Job.id")

    def skip(self, reason: Reason, message: str) -> None:
        """Before its build starts."""
        self.status, self.reason, self.message = "skipped", reason, message

    @property
    def has_failed_its_build(self) -> bool:
        return self.status in ("failed", "error") and not self.allow_failure

    @property
    def gpus(self) -> int:
        """How many it must have."""
        return self.work.get("gpus") or 0

    @property
    def pythons(self) -> set[str]:
        """The capabilities of the versions that the runner itself must have."""
        own = (each for each in self.work.get("suites", [self.work]) if not each.get("image"))
        return {PYTHON + each["venv"] for each in own if isinstance(each.get("venv"), str)}

    @property
    def executed(self) -> "Job":
        """The job that really ran."""
        return self.reused or self

    @property
    def is_comparison(self) -> bool:
        return self.work.get("kind") == "benchmarks"

    @property
    def is_confirmation(self) -> bool:
        """A bisection's last step, which alone is profiled: the commit that it found against its parent."""
        return self.base_commit is not None and bool(self.work["profile"])

    @property
    def has_lost_tests(self) -> bool:
        return bool(self.test_counts and self.executed.tests_pruned_at)

    @property
    def last_attempt(self) -> "Attempt | None":
        return self.executed.attempts[-1] if self.executed.attempts else None

    @property
    def prerequisites(self) -> list["Job"]:
        """All that it needs, directly or not, each after what it needs itself."""
        if not self.needs:
            return []
        by_name = {other.name: other for other in self.build.jobs}
        found: dict[str, Job] = {}

        def visit(names: list[str]) -> None:
            for name in names:
                if name not in found:
                    visit(by_name[name].needs)
                    found[name] = by_name[name]

        visit(self.needs)
        return list(found.values())

    @property
    def needed_capabilities(self) -> set[str]:
        return {
            IMAGES if environment.get("image") else OFFLINE
            for environment in self.work.get("suites", [self.work])
            if environment.get("image") or not environment.get("network", True)
        }


class Attempt(Table):
    __tablename__ = "attempts"
    __table_args__ = (
        Index(None, "status", "runner_id"),
        Index(None, "queue", "id"),
        Index(None, "runner_id", "id"),
        partial_index("ix_attempts_with_log", "finished_at", "log_pruned_at IS NULL"),
        partial_index("ix_attempts_with_artifacts", "finished_at", "artifacts_blob IS NOT NULL"),
    )

    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id"), index=True)
    runner_id: Mapped[int] = mapped_column(ForeignKey("runners.id"))
    claim_id: Mapped[str]
    queue: Mapped[str | None]
    hardware: Mapped[dict[str, Any]]
    packages: Mapped[dict[str, Any]] = mapped_column(default=dict, deferred=True)
    """As in its result."""
    status: Mapped[AttemptStatus]
    was_lost: Mapped[bool] = mapped_column(default=False)
    """Its runner fell silent, or gave it up."""
    lease_until: Mapped[float]
    outage_seconds: Mapped[float] = mapped_column(default=0)
    """For how long the service was away during it."""
    log_size: Mapped[int] = mapped_column(BigInteger, default=0)
    log_lines: Mapped[int] = mapped_column(default=0)
    """How many line feeds the log holds."""
    log_pruned_at: Mapped[float | None]
    """When retention removed its log."""
    artifacts_pruned_at: Mapped[float | None]
    artifacts_blob: Mapped[str | None]
    started_at: Mapped[float]
    finished_at: Mapped[float | None]

    job: Mapped[Job] = relationship(back_populates="attempts")
    runner: Mapped[Runner] = relationship()

    def seconds(self, now: float) -> float:
        """Those that count against a timeout."""
        return max(0, (self.finished_at or now) - self.started_at - self.outage_seconds)


class LogChunk(Table):
    __tablename__ = "log_chunks"
    __table_args__ = (UniqueConstraint("attempt_id", "start"), Index(None, "attempt_id", "first_line"))

    attempt_id: Mapped[int] = mapped_column(ForeignKey("attempts.id"))
    start: Mapped[int] = mapped_column(BigInteger)
    size: Mapped[int]
    first_line: Mapped[int] = mapped_column(default=0)
    """How many line feeds come before it."""
    blob: Mapped[str]
