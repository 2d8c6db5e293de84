"""Lists, patterns and variables as people type them: understood, or refused with the right spelling."""

import subprocess

import pytest

from dgl_bot.config.check import check
from dgl_bot.config.path_filter import is_touched
from dgl_bot.config.pipeline import read_pipeline
from dgl_bot.config.reader import FileError
from dgl_bot.config.settings import read_settings
from dgl_runner.references import expand


def stage(keys):
    lines = "".join(f"    {line}\n" for line in keys.splitlines())
    return read_pipeline(f"stages:\n  - name: S\n    run: x\n{lines}".encode()).stages[0]


@pytest.fixture
def settings(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "the-real-one")

    def read(text):
        (tmp_path / "s.yml").write_text(text)
        return read_settings(tmp_path / "s.yml")

    return read


@pytest.mark.parametrize(
    "paths",
    [
        "src/, tests/",
        "tests/,src/",
        "|\n  tests/\n  src/",
        "|\n  # code\n  - 'src/'\n\n  - tests/",
        "['tests/, src/']",
        "src/**.py",
        "src/**/*.{py,cc}",
        "'{src,tests}/'",
        "./src",
        "src\\**\\*.py",
        '|\n  "tests/",\n  src/  # code',
        "src\\sub",
        "${WORKSPACE}/src",
    ],
)
def test_paths_take_a_nested_file_however_they_are_written(paths):
    patterns = stage(f"paths: {paths}").paths
    assert [is_touched(patterns, [file], []) for file in ("src/sub/c.py", "docs/c.py")] == [True, False]


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        ("third/lib/", True),
        ("third/lib", True),
        ("lib", True),
        ("third/lib/src/*.c", True),
        ("third/**/*.c", True),
        ("'*.c'", True),
        ("third/other/", False),
        ("[third/, '!third/lib/']", False),
    ],
)
def test_a_submodule_that_moved_changes_all_below_it(paths, expected):
    assert is_touched(stage(f"paths: {paths}").paths, ["third/lib"], ["third/lib"]) is expected


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("artifacts: a, b", ["a", "b"]),
        ("artifacts: |\n  a\n  b c", ["a", "b c"]),
        ("artifacts: ${WORKSPACE}/dist", ["./dist"]),
        ("artifacts: [o, '!o/*.pyc']", ["o", "!o/*.pyc"]),
        ("junit: out/{a,b}.xml", ["out/a.xml", "out/b.xml"]),
        ("cache: ./build/, .tox", ["build", ".tox"]),
        ("runs_on: GPU big", ["gpu", "big"]),
        ("secrets: A, B", ["A", "B"]),
        ("when: Tag, schedule", ["tag", "schedule"]),
        ("env: {PATH: '$HOME/bin:$PATH'}", {"PATH": "${HOME}/bin:${PATH}"}),
        ("env: {A: '${X:-fallback}', B: $$}", {"A": "${X:-fallback}", "B": "$$"}),
        ("env: {AWK: '{print $1}', PASSWORD: pa$sword}", {"AWK": "{print $1}", "PASSWORD": "pa$sword"}),
        ("env: {BACKENDS: 'pytorch,mxnet', EMPTY: }", {"BACKENDS": "pytorch,mxnet", "EMPTY": ""}),
        ("shell: bash -l {0}", "bash -l"),
        ("venv: 3.10", "3.10"),
    ],
)
def test_a_form_with_one_meaning_is_understood(keys, expected):
    assert getattr(stage(keys), keys.partition(":")[0]) == expected


@pytest.mark.parametrize(
    ("keys", "advice"),
    [
        ("paths: src/ tests/", "write ['src/', 'tests/']"),
        ("paths: src tests", "write ['src', 'tests']"),
        ("paths: \"'src/', 'tests/'\"", "still has its quotes"),
        ("paths: ['']", "a pattern is empty"),
        ("paths: src/.*", "looks like a regular expression"),
        ("paths: ^src/.*$", "looks like a regular expression"),
        ("paths: !docs/", "quotes"),
        ("env: {BACKENDS: pytorch,mxnet}", "put quotes around one that holds a comma"),
        ("env: {A: '${{ github.workspace }}/x'}", "write `${WORKSPACE}`"),
        ("env: {A: '${{ secrets.TOKEN }}'}", "write `${TOKEN}`, and name it in `secrets`"),
        ("env: {A: $CUDA_HOME/bin}", "write `${NAME}`"),
        ("env: {A: $(git describe)}", "add `NAME=$(command)` to the file $DGL_ENV"),
        ("image: python:${{ matrix.python }}", "write `${MATRIX_PYTHON}`"),
        ("cache: ~/.cache/x", "${DGL_CACHE_DIR}/hf"),
        ("cache: ${HF_HOME}/hub", "${DGL_CACHE_DIR}/hf"),
        ("artifacts: '!*.pyc'", "an earlier pattern"),
        ("shell: bash {0} -x", "the script is passed last"),
        ("venv: 3.12.1", "two numbers"),
        ("when: nightly", "schedule"),
        ("matrix: {python: [[a]]}", "plain values"),
        ("matrix: {a: [1], exclude: [{a: 2}]}", "no cell that is left has 2"),
        ("image: x:${MATRIX_PYTON}\nmatrix: {python: [a]}", "did you mean `MATRIX_PYTHON`?"),
        (f"matrix: {{a: {list(range(11))}, b: {list(range(10))}}}", "110 cells or more; the limit is 100"),
    ],
)
def test_any_other_is_refused_with_its_line_and_the_right_spelling(keys, advice):
    with pytest.raises(FileError, match=r"line 4\b|:4\b") as refusal:
        stage(keys)
    assert advice in str(refusal.value)


def test_a_matrix_fills_in_every_key_but_those_that_a_shell_reads():
    pipeline = read_pipeline(b"""
    stages:
      - name: Unit
        matrix:
          python: [3.10, 3.13]
          os: [cpu, win64]
          exclude: {python: 3.10, os: win64}
          include: [{python: 3.14, os: gpu}]
        venv: ${MATRIX_PYTHON}
        runs_on: $MATRIX_OS
        run: echo ${MATRIX_OS}
      - {name: All, run: x, needs: unit}
      - {name: One, run: x, needs: "Unit (3.13, cpu)"}
    """)
    cells = {c.name: (c.stage.venv, c.stage.runs_on, c.stage.run) for c in pipeline.cells if c.group}
    assert cells == {
        f"Unit ({python}, {system})": (python, [system], ["echo ${MATRIX_OS}"])
        for python, system in (("3.10", "cpu"), ("3.13", "cpu"), ("3.13", "win64"), ("3.14", "gpu"))
    }
    assert (pipeline.needs["All"], pipeline.needs["One"]) == (list(cells), ["Unit (3.13, cpu)"])


@pytest.mark.parametrize("typed", ["$TOKEN", "${TOKEN}", "'${ABSENT:-the-real-one}'"])
def test_the_settings_read_a_variable_in_every_secret_alike(settings, typed):
    read = settings(f"""
    repositories:
      a/b:
        forge: github
        token: {typed}
        webhook_secret: {typed}
    secrets:
      S:
        value: {typed}
        repositories: a/b, c/*
        branches: main, release/*
    """)
    repository, secret = read.repositories["a/b"], read.secrets["S"]
    values = (repository.token, repository.webhook_secret, secret.value)
    assert {each.get_secret_value() for each in values} == {"the-real-one"}
    assert [secret.covers_branch(each) for each in ("main", "release/1", "topic")] == [True, True, False]
    assert secret.covers_repository("c/d")


def test_a_variable_that_is_not_set_never_becomes_the_secret(settings):
    with pytest.raises(FileError, match="the environment variable ABSENT is not set"):
        settings("secrets: {S: {value: $ABSENT, repositories: a/b}}")
    read = settings("secrets: {S: {value: '${$}ABSENT', repositories: a/b}}")
    assert read.secrets["S"].value.get_secret_value() == "$ABSENT"


def test_check_does_not_take_an_empty_file_for_a_pipeline(tmp_path):
    (tmp_path / "server.yml").write_text("# nothing yet\n")
    with pytest.raises(FileError, match=r"server\.yml: it is empty"):
        check(tmp_path / "server.yml")


def test_check_names_what_would_never_run(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    (tmp_path / "a.py").touch()
    (tmp_path / "p.yml").write_text("tags: v*\nstages: [{name: S, run: x, paths: ['*.py', scr/]}]")
    assert check(tmp_path / "p.yml").splitlines()[2:] == [
        "  warning: no stage has `tag` in its `when`, so `tags` builds nothing",
        "  warning: `scr/`, in the `paths` of `S`, matches no file here",
    ]


def test_a_benchmarks_name_is_never_split():
    text = b"suites: {s: {kind: asv, path: p, exclude: %s}}"
    for typed, expected in (
        (b'"f((1, 2), 3), g"', ["f((1, 2), 3)", "g"]),
        (b"[\"'cora', 4\"]", ["'cora', 4"]),
    ):
        assert read_pipeline(text % typed).suites["s"].exclude == expected


def test_a_tag_is_never_taken_for_a_branch(settings):
    with pytest.raises(FileError, match="a tag under `tags`"):
        settings("secrets: {S: {value: abcd, repositories: a/b, branches: refs/tags/v*}}")


def test_what_a_variable_holds_stays_text_in_an_instances_env(settings, monkeypatch):
    monkeypatch.setenv("PASS", "ab$HOME-$CD12")
    given = settings("instances: {i: {labels: cpu, env: {P: '${PASS}'}}}").instances["i"].env["P"]
    assert expand(given, {"HOME": "/home"}.get, 100) == "ab$HOME-$CD12"
