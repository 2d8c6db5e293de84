"""A result comment as a real Gitea shows it, and where its link leads."""

from contextlib import closing

import pytest
from playwright.sync_api import expect

from dgl_bot.handlers import polling
from dgl_bot.server.process import listen
from tests.browser.awkward import SLOW
from tests.browser.conftest import serving
from tests.service.world import PIPELINE, World, benchmark
from tests.support.gitea import GiteaRepository, running_gitea
from tests.support.prerequisites import eventually

pytestmark = pytest.mark.thorough


def test_a_phone_shows_the_verdict_and_report_path_opens_the_private_build(browser, tmp_path):
    listener, url = listen("127.0.0.1", 0)
    with running_gitea() as gitea, listener, closing(World(tmp_path)) as world:
        hub = GiteaRepository(gitea, tmp_path)
        hub.call("maintainer", "PATCH", "", private=False)  # only on Gitea, where the reader has no account
        tip = hub.push_to_main({".dgl-bot.yml": PIPELINE})
        world.clock.now -= 60
        world.start(repositories={hub.name: hub.settings(webhooks=False)}, public_url=url)
        world.has_seen(tip, hub.name)
        pull = hub.open_pull({"a.txt": "1"})
        pull.comment("maintainer", "@dgl-bot run cpu kernel")

        def comparison():
            polling.poll(world.bot, hub.name)
            while (attempt := world.runner.claim()) and attempt.work.kind != "benchmarks":
                attempt.report()
            return attempt

        eventually(comparison, "the comparison").report(benchmarks=[benchmark(SLOW, "slower", 1.42)])
        world.settle()

        with serving(world.bot, listener), browser.new_page(viewport={"width": 375, "height": 700}) as page:
            page.goto(f"{gitea.url}/{hub.name}/pulls/{pull.number}")
            comment = page.locator(".render-content", has_text="found 1 slower")
            cells = comment.locator("td")
            expect(cells).to_contain_text(["slower", "+42.0%", SLOW])
            comment.screenshot(path=tmp_path / "comment.png")
            change, table = cells.nth(1).bounding_box(), comment.bounding_box()
            assert change["x"] + change["width"] < min(table["x"] + table["width"], 375)

            comment.locator("p", has_text="Report path").get_by_role("link").click()
            expect(page.get_by_role("heading", level=1)).to_have_text("Regression test found 1 slower.")
            page.get_by_role("link", name=SLOW).click()
            expect(page.locator(".figures.large")).to_contain_text("+42.0%")
            assert page.goto(page.url.partition("?")[0]).status == 401
