"""Which way is better, for a benchmark that reports its own value. Pure."""

import re
from collections.abc import Sequence

from dgl_runner.measure import selection
from dgl_runner.protocol import BenchmarkSuite

_TIME = r"([nuμm]?s|secs?|seconds?|min|minutes?|h|hours?)"
_GOOD = re.compile(
    rf".*(/ ?|[ _]per[ _]){_TIME}|%|percent|[kmgtpe]?(fl|i)?ops|[kmgt]?(hz|bps)|[fqrt]ps"
    r"|(.*[ _])?(acc|accuracy|auc|f1|precision|recall|score|speedup|throughput)([ _].*)?"
)


def tidy_unit(unit: str) -> str:
    unit = " ".join("".join(each if each.isprintable() else " " for each in unit).split())
    return "seconds" if unit.casefold() in ("s", "sec", "secs", "second", "seconds") else unit


def higher_is_better(unit: str) -> bool:
    return _GOOD.fullmatch(unit.casefold()) is not None


def settings(suite: BenchmarkSuite, names: Sequence[str]) -> tuple[dict[str, bool], list[str]]:
    """What the suite's `higher_is_better` says of these full names, and its items that match none."""
    if isinstance(suite.higher_is_better, bool):
        return dict.fromkeys(names, suite.higher_is_better), []
    chosen, idle = {}, []
    for item in suite.higher_is_better:
        found = selection.matching(item.removeprefix("!"), {suite.name: names})
        chosen.update(dict.fromkeys(found, not item.startswith("!")))
        if not found:
            idle.append(item)
    return chosen, idle
