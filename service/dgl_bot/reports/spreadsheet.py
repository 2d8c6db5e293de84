"""A comparison as CSV."""

import csv
import io
from collections.abc import Iterable

from dgl_bot.store.models import BenchmarkRecord

_COLUMNS = (
    *("suite", "name", "verdict", "base", "head", "unit", "ratio", "low", "high"),
    *("higher_is_better", "results_changed", "message"),
)
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def _cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula. An apostrophe before it keeps it text."""
    if isinstance(value, str) and (
        value.lstrip().startswith(_FORMULA_STARTS) or value.startswith(("\t", "\r"))
    ):
        return f"'{value}"
    return value


def benchmarks_csv(rows: Iterable[tuple[str, BenchmarkRecord]]) -> bytes:
    """Each row comes with its stage. Without the BOM, Excel would not read UTF-8."""
    text = io.StringIO()
    # Quoting all text keeps a cell whole where the spreadsheet splits at semicolons.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow((*_COLUMNS, "stage", "chosen"))
    writer.writerows(
        [_cell(value) for value in (*(getattr(row, c) for c in _COLUMNS), stage, row.chosen)]
        for stage, row in rows
    )
    return text.getvalue().encode("utf-8-sig")
