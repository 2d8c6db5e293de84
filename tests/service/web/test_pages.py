"""What the pages show. tests/browser has what needs a browser."""

import random
import re
from itertools import combinations

import pytest
from sqlalchemy.exc import OperationalError

from dgl_bot.store.models import Job
from dgl_bot.web import comments, graph, plots
from tests.service.visits import (
    BISECTED,
    FAILED,
    MARKUP,
    ON_SQLITE,
    OVERRUN,
    REPO,
    Page,
    marked_repository,
    sign_in,
)
from tests.service.world import ONE_STAGE, benchmark, case
from tests.support.history import add_series


def visit(world, path, **query):
    return Page(world.http.get(path, params=query or None, headers=world.reader))


def crawl(world, start, wanted):
    """Every page that links lead to. Any other link must answer too."""
    pages, known, due = [], set(), [start]
    while due:
        address = due.pop()
        reply = world.http.get(
            address.copy_add_param("wait", 0) if address.path.endswith("/events") else address
        )
        assert reply.status_code == 200, address
        if reply.headers["content-type"].startswith("text/html") and address.path != "/docs":
            pages.append(Page(reply))
            assert {link.host for link in pages[-1].links} == {"bot.test"}
            # Addresses that differ only in their query's values count as one.
            found = {(link.path, *sorted(link.params)): link for link in pages[-1].links if wanted(link)}
            due += [link for shape, link in found.items() if shape not in known]
            known.update(found)
    return pages


def test_every_link_works_and_markup_stays_text_on_every_page(world):
    sign_in(marked_repository(world), world.admin)
    pages = crawl(world, world.http.base_url.join("/"), lambda link: True)
    for page in pages:
        assert "marquee" not in [tag for tag, _ in page.elements], page.url
        assert not [name for _, found in page.elements for name in found if re.match("on|style", name)]
        assert "&lt;" not in page.text, page.url
    with_markup = {re.sub(r"\d+", "N", page.url.path) for page in pages if page.text.count(MARKUP) > 1}
    assert with_markup >= {
        *(
            "/",
            "/pulls",
            "/flaky",
            "/runners",
            "/benchmarks",
            f"/repos/{REPO}/pulls/N",
            f"/repos/{REPO}/series/N",
        ),
        *(f"/builds/N{part}" for part in ("", "/log", "/tests", "/comparison", "/comparison/N")),
    }
    assert "Go to build 3" in visit(world, f"/builds/{OVERRUN}").text
    assert re.search(
        r"The commit that did it\s+\w{10}change\s*confirmed", visit(world, f"/builds/{BISECTED}").text
    )

    world.http.cookies.clear()
    for build_id in (FAILED, BISECTED):
        start = world.http.base_url.join(world.bot.links.report(build_id))
        within = crawl(world, start, lambda link, own=start.path: own in link.path)
        assert len(within) >= 5


@ON_SQLITE
def test_pages_link_relatively_so_that_a_proxy_may_add_a_prefix(world):
    world.start(ONE_STAGE).built_pull()
    for path in ("/", "/builds/1/log", "/repos/acme/widgets/pulls/1"):
        page = visit(world, path)
        own = [address for address in page.values("href", "src", "action") if "://" not in address]
        assert own and all(page.url.copy_with(path=f"/ci{path}").join(a).path.startswith("/ci/") for a in own)


@ON_SQLITE
def test_builds_filter_and_page(world, monkeypatch):
    monkeypatch.setattr("dgl_bot.web.overviews._PAGE", 2)
    world.start(ONE_STAGE).built_pull()
    pull = world.open_pull()
    world.say(pull, "developer", "@dgl-bot")
    world.reply()

    def builds(page):
        return [int(name[6:]) for name in page.values("id") if name.startswith("build-")]

    first = visit(world, "/", repo="", status="", kind="", sha="", branch="")
    (older,) = [link for link in first.links if "before" in link.params]
    assert (builds(first), builds(visit(world, older))) == ([3, 2], [1])
    assert builds(visit(world, "/", status="overrun", sha=f" {pull.sha[:8].upper()} ")) == [2]
    assert "No build matches" in visit(world, "/", kind="bisect").text
    for path, status, cause in (
        ("/?status=green", 422, "status cannot be green. It can be queued, running"),
        ("/builds/1/tests?page=0", 422, "page cannot be 0."),
        (f"/builds/{10**30}", 404, "no such page"),
        ("/builds/1/log?stage=Unit+tset", 404, "did you mean Unit test?"),
        ("/builds/1/log?attempt=2", 404, "no such attempt"),
        ("/repos/acme/widgets/pulls/9", 404, "no such pull request"),
    ):
        page = visit(world, path)
        assert (page.status, cause in page.text, page.elements[0][0]) == (status, True, "html"), path


@ON_SQLITE
def test_an_outage_is_explained_by_a_page(world, monkeypatch):
    def fail():
        raise OperationalError("", None, OSError("down"))

    sign_in(world.start(), world.reader)
    with monkeypatch.context() as patch:
        patch.setattr(world.bot.db, "read", fail)
        page = Page(world.http.get("/builds/1"))
    assert (page.status, page.elements[0][0], "storage does not answer" in page.text) == (503, "html", True)


def test_new_failures_come_first_and_tests_can_be_searched(world):
    world.start(ONE_STAGE).open_pull()
    passing = [case(f"ok_{index}", "passed", "", seconds=index) for index in range(120)]
    world.runner.claim().report("failed", tests=[*passing, case("wobbly", flaky=True), case("broken_100%")])
    world.reply()

    def names(path, **query):
        return re.findall(r"tests\.test_a\.(\S+)", visit(world, path, **query).text)

    assert names("/builds/1") == names("/builds/1/tests")[:2] == ["broken_100%", "wobbly"]
    assert (len(names("/builds/1/tests", page=2)), names("/builds/1/tests", order="slowest")[0]) == (
        22,
        "ok_119",
    )
    assert names("/builds/1/tests", q="TEST_A %") == ["broken_100%"]
    assert names("/builds/1/tests", q="100", outcome="passed") == ["ok_100"]


@ON_SQLITE
def test_any_numbers_can_be_plotted(world):
    pull = world.start().built_pull()
    world.say(pull, "maintainer", "@dgl-bot run cpu kernel")
    odd = [0, -1, 1e-100, 1e100, -1e100, 1, 5e-324, 1.7e308, -1.7e308]
    rows = [
        benchmark(f"kernel.{index}", "slower", ratio, samples=[{"base": [base], "head": [ratio] * 3}])
        for index, (base, ratio) in enumerate(
            [*zip(odd, odd, strict=True), *zip(odd, odd[::-1], strict=True)]
        )
    ]
    rows.append(
        {"suite": "kernel", "name": "kernel.x", "verdict": "failed", "samples": [{"base": [], "head": []}]}
    )
    world.runner.claim().report(benchmarks=rows)
    world.replies()
    for part in ("", "/comparison", *(f"/comparison/{index + 1}" for index in range(len(rows)))):
        page = visit(world, f"/builds/2{part}")
        places = [float(place[:-1]) for place in page.values("cx", "cy", "x1", "y1") if place.endswith("%")]
        assert page.status == 200 and all(0 <= place <= 100 for place in places), part
        assert not re.search("nan|inf", "".join(page.values("d"))), part


@ON_SQLITE
def test_a_history_shows_its_change_point(world):
    world.start(ONE_STAGE).built_pull()
    add_series(world.bot, "acme/widgets", "kernel.sort", [0.002] * 10 + [0.003] * 10, slower_at=[10])
    assert "slower (+50.0%) since" in visit(world, "/benchmarks", q="SORT").text
    page = visit(world, "/repos/acme/widgets/series/1")
    assert (
        "Slower (+50.0%), from 2 ms to 3 ms" in page.text and "A paired comparison confirms it." in page.text
    )
    assert "M50.0 0V100" in page.values("d")


def test_an_admin_opens_comments_cancels_and_retries_from_the_pages_and_loses_no_text(world):
    world.start(ONE_STAGE, repositories={"me/loader": {"forge": "local", "path": "github.git"}})
    world.github.repository.commit("topic", {"a.txt": "1"}, parent="main")
    sign_in(world, world.token("admin", name="maintainer"))
    proof = Page(world.http.get("/pulls")).field("proof")

    def send(path, **fields):
        return Page(world.http.post(path, data={"proof": proof, **fields}))

    slip = send("/repos/me/loader/pulls", head="topik", base="main", title="My title")
    assert (slip.status, slip.field("title"), "did you mean 'topic'?" in slip.text) == (422, "My title", True)
    opened = send("/repos/me/loader/pulls", head="topic ", base="main")
    assert (opened.url.path, "No build yet." in opened.text) == ("/repos/me/loader/pulls/1", True)
    long = send(f"{opened.url.path}/comments", body="x" * 70_000)
    assert (long.status, "x" * 70_000 in long.text, "1 to 65,536 characters" in long.text) == (
        422,
        True,
        True,
    )
    send(f"{opened.url.path}/comments", body="one\r\ntwo")
    assert world.get("/repos/me/loader/pulls/1/comments")["items"][0]["body"] == "one\ntwo"
    assert "maintainer cancelled it." in send("/builds/1/cancel").text
    assert "../builds/1/retry" in Page(world.http.get("/builds/1")).values("action")
    assert send("/builds/1/retry").url.path == "/builds/2"
    assert "../builds/1/retry" not in Page(world.http.get("/builds/1")).values("action")
    world.settle()


@ON_SQLITE
def test_no_retry_is_offered_once_the_target_has_changed(world):
    pull = world.start(ONE_STAGE).github.open_pull(author="outsider", fork=True)
    world.say(pull, "developer", "@dgl-bot")
    world.add_runner(untrusted=True).claim().report("failed")
    sign_in(world, world.token("admin"))
    assert "../builds/1/retry" in Page(world.http.get("/builds/1")).values("action")
    world.github.repository.commit("release", {}, parent="main")
    pull.update("edited", base="release")
    world.replies()
    assert "../builds/1/retry" not in Page(world.http.get("/builds/1")).values("action")


@pytest.mark.parametrize(
    ("markdown", "html"),
    [
        ("<script>alert(1)</script>", "<p>&lt;script&gt;alert(1)&lt;/script&gt;</p>"),
        (
            "[a](javascript:alert(1)) [b](data:text/html,x)",
            "<p>[a](javascript:alert(1)) [b](data:text/html,x)</p>",
        ),
        ("![a](https://a.test/x)", '<p>!<a href="https://a.test/x" rel="nofollow noreferrer">a</a></p>'),
        ("| a |\n|--:|", '<table><thead><tr><th class="right">a</th></tr></thead></table>'),
        ("<details><summary>a & b</summary>\n\nc", "<details><summary>a &amp; b</summary><p>c</p></details>"),
        ("<details open><summary>a</summary>", "<p>&lt;details open&gt;&lt;summary&gt;a&lt;/summary&gt;</p>"),
        ("</details>", "<p>&lt;/details&gt;</p>"),
        (
            "<details><summary></summary>\n\n> </details>",
            "<details><summary></summary><blockquote><p>&lt;/details&gt;</p></blockquote></details>",
        ),
    ],
)
def test_a_comment_is_markdown_with_folds_and_no_other_html(markdown, html):
    assert str(comments.render(markdown)).replace("\n", "") == html


def test_in_the_graph_stages_follow_their_needs_and_nothing_overlaps():
    chance = random.Random(1)
    for _ in range(50):
        jobs = [
            Job(name=str(index), needs=[str(need) for need in range(index) if chance.random() < 0.25])
            for index in range(chance.randint(1, 12))
        ]
        chance.shuffle(jobs)
        drawn = graph.lay_out(jobs)
        place = {job.name: (x, y) for job, x, y in drawn.nodes}
        assert all(place[need][0] < place[job.name][0] for job in jobs for need in job.needs)
        lanes = re.findall(r"(\d+) (\d+)h", " ".join(drawn.edges))
        boxes = [*place.values(), *((int(x), int(y) - graph.NODE_HEIGHT // 2) for x, y in lanes)]
        assert all(a[0] != b[0] or abs(a[1] - b[1]) > graph.NODE_HEIGHT for a, b in combinations(boxes, 2))


def test_ticks_are_round_and_say_their_true_value():
    assert [words for _, words in plots.value_ticks(plots.value_axis([0.0012, 0.0031]), "seconds")] == [
        *("1.5 ms", "2 ms", "2.5 ms", "3 ms")
    ]
    assert [words for _, words in plots.value_ticks(plots.value_axis([101, 101]), "bytes")] == [
        *("100 B", "101 B", "102 B")
    ]


@ON_SQLITE
def test_a_mistyped_address_gets_a_page_only_in_a_browser(world):
    world.start()
    asked = (("/build/3", "text/html"), ("/build/3", "*/*"), ("/api/v1/build/3", "text/html"))
    replies = [world.http.get(path, headers={"Accept": accept}) for path, accept in asked]
    assert [(reply.status_code, "html" in reply.headers["content-type"]) for reply in replies] == [
        (404, True),
        (404, False),
        (404, False),
    ]
