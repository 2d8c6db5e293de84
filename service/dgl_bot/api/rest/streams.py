"""REST: a build and its logs as server-sent events."""

import asyncio
import codecs
import hashlib
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, HTTPException, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import BaseModel

from dgl_bot.api import cookies, stages
from dgl_bot.api.access import Caller, Id, TheBot, TheCaller
from dgl_bot.api.rest import schemas
from dgl_bot.bot import Bot
from dgl_bot.queries import builds
from dgl_bot.store.logs.ranges import read_range
from dgl_bot.store.models import UNFINISHED, Build, Job, Token
from dgl_bot.store.wakeups import build_topic

router = APIRouter(prefix="/api/v1/builds/{build_id}", tags=["live"])

_END = "end"
_EVENT_BYTES = 2**20
_LOOK_AGAIN = 5
"""Seconds, since a wake-up is only a hint."""
_GATHER = 0.05
"""Seconds between looks, so that a chatty build costs its watchers no query per chunk."""
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))

_Wait = Annotated[
    float,
    Query(ge=0, le=3600, description="Seconds after which the stream closes, for the client to resume it."),
]
_Look = Callable[[], ServerSentEvent | None]
"""Gives the next event, or None if there is no news."""


def _events(**kinds: type[BaseModel]) -> dict[int | str, dict[str, Any]]:
    """For OpenAPI: each kind of event with the shape of its data."""

    def event(name: str, model: type[BaseModel]) -> dict[str, Any]:
        reference = {"$ref": f"#/components/schemas/{model.__name__}"}
        data = {"type": "string", "contentMediaType": "application/json", "contentSchema": reference}
        return {"properties": {"event": {"const": name}, "data": data}, "required": ["event", "data"]}

    item = {"anyOf": [*(event(*kind) for kind in kinds.items()), {"not": {"required": ["event"]}}]}
    return {
        200: {"content": {"text/event-stream": {"itemSchema": item}}},
        204: {"description": "`Last-Event-ID` was that of the `end` event, so a browser stops reconnecting."},
    }


async def _last_event(
    given: Annotated[
        str | None,
        Header(
            alias="Last-Event-ID",
            pattern=r"^(|end|[0-9a-f]{16}|[1-9][0-9]{0,2}:[0-9]{1,12})$",
            description="The `id` of the last event received, to resume after it.",
        ),
    ] = None,
) -> str:
    return given or ""


_LastEvent = Annotated[str, Depends(_last_event)]


class _AccessLostError(Exception):
    pass


def _guarded(request: Request, caller: Caller, build_id: int, last_event: str, look: _Look) -> _Look:
    """A stream closes on a revoked token, a sign-out or a rotated key. To resume, it must be let in anew."""
    if last_event == _END:
        raise HTTPException(204)
    bot, key = caller.bot, caller.bot.links.build_key(build_id)
    by_cookie = caller.token and "authorization" not in request.headers

    def guarded() -> ServerSentEvent | None:
        with bot.db.read() as session:
            token = caller.token and session.get(Token, caller.token.id)
        is_revoked = caller.token and (token is None or token.revoked_at is not None)
        is_signed_out = by_cookie and not cookies.signed_in(bot, request)
        if is_revoked or is_signed_out or bot.links.build_key(build_id) != key:
            raise _AccessLostError
        return look()

    return guarded


def _end(status: str) -> ServerSentEvent:
    return ServerSentEvent(event=_END, id=_END, data=schemas.End.model_validate({"status": status}))


async def _stream(bot: Bot, build_id: int, look: _Look, wait: float) -> AsyncIterator[ServerSentEvent]:
    loop = asyncio.get_running_loop()
    deadline = loop.time() + wait
    with bot.wakeups.event(build_topic(build_id)) as woken, suppress(_AccessLostError):
        while not bot.wakeups.closing:
            woken.clear()
            while event := await run_in_threadpool(look):
                yield event
                if event.id == _END:
                    return
            if loop.time() >= deadline:
                return
            with suppress(TimeoutError):
                async with asyncio.timeout_at(min(deadline, loop.time() + _LOOK_AGAIN)):
                    await woken.wait()
            await asyncio.sleep(_GATHER)


@dataclass
class _BuildWatch:
    bot: Bot
    build_id: int
    last_event: str

    def look(self) -> ServerSentEvent | None:
        with self.bot.db.read() as session:
            build = schemas.build(
                session.scalars(builds.with_stages().where(Build.id == self.build_id)).one()
            )
        # A log that grows is no news here.
        state = build.model_dump_json(exclude={"stages": {"__all__": {"log_size"}}})
        digest = hashlib.blake2b(state.encode(), digest_size=8).hexdigest()
        if digest != self.last_event:
            self.last_event = digest
            return ServerSentEvent(event="build", id=digest, data=build)
        return None if build.status in UNFINISHED else _end(build.status)


def _watch_build(
    request: Request, bot: TheBot, caller: TheCaller, build_id: Id, last_event: _LastEvent
) -> _Look:
    with bot.db.read() as session:
        caller.build(session, build_id)
    return _guarded(request, caller, build_id, last_event, _BuildWatch(bot, build_id, last_event).look)


@router.get(
    "/events", response_class=EventSourceResponse, responses=_events(build=schemas.Build, end=schemas.End)
)
async def follow_build(
    bot: TheBot, build_id: Id, look: Annotated[_Look, Depends(_watch_build)], wait: _Wait = 300
) -> AsyncIterator[ServerSentEvent]:
    """An event `build` at once and after each change, and `end` when the build has ended."""
    async for event in _stream(bot, build_id, look, wait):
        yield event


@dataclass
class _LogWatch:
    bot: Bot
    job_id: int
    number: int
    offset: int
    only_this_attempt: bool
    with_text: bool
    may_start_in_a_character: bool

    def look(self) -> ServerSentEvent | None:
        with self.bot.db.read() as session:
            # The status is read first: a log is whole by the time that its stage has ended.
            job = session.get_one(Job, self.job_id)
            attempts = job.executed.attempts
        for attempt in attempts[self.number - 1 :]:
            is_whole = attempt.status != "running"
            start, text = self._advance(attempt.id, attempt.log_size, is_whole)
            if self.offset > start:
                piece = schemas.LogPiece(
                    stage=job.name, attempt=self.number, offset=start, end=self.offset, text=text
                )
                return ServerSentEvent(event="log", id=f"{self.number}:{self.offset}", data=piece)
            if not is_whole:
                return None
            if self.only_this_attempt:
                return _end(job.status)
            self.number, self.offset = self.number + 1, 0
        return None if job.status in UNFINISHED else _end(job.status)

    def _advance(self, attempt_id: int, size: int, is_whole: bool) -> tuple[int, str]:
        """Moves `offset` past the next piece, and returns that piece's start and text."""
        start = self.offset
        if not self.with_text:
            self.offset = max(start, size)
            return start, ""
        end = min(size, start + _EVENT_BYTES)
        data = b"".join(read_range(self.bot.db, self.bot.blobs, attempt_id, start, end))
        if self.may_start_in_a_character:
            cut = len(data[:3]) - len(data[:3].lstrip(_CONTINUATION_BYTES))
            start, data, self.may_start_in_a_character = start + cut, data[cut:], False
        text, used = codecs.utf_8_decode(data, "replace", is_whole and end == size)
        self.offset = start + used
        return start, text


def _watch_log(
    request: Request,
    bot: TheBot,
    caller: TheCaller,
    build_id: Id,
    last_event: _LastEvent,
    stage: stages.StageName,
    attempt: stages.AttemptNumber = None,
    offset: Annotated[
        int,
        Query(gt=-(2**40), lt=2**40, description="The byte to start at. A negative one counts from the end."),
    ] = 0,
    text: Annotated[
        bool, Query(description="`false` sends empty texts: only how far the log has grown.")
    ] = True,
) -> _Look:
    with bot.db.read() as session:
        job = stages.named(caller.build(session, build_id), stage)
        number, found = stages.numbered(job, attempt)
    start = offset if offset >= 0 else max(0, offset + (found.log_size if found else 0))
    if resumed := ":" in last_event:
        number, start = map(int, last_event.split(":"))
    watch = _LogWatch(bot, job.id, number, start, attempt is not None, text, start > 0 and not resumed)
    return _guarded(request, caller, build_id, last_event, watch.look)


@router.get(
    "/log/events",
    response_class=EventSourceResponse,
    responses=_events(log=schemas.LogPiece, end=schemas.End),
)
async def follow_log(
    bot: TheBot, build_id: Id, look: Annotated[_Look, Depends(_watch_log)], wait: _Wait = 300
) -> AsyncIterator[ServerSentEvent]:
    """An event `log` for each piece of a stage's log, and `end` when the stage has ended.

    Without `attempt`, the stream goes on to the next attempt if a runner is lost.
    """
    async for event in _stream(bot, build_id, look, wait):
        yield event
