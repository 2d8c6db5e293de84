"""`dgl-bot compare`."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from dgl_bot.cli.shared import fail, failing_on
from dgl_runner.suite_kinds import SUITE_KINDS

commands = typer.Typer()


@commands.command()
def compare(
    base: Annotated[str, typer.Argument(help="A branch, tag or commit.")],
    tests: Annotated[
        str, typer.Option(help="Suites, parts of names or regular expressions, with commas.")
    ] = "all",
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
    """Compare the working tree's benchmarks with BASE, here, without a server."""
    from dgl_bot.commands.words import selection
    from dgl_bot.reports import benchmarks
    from dgl_bot.tools import compare as local
    from dgl_runner.measure import driver
    from dgl_runner.measure.plan import MeasureError

    def say(line: str) -> None:
        print(line, file=sys.stderr)

    with failing_on(MeasureError):
        root = local.repository_root()
        pipeline = local.pipeline_for(root, kind, path, run, imports or [])
        with local.planned(root, base, local.select_work(pipeline, selection(tests))) as plan:
            if list_only:
                names = driver.list_benchmarks(plan, say)
                print(
                    json.dumps({"benchmarks": [{"name": n} for n in names]}) if as_json else "\n".join(names)
                )
                return
            result = driver.compare(plan, say)
    if as_json and result.outcome != "error":
        print(json.dumps({"base": plan.base.commit, **result.model_dump(include={"benchmarks"})}))
    elif result.benchmarks:
        print(benchmarks.in_terminal(result.benchmarks))
    if result.outcome != "succeeded":
        fail(result.message)
    if any(
        row.verdict == "slower" and pipeline.suites[row.suite].fail_on_regression for row in result.benchmarks
    ):
        fail("A suite with `fail_on_regression` is slower.")
