"""Which benchmarks each side's files hold, and the rows that follow from that alone. Pure."""

from collections.abc import Collection
from dataclasses import dataclass, field

from dgl_runner.measure.benchmark import Benchmark
from dgl_runner.measure.harness.names import by_function
from dgl_runner.measure.problems import ABSENT, Problem, verdict_for


def _is_within(name: str, module: str) -> bool:
    return not module or f"{name}.".startswith((f"{module}.", f"{module}["))


@dataclass(frozen=True)
class Listing:
    names: dict[str, str] = field(default_factory=dict)
    """Each with its module."""
    problems: dict[str, Problem] = field(default_factory=dict)
    """Of each module or folder that gave no benchmarks. The empty name stands for the whole suite."""
    untimed: frozenset[str] = frozenset()
    """Those that report their own values."""

    def obstacle(self, name: str) -> Problem | None:
        """Why a benchmark cannot be run. None if it was found."""
        if name in self.names:
            return None
        return next((p for module, p in self.problems.items() if _is_within(name, module)), ABSENT)

    def within(self, module: str) -> list[str]:
        return [name for name in self.names if _is_within(name, module)]


@dataclass(frozen=True)
class Survey:
    head: Listing
    shared: Listing
    """The base's, with the head's benchmark files."""
    own: Listing
    """The base's, with its own. It is `shared` where the files are the same."""

    def measured_for(self, rows: list[Benchmark], measures: Collection[str]) -> list[Benchmark]:
        """Each timed benchmark gets a row for each measure. The times come first, and so get the budget."""
        untimed = self.head.untimed | self.shared.untimed | self.own.untimed
        in_memory = [row.for_memory() for row in rows if "memory" in measures and row.name not in untimed]
        return [row for row in rows if "time" in measures or row.name in untimed] + in_memory

    def rows(self, suite: str) -> tuple[list[Benchmark], list[Benchmark]]:
        """One for each benchmark, and one for each module of the head that failed or skipped as a whole."""
        benchmarks, modules = [Benchmark(suite, name) for name in self.head.names], []
        for module, problem in self.head.problems.items():
            hidden = [name for name in self.own.within(module) if name not in self.head.names]
            if problem.status == "skipped" and hidden:
                benchmarks += [Benchmark(suite, name, *verdict_for(problem, None)) for name in hidden]
            else:
                row = Benchmark(
                    suite, module, *verdict_for(problem, None if hidden else self.own.obstacle(module))
                )
                row.stands_for = [f"{suite}.{name}" for name in hidden]
                modules.append(row)
        unmatched = by_function(name for name in self.head.names if self.shared.obstacle(name) is ABSENT)
        # Functions that the base can run only from its own files, if at all, with other parameters.
        novel = {
            function: names
            for function, names in by_function(self.head.names).items()
            if self.own.names.keys().isdisjoint(names)
            and self.shared.obstacle(names[0]) not in (None, ABSENT)
        }
        for name in self.own.names | self.shared.names:
            if self.head.obstacle(name) is not ABSENT:
                continue
            # The very same function, in the very same file, gives the head other names.
            if name in self.shared.names and (others := unmatched.get(name.partition("[")[0])):
                why = f"The head names its parameters otherwise, as in `{others[0]}`. Give them fixed ids."
                benchmarks.append(Benchmark(suite, name, "not_compared", why))
            elif others := novel.get(name.partition("[")[0]):
                why = f"The base cannot run the head's file, whose parameters differ: `{others[0]}`."
                benchmarks.append(Benchmark(suite, name, "not_compared", why))
            else:
                benchmarks.append(Benchmark(suite, name, "removed"))
        return benchmarks, modules
