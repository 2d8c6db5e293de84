"""Lays a build's stages out from left to right, each one after those that it needs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from statistics import fmean

from dgl_bot.reports.stage_groups import Group

NODE_WIDTH, NODE_HEIGHT = 208, 52
_COLUMN_GAP, _ROW_GAP = 48, 10
_Slot = tuple[str, int]
"""A stage and a column. Beyond the stage's own column it is a free lane, so that no edge crosses a stage."""


@dataclass(frozen=True)
class Graph:
    width: int
    height: int
    nodes: list[tuple[Group, int, int]]
    edges: list[str]
    """As SVG paths."""


def _direct_needs(groups: Sequence[Group]) -> dict[str, list[str]]:
    """Without those that another need implies. Every stage comes after its needs."""
    needs = {group.name: group.needs for group in groups}
    direct: dict[str, list[str]] = {}
    behind: dict[str, set[str]] = {}
    for name in TopologicalSorter(needs).static_order():
        implied = set().union(*(behind[need] for need in needs[name]))
        direct[name] = [need for need in needs[name] if need not in implied]
        behind[name] = implied.union(needs[name])
    return direct


def lay_out(groups: Sequence[Group]) -> Graph:
    needs = _direct_needs(groups)
    column: dict[str, int] = {}
    for name, needed in needs.items():
        column[name] = max((column[need] + 1 for need in needed), default=0)
    sources: dict[_Slot, list[_Slot]] = {}
    for group in groups:
        own = column[group.name]
        sources[group.name, own] = [(need, own - 1) for need in needs[group.name]]
        for need in needs[group.name]:
            sources.update({(need, lane): [(need, lane - 1)] for lane in range(column[need] + 1, own)})

    columns: dict[int, list[_Slot]] = defaultdict(list)
    for slot in sources:
        columns[slot[1]].append(slot)
    top: dict[_Slot, int] = {}
    for index in sorted(columns):
        wanted = {slot: fmean([top[source] for source in sources[slot]] or [0]) for slot in columns[index]}
        free = 0
        for slot in sorted(wanted, key=wanted.__getitem__):
            top[slot] = max([free, min((top[source] for source in sources[slot]), default=0)])
            free = top[slot] + NODE_HEIGHT + _ROW_GAP

    def left(slot: _Slot) -> int:
        return slot[1] * (NODE_WIDTH + _COLUMN_GAP)

    def edge(source: _Slot, target: _Slot) -> str:
        start, end = (top[slot] + NODE_HEIGHT // 2 for slot in (source, target))
        middle, is_lane = left(target) - _COLUMN_GAP // 2, column[target[0]] != target[1]
        curve = f"M{left(source) + NODE_WIDTH} {start}C{middle} {start} {middle} {end} {left(target)} {end}"
        return f"{curve}h{NODE_WIDTH}" if is_lane else curve

    slots = {group: (group.name, column[group.name]) for group in groups}
    return Graph(
        width=max(map(left, top), default=0) + NODE_WIDTH,
        height=max(top.values(), default=0) + NODE_HEIGHT,
        nodes=[(group, left(slot), top[slot]) for group, slot in slots.items()],
        edges=[edge(source, target) for target, found in sources.items() for source in found],
    )
