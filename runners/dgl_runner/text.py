"""Plain text for the runner and the service alike: clipping, sizes, durations and near misses."""

import difflib
import hashlib
import re
from collections.abc import Iterable

MAX_NAME_CHARS = 1000

_SIZE = re.compile(r"([0-9]{1,15}(?:\.[0-9]{1,6})?) ?(?:([kmgt])i?)?b?")


def decode(data: bytes) -> str:
    """The text of a file that somebody saved. Raises `ValueError`, whose message follows the file's name."""
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError("holds something other than text; save it as UTF-8") from None


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def clip_start(text: str, limit: int) -> str:
    """The end of `text`, from the start of a line where there is one."""
    if len(text) <= limit:
        return text
    end = text[-(limit - 2) :]
    return "…\n" + (end.partition("\n")[2] or end)


def clip_name(name: str) -> str:
    """Long names that differ only at their ends stay different."""
    if len(name) <= MAX_NAME_CHARS:
        return name
    digest = hashlib.sha256(name.encode()).hexdigest()[:12]
    return clip(name, MAX_NAME_CHARS - len(digest)) + digest


def parse_size(text: str) -> int:
    """As Docker reads them: `2g`, `2GB` and `2 GiB` are all 2 * 2**30. Raises `ValueError`."""
    found = _SIZE.fullmatch(text.strip().lower())
    if found is None:
        raise ValueError("expected a size such as 512MB or 8GB")
    return int(float(found[1]) * 1024 ** " kmgt".index(found[2] or " "))


def show_size(size: int) -> str:
    return f"{size / 2**30:,.1f} GiB" if size >= 2**30 else f"{size / 2**20:,.0f} MiB"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    parts = [f"{amount}{unit}" for amount, unit in ((hours, "h"), (minutes, "m"), (rest, "s")) if amount]
    return " ".join(parts[:2]) or "<1s"


def nearest(word: str, choices: Iterable[str]) -> str | None:
    by_folded = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(word.lower()[:200], by_folded, n=1)
    return by_folded[matches[0]] if matches else None
