"""For load balancers and container engines."""

from fastapi import APIRouter
from sqlalchemy import select
from sqlalchemy.exc import SQLAlchemyError

from dgl_bot.api.access import TheBot
from dgl_bot.api.errors import ApiError
from dgl_bot.store.models import SigningKey

router = APIRouter(tags=["health"])


@router.get("/healthz")
async def healthz() -> dict[str, str]:
    """The process answers."""
    return {"status": "ok"}


@router.get("/readyz")
def readyz(bot: TheBot) -> dict[str, str]:
    """The database answers too."""
    try:
        with bot.db.read() as session:
            session.scalar(select(SigningKey.id))
    except SQLAlchemyError:
        raise ApiError(503, "no_database", "The database does not answer.") from None
    return {"status": "ok"}
