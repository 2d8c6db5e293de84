"""Whether this machine is in a state to take a job."""

import time

from dgl_runner.machine import disk, gpus
from dgl_runner.machine.host import Host

_CHORE_INTERVAL = 30
"""Seconds between tries at what is too slow to do at every look."""


def missing_gpus(wanted: list[gpus.Gpu]) -> str | None:
    present = {gpu.uuid for gpu in gpus.discover().gpus} if wanted else set()
    if lost := [gpu for gpu in wanted if gpu.uuid not in present]:
        return f"`nvidia-smi` no longer lists {lost[0].name} ({lost[0].uuid})."
    return None


class Readiness:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._due = {"disk": 0.0, "gpus": 0.0}
        self._gpu_fault: str | None = None

    def pause_reason(self) -> str | None:
        """Why it should take none, after doing what it can about that."""
        host = self._host
        if self._shortage() and self._is_due("disk"):
            host.clean()
            host.cache_store.evict(self._shortage)
        if host.gpus_in_doubt.is_set() and (not self._gpu_fault or self._is_due("gpus")):
            self._gpu_fault = missing_gpus(list(host.machine.gpus))
            if not self._gpu_fault:
                host.gpus_in_doubt.clear()
        return self._shortage() or self._gpu_fault

    def _shortage(self) -> str | None:
        return disk.shortage(self._host.work_dir.path, self._host.min_free)

    def _is_due(self, chore: str) -> bool:
        if due := time.monotonic() >= self._due[chore]:
            self._due[chore] = time.monotonic() + _CHORE_INTERVAL
        return due
