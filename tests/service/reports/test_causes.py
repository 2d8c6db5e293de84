"""The wording of a slowdown's causes, and its flame graph."""

import pytest

from dgl_bot.reports import profiles
from dgl_bot.web import flame
from dgl_runner.protocol import BenchmarkResult, FlameFrame, FunctionTime

CAUSE = FunctionTime(
    function="merge",
    file="lib/my (a).py",
    line=7,
    last_line=20,
    own=True,
    changed=True,
    base=0.001,
    head=0.009,
    share=0.8,
    path=["time_sort", "sort", "merge"],
    below=["list.insert"],
    base_calls=1,
    head_calls=1,
)


def cause(**fields):
    return CAUSE.model_copy(update=fields)


def row(name, *causes):
    return BenchmarkResult(suite="s", name=name, verdict="slower", profile=causes)


def test_slowdowns_with_one_cause_are_told_once_and_the_shares_add_up():
    sized = cause(function="split", changed=False, uses="SIZE", share=0.15, head=0.0025, head_calls=None)
    rows = [row("s.a", CAUSE, sized), row("s.none"), row("s.b", cause(share=1))]
    link = "[`lib/my (a).py:7`](https://forge.test/o/r/blob/abc/lib/my%20%28a%29.py#L7-L20)"
    (linked,) = profiles.in_comment(rows, "https://forge.test/o/r/blob/abc")
    assert linked == (
        "Why `s.a` is slower:\n\n"
        f"- `merge` ({link}, changed): 80% of the slowdown, +8 ms. Each call costs more: 9 times as much.\n"
        "  - Path: `time_sort` → `sort` → `merge`\n"
        "  - Mostly in: `list.insert`\n"
        f"- `split` ({link}, uses `SIZE`, which changed): 15% of the slowdown, +1.5 ms.\n"
        "- Elsewhere: 5%.\n\n"
        "The same function slows `s.b`."
    )
    assert list(profiles.in_comment(rows)) == [linked.replace(link, "`lib/my (a).py:7`")]
    assert list(profiles.in_terminal(rows))[::3] == [
        "\nWhy s.a is slower:",
        "    Mostly in: list.insert",
        "  The same function slows s.b.",
    ]


def test_no_link_leads_out_of_the_commit():
    (text,) = profiles.in_comment([row("s.a", cause(file="../../../x"))], "https://forge.test/o/r/blob/abc")
    assert "forge.test" not in text


@pytest.mark.parametrize(
    ("calls", "expected"),
    [
        ((1, 9), "It is called more often: 9 times, from once."),
        (
            (1000, 3000),
            "It is called more often: 3,000 times, from 1,000 times. "
            "Each call also costs more: 3 times as much.",
        ),
        ((0, 2), "It is called 2 times, and was not before."),
        ((None, None), ""),
    ],
)
def test_more_calls_or_dearer_ones(calls, expected):
    assert profiles.manner(cause(base_calls=calls[0], head_calls=calls[1])) == expected


def drawn(*frames):
    given = [FlameFrame(function="f", depth=depth, base=base, head=head) for depth, base, head in frames]
    return [(box.left, box.width, box.top, box.tone) for box in flame.boxes(given)]


def test_each_box_lies_below_its_caller_and_beside_the_one_before():
    assert drawn((0, 9, 10), (1, 1, 6), (2, 0, 5), (1, 8, 3), (2, 2, 2)) == [
        (0, 100, 0, "more1"),
        (0, 60, 20, "more3"),
        (0, 50, 40, "more3"),
        (60, 30, 20, "less3"),
        (60, 20, 40, "same"),
    ]


def test_figures_that_do_not_fit_stay_within_the_graph():
    assert drawn((0, 0, 0), (1, 1, 1)) == []
    assert [box[:3] for box in drawn((0, 1, 1), (5, 1, 1), (1, 1, 9), (1, 1, 1))] == [
        (0, 100, 0),
        (0, 100, 20),
    ]
