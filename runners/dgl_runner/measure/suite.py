"""One suite within a comparison: finding its benchmarks, warming them up, and measuring them pair by pair."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, nullcontext
from dataclasses import replace

from dgl_runner.measure.benchmark import Benchmark
from dgl_runner.measure.harness.names import by_function
from dgl_runner.measure.launcher import Launcher
from dgl_runner.measure.pairs import Turn
from dgl_runner.measure.plan import MeasureError
from dgl_runner.measure.preparation.files import Overlay
from dgl_runner.measure.preparation.provenance import Provenance
from dgl_runner.measure.preparation.sides import SIDES, Site
from dgl_runner.measure.problems import Problem
from dgl_runner.measure.survey import Listing, Survey
from dgl_runner.measure.workers import Event
from dgl_runner.protocol import BenchmarkSuite, Side

Progress = Callable[[], None]


def _not_started(why: str) -> Listing:
    return Listing({}, {"": Problem("aborted", why)})


def _failures(turn: Turn) -> int:
    return sum(problem.status != "skipped" for problem in turn.problems.values())


class SuiteRun:
    def __init__(
        self, suite: BenchmarkSuite, sites: Mapping[Side, Site], overlay: Overlay, launcher: Launcher
    ) -> None:
        self.suite = suite
        self._sites, self._overlay, self._launcher = sites, overlay, launcher
        self.benchmarks: list[Benchmark] = []
        self.unreadable: list[Benchmark] = []
        """What stands in for the head's modules that gave no benchmarks, or for the whole suite."""
        self._survey = Survey(Listing(), Listing(), Listing())
        self._places: dict[str, tuple[int, int]] = {}
        """Each benchmark's among those of its function, and their number."""
        self.files_differ = False
        """Whether the two commits' benchmark files do."""
        self.spent = 0.0
        self.overhead = 0.0
        """How long the processes of its last round took to start."""

    @property
    def open(self) -> list[Benchmark]:
        return [benchmark for benchmark in self.benchmarks if benchmark.verdict is None]

    @property
    def budget_left(self) -> float:
        return float("inf") if self.suite.budget is None else self.suite.budget - self.spent

    def survey(self, provenance: Provenance, files_differ: bool) -> None:
        """Find the benchmarks, and check where each side takes its code from."""
        self.files_differ, needs_own = files_differ, self._sites["base"].own_files
        found = self._list(("head",) if needs_own else SIDES, provenance)
        shared = own = found.get("base") or _not_started(
            "It cannot be set up with the head's benchmark files."
        )
        if files_differ or needs_own:
            with self._overlay.lifted():
                own = self._list(("base",), provenance, own_files=True)["base"]
        if not (self._sites["head"].checkout / self.suite.path).exists() and not own.names:
            raise MeasureError(
                f"The `path` of suite `{self.suite.name}`, `{self.suite.path}`, does not exist."
            )
        self._survey = Survey(found["head"], shared, own)
        self.benchmarks, self.unreadable = self._survey.rows(self.suite.name)
        for group in by_function(found["head"].names).values():
            self._places |= {name: (place, len(group)) for place, name in enumerate(group)}

    def _list(
        self, sides: tuple[Side, ...], provenance: Provenance, own_files: bool = False
    ) -> dict[Side, Listing]:
        found, usable = {}, {}
        for side in sides:
            site = self._sites[side]
            if not (site.checkout / self.suite.path).exists():
                found[side] = Listing()
            elif site.failure:
                found[side] = _not_started(site.failure)
            else:
                usable[side] = site
        pair = self._launcher.collect(usable, own_files)
        provenance.check(pair.collected)
        for side, problem in pair.lost.items():
            found[side] = _not_started(f"Its benchmarks could not be collected. {problem.message}")
        for side, event in pair.collected.items():
            problems = {module: Problem(**fields) for module, fields in event["problems"].items()}
            if (whole := problems.get("")) and whole.status != "skipped":
                problems[""] = replace(whole, status="aborted")
            found[side] = Listing(dict.fromkeys(event["names"]), problems)
        return found

    def warm_up(self, progress: Progress) -> None:
        """Run everything once and keep no sample: this fills caches on disk, and finds paces and failures."""
        survey, chosen = self._survey, self.open
        turns = self._try([b for b in chosen if b.name in survey.shared.names], SIDES, progress)
        on_base = {name: turn.problems.get("base") for name, turn in turns.items()}
        troubled = [b for b in chosen if b.name not in turns or turns[b.name].problems]
        for benchmark in troubled:
            if survey.own is not survey.shared or benchmark.name not in turns:
                on_base[benchmark.name] = survey.own.obstacle(benchmark.name)
                benchmark.own_files = on_base[benchmark.name] is None
        # The base's own files show whether it has a benchmark that works, and may then be measured instead.
        retried = [benchmark for benchmark in troubled if benchmark.own_files]
        lost = {name for name, turn in turns.items() if "head" in turn.problems}
        again = self._try([b for b in retried if b.name not in lost], SIDES, progress)
        turns |= again
        again |= self._try([b for b in retried if b.name in lost], ("base",), progress)
        on_base |= {name: turn.problems.get("base") for name, turn in again.items()}
        turns |= self._try([b for b in chosen if b.name not in turns], ("head",), progress)
        for benchmark in chosen:
            # Otherwise the budget was spent first.
            if (turn := turns.get(benchmark.name)) and (benchmark.name in again or not benchmark.own_files):
                benchmark.warmed_up(turn, on_base[benchmark.name])

    def _try(self, chosen: list[Benchmark], sides: tuple[Side, ...], progress: Progress) -> dict[str, Turn]:
        def once(benchmarks: list[Benchmark]) -> Iterator[tuple[str, Turn]]:
            for benchmark, turn in self._turns(benchmarks, sides):
                progress()
                yield benchmark.name, turn

        turns = dict(once(chosen))
        failed = [b for b in chosen if b.name in turns and _failures(turns[b.name])]
        if failed and self._launcher.uses_forks:
            # A fork is not quite a fresh process. Only a failure that also happens in a fresh one counts.
            with self._launcher.without_forks():
                fresh = dict(once(failed))
            if cured := [name for name, turn in fresh.items() if _failures(turn) < _failures(turns[name])]:
                self._launcher.stop_forking(f"`{self.suite.name}.{cured[0]}` fails only in a forked process")
            turns |= fresh
        return turns

    def measure(self, progress: Progress) -> None:
        """Add one pair to every benchmark that has no verdict yet."""
        self.overhead = 0.0
        for benchmark, turn in self._turns(self.open, SIDES):
            benchmark.measured(turn)
            progress()

    def replay(
        self, chosen: list[Benchmark], pairs: int, profile: bool = False, seed: int | None = None
    ) -> Iterator[tuple[Benchmark, list[Turn]]]:
        """More pairs, which count for no verdict. With a seed, they all make the same calls."""
        # They are few, and one unclear benchmark may have spent the whole budget.
        self.suite = self.suite.model_copy(update={"budget": None})
        job: Event = {"profile": profile} | ({} if seed is None else {"seed": seed})
        copies = [
            b if seed is None or b.pace is None else replace(b, pace=replace(b.pace, seconds_per_pair=0))
            for b in chosen
        ]
        turns: dict[str, list[Turn]] = {benchmark.name: [] for benchmark in chosen}
        for _ in range(pairs):
            for benchmark, turn in self._turns(copies, SIDES, job):
                if not turn.problems:
                    turns[benchmark.name].append(turn)
        return ((benchmark, turns[benchmark.name]) for benchmark in chosen)

    def _turns(
        self, chosen: list[Benchmark], sides: tuple[Side, ...], job: Event | None = None
    ) -> Iterator[tuple[Benchmark, Turn]]:
        """Run each benchmark once, while the budget lasts."""
        for own_files in sorted({benchmark.own_files for benchmark in chosen}):
            alike = [benchmark for benchmark in chosen if benchmark.own_files == own_files]
            with self._overlay.lifted() if own_files else nullcontext():
                for batch in (
                    [[benchmark] for benchmark in alike] if self._launcher.one_at_a_time else [alike]
                ):
                    yield from self._share_a_pair(batch, sides, {**(job or {}), "own_files": own_files})

    def _share_a_pair(
        self, chosen: list[Benchmark], sides: tuple[Side, ...], job: Event
    ) -> Iterator[tuple[Benchmark, Turn]]:
        """After a crash or a hang, a new pair takes over."""
        waiting, sites = chosen[::-1], {side: self._sites[side] for side in sides}
        while waiting and self.budget_left > 0:
            began, before = time.monotonic(), self.spent
            names = [benchmark.name for benchmark in reversed(waiting)]
            places = [self._places[name] for name in names]
            with closing(self._launcher.start(sites, names, job | {"places": places})) as pair:
                if pair.lost:
                    # The other side has not been tried either.
                    problem = replace(next(iter(pair.lost.values())), status="aborted")
                    problems = dict.fromkeys(sides, problem)
                    yield from ((benchmark, Turn(None, problems=problems)) for benchmark in reversed(waiting))
                    return
                self.overhead += pair.start_seconds
                while waiting and not pair.lost and self.budget_left > 0:
                    benchmark, turn_began = waiting.pop(), time.monotonic()
                    turn = pair.take_turn(benchmark.pace)
                    benchmark.seconds = time.monotonic() - turn_began
                    self.spent = before + time.monotonic() - began
                    yield benchmark, turn
                if not waiting:
                    self._launcher.finish(pair)
