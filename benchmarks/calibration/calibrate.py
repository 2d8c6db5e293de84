"""How often each tool raises a false alarm, and how often it catches a planted slowdown.

    python benchmarks/calibration/calibrate.py FOLDER [--machine quiet|loaded] [--runs 40] [--jobs N]

Each run compares two new commits. Twelve of fourteen benchmarks have identical code. The other two,
different ones each time, do 5% and 3% more work on the quiet machine, and 10% and 5% more on the loaded one,
where each core has a busy loop or another run. Runs add up in FOLDER/runs.jsonl, so the command can be
stopped and repeated. `asv` must be on PATH.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from project import NAMES, Project
from tools import TOOLS

PLANTED = {"quiet": (5, 3), "loaded": (10, 5)}


@contextmanager
def busy_loops(count: int) -> Iterator[None]:
    loop = f"import os\nwhile os.getppid() == {os.getpid()}:\n    sum(range(100_000))"
    # In sessions of their own, since Linux may share the cores out by session.
    processes = [subprocess.Popen([sys.executable, "-c", loop], start_new_session=True) for _ in range(count)]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def one_run(projects: SimpleQueue[Project], machine: str, tool: str, index: int) -> dict[str, Any]:
    project = projects.get()
    # Each benchmark has its turn, and the quick ones do not all come first.
    planted = [NAMES[(5 * index + offset) % len(NAMES)] for offset in (0, 7)]
    try:
        base, head = project.commit({}), project.commit(dict(zip(planted, PLANTED[machine], strict=True)))
        if tool == "asv" and not (project.folder / ".asv/env").exists():
            TOOLS[tool](project, base, head)  # makes its environment, which is not to be timed
        began = time.monotonic()
        verdicts = TOOLS[tool](project, base, head)
        seconds = time.monotonic() - began
    finally:
        projects.put(project)
    return {"machine": machine, "tool": tool, "planted": planted, "seconds": seconds, "verdicts": verdicts}


def table(runs: list[dict[str, Any]]) -> Iterator[str]:
    yield "| Machine | Tool | Any false alarm | Changes caught | Identical code `unchanged` | Wall time |"
    yield "|---|---|---|---|---|---|"
    for machine, percents in PLANTED.items():
        by_tool = {tool: [r for r in runs if (r["machine"], r["tool"]) == (machine, tool)] for tool in TOOLS}
        # Times come from the rounds that every tool took part in.
        rounds = min((len(own) for own in by_tool.values() if own), default=0)
        for tool, own in by_tool.items():
            if not own:
                continue
            same = [[v for name, v in run["verdicts"].items() if name not in run["planted"]] for run in own]
            alarms = sum(bool({"slower", "faster"} & set(verdicts)) for verdicts in same)
            caught = ", ".join(
                f"+{percent}% in {sum(run['verdicts'][run['planted'][index]] == 'slower' for run in own)}"
                for index, percent in enumerate(percents)
            )
            unchanged = statistics.fmean(verdict == "unchanged" for verdicts in same for verdict in verdicts)
            seconds = statistics.fmean(run["seconds"] for run in own[:rounds])
            counts = f"{alarms} of {len(own)} | {caught}"
            yield f"| {machine} | {tool} | {counts} | {unchanged:.0%} | {seconds:.0f} s |"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--machine", choices=list(PLANTED))
    parser.add_argument("--runs", type=int, default=40, help="for each tool and machine, in all")
    parser.add_argument("--tools", default=",".join(TOOLS))
    parser.add_argument(
        "--jobs", type=int, default=1, help="loaded runs at once; each takes a busy loop's place"
    )
    options = parser.parse_args()
    projects: SimpleQueue[Project] = SimpleQueue()
    for number in range(options.jobs):
        projects.put(Project(options.folder.resolve() / f"project-{number}"))
    file = options.folder / "runs.jsonl"
    file.touch()
    runs = [json.loads(line) for line in file.read_text().splitlines()]
    for machine in [options.machine] if options.machine else PLANTED:
        done = Counter(run["tool"] for run in runs if run["machine"] == machine)
        due = [(tool, n) for n in range(options.runs) for tool in options.tools.split(",") if n >= done[tool]]
        jobs = options.jobs if machine == "loaded" else 1
        loops = max(0, (os.cpu_count() or 1) + 1 - jobs) if machine == "loaded" else 0
        with busy_loops(loops), ThreadPoolExecutor(jobs) as pool:
            try:
                for pending in [pool.submit(one_run, projects, machine, *each) for each in due]:
                    runs.append(pending.result())
                    with file.open("a") as lines:
                        print(json.dumps(runs[-1]), file=lines)
            finally:
                pool.shutdown(cancel_futures=True)
    print("\n".join(table(runs)))


if __name__ == "__main__":
    main()
