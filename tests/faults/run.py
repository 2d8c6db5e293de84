"""A seeded run of real processes under faults: `python -m tests.faults.run --help`."""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import FIRST_EXCEPTION, Future, wait
from pathlib import Path

from tests.faults import evidence, invariants
from tests.faults.authors import Authors
from tests.faults.faults import Faults
from tests.faults.forge import Forge
from tests.faults.stack import BROKEN, DATABASES, RUNNERS, SERVICE, Stack

_NAMESPACES = [
    *("bwrap", "--die-with-parent", "--unshare-pid", "--unshare-net", "--unshare-ipc"),
    *("--dev-bind", "/", "/", "--proc", "/proc", "--perms", "1777", "--tmpfs", "/dev/shm"),
]
NEEDS = "install bubblewrap 0.7 or newer, on a machine that allows user namespaces"


def _options():
    def positive(text):
        if int(text) < 1:
            raise argparse.ArgumentTypeError("expected 1 or more")
        return int(text)

    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument(
        "--database", choices=DATABASES, default="sqlite", help="PostgreSQL gets two replicas"
    )
    parser.add_argument("--seed", type=int, default=1, help="of the pull requests and the faults")
    parser.add_argument("--builds", type=positive, default=1000, help="at least so many")
    parser.add_argument("--faults", type=positive, default=200, help="besides those of deliveries")
    parser.add_argument("--authors", type=positive, default=10, help="pull requests in work at a time")
    parser.add_argument("--lease", type=positive, default=30, help="the service's setting, in seconds")
    parser.add_argument(
        "--folder", type=Path, help="a new one, for logs and evidence; or else a temporary one"
    )
    parser.add_argument("--disks", type=Path, help=argparse.SUPPRESS)
    return parser.parse_args()


def can_run():
    probe = [*_NAMESPACES, "--size", "4096", "--tmpfs", "/dev/shm", "true"]
    return bool(shutil.which("bwrap")) and subprocess.run(probe, capture_output=True).returncode == 0


def _enter_namespaces(options):
    """In them every process and port is the run's own, disks can be small, and all ends with this process."""
    if not can_run():
        sys.exit(f"A fault run needs namespaces of its own: {NEEDS}.")
    if options.folder and options.folder.exists():
        sys.exit(f"{options.folder} exists; name a new folder.")
    folder = (options.folder or Path(tempfile.mkdtemp(prefix="dgl-bot-faults-"))).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with tempfile.TemporaryDirectory(prefix="dgl-bot-disks-") as disks:
        Path(disks).chmod(0o755)  # under root, PostgreSQL runs as another user
        megabytes = {SERVICE: 64 + options.builds // 4, **dict.fromkeys(RUNNERS, 48 + options.builds // 20)}
        megabytes[BROKEN] = 16
        command = [*_NAMESPACES, "--perms", "1777", "--tmpfs", f"{disks}/tmp"]
        for name, size in megabytes.items():
            command += ["--size", str(size * 2**20), "--tmpfs", f"{disks}/{name}"]
        command += [sys.executable, "-um", __spec__.name, *sys.argv[1:], "--folder", folder, "--disks", disks]
        env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("DGL_BOT_", "DGL_RUNNER_")) and not name.lower().endswith("_proxy")
        }
        env |= {"TMPDIR": f"{disks}/tmp", "GIT_CONFIG_GLOBAL": os.devnull}
        return subprocess.run(command, env=env).returncode


def _in_thread(work, *arguments):
    """Unlike an executor's, it does not hold up the end of a run that has failed."""

    def run():
        try:
            future.set_result(work(*arguments))
        except Exception as error:
            future.set_exception(error)

    future = Future()
    threading.Thread(target=run, daemon=True).start()
    return future


def _work_under_faults(options, authors, faults):
    def is_over():
        return authors.results >= options.builds and len(faults.struck) == options.faults

    def is_ahead():
        return not is_over() and authors.results / options.builds > (len(faults.struck) + 5) / options.faults

    def watch():
        results, since = 0, time.monotonic()
        while not is_over():
            time.sleep(0.2)
            if authors.results > results:
                results, since = authors.results, time.monotonic()
            assert time.monotonic() - since < 300, "no build has ended for five minutes"

    threads = [_in_thread(authors.work, is_over, is_ahead, index < 2) for index in range(options.authors)]
    threads += [_in_thread(faults.work, lane, lambda: authors.results) for lane in faults.lanes()]
    for thread in wait([*threads, _in_thread(watch)], return_when=FIRST_EXCEPTION).done:
        thread.result()


def _run(options):
    """Returns the evidence."""
    forges = [Forge(options.disks / "tmp", kind, options.seed) for kind in ("gitea", "github")]
    authors, stack = Authors(forges, options.seed), Stack(options, options.disks, forges)
    faults = Faults(stack, forges, options)
    stack.start()
    for forge in forges:
        forge.send_webhooks_to(stack.url)
    try:
        _work_under_faults(options, authors, faults)
        evidence.await_quiet(stack, forges)
    finally:
        stack.database.dump(options.folder)
    builds, processes = evidence.builds(stack), evidence.processes(r"job\.sh|^sleep")
    codes = {program.name: program.stop() for program in stack.programs}
    stack.database.close()
    crashes = [f"{name} exited with {code}" for name, code in codes.items() if code]
    return {
        "lease": options.lease,
        "faults": faults.struck,
        "forge": sum((forge.tally for forge in forges), Counter()),
        "builds": builds,
        "pulls": evidence.pulls(forges),
        "statuses": evidence.statuses(forges),
        "processes": processes + evidence.processes(),
        "crashes": crashes + evidence.tracebacks(stack) + [v for forge in forges for v in forge.violations],
    }


def main():
    options = _options()
    if not options.disks:
        return _enter_namespaces(options)
    print(f"Logs and evidence go to {options.folder}. Times are UTC.")
    began, found = time.monotonic(), _run(options)
    (options.folder / "evidence.json").write_text(json.dumps(found))
    for what, count in sorted(invariants.figures(found).items()):
        print(f"{count:7,} {what}")
    print("Builds that could not run:", *invariants.builds_that_could_not_run(found) or ["none"], sep="\n  ")
    breaches = invariants.breaches(found)
    for check in invariants.INVARIANTS:
        lines = breaches.get(check.__name__, [])
        print(
            f"{'BROKEN' if lines else 'holds':7} {check.__name__.replace('_', ' ')}", *lines[:20], sep="\n  "
        )
    print(f"Seed {options.seed} on {options.database} took {time.monotonic() - began:.0f} s.")
    return 1 if breaches else 0


if __name__ == "__main__":
    sys.exit(main())
