"""The jobs in progress, and the GPUs that each holds."""

import threading
from collections.abc import Sequence

from dgl_runner.machine.gpus import Gpu
from dgl_runner.protocol import Assignment


class Slots:
    """For one thread that takes, and any that give back."""

    def __init__(self, count: int, gpus: Sequence[Gpu]) -> None:
        self._count, self._gpus = count, gpus
        self._held: dict[int, list[Gpu]] = {}
        self._exclusive = False
        self._mutex = threading.Lock()

    @property
    def busy(self) -> bool:
        return bool(self._held)

    @property
    def has_room(self) -> bool:
        with self._mutex:
            return len(self._held) < (1 if self._exclusive else self._count)

    @property
    def gpus_taken(self) -> bool:
        with self._mutex:
            return bool(self._gpus) and len(self._free()) < self._share

    @property
    def gpus_held(self) -> int:
        with self._mutex:
            return len(self._gpus) - len(self._free())

    @property
    def _share(self) -> int:
        return max(1, len(self._gpus) // self._count)

    def _free(self) -> list[Gpu]:
        return [gpu for gpu in self._gpus if not any(gpu in held for held in self._held.values())]

    def take(self, assignment: Assignment) -> list[Gpu]:
        """The job's own GPUs. A comparison takes every slot, and so every GPU."""
        with self._mutex:
            self._exclusive = assignment.work.kind == "benchmarks"
            wanted = (assignment.work.gpus or self._share) if assignment.work.kind == "stage" else None
            gpus = self._free()[:wanted] if assignment.gpu else []
            self._held[assignment.attempt_id] = gpus
            return gpus

    def give_back(self, assignment: Assignment) -> None:
        with self._mutex:
            del self._held[assignment.attempt_id]
