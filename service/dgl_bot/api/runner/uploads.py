"""Receives what a runner uploads. However slowly it comes, it holds no thread and little memory."""

import shutil
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from tempfile import SpooledTemporaryFile
from typing import IO

from fastapi import Request

from dgl_bot import threads
from dgl_bot.api.errors import ApiError
from dgl_bot.api.limits import stream_to_disk
from dgl_bot.bot import Bot
from dgl_bot.dispatch import attempts

_IN_MEMORY = 2**16
_CHECK_INTERVAL = 10
_sizes: dict[IO[bytes], int] = {}
"""Of the uploads in progress that have gone to disk."""


@asynccontextmanager
async def received(bot: Bot, attempt_id: int, request: Request, limit: int) -> AsyncIterator[IO[bytes]]:
    """The whole body. Raises `AttemptOverError`, at the latest soon after the attempt has ended."""
    check_at = 0.0
    with SpooledTemporaryFile(_IN_MEMORY, dir=str(bot.settings.data_dir)) as file:
        try:
            async for piece in stream_to_disk(request, limit):
                if (size := file.tell() + len(piece)) <= _IN_MEMORY:
                    file.write(piece)
                    continue
                if time.monotonic() > check_at:
                    await threads.UPLOADS.run(attempts.check, bot, attempt_id)
                    check_at = time.monotonic() + _CHECK_INTERVAL
                _sizes[file] = size
                await threads.UPLOADS.run(_write, bot, file, piece, sum(_sizes.values()))
            file.seek(0)
            yield file
        finally:
            _sizes.pop(file, None)


def _write(bot: Bot, file: IO[bytes], piece: bytes, taken: int) -> None:
    """Together they get half of the room, which the database and the mirrors need too."""
    if taken > shutil.disk_usage(bot.settings.data_dir).free:
        raise ApiError(503, "busy", "Uploads have taken half of the room in the service's `data_dir`.")
    file.write(piece)
