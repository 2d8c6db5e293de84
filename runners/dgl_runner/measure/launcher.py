"""Starts a suite's pairs, and has them take their turns at its benchmarks."""

import re
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

from dgl_runner.measure.benchmark import Benchmark
from dgl_runner.measure.harness.names import by_function
from dgl_runner.measure.pairs import Pair
from dgl_runner.measure.preparation.files import Overlay
from dgl_runner.measure.preparation.sides import SIDES, Site
from dgl_runner.measure.sampling import take_turn
from dgl_runner.measure.survey import Survey
from dgl_runner.measure.turns import Effort, Turn
from dgl_runner.measure.workers import Event
from dgl_runner.protocol import BenchmarkSuite, Side
from dgl_runner.system import Guard

_NAMESAKE = re.compile(r"~\d+$")


@dataclass(frozen=True)
class Errand:
    """What pairs are started for."""

    effort: Callable[[Benchmark], Effort]
    goes_on: Callable[[Benchmark], bool] = lambda benchmark: True
    """Asked before each turn. After a no, that pair takes no more."""
    started: Callable[[Pair], None] = lambda pair: None
    job: Event = field(default_factory=dict)


def _failures(turn: Turn) -> int:
    return sum(problem.status != "skipped" for problem in turn.problems.values())


class Launcher:
    def __init__(
        self,
        suite: BenchmarkSuite,
        sites: Mapping[Side, Site],
        overlay: Overlay,
        job: Event,
        scratch: Path,
        guard: Guard,
        say: Callable[[str], None],
    ) -> None:
        self._suite, self._sites, self._overlay, self._job = suite, sites, overlay, job
        self._scratch, self._guard, self._say = scratch, guard, say
        self._forks = suite.traits.process_each and sys.platform == "linux"
        """Whether a benchmark's own process is a fork of the worker. Otherwise it is a new worker."""
        self._narrows = True
        """Whether a worker imports only the modules of its benchmarks."""
        self._imported_less, self._listed_all = False, True
        self._spare: Pair | None = None
        self._places: dict[str, tuple[str, int, int]] = {}
        self._modules: dict[str, set[str]] = {}
        self._all_modules: set[str] = set()

    @property
    def _is_one_at_a_time(self) -> bool:
        return self._suite.traits.process_each and not self._forks

    def collect(self, sides: Sequence[Side], modules: list[str] | None, job: Event) -> Pair:
        """A pair that has listed the benchmarks. If it can, it stays to take the first turns."""
        self._listed_all = modules is None
        pair = self._start(sides, {"modules": modules, "known_names": [], "own_files": False} | job)
        if len(pair.collected) == 2:
            self._spare = pair
        else:
            with closing(pair):
                pair.finish()
        return pair

    def learn(self, survey: Survey) -> None:
        for group in by_function(survey.head.names).values():
            self._places |= {name: (name, place, len(group)) for place, name in enumerate(group)}
        for listing in (survey.head, survey.own):
            for name, module in listing.names.items():
                # A namesake's number depends on the others.
                self._modules.setdefault(_NAMESAKE.sub("", name), set()).add(module)
                self._all_modules.add(module)

    def rest(self) -> None:
        """Ends the pair that listed the benchmarks, if it still waits."""
        if pair := self._spare:
            self._spare = None
            with closing(pair):
                pair.finish()

    def turns(
        self, chosen: Sequence[Benchmark], sides: Sequence[Side], errand: Errand
    ) -> Iterator[tuple[Benchmark, Turn]]:
        """Run each benchmark once. A failure that a shortcut of ours may have caused is checked without."""
        doubted, imported_less = [], False
        for benchmark, turn in self._turns(chosen, sides, errand):
            is_new = benchmark.pace is None
            by_fork = is_new and self._forks and _failures(turn)
            by_imports = self._imported_less and (_failures(turn) if is_new else "base" in turn.problems)
            if (by_fork or by_imports) and not errand.job.get("trace"):
                doubted.append((benchmark, turn))
                imported_less |= self._imported_less
            else:
                yield benchmark, turn
        if doubted:
            yield from self._without_shortcuts(doubted, sides, errand, imported_less)

    def _without_shortcuts(
        self,
        doubted: list[tuple[Benchmark, Turn]],
        sides: Sequence[Side],
        errand: Errand,
        imported_less: bool,
    ) -> list[tuple[Benchmark, Turn]]:
        """First with the whole suite imported, and then in a process that is no fork."""
        latest = {benchmark.name: (benchmark, turn) for benchmark, turn in doubted}

        def cures() -> str | None:
            failing, cured = [benchmark for benchmark, turn in latest.values() if turn.problems], None
            for benchmark, turn in self._turns(failing, sides, Errand(errand.effort, job=errand.job)):
                before = latest[benchmark.name][1]
                if len(turn.problems) < len(before.problems) or _failures(turn) < _failures(before):
                    cured = benchmark.full_name
                latest[benchmark.name] = benchmark, turn
            return cured

        if imported_less:
            self._narrows = False
            if name := cures():
                self._say(f"`{name}` needs other files of its suite, so every process imports all of them.")
            self._narrows = not name
        if self._forks:
            self._forks = False
            if name := cures():
                self._say(f"`{name}` fails only in a forked process, so each starts afresh, which is slower.")
            self._forks = not name
        return list(latest.values())

    def _turns(
        self, chosen: Sequence[Benchmark], sides: Sequence[Side], errand: Errand
    ) -> Iterator[tuple[Benchmark, Turn]]:
        """Memory is measured in pairs of its own, so that its meters leave no trace in a time."""
        for own_files in sorted({benchmark.own_files for benchmark in chosen}, reverse=True):
            with self._overlay.lifted() if own_files else nullcontext():
                for memory in (False, True):
                    alike = [b for b in chosen if (b.own_files, b.is_memory) == (own_files, memory)]
                    job = errand.job | {"own_files": own_files} | ({"memory": True} if memory else {})
                    for batch in [[benchmark] for benchmark in alike] if self._is_one_at_a_time else [alike]:
                        yield from self._share_a_pair(batch, sides, errand, job)

    def _share_a_pair(
        self, chosen: list[Benchmark], sides: Sequence[Side], errand: Errand, job: Event
    ) -> Iterator[tuple[Benchmark, Turn]]:
        """After a crash or a hang, a new pair takes over."""
        waiting = chosen[::-1]
        while waiting and errand.goes_on(waiting[-1]):
            names = [benchmark.case for benchmark in reversed(waiting)]
            with closing(self._pair_for(names, sides, job)) as pair:
                if pair.lost:
                    # The other side has not been tried either.
                    problem = replace(next(iter(pair.lost.values())), status="aborted")
                    problems = dict.fromkeys(sides, problem)
                    yield from ((benchmark, Turn(None, problems=problems)) for benchmark in reversed(waiting))
                    return
                # A pair for one benchmark alone is part of that one's cost.
                own_start = pair.start_seconds if self._is_one_at_a_time else 0.0
                pair.start_seconds -= own_start
                errand.started(pair)
                pair.expect([self._places[name] for name in names])
                while waiting and not pair.lost and errand.goes_on(waiting[-1]):
                    benchmark = waiting.pop()
                    turn = take_turn(pair, benchmark.pace, errand.effort(benchmark))
                    turn.seconds += own_start
                    turn.set_up_seconds += own_start
                    yield benchmark, turn
                pair.finish()
                if not pair.lost:
                    return

    def _pair_for(self, names: Collection[str], sides: Sequence[Side], job: Event) -> Pair:
        spare, wanted = self._spare, {"trace": None, "forks": self._forks} | job
        if spare and tuple(sides) == SIDES and all(spare.job.get(key) == wanted[key] for key in wanted):
            self._spare, self._imported_less = None, not self._listed_all
            return spare
        self.rest()
        modules = {module for name in names for module in self._modules[_NAMESAKE.sub("", name)]}
        self._imported_less = self._narrows and not (self._listed_all and modules == self._all_modules)
        known = [] if self._suite.traits.imports_project else list(self._places)
        return self._start(
            sides, {"modules": sorted(modules) if self._narrows else None, "known_names": known} | job
        )

    def _start(self, sides: Sequence[Side], job: Event) -> Pair:
        pair = Pair(self._suite, self._scratch, self._guard)
        try:
            pair.start({side: self._sites[side] for side in sides}, self._job | job | {"forks": self._forks})
        except BaseException:
            pair.close()
            raise
        return pair

    def close(self) -> None:
        if self._spare:
            self._spare.close()
