"""For load balancers, container engines and monitoring."""

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse
from prometheus_client import generate_latest
from sqlalchemy import select
from sqlalchemy.exc import SQLAlchemyError

from dgl_bot.api.access import TheBot
from dgl_bot.api.errors import ApiError
from dgl_bot.queries.gauges import Gauges
from dgl_bot.store.models import SigningKey

router = APIRouter(tags=["health"])


@router.get("/healthz")
async def healthz() -> dict[str, str]:
    """The process answers."""
    return {"status": "ok"}


@router.get("/readyz")
def readyz(bot: TheBot) -> dict[str, str]:
    """The database answers too, and the process is not stopping."""
    if bot.wakeups.closing:
        raise ApiError(503, "stopping", "The service is stopping.")
    try:
        with bot.db.read() as session:
            session.scalar(select(SigningKey.id))
    except SQLAlchemyError:
        raise ApiError(503, "no_database", "The database does not answer.") from None
    return {"status": "ok"}


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(bot: TheBot) -> PlainTextResponse:
    """In Prometheus's text format."""
    text = generate_latest(Gauges(bot)) + generate_latest(bot.metrics.registry)
    return PlainTextResponse(text, media_type="text/plain; version=0.0.4")
