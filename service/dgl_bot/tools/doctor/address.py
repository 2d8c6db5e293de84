"""Whether the service answers where others will look for it."""

import hmac
from collections.abc import Iterator
from contextlib import suppress

import httpx

from dgl_bot.addresses import is_loopback
from dgl_bot.config.settings import RepositorySettings, Settings
from dgl_bot.forges.table import FORGES
from dgl_bot.tools.doctor.findings import Check, Finding

_TIMEOUT = 10


def _trouble(url: str) -> tuple[str, str] | None:
    """What keeps the service at `url` from answering, and the remedy."""
    try:
        reply = httpx.get(f"{url}/readyz", timeout=_TIMEOUT)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        cause = f"{url} does not answer: {str(error) or type(error).__name__}."
        if "CERTIFICATE" in cause:
            return (
                cause,
                "Give its proxy a certificate for that name, from an authority that the forge trusts.",
            )
        return (
            cause,
            "Start `dgl-bot serve`. It listens on 127.0.0.1:8000 unless --host and --port say otherwise.",
        )
    if reply.has_redirect_location:
        return (
            f"{url} redirects to {reply.headers['location']}.",
            "Use the final address: forges and runners do not follow.",
        )
    with suppress(ValueError, KeyError, TypeError):
        if not reply.is_success:
            return (
                f"{url} is not ready: {reply.json()['error']['message']}",
                "The service's log has the cause.",
            )
        if reply.json()["status"] == "ok":
            return None
    return (
        f"{url}/readyz answers {reply.status_code}, but not as dgl-bot does.",
        "Have the proxy pass every path on to `dgl-bot serve`, with no login of its own in front.",
    )


def check_service(settings: Settings, own_url: str) -> tuple[list[Finding], bool]:
    """And whether the service answers at its public address."""
    url = settings.public_url or own_url.rstrip("/")
    check, trouble = Check("public_url" if settings.public_url else "service"), _trouble(url)
    findings = [check.problem(*trouble) if trouble else check.ok(f"The service answers at {url}.")]
    return [*findings, *_reach(settings)], not trouble


def _reach(settings: Settings) -> Iterator[Finding]:
    check, url = Check("public_url"), settings.public_url
    hosted = [found for found in settings.repositories.values() if FORGES[found.forge].webhook]
    elsewhere = [found for found in hosted if not (found.api_url and is_loopback(found.api_url))]
    remedy = "Set `public_url` to an address at which others reach the service, and restart it."
    if url and not is_loopback(url):
        if url.startswith("http://"):
            yield check.warning(
                "It is plain HTTP, so tokens and logs travel unprotected.", "Put a proxy with TLS in front."
            )
    elif any(found.webhook_secret for found in (elsewhere if url else hosted)):
        yield check.problem("There is no address to which the forge could send its webhooks.", remedy)
    elif elsewhere:
        yield check.warning("Links in comments open only on this machine.", remedy)


def check_secret(check: Check, public_url: str, repository: RepositorySettings) -> Iterator[Finding]:
    """Sends a signed `ping`, which the service checks as it does any delivery, and then ignores."""
    assert repository.webhook_secret
    url, body = f"{public_url}/webhooks/{repository.forge}", b"{}"
    signature = hmac.new(repository.webhook_secret.get_secret_value().encode(), body, "sha256").hexdigest()
    headers = {"X-Hub-Signature-256": f"sha256={signature}", f"X-{repository.forge}-Event": "ping"}
    try:
        status = httpx.post(url, content=body, headers=headers, timeout=_TIMEOUT).status_code
    except httpx.HTTPError:
        status = 0
    if status == httpx.codes.UNAUTHORIZED:
        yield check.problem(
            "The running service has another `webhook_secret` than these settings.",
            "Restart `dgl-bot serve`, with the same variables as here.",
        )
    elif status != httpx.codes.ACCEPTED:
        yield check.problem(
            f"{url} answers {status or 'nothing'} to a delivery.",
            "Have the proxy pass on POSTs to that path, unchanged.",
        )
