"""What the bot says to introduce itself."""

from collections.abc import Iterable, Mapping, Sequence

from dgl_bot.analysis.hints import MAX_CORE_LINES, Hints
from dgl_bot.commands.model import Syntax
from dgl_bot.config.instances import Instance
from dgl_bot.config.pipeline import Pipeline
from dgl_bot.config.settings import Settings
from dgl_bot.forges.protocol import RepositoryInfo
from dgl_bot.reports import markdown as md
from dgl_bot.reports import usage


def greeting(
    settings: Settings, info: RepositoryInfo, pipeline: Pipeline | None, hints: Hints, awaits_ready: bool
) -> str:
    name, instances = settings.name, list(settings.instances) or ["cpu"]
    branch = f"{info.name.partition('/')[0]}/{info.default_branch}"
    examples = [f"@{name} run {instances[0]} all {branch}"]
    labels = settings.instances[instances[-1]].labels if settings.instances else instances
    suites = {
        key: s for key, s in (pipeline.suites if pipeline else {}).items() if set(s.runs_on) <= set(labels)
    }
    if chosen := [key for key, suite in suites.items() if suite.kind != "tests"] or list(suites):
        examples.append(f"@{name} run {instances[-1]} {','.join(chosen[:2])} {branch}")
    parts = [
        "To trigger regression tests:",
        f"- `@{name} run [instance-type] [which tests] [compare-with-branch]`;\n"
        f"  For example: {' or '.join(map(md.code, examples))}",
    ]
    if awaits_ready:
        parts.append(
            f"This is a draft: CI starts when it is marked ready, or when a developer comments `@{name}`."
        )
    if hints.no_category:
        parts.append(
            "Hint: start the title with a category in brackets, such as `[Feature]`, `[Bugfix]` or `[Doc]`."
        )
    if hints.too_many_lines:
        parts.append(
            f"Hint: this changes {hints.too_many_lines:,} lines outside tests, docs and examples. "
            f"Pull requests of up to {MAX_CORE_LINES} are easier to review; can it be split?"
        )
    return md.paragraphs(parts)


def not_authorized(name: str, sha: str) -> str:
    return (
        "Not authorized to trigger CI. Ask a developer of this repository to review the change and to "
        "comment "
        f"`@{name}`, or `@{name} ci {sha}`. Each new commit needs its own approval."
    )


def help_text(
    name: str,
    commands: Iterable[tuple[Syntax, str, str]],
    instances: Mapping[str, Instance],
    labels: Sequence[str],
    pipeline: Pipeline | None,
) -> str:
    """Each command comes with who may give it, and what it does."""
    rows = [(usage.written(name, syntax), who, what) for syntax, who, what in commands]
    suites = [
        md.code(key) + (f" (on {md.codes(suite.runs_on, 5)})" if suite.runs_on else "")
        for key, suite in (pipeline.suites if pipeline else {}).items()
    ]
    return md.paragraphs(
        [
            f"Start a line of a comment with one of these. `@{name}` alone is short for `@{name} ci`.",
            md.table(("Command", "Who", "What it does"), rows),
            f"Instances: {md.codes(dict.fromkeys([*instances, *labels]), 100)}.",
            f"Suites: {', '.join(suites) or 'none'}.",
            "`tests` is `all`, or a comma list of suites, "
            "parts of benchmarks' names and regular expressions. "
            "`branch` is the pull request's target unless you name another branch, a tag or a commit.",
        ]
    )
