"""The main pages in Firefox."""

import base64

import pytest

from tests.browser.conftest import served_scene
from tests.browser.scene import FAILING_TEST, REPO
from tests.support.firefox import ENTER, running_firefox

pytestmark = pytest.mark.thorough
THREAD = f"/repos/{REPO}/pulls/1"


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    with running_firefox(tmp_path_factory.mktemp("firefox")) as found:
        yield found


@pytest.fixture(scope="module")
def scene(firefox, tmp_path_factory):
    with served_scene(tmp_path_factory.mktemp("scene"), 40) as found:
        yield found


@pytest.fixture(autouse=True)
def _signed_in(firefox, scene):
    firefox.go(f"{scene.url}/login")
    firefox.type("[name=token]", scene.secret + ENTER)
    firefox.wait_for("Build 1")


@pytest.mark.parametrize("width", [500, 1280])  # no window is narrower
def test_each_page_shows_its_verdict_and_its_charts_within_the_window(firefox, scene, tmp_path, width):
    firefox.call("/window/rect", width=width, height=1100)
    pages = [
        ("/", "found 2 slower", ".icon"),
        ("/pulls", "Read features lazily", ".icon"),
        (THREAD, "+42.0%", ".markdown table"),
        ("/builds/3", FAILING_TEST, ".node" if width > 800 else ".span"),
        ("/builds/3/tests", FAILING_TEST, ".case .icon"),
        ("/builds/3/log", "FAILED", "#L150"),
        ("/builds/4/comparison", "+42.0%", ".overview .ranges"),
        ("/builds/4/comparison/1", "pick_neighbors", ".samples .dots"),
        ("/benchmarks", "slower (+", ".spark .course"),
        (f"/repos/{REPO}/series/1", "confirms it", ".history .course"),
        ("/flaky", "test_workers_stop", ".times"),
        ("/runners", "3 of 3 online", ".icon"),
    ]
    for index, (path, words, drawn) in enumerate(pages):
        firefox.go(scene.url + path)
        firefox.wait_for(words)
        (tmp_path / f"{index:02}.png").write_bytes(base64.b64decode(firefox.call("/screenshot", "GET")))
        box = firefox.evaluate(f"document.querySelector('{drawn}').getBoundingClientRect()")
        assert box["width"] > 0 and box["height"] > 0, path
        assert firefox.evaluate("document.documentElement.scrollWidth") <= width, path


def test_a_log_grows_and_ends_as_it_is_watched(firefox, scene):
    firefox.go(f"{scene.url}/builds/5/log")
    scene.running.log("compiling\n")
    firefox.wait_for("compiling")
    scene.running.report("failed", message="It exited with 1.")
    firefox.wait_for("It exited with 1.")
    assert "Not updating" not in firefox.text()


def test_a_comment_outlasts_a_look_elsewhere_and_a_lost_sign_in(firefox, scene):
    firefox.go(scene.url + THREAD)
    firefox.type("textarea", "two\nlines")
    firefox.click(".rows .title")
    firefox.wait_for("Summary")
    firefox.call("/back")
    firefox.wait_for("Thread")
    firefox.call("/cookie", "DELETE")
    firefox.wait_for("Signed out.")
    firefox.click(".compose .primary")
    firefox.type("[name=token]", scene.secret + ENTER)
    firefox.wait_for("Nothing was sent yet")
    firefox.click(".compose .primary")
    firefox.wait_for("two\nlines")
    assert scene.world.get(f"{THREAD}/comments")["items"][-1]["body"] == "two\nlines"
    assert firefox.evaluate("document.querySelector('textarea').value") == ""


def test_back_after_signing_out_shows_the_form(firefox, scene):
    firefox.go(f"{scene.url}/builds/3")
    firefox.click(".account button")
    firefox.wait_for("Token")
    firefox.call("/back")
    firefox.wait_for("Token")
    assert firefox.call("/url", "GET").endswith("/builds/3") and FAILING_TEST not in firefox.text()
