"""Opening an issue, once for each cause."""

from collections.abc import Callable, Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session, joinedload

from dgl_bot.bot import Bot, Change
from dgl_bot.forges.protocol import PullRequest, UnavailableError
from dgl_bot.messages import outbox
from dgl_bot.store.models import Build, Issue, Point, ReportedStep


def points_of(session: Session, run: Build) -> dict[str, Point]:
    """Those that a history run has added, by their benchmarks."""
    own = select(Point).filter_by(build_id=run.id).options(joinedload(Point.series))
    return {point.series.name: point for point in session.scalars(own)}


def pull_of(bot: Bot, repo: str, sha: str) -> tuple[bool, PullRequest | None]:
    """Whether the forge tells which pull request a commit came with, and that one."""
    try:
        return True, bot.forges[repo].merged_pull(sha)
    except UnavailableError as error:
        if not error.is_denial:  # Waiting for a right to be granted would hold up every later push.
            raise
        return False, None


def report(
    change: Change,
    repo: str,
    cause: str,
    commits: list[str],
    steps: Sequence[ReportedStep],
    wording: Callable[[Sequence[int]], tuple[str, str]],
) -> None:
    """If the cause has an issue, the steps that it lacks become a comment there.

    `wording` gives a title and a text for the steps at those places.
    """
    issue = change.session.scalar(select(Issue).filter_by(repo=repo, cause=cause))
    told = (
        select(Point.series_id).join(ReportedStep).join(Issue).where(Issue.repo == repo, Issue.cause == cause)
    )
    known = set(change.session.scalars(told))
    series = [change.session.get_one(Point, step.point_id).series_id for step in steps]
    if not (fresh := [index for index, each in enumerate(series) if each not in known]):
        return
    issue = issue or Issue(repo=repo, cause=cause, commits=commits)
    is_new = issue.id is None
    change.session.add(issue)
    change.session.flush()
    for index in fresh:
        steps[index].issue_id = issue.id
        change.session.add(steps[index])
    title, body = wording(fresh)
    outbox.issue(change, issue, body, title if is_new else None)
