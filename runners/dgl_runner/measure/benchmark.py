"""What is known about one benchmark so far, and the verdict that follows from it."""

import statistics
from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from dgl_runner.measure import direction, stats
from dgl_runner.measure.problems import Problem, verdict_for
from dgl_runner.measure.turns import Pace, Turn
from dgl_runner.protocol import (
    DEFAULT_THRESHOLD,
    MAX_MESSAGE_CHARS,
    PEAK_MEMORY,
    BenchmarkResult,
    FlameFrame,
    FunctionTime,
    PairSamples,
    Side,
    Verdict,
)
from dgl_runner.text import clip

_OWN_FILES = "The benchmark's code differs: the head's does not run on the base, so each side ran its own."
_EITHER_WAY = (
    "Neither its name nor its unit says which way is better, so any change counts as slower. "
    "`higher_is_better` settles that."
)
LEAST_BYTES = 4000
"""A few more objects would double the peak of a call that holds next to nothing."""
_FEW_BYTES = f"A difference of less than {LEAST_BYTES // 1000} kB counts as none."


def plain(text: str) -> str:
    """Fit for a `Message`."""
    return text.replace("\0", "")[:MAX_MESSAGE_CHARS]


def _rounded(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")


@dataclass
class Benchmark:
    suite: str
    name: str
    """Within its suite."""
    verdict: Verdict | None = None
    """None while it is still being measured."""
    message: str = ""
    threshold: float = DEFAULT_THRESHOLD
    pace: Pace | None = None
    seconds: float = 0.0
    """How long its last turn took."""
    set_up_seconds: float = 0.0
    """How much of that passed before the first sample."""
    pairs: list[dict[Side, Sequence[float]]] = field(default_factory=list)
    finding: stats.Finding | None = None
    lone_head: float | None = None
    unit: str | None = None
    """Of the values that it reports for itself. None where the driver times it."""
    higher_is_better: bool | None = None
    """Until the warm-up, only what the suite's settings say. None where nothing tells."""
    own_files: bool = False
    """The base runs it from its own benchmark files."""
    notes: set[str] = field(default_factory=set)
    stands_for: list[str] = field(default_factory=list)
    """For a module that gave no benchmarks, the full names of those that it has on the base."""
    digests: list[dict[Side, str]] = field(default_factory=list)
    """Of its output, for each pair."""
    results_changed: bool = False
    profile: list[FunctionTime] = field(default_factory=list)
    flame: list[FlameFrame] = field(default_factory=list)
    about_cause: str = ""
    """Why it has no cause, or what its cause may lack. Only a slowdown says so."""
    is_memory: bool = False
    """It is the row for the peak memory of its `case`."""
    chosen: str = ""
    """How the change can reach it, where that was asked."""

    @property
    def full_name(self) -> str:
        return f"{self.suite}.{self.name}" if self.name else self.suite

    @property
    def case(self) -> str:
        """The name by which the workers know it."""
        return self.name.removesuffix(PEAK_MEMORY) if self.is_memory else self.name

    def for_memory(self) -> "Benchmark":
        return Benchmark(self.suite, self.name + PEAK_MEMORY, self.verdict, self.message, is_memory=True)

    @property
    def leans(self) -> bool:
        return self.finding is not None and self.finding.leans

    @property
    def pairs_to_go(self) -> int:
        """As far as is known by now."""
        return max(1, (self.finding.pairs_needed if self.finding else stats.FIRST_CHECK) - len(self.pairs))

    def settle(self, verdict: Verdict, message: str = "") -> None:
        self.verdict, self.message = verdict, message

    def warmed_up(self, turn: Turn, base: Problem | None) -> None:
        """`turn` is the one in which the head took part. `base` is None if the base can be measured too."""
        if not (head := turn.problems.get("head")):
            self.pace, self.unit, self.notes = turn.pace, turn.unit, self.notes | turn.notes
            if turn.cost:
                self.higher_is_better = False
            if self.higher_is_better is None:
                self.higher_is_better = turn.higher_is_better
            if self.higher_is_better is None:
                self.higher_is_better = direction.higher_is_better(self.name, turn.unit or "")
            if base:
                self.lone_head = statistics.median(turn.samples["head"])
        if head or base:
            self.settle(*verdict_for(head, base))
        else:
            self.measured(turn)

    def measured(self, turn: Turn) -> None:
        head, base = turn.problems.get("head"), turn.problems.get("base")
        if head and head.status != "skipped" and not (base and base.status == head.status == "aborted"):
            self.settle("failed", head.message)
        elif problem := head or base:
            side = "head" if head else "base"
            self.settle(
                "not_compared", f"On the {side} it ran at first, and then no longer. {problem.message}"
            )
        else:
            self.pace, self.seconds, self.set_up_seconds = turn.pace, turn.seconds, turn.set_up_seconds
            if turn.counts:
                self.pairs.append({side: array("d", own) for side, own in turn.samples.items()})
                self.digests.append(turn.digests)

    def check(self, alpha: float) -> None:
        """Judge it, if a check is planned at this number of pairs."""
        count = len(self.pairs)
        if self.verdict is None and (count in stats.CHECKS or stats.FIRST_CHECK <= count < stats.CHECKS[0]):
            verdict = self._judge(alpha, planned=count in stats.CHECKS)
            most = stats.CHECKS[-1] if self.leans else min(stats.USUAL_PAIRS, stats.CHECKS[-1])
            if verdict != "inconclusive":
                self.settle(verdict)
            elif count >= most or (self.finding and self.finding.is_hopeless):
                self.give_up()

    def give_up(self) -> None:
        self.settle(
            "inconclusive", f"{len(self.pairs)} pairs of processes neither showed nor ruled out a change."
        )

    def cut_short(self, alpha: float, why: str) -> None:
        """Its time is up: a last check takes the place of the next planned one."""
        count = len(self.pairs)
        is_due = count >= stats.FEWEST_PAIRS and count not in stats.CHECKS
        if is_due and (verdict := self._judge(alpha, planned=True)) != "inconclusive":
            self.settle(verdict)
        else:
            self.settle("not_compared", why)

    def _judge(self, alpha: float, planned: bool) -> Verdict:
        pairs = [(pair["base"], pair["head"]) for pair in self.pairs]
        self.finding = stats.weigh(pairs, alpha, self.threshold, bool(self.higher_is_better), planned)
        if self.is_memory and self.finding.verdict != "unchanged":
            apart = statistics.median(abs(statistics.median(h) - statistics.median(b)) for b, h in pairs)
            if max(apart, abs(self.finding.head - self.finding.base)) < LEAST_BYTES:
                self.finding = replace(self.finding, verdict="unchanged", estimate=None)
                self.notes.add(_FEW_BYTES)
        if (
            self.higher_is_better is None
            and self.unit is not None
            and self.finding.verdict in ("slower", "faster")
        ):
            self.notes.add(_EITHER_WAY)
            return "slower"
        return self.finding.verdict

    def result(self, most_samples: int) -> BenchmarkResult:
        assert self.verdict is not None
        samples_per_side = max(1, most_samples // max(1, 2 * len(self.pairs)))
        notes = [_OWN_FILES] * self.own_files + sorted(self.notes) if self.pairs else []
        notes += [self.about_cause] * (self.verdict == "slower")
        most_chars = max(400, 2 * most_samples)  # in a huge suite, the messages share a limit too
        digits = 5 if self.unit is None else 15
        result = BenchmarkResult(
            suite=self.suite,
            name=self.full_name,
            verdict=self.verdict,
            message=clip(plain("\n".join(filter(None, [self.message, *notes]))), most_chars),
            head=self.lone_head,
            unit=("bytes" if self.is_memory else "seconds") if self.unit is None else self.unit,
            higher_is_better=bool(self.higher_is_better),
            results_changed=self.results_changed,
            profile=self.profile,
            flame=self.flame,
            chosen=plain(self.chosen),
            samples=[
                PairSamples(
                    **{
                        side: [_rounded(v, digits) for v in own[:samples_per_side]]
                        for side, own in pair.items()
                    }
                )
                for pair in self.pairs
            ],
        )
        if self.finding is not None and self.verdict not in ("failed", "skipped"):
            result.base, result.head = self.finding.base, self.finding.head
            if (found := self.finding.estimate) is not None:
                result.ratio, result.low, result.high = found.ratio, found.low, found.high
        return result
