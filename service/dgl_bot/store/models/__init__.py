"""The tables. Times are seconds since the epoch; `repo` is a repository's name in lower case."""

from dgl_bot.store.kinds import BuildKind
from dgl_bot.store.models.acceptances import Acceptance
from dgl_bot.store.models.access import Role, Runner, SignIn, SigningKey, Token
from dgl_bot.store.models.benchmarks import BenchmarkRecord, InterimVerdict, SampleRecord
from dgl_bot.store.models.builds import (
    BASE_SUFFIX,
    MAX_ATTEMPTS,
    NOT_CALLED_FOR,
    UNFINISHED,
    Attempt,
    AttemptStatus,
    Build,
    BuildEvent,
    BuildStatus,
    HandledCommand,
    Job,
    JobStatus,
    LogChunk,
    Pull,
    Reason,
    Repository,
)
from dgl_bot.store.models.cases import CaseRecord, Flake, Mark
from dgl_bot.store.models.history import (
    Bisection,
    Cause,
    DroppedCommit,
    HistoryRun,
    Issue,
    Point,
    ReportedStep,
    Series,
)
from dgl_bot.store.models.local import LocalComment, LocalPull
from dgl_bot.store.models.machines import Ending, Machine, Site
from dgl_bot.store.models.messages import Announcement, Delivery, Message
from dgl_bot.store.models.replicas import Pin, Replica
from dgl_bot.store.models.table import Table

__all__ = [
    "BASE_SUFFIX",
    "MAX_ATTEMPTS",
    "NOT_CALLED_FOR",
    "UNFINISHED",
    "Acceptance",
    "Announcement",
    "Attempt",
    "AttemptStatus",
    "BenchmarkRecord",
    "Bisection",
    "Build",
    "BuildEvent",
    "BuildKind",
    "BuildStatus",
    "CaseRecord",
    "Cause",
    "Delivery",
    "DroppedCommit",
    "Ending",
    "Flake",
    "HandledCommand",
    "HistoryRun",
    "InterimVerdict",
    "Issue",
    "Job",
    "JobStatus",
    "LocalComment",
    "LocalPull",
    "LogChunk",
    "Machine",
    "Mark",
    "Message",
    "Pin",
    "Point",
    "Pull",
    "Reason",
    "Replica",
    "ReportedStep",
    "Repository",
    "Role",
    "Runner",
    "SampleRecord",
    "Series",
    "SignIn",
    "SigningKey",
    "Site",
    "Table",
    "Token",
]
