"""For load balancers, container engines and monitoring."""

from typing import Literal

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse
from prometheus_client import generate_latest
from pydantic import BaseModel
from sqlalchemy import select
from sqlalchemy.exc import SQLAlchemyError

from dgl_bot.api.access import TheBot
from dgl_bot.api.errors import ApiError
from dgl_bot.queries.gauges import Gauges
from dgl_bot.reports import damage
from dgl_bot.store.models import SigningKey

router = APIRouter(tags=["health"])


@router.get("/healthz")
async def healthz() -> dict[str, str]:
    """The process answers."""
    return {"status": "ok"}


class Readiness(BaseModel):
    status: Literal["ok"] = "ok"
    warnings: list[str] = []
    """Damage in spite of which the service works, and what to do about it."""


@router.get("/readyz")
def readyz(bot: TheBot) -> Readiness:
    """The database answers too, undamaged, and the process is not stopping."""
    if bot.wakeups.closing:
        raise ApiError(503, "stopping", "The service is stopping.")
    try:
        with bot.db.read() as session:
            session.scalar(select(SigningKey.id))
    except SQLAlchemyError:
        if not bot.db.damage:
            raise ApiError(503, "no_database", "The database does not answer.") from None
    warnings = [f"{damage.of_database(cause)} {damage.RESTORE}"] if (cause := bot.db.damage) else []
    if warnings and not bot.db.is_shared:  # One bad page must not take every replica out of service.
        raise ApiError(503, "damaged", warnings[0])
    warnings += [damage.MIRROR_IS_MADE_ANEW] * any(mirror.is_discarded for mirror in bot.mirrors.values())
    if bot.blobs.lost:
        warnings.append(f"{damage.of_blobs(len(bot.blobs.lost))} {damage.PUT_BLOBS_BACK}")
    return Readiness(warnings=warnings)


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(bot: TheBot) -> PlainTextResponse:
    """In Prometheus's text format."""
    text = generate_latest(Gauges(bot)) + generate_latest(bot.metrics.registry)
    return PlainTextResponse(text, media_type="text/plain; version=0.0.4")
