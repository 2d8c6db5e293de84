"""A git repository and a runner process for tests."""

import functools
import os
import secrets
import shutil
import subprocess
import sys

import psutil

from tests.runners.fake_service import TOKEN, until
from tests.support.prerequisites import lacking


class Repository:
    def __init__(self, path):
        self.path = path
        path.mkdir()
        self.git("init", "--initial-branch=main", "--template=")
        self.commit({"README": "first\n"})

    def git(self, *arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
        variables = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        command = ["git", *identity, *arguments]
        return subprocess.check_output(command, cwd=self.path, env=variables, text=True).strip()

    def commit(self, files):
        for name, content in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(content, encoding="utf-8")
        self.git("add", "--all")
        self.git("commit", "--message", "Change")
        self.head = self.git("rev-parse", "HEAD")
        return self.head


class RunnerProcess:
    def __init__(
        self, url, work_dir, console, *options, token=TOKEN, variables=None, prelude=None, within=()
    ):
        self.work_dir = work_dir
        self._console = console
        environment = {
            name: value
            for name, value in os.environ.items()
            if not name.lower().endswith("_proxy") and name != "DGL_RUNNER_TOKEN"
        }
        environment |= {"AWS_EC2_METADATA_DISABLED": "true", "COLUMNS": "300", **(variables or {})}
        if token is not None:
            environment["DGL_RUNNER_TOKEN"] = token
        program = (
            ["-c", f"{prelude}\nfrom dgl_runner.cli import main\nmain()"] if prelude else ["-m", "dgl_runner"]
        )
        command = [*within, sys.executable, *program, "start", "--url", url, "--work-dir", work_dir, *options]
        with console.open("wb") as file:
            self.process = subprocess.Popen(command, env=environment, stdout=file, stderr=file)

    @property
    def said(self):
        return self._console.read_text()

    def wait(self):
        return self.process.wait(timeout=30)

    def wait_until_clean(self):
        until(lambda: not list(self.work_dir.glob("dgl-job-*")))

    def kill(self):
        self.process.kill()
        self.process.wait()


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@functools.cache
def _bubblewrap_works():
    trial = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true"]
    return shutil.which("bwrap") and subprocess.run(trial).returncode == 0


def need_bubblewrap():
    if not _bubblewrap_works():
        lacking("install bubblewrap, on a machine that allows user namespaces")


def with_source(service, make, **fields):
    """The attempt that `make` offers, with other values in its `Source`."""
    with service._changed:  # No claim is answered meanwhile.
        attempt = make()
        attempt.assignment.source = attempt.assignment.source.model_copy(update=fields)
    return attempt


class Sleepers:
    """A job's processes, known by an argument, since in a sandbox they have other ids than outside."""

    def __init__(self):
        self.tag = f"600.{secrets.randbelow(10**12)}"
        self.script = f"""
            sleep {self.tag} &
            (setsid env -i sh -c 'cd /; sleep {self.tag} &')
        """

    def alive(self):
        processes = psutil.process_iter(["cmdline"])
        return [each for each in processes if self.tag in (each.info["cmdline"] or ())]

    def wait_for(self, count=2):
        until(lambda: len(self.alive()) == count, timeout=60)
