"""A first `dgl-bot-server.yml`."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from dgl_bot.git import GitError, git
from dgl_bot.tools.init.checkout import Checkout, InitError

TOKEN_VARIABLE, SECRET_VARIABLE = "FORGE_TOKEN", "WEBHOOK_SECRET"
_OTHER_FORGES = ("gitlab", "bitbucket", "azure.com", "sr.ht")


@dataclass(frozen=True)
class _Remote:
    site: str
    """The forge's address, without the credentials that a remote's may hold."""
    repo: str

    @property
    def host(self) -> str:
        return urlsplit(self.site).hostname or ""

    @property
    def is_github_com(self) -> bool:
        return f".{self.host}".endswith(".github.com")

    @property
    def forge(self) -> str:
        if "github" in self.host or self.host.endswith(".ghe.com"):
            return "github"
        return "local" if any(name in self.host for name in _OTHER_FORGES) else "gitea"


def _remote(checkout: Checkout) -> _Remote | None:
    names = git(checkout.root, "remote").split()
    with suppress(GitError, ValueError, IndexError):
        given = git(checkout.root, "remote", "get-url", "origin" if "origin" in names else names[0])
        url = urlsplit(given if "://" in given else "ssh://" + given.replace(":", "/", 1))
        *prefix, owner, name = url.path.strip("/").removesuffix(".git").split("/")
        repo = f"{owner}/{name}"
        if url.scheme in ("http", "https"):
            return _Remote("/".join([f"{url.scheme}://{url.netloc.rpartition('@')[2]}", *prefix]), repo)
        if "ssh" in url.scheme and ":" in given and len(url.hostname or "") > 1:  # and not a path, or C:\
            return _Remote(f"https://{_behind_alias(url.hostname or '')}", repo)
    return None


def _behind_alias(host: str) -> str:
    """People with two accounts give the host names such as `github.com-work` in their SSH settings."""
    return "github.com" if re.fullmatch(r"github\.com[-_][\w-]+", host) else host


def draft(checkout: Checkout, forge: str | None, public_url: str | None) -> dict[str, Any]:
    remote = _remote(checkout)
    if forge is None:
        forge = remote.forge if remote else "local"
        if remote and not remote.is_github_com:
            checkout.note(f"{remote.site} was taken for `forge: {forge}`; --forge says otherwise.")
    if forge == "github":
        checkout.note("Set `name` to the login of the bot's account: on GitHub, `@dgl-bot` is somebody else.")
    folder = re.sub(r"[^\w.-]+", "-", checkout.root.name, flags=re.ASCII).strip(".-")
    repo = remote.repo if remote else f"local/{folder or 'project'}"
    if forge == "local":
        keys = {"path": str(checkout.root)}
    elif remote is None:
        raise InitError(
            f"This repository has no remote on a forge. Add `origin`, or leave out --forge {forge}."
        )
    else:
        api_url = remote.site + ("/api/v3" if forge == "github" else "/api/v1")
        if remote.host.endswith(".ghe.com"):
            api_url = f"https://api.{remote.host}"
        keys = {} if remote.is_github_com else {"api_url": api_url}
        keys["token"] = f"${{{TOKEN_VARIABLE}}}"
        keys |= {"webhook_secret": f"${{{SECRET_VARIABLE}}}"} if public_url else {}
    return {
        **({"public_url": public_url} if public_url else {}),
        # Outside the repository, which may well have a folder `data` of its own.
        "data_dir": f"~/.local/share/dgl-bot/{repo.lower().replace('/', '-')}",
        "repositories": {repo: {"forge": forge, **keys}},
    }
