"""A pair's turn at one benchmark: how it is to be sampled, and what came of it."""

import math
from dataclasses import dataclass, field
from typing import Any

from dgl_runner.measure.problems import Problem
from dgl_runner.protocol import Side


@dataclass(frozen=True)
class Pace:
    """What the warm-up found. It is the same on both sides, so that they make the same calls."""

    calls: int = 1
    seconds: float = 0.0
    """Of a sample, on the slower side."""
    by_wall: bool = False
    """Threads, children or the system leave no better clock."""
    batched: bool = False
    """Several calls follow each set-up."""
    summed: bool = False
    """Its rounds are fixed, and some cost much more than others, so a pair's samples are added up."""
    shared: bool = False
    """Both sides run at once on one core."""
    alone: dict[Side, float] | None = None
    """Seconds for a call with the core to itself, until sharing has been held against that."""
    unit: str | None = None
    """The one in which reported values are kept."""


@dataclass(frozen=True)
class Effort:
    """When a turn has sampled enough."""

    precision: float
    """The standard error of its log ratio."""
    seconds: float
    """For both sides together."""


SAME_CALLS = Effort(precision=math.inf, seconds=0)
"""Two samples, so that every such turn makes the same calls."""


@dataclass
class Turn:
    pace: Pace | None
    samples: dict[Side, list[float]] = field(default_factory=dict)
    """For each side that had no problem: seconds per call, or the values that the benchmark reported."""
    counts: bool = True
    """Its samples are as good as any later pair's."""
    problems: dict[Side, Problem] = field(default_factory=dict)
    unit: str | None = None
    """Of reported values."""
    cost: bool = True
    """Less is better, whatever the suite's settings say."""
    higher_is_better: bool | None = None
    """What its harness says."""
    notes: set[str] = field(default_factory=set)
    """For its row."""
    digests: dict[Side, str] = field(default_factory=dict)
    traces: dict[Side, list[Any]] = field(default_factory=dict)
    """One for each process, if the job asked for a trace or a profile."""
    set_up_seconds: float = 0.0
    """Until both sides were ready to be sampled."""
    seconds: float = 0.0
