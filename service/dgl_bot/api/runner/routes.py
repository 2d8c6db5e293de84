"""The runners' endpoints. `dgl_runner.protocol` describes them."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Annotated

from anyio import from_thread
from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ValidationError

from dgl_bot.api.access import Id, RunnerToken, Secret, TheBot, same_secret
from dgl_bot.api.errors import ApiError, invalid
from dgl_bot.api.limits import allow_body
from dgl_bot.dispatch import attempts, claims, long_poll, registration
from dgl_bot.dispatch.assignment import received_artifacts
from dgl_bot.store.wakeups import attempt_topic
from dgl_runner import protocol

router = APIRouter(prefix=protocol.ROOT, include_in_schema=False)
# A frame of data that does not compress is a little larger than the data.
_MAX_FRAME_BYTES = protocol.MAX_LOG_CHUNK_BYTES + 2**16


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
            advice = (
                f"The runner speaks protocol {version} and the service {protocol.VERSION}; upgrade the older."
            )
            raise ApiError(409, "protocol_mismatch", advice)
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
        await run_in_threadpool(attempts.renew, bot, attempt)
        if not bot.wakeups.closing and await _wait(woken, deadline):
            await run_in_threadpool(attempts.check, bot, attempt)


@router.post("/attempts/{attempt_id}/log")
async def append_log(
    bot: TheBot, attempt: AttemptId, request: Request, offset: Annotated[int, Query(ge=0)]
) -> protocol.LogReceipt:
    allow_body(request, _MAX_FRAME_BYTES)
    frame = await request.body()
    try:
        return protocol.LogReceipt(
            size=await run_in_threadpool(attempts.append_log, bot, attempt, offset, frame)
        )
    except ValueError as error:
        raise ApiError(422, "invalid", str(error)) from None


@router.put("/attempts/{attempt_id}/artifacts", status_code=204)
def put_artifacts(bot: TheBot, attempt: AttemptId, request: Request) -> None:
    allow_body(request, protocol.MAX_ARTIFACT_BYTES)
    attempts.check(bot, attempt)
    stream = request.stream()

    async def next_piece() -> bytes:
        return await anext(stream, b"")

    def pieces() -> Iterator[bytes]:
        while piece := from_thread.run(next_piece):
            yield piece

    attempts.keep_artifacts(bot, attempt, pieces())


@router.get("/attempts/{attempt_id}/artifacts/{artifact_id}")
def get_artifacts(bot: TheBot, attempt: AttemptId, artifact_id: Id) -> StreamingResponse:
    with bot.db.read() as session:
        blob = received_artifacts(attempts.running(session, attempt).job).get(artifact_id)
    if blob is None:
        raise ApiError(404, "not_found", "These artifacts are not of a stage that this one needs.")
    return StreamingResponse(bot.blobs.stream(blob), media_type="application/gzip")


@contextmanager
def _refusing_bad_results() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise invalid(error) from None
    except ValueError as error:
        raise ApiError(422, "invalid", str(error)) from None


@router.post("/attempts/{attempt_id}/interim", status_code=204)
async def post_interim(bot: TheBot, attempt: AttemptId, request: Request) -> None:
    allow_body(request, protocol.MAX_RESULT_BYTES)
    with _refusing_bad_results():
        news = await run_in_threadpool(protocol.read_interim, await request.body())
        await run_in_threadpool(attempts.keep_interim, bot, attempt, news)


@router.post("/attempts/{attempt_id}/result", status_code=204)
async def post_result(bot: TheBot, attempt: AttemptId, request: Request) -> None:
    allow_body(request, protocol.MAX_RESULT_BYTES)
    with _refusing_bad_results():
        result = await run_in_threadpool(protocol.read_result, await request.body())
    await run_in_threadpool(attempts.report, bot, attempt, result)
