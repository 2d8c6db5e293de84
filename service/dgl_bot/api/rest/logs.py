"""REST: logs, whole or by byte range."""

import re
from collections.abc import Iterator
from typing import Annotated

from fastapi import APIRouter, Header
from fastapi.responses import PlainTextResponse, StreamingResponse

from dgl_bot.api import stages
from dgl_bot.api.access import Id, TheBot, TheCaller
from dgl_bot.api.errors import ApiError
from dgl_bot.reports import results
from dgl_bot.store.logs.ranges import read_range
from dgl_bot.store.models import Attempt

router = APIRouter(prefix="/api/v1/builds/{build_id}/log", tags=["logs"])
_ONE_RANGE = re.compile(r"bytes= ?([0-9]{0,18})-([0-9]{0,18})", re.IGNORECASE)
_PART = {
    "description": "The range that was asked for.",
    "content": {"text/plain": {"schema": {"type": "string"}}},
}


@router.get("", response_class=PlainTextResponse)
def get_log(bot: TheBot, caller: TheCaller, build_id: Id, stage: stages.AnyStage = None) -> StreamingResponse:
    """The log so far of each attempt at each stage, under a heading."""
    with bot.db.read() as session:
        build = caller.build(session, build_id)
        sections: list[tuple[str, Attempt | None]] = [] if build.jobs else [(f"{build.message}\n", None)]
        for job in stages.chosen(build, stage):
            tried = [(results.log_heading(job, attempt), attempt) for attempt in job.executed.attempts]
            sections += tried or [(results.log_heading(job, None), None)]

    def text() -> Iterator[bytes]:
        for index, (heading, attempt) in enumerate(sections):
            yield b"\n" * bool(index) + heading.encode()
            if attempt:
                yield from read_range(bot.db, bot.blobs, attempt.id, 0, attempt.log_size)

    return StreamingResponse(text(), media_type="text/plain")


@router.get("/raw", response_class=PlainTextResponse, responses={206: _PART})
def get_raw_log(
    bot: TheBot,
    caller: TheCaller,
    build_id: Id,
    stage: stages.StageName,
    attempt: stages.AttemptNumber = None,
    wanted: Annotated[
        str | None,
        Header(alias="Range", description="One range: `bytes=0-99`, `bytes=100-` or `bytes=-100`."),
    ] = None,
) -> StreamingResponse:
    """The very bytes that one attempt has written so far. The header `X-Attempt` gives its number."""
    with bot.db.read() as session:
        number, found = stages.numbered(stages.named(caller.build(session, build_id), stage), attempt)
    size = found.log_size if found else 0
    part = _byte_range(wanted or "", size)
    start, end = part or (0, size)
    headers = {"Accept-Ranges": "bytes", "Content-Length": str(end - start), "X-Attempt": str(number)}
    if part:
        headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"
    pieces = read_range(bot.db, bot.blobs, found.id, start, end) if found else []
    return StreamingResponse(pieces, 206 if part else 200, headers, "text/plain")


def _byte_range(header: str, size: int) -> tuple[int, int] | None:
    """None for the whole log, which is what HTTP prescribes for a `Range` that a server does not follow."""
    match = _ONE_RANGE.fullmatch(header.strip())
    first, last = match.groups() if match else ("", "")
    if first and (not last or int(first) <= int(last)):
        start, end = int(first), min(int(last) + 1, size) if last else size
    elif last and not first and size:
        start, end = max(0, size - int(last)), size
    else:
        return None
    if start >= end:
        headers = {"Content-Range": f"bytes */{size}"}
        raise ApiError(416, "bad_range", f"The log has {size:,} bytes so far.", headers)
    return start, end
