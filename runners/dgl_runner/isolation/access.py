"""What one job may touch, whatever enforces it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


class Unusable(Exception):
    """This machine does not offer that kind of isolation. The message says why."""


@dataclass(frozen=True)
class Mount:
    path: Path
    writable: bool = False
    public: bool = False
    """Untrusted jobs see it too, read-only."""
    searched: bool = True
    """For the service's files, before each of them."""


@dataclass(frozen=True)
class Access:
    """Each folder keeps its path. The job's folder itself stays out of reach, so it can replace none."""

    folder: Path
    own: Sequence[Path]
    """The folders below `folder` that the job may write."""
    scripts: Path
    """Read-only, since the runner goes on writing there while the job runs."""
    granted: Sequence[Mount] = ()
    hidden: Sequence[Path] = ()
    """To be covered wherever a visible folder holds them."""
    gpus: Sequence[str] = ()
    network: bool = True
    """All of the machine's. Without it the job has a loopback of its own, and nothing else."""

    @property
    def home(self) -> Path:
        return self.folder / "home"

    @property
    def tmp(self) -> Path:
        return self.folder / "tmp"
