"""A project with long names and odd values: a history, a matrix, a comparison and a bisection."""

import json

from tests.browser.scene import Project
from tests.service.world import benchmark, case


def long(start, length=120):
    return (start + "_of_a_name_that_never_ends" * 5)[:length]


SLOW, TITLE, BRANCH, TEST = long("kernel.b.test_slow"), long("Title"), long("branch"), long("test_broken")
STAGE = long("Stage", 100)
"""The longest that a stage's name can be."""
UNIT = "minibatches/second"
_GROWN = {
    "function": long("gather"),
    "file": long("lib/"),
    "line": 7,
    "own": True,
    "base": 1e-3,
    "head": 2e-3,
}
_SAMPLES = [{"base": [45_000 + step, 45_100], "head": [65_000, 64_000 - step]} for step in (0, 300, 700)]


def _pipeline(*suites):
    own = {"run": "x", "when": "pull_request"}
    stages = [
        {"name": "Lint", **own},
        {"name": "Test", "needs": ["Lint"], "matrix": {"python": ["3.11", "3.12"], "torch": [2, 3]}, **own},
        {"name": STAGE, "needs": ["Test"], "always": True, **own},
    ]
    suite = {"kind": "pytest-benchmark", "path": "perf", "history": {"push": True}}
    return json.dumps({"stages": stages, "suites": dict.fromkeys(suites, suite)})


def _row(name, base, head, verdict=None, **others):
    verdict = verdict or ("slower" if head > base else "faster" if head < base else "unchanged")
    row = benchmark(
        name, verdict, head / base if base else 1, base=base, head=head, **{"unit": UNIT} | others
    )
    return row if base else row | {"ratio": None, "low": None, "high": None}


class Awkward(Project):
    def __init__(self, world, **settings):
        super().__init__(world, _pipeline("kernel", "old"), **settings)
        self.runner = self.runners[0]
        self._history()
        self.open_pull(BRANCH, TITLE)
        self.failed = self.newest_build()
        while attempt := self.runner.claim():
            world.wait(20)
            is_broken = "3.12" in attempt.stage and attempt.stage.rstrip(")").endswith("3")
            tests = [case(TEST, message=long("ValueError: ", 300)), case(long("test_wobbly"), flaky=True)]
            attempt.log(long("line", 120) + "\n")
            attempt.report("failed" if is_broken else "succeeded", tests=tests * is_broken)
        self._compare()
        self._bisect()

    def _history(self):
        """Three runs. The second spans three commits, and before the third a suite is removed."""
        courses = {
            SLOW: (45_000, 45_000, 90_000, 85_500),
            "kernel.b.test_tripled": (100, 100, 100, 300),
            "kernel.b.test_fails": (200, 200, 100, None),
            "kernel.b.test_gained": (200, 200, 100, 100),
            "old.b.test_gone": (100, 100, 100),
        }
        for run, subjects in enumerate(
            (["Start"], ["Add a cache", "Tidy", long("Subject")], ["Drop a suite"])
        ):
            for subject in subjects:
                files = {".dgl-bot.yml": _pipeline("kernel")} if run == 2 else {"a.txt": subject}
                self.git.commit("main", files, message=subject)
            self.push(None)
            rows = [
                {"suite": "kernel", "name": name, "verdict": "failed"}
                if values[run + 1] is None
                else _row(name, *values[run : run + 2], "inconclusive" if values[run + 1] == 300 else None)
                for name, values in courses.items()
                if values[run + 1 :]
            ]
            self.runner.claim().report(benchmarks=rows)

    def _compare(self):
        self.comment("@dgl-bot run cpu kernel")
        self.compared = self.newest_build()
        self.rows = [
            _row(SLOW, 45_000, 65_000, samples=_SAMPLES, profile=[_GROWN], chosen="It calls `gather`."),
            _row("kernel.b.test_across", -5, 5, unit="dB"),
            _row("kernel.b.test_from_zero", 0, 7, unit="dB"),
            _row("kernel.b.test_same", 100, 99.99, "unchanged"),
            {"suite": "kernel", "name": "kernel.b.test_off", "verdict": "skipped", "message": "No `torch`."},
        ]
        self.runner.claim().report(benchmarks=self.rows)

    def _bisect(self):
        """The fourth commit does it, the second does not build, and the confirmation cannot run."""
        self.commits = [self.git.sha(BRANCH)]
        self.commits += [
            self.git.commit(BRANCH, {"b.txt": str(n)}, message=long(f"Step_{n}")) for n in range(4)
        ]
        self.push(None)
        self.runner.finish_all()
        self.bisected = self.bisect(confirms=False)

    def bisect(self, confirms):
        self.comment("@dgl-bot bisect cpu kernel")
        while attempt := self.runner.claim():
            base, profile = attempt.assignment.source.base_commit, [_GROWN] * attempt.work.profile
            if attempt.stage == "Confirmation" and not confirms:
                attempt.report("error", message="No benchmark has that name.")
            elif base == self.commits[1]:
                attempt.report(benchmarks=[{"suite": "kernel", "name": SLOW, "verdict": "new", "head": 200}])
            else:
                before = 200 if base in self.commits[3:] else 100
                attempt.report(benchmarks=[_row(SLOW, before, 200, profile=profile * (before == 100))])
        return self.newest_build()
