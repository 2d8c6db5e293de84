"""Joins the routes into one application."""

from importlib.metadata import version

from fastapi import FastAPI

from dgl_bot.api import (
    actions,
    builds,
    description,
    downloads,
    errors,
    health,
    history,
    limits,
    live,
    local_forge,
    logs,
    queue,
    reference,
    repos,
    runners,
    source,
    webhooks,
)
from dgl_bot.bot import Bot
from dgl_bot.web import pages, rendering

_FOR_RUNNERS = (runners, source)
_REST = (builds, actions, logs, live, repos, history, downloads, queue, local_forge, reference)


def create_app(bot: Bot) -> FastAPI:
    app = description.DescribedApi(
        title="dgl-bot",
        version=version("dgl-bot"),
        description=description.INTRODUCTION,
        docs_url=None,
        redoc_url=None,
        responses=description.REFUSALS,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.bot = bot
    app.add_middleware(limits.Guards)
    errors.install(app)
    app.router.default = rendering.no_such_page
    # The busiest first: a request is tried against each route in turn.
    for module in (webhooks, *_FOR_RUNNERS, *_REST, health, pages):
        app.include_router(module.router)
    return app
