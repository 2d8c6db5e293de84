"""What every adapter does to a benchmark's name."""

from __future__ import annotations

import hashlib
import os

_MAX_NAME_CHARS = 700


def fit(name: str) -> str:
    """Printable, and short enough. Long names that differ only at their ends stay different."""
    name = "".join(each if each.isprintable() else repr(each)[1:-1] for each in name)
    if len(name) <= _MAX_NAME_CHARS:
        return name
    return f"{name[: _MAX_NAME_CHARS - 13]}~{hashlib.sha256(name.encode()).hexdigest()[:12]}"


def on_either_side(name: str, checkout: str) -> str:
    """One printable line, without the checkout's path, which would give each side a name of its own."""
    name = " ".join(name.replace(checkout + os.sep, "").replace(checkout, ".").split())
    return fit(name)
