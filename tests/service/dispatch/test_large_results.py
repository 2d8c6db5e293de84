"""A result in several lines, stored in several transactions."""

import io

import pytest

from dgl_bot.dispatch import results
from dgl_runner import result_lines
from dgl_runner.protocol import Result
from tests.service.world import ONE_STAGE, benchmark, case

TESTS = Result(
    outcome="failed", tests=[case(f"test_{n}", "failed" if n % 3 else "passed") for n in range(30)]
)


@pytest.fixture(autouse=True)
def _small_parts(monkeypatch):
    monkeypatch.setattr(result_lines, "_USUAL_LINE_BYTES", 1000)
    monkeypatch.setattr(results, "_TESTS_AT_ONCE", 4)


def send(attempt, result):
    return attempt.call("POST", "result", content=b"".join(result_lines.lines_of(result)))


def send_until_the_disk_fails(attempt, result, monkeypatch):
    store, calls = results._store, []

    def failing(*arguments):
        calls.append(store(*arguments))
        if len(calls) == 3:
            raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(results, "_store", failing)
        assert send(attempt, result).status_code == 503


def test_lines_give_the_result_back():
    lines = list(result_lines.lines_of(TESTS))
    assert len(lines) > 3 and result_lines.read_result(io.BytesIO(b"".join(lines))) == TESTS


@pytest.mark.parametrize("is_lost", [False, True])
def test_tests_that_were_stored_in_part_are_there_once(world, monkeypatch, is_lost):
    world.start(ONE_STAGE).open_pull()
    send_until_the_disk_fails(attempt := world.runner.claim(), TESTS, monkeypatch)
    if is_lost:
        world.runner.hello()
        assert world.get("/builds/1/tests")["items"] == []
        attempt = world.runner.claim()
    assert [send(attempt, TESTS).status_code for _ in range(2)] == [204, 204]
    assert "20 of 30 tests failed" in world.reply()
    assert [test["name"] for test in world.get("/builds/1/tests")["items"]] == [t.name for t in TESTS.tests]


def test_benchmarks_that_were_stored_in_part_are_there_once(world, monkeypatch):
    pull = world.start().built_pull()
    world.say(pull, "maintainer", "@dgl-bot run cpu kernel")
    rows = [benchmark(f"kernel.{n}", "unchanged", samples=[{"base": [n], "head": [n]}]) for n in range(20)]
    result = Result(outcome="succeeded", benchmarks=rows)
    send_until_the_disk_fails(attempt := world.runner.claim(), result, monkeypatch)
    send(attempt, result).raise_for_status()
    assert "20 unchanged" in world.replies()[-1]
    stored = world.get("/builds/2/benchmarks", samples=True)["items"]
    assert [row["samples"] for row in stored] == [row["samples"] for row in rows]


def test_nothing_is_stored_of_a_result_whose_last_line_passes_a_limit(world, monkeypatch):
    monkeypatch.setattr(result_lines.protocol, "MAX_TESTS", 29)
    world.start(ONE_STAGE).open_pull()
    assert "A result holds at most 29 tests." in send(world.runner.claim(), TESTS).text
    assert world.get("/builds/1/tests")["items"] == []
