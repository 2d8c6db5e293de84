"""The forges that the bot can serve. `config/forges.py` has the keys of their settings."""

from collections.abc import Callable
from dataclasses import dataclass

from dgl_bot.config.forges import ForgeName
from dgl_bot.config.settings import Settings
from dgl_bot.forges.gitea import Gitea, GiteaWebhook
from dgl_bot.forges.github import GitHub, GitHubWebhook
from dgl_bot.forges.local import LocalForge
from dgl_bot.forges.protocol import Forge
from dgl_bot.forges.webhooks import Webhook
from dgl_bot.store.database import Database


@dataclass(frozen=True)
class ForgeKind:
    connect: Callable[[str, Settings, Callable[[], float], Database], Forge]
    """Takes a repository's name, the settings, the clock and the database."""
    webhook: type[Webhook] | None
    """Reads what is posted to `/webhooks/<name>`."""


FORGES: dict[ForgeName, ForgeKind] = {
    "github": ForgeKind(
        lambda repo, settings, clock, _: GitHub(repo, settings.repositories[repo], clock), GitHubWebhook
    ),
    "gitea": ForgeKind(
        lambda repo, settings, clock, _: Gitea(repo, settings.repositories[repo], clock), GiteaWebhook
    ),
    "local": ForgeKind(
        lambda repo, settings, clock, db: LocalForge(
            repo, settings.repositories[repo], clock, db, settings.name
        ),
        None,
    ),
}
