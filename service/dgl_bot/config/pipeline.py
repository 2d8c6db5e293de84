"""A repository's `.dgl-bot.yml`."""

import graphlib
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    BeforeValidator,
    Field,
    model_validator,
)

from dgl_bot.config import lists, matrix, reader
from dgl_bot.config.fields import (
    AnyCase,
    Duration,
    Env,
    Section,
    at_most,
    did_you_mean,
    problem,
)
from dgl_bot.config.globs import Branches, Tags
from dgl_bot.config.path_filter import MAX_PATTERN_CHARS, MAX_PATTERNS, path_filter
from dgl_bot.config.runnable import Runnable
from dgl_bot.config.schedule import Cron
from dgl_bot.config.stages import Stage, tidy_name
from dgl_bot.config.suites import Suite, SuiteName
from dgl_runner.protocol import BenchmarkSuite, BenchmarkWork, StageWork
from dgl_runner.references import as_text

FILE_NAME = ".dgl-bot.yml"
MAX_STAGES = 200
MAX_SUITES = 100
MAX_REFS = 200


class Cell(NamedTuple):
    """A stage as it runs: by itself, or with one combination of its matrix."""

    stage: Stage
    variables: dict[str, str]
    group: str | None
    """The name of the stage that has the matrix."""
    place: int
    """That stage's, in the file."""

    @property
    def name(self) -> str:
        return self.stage.name


def _few_cells(given: Any) -> Any:
    """Counts before any cell is validated."""
    count = 0
    for stage in given if isinstance(given, list) else ():
        found = (
            [value for key, value in stage.items() if key.lower() == "matrix"]
            if isinstance(stage, dict)
            else []
        )
        with suppress(ValueError):  # The stage itself says what is wrong with it.
            count += len(matrix.cells_of(found[0])) - 1 if found else 0
        if (count := count + 1) > MAX_STAGES:
            raise ValueError(f"with their matrices, there are more stages than the limit of {MAX_STAGES}")
    return given


class Pipeline(Section):
    timeout: Duration = 2 * 3600
    """For a whole build, without its time in the queue."""
    checkout: Annotated[Literal["merge", "head"], AnyCase] = "merge"
    """CI tests the pull request merged into its target, or its head as it is."""
    fail_fast: bool = False
    """The first failure stops the other stages."""
    env: Env = Field(default={})
    """Variables for every stage and suite."""
    submodules: bool | None = None
    """Fetches the submodules for every stage and suite that does not say otherwise."""
    branches: Branches = Field(default=[], max_length=MAX_REFS)
    """Built on a push, beside the default branch."""
    tags: Tags = Field(default=[], max_length=MAX_REFS)
    """Built when they are pushed, with the stages whose `when` has `tag`."""
    schedule: Cron | None = None
    """Builds the default branch, with the stages whose `when` has `schedule`: five fields of cron, in UTC."""
    stages: Annotated[
        list[Stage], Field(max_length=MAX_STAGES), BeforeValidator(_few_cells), at_most(MAX_STAGES, "stages")
    ] = Field(default=[])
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
        owners: dict[str, object] = {}
        for cell in self.cells:
            for name, owner in ((cell.name, id(cell)), (cell.group, cell.place)):
                if name and owners.setdefault(name.lower(), owner) != owner:
                    raise problem(f"there is already a stage `{name}`", "stages", cell.place, "name")
        titles = {cell.name: cell.group or cell.name for cell in self.cells}
        graph = graphlib.TopologicalSorter[str]()
        for cell in self.cells:
            graph.add(titles[cell.name], *(titles[need] for need in self.needs[cell.name]))
        try:
            graph.prepare()
        except graphlib.CycleError as error:
            raise problem(f"stages need each other: {' -> '.join(error.args[1])}", "stages") from None
        return self

    @model_validator(mode="after")
    def _patterns_compile(self) -> Self:
        """Here and not in each stage, since aliases can give all stages the longest list that fits."""
        distinct = {(cell.place, *cell.stage.paths): cell for cell in self.cells}.values()
        patterns = [pattern for cell in distinct for pattern in cell.stage.paths]
        if len(patterns) > MAX_PATTERNS or sum(map(len, patterns)) > MAX_PATTERN_CHARS:
            limit = f"{MAX_PATTERNS:,} patterns and {MAX_PATTERN_CHARS:,} characters"
            raise problem(f"the `paths` of all stages together are over the limit of {limit}", "stages")
        for cell in distinct:
            try:
                if cell.stage.paths:
                    path_filter(cell.stage.paths)
            except ValueError as error:
                raise problem(str(error), "stages", cell.place, "paths") from None
        return self

    @cached_property
    def cells(self) -> list[Cell]:
        return [
            Cell(own, variables, stage.title if stage.matrix else None, place)
            for place, stage in enumerate(self.stages)
            for own, variables in stage.cells()
        ]

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        found = {cell.name.lower(): [cell.name] for cell in self.cells}
        for cell in self.cells:
            if cell.group:
                found.setdefault(cell.group.lower(), []).append(cell.name)
        return found

    def named(self, given: str) -> list[str]:
        """The cells that a name stands for, spelled as they spell themselves. Raises `ValueError`."""
        whole = tidy_name(given).lower() in self._by_name  # A name may hold a comma.
        found = []
        for name in [given] if whole else lists.items(given):
            if (cells := self._by_name.get(tidy_name(name).lower())) is None:
                choices = list(
                    dict.fromkeys(each for cell in self.cells for each in (cell.group, cell.name) if each)
                )
                raise ValueError(f"there is no stage `{name[:100]}`; {did_you_mean(name, choices)}")
            found += cells
        return found

    @cached_property
    def needs(self) -> dict[str, list[str]]:
        """What each cell needs, in the order of the file."""
        found = {}
        for cell in self.cells:
            try:
                needed = {name for given in set(cell.stage.needs) for name in self.named(given)}
            except ValueError as error:
                raise problem(str(error), "stages", cell.place, "needs") from None
            found[cell.name] = [other.name for other in self.cells if other.name in needed]
        return found

    def with_their_needs(self, names: Collection[str], counts: Callable[[Stage], object] = bool) -> set[str]:
        """And, of all that those need directly or not, the ones that count."""
        stages = {cell.name: cell.stage for cell in self.cells}
        wanted, upstream = set(names), set[str]()
        for name in reversed(list(graphlib.TopologicalSorter(self.needs).static_order())):
            if name in upstream and counts(stages[name]):
                wanted.add(name)
            if name in wanted or name in upstream:
                upstream.update(self.needs[name])
        return wanted

    def stages_for(self, event: str) -> set[str]:
        """Those whose `when` has it, and what they need, unless that has a `when` of its own."""
        named = [cell.name for cell in self.cells if event in cell.stage.when]
        return self.with_their_needs(named, lambda stage: "when" not in stage.model_fields_set)

    def work(
        self, item: Stage | Suite, last_env: Mapping[str, str], first_env: Mapping[str, str] = {}
    ) -> StageWork:
        """`first_env` is plain text."""
        keys = item.model_dump(include=StageWork.model_fields.keys() - {"kind", "env", "submodules"})
        env = [*((name, as_text(value)) for name, value in first_env.items()), *self._env(item, last_env)]
        return StageWork(**keys, env=env, submodules=bool(self._submodules(item)))

    def _submodules(self, item: Runnable) -> bool | None:
        return self.submodules if item.submodules is None else item.submodules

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
        keys["submodules"] = self._submodules(suite)
        thresholds = list(suite.thresholds.items())
        return BenchmarkSuite(**keys, name=name, env=self._env(suite, last_env), thresholds=thresholds)

    def _env(self, item: Runnable, last_env: Mapping[str, str]) -> list[tuple[str, str]]:
        return [*self.env.items(), *item.env.items(), *last_env.items()]


def read_pipeline(data: bytes, name: str = FILE_NAME) -> Pipeline:
    return reader.parse(data, name).validate(Pipeline)
