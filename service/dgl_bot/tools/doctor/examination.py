"""The checks, in the order in which one depends on another."""

import re
import tempfile
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.exc import SQLAlchemyError

from dgl_bot.config import settings as settings_file
from dgl_bot.config.local import unusable
from dgl_bot.config.pipeline import FILE_NAME, Pipeline, read_pipeline
from dgl_bot.config.reader import FileError
from dgl_bot.config.settings import RepositorySettings, Settings
from dgl_bot.forges.account import Account
from dgl_bot.forges.local import default_branch
from dgl_bot.forges.protocol import ForgeError, OtherRepositoryError, RepositoryInfo
from dgl_bot.forges.table import known_ids
from dgl_bot.git import LEAST_VERSION, GitError, checked_version, git, git_bytes
from dgl_bot.queries.runners import present_runners
from dgl_bot.reports import damage
from dgl_bot.store import migrations
from dgl_bot.store.database import Database, UnusableDatabaseError, is_damage
from dgl_bot.store.models import Delivery, Runner
from dgl_bot.text.units import count, duration
from dgl_bot.tools.doctor import address
from dgl_bot.tools.doctor.findings import Check, Finding
from dgl_bot.tools.doctor.gitea import GiteaProbe
from dgl_bot.tools.doctor.github import GitHubProbe
from dgl_bot.tools.doctor.hooks import check_hook
from dgl_bot.tools.doctor.labels import check_labels
from dgl_bot.tools.doctor.probe import Probe
from dgl_bot.tools.doctor.storage import check_storage

_PROBES: dict[str, type[GitHubProbe | GiteaProbe]] = {"github": GitHubProbe, "gitea": GiteaProbe}

_WithPipeline = Generator[Finding, None, Pipeline | None]


@dataclass
class _Stored:
    runners: Sequence[Runner] = ()
    hooked: set[str] = field(default_factory=set)
    """The repositories from which a webhook has brought an event of a pull request."""
    forge_ids: dict[str, str] = field(default_factory=dict)
    storage: Sequence[Finding] = ()


@dataclass(frozen=True)
class _Visit:
    settings: Settings
    stored: _Stored
    is_reachable: bool
    hooks_token: str | None


def examine(config: Path | None, own_url: str, hooks_token: str | None) -> Iterator[Finding]:
    """`own_url` is where the service is looked for if the settings do not say."""
    check = Check("settings")
    try:
        settings = settings_file.read_settings(config)
        stored = _stored(settings)
    except FileError as error:
        unset = re.search(r"the environment variable (\w+) is not set", str(error))
        remedy = f"Set {unset[1]} here, as for `dgl-bot serve`." if unset else "Fix that, and run this again."
        yield check.problem(str(error), remedy)
        return
    except UnusableDatabaseError as error:
        yield check.problem(str(error), "Use one version here and for `dgl-bot serve`, and restart that.")
        return
    except (SQLAlchemyError, ImportError, OSError) as error:
        cause = str(error).partition("\n")[0]
        remedy = "Run this as the service's user, with its settings and variables."
        yield check.problem(
            f"The database does not open: {cause}", damage.RESTORE if is_damage(error) else remedy
        )
        return
    if not settings.repositories:
        yield check.problem(
            "They name no repository.", "Run `dgl-bot init` in one, or name the settings with --config."
        )
        return
    yield check.ok("They are valid.")
    yield _git()
    yield from stored.storage
    findings, is_reachable = address.check_service(settings, own_url)
    yield from findings
    visit = _Visit(settings, stored, is_reachable, hooks_token)
    for repo, found in settings.repositories.items():
        pipeline = yield from (_hosted(visit, repo, found) if found.forge in _PROBES else _local(repo, found))
        yield from check_labels(
            settings, repo, pipeline, stored.runners, time.time(), settings.public_url or own_url
        )


def _stored(settings: Settings) -> _Stored:
    if isinstance(settings.database, Path) and not settings.database.exists():
        return _Stored()
    # It is not migrated here: an older service may be running on it.
    with closing(Database(settings.database)) as db, db.read() as session:
        if (found := migrations.format_of(session.connection())) is None:
            return _Stored()
        if found != migrations.formats()[-1]:
            raise UnusableDatabaseError(f"The database has another version's format, {found}.")
        storage = check_storage(settings, db)
        if db.damage:
            return _Stored(storage=storage)
        # A forge's delivery id has dashes, and the key that a poll makes up has none.
        delivered = select(Delivery.repo).where(Delivery.key.like("pull:%-%")).distinct()
        return _Stored(
            session.scalars(present_runners()).all(), set(session.scalars(delivered)), known_ids(db), storage
        )


def _git() -> Finding:
    try:
        return Check("git").ok(f"{checked_version()}.")
    except GitError as error:
        return Check("git").problem(f"{error}.", "Install git {}.{} or later.".format(*LEAST_VERSION))


def _local(repo: str, found: RepositorySettings) -> _WithPipeline:
    assert found.path
    if cause := unusable(found.path):
        yield Check("fetch", repo).problem(f"{cause}.", "Set `path` to the top of a whole git repository.")
        return None
    branch = default_branch(found.path, found.default_branch)
    yield Check("fetch", repo).ok(f"{found.path} can be read.")
    try:
        data = git_bytes(found.path, "cat-file", "blob", f"refs/heads/{branch}:{FILE_NAME}")
    except GitError:
        data = None
    return (yield from _pipeline(repo, branch, data))


def _hosted(visit: _Visit, repo: str, found: RepositorySettings) -> _WithPipeline:
    kind, check = _PROBES[found.forge], Check("token", repo)
    try:
        with closing(kind(repo, found, time.time, Account(time.time))) as probe:
            probe.forge_id = probe.forge_id or visit.stored.forge_ids.get(repo)
            info = probe.repository()
            yield from probe.rights(check)
            yield from probe.check_ranks(check, found)
            yield from probe.check_name(Check("name", repo), visit.settings.name)
            yield _fetch(repo, probe, info)
            check = Check("webhook", repo)
            yield from _webhook(visit, check, probe, found, info)
            check = Check("pipeline", repo)
            return (yield from _pipeline(repo, info.default_branch, probe.pipeline_file(info.default_branch)))
    except FileError as error:
        yield check.problem(
            str(error), "Generate a private key in the App's settings, and name it as `private_key_file`."
        )
    except OtherRepositoryError as error:
        yield check.problem(f"{error}.", "After a transfer that is the old id, which leads to the new name.")
    except ForgeError as error:
        yield check.problem(f"The forge said: {error}", _remedy_for(str(error), check, kind))
    except (ValueError, KeyError, TypeError):
        yield check.problem(
            f"{found.api_url} does not answer as the API of {found.forge} does.",
            "Check `forge` and `api_url`.",
        )
    return None


def _remedy_for(refusal: str, check: Check, kind: type[Probe]) -> str:
    if not (status := re.search(r": (40[134]) ", refusal)):
        return (
            "Install the App on the repository."
            if "not installed" in refusal
            else "Check `api_url`, and that this machine reaches it."
        )
    if check.name == "webhook":
        return "Check the token in --hooks-token-file."
    if status[1] == "404":
        return "Check its name and `api_url`. If it is private, make the token's account a collaborator."
    return kind.NEW_TOKEN


def _fetch(repo: str, probe: Probe, info: RepositoryInfo) -> Finding:
    check, config = Check("fetch", repo), probe.git_config(info.clone_url)
    try:
        with tempfile.TemporaryDirectory() as outside:  # of any repository, whose own settings would count
            git(Path(outside), "ls-remote", "--", info.clone_url, "HEAD", config=config)
    except GitError as error:
        return check.problem(
            str(error),
            "Let the token read the contents. If the forge states a wrong address, set `clone_url`.",
        )
    return check.ok("git can read the repository.")


def _webhook(
    visit: _Visit, check: Check, probe: Probe, found: RepositorySettings, info: RepositoryInfo
) -> Iterator[Finding]:
    url = visit.settings.public_url
    if not found.webhook_secret:
        yield check.ok(
            f"Without a `webhook_secret` none is needed: it polls every {duration(found.poll_interval)}."
        )
    elif url:
        yield from address.check_secret(check, url, found) if visit.is_reachable else ()
        has_delivered = check.repo in visit.stored.hooked
        yield from check_hook(
            check,
            probe,
            f"{url}/webhooks/{found.forge}",
            info.default_branch,
            visit.hooks_token,
            has_delivered,
        )


def _pipeline(repo: str, branch: str, data: bytes | None) -> _WithPipeline:
    check = Check("pipeline", repo)
    if data is None:
        yield check.problem(
            f"`{branch}` has no {FILE_NAME}.",
            "`dgl-bot init` writes one. Commit it, and push it to that branch.",
        )
        return None
    try:
        pipeline = read_pipeline(data)
    except FileError as error:
        yield check.problem(f"On `{branch}`, {error}", "Fix it until `dgl-bot check` passes, and push it.")
        return None
    yield check.ok(
        f"`{branch}` has {count(len(pipeline.stages), 'stage')} and {count(len(pipeline.suites), 'suite')}."
    )
    return pipeline
