"""What a runner and the service say to each other. Only the runner ever calls.

With the runner's token:

    POST {ROOT}/hello                          Hello -> Welcome
    POST {ROOT}/claim                          Claim -> Assignment, or 204 when `wait` passes without a job
    POST {ROOT}/status                         Status -> 204

With the token of an `Assignment`, below `{ROOT}/attempts/{attempt_id}`:

    POST heartbeat                             Heartbeat -> 204 after `wait`; renews the lease
    POST log?offset=N                          one zstd frame -> LogReceipt
    PUT  artifacts                             a .tar.gz -> 204
    GET  artifacts/{id}                        the .tar.gz of a stage that this one needs
    POST interim                               Interim, in lines -> 204; sending it again is harmless
    POST result                                Result, in lines -> 204; sending it again is harmless
    GET  source.tar.gz?commit=SHA              the files of a commit of the `Source`, for a runner without git
    POST source.pack                           the ids that the runner has, a line each -> `ID REF` lines, an
                                               empty one, and a git pack of all that it lacks. Before the
                                               empty line, `#` starts a sign of life and `!` a failure

Every attempt route answers 410 once the attempt is over (cancelled, overrun, or its lease lapsed), and a
waiting heartbeat answers so at once: the runner then ends the job's processes and sends nothing more.
`result_lines` describes the lines. A refusal has the body `{"error": {"code": ..., "message": ...}}`.
Both sides ignore fields that they do not know, so a field with a default can be added without a new
`VERSION`. A field that a runner must not ignore belongs to a capability, and is set only for a runner whose
`Hello` states it. Times are in seconds.
"""

from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from dgl_runner.suite_kinds import SUITE_KINDS, SuiteKind
from dgl_runner.text import MAX_NAME_CHARS

VERSION = 2
ROOT = "/api/v1/runner"

MAX_WAIT = 60
MAX_LOG_CHUNK_BYTES = 4 * 2**20
MAX_LOG_BYTES = 2**30
MAX_ARTIFACT_BYTES = 2 * 2**30
MAX_RESULT_BYTES = 128 * 2**20
MAX_TESTS = 200_000
MAX_BENCHMARKS = 20_000
MAX_PATH = 50
MAX_FLAME_FRAMES = 300
MAX_SHARDS = 64
MAX_SLOTS = 256
MAX_GPUS = 64
MAX_PACKAGES = 5000
MAX_MESSAGE_CHARS = 4000
DEFAULT_THRESHOLD = 0.02
LABEL_PATTERN = r"^[a-z0-9][a-z0-9._-]{0,63}$"
HARDWARE_LABELS = ("cpu", "gpu", "win64")
PREFIX = "[dgl-runner] "
"""Starts each line that the runner itself writes into a job's log."""

IMAGES = "images"
"""The capability to honour `image`, `shm_size`, `user` and, with an image, `network`."""
OFFLINE = "offline"
"""The capability to honour `network` without an image."""
PYTHON = "Python "
"""With a version after it, the capability to make such a `venv` without an image."""

# The undecodable bytes of a file's name, which JSON cannot carry, become `?`.
_Encodable = BeforeValidator(
    lambda text: text.encode(errors="replace").decode() if isinstance(text, str) else text
)
Name = Annotated[str, Field(max_length=MAX_NAME_CHARS), _Encodable]
Message = Annotated[str, Field(max_length=MAX_MESSAGE_CHARS), _Encodable]
Label = Annotated[str, Field(pattern=LABEL_PATTERN)]
Wait = Annotated[float, Field(ge=0, le=MAX_WAIT)]
Side = Literal["base", "head"]
Outcome = Literal["passed", "failed", "error", "skipped"]
Verdict = Literal[
    "slower",
    "faster",
    "unchanged",
    "inconclusive",
    "not_compared",
    "broken",
    "new",
    "removed",
    "skipped",
    "failed",
    "unreached",
]
COMPARED: tuple[Verdict, ...] = ("slower", "faster", "unchanged", "inconclusive")
PEAK_MEMORY = ":peak_memory"
"""Ends the name of a benchmark's row for memory."""
ALL_SKIPPED = "It is skipped, like all the others:"
"""Where a whole run has only `skipped` rows, they become `not_compared`, with this before their messages."""


class _Wire(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, validate_assignment=True)


class Hardware(_Wire):
    os: Name
    cpu: Name
    cores: int = Field(ge=0, lt=2**31)
    memory_bytes: int = Field(ge=0, lt=2**63)
    gpus: list[Name] = Field(default=[], max_length=MAX_GPUS)
    gpu_driver: Name | None = None


class Hello(_Wire):
    protocol: int
    name: str = Field(min_length=1, max_length=200)
    """The same after a restart, and different for each runner that shares a token."""
    labels: list[Label] = Field(default=[], max_length=64)
    """Empty: those of the token, or if it has none, `detected`."""
    hardware: Hardware
    detected: list[Label] = Field(max_length=64)
    """The `HARDWARE_LABELS` that fit this machine. It does not take the others from its token."""
    capabilities: list[Name] = Field(default=[], max_length=64)
    sandbox: Name | None = None
    """What keeps every job from the runner's files and from other jobs. Any name admits untrusted jobs."""
    slots: int = Field(default=1, ge=1, le=MAX_SLOTS)


class Welcome(_Wire):
    runner_id: int
    labels: list[str]


class Claim(_Wire):
    runner_id: int = Field(ge=0, lt=2**31)
    claim_id: str = Field(min_length=1, max_length=64)
    """Random, and kept until an answer arrives: a claim whose answer was lost gets the same attempt again."""
    wait: Wait
    busy: bool = False
    """The runner has a job in progress, and so cannot take a comparison."""
    gpus_taken: bool = False
    """Its other jobs leave less than a slot's share of its GPUs."""
    gpus_held: int = Field(default=0, ge=0, le=MAX_GPUS)
    """By its other jobs."""


class Status(_Wire):
    runner_id: int = Field(ge=0, lt=2**31)
    paused: Message = ""
    """Why it takes no jobs. Until an empty one or a `Hello`, its claims get none, even one that waits."""
    leaving: bool = False
    """It stops, and is offline until it calls again."""


class Source(_Wire):
    repo: str
    origin: str
    """The forge's public URL, to be set as the checkout's `origin`."""
    commit: str
    base_commit: str | None = None
    default_branch: str | None = None
    """What `origin/HEAD` stands for in the checkout."""


class Environment(_Wire):
    """What commands run in."""

    env: list[tuple[str, str]] = []
    """Set in order; `${NAME}` in a value stands for what NAME holds by then."""
    venv: bool | str = False
    """A text is a version of Python."""
    submodules: bool | None = False
    """With None they are fetched if they can be."""
    setup: list[str] = []
    shell: str | None = None
    image: str | None = None
    shm_size: int | None = None
    """In bytes."""
    user: str | None = None
    network: bool = True


class Received(_Wire):
    """The artifacts of an earlier stage."""

    id: int
    stage: str = ""
    after: list[int] = []
    """Those that it had received itself."""


class StageWork(Environment):
    kind: Literal["stage"] = "stage"
    run: list[str]
    junit: list[str] = []
    artifacts: list[str] = []
    receives: list[Received] = []
    """Artifacts to unpack into the workspace before `setup`, in order."""
    secrets: list[str] = []
    """The names that it asks for. `Assignment.secrets` has those that it gets."""
    cache: list[str] = []
    """Folders of the workspace to keep for later jobs."""
    gpus: int | None = None
    """How many it gets. None: a slot's share."""


class BenchmarkSuite(Environment):
    name: str
    kind: str
    """Of `SUITE_KINDS`. One that a runner does not know ends the job, and not the runner."""
    path: str
    """May be empty for a `command`."""
    run: list[str] = []
    root: str | None = None
    args: list[str] = []
    imports: list[str] = []
    exclude: list[str] = []
    threshold: float = DEFAULT_THRESHOLD
    """The least change, as a fraction, that is called slower or faster."""
    thresholds: list[tuple[str, float]] = []
    """Each takes its place for the benchmarks that the item matches. The last match decides."""
    measure: list[Literal["time", "memory"]] = ["time"]
    higher_is_better: bool | list[str] = []
    """For every benchmark that reports its own value, or for those that the items match; `!item` says no."""
    budget: float | None = None
    timeout: float | None = None
    shards: int = 1
    cache: list[str] = []
    """Folders of each side's checkout to keep for later comparisons."""

    @property
    def traits(self) -> SuiteKind:
        return SUITE_KINDS[self.kind]


class BenchmarkWork(_Wire):
    kind: Literal["benchmarks"] = "benchmarks"
    suites: list[BenchmarkSuite]
    selection: list[str]
    """The items of `<tests>`: suite names, substrings or regular expressions. `["all"]` takes everything."""
    other_suites: list[str] = []
    """The pipeline's other suites, to suggest when an item matches nothing."""
    only: list[Name] | None = None
    """If given, the full names of the only benchmarks to take, of those selected."""
    profile: bool = True
    """Whether to profile the worst slowdowns."""
    broken_fails: bool = False
    """What fails on both sides is `failed`. On the default branch, the base's failure is no excuse."""
    lists_packages: bool = False
    """The result is to say what was installed."""
    affected: bool = False
    """Only what the change can reach is timed."""
    shard: int = 0
    """Which part it takes of each suite that has `shards`. Only the first has all of the suites."""
    share: float = 1.0
    """Of the run's false-alarm rate. Below 1, other parts of the run are measured elsewhere."""
    settled: list[Name] = []
    """The full names of those to which an earlier attempt gave their verdicts."""

    def on_one_machine(self) -> "BenchmarkWork":
        return self.model_copy(update={"suites": [s.model_copy(update={"shards": 1}) for s in self.suites]})

    def in_shards(self) -> list["BenchmarkWork"]:
        """Each has the suites that are spread over so many runners or more."""
        count = max(suite.shards for suite in self.suites)
        return [
            self.model_copy(
                update={
                    "suites": [s for s in self.suites if s.shards > shard],
                    "shard": shard,
                    "share": 1 / count,
                }
            )
            for shard in range(count)
        ]


class Cache(_Wire):
    """Whose cache a job may use. Within a repository, jobs with one `key` and scope share one."""

    key: str
    scopes: list[str] = Field(min_length=1)
    """It starts from the first that exists, and saves to the very first alone."""


class Assignment(_Wire):
    attempt_id: int
    token: str
    lease: float
    """The attempt is lost this long after its last heartbeat arrived."""
    title: str
    trusted: bool
    source: Source
    variables: dict[str, str]
    """Set as they are, before `env`. The runner adds `WORKSPACE` and `GIT_COMMIT`."""
    timeout: float
    build_seconds: float | None = None
    """What is left of its build's `timeout`. A comparison gives its verdicts before then."""
    work: StageWork | BenchmarkWork = Field(discriminator="kind")
    secrets: dict[str, str] = Field(default={}, repr=False)
    """Variables, set like `variables`."""
    cache: Cache | None = None
    gpu: bool = True
    """Whether it gets GPUs, on a runner that has any."""


class Heartbeat(_Wire):
    wait: Wait


class LogReceipt(_Wire):
    size: int
    """How many bytes of the log the service holds. A chunk is stored only if it starts there."""


class CaseResult(_Wire):
    """One test, with its worst outcome."""

    classname: Name
    name: Name
    outcome: Outcome
    flaky: bool = False
    """The test framework ran it again, and it both failed and passed."""
    seconds: float | None = None
    message: Message = ""


class PairSamples(_Wire):
    """What one pair of fresh processes measured."""

    base: list[float] = Field(fail_fast=True)
    head: list[float] = Field(fail_fast=True)


Names = Annotated[list[Name], Field(max_length=MAX_PATH, fail_fast=True)]
_Line = Annotated[int, Field(ge=0, lt=2**31)]


class FunctionTime(_Wire):
    """A function's part of a slowdown. Rows of release 0.1 have only the fields that lack a default."""

    function: Name
    file: Name
    """From the checkout's root if `own`. Empty for a built-in function."""
    line: _Line
    own: bool
    """It is the project's."""
    base: float
    """The seconds that it takes of one call of the benchmark, with what it calls, less the other entries'."""
    head: float
    last_line: _Line = 0
    changed: bool = False
    """The diff touches it."""
    uses: Name = ""
    """A name that it reads and that the diff touches, such as a constant, if it is not itself changed."""
    share: float | None = Field(default=None, ge=0, le=1)
    """Of the measured slowdown. 0 for a changed function that ran, and may have made others slow."""
    path: Names = []
    """The project's calls from the benchmark down to it, itself included."""
    below: Names = []
    """The calls below it in which most of its growth lies."""
    base_calls: float | None = None
    """In one call of the benchmark. None where it was only sampled."""
    head_calls: float | None = None


class FlameFrame(_Wire):
    """A function on one call path. Those that it calls follow it, one level deeper."""

    function: Name
    depth: int = Field(ge=0, lt=MAX_FLAME_FRAMES)
    base: float = Field(ge=0)
    """Seconds in one call of the benchmark, with what it calls."""
    head: float = Field(ge=0)
    changed: bool = False


class BenchmarkResult(_Wire):
    suite: Name
    name: Name
    """In full: `suite.module.Class.function[params]`."""
    verdict: Verdict
    ratio: float | None = None
    """Head over base; `low` and `high` bound it."""
    low: float | None = None
    high: float | None = None
    base: float | None = None
    head: float | None = None
    unit: Name = "seconds"
    higher_is_better: bool = False
    message: Message = ""
    samples: list[PairSamples] = Field(default=[], fail_fast=True)
    results_changed: bool = False
    """Each side gave one digest of its output throughout, and the two differ."""
    profile: list[FunctionTime] = Field(default=[], max_length=50)
    """Why it is slower. The likeliest cause comes first."""
    flame: list[FlameFrame] = Field(default=[], max_length=MAX_FLAME_FRAMES, fail_fast=True)
    chosen: Message = ""
    """With `affected`: how the change can reach it."""


class Interim(_Wire):
    """What a comparison has found since it last said so. It stands if the attempt gives no result."""

    pending: list[tuple[Name, Name]] = Field(default=[], max_length=MAX_BENCHMARKS, fail_fast=True)
    """The suite and the full name of each benchmark that it has set out to measure. A suite that
    is yet to be listed stands there under its own name."""
    listed: list[Name] = Field(default=[], max_length=MAX_BENCHMARKS, fail_fast=True)
    """The suites whose benchmarks are now among the `pending`."""
    benchmarks: list[BenchmarkResult] = Field(default=[], max_length=MAX_BENCHMARKS, fail_fast=True)
    seconds_left: float | None = Field(default=None, ge=0, le=1e9)


class Result(_Wire):
    outcome: Literal["succeeded", "failed", "timeout", "error", "abandoned"]
    """`failed` and `timeout` are the code's fault, and `error` is not. `abandoned` asks for another try."""
    message: Message = ""
    """Plain text that says why, for any outcome but `succeeded`."""
    tests: list[CaseResult] = Field(default=[], max_length=MAX_TESTS, fail_fast=True)
    benchmarks: list[BenchmarkResult] = Field(default=[], max_length=MAX_BENCHMARKS, fail_fast=True)
    hardware: Hardware | None = None
    """What this job had of the runner's."""
    packages: dict[Name, Name] = Field(default={}, max_length=MAX_PACKAGES)
    """The version of each that the head had, by `SUITE PACKAGE`."""
