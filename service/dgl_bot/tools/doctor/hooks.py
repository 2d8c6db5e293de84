"""Whether the forge's webhook is there, and asks for the right events."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

import httpx

from dgl_bot.tools.doctor.findings import Check, Finding
from dgl_bot.tools.doctor.probe import Hook, Probe


def _place(url: str) -> object:
    """What two spellings of one address share. A closing slash counts: it gets a redirect."""
    try:
        found = httpx.URL(url.strip())
    except httpx.InvalidURL:
        return url
    return found.scheme, found.host, found.port, found.path


def check_hook(
    check: Check, probe: Probe, url: str, default_branch: str, token: str | None, has_delivered: bool
) -> Iterator[Finding]:
    """`has_delivered`: an event of a pull request has come by webhook."""
    hooks = probe.hooks(token)
    events = ", ".join(probe.EVENTS.values())
    recipe = f"{probe.NEW_HOOK}, for {url}, with the `webhook_secret` and the events {events}."
    if hooks is None:
        seen = "It has delivered events before, but its" if has_delivered else "Its"
        yield check.warning(
            f"{seen} settings are hidden from a token whose account is no admin of the repository.",
            "Run this again with --hooks-token-file, and an admin's token in that file."
            + ("" if has_delivered else f" If there is none yet: {recipe}"),
        )
    elif ours := [hook for hook in hooks if _place(hook.url) == _place(url)]:
        faults = min((list(_faults(check, probe, hook, default_branch)) for hook in ours), key=len)
        yield from faults or [check.ok(f"It sends the right events to {url}.")]
        if not (faults or has_delivered):
            yield check.warning(
                "No event of a pull request has come through it yet.",
                f"If that stays so once one is opened, check its secret. {probe.UNDELIVERED}",
            )
    elif any("/webhooks/" in hook.url and httpx.URL(url).host in hook.url for hook in hooks):
        yield check.problem(f"A webhook goes to this host, but not to {url}.", "Change its address to that.")
    elif has_delivered:
        yield check.warning(
            f"The repository has none for {url}, yet events have come.",
            f"Unless its organisation has one: {recipe}",
        )
    else:
        yield check.problem(f"The repository has none for {url}.", recipe)


def _faults(check: Check, probe: Probe, hook: Hook, default_branch: str) -> Iterator[Finding]:
    if not hook.is_active:
        yield check.problem("It is switched off.", "In the webhook's settings, tick Active.")
    if missing := {event: label for event, label in probe.EVENTS.items() if event not in hook.events}:
        yield check.problem(
            f"It does not send {', '.join(missing)}.",
            f"In the webhook's settings, tick {', '.join(missing.values())}.",
        )
    if hook.has_secret is False:
        yield check.problem(
            "It has no secret, so its deliveries are refused.",
            "Give it the `webhook_secret` of the settings.",
        )
    if hook.branch_filter and not fnmatchcase(default_branch, hook.branch_filter):
        yield check.warning(
            f"Its branch filter, {hook.branch_filter}, may hide pushes to `{default_branch}`.",
            "Set the filter to *.",
        )
    if hook.last_failure:
        remedy = (
            "Give it the `webhook_secret` of the settings."
            if hook.last_failure.startswith("401")
            else probe.UNDELIVERED
        )
        yield check.problem(f"Its last delivery failed: {hook.last_failure}.", remedy)
