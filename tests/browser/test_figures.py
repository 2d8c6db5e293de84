"""Verdicts and figures: what they say, and that a phone shows them."""

import re

import pytest
from playwright.sync_api import expect

from dgl_bot.tools.compare.report import Comparison
from tests.browser.awkward import BRANCH, SLOW, STAGE, TEST, UNIT, Awkward
from tests.browser.conftest import served
from tests.browser.scene import REPO
from tests.service.world import HARDWARE

THREAD, SERIES = f"/repos/{REPO}/pulls/1", f"/repos/{REPO}/series/1"
GREEN, RED = "rgb(21, 117, 58)", "rgb(196, 34, 47)"
PHONE = {"width": 375, "height": 700}
_CUT_OFF = """element => {
  const own = element.getBoundingClientRect();
  for (let box = element.parentElement; box; box = box.parentElement) {
    const { left, right } = box.getBoundingClientRect();
    const clips = box === document.documentElement || getComputedStyle(box).overflowX !== "visible";
    if (clips && (own.left < left - 1 || own.right > right + 1)) return box.outerHTML.slice(0, 80);
  }
}"""


@pytest.fixture(scope="module")
def scene(browser, tmp_path_factory):
    with served(tmp_path_factory.mktemp("awkward"), Awkward) as found:
        yield found


@pytest.fixture
def page(page, scene):
    page.set_extra_http_headers(scene.admin)
    return page


def assert_whole(found):
    """It can be read without scrolling anything sideways."""
    expect(found).to_be_visible()
    assert found.evaluate(_CUT_OFF) is None, found


def test_a_comments_table_leads_with_the_verdict_and_is_whole_at_any_width(page):
    page.goto(THREAD)
    row = page.locator(".markdown tr", has_text=SLOW).first
    figures = [f"45,000 {UNIT}", f"65,000 {UNIT}", "+43.4% to +45.4%"]
    expect(row.locator("td")).to_have_text(["slower", "+44.4%", SLOW, *figures])
    for size in ({"width": 1280, "height": 700}, PHONE):
        page.set_viewport_size(size)
        for cell in row.locator("td").all():
            assert_whole(cell)


def test_a_rise_reads_as_one_from_zero_and_from_below_it(page, scene):
    page.goto(f"/builds/{scene.compared}")
    for name, change in (("across", "+10 dB"), ("from_zero", "+7 dB"), ("same", "+0.0%")):
        expect(page.locator("tr", has_text=f"test_{name}").locator(".change b")).to_have_text(change)
    plot = page.locator("tr", has_text="test_across")
    assert plot.locator("circle").bounding_box()["x"] > plot.locator(".zero").bounding_box()["x"]


def test_the_list_of_benchmarks_shows_nothing_worse_or_stale_in_green(page):
    page.goto("/benchmarks")
    rows = page.locator(".rows > li")
    expect(rows.filter(has_text=SLOW).get_by_text("slower (+90.0%)")).to_have_css("color", RED)
    expect(rows.filter(has_text="test_gained").get_by_text("faster (-50.0%)")).to_have_css("color", GREEN)
    expect(rows.filter(has_text="test_tripled")).to_contain_text("newest value +200.0%, unconfirmed")
    failing = rows.filter(has_text="test_fails")
    expect(failing).to_contain_text(re.compile(r"out of date Build \d+ gave it no value.*was 100", re.S))
    expect(failing.get_by_text("faster (-50.0%)")).not_to_have_css("color", GREEN)
    expect(rows.filter(has_text="test_gone")).to_contain_text("out of date Its suite is no longer measured")
    expect(rows.get_by_text("out of date")).to_have_count(2)


def test_a_step_in_the_history_names_its_commits(page):
    page.goto(SERIES)
    step = page.locator(".rows > li", has_text="Slower (+100.0%)")
    expect(step).to_contain_text("3 commits after")
    expect(step.locator(".subjects li")).to_contain_text(["Subject", "Tidy", "Add a cache"])


def test_large_values_are_written_out_and_no_label_of_an_axis_is_cut(page):
    page.set_viewport_size(PHONE)
    page.goto(SERIES)
    expect(page.locator("text.y")).to_have_text(["50,000", "60,000", "70,000", "80,000", "90,000"])
    expect(page.locator("figcaption")).to_contain_text(f"in {UNIT}")
    card = page.locator(".chart").bounding_box()
    assert all(label.bounding_box()["x"] > card["x"] for label in page.locator("text.y").all())


def test_a_bisection_steps_figures_stand_under_its_own_commits(page, scene):
    page.goto(f"/builds/{scene.bisected}")
    step = page.locator("#bisection li", has_text="before the slowdown").last
    sha = step.locator(".sha").inner_text()
    step.get_by_role("link").click()
    expect(page.locator(".verdict .figures div", has_text="Base")).to_have_text(f"Base{sha}")


def test_a_bisection_leads_with_its_finding_and_a_broken_step_is_not_green(page, scene):
    page.goto(f"/builds/{scene.bisected}")
    expect(page.locator("main h2").first).to_have_text("The commit that did it")
    expect(page.locator("#bisection li").first).to_contain_text(re.compile("Step_2.*unconfirmed"))
    broken = scene.commits[1][:10]
    expect(page.locator("#bisection li", has_text=broken)).to_contain_text(
        re.compile(r"does not run; stepped over\s+Not compared")
    )
    expect(page.locator("#stages li", has_text=broken).locator(".icon")).not_to_have_css("color", GREEN)


def test_a_download_has_the_builds_number_and_messages_have_no_backticks(page, scene):
    page.goto(scene.world.bot.links.page(scene.compared, "comparison"))
    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").click()
    assert scene.compared != 2 and download.value.suggested_filename == "benchmarks-2.csv"
    expect(page.locator("tr", has_text="test_off")).to_contain_text("No torch.")
    page.get_by_role("link", name=SLOW).click()
    expect(page.locator("main")).to_contain_text("It calls gather.")
    page.goto(THREAD)
    assert "`" not in page.locator(".commands").text_content()


def test_without_results_of_the_base_no_failure_is_called_new(page, scene):
    page.goto(f"/builds/{scene.failed}")
    expect(page.locator("#failures")).to_contain_text("no test results of the base")
    expect(page.locator("#failures .tag")).to_have_text(["flaky"])


@pytest.mark.thorough
def test_a_matrix_is_one_node_that_leads_to_its_cells(page, scene, tmp_path):
    page.goto(f"/builds/{scene.failed}")
    expect(page.locator(".node b")).to_have_text(["Lint", "Test", STAGE])
    page.locator(".node", has_text="1 failed, 3 succeeded").click()
    expect(page.locator(".timeline .cell")).to_have_count(4)
    expect(page.locator(".timeline .cell").last).to_be_in_viewport()
    page.screenshot(path=tmp_path / "matrix.png")


def test_a_pull_requests_branch_finds_its_builds(page, scene):
    page.goto("/")
    page.get_by_label("Branch").fill(BRANCH)
    page.get_by_label("Status").select_option("failed")
    page.get_by_role("button", name="Filter").click()
    expect(page.locator(".rows > li")).to_have_id(f"build-{scene.failed}")


@pytest.mark.thorough
def test_an_outdated_pass_is_not_green(page, scene):
    scene.open_pull("moving", "Moving")
    scene.runner.finish_all()
    scene.comment("@dgl-bot run cpu kernel", 2)
    scene.runner.claim().report(benchmarks=scene.rows[3:4])
    page.goto(f"/builds/{scene.newest_build()}")
    expect(page.locator("h1 .icon")).to_have_css("color", GREEN)
    scene.push("moving")
    scene.runner.finish_all()
    page.reload()
    expect(page.locator(".verdict")).to_contain_text("outdated")
    expect(page.locator("h1 .icon")).not_to_have_css("color", GREEN)


def pages_of(scene, folder):
    """Each address, with the verdict and the figure that it is to show."""
    result = {"outcome": "succeeded", "benchmarks": scene.rows, "hardware": HARDWARE}
    ends = dict(zip(("sha", "tested_sha", "base_sha"), scene.commits, strict=False))
    report = folder / "report.html"
    report.write_text(Comparison(**ends, base_ref=BRANCH, result=result).html())
    failed, compared = f"/builds/{scene.failed}", f"/builds/{scene.compared}"
    number = sum(len(scene.world.get(f"/builds/{n}/benchmarks")["items"]) for n in range(1, scene.compared))
    return {
        "/": ("found 3 slower", "Runners"),
        "/pulls": ("traced the slowdown",),
        THREAD: ("+44.4%", "1 failed, 3 succeeded", STAGE),
        failed: ("CI test failed", TEST, "2 failing tests"),
        f"{failed}/tests": ("CI test failed", TEST),
        f"{failed}/log": ("CI test failed", "Raw"),
        compared: ("found 3 slower", "+44.4%", SLOW),
        f"{compared}/comparison": ("found 3 slower", "+44.4%", "Log"),
        f"{compared}/comparison/{number + 1}": ("slower", "+44.4%", f"65,000 {UNIT}"),
        f"/builds/{scene.bisected}": ("traced the slowdown", "+100.0%"),
        "/benchmarks": ("slower (+90.0%)", f"85,500 {UNIT}"),
        SERIES: ("slower (+90.0%)", f"85,500 {UNIT}", "-5.0%"),
        "/flaky": ("test_wobbly", "1\u00d7"),
        "/runners": ("3 of 3 online", "idle"),
        report.as_uri(): ("found 3 slower", "+44.4%", SLOW),
    }


@pytest.mark.thorough
@pytest.mark.parametrize(("scheme", "colour"), [("light", "246, 247, 249"), ("dark", "15, 18, 24")])
def test_with_long_names_a_phone_shows_each_pages_verdict_and_figure(page, scene, tmp_path, scheme, colour):
    page.set_viewport_size(PHONE)
    page.emulate_media(color_scheme=scheme)
    for index, (address, wanted) in enumerate(pages_of(scene, tmp_path).items()):
        page.goto(address)
        page.screenshot(path=tmp_path / f"{index:02}.png", full_page=True)
        expect(page.locator("body")).to_have_css("background-color", f"rgb({colour})")
        assert page.locator("html").evaluate("html => html.scrollWidth") == PHONE["width"], address
        for text in wanted:
            assert_whole(page.get_by_text(text).filter(visible=True).first)
        for shown in page.locator(".tag, .top nav a, .tabs a, .node").filter(visible=True).all():
            assert shown.evaluate(_CUT_OFF) is None, (address, shown.text_content())


@pytest.mark.thorough
def test_a_bisections_comment_has_the_profile_once(page, scene):
    scene.bisect(confirms=True)
    page.goto(THREAD)
    comment = page.locator(".comment", has_text="confirms it")
    expect(comment.get_by_text("Where the time of")).to_have_count(1)
