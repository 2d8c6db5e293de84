"""Reading pages as a browser would, and a private repository whose every text is marked."""

import json
from html.parser import HTMLParser

import pytest

from dgl_bot.handlers import polling
from tests.service.world import benchmark, case
from tests.support.history import add_series
from tests.support.repository import Repository

REPO = "me/private"
SECRET = "classified"
MARKUP = f"""'"><marquee/onstart=alert(1)>&amp;{SECRET}"""
"""Valid even in a branch's name."""
FAILED, OVERRUN, BISECTED, RUNNING = 1, 2, 4, 3
ON_SQLITE = pytest.mark.parametrize("database", ["sqlite"])


class Page(HTMLParser):
    def __init__(self, reply):
        super().__init__()
        self.url, self.status, self.elements, self.text = reply.url, reply.status_code, [], ""
        self.feed(reply.text)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.text += text

    def values(self, *names):
        return [found[name] for _, found in self.elements for name in names if found.get(name)]

    @property
    def links(self):
        addresses = self.values("href", "src", "data-events")
        return [self.url.join(address).copy_with(fragment=None) for address in addresses]

    def field(self, name):
        return [found["value"] for _, found in self.elements if found.get("name") == name][-1]


def sign_in(world, token, **fields):
    """With the headers that `world.token` gives. The cookie stays in `world.http`."""
    proof = Page(world.http.get("/login")).field("proof")
    secret = token["Authorization"].removeprefix("Bearer ")
    return world.http.post("/login", data={"token": secret, "proof": proof, **fields}, follow_redirects=False)


def marked_repository(world):
    stages = [
        {"name": MARKUP, "run": "x", "artifacts": "x"},
        {"name": f"2 {MARKUP}", "run": "x", "needs": [MARKUP]},
    ]
    suites = {"kernel": {"kind": "pytest-benchmark", "path": "perf"}}
    git, local = world.github.repository, {"forge": "local", "path": "github.git"}
    repositories = {REPO: local, "me/public": local | {"public": True, "path": "public.git"}}
    Repository(world.folder / "public.git").commit("main", {"a": "1"})
    world.start(json.dumps({"stages": stages, "suites": suites}), runner=False, repositories=repositories)
    world.admin = world.token("admin", name=MARKUP)
    world.runner = world.add_runner()

    def post(path, **body):
        world.http.post(
            f"/api/v1/repos/{REPO}/pulls{path}", json=body, headers=world.admin
        ).raise_for_status()
        world.settle()

    git.commit(f"base{MARKUP}", {}, parent="main")
    git.commit(MARKUP, {"a": "1"}, parent="main")
    post("", head=MARKUP, base=f"base{MARKUP}", title=MARKUP)
    attempt = world.runner.claim()
    attempt.log(f"{MARKUP}\n\x1b[31m{MARKUP}\x1b[0m\n\x1b]8;;javascript:alert(1)\x1b\\{MARKUP}\n")
    attempt.call("PUT", "artifacts", content=MARKUP.encode())
    attempt.report("failed", message=f"`{MARKUP}`", tests=[case(MARKUP, message=MARKUP, flaky=True)])
    post("/1/comments", body=f"@dgl-bot\n\n{MARKUP}")
    git.commit(MARKUP, {"a": "2"})
    world.has_seen(git.sha("main"), REPO)
    polling.poll(world.bot, REPO)
    world.runner.claim().log(MARKUP)
    post("/1/comments", body="@dgl-bot bisect cpu kernel")
    profile = [{"function": MARKUP, "file": MARKUP, "line": 1, "own": True, "base": 1, "head": 2}]
    profile[0] |= {"share": 1, "uses": MARKUP, "path": [MARKUP] * 2, "below": [MARKUP]}
    details = {"unit": MARKUP, "message": MARKUP, "profile": profile, "samples": [{"base": [1], "head": [2]}]}
    details["flame"] = [{"function": MARKUP, "depth": 0, "base": 1, "head": 2}]
    comparing = world.add_runner()
    while attempt := comparing.claim():
        attempt.report(benchmarks=[benchmark(f"kernel.{MARKUP}", "slower", 2, **details)])
    add_series(world.bot, REPO, f"kernel.{MARKUP}", [1, 1.1])
    return world
