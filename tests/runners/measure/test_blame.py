"""Joining two sides' profiles with the diff, on profiles that are written down here."""

import random
import re
from types import SimpleNamespace

import pytest

from dgl_runner.measure.causes import blame, call_tree
from dgl_runner.measure.causes.changes import Changes
from dgl_runner.measure.causes.outline import outline
from dgl_runner.measure.reach.diff import Diff

SOURCE = """
import functools
SIZE = <<8|9>>
DOUBLE = 2 * SIZE
def bench(): pass
def plain(): pass
def other(): pass
def outer(): <<pass|return 1>>
def inner(): <<pass|return 1>>
def commented():
    <<"Old."|"New.">>
    pass<<|  # why>>
def sized(): return DOUBLE
<<@functools.cache|>>
def cached(): pass
<<|def added(): pass>>
def keyed():
    return sorted([], key=lambda x: <<x|-x>>)
"""
C = "int same(void) { return 1; }\nint pack(void)\n{\n  return <<1|2>>;\n}\n"


@pytest.fixture
def explain(tmp_path):
    """A profile has, for each path of calls, its own seconds, or those and its number of calls."""
    texts, sides = {}, ("base", "head")
    for index, side in enumerate(sides, 1):
        (tmp_path / side / "src/lib").mkdir(parents=True)
        (tmp_path / side / "env/site-packages/lib").mkdir(parents=True)
        texts[side] = re.sub(r"<<(.*?)\|(.*?)>>", rf"\{index}", SOURCE)
        (tmp_path / side / "src/lib/a.py").write_text(texts[side])
        (tmp_path / side / "src/lib/b.c").write_text(re.sub(r"<<(.*?)\|(.*?)>>", rf"\{index}", C))
    diff = Diff(tmp_path / "base", tmp_path / "head")
    files = {side: tmp_path / side / "env/site-packages/lib/a.py" for side in sides}
    for side, file in files.items():
        file.write_text(texts[side])
    changes = Changes(diff, {side: SimpleNamespace(checkout=tmp_path / side) for side in sides})

    def frame(side, name):
        sign = "key=lambda" if name == "<lambda>" else f"def {name}("
        line = next((n for n, text in enumerate(texts[side].split("\n"), 1) if sign in text), None)
        return [name, str(files[side]), line, False] if line else [name, "", 0, name == "sorted"]

    def report(side, profile, chance, noise, speed):
        frames, nodes, places = [["", "", 0, False]], [[0, 0, 0.0, 0.0, 0.0]], {"": 0}
        for path, figures in profile.items():
            seconds, calls = figures if isinstance(figures, tuple) else (figures, 1)
            above, _, name = path.rpartition(" ")
            places[path] = len(nodes)
            nodes.append([places[above], len(frames), speed * seconds * chance.gauss(1, noise), calls, calls])
            frames.append(frame(side, name))
        return {"frames": frames, "nodes": nodes}

    def run(base, head, ratio=2.0, seconds=10.0, noise=0.01, seed=1, samples=None):
        chance = random.Random(seed)
        traced = [
            {
                side: [report(side, own, chance, noise, speed)]
                for side, own in zip(sides, (base, base | head), strict=True)
            }
            for speed in (0.7, 1.3, 1)
        ]
        sampled = [
            {
                side: [{"samples": [[str(files[side]), "bench", stack, n] for stack, n in own]}]
                for side, own in zip(sides, samples, strict=True)
            }
            for _ in (traced if samples else ())
        ]
        return blame.explain(call_tree.merge(traced, sampled, changes), blame.Slowdown(ratio, seconds))

    return run


def shares(found):
    return [(cause.function, round(cause.share, 1)) for cause in found.causes]


def test_unchanged_helpers_are_charged_to_the_changed_function_that_calls_them(explain):
    head = {"bench outer plain": (4, 50), "bench outer plain sorted": (26, 50)}
    found = explain({"bench": 9, "bench outer": 1}, head)
    (cause,) = found.causes
    assert (cause.function, cause.file, cause.line, cause.changed) == ("outer", "src/lib/a.py", 8, True)
    assert (cause.path, cause.below) == (["bench", "outer"], ["plain", "sorted"])
    # The profiler saw four times the time, where twice was measured.
    assert (cause.base, cause.head) == (pytest.approx(1, rel=0.05), pytest.approx(11, rel=0.05))
    assert [(frame.function, frame.depth, round(frame.base), round(frame.head)) for frame in found.flame] == [
        ("", 0, 10, 20),
        ("bench", 1, 10, 20),
        ("outer", 2, 1, 11),
        ("plain", 3, 0, 10),
        ("sorted", 4, 0, 9),
    ]


@pytest.mark.parametrize(
    ("base", "head", "expected"),
    [
        ({"outer": 1, "outer inner": 1}, {"outer inner": 9}, [("inner", 1)]),
        ({"outer": 1, "outer inner": 1}, {"outer inner": (9, 9)}, [("outer", 1)]),
        ({"outer": 1}, {"outer inner": 9}, [("outer", 1)]),
        ({"inner": 5, "inner outer": 1}, {"inner outer inner": 9}, [("outer", 1)]),
        ({"outer": 1}, {"outer cached": 9}, [("cached", 1)]),
        ({"outer": 50, "inner": 1}, {"outer": 0, "outer added": 50, "inner": 31}, [("inner", 1)]),
        ({"outer": 1, "outer sized": 1}, {"outer sized": 9}, [("sized", 1)]),
        ({"outer": 1, "outer commented": 1}, {"outer commented": 9}, [("outer", 1)]),
        ({"plain": 1, "inner": 1}, {"plain": 8, "inner": 4}, [("inner", 0.3), ("plain", 0.7)]),
        ({"plain": 1, "inner": 1}, {"plain": 9}, [("plain", 1), ("inner", 0)]),
        (
            {"keyed": 1, "keyed sorted": 1, "keyed sorted <lambda>": 1},
            {"keyed sorted <lambda>": 9},
            [("keyed", 1)],
        ),
        ({"(thread)": 0, "(thread) numpy.sort": 1}, {"(thread) numpy.sort": 9}, [("numpy.sort", 1)]),
    ],
    ids=[
        "each call is dearer",
        "it is called more often",
        "it was not called",
        "it was called only from elsewhere",
        "its cache is gone",
        "code has only moved",
        "a constant",
        "comments are no change",
        "a changed function leads",
        "a changed function only ran",
        "a lambda",
        "a library alone",
    ],
)
def test_who_is_blamed(explain, base, head, expected):
    assert shares(explain(base, head)) == expected


def test_shares_add_up_to_the_measured_slowdown(explain):
    found = explain({"inner": 10, "outer": 10}, {"inner": 40, "outer": 20}, ratio=1.5, seconds=2)
    assert shares(found) == [("inner", 0.7), ("outer", 0.3)] or shares(found) == [
        ("inner", 0.8),
        ("outer", 0.2),
    ]
    assert sum(cause.head - cause.base for cause in found.causes) == pytest.approx(1)


def test_the_profiler_s_own_cost_is_taken_off_many_small_calls(explain):
    # Each function has grown by a second. The profiler adds 0.2 µs to each call.
    base = {"inner": 1, "outer": (3, 10**7)}
    found = explain(base, {"inner": 2, "outer": (6, 2 * 10**7)}, seconds=2)
    assert [cause.share for cause in found.causes] == pytest.approx([0.5, 0.5], abs=0.1)


def test_a_loop_that_replaces_calls_is_found_although_the_profile_is_no_longer(explain):
    found = explain({"outer": 1, "outer plain": (3, 10**7)}, {"outer": 4, "outer plain": (0, 0)}, seconds=2)
    assert shares(found) == [("outer", 1)]


def test_a_function_that_reads_a_changed_constant_names_it(explain):
    (cause,) = explain({"sized": 5}, {"sized": 15}).causes
    assert (cause.changed, cause.uses) == (False, "SIZE")


def test_a_small_part_is_found_below_much_unchanged_time(explain):
    base = {"outer": 1, "outer plain": 100}
    found = [explain(base, {"outer sorted": 4}, 1.04, 100, noise=0.03, seed=seed) for seed in range(20)]
    assert sum([cause.function for cause in each.causes] == ["outer"] for each in found) >= 19


def test_noise_is_seldom_given_a_cause(explain):
    base = {"bench": 2, "bench outer": 2, "bench inner": 2, "bench plain": 2, "bench other": 2}
    assert sum(bool(explain(base, {}, 1.2, noise=0.05, seed=seed).causes) for seed in range(100)) <= 5


def test_samples_divide_a_function_s_time_among_compiled_functions(explain):
    same, pack = (
        [["same", "src/lib/b.c", 1]],
        [["ns::pack<int>(int) const", "/lib/b.so", 0], ["memcpy", "libc.so", 0]],
    )
    samples = [(same, 50), (pack, 50)], [(same, 25), (pack, 75)]
    (cause,) = explain({"bench": 0, "bench lib.run": 10}, {"bench lib.run": 20}, samples=samples).causes
    assert (cause.function, cause.file, cause.line, cause.last_line) == ("ns::pack", "src/lib/b.c", 2, 5)
    assert (cause.changed, cause.below, cause.head_calls) == (True, ["memcpy"], None)


@pytest.mark.parametrize(
    ("suffix", "text", "expected"),
    [
        (".h", "int a(int);\nstatic int\nb(int x)\n{\n if (x) { return '}'; }\n}\nint N = 1;", {"b": (3, 6)}),
        (
            ".cpp",
            "namespace n {\nclass C {\n  int a() const { return 1; }\n};\nvoid C::b() {\n}\n}",
            {"a": (3, 3), "b": (5, 6)},
        ),
        (".cu", "__global__ void a(float* x) {\n}\n", {"a": (1, 2)}),
        (".rs", "impl A {\n  pub(crate) fn a<'b>(x: &'b [u8; 4]) {\n    if x {}\n  }\n}", {"a": (2, 4)}),
        (".pyx", "cdef int a(int x):\n    return x\n\ndef b():\n    pass\n", {"a": (1, 2), "b": (4, 5)}),
        (
            ".c",
            "#define A \\\n b(1)\nAPI(int) __attribute__((cold)) a(void) { /* } */\n}\nint T[] = {1};",
            {"a": (3, 4)},
        ),
        (".cc", "template <class T>\nstd::pair<T, T> a(int y = f({2})) noexcept {\n}", {"a": (2, 3)}),
        (".f90", "pure function a(x)\nend function a\n! note\nsubroutine b\nend", {"a": (1, 2), "b": (4, 5)}),
    ],
)
def test_the_functions_of_other_languages(suffix, text, expected):
    assert {name: (span.line, span.last_line) for name, (span,) in outline(suffix, text).items()} == expected
