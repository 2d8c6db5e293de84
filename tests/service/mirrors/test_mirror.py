import os
import time

import pytest

from dgl_bot.dispatch import source
from dgl_bot.git import GitError, git, refs
from dgl_bot.mirrors import mirror as module
from dgl_bot.mirrors.mirror import Mirror
from tests.support.repository import Repository


@pytest.fixture
def forge(tmp_path):
    repository = Repository(tmp_path / "forge.git")
    repository.commit("main", {"README": "one"})
    return repository


@pytest.fixture
def mirror(tmp_path):
    return Mirror(tmp_path / "mirror.git")


def fetch_pull(mirror, forge, number):
    sha = forge.commit(f"refs/pull/{number}/head", {f"change-{number}": "x"}, parent="main")
    mirror.update(str(forge.path), lambda _: {}, f"refs/pull/{number}/head")
    return sha


def test_builds_add_no_refs_and_only_so_many_packs(mirror, forge, monkeypatch):
    monkeypatch.setattr(module, "_MOST_PACKS", 3)
    heads = [fetch_pull(mirror, forge, number) for number in range(12)]
    assert mirror.has_all(heads)
    for sha in heads:
        mirror.pin(sha)
    assert len(list(mirror.path.glob("objects/pack/*.pack"))) <= 4
    assert list(refs(mirror.path, "refs/")) == ["heads/main"]


def test_the_branches_come_although_the_pull_requests_ref_is_missing(mirror, forge):
    mirror.update(str(forge.path), lambda _: {}, "refs/pull/1/head")
    assert (mirror.tip("main"), mirror.tip("mai"), mirror.tip("*")) == (forge.sha("main"), None, None)


def test_only_a_commit_that_is_there_can_be_pinned(mirror, forge):
    fetch_pull(mirror, forge, 1)
    with pytest.raises(GitError, match="lacks commit"):
        mirror.pin("1" * 40)


def test_after_some_weeks_only_the_wanted_commits_are_left(mirror, forge):
    head, unwanted = fetch_pull(mirror, forge, 1), fetch_pull(mirror, forge, 2)
    tip = forge.commit("main", {"README": "two"})
    mirror.update(str(forge.path), lambda _: {})
    merged = mirror.merge(tip, head)
    for sha in (merged, unwanted):
        mirror.pin(sha)
    mirror.tidy([merged, unwanted])
    for path in mirror.path.rglob("*"):
        os.utime(path, (time.time() - 30 * 86400,) * 2)
    mirror.tidy([merged, "1" * 40])
    assert git(mirror.path, "ls-tree", "--name-only", merged).split() == ["README", "change-1"]
    assert (mirror.has(head), mirror.has(unwanted)) == (True, False)
    assert list(refs(mirror.path, "refs/")) == ["heads/main"]


def test_signs_of_life_may_precede_a_pack_and_a_failure_says_why(mirror, forge, monkeypatch):
    head = fetch_pull(mirror, forge, 1)
    monkeypatch.setattr(source, "_SILENCE", 0)
    answer = b"".join(source.Source(mirror, [head]).pack([]))
    assert answer.lstrip(b"#\n").startswith(f"{forge.sha('main')} refs/heads/main\n\nPACK".encode())
    failure = b"".join(source.Source(mirror, ["1" * 40]).pack([]))
    assert failure.lstrip(b"#\n") == b"!git pack-objects failed: fatal: bad object " + b"1" * 40 + b"\n"
