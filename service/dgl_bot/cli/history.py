"""`dgl-bot history`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from dgl_bot.cli.shared import Config, fail, failing_on

commands = typer.Typer(help="The history of the default branch's benchmarks.", no_args_is_help=True)


@commands.command("import-asv")
def import_asv(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="asv's `results_dir`.")],
    repo: Annotated[str, typer.Option(metavar="OWNER/NAME", help="A repository of the settings.")],
    suite: Annotated[str, typer.Option(metavar="NAME", help="The suite's name in the pipeline file.")],
    config: Config = None,
) -> None:
    """Add the results that asv has stored. What is there already is not added again."""
    from dgl_bot.bot import Bot
    from dgl_bot.config.settings import read_settings
    from dgl_bot.config.suites import suite_name
    from dgl_bot.forges.protocol import ForgeError
    from dgl_bot.store.database import UnusableDatabaseError
    from dgl_bot.text.spelling import suggestion
    from dgl_bot.text.units import count
    from dgl_bot.tools.asv_history.importing import import_folder
    from dgl_bot.tools.asv_history.results import ResultsError

    try:
        suite, repo = suite_name(suite), repo.strip().lower()
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--suite") from None
    with failing_on(ResultsError, ForgeError, UnusableDatabaseError):
        settings = read_settings(config)
        if repo not in settings.repositories:
            fail(f"The settings have no repository `{repo}`{suggestion(repo, settings.repositories)}")
        with closing(Bot(settings, "")) as bot:
            done = import_folder(bot, repo, suite, folder)
    print(
        f"Added {count(done.added, 'value')} of {count(len(done.commits), 'commit')} "
        f"to {len(done.series):,} series." + (f" {done.known:,} were there already." if done.known else "")
    )
    if done.is_by_date:
        print("The default branch has none of these commits, so their dates give their order.")
    elif done.elsewhere:
        print(f"Set apart, since they are not on the default branch: {count(len(done.elsewhere), 'commit')}.")
