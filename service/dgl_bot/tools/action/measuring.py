"""The action in the workflow that measures."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from dgl_bot.config.pipeline import Pipeline
from dgl_bot.config.reader import FileError
from dgl_bot.forges.protocol import ForgeError
from dgl_bot.forges.table import files_address
from dgl_bot.reports import benchmarks, profiles
from dgl_bot.reports.statuses import status_line
from dgl_bot.text import units
from dgl_bot.tools.action import base, output
from dgl_bot.tools.action.for_forks import FILE_NAME
from dgl_bot.tools.action.forge import Forge
from dgl_bot.tools.action.workflow import ActionError, Workflow
from dgl_bot.tools.compare import run as running
from dgl_bot.tools.compare import suites
from dgl_bot.tools.compare.options import Options
from dgl_bot.tools.compare.report import Comparison, Places
from dgl_bot.tools.compare.revisions import Revisions
from dgl_runner.measure.plan import MeasureError
from dgl_runner.protocol import BenchmarkResult, Result
from dgl_runner.text import clip


def run(workflow: Workflow, items: Sequence[str], options: Options) -> bool:
    try:
        root = suites.repository_root()
    except MeasureError:
        raise ActionError("There is no checkout here. Add `actions/checkout` before this step.") from None
    sides, own_commit = base.find(root, workflow)
    found = _compared(root, sides, items, options)
    found.sha, found.number, found.runner = own_commit, workflow.run_number, clip(workflow.job, 200)
    build, artifact = found.build(), workflow.artifact(*items)
    folder = workflow.temp / artifact
    folder.mkdir(exist_ok=True)
    (folder / "report.html").write_text(found.html(), encoding="utf-8")
    without_samples = {"result": {"benchmarks": {"__all__": {"samples"}}}}
    (folder / FILE_NAME).write_text(found.model_dump_json(exclude=without_samples), encoding="utf-8")
    output.set_outputs(
        {"status": build.status, "slower": build.slower_count, "folder": folder, "artifact": artifact}
    )
    page = workflow.page_of(workflow.run_id)
    text = found.markdown(Places(page, page), files_address("github", workflow.home, own_commit))
    output.summarise(text)
    if rows := found.result.benchmarks:
        output.say(benchmarks.in_terminal(rows, status_line(build)))
    _annotate(found)
    if pull := workflow.event.get("pull_request"):
        _comment(workflow, pull["number"], pull["head"]["sha"], artifact, text)
    if build.status != "succeeded":
        output.annotate("error", f"{status_line(build)} {found.result.message}".strip())
    return build.status == "succeeded"


def _compared(root: Path, sides: Revisions, items: Sequence[str], options: Options) -> Comparison:
    """Whatever goes wrong is a result too, or the comment would go on showing that of an earlier push."""
    try:
        pipeline = suites.pipeline_for(root, None, None, None, [], output.say)
        left_out = list(_unfit(pipeline)) if tuple(items) == ("all",) else []
        work = suites.select_work(
            pipeline, [name for name in pipeline.suites if name not in left_out] if left_out else items
        )
        found = running.compared(root, sides, work, options, output.say)
    except (MeasureError, FileError) as error:
        return running.described(root, sides, Result(outcome="error", message=clip(str(error), 4000)))
    found.gated, found.left_out = options.gated(pipeline), left_out
    return found


def _unfit(pipeline: Pipeline) -> Iterator[str]:
    """The suites that need hardware which this machine lacks."""
    hardware = running.hardware()
    lacking = {"gpu": not hardware.gpus, "win64": not hardware.os.startswith("Windows")}
    return (name for name, suite in pipeline.suites.items() if any(map(lacking.get, suite.runs_on)))


def _annotate(found: Comparison) -> None:
    """One for each function at fault, or else for the benchmark."""
    by_place: dict[object, list[BenchmarkResult]] = {}
    for row in benchmarks.worst_first([row for row in found.result.benchmarks if row.verdict == "slower"]):
        cause = next((each for each in profiles.functions(row)[:1] if each.own), None)
        by_place.setdefault((cause.file, cause.line, cause.function) if cause else row.name, []).append(row)
    # One is left for the line that says why the step fails.
    for place, rows in list(by_place.items())[: output.MAX_ANNOTATIONS - 1]:
        slower = units.listed((f"{row.name} ({units.change(row) or 'slower'})" for row in rows), 10)
        is_gated = any(row.suite in found.gated for row in rows)
        where = dict(zip(("file", "line"), place, strict=False)) if isinstance(place, tuple) else {}
        title = f"Slowdown in {place[2]}" if isinstance(place, tuple) else "Slowdown"
        output.annotate("error" if is_gated else "warning", f"Slower: {slower}.", **where, title=title)


def _comment(workflow: Workflow, number: int, head: str, artifact: str, text: str) -> None:
    """The summary has the result already, so no trouble here fails the step."""
    try:
        with closing(Forge(workflow)) as forge:
            pull = forge.pull(number)
            if pull.fork_owner is not None:
                output.say("A fork's run may not comment. The second workflow of `init --actions` does that.")
            elif pull.head_sha != head:
                output.say("The pull request has moved on, so the comment is left to the newer run.")
            else:
                forge.keep_comment(number, workflow.name, artifact, text)
    except (ForgeError, ActionError) as error:
        output.annotate("warning", f"There is no comment. Does the job have `pull-requests: write`? {error}")
