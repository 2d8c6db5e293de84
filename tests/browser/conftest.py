"""Chromium against the real HTTP server. The service's background work stays in the test's hands."""

import shutil
import threading
from contextlib import closing, contextmanager
from functools import partial

import pytest

from dgl_bot.server.process import Server, listen
from tests.browser.scene import Scene
from tests.service import kits
from tests.service.world import World
from tests.support.prerequisites import eventually, lacking

OWN = ("http://127.0.0.1:", "file:", "data:")
_OFF_THE_NETWORK = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def chromium():
    from playwright.sync_api import expect, sync_playwright

    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not program:
        lacking("Chromium is not on PATH")
    expect.set_options(timeout=60_000)
    with (
        sync_playwright() as driver,
        driver.chromium.launch(executable_path=program, args=_OFF_THE_NETWORK) as one,
    ):
        yield one


@contextmanager
def serving(bot, listener):
    server = Server(bot)
    thread = threading.Thread(target=server.run, args=([listener],))
    thread.start()
    try:
        eventually(lambda: server.started, "the server")
        yield
    finally:
        server.should_exit = True
        thread.join()


@contextmanager
def served(folder, make, **settings):
    """`make` is `Project` or one of its kinds."""
    listener, url = listen("127.0.0.1", 0)
    with listener, closing(World(folder)) as world:
        scene = make(world, **{"public_url": url} | settings)
        scene.url = url
        with serving(world.bot, listener):
            yield scene


def served_scene(folder, benchmark_count=2000, **settings):
    return served(folder, partial(Scene, benchmark_count=benchmark_count), **settings)


def sign_in(page, scene, address):
    page.goto(address)
    page.get_by_label("Token").fill(scene.secret)
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Sign out").wait_for()


def hurry(page):
    """Its polls come ten times as often."""
    page.context.add_init_script(
        "const later = setTimeout; setTimeout = (act, wait) => later(act, wait / 10)"
    )


@pytest.fixture(scope="module")
def browser():
    with chromium() as found:
        yield found


@pytest.fixture(scope="module")
def scene(browser, tmp_path_factory):
    with served_scene(tmp_path_factory.mktemp("scene")) as found:
        yield found


@pytest.fixture(autouse=True, scope="session")
def _kits():
    with kits.until_the_end:
        yield


@pytest.fixture
def page(browser, scene):
    """A test fails if a script throws, the content security policy refuses, or another host is asked."""
    faults = []
    with browser.new_context(base_url=scene.url, reduced_motion="reduce") as context:
        context.set_default_timeout(60_000)
        context.on("weberror", lambda error: faults.append(error.error))
        context.on("console", lambda said: "Content Security" in said.text and faults.append(said.text))
        context.on("request", lambda request: request.url.startswith(OWN) or faults.append(request.url))
        yield context.new_page()
    assert not faults
