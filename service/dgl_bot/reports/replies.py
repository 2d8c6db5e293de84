"""Answers to commands."""

from collections.abc import Mapping, Sequence

from dgl_bot.links import Links
from dgl_bot.reports import causes
from dgl_bot.reports import markdown as md
from dgl_bot.reports.statuses import status_line
from dgl_bot.store.models import UNFINISHED, Build, Job
from dgl_bot.text import units
from dgl_bot.text.spelling import suggestion

PULL_CLOSED = "This pull request is closed. Reopen it to run anything."
PERMISSION_UNKNOWN = (
    "Nothing ran: the forge will not tell the bot who may do what. Its account needs write access to this "
    "repository, or its settings need the lists `admins` and `developers`."
)


def _guess(word: str, choices: Sequence[str]) -> str:
    return suggestion(word, choices, md.code)


def not_allowed(verb: str, needs_admin: bool) -> str:
    what = "trigger regression tests" if needs_admin and verb != "accept" else f"use `{verb}`"
    who = "an admin" if needs_admin else "a developer"
    return f"Not authorized to {what}. Ask {who} of this repository to give this command."


def only_developers_and_author(verb: str) -> str:
    return f"Only developers and the pull request's author can use `{verb}`."


def too_many(limit: int) -> str:
    return (
        f"That is more than {limit} commands from you within an hour. "
        "Further ones are ignored until you pause."
    )


def not_the_head(name: str, given: str, head: str) -> str:
    return (
        f"Nothing ran: `{given}` is not the head, which is `{head}`. To test that, "
        f"comment `@{name} ci {head}`."
    )


def name_the_commit(name: str, head: str, for_run: bool) -> str:
    return (
        f"Nothing ran: the head, `{head}`, was not on record before your comment, "
        "so you may not have seen it. "
        f"Review it, then comment `@{name} ci "
        f"{head}`{', and your command on the next line' if for_run else ''}."
    )


def no_stages(name: str) -> str:
    return f"The pipeline file has no `stages`, so there is no CI to run. `@{name} help` lists its suites."


def unknown_instance(given: str, instances: Sequence[str], labels: Sequence[str]) -> str:
    choices = list(dict.fromkeys([*instances, *labels]))
    return (
        f"There is no instance {md.code(given)}{_guess(given, choices)} The choices are "
        f"{md.codes(choices, 100)}, "
        "or an EC2 type such as `c5.9xlarge`."
    )


def unknown_branch(given: str, bare: str, known: Sequence[str]) -> str:
    return f"This repository has no branch, tag or commit {md.code(given)}{_guess(bare, known)}"


def unfit_suite(suite: str, labels: Sequence[str], instance: str) -> str:
    return f"The suite {md.code(suite)} runs on {md.codes(labels)}, which {md.code(instance)} does not offer."


def no_suites(instance: str, suites: Sequence[str]) -> str:
    if not suites:
        return "The pipeline file has no `suites`, so `run` has nothing to choose from."
    return f"None of the suites ({md.codes(suites)}) runs on {md.code(instance)}."


def nothing_matches(item: str, suites: Sequence[str]) -> str:
    return (
        f"Nothing ran: nothing matches {md.code(item)}{_guess(item, suites)} The suites are "
        f"{md.codes(suites)}."
    )


def nothing_to_retry(name: str, last: Build | None) -> str:
    why = f"Build {last.number} never got as far as its stages" if last else "There is no CI build to retry"
    return f"{why}. Comment `@{name}` to start a new one."


def retry_outdated(name: str, last: Build, head: str) -> str:
    what = f"the head has moved to `{head[:10]}`" if head != last.sha else "the target branch has changed"
    return f"Build {last.number} cannot be retried: {what}. Comment `@{name} ci {head}` to start a new one."


def nothing_failed(name: str, last: Build) -> str:
    so_far = " so far" if last.status in UNFINISHED else ""
    return f"Nothing has failed in build {last.number}{so_far}. Comment `@{name}` to run every stage again."


def nothing_to_cancel(number: int | None, unfinished: Sequence[int]) -> str:
    if not unfinished:
        return "There is nothing to cancel: no build of this pull request is unfinished."
    return f"Build {number} is not one of the unfinished builds, which are {', '.join(map(str, unfinished))}."


def withdrawn(author: str, by: str) -> str:
    return f"Nothing ran: the command of {md.code(author)} was held up, and {md.code(by)} has cancelled it."


def no_runner(build: Build, jobs: Sequence[Job], patience: float) -> str:
    lines = [f"- {md.code(job.name)} needs a {md.message(causes.runner_for(job))}." for job in jobs[:20]]
    return md.paragraphs(
        [
            f"Build {build.number} is waiting, because no runner that is online can take it:",
            "\n".join(lines),
            f"It ends as an error unless one connects within {md.text(units.duration(patience))}.",
        ]
    )


def status(builds: Sequence[Build], places: Mapping[int, int], links: Links) -> str:
    def activity(job: Job) -> str:
        if job.status == "running":
            return f"{md.code(job.name)} is running"
        unserved = ", with no runner online" if job.unserved_since else ""
        return (
            f"{md.code(job.name)} is number {places[job.id]} in the queue for "
            f"{md.codes(job.labels, 5)}{unserved}"
        )

    def row(build: Build) -> tuple[str, ...]:
        now = "; ".join([activity(job) for job in build.jobs if job.status in ("queued", "running")][:5])
        return (
            f"[{build.number}]({links.report(build.id)})",
            f"`{build.sha[:10]}`",
            status_line(build, md.text),
            now,
        )

    if not builds:
        return "This pull request has no builds yet."
    return md.table(("Build", "Commit", "Status", "Now"), map(row, builds))


def gave_up(name: str, cause: str | None) -> str:
    opening = "An event on this pull request could not be handled, after several tries."
    detail = md.block(cause, 1000) if cause else "The service's log has the cause."
    return md.paragraphs(
        [opening, detail, f"Comment `@{name}`, or give your command again, once that is fixed."]
    )


def delayed(cause: str) -> str:
    opening = "This pull request is held up, because the repository cannot be fetched. The bot keeps trying."
    return md.paragraphs([opening, md.block(cause, 1000)])


def instance_for_admins(instance: str) -> str:
    return f"Only an admin can use {md.code(instance)}, since CI may not start its machines."


def label_needs_approval(name: str, head: str) -> str:
    return (
        "The label asks for benchmarks, but it approves no code. They start when a developer has reviewed "
        f"this commit, and comments `@{name} ci {head}`."
    )


def approved(head: str) -> str:
    return f"Commit `{head[:10]}` is approved for the suites with `pull_requests`."
