"""One suite within a comparison: finding its benchmarks, warming them up, and measuring them pair by pair."""

import random
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from dgl_runner.measure.adapter_job import adapter_job
from dgl_runner.measure.benchmark import Benchmark
from dgl_runner.measure.files import Layout
from dgl_runner.measure.forking import ForkServerLost, ForkServers, Recipe, recipe_for
from dgl_runner.measure.pairs import Pair, Problem, Turn
from dgl_runner.measure.plan import MeasureError
from dgl_runner.measure.sides import Site
from dgl_runner.measure.workers import Event, Launch, fresh_launch
from dgl_runner.protocol import BenchmarkSuite, Side
from dgl_runner.system import Guard


def _fresh() -> Launch:
    return fresh_launch(random.SystemRandom().randrange(1, 2**32))


def _problem_of(name: str, collected: Event) -> Event | None:
    """The problem of the module or folder that a benchmark is in."""
    problems: dict[str, Event] = collected["problems"]
    return next(
        (
            p
            for module, p in problems.items()
            if f"{name}.".startswith((f"{module}.", f"{module}[")) or not module
        ),
        None,
    )


class SuiteRun:
    def __init__(
        self,
        suite: BenchmarkSuite,
        layout: Layout,
        sites: Mapping[Side, Site],
        scratch: Path,
        guard: Guard,
        fork_servers: ForkServers,
        say: Callable[[str], None],
    ) -> None:
        self.suite, self._say = suite, say
        self._sites, self._scratch, self._guard, self._fork_servers = sites, scratch, guard, fork_servers
        self.benchmarks: list[Benchmark] = []
        self.unreadable: list[Benchmark] = []
        """What stands in for the head's modules that gave no benchmarks, or for the whole suite."""
        self._no_base: dict[str, str] = {}
        self._base_names: dict[str, None] = {}
        self._head: Event = {"names": [], "problems": {}}
        self._recipe: Recipe | None = None
        self._adapter = adapter_job(suite, layout, scratch)
        self._forks = suite.traits.process_each and sys.platform == "linux"
        """Whether a benchmark's own process is a fork of the worker. Otherwise it is a new worker."""
        self.spent = 0.0
        self.overhead = 0.0
        """How long the processes of its last round took to start."""

    @property
    def open(self) -> list[Benchmark]:
        return [benchmark for benchmark in self.benchmarks if benchmark.verdict is None]

    @property
    def budget_left(self) -> float:
        return float("inf") if self.suite.budget is None else self.suite.budget - self.spent

    def _collect(self, sites: Mapping[Side, Site]) -> Pair:
        with closing(Pair(self.suite, self._scratch, self._guard)) as pair:
            usable = {side: site for side, site in sites.items() if site.failure is None}
            pair.start(_fresh(), usable, [], self._adapter)
            pair.finish()
        return pair

    def survey_old_files(self) -> None:
        """Note what the base's own benchmark files hold, while they are in place."""
        base = self._sites["base"]
        if (base.checkout / self.suite.path).exists() and (old := self._collect({"base": base}).collected):
            self._base_names.update(dict.fromkeys(old["base"]["names"]))

    def survey(self) -> None:
        """Find the benchmarks, and check where each side takes its code from."""
        name, head = self.suite.name, self._sites["head"]
        if head.failure is not None:
            self.unreadable.append(Benchmark(name, "", "failed", head.failure))
            return
        if (head.checkout / self.suite.path).exists():
            pair = self._collect(self._sites)
            if "head" in pair.lost:
                message = f"Its benchmarks could not be collected. {pair.lost['head']}"
                self.unreadable.append(Benchmark(name, "", "failed", message))
                return
            self._take_in(pair)
        elif not self._base_names:
            raise MeasureError(f"The `path` of suite `{name}`, `{self.suite.path}`, does not exist.")
        self.benchmarks = [Benchmark(name, each) for each in self._head["names"]]
        for module, problem in self._head["problems"].items():
            self.unreadable.append(Benchmark(name, module, problem["status"], problem["message"]))
        present = set(self._head["names"])
        for each in self._base_names:
            if each not in present and _problem_of(each, self._head) is None:
                self.benchmarks.append(Benchmark(name, each, "removed"))

    def _take_in(self, pair: Pair) -> None:
        self._head = pair.collected["head"]
        for side in sorted(pair.collected, reverse=True):
            self._check_imports(side, pair.collected[side])
        base = pair.collected.get("base")
        if base is None:
            why = self._sites["base"].failure or pair.lost["base"]
            self._no_base = dict.fromkeys(self._head["names"], f"The suite does not start on the base. {why}")
            return
        self._base_names.update(dict.fromkeys(base["names"]))
        part = self.suite.traits.part
        for name in set(self._head["names"]) - set(base["names"]):
            problem = _problem_of(name, base)
            why = f"On the base its {part} {problem['status']}: {problem['message']}" if problem else ""
            self._no_base[name] = why
        self._recipe = recipe_for(self._sites, pair.collected)

    def _check_imports(self, side: Side, collected: Event) -> None:
        for package, origins in collected["origins"].items():
            if foreign := [origin for origin in origins if not self._sites[side].owns(origin)]:
                raise MeasureError(
                    f"In suite `{self.suite.name}` the {side} imports `{package}` from `{foreign[0]}`, "
                    "which is outside its own checkout and venv. Put the checkout's copy on "
                    "`PYTHONPATH` in `env`, or install it in `setup` with `venv: true`."
                )
            if not origins and side == "head" and not collected["problems"]:
                raise MeasureError(
                    f"Suite `{self.suite.name}` lists `{package}` in `imports`, but cannot import it."
                )

    def warm_up(self, progress: Callable[[], None]) -> None:
        """Run everything once and keep no sample: this fills caches on disk, and finds paces and failures."""
        both = [benchmark for benchmark in self.open if benchmark.name not in self._no_base]
        alone = [benchmark for benchmark in self.open if benchmark.name in self._no_base]
        self._warm_up(both, self._sites, progress)
        recipe, self._recipe = self._recipe, None
        forks, self._forks = self._forks, False
        if (recipe is not None or forks) and (failed := [b for b in both if b.verdict == "failed"]):
            # A fork is not quite a fresh process. Only a failure that also happens in a fresh one counts.
            self._warm_up(failed, self._sites, progress)
            if cured := next((benchmark for benchmark in failed if benchmark.verdict != "failed"), None):
                recipe, forks = None, False
                self._tell_of_fresh_starts(f"`{cured.full_name}` fails only in a forked process")
        head: dict[Side, Site] = {"head": self._sites["head"]}
        if forks:
            self._forks = True
            self._warm_up(alone, head, progress)
            self._forks, alone = False, [benchmark for benchmark in alone if benchmark.verdict == "failed"]
        self._warm_up(alone, head, progress)
        self._recipe, self._forks = recipe, forks

    def _warm_up(
        self, chosen: list[Benchmark], sites: Mapping[Side, Site], progress: Callable[[], None]
    ) -> None:
        for benchmark, turn in self._turns(chosen, sites):
            benchmark.verdict, benchmark.message = None, ""
            benchmark.warmed_up(turn, self._no_base.get(benchmark.name))
            progress()

    def measure(self, progress: Callable[[], None]) -> None:
        """Add one pair to every benchmark that has no verdict yet."""
        for benchmark, turn in self._turns(self.open, self._sites):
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
            for benchmark, turn in self._turns(copies, self._sites, job):
                if not turn.problems:
                    turns[benchmark.name].append(turn)
        return ((benchmark, turns[benchmark.name]) for benchmark in chosen)

    def _turns(
        self, chosen: list[Benchmark], sites: Mapping[Side, Site], job: Event | None = None
    ) -> Iterator[tuple[Benchmark, Turn]]:
        """Run each benchmark once, while the budget lasts."""
        self.overhead = 0.0
        apart = self.suite.traits.process_each and not self._forks
        for batch in [[benchmark] for benchmark in chosen] if apart else [chosen]:
            yield from self._share_a_pair(batch, sites, job or {})

    def _share_a_pair(
        self, chosen: list[Benchmark], sites: Mapping[Side, Site], job: Event
    ) -> Iterator[tuple[Benchmark, Turn]]:
        """After a crash or a hang, a new pair takes over."""
        waiting = chosen[::-1]
        while waiting and self.budget_left > 0:
            began, before = time.monotonic(), self.spent
            names = [benchmark.name for benchmark in reversed(waiting)]
            with closing(self._start(sites, names, job)) as pair:
                if pair.lost:
                    problems = {side: Problem("failed", why) for side, why in pair.lost.items()}
                    yield from ((benchmark, Turn(None, problems=problems)) for benchmark in reversed(waiting))
                    return
                self.overhead += pair.start_seconds
                while waiting and not pair.lost and self.budget_left > 0:
                    benchmark, turn_began = waiting.pop(), time.monotonic()
                    turn = pair.take_turn(benchmark.pace)
                    benchmark.seconds = time.monotonic() - turn_began
                    self.spent = before + time.monotonic() - began
                    yield benchmark, turn
                if not waiting and len(reports := pair.finish()) == 2 and self._recipe is not None:
                    self._recipe.learn(reports)

    def _start(self, sites: Mapping[Side, Site], names: Sequence[str], job: Event) -> Pair:
        job = {**self._adapter, **job, "forks": self._forks}
        if self._recipe is not None:
            with suppress(ForkServerLost):
                if forked := self._fork_servers.launch(self._recipe):
                    if not (pair := self._start_with(forked, sites, names, job)).lost:
                        return pair
                    pair.close()
            self._recipe = None
            self._tell_of_fresh_starts("Its sides cannot be forked from one import of its libraries")
        return self._start_with(_fresh(), sites, names, job)

    def _start_with(
        self, launch: Launch, sites: Mapping[Side, Site], names: Sequence[str], job: Event
    ) -> Pair:
        pair = Pair(self.suite, self._scratch, self._guard)
        try:
            pair.start(launch, sites, names, job)
        except BaseException:
            pair.close()
            raise
        return pair

    def _tell_of_fresh_starts(self, cause: str) -> None:
        self._say(f"{cause}, so every process of {self.suite.name} starts afresh, which is slower.")
