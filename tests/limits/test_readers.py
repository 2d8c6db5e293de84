"""Each reader, with little memory and time, on input far past its limit or at its worst within it."""

import gzip
import operator
import os
import sys
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from dgl_bot.commands.model import Ci, Invalid
from dgl_bot.git import git
from tests.limits import readers
from tests.limits.capped import MEMORY, Capped

MIB = 2**20
ENDLESS = Path("/dev/zero")


def cases(names, /, **by_id):
    return pytest.mark.parametrize(names, by_id.values(), ids=by_id)


@pytest.fixture(scope="module")
def capped():
    with closing(Capped()) as capped:
        yield capped


@pytest.fixture
def write(tmp_path):
    """A part is a text, or a text and how often it comes. The files are large, so none is left."""

    def write(name, *parts):
        with (tmp_path / name).open("w", encoding="utf-8", newline="") as file:
            for text, times in ((part, 1) if isinstance(part, str) else part for part in parts):
                file.writelines(text * min(MIB, times - done) for done in range(0, times, MIB))
        return tmp_path / name

    yield write
    for path in tmp_path.glob("*.*"):
        if path.is_file():
            path.unlink()


def hollow(path, size):
    path.touch()
    os.truncate(path, size)
    return path


def test_the_caps_hold(capped):
    assert capped(operator.mul, b"x", 2 * MEMORY) == "MemoryError: "
    assert capped(sum, range(sys.maxsize), seconds=1).startswith("Died: ")


@cases(
    ("rest", "expected"),
    characters=(("x", 20 * MIB), Invalid("long_comment")),
    lines=(("\n", 60_000), Invalid("long_comment")),
    commands=(("".join(f"@dgl-bot cancel {n}\n" for n in range(3000)), 1), Invalid("many_commands")),
    quotes=((">", 65_000), Ci()),
    lists=(("- ", 32_000), Ci()),
    references=(("[a]: b (\n", 4990), Ci()),
    tags=(("<a ", 21_000), Ci()),
    ticks=(("` `` ``` ", 7000), Ci()),
    attributions=(("On 1 " + "schrieb " * 30 + "\n", 260), Ci()),
)
def test_a_comment(capped, rest, expected):
    assert capped(readers.parse, "@dgl-bot\n\n" + operator.mul(*rest)) == [expected]


def test_a_command(capped):
    assert capped(readers.parse, "@dgl-bot run cpu " + "[" * 60_000) == [Invalid("long_line")]


@pytest.mark.parametrize("filling", [b"%5B", b"%", b"\\"])
def test_a_strangers_form_is_decoded_for_its_signature(capped, filling):
    assert capped(readers.form_is_signed, filling, (MIB - 8) // len(filling)) is False
    assert "A form is at most 1 MiB" in capped(readers.form_is_signed, filling, 25 * MIB // len(filling))


def test_a_pattern_of_tests(capped):
    names = {"suite": [f"suite.{'a' * 700}{number}" for number in range(2000)]}
    assert capped(readers.matching, "(a+)+(a|aa)+b", names) == set()
    assert capped(readers.matching, "((a{999}){999}){999}", names) == set()
    assert "1,000,000 characters; the limit is 1,000" in capped(readers.matching, "(" * 10**6, names)


def test_a_pattern_of_paths_and_an_outsiders_file_names(capped):
    text = f"stages: [{{name: A, run: x, paths: '{'*a' * 30}b'}}]"
    assert capped(readers.stages_for, text, ["a" * 250] * 1000) == set()
    assert capped(readers.stages_for, text, ["a" * 250 + "b"]) == {"A"}


def aliased(stage, times):
    others = "".join(f", {{<<: *s, name: s{number}}}" for number in range(times - 1))
    return f"stages: [&s {{name: s, run: x, {stage}}}{others}]"


LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 50}]\n" for n in range(15))


@cases(
    ("text", "cause"),
    depth=("a: " + "[" * 200_000, "f:1: values are nested more than 20 deep"),
    values=("a: [" + "x," * 130_000 + "]", "f:1: the file has more than 50,000 keys and values"),
    aliases=(LAUGHS, "once its aliases and variables are expanded, the file has more than 50,000 values"),
    circle=("a: &a {<<: *a}", "the file is nested more than 20 deep"),
    text=(f"a: &a {'x' * 100_000}\nb: [{'*a,' * 2000}]", "the file has more than 4,194,304 characters"),
    stages=(aliased("", 1000), "f:1: stages: there are 1,000 stages; the limit is 200"),
    suites=(
        f"suites: {{{','.join(f'{n}: x' for n in range(2000))}}}",
        "there are 2,000 suites; the limit is 100",
    ),
    variables=(
        f"env: {{{','.join(f'V{n}: x' for n in range(2000))}}}",
        "2,000 variables; the limit is 1,000",
    ),
    env=(f"env: {{A: &a {'x' * 99_999}, B: *a}}", "have 200,000 characters; the limit is 100,000"),
    patterns=(aliased(f"paths: [{'a,' * 200}]", 200), "over the limit of 5,000 patterns and 100,000"),
    pattern=(aliased(f"paths: {'a*' * 2000}", 200), "over the limit of 5,000 patterns and 100,000"),
    args=(f"suites: {{a: {{kind: asv, args: {'x' * 200_000}}}}}", "200,000 characters; the limit is 10,000"),
    time=(f"timeout: 1s{' ' * 100}99d", "f:1: timeout: expected a time with its unit"),
)
def test_a_pipeline(capped, write, text, cause):
    refusal = capped(readers.pipeline, write("f.yml", text))
    assert refusal.startswith("FileError: f:") and cause in refusal


def test_a_pipeline_at_its_limits_is_read(capped, write):
    paths = ",".join(f"src/part{number}/**/*.py" for number in range(25))
    text = aliased(f"paths: [{paths}]", 200) + "\n#"
    assert len(capped(readers.pipeline, write("f.yml", text.ljust(256 * 1024, "x")))) == 200


def test_settings(capped, write):
    references = write("s.yml", "name: ", ("${A}", 60_000))
    assert "more than 4,194,304 characters" in capped(readers.settings, references, {"A": "x" * 100_000})
    unclosed = write("s.yml", "name: ", ("${A:-", 50_000))
    assert "for a dollar sign" in capped(readers.settings, unclosed, {})


def test_a_file_without_an_end(capped):
    assert capped(readers.pipeline, ENDLESS) == "FileError: f: the file is larger than 256 KiB"
    assert capped(readers.settings, ENDLESS, {}) == "FileError: /dev/zero: the file is larger than 256 KiB"
    for read in (readers.take_token, readers.read_token):
        assert capped(read, ENDLESS).endswith("The token file /dev/zero is over the limit of 4096 bytes.")


def test_variables_that_double(capped, tmp_path):
    env = [("A", "x")] + [("A", "${A}${A}")] * 999
    assert "expands to more than 131,072 characters" in capped(readers.variables, tmp_path, env)


ENTITIES = '<!ENTITY a0 "x">' + "".join(f'<!ENTITY a{n + 1} "{f"&a{n};" * 50}">' for n in range(15))


@cases(
    ("parts", "cause"),
    entities=([f"<!DOCTYPE a [{ENTITIES}]><testsuite>&a15;</testsuite>"], "it declares XML entities"),
    external=(['<!DOCTYPE a [<!ENTITY b SYSTEM "/dev/zero">]><a>&b;</a>'], "it declares XML entities"),
    defaults=(
        ['<!DOCTYPE a [<!ATTLIST a name CDATA "', ("x", MIB), '">]><b>', ("<a/>", MIB)],
        "or attributes",
    ),
    depth=([("<a>", 10 * MIB)], "its elements are nested more than 40 deep"),
    tag=(['<testcase name="', ("x", 64 * MIB)], "it has a tag or a comment of over 16 MiB"),
    comment=(["<testsuite><!--", ("x", 64 * MIB)], "it has a tag or a comment of over 16 MiB"),
    names=(["<a>", "".join(f"<a{n}/>" for n in range(20_000))], "more than 10,000 kinds of element"),
)
def test_a_junit_file(capped, write, parts, cause):
    count, _, problems = capped(readers.tests, write("unit.xml", *parts).parent)
    assert count == 0 and problems[0].startswith('The JUnit file "unit.xml" cannot be read: ')
    assert cause in problems[0]


def test_junit_files_that_are_too_large_together(capped, tmp_path):
    hollow(tmp_path / "a.xml", 600 * MIB), hollow(tmp_path / "b.xml", 600 * MIB)
    assert capped(readers.tests, tmp_path) == (0, "", ["The JUnit files are over the limit of 1,024 MiB."])


@pytest.mark.thorough
def test_too_many_elements(capped, write):
    file = write("unit.xml", "<testcase>", ("<a/>", 10 * MIB))
    assert (
        "JUnit files hold more than 2,000,000 elements"
        in capped(readers.tests, file.parent, seconds=90)[2][0]
    )


@pytest.mark.thorough
def test_too_many_tests(capped, write):
    file = write("unit.xml", "<testsuite>", "".join(f'<testcase name="{n}"/>' for n in range(400_000)))
    assert capped(readers.tests, file.parent, memory=2 * MEMORY, seconds=90) == (
        200_000,
        "",
        ["The JUnit files hold more than 200,000 tests."],
    )


def test_a_failure_larger_than_the_memory_keeps_its_end(capped, write):
    parts = ("<testcase><failure>", ("line".rjust(79, "x") + "\n", MIB), "the end</failure></testcase>")
    count, message, problems = capped(readers.tests, write("unit.xml", *parts).parent, memory=64 * MIB)
    assert (count, message[-12:], problems) == (1, "line\nthe end", [])


def test_a_long_name_or_namespace_is_not_paid_for_by_each_test(capped, write):
    long = ("x", 7 * MIB)
    parts = ('<testsuite xmlns="', long, '" name="', long, '">', ("<testcase/>", 5000), "</testsuite>")
    assert capped(readers.tests, write("unit.xml", *parts).parent) == (1, "", [])


def test_when_everything_fails_at_length_every_test_is_still_counted(capped, write):
    failures = (f'<testcase name="{n}"><failure message="{"x" * 3990}"/></testcase>' for n in range(4200))
    file = write("unit.xml", "<testsuite>", *failures, "</testsuite>")
    assert capped(readers.tests, file.parent) == (4200, "x" * 99 + "…", [])


def test_links_that_lead_back(capped, tmp_path):
    for number in range(1000):
        (tmp_path / str(number)).symlink_to(".")
    problem = 'JUnit: "*/*/*/*.xml" reaches one folder through more than 100 links.'
    assert capped(readers.tests, tmp_path, "*/*/*/*.xml") == (0, "", [problem])


def test_artifacts_that_are_too_large(capped, tmp_path):
    hollow(tmp_path / "out", 2**40)
    assert (
        capped(readers.pack, tmp_path) == "PathError: The artifacts are over the limit of 32 GiB, unpacked."
    )
    (tmp_path / "out").unlink()


def header(kind, size):
    entry = tarfile.TarInfo("a")
    entry.type, entry.size = kind, size
    return entry.tobuf(tarfile.GNU_FORMAT)


@cases(
    ("start", "cause"),
    size=(header(tarfile.REGTYPE, 2**40), "The artifacts are over the limit of 32 GiB, unpacked."),
    negative=(header(tarfile.DIRTYPE, -512), "The archive is damaged: "),
    name=(header(tarfile.GNUTYPE_LONGNAME, 2**30), "An entry's header is over the limit of 32 KiB."),
    pax=(header(tarfile.XHDTYPE, 2**30), "An entry's header is over the limit of 32 KiB."),
    chain=(header(tarfile.XHDTYPE, 0) * 5000, "An entry's header is over the limit of 32 KiB."),
)
def test_a_forged_archive(capped, tmp_path, start, cause):
    (tmp_path / "a.tar.gz").write_bytes(gzip.compress(start) + gzip.compress(bytes(MIB)) * 1024)
    assert capped(readers.unpack, tmp_path / "a.tar.gz").startswith(f"PathError: {cause}")


@cases(
    ("parts", "cause"),
    size=([("a 1\n", 10 * MIB)], "it has 41,943,040 bytes; the limit is 33,554,432"),
    lines=([("a 1\r", 7 * MIB)], "it has more than 200,000 lines"),
    words=([("ab ", 10 * MIB)], "line 1 is 'ab ab "),
    values=(["[", ("[],", 10 * MIB)], "it has more than 4,000,000 values"),
    depth=([("[", MIB)], "it is not valid JSON"),
)
def test_the_results_file_of_a_command(capped, write, parts, cause):
    refusal = capped(readers.results, write("results.txt", *parts))
    assert refusal.startswith("NotMeasured: ") and cause in refusal


SAMPLES = '{"outcome":"succeeded","benchmarks":[{"suite":"a","name":"a","verdict":"new","samples":['


@cases(
    ("parts", "expected"),
    errors=([SAMPLES, ("0,", MIB), "0]}]}"], "ValidationError: 1 validation error for Result"),
    nested=(['{"outcome":"failed","x":[', ('{"a":' * 90 + "0" + "}" * 90 + ",", 7700), "0]}"], "failed"),
    long=(['{"outcome":"failed","other":"', (",", 10 * MIB), '"}'], "ValueError: A line of a result"),
)
def test_the_result_that_a_comparison_leaves(capped, write, parts, expected):
    assert capped(readers.result, write("result.json", *parts)).startswith(expected)


@cases(
    ("parts", "cause"),
    large=([(" ", 200_000)], "the file has more than 100,000 characters"),
    larger=([(" ", 20 * MIB)], "the file has more than 100,000 characters"),
    deep=([("[", 50_000)], "this is not JSON"),
)
def test_the_configuration_of_asv(capped, write, tmp_path, parts, cause):
    git(tmp_path, "init", "--quiet")
    write("asv.conf.json", *parts)
    assert capped(readers.asv, tmp_path).startswith(f"InitError: asv.conf.json: {cause}")
