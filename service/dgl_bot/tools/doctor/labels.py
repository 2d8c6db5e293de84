"""Whether a runner is there for each set of labels that a repository can ask for."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

from dgl_bot.config.pipeline import Pipeline
from dgl_bot.config.settings import Settings
from dgl_bot.scheduling import capacity
from dgl_bot.store.models import Runner
from dgl_bot.text import units
from dgl_bot.tools.doctor.findings import Check, Finding

_listed = partial(units.listed, most=3)


def _users(settings: Settings, pipeline: Pipeline | None) -> dict[tuple[str, ...], dict[str, bool]]:
    """For each set of labels, what asks for it, and whether CI waits for that."""
    users: dict[tuple[str, ...], dict[str, bool]] = defaultdict(dict)
    for cell in pipeline.cells if pipeline else ():
        users[tuple(cell.stage.runner_labels)][f"the stage `{cell.name}`"] = not cell.stage.optional
    for name, suite in pipeline.suites.items() if pipeline else ():
        if suite.runs_on:
            users[tuple(sorted(set(suite.runs_on)))][f"the suite `{name}`"] = False
    for name, instance in settings.instances.items():
        if not instance.on_demand:
            users[tuple(sorted(set(instance.labels)))][f"the instance `{name}`"] = False
    return users or {("cpu",): {"jobs by default": True}}


def check_labels(
    settings: Settings, repo: str, pipeline: Pipeline | None, runners: Sequence[Runner], now: float, url: str
) -> Iterator[Finding]:
    check = Check("runners", repo)
    for labels, users in _users(settings, pipeline).items():
        subject, is_required = f"`{','.join(labels)}`, for {_listed(users)}", any(users.values())
        report = check.problem if is_required else check.warning
        labelled = [runner for runner in runners if set(labels) <= set(runner.labels)]
        known = [runner for runner in labelled if runner.token.covers(repo)]
        online = [runner for runner in known if capacity.is_online(runner, now)]
        machines = [
            name
            for name, instance in settings.instances.items()
            if instance.on_demand
            and {name, *instance.labels} >= set(labels)
            and (instance.ci or not is_required)
        ]
        if ready := [runner.name for runner in online if not runner.paused]:
            yield check.ok(f"{subject}: {_listed(ready)}.")
        elif machines:
            yield check.ok(f"{subject}: machines of {_listed(machines)}, on demand.")
        elif online:
            yield report(
                f"{subject}: {online[0].name} is paused.", f"See to what it says: {online[0].paused}"
            )
        elif known:
            yield report(
                f"{subject}: {_listed(runner.name for runner in known)} went offline.",
                "Start `dgl-runner` there again.",
            )
        else:
            cause = (
                f"the token of {labelled[0].name} is for other repositories"
                if labelled
                else "no runner has connected"
            )
            yield report(
                f"{subject}: {cause}.",
                f"Here, `dgl-bot token create --role runner --labels {','.join(labels)} > token`; "
                f"on the machine, `dgl-runner start --url {url} --work-dir work --token-file token`.",
            )
