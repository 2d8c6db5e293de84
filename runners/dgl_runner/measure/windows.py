"""The names of `posix.py` for Windows, where a process can be found only through a living parent."""

from typing import Any

_CREATE_NEW_PROCESS_GROUP = 0x200

APART: dict[str, Any] = {"creationflags": _CREATE_NEW_PROCESS_GROUP}


def kill_group(leader: int) -> None:
    """Windows cannot end a process group."""


def group_lives(leader: int) -> bool:
    return False
