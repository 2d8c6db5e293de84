"""Why a REST call or a button did nothing, where the reply to a comment would not fit."""

from collections.abc import Iterable

from dgl_bot.store.models import Build
from dgl_bot.text.spelling import suggestion

CHANGED_MEANWHILE = "Nothing ran: the pull request changed at this very moment. Look at it, and try again."
QUEUE_AGAIN = "A merge queue's build cannot be retried. Add the pull request to the queue again."
ONLY_CI = "Only a CI build can be retried. Give the command again to repeat this one."


def name_the_sha(head: str) -> str:
    return (
        f"Nothing ran: the head, `{head}`, is an outsider's commit. Review it, then give all of it as `sha`."
    )


def _named(build: Build) -> str:
    """A caller gives an id, and a comment shows a number."""
    owner = f"#{build.pull.number}" if build.pull else f"`{build.base_ref}`"
    return f"the build with id {build.id} (build {build.number} of {owner})"


def not_the_last(asked: Build, last: Build) -> str:
    return (
        f"Only the last CI build can be retried. That is not the one with id {asked.id}, but {_named(last)}."
    )


def nothing_failed(build: Build) -> str:
    return f"No stage of {_named(build)} has failed or been stopped, so there is nothing to retry."


def no_branch(name: str, known: Iterable[str]) -> str:
    return f"Nothing ran: there is no branch `{name}`{suggestion(name, known)}"


def not_the_tip(branch: str, given: str, tip: str) -> str:
    return f"Nothing ran: `{branch}` is at `{tip}`, and not at `{given}`."


def not_by_hand(stage: str | None) -> str:
    return f"Nothing ran: {f'`{stage}` lacks' if stage else 'no stage has'} `manual` in its `when`."


def left_the_branch(build: Build) -> str:
    return f"Commit `{build.sha[:10]}` is no longer on `{build.base_ref}`."


def already_ended(build: Build) -> str:
    return f"This build has already ended: {build.status}."
