"""Whose job is next, which runner is called for it, and what that costs."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from sqlalchemy import event, insert, select, text

from dgl_bot.builds import lifecycle
from dgl_bot.dispatch import claims, long_poll
from dgl_bot.scheduling.queue import places as queue_places
from dgl_bot.store.models import Announcement, Attempt, Build, Job, Pull
from dgl_runner import protocol
from tests.service.world import ONE_STAGE, REPO
from tests.support.prerequisites import eventually


def stages(count, **keys):
    more = "".join(f", {key}: {value}" for key, value in keys.items())
    return "stages:\n" + "".join(f"  - {{name: S{index}, run: x{more}}}\n" for index in range(count))


def subject(attempt):
    return attempt.assignment.title.partition(",")[0]


def start_branch_build(world, repo, count, labels=("cpu",)):
    commit = {"commit": "a" * 40, "tree": "b" * 40, "work": {"kind": "stage", "run": ["x"]}}
    jobs = [
        Job(name=f"S{n}", labels=list(labels), timeout=60, status="waiting", **commit) for n in range(count)
    ]
    build = Build(repo=repo, kind="ci", sha="a" * 40, base_ref="main", origin="", trusted=True, jobs=jobs)
    with world.bot.change() as change:
        lifecycle.start(change, build, None)


def test_pull_requests_and_repositories_take_turns_and_each_job_knows_its_place(world):
    other = {"forge": "local", "path": str(world.github.repository.path)}
    world.start(stages(4), repositories={REPO: world.github.settings(), "lab/tool": other})
    world.open_pull()
    assert subject(world.runner.claim()) == f"{REPO}#1"
    world.open_pull()
    start_branch_build(world, "lab/tool", 3)
    start_branch_build(world, "lab/tool", 2, ["gpu"])
    with world.bot.db.read() as session:
        places = queue_places(session)

    order = [subject(attempt).removeprefix(REPO) for attempt in iter(world.runner.claim, None)]
    tool = "lab/tool main"
    assert order == [tool, "#1", tool, "#2", tool, "#1", "#2", "#1", "#2", "#2"]
    with world.bot.db.read() as session:
        taken = session.scalars(select(Attempt.job_id).order_by(Attempt.id)).all()[1:]
    assert [places[job_id] for job_id in taken] == list(range(1, 11))


def test_a_stream_of_new_pull_requests_starves_no_old_one_and_a_lost_job_goes_first(world):
    world.start(stages(3)).open_pull()
    order = []
    for _ in range(4):
        world.open_pull({".dgl-bot.yml": ONE_STAGE})
        order.append(attempt := world.runner.claim())
    assert [subject(each)[-2:] for each in order] == ["#1", "#2", "#1", "#3"]
    attempt.report("abandoned")
    assert world.runner.claim().assignment.title == attempt.assignment.title


@pytest.mark.parametrize("database", ["sqlite"])
def test_a_new_job_calls_one_waiting_runner_that_can_take_it(world, monkeypatch):
    world.start(stages(2))
    runners = [world.add_runner(label) for label in ("gpu", "gpu", "cpu", "cpu", "cpu", "cpu")]
    tries, claim = [], claims.claim
    monkeypatch.setattr(claims, "claim", lambda *given: tries.append(given[2].runner_id) or claim(*given))
    monkeypatch.setattr(long_poll, "_LOOK_AGAIN", 600)

    def wait(runner):
        body = {"runner_id": runner.id, "claim_id": "x", "wait": 60}
        return world.http.post(f"{protocol.ROOT}/claim", json=body, headers=runner.headers).status_code

    with ThreadPoolExecutor(len(runners)) as pool:
        replies = []
        for runner in runners:
            replies.append(pool.submit(wait, runner))
            eventually(
                lambda: len(getattr(long_poll._waiting.get(world.bot), "waiters", ())) == len(replies),
                "a waiter",
            )
        world.open_pull()
        eventually(lambda: sum(reply.done() for reply in replies) == 2, "two assignments")
        called = set(tries[len(runners) :])
        world.bot.wakeups.close()
    assert sorted(reply.result() for reply in replies) == [200, 200, 503, 503, 503, 503]
    assert called.isdisjoint(runner.id for runner in (*runners[:2], runners[-1]))


@contextmanager
def effort(db):
    """SQLite's steps or the rows that PostgreSQL reads: a measure of work that no busy machine changes."""
    total = [0]
    read = "SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class"
    read += " WHERE relnamespace = 'public'::regnamespace"

    def step():
        total[0] += 1

    def mark(connection, sign):
        driver = connection.connection.dbapi_connection
        if db.is_shared:
            total[0] += sign * int(driver.execute(read).fetchone()[0])
        else:
            driver.set_progress_handler(step if sign < 0 else None, 1)

    listeners = {
        "begin": lambda c: mark(c, -1),
        "commit": lambda c: mark(c, 1),
        "rollback": lambda c: mark(c, 1),
    }
    for name, listener in listeners.items():
        event.listen(db.engine, name, listener)
    try:
        yield total
    finally:
        for name, listener in listeners.items():
            event.remove(db.engine, name, listener)


def multiply(world, copies):
    """Of the first two builds, one finished and one queued, each in a pull request of its own."""
    with world.bot.db.write() as session:
        for table in (Pull, Build, Job, Attempt, Announcement):
            first = {Job: 4, Announcement: 4}.get(table, 2)
            rows = session.execute(select(table.__table__).where(table.id.between(1, first))).mappings().all()
            ids = {"id", "pull_id", "build_id", "job_id", "party", "number"} & rows[0].keys()
            names = {"sha", "tree", "lane"} & rows[0].keys()
            # They look older than the real rows, and stand behind them in the queue.
            made = [
                {
                    **row,
                    **{key: row[key] - 10 * copy for key in ids},
                    **{key: f"{copy}{row[key]}" for key in names},
                }
                | (
                    {"turn": 1000, "status": row["status"] if row["id"] < 3 else "queued"}
                    if table is Job
                    else {}
                )
                for copy in copies
                for row in rows
            ]
            session.execute(insert(table.__table__), made)
        if world.bot.db.is_shared:
            session.execute(text("ANALYZE"))


def test_one_more_job_costs_the_same_with_a_long_queue_and_a_long_history(world):
    def one_job():
        with effort(world.bot.db) as total:
            attempt = world.runner.claim()
            world.background.watch()
            assert attempt.is_wanted()
            attempt.log("x")
            attempt.report()
            world.settle()
        return total[0]

    world.start(stages(2)).built_pull()
    world.open_pull(), world.open_pull()
    costs = []
    for copies in (range(1, 300), range(300, 1500)):
        multiply(world, copies)
        costs.append(one_job())
    assert 0 < costs[1] <= 1.2 * costs[0]
