import pytest

from dgl_bot.reports import benchmarks
from dgl_bot.text import units
from dgl_runner.protocol import BenchmarkResult


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [
        (0.00099996, "seconds", "1 ms"),
        (-0.0025, "seconds", "-2.5 ms"),
        (1234.5, "seconds", "1,230 s"),
        (63_900_000, "bytes", "63.9 MB"),
        (0, "bytes", "0 B"),
        (14, "unit", "14"),
        (0.91234, "accuracy", "0.9123 accuracy"),
        (45_000, "items", "45,000 items"),
        (-123_456.7, "unit", "-123,457"),
        (999_999.9, "unit", "1M"),
        (4.5678e9, "ops", "4.568G ops"),
        (2e6, "seconds", "2M s"),
        (1.7e308, "unit", "1.7e+308"),
        (-0.0, "unit", "0"),
    ],
)
def test_quantities(value, unit, text):
    assert units.quantity(value, unit) == text


@pytest.mark.parametrize(
    ("base", "head", "ratios", "change", "interval"),
    [
        (100, 99.99, (0.9999, 0.99, 1.01), "+0.0%", "-1.0% to +1.0%"),
        (-5, 5, (-1, -1.2, -0.8), "+10 dB", "+9 dB to +11 dB"),
        (5, -5, (-1, -1.2, -0.8), "-10 dB", "-11 dB to -9 dB"),
        (-10, -5, (0.5, 0.4, 0.6), "+50.0%", "+40.0% to +60.0%"),
        (0, 7, (), "+7 dB", ""),
        (7, 0, (0, 0, 0), "-100.0%", "-100.0% to -100.0%"),
        (1, 501, (), "+50,000%", ""),
        (None, 7, (), "", ""),
    ],
)
def test_a_rise_has_a_plus_whatever_the_base(base, head, ratios, change, interval):
    figures = units.Figures(base, head, "dB", *ratios)
    assert (units.change(figures), units.interval(figures)) == (change, interval)


def test_a_unit_stays_text_in_every_column_of_a_comment():
    row = BenchmarkResult(suite="s", name="s.a", verdict="slower", base=0, head=7, unit="*x*")
    assert benchmarks.table([row]).endswith(r"| **slower** | +7 \*x\* | `s.a` | 0 \*x\* | 7 \*x\* |  |")


def test_the_worst_comes_first_whichever_way_the_unit_points():
    ratios = {"time": 2.0, "throughput": 0.25, "from zero": None}
    rows = [
        BenchmarkResult(suite="s", name=name, verdict="slower", ratio=ratio) for name, ratio in ratios.items()
    ]
    assert [row.name for row in benchmarks.worst_first(rows)] == ["from zero", "throughput", "time"]
