"""One suite within a comparison: finding its benchmarks, and measuring them round by round."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from dgl_runner.measure.benchmark import Benchmark
from dgl_runner.measure.launcher import Errand, Launcher
from dgl_runner.measure.pairs import Pair
from dgl_runner.measure.plan import MeasureError
from dgl_runner.measure.preparation.files import Overlay
from dgl_runner.measure.preparation.provenance import Provenance
from dgl_runner.measure.preparation.sides import SIDES, Site
from dgl_runner.measure.problems import Problem
from dgl_runner.measure.reach.decision import Reach
from dgl_runner.measure.schedule import Schedule
from dgl_runner.measure.survey import Listing, Survey
from dgl_runner.measure.turns import SAME_CALLS, Effort, Turn
from dgl_runner.measure.workers import Event
from dgl_runner.protocol import BenchmarkSuite, Side
from dgl_runner.text import duration

Report = Callable[[Sequence[Benchmark]], None]
"""Called after each step, with the benchmarks that it may have settled."""

_TRACING_SHARE = 0.5
"""Of the time left. What has not been traced by then counts as reached."""


def _not_started(why: str) -> Listing:
    return Listing({}, {"": Problem("aborted", why)})


class SuiteRun:
    def __init__(
        self,
        suite: BenchmarkSuite,
        sites: Mapping[Side, Site],
        overlay: Overlay,
        launcher: Launcher,
        deadline: float,
        reach: Reach | None,
    ) -> None:
        self.suite, self.sites, self.launcher = suite, sites, launcher
        self._overlay, self._deadline, self._reach = overlay, deadline, reach
        self.benchmarks: list[Benchmark] = []
        self.unreadable: list[Benchmark] = []
        """What stands in for the head's modules that gave no benchmarks, or for the whole suite."""
        self.found = Survey(Listing(), Listing(), Listing())
        self.files_differ = False
        """Whether the two commits' benchmark files do."""
        self.schedule = Schedule([])
        self._budget, self._budget_ends = suite.budget or math.inf, math.inf

    @property
    def open(self) -> list[Benchmark]:
        return [benchmark for benchmark in self.benchmarks if benchmark.verdict is None]

    def _left(self) -> float:
        return min(self._budget_ends, self._deadline) - time.monotonic()

    def seconds_left(self) -> float:
        """An estimate."""
        return max(0, min(self.schedule.seconds_left(), self._budget, self._left()))

    def survey(self, provenance: Provenance, files_differ: bool, modules: list[str] | None) -> None:
        """Find the benchmarks, in all modules or in those, and check where each side takes its code from."""
        self.files_differ, needs_own = files_differ, self.sites["base"].own_files
        job = {"trace": True} if self._reach and not self._reach.everything else {}
        found = self._list(("head",) if needs_own else SIDES, provenance, modules, job)
        shared = own = found.get("base") or _not_started(
            "It cannot be set up with the head's benchmark files."
        )
        if files_differ or needs_own:
            with self._overlay.lifted():
                own = self._list(("base",), provenance, modules, {"own_files": True})["base"]
        if not (self.sites["head"].checkout / self.suite.path).exists() and not own.names:
            raise MeasureError(
                f"The `path` of suite `{self.suite.name}`, `{self.suite.path}`, does not exist."
            )
        self.found = Survey(found["head"], shared, own)
        rows, self.unreadable = self.found.rows(self.suite.name)
        self.benchmarks = self.found.measured_for(rows, self.suite.measure)
        self.launcher.learn(self.found)

    def _list(
        self, sides: tuple[Side, ...], provenance: Provenance, modules: list[str] | None, job: Event
    ) -> dict[Side, Listing]:
        found, usable = {}, []
        for side in sides:
            site = self.sites[side]
            if not (site.checkout / self.suite.path).exists():
                found[side] = Listing()
            elif site.failure:
                found[side] = _not_started(site.failure)
            else:
                usable.append(side)
        pair = self.launcher.collect(usable, modules, job)
        provenance.check(pair.collected)
        for side, problem in pair.lost.items():
            found[side] = _not_started(f"Its benchmarks could not be collected. {problem.message}")
        for side, event in pair.collected.items():
            problems = {module: Problem(**fields) for module, fields in event["problems"].items()}
            if (whole := problems.get("")) and whole.status != "skipped":
                problems[""] = replace(whole, status="aborted")
            found[side] = Listing(event["modules"], problems, frozenset(event["untimed"]))
        return found

    def leave_out_unreached(self, traced: Callable[[], None]) -> None:
        """Run each benchmark once under a tracer, and settle those that the change cannot reach."""
        if not (reach := self._reach):
            return
        began = time.monotonic()
        until = began + _TRACING_SHARE * min(self._budget, self._deadline - began)
        errand = Errand(
            lambda _: SAME_CALLS,
            goes_on=lambda _: not reach.everything and time.monotonic() < until,
            started=lambda pair: reach.imported(pair.traces()),
            job={"trace": True},
        )
        cases = dict.fromkeys(b.case for b in self.open if b.case in self.found.shared.names)
        both = [Benchmark(self.suite.name, case) for case in cases]
        for benchmark, turn in self.launcher.turns(both, SIDES, errand):
            reach.ran(benchmark.name, turn.traces, is_whole=not turn.problems)
            traced()
        reach.conclude()
        for benchmark in self.open:
            benchmark.chosen = reach.reason(benchmark.case)
            if not benchmark.chosen:
                benchmark.settle("unreached")
        self._budget -= time.monotonic() - began

    def plan(self) -> None:
        self.schedule = Schedule(self.open)

    def measure(self, alpha: float, report: Report) -> None:
        """Give every benchmark its verdict."""
        schedule = self.schedule
        self._budget_ends = time.monotonic() + self._budget
        while (schedule.started or schedule.waiting) and self._left() > 0:
            self._round(alpha, report)
            report(schedule.started)
            schedule.end_round()
            for benchmark, seconds in schedule.beyond(self._left()):
                benchmark.cut_short(alpha, self._out_of_time("It", seconds))
            for benchmark in schedule.not_worth_it():
                benchmark.give_up()
            report(schedule.started)
            schedule.end_round()
        why = self._out_of_time("The rest of the suite", schedule.seconds_left())
        for benchmark in (unsettled := self.open):
            benchmark.cut_short(alpha, why)
        self.plan()
        report(unsettled)
        self.launcher.rest()

    def _out_of_time(self, what: str, seconds: float) -> str:
        limit = "suite's `budget`" if self._budget_ends < self._deadline else "build's `timeout`"
        return f"The {limit} left no time for a verdict.\n{what} would take about {duration(seconds)} more."

    def _round(self, alpha: float, report: Report) -> None:
        schedule, began = self.schedule, time.monotonic()
        chosen = schedule.next_round(self._left())
        begun = {benchmark.name for benchmark in schedule.started}

        def goes_on(benchmark: Benchmark) -> bool:
            if benchmark.name not in begun and schedule.may_start(time.monotonic() - began, self._left()):
                schedule.start(benchmark)
                begun.add(benchmark.name)
            return benchmark.name in begun and self._left() > 0

        def started(pair: Pair) -> None:
            schedule.start_seconds = pair.start_seconds

        errand, troubled = Errand(schedule.effort, goes_on, started), {}
        on_both = [b for b in chosen if b.pace or b.case in self.found.shared.names]
        for benchmark, turn in self.launcher.turns(on_both, SIDES, errand):
            goes_on(benchmark)  # If its pair did not start, it has not been asked for.
            schedule.took(benchmark, turn)
            if benchmark.pace:
                benchmark.measured(turn)
            elif turn.problems:
                troubled[benchmark.name] = turn
            else:
                benchmark.warmed_up(turn, None)
            if turn.counts:
                benchmark.check(alpha)
            report([benchmark])
        unshared = (b for b in chosen if b.case not in self.found.shared.names and not b.pace)
        unclear = [b for b in chosen if b.name in troubled and b.name in begun] + list(
            filter(goes_on, unshared)
        )
        self._sort_out(unclear, troubled, errand)

    def _sort_out(self, chosen: list[Benchmark], turns: dict[str, Turn], errand: Errand) -> None:
        """For benchmarks that met a problem in their warm-up, or that the base did not find."""
        survey = self.found

        def tried(benchmarks: list[Benchmark], sides: tuple[Side, ...]) -> dict[str, Turn]:
            return {b.name: turn for b, turn in self.launcher.turns(benchmarks, sides, errand)}

        on_base = {name: turn.problems.get("base") for name, turn in turns.items()}
        for benchmark in chosen:
            if survey.own is not survey.shared or benchmark.name not in turns:
                on_base[benchmark.name] = survey.own.obstacle(benchmark.case)
                benchmark.own_files = on_base[benchmark.name] is None
        # The base's own files show whether it has a benchmark that works, and may then be measured instead.
        retried = [benchmark for benchmark in chosen if benchmark.own_files]
        lost = {name for name, turn in turns.items() if "head" in turn.problems}
        again = tried([b for b in retried if b.name not in lost], SIDES)
        turns |= again
        again |= tried([b for b in retried if b.name in lost], ("base",))
        on_base |= {name: turn.problems.get("base") for name, turn in again.items()}
        turns |= tried([b for b in chosen if b.name not in turns], ("head",))
        for benchmark in chosen:
            # Otherwise time ran out first.
            if (turn := turns.get(benchmark.name)) and (benchmark.name in again or not benchmark.own_files):
                benchmark.warmed_up(turn, on_base[benchmark.name])

    def replay(
        self, chosen: Sequence[Benchmark], pairs: int, effort: Effort, job: Event, slowed: float = 1
    ) -> dict[str, list[Turn]]:
        """More pairs, outside the verdicts and the budget, by name. The job makes a turn `slowed`."""
        errand = Errand(
            lambda _: effort,
            goes_on=lambda benchmark: time.monotonic() + 3 * slowed * benchmark.seconds < self._deadline,
            job=job,
        )
        turns: dict[str, list[Turn]] = {benchmark.name: [] for benchmark in chosen}
        for _ in range(pairs):
            # A hang would cost its `timeout` again.
            sound = [b for b in chosen if not any(turn.problems for turn in turns[b.name])]
            for benchmark, turn in self.launcher.turns(sound, SIDES, errand):
                turns[benchmark.name].append(turn)
        return turns
