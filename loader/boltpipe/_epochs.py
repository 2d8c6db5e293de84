"""Where a pipe stands: its seed, its epoch, and the batches that the user has received."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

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
    restarts: int
    exhausted: bool = False


class Place(NamedTuple):
    epoch: int
    batch: int = 0
    restarts: int = 0


class Cursor:
    """Shared by every pipe that grows from one source."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self._next = Place(0)
        self._current: Epoch | None = None

    def begin(self) -> Epoch:
        # Moving on at the start, not at the end, gives a new shuffle after an early break too.
        number, start, restarts = self._next
        self._next = Place(number + 1)
        self._current = Epoch(number, derive(derive(self.seed, 0), number), start, start, restarts)
        return self._current

    def set_epoch(self, number: int) -> None:
        number = _checks.integer("epoch", number, 0, _checks.MAX_ITEMS)
        # Naming the epoch that a loaded state resumes keeps the place in it.
        if number != self._next.epoch or not self._next.batch:
            self._next = Place(number)
        self._current = None

    def save(self, layout: Mapping[str, int], num_batches: int) -> dict[str, int]:
        current, place = self._current, self._next
        if current is not None and current.delivered < num_batches:
            place = Place(current.number, current.delivered, current.restarts)
        state = {
            "version": _STATE_VERSION,
            "seed": self.seed,
            "epoch": place.epoch,
            "batch": place.batch,
            **layout,
        }
        return state | {"restarts": place.restarts} if place.restarts else state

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
        restarts = _checks.integer("the state's restarts", state.get("restarts", 0), 0, _checks.MAX_ITEMS)
        self.seed, self._next, self._current = seed, Place(epoch, batch, restarts), None


class RankCursor(Cursor):
    """The cursor of one rank among several, which cannot know whether the others stopped early too.

    The epoch decides which items a rank gets, so it moves on only once it is finished. An unfinished one is
    restarted with the same items in a new order. One look at a first batch leaves no trace at all.
    """

    def __init__(self, seed: int, num_batches: int) -> None:
        super().__init__(seed)
        self._num_batches = num_batches
        self._peeked_at: int | None = None

    def begin(self) -> Epoch:
        self._take_back_unfinished()
        return super().begin()

    def set_epoch(self, number: int) -> None:
        self._take_back_unfinished()
        super().set_epoch(number)

    def _take_back_unfinished(self) -> None:
        if (last := self._current) is None or last.exhausted:
            return
        if last.start and last.delivered == self._num_batches:  # A resumed epoch's last batch is no peek.
            return
        if last.delivered - last.start <= 1:
            self._next = Place(last.number, last.start, last.restarts + (self._peeked_at == last.number))
            self._peeked_at = last.number
        elif last.delivered < self._num_batches:
            self._next = Place(last.number, 0, last.restarts + 1)
