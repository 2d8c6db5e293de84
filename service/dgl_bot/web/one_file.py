"""The comparison page as one file, which needs no service and no network."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from markupsafe import Markup

from dgl_bot.reports.benchmarks import worst_first
from dgl_bot.store.models import BenchmarkRecord, Build
from dgl_bot.web.comparison import Comparison, samples_plot
from dgl_bot.web.rendering import templates

MAX_PLOTTED = 200


class _Anchors:
    """Stands in for `View`: every link stays within the file."""

    def __init__(self, plotted: Sequence[BenchmarkRecord]) -> None:
        self._parts = {f"/comparison/{row.id}": f"#benchmark-{row.id}" for row in plotted}

    def build_url(self, build: Build, part: str = "", /, **query: object) -> str:
        return self._parts.get(part, "#results")


def comparison_page(build: Build, rows: Sequence[BenchmarkRecord], notes: Sequence[str]) -> str:
    ordered = worst_first(rows)
    plotted = [row for row in ordered if row.verdict != "unreached"][:MAX_PLOTTED]
    sheets = (path for path in (Path(__file__).parent / "static").glob("*.css") if path.stem != "log")
    style = "\n".join(path.read_text("utf-8") for path in sorted(sheets, key=_order))
    return templates.get_template("one_file.html").render(
        view=_Anchors(plotted),
        build=build,
        comparison=Comparison(ordered, Counter(row.verdict for row in ordered)),
        plotted=[(row, samples_plot(row.samples)) for row in plotted],
        notes=notes,
        style=Markup(style),
    )


def _order(sheet: Path) -> tuple[bool, bool, str]:
    """As in the layout, where later ones override earlier ones."""
    return sheet.stem != "base", sheet.stem != "parts", sheet.stem
