"""The docs keep up with the two files."""

import re
import textwrap
from pathlib import Path

import pytest

from dgl_bot.files.check import check
from dgl_bot.files.pipeline import Pipeline, Stage, Suite
from dgl_bot.files.settings import Instance, RepositorySettings, Settings

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("page", ["README.md", "docs/pipeline.md", "docs/settings.md", "docs/verdicts.md"])
def test_examples_are_valid(page, tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "t")
    monkeypatch.setenv("SECRET", "s")
    examples = re.findall(r"```yaml\n(.*?) *```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)
    assert examples
    for example in examples:
        (tmp_path / "example.yml").write_text(textwrap.dedent(example), encoding="utf-8")
        assert "valid" in check(tmp_path / "example.yml")


@pytest.mark.parametrize(
    ("page", "models"),
    [("pipeline.md", [Pipeline, Stage, Suite]), ("settings.md", [Settings, RepositorySettings, Instance])],
)
def test_every_key_is_described(page, models):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    assert [
        key for model in models for key in model.model_fields if not re.search(f"`{key}`|\n{key}:", text)
    ] == []
