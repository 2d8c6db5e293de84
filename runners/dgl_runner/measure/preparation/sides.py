"""Prepares what each side of a suite runs in: its variables, its virtual environment and its set-up."""

import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from dgl_runner.measure.plan import Checkout, MeasureError, Plan
from dgl_runner.measure.preparation import own_folders, snapshot
from dgl_runner.measure.preparation.files import Overlay
from dgl_runner.measure.preparation.kept_builds import KeptBuilds
from dgl_runner.measure.preparation.kept_environments import KeptEnvironments
from dgl_runner.protocol import BenchmarkSuite, Side
from dgl_runner.system import APART, Guard
from dgl_runner.workspace import added_variables
from dgl_runner.workspace.shells import shell_command
from dgl_runner.workspace.variables import TOKEN_VARIABLE, SetupError, find_interpreter, job_variables

SIDES: tuple[Side, Side] = ("base", "head")
_MAX_LINE_BYTES = 64 * 1024
_ERROR = re.compile(r"\s*(\w+Error|ERROR): ")
"""pip's last lines are about itself."""


@dataclass(frozen=True)
class Site:
    """Where one side of a suite runs."""

    side: Side
    checkout: Path
    python: str
    variables: dict[str, str]
    venv: Path | None
    scratch: Path
    failure: str | None
    """Why its set-up failed."""
    own_files: bool = False
    """The base could be set up only with its own benchmark files."""

    @property
    def homes(self) -> list[Path]:
        """The folders that belong to this side alone."""
        return [self.checkout, self.scratch, Path(self.variables["TMPDIR"]), *filter(None, [self.venv])]

    @property
    def folders(self) -> dict[str, str]:
        """What stands for each in a benchmark's name."""
        named = {self.checkout: ".", self.venv: "$VIRTUAL_ENV", self.variables["TMPDIR"]: "$TMPDIR"}
        return {
            str(folder): short for folder, short in (named | {self.scratch / "home": "~"}).items() if folder
        }

    def owns(self, path: Path) -> bool:
        return path.is_absolute() and any(path.resolve().is_relative_to(home) for home in self.homes)


class Sites:
    """Makes each distinct environment once per side."""

    def __init__(
        self, plan: Plan, overlay: Overlay, guard: Guard, cleanup: ExitStack, say: Callable[[str], None]
    ) -> None:
        self._plan, self._overlay, self._guard, self._cleanup, self._say = plan, overlay, guard, cleanup, say
        self._made: dict[object, dict[Side, Site]] = {}
        self._sources: dict[Side, dict[str, snapshot.Stamp]] = {}
        self._printed = say
        if plan.setup_log:
            log = plan.setup_log.open("a", encoding="utf-8", errors="replace", buffering=1)
            self._printed = partial(print, file=cleanup.enter_context(log))
        inherited = os.environ if plan.inherited is None else plan.inherited
        self._inherited = {name: value for name, value in inherited.items() if name != TOKEN_VARIABLE}
        self._own = {
            side: own_folders.prepare(side, plan.scratch / side, self._inherited | plan.variables, cleanup)
            for side in SIDES
        }

    def set_up(self, suites: Sequence[BenchmarkSuite]) -> list[dict[Side, Site]]:
        plan, builds = self._plan, {}
        folders = {folder for suite in suites for folder in suite.cache}
        if plan.kept and (folders or (plan.keeps_environments and any(suite.venv for suite in suites))):
            self._sources = {side: snapshot.stamps(getattr(plan, side).path) for side in SIDES}
        for side in SIDES if plan.kept and folders else ():
            assert plan.kept
            builds[side] = KeptBuilds(
                plan.kept, getattr(plan, side).path, folders, self._sources[side], self._say
            )
            builds[side].restore()
        sites = [self._both(suite, may_skip=not builds) for suite in suites]
        # A set-up that failed may have left half of a file.
        for each in (each for side, each in builds.items() if not any(own[side].failure for own in sites)):
            # Once the workers have ended, which are started later.
            self._cleanup.callback(each.save, lambda path: not self._overlay.changed(path))
        return sites

    def _both(self, suite: BenchmarkSuite, may_skip: bool) -> dict[Side, Site]:
        plan, key = self._plan, (tuple(suite.env), suite.venv, tuple(suite.setup), suite.shell)
        if key not in self._made:
            try:
                kept = None
                if plan.kept and plan.keeps_environments and suite.venv:
                    python = find_interpreter(plan.python)
                    kept = KeptEnvironments(
                        plan.kept, suite, python, self._inherited, self._sources, may_skip
                    )
                sites = {side: self._make(suite, side, kept) for side in SIDES}
                if (
                    kept
                    and kept.are_old
                    and (kept.have_drifted or any(site.failure for site in sites.values()))
                ):
                    self._say("Trying again in new environments.")
                    kept.clear()
                    sites = {side: self._make(suite, side, kept) for side in SIDES}
                if sites["base"].failure and self._overlay.changed(Path()):
                    self._say("Trying again with the base's own benchmark files.")
                    with self._overlay.lifted():
                        sites["base"] = replace(self._make(suite, "base", None), own_files=True)
                self._made[key] = sites
            except (SetupError, OSError) as error:
                raise MeasureError(f"Suite `{suite.name}` cannot be set up. {error}") from error
        return self._made[key]

    def _make(self, suite: BenchmarkSuite, side: Side, kept: KeptEnvironments | None) -> Site:
        plan = self._plan
        checkout: Checkout = getattr(plan, side)
        interpreter = (side == "base" and plan.base_python) or plan.python
        variables = job_variables(
            checkout.path,
            plan.scratch / side,
            interpreter,
            self._inherited,
            {**plan.variables, **self._own[side], "DGL_SIDE": side, "GIT_COMMIT": checkout.commit},
            suite.env,
            suite.venv,
            venv_folder=kept.venv(side) if kept else None,
        )
        python, venv, failure = str(find_interpreter(interpreter)), None, None
        if suite.venv:
            venv = Path(variables["VIRTUAL_ENV"]).resolve()
            python = shutil.which("python", path=variables["PATH"]) or python
        if kept and kept.reuse(side, checkout.path, variables):
            self._say(f"The {side} is set up already.")
        else:
            failure = self._run_all(suite, side, variables)
            if kept and not failure:
                kept.keep(side, checkout.path, variables)
        return Site(side, checkout.path, python, variables, venv, plan.scratch / side, failure)

    def _run_all(self, suite: BenchmarkSuite, side: Side, variables: dict[str, str]) -> str | None:
        """Gives why the set-up failed."""
        plan = self._plan
        added_variables.offer(added := plan.scratch / side / "variables", variables)
        for script in suite.setup:
            self._say(f"Setting up the {side}: {script}")
            if plan.setup_log:
                self._printed(f"===== {side}: {script}")
            argv = shell_command(script, suite.shell, plan.scratch / side)
            code, last = self._run(argv, getattr(plan, side).path, variables)
            if code != 0:
                if plan.setup_log:
                    self._say(f"That failed. What it printed is in {plan.setup_log}.")
                command = script.strip().partition("\n")[0][:200]
                return f"The set-up command `{command}` ended with exit code {code}. {last}".strip()
            try:
                added_variables.take(added, variables)
            except ValueError as error:
                return str(error)
        return None

    def _run(self, argv: list[str], folder: Path, variables: dict[str, str]) -> tuple[int, str]:
        """Gives the exit code, and its last error or line. A server that it leaves lasts until the end."""
        descriptor, log = tempfile.mkstemp(prefix="setup-", dir=self._plan.scratch)
        with os.fdopen(descriptor, "wb") as output, Path(log).open("rb") as printed:
            try:
                process = subprocess.Popen(
                    argv,
                    cwd=folder,
                    env=variables,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    **APART,
                )
            except OSError as error:
                raise SetupError(f"The shell `{argv[0]}` cannot be started: {error.strerror}.") from error
            self._guard.watch(process.pid)
            self._cleanup.callback(process.wait)
            self._cleanup.callback(self._guard.end, process.pid)
            last, pending = "", b""
            while True:
                code = process.poll()
                end = os.fstat(printed.fileno()).st_size
                while printed.tell() < end or (pending and code is not None):
                    pending += printed.readline(_MAX_LINE_BYTES)
                    if pending.endswith(b"\n") or len(pending) >= _MAX_LINE_BYTES or code is not None:
                        line, pending = pending.decode(errors="replace").rstrip(), b""
                        self._printed(line)
                        if _ERROR.match(line) or not _ERROR.match(last):
                            last = line.strip()[:500] or last
                if code is not None:
                    self._guard.release_if_idle(process.pid)
                    return code, last
                time.sleep(0.02)
