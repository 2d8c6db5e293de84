"""Which benchmarks the items of a selection, or of `exclude`, stand for. Pure."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence

import re2

from dgl_runner.text import nearest

MAX_ITEM_CHARS = 1000


class SelectionError(ValueError):
    pass


def takes_everything(items: Sequence[str]) -> bool:
    return not items or any(item.casefold() == "all" for item in items)


def matching(item: str, names: Mapping[str, Collection[str]]) -> set[str]:
    """Tries the item as a suite's name, then as a substring, then as a pattern. `names` is by suite."""
    if len(item) > MAX_ITEM_CHARS:
        raise SelectionError(f"`{item[:40]}…` has {len(item):,} characters; the limit is {MAX_ITEM_CHARS:,}.")
    if item in names:
        return set(names[item])
    everything = [name for suite in names.values() for name in suite]
    if not item:
        return set()
    if found := {name for name in everything if item in name}:
        return found
    options = re2.Options()
    options.log_errors = False
    try:
        pattern = re2.compile(item, options)
    except (re2.error, UnicodeError):
        return set()
    return {name for name in everything if pattern.search(name)}


def nothing_matches(item: str, names: Mapping[str, Collection[str]], other_suites: Iterable[str]) -> str:
    others = list(other_suites)
    if item in others:
        return f"`{item}` is a suite, but not one of the benchmark suites of this run"
    full = [name for suite in names.values() for name in suite]
    parts = {part for name in full for part in re.split(r"[.\[\]]", name) if part}
    parts |= {part.removeprefix("test_") for part in parts}
    if guess := nearest(item, [*full, *parts, *others, *names]):
        return f"nothing matches `{item}`; did you mean `{guess}`?"
    return f"nothing matches `{item}`; the suites are {', '.join(f'`{s}`' for s in [*names, *others])}"
