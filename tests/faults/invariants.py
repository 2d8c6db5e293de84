"""What must hold after a run. Each takes the evidence, and yields what breaks it."""

import re
from collections import Counter, defaultdict

from tests.faults.stack import BROKEN, SERVICE

_UNFINISHED = ("queued", "running")
_RESULT = re.compile(r"Commit ID: (\w+)\n\nBuild ID: (\d+)\n\nStatus: (.*)\n")
_JOB = re.compile(r"^\$ sh job\.sh (\d+) (\d+) (\d+)", re.M)
_WITHDRAWN = re.compile(r"Nothing ran: the command of `(.+?)` was held up")
_STATES = {"succeeded": "success", "failed": "failure"}
_SLACK = 1.5
"""Seconds. A runner learns of a full disk, and a claim of its runner's death, a moment later."""


def _name(build):
    return f"build {build['id']} ({build['repo']}#{build['pull']}, number {build['number']})"


def _pulls(evidence):
    builds = defaultdict(list)
    for build in evidence["builds"]:
        builds[build["repo"], build["pull"]].append(build)
    for pull in evidence["pulls"]:
        yield f"{pull['repo']}#{pull['number']}", pull, builds[pull["repo"], pull["number"]]


def _attempts(evidence):
    """Each with its build, and with its stage's status if it is the last try there."""
    for build in evidence["builds"]:
        stages = {stage["name"]: stage for stage in build["stages"]}
        for attempt in build["attempts"]:
            stage = stages[attempt["stage"]]
            name = f"{_name(build)}, {stage['name']}, attempt {attempt['number']}"
            yield name, attempt, stage["status"] if attempt["number"] == stage["attempts"] else None


def each_command_has_one_build(evidence):
    """Also one whose delivery was lost. Only a reply that says why it has none will do instead."""
    for name, pull, builds in _pulls(evidence):
        counts = Counter(build["requested_by"] for build in builds)
        starting = [command["author"] for command in pull["commands"] if "cancel" not in command["body"]]
        lacking = [author for author in starting if not counts[author]]
        withdrawn = {found[1] for reply in pull["replies"] if (found := _WITHDRAWN.match(reply))}
        closed = sum(reply.startswith("This pull request is closed") for reply in pull["replies"])
        if len(set(lacking) - withdrawn) != closed or withdrawn - set(lacking):
            yield f"{name}: the commands without a build, {lacking}, do not match the refusals"
        yield from (
            f"{name}: {author} has {counts[author]} builds" for author in starting if counts[author] > 1
        )
        unanswered = {command["author"] for command in pull["commands"] if not command["reacted"]}
        yield from (f"{name}: {author} got no reaction" for author in unanswered - withdrawn)


def each_head_is_built_once(evidence):
    for name, pull, builds in _pulls(evidence):
        if pull["is_open"] and not any(b["sha"] == pull["sha"] and b["kind"] == "ci" for b in builds):
            yield f"{name}: its head has no build"
        unasked = Counter(build["sha"] for build in builds if not build["requested_by"])
        yield from (f"{name}: {sha} was built {count} times" for sha, count in unasked.items() if count > 1)


def each_build_has_ended(evidence):
    yield from (f"{_name(b)} is {b['status']}" for b in evidence["builds"] if b["status"] in _UNFINISHED)
    yield from (f"{name} runs" for name, attempt, _ in _attempts(evidence) if attempt["status"] == "running")


def each_build_has_one_result_comment(evidence):
    for name, pull, builds in _pulls(evidence):
        said = Counter(found.groups() for reply in pull["replies"] if (found := _RESULT.match(reply)))
        due = Counter((build["sha"], str(build["number"]), build["summary"]) for build in builds)
        yield from (f"{name}: no comment says {result}" for result in due - said)
        yield from (f"{name}: a comment too many says {result}" for result in said - due)


def nothing_is_said_twice(evidence):
    for name, pull, _ in _pulls(evidence):
        markers = Counter(reply.rpartition("\n")[2] for reply in pull["replies"])
        yield from (
            f"{name}: {marker} is there {count} times" for marker, count in markers.items() if count > 1
        )
        if sum(reply.startswith("To trigger regression tests") for reply in pull["replies"]) > 1:
            yield f"{name} was greeted twice"


def no_status_is_pending_or_stale(evidence):
    shown = {(s["repo"], s["sha"], s["context"]): s["state"] for s in evidence["statuses"]}
    yield from (f"{key} is pending" for key, state in shown.items() if state == "pending")
    due = {}
    for build in evidence["builds"]:
        context = "dgl-bot/ci" if build["kind"] == "ci" else f"dgl-bot/regression/{build['instance']}"
        due[build["repo"], build["sha"], context] = build["status"]
        for stage in build["stages"] if build["kind"] == "ci" else ():
            due[build["repo"], build["sha"], f"{context}/{stage['name']}"] = stage["status"]
    for key, status in due.items():
        if shown.get(key) != _STATES.get(status, "error"):
            yield f"{key} is {shown.get(key)}, though its last build says {status}"


def no_log_has_a_gap_or_a_repeat(evidence):
    """A job counts from 1. Its log may break off only if its attempt did."""
    for name, attempt, status in _attempts(evidence):
        lines, job = attempt["log"].splitlines(), _JOB.search(attempt["log"])
        notes = [line for line in lines if line.startswith(("$ ", "[dgl-runner] Checking out"))]
        counted = "\n".join(line for line in lines if line.isdecimal())
        whole = "\n".join(map(str, range(1, int(job[1]) * int(job[2]) + 1))) if job else ""
        if not whole.startswith(counted) or len(set(notes)) < len(notes):
            yield f"{name}: its log has a gap or a repeat"
        elif status in _STATES and (not job or counted != whole):
            yield f"{name}: its log is cut short"


def no_fault_is_blamed_on_the_code(evidence):
    for name, attempt, status in _attempts(evidence):
        job = _JOB.search(attempt["log"])
        if status == "failed" and not job:
            yield f"{name} failed before its script ran"
        if status in _STATES and job and (status == "succeeded") != (job[3] == "0"):
            yield f"{name} {status}, though its script exits with {job[3]}"
    for build in evidence["builds"]:
        if "timeout" in (build["reason"], *(stage["reason"] for stage in build["stages"])):
            yield f"{_name(build)} timed out"
        if build["status"] == "error" and not any(stage["status"] == "error" for stage in build["stages"]):
            yield f"{_name(build)} could not run: {build['message']}"


def _meets(attempt, fault):
    ended = attempt["finished_at"] or float("inf")
    return attempt["started_at"] - _SLACK < fault["ended"] and fault["began"] < ended + _SLACK


def _was_lost(attempt, status):
    """A stage that was cancelled after its attempt's report was in the queue again."""
    return attempt["status"] != "stopped" and status not in _STATES


def _excuse(attempt, evidence):
    """Why an attempt may have been lost, or None. No outage of the service is an excuse."""
    if attempt["runner"] == BROKEN:
        return "its runner is the broken one"
    met = [fault for fault in evidence["faults"] if _meets(attempt, fault)]
    if own := next((fault for fault in met if fault["target"] == attempt["runner"]), None):
        return own["kind"]
    if "The artifacts of an earlier stage cannot be used" in attempt["log"]:
        return next((fault["kind"] for fault in met if fault["kind"] == "damaged blobs"), None)
    # Damage to a pack shows only when a runner gets it.
    if attempt["number"] == 1 and re.search(r"checkout failed: git (index-pack|checkout)", attempt["log"]):
        earlier = (fault for fault in evidence["faults"] if fault["began"] < attempt["finished_at"])
        return next((fault["kind"] for fault in earlier if fault["kind"] == "damaged mirror"), None)
    return None


def no_job_is_restarted_for_the_services_sake(evidence):
    for name, attempt, status in _attempts(evidence):
        if _was_lost(attempt, status) and not _excuse(attempt, evidence):
            yield f"{name} was lost on {attempt['runner']}: {attempt['log'][-300:]!r}"


def nothing_starves_the_rest(evidence):
    """Unless the service or the forge was itself in trouble then."""
    faults = evidence["faults"]
    for fault in (fault for fault in faults if fault.get("others_served") is False):
        span = {"started_at": fault["began"], "finished_at": fault["ended"]}
        if not any(other["target"] in (SERVICE, "forge") and _meets(span, other) for other in faults):
            yield f"no webhook was acted on during the {fault['kind']} at {fault['began']:.0f}"


def builds_that_could_not_run(evidence):
    """No invariant forbids them, so each is shown with the faults that its stages met."""
    lines = []
    for build in (build for build in evidence["builds"] if build["status"] == "error"):
        lost = _attempts(evidence | {"builds": [build]})
        causes = [_excuse(attempt, evidence) for _, attempt, status in lost if _was_lost(attempt, status)]
        lines.append(f"{_name(build)}: {causes}: {build['message'][:100]}")
    return lines


def no_process_is_left(evidence):
    yield from evidence["processes"]


def nothing_crashes(evidence):
    yield from evidence["crashes"]


INVARIANTS = [
    each_command_has_one_build,
    each_head_is_built_once,
    each_build_has_ended,
    each_build_has_one_result_comment,
    nothing_is_said_twice,
    no_status_is_pending_or_stale,
    no_log_has_a_gap_or_a_repeat,
    no_fault_is_blamed_on_the_code,
    no_job_is_restarted_for_the_services_sake,
    nothing_starves_the_rest,
    no_process_is_left,
    nothing_crashes,
]


def breaches(evidence):
    return {check.__name__: found for check in INVARIANTS if (found := list(check(evidence)))}


def figures(evidence):
    """What the invariants were held against."""
    attempts = [(attempt, status) for _, attempt, status in _attempts(evidence)]
    commands = [command for pull in evidence["pulls"] for command in pull["commands"]]
    kills = [fault["began"] for fault in evidence["faults"] if fault["kind"] == "kill -9 of the service"]
    probed = [fault["others_served"] for fault in evidence["faults"] if "others_served" in fault]
    across = [
        (attempt, status)
        for attempt, status in attempts
        if any(attempt["started_at"] < kill < (attempt["finished_at"] or 0) for kill in kills)
    ]
    return {
        "builds": len(evidence["builds"]),
        **Counter(f"builds: {build['status']}" for build in evidence["builds"]),
        "commands": len(commands),
        "commands: acknowledged with 202": sum(command["acknowledged"] for command in commands),
        "attempts": len(attempts),
        "attempts: lost": sum(_was_lost(*each) for each in attempts),
        **Counter(f"attempts: lost: {_excuse(each[0], evidence)}" for each in attempts if _was_lost(*each)),
        "attempts: met a kill of the service": len(across),
        "attempts: met a kill of the service, and went on": sum(not _was_lost(*each) for each in across),
        "faults": len(evidence["faults"]),
        "faults during which another webhook was tried": len(probed),
        "faults during which another webhook was tried, and waited for an outage": probed.count(False),
        **Counter(f"faults: {fault['kind']}" for fault in evidence["faults"]),
        **{f"forge: {what}": count for what, count in evidence["forge"].items()},
    }
