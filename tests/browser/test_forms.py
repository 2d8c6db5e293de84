"""A form acts once and loses no text, and a private page goes with its sign-in."""

import itertools
import re
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from playwright.sync_api import expect

from tests.browser.conftest import served, sign_in
from tests.browser.scene import REPO, Project

pytestmark = pytest.mark.thorough
TEXT = 'A first line, with <b> & "quotes"\n\nand é on a third'
_numbers = itertools.count(1)


@pytest.fixture(scope="module")
def scene(browser, tmp_path_factory):
    with served(tmp_path_factory.mktemp("forms"), Project) as found:
        yield found


@pytest.fixture
def thread(scene):
    """Of a new pull request, whose build is queued."""
    return f"/repos/{REPO}/pulls/{scene.open_pull(f'topic-{next(_numbers)}', 'A private title')}"


def written(scene, thread):
    return [c["body"] for c in scene.world.get(f"{thread}/comments")["items"] if c["author"] == "maintainer"]


def click_twice(page, name, at_once):
    """The browser drops the answer to the first click, so that one is sent from here, as it was."""

    def send_twice(route):
        request = route.request
        options = {"content": request.post_data, "headers": request.all_headers()}
        with ThreadPoolExecutor() as pool:
            early = pool.map(lambda _: httpx.post(request.url, **options), range(3 if at_once else 1))
            assert {reply.status_code for reply in early} == {303}
        route.continue_()

    page.route(re.compile("/(comments|cancel|retry)$"), send_twice, times=1)
    with page.expect_navigation():
        page.get_by_role("button", name=name).click()


@pytest.mark.parametrize("at_once", [False, True])
def test_a_form_that_is_sent_twice_acts_once(page, scene, thread, at_once):
    first = scene.newest_build()
    sign_in(page, scene, thread)
    for count in (1, 2):  # to say the same again on purpose still works
        page.get_by_label("Comment", exact=True).fill(TEXT)
        click_twice(page, "Post", at_once)
        assert written(scene, thread) == [TEXT] * count

    page.goto(f"/builds/{first}")
    click_twice(page, "Cancel", at_once)
    expect(page.locator(".verdict")).to_contain_text("maintainer cancelled it.")
    click_twice(page, "Retry", at_once)
    expect(page).to_have_url(f"/builds/{first + 1}")
    assert scene.newest_build() == first + 1


def sign_out_elsewhere(page):
    other = page.context.new_page()
    other.goto("/flaky")
    other.get_by_role("button", name="Sign out").click()
    other.get_by_label("Token").wait_for()
    return other


def test_a_comment_outlasts_signing_out_and_a_mistyped_token(page, scene, thread):
    sign_in(page, scene, thread)
    page.get_by_label("Comment", exact=True).fill(TEXT)
    sign_out_elsewhere(page).close()
    page.get_by_role("button", name="Post").click()
    for token, problem in (("wrong", "You were signed out"), (scene.secret, "not known")):
        expect(page.locator(".notice")).to_contain_text(problem)
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
    expect(page.locator("textarea")).to_have_value(TEXT)
    expect(page.locator(".notice")).to_contain_text("Nothing was sent yet")
    assert written(scene, thread) == []
    page.get_by_role("button", name="Post").click()
    expect(page.locator(".comment").last).to_contain_text("on a third")
    assert written(scene, thread) == [TEXT]


def test_a_pull_requests_title_outlasts_signing_out_and_is_not_dropped_silently(page, scene):
    number = scene.open_pull("twice", "The first title")
    sign_in(page, scene, "/pulls")
    page.get_by_text("Open a pull request").click()
    for label, text in (("From branch", "twice"), ("Into branch", "main"), ("Title", "The second title")):
        page.get_by_label(label).fill(text)
    sign_out_elsewhere(page).close()
    page.get_by_role("button", name="Open").click()
    page.get_by_label("Token").fill(scene.secret)
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Open").click()
    expect(page.locator(".notice")).to_contain_text(f"none was opened: #{number}, The first title")
    expect(page.get_by_label("Title")).to_have_value("The second title")


def test_back_after_signing_out_shows_nothing_private(page, scene, thread):
    sign_in(page, scene, f"/builds/{scene.newest_build()}")
    expect(page.locator("main")).to_contain_text("A private title")
    page.get_by_role("button", name="Sign out").click()
    expect(page).to_have_url("/")
    page.go_back()
    expect(page.get_by_label("Token")).to_be_visible()
    assert "A private title" not in page.content()


def test_a_link_to_an_overrun_build_says_where_the_next_ones_is(page, scene):
    scene.open_pull("moving", "A title")
    first = scene.newest_build()
    scene.push("moving")
    page.goto(scene.world.bot.links.report(first))
    expect(page.locator(".verdict")).to_contain_text("Build 2 has its own, in the pull request's comments")
    page.locator(".verdict").get_by_role("link", name="sign in").click()
    page.get_by_label("Token").fill(scene.secret)
    page.keyboard.press("Enter")
    expect(page).to_have_url(f"/builds/{first + 1}")


@pytest.mark.parametrize(
    ("address", "words"),
    [
        ("/?sha=xyz", "sha cannot be xyz."),
        ("/pulls?state=merged", "state cannot be merged. It can be open, closed or all."),
        ("/builds/latest", "There is no such page."),
    ],
)
def test_a_mistake_in_an_address_is_told_in_plain_words(page, scene, address, words):
    page.set_extra_http_headers(scene.admin)
    page.goto(address)
    expect(page.locator(".dialog p").first).to_have_text(words)
