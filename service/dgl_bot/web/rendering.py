"""What every page is made with: its templates, its links, and refusals as pages."""

import secrets
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass
from http import HTTPStatus
from typing import Annotated, Any
from urllib.parse import quote, urlencode

from fastapi import Depends, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute
from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from dgl_bot.api import cookies, errors
from dgl_bot.api.access import Caller, TheCaller, same_secret
from dgl_bot.bot import Bot
from dgl_bot.reports import benchmarks, bisection, profiles, results, statuses
from dgl_bot.store.models import UNFINISHED, Build
from dgl_bot.text import units
from dgl_bot.web import assets, flame, formats, inputs, plots

_NO_PAGE = "There is no such page."
templates = Environment(
    loader=PackageLoader("dgl_bot.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.globals.update(
    benchmarks=benchmarks,
    bisections=bisection,
    flame=flame,
    formats=formats,
    plots=plots,
    profiles=profiles,
    results=results,
    units=units,
    CAVEATS=statuses.CAVEATS,
    UNFINISHED=UNFINISHED,
)
templates.filters.update(dotted=formats.dotted, prose=formats.prose, tone=formats.tone, number="{:,}".format)


def _query(values: Mapping[str, object]) -> str:
    given = {name: value for name, value in values.items() if value not in (None, "")}
    return f"?{urlencode(given)}" if given else ""


@dataclass(frozen=True)
class View:
    request: Request
    caller: Caller

    @property
    def bot(self) -> Bot:
        return self.caller.bot

    def url(self, path: str, /, **query: object) -> str:
        """Relative, so that it holds at any address of the service, also below a proxy's prefix."""
        depth = self.request.scope["raw_path"].count(b"/") - 1
        return ("../" * depth or "./") + path.removeprefix("/") + _query(query)

    def asset(self, name: str) -> str:
        return self.url(f"/static/{assets.VERSION}/{name}")

    def key(self, build: Build) -> str | None:
        """The visitor's own key, for links within its build. A page never makes one."""
        given = self.caller.key
        return given if given and same_secret(given, self.bot.links.build_key(build.id)) else None

    def build_url(self, build: Build, part: str = "", /, **query: object) -> str:
        return self.url(f"/builds/{build.id}{part}", key=self.key(build), **query)

    def api_url(self, build: Build, part: str = "", /, **query: object) -> str:
        return self.url(f"/api/v1/builds/{build.id}{part}", key=self.key(build), **query)

    def pull_url(self, repo: str, number: int, part: str = "") -> str:
        return self.url(f"/repos/{repo}/pulls/{number}{part}")

    def changed(self, **query: object) -> str:
        """This page, with some of its query changed."""
        return self.url(quote(self.request.scope["path"]), **{**self.request.query_params, **query})

    def repo(self, given: str) -> str:
        """The repository that a filter names, or else the first that the visitor may read."""
        if not given and not self.caller.repos:
            raise self.caller.hidden("repository")
        return self.caller.readable(given)[0]

    @property
    def form_key(self) -> str:
        return self.bot.links.form_key(cookies.read(self.bot, self.request, "session"))

    @property
    def place(self) -> str:
        """Where to come back to after signing in."""
        if self.request.method != "GET":
            return "/"
        return quote(self.request.scope["path"]) + _query(self.request.query_params)

    def page(self, template: str, status: int = 200, /, **values: object) -> HTMLResponse:
        text = templates.get_template(template).render(view=self, now=self.bot.clock(), **values)
        return HTMLResponse(text, status)

    def sign_in_page(
        self, place: str, status: int = 200, problem: str = "", draft: Mapping[str, str] | None = None
    ) -> HTMLResponse:
        """`draft` is what was typed into the form that was sent to `place`."""
        nonce = cookies.read(self.bot, self.request, "login")
        nonce = nonce if nonce.isascii() and nonce.isalnum() else secrets.token_hex(16)
        proof = self.bot.links.form_key(nonce)
        response = self.page(
            "sign_in.html", status, place=place, problem=problem, proof=proof, draft=draft or {}
        )
        cookies.write(self.bot, response, "login", nonce)
        if status == 401:
            response.headers["WWW-Authenticate"] = "Bearer"
        return response


def see(url: str) -> RedirectResponse:
    return RedirectResponse(url, 303)


def _refusal(request: Request, error: HTTPException) -> HTMLResponse:
    bot: Bot = request.app.state.bot
    token = cookies.signed_in(bot, request) if error.status_code < 500 else None
    view = View(request, Caller(bot, token, None))
    if error.status_code == 401:
        stale = "This link does not open this page, or its key has since been rotated."
        return view.sign_in_page(view.place, 401, stale if "key" in request.query_params else "")
    title = HTTPStatus(error.status_code).phrase.capitalize()
    title = "This address has a mistake" if error.status_code == 422 and request.method == "GET" else title
    return view.page("refusal.html", error.status_code, title=title, message=error.detail)


def _mistyped(error: RequestValidationError) -> HTTPException:
    if error.errors()[0]["loc"][0] == "path":
        return HTTPException(404, _NO_PAGE)
    return HTTPException(422, inputs.complaint(error))


class PageRoute(APIRoute):
    """Answers a refusal with a page, where REST answers with JSON."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def answer(request: Request) -> Response:
            try:
                return await handle(request)
            except RequestValidationError as error:
                return await run_in_threadpool(_refusal, request, _mistyped(error))
            except errors.EXPECTED as error:
                return await run_in_threadpool(_refusal, request, errors.refusal(error))

        return answer


async def no_such_page(scope: Scope, receive: Receive, send: Send) -> None:
    """For an address that no route has. Only a browser gets a page."""
    if scope["path"].startswith("/api/") or "text/html" not in Headers(scope=scope).get("accept", ""):
        raise HTTPException(404)
    response = await run_in_threadpool(_refusal, Request(scope), HTTPException(404, _NO_PAGE))
    await response(scope, receive, send)


async def _view(request: Request, caller: TheCaller) -> View:
    return View(request, caller)


TheView = Annotated[View, Depends(_view)]
