"""The forges that the bot can serve. `config/forges.py` has the keys of their settings."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from sqlalchemy import select

from dgl_bot.config.forges import ForgeName
from dgl_bot.config.settings import Settings
from dgl_bot.forges.account import Account
from dgl_bot.forges.gitea import Gitea, GiteaWebhook
from dgl_bot.forges.github import GitHub, GitHubWebhook
from dgl_bot.forges.local import LocalForge
from dgl_bot.forges.protocol import Forge
from dgl_bot.forges.webhooks import Webhook
from dgl_bot.store.database import Database
from dgl_bot.store.models import Repository


@dataclass(frozen=True)
class ForgeKind:
    connect: Callable[[str, Settings, Callable[[], float], Database, Account], Forge]
    """Takes a repository's name, the settings, the clock, the database and the account."""
    webhook: type[Webhook] | None
    """Reads what is posted to `/webhooks/<name>`."""
    files: str | None = None
    """Between a repository's page and a commit's id, it gives the page of that commit's files."""


FORGES: dict[ForgeName, ForgeKind] = {
    "github": ForgeKind(
        lambda repo, settings, clock, _, account: GitHub(repo, settings.repositories[repo], clock, account),
        GitHubWebhook,
        "blob",
    ),
    "gitea": ForgeKind(
        lambda repo, settings, clock, _, account: Gitea(repo, settings.repositories[repo], clock, account),
        GiteaWebhook,
        "src/commit",
    ),
    "local": ForgeKind(
        lambda repo, settings, clock, db, _: LocalForge(
            repo, settings.repositories[repo], clock, db, settings.name
        ),
        None,
    ),
}


def files_address(forge: ForgeName | None, home: str, sha: str) -> str | None:
    """Where a forge shows a commit's files. `home` is the repository's page."""
    part = forge and FORGES[forge].files
    return f"{home}/{part}/{sha}" if part and re.fullmatch(r"https?://[\w.:/~%\[\]-]+", home) else None


def known_ids(db: Database) -> dict[str, str]:
    """Each hosted repository's id, as of its last poll."""
    with db.read() as session:
        known = select(Repository.repo, Repository.forge_id).where(Repository.forge_id != Repository.repo)
        return {repo: forge_id for repo, forge_id in session.execute(known) if forge_id}


def connect_all(settings: Settings, clock: Callable[[], float], db: Database) -> dict[str, Forge]:
    accounts: dict[object, Account] = defaultdict(partial(Account, clock))
    forges, ids = {}, known_ids(db)
    for repo, found in settings.repositories.items():
        # An App has an installation for each owner.
        account = accounts[found.api_url, found.token or (found.app_id, repo.partition("/")[0])]
        forge = forges[repo] = FORGES[found.forge].connect(repo, settings, clock, db, account)
        forge.forge_id = forge.forge_id or ids.get(repo)
    return forges
