"""`dgl-bot compare`."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from dgl_bot.cli.shared import fail, failing_on
from dgl_runner.suite_kinds import SUITE_KINDS

commands = typer.Typer()
_MOST_HINTS = 5
_WHY_NOT: dict[str | None, str] = {
    "slower": "A suite with `fail_on_regression` is slower, or was not compared in full.",
    "incomplete": "A suite with `fail_on_regression` was not compared in full.",
    "not_compared": "Nothing was compared.",
}


@commands.command()
def compare(
    base: Annotated[
        str, typer.Argument(help="A branch, tag or commit. Without HEAD, the merge base with it.")
    ],
    head: Annotated[str | None, typer.Argument(help="Another one. Default: the working tree.")] = None,
    tests: Annotated[
        str, typer.Option(help="Suites, parts of names or regular expressions, with commas.")
    ] = "all",
    affected: Annotated[
        bool, typer.Option("--affected", help="Time only what the change can reach.")
    ] = False,
    list_only: Annotated[bool, typer.Option("--list", help="Only list the selected benchmarks.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    kind: Annotated[
        str | None, typer.Option(help=f"One of {', '.join(SUITE_KINDS)}, in place of a pipeline file.")
    ] = None,
    path: Annotated[Path | None, typer.Option(help="The suite's folder or file.")] = None,
    run: Annotated[str | None, typer.Option(help="The command, for --kind command.")] = None,
    imports: Annotated[
        list[str] | None,
        typer.Option(help="With --kind: a package that each side must import from its own copy."),
    ] = None,
) -> None:
    """Compare benchmarks here, without a server. Exits with 1 where a build would not succeed."""
    from dgl_bot.cli.terminal import plain
    from dgl_bot.commands.words import selection
    from dgl_bot.reports import benchmarks
    from dgl_bot.reports.statuses import status_line
    from dgl_bot.tools.compare import copies, revisions, suites
    from dgl_bot.tools.compare.progress_bar import display
    from dgl_bot.tools.compare.run import as_build, planned
    from dgl_runner.measure import driver
    from dgl_runner.measure.plan import MeasureError

    with failing_on(MeasureError), display(plain) as (say, show):
        root = suites.repository_root()
        pipeline = suites.pipeline_for(root, kind, path, run, imports or [])
        work = suites.select_work(pipeline, selection(tests))
        work.affected = affected
        with planned(root, revisions.resolve(root, base, head, say), work, say) as plan:
            if list_only:
                listed = driver.list_benchmarks(plan, say)
            else:
                result = driver.compare(plan, say, show)
    if list_only:
        _list(*listed, as_json)
        return
    errors = [row.message for row in result.benchmarks if row.verdict in ("failed", "broken", "not_compared")]
    ignored = copies.ignored_files_named(root, [result.message, *errors])
    build = as_build(result, pipeline)
    if as_json:
        facts = {"base": plan.base.commit, "status": build.status, "reason": build.reason}
        print(json.dumps(facts | result.model_dump(include={"benchmarks"})))
    elif result.benchmarks:
        print(plain(benchmarks.in_terminal(result.benchmarks, status_line(build))), flush=True)
    for name in ignored[:_MOST_HINTS]:
        print(f"git ignores {name}, so neither side has it. Make it in the suite's `setup`.", file=sys.stderr)
    if build.status != "succeeded":
        fail(_WHY_NOT.get(build.reason) or result.message)


def _list(names: list[str], problems: list[str], as_json: bool) -> None:
    print(json.dumps({"benchmarks": [{"name": name} for name in names]}) if as_json else "\n".join(names))
    if problems:
        fail("\n".join(problems))
