"""A command's arguments, split as people mean them."""

from dataclasses import dataclass

_CLOSING_QUOTE = {'"': '"', "'": "'", "`": "`", "\u201c": "\u201d", "\u2018": "\u2019"}
_OPENING, _CLOSING = "[({", "])}"


class OpenQuoteError(ValueError):
    pass


@dataclass(frozen=True)
class Word:
    """One argument. `a, b` is a single one, of two items."""

    items: tuple[str, ...]

    @property
    def text(self) -> str:
        return ",".join(self.items)


def split_words(text: str) -> list[Word]:
    """Split at spaces, except inside quotes or brackets and next to a comma."""
    words: list[str] = []
    position = 0
    joined = False
    while position < len(text):
        if text[position] in " ,":
            joined = joined or text[position] == ","
            position += 1
            continue
        if quote := _CLOSING_QUOTE.get(text[position]):
            end = text.find(quote, position + 1)
            if end < 0:
                raise OpenQuoteError(text[position:])
            piece, position = text[position + 1 : end], end + 1
        else:
            end = _find_outside_brackets(text, " ,", position)
            piece, position = text[position:end], end
        words.append(f"{words.pop()},{piece}" if joined and words else piece)
        joined = False
    return [Word(_items(word)) for word in words]


def selection(text: str) -> tuple[str, ...]:
    """The items of a `<tests>` list. `all` among them stands for everything."""
    items = _items(text)
    return ("all",) if "all" in map(str.lower, items) else items


def _items(word: str) -> tuple[str, ...]:
    items = []
    position = 0
    while position < len(word):
        end = _find_outside_brackets(word, ",", position)
        items.append(word[position:end].strip())
        position = end + 1
    return tuple(dict.fromkeys(item for item in items if item))


def _find_outside_brackets(text: str, stops: str, start: int) -> int:
    """The first of `stops`, or the text's end. A bracket that is never closed is an ordinary character."""
    depth = 0
    first_stop = None
    for position in range(start, len(text)):
        character = text[position]
        if character in stops:
            if not depth:
                return position
            first_stop = first_stop or position
        depth = max(0, depth + (character in _OPENING) - (character in _CLOSING))
    return first_stop if depth and first_stop else len(text)
