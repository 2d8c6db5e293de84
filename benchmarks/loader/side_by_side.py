"""Measure boltpipe beside GraphBolt, DGL's older loader and PyG, in interleaved rounds.

benchmarks/loader/install-peers.sh PEERS
python benchmarks/loader/side_by_side.py PEERS [--workload typed]
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import dataset
import psutil

HERE = Path(__file__).resolve().parent
PEERS = {"graphbolt": "env_dgl", "dgl_dataloading": "env_dgl", "pyg": "env_pyg"}
OURS = ["boltpipe", "boltpipe_pyg"]
# glibc then keeps freed memory, which spares the peers most of their page faults. boltpipe runs without it.
TUNED_MALLOC = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(8 << 30)}
QUIET_CORES, TRIES = 0.1, 3

Rounds = dict[tuple[str, int], list[dict[str, float]]]


class Contender:
    def __init__(self, name: str, threads: int, peers: Path, data: Path, workload: str) -> None:
        self.name, self.threads = name, threads
        env = {**os.environ, "OMP_NUM_THREADS": str(threads), "DGLBACKEND": "pytorch"}
        env |= {"PYTHONPATH": str(HERE.parents[1] / "loader"), **(TUNED_MALLOC if name in PEERS else {})}
        python = peers / PEERS[name] / "bin/python" if name in PEERS else sys.executable
        skipped = 2 * threads + 2 if name in OURS else 0
        command = [python, HERE / "contenders.py", name, str(threads), str(skipped), data, workload]
        pipe = subprocess.PIPE
        self._process: Any = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=env)

    def answer(self) -> Any:
        if not (line := self._process.stdout.readline()):
            raise SystemExit(f"{self.name} ended with exit code {self._process.wait()}")
        return json.loads(line)

    def measure(self, case: str, fetch: bool, seconds: float) -> Any:
        """Measure again while other programs take the CPU. The result itself never decides that."""
        for _ in range(TRIES):
            start, before = time.perf_counter(), self._cpu_of_others()
            print(json.dumps([case, fetch, seconds]), file=self._process.stdin, flush=True)
            result = self.answer()
            result["others"] = (self._cpu_of_others() - before) / (time.perf_counter() - start)
            if result["others"] <= QUIET_CORES:
                break
        return result

    def _cpu_of_others(self) -> float:
        machine, own = psutil.cpu_times(), psutil.Process(self._process.pid).cpu_times()
        return float(machine.user + machine.nice + machine.system - own.user - own.system)

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()


def ratio(ours: list[dict[str, float]], theirs: list[dict[str, float]]) -> str:
    """The median and range of the ratios within each round."""
    ratios = [a["rate"] / b["rate"] for a, b in zip(ours, theirs, strict=True)]
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f}-{max(ratios):.2f})"


def report(rounds: Rounds) -> None:
    print(
        "| contender | threads | batches/s | nodes | edges | boltpipe over it | boltpipe.pyg over it "
        "| over its own 1 thread |"
    )
    print("|---|---|---|---|---|---|---|---|")
    for (name, threads), results in rounds.items():
        rate, nodes, edges = (
            statistics.median(each[k] for each in results) for k in ("rate", "nodes", "edges")
        )
        lead = " | ".join(
            ratio(rounds[each, threads], results) if name not in OURS and (each, threads) in rounds else ""
            for each in OURS
        )
        gain = ratio(results, rounds[name, 1]) if threads > 1 and (name, 1) in rounds else ""
        print(
            f"| {name} | {threads} | {rate:.1f} | {nodes:.0f} | {edges:.0f} | {lead} | {gain} |", flush=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("peers", type=Path, help="the peers' environments; the graph is kept there too")
    parser.add_argument("--against", nargs="*", choices=list(PEERS), default=list(PEERS))
    parser.add_argument(
        "--workload", choices=["nodes", "typed", "links"], default="nodes", help="links: PyG's loaders only"
    )
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--cases", nargs="+", choices=list(dataset.CASES), default=list(dataset.CASES))
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=float, default=0.6, help="for each contender in each round")
    options = parser.parse_args()
    names = ["boltpipe_pyg", "pyg"] if options.workload == "links" else [*OURS, *options.against]
    for name in PEERS.keys() & names:
        if not (options.peers / PEERS[name] / "bin/python").exists():
            parser.error(f"{name} is not installed: run {HERE / 'install-peers.sh'} {options.peers}")
    data = dataset.prepare(options.peers)
    if options.workload == "typed":
        dataset.prepare_typed(data)

    entries = [(name, threads) for threads in options.threads for name in names]
    entries += [("plain_copy", 1)] if 1 in options.threads and options.workload == "nodes" else []
    with ExitStack() as stack:
        contenders = [
            stack.enter_context(closing(Contender(*each, options.peers, data, options.workload)))
            for each in entries
        ]
        for contender in contenders:
            print(contender.name, contender.threads, contender.answer())
        order = random.Random(0)
        for case in options.cases:
            for fetch in (False, True):
                field = [each for each in contenders if fetch or each.name != "plain_copy"]
                rounds: Rounds = {(each.name, each.threads): [] for each in field}
                loads = []
                for _ in range(options.rounds):
                    for each in order.sample(field, len(field)):
                        rounds[each.name, each.threads].append(each.measure(case, fetch, options.seconds))
                    loads.append(os.getloadavg()[0])
                what = "with features" if fetch else "sampling alone"
                others = [result["others"] for results in rounds.values() for result in results]
                print(f"\n{case} batches, {what}; load average {min(loads):.1f}-{max(loads):.1f}; ", end="")
                print(f"{sum(each > QUIET_CORES for each in others)} of {len(others)} timings disturbed\n")
                report(rounds)


if __name__ == "__main__":
    main()
