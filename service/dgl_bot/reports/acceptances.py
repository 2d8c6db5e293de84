"""What the bot says about accepted slowdowns."""

from collections.abc import Iterator, Sequence

from dgl_bot.reports import markdown as md
from dgl_bot.store.models import Acceptance, BenchmarkRecord, Build
from dgl_bot.text import units

_MOST_NAMED = 20


def _sized(row: BenchmarkRecord) -> str:
    size = md.figure(units.change(row))
    return f"{md.code(row.name)} ({size})" if size else md.code(row.name)


def _builds(builds: Sequence[Build]) -> str:
    numbers = sorted({build.number for build in builds})
    return f"build{'s' * bool(numbers[1:])} {', '.join(map(str, numbers))}"


def nothing_accepted(item: str, builds: Sequence[Build], slower: Sequence[BenchmarkRecord]) -> str:
    if not builds:
        return "Nothing was accepted: no run of this pull request has a result yet."
    if not slower:
        return f"Nothing was accepted: nothing is slower in {_builds(builds)}."
    names = md.codes(dict.fromkeys(row.name for row in slower), _MOST_NAMED)
    return (
        f"Nothing was accepted: {md.code(item)} matches no slowdown of {_builds(builds)}. These are: {names}."
    )


def accepted(author: str, chosen: Sequence[tuple[Build, BenchmarkRecord]], failing: Sequence[Build]) -> str:
    named = units.listed((_sized(row) for _, row in chosen), _MOST_NAMED)
    return md.paragraphs(
        [
            f"{md.code(author)} has accepted, from {_builds([build for build, _ in chosen])}: {named}. "
            "Later runs of this pull request keep that, unless a slowdown has surely grown.",
            f"The status stays red for what else is in {_builds(failing)}." if failing else "",
        ]
    )


def in_result(judged: Sequence[tuple[BenchmarkRecord, Acceptance, bool]]) -> Iterator[str]:
    for author in dict.fromkeys(given.author for _, given, holds in judged if holds):
        names = [row.name for row, given, holds in judged if holds and given.author == author]
        yield f"Accepted by {md.code(author)}: {md.codes(names, _MOST_NAMED)}."
    if grown := [_sized(given.benchmark) for _, given, holds in judged if not holds]:
        yield f"**Slower than what was accepted:** {units.listed(grown, _MOST_NAMED)}."
