"""The memory of an idle runner: when it has connected, and after a job with a large log and many tests.

python -m benchmarks.runner.idle_memory
"""

import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import psutil

from tests.runners.fake_service import FakeService, until
from tests.runners.rig import Repository, RunnerProcess

LIMIT_MIB = 60
JOB = """
print("a line of the log\\n" * 3_000_000)
cases = "".join(f'<testcase classname="module" name="test_{n}"/>' for n in range(20_000))
open("unit.xml", "w").write(f"<testsuite>{cases}</testsuite>")
"""


def resident_mib(pid: int) -> float:
    process = psutil.Process(pid)
    return sum(each.memory_info().rss for each in (process, *process.children(recursive=True))) / 2**20


def main() -> None:
    with subprocess.Popen([sys.executable, "-c", "print(); input()"], stdin=-1, stdout=-1) as bare:
        assert bare.stdout
        bare.stdout.readline()
        python = resident_mib(bare.pid)
        bare.communicate(b"\n")
    with (
        tempfile.TemporaryDirectory() as name,
        closing(FakeService(Repository(Path(name, "repository")))) as service,
    ):
        service.listen()
        runner = RunnerProcess(service.url, Path(name, "work"), Path(name, "console"), "--docker=off")
        try:
            until(lambda: "claim" in service.requests, timeout=300)
            figures = {"connected": resident_mib(runner.process.pid)}
            for _ in range(3):
                assert (
                    len(service.stage(JOB, shell="python", junit=["unit.xml"], timeout=600).wait().tests)
                    == 20_000
                )
                until(lambda: service.requests[-1] == "claim", timeout=300)
            figures["after three jobs"] = resident_mib(runner.process.pid)
        finally:
            runner.kill()
    print(f"Python alone: {python:.1f} MiB")
    for moment, size in figures.items():
        print(f"Runner, {moment}: {size:.1f} MiB, {size / python:.1f} times that")
    sys.exit(f"That is over {LIMIT_MIB} MiB." if max(figures.values()) >= LIMIT_MIB else 0)


if __name__ == "__main__":
    main()
