"""What the runner brings to every job, and how it finds that out."""

import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import TypeVar

from dgl_runner import protocol, system
from dgl_runner.isolation import bubblewrap
from dgl_runner.isolation.access import Mount, Unusable
from dgl_runner.isolation.docker import Docker
from dgl_runner.machine import gpus
from dgl_runner.machine.cache_store import CacheStore
from dgl_runner.machine.work_dir import WorkDir
from dgl_runner.workspace import pythons
from dgl_runner.workspace.variables import SetupError, find_interpreter, inherited_variables, passed_variables

_T = TypeVar("_T")


class Use(StrEnum):
    AUTO = "auto"
    ON = "on"
    OFF = "off"


class Network(StrEnum):
    PUBLIC = "public"
    """All for trusted jobs, and public addresses for the others."""
    ALL = "all"
    TRUSTED = "trusted"
    NONE = "none"


@dataclass(frozen=True)
class Machine:
    """What this machine offers."""

    python: str
    pythons: Mapping[str, str]
    """Those that `venv` can name, by their versions."""
    inherited: Mapping[str, str]
    passed: Mapping[str, str]
    """Those of `inherited` that `--pass-env` names. A container gets no others."""
    gpus: Sequence[gpus.Gpu]
    sandbox: bubblewrap.Bubblewrap | None
    docker: Docker | None
    absences: Mapping[str, str]
    """Why there is no `gpu`, `sandbox` or `docker`."""

    @property
    def labels(self) -> list[str]:
        return [system.LABEL, *(["gpu"] if self.gpus else [])]

    @property
    def capabilities(self) -> list[str]:
        offered = {protocol.IMAGES: self.docker, protocol.OFFLINE: self.sandbox}
        versions = [protocol.PYTHON + version for version in self.pythons][:30]
        return [*(name for name, present in offered.items() if present), *versions]

    def check_labels(self, labels: Sequence[str]) -> None:
        if "gpu" in labels and not self.gpus:
            raise SetupError(f"The label gpu needs a GPU. {self.absences['gpu']}")
        if "win64" in labels and "win64" not in self.labels:
            raise SetupError("The label win64 needs Windows.")


def survey(python: str | None, pass_env: Sequence[str], sandbox: Use, docker: Use) -> Machine:
    """Raises `SetupError`."""
    interpreter, inherited = str(find_interpreter(python or sys.executable)), inherited_variables(pass_env)
    found = gpus.old_driver() or gpus.discover()
    absences = {"gpu": found.absence} if found.absence else {}
    if found.gpus:
        gpus.make_device_files()

    def offered(name: str, use: Use, make: Callable[[], _T]) -> _T | None:
        try:
            if use == Use.OFF:
                raise Unusable("It is turned off.")
            return make()
        except Unusable as error:
            if use == Use.ON:
                raise SetupError(f"--{name} is on, but cannot be used. {error}") from error
            absences[name] = str(error)
            return None

    return Machine(
        interpreter,
        versions := pythons.installed(interpreter, inherited),
        inherited,
        passed_variables(pass_env),
        found.gpus,
        offered("sandbox", sandbox, lambda: bubblewrap.Bubblewrap(interpreter, inherited, versions.values())),
        offered("docker", docker, Docker),
        absences,
    )


@dataclass(frozen=True)
class Host:
    url: str
    work_dir: WorkDir
    cache_store: CacheStore
    machine: Machine
    mounts: Sequence[Mount]
    hidden: Sequence[Path]
    network: Network
    min_free: int
    interrupted: threading.Event = field(default_factory=threading.Event)
    gpus_in_doubt: threading.Event = field(default_factory=threading.Event)

    def clean(self, finished: Path | None = None) -> None:
        """Remove what jobs have left: processes, containers and folders."""
        self.work_dir.clean(self._release, finished)

    def _release(self, folder: Path) -> None:
        system.end_strays(folder)
        if self.machine.docker:
            self.machine.docker.release(folder)
