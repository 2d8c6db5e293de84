"""`python -m tests.faults.clock FILE ...` is `dgl-bot ...` on a clock that is off by the number in FILE."""

import mmap
import runpy
import sys
import time

DAY = 86400


def shift_in(path):
    """Its first item is shared with every process that has opened the file."""
    with path.open("r+b") as file:
        return memoryview(mmap.mmap(file.fileno(), 8)).cast("d")


if __name__ == "__main__":
    from pathlib import Path

    shift, true_time = shift_in(Path(sys.argv.pop(1))), time.time
    time.time = lambda: true_time() + shift[0]
    runpy.run_module("dgl_bot", run_name="__main__")
