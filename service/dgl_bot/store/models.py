"""The tables. Times are seconds since the epoch; `repo` is a repository's name in lower case."""

from typing import Any, ClassVar, Literal

from sqlalchemy import JSON, BigInteger, Double, ForeignKey, Index, MetaData, Text, UniqueConstraint
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

from dgl_runner.protocol import Outcome, Side, Verdict

BuildKind = Literal["ci", "regression"]
BuildStatus = Literal["queued", "running", "succeeded", "failed", "overrun", "cancelled", "error"]
JobStatus = Literal["waiting", "queued", "running", "succeeded", "failed", "skipped", "cancelled", "error"]
Reason = Literal[
    "superseded",
    "timeout",
    "command",
    "closed",
    "slower",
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
]
AttemptStatus = Literal["running", "reported", "stopped", "lost"]
Mark = Literal["new", "fails_on_base", "flaky"]
Role = Literal["runner", "read", "admin"]

UNFINISHED = ("waiting", "queued", "running")
BASE_SUFFIX = " (base)"
"""Ends the name of the job that runs a suite of tests on the base."""


class Table(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "pk": "pk_%(table_name)s",
        }
    )
    type_annotation_map: ClassVar[dict[Any, Any]] = {
        str: Text,
        float: Double,
        Literal: Text,
        dict[str, Any]: JSON,
        list[str]: JSON,
    }

    id: Mapped[int] = mapped_column(primary_key=True, sort_order=-1)


class SigningKey(Table):
    __tablename__ = "signing_keys"

    secret: Mapped[str]


class Token(Table):
    __tablename__ = "tokens"

    name: Mapped[str]
    role: Mapped[Role]
    digest: Mapped[str] = mapped_column(unique=True)
    labels: Mapped[list[str]]
    """Empty: any."""
    repos: Mapped[list[str]]
    """Empty: all."""
    untrusted: Mapped[bool]
    created_at: Mapped[float]

    def covers(self, repo: str) -> bool:
        return not self.repos or repo in self.repos


class Runner(Table):
    __tablename__ = "runners"
    __table_args__ = (UniqueConstraint("token_id", "name"),)

    token_id: Mapped[int] = mapped_column(ForeignKey("tokens.id"))
    name: Mapped[str]
    labels: Mapped[list[str]]
    hardware: Mapped[dict[str, Any]]
    seen_at: Mapped[float]

    token: Mapped[Token] = relationship(lazy="joined")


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
    last_build_number: Mapped[int] = mapped_column(default=0)


class Pull(Table):
    """A pull request as the bot last saw it."""

    __tablename__ = "pulls"
    __table_args__ = (UniqueConstraint("repo", "number"),)

    repo: Mapped[str]
    number: Mapped[int]
    title: Mapped[str]
    url: Mapped[str | None]
    is_open: Mapped[bool]
    is_draft: Mapped[bool]
    head_sha: Mapped[str]
    base_ref: Mapped[str]
    head_seen_at: Mapped[float]
    approved_sha: Mapped[str | None]
    """The last untrusted head that a command approved."""
    ci_due: Mapped[bool]
    """No CI build has been started since the head or the base last changed."""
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
    __table_args__ = (UniqueConstraint("pull_id", "number"), Index(None, "repo", "sha"))

    repo: Mapped[str]
    pull_id: Mapped[int | None] = mapped_column(ForeignKey("pulls.id"))
    """None for a build of the default branch."""
    number: Mapped[int]
    kind: Mapped[BuildKind]
    status: Mapped[BuildStatus] = mapped_column(index=True)
    reason: Mapped[Reason | None]
    message: Mapped[str] = mapped_column(default="")
    """Why it ended as it did, in plain text."""
    failed_stage: Mapped[str | None]
    slower_count: Mapped[int] = mapped_column(default=0)
    sha: Mapped[str]
    tested_sha: Mapped[str | None]
    """`sha`, or its merge into `base_sha`."""
    base_ref: Mapped[str]
    base_sha: Mapped[str | None]
    origin: Mapped[str]
    trusted: Mapped[bool]
    requested_by: Mapped[str | None]
    instance: Mapped[str | None]
    command: Mapped[str] = mapped_column(default="ci")
    """A newer build of the pull request with the same command overruns this one."""
    suites_left_out: Mapped[list[str]] = mapped_column(default=list)
    must_not_regress: Mapped[list[str]] = mapped_column(default=list)
    """The suites with `fail_on_regression`."""
    timeout: Mapped[float | None]
    fail_fast: Mapped[bool] = mapped_column(default=False)
    superseded_by: Mapped[int | None]
    """A build number."""
    created_at: Mapped[float]
    started_at: Mapped[float | None]
    finished_at: Mapped[float | None]

    pull: Mapped[Pull | None] = relationship(lazy="joined")
    jobs: Mapped[list["Job"]] = relationship(back_populates="build", order_by="Job.id")


class Job(Table):
    """A stage of one build, with its place in the queue and its result."""

    __tablename__ = "jobs"
    __table_args__ = (Index(None, "status", "id"),)

    build_id: Mapped[int] = mapped_column(ForeignKey("builds.id"), index=True)
    name: Mapped[str]
    needs: Mapped[list[str]] = mapped_column(default=list)
    labels: Mapped[list[str]]
    optional: Mapped[bool] = mapped_column(default=False)
    side: Mapped[Side] = mapped_column(default="head")
    """A job on the base only informs: its failure is not the build's."""
    commit: Mapped[str]
    tree: Mapped[str] = mapped_column(index=True)
    timeout: Mapped[float]
    work: Mapped[dict[str, Any]]
    status: Mapped[JobStatus]
    reason: Mapped[Reason | None]
    message: Mapped[str] = mapped_column(default="")
    excerpt: Mapped[str] = mapped_column(default="")
    """The telling lines of the log, for a failure that no test explains."""
    test_counts: Mapped[dict[str, Any]] = mapped_column(default=dict)
    """By outcome."""
    reused_id: Mapped[int | None] = mapped_column(ForeignKey("jobs.id"))
    """The job of an earlier build that holds this one's log, tests and artifacts."""
    unserved_since: Mapped[float | None]
    told_unserved: Mapped[bool] = mapped_column(default=False)
    started_at: Mapped[float | None]
    finished_at: Mapped[float | None]

    build: Mapped[Build] = relationship(back_populates="jobs")
    attempts: Mapped[list["Attempt"]] = relationship(back_populates="job", order_by="Attempt.id")
    reused: Mapped["Job | None"] = relationship(remote_side="Job.id")

    @property
    def executed(self) -> "Job":
        """The job that really ran."""
        return self.reused or self

    @property
    def last_attempt(self) -> "Attempt | None":
        return self.executed.attempts[-1] if self.executed.attempts else None


class Attempt(Table):
    __tablename__ = "attempts"
    __table_args__ = (Index(None, "status", "runner_id"),)

    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id"), index=True)
    runner_id: Mapped[int] = mapped_column(ForeignKey("runners.id"))
    claim_id: Mapped[str]
    hardware: Mapped[dict[str, Any]]
    status: Mapped[AttemptStatus]
    lease_until: Mapped[float]
    log_size: Mapped[int] = mapped_column(BigInteger, default=0)
    artifacts_blob: Mapped[str | None]
    started_at: Mapped[float]
    finished_at: Mapped[float | None]

    job: Mapped[Job] = relationship(back_populates="attempts")
    runner: Mapped[Runner] = relationship()


class LogChunk(Table):
    __tablename__ = "log_chunks"
    __table_args__ = (UniqueConstraint("attempt_id", "start"),)

    attempt_id: Mapped[int] = mapped_column(ForeignKey("attempts.id"))
    start: Mapped[int] = mapped_column(BigInteger)
    size: Mapped[int]
    blob: Mapped[str]


class CaseRecord(Table):
    """One test's outcome in one job."""

    __tablename__ = "test_results"

    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id"), index=True)
    identity: Mapped[int] = mapped_column(BigInteger)
    """Equal for the same test in the same stage on the same labels, across a repository's builds."""
    classname: Mapped[str]
    name: Mapped[str]
    outcome: Mapped[Outcome]
    seconds: Mapped[float | None]
    message: Mapped[str]
    mark: Mapped[Mark | None]

    job: Mapped[Job] = relationship()


class Flake(Table):
    """A test was seen both to pass and to fail on one tree."""

    __tablename__ = "flakes"
    __table_args__ = (Index(None, "identity", "seen_at"),)

    identity: Mapped[int] = mapped_column(BigInteger)
    pull_id: Mapped[int | None] = mapped_column(ForeignKey("pulls.id"))
    """Set if an untrusted build had a part in it, and then it counts only in that pull request."""
    seen_at: Mapped[float]


class BenchmarkRecord(Table):
    __tablename__ = "benchmark_results"

    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id"), index=True)
    suite: Mapped[str]
    name: Mapped[str]
    verdict: Mapped[Verdict]
    ratio: Mapped[float | None]
    low: Mapped[float | None]
    high: Mapped[float | None]
    base: Mapped[float | None]
    head: Mapped[float | None]
    unit: Mapped[str]
    message: Mapped[str]

    samples: Mapped[list["SampleRecord"]] = relationship(order_by="SampleRecord.id")


class SampleRecord(Table):
    """What one pair of processes measured."""

    __tablename__ = "benchmark_samples"

    benchmark_id: Mapped[int] = mapped_column(ForeignKey("benchmark_results.id"), index=True)
    base: Mapped[list[float]] = mapped_column(JSON)
    head: Mapped[list[float]] = mapped_column(JSON)


class Message(Table):
    """A row of the inbox or the outbox. Those of one lane are handled one at a time, in order."""

    __abstract__ = True

    repo: Mapped[str]
    lane: Mapped[str]
    kind: Mapped[str]
    payload: Mapped[dict[str, Any]]
    state: Mapped[Literal["pending", "done", "failed"]] = mapped_column(default="pending")
    in_hand: Mapped[bool] = mapped_column(default=False)
    tries: Mapped[int] = mapped_column(default=0)
    not_before: Mapped[float] = mapped_column(default=0)
    error: Mapped[str | None]
    created_at: Mapped[float]


class Delivery(Message):
    __tablename__ = "inbox"
    __table_args__ = (
        UniqueConstraint("repo", "key"),
        Index(None, "state", "id"),
        Index(None, "lane", "state"),
    )

    key: Mapped[str]


class Announcement(Message):
    __tablename__ = "outbox"
    __table_args__ = (Index(None, "state", "id"), Index(None, "lane", "state"))

    marker: Mapped[str | None] = mapped_column(index=True)
    comment_id: Mapped[int | None] = mapped_column(BigInteger)


class LocalPull(Table):
    __tablename__ = "local_pulls"
    __table_args__ = (UniqueConstraint("repo", "number"),)

    repo: Mapped[str]
    number: Mapped[int]
    title: Mapped[str]
    author: Mapped[str]
    head: Mapped[str]
    base: Mapped[str]
    created_at: Mapped[float]


class LocalComment(Table):
    __tablename__ = "local_comments"
    __table_args__ = (Index(None, "repo", "number"),)

    repo: Mapped[str]
    number: Mapped[int]
    author: Mapped[str]
    body: Mapped[str]
    created_at: Mapped[float]
