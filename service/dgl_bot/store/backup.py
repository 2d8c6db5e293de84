"""A backup is one .tar.zst that either kind of database and of blob store can take.

It holds `manifest.json`, then `tables/NAME.jsonl` with parents before children, then `blobs/KEY`, then `end`.
A table's first line has its columns' names, and each further one a row. The manifest names the format of the
tables: restoring makes tables of that format, fills them, and migrates them.
"""

import io
import json
import os
import re
import tarfile
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO

import zstandard
from sqlalchemy import (
    JSON,
    Connection,
    MetaData,
    Table,
    Text,
    cast,
    column,
    func,
    insert,
    inspect,
    select,
    table,
)

from dgl_bot.store import after_restore, migrations
from dgl_bot.store.blobs.base import OWNER, PIECE_BYTES, PROOFS, Blobs, exists
from dgl_bot.store.database import Database

_VERSION = 1
_NOT_DATA = ("alembic_version", "replicas")
_KEY = re.compile(r"[\w-][\w.-]*(/[\w-][\w.-]*)*", re.ASCII)
_ROWS_AT_ONCE = 1000


class BackupError(Exception):
    pass


@dataclass
class Contents:
    rows: int = 0
    blobs: int = 0


def _tables(connection: Connection) -> dict[str, Table]:
    metadata = MetaData()
    metadata.reflect(connection)
    return {found.name: found for found in metadata.sorted_tables if found.name not in _NOT_DATA}


def back_up(db: Database, blobs: Blobs | None, path: Path) -> Contents:
    """Safe while the service runs: the rows are of one moment, and a blob is older than its row."""
    if path.exists():
        raise BackupError(f"{path} exists already")
    if not path.parent.is_dir():
        raise BackupError(f"there is no folder {path.parent}")
    contents = Contents()
    # A temporary file is its owner's alone, as the signing key in it must be.
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.", delete=False) as file:
        try:
            compressor = zstandard.ZstdCompressor(write_checksum=True)
            with (
                compressor.stream_writer(file, closefd=False) as packed,
                tarfile.open(fileobj=packed, mode="w|") as archive,
            ):
                for name, source in _members(db, blobs, path.parent, contents):
                    member = tarfile.TarInfo(name)
                    member.size, member.mode = source.tell(), 0o600
                    source.seek(0)
                    archive.addfile(member, source)
                    archive.members.clear()  # type: ignore[attr-defined]
            file.flush()
            os.fsync(file.fileno())
        except BaseException:
            Path(file.name).unlink()
            raise
    Path(file.name).replace(path)
    return contents


def _members(
    db: Database, blobs: Blobs | None, folder: Path, contents: Contents
) -> Iterator[tuple[str, IO[bytes]]]:
    """Each comes as a file that stands at its end, since tar needs its size first."""

    def spooled(name: str, pieces: Iterator[bytes]) -> Iterator[tuple[str, IO[bytes]]]:
        with tempfile.SpooledTemporaryFile(16 * PIECE_BYTES, dir=str(folder)) as spool:
            for piece in pieces:
                spool.write(piece)
            yield name, spool

    with db.read() as session:
        connection = session.connection()
        if (revision := migrations.format_of(connection)) is None:
            raise BackupError("the database is empty; check the settings")
        if db.is_shared:
            connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
        manifest = {"backup": _VERSION, "format": revision, "blobs": blobs is not None}
        yield from spooled("manifest.json", iter([json.dumps(manifest).encode()]))
        for name, found in _tables(connection).items():
            yield from spooled(f"tables/{name}.jsonl", _lines(connection, found, contents))
    for blob in blobs.list() if blobs else ():
        if blobs and _KEY.fullmatch(blob.key) and blob.key.split("/")[0] not in (OWNER, PROOFS):
            try:
                yield from spooled(f"blobs/{blob.key}", blobs.stream(blob.key))
            except FileNotFoundError:  # retention has just taken it
                continue
            contents.blobs += 1
    yield "end", io.BytesIO()


def _lines(connection: Connection, source: Table, contents: Contents) -> Iterator[bytes]:
    """JSON columns travel as their text, which keeps `null` apart from NULL."""
    yield json.dumps(source.columns.keys()).encode() + b"\n"
    columns = [cast(each, Text) if isinstance(each.type, JSON) else each for each in source.columns]
    query = select(*columns).order_by(*source.primary_key).execution_options(yield_per=_ROWS_AT_ONCE)
    for row in connection.execute(query):
        contents.rows += 1
        yield json.dumps(list(row)).encode() + b"\n"


def restore(
    db: Database, blobs: Blobs, path: Path, reuse_blobs: bool = False, keep_tokens: bool = False
) -> Contents:
    """Into an empty database, which stays empty if anything fails. No blob that exists is touched."""
    if not reuse_blobs and exists(blobs, OWNER):
        raise BackupError(
            f"a service has used {blobs.place}, and the restored one would prune its blobs; "
            "name an empty place, or pass --reuse-blobs if that service is gone for good"
        )
    try:
        with _opened(path) as members:
            if list(deque((name for name, _ in members), maxlen=1)) != ["end"]:
                raise ValueError("it is cut short")
        with _opened(path) as members, migrations.altering(db) as connection:
            if inspect(connection).get_table_names():
                raise BackupError("the database is not empty; restore into a new one")
            contents = _fill(connection, blobs, members, path)
            migrations.upgrade(connection, "head")
            after_restore.allow_for_what_followed(connection)
            if not keep_tokens:
                after_restore.end_all_access(connection, time.time())
            if not reuse_blobs:
                after_restore.disown_machines(connection, time.time())
            return contents
    except (zstandard.ZstdError, tarfile.TarError, ValueError, LookupError) as error:
        raise BackupError(f"{path} is not a backup of dgl-bot, or is damaged: {error}") from None


@contextmanager
def _opened(path: Path) -> Iterator[Iterator[tuple[str, IO[bytes]]]]:
    with (
        path.open("rb") as file,
        zstandard.ZstdDecompressor().stream_reader(file) as unpacked,
        tarfile.open(fileobj=unpacked, mode="r|") as archive,
    ):
        yield _read(archive)
        while unpacked.read(PIECE_BYTES):  # up to the checksum
            pass


def _read(archive: tarfile.TarFile) -> Iterator[tuple[str, IO[bytes]]]:
    while member := archive.next():
        if member.isfile() and (source := archive.extractfile(member)):
            yield member.name, source
        archive.members.clear()  # type: ignore[attr-defined]


def _fill(
    connection: Connection, blobs: Blobs, members: Iterator[tuple[str, IO[bytes]]], path: Path
) -> Contents:
    name, source = next(members, ("", io.BytesIO()))
    if name != "manifest.json":
        raise ValueError("it does not start with a manifest")
    manifest = json.loads(source.read(PIECE_BYTES))
    if manifest["backup"] != _VERSION or manifest["format"] not in migrations.formats():
        raise BackupError(f"a newer dgl-bot wrote {path}; upgrade")
    migrations.upgrade(connection, manifest["format"])
    tables, contents = _tables(connection), Contents()
    for name, source in members:
        kind, _, rest = name.partition("/")
        if name == "end":
            break
        if kind == "tables":
            contents.rows += _insert(connection, tables[rest.removesuffix(".jsonl")], source)
        elif kind == "blobs" and _KEY.fullmatch(rest):
            if not exists(blobs, rest):
                blobs.write(rest, iter(partial(source.read, PIECE_BYTES), b""))
            contents.blobs += 1
        else:
            raise ValueError(f"it holds {name!r}")
    return contents


def _insert(connection: Connection, target: Table, source: IO[bytes]) -> int:
    names, count = json.loads(source.readline()), 0
    # Without types, so that the database reads the text of a JSON column as JSON.
    statement = insert(table(target.name, *(column(target.columns[name].name) for name in names)))
    while rows := [dict(zip(names, json.loads(line), strict=True)) for line in islice(source, _ROWS_AT_ONCE)]:
        connection.execute(statement, rows)
        count += len(rows)
    if count and connection.dialect.name == "postgresql":
        connection.execute(
            select(func.setval(func.pg_get_serial_sequence(target.name, "id"), func.max(target.c.id)))
        )
    return count
