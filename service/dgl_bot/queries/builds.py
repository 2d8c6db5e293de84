"""Lists of builds and pull requests, each read along an index, so that a long history slows none of them."""

import heapq
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from typing import get_args

from sqlalchemy import Select, bindparam, func, select, union_all
from sqlalchemy.orm import Session, selectinload

from dgl_bot.store.models import Attempt, Build, BuildKind, BuildStatus, Job, Pull

_PAST_EVERY_ID = 2**31 - 1
_COMMITS_SEARCHED = 100
_NO_RESULT = ("queued", "running", "overrun", "cancelled")


@dataclass(frozen=True)
class Filters:
    sha: str | None = None
    """Hexadecimal digits that the commit starts with."""
    status: frozenset[BuildStatus] = frozenset()
    kind: frozenset[BuildKind] = frozenset()
    pull: int | None = None
    branch: str | None = None
    """Builds of this branch itself, and of no pull request."""
    with_pulls: bool = False
    """Also those of the pull requests from that branch."""


def with_stages() -> Select[Build]:
    attempts = selectinload(Build.jobs).selectinload(Job.attempts)
    return select(Build).options(attempts.joinedload(Attempt.runner, innerjoin=True))


def builds(
    session: Session, repos: Iterable[str], filters: Filters, before: int | None = None, limit: int = 100
) -> list[Build]:
    """Newest first. Each repository is asked alone: `repo IN (...)` would sort all their builds."""
    found = (build_id for repo in repos for build_id in _ids(session, repo, filters, before, limit))
    newest = heapq.nlargest(limit, found)
    return list(session.scalars(with_stages().where(Build.id.in_(newest)).order_by(Build.id.desc())))


def _ids(session: Session, repo: str, filters: Filters, before: int | None, limit: int) -> Iterable[int]:
    before = _PAST_EVERY_ID if before is None else before
    if filters.branch and filters.with_pulls:
        own = _ids(session, repo, replace(filters, with_pulls=False), before, limit)
        of_pulls = _among_few(repo, replace(filters, branch=None), before, filters.branch)
        return [*own, *session.scalars(of_pulls.limit(limit))]
    if filters.sha or filters.pull is not None:
        return session.scalars(_among_few(repo, filters, before).limit(limit))
    query = _among_all(filters.kind, filters.status, bool(filters.branch))
    return session.scalars(query, {"repo": repo, "branch": filters.branch, "before": before, "most": limit})


@cache
def _among_all(kind: frozenset[BuildKind], status: frozenset[BuildStatus], of_branch: bool) -> Select[int]:
    """The newest of each kind and status, merged. So one index serves every filter, however rare."""
    newest = select(Build.id).where(Build.repo == bindparam("repo"), Build.id < bindparam("before"))
    if of_branch:
        newest = newest.where(
            Build.pull_id.is_(None), Build.base_ref == bindparam("branch"), Build.event != "tag"
        )
    newest = newest.order_by(Build.id.desc()).limit(bindparam("most"))
    pairs = product(sorted(kind) or get_args(BuildKind), sorted(status) or get_args(BuildStatus))
    merged = union_all(*(select(newest.filter_by(kind=k, status=s).subquery()) for k, s in pairs)).subquery()
    return select(merged.c.id).order_by(merged.c.id.desc()).limit(bindparam("most"))


def _among_few(repo: str, filters: Filters, before: int, head: str | None = None) -> Select[int]:
    """A commit or a pull request has few builds. They are found first, or a planner walks a longer index."""
    query = select(Build.id, Build.kind, Build.status, Build.event, Build.base_ref)
    if filters.sha:
        query = query.where(
            Build.repo == repo, Build.sha.between(filters.sha.lower(), filters.sha.lower() + "g")
        )
    if filters.pull is not None:
        query = query.where(
            Build.pull_id == select(Pull.id).filter_by(repo=repo, number=filters.pull).scalar_subquery()
        )
    if head:
        is_head = (Pull.head_branch == head) | Pull.head_branch.endswith(f":{head}", autoescape=True)
        query = query.where(Build.pull_id.in_(select(Pull.id).filter_by(repo=repo).where(is_head)))
    few = query.cte().prefix_with("MATERIALIZED")
    wanted = {"kind": filters.kind, "status": filters.status, "base_ref": filters.branch and [filters.branch]}
    found = select(few.c.id).where(
        few.c.id < before, *(few.c[key].in_(value) for key, value in wanted.items() if value)
    )
    return (found.where(few.c.event.not_in(("pull_request", "tag"))) if filters.branch else found).order_by(
        few.c.id.desc()
    )


def last_result(session: Session, repo: str) -> Build | None:
    """The last CI result of the newest commit of the default branch that has one."""
    of_branch = (
        select(Build.sha)
        .filter_by(repo=repo, pull_id=None, kind="ci", event="push")
        .order_by(Build.id.desc())
    )
    of_branch = of_branch.where(func.coalesce(Build.default_branch, Build.base_ref) == Build.base_ref)
    # A build that somebody asked for is a retry, which may be of an old commit.
    for sha in session.scalars(of_branch.filter_by(requested_by=None).limit(_COMMITS_SEARCHED)).all():
        alike = session.scalars(select(Build).filter_by(repo=repo, sha=sha)).all()
        if results := [
            b
            for b in alike
            if (b.kind, b.event) == ("ci", "push") and b.is_of_default_branch and b.status not in _NO_RESULT
        ]:
            return max(results, key=lambda build: build.id)
    return None


def _pulls(repo: str) -> Select[Pull, Build]:
    newest = (Build.pull_id == Pull.id) & (Build.number == Pull.last_build_number)
    return select(Pull, Build).outerjoin(Build, newest).where(Pull.repo == repo)


def pulls(
    session: Session,
    repo: str,
    is_open: bool | None = None,
    before: int | None = None,
    limit: int = 100,
    head: str | None = None,
) -> list[tuple[Pull, Build | None]]:
    """Highest number first, each with its newest build."""
    query = _pulls(repo) if head is None else _pulls(repo).where(Pull.head_branch == head)
    if is_open is not None:
        query = query.where(Pull.is_open == is_open)
    if before is not None:
        query = query.where(Pull.number < before)
    return [(row, build) for row, build in session.execute(query.order_by(Pull.number.desc()).limit(limit))]


def pull(session: Session, repo: str, number: int) -> tuple[Pull, Build | None] | None:
    found = session.execute(_pulls(repo).where(Pull.number == number)).first()
    return (found[0], found[1]) if found else None
