"""REST's answers, for people."""

from collections.abc import Sequence
from datetime import UTC, datetime

from dgl_bot.cli.remote.client import Client, Json
from dgl_bot.cli.terminal import say, state, table
from dgl_bot.reports.ranking import rank
from dgl_bot.store.kinds import KINDS
from dgl_bot.text import units
from dgl_runner.text import clip

_SHOWN_FAILURES = 20
_MESSAGE_CHARS = 100


def _between(start: str | None, end: str | None = None) -> str:
    if start is None:
        return ""
    ended = datetime.fromisoformat(end) if end else datetime.now(UTC)
    seconds = max(0, (ended - datetime.fromisoformat(start)).total_seconds())
    return units.count(int(seconds // 86400), "day") if seconds >= 2 * 86400 else units.duration(seconds)


def _first_line(text: str) -> str:
    return clip(text.strip().partition("\n")[0], _MESSAGE_CHARS)


def name(build: Json) -> str:
    """For a pull request's build, as a command takes it."""
    if build["pull"] is None:
        return f"{build['repo']} {build.get('base_ref', 'build')} {build['number']}"
    return f"{build['repo']}#{build['pull']}/{build['number']}"


def builds(found: Sequence[Json]) -> None:
    if not found:
        say("No builds.")
        return
    rows = (
        (
            build["id"],
            name(build),
            build["kind"],
            state(build["reason"] if build["reason"] in ("slower", "incomplete") else build["status"]),
            build["sha"][:10],
            _between(build["created_at"]),
            _between(build["started_at"], build["finished_at"]),
            _first_line(build["title"] or ""),
        )
        for build in found
    )
    table(("Id", "Build", "Kind", "Status", "Commit", "Age", "Took", "Title"), rows)


def heading(client: Client, build: Json) -> None:
    say(f"{name(build)} (id {build['id']}), commit {build['sha'][:10]}: {build['summary']}")
    if build["message"]:
        say(
            build["message"]
            + (
                f" See the build with id {build['superseded_by_id']}."
                if build.get("superseded_by_id")
                else ""
            )
        )
    say(f"{client.url}/builds/{build['id']}" + (f"?key={client.key}" if client.key else ""))


def build(client: Client, found: Json) -> None:
    heading(client, found)
    path = f"/builds/{found['id']}"
    if found["stages"]:
        waits = client.items(f"{path}/queue") if found["finished_at"] is None else []
        say()
        _stages(found["stages"], {wait["stage"]: wait["message"] for wait in waits})
    for stage in found["stages"]:
        if stage["excerpt"] and stage["status"] != "succeeded" and not _failing(stage):
            say(f"\nFrom the log of {stage['name']}:\n{stage['excerpt']}")
    _failures(
        client, path, [stage for stage in found["stages"] if stage["side"] == "head" and _failing(stage)]
    )
    if (traits := KINDS[found["kind"]]).compares:
        _benchmarks(client.items(f"{path}/benchmarks"), with_stages=traits.has_steps)


def _failing(stage: Json) -> int:
    return int(stage["tests"]["failures"] + stage["tests"]["errors"])


def _stages(stages: Sequence[Json], waits: dict[str, str]) -> None:
    def tests(stage: Json) -> str:
        total = stage["tests"]["total"]
        return (
            f"{_failing(stage):,} of {total:,} failed" if _failing(stage) else f"{total:,}" if total else ""
        )

    rows = (
        (
            stage["name"],
            state(stage["status"]),
            tests(stage),
            _between(stage["started_at"], stage["finished_at"]),
            stage["runner"],
            _first_line(waits.get(stage["name"]) or stage["message"]),
        )
        for stage in stages
    )
    table(("Stage", "Status", "Tests", "Took", "Runner", "Note"), rows)


def _failures(client: Client, path: str, stages: Sequence[Json]) -> None:
    shown: list[Json] = []
    for stage, outcome in ((stage, outcome) for stage in stages for outcome in ("failed", "error")):
        if room := _SHOWN_FAILURES - len(shown):
            shown += client.items(f"{path}/tests", room, stage=stage["name"], outcome=outcome)
    if not shown:
        return
    rows = (
        (
            ".".join(dict.fromkeys(filter(None, (test["classname"], test["name"])))),
            test["stage"],
            (test["mark"] or "").replace("_", " "),
            _first_line(test["message"]),
        )
        for test in shown
    )
    say()
    table(("Failing test", "Stage", "Mark", "Message"), rows)
    if more := sum(map(_failing, stages)) - len(shown):
        say(f"and {more:,} more")


def _benchmarks(found: Sequence[Json], with_stages: bool) -> None:
    """Worst first; for a bisection, in the order of its steps, each of which is a stage."""
    worst_first = sorted(found, key=lambda row: rank(row["verdict"], row["ratio"], row["name"]))

    def cells(row: Json) -> tuple[object, ...]:
        figures = units.Figures(*(row[key] for key in ("base", "head", "unit", "ratio", "low", "high")))
        return (
            row["stage"] if with_stages else None,
            state(row["verdict"]),
            units.change(figures),
            row["name"],
            units.quantity(figures.base, figures.unit),
            units.quantity(figures.head, figures.unit),
            units.interval(figures),
            _first_line(row["message"]),
        )

    if rows := [cells(row) for row in (found if with_stages else worst_first)]:
        say()
        table(("Stage", "Verdict", "Change", "Benchmark", "Base", "Head", "Interval", "Note"), rows)


def runners(found: Sequence[Json]) -> None:
    def activity(runner: Json) -> str:
        if not runner["online"]:
            return "offline"
        return "paused" if runner["paused"] else "busy" if runner["busy"] else "idle"

    def note(runner: Json) -> str:
        if not runner["online"]:
            return f"Last seen {_between(runner['seen_at'])} ago."
        jobs = "; ".join(f"{job['stage']} of {name(job)}" for job in runner["jobs"])
        return " ".join(filter(None, (jobs, _first_line(runner["paused"] or ""))))

    if not found:
        say("No runner has connected yet.")
        return
    rows = (
        (
            one["name"],
            state(activity(one)),
            ",".join(one["labels"]),
            units.hardware(one["hardware"]),
            note(one),
        )
        for one in found
    )
    table(("Runner", "State", "Labels", "Hardware", "Note"), rows)


def queue(found: Sequence[Json]) -> None:
    if not found:
        say("No job is waiting.")
        return
    rows = (
        (job["build_id"], name(job), job["stage"], job["place"], _between(job["queued_at"]), job["message"])
        for job in found
    )
    table(("Id", "Build", "Stage", "Place", "Queued", "Why"), rows)
