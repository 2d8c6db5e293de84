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

from .clock import now
from .formats.figures import Entry, Figure
from .names import distinct
from .outcomes import NotMeasured, Value, describe_exit, tail
from .results_file import by_name, read_entries
from .worker import Worker

_WHOLE_RUN = "run"
"""The only benchmark of commands that write no results."""
_WALL_TIME = "Its commands write no results, so this is their wall time, whatever they print."


class _Runs:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._scratch = Path(worker.job["scratch"])
        self._made: list[tuple[dict[str, Figure | NotMeasured], float] | NotMeasured] = []

    def get(self, index: int) -> tuple[dict[str, Figure | NotMeasured], float]:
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

    def _run(self) -> tuple[dict[str, Figure | NotMeasured], float]:
        entries: list[Entry] = []
        writers: dict[str, str] = {}
        seconds, expects_results, file = 0.0, False, self._scratch / "results"
        for script, argv in self._worker.job["commands"]:
            seconds += self._execute(script, argv, file)
            if file.exists():
                expects_results, others = True, {name for name, by in writers.items() if by != script}
                for given, figure in read_entries(file):
                    # Another command's benchmark of the same name is another benchmark.
                    name = distinct(self._worker.name(" ".join(given.split())), others)
                    writers[name] = script
                    entries.append((name, figure))
                file.unlink()
            expects_results |= "DGL_RESULTS_FILE" in script
        if expects_results and not entries:
            raise NotMeasured("failed", "It wrote no benchmark to `DGL_RESULTS_FILE`.")
        return by_name(entries or [(_WHOLE_RUN, Figure(seconds, "seconds", note=_WALL_TIME))]), seconds

    def _execute(self, script: str, argv: list[str], file: Path) -> float:
        log, variables = self._scratch / "printed", {**os.environ, "DGL_RESULTS_FILE": str(file)}
        with log.open("wb") as output:
            began = now()
            try:
                code = subprocess.call(argv, env=variables, stdout=output, stderr=output)
            except OSError as error:
                raise NotMeasured(
                    "failed", f"The shell `{argv[0]}` cannot be started: {error.strerror}."
                ) from None
            seconds = now() - began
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
        return Value(
            figure.value,
            figure.unit,
            cost=False,
            wall=seconds,
            exit_codes=figure.exit_codes,
            note=figure.note,
            higher_is_better=figure.higher_is_better,
        )

    worker.serve_values(sample)


def main(worker: Worker) -> None:
    # The check of `imports` must not find what a script that the command starts would not.
    sys.path.remove(str(Path.cwd()))
    names = worker.job["known_names"]
    try:
        if not names:
            worker.limit(worker.job["timeout"])
        # The run that finds the names is made on both sides at once, and so is no sample.
        names = names or list(_Runs(worker).get(0)[0])
        worker.collected(dict.fromkeys(names, ""), {})
    except NotMeasured as problem:
        worker.collected({}, {"": problem.fields()})
    runs = _Runs(worker)
    for name in worker.wanted({name: name for name in names}):
        if not worker.wait_for_turn():
            break
        try:
            _serve(worker, runs, name or "")
            worker.done("passed")
        except NotMeasured as problem:
            worker.done(**problem.fields())
