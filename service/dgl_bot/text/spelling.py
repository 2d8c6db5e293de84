"""Guesses at what a mistyped name meant."""

import difflib
from collections.abc import Callable, Iterable


def nearest(word: str, choices: Iterable[str]) -> str | None:
    by_folded = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(word.lower()[:200], by_folded, n=1)
    return by_folded[matches[0]] if matches else None


def suggestion(word: str, choices: Iterable[str], quote: Callable[[str], str] = "`{}`".format) -> str:
    """The end of a sentence that says that there is no such thing."""
    guess = nearest(word, choices)
    return f"; did you mean {quote(guess)}?" if guess else "."


def one_slip_apart(word: str, other: str) -> bool:
    """Whether one letter added, dropped, changed or swapped with its neighbour turns one into the other."""
    while word and other and word[0] == other[0]:
        word, other = word[1:], other[1:]
    swapped = word[1:2] + word[:1] + word[2:]
    return other in (word[1:], swapped) or other[1:] in (word, word[1:])
