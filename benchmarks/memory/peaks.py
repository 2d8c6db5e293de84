"""What `measure: memory` reports for a known growth, and how often identical code raises an alarm.

    python -m benchmarks.memory.peaks [--runs 40]

Three calls go from 10 to 15 MB, beside 200 MB that the import allocates. asv's `peakmem_` of the same calls
is measured in the same run. Then the suite, with five more calls, is compared with itself.
"""

import argparse
import json
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.real_suites.checkout import Checkout

LIBRARY = """\
import numpy, torch
TABLE = bytearray(200_000_000)
SIZE = 10_000_000
MAKERS = {
    "bytearray": lambda: bytearray(SIZE),
    "array": lambda: numpy.ones(SIZE // 8),
    "tensor": lambda: torch.ones(SIZE // 4),
}
"""
SUITE = """\
import json, random, numpy, torch, lib
from concurrent.futures import ThreadPoolExecutor
POOL, LAYER = ThreadPoolExecutor(1), torch.nn.Conv2d(3, 8, 3)

def time_grows(kind): lib.MAKERS[kind]()
def peakmem_grows(kind): lib.MAKERS[kind]()
time_grows.params = peakmem_grows.params = list(lib.MAKERS)

def time_objects(): json.loads(json.dumps([{str(n): random.random()} for n in range(2000)]))
def time_cycles():
    for _ in range(3000):
        ring = [bytes(100)]
        ring.append(ring)
def time_mixed(): torch.from_numpy(numpy.random.rand(300_000)).sort().values.numpy().cumsum()
def time_backward(): LAYER(torch.rand(2, 3, 64, 64)).sum().backward()
def time_thread(): POOL.submit(lambda: torch.rand(200_000).exp().sum()).result()
"""
PIPELINE = {"suites": {"m": {"kind": "asv", "path": "perf", "imports": "lib", "measure": "memory"}}}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--runs", type=int, default=40)
    runs = parser.parse_args().runs
    with tempfile.TemporaryDirectory() as name:
        original = Path(name, "original", "project")
        (original / "perf").mkdir(parents=True)
        for file, text in (("lib.py", LIBRARY), ("perf/__init__.py", ""), ("perf/it.py", SUITE)):
            (original / file).write_text(text)
        identity = "-c user.name=dgl-bot -c user.email=dgl-bot@localhost"
        subprocess.run(
            f"git init -q && git add . && git {identity} commit -qm a", shell=True, cwd=original, check=True
        )
        checkout = Checkout(original, Path(name), json.dumps(PIPELINE))
        (checkout.folder / "lib.py").write_text(LIBRARY.replace("10_000_000", "15_000_000"))
        for row in checkout.compare("--tests", "grows").rows:
            sizes = f"{row['base'] / 1e6:.2f} to {row['head'] / 1e6:.2f} MB"
            print(f"{row['name']}: {sizes}, {row['ratio'] - 1:+.1%}, {row['verdict']}", flush=True)
        (checkout.folder / "lib.py").write_text(f"{LIBRARY}# Only a comment is new.\n")
        verdicts = Counter[str]()
        for run in range(1, runs + 1):
            rows = checkout.compare("--tests", "peak_memory").rows
            verdicts.update(row["verdict"] for row in rows)
            odd = [(row["name"], row["verdict"]) for row in rows if row["verdict"] != "unchanged"]
            print(f"Identical code, after {run} runs: {dict(verdicts)} {odd or ''}", flush=True)


if __name__ == "__main__":
    main()
