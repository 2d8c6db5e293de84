"""Guesses at what a mistyped name meant."""

from collections.abc import Callable, Iterable

from dgl_runner.text import nearest


def suggestion(word: str, choices: Iterable[str], quote: Callable[[str], str] = "`{}`".format) -> str:
    """The end of a sentence that says that there is no such thing."""
    guess = nearest(word, choices)
    return f"; did you mean {quote(guess)}?" if guess else "."


def slips(word: str, other: str, most: int = 2) -> int:
    """How many letters must be added, dropped, changed or swapped. Past `most`, one more than that."""
    while word and other and word[0] == other[0]:
        word, other = word[1:], other[1:]
    if word == other:
        return 0
    if most == 0 or abs(len(word) - len(other)) > most:
        return most + 1
    ways = [
        (word[1:], other),
        (word, other[1:]),
        (word[1:], other[1:]),
        (word[1:2] + word[:1] + word[2:], other),
    ]
    return 1 + min(slips(*way, most - 1) for way in ways)
