"""Signing in with a token, and out."""

import re

from fastapi import APIRouter, Response
from fastapi.responses import RedirectResponse

from dgl_bot.api import cookies
from dgl_bot.store.tokens import find_token
from dgl_bot.web.forms import Field, TheDraft, TheSender, is_proven
from dgl_bot.web.rendering import PageRoute, TheView, see

router = APIRouter(route_class=PageRoute)
_TAKES_TEXT = re.compile(r"/repos(/(?!\.+/)[\w.-]+){2}/pulls(/\d+/comments)?")


@router.get("/login")
def sign_in_form(view: TheView, next: str = "/") -> Response:
    return view.sign_in_page(next)


@router.post("/login")
def sign_in(
    view: TheView, draft: TheDraft, token: Field = "", next: Field = "/", proof: Field = ""
) -> Response:
    bot = view.bot
    if not is_proven(bot, view.request, "login", proof):
        advice = (
            f"Try again: the form was out of date, or cookies are off. They work at {bot.links.public_url}."
        )
        return view.sign_in_page(next, 403, advice, draft)
    with bot.db.read() as session:
        found = find_token(session, token.strip())
    if found is None:
        return view.sign_in_page(next, 401, "This token is not known, or has been revoked.", draft)
    if found.role == "runner":
        return view.sign_in_page(
            next, 403, "This is a runner's token. Pages need `--role read` or `admin`.", draft
        )
    # Always a relative address, so it cannot lead to another site. With 307 the browser sends the draft on,
    # and for lack of the new cookie's proof it is only shown.
    response = RedirectResponse(view.url(next), 307 if _TAKES_TEXT.fullmatch(next) else 303)
    cookies.sign_in(bot, response, found)
    return response


@router.post("/logout")
def sign_out(view: TheSender) -> Response:
    response = see(view.url("/"))
    cookies.sign_out(view.bot, view.request, response)
    return response
