"""A repository's `.dgl-bot.yml`."""

import graphlib
import re
import shlex
import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import PurePosixPath, PureWindowsPath
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from dgl_bot.config import reader
from dgl_bot.config.fields import (
    AnyCase,
    Duration,
    Env,
    Labels,
    OneOrMany,
    Section,
    Texts,
    at_most,
    did_you_mean,
    problem,
)
from dgl_bot.config.history import History
from dgl_bot.config.path_filter import MAX_PATTERN_CHARS, MAX_PATTERNS, Patterns, path_filter
from dgl_bot.config.secrets import MAX_SECRETS, SecretName
from dgl_runner.protocol import MAX_SHARDS, BenchmarkSuite, BenchmarkWork, StageWork
from dgl_runner.suite_kinds import SUITE_KINDS
from dgl_runner.text import parse_size

FILE_NAME = ".dgl-bot.yml"
MAX_STAGES = 200
MAX_SUITES = 100
MAX_CACHED_FOLDERS = 20
MAX_ARGS_CHARS = 10_000


def _stage_name(given: str) -> str:
    name = " ".join(unicodedata.normalize("NFC", given).split())  # macOS may store é as two characters
    if not 0 < len(name) <= 100 or not name.replace("\u200d", "").isprintable():  # emoji have joiners
        raise ValueError("a stage's name is 1 to 100 printable characters")
    return name


def _suite_name(given: str) -> str:
    name = unicodedata.normalize("NFC", given)
    if not re.fullmatch(r"\w[\w-]{0,63}", name) or name.lower() == "all":
        raise ValueError("a suite's name is up to 64 letters, digits, dashes and underscores, and not `all`")
    return name


def _inside_checkout(path: str) -> str:
    portable = path.replace("\\", "/")
    if not path or PureWindowsPath(path).anchor or ".." in PurePosixPath(portable).parts:
        raise ValueError("expected a path from the repository's root, without `..`")
    return portable


def _fraction(given: Any) -> float:
    text = str(given).strip()
    try:
        value = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        value = 0
    if not 0 < value < 1:
        raise ValueError("expected a share between 0 and 100%, such as 5% or 0.05")
    return value


def _flag_or_items(given: Any) -> bool | list[str]:
    with suppress(ValidationError):
        return TypeAdapter(bool).validate_python(given)
    items = [given] if isinstance(given, str) else given
    if not isinstance(items, list) or not all(isinstance(item, str) and item.lstrip("!") for item in items):
        raise ValueError("expected true, false, or a list of benchmarks such as [accuracy, '!error_rate']")
    return items


def _image(given: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._/:@-]{0,511}", given.strip()):
        raise ValueError("expected an image such as python:3.12 or registry.example.org/lab/ci:1")
    return given.strip()


def _user(given: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,63}(:\w[\w.-]{0,63})?", given.strip(), re.ASCII):
        raise ValueError("expected a user of the image, such as root, 1000 or 1000:1000")
    return given.strip()


def _shm_size(given: Any) -> int:
    if not 2**20 <= (size := parse_size(str(given))) <= 2**40:
        raise ValueError("expected a size between 1MB and 1TB")
    return size


def _cached_folder(path: str) -> str:
    parts = PurePosixPath(path).parts
    if not parts or parts[0].lower() == ".git" or re.search(r"[*?]", path):
        raise ValueError("expected one folder by its name, which is neither the root nor `.git`")
    return "/".join(parts)


def _words(given: Any) -> Any:
    if isinstance(given, str) and len(given) > MAX_ARGS_CHARS:
        raise ValueError(f"it has {len(given):,} characters; the limit is {MAX_ARGS_CHARS:,}")
    return shlex.split(given) if isinstance(given, str) else given


if TYPE_CHECKING:
    _SuiteKind = str
else:
    _SuiteKind = Literal["tests", *SUITE_KINDS]

_StageName = Annotated[str, AfterValidator(_stage_name)]
_SuiteName = Annotated[str, AfterValidator(_suite_name)]
_Path = Annotated[str, AfterValidator(_inside_checkout)]
_Paths = Annotated[list[_Path], OneOrMany]
_Words = Annotated[list[str], BeforeValidator(_words)]


class _Runnable(Section):
    """The keys that stages and suites share."""

    run: Texts = Field(default=[])
    """Commands, one shell each, stopping at a failure."""
    junit: _Paths = Field(default=[])
    """JUnit files, folders or globs to read the tests from."""
    setup: Texts = Field(default=[])
    """Commands that run first."""
    env: Env = Field(default={})
    """Variables. `${NAME}` expands."""
    venv: bool = False
    """Gives it a new virtual environment, first on PATH."""
    shell: str | None = None
    """What runs each command. Default: `sh -e`, or `cmd` on Windows."""
    timeout: Duration | None = None
    """Past it, the stage fails. In a benchmark suite, it limits each step of one benchmark."""
    runs_on: Labels = Field(default=[])
    """The labels that a runner must all have."""
    image: Annotated[str, AfterValidator(_image)] | None = None
    """A Docker image to run in."""
    shm_size: Annotated[int, BeforeValidator(_shm_size)] | None = None
    """The size of the container's /dev/shm, such as 4GB."""
    user: Annotated[str, AfterValidator(_user)] | None = None
    """The container's user, such as root. Default: the runner's."""
    network: bool = True
    """With false, it runs without a network."""
    cache: Annotated[list[Annotated[_Path, AfterValidator(_cached_folder)]], OneOrMany] = Field(
        default=[], max_length=MAX_CACHED_FOLDERS
    )
    """Folders of the workspace to keep for later builds."""

    @model_validator(mode="after")
    def _keys_fit_image(self) -> Self:
        for key in ("shm_size", "user"):
            if getattr(self, key) and not self.image:
                raise problem("this key needs `image`", key)
        return self


class Stage(_Runnable):
    name: _StageName
    """The stage's name in reports and statuses."""
    run: Texts = Field(min_length=1)
    """Commands, one shell each, stopping at a failure."""
    runs_on: Labels = Field(default=["cpu"], min_length=1)
    """The labels that a runner must all have."""
    needs: Annotated[list[_StageName], OneOrMany] = Field(default=[])
    """Stages that must pass first."""
    optional: bool = False
    """Skips the stage if no runner offers its labels."""
    paths: Patterns = Field(default=[])
    """Runs the stage only if the pull request changes a matching file."""
    artifacts: _Paths = Field(default=[])
    """Files, folders or globs to keep, and to hand to the stages that need this one."""
    secrets: Annotated[list[SecretName], OneOrMany] = Field(default=[], max_length=MAX_SECRETS)
    """Secrets of the service's settings, to be set as variables."""

    def cares_about(self, changed: list[str]) -> bool:
        if not self.paths or FILE_NAME in changed:
            return True
        return any(path_filter(self.paths).match_files(changed))


class Suite(_Runnable):
    kind: Annotated[_SuiteKind, AnyCase]
    """`tests` runs on both sides. The other kinds are benchmarks, measured in pairs."""
    path: _Path = ""
    """The folder or file of benchmarks."""
    root: _Path | None = None
    """What both sides take from the head."""
    args: _Words = Field(default=[])
    """More arguments for pytest."""
    imports: Texts = Field(default=[])
    """Packages that each side must import from its own checkout or virtual environment."""
    exclude: Texts = Field(default=[])
    """Benchmarks to leave out."""
    threshold: Annotated[float, BeforeValidator(_fraction)] = 0.02
    """The least change that counts, as 5% or 0.05."""
    higher_is_better: Annotated[bool | list[str], PlainValidator(_flag_or_items)] = Field(default=[])
    """True, false, or the benchmarks whose value should be high."""
    budget: Duration | None = None
    """A time after which the verdicts reached so far are given."""
    shards: int = Field(default=1, ge=1, le=MAX_SHARDS)
    """Spreads the suite over at most so many runners at once."""
    fail_on_regression: bool = False
    """A slowdown fails the commit status."""
    history: History | None = None
    """Also measures the default branch."""

    @model_validator(mode="after")
    def _keys_fit_kind(self) -> Self:
        for_benchmarks = Suite.model_fields.keys() - _Runnable.model_fields.keys() - {"kind"}
        if kind := SUITE_KINDS.get(self.kind):
            of_some_kinds = {key for each in SUITE_KINDS.values() for key in each.keys}
            required, foreign = kind.required, {"junit"} | of_some_kinds - {*kind.keys}
        else:
            required, foreign = "run", for_benchmarks
        if not getattr(self, required):
            raise problem(f"a suite of kind `{self.kind}` needs this key", required)
        if misplaced := sorted(foreign & self.model_fields_set):
            raise problem(f"a suite of kind `{self.kind}` does not take this key", misplaced[0])
        return self


class Pipeline(Section):
    timeout: Duration = 2 * 3600
    """For a whole build, without its time in the queue."""
    checkout: Annotated[Literal["merge", "head"], AnyCase] = "merge"
    """CI tests the pull request merged into its target, or its head as it is."""
    fail_fast: bool = False
    """The first failure stops the other stages."""
    env: Env = Field(default={})
    """Variables for every stage and suite."""
    stages: Annotated[list[Stage], Field(max_length=MAX_STAGES), at_most(MAX_STAGES, "stages")] = Field(
        default=[]
    )
    """What CI runs."""
    suites: Annotated[
        dict[_SuiteName, Suite], Field(max_length=MAX_SUITES), at_most(MAX_SUITES, "suites")
    ] = Field(default={})
    """What `run` chooses from, by name."""

    @model_validator(mode="after")
    def _names_and_needs(self) -> Self:
        if not self.stages and not self.suites:
            raise problem("the file has neither `stages` nor `suites`")
        if len({name.lower() for name in self.suites}) < len(self.suites):
            raise problem("two suites have names that differ only in letter case", "suites")
        names = [stage.name.lower() for stage in self.stages]
        for index, stage in enumerate(self.stages):
            if names.index(stage.name.lower()) != index:
                raise problem(f"there is already a stage `{stage.name}`", "stages", index, "name")
            for need in stage.needs:
                if need.lower() not in names:
                    advice = did_you_mean(need, [other.name for other in self.stages])
                    raise problem(f"there is no stage `{need}`; {advice}", "stages", index, "needs")
        try:
            graphlib.TopologicalSorter({stage.name: self.needs(stage) for stage in self.stages}).prepare()
        except graphlib.CycleError as error:
            raise problem(f"stages need each other: {' -> '.join(error.args[1])}", "stages") from None
        return self

    @model_validator(mode="after")
    def _patterns_compile(self) -> Self:
        """Here and not in each stage, since aliases can give all stages the longest list that fits."""
        patterns = [pattern for stage in self.stages for pattern in stage.paths]
        if len(patterns) > MAX_PATTERNS or sum(map(len, patterns)) > MAX_PATTERN_CHARS:
            limit = f"{MAX_PATTERNS:,} patterns and {MAX_PATTERN_CHARS:,} characters"
            raise problem(f"the `paths` of all stages together are over the limit of {limit}", "stages")
        for index, stage in enumerate(self.stages):
            try:
                if stage.paths:
                    path_filter(stage.paths)
            except ValueError as error:
                raise problem(str(error), "stages", index, "paths") from None
        return self

    def needs(self, stage: Stage) -> list[str]:
        """The stages that this one needs, spelled as they spell themselves."""
        needed = {name.lower() for name in stage.needs}
        return [other.name for other in self.stages if other.name.lower() in needed]

    def stages_for(self, changed: list[str]) -> set[str]:
        """The stages that a change calls for, and those whose artifacts any of them receives."""
        by_name = {stage.name: stage for stage in self.stages}
        needs = {stage.name: self.needs(stage) for stage in self.stages}
        wanted: set[str] = set()
        upstream: set[str] = set()
        for name in reversed(list(graphlib.TopologicalSorter(needs).static_order())):
            if by_name[name].cares_about(changed) or (name in upstream and by_name[name].artifacts):
                wanted.add(name)
            if name in wanted | upstream:
                upstream.update(needs[name])
        return wanted

    def work(self, item: Stage | Suite, last_env: Mapping[str, str]) -> StageWork:
        keys = item.model_dump(include=StageWork.model_fields.keys() - {"kind", "env"})
        return StageWork(**keys, env=self._env(item, last_env))

    def split_selection(self, items: Sequence[str]) -> tuple[list[str], list[str]]:
        """The suites that items of `<tests>` name, and the items that are left to match benchmarks."""
        by_folded = {name.lower(): name for name in self.suites}
        named = dict.fromkeys(by_folded[item.lower()] for item in items if item.lower() in by_folded)
        return list(named), [item for item in items if item.lower() not in by_folded]

    def benchmark_work(
        self,
        usable: Sequence[str],
        named: Sequence[str],
        patterns: Sequence[str],
        last_env: Mapping[str, str],
    ) -> BenchmarkWork | None:
        """Only the runner knows the benchmarks' names, so a pattern takes every usable suite along."""
        names = [name for name in usable if self.suites[name].kind != "tests" and (patterns or name in named)]
        if not names:
            return None
        return BenchmarkWork(
            suites=[self._benchmark_suite(name, last_env) for name in names],
            selection=[*(name for name in names if name in named), *patterns],
            other_suites=[name for name in self.suites if name not in names],
        )

    def _benchmark_suite(self, name: str, last_env: Mapping[str, str]) -> BenchmarkSuite:
        suite = self.suites[name]
        keys = suite.model_dump(include=BenchmarkSuite.model_fields.keys() - {"env"})
        return BenchmarkSuite(**keys, name=name, env=self._env(suite, last_env))

    def _env(self, item: _Runnable, last_env: Mapping[str, str]) -> list[tuple[str, str]]:
        return [*self.env.items(), *item.env.items(), *last_env.items()]


def read_pipeline(data: bytes, name: str = FILE_NAME) -> Pipeline:
    return reader.parse(data, name).validate(Pipeline)
