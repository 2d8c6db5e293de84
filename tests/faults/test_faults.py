"""A short fault run on each database, and proof that each invariant can break."""

import json
import socket
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from httpx import URL

from tests.faults import invariants, run
from tests.faults.stack import DATABASES
from tests.support.github import TOKEN, GitHub
from tests.support.postgres import programs
from tests.support.prerequisites import lacking

SHORT = ["--seed", "1", "--builds", "20", "--faults", "15", "--authors", "4"]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """Gives a run's exit code, output and evidence. They go side by side, since each mostly waits."""
    if not run.can_run():
        lacking(run.NEEDS)
    folder, runs = tmp_path_factory.mktemp("faults"), {}

    def finish(database):
        if database == "postgresql":
            programs()
        code, output = runs[database].wait(), (folder / f"{database}.out").read_text()
        assert (folder / database / "evidence.json").exists(), output
        return code, output, json.loads((folder / database / "evidence.json").read_text())

    with ExitStack() as stack:
        for database in DATABASES:
            command = [sys.executable, "-m", run.__name__, *SHORT, "--database", database]
            runs[database] = stack.enter_context(
                subprocess.Popen(
                    [*command, "--folder", folder / database],
                    cwd=Path(__file__).parents[2],
                    stdout=stack.enter_context((folder / f"{database}.out").open("w")),
                    stderr=subprocess.STDOUT,
                )
            )
            stack.callback(runs[database].terminate)
        yield finish


@pytest.mark.parametrize("database", DATABASES)
def test_nothing_is_lost_under_one_fault_of_each_kind(finished, database):
    code, output, evidence = finished(database)
    assert code == 0, output
    figures = invariants.figures(evidence)
    assert len({fault["kind"] for fault in evidence["faults"]}) == 15
    assert figures["builds"] >= 20
    assert figures["commands: acknowledged with 202"] > 0
    assert figures["attempts: met a kill of the service"] > 0
    assert figures["attempts: lost: its runner is the broken one"] > 0


def _commanded(evidence):
    return next(build for build in evidence["builds"] if build["requested_by"])


def _thread(evidence):
    build = _commanded(evidence)
    return next(p for p in evidence["pulls"] if (p["repo"], p["number"]) == (build["repo"], build["pull"]))


def _result(evidence):
    return next(reply for reply in _thread(evidence)["replies"] if reply.startswith("Commit ID"))


def _passed(evidence):
    """A stage that passed, and the attempt that it passed in."""
    return next(
        (stage, attempt)
        for build in evidence["builds"]
        for stage in build["stages"]
        for attempt in build["attempts"]
        if (stage["name"], stage["attempts"], stage["status"])
        == (attempt["stage"], attempt["number"], "succeeded")
    )


def _edit_log(change):
    return lambda evidence: (attempt := _passed(evidence)[1]).update(log=change(attempt["log"]))


def _restart_a_job_at_a_short_kill(evidence):
    stage, attempt = _passed(evidence)
    stage["attempts"] += 1
    moment = attempt["started_at"]
    evidence["faults"] = [{"target": "service", "began": moment, "ended": moment + 5}]


def _build_a_head_again(evidence):
    evidence["builds"].append(next(b for b in evidence["builds"] if b["pull"] and not b["requested_by"]))


_STARVING = {"target": "slow", "others_served": False}
DAMAGE = [
    ("each_command_has_one_build", lambda e: e["builds"].remove(_commanded(e))),
    ("each_command_has_one_build", lambda e: e["builds"].append(_commanded(e))),
    ("each_head_is_built_once", lambda e: _thread(e).update(is_open=True, sha="0" * 40)),
    ("each_head_is_built_once", _build_a_head_again),
    ("each_build_has_ended", lambda e: _commanded(e).update(status="queued")),
    ("each_build_has_one_result_comment", lambda e: _thread(e)["replies"].remove(_result(e))),
    ("each_build_has_one_result_comment", lambda e: _thread(e)["replies"].append(_result(e))),
    ("nothing_is_said_twice", lambda e: _thread(e)["replies"].append(_thread(e)["replies"][0])),
    ("no_status_is_pending_or_stale", lambda e: e["statuses"][0].update(state="pending")),
    ("no_status_is_pending_or_stale", lambda e: e["statuses"].pop()),
    ("no_log_has_a_gap_or_a_repeat", _edit_log(lambda log: log.replace("\n2\n", "\n"))),
    ("no_log_has_a_gap_or_a_repeat", _edit_log(lambda log: log.replace("\n2\n", "\n2\n2\n"))),
    ("no_log_has_a_gap_or_a_repeat", _edit_log(lambda log: log.partition("\n3\n")[0])),
    ("no_fault_is_blamed_on_the_code", lambda e: _passed(e)[0].update(status="failed")),
    ("no_fault_is_blamed_on_the_code", lambda e: _commanded(e).update(reason="timeout")),
    ("nothing_starves_the_rest", lambda e: e.update(faults=[e["faults"][0] | _STARVING])),
    ("no_job_is_restarted_for_the_services_sake", _restart_a_job_at_a_short_kill),
]


@pytest.mark.parametrize(("invariant", "damage"), DAMAGE)
def test_damage_to_a_real_runs_evidence_is_noticed(finished, invariant, damage):
    evidence = finished("sqlite")[2]
    before = invariants.breaches(evidence).get(invariant, [])
    damage(evidence)
    assert len(invariants.breaches(evidence).get(invariant, [])) > len(before)


def test_the_forge_ignores_a_request_whose_sender_died_before_its_body(tmp_path):
    with closing(GitHub(tmp_path)) as hub, socket.create_connection(("127.0.0.1", URL(hub.url).port)) as line:
        headers = f"Authorization: Bearer {TOKEN}\r\nUser-Agent: bot\r\nContent-Length: 9"
        line.sendall(f"POST /repos/{hub.name}/issues/1/comments HTTP/1.1\r\n{headers}\r\n\r\n".encode())
        line.shutdown(socket.SHUT_WR)
        assert line.recv(100) == b""
