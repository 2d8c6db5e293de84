"""What can be seen after a run, from outside: on the forge, through REST, in logs and among processes."""

import re
import time
from contextlib import suppress
from datetime import datetime

import httpx
import psutil

from tests.faults.clock import DAY
from tests.faults.stack import living
from tests.support.prerequisites import eventually

_BUSY = re.compile(r"^dgl_bot_(inbox_pending|outbox_pending|jobs_running|queue_depth)\S* (?!0\.0$)", re.M)
_PATIENCE = 180


def await_quiet(stack, forges):
    """Until every delivery has come or been polled for, and the service has nothing left to do."""

    def polls():
        return [sum(route.endswith("/pulls") for _, route, _ in list(forge.requests)) for forge in forges]

    def is_quiet():
        nonlocal since
        if _BUSY.search(http.get("/metrics").raise_for_status().text):
            since = polls()
        return all(now >= then + 2 for now, then in zip(polls(), since, strict=True))

    since = polls()
    with httpx.Client(base_url=stack.url, timeout=60, verify=False) as http, suppress(AssertionError):
        eventually(is_quiet, "quiet", _PATIENCE, pause=0.5)


def _items(http, path):
    page = http.get(path).raise_for_status().json()
    yield from page["items"]
    while page["next"]:
        page = http.get(path, params={"cursor": page["next"]}).raise_for_status().json()
        yield from page["items"]


def _true_time(stated):
    return stated - DAY * round((stated - time.time()) / DAY)


def builds(stack):
    """Each with its attempts, and each of those with its log."""
    with httpx.Client(base_url=f"{stack.url}/api/v1", timeout=60, verify=False) as http:
        found = list(_items(http, "/builds"))
        for build in found:
            build["attempts"] = list(_items(http, f"/builds/{build['id']}/attempts"))
            for attempt in build["attempts"]:
                which = {"stage": attempt["stage"], "attempt": attempt["number"]}
                attempt["log"] = (
                    http.get(f"/builds/{build['id']}/log/raw", params=which).raise_for_status().text
                )
                for key in ("started_at", "finished_at"):
                    attempt[key] = attempt[key] and _true_time(
                        datetime.fromisoformat(attempt[key]).timestamp()
                    )
    return found[::-1]


def pulls(forges):
    return [
        {
            "repo": forge.name,
            "number": pull.number,
            "is_open": pull.state == "open",
            "sha": pull.sha,
            "commands": [
                {"author": comment.author, "body": comment.body, "reacted": bool(comment.reactions)}
                | {"acknowledged": comment.id in forge.acknowledged}
                for comment in forge.comments
                if comment.number == pull.number and comment.author != "bot"
            ],
            "replies": pull.bot_comments(),
        }
        for forge in forges
        for pull in forge.pulls.values()
    ]


def statuses(forges):
    """The last one of each commit and context."""
    last = {(forge.name, sha, s["context"]): s["state"] for forge in forges for sha, s in forge.status_log}
    return [dict(zip(("repo", "sha", "context", "state"), (*key, last[key]), strict=True)) for key in last]


def processes(which=""):
    """Those besides this one and the namespace's first, once they have had some time to end."""

    def find():
        others = (
            process for process in psutil.process_iter() if process.pid not in (1, psutil.Process().pid)
        )
        return [line for line in living(others).values() if re.search(which, line)]

    with suppress(AssertionError):
        eventually(lambda: not find(), "processes to end", 20)
    return find()


def tracebacks(stack):
    """The last line of each."""
    ending = re.compile(r"^Traceback \(most recent call last\):\n(?: .*\n)*(.*)", re.M)
    return [f"{p.name}: {line}" for p in stack.programs for line in ending.findall(p.log.read_text())]
