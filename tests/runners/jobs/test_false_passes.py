"""A green stage has run, and has passed."""

import random
import shutil

import pytest

from dgl_runner.protocol import Cache
from tests.runners.jobs.test_stage import PASSING, received
from tests.support.prerequisites import lacking

# As `make` would: an output is made anew only if its source is newer. A bad source leaves half of one.
BUILD = """
mkdir -p out
for source in src/*.in; do
    [ -e "$source" ] || continue
    made="out/$(basename "$source" .in).txt"
    if [ ! -e "$made" ] || [ "$source" -nt "$made" ]; then
        echo half > "$made"; grep -v bad "$source" > /dev/null; cp "$source" "$made"; echo "made $made" >> log
    fi
done
"""


@pytest.mark.parametrize(
    "shell", ["bash", "bash -l", "bash +x +o history", "sh", "/bin/bash --noprofile -x", "env A=1 bash"]
)
def test_a_named_shell_stops_at_the_first_failure(served, shell):
    attempts = [
        served.stage("false\ntrue", shell=shell),
        served.stage("true", setup=["false | cat\ntrue"], shell=shell),
    ]
    assert [attempt.wait().outcome for attempt in attempts] == ["failed", "failed"]


def test_only_a_report_that_the_job_wrote_counts(served):
    write = f"echo '{PASSING}' > unit.xml"
    first = served.stage(write, artifacts=["unit.xml"])
    fields = {"junit": ["*.xml"], "receives": received(first)}
    idle, busy = served.stage("true", **fields), served.stage(write, **fields)
    assert (idle.wait().outcome, idle.result.tests) == ("failed", [])
    assert (busy.wait().outcome, len(busy.result.tests)) == ("succeeded", 1)


def test_two_artifacts_with_one_path_must_be_equal_or_follow_each_other(served):
    one, same, other = (served.stage(f"echo {word} > wheel", artifacts=["wheel"]) for word in "aab")
    assert served.stage("true", receives=received(one, same, in_a_row=False)).wait().outcome == "succeeded"
    assert served.stage("grep b wheel", receives=received(one, other)).wait().outcome == "succeeded"
    clash = served.stage("true", receives=received(one, other, in_a_row=False)).wait()
    assert (clash.outcome, '"S0" and "S1" have each kept a different "wheel"' in clash.message) == (
        "failed",
        True,
    )


def test_an_exception_leaves_files_out_of_the_artifacts(served):
    first = served.stage("mkdir o; touch o/a.py o/a.pyc", artifacts=["./o", "!o/*.pyc"])
    second = served.stage("ls o", receives=received(first))
    assert (second.wait().outcome, second.output) == ("succeeded", ["a.py"])


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.thorough) for n in range(1, 8))])
def test_a_cache_never_changes_a_result(served, seed):
    dice, top = random.Random(seed), served.repository.path
    for folder in ("src", "out"):
        shutil.rmtree(top / folder, ignore_errors=True)
        (top / folder).mkdir()
    (top / "out/.keep").touch()
    served.repository.commit({f"src/{name}.in": f"{name}\n" for name in "abc"})
    outcomes, saved_work = set(), 0
    for step in range(16):
        files = sorted([*top.glob("src/*.in"), *top.glob("out/*.h")])
        fresh = top / dice.choice([f"src/{dice.choice('abcde')}.in", f"out/{dice.choice('xy')}.h"])
        change = dice.choice(["edit", "edit", "break", "rename", "delete", "nothing"]) if files else "edit"
        if change in ("edit", "break"):
            fresh.write_text(f"{'bad' if change == 'break' else 'good'} {step}\n")
        elif change == "rename":
            dice.choice(files).rename(fresh)
        elif change == "delete":
            dice.choice(files).unlink()
        served.repository.commit({"README": f"{seed} {step}"})
        scopes = dice.choice([["shared"], ["pull-1", "shared"]])
        steps = ("touch log", BUILD, "grep -r '' out | sort", "wc -l < log")
        cached = served.stage(*steps, folders=["out"], cache=Cache(key=f"random {seed}", scopes=scopes))
        plain = served.stage(*steps)
        assert (cached.wait().outcome, cached.output[:-1]) == (plain.wait().outcome, plain.output[:-1]), step
        outcomes.add(plain.result.outcome)
        saved_work += cached.output != plain.output
        for path in top.glob("src/*.in"):
            if "bad" in path.read_text() and dice.random() < 0.5:
                path.write_text(f"mended {step}\n")
    assert seed or (outcomes, saved_work > 0) == ({"succeeded", "failed"}, True)


def test_a_command_sets_variables_for_the_next_ones(served):
    attempt = served.stage(
        'echo "$A|$B|$C"',
        setup=["""printf 'A=a b=$HOME\\r\\n\\nPATH=%s\\n' "$PATH" >> "$DGL_ENV" """],
        env=[("B", "${ABSENT:-fallback}"), ("C", "${$}{B}")],
    )
    assert (attempt.wait().outcome, attempt.output) == ("succeeded", ["a b=$HOME|fallback|${B}"])
    for command, words in (
        ('echo export A=1 >> "$DGL_ENV"', "is not NAME=value"),
        ('ln -sf /etc/passwd "$DGL_ENV"', "cannot be read"),
        ('head -c 200000 /dev/zero >> "$DGL_ENV"', "over the limit of 128 KiB"),
    ):
        result = served.stage(command, "true").wait()
        assert (result.outcome, words in result.message) == ("failed", True)


def test_submodules_are_fetched_on_request_and_a_failure_to_is_the_stages(service, start_runner, tmp_path):
    library = type(service.repository)(tmp_path / "library")
    service.repository.git("-c", "protocol.file.allow=always", "submodule", "add", library.path, "third")
    service.repository.commit({})
    allowed = {"GIT_ALLOW_PROTOCOL": "file"}
    start_runner("--sandbox", "off", "--pass-env", *allowed, variables=allowed)
    assert service.stage("test ! -e third/README").wait().outcome == "succeeded"
    assert service.stage("grep first third/README", submodules=True).wait().outcome == "succeeded"
    shutil.rmtree(library.path)
    result = service.stage("true", submodules=True).wait()
    assert (result.outcome, result.message[:35]) == ("failed", "The submodules could not be fetched")


@pytest.mark.thorough
def test_a_venv_has_the_version_that_was_asked_for(served):
    served.stage("true").wait()
    versions = [each.split()[-1] for each in served.hellos[-1].capabilities if each.startswith("Python ")]
    if len(versions) < 2:
        lacking("put a second version of Python on PATH")
    for version in versions:
        attempt = served.stage("python -V", venv=version)
        assert (attempt.wait().outcome, attempt.output[-1][: len(version) + 8]) == (
            "succeeded",
            f"Python {version}.",
        )
    assert served.stage("true", venv="3.2").wait().outcome == "error"
