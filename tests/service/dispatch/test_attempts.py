"""The runner protocol, from the service's side."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
import zstandard

from dgl_bot.builds import lifecycle
from dgl_bot.handlers import requests
from dgl_bot.store.models import Attempt, Build
from dgl_bot.store.wakeups import attempt_topic
from dgl_runner import protocol
from tests.service.world import HARDWARE, ONE_STAGE, details_of, status_of
from tests.support.prerequisites import eventually


def test_a_vanished_runners_job_is_tried_again_and_its_late_word_changes_nothing(world):
    pull = world.start(ONE_STAGE).open_pull()
    other = world.add_runner()
    stale = world.runner.claim()
    stale.log("first try\n")
    world.runner.online = False
    world.wait(121)
    fresh = other.claim()
    stale.report("failed", expect=410)
    assert stale.log("late\n", offset=10).status_code == 410
    assert stale.call("PUT", "artifacts", content=b"x").status_code == 410
    fresh.log("second try\n")
    fresh.report()
    assert world.results() == [(1, "✅ CI test succeeded.")]
    assert world.builds(pull)[0]["stages"][0]["attempts"] == 2
    assert world.get("/builds/1/log") == (
        "===== Unit test: given up, on runner-1 =====\nfirst try\n\n"
        "===== Unit test: succeeded, on runner-2 =====\nsecond try\n"
    )


def test_tries_are_bounded_and_leave_no_status_pending(world):
    pull = world.start(ONE_STAGE).open_pull()
    world.runner.claim()
    world.runner.hello()  # it restarted
    for _ in range(2):
        attempt = world.runner.claim()
        attempt.report("abandoned", message="The checkout failed.")
        attempt.report("abandoned", message="The checkout failed.")
    comment = world.reply()
    assert status_of(comment) == (1, "⚠️ CI test could not run.")
    assert details_of(comment).startswith("3 attempts were lost. The last one: The checkout failed.")
    assert set(world.github.statuses(pull.sha).values()) == {"error"}


def test_a_restart_of_the_service_does_not_restart_a_job(world):
    world.start(ONE_STAGE).open_pull()
    attempt = world.runner.claim()
    world.clock.now += 125
    world.restart()
    world.runner.online = False
    world.wait(1)
    attempt.report()
    assert world.results() == [(1, "✅ CI test succeeded.")]


def waiting_heartbeat(world, pool, attempt):
    def lease_until():
        with world.bot.db.read() as session:
            return session.get_one(Attempt, attempt.assignment.attempt_id).lease_until

    before = lease_until()
    world.clock.now += 1
    answer = pool.submit(attempt.call, "POST", "heartbeat", json={"wait": 20})
    eventually(lambda: lease_until() > before, "the heartbeat")
    return answer


def test_a_mere_wake_up_ends_no_attempt_and_a_cancel_that_fails_loses_no_job(world):
    world.start(ONE_STAGE).open_pull()
    attempt = world.runner.claim()
    with ThreadPoolExecutor(1) as pool:
        answer = waiting_heartbeat(world, pool, attempt)
        world.bot.wakeups.send_all_here()
        assert answer.result().status_code == 204
        answer = waiting_heartbeat(world, pool, attempt)
        with pytest.raises(OSError, match="disk"), world.bot.change() as change:
            lifecycle.finish(change, change.session.get_one(Build, 1), "cancelled", "command")
            raise OSError("the disk is full")
        world.bot.wakeups.send_all_here()
        assert answer.result().status_code == 204
    world.runner.online = False
    other = world.add_runner()
    world.wait(world.bot.settings.lease + 1)
    assert other.finish_all() == ["Unit test"]
    assert world.results() == [(1, "✅ CI test succeeded.")]


def test_a_claim_or_a_result_that_is_sent_twice_counts_once(world):
    world.start(ONE_STAGE).open_pull()
    first, again = world.runner.claim("same"), world.runner.claim("same")
    assert first.assignment == again.assignment
    first.report()
    again.report("failed")
    assert world.results() == [(1, "✅ CI test succeeded.")]


def test_a_log_has_no_gap_and_no_repeat(world):
    world.start(ONE_STAGE).open_pull()
    attempt = world.runner.claim()
    offers = [("abc", 0), ("abcdef", 0), ("xyz", 9), ("def", 3)]
    assert [attempt.log(text, offset).json()["size"] for text, offset in offers] == [3, 3, 3, 6]
    assert world.get("/builds/1/log").endswith("=====\nabcdef")
    assert len(list((world.folder / "data/blobs").rglob("*.zst"))) == 2


def test_a_failure_is_recorded_although_its_log_cannot_be_read(world):
    world.start(ONE_STAGE).open_pull()
    attempt = world.runner.claim()
    attempt.log("error: it broke\n")
    world.bot.blobs.delete([blob.key for blob in world.bot.blobs.list("logs")])
    attempt.report("failed")
    assert world.results() == [(1, "❌ CI test failed in Stage [Unit test].")]


def test_a_bad_log_chunk_is_refused(world):
    world.start(ONE_STAGE).open_pull()
    attempt = world.runner.claim()
    too_large = zstandard.compress(bytes(protocol.MAX_LOG_CHUNK_BYTES + 1))
    for body, cause in ((b"plain text", "zstd frame"), (too_large, "at most")):
        reply = attempt.call("POST", "log?offset=0", content=body)
        assert (reply.status_code, cause in reply.json()["error"]["message"]) == (422, True)


def test_an_attempts_token_opens_that_attempt_alone_and_the_source_only_while_it_runs(world):
    world.start(ONE_STAGE)
    world.open_pull(), world.open_pull()
    one, two = world.runner.claim(), world.runner.claim()
    source = ("POST", "source.pack")
    listing, _, whole = one.fetch().partition(b"\n\n")
    assert (listing.endswith(b" refs/heads/main"), whole[:4]) == (True, b"PACK")
    known = b"".join(line[:40] + b"\n" for line in [one.commit.encode(), b"1" * 40, *listing.split(b"\n")])
    assert one.call(*source, content=known).content.partition(b"\n\n")[2][8:12] == bytes(4)
    assert one.call(*source, content="--all\n").status_code == 422
    two.assignment.token = one.assignment.token
    assert two.call(*source).status_code == 401
    two.report(expect=401)
    one.report()
    world.reply()
    assert one.call(*source).status_code == 410


def test_hello_is_refused_with_its_cause(world):
    world.start()

    def hello(headers, **changes):
        body = {
            "protocol": protocol.VERSION,
            "detected": ["cpu"],
            "name": "r",
            "hardware": HARDWARE,
        } | changes
        reply = world.http.post(f"{protocol.ROOT}/hello", json=body, headers=headers)
        return reply.status_code, reply.json()["error"]["code"]

    cpu_only = world.token("runner", labels=["cpu"])
    assert hello({}) == (401, "no_token")
    assert hello({"Authorization": "Bearer wrong"}) == (401, "bad_token")
    assert hello(world.token("admin")) == (403, "forbidden")
    assert hello(cpu_only, labels=["gpu"]) == (403, "labels_refused")
    assert hello(cpu_only, protocol=99, hardware=None) == (409, "protocol_mismatch")
    as_another = {"runner_id": world.runner.id, "claim_id": "x", "wait": 0}
    assert world.http.post(f"{protocol.ROOT}/claim", json=as_another, headers=cpu_only).status_code == 404


def test_a_runner_hears_nothing_of_a_cancel_whose_commit_fails(world):
    world.start(ONE_STAGE).open_pull()
    attempt, heard = world.runner.claim(), []
    with world.bot.wakeups.calling(attempt_topic(attempt.assignment.attempt_id), lambda: heard.append(1)):
        with suppress(OSError), world.bot.change() as change:
            lifecycle.finish(change, change.session.get_one(Build, 1), "cancelled", "command")
            raise OSError("the disk is full")
        assert (heard, attempt.is_wanted()) == ([], True)
        requests.cancel(world.bot, 1, "admin")
        assert (heard, attempt.is_wanted()) == ([1], False)
    assert world.results() == [(1, "⚪️ CI test cancelled.")]
