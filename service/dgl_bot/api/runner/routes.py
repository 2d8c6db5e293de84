"""The runners' endpoints. `dgl_runner.protocol` describes them."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import IO, Annotated

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ValidationError

from dgl_bot import threads
from dgl_bot.api.access import Id, RunnerToken, Secret, TheBot, same_secret
from dgl_bot.api.errors import ApiError, invalid
from dgl_bot.api.runner.uploads import received
from dgl_bot.dispatch import attempts, claims, long_poll, registration, results
from dgl_bot.dispatch.assignment import received_artifacts
from dgl_bot.store.blobs.base import PIECE_BYTES, opened
from dgl_bot.store.wakeups import attempt_topic
from dgl_runner import protocol

router = APIRouter(prefix=protocol.ROOT, include_in_schema=False)
# A frame of data that does not compress is a little larger than the data.
_MAX_FRAME_BYTES = protocol.MAX_LOG_CHUNK_BYTES + 2**16
_SMALL_RESULT_BYTES = 2**19


async def _attempt_id(bot: TheBot, secret: Secret, attempt_id: Id) -> int:
    if not same_secret(secret, bot.links.attempt_token(attempt_id)):
        raise ApiError(401, "bad_token", "This needs the token that came with the attempt.")
    return attempt_id


AttemptId = Annotated[int, Depends(_attempt_id)]


class _Version(BaseModel):
    protocol: int


async def _wait(event: asyncio.Event, deadline: float) -> bool:
    """False once the deadline has passed."""
    with suppress(TimeoutError):
        async with asyncio.timeout_at(deadline):
            await event.wait()
        event.clear()
    return asyncio.get_running_loop().time() < deadline


@router.post("/hello")
async def hello(bot: TheBot, token: RunnerToken, request: Request) -> protocol.Welcome:
    body = await request.body()
    try:
        # The version is read alone first: another version's Hello may have another shape.
        if (version := _Version.model_validate_json(body).protocol) != protocol.VERSION:
            older = "runner" if version < protocol.VERSION else "service"
            versions = f"The runner speaks protocol {version} and the service {protocol.VERSION}"
            raise ApiError(409, "protocol_mismatch", f"{versions}; upgrade the {older}.")
        return await run_in_threadpool(
            registration.welcome, bot, token, protocol.Hello.model_validate_json(body)
        )
    except ValidationError as error:
        raise invalid(error) from None
    except registration.LabelsRefusedError as error:
        raise ApiError(403, "labels_refused", str(error)) from None
    except registration.TokenSpentError:
        raise ApiError(403, "token_spent", "This token was for one job, and is spent.") from None


def _unknown_runner() -> ApiError:
    return ApiError(404, "unknown_runner", "This runner is not known; say hello first.")


@router.post("/status", status_code=204)
def status(bot: TheBot, token: RunnerToken, body: protocol.Status) -> None:
    if not registration.note_status(bot, token, body):
        raise _unknown_runner()


@router.post("/claim", response_model=None)
async def claim(
    bot: TheBot, token: RunnerToken, request: Request, body: protocol.Claim
) -> protocol.Assignment | Response:
    try:
        return await long_poll.claim(bot, token, body, request.is_disconnected) or Response(status_code=204)
    except long_poll.StoppingError:
        raise ApiError(503, "stopping", "The service is stopping.") from None
    except claims.UnknownRunnerError:
        raise _unknown_runner() from None


@router.post("/attempts/{attempt_id}/heartbeat", status_code=204)
async def heartbeat(bot: TheBot, attempt: AttemptId, body: protocol.Heartbeat) -> None:
    deadline = asyncio.get_running_loop().time() + min(body.wait, bot.settings.lease / 2)
    with bot.wakeups.event(attempt_topic(attempt)) as woken:
        await threads.LEASES.run(attempts.renew, bot, attempt)
        if not bot.wakeups.closing and await _wait(woken, deadline):
            await threads.LEASES.run(attempts.check, bot, attempt)


@router.post("/attempts/{attempt_id}/log")
async def append_log(
    bot: TheBot, attempt: AttemptId, request: Request, offset: Annotated[int, Query(ge=0)]
) -> protocol.LogReceipt:
    async with received(bot, attempt, request, _MAX_FRAME_BYTES) as file:
        with _refusing_bad_input():
            size = await threads.LOGS.run(lambda: attempts.append_log(bot, attempt, offset, file.read()))
    return protocol.LogReceipt(size=size)


@router.put("/attempts/{attempt_id}/artifacts", status_code=204)
async def put_artifacts(bot: TheBot, attempt: AttemptId, request: Request) -> None:
    async with received(bot, attempt, request, protocol.MAX_ARTIFACT_BYTES) as file:
        pieces = iter(partial(file.read, PIECE_BYTES), b"")
        await threads.ARTIFACTS.run(attempts.keep_artifacts, bot, attempt, pieces)


@router.get("/attempts/{attempt_id}/artifacts/{artifact_id}")
def get_artifacts(bot: TheBot, attempt: AttemptId, artifact_id: Id) -> StreamingResponse:
    with bot.db.read() as session:
        blob = received_artifacts(attempts.running(session, attempt).job).get(artifact_id)
    if blob is None:
        raise ApiError(404, "not_found", "These artifacts are not of a stage that this one needs.")
    if (pieces := opened(bot.blobs, blob)) is None:
        raise ApiError(404, "lost", "The service's storage has lost them. `retry` runs their stage again.")
    return StreamingResponse(pieces, media_type="application/gzip")


@contextmanager
def _refusing_bad_input() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise invalid(error) from None
    except ValueError as error:
        raise ApiError(422, "invalid", str(error)) from None


def _pool_for(result: IO[bytes]) -> threads.Pool:
    size = result.seek(0, os.SEEK_END)
    result.seek(0)
    return threads.RESULTS if size <= _SMALL_RESULT_BYTES else threads.LARGE_RESULTS


@router.post("/attempts/{attempt_id}/interim", status_code=204)
async def post_interim(bot: TheBot, attempt: AttemptId, request: Request) -> None:
    async with received(bot, attempt, request, protocol.MAX_RESULT_BYTES) as file:
        with _refusing_bad_input():
            await _pool_for(file).run(results.keep_interim, bot, attempt, file)


@router.post("/attempts/{attempt_id}/result", status_code=204)
async def post_result(bot: TheBot, attempt: AttemptId, request: Request) -> None:
    try:
        async with received(bot, attempt, request, protocol.MAX_RESULT_BYTES) as file:
            pool = _pool_for(file)
            with _refusing_bad_input():
                result = await pool.run(results.checked, file)
            await pool.run(results.report, bot, attempt, result)
    except attempts.AttemptOverError:
        if not await run_in_threadpool(results.was_reported, bot, attempt):
            raise
