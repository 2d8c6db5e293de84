"""Signed deliveries. Each is committed before it is answered, and decided on afterwards."""

from functools import partial
from typing import Literal

from fastapi import APIRouter, Request
from pydantic import BaseModel

from dgl_bot import threads
from dgl_bot.api.access import TheBot
from dgl_bot.api.errors import ApiError
from dgl_bot.api.limits import allow_body
from dgl_bot.bot import Bot
from dgl_bot.forges.table import FORGES
from dgl_bot.forges.webhooks import MAX_BODY_BYTES, FormTooLargeError, MalformedError, Opened, Webhook
from dgl_bot.messages import group_commit, inbox

router = APIRouter(prefix="/webhooks", tags=["webhooks"])
_QUICKLY_READ = 2**16
"""Up to so many bytes, handing the body to a thread takes longer than reading it."""


class Receipt(BaseModel):
    status: Literal["accepted", "duplicate", "ignored"]


def _add_route(forge: str, webhook: type[Webhook]) -> None:
    @router.post(f"/{forge}", status_code=202, name=f"receive_from_{forge}")
    async def receive(bot: TheBot, request: Request) -> Receipt:
        allow_body(request, MAX_BODY_BYTES)
        body = await request.body()
        check = partial(_open, bot, forge, webhook(request.headers, body))
        signed_for, opened = check() if len(body) <= _QUICKLY_READ else await threads.WEBHOOKS.run(check)
        if opened is None:
            return Receipt(status="ignored")
        repo = _sender(bot, opened, signed_for)
        is_new = await group_commit.accept(bot, inbox.Arrival(repo, opened.event, opened.key))
        return Receipt(status="accepted" if is_new else "duplicate")


for _name, _kind in FORGES.items():
    if _kind.webhook:
        _add_route(_name, _kind.webhook)


def _open(bot: Bot, forge: str, webhook: Webhook) -> tuple[list[str], Opened | None]:
    """The signature comes first, so that a stranger's JSON is never parsed and no name is given away."""
    secrets = {
        repo: settings.webhook_secret.get_secret_value()
        for repo, settings in bot.settings.repositories.items()
        if settings.forge == forge and settings.webhook_secret
    }
    try:
        fitting = set(filter(webhook.is_signed_with, set(secrets.values())))
        if signed_for := [repo for repo, secret in secrets.items() if secret in fitting]:
            return signed_for, webhook.open()
    except FormTooLargeError as error:
        raise ApiError(413, "too_large", str(error)) from None
    except MalformedError as error:
        raise ApiError(400, "malformed", str(error)) from None
    raise ApiError(401, "bad_signature", f"The signature fits no `webhook_secret` of a {forge} repository.")


def _sender(bot: Bot, opened: Opened, signed_for: list[str]) -> str:
    """Its id outlives a rename, and is not that of another repository which has taken its name."""
    ids, name = {repo: bot.forges[repo].forge_id for repo in signed_for}, opened.repository.lower()
    if name in ids and ids[name] in (None, opened.forge_id):
        return name
    if renamed := next((repo for repo, known in ids.items() if known == opened.forge_id), None):
        return renamed
    name = opened.repository[:200]
    raise ApiError(404, "unknown_repository", f"The settings have no repository {name} with this secret.")
