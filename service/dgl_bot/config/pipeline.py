"""A repository's `.dgl-bot.yml`."""

import graphlib
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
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
from dgl_bot.config.path_filter import MAX_PATTERN_CHARS, MAX_PATTERNS, Patterns, path_filter
from dgl_bot.config.runnable import Paths, Runnable
from dgl_bot.config.secrets import MAX_SECRETS, SecretName
from dgl_bot.config.suites import Suite, SuiteName
from dgl_runner.protocol import BenchmarkSuite, BenchmarkWork, StageWork

FILE_NAME = ".dgl-bot.yml"
MAX_STAGES = 200
MAX_SUITES = 100


def _stage_name(given: str) -> str:
    name = " ".join(unicodedata.normalize("NFC", given).split())  # macOS may store é as two characters
    if not 0 < len(name) <= 100 or not name.replace("\u200d", "").isprintable():  # emoji have joiners
        raise ValueError("a stage's name is 1 to 100 printable characters")
    return name


_StageName = Annotated[str, AfterValidator(_stage_name)]


class Stage(Runnable):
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
    artifacts: Paths = Field(default=[])
    """Files, folders or globs to keep, and to hand to the stages that need this one."""
    secrets: Annotated[list[SecretName], OneOrMany] = Field(default=[], max_length=MAX_SECRETS)
    """Secrets of the service's settings, to be set as variables."""

    def cares_about(self, changed: list[str]) -> bool:
        if not self.paths or FILE_NAME in changed:
            return True
        return any(path_filter(self.paths).match_files(changed))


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
    suites: Annotated[dict[SuiteName, Suite], Field(max_length=MAX_SUITES), at_most(MAX_SUITES, "suites")] = (
        Field(default={})
    )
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
        keys = suite.model_dump(include=BenchmarkSuite.model_fields.keys() - {"env", "thresholds"})
        thresholds = list(suite.thresholds.items())
        return BenchmarkSuite(**keys, name=name, env=self._env(suite, last_env), thresholds=thresholds)

    def _env(self, item: Runnable, last_env: Mapping[str, str]) -> list[tuple[str, str]]:
        return [*self.env.items(), *item.env.items(), *last_env.items()]


def read_pipeline(data: bytes, name: str = FILE_NAME) -> Pipeline:
    return reader.parse(data, name).validate(Pipeline)
