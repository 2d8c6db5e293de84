"""What the repository promises about the loader's source."""

import ast
import os
import tomllib
from pathlib import Path

import pytest

import boltpipe

ROOT = Path(__file__).parents[2]


@pytest.mark.skipif("WORKSPACE" not in os.environ, reason="not a job of the bot")
def test_a_job_tests_the_loader_of_its_own_checkout():
    assert Path(boltpipe.__file__).resolve().is_relative_to(Path(os.environ["WORKSPACE"]).resolve())


def test_the_demos_slowdown_still_fits_the_source():
    slowdown = tomllib.loads((ROOT / "loader/perf/slowdown.toml").read_text(encoding="utf-8"))
    source = (ROOT / slowdown["file"]).read_text(encoding="utf-8")
    assert 1 in (source.count(slowdown["old"]), source.count(slowdown["new"]))
    suites = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("loader/perf/*/test_*.py"))
    assert [name for name in slowdown["affects"] if f"def {name}(" not in suites] == []


def test_one_module_touches_torchs_datapipes():
    def touches(path):
        nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        names = (
            ast.unparse(node)
            for node in nodes
            if isinstance(node, ast.Import | ast.ImportFrom | ast.Attribute)
        )
        return any("torch.utils" in name for name in names)

    sources = Path(boltpipe.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if touches(path)] == ["_torch_pipes.py"]
