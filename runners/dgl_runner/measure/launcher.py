"""Starts a suite's pairs of workers: forked where that is cheaper and safe, and else afresh."""

import random
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from dgl_runner.measure.forking import ForkServerLost, ForkServers, Recipe, recipe_for
from dgl_runner.measure.pairs import Pair
from dgl_runner.measure.preparation.sides import Site
from dgl_runner.measure.workers import Event, Launch, fresh_launch
from dgl_runner.protocol import BenchmarkSuite, Side
from dgl_runner.system import Guard


def _fresh() -> Launch:
    return fresh_launch(random.SystemRandom().randrange(1, 2**32))


class Launcher:
    def __init__(
        self,
        suite: BenchmarkSuite,
        job: Event,
        scratch: Path,
        guard: Guard,
        fork_servers: ForkServers,
        say: Callable[[str], None],
    ) -> None:
        self._suite, self._job, self._scratch, self._guard = suite, job, scratch, guard
        self._fork_servers, self._say = fork_servers, say
        self._recipe: Recipe | None = None
        self._forks = suite.traits.process_each and sys.platform == "linux"
        """Whether a benchmark's own process is a fork of the worker. Otherwise it is a new worker."""

    @property
    def uses_forks(self) -> bool:
        return self._forks or self._recipe is not None

    @property
    def one_at_a_time(self) -> bool:
        """Whether each benchmark needs a pair of its own."""
        return self._suite.traits.process_each and not self._forks

    def collect(self, sites: Mapping[Side, Site], own_files: bool = False) -> Pair:
        """A pair that has only listed the benchmarks."""
        job = self._job | {"places": [], "own_files": own_files}
        with closing(self._start(_fresh(), sites, [], job)) as pair:
            pair.finish()
        if len(pair.collected) == 2:
            self._recipe = recipe_for(sites, pair.collected)
        return pair

    def start(self, sites: Mapping[Side, Site], names: Sequence[str], job: Event) -> Pair:
        job = {**self._job, **job, "forks": self._forks}
        if self._recipe is not None:
            with suppress(ForkServerLost):
                if forked := self._fork_servers.launch(self._recipe):
                    if not (pair := self._start(forked, sites, names, job)).lost:
                        return pair
                    pair.close()
            self._recipe = None
            self._tell_of_fresh_starts("Its sides cannot be forked from one import of its libraries")
        return self._start(_fresh(), sites, names, job)

    def finish(self, pair: Pair) -> None:
        if len(reports := pair.finish()) == 2 and self._recipe is not None:
            self._recipe.learn(reports)

    @contextmanager
    def without_forks(self) -> Iterator[None]:
        before = self._recipe, self._forks
        self._recipe, self._forks = None, False
        yield
        self._recipe, self._forks = before

    def stop_forking(self, cause: str) -> None:
        self._recipe, self._forks = None, False
        self._tell_of_fresh_starts(cause)

    def _start(self, launch: Launch, sites: Mapping[Side, Site], names: Sequence[str], job: Event) -> Pair:
        pair = Pair(self._suite, self._scratch, self._guard)
        try:
            pair.start(launch, sites, names, job)
        except BaseException:
            pair.close()
            raise
        return pair

    def _tell_of_fresh_starts(self, cause: str) -> None:
        self._say(f"{cause}, so every process of {self._suite.name} starts afresh, which is slower.")
