"""Whether the database, the blobs and the mirrors are whole."""

from collections.abc import Iterator

from dgl_bot.config.settings import Settings
from dgl_bot.mirrors.damage import damage_of
from dgl_bot.reports import damage
from dgl_bot.store.blobs.factory import open_blobs
from dgl_bot.store.database import Database
from dgl_bot.store.inventory import lost_blobs
from dgl_bot.store.logs.chunks import CHUNKS, PRUNED, Chunk, text_of
from dgl_bot.store.models import LogChunk
from dgl_bot.tools.doctor.findings import Check, Finding

_NEWEST_CHUNKS = 1000
"""So many are read. Of the others it is known only whether they are there."""


def check_storage(settings: Settings, db: Database) -> list[Finding]:
    check = Check("storage")
    if cause := db.look_for_damage():
        return [check.problem(damage.of_database(cause), damage.RESTORE)]
    return [*_blobs(check, settings, db), *_mirrors(settings)] or [check.ok("No damage was found.")]


def _blobs(check: Check, settings: Settings, db: Database) -> Iterator[Finding]:
    newest = CHUNKS.where(LogChunk.blob != PRUNED).order_by(None).order_by(LogChunk.id.desc())
    try:
        blobs = open_blobs(settings.blobs)
        with db.read() as session:
            chunks = [Chunk(*row) for row in session.execute(newest.limit(_NEWEST_CHUNKS))]
        frames = zip(chunks, blobs.read_each(chunk.blob for chunk in chunks), strict=True)
        lost = {chunk.blob for chunk, frame in frames if text_of(chunk, frame) is None}
        lost.update(lost_blobs(db, blobs))
    except OSError as error:
        yield check.problem(f"The blobs cannot be read: {error}", "Check `blob_url`, and the access to it.")
        return
    if lost:
        yield check.problem(f"{damage.of_blobs(len(lost))} One is {min(lost)}.", damage.PUT_BLOBS_BACK)


def _mirrors(settings: Settings) -> Iterator[Finding]:
    for repo in settings.repositories:
        if (path := settings.mirror_of(repo)).exists() and (cause := damage_of(path)):
            yield Check("storage", repo).warning(
                f"The mirror {path} is damaged: {cause}", damage.DELETE_MIRROR
            )
