"""What the fleet asks of Kubernetes and of EC2. Every call may be repeated, by any replica."""

from dataclasses import dataclass, field
from typing import Protocol

from dgl_bot.config.instances import Instance

CALL_TIMEOUT = 20


class EngineError(Exception):
    """The message is fit for a pull request."""

    def __init__(self, message: str, permanent: bool = False) -> None:
        super().__init__(message)
        self.permanent = permanent
        """Whether it takes an operator to fix."""


@dataclass(frozen=True)
class Order:
    name: str
    instance_name: str
    instance: Instance
    token: str = field(repr=False)
    service_url: str
    lifetime: int
    """Seconds after which the machine ends without the service's help."""
    patience: int
    """Seconds for which its runner waits for the service."""
    subject: str
    """For people who find the machine: what it is for."""
    trusted: bool = True

    def command(self, work_dir: str) -> list[str]:
        return [
            *self.instance.runner,
            *("start", "--once", "--url", self.service_url, "--work-dir", work_dir),
            *("--name", self.name, "--idle-timeout", str(self.patience)),
            # Named, so that a machine whose GPU does not work says so, and does not run without it.
            *("--labels", ",".join(self.instance.labels)),
            *self.instance.runner_args,
        ]


@dataclass(frozen=True)
class Sighting:
    name: str
    instance_name: str
    handle: str | None
    """What `stop` takes. None if it is going, or gone, already."""
    over: bool = False
    """It will run nothing any more."""
    trouble: str | None = None
    """Why it is over, or what keeps it from starting."""
    last_words: str = ""
    """The end of its runner's output."""
    out_of_memory: bool = False
    """It was killed for that, as another of its size would be."""


class Engine(Protocol):
    """One site, seen by one owner. Every method raises `EngineError`."""

    listing_lag: float
    """For how long after its launch `survey` may still miss a machine."""

    def launch(self, order: Order) -> None:
        """Starts no second machine for an order that was carried out before."""

    def survey(self) -> list[Sighting]: ...

    def stop(self, handle: str) -> None: ...
