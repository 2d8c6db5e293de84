"""Several replicas on one PostgreSQL database."""

import io
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import func, select, text

from dgl_bot.bot import EVERYTHING
from dgl_bot.builds import lifecycle
from dgl_bot.dispatch import attempts, claims, results
from dgl_bot.forges.protocol import PullChanged
from dgl_bot.git import git
from dgl_bot.maintenance import replicas
from dgl_bot.messages import inbox, outbox
from dgl_bot.mirrors import shared
from dgl_bot.store import locks, migrations
from dgl_bot.store.database import UnusableDatabaseError
from dgl_bot.store.models import Attempt, Build, Delivery, Pin, Runner
from dgl_runner import protocol
from tests.service import kits
from tests.service.world import ONE_STAGE, REPO
from tests.support.prerequisites import eventually

SUCCEEDED = "✅ CI test succeeded."


@pytest.fixture
def database():
    return "postgresql"


def start_two(world, pipeline=ONE_STAGE, repository=None):
    world.start(pipeline, repository, blob_url=(world.folder / "blobs").as_uri())
    world.background.watch()
    return world.background, world.add_replica()


def pass_time(world, seconds, *alive):
    for _ in range(seconds // 5):
        world.clock.now += 5
        for replica in alive:
            replica.watch()


def claim(bot, runner, claim_id="x"):
    """Beside the routes, which serve one replica at a time here."""
    with bot.db.read() as session:
        token = session.get_one(Runner, runner.id).token
    found = claims.claim(bot, token, protocol.Claim(runner_id=runner.id, claim_id=claim_id, wait=0))
    return found if isinstance(found, protocol.Assignment) else None


def await_blocked(world):
    def is_blocked():
        with world.bot.db.read() as session:
            return session.scalar(text("SELECT count(*) FROM pg_locks WHERE NOT granted"))

    eventually(is_blocked, "a transaction that waits")


def test_any_replica_serves_a_builds_source_after_force_pushes_and_without_the_forge(world, monkeypatch):
    monkeypatch.setattr(shared, "_LONGEST_CHAIN", 1)
    first, second = start_two(world)
    repository = world.github.repository
    repository.git("branch", "topic", "main")
    world.built_pull()
    pull = world.github.open_pull(fork=True)
    earlier = pull.sha
    pull.push()
    repository.commit("main", {"b.txt": "1"})
    world.reply()
    attempt = world.runner.claim()
    world.use(second)
    attempt.fetch()
    assert "topic" in second.bot.mirrors[REPO].branches()

    world.use(first)
    repository.git("branch", "--move", "topic", "topic/renamed")
    repository.git("tag", "v1", repository.commit("main", {"c.txt": "1"}, parent="main~1"))
    repository.commit(f"refs/pull/{pull.number}/head", {"d.txt": "1"}, parent="main")
    world.open_pull()
    repository.git("gc", "--quiet", "--prune=now")
    world.github.git_is_down = True
    for replica in (second, world.add_replica()):
        world.use(replica)
        attempt.fetch()
        mirror, original = replica.bot.mirrors[REPO], first.bot.mirrors[REPO]
        assert (mirror.branches(), mirror.tags()) == (original.branches(), original.tags())
        assert mirror.has_all([attempt.commit, earlier])
        git(mirror.path, "fsck", "--connectivity-only")
    with world.bot.db.read() as session:
        assert session.scalars(select(Pin.depth).filter_by(is_state=True).order_by(Pin.id)).all() == [0, 1, 0]


def test_a_dead_replicas_work_is_taken_over_once_and_its_late_word_changes_nothing(world):
    first, second = start_two(world)
    world.open_pull()
    world.runner.claim().report()
    held = list(iter(lambda: first.outbox.take([REPO]), None))
    for row in held:
        first.outbox.handle(first.bot, row)
    assert (first.bot.leads(REPO), second.bot.leads(REPO)) == (True, False)

    pass_time(world, 15, second)
    assert (second.bot.leads(EVERYTHING), second.bot.leads(REPO), second.outbox.step()) == (True, True, False)
    pass_time(world, 35, second)
    taken = second.outbox.take([REPO])
    first.outbox._release(next(row for row in held if row.id == taken.id), ValueError("late"))
    with world.bot.db.read() as session:
        assert session.get_one(type(taken), taken.id).holder == second.bot.replica
    second.outbox._release(taken, second.outbox._attempt(taken))
    world.use(second)
    assert world.results() == [(1, SUCCEEDED)]
    first.watch()
    assert not first.bot.leads(REPO)


@pytest.mark.parametrize("style", ["sticky", "per_build"])
def test_what_a_thawed_replica_sends_too_late_is_repaired(world, monkeypatch, style):
    first, second = start_two(world, repository={"comment_style": style})
    pull = world.open_pull()
    pull.push()
    world.deliver()
    first.inbox.step()
    held = list(iter(lambda: first.outbox.take([REPO]), None))
    world.runner.hello()
    pass_time(world, 50, second)
    world.use(second)
    world.runner.finish_all()
    assert world.results()[-1] == (2, SUCCEEDED)
    comments, statuses = pull.bot_comments(), world.github.statuses(pull.sha)

    monkeypatch.setattr(outbox, "_note_try", lambda *_: None)  # it froze just after that check
    failures = [first.outbox._attempt(row) for row in held]
    assert pull.bot_comments() != comments
    assert world.github.statuses(pull.sha) != statuses
    for row, failure in zip(held, failures, strict=True):
        first.outbox._release(row, failure)
    world.settle()
    assert (pull.bot_comments(), world.github.statuses(pull.sha)) == (comments, statuses)


def test_a_thawed_replica_does_not_act_on_what_the_forge_said_before_it_froze(world, monkeypatch):
    first, second = start_two(world)
    pull = world.built_pull()
    ask = first.bot.forges[REPO].pull

    def ask_and_freeze(number):
        answer = ask(number)
        pull.push()
        world.runner.hello()
        pass_time(world, 50, second)
        world.use(second)
        world.settle()
        return answer

    pull.push()
    world.deliver()
    with ThreadPoolExecutor(1) as other_process:
        monkeypatch.setattr(
            first.bot.forges[REPO], "pull", lambda n: other_process.submit(ask_and_freeze, n).result()
        )
        assert first.inbox.step()
    assert [(build["sha"], build["status"]) for build in world.builds(pull)[1:]] == [(pull.sha, "queued")]


def test_an_outage_of_the_database_costs_no_lease_and_no_replica_its_work(world):
    first, second = start_two(world)
    pull = world.open_pull()
    attempt = world.runner.claim()
    pull.comment("developer", "@dgl-bot status")
    world.deliver()
    row = first.inbox.take([REPO])
    world.clock.now += 600
    for replica in (second, first):
        replica.watch()
        assert not replica.inbox.step()
    assert attempt.is_wanted()

    first.inbox._in_progress.discard((row.id, row.tries))  # as when its last transaction fails
    first.watch()
    assert "running" in world.reply()


def test_a_replica_that_starts_beside_another_renews_no_lease(world):
    first, _ = start_two(world)
    world.open_pull()
    attempt = world.runner.claim()
    pass_time(world, 115, first)
    world.add_replica()
    pass_time(world, 10, first)
    assert not attempt.is_wanted()
    assert "runner" in world.reply()  # none is online for the second try


def test_events_of_one_pull_request_are_in_order_even_if_their_ids_would_commit_out_of_order(world):
    first, second = start_two(world)
    world.expects_failures = True

    def put(bot, number):
        with bot.change(locks.ROWS) as change:
            return inbox.put(change, REPO, PullChanged(number), f"again-{number}")

    with ThreadPoolExecutor(1) as pool:
        with first.bot.change(locks.ROWS) as slow:
            inbox.put(slow, REPO, PullChanged(1), "slow")
            inbox.put(slow, REPO, PullChanged(3), "again-3")
            slow.session.flush()
            assert put(second.bot, 2)
            later = pool.submit(lambda: (put(second.bot, 1), put(second.bot, 3)))
            await_blocked(world)
        assert later.result() == (True, False)
    keys = [row.key for row in iter(lambda: second.inbox.take([REPO]), None)]
    assert keys == ["pull:slow", "pull:again-3", "pull:again-2"]
    with world.bot.db.write() as session:
        session.query(Delivery).delete()


def test_a_claim_passes_over_a_pull_request_that_is_being_cancelled_and_never_takes_its_job(world):
    first, second = start_two(world)
    world.open_pull(), world.open_pull()
    other = world.add_runner()
    with ThreadPoolExecutor(1) as pool:
        with first.bot.change(locks.ROWS) as change:
            change.lock_build(1)
            assert "#2" in claim(second.bot, world.runner).title
            waiting = pool.submit(claim, second.bot, other)
            await_blocked(world)
            lifecycle.finish(change, change.session.get_one(Build, 1), "cancelled", "command")
        assert waiting.result() is None
    assert world.results() == [(1, "⚪️ CI test cancelled.")]


def test_claims_and_results_that_race_count_once_and_end_each_build_once(world):
    bots = [
        replica.bot
        for replica in start_two(
            world, "stages:\n" + "".join(f"  - {{name: S{n}, run: x}}\n" for n in range(6))
        )
    ]
    world.open_pull(), world.open_pull()
    runners, together = [world.add_runner() for _ in range(3)], threading.Barrier(6)

    def work(runner, bot):
        """Each runner sends everything to both replicas at once."""
        taken = []
        for turn in range(4):
            together.wait()
            taken.append(claim(bot, runner, str(turn)).attempt_id)
            together.wait()
            try:
                results.report(bot, taken[-1], results.checked(io.BytesIO(b'{"outcome": "succeeded"}')))
            except attempts.AttemptOverError:
                assert results.was_reported(bot, taken[-1])
        return taken

    with ThreadPoolExecutor(6) as pool:
        futures = [pool.submit(work, runner, bot) for runner in runners for bot in bots]
        for future in futures:
            future.add_done_callback(lambda done: done.exception() and together.abort())
    assert [future.exception() for future in futures] == [None] * 6
    assert [future.result() for future in futures[::2]] == [future.result() for future in futures[1::2]]
    with world.bot.db.read() as session:
        assert session.execute(select(func.count(), func.count(Attempt.job_id.distinct()))).one() == (12, 12)
    assert world.results() == [(1, SUCCEEDED)] * 2


def test_replicas_keep_one_count_of_writes_to_github(world):
    first, second = start_two(
        world, "stages:\n" + "".join(f"  - {{name: S{n}, run: x}}\n" for n in range(70))
    )
    pull = world.github.open_pull()
    world.deliver()
    assert (second.inbox.step(), second.outbox.step()) == (True, False)
    world.reply()
    assert len(world.github.status_log) == 64
    replicas.leave(first.bot)
    pass_time(world, 5, second)
    world.use(second)
    world.say(pull, "developer", "@dgl-bot cancel")
    world.reply()
    assert len(world.github.status_log) == 64
    world.expects_failures = True  # statuses still wait


def test_wake_ups_cross_replicas_also_after_a_restart_of_the_database(world):
    first, second = start_two(world)
    heard = threading.Event()

    def crosses():
        heard.clear()
        first.bot.wakeups.send("topic")
        return heard.wait(1)

    with second.bot.wakeups.calling("topic", heard.set), first.running(), second.running():
        eventually(crosses, "a wake-up")
        kits.postgres().stop()
        try:
            assert world.http.get("/readyz").status_code == 503
            assert "dgl_bot_database_up 0.0" in world.http.get("/metrics").text
        finally:
            kits.postgres().start()
        pull = world.github.open_pull()
        world.deliver()
        eventually(pull.bot_comments, "the greeting")
        eventually(lambda: crosses() and crosses() and crosses(), "wake-ups")
    world.restart()
    world.wait(60)
    world.reply()


def test_a_replica_with_blobs_of_its_own_is_refused(world):
    world.start().background.watch()
    with pytest.raises(UnusableDatabaseError, match="give all replicas the same `blob_url`"):
        world.add_replica()


def test_a_replica_stops_when_a_newer_one_has_migrated(world, monkeypatch):
    world.start()
    monkeypatch.setattr(migrations, "formats", lambda: ["0001"])
    world.background.watch()
    assert world.bot.wakeups.closing
    assert world.http.get("/readyz").json()["error"]["code"] == "stopping"
