"""The repositories that the database knows, and the settings no longer name."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from dgl_bot.store.models import Replica, Repository


def removed_repositories(session: Session) -> set[str]:
    """Those of no replica."""
    served = session.scalars(select(Replica.repos)).all()
    return set(session.scalars(select(Repository.repo))).difference(*served) if served else set()
