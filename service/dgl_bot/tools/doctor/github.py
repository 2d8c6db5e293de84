"""What `doctor` asks of GitHub."""

from collections.abc import Iterator
from types import MappingProxyType
from typing import Any

from dgl_bot.forges.github import GitHub
from dgl_bot.forges.protocol import NO_COMMIT, NotFoundError
from dgl_bot.tools.doctor.findings import Check, Finding
from dgl_bot.tools.doctor.probe import Hook, Probe

_APP_RIGHTS = {"contents": "read", "issues": "write", "pull_requests": "write", "statuses": "write"}
_FINE_GRAINED = "Contents (read), and Issues, Pull requests and Commit statuses (read and write)"


class GitHubProbe(GitHub, Probe):
    EVENTS = MappingProxyType(
        {"push": "Pushes", "pull_request": "Pull requests", "issue_comment": "Issue comments"}
    )
    NEW_TOKEN = (
        "As the bot's account, make a token under Settings > Developer settings: a classic one with the "
        "scope `repo`. Only if that account owns the repository, or is a member of its organisation, can it "
        f"use a fine-grained one, with {_FINE_GRAINED}."
    )
    NEW_HOOK = "Under the repository's Settings > Webhooks, or in the App's settings, add one"
    UNDELIVERED = (
        "The webhook's Recent Deliveries show why. GitHub must reach `public_url` from the internet."
    )

    def rights(self, check: Check) -> Iterator[Finding]:
        if self._app:
            yield self._rights_of_app(check, self._app.get(f"/repos/{self._name}/installation"))
            return
        response = self._client.get(f"/repos/{self._name}", self._token())
        repository, scopes = response.json(), response.headers.get("x-oauth-scopes")
        if not (repository.get("permissions") or {}).get("push"):
            yield self._is_no_writer(check)
        elif scopes is None:
            yield self._rights_of_fine_grained(check)
        elif {"repo", "repo" if repository["private"] else "public_repo"} & set(
            scopes.replace(",", " ").split()
        ):
            yield self._has_rights(check)
        else:
            yield check.problem(f"It lacks the scope `repo`; it has {scopes or 'none'}.", self.NEW_TOKEN)

    def check_name(self, check: Check, name: str) -> Iterator[Finding]:
        if (login := self._login().removesuffix("[bot]")).lower() != name.lower():
            yield check.warning(
                f"Commands start with `@{name}`, which notifies whoever has that name on GitHub. "
                f"A mention of the bot's own account, `@{login}`, is not a command.",
                f"Set `name: {login}`, unless that account is a person's.",
            )

    def _rights_of_app(self, check: Check, installation: dict[str, Any]) -> Finding:
        granted = installation["permissions"]
        if missing := [
            f"{name}: {level}"
            for name, level in _APP_RIGHTS.items()
            if granted.get(name) not in (level, "write")
        ]:
            return check.problem(
                f"The App lacks {', '.join(missing)}.",
                "Add that under the App's Permissions & events, then accept the change in its installation.",
            )
        return self._has_rights(check)

    def _rights_of_fine_grained(self, check: Check) -> Finding:
        """GitHub states no rights of such a token. `permissions` are its account's."""
        repo = f"/repos/{self._name}"
        denied = {
            "Pull requests": self._is_denied("GET", f"{repo}/pulls?per_page=1"),
            "Commit statuses": self._is_denied("POST", f"{repo}/statuses/{NO_COMMIT}", {"state": "pending"}),
        }
        if missing := [right for right, is_denied in denied.items() if is_denied]:
            return check.problem(f"It has no access to {' or '.join(missing)}.", self.NEW_TOKEN)
        return check.warning(
            "It is fine-grained, and GitHub does not tell whether such a token may comment.",
            f"See that it has {_FINE_GRAINED}.",
        )

    def hooks(self, token: str | None) -> list[Hook] | None:
        if not self._app:
            return super().hooks(token)
        events = self._app.get(f"/repos/{self._name}/installation")["events"]
        try:
            config = self._app.get("/app/hook/config")
        except NotFoundError:  # its webhook is switched off
            return super().hooks(token) or []
        return [
            self._hook({"config": config, "active": True, "events": events}),
            *(super().hooks(token) or ()),
        ]

    def _hook(self, listed: dict[str, Any]) -> Hook:
        config, last = listed["config"], listed.get("last_response") or {}
        has_failed = last.get("status") not in (None, "unused") and not 200 <= (last.get("code") or 0) < 300
        return Hook(
            url=config.get("url") or "",
            is_active=listed["active"],
            events=list(self.EVENTS) if "*" in listed["events"] else listed["events"],
            has_secret=bool(config.get("secret")),
            last_failure=f"{last.get('code') or ''} {last.get('message') or last['status']}".strip()
            if has_failed
            else None,
        )
