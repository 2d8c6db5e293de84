"""A damaged mirror is made anew, and git never goes looking for another repository."""

import shutil

import pytest

from dgl_bot.git import GitError, git, refs
from dgl_bot.mirrors import mirror as mirror_module
from tests.service.world import ONE_STAGE, REPO

SUCCEEDED = "✅ CI test succeeded."


def change_packs(mirror, change):
    for pack in mirror.glob("objects/pack/*.pack"):
        data = pack.read_bytes()
        pack.unlink()
        pack.write_bytes(change(data))


DAMAGE = {
    "head": lambda mirror: (mirror / "HEAD").write_text(""),
    "ref": lambda mirror: (mirror / "refs/heads/main").write_text(""),
    "no refs": lambda mirror: shutil.rmtree(mirror / "refs"),
    "config": lambda mirror: (mirror / "config").write_bytes(bytes(50)),
    "cut": lambda mirror: change_packs(mirror, lambda data: data[: len(data) // 2]),
    "rot": lambda mirror: change_packs(mirror, lambda data: data[:20] + bytes(8) + data[28:]),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_the_next_push_is_built_and_the_repository_around_is_left_alone(world, damage):
    git(world.folder, "init", "--quiet", "--template=")
    identity = {"user.name": "a", "user.email": "a@localhost"}
    git(world.folder, "commit", "--quiet", "--allow-empty", "--message=Settings", config=identity)
    before = refs(world.folder, "refs/")
    pull = world.start(ONE_STAGE).built_pull()
    DAMAGE[damage](world.bot.mirrors[REPO].path)
    pull.push()
    world.settle()
    if damage == "head":
        assert "git mirror was damaged" in world.http.get("/readyz").json()["warnings"][0]
    world.wait(1)
    attempt = world.runner.claim()
    git(world.folder, "index-pack", "--stdin", "--strict", given=[attempt.fetch().partition(b"\n\n")[2]])
    attempt.report()
    assert world.results() == [(2, SUCCEEDED)]
    assert (refs(world.folder, "refs/"), world.http.get("/readyz").json()["warnings"]) == (before, [])


def test_damage_that_only_a_runner_notices_is_gone_at_the_next_attempt(world):
    world.start(ONE_STAGE).open_pull()
    change_packs(mirror := world.bot.mirrors[REPO].path, lambda data: data[:-30] + bytes(4) + data[-26:])
    world.runner.claim().report("abandoned")
    world.runner.claim().fetch()
    git(mirror, "fsck")


def test_git_does_not_search_upwards(tmp_path):
    git(tmp_path, "init", "--quiet")
    (tmp_path / "inner").mkdir()
    with pytest.raises(GitError, match="not a git repository"):
        refs(tmp_path / "inner", "refs/")


@pytest.mark.parametrize("database", ["postgresql"])
def test_commits_that_replicas_have_lost_from_the_blobs_come_from_the_forge(world):
    world.start(ONE_STAGE).open_pull()
    first, *others = (world.folder / "data/blobs/sources").iterdir()
    first.unlink()
    for pack in others:
        pack.write_bytes(pack.read_bytes()[:-9])
    blob_url = (world.folder / "data/blobs").as_uri()
    world.restart(data_dir="elsewhere", blob_url=blob_url)
    attempt = world.runner.claim()
    assert b"PACK" in attempt.fetch()
    world.github.git_is_down = True
    world.restart(data_dir="a third", blob_url=blob_url)
    assert b"PACK" in attempt.fetch()


def test_two_threads_that_find_the_same_damage(world, monkeypatch):
    world.start(ONE_STAGE).open_pull()
    mirror, in_turn = world.bot.mirrors[REPO], mirror_module.in_turn
    DAMAGE["head"](mirror.path)

    def after_the_other(lock):
        monkeypatch.setattr(mirror_module, "in_turn", in_turn)
        assert mirror.discard_if_damaged()
        return in_turn(lock)

    monkeypatch.setattr(mirror_module, "in_turn", after_the_other)
    assert mirror.discard_if_damaged()
