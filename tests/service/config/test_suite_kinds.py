"""The keys of `asv` and `command` suites, from the pipeline file to the runner."""

import pytest

from dgl_bot.config.pipeline import read_pipeline
from dgl_bot.config.reader import FileError
from dgl_runner.protocol import BenchmarkWork


def as_the_runner_gets_it(keys):
    work = read_pipeline(f"suites: {{s: {{{keys}}}}}".encode()).benchmark_work(["s"], ["s"], [], {})
    [suite] = BenchmarkWork.model_validate_json(work.model_dump_json()).suites
    return suite


def test_a_command_needs_only_run():
    suite = as_the_runner_gets_it("kind: Command, run: ./bench")
    assert (suite.kind, suite.run, suite.path, suite.higher_is_better) == ("command", ["./bench"], "", [])


@pytest.mark.parametrize(
    ("text", "expected"),
    [("true", True), ("False", False), ("acc", ["acc"]), ("[acc, '!loss']", ["acc", "!loss"])],
)
def test_higher_is_better(text, expected):
    assert as_the_runner_gets_it(f"kind: asv, path: p, higher_is_better: {text}").higher_is_better == expected


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("kind: asv", "s.path: a suite of kind `asv` needs this key"),
        ("kind: command, path: p", "s.run: a suite of kind `command` needs this key"),
        ("kind: asv, path: p, run: x", "s.run: a suite of kind `asv` does not take"),
        ("kind: asv, path: p, args: -x", "s.args: a suite of kind `asv` does not take"),
        ("kind: command, run: x, junit: j", "s.junit: a suite of kind `command` does not take"),
        ("kind: pytest-benchmark, path: p, higher_is_better: true", "s.higher_is_better: a suite of kind"),
        ("kind: asv, path: p, higher_is_better: {a: b}", "expected true, false, or a list"),
        ("kind: asv, path: p, higher_is_better: ['!']", "expected true, false, or a list"),
    ],
)
def test_a_key_that_does_not_fit_is_named(keys, message):
    with pytest.raises(FileError, match=message):
        as_the_runner_gets_it(keys)
