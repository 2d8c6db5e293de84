"""Where a suite's time goes: which benchmarks start, how long each is sampled, and which are dropped. Pure.

A suite is measured in rounds, each with a new pair of interpreters. A round first takes the benchmarks in
progress, and then starts others while that leaves time to finish them.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice

from dgl_runner.measure import stats
from dgl_runner.measure.benchmark import Benchmark
from dgl_runner.measure.turns import Effort, Turn

ROUND_SECONDS = 45.0
"""A longer round starts no more benchmarks, so that verdicts come steadily."""
_STARTS_IN_A_ROUND = 10
"""Where imports are slow, a round may last as long as so many starts of a pair."""
_TURN_SECONDS = 0.3
_PRECISION = 0.15
"""Of the margin of `unchanged`. A process's luck is larger, and only more pairs average that out."""
_PATIENCE, LEAST_PATIENCE = 0.75, 20.0
"""Those that show no sign of a change get this share of the first pairs' time on top, or so many seconds."""
_FEWEST_CANDIDATES = 50


class Schedule:
    def __init__(self, benchmarks: Iterable[Benchmark]) -> None:
        self.waiting = deque(benchmarks)
        self.started: list[Benchmark] = []
        self.start_seconds = 0.0
        """How long the last pair took to start."""
        self._first_seconds = self._further_seconds = self._warm_up_seconds = 0.0
        self._warmed_up, self._in_round = 0, 1

    @property
    def _usual_turn(self) -> float:
        return self._warm_up_seconds / self._warmed_up if self._warmed_up else _TURN_SECONDS

    @property
    def _round_seconds(self) -> float:
        return max(ROUND_SECONDS, _STARTS_IN_A_ROUND * self.start_seconds)

    def next_round(self, left: float) -> list[Benchmark]:
        """Those in progress, and as many others as may get their turn."""
        room = min(self._round_seconds, left) - sum(benchmark.seconds for benchmark in self.started)
        most = (
            max(_FEWEST_CANDIDATES, int(2 * room / self._usual_turn)) if room > 0 or not self.started else 0
        )
        chosen = [*self.started, *islice(self.waiting, most)]
        self._in_round = len(chosen)
        return chosen

    def may_start(self, in_round: float, left: float) -> bool:
        """Whether there is time for one more, even if it and all the others turn out to have changed."""
        pairs, open_ones = stats.CHECKS[0], [b for b in self.started if b.verdict is None]
        owed = sum(b.seconds * max(1, pairs - len(b.pairs)) for b in open_ones)
        needed = owed + pairs * self._usual_turn + (pairs - 1) * self.start_seconds
        return not open_ones or (in_round < self._round_seconds and needed <= left)

    def start(self, benchmark: Benchmark) -> None:
        self.waiting.remove(benchmark)
        self.started.append(benchmark)

    def effort(self, benchmark: Benchmark) -> Effort:
        """The dearer it is to get a benchmark ready, the more it pays to sample it well."""
        overhead = benchmark.set_up_seconds + self.start_seconds / self._in_round
        stubborn = 2 if benchmark.finding else 1
        precision = _PRECISION * stats.unchanged_margin(benchmark.threshold)
        return Effort(precision, stubborn * max(_TURN_SECONDS, overhead / 2))

    def took(self, benchmark: Benchmark, turn: Turn) -> None:
        """Before the benchmark itself learns of the turn."""
        seconds = turn.seconds + self.start_seconds / self._in_round
        if benchmark.pace is None:
            self._warmed_up, self._warm_up_seconds = self._warmed_up + 1, self._warm_up_seconds + turn.seconds
        if benchmark.finding is None:
            self._first_seconds += seconds
        elif not benchmark.leans:
            self._further_seconds += seconds

    def end_round(self) -> None:
        self.started = [benchmark for benchmark in self.started if benchmark.verdict is None]

    def beyond(self, left: float) -> Iterator[tuple[Benchmark, float]]:
        """Those that the time left would not settle, each with the seconds that it would need."""
        for benchmark in self.started:
            seconds = benchmark.pairs_to_go * (benchmark.seconds + self.start_seconds)
            if benchmark.finding and seconds > 2 * left:
                yield benchmark, seconds

    def not_worth_it(self) -> Iterator[Benchmark]:
        """Of those that are only too noisy to be cleared, the dearest."""
        spare = max(LEAST_PATIENCE, _PATIENCE * self._first_seconds) - self._further_seconds
        noisy = [b for b in self.started if b.finding and not b.leans and b.verdict is None]
        rounds = max((b.pairs_to_go for b in self.started if b.leans or not b.finding), default=0)
        for benchmark in sorted(noisy, key=lambda b: b.pairs_to_go * b.seconds):
            more_rounds = 0 if self.waiting else max(0, benchmark.pairs_to_go - rounds)
            seconds = benchmark.pairs_to_go * benchmark.seconds + more_rounds * self.start_seconds
            if seconds > spare:
                yield benchmark
            else:
                spare, rounds = spare - seconds, rounds + more_rounds

    def seconds_left(self) -> float:
        """An estimate, for all that have no verdict."""
        open_ones, usual = [b for b in self.started if b.verdict is None], stats.FIRST_CHECK + 1
        turns = (
            sum(b.pairs_to_go * b.seconds for b in open_ones) + len(self.waiting) * usual * self._usual_turn
        )
        last = max([b.pairs_to_go for b in open_ones] + [usual] * bool(self.waiting), default=0)
        return turns + max(last, turns / self._round_seconds) * self.start_seconds
