"""`dgl-bot history import-asv`."""

import json

import pytest
from typer.testing import CliRunner

from dgl_bot.cli import app
from dgl_bot.tools.asv_history.importing import import_folder
from dgl_bot.tools.asv_history.results import ResultsError
from tests.service.world import REPO
from tests.support.prerequisites import public_data

SERIES = f"/repos/{REPO}/series"


def write(folder, sha, date, results, machine="box"):
    keys = {"commit_hash": sha, "date": date * 1000, "env_name": "py3.12", "params": {"machine": machine}}
    keys |= {"version": 2, "result_columns": ["result", "params", "version"], "results": results}
    (folder / machine).mkdir(parents=True, exist_ok=True)
    (folder / machine / f"{sha[:8]}-py3.12.json").write_text("\ufeff" + json.dumps(keys), encoding="utf-8")


def latest(world):
    return {each["name"]: (each["latest"]["value"], each["unit"]) for each in world.get(SERIES)["items"]}


def test_the_branch_gives_the_order_and_a_second_import_adds_only_what_is_new(world, tmp_path):
    repository, folder = world.start().github.repository, tmp_path / "results"
    commits = [repository.commit("main", {"step": str(number)}) for number in range(12)]
    aside = repository.commit("topic", {"step": "x"}, commits[3])
    for number, sha in enumerate(commits[:-1]):
        # The dates run backwards, as they may after a rebase.
        results = {
            "a.time_sort": [[1 + (number >= 4), float("nan"), None, 7], [["1", "2"], ["'x'", "'y'"]], "v1"],
            "a.Suite.track_size": [[10 if number < 7 else 30], [], "v1" if number < 7 else "v2"],
            "a.time_broken": [None],
        }
        write(folder, sha, 1000 - number, results)
    write(folder, aside, 2000, {"a.Suite.track_size": [[99]]})
    (folder / "benchmarks.json").write_text(
        json.dumps({"version": 2, "a.Suite.track_size": {"unit": "nodes"}})
    )

    done = import_folder(world.bot, REPO, "api", folder)
    assert (done.added, done.known, done.elsewhere) == (34, 0, {aside})
    assert latest(world) == {
        "api.a.time_sort[1, 'x']": (2, "seconds"),
        "api.a.time_sort[2, 'y']": (7, "seconds"),
        "api.a.Suite.track_size": (30, "nodes"),
    }
    steps = [
        (step["after"]["commit"], step["ratio"], step["benchmark_changed"])
        for each in world.get(SERIES)["items"]
        for step in each["change_points"]
    ]
    assert set(steps) == {(commits[4], 2, False), (commits[7], 3, True)}
    first = next(each["id"] for each in world.get(SERIES)["items"] if "[1," in each["name"])
    assert "+100.0%" in world.http.get(f"{SERIES}/{first}", headers=world.reader).text

    write(folder, commits[-1], 1, {"a.Suite.track_size": [[31]]})
    done = import_folder(world.bot, REPO, "api", tmp_path)
    assert (done.added, done.known, latest(world)["api.a.Suite.track_size"]) == (1, 34, (31, "nodes"))


def test_real_results_of_both_formats(world):
    world.start()
    for name in ("v1", "v2"):
        assert import_folder(world.bot, REPO, name, public_data(f"results/asv/{name}")).is_by_date
    found = latest(world)
    assert found["v2.benchmarks_for_is_time.TimeSuite.time_is_time"] == (0.0002238900638297024, "seconds")
    assert found["v2.benchmarks_for_map.PeakMemorySuite.peakmem_sunpy_map"] == (107536384, "bytes")
    assert found["v1.time_units.mem_unit"] == (344, "bytes")
    assert found["v1.time_other.time_parameterized[2]"] == (4, "seconds")
    assert not [name for name in found if "AAA" in name or name.endswith("[3]")]
    steps = {each["name"].rpartition(".")[2]: each["change_points"] for each in world.get(SERIES)["items"]}
    ratios = {name: round(step["ratio"], 2) for name, found in steps.items() for step in found}
    assert ratios == {"time_is_time": 0.73, "time_parse_time": 0.73}
    assert "faster (-27.2%)" in world.http.get("/benchmarks?q=is_time", headers=world.reader).text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"commit_hash": ', "not valid JSON"),
        ('{"version": 3}', "no result of asv's formats 1 or 2, at `version`"),
        (
            '{"version": 2, "commit_hash": "abcdef12", "date": 1, "results": {"a": 1}}',
            "each of its `results`",
        ),
    ],
)
def test_a_bad_file_is_named_and_nothing_is_stored(world, tmp_path, text, message):
    world.start()
    write(tmp_path / "results", "1" * 40, 1, {"time_a": [[1]]})
    (tmp_path / "results/box/abcdef12-py.json").write_text(text)
    with pytest.raises(ResultsError, match=f"abcdef12-py.json: .*{message}"):
        import_folder(world.bot, REPO, "api", tmp_path)
    assert latest(world) == {}


@pytest.mark.parametrize("database", ["sqlite"])
def test_the_command(world, tmp_path):
    world.start()
    write(tmp_path / "results", "1" * 40, 1, {"time_a": [[1]]})

    def run(folder, repo):
        words = [str(folder), "--repo", repo, "--suite", "api", "--config", str(tmp_path / "settings.yml")]
        return CliRunner().invoke(app, ["history", "import-asv", *words]).output

    assert run(tmp_path, "Acme/Widgets").startswith(
        "Added 1 value of 1 commit to 1 series.\nThe default branch"
    )
    assert "did you mean `acme/widgets`?" in run(tmp_path, "acme/widget")
    assert "holds no results of asv" in run(tmp_path / "github.git", REPO)
