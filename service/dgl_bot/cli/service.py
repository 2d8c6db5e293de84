"""Running the service, and keeping its data safe."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dgl_bot.cli.shared import Config, failing_on, require_database

if TYPE_CHECKING:
    from dgl_bot.config.settings import Settings
    from dgl_bot.store.blobs.base import Blobs
    from dgl_bot.store.database import Database

commands = typer.Typer()


@commands.command()
def demo(
    once: Annotated[bool, typer.Option("--once", help="Exit when the story ends.")] = False,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="Default: 8000, or any free port.")
    ] = None,
) -> None:
    """Play a whole pull request on the loader, with nothing to set up."""
    from dgl_bot.tools.demo import DemoError
    from dgl_bot.tools.demo.story import play

    with failing_on(DemoError):
        play(once, port)


@commands.command()
def serve(
    config: Config = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
) -> None:
    """Migrate the database, then serve."""
    from dgl_bot.config.settings import read_settings
    from dgl_bot.server import process
    from dgl_bot.store.database import UnusableDatabaseError

    with failing_on(UnusableDatabaseError):
        process.serve(read_settings(config), host, port)


@commands.command()
def backup(
    file: Annotated[Path, typer.Argument(help="The .tar.zst to write.")],
    blobs: Annotated[bool, typer.Option(help="Whether to include logs and artifacts.")] = True,
    config: Config = None,
) -> None:
    """Write the database, logs and artifacts to one file. The service may be running."""
    from dgl_bot.store.backup import back_up
    from dgl_bot.store.inventory import lost_blobs

    with _stores(config) as (settings, db, blob_store):
        require_database(settings)
        contents = back_up(db, blob_store if blobs else None, file)
        lost = lost_blobs(db, blob_store) if blobs else []
    print(f"{file}: {contents.rows:,} rows and {contents.blobs:,} blobs")
    if lost:
        warning = (
            f"The store has lost {len(lost):,} that rows name, such as {lost[0]}. Keep your older backups."
        )
        typer.echo(warning, err=True)


@commands.command()
def restore(
    file: Annotated[Path, typer.Argument(help="What `backup` wrote.")],
    reuse_blobs: Annotated[
        bool, typer.Option("--reuse-blobs", help="Take over the blobs of the service that is replaced.")
    ] = False,
    keep_tokens: Annotated[
        bool, typer.Option("--keep-tokens", help="Keep the tokens, links and sign-ins that the backup has.")
    ] = False,
    config: Config = None,
) -> None:
    """Fill an empty database, of either kind, and the blob store from a backup."""
    from dgl_bot.store import backup

    with _stores(config) as (settings, db, blob_store):
        if isinstance(settings.database, Path):
            settings.database.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        contents = backup.restore(db, blob_store, file, reuse_blobs, keep_tokens)
    print(f"restored {contents.rows:,} rows and {contents.blobs:,} blobs")
    if not keep_tokens:
        print(
            "All tokens are revoked, and earlier links no longer work. `dgl-bot token create` makes new ones."
        )


@contextmanager
def _stores(config: Path | None) -> "Iterator[tuple[Settings, Database, Blobs]]":
    """Without migrating: a backup is most wanted just before an upgrade."""
    from dgl_bot.bot import explaining_database
    from dgl_bot.config.settings import read_settings
    from dgl_bot.store.backup import BackupError
    from dgl_bot.store.blobs.factory import open_blobs
    from dgl_bot.store.database import Database, UnusableDatabaseError

    with failing_on(BackupError, UnusableDatabaseError):
        settings = read_settings(config)
        with explaining_database(settings), closing(Database(settings.database)) as db:
            yield settings, db, open_blobs(settings.blobs)
