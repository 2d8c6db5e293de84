"""`dgl-bot compare`, and `dgl-bot action`, which is the same in a workflow."""

import json
import os
import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from dgl_bot.cli.shared import a_time, fail, failing_on, parser
from dgl_runner.suite_kinds import SUITE_KINDS

commands = typer.Typer()
_MOST_HINTS = 5
_WHY_NOT: dict[str | None, str] = {
    "slower": "A benchmark is slower, or was not compared, and that is set to fail the run.",
    "incomplete": "A benchmark was not compared, and that is set to fail the run.",
    "not_compared": "Nothing was compared.",
}


def _share(given: str) -> float:
    from dgl_bot.config.suites import fraction

    return fraction(given)


def _program(given: str) -> str:
    """With its links unresolved, since a virtual environment's `python` is a link out of it."""
    if not (found := shutil.which(Path(given).expanduser())):
        raise ValueError(f"there is no interpreter `{given}`; name the program, such as .venv/bin/python")
    return str(Path(found).absolute())


_Tests = Annotated[str, typer.Option(help="Suites, parts of names or regular expressions, with commas.")]
_Affected = Annotated[bool, typer.Option("--affected", help="Time only what the change can reach.")]
_Memory = Annotated[bool, typer.Option("--memory", help="Measure each call's peak memory too.")]
_Threshold = Annotated[
    float | None,
    typer.Option(parser=parser(_share), metavar="SHARE", help="The least change that counts: 5%."),
]
_Budget = Annotated[
    float | None, typer.Option(parser=parser(a_time), metavar="TIME", help="How long to measure, in all: 5m.")
]
_Gate = Annotated[
    bool,
    typer.Option("--fail-on-regression", help="Exit with 1 if a benchmark is slower, or was not compared."),
]
_Python = Annotated[
    str | None,
    typer.Option(parser=parser(_program), metavar="PATH", help="The interpreter for the benchmarks."),
]


@commands.command()
def compare(
    base: Annotated[
        str, typer.Argument(help="A branch, tag or commit. Without HEAD, the merge base with it.")
    ],
    head: Annotated[str | None, typer.Argument(help="Another one. Default: the working tree.")] = None,
    tests: _Tests = "all",
    affected: _Affected = False,
    memory: _Memory = False,
    threshold: _Threshold = None,
    budget: _Budget = None,
    fail_on_regression: _Gate = False,
    python: _Python = None,
    base_python: Annotated[
        str | None,
        typer.Option(
            parser=parser(_program),
            metavar="PATH",
            help="Another for the base. Both are then used with no set-up.",
        ),
    ] = None,
    list_only: Annotated[bool, typer.Option("--list", help="Only list the selected benchmarks.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    markdown: Annotated[
        bool, typer.Option("--markdown", help="Print the text of the bot's comment.")
    ] = False,
    html: Annotated[
        Path | None,
        typer.Option(dir_okay=False, metavar="FILE", help="Also write the report, with its plots."),
    ] = None,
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
    from dgl_bot.tools.compare import run as running
    from dgl_bot.tools.compare.options import Options
    from dgl_bot.tools.compare.progress_bar import display
    from dgl_bot.tools.compare.report import Places
    from dgl_runner.measure.plan import MeasureError

    if (markdown and as_json) or (list_only and (markdown or html)):
        raise typer.BadParameter("--markdown goes with neither --json nor --list, and --html not with --list")
    if html and not os.access(html if html.exists() else html.absolute().parent, os.W_OK):
        raise typer.BadParameter(f"{html} cannot be written", param_hint="--html")
    with failing_on(MeasureError), display(plain) as (say, show):
        root = suites.repository_root()
        python = python or suites.default_python(root, say)
        options = Options(affected, memory, threshold, budget, fail_on_regression, python, base_python)
        pipeline = suites.pipeline_for(root, kind, path, run, imports or [], say)
        work = suites.select_work(pipeline, selection(tests))
        sides = revisions.resolve(root, base, head, say)
        if list_only:
            listed = running.listed(root, sides, work, options, say)
        else:
            found = running.compared(root, sides, work, options, say, show)
    if list_only:
        _list(*listed, as_json)
        return
    found.gated, result = options.gated(pipeline), found.result
    build = found.build()
    if as_json:
        facts = {"base": sides.base, "status": build.status, "reason": build.reason}
        print(json.dumps(facts | result.model_dump(include={"benchmarks"})))
    elif markdown:
        print(found.markdown(Places()), flush=True)
    elif result.benchmarks:
        print(plain(benchmarks.in_terminal(result.benchmarks, status_line(build))), flush=True)
    if html:
        with failing_on():
            html.write_text(found.html(), encoding="utf-8")
    errors = [row.message for row in result.benchmarks if row.verdict in ("failed", "broken", "not_compared")]
    for name in copies.ignored_files_named(root, [result.message, *errors])[:_MOST_HINTS]:
        print(f"git ignores {name}, so neither side has it. Make it in the suite's `setup`.", file=sys.stderr)
    if build.status != "succeeded":
        fail(_WHY_NOT.get(build.reason) or result.message)


def _list(names: list[str], problems: list[str], as_json: bool) -> None:
    print(json.dumps({"benchmarks": [{"name": name} for name in names]}) if as_json else "\n".join(names))
    if problems:
        fail("\n".join(problems))


@commands.command(hidden=True, context_settings={"auto_envvar_prefix": "DGL_ACTION"})
def action(
    tests: _Tests = "all",
    affected: _Affected = False,
    memory: _Memory = False,
    threshold: _Threshold = None,
    budget: _Budget = None,
    fail_on_regression: _Gate = False,
    python: _Python = None,
) -> None:
    """What action.yml runs. Its inputs come as variables, such as DGL_ACTION_TESTS."""
    from dgl_bot.commands.words import selection
    from dgl_bot.tools.action import run
    from dgl_bot.tools.compare.options import Options

    python = python or shutil.which("python") or shutil.which("python3") or sys.executable
    options = Options(affected, memory, threshold, budget, fail_on_regression, python)
    raise typer.Exit(0 if run(selection(tests) or ("all",), options) else 1)
