"""REST: a build and its logs as server-sent events."""

import asyncio
import codecs
import hashlib
from collections.abc import AsyncIterator, Hashable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Protocol

from fastapi import APIRouter, Depends, Header, HTTPException, Query, Request
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import BaseModel

from dgl_bot.api import cookies, stages
from dgl_bot.api.access import Caller, Id, TheBot, TheCaller
from dgl_bot.api.rest import schemas
from dgl_bot.api.shared_looks import look_at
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
"""Seconds between a wake-up and a look, which all that were woken together then share."""
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))

_Wait = Annotated[
    float,
    Query(ge=0, le=3600, description="Seconds after which the stream closes, for the client to resume it."),
]
_Step = tuple[ServerSentEvent | None, "_Watch"]
"""The next event, if there is news, and where its watcher then stands."""


class _Watch(Hashable, Protocol):
    """Where a watcher stands. Those that are equal see the same."""

    def look(self) -> _Step: ...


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


@dataclass(frozen=True)
class _Access:
    """A stream closes on a revoked token, a sign-out or a rotated key. To resume, it must be let in anew."""

    bot: Bot
    build_id: int
    key: str
    token_id: int | None
    cookie: str | None
    request: Request = field(compare=False)

    def holds(self) -> bool:
        with self.bot.db.read() as session:
            token = self.token_id and session.get(Token, self.token_id)
        is_revoked = self.token_id and (not token or token.revoked_at is not None)
        is_signed_out = self.cookie and not cookies.signed_in(self.bot, self.request)
        return not (is_revoked or is_signed_out or self.bot.links.build_key(self.build_id) != self.key)


_Viewer = tuple[_Access, _Watch]


def _viewer(request: Request, caller: Caller, build_id: int, last_event: str, watch: _Watch) -> _Viewer:
    if last_event == _END:
        raise HTTPException(204)
    bot, token_id = caller.bot, caller.token.id if caller.token else None
    cookie = request.headers.get("cookie") if token_id and "authorization" not in request.headers else None
    return _Access(bot, build_id, bot.links.build_key(build_id), token_id, cookie, request), watch


def _end(status: str) -> ServerSentEvent:
    return ServerSentEvent(event=_END, id=_END, data=schemas.End.model_validate({"status": status}))


async def _stream(access: _Access, watch: _Watch, wait: float) -> AsyncIterator[ServerSentEvent]:
    loop, wakeups = asyncio.get_running_loop(), access.bot.wakeups
    deadline = loop.time() + wait
    with wakeups.event(build_topic(access.build_id)) as woken:
        woken_at = loop.time()
        while not wakeups.closing:
            while True:
                if not await look_at(access, access.holds, max(woken_at, loop.time() - 1)):
                    return
                event, watch = await look_at(watch, watch.look, woken_at)
                if event is None:
                    break
                yield event
                if event.id == _END:
                    return
            if loop.time() >= deadline:
                return
            with suppress(TimeoutError):
                async with asyncio.timeout_at(min(deadline, loop.time() + _LOOK_AGAIN)):
                    await woken.wait()
            woken.clear()
            woken_at = loop.time()
            await asyncio.sleep(_GATHER)


@dataclass(frozen=True)
class _BuildWatch:
    bot: Bot
    build_id: int
    last_event: str

    def look(self) -> _Step:
        with self.bot.db.read() as session:
            build = schemas.build(
                session.scalars(builds.with_stages().where(Build.id == self.build_id)).one()
            )
        # A log that grows is no news here.
        state = build.model_dump_json(exclude={"stages": {"__all__": {"log_size"}}})
        digest = hashlib.blake2b(state.encode(), digest_size=8).hexdigest()
        if digest != self.last_event:
            return ServerSentEvent(event="build", id=digest, data=build), replace(self, last_event=digest)
        return None if build.status in UNFINISHED else _end(build.status), self


def _watch_build(
    request: Request, bot: TheBot, caller: TheCaller, build_id: Id, last_event: _LastEvent
) -> _Viewer:
    with bot.db.read() as session:
        caller.build(session, build_id)
    return _viewer(request, caller, build_id, last_event, _BuildWatch(bot, build_id, last_event))


@router.get(
    "/events", response_class=EventSourceResponse, responses=_events(build=schemas.Build, end=schemas.End)
)
async def follow_build(
    viewer: Annotated[_Viewer, Depends(_watch_build)], wait: _Wait = 300
) -> AsyncIterator[ServerSentEvent]:
    """An event `build` at once and after each change, and `end` when the build has ended."""
    async for event in _stream(*viewer, wait):
        yield event


@dataclass(frozen=True)
class _LogWatch:
    bot: Bot
    job_id: int
    number: int
    offset: int
    only_this_attempt: bool
    with_text: bool
    may_start_in_a_character: bool

    def look(self) -> _Step:
        with self.bot.db.read() as session:
            # The status is read first: a log is whole by the time that its stage has ended.
            job = session.get_one(Job, self.job_id)
            attempts = job.executed.attempts
        at = self
        for attempt in attempts[self.number - 1 :]:
            is_whole = attempt.status != "running"
            start, text, end = at._next_piece(attempt.id, attempt.log_size, is_whole)
            at = replace(at, offset=end, may_start_in_a_character=False)
            if end > start:
                piece = schemas.LogPiece(stage=job.name, attempt=at.number, offset=start, end=end, text=text)
                return ServerSentEvent(event="log", id=f"{at.number}:{end}", data=piece), at
            if not is_whole:
                return None, at
            if at.only_this_attempt:
                return _end(job.status), at
            at = replace(at, number=at.number + 1, offset=0)
        return None if job.status in UNFINISHED else _end(job.status), at

    def _next_piece(self, attempt_id: int, size: int, is_whole: bool) -> tuple[int, str, int]:
        """Its start, its text and its end."""
        start = self.offset
        if not self.with_text:
            return start, "", max(start, size)
        end = min(size, start + _EVENT_BYTES)
        data = b"".join(read_range(self.bot.db, self.bot.blobs, attempt_id, start, end))
        if self.may_start_in_a_character:
            cut = len(data[:3]) - len(data[:3].lstrip(_CONTINUATION_BYTES))
            start, data = start + cut, data[cut:]
        text, used = codecs.utf_8_decode(data, "replace", is_whole and end == size)
        return start, text, start + used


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
) -> _Viewer:
    with bot.db.read() as session:
        job = stages.named(caller.build(session, build_id), stage)
        number, found = stages.numbered(job, attempt)
    start = offset if offset >= 0 else max(0, offset + (found.log_size if found else 0))
    if resumed := ":" in last_event:
        number, start = map(int, last_event.split(":"))
    watch = _LogWatch(bot, job.id, number, start, attempt is not None, text, start > 0 and not resumed)
    return _viewer(request, caller, build_id, last_event, watch)


@router.get(
    "/log/events",
    response_class=EventSourceResponse,
    responses=_events(log=schemas.LogPiece, end=schemas.End),
)
async def follow_log(
    viewer: Annotated[_Viewer, Depends(_watch_log)], wait: _Wait = 300
) -> AsyncIterator[ServerSentEvent]:
    """An event `log` for each piece of a stage's log, and `end` when the stage has ended.

    Without `attempt`, the stream goes on to the next attempt if a runner is lost.
    """
    async for event in _stream(*viewer, wait):
        yield event
