"""Text that fits the protocol's limits, and sizes as people write and read them."""

import hashlib
import re

from dgl_runner.protocol import MAX_NAME_CHARS

_SIZE = re.compile(r"([0-9]{1,15}(?:\.[0-9]{1,6})?) ?(?:([kmgt])i?)?b?")


def clip(text: str, limit: int) -> str:
    """The start of `text`. Undecodable bytes of file names, which JSON cannot carry, become `?`."""
    text = text if len(text) <= limit else text[: limit - 1] + "…"
    return text.encode(errors="replace").decode()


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
