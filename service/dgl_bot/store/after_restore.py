"""A backup knows nothing of what came after it. A restored service must not act as if nothing had."""

import secrets

from sqlalchemy import Connection, delete, insert, select, update

from dgl_bot.store.models import Machine, SignIn, SigningKey, Site, Token

_LEAST_GAP = 1_000_000


def allow_for_what_followed(connection: Connection) -> None:
    """The service went on after the backup: it posted comments, and signed links and tokens for later ids."""
    connection.exec_driver_sql("UPDATE outbox SET tries = tries + 1 WHERE state = 'pending'")
    gap = _LEAST_GAP + secrets.randbelow(9 * _LEAST_GAP)  # by chance, since a backup may be restored twice
    for name in ("builds", "attempts"):
        last = f"(SELECT coalesce(max(id), 0) + {gap} FROM {name})"
        if connection.dialect.name == "postgresql":
            connection.exec_driver_sql(f"SELECT setval(pg_get_serial_sequence('{name}', 'id'), {last})")
        else:
            connection.exec_driver_sql(f"DELETE FROM sqlite_sequence WHERE name = '{name}'")
            connection.exec_driver_sql(f"INSERT INTO sqlite_sequence VALUES ('{name}', {last})")


def end_all_access(connection: Connection, now: float) -> None:
    """Any token may have been revoked since, and any link or sign-in voided."""
    connection.execute(update(Token).filter_by(revoked_at=None).values(revoked_at=now))
    connection.execute(delete(SignIn))
    if connection.scalar(select(SigningKey.id).limit(1)):
        connection.execute(insert(SigningKey).values(secret=secrets.token_hex(32)))


def disown_machines(connection: Connection, now: float) -> None:
    """The service that made the backup may be running. A service stops all machines with its mark."""
    for site_id in connection.scalars(select(Site.id)).all():
        connection.execute(update(Site).filter_by(id=site_id).values(owner=secrets.token_hex(8)))
    live = select(Machine.token_id).filter_by(ended_at=None)
    connection.execute(update(Token).where(Token.id.in_(live)).values(revoked_at=now))
    connection.execute(update(Machine).filter_by(ended_at=None).values(ended_at=now, ending="unneeded"))
