import pytest

from dgl_bot.reports import benchmarks
from dgl_bot.text import units
from dgl_runner.protocol import BenchmarkResult


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [
        (0.00099996, "seconds", "1 ms"),
        (-0.0025, "seconds", "-2.5 ms"),
        (1234.5, "seconds", "1230 s"),
        (63_900_000, "bytes", "63.9 MB"),
        (0, "bytes", "0 B"),
        (14, "unit", "14"),
        (0.91234, "accuracy", "0.9123 accuracy"),
    ],
)
def test_quantities(value, unit, text):
    assert units.quantity(value, unit) == text


def test_the_worst_comes_first_whichever_way_the_unit_points():
    ratios = {"time": 2.0, "throughput": 0.25, "from zero": None}
    rows = [
        BenchmarkResult(suite="s", name=name, verdict="slower", ratio=ratio) for name, ratio in ratios.items()
    ]
    assert [row.name for row in benchmarks.worst_first(rows)] == ["from zero", "throughput", "time"]
