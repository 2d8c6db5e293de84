"""Joins the routes into one application."""

from importlib.metadata import version

from fastapi import Depends, FastAPI

from dgl_bot.api import errors, health, limits, webhooks
from dgl_bot.api.rest import (
    actions,
    builds,
    downloads,
    history,
    local_forge,
    logs,
    openapi,
    queue,
    reference,
    repos,
    streams,
    strict,
)
from dgl_bot.api.runner import routes, source
from dgl_bot.bot import Bot
from dgl_bot.web import pages, rendering

_FOR_RUNNERS = (routes, source)
_REST = (builds, actions, logs, streams, repos, history, downloads, queue, local_forge, reference)


def create_app(bot: Bot) -> FastAPI:
    app = openapi.DescribedApi(
        title="dgl-bot",
        version=version("dgl-bot"),
        description=openapi.INTRODUCTION,
        docs_url=None,
        redoc_url=None,
        responses=openapi.REFUSALS,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.bot = bot
    app.add_middleware(limits.Guards)
    errors.install(app)
    app.router.default = rendering.no_such_page
    # The busiest first: a request is tried against each route in turn.
    for module in (webhooks, *_FOR_RUNNERS, *_REST, health, pages):
        is_strict = module in _REST and module is not reference
        app.include_router(module.router, dependencies=[Depends(strict.known_parameters)] * is_strict)
    return app
