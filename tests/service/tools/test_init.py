"""`dgl-bot init` on repositories as people lay them out."""

import os
import subprocess
import textwrap
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from dgl_bot.cli import app
from dgl_bot.git import git
from dgl_bot.tools.init import asv_config

TEST = "def test_it():\n    pass\n"
BENCHMARK = "import widgets\n\ndef test_speed(benchmark):\n    benchmark(widgets.f)\n"
PROJECT = '[project]\nname = "widgets"\nversion = "1"\n'
MESON = '[build-system]\nbuild-backend = "mesonpy"\nrequires = ["meson-python"]'
EXTRAS = f"""{PROJECT}[project.optional-dependencies]
test = []
fast = ["six"]
all = ["six", "PyYAML"]
yaml = ["PyYAML>=6"]
"""
ASV = """\
{
    // The format's version.
    "version": 1,
    "project": "widgets",
    "project_url": "https://example.org//widgets", /* no comment starts in a string */
    "repo": "..",
    "benchmark_dir": "../perf/asv",
    "default_benchmark_timeout": 90,
    "regressions_thresholds": {".*": 0.1},
    "matrix": {
        "req": {"numpy": ["2.1", "2.2"], "six": [], "pip+emcee": [""], "numba": [null], "scipy": ">=1.11"},
        "env_nobuild": {"OMP_NUM_THREADS": ["1"]},
    },
}
"""
FOR_ASV = {
    "pyproject.toml": PROJECT,
    "src/widgets/__init__.py": "",
    "perf/asv/a.py": "from widgets.core import f",
}


@pytest.fixture
def init(tmp_path, monkeypatch):
    root = tmp_path / "my project"
    git(tmp_path, "init", "--quiet", "--template=", root.name)
    monkeypatch.chdir(root)

    def run(files, *options, code=0):
        for name, content in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(
                content if isinstance(content, bytes) else textwrap.dedent(content).encode()
            )
        done = CliRunner().invoke(app, ["init", *options], catch_exceptions=False)
        assert done.exit_code == code, done.output
        return done.output

    return run


def written(name=".dgl-bot.yml"):
    return yaml.safe_load(Path(name).read_text("utf-8"))


def test_a_src_layout_is_installed_with_its_extra_for_tests(init):
    extras = "[project.optional-dependencies]\ndev = []\ntest = []\ndocs = []\n"
    strays = {"docs/test_example.py": TEST, "env/pyvenv.cfg": "", "env/x/test_speed.py": BENCHMARK}
    files = {"src/widgets/__init__.py": "", "tests/test_a.py": TEST, "benchmarks/sort/test_b.py": BENCHMARK}
    init({"pyproject.toml": PROJECT + extras, **files, **strays})
    setup = {"venv": True, "setup": 'python -m pip install -e ".[test]" pytest pytest-benchmark'}
    tests = {
        **setup,
        "run": "python -m pytest tests --junitxml=junit.xml --benchmark-skip",
        "junit": "junit.xml",
    }
    assert written() == {
        "stages": [{"name": "Unit test", **tests}],
        "suites": {
            "unit": {"kind": "tests", **tests},
            "sort": {"kind": "pytest-benchmark", "path": "benchmarks/sort", "imports": ["widgets"], **setup},
        },
    }


@pytest.mark.parametrize(
    ("files", "setup", "python_path"),
    [
        (
            {"widgets.py": "", "requirements.txt": "", "requirements-dev.txt": ""},
            "-r requirements.txt -r requirements-dev.txt pytest",
            "${WORKSPACE}",
        ),
        ({"src/widgets/__init__.py": "", "pyproject.toml": "[tool.ruff]"}, "pytest", "${WORKSPACE}/src"),
        ({"src/__init__.py": "", "src/widgets.py": ""}, "pytest", "${WORKSPACE}"),
        ({"setup.py": "setup(extras_require={'testing': []})"}, '-e ".[testing]" pytest', None),
        ({"setup.py": "", "setup.cfg": "[options.extras_require]\rdev = x"}, '-e ".[dev]" pytest', None),
        (
            {"pyproject.toml": f"\ufeff{PROJECT}[dependency-groups]\ndev = []"},
            "-e . --group pyproject.toml:dev pytest",
            None,
        ),
        ({"pyproject.toml": MESON, "src/widgets/__init__.py": ""}, ". pytest", None),
        ({"pyproject.toml": MESON, "widgets/__init__.py": ""}, "--no-build-isolation -e . pytest", None),
        (
            {"pyproject.toml": EXTRAS, "tox.ini": "[testenv]\nextras =\n fast\n old: yaml"},
            '-e ".[test,fast]" pytest',
            None,
        ),
        (
            {"pyproject.toml": EXTRAS + '[tool.tox]\nenv_run_base.extras = ["fast"]'},
            '-e ".[test,fast]" pytest',
            None,
        ),
        (
            {"pyproject.toml": EXTRAS, "Justfile": "t:\n uv run --all-extras pytest"},
            '-e ".[test,fast,all,yaml]" pytest',
            None,
        ),
        (
            {"pyproject.toml": EXTRAS, "tests/conftest.py": "def f():\n import yaml"},
            '-e ".[test,yaml]" pytest',
            None,
        ),
        (
            {"pyproject.toml": EXTRAS + "[dependency-groups]\ndev = []\nbench = []"},
            '-e ".[test]" --group pyproject.toml:bench pytest',
            None,
        ),
        (
            {
                "pyproject.toml": EXTRAS,
                "tox.ini": "[testenv:py{311,312}]\nextras = fast\n[testenv:docs]\nextras = all",
            },
            '-e ".[test,fast]" pytest',
            None,
        ),
        (
            {"pyproject.toml": EXTRAS, "tests/conftest.py": "try:\n import yaml\nexcept: pass"},
            '-e ".[test]" pytest',
            None,
        ),
        (
            {"setup.py": "", "requirements/dev.txt": "", "requirements/pytest.txt": ""},
            "-e . -r requirements/pytest.txt pytest",
            None,
        ),
        ({"python/setup.py": "", "python/widgets/__init__.py": ""}, "-e ./python pytest", None),
        (
            {
                "app.py": "",
                "pyproject.toml": f'{PROJECT}dependencies = ["six>=1"]\n'
                'optional-dependencies.test = ["mock"]\n[tool.uv]\npackage = false',
            },
            '"six>=1" mock pytest',
            "${WORKSPACE}",
        ),
    ],
)
def test_each_way_of_installing_is_found(init, files, setup, python_path):
    init({**files, "tests/test_a.py": TEST})
    (stage,) = written()["stages"]
    last = stage["setup"] if isinstance(stage["setup"], str) else stage["setup"][-1]
    assert (last, stage.get("env", {}).get("PYTHONPATH")) == (f"python -m pip install {setup}", python_path)


def test_a_python_that_is_too_old_is_noted(init):
    files = {"pyproject.toml": PROJECT + 'requires-python = ">=3.99"', "tests/test_a.py": TEST}
    assert "The project needs Python 3.99." in init(files)


def test_submodules_and_compiled_parts_are_not_forgotten(init):
    files = {".gitmodules": '[submodule "a"]', "pyproject.toml": MESON, "widgets/__init__.py": ""}
    init({**files, "tests/test_a.py": TEST})
    assert written()["stages"][0]["setup"][:2] == [
        "git submodule update --init --recursive",
        "python -m pip install meson-python ninja",
    ]
    assert "compiled parts, which nothing builds" in init({}, "--no-venv", "--force")


@pytest.mark.parametrize(
    "text",
    [
        "@pytest.mark.benchmark\n" + TEST,
        "pytestmark = [pytest.mark.benchmark(group='a')]\n" + TEST,
        "@mark.benchmark\nclass TestAll:\n    def test_it(self): pass",
        "def test_it(codspeed_benchmark): pass",
    ],
)
def test_the_benchmarks_of_pytest_codspeed_are_found(init, text):
    said = init({"pyproject.toml": PROJECT, "bench/test_a.py": text})
    suite = written()["suites"]["bench"]
    assert (suite["path"], "pytest-codspeed" in suite["setup"]) == ("bench", "codspeed" in text)
    assert "`dgl-bot compare HEAD`" in said


def test_benchmarks_are_found_beside_tests_and_under_names_that_pytest_would_miss(init):
    files = {"widgets/__init__.py": "", "tests/test_a.py": TEST + BENCHMARK, "perf/bench_sort.py": BENCHMARK}
    init(
        {
            **files,
            "pytest.ini": "[pytest]\ntestpaths = tests",
            "tools/perf_report.py": "def main(benchmark): pass",
        },
        "--no-venv",
    )
    shared = {"kind": "pytest-benchmark", "imports": ["widgets"], "env": {"PYTHONPATH": "${WORKSPACE}"}}
    suites = written()["suites"]
    assert suites.pop("unit")["run"] == "python -m pytest --junitxml=junit.xml --benchmark-skip"
    assert suites == {
        "perf": {**shared, "path": "perf", "args": ["-o", "python_files=test_*.py *_test.py bench_*.py"]},
        "bench": {**shared, "path": "tests"},
    }


@pytest.mark.parametrize(
    "saved",
    [ASV.encode(), ASV.encode("utf-8-sig"), ASV.replace("\n", "\r\n").encode()],
    ids=["plain", "bom", "crlf"],
)
def test_asv_settings_are_translated(init, saved):
    output = init({**FOR_ASV, "tools/asv.conf.json": saved})
    assert "of the values of `numpy`, only the first was taken" in output
    assert written()["suites"] == {
        "asv": {
            "kind": "asv",
            "path": "perf/asv",
            "imports": ["widgets"],
            "venv": True,
            "setup": 'python -m pip install -e . numpy==2.1 six emcee "scipy>=1.11"',
            "env": {"OMP_NUM_THREADS": "1"},
            "timeout": "90s",
            "threshold": "10%",
        }
    }


def test_a_wheel_replaces_a_release_and_conda_packages_that_pip_has_are_taken(init):
    config = """{"benchmark_dir": "perf/asv", "build_command": "python -m build -o {build_cache_dir}",
        "environment_type": "conda", "matrix": {"numpy": [], "pytorch": ["2.9"]}}"""
    init({**FOR_ASV, "asv.conf.json": config})
    tools, *_, last = written()["suites"]["asv"]["setup"]
    assert tools == "python -m pip install setuptools wheel build numpy torch==2.9"
    assert last == 'python -m pip install --force-reinstall --no-deps "$(ls "$VIRTUAL_ENV/wheels"/*.whl)"'


def test_asv_commands_get_the_words_that_asv_would_give_them(init, tmp_path):
    config = """{"project": "wid gets", "benchmark_dir": "perf/asv", "repo_subdir": "src",
        "environment_type": "conda", "matrix": {"cmake": [], "pip+six": []},
        "build_command": ["GREETING='a b' printenv GREETING", "pwd", "return-code=any false",
                          "touch {build_cache_dir}/w-1.whl"],
        "install_command": "in-dir={env_dir} printf '%s\\\\n' {wheel_file}[all] {project} '$HOME;x'"}"""
    assert "these are conda's names; add what is needed to `setup`: cmake." in init(
        {**FOR_ASV, "asv.conf.json": config}
    )
    tools, *commands = written()["suites"]["asv"]["setup"]
    assert tools == "python -m pip install setuptools wheel six"
    (tmp_path / "v env/wheels").mkdir(parents=True)
    env = {"PATH": os.environ["PATH"], "WORKSPACE": str(Path.cwd()), "VIRTUAL_ENV": f"{tmp_path}/v env"}
    said = "".join(
        subprocess.check_output(["sh", "-ec", command], env=env, text=True) for command in commands
    )
    wheel = f"{tmp_path}/v env/wheels/w-1.whl[all]"
    assert said.splitlines() == ["a b", f"{Path.cwd()}/src", wheel, "wid gets", "$HOME;x"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"asv.conf.json": '{\n"a": 1 "b": 2}'},
            "asv.conf.json: this is not JSON, even with comments: line 2",
        ),
        ({"asv.conf.json": '{"benchmark_dir": [1]}'}, "asv.conf.json: benchmark_dir: Input should be"),
        ({"asv.conf.json": "[" * 50_000}, "asv.conf.json: this is not JSON"),
        ({"pyproject.toml": "[project"}, "pyproject.toml: this is not valid TOML"),
        ({"README.md": ""}, "No tests or benchmarks were found"),
    ],
)
def test_what_cannot_be_read_is_named_and_gives_no_pipeline(init, files, message):
    assert message in init(files, code=1)
    assert not Path(".dgl-bot.yml").exists()


def test_a_project_in_another_language_gets_its_own_test_command(init):
    init({"Cargo.toml": ""})
    assert written() == {"stages": [{"name": "Unit test", "run": "cargo test"}]}


def test_go_s_benchmarks_get_a_suite_for_each_module(init):
    timed = "package a\nfunc BenchmarkSum(b *testing.B) {}\n"
    others = {"b/b_test.go": "func Benchmarking(b *testing.B) {}", "testdata/c_test.go": timed}
    init(
        {"go.mod": "", "a_test.go": timed, "my pkg/a_test.go": timed, "x/go.mod": "", "x/a_test.go": timed}
        | others
    )
    run = "go test -run='^$' -bench=. -benchmem -benchtime=100ms {} | tee \"$DGL_RESULTS_FILE\""
    assert written()["suites"] == {
        "go": {"kind": "command", "run": run.format('. "./my pkg"')},
        "x": {"kind": "command", "run": "cd ./x && " + run.format(".")},
    }


def test_cargo_s_benchmarks_get_a_suite_for_each_crate(init):
    targets = "".join(f'[[bench]]\nname = "{name}"\nharness = false\n' for name in ("sort", "drawn"))
    files = {"benches/sort.rs": "criterion_main!(all);", "benches/drawn.rs": "divan::main();"}
    said = init({"Cargo.toml": targets, "core/Cargo.toml": "", "core/src/lib.rs": "  #[bench]\n"} | files)
    top, core = written()["suites"].values()
    assert (top["path"], top["setup"]) == ("benches", "cargo bench --bench sort --no-run")
    assert top["run"].startswith("cargo bench --bench sort -- --noplot --warm-up-time")
    assert core["run"] == 'cargo bench --manifest-path ./core/Cargo.toml --benches | tee "$DGL_RESULTS_FILE"'
    assert "`drawn` is left out" in said and "nightly" in said


def test_no_file_is_replaced_unasked(init, tmp_path):
    Path("dgl-bot-server.yml").symlink_to(tmp_path / "elsewhere")
    assert init({"test_a.py": TEST, ".dgl-bot.yml": "mine"}).count("as it is") == 2
    assert "stages:" in init({}, "--print", "--force")
    assert written() == "mine"
    init({}, "--only", "pipeline", "--force")
    assert ("stages" in written(), Path("dgl-bot-server.yml").is_symlink()) == (True, True)
    assert not (tmp_path / "elsewhere").exists()


@pytest.mark.parametrize(
    ("remote", "name", "keys"),
    [
        ("git@github.com:Acme/widgets.git", "Acme/widgets", {"forge": "github"}),
        (
            "https://github.example.org/a/b",
            "a/b",
            {"forge": "github", "api_url": "https://github.example.org/api/v3"},
        ),
        (
            "http://me:secret@lab:3000/git/a/b.git/",
            "a/b",
            {"forge": "gitea", "api_url": "http://lab:3000/git/api/v1"},
        ),
        ("git@ourgithub.com:a/b", "a/b", {"forge": "github", "api_url": "https://ourgithub.com/api/v3"}),
        ("git@github.com-work:a/b.git", "a/b", {"forge": "github"}),
        ("https://acme.ghe.com/a/b", "a/b", {"forge": "github", "api_url": "https://api.acme.ghe.com"}),
        ("ssh://git@lab:2222/a/b.git", "a/b", {"forge": "gitea", "api_url": "https://lab/api/v1"}),
        ("https://gitlab.com/a/b.git", "a/b", None),
        ("/srv/git/b.git", "local/my-project", None),
    ],
)
def test_the_settings_follow_from_the_remote(init, remote, name, keys):
    git(Path.cwd(), "remote", "add", "origin", remote)
    init({}, "--only", "settings", "--public-url", "https://ci.example.org/")
    secrets = {"token": "${FORGE_TOKEN}", "webhook_secret": "${WEBHOOK_SECRET}"}
    settings = written("dgl-bot-server.yml")
    assert settings["repositories"] == {
        name: keys | secrets if keys else {"forge": "local", "path": str(Path.cwd())}
    }
    assert settings["public_url"] == "https://ci.example.org"


def test_pytests_own_names_for_test_files_count(init):
    init(
        {
            "setup.cfg": '[tool:pytest]\npython_files = "check_*.py"',
            "qa/check_a.py": TEST,
            "b/test_b.py": TEST,
        }
    )
    assert written()["stages"][0]["run"] == "python -m pytest qa --junitxml=junit.xml"


@pytest.mark.parametrize(("given", "kept"), [(90, "90s"), (float("inf"), None), (float("nan"), None)])
def test_a_timeout_of_asv_that_is_no_time_is_left_out(given, kept):
    suite = asv_config.AsvSuite(None, None, asv_config._Config(default_benchmark_timeout=given))
    assert suite.keys()["timeout"] == kept


def test_a_file_that_is_not_utf8_says_how_to_save_it(init):
    output = init({**FOR_ASV, "tools/asv.conf.json": ASV.encode("utf-16")}, code=1)
    assert "asv.conf.json: the file holds something other than text; save it as UTF-8" in output
