import json
import os
from collections import Counter
from pathlib import Path
from xml.sax.saxutils import escape, quoteattr

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dgl_runner import protocol
from dgl_runner.outputs import junit, junit_xml
from dgl_runner.workspace import paths
from tests.support.prerequisites import public_data

SAMPLES = Path(__file__).resolve().parent / "samples"


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "unit.xml").write_bytes(content.encode() if isinstance(content, str) else content)
        return junit.read(tmp_path, ["unit.xml"])

    return read


@pytest.fixture
def case(read):
    def case(body, attributes=""):
        report = read(f'<testsuite name="s"><testcase name="t" {attributes}>{body}</testcase></testsuite>')
        assert report.problems == []
        return report.cases[0]

    return case


def outcomes(report):
    return {case.name: case.outcome for case in report.cases}


def test_public_files_give_their_counts():
    folder = public_data("junit")
    entries = json.loads((folder / "expected.json").read_text())
    assert {entry["file"] for entry in entries} == {path.name for path in folder.glob("*.xml")}
    for entry in entries:
        report = junit.read(folder, [entry["file"]])
        counts = Counter(case.outcome for case in report.cases)
        found = {
            "tests": len(report.cases),
            "failures": counts["failed"],
            "errors": counts["error"],
            "skipped": counts["skipped"],
            "flaky": sum(case.flaky for case in report.cases),
            "failing": [[c.classname, c.name] for c in report.cases if c.outcome in ("failed", "error")],
        }
        assert (report.problems, found) == ([], {key: entry[key] for key in found}), entry["file"]


def test_a_test_that_fails_and_then_breaks_in_teardown_is_listed_once():
    report = junit.read(SAMPLES, ["pytest.xml"])
    assert [case.outcome for case in report.cases] == ["passed", "failed", "skipped", "error"]
    assert "assert (1 + 1) == 3" in report.cases[3].message
    assert "OSError: could not close" in report.cases[3].message


def test_ctest_explains_a_failure_by_its_output():
    report = junit.read(SAMPLES, ["ctest.xml"])
    assert outcomes(report) == {
        "passes": "passed",
        "fails": "failed",
        "crashes": "failed",
        "disabled": "skipped",
        "skips": "skipped",
    }
    assert report.cases[1].message == "expected 2 rows, found 3"


@pytest.mark.parametrize(
    ("body", "attributes", "outcome", "flaky"),
    [
        ("", 'result="skipped"', "skipped", False),
        ("", 'status="notrun"', "skipped", False),
        ("", 'status="run" result="completed"', "passed", False),
        ("", 'status="FAILED"', "failed", False),
        ("<flakyFailure/>", "", "passed", True),
        ("<flakyError/>", "", "passed", True),
        ("<failure/><rerunFailure/>", "", "failed", False),
        ("<skipped/><failure/><error/>", "", "error", False),
    ],
)
def test_outcomes(case, body, attributes, outcome, flaky):
    found = case(body, attributes)
    assert (found.classname, found.outcome, found.flaky) == ("s", outcome, flaky)


@pytest.mark.parametrize(
    ("time", "seconds"), [("1.5", 1.5), ("1,234.5", 1234.5), ("", None), ("NaN", None), ("-1", None)]
)
def test_times(case, time, seconds):
    assert case("", f'time="{time}"').seconds == seconds


@pytest.mark.parametrize(
    "save",
    [
        lambda text: b"\xef\xbb\xbf" + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: f"\ufeff\r\n\n{text}\n\n".encode(),
        lambda text: text.replace("utf-8", "utf-16").encode("utf-16"),
        lambda text: text.replace("utf-8", "windows-1252").encode("cp1252"),
        lambda text: text.replace("<testsuites ", '<testsuites xmlns="urn:junit" ').encode(),
    ],
)
def test_a_file_reads_the_same_however_it_is_saved(read, save):
    text = (SAMPLES / "pytest.xml").read_text(encoding="utf-8")
    assert read(save(text)) == junit.read(SAMPLES, ["pytest.xml"])


def test_a_file_that_is_not_in_the_encoding_that_it_declares_says_how_to_save_it(read):
    text = (SAMPLES / "pytest.xml").read_text(encoding="utf-8")
    assert "save it as UTF-8" in str(read(text.encode("utf-16")))


def test_a_long_python_traceback_keeps_its_message_and_its_end(case):
    message = case(
        f'<failure message="wrong sum">{"source line&#10;" * 5000}E  assert 1 == 2</failure>'
    ).message
    assert message.startswith("wrong sum\n…\nsource line\n")
    assert message.endswith("E  assert 1 == 2")


def test_a_long_jest_stack_keeps_its_start_without_colours(case):
    stack = "\n    at run (node_modules/jest/run.js:1:1)" * 500
    message = case(f"<failure>Error: expected #x1B[32m2#x1B[39m{stack}</failure>").message
    assert message.startswith("Error: expected 2\n    at run")


def test_an_error_outside_any_test_is_not_lost(read):
    report = read('<testsuite name="Db"><error message="no connection"/></testsuite>')
    assert [(c.name, c.outcome, c.message) for c in report.cases] == [("Db", "error", "no connection")]


def test_long_names_are_clipped_and_stay_apart(read):
    cases = "".join(f'<testcase name="{"x" * 5000}{end}"/>' for end in "ab")
    report = read(f"<testsuite>{cases}</testsuite>")
    assert [len(case.name) for case in report.cases] == [protocol.MAX_NAME_CHARS] * 2


_texts = st.builds(
    lambda piece, times: piece * times,
    st.text("ab \n<&é", max_size=8) | st.just("\n  at f"),
    st.sampled_from([0, 1, 130, 3000]),
)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(st.tuples(_texts, _texts), min_size=1, max_size=6), _texts)
def test_any_failure_fits_the_protocol(tmp_path_factory, failures, name):
    body = "".join(f"<failure message={quoteattr(a)}>{escape(b)}</failure>" for a, b in failures)
    folder = tmp_path_factory.mktemp("fits")
    (folder / "a.xml").write_text(f"<testcase name={quoteattr(name)}>{body}</testcase>", encoding="utf-8")
    report = junit.read(folder, ["a.xml"])
    assert report.problems == []
    assert protocol.CaseResult.model_validate_json(report.cases[0].model_dump_json()).outcome == "failed"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "it is empty"),
        ("PASSED", "it is not well-formed XML (syntax error: line 1, column 0)"),
        ("<coverage/>", "its root is <coverage>, and it holds no <testsuite>"),
        (
            '<!DOCTYPE a [<!ENTITY b "c">]><testsuite/>',
            "it declares XML entities or attributes, which are not allowed",
        ),
    ],
)
def test_an_unreadable_file_is_named_with_its_cause(read, content, cause):
    assert read(content).problems == [f'The JUnit file "unit.xml" cannot be read: {cause}.']


def test_a_file_cut_short_gives_its_cases_and_a_problem(read):
    report = read('<testsuite><testcase name="a"/><testcase na')
    assert (outcomes(report), len(report.problems)) == ({"a": "passed"}, 1)


def test_a_pipe_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "unit.xml")
    assert "not a regular file" in junit.read(tmp_path, ["*.xml"]).problems[0]


def test_limits(read, monkeypatch):
    monkeypatch.setattr(protocol, "MAX_TESTS", 2)
    report = read('<testsuite><testcase name="a"/><testcase name="b"/><testcase name="c"/></testsuite>')
    assert (len(report.cases), report.problems) == (2, ["The JUnit files hold more than 2 tests."])
    monkeypatch.setattr(junit, "MAX_BYTES", 2**20)
    assert read(b" " * 2**21).problems == ["The JUnit files are over the limit of 1 MiB."]


@pytest.mark.parametrize(
    ("module", "limit", "kept", "problem"),
    [
        (junit, "MAX_FILES", 0, "There are more than 2 JUnit files."),
        (junit, "MAX_NAMES_CHARS", 2, "The names of the tests have more than 2 characters in all."),
        (junit_xml, "MAX_ELEMENTS", 2, "the stage's JUnit files hold more than 2 elements."),
        (paths, "MAX_MATCHES", 0, '"*.xml" matches more than 2 files and folders.'),
    ],
)
def test_limits_count_across_files(tmp_path, monkeypatch, module, limit, kept, problem):
    for name in "abc":
        (tmp_path / f"{name}.xml").write_text(f'<testcase name="{name}"/>')
    monkeypatch.setattr(module, limit, 2)
    report = junit.read(tmp_path, ["*.xml"])
    assert len(report.cases) == kept and report.problems[0].endswith(problem)


def test_a_link_to_itself_is_no_file(tmp_path):
    (tmp_path / "unit.xml").symlink_to("unit.xml")
    assert "not a regular file" in junit.read(tmp_path, ["unit.xml"]).problems[0]


@pytest.mark.parametrize("patterns", [["**/*.xml"], ["out"], ["./out/", "out/a[1].xml"], ["out/**"]])
def test_patterns(tmp_path, patterns):
    (tmp_path / "out/deep").mkdir(parents=True)
    (tmp_path / "out/loop").symlink_to(".")
    (tmp_path / "out/a[1].xml").write_text('<testsuite><testcase name="a"/></testsuite>')
    (tmp_path / "out/deep/b.xml").write_text('<testsuite><testcase name="b"/></testsuite>')
    report = junit.read(tmp_path, patterns)
    assert (report.problems, outcomes(report)) == ([], {"a": "passed", "b": "passed"})


@pytest.mark.parametrize("pattern", ["../outside/a.xml", "link/a.xml", "link", "*/a.xml", "{outside}/a.xml"])
def test_no_pattern_leads_out_of_the_workspace(tmp_path, pattern):
    workspace, outside = tmp_path / "workspace", tmp_path / "outside"
    workspace.mkdir()
    outside.mkdir()
    (outside / "a.xml").write_text('<testsuite><testcase name="secret"/></testsuite>')
    (workspace / "link").symlink_to(outside)
    report = junit.read(workspace, [pattern.format(outside=outside)])
    assert report.cases == []
    assert "workspace" in report.problems[0]
