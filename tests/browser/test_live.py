"""A page that stands open stays true, or says that it does not."""

import os
import re
import subprocess
import sys
from contextlib import closing

import psutil
import pytest
from playwright.sync_api import expect
from sqlalchemy import update

from dgl_bot.server.process import listen
from dgl_bot.store.models import Token
from tests.browser.conftest import hurry, served, serving, sign_in
from tests.browser.scene import REPO, Project
from tests.service.world import World
from tests.support.history import add_series
from tests.support.processes import Deployment

pytestmark = pytest.mark.thorough
GREY = "rgb(100, 110, 125)"


@pytest.fixture
def scene(browser, tmp_path):
    with served(tmp_path, Project) as found:
        found.open_pull("topic", "A title")
        yield found


@pytest.fixture
def page(page):
    hurry(page)
    return page


def test_a_page_says_when_the_service_has_stopped_and_goes_on_when_it_is_back(page, scene):
    attempt, (listener, url) = scene.runners[0].claim(), listen("127.0.0.1", 0)
    page.set_extra_http_headers(scene.admin)
    with listener, serving(scene.world.add_replica().bot, listener):
        page.goto(f"{url}/builds/1")
        expect(page.get_by_text("Not updating.", exact=True)).to_be_hidden()
    expect(page.get_by_text("Not updating.", exact=True)).to_be_in_viewport()
    expect(page.locator("h1 .icon")).to_have_css("color", GREY)

    attempt.report()
    listener, _ = listen("127.0.0.1", int(url.rpartition(":")[2]))
    with listener, serving(scene.world.add_replica().bot, listener):
        expect(page.locator("h1")).to_have_text("CI test succeeded.")
        expect(page.get_by_text("Not updating.", exact=True)).to_be_hidden()


@pytest.mark.parametrize("is_public", [False, True])
def test_a_page_says_when_its_token_is_revoked_and_keeps_what_is_typed(page, scene, monkeypatch, is_public):
    repositories = scene.world.bot.settings.repositories
    monkeypatch.setitem(repositories, REPO, repositories[REPO].model_copy(update={"public": is_public}))
    sign_in(page, scene, f"/login?next=/repos/{REPO}/pulls/1")
    page.locator("textarea").fill("half a thought")
    with scene.world.bot.db.write() as session:
        session.execute(update(Token).filter_by(name="maintainer").values(revoked_at=1))
    expect(page.get_by_text("Signed out.")).to_be_in_viewport()
    expect(page.locator(".tag", has_text="open")).to_have_css("color", GREY)

    scene.admin = scene.world.token("admin", name="successor")
    with closing(page.context.new_page()) as other:
        sign_in(other, scene, "/login")
    expect(page.locator(".account")).to_contain_text("successor")
    page.get_by_role("button", name="Post").click()
    expect(page.locator(".comment").last).to_contain_text("half a thought")


def test_a_runner_that_is_stopped_is_offline_at_once(page, scene, tmp_path):
    """The service's clock stands still, so silence would never tell."""
    scene.runners[0].claim().report()
    scene.world.clock.now += 1000
    token = scene.world.token("runner", labels=["cpu"])["Authorization"].removeprefix("Bearer ")
    command = [
        sys.executable,
        "-m",
        "dgl_runner",
        "start",
        "--url",
        scene.url,
        "--work-dir",
        tmp_path / "work",
    ]
    sign_in(page, scene, "/runners")
    for _ in range(2):
        with subprocess.Popen(command, env=os.environ | {"DGL_RUNNER_TOKEN": token}) as runner:
            try:
                expect(page.locator("#runners h2")).to_contain_text("1 of 4 online")
                page.wait_for_event("response")  # so that it has had the answer to its hello
            finally:
                runner.terminate()
        expect(page.locator("#runners h2")).to_contain_text("0 of 4 online")
    scene.push("topic")
    expect(page.locator("#queue")).to_contain_text("No runner with cpu is online.")


def test_a_log_says_why_it_is_empty_and_its_search_goes_on(page, scene):
    address = scene.world.bot.links.page(1, "log")
    page.goto(address)
    expect(page.get_by_role("status")).to_contain_text("Queued. A runner that can take it is free.")
    attempt = scene.runners[0].claim()
    attempt.log("needle\n")
    page.goto(f"{address}&q=needle")
    expect(page.locator(".matches a")).to_have_count(1)
    attempt.log("hay\nneedle\n", 7)
    expect(page.locator(".matches a")).to_have_count(2)

    for line in (4, 128, 9999):
        page.goto(f"{address}&line={line}")
        expect(page.locator(".notice")).to_have_text(f"This log has 3 lines so far, and no line {line:,}.")
        expect(page.locator("#lines > div")).to_have_text(["needle", "hay", "needle"])


@pytest.mark.parametrize("by_address", [False, True])
def test_a_marked_line_stays_in_its_own_attempt(page, scene, by_address):
    attempt = scene.runners[0].claim()
    attempt.log("first try\n")
    page.goto(scene.world.bot.links.page(1, "log") + "&line=1" * by_address)
    if not by_address:
        page.locator("#L1 a").click()
    attempt.report("abandoned")
    scene.runners[1].claim().log("second try\n")
    expect(page.locator(".bar")).to_contain_text(re.compile(r"Attempt 1\s+2"))
    expect(page.get_by_role("status")).to_contain_text("was given up")
    expect(page.locator(".marked")).to_have_text("first try")
    page.reload()
    expect(page.locator(".marked")).to_have_text("first try")


def test_the_first_list_of_benchmarks_loads_no_large_library(browser, tmp_path):
    with closing(World(tmp_path)) as world, closing(Deployment(tmp_path)) as deployment:
        project = Project(world)
        add_series(world.bot, REPO, "kernel.sort", [0.002] * 10 + [0.003] * 10, build_id=None)
        deployment.configure(
            database_url=world.kit.url, repositories={REPO: {"forge": "local", "path": "loader.git"}}
        )
        deployment.serve()
        service = psutil.Process(deployment.service.pid)
        before = {each.path for each in service.memory_maps()}
        with browser.new_page(extra_http_headers=project.admin) as page:
            page.goto(f"{deployment.url}/benchmarks")
            expect(page.locator("main")).to_contain_text("slower (+50.0%)")
        loaded = "\n".join({each.path for each in service.memory_maps()} - before)
    assert set(re.findall(r"site-packages/(\w+)", loaded)) <= {"numpy"}
