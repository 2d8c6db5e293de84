"""Builds that no pull request asks for: of branches, of tags, on a schedule and by hand."""

import pytest

from dgl_bot.handlers.schedules import Schedules
from tests.service.world import REPO

PIPELINE = """
branches: release/*, !release/old
tags: v*
schedule: 0 3 * * *
stages:
  - {name: Wheel, run: x, when: [pull_request, push, tag, manual], secrets: [MAIN, RELEASES, TAGS]}
  - {name: Unit, run: x, needs: Wheel}
  - {name: Publish, run: x, needs: Wheel, when: tag}
  - {name: Nightly, run: x, when: [schedule, manual]}
"""
SECRETS = {
    "MAIN": {"value": "for main", "repositories": REPO},
    "RELEASES": {"value": "for releases", "repositories": REPO, "branches": "release/*, v*"},
    "TAGS": {"value": "for tags", "repositories": REPO, "tags": "v*"},
}
FOR_WHAT = ("DGL_EVENT", "DGL_BRANCH", "DGL_TAG", "DGL_PULL", "DGL_TARGET")


@pytest.fixture
def world(world):
    world.github.repository.commit("main", {".dgl-bot.yml": PIPELINE})
    world.github.repository.git("tag", "v0", "main")
    world.start(secrets=SECRETS)
    world.poll()
    assert world.runner.finish_all() == ["Wheel", "Unit"]
    return world


def push(world, ref, files=None):
    repository = world.github.repository
    sha = repository.commit(ref, files or {"ref": ref}, "main")
    world.github.emit("push", ref=ref, before="0" * 40, after=sha)
    return sha


def by_hand(world, **body):
    return world.http.post(f"/api/v1/repos/{REPO}/builds", json=body, headers=world.token("admin"))


def entrusted(world):
    """Of the next job: what it builds for, its secrets, and where it writes its cache."""
    attempt = world.runner.claim()
    attempt.report()
    given = attempt.assignment
    return [given.variables[name] for name in FOR_WHAT], list(given.secrets), given.cache.scopes[0]


def test_a_job_knows_what_it_builds_for_and_gets_only_the_secrets_of_that(world):
    world.github.push_to_main({"a": "1"})
    assert entrusted(world) == (["push", "main", "", "", ""], ["MAIN"], "shared")
    assert world.runner.finish_all() == ["Unit"]
    push(world, "refs/heads/release/$(x)")
    assert entrusted(world) == (["push", "release/$(x)", "", "", ""], ["RELEASES"], "branch-release/$(x)")
    assert world.runner.finish_all() == ["Unit"]
    tagged = push(world, "refs/tags/v1")
    assert entrusted(world) == (["tag", "", "v1", "", ""], ["TAGS"], "tag-v1")
    assert world.runner.finish_all(failing=["Publish"]) == ["Publish"]
    assert world.github.statuses(tagged) == {"dgl-bot/tag/v1": "failure"}
    push(world, "refs/heads/topic")
    by_hand(world, branch="topic", stages=["wheel"]).raise_for_status()
    assert entrusted(world) == (["manual", "topic", "", "", ""], [], "branch-topic")
    world.open_pull()
    assert entrusted(world) == (["pull_request", "change-1", "", "1", "main"], [], "pull-1")


def test_only_the_default_branch_says_what_is_built_and_nothing_is_built_twice(world):
    for ref in ("heads/topic", "heads/release/old", "tags/release/1", "heads/v2"):
        push(world, f"refs/{ref}", {".dgl-bot.yml": PIPELINE.replace("release/*, !release/old", "'*'")})
    push(world, "refs/heads/release/1")
    assert world.runner.finish_all() == ["Wheel", "Unit"]
    world.github.repository.git(
        "-c", "user.name=t", "-c", "user.email=t@t", "tag", "-am", "Two", "v2", "main"
    )
    world.restart()
    world.poll()
    assert world.runner.finish_all() == ["Wheel", "Publish"]
    world.github.emit(
        "push", ref="refs/tags/v2", before="0" * 40, after=world.github.repository.sha("refs/tags/v2")
    )
    world.restart()
    world.poll()
    assert world.runner.finish_all() == []


def test_a_schedule_builds_once_for_each_time_and_its_failure_hides_no_pass(world):
    def tick():
        Schedules(world.bot, REPO).tick()
        return world.runner.finish_all(failing=["Nightly"])

    assert (tick(), tick()) == (["Nightly"], [])
    world.clock.now += 3 * 86400
    world.runner.hello()
    assert (tick(), tick()) == (["Nightly"], [])
    statuses = world.github.statuses(world.github.repository.sha("main"))
    assert (statuses["dgl-bot/schedule"], statuses["dgl-bot/ci"]) == ("failure", "success")


def test_a_branch_by_hand_runs_the_named_stages_and_a_second_request_joins(world):
    first, second = (by_hand(world, branch="main", stages=["unit"]).json()["id"] for _ in range(2))
    assert (second, world.runner.finish_all()) == (first, ["Wheel", "Unit"])
    by_hand(world, branch="main").raise_for_status()
    assert sorted(world.runner.finish_all()) == ["Nightly", "Unit", "Wheel"]
    for body, words in (
        ({"branch": "mian"}, "did you mean `main`?"),
        ({"branch": "v0"}, "there is no branch `v0`"),
        ({"branch": "main", "stages": ["Uni"]}, "did you mean `Unit`?"),
        ({"branch": "main", "stages": ["Publish"]}, "`Publish` lacks `manual`"),
        ({"branch": "main", "sha": "abcdef12"}, "and not at `abcdef12`"),
    ):
        assert words in by_hand(world, **body).json()["error"]["message"]
    assert world.http.post(f"/api/v1/repos/{REPO}/builds", json=body, headers=world.reader).status_code == 403


def test_a_tag_runs_what_its_stages_need_and_is_never_green_without_running(world):
    def tagged(name, wheel):
        stages = (
            f"stages: [{{name: Wheel, run: x, {wheel}}}, {{name: Publish, run: x, needs: Wheel, when: tag}}]"
        )
        sha = push(world, f"refs/tags/{name}", {".dgl-bot.yml": stages})
        return world.runner.finish_all(failing=["Wheel"]), world.github.statuses(sha)[f"dgl-bot/tag/{name}"]

    assert tagged("v1", "timeout: 1h") == (["Wheel"], "failure")
    assert tagged("v2", "artifacts: dist, when: push") == ([], "error")


def test_an_import_of_tags_builds_none_of_them_and_holds_no_branch_up(world):
    for ref in ("heads/release/1", *(f"tags/v0.{number}" for number in range(21))):
        world.github.repository.git("update-ref", f"refs/{ref}", "main")
    world.poll()
    assert world.runner.finish_all() == ["Wheel", "Unit"]
