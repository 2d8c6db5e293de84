"""The pages in Chromium, used as people use them."""

import re

from playwright.sync_api import expect

from tests.browser.conftest import sign_in
from tests.browser.scene import FAILING_TEST, REPO, SLOWEST

THREAD = f"/repos/{REPO}/pulls/1"


def report_link(scene, status):
    (comment,) = [c["body"] for c in scene.world.get(f"{THREAD}/comments")["items"] if status in c["body"]]
    return re.search(r"Report path: \[link\]\((\S+)\)", comment)[1]


def test_a_comments_link_leads_to_the_failing_test_and_its_line_of_the_log(page, scene):
    page.goto(report_link(scene, "CI test failed"))
    expect(page.get_by_role("heading", level=1)).to_have_text(
        "CI test failed in Stage [Torch CPU Unit test]."
    )
    first = page.locator(".case").first
    expect(first).to_contain_text(re.compile(rf"{re.escape(FAILING_TEST)}\s+new"))
    expect(first.get_by_text("assert tensor(16) <= 15")).to_be_in_viewport()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download artifacts").click()
    assert download.value.path().read_bytes() == b"archive"

    first.get_by_role("link", name="Find it in the log").click()
    page.locator(".matches a").click()
    expect(page.locator(".marked")).to_be_in_viewport()
    expect(page.locator(".marked").get_by_text("FAILED")).to_have_css("color", "rgb(255, 128, 133)")
    page.locator("#L153 a").click(modifiers=["Shift"])
    page.reload()
    expect(page.locator(".marked")).to_have_count(3)


def test_a_comparison_of_2000_benchmarks_is_read_down_to_samples_and_profile(page, scene):
    page.goto(report_link(scene, "found 2 slower"))
    expect(page.locator("tbody tr").first).to_contain_text(
        re.compile(rf"slower\s+\+42\.0%.*{re.escape(SLOWEST)}", re.S)
    )
    page.get_by_role("link", name="All 2,000 benchmarks").click()
    page.wait_for_load_state()
    assert "".join(path.get_attribute("d") for path in page.locator(".ranges").all()).count("V") == 2000
    page.keyboard.press("/")
    page.keyboard.type("GATHER float\n")
    expect(page.locator("tbody tr")).to_have_text([re.compile(r"faster\s+-19\.0%", re.S)])
    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").click()
    assert len(download.value.path().read_text().splitlines()) == 2001
    page.locator(".overview a.slower").last.click()
    expect(page.locator("#profile tbody tr").first).to_contain_text("pick_neighbors")
    expect(page.locator(".sampled figcaption")).to_contain_text("576 samples from 12 pairs")


def test_every_page_fits_a_phone_and_follows_a_dark_theme(page, scene):
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    sign_in(page, scene, "/")
    builds = [
        "/builds/3",
        "/builds/3/tests",
        "/builds/3/log",
        "/builds/4/comparison",
        "/builds/4/comparison/1",
    ]
    for path in (
        "/",
        "/pulls",
        THREAD,
        *builds,
        "/benchmarks",
        f"/repos/{REPO}/series/1",
        "/flaky",
        "/runners",
    ):
        assert page.goto(path).ok
        assert page.locator("html").evaluate("html => html.scrollWidth") == 360, path
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 18, 24)")
    for key in ("Tab", "Enter", "Tab"):
        page.keyboard.press(key)
    expect(page.locator("main :focus")).to_have_count(1)


def test_a_log_grows_as_it_is_watched(page, scene):
    size = 0

    def write(text):
        nonlocal size
        size = scene.running.log(text, size).json()["size"]

    # No timer may stand in for the stream.
    page.add_init_script(
        "const later = setTimeout; setTimeout = (act, wait) => wait < 1000 && later(act, wait)"
    )
    page.goto(scene.world.bot.links.page(5, "log"))
    rows = page.locator("#lines > div")
    write("compiling \x1b[32m<b>half")
    expect(rows).to_have_text(["compiling <b>half"])
    write(" and whole\nstill green\x1b[0m\n")
    expect(page.locator(".fg2")).to_have_text(["<b>half and whole", "still green"])
    write("".join(f"line {number}\n" for number in range(3, 3001)))
    expect(page.locator("#L3000")).to_be_in_viewport()

    page.get_by_role("link", name="Earlier lines").click()
    expect(page.locator("#L2100")).to_have_text("line 2100")
    write("line 3001\n")
    expect(page.locator("#L3001")).to_be_attached()
    expect(page.locator("#L2502")).to_be_in_viewport()
    assert [int(text[5:]) for text in rows.all_text_contents()] == list(range(2002, 3002))

    scene.running.report("failed", message="It exited with 1.")
    expect(page.get_by_role("status")).to_contain_text("It exited with 1.")
    expect(page).to_have_title(re.compile("Log of Lint Check"))


def test_a_command_is_posted_on_the_local_forge_and_its_build_cancelled(page, scene):
    sign_in(page, scene, THREAD)
    box = page.get_by_label("Comment", exact=True)
    box.fill("@dgl-bot run cpu api")
    box.press("Control+Enter")
    expect(page.locator(".comment").last).to_contain_text(
        re.compile(r"maintainer.*@dgl-bot run cpu api", re.S)
    )

    page.get_by_text(re.compile("other benchmarks")).click()
    box.fill("half a thought")
    scene.world.settle()
    expect(page.locator(".comment").last).to_contain_text("Started build 4 on cpu.")
    expect(box).to_have_value("half a thought")
    expect(box).to_be_focused()
    expect(page.locator(".markdown details[open]")).to_have_count(1)

    page.get_by_role("link", name="Build 4", exact=True).click()
    attempt = scene.runners[1].claim()
    expect(page.get_by_role("heading", level=1)).to_have_text("Regression test is running.")
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator(".verdict")).to_contain_text("maintainer cancelled it.")
    assert not attempt.is_wanted()


def test_the_apis_docs_page_works_offline(page):
    page.goto("/docs")
    page.get_by_text("Start Build").click()
    expect(page.get_by_text('"ci"').first).to_be_visible()
