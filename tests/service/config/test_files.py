"""The pipeline and settings files."""

import pytest

from dgl_bot.config.pipeline import read_pipeline
from dgl_bot.config.reader import FileError
from dgl_bot.config.settings import read_settings

CLEAN = """\
timeout: 1h30m
checkout: head
fail_fast: true
stages:
  - name: Prüfung 🧑\u200d🔬
    runs_on: gpu
    run: |
      one
      two
suites:
  kernel: {kind: pytest-benchmark, path: perf/kernel, threshold: 5%}
"""


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        f"\n\n---\n{CLEAN}\n\n# the end".encode(),
        CLEAN.replace("stages", "Stages")
        .replace("gpu", "GPU")
        .replace("head", "HEAD")
        .replace("true", "Yes")
        .encode(),
        CLEAN.replace("1h30m", "90 Minutes").replace("5%", "0.05").replace("perf/", "perf\\").encode(),
        f"{CLEAN}env:\n".encode(),
    ],
    ids=["bom", "utf-16", "crlf", "blank lines", "letter case", "other spellings", "empty key"],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(saved):
    assert read_pipeline(saved) == read_pipeline(CLEAN.encode())


def test_an_accent_names_the_same_stage_or_suite_in_either_of_its_forms():
    text = "stages: [{name: Cafe\u0301, run: x}, {name: B, run: x, needs: Caf\u00e9}]\n"
    pipeline = read_pipeline(f"{text}suites: {{e\u0301: {{kind: tests, run: x}}}}".encode())
    assert (pipeline.needs["B"], list(pipeline.suites)) == (["Caf\u00e9"], ["\u00e9"])


def test_values_stay_as_typed_and_anchors_work():
    pipeline = read_pipeline(b"""
    env: {PYTHON: 3.10, NO: no, EMPTY: , OCTAL: 010}
    stages:
      - &first {name: 3.10, run: true, timeout: 5m}
      - {<<: *first, name: Second}
    """)
    assert pipeline.env == {"PYTHON": "3.10", "NO": "no", "EMPTY": "", "OCTAL": "010"}
    assert [(s.name, s.run, s.timeout) for s in pipeline.stages] == [
        ("3.10", ["true"], 300),
        ("Second", ["true"], 300),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "f: the file has neither `stages` nor `suites`"),
        ("- a", "f:1: expected keys with values at the top level"),
        ("\nstage: []", "f:2: stage: unknown key; did you mean `stages`?"),
        ("stages:\n  - name: A", "f:2: stages.0.run: this key is required"),
        ("stages:\n\t- name: A", "indent with spaces, not tabs"),
        ("```yaml\nstages: []\n```", "remove Markdown's ``` lines"),
        ("timeout:\u00a01h\nstages: []", "line 1 has a no-break space"),
        ("stages: [{name: A, run: x, runs_on: gpu.}]", "stages.0.runs_on.0: a label is"),
        ("stages: []\nstages: []", "f:2: the key `stages` is given twice"),
        ("stages: [{name: A, run: [echo a: b]}]", "stages.0.run.0: expected text; put quotes around"),
        ("stages: [{name: A, run: x, timeout: 40}]", "stages.0.timeout: expected a time with its unit"),
        ("stages: [{name: A, run: x, junit: ../x.xml}]", "expected a path from the repository's root"),
        ("stages: [{name: A, run: x, artifacts: /etc}]", "expected a path from the repository's root"),
        ("stages: [{name: A, run: x, env: {A=B: c}}]", "a variable's name is letters"),
        ('stages: [{name: A, run: "\\0"}]', "does not stand for a usable character"),
        (
            "stages:\n- {name: A, run: x}\n- {name: a, run: x}",
            "f:3: stages.1.name: there is already a stage `a`",
        ),
        (
            "stages: [{name: Lint, run: x}, {name: B, run: x, needs: Lnit}]",
            "no stage `Lnit`; did you mean `Lint`?",
        ),
        (
            "stages: [{name: A, run: x, needs: B}, {name: B, run: x, needs: A}]",
            "need each other: A -> B -> A",
        ),
        ("stages: [{name: A, run: x, paths: '[z-a]'}]", "f:1: stages.0.paths: a pattern is not valid"),
        ("suites: {all: {kind: tests, run: x}}", "and not `all`"),
        (
            "suites: {k: {kind: pytest-benchmark}}",
            "suites.k.path: a suite of kind `pytest-benchmark` needs this key",
        ),
        (
            "suites: {k: {kind: tests, run: x, budget: 1m}}",
            "suites.k.budget: a suite of kind `tests` does not take",
        ),
        ("suites: {k: {kind: pytest-benchmark, path: p, threshold: 5}}", "such as 5% or 0.05"),
        ("a: " + "[" * 100_000, "nested more than 20 deep"),
        ("a: &a [*a]", "expanded, the file is nested more than 20 deep"),
        ("stages: \udcff", "save it as UTF-8"),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_a_bad_pipeline_is_refused_with_its_place_and_cause(text, message):
    with pytest.raises(FileError) as refusal:
        read_pipeline(text.encode(errors="surrogateescape"), "f")
    assert message in str(refusal.value)


@pytest.fixture
def settings_from(tmp_path):
    def read(text):
        (tmp_path / "s.yml").write_text(text)
        return read_settings(tmp_path / "s.yml")

    return read


def test_variables_expand_and_override_and_paths_count_from_the_file(settings_from, tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "a:b#c")
    monkeypatch.setenv("DGL_BOT_PUBLIC_URL", "https://ci.example.org/")
    settings = settings_from("""
    Public_URL: http://ignored
    name: "${UNSET_NAME:-ci-bot}"
    repositories:
      Acme/Widgets: {forge: GitHub, token: "${TOKEN}", admins: "@Maintainer, ops"}
      "${UNSET_OWNER:-me}/loader": {forge: local, path: loader}
    """)
    hosted, local = settings.repositories["acme/widgets"], settings.repositories["me/loader"]
    assert (settings.name, settings.public_url) == ("ci-bot", "https://ci.example.org")
    assert (hosted.token.get_secret_value(), hosted.admins, hosted.developers) == (
        "a:b#c",
        ["maintainer", "ops"],
        None,
    )
    assert (settings.data_dir, local.path) == (tmp_path / "data", tmp_path / "loader")
    assert "a:b#c" not in repr(settings)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            '\nrepositories: {a/b: {forge: github, token: "${UNSET_TOKEN}"}}',
            "s.yml:2: the environment variable UNSET_TOKEN is not set",
        ),
        (
            "repositories: {a/b: {forge: github}}",
            "repositories.a/b.token: a repository on the github forge needs this key",
        ),
        (
            "repositories: {a/b: {forge: github, app_id: 1}}",
            "private_key_file: a repository on the github forge needs",
        ),
        (
            "repositories: {a/b: {forge: gitea, token: t}}",
            "api_url: a repository on the gitea forge needs this key",
        ),
        (
            "repositories: {a/b: {forge: local, path: p, token: t}}",
            "token: this key does not go with `forge: local`",
        ),
        ("repositories: {a/..: {forge: local, path: p}}", "expected a repository's name as owner/name"),
        (
            "repositories: {a/b: {forge: local, path: p}, A/B: {forge: local, path: q}}",
            "this key is given twice",
        ),
        ("data_dir: ~nobody-here/data", "s.yml:1: data_dir: there is no home folder `~nobody-here`"),
        ("public_url: ci.example.org", "public_url: expected an address such as"),
    ],
)
def test_bad_settings_are_refused_with_their_place_and_cause(settings_from, text, message):
    with pytest.raises(FileError) as refusal:
        settings_from(text)
    assert message in str(refusal.value)
