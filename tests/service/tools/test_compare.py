"""`dgl-bot compare`, in repositories as people have them."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import venv

import pytest
from typer.testing import CliRunner

from dgl_bot.cli import app
from dgl_bot.git import git
from dgl_bot.tools.compare import copies, revisions
from dgl_bot.tools.compare.suites import default_python
from dgl_runner.measure.plan import MeasureError
from tests.runners.measure.project import alive, wait_until
from tests.support.prerequisites import lacking

COMPARE = [sys.executable, "-m", "dgl_bot", "compare"]
REPORTS = 'echo "cost $(cat cost) ms" > "$DGL_RESULTS_FILE"'


@pytest.fixture(autouse=True)
def own_git_settings(tmp_path, monkeypatch):
    (tmp_path / "gitconfig").write_text(
        '[user]\nname=t\nemail=t@localhost\n[protocol "file"]\nallow=always\n[init]\ndefaultBranch=main\n'
        "[uploadpack]\nallowFilter=true\nallowAnySHA1InWant=true\n"
    )
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))


def commit(folder, **files):
    if not folder.exists():
        git(folder.parent, "init", folder.name)
    for name, text in files.items():
        (folder / name).write_text(text)
    git(folder, "add", "--all")
    git(folder, "commit", "--allow-empty", "--message=change")
    return git(folder, "rev-parse", "HEAD")


@pytest.fixture
def repository(tmp_path):
    """On the branch `topic`, whose cost is 30. It left `main` at a cost of 10."""
    commit(folder := tmp_path / "repository", cost="10")
    git(folder, "switch", "--create", "topic")
    commit(folder, cost="30")
    return folder


def write_suite(folder, **keys):
    (folder / ".dgl-bot.yml").write_text(
        json.dumps({"suites": {"s": {"kind": "command", "run": REPORTS, **keys}}})
    )


def compare(folder, *words, **variables):
    env = os.environ | variables
    return subprocess.run([*COMPARE, *words], cwd=folder, env=env, capture_output=True, encoding="utf-8")


def copy_of(folder, name, with_working_tree=False):
    target = folder.parent / "copy"
    shutil.rmtree(target, ignore_errors=True)
    copies.make(folder, target, git(folder, "rev-parse", name), with_working_tree, print)
    return target


def test_which_two_commits_are_compared(repository):
    fork, topic = (git(repository, "rev-parse", name) for name in ("main", "topic"))
    git(repository, "switch", "main")
    main, said = commit(repository, other="1"), []
    git(repository, "switch", "topic")
    git(repository, "tag", "main", "topic")

    def sides(base, head=None):
        found = revisions.resolve(repository, base, head, said.append)
        return found.base, found.head, found.with_working_tree

    assert sides("main") == (fork, topic, True)
    assert said == [f"main has moved on by 1 commit. The base is the merge base, {fork[:10]}."]
    assert sides("main", "topic") == sides("main..topic") == sides("main..") == (main, topic, False)
    assert sides("main...HEAD") == (fork, topic, False)
    git(repository, "merge", "--no-commit", main)
    assert sides("main") == (main, topic, True)


def test_a_shallow_clone(repository, tmp_path):
    git(tmp_path, "clone", "--depth=1", repository.as_uri(), clone := str(tmp_path / "clone"))
    clone, said = tmp_path / clone, []
    with pytest.raises(MeasureError, match="This clone is shallow: `git fetch --unshallow"):
        revisions.resolve(clone, "HEAD~1", None, said.append)
    git(clone, "fetch", "--depth=1", "origin", "main:refs/remotes/origin/main")
    assert revisions.resolve(clone, "main", None, said.append).base == git(repository, "rev-parse", "main")
    assert "lacks the merge base" in said[0] and (copy_of(clone, "origin/main") / "cost").read_text() == "10"


def test_a_blobless_clone_gives_the_whole_base_or_a_remedy(repository, tmp_path):
    git(tmp_path, "clone", "--filter=blob:none", repository.as_uri(), "clone")
    clone = tmp_path / "clone"
    before = sorted(clone.rglob("*"))
    assert (copy_of(clone, "origin/main") / "cost").read_text() == "10"
    assert sorted(clone.rglob("*")) == before
    repository.rename(tmp_path / "gone")
    with pytest.raises(MeasureError, match="Run `git fetch --refetch") as refusal:
        copy_of(clone, "origin/main")
    (tmp_path / "gone").rename(repository)
    git(clone, *str(refusal.value).split("`")[1].split()[1:])
    repository.rename(tmp_path / "gone")
    assert (copy_of(clone, "origin/main") / "cost").read_text() == "10"


def test_each_side_has_its_own_submodule_and_the_set_up_keeps_it(repository, tmp_path):
    old, _ = commit(tmp_path / "dep", cost="1"), commit(tmp_path / "dep", cost="2")
    git(repository, "submodule", "add", "../dep")
    git(repository / "dep", "checkout", old)
    commit(repository)
    git(tmp_path, "clone", "--recurse-submodules", "repository", "home/clone")
    clone = tmp_path / "home/clone"
    git(clone / "dep", "checkout", "main")
    for with_working_tree, cost in ((False, "1"), (True, "2")):
        copy = copy_of(clone, "HEAD", with_working_tree)
        assert (copy / "dep/cost").read_text() == cost
        git(copy, "submodule", "update", "--init")
        assert (copy / "dep/cost").read_text() == cost
    git(tmp_path, "clone", "repository", "home/bare")
    git(copy := copy_of(tmp_path / "home/bare", "HEAD"), "submodule", "update", "--init")
    assert (copy / "dep/cost").read_text() == "1"


def test_lfs_files_are_fetched_for_either_side(tmp_path):
    if not shutil.which("git-lfs"):
        lacking("git-lfs is not installed")
    git(tmp_path, "lfs", "install", "--skip-repo")
    commit(first := tmp_path / "first", **{".gitattributes": "cost filter=lfs -text"}, cost="10")
    commit(first, cost="30")
    git(tmp_path, "clone", first.as_uri(), "clone", env={"GIT_LFS_SKIP_SMUDGE": "1"})
    assert (copy_of(tmp_path / "clone", "HEAD~1") / "cost").read_text() == "10"
    assert (copy_of(tmp_path / "clone", "HEAD", with_working_tree=True) / "cost").read_text() == "30"
    shutil.rmtree(first)
    with pytest.raises(MeasureError, match="Run `git lfs fetch origin"):
        copy_of(tmp_path / "clone", "HEAD~1")


def test_the_head_is_the_working_tree_whatever_was_done_to_it(repository):
    (repository / "folder").mkdir()
    commit(repository, gone="", unstaged="", becomes_folder="", sparse="kept", **{"folder/file": ""})
    git(repository, "rm", "-r", "gone", "becomes_folder", "folder")
    git(repository, "update-index", "--skip-worktree", "sparse")
    git(repository, "config", 'url.a"\\b.insteadOf', 'line\n"#;')
    (repository / "becomes_folder").mkdir()
    for name in ("becomes_folder/file", "folder", "cost", "ignored"):
        (repository / name).write_text("new")
    for name in ("unstaged", "sparse"):
        (repository / name).unlink()
    (repository / ".git/info/exclude").write_text("ignored")
    copy = copy_of(repository, "HEAD", with_working_tree=True)
    files = {path.relative_to(copy): path for path in copy.rglob("*") if path.is_file()}
    assert {str(name): path.read_text() for name, path in files.items() if name.parts[0] != ".git"} == {
        **dict.fromkeys(("becomes_folder/file", "folder", "cost"), "new"),
        "sparse": "kept",
    }
    assert git(copy, "config", 'url.a"\\b.insteadOf') == 'line\n"#;'


def test_from_a_hook_it_leaves_the_index_alone_and_ends_a_daemon(repository, tmp_path):
    commit(tmp_path / "dep", source="")
    daemon = f"setsid sleep 600 > /dev/null 2>&1 & echo $! >> {tmp_path}/daemons"
    write_suite(repository, setup=[f"git clone -q {tmp_path}/dep", daemon], fail_on_regression=True)
    index = repository / ".git/index"
    before = index.read_bytes()
    done = compare(repository, "main", "--json", GIT_DIR=str(index.parent), GIT_INDEX_FILE=str(index))
    found = json.loads(done.stdout)
    assert (done.returncode, found["status"], found["benchmarks"][0]["verdict"]) == (1, "failed", "slower")
    assert index.read_bytes() == before
    assert [alive(pid) for pid in (tmp_path / "daemons").read_text().split()] == [False, False]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_however_it_ends_it_leaves_nothing(repository, tmp_path, number):
    (temporary := tmp_path / "temporary").mkdir()
    mark = tmp_path / "daemon"
    write_suite(repository, setup=f"setsid sleep 600 & echo $! > {mark}.new; mv {mark}.new {mark}; sleep 600")
    with subprocess.Popen(
        [*COMPARE, "main"], cwd=repository, env=os.environ | {"TMPDIR": str(temporary)}
    ) as run:
        wait_until(mark.exists)
        run.send_signal(number)
    wait_until(lambda: not any(temporary.iterdir()) and not alive(mark.read_text()))


def test_with_nothing_compared_it_exits_with_1_and_names_an_ignored_file(repository):
    commit(repository, **{".gitignore": "generated.py", "generated.py": ""})
    write_suite(repository, run='python -c "import generated"')
    done = compare(repository, "main")
    assert done.returncode == 1 and "git ignores generated.py" in done.stderr
    assert done.stdout.splitlines()[-2:] == [
        "\u26a0\ufe0f Regression test could not run.",
        "0 slower, 0 faster, 0 unchanged, 0 inconclusive, 1 not compared.",
    ]


def in_process(folder, monkeypatch, *words):
    monkeypatch.chdir(folder)
    return CliRunner().invoke(app, ["compare", *map(str, words)], catch_exceptions=False)


def test_a_threshold_a_gate_and_the_report_in_one_file(repository, monkeypatch, tmp_path):
    write_suite(repository, run='echo "<script>cost $(cat cost) ms" > "$DGL_RESULTS_FILE"')
    (repository / "cost").write_text("11")
    report = tmp_path / "report.html"
    done = in_process(repository, monkeypatch, "main", "--fail-on-regression", "--markdown", "--html", report)
    assert (done.exit_code, "The head has uncommitted changes." in done.stdout) == (1, True)
    page = report.read_text("utf-8")
    assert all(
        part in page for part in ("found 1 slower", "&lt;script&gt;cost", 'class="samples"', "<style>")
    )
    assert "<script" not in page
    assert {address[:1] for address in re.findall(r'(?:href|src)="(?!data:)([^"]*)', page)} == {"#"}
    done = in_process(
        repository, monkeypatch, "main", "--fail-on-regression", "--threshold", "15%", "--budget", "5m"
    )
    assert (done.exit_code, "1 unchanged" in done.stdout) == (0, True)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--threshold 5", "expected a share between 0 and 100%"),
        ("--budget 5", "expected a time with its unit"),
        ("--python .", "there is no interpreter"),
        ("--html absent/report.html", "cannot be written"),
        ("--markdown --json", "goes with neither"),
        ("--affected --base-python python3", "would miss one of the environment"),
    ],
)
def test_a_bad_option_is_refused_before_anything_is_measured(repository, monkeypatch, words, message):
    write_suite(repository)
    done = in_process(repository, monkeypatch, "main", *words.split())
    assert done.exit_code and message in " ".join(done.output.replace("│", "").split())


def test_two_environments_are_compared_as_they_are(repository, monkeypatch, tmp_path):
    for name, cost in (("old", 10), ("new", 20)):
        venv.create(tmp_path / name, symlinks=True)
        (packages,) = (tmp_path / name).glob("lib/*/site-packages")
        (packages / "mylib.py").write_text(f"COST = {cost}")
    run = """python -c "import mylib; print('cost', mylib.COST, 'ms')" > "$DGL_RESULTS_FILE" """
    write_suite(repository, run=run, imports="mylib", venv=True, setup="exit 1")
    commit(repository)
    pythons = ("--base-python", tmp_path / "old/bin/python", "--python", tmp_path / "new/bin/python")
    (row,) = json.loads(in_process(repository, monkeypatch, "HEAD", "--json", *pythons).stdout)["benchmarks"]
    assert (row["verdict"], row["ratio"]) == ("slower", pytest.approx(2))
    # Two commits would pass for each other, if each side imported the environment's copy.
    assert "outside its own checkout" in in_process(repository, monkeypatch, "main", *pythons).output


def test_a_project_that_needs_a_newer_python_gets_one_or_a_quick_refusal(tmp_path, monkeypatch):
    git(tmp_path, "init", "--quiet")
    (tmp_path / "pyproject.toml").write_text('[project]\nname = "a"\nrequires-python = ">=3.90"\n')
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    (tmp_path / "python3.90").symlink_to("/bin/false")
    with pytest.raises(MeasureError, match=r"needs Python 3\.90 or newer"):
        default_python(tmp_path, print)
    (tmp_path / "python3.91").symlink_to("/bin/true")
    assert default_python(tmp_path, print) == str(tmp_path / "python3.91")
