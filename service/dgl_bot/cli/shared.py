"""What the subcommands have in common."""

import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

if TYPE_CHECKING:
    from dgl_bot.config.settings import Settings
    from dgl_bot.store.database import Database

Config = Annotated[
    Path | None,
    typer.Option(envvar="DGL_BOT_CONFIG", help="The settings. Default: dgl-bot-server.yml, if it exists."),
]


def parser(read: Callable[[str], Any]) -> Callable[[str], Any]:
    def parse(given: str) -> Any:
        try:
            return read(given)
        except ValueError as error:
            raise typer.BadParameter(str(error)) from None

    return parse


def a_time(given: str) -> float:
    from dgl_bot.config.fields import seconds

    return seconds(given)


def fail(message: object) -> NoReturn:
    print(message, file=sys.stderr)
    raise typer.Exit(1)


@contextmanager
def failing_on(*kinds: type[Exception]) -> Iterator[None]:
    from dgl_bot.config.reader import FileError
    from dgl_bot.git import GitError

    expected: tuple[type[Exception], ...] = (FileError, GitError, OSError, *kinds)
    try:
        yield
    except expected as error:
        fail(error)


def require_database(settings: "Settings") -> None:
    """In the wrong folder, a command would make an empty one, and report a success that means nothing."""
    if isinstance(settings.database, Path) and not settings.database.exists():
        fail(f"there is no database at {settings.database}; name the service's settings with --config")


@contextmanager
def database(config: Path | None, may_be_new: bool = False) -> "Iterator[tuple[Settings, Database]]":
    """The service's, migrated."""
    from dgl_bot.bot import open_database
    from dgl_bot.config.settings import read_settings
    from dgl_bot.store.database import UnusableDatabaseError

    with failing_on(UnusableDatabaseError):
        settings = read_settings(config)
        if not may_be_new:
            require_database(settings)
        with closing(open_database(settings)) as db:
            yield settings, db
