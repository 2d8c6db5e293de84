"""Guesses at what a mistyped name meant."""

from collections.abc import Callable, Iterable

from dgl_runner.text import nearest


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
