"""The boxes of a differential flame graph: as wide as the head's time, and coloured by its change."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from dgl_runner.protocol import FlameFrame

ROW = 20
"""Pixels."""
_TONES = ((0.6, "3"), (0.25, "2"), (0.02, "1"))
"""By the share of the longer time that the other side lacks."""


@dataclass(frozen=True)
class Box:
    frame: FlameFrame
    left: float
    """In percent, like `width`."""
    width: float

    @property
    def top(self) -> int:
        return self.frame.depth * ROW

    @property
    def tone(self) -> str:
        base, head = self.frame.base, self.frame.head
        level = next((name for least, name in _TONES if abs(head - base) > least * max(base, head)), None)
        return "same" if level is None else f"{'more' if head > base else 'less'}{level}"


def boxes(given: Sequence[FlameFrame | dict[str, Any]] | None) -> list[Box]:
    """Each lies within its caller's, whatever figures a runner has sent."""
    frames = [FlameFrame.model_validate(frame) for frame in given or ()]
    if not frames or not frames[0].head:
        return []
    found, free = [], [(0.0, 100.0)]
    for frame in frames:
        if frame.depth < len(free):
            left, end = free[frame.depth]
            right = min(end, left + 100 * frame.head / frames[0].head)
            free[frame.depth :] = [(right, end), (left, right)]
            if right > left:
                found.append(Box(frame, round(left, 3), round(right - left, 3)))
    return found


def height(drawn: Sequence[Box]) -> int:
    return max(box.top for box in drawn) + ROW
