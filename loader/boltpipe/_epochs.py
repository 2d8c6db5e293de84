"""Where a pipe stands: its seed, its epoch, and the batches that the user has received."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch

from boltpipe import _checks
from boltpipe._kernels.draws import derive

_STATE_VERSION = 1


def choose_seed(seed: int | None) -> int:
    if seed is None:
        return int(torch.randint(2**62, (), device="cpu"))
    return _checks.integer("seed", seed, 0, _checks.MAX_SEED)


@dataclass
class Epoch:
    """One pass over a pipe. Stages may run ahead of `delivered`, which counts what the user has seen."""

    number: int
    key: int
    start: int
    delivered: int


class Cursor:
    """Shared by every pipe that grows from one source."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self._next = (0, 0)
        self._current: Epoch | None = None

    def begin(self) -> Epoch:
        # Moving on at the start, not at the end, gives a new shuffle after an early break too.
        number, start = self._next
        self._next = (number + 1, 0)
        self._current = Epoch(number, derive(derive(self.seed, 0), number), start, start)
        return self._current

    def set_epoch(self, number: int) -> None:
        number = _checks.integer("epoch", number, 0, _checks.MAX_ITEMS)
        # Naming the epoch that a loaded state resumes keeps the place in it.
        if number != self._next[0]:
            self._next = (number, 0)
        self._current = None

    def save(self, layout: Mapping[str, int], num_batches: int) -> dict[str, int]:
        current = self._current
        under_way = current is not None and current.delivered < num_batches
        epoch, batch = (current.number, current.delivered) if current and under_way else self._next
        return {"version": _STATE_VERSION, "seed": self.seed, "epoch": epoch, "batch": batch, **layout}

    def load(self, state: Mapping[str, Any], layout: Mapping[str, int], num_batches: int) -> None:
        _checks.instance("the state", state, Mapping)
        if state.get("version", _STATE_VERSION) != _STATE_VERSION:
            raise ValueError(
                f"the state has version {state['version']!r}; this boltpipe reads {_STATE_VERSION}"
            )
        if missing := [name for name in ("version", "seed", "epoch", "batch", *layout) if name not in state]:
            raise ValueError(f"the state lacks {', '.join(missing)}: pass what state_dict() returned")
        for name, value in layout.items():
            if state[name] != value:
                raise ValueError(f"the state was saved with {name}={state[name]}, but this pipe has {value}")
        seed = _checks.integer("the state's seed", state["seed"], 0, _checks.MAX_SEED)
        epoch = _checks.integer("the state's epoch", state["epoch"], 0, _checks.MAX_ITEMS)
        batch = _checks.integer("the state's batch", state["batch"], 0, num_batches)
        self.seed, self._next, self._current = seed, (epoch, batch), None
