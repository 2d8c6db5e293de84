"""The JSON Schemas of the two files."""

import pytest
import yaml
from jsonschema import Draft202012Validator

from dgl_bot.config.check import check
from dgl_bot.config.reader import FileError
from dgl_bot.config.schemas import schema
from tests.support.manual import ROOT, examples

VALIDATORS = {kind: Draft202012Validator(schema(kind)) for kind in ("pipeline", "settings")}
AS_PEOPLE_TYPE = [
    """
    timeout: 1 Hour 30 min
    checkout: HEAD
    fail_fast: "Yes"
    env: {PYTHON: 3.10, DEBUG: true, EMPTY: }
    stages:
      - {name: 3.11, run: true, runs_on: gpu, needs: , image: python, shm_size: 2GB, user: 1000}
    suites:
      a: {kind: asv, path: b, threshold: 5%, higher_is_better: true, history: {push: true}}
      b: {kind: pytest-benchmark, path: b, threshold: 0.05, args: -k sort, imports: widgets}
    """,
    """
    lease: ${LEASE:-2m}
    repositories:
      a/b: {forge: "${FORGE:-github}", token: 12345, public: "${PUBLIC:-no}", admins: ops, hints: title}
      c/d: {forge: GitHub, app_id: 1234, private_key_file: key.pem, admins: [a, b], poll: }
    instances:
      big: {labels: gpu}
      pod: {max_machines: "${MOST:-2}", kubernetes: {image: runner, resources: {cpu: 2, memory: 16Gi}}}
    """,
]


def faults(kind, text):
    return [error.json_path for error in VALIDATORS[kind].iter_errors(yaml.safe_load(text))]


def test_what_the_readers_take_in_ordinary_use_is_valid(tmp_path, monkeypatch):
    for text in [*AS_PEOPLE_TYPE, *examples(monkeypatch), (ROOT / ".dgl-bot.yml").read_text()]:
        (tmp_path / "f.yml").write_text(text, encoding="utf-8")
        kind = "pipeline" if "valid pipeline" in check(tmp_path / "f.yml") else "settings"
        assert faults(kind, text) == [], text


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("pipeline", "stagez: []"),
        ("pipeline", "stages: [{name: A}]"),
        ("pipeline", "stages: [{name: A, run: x, neds: B}]"),
        ("pipeline", "timeout: 40"),
        ("pipeline", "timeout: ${LIMIT}"),
        ("pipeline", "checkout: rebase"),
        ("pipeline", "fail_fast: maybe"),
        ("settings", "repositories: {a/b: {forge: gitlab}}"),
        ("settings", "repositories: {a/b: {forge: github, tokn: t}}"),
        ("settings", "instances: {big: {labels: {gpu: true}}}"),
    ],
)
def test_mistakes_are_not(kind, text):
    assert len(faults(kind, text)) == 1


@pytest.mark.parametrize("kind", VALIDATORS)
def test_each_key_has_a_description_and_a_default_that_could_be_typed(kind):
    validator = VALIDATORS[kind]
    validator.check_schema(validator.schema)
    sections = {kind: validator.schema, **validator.schema["$defs"]}
    keys = {
        f"{name}.{key}": found
        for name in sections
        for key, found in sections[name].get("properties", {}).items()
    }
    assert len(keys) > 20
    assert [name for name, key in keys.items() if not key.get("description")] == []
    with_defaults = {name: key for name, key in keys.items() if "default" in key}
    assert [
        name
        for name, key in with_defaults.items()
        if not validator.evolve(schema=key).is_valid(key["default"])
    ] == []


def test_empty_settings_do_not_pass(tmp_path):
    (path := tmp_path / "dgl-bot-server.yml").write_text("# to do\n")
    with pytest.raises(FileError, match="it is empty"):
        check(path)
