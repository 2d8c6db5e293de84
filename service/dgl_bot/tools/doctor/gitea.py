"""What `doctor` asks of Gitea."""

from collections.abc import Iterator
from types import MappingProxyType
from typing import Any

from dgl_bot.config.settings import RepositorySettings
from dgl_bot.forges.gitea import Gitea
from dgl_bot.forges.protocol import NO_COMMIT, RefusedError
from dgl_bot.tools.doctor.findings import Check, Finding
from dgl_bot.tools.doctor.probe import Hook, Probe


class GiteaProbe(Gitea, Probe):
    EVENTS = MappingProxyType(
        {
            "push": "Push",
            "pull_request": "Pull Request",
            "pull_request_sync": "Pull Request Synchronized",
            "pull_request_comment": "Pull Request Comment",
        }
    )
    NEW_TOKEN = (
        "As the bot's account, make a token under Settings > Applications, "
        "with the scopes write:issue, write:repository and read:user."
    )
    NEW_HOOK = "Under the repository's Settings > Webhooks, add one of the type Gitea"
    UNDELIVERED = "Gitea calls a private address only if `[webhook] ALLOWED_HOST_LIST` admits it."

    def rights(self, check: Check) -> Iterator[Finding]:
        """Gitea has no call that states a token's scopes, so each is tried."""
        repo = f"/repos/{self._name}"
        allowed = self._get("").get("permissions") or {}
        denied = {
            "read:user": self._is_denied("GET", "/user"),
            "write:issue": self._is_denied("POST", f"{repo}/issues/0/comments", {}),
            "write:repository": allowed.get("push")
            and self._is_denied("POST", f"{repo}/statuses/{NO_COMMIT}", {"state": 0}),
        }
        if missing := [scope for scope, is_denied in denied.items() if is_denied]:
            yield check.problem(f"It lacks {', '.join(missing)}.", self.NEW_TOKEN)
        if not allowed.get("push"):
            yield self._is_no_writer(check)
        elif not missing:
            yield self._has_rights(check)

    def check_ranks(self, check: Check, settings: RepositorySettings) -> Iterator[Finding]:
        """Gitea tells only a repository's admins who its other admins are."""
        if settings.admins is not None or (self._get("").get("permissions") or {}).get("admin"):
            return
        owner = self._name.partition("/")[0]
        try:
            self._get("/teams")
        except RefusedError:  # a user's repository has no teams
            yield check.ok(f"Only `{owner}` may use `run`, unless the settings list `admins`.")
        else:
            yield check.problem(
                "Nobody may use `run`, since Gitea does not tell this account who the admins are.",
                "List them in the settings, as in `admins: [login]`, and restart the service.",
            )

    def _hook(self, listed: dict[str, Any]) -> Hook:
        url = listed["config"].get("url", "")
        return Hook(url, listed["active"], listed["events"] or [], branch_filter=listed.get("branch_filter"))
