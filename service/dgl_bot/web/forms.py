"""Forms that change something must come from one of our own pages. A refusal loses no text."""

from dataclasses import dataclass
from typing import Annotated
from urllib.parse import quote

from fastapi import Depends, Form, Request, Response

from dgl_bot.api import cookies
from dgl_bot.api.access import Caller, TheBot, same_secret
from dgl_bot.api.errors import ApiError
from dgl_bot.bot import Bot
from dgl_bot.web.rendering import View

Field = Annotated[str, Form()]
NOT_SENT = "Nothing was sent yet, since the form was from an earlier sign-in. Send it again."


def _is_foreign(request: Request) -> bool:
    """A site on a sibling host can plant a cookie whose proof it knows, but cannot forge this header."""
    return request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none")


def is_proven(bot: Bot, request: Request, purpose: cookies.Purpose, proof: str) -> bool:
    cookie = cookies.read(bot, request, purpose)
    return bool(cookie) and not _is_foreign(request) and same_secret(proof, bot.links.form_key(cookie))


def _sender(bot: TheBot, request: Request, proof: Field = "") -> View:
    caller = Caller(bot, cookies.signed_in(bot, request), None)
    caller.reader()
    if not is_proven(bot, request, "session", proof):
        advice = "This form is out of date, or came from another site. Go back, reload, and send it again."
        raise ApiError(403, "forged", advice)
    return View(request, caller)


TheSender = Annotated[View, Depends(_sender)]


def _draft(body: Field = "", head: Field = "", base: Field = "", title: Field = "") -> dict[str, str]:
    typed = {"head": head.strip(), "base": base.strip(), "title": title.strip()}
    return typed | {"body": body.replace("\r\n", "\n")}


TheDraft = Annotated[dict[str, str], Depends(_draft)]
"""What people type into forms. The sign-in form hands it on."""


@dataclass(frozen=True)
class Writer:
    """Somebody who has sent text, and is to get it back unless it is taken."""

    view: View
    draft: dict[str, str]
    is_proven: bool

    def sign_in_page(self) -> Response:
        advice = "You were signed out, so nothing was sent. Sign in, and your text will be back in its form."
        return self.view.sign_in_page(quote(self.view.request.scope["path"]), 401, advice, self.draft)


def _writer(bot: TheBot, request: Request, draft: TheDraft, proof: Field = "") -> Writer:
    if _is_foreign(request):
        _sender(bot, request, proof)  # refuses, so that another site's text fills no form
    view = View(request, Caller(bot, cookies.signed_in(bot, request), None))
    return Writer(view, draft, is_proven(bot, request, "session", proof))


TheWriter = Annotated[Writer, Depends(_writer)]
