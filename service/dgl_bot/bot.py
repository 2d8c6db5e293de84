"""The things that every part of the service works with."""

import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from sqlalchemy import Select, bindparam, event, select
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session

from dgl_bot.config.settings import Settings
from dgl_bot.forges.table import connect_all
from dgl_bot.links import Links
from dgl_bot.mirrors.mirror import Mirror
from dgl_bot.mirrors.shared import SharedMirror
from dgl_bot.store import locks
from dgl_bot.store.blobs.factory import open_blobs
from dgl_bot.store.database import Database, UnusableDatabaseError, is_alone, lock
from dgl_bot.store.migrations import migrate
from dgl_bot.store.models import Attempt, Build, Job, Pull, Repository, SigningKey
from dgl_bot.store.wakeups import Wakeups, build_topic
from dgl_bot.telemetry.metrics import Metrics

EVERYTHING = "*"
"""What the one replica leads that sweeps and prunes."""

precondition: ContextVar[Callable[[Session], None] | None] = ContextVar("precondition", default=None)
"""Runs first in each change of this thread, under its locks, and raises to forbid it."""

_OWNER = select(Build.repo, Pull.number).outerjoin(Pull)
_OWNER_OF_BUILD = _OWNER.where(Build.id == bindparam("id"))
_OWNER_OF_ATTEMPT = _OWNER.join(Job).join(Job.attempts).where(Attempt.id == bindparam("id"))


def open_database(settings: Settings) -> Database:
    """Creates or migrates it as needed."""
    settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    with explaining_database(settings):
        db = Database(settings.database)
        migrate(db)
    return db


@contextmanager
def explaining_database(settings: Settings) -> Iterator[None]:
    try:
        yield
    except (SQLAlchemyError, ImportError, ValueError) as error:
        place = "at `database_url`" if settings.database_url else f"in {settings.data_dir}"
        cause = str(error).partition("\n")[0]
        cause += "; PostgreSQL needs the `postgres` extra" if isinstance(error, ImportError) else ""
        raise UnusableDatabaseError(f"cannot open the database {place}: {cause}") from None


@dataclass
class Change:
    """One write transaction."""

    bot: "Bot"
    session: Session
    now: float
    wake: set[str] = field(default_factory=set)
    """Topics to send once it has committed."""
    afterwards: list[Callable[[], None]] = field(default_factory=list)

    def lock(self, name: str) -> None:
        lock(self.session, name)

    def lock_build(self, build_id: int) -> None:
        """Call it before the build or any of its jobs is loaded."""
        self._lock_owner(_OWNER_OF_BUILD, build_id)

    def lock_attempt(self, attempt_id: int) -> None:
        self._lock_owner(_OWNER_OF_ATTEMPT, attempt_id)

    def _lock_owner(self, query: Select[str, int], row_id: int) -> None:
        if not is_alone(self.session) and (owner := self.session.execute(query, {"id": row_id}).first()):
            self.lock(locks.pull(*owner))

    def note_flush(self) -> None:
        for row in (*self.session.new, *self.session.dirty):
            if isinstance(row, Build | Job | Attempt):
                self.afterwards += self.bot.metrics.of_flushed(row)
            if isinstance(row, Build | Job):
                self.wake.add(build_topic(row.id if isinstance(row, Build) else row.build_id))


@event.listens_for(Session, "after_flush")
def _note_flush(session: Session, _: object) -> None:
    if change := session.info.get("change"):
        change.note_flush()


class Bot:
    def __init__(
        self,
        settings: Settings,
        own_url: str,
        clock: Callable[[], float] = time.time,
        db: Database | None = None,
    ) -> None:
        """A `db` that is passed in stays the caller's to migrate and to close."""
        self.settings = settings
        self.clock = clock
        self.started_at = clock()
        """Since when the service has been answering, through this replica or another."""
        self.replica = secrets.token_hex(8)
        self.led: frozenset[str] = frozenset()
        self.beaten_at: float | None = None
        self.spared: dict[int, float] = {}
        """When the sweeper was last kept from a build, as its heartbeats then were too."""
        self.metrics = Metrics()
        self.db, self._owns_db = db or open_database(settings), db is None
        self.blobs = open_blobs(settings.blobs)
        self.wakeups = Wakeups()
        self.forges = connect_all(settings, clock, self.db)
        self.mirrors = {repo: self._mirror(repo) for repo in self.forges}
        with self.db.write() as session:
            key = session.scalar(select(SigningKey).order_by(SigningKey.id)) or SigningKey(
                secret=secrets.token_hex(32)
            )
            new = self.forges.keys() - set(session.scalars(select(Repository.repo)))
            session.add_all([key, *(Repository(repo=repo, watched_since=self.started_at) for repo in new)])
        self.links = Links(settings.public_url or own_url, key.secret, self.db, clock)

    def _mirror(self, repo: str) -> Mirror:
        path = self.settings.mirror_of(repo)
        return (
            SharedMirror(path, repo, self.db, self.blobs, self.clock) if self.db.is_shared else Mirror(path)
        )

    @contextmanager
    def change(self, *names: str, is_urgent: bool = False) -> Iterator[Change]:
        """Under the locks that it names, or else alone among the writers of all replicas."""
        with self.db.write(*names, is_urgent=is_urgent) as session:
            if check := precondition.get():
                check(session)
            change = Change(self, session, self.clock())
            session.info["change"] = change
            try:
                yield change
                session.flush()
            finally:
                del session.info["change"]
        for topic in change.wake:
            self.wakeups.send(topic)
        for action in change.afterwards:
            action()

    def leads(self, repo: str) -> bool:
        return repo in self.led

    def close(self) -> None:
        for forge in self.forges.values():
            forge.close()
        if self._owns_db:
            self.db.close()
