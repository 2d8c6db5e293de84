"""Which of the blobs that rows name the store lacks. It reads a database of any format."""

from collections.abc import Iterator

from sqlalchemy import column, inspect, select, table

from dgl_bot.store.blobs.base import Blobs
from dgl_bot.store.database import Database
from dgl_bot.store.logs.chunks import PRUNED

_NAMING = {"log_chunks": "blob", "attempts": "artifacts_blob"}


def lost_blobs(db: Database, blobs: Blobs) -> list[str]:
    """Missing or empty. Commits are left out, since they are fetched again."""
    present = {hash(blob.key) for blob in blobs.list() if blob.size}
    # A blob may be younger than the listing.
    return [key for key in _named(db) if hash(key) not in present and not _has_come(blobs, key)]


def _has_come(blobs: Blobs, key: str) -> bool:
    try:
        return bool(next(blobs.stream(key), None))
    except FileNotFoundError:
        return False


def _named(db: Database) -> Iterator[str]:
    with db.read() as session:
        for name in set(inspect(session.connection()).get_table_names()).intersection(_NAMING):
            keys = table(name, column(_NAMING[name])).columns[0]
            yield from session.scalars(select(keys).where(keys != PRUNED).execution_options(yield_per=1000))
