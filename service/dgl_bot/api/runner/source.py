"""An attempt's token opens its own repository, while it runs: as a pack of git's, or as an archive."""

import re
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from functools import partial

from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from dgl_bot import threads
from dgl_bot.api.access import TheBot
from dgl_bot.api.errors import ApiError
from dgl_bot.api.limits import allow_body
from dgl_bot.api.runner.routes import AttemptId
from dgl_bot.bot import Bot
from dgl_bot.dispatch import attempts
from dgl_bot.dispatch.source import Source, source_for
from dgl_bot.forges.protocol import ForgeError
from dgl_bot.git import GitError
from dgl_runner.protocol import ROOT

router = APIRouter(prefix=ROOT + "/attempts/{attempt_id}", include_in_schema=False)
_MAX_REQUEST_BYTES = 16 * 2**20
_IDS = re.compile(rb"(?:[0-9a-f]{40}\n)*+")
_FETCHING: dict[str, threads.Pool] = defaultdict(partial(threads.Pool, 4))
"""For each repository, since one may have to wait for its forge."""


async def _source(bot: Bot, attempt: int) -> Source:
    repo = (await run_in_threadpool(attempts.facts, bot, attempt)).repo
    try:
        source = await _FETCHING[repo].run(source_for, bot, attempt)
    except (ForgeError, GitError) as error:
        status = 503 if isinstance(error, ForgeError) else 409  # the forge may yet answer
        raise ApiError(status, "no_source", f"The service cannot get this commit: {error}") from None
    if source is None:
        raise ApiError(404, "not_found", "This repository is no longer in the settings.")
    return source


async def _streamed(pieces: Iterator[bytes]) -> AsyncIterator[bytes]:
    while piece := await threads.PACKING.run(lambda: next(pieces, b"")):
        yield piece


@router.post("/source.pack")
async def pack(bot: TheBot, attempt: AttemptId, request: Request) -> StreamingResponse:
    allow_body(request, _MAX_REQUEST_BYTES)
    if not _IDS.fullmatch(body := await request.body()):
        raise ApiError(422, "invalid", "The body must be the ids of objects, one on each line.")
    pieces = await run_in_threadpool((await _source(bot, attempt)).pack, body.decode().split())
    return StreamingResponse(_streamed(pieces), media_type="application/octet-stream")


@router.get("/source.tar.gz")
async def archive(bot: TheBot, attempt: AttemptId, commit: str) -> StreamingResponse:
    source = await _source(bot, attempt)
    if commit not in (*source.commits, source.base):
        raise ApiError(404, "not_found", "This commit is not one of the job's.")
    return StreamingResponse(_streamed(source.archive(commit)), media_type="application/gzip")
