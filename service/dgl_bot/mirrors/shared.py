"""A mirror that keeps whatever it fetches or pins in the blob store too, for the other replicas.

Any replica may be asked for a job's source. So each must be able to supply the branches and tags, and every
build's commits, whatever the forge has by then.
The states of the branches and tags form a chain of packs, each with what is new. A commit's pack hangs on it.
"""

import hashlib
import json
import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

import structlog
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from dgl_bot.git import GitError, git_stream
from dgl_bot.mirrors.damage import fits_its_checksum
from dgl_bot.mirrors.mirror import FetchError, GitConfig, Mirror, in_turn
from dgl_bot.store import locks
from dgl_bot.store.blobs.base import Blobs, new_key
from dgl_bot.store.database import Database
from dgl_bot.store.models import Pin

_LONGEST_CHAIN = 200
"""Then a pack of everything starts a new one, so that a new replica is soon ready and old packs can go."""

log = structlog.get_logger()


class SharedMirror(Mirror):
    def __init__(self, path: Path, repo: str, db: Database, blobs: Blobs, clock: Callable[[], float]) -> None:
        super().__init__(path)
        self._repo, self._db, self._blobs, self._clock = repo, db, blobs, clock
        self._state: Pin | None = None
        """The one that its branches and tags are in."""
        self._sharing = threading.Lock()

    def update(self, url: str, config: GitConfig, also: str | None = None) -> None:
        with in_turn(self._sharing):
            started = self._clock()
            super().update(url, config, also)
            listing = self.git("for-each-ref", "--format=%(refname) %(objectname)", "refs/heads", "refs/tags")
            refs = dict(line.split(" ") for line in listing.split("\n") if line)
            name = hashlib.sha256(json.dumps(refs).encode()).hexdigest()
            newest = self._newest_state()
            if newest and newest.sha == name:
                self._state = newest
                return
            parent = newest if newest and newest.depth < _LONGEST_CHAIN else None
            self._state = self._keep(name, refs, parent, started)

    def discard_if_damaged(self) -> bool:
        if was_damaged := super().discard_if_damaged():
            self._state = None
        return was_damaged

    def pin(self, sha: str) -> None:
        super().pin(sha)
        self._keep(sha, None, self._state, self._clock())

    def recall(self, commits: Collection[str]) -> None:
        if not self.exists:
            self._state = None
            self._create()
        # Mostly there is nothing to do, and no need to wait for an `update` that hangs on the forge.
        if self._newest_state() is not self._state:
            with in_turn(self._sharing):
                newest = self._newest_state()
                if newest and newest is not self._state and self._unpack(newest):
                    self._set_refs(newest.refs or {})
                    self._state, self.is_discarded = newest, False
        for sha in commits:
            if not self.is_pinned(sha):
                with self._db.read() as session:
                    pin = self._stored(session, sha)
                if pin and self._unpack(pin):
                    super().pin(sha)

    def _stored(self, session: Session, sha: str) -> Pin | None:
        return session.scalar(select(Pin).filter_by(repo=self._repo, sha=sha))

    def _newest_state(self) -> Pin | None:
        states = select(Pin.id).filter_by(repo=self._repo, is_state=True)
        with self._db.read() as session:
            found = session.execute(states.order_by(Pin.pinned_at.desc(), Pin.id.desc()).limit(1)).first()
            if found and (own := self._state) and found.id == own.id:
                return own
            return session.get(Pin, found.id) if found else None

    def _keep(self, sha: str, refs: dict[str, str] | None, parent: Pin | None, time: float) -> Pin:
        new = Pin(repo=self._repo, sha=sha, refs=refs, is_state=refs is not None)
        while True:
            with self._db.write(locks.PINS) as session:
                pin = self._stored(session, sha) or (new if new.blob else None)
                if pin:
                    pin.pinned_at = time
                    session.add(pin)
                    return pin
                if parent and not session.get(Pin, parent.id):  # retention has taken it
                    parent = None
            self._pack(new, parent)

    def _pack(self, pin: Pin, parent: Pin | None) -> None:
        if parent and parent is not self._state and not self._unpack(parent):
            parent = None
        revisions = _tips(pin) + ([f"^{tip}" for tip in _tips(parent)] if parent else [])
        pin.parent_id, pin.depth = (parent.id, parent.depth + 1) if parent else (None, 0)
        pin.blob = new_key("sources", ".pack")
        options = ("--revs", "--thin", "--stdout", "--delta-base-offset", "--quiet")
        lines = [f"{revision}\n".encode() for revision in revisions]
        with self.healing():
            self._blobs.write(pin.blob, git_stream(self.path, "pack-objects", *options, given=lines))

    def _unpack(self, pin: Pin) -> bool:
        """Parents first, so that whatever commit is here has all of its history. False if a pack is lost."""
        lacking, step = [], pin
        while not self.has_all(_tips(step)):
            lacking.append(step)
            if step.parent_id is None:
                break
            with self._db.read() as session:
                if (parent := session.get(Pin, step.parent_id)) is None:
                    return False
            step = parent
        for step in reversed(lacking):
            try:
                self.git("index-pack", "--stdin", "--fix-thin", given=self._blobs.stream(step.blob))
            except (GitError, FileNotFoundError) as error:
                if self._is_whole(step):
                    raise FetchError(f"a pack of commits cannot be taken in: {error}") from None
                log.warning("a damaged pack of commits is dropped", blob=step.blob, error=str(error))
                self._forget(step)
                return False
        return True

    def _is_whole(self, pin: Pin) -> bool:
        with suppress(FileNotFoundError):
            return fits_its_checksum(self._blobs.stream(pin.blob))
        return False

    def _forget(self, lost: Pin) -> None:
        """With all that hang on it. Their commits come from the forge again, and are packed anew."""
        with self._db.write(locks.PINS) as session:
            generations = [[lost.id]]
            while children := list(session.scalars(select(Pin.id).where(Pin.parent_id.in_(generations[-1])))):
                generations.append(children)
            for ids in reversed(generations):
                session.execute(delete(Pin).where(Pin.id.in_(ids)))

    def _set_refs(self, refs: dict[str, str]) -> None:
        present = self.git("for-each-ref", "--format=%(refname)", "refs/heads", "refs/tags").split("\n")
        # In two goes: `a/b` can be made only once `a` is gone.
        gone = [f"delete {name}\n".encode() for name in present if name and name not in refs]
        for commands in (gone, [f"update {name} {sha}\n".encode() for name, sha in refs.items()]):
            if commands:
                self.git("update-ref", "--stdin", given=commands)


def _tips(pin: Pin) -> list[str]:
    return sorted(set((pin.refs or {}).values())) if pin.is_state else [pin.sha]
