"""Which way is better, for a benchmark that reports its own value. Pure."""

import re

_TIME = r"([pnuμm]?(s|secs?)|(nano|micro|milli)?seconds?|min|minutes?|h|hours?)"
_COST = re.compile(rf"({_TIME}|[kmgt]?i?b|bytes|allocs)((/ ?|[ _]per[ _])(?! ?(cycle|{_TIME}$)).+)?")
_RATE = re.compile(rf".*(/ ?|[ _]per[ _]){_TIME}|[kmgtpe]?(fl|i)?ops|[kmgt]?(hz|bps)|[fqrt]ps")
_WORD = re.compile(r"[A-Z]?[a-z]+[0-9]*|[A-Z]+[0-9]*(?![a-z])")
_GOOD = re.compile(
    r"acc|accuracy|auc|auroc|f1|precision|recall|score|speedup|throughput|bandwidth|hits?|mrr|bleu"
)
_BAD = re.compile(
    r"err|errors?|loss|miss(es)?|failures?|rmse|mse|mae|perplexity|latency|time|duration|elapsed|overhead|cost"
    r"|size|bytes|mem|memory|rss|allocs?|allocations|instructions|cycles"
)


def tidy_unit(unit: str) -> str:
    unit = " ".join("".join(each if each.isprintable() else " " for each in unit).split())
    return "seconds" if unit.casefold() in ("s", "sec", "secs", "second", "seconds") else unit


def is_about_time(unit: str) -> bool:
    return bool(re.fullmatch(rf"{_TIME}(/.*)?", unit.casefold()) or _RATE.fullmatch(unit.casefold()))


def higher_is_better(name: str, unit: str) -> bool | None:
    """By its unit, and the words of the unit and of the name. None where they do not tell, or disagree."""
    if _COST.fullmatch(unit.casefold()):
        return False
    function = name.partition("[")[0].rpartition(".")[2]
    words = [word.casefold() for word in _WORD.findall(f"{function} {unit}")]
    if _RATE.fullmatch(unit.casefold()):
        # What a rate counts is in its unit: bytes a second are good, and errors a second are not.
        return None if any(re.fullmatch("errors?|failures?|miss(es)?", word) for word in words) else True
    good, bad = (any(map(pattern.fullmatch, words)) for pattern in (_GOOD, _BAD))
    return good if good != bad else None
