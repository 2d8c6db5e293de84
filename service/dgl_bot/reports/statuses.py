"""A build's or a stage's state in one line, and as a commit status."""

import json
from collections.abc import Callable, Sequence

from dgl_bot.analysis.headline import share_compared
from dgl_bot.forges.protocol import CommitStatus, StatusState
from dgl_bot.links import Links
from dgl_bot.reports import causes
from dgl_bot.reports.benchmarks import REACHES_NONE
from dgl_bot.store.models import NOT_CALLED_FOR, UNFINISHED, Build, Job

_CALL_FOR_A_LOOK = ("slower", "not_compared", "broken", "inconclusive", "unreached")
_CONTEXT = "dgl-bot"
GATING = ("pull_request", "push")
_WARNING, _NEUTRAL = "\u26a0\ufe0f", "\u26aa\ufe0f"
CAVEATS = ("slower", "incomplete")
"""The reasons with which a build, whatever its status, must not look like a plain success."""
ICONS = {
    "waiting": "⏳",
    "queued": "⏳",
    "running": "🔄",
    "succeeded": "✅",
    "failed": "❌",
    "skipped": "\u23ed\ufe0f",
    "overrun": _NEUTRAL,
    "cancelled": _NEUTRAL,
    "error": _WARNING,
}


def _sentence(build: Build, quote: Callable[[str], str]) -> str:
    subject = build.traits.title
    if build.traits.has_steps and build.reason == "not_compared":
        return f"{subject} could not tell."
    if build.traits.has_steps and build.status == "succeeded" and build.reason != "incomplete":
        return f"{subject} {'traced the slowdown' if build.reason else 'found nothing slower'}."
    if build.reason == "slower":
        return f"{subject} found {build.slower_count} slower."
    if build.reason == "incomplete":
        return "{} compared only {:,} of {:,}.".format(subject, *share_compared(build.verdict_counts))
    ending = {
        "queued": "is queued",
        "running": "is running",
        "succeeded": "succeeded",
        "failed": f"failed in Stage [{quote(build.failed_stage or '')}]",
        "overrun": "cancelled due to overrun",
        "cancelled": "cancelled",
        "error": "could not run",
    }[build.status]
    return f"{subject} {ending}."


def status_line(build: Build, quote: Callable[[str], str] = str) -> str:
    """`quote` makes a stage's name safe for where the line goes."""
    return f"{_WARNING if build.reason in CAVEATS else ICONS[build.status]} {_sentence(build, quote)}"


def _state(status: str) -> StatusState:
    known: dict[str, StatusState] = {"succeeded": "success", "failed": "failure"}
    return "pending" if status in UNFINISHED else known.get(status, "error")


def is_gating(build: Build) -> bool:
    """Whether its statuses are those that a merge may wait for. Other events run other stages."""
    return build.event in GATING


def _context(build: Build) -> str:
    assert build.traits.context
    if build.traits.compares or is_gating(build):
        return build.traits.context.format(instance=build.instance)
    if build.event == "manual":  # A pass of one stage must not hide the failure of another.
        return "/".join(filter(None, ("manual", build.base_ref, ", ".join(json.loads(build.command)[1:]))))
    return f"tag/{build.base_ref}" if build.event == "tag" else build.event


def of_build(build: Build, links: Links, accepted_by: Sequence[str] = ()) -> CommitStatus:
    """With `accepted_by`, no slowdown is left that would fail it."""
    context = f"{_CONTEXT}/{_context(build)}"
    accepted = f"Accepted by {', '.join(accepted_by)}." if accepted_by else ""
    ended = " ".join(filter(None, (_sentence(build, str), accepted, _counts(build), _plain(build.message))))
    words = "started." if build.status in UNFINISHED else ended
    description = f"Build {build.number}: {words}".strip()
    state = _state("succeeded" if accepted_by else build.status)
    if state == "success" and build.is_partial:
        state, description = "pending", f"Build {build.number} (partial, so never green): {words}"
    return CommitStatus(build.sha, context, state, description, links.report(build.id))


def _counts(build: Build) -> str:
    """Of the verdicts that call for a look, those that its sentence leaves out."""
    told = {"incomplete": "not_compared", "slower": "slower"}.get(build.reason or "")
    counts = ((build.verdict_counts.get(v), v) for v in _CALL_FOR_A_LOOK)
    listed = ", ".join(f"{n:,} {verdict.replace('_', ' ')}" for n, verdict in counts if n and verdict != told)
    if set(build.verdict_counts) == {"unreached"}:
        return f"{REACHES_NONE}: {listed}."
    return listed and f"{listed}."


def of_job(job: Job, links: Links) -> CommitStatus:
    build = job.build
    # A forge has no state for "skipped". A stage that had nothing to do must not block a merge; others must.
    is_allowed = job.allow_failure and job.status in ("failed", "error")
    state = "success" if job.reason in NOT_CALLED_FOR or is_allowed else _state(job.status)
    if job.status not in UNFINISHED:
        words = f"{job.status}{', which is allowed' * is_allowed}. {_plain(job.message)}"
    else:
        words = _plain(f"waiting for a {causes.runner_for(job)}.") if job.unserved_since else "not finished."
    description = f"Build {build.number}: {words}".strip()
    return CommitStatus(build.sha, f"{_CONTEXT}/ci/{job.name}", state, description, links.report(build.id))


def _plain(message: str) -> str:
    return message.partition("\n")[0].replace("`", "")[:200]
