"""What is known about one benchmark so far, and the verdict that follows from it."""

import statistics
from dataclasses import dataclass, field

from dgl_runner.measure import stats
from dgl_runner.measure.pairs import Pace, Turn
from dgl_runner.protocol import MAX_MESSAGE_CHARS, BenchmarkResult, PairSamples, Side, Verdict


def plain(text: str) -> str:
    """Fit for a `Message`."""
    return text.encode(errors="backslashreplace").decode().replace("\0", "")[:MAX_MESSAGE_CHARS]


def _rounded(value: float) -> float:
    return float(f"{value:.5g}")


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
    estimate: stats.Estimate | None = None
    lone_head: float | None = None

    @property
    def full_name(self) -> str:
        return f"{self.suite}.{self.name}" if self.name else self.suite

    def settle(self, verdict: Verdict, message: str = "") -> None:
        self.verdict, self.message = verdict, message

    def rehearsed(self, turn: Turn, no_base: str | None) -> None:
        """`no_base` says why the base took no part, if it did not."""
        self.pace = turn.pace
        if head := turn.problems.get("head"):
            self.settle("skipped" if head.status == "skipped" else "failed", head.message)
            return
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
        else:
            self.pairs.append(turn.samples)

    def look(self, alpha: float, threshold: float) -> None:
        """Judge it, if a look is planned at this number of pairs."""
        if self.verdict is None and len(self.pairs) in stats.LOOKS:
            verdict = self._judge(alpha, threshold)
            if verdict != "inconclusive":
                self.settle(verdict)
            elif len(self.pairs) == stats.LOOKS[-1]:
                self.settle(
                    verdict, f"{len(self.pairs)} pairs of processes neither showed nor ruled out a change."
                )

    def cut_short(self, alpha: float, threshold: float) -> None:
        """The budget is spent: a last look takes the place of the next planned one."""
        if self.verdict is None:
            count = len(self.pairs)
            verdict = self._judge(alpha, threshold) if count >= stats.FEWEST_PAIRS else "inconclusive"
            self.settle(verdict, f"The `budget` was spent after {count} of up to {stats.LOOKS[-1]} pairs.")

    def _judge(self, alpha: float, threshold: float) -> Verdict:
        ratios = [stats.pair_log_ratio(pair["base"], pair["head"]) for pair in self.pairs]
        self.estimate = stats.estimate(ratios, alpha)
        return stats.judge(self.estimate, threshold)

    def result(self, samples_per_side: int) -> BenchmarkResult:
        assert self.verdict is not None
        result = BenchmarkResult(
            suite=self.suite,
            name=self.full_name,
            verdict=self.verdict,
            message=plain(self.message),
            head=self.lone_head,
            samples=[
                PairSamples(
                    **{side: [_rounded(v) for v in own[:samples_per_side]] for side, own in pair.items()}
                )
                for pair in self.pairs
            ],
        )
        if self.estimate is not None and self.verdict not in ("failed", "skipped"):
            result.ratio, result.low, result.high = self.estimate.ratio, self.estimate.low, self.estimate.high
            # The head's time follows from the paired ratio, so that the three figures agree.
            result.base = statistics.median(statistics.median(pair["base"]) for pair in self.pairs)
            result.head = result.base * result.ratio
        return result
