"""Fills a database with the history of a busy service, straight through SQL.

More builds make the history longer, at 100 a day. What is going on at its end stays the same.
"""

import hashlib
import random

import zstandard
from sqlalchemy import Integer, case, cast, func, insert, literal, select, text, union_all

from dgl_bot.store import models
from dgl_bot.store.blobs.base import new_key

REPOS = {"acme/busy": 80, "acme/other": 19, "acme/quiet": 1}
TESTS_PER_BUILD = 20
_APART = 86400 / 100
_UNFINISHED, _OPEN_PULLS, _RUNNERS, _FLAKY_TESTS, _BENCHMARKS = 20, 60, 10, 15, 10
_SERIES = 3
_STATUSES = {"succeeded": 70, "failed": 20, "overrun": 8, "cancelled": 1.5, "error": 0.5}
_STAGES = ("Lint Check", "Unit test", "GPU test")
_HARDWARE = {"os": "Linux", "cpu": "CPU", "cores": 4, "memory_bytes": 2**33, "gpus": []}


def sha(age):
    return hashlib.sha1(str(age).encode()).hexdigest()


def fill(db, count, now):
    rows = {
        table: [] for table in (models.Pull, models.Build, models.Job, models.Attempt, models.BenchmarkRecord)
    }
    pulls, counters = {}, dict.fromkeys(REPOS, 0)
    for build_id in range(1, count + 1):
        age = count - build_id
        # By age, so that the newest builds are the same in a short history and in a long one.
        draws = random.Random(age)
        repo = _weighted(draws, REPOS)
        pull = None if draws.random() < 0.2 else _pull(rows[models.Pull], pulls, repo, age, now)
        counters[repo] += pull is None
        if pull:
            pull["last_build_number"] += 1
        number = pull["last_build_number"] if pull else counters[repo]
        _add_build(
            rows,
            draws,
            {"id": build_id, "repo": repo, "pull_id": pull and pull["id"], "number": number},
            age,
            now,
        )
    with db.write() as session:
        token = models.Token(
            name="runner", role="runner", digest="", labels=[], repos=[], untrusted=False, created_at=0
        )
        runner = {"token": token, "labels": ["cpu"], "hardware": _HARDWARE, "seen_at": now}
        session.add_all(
            models.Runner(id=number + 1, name=f"runner-{number}", **runner) for number in range(_RUNNERS)
        )
        session.flush()
        for table, values in rows.items():
            session.execute(insert(table).execution_options(render_nulls=True), values)
        _add_tests(session)
        _add_series(session, count)
    if db.is_shared:  # as autovacuum would have by now
        with db.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            connection.execute(text("VACUUM ANALYZE"))


def _weighted(draws, weights):
    return draws.choices(list(weights), list(weights.values()))[0]


def _pull(rows, pulls, repo, age, now):
    """Each gets the repository's builds among six in a row."""
    last = pulls.get(repo)
    if last and last[0] == age // 6:
        return last[1]
    pull = {
        "id": len(rows) + 1,
        "repo": repo,
        "number": last[1]["number"] + 1 if last else 1,
        "title": f"Change {age // 6}",
        "is_open": age < 6 * _OPEN_PULLS,
        "is_draft": False,
        "head_sha": sha(age),
        "base_ref": "main",
        "head_seen_at": now - age * _APART,
        "ci_due": False,
        "last_build_number": 0,
    }
    rows.append(pull)
    pulls[repo] = (age // 6, pull)
    return pull


def _add_build(rows, draws, build, age, now):
    at, is_over = now - age * _APART, age >= _UNFINISHED
    kind = "regression" if build["pull_id"] and draws.random() < 0.06 else "ci"
    status = _weighted(draws, _STATUSES) if is_over else "queued"
    times = {"started_at": at if is_over else None, "finished_at": at + 300 if is_over else None}
    commit = {"sha": sha(age), "tested_sha": sha(age), "base_ref": "main", "base_sha": sha(age + 1)}
    rows[models.Build].append(
        {
            **build,
            **commit,
            **times,
            "kind": kind,
            "status": status,
            "origin": "",
            "trusted": True,
            "created_at": at,
        }
    )
    for name in _STAGES:
        job_id, fails = len(rows[models.Job]) + 1, status == "failed" and name == "Unit test"
        counts = {"passed": TESTS_PER_BUILD - 1, "failed": 1} if fails else {"passed": TESTS_PER_BUILD}
        job = {"id": job_id, "build_id": build["id"], "name": name, "labels": ["cpu"], "timeout": 60, **times}
        job |= {"commit": sha(age), "tree": sha(age), "work": {"kind": "stage"}, "queued_at": at}
        job["status"] = "queued" if not is_over else "failed" if fails else "succeeded"
        job["test_counts"] = counts if name == "Unit test" else {}
        rows[models.Job].append(
            job | {"queue": build["repo"], "party": build["pull_id"] or 0, "turn": job_id}
        )
        if is_over:
            attempt = {
                "job_id": job_id,
                "runner_id": draws.randint(1, _RUNNERS),
                "hardware": _HARDWARE,
                **times,
            }
            rows[models.Attempt].append(attempt | {"claim_id": "", "status": "reported", "lease_until": at})
    for number in range(_BENCHMARKS * (kind == "regression")):
        result = {
            "job_id": job_id,
            "suite": "kernel",
            "name": f"kernel.test_{number}",
            "verdict": "unchanged",
        }
        numbers = {"ratio": 1, "low": 0.99, "high": 1.01, "base": 0.002, "head": 0.002}
        rows[models.BenchmarkRecord].append(result | numbers | {"unit": "seconds", "message": ""})


def _add_tests(session):
    """One test fails in each failed build, and was flaky in one of four of those."""
    job, record = models.Job, models.CaseRecord
    numbers = union_all(
        *(select(cast(literal(n), Integer).label("n")) for n in range(TESTS_PER_BUILD))
    ).subquery()
    fails = (job.status == "failed") & (numbers.c.n == job.build_id % _FLAKY_TESTS)
    values = {
        "job_id": job.id,
        "identity": numbers.c.n,
        "classname": literal("tests.test_widgets"),
        "name": literal("test_").concat(cast(numbers.c.n, record.name.type)),
        "outcome": case((fails, "failed"), else_="passed"),
        "message": case((fails, "assert 1 == 2"), else_=""),
        "mark": case((fails & (job.build_id % 4 == 0), "flaky"), (fails, "new")),
    }
    each = select(*values.values()).join(numbers, literal(True)).where(job.name == "Unit test")
    session.execute(insert(record).from_select(list(values), each.order_by(job.id, numbers.c.n)))
    flakes = select(models.Build.repo, record.identity, record.id, models.Build.created_at)
    flakes = flakes.select_from(record).join(job).join(models.Build).where(record.mark == "flaky")
    session.execute(insert(models.Flake).from_select(["repo", "identity", "case_id", "seen_at"], flakes))


def _add_series(session, count):
    """A point in each for every build of the first repository's default branch."""
    repo = next(iter(REPOS))
    builds = session.scalars(select(models.Build).filter_by(repo=repo, pull_id=None)).all()
    for name in (f"kernel.test_{number}" for number in range(_SERIES)):
        kind = {"unit": "seconds", "higher_is_better": False, "instance": "cpu", "hardware": _HARDWARE}
        series = models.Series(repo=repo, key=name, suite="kernel", name=name, **kind)
        session.add(series)
        session.flush()
        points = [
            {
                "build_id": build.id,
                "commit": build.sha,
                "depth": build.number,
                "measured_at": build.created_at,
            }
            | {
                "series_id": series.id,
                "verdict": "unchanged",
                "value": random.Random(count - build.id).gauss(1, 0.01),
            }
            for build in builds
        ]
        session.execute(insert(models.Point), points)


def add_log(bot, build_id, megabytes):
    """To the build's first stage, in chunks as large as a runner's."""
    lines = [f"{number:08} {sha(number)} tests/test_widgets.py PASSED".ljust(99) for number in range(10_000)]
    chunk = "".join(f"{line}\n" for line in lines).encode()
    key = new_key("logs/long", ".zst")
    bot.blobs.write(key, [zstandard.compress(chunk)])
    with bot.db.write() as session:
        attempt = session.get_one(models.Build, build_id).jobs[0].last_attempt
        for number in range(0 if attempt.log_size else megabytes):
            place = {"start": number * len(chunk), "size": len(chunk), "first_line": number * len(lines)}
            session.add(models.LogChunk(attempt_id=attempt.id, blob=key, **place))
        attempt.log_size, attempt.log_lines = megabytes * len(chunk), megabytes * len(lines)


def sizes(db):
    with db.read() as session:
        return [session.scalar(select(func.count(table.id))) for table in (models.Build, models.CaseRecord)]
