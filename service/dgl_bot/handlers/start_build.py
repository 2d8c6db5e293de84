"""The commands that start a build on a pull request, whether a comment or a REST call gave them."""

from dataclasses import dataclass

from dgl_bot.bot import Bot, Change
from dgl_bot.builds import lifecycle
from dgl_bot.commands.model import Bench, Bisect, Ci, Retry, Run
from dgl_bot.config.instances import Instance
from dgl_bot.forges.protocol import PullChanged, PullRequest
from dgl_bot.handlers import permissions, sightings
from dgl_bot.messages import inbox
from dgl_bot.planning import ci
from dgl_bot.planning.bisection import plan_bisection
from dgl_bot.planning.errors import DeclinedError, NotTheHeadError
from dgl_bot.planning.regression import plan_run
from dgl_bot.planning.retry import last_ci_build, passed_stages, plan_retry, restore
from dgl_bot.planning.sources import Sources
from dgl_bot.reports import bisection, replies
from dgl_bot.scheduling.capacity import Offer
from dgl_bot.store import locks
from dgl_bot.store.models import Bisection, Build, Pull

Starting = Ci | Run | Bench | Bisect | Retry


class UnnamedCommitError(DeclinedError):
    """The head is an outsider's, and whoever asks may not have seen it."""

    def __init__(self, message: str, head: str) -> None:
        super().__init__(message)
        self.head = head


@dataclass(frozen=True)
class Request:
    """From somebody who is allowed to give the command."""

    bot: Bot
    repo: str
    now: PullRequest
    pull_id: int
    author: str
    written_at: float | None
    """By the forge's clock. Without it nothing tells which head its author saw, so only a sha approves."""

    @property
    def lock(self) -> str:
        return locks.pull(self.repo, self.now.number)

    def offer(self) -> Offer:
        with self.bot.db.read() as session:
            return Offer.read(session, self.bot.settings, self.repo)


@dataclass(frozen=True)
class Planned:
    now: PullRequest
    build: Build
    bisection: Bisection | None = None

    def joined(self, change: Change, pull: Pull) -> Build | None:
        """An unfinished build that does the same for the same commit."""
        build = self.build
        skips = [job.name for job in build.jobs if job.reason == "label"]
        for other in lifecycle.unfinished_builds(change, pull, build.command):
            is_alike = (other.sha, other.base_ref, other.trusted) == (
                build.sha,
                build.base_ref,
                build.trusted,
            )
            is_alike &= not build.traits.compares or other.base_sha == build.base_sha
            if is_alike and skips == [job.name for job in other.jobs if job.reason == "label"]:
                return other
        return None

    def start(self, change: Change, pull: Pull) -> None:
        sightings.check_unchanged(pull, self.now)
        if sightings.is_relabelled(pull, self.now) and any(job.label for job in self.build.jobs):
            raise sightings.ChangedMeanwhileError(
                f"the labels of pull request {pull.number} have just changed"
            )
        pull.ci_due = pull.ci_due and self.build.traits.compares
        lifecycle.start(change, self.build, pull)
        if self.build.kind == "ci" and not self.build.trusted:
            _call_for_runs(change, pull)
        if self.bisection:
            self.bisection.build_id = self.build.id
            change.session.add(self.bisection)


def _call_for_runs(change: Change, pull: Pull) -> None:
    """An approved commit gets those that a trusted push would."""
    pull.runs_due = True
    inbox.put(change, pull.repo, PullChanged(pull.number, is_in_passing=True))


def plan(request: Request, command: Starting, sha: str | None = None) -> Planned:
    """`sha` is the commit that the request names. Calls the forge and git. Raises DeclinedError."""
    if not request.now.is_open:
        raise DeclinedError(replies.PULL_CLOSED)
    if sha and not request.now.head_sha.startswith(sha):
        raise NotTheHeadError(replies.not_the_head(request.bot.settings.name, sha, request.now.head_sha))
    match command:
        case Ci():
            planned = Planned(request.now, _ci(request, sha))
        case Run() | Bench():
            planned = Planned(request.now, _run(request, command, sha))
        case Bisect():
            planned = _bisect(request, command)
        case Retry():
            planned = Planned(request.now, _retry(request))
    planned.build.requested_by = request.author
    return planned


def _check_approval(request: Request, sha: str | None, for_run: bool) -> bool:
    """Whether the head is trusted. If it is not, the request must approve it, and that is recorded."""
    if permissions.is_trusted(request.bot, request.repo, request.now):
        return True
    head = request.now.head_sha
    with request.bot.change(request.lock) as change:
        pull = change.session.get_one(Pull, request.pull_id)
        # Only a whole sha settles it: an author can make two commits whose ids start alike.
        named = sha == head or (for_run and pull.approved_sha == head)
        # Forges give whole seconds, rounded down, so a doubt counts as no.
        on_record_at = max(pull.head_seen_at, request.now.fork_pushed_at)
        if not named and (request.written_at is None or on_record_at >= request.written_at):
            raise UnnamedCommitError(replies.name_the_commit(request.bot.settings.name, head, for_run), head)
        pull.approved_sha = head
    return False


def _ci(request: Request, sha: str | None) -> Build:
    trusted = _check_approval(request, sha, for_run=False)
    build, pipeline = ci.plan_pull(Sources(request.bot, request.repo), request.now, trusted)
    if build is None:
        if not trusted and pipeline and any(suite.pull_requests for suite in pipeline.suites.values()):
            with request.bot.change(request.lock) as change:
                _call_for_runs(change, change.session.get_one(Pull, request.pull_id))
            raise DeclinedError(replies.approved(request.now.head_sha))
        raise DeclinedError(replies.no_stages(request.bot.settings.name))
    return build


def _instance(request: Request, name: str) -> Instance:
    offer = request.offer()
    if instance := offer.resolve(name):
        return instance
    raise DeclinedError(replies.unknown_instance(name, list(offer.instances), offer.labels))


def _run(request: Request, command: Run | Bench, sha: str | None) -> Build:
    instance = _instance(request, command.instance)
    trusted = _check_approval(request, sha, for_run=True)
    return plan_run(
        Sources(request.bot, request.repo),
        request.now,
        trusted,
        command,
        instance,
        isinstance(command, Bench),
    )


def _bisect(request: Request, command: Bisect) -> Planned:
    instance = _instance(request, command.instance)
    if not permissions.is_trusted(request.bot, request.repo, request.now):
        raise DeclinedError(bisection.UNTRUSTED)
    build, commits = plan_bisection(Sources(request.bot, request.repo), request.now, command, instance)
    return Planned(request.now, build, Bisection(commits=commits))


def has_a_failure(build: Build) -> bool:
    return any(job.status in ("failed", "error", "cancelled") for job in build.jobs)


def _retry(request: Request) -> Build:
    name, now = request.bot.settings.name, request.now
    with request.bot.db.read() as session:
        last = session.scalar(last_ci_build(request.pull_id))
        if last is None or not last.jobs:
            raise DeclinedError(replies.nothing_to_retry(name, last))
        if (last.sha, last.base_ref) != (now.head_sha, now.base_ref):
            raise DeclinedError(replies.retry_outdated(name, last, now.head_sha))
        if not has_a_failure(last):
            raise DeclinedError(replies.nothing_failed(name, last))
        reusable = passed_stages(last)
    build = plan_retry(last, reusable, request.bot.blobs)
    restore(request.bot, build, now)
    return build
