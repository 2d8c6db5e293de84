"""Why a REST call or a button did nothing, where the reply to a comment would not fit."""

from dgl_bot.store.models import Build

CHANGED_MEANWHILE = "Nothing ran: the pull request changed at this very moment. Look at it, and try again."
QUEUE_AGAIN = "A merge queue's build cannot be retried. Add the pull request to the queue again."
ONLY_CI = "Only a CI build can be retried. Give the command again to repeat this one."


def name_the_sha(head: str) -> str:
    return (
        f"Nothing ran: the head, `{head}`, is an outsider's commit. Review it, then give all of it as `sha`."
    )


def not_the_last(last: Build) -> str:
    return f"Only the last CI build can be retried, which is build {last.number} (id {last.id})."


def nothing_failed(build: Build) -> str:
    return f"No stage of build {build.number} has failed or been stopped, so there is nothing to retry."


def left_the_branch(build: Build) -> str:
    return f"Commit `{build.sha[:10]}` is no longer on `{build.base_ref}`."


def already_ended(build: Build) -> str:
    return f"This build has already ended: {build.status}."
