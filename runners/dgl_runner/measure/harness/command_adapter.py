"""Runs a suite of kind `command` for the driver.

One run of its commands gives a sample of every benchmark. The first benchmark's turn makes the runs, in the
order that the driver chooses, and the others' turns read them again.
"""

from __future__ import annotations

import itertools
import os
import subprocess
import sys
from pathlib import Path
from time import perf_counter

from .names import on_either_side
from .outcomes import NotMeasured, Value, describe_exit, tail
from .results_file import Entry, Figure, by_name, read_entries
from .worker import Worker

_WHOLE_RUN = "run"
"""The only benchmark of commands that write no results."""


class _Runs:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._scratch = Path(worker.job["scratch"])
        self._made: list[tuple[dict[str, Figure], float] | NotMeasured] = []

    def get(self, index: int) -> tuple[dict[str, Figure], float]:
        """A run's figures, and how long it took. Raises `NotMeasured`."""
        if index == len(self._made):
            try:
                self._made.append(self._run())
            except NotMeasured as problem:
                self._made.append(problem)
        run = self._made[index]
        if isinstance(run, NotMeasured):
            raise run
        return run

    def _run(self) -> tuple[dict[str, Figure], float]:
        entries: list[Entry] = []
        seconds, wrote, file = 0.0, False, self._scratch / "results"
        for script, argv in self._worker.job["commands"]:
            seconds += self._execute(script, argv, file)
            if file.exists():
                entries += read_entries(file)
                wrote = True
                file.unlink()
        if wrote and not entries:
            raise NotMeasured("failed", "It wrote no benchmark to `DGL_RESULTS_FILE`.")
        checkout = str(Path.cwd())
        named = [(on_either_side(name, checkout), figure) for name, figure in entries]
        return by_name(named or [(_WHOLE_RUN, (seconds, "seconds"))]), seconds

    def _execute(self, script: str, argv: list[str], file: Path) -> float:
        log, variables = self._scratch / "printed", {**os.environ, "DGL_RESULTS_FILE": str(file)}
        with log.open("wb") as output:
            began = perf_counter()
            try:
                code = subprocess.call(argv, env=variables, stdout=output, stderr=output)
            except OSError as error:
                raise NotMeasured(
                    "failed", f"The shell `{argv[0]}` cannot be started: {error.strerror}."
                ) from None
            seconds = perf_counter() - began
        if code != 0:
            command = script.strip().partition("\n")[0][:200]
            raise NotMeasured(
                "failed", f"The command `{command}` {describe_exit(code)}.\n{tail(log)}".strip()
            )
        return seconds


def _serve(worker: Worker, runs: _Runs, name: str) -> None:
    indexes = itertools.count()

    def sample() -> Value:
        figures, seconds = runs.get(next(indexes))
        figure = figures.get(name, NotMeasured("failed", "It was reported by one run, but not by the next."))
        if isinstance(figure, NotMeasured):
            raise figure
        return Value(*figure, cost=False, wall=seconds)

    worker.serve_values(sample)


def main(worker: Worker) -> None:
    # The check of `imports` must not find what a script that the command starts would not.
    sys.path.remove(str(Path.cwd()))
    runs, names = _Runs(worker), worker.job["names"]
    try:
        if not names:
            worker.limit(worker.job["timeout"])
        worker.collected(names or list(runs.get(0)[0]), {})
    except NotMeasured as problem:
        worker.collected([], {"": problem.fields()})
    for name in names:
        worker.wait_for_turn()
        try:
            _serve(worker, runs, name)
            worker.done("passed")
        except NotMeasured as problem:
            worker.done(**problem.fields())
