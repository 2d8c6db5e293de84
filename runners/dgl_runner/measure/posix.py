"""Process groups, which also hold the processes whose parent has died."""

import contextlib
import os
import signal
from typing import Any

APART: dict[str, Any] = {"start_new_session": True}


def kill_group(leader: int) -> None:
    with contextlib.suppress(OSError):
        os.killpg(leader, signal.SIGKILL)


def group_lives(leader: int) -> bool:
    try:
        os.killpg(leader, 0)
    except OSError:
        return False
    return True
