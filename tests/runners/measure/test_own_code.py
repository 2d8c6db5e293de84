"""Each side runs its own commit's code on the same input, and keeps what it builds to itself."""

import os

import pytest

from dgl_runner.measure.driver import compare
from tests.runners.measure.project import by_name


@pytest.fixture
def shop(project):
    project.write("src/shop/__init__.py", "SIZE = 10", "base")
    project.write("src/shop/__init__.py", "SIZE = 30", "head")
    project.write("perf/b.py", "import shop\ndef track_size(): return shop.SIZE")
    return project


def test_one_installed_copy_is_refused_without_imports(shop):
    shop.write("shop/__init__.py", "SIZE = 30", "installed")
    result = shop.compare(kind="asv", env=[("PYTHONPATH", str(shop.folder / "installed"))])
    assert result.outcome == "error" and "outside its own checkout and venv" in result.message


@pytest.mark.parametrize("imports", [[], ["shop"]])
def test_a_release_that_was_installed_for_each_side_is_refused(shop, imports):
    release = 'mkdir -p "$TMPDIR/shop" && echo "SIZE = 10" > "$TMPDIR/shop/__init__.py"'
    result = shop.compare(kind="asv", setup=[release], env=[("PYTHONPATH", "${TMPDIR}")], imports=imports)
    assert (
        result.outcome == "error" and "not that commit's code: `shop/__init__.py` differs" in result.message
    )


def test_neither_a_namesake_nor_a_file_called_version_excuses_a_release(project):
    project.write("src/shop/__init__.py", "from .version import SIZE")
    project.write("src/shop/version.py", "SIZE = 10", "base")
    project.write("src/shop/version.py", "SIZE = 30", "head")
    project.write("tests/shop/test_it.py", "")
    project.write("perf/shop.py", "import shop\ndef track_size(): return shop.SIZE")
    release = f'cp -r {project.folder}/base/src/shop "$TMPDIR"'
    result = project.compare(kind="asv", setup=[release], env=[("PYTHONPATH", "${TMPDIR}")], imports=["shop"])
    assert "`shop/version.py` differs" in result.message


@pytest.mark.parametrize("path", ["perf", ""])
def test_a_command_is_held_to_what_its_script_imports(shop, path):
    shop.write("shop/__init__.py", "SIZE = 30", "installed")
    env = [("PYTHONPATH", str(shop.folder / "installed"))]
    result = shop.compare(kind="command", path=path, run=["python perf/b.py"], env=env)
    assert "outside its own checkout and venv" in result.message


@pytest.mark.parametrize("imports", [[], ["shop"]])
def test_a_suite_inside_the_package_does_not_share_the_package(shop, two_pairs, imports):
    shop.write("helper.py", "")
    shop.write("src/shop/perf/__init__.py", "")
    shop.write("src/shop/perf/b.py", "import helper\nfrom .. import SIZE\ndef track_size(): return SIZE")
    (row,) = shop.compare(kind="asv", path="src/shop/perf", imports=imports).benchmarks
    assert row.verdict == "slower"


def test_each_side_installs_into_a_home_of_its_own(shop, two_pairs, tmp_path):
    (programs := tmp_path / "home/.local/bin").mkdir(parents=True)
    shop.write("tool", "#!/bin/sh\necho cost 10 ms", "base")
    shop.write("tool", "#!/bin/sh\necho cost 30 ms", "head")
    plan = shop.plan(
        kind="command", path="", setup=["install tool ~/.local/bin"], run=['tool > "$DGL_RESULTS_FILE"']
    )
    plan.variables |= {"HOME": str(tmp_path / "home"), "PATH": f"{programs}:{os.environ['PATH']}"}
    assert compare(plan, shop.said.append).benchmarks[0].verdict == "slower"
    assert not any(programs.iterdir())


def test_a_copy_of_the_sides_own_code_is_measured(shop, two_pairs):
    result = shop.compare(kind="asv", setup=['cp -r src/shop "$TMPDIR"'], env=[("PYTHONPATH", "${TMPDIR}")])
    assert by_name(result)["track_size"].verdict == "slower"


def test_the_sides_share_no_folder(project, two_pairs, tmp_path):
    folders = ["TMPDIR", "HOME", "XDG_CACHE_HOME", "DGL_CACHE_DIR"]
    project.write("cost", "10", "base")
    project.write("cost", "30", "head")
    (tmp_path / "home").mkdir()
    plan = project.plan(
        kind="command",
        path="",
        setup=[f'test -e "${name}/{name}" || cp cost "${name}/{name}"' for name in folders],
        run=[f'echo "{name} $(cat "${name}/{name}") ms" > "$DGL_RESULTS_FILE"' for name in folders],
    )
    plan.variables |= {"DGL_CACHE_DIR": str(tmp_path / "cache"), "HOME": str(tmp_path / "home")}
    assert [row.verdict for row in compare(plan, project.said.append).benchmarks] == ["slower"] * 4


def test_both_sides_take_a_fixture_above_the_suite_from_the_head(project, two_pairs):
    for side, size in (("base", 100), ("head", 7)):
        project.write("conftest.py", f"import pytest\n@pytest.fixture\ndef size(): return {size}", side)
    project.write(
        "perf/test_b.py",
        """
        import os
        def test_size(benchmark, size):
            with open(os.environ["NOTES"], "a") as notes:
                print(os.environ["DGL_SIDE"], size, file=notes)
            benchmark.pedantic(range, args=(size,))
        """,
    )
    project.compare()
    assert set(map(tuple, project.notes())) == {("base", "7"), ("head", "7")}
