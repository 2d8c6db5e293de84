"""Chooses the slowdowns to profile, and runs them in further pairs, which count for no verdict."""

import math
import shutil
import sys
import sysconfig
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from dgl_runner.measure import direction
from dgl_runner.measure.benchmark import Benchmark
from dgl_runner.measure.causes import blame, call_tree
from dgl_runner.measure.causes.call_tree import Recordings
from dgl_runner.measure.causes.changes import Changes
from dgl_runner.measure.reach.diff import Diff
from dgl_runner.measure.suite import SuiteRun
from dgl_runner.measure.turns import SAME_CALLS, Effort, Pace, Turn
from dgl_runner.text import count

FEWEST_PROFILED, MOST_PROFILED = 5, 20
_SECONDS = 60.0
"""Beyond the fewest, so many are profiled as should fit in this time."""
_PAIRS = 3
_TRACING = Effort(precision=0, seconds=0.4)
_SLOWED = 10
"""About so many times as long does Python's code take while it is traced."""
_SAMPLED_SECONDS = 0.3
"""Of each of a side's two samples under py-spy."""

_NO_CAUSE = "No cause is given:"
UNFINISHED = f"{_NO_CAUSE} the run ended before it was profiled."


def profile_slowdowns(runs: Sequence[SuiteRun], diff: Diff, say: Callable[[str], None]) -> None:
    candidates = []
    for run in runs:
        for benchmark in (benchmark for benchmark in run.benchmarks if benchmark.verdict == "slower"):
            why = _why_not(run, benchmark)
            benchmark.about_cause = f"{_NO_CAUSE} {why or 'there was time to profile only worse slowdowns'}."
            candidates += [] if why else [benchmark]
    worst = _worst(candidates)
    for run in runs:
        if chosen := [benchmark for benchmark in worst if benchmark.suite == run.suite.name]:
            say(f"Profiling {count(len(chosen), 'slowdown')} of {run.suite.name}.")
            _Inquiry(run, Changes(diff, run.sites)).explain(chosen, say)


def _why_not(run: SuiteRun, benchmark: Benchmark) -> str:
    """A size or an accuracy is not explained by where the time goes, and a constant by nothing that runs."""
    if not run.suite.traits.imports_project:
        return "commands are not profiled"
    if benchmark.is_memory:
        return "memory is not profiled"
    if benchmark.unit is None:
        return ""
    varies = len({value for pair in benchmark.pairs for value in pair["head"]}) > 1
    may_be_a_time = benchmark.unit in ("", "unit") and not benchmark.higher_is_better
    is_a_time = varies and (may_be_a_time or direction.is_about_time(benchmark.unit))
    return "" if is_a_time and 1 < _ratio(benchmark) < math.inf else "its value is not the time of a call"


def _ratio(benchmark: Benchmark) -> float:
    """Of the times, also for a rate."""
    found = benchmark.finding and benchmark.finding.estimate
    if not found or found.ratio <= 0:
        return math.inf
    return 1 / found.ratio if benchmark.higher_is_better else found.ratio


def _worst(candidates: list[Benchmark]) -> list[Benchmark]:
    """Sure times come first, and each function before a second set of any one's parameters."""
    seen: Counter[str] = Counter()
    places: dict[str, tuple[bool, int, int]] = {}
    for benchmark in sorted(candidates, key=_ratio, reverse=True):
        function = benchmark.full_name.partition("[")[0]
        places[benchmark.full_name] = benchmark.unit in ("", "unit"), seen[function], len(places)
        seen[function] += 1
    chosen: list[Benchmark] = []
    left = _SECONDS
    for benchmark in sorted(candidates, key=lambda benchmark: places[benchmark.full_name])[:MOST_PROFILED]:
        call = benchmark.pace.seconds / benchmark.pace.calls if benchmark.pace else 0
        seconds = _PAIRS * (benchmark.seconds + 2 * _SLOWED * call)
        if len(chosen) < FEWEST_PROFILED or seconds <= left:
            chosen.append(benchmark)
            left -= seconds
    return chosen


def _py_spy() -> str | None:
    if sys.platform != "linux":
        return None
    return shutil.which("py-spy", path=sysconfig.get_path("scripts")) or shutil.which("py-spy")


class _Inquiry:
    def __init__(self, run: SuiteRun, changes: Changes) -> None:
        self._run, self._changes = run, changes
        self._traced: dict[str, list[Turn]] = {}
        self._sampled: dict[str, list[Turn]] = {}
        self._found: dict[str, blame.Explanation] = {}

    def explain(self, chosen: list[Benchmark], say: Callable[[str], None]) -> None:
        self._trace(chosen)
        py_spy = _py_spy()
        compiled = [benchmark for benchmark in chosen if self._may_lie_in_compiled_code(benchmark)]
        if compiled and py_spy:
            say(f"Sampling the compiled code of {count(len(compiled), 'slowdown')} with py-spy.")
            self._sample(compiled, py_spy)
        unclear = [b for b in chosen if b.name in self._found and self._may_be_noise(b)]
        self._trace(unclear)
        self._sample([b for b in unclear if b.name in self._sampled and not self._unsampled(b)], py_spy)
        for benchmark in chosen:
            found = self._found.get(benchmark.name)
            benchmark.profile, benchmark.flame = (found.causes, found.flame) if found else ([], [])
            benchmark.about_cause = "" if benchmark.profile else f"{_NO_CAUSE} {self._why_none(benchmark)}"
            if benchmark in compiled and (why := self._unsampled(benchmark)):
                benchmark.about_cause += f" Its compiled code could not be sampled: {why}"
            benchmark.about_cause = benchmark.about_cause.strip()

    def _may_lie_in_compiled_code(self, benchmark: Benchmark) -> bool:
        found = self._found.get(benchmark.name)
        is_unexplained = found is not None and found.ends_in_compiled_code and not found.is_found
        return is_unexplained or (found is not None and bool(self._changes.native_files))

    def _may_be_noise(self, benchmark: Benchmark) -> bool:
        """Nothing stands out, or several functions do, or a changed one has run and does not."""
        found = self._found[benchmark.name]
        return len(found.causes) != 1 or (benchmark.name in self._sampled and not found.is_found)

    def _trace(self, chosen: list[Benchmark]) -> None:
        def shorter(pace: Pace) -> Pace:
            return replace(pace, calls=math.ceil(pace.calls / _SLOWED), alone=None)

        copies = [replace(b, pace=b.pace and shorter(b.pace)) for b in chosen]
        turns = self._run.replay(copies, _PAIRS, _TRACING, {"profile": True}, _SLOWED)
        self._take(chosen, turns, self._traced)

    def _sample(self, chosen: list[Benchmark], py_spy: str | None) -> None:
        def longer(pace: Pace) -> Pace:
            times = math.ceil(_SAMPLED_SECONDS / pace.seconds) if pace.seconds else 1
            return replace(
                pace, calls=pace.calls * times, seconds=pace.seconds * times, shared=False, alone=None
            )

        copies = [replace(b, pace=b.pace and longer(b.pace)) for b in chosen]
        turns = self._run.replay(copies, _PAIRS, SAME_CALLS, {"profile": True, "py_spy": py_spy}, _SLOWED)
        self._take(chosen, turns, self._sampled)

    def _take(
        self, chosen: list[Benchmark], turns: dict[str, list[Turn]], kept: dict[str, list[Turn]]
    ) -> None:
        for benchmark in chosen:
            kept.setdefault(benchmark.name, []).extend(turns[benchmark.name])
            traced = _recordings(self._traced[benchmark.name], "nodes")
            if len(traced) >= _PAIRS:
                assert benchmark.finding
                sampled = _recordings(self._sampled.get(benchmark.name, ()), "samples")
                is_in_seconds = benchmark.unit in (None, "seconds") and benchmark.finding.base > 0
                slowdown = blame.Slowdown(
                    _ratio(benchmark), benchmark.finding.base if is_in_seconds else None
                )
                found = blame.explain(call_tree.merge(traced, sampled, self._changes), slowdown)
                if sampled and not found.causes:  # A small slowdown is lost among so few samples.
                    found = blame.explain(call_tree.merge(traced, [], self._changes), slowdown)
                self._found[benchmark.name] = found

    def _why_none(self, benchmark: Benchmark) -> str:
        turns = self._traced[benchmark.name]
        if benchmark.name in self._found:
            if benchmark.unit is not None:
                return "no function's time grew with its value."
            return "under the profiler, no function's time grew by more than its noise."
        if problem := next((problem for turn in turns for problem in turn.problems.values()), None):
            return f"it did not run under the profiler. {problem.message.partition(chr(10))[0]}"
        return "it runs in another process." if len(turns) >= _PAIRS else "no time was left to profile it."

    def _unsampled(self, benchmark: Benchmark) -> str:
        """Why py-spy gave nothing."""
        if benchmark.name not in self._sampled:
            return "that needs Linux and py-spy."
        turns = self._sampled[benchmark.name]
        if _recordings(turns, "samples"):
            return ""
        reports = [report for turn in turns for own in turn.traces.values() for report in own]
        problems = [report["problem"] for report in reports if "problem" in report]
        problems += [
            problem.message.partition("\n")[0] for turn in turns for problem in turn.problems.values()
        ]
        return next(iter(problems), "no time was left.")


def _recordings(turns: Sequence[Turn], key: str) -> list[Recordings]:
    """Of the pairs in which both sides have given theirs."""
    return [
        turn.traces
        for turn in turns
        if not turn.problems and all(own and all(key in each for each in own) for own in turn.traces.values())
    ]
