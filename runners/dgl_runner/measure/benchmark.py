"""What is known about one benchmark so far, and the verdict that follows from it."""

import statistics
from dataclasses import dataclass, field

from dgl_runner.measure import direction, stats
from dgl_runner.measure.pairs import Pace, Turn
from dgl_runner.protocol import MAX_MESSAGE_CHARS, BenchmarkResult, FunctionTime, PairSamples, Side, Verdict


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
    pace: Pace | None = None
    seconds: float = 0.0
    """How long its last turn took."""
    pairs: list[dict[Side, list[float]]] = field(default_factory=list)
    finding: stats.Finding | None = None
    lone_head: float | None = None
    unit: str | None = None
    """Of the values that it reports for itself. None where the driver times it."""
    higher_is_better: bool | None = None
    """Until the warm-up, only what the suite's settings say."""
    digests: list[dict[Side, str]] = field(default_factory=list)
    """Of its output, for each pair."""
    results_changed: bool = False
    profile: list[FunctionTime] = field(default_factory=list)

    @property
    def full_name(self) -> str:
        return f"{self.suite}.{self.name}" if self.name else self.suite

    @property
    def most_pairs(self) -> int:
        """As far as is known by now."""
        goes_on = len(self.pairs) > stats.USUAL_PAIRS or (self.finding is not None and self.finding.leans)
        return stats.CHECKS[-1] if goes_on else min(stats.USUAL_PAIRS, stats.CHECKS[-1])

    def settle(self, verdict: Verdict, message: str = "") -> None:
        self.verdict, self.message = verdict, message

    def warmed_up(self, turn: Turn, no_base: str | None) -> None:
        """`no_base` says why the base took no part, if it did not."""
        self.pace = turn.pace
        if head := turn.problems.get("head"):
            self.settle("skipped" if head.status == "skipped" else "failed", head.message)
            return
        self.unit = turn.unit
        if turn.cost:
            self.higher_is_better = False
        elif self.higher_is_better is None:
            self.higher_is_better = direction.higher_is_better(turn.unit or "")
        if base := turn.problems.get("base"):
            no_base = f"On the base it {base.status}: {base.message}"
        if no_base is not None:
            self.lone_head = statistics.median(turn.samples["head"]) if turn.samples else None
            self.settle("new", no_base)

    def measured(self, turn: Turn) -> None:
        if head := turn.problems.get("head"):
            self.settle("skipped" if head.status == "skipped" else "failed", head.message)
        elif base := turn.problems.get("base"):
            self.settle(
                "inconclusive", f"On the base it worked at first, and then {base.status}: {base.message}"
            )
        elif turn.unit != self.unit:
            self.settle("failed", f"Its unit was `{self.unit}` at first, and then `{turn.unit}`.")
        else:
            self.pairs.append(turn.samples)
            self.digests.append(turn.digests)

    def check(self, alpha: float, threshold: float) -> None:
        """Judge it, if a check is planned at this number of pairs."""
        if self.verdict is None and len(self.pairs) in stats.CHECKS:
            verdict = self._judge(alpha, threshold)
            if verdict != "inconclusive":
                self.settle(verdict)
            elif len(self.pairs) >= self.most_pairs:
                self.settle(
                    verdict, f"{len(self.pairs)} pairs of processes neither showed nor ruled out a change."
                )

    def cut_short(self, alpha: float, threshold: float) -> None:
        """The budget is spent: a last check takes the place of the next planned one."""
        if self.verdict is None:
            count = len(self.pairs)
            verdict = self._judge(alpha, threshold) if count >= stats.FEWEST_PAIRS else "inconclusive"
            self.settle(verdict, f"The `budget` was spent after {count} of up to {self.most_pairs} pairs.")

    def _judge(self, alpha: float, threshold: float) -> Verdict:
        pairs = [(pair["base"], pair["head"]) for pair in self.pairs]
        self.finding = stats.weigh(pairs, alpha, threshold, bool(self.higher_is_better))
        return self.finding.verdict

    def result(self, samples_per_side: int) -> BenchmarkResult:
        assert self.verdict is not None
        digits = 5 if self.unit is None else 15
        result = BenchmarkResult(
            suite=self.suite,
            name=self.full_name,
            verdict=self.verdict,
            message=plain(self.message),
            head=self.lone_head,
            unit="seconds" if self.unit is None else self.unit,
            higher_is_better=bool(self.higher_is_better),
            results_changed=self.results_changed,
            profile=self.profile,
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
