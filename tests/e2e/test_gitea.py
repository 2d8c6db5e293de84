"""Where a real Gitea differs from GitHub."""

import time
from contextlib import closing

from dgl_bot.config.settings import RepositorySettings
from dgl_bot.forges.account import Account
from dgl_bot.forges.gitea import Gitea
from tests.e2e.project import Reader
from tests.service.world import status_of
from tests.support.gitea import GiteaRepository
from tests.support.prerequisites import eventually


def forge_of(hub):
    return closing(Gitea(hub.name, RepositorySettings(**hub.settings()), time.time, Account(time.time)))


def test_permissions_without_being_an_admin(on_gitea):
    with forge_of(on_gitea) as forge:
        found = [
            forge.permission(login) for login in ("Maintainer", "developer", "outsider", "nobody-at-all")
        ]
    assert found == ["admin", "write", "none", "none"]


def test_a_team_that_only_reads_gives_no_permission(gitea, tmp_path):
    gitea.call("maintainer", "POST", "/orgs", username="lab")
    hub = GiteaRepository(gitea, tmp_path, organisation="lab")

    def add_team(login, right):
        rights = {"permission": right, "units_map": {"repo.code": right, "repo.pulls": right}}
        team = gitea.call(
            "maintainer", "POST", "/orgs/lab/teams", name=right, includes_all_repositories=True, **rights
        )
        gitea.call("maintainer", "PUT", f"/teams/{team['id']}/members/{login}")

    with forge_of(hub) as forge:
        add_team("developer", "write")
        assert forge.permission("developer") == "write"
        add_team("outsider", "read")
        assert "outsider" in [user["login"] for user in hub.call("bot", "GET", "/assignees")]
        assert forge.permission("outsider") == "none"
        hub.call("maintainer", "PUT", "/collaborators/bot", permission="admin")
        assert [forge.permission(login) for login in ("maintainer", "outsider")] == ["admin", "none"]


def test_comments_are_found_edited_deleted_and_reacted_to_after_a_rename(on_gitea):
    pull = on_gitea.open_pull({"a.txt": "1"})
    asked = [pull.comment("developer", f"comment {number}")["id"] for number in range(55)]
    with forge_of(on_gitea) as forge:
        on_gitea.name = on_gitea.call("maintainer", "PATCH", "", name="renamed")["full_name"]
        posted = forge.post_comment(pull.number, "one\n\nmarker")
        forge.edit_comment(posted, "two\n\nmarker")
        forge.acknowledge(asked[0])
        repeat = forge.post_comment(pull.number, "one\n\nmarker")
        assert [forge.find_comments(pull.number, end) for end in ("marker", "absent")] == [
            [posted, repeat],
            [],
        ]
        forge.delete_comment(repeat)
        assert [comment.comment_id for comment in forge.comments_since(0)][:55] == asked
    assert pull.bot_comments() == ["two\n\nmarker"]
    assert [r["content"] for r in on_gitea.call("bot", "GET", f"/issues/comments/{asked[0]}/reactions")] == [
        "eyes"
    ]


def test_a_fork_that_moved_while_closed_is_built_at_its_new_head_from_form_deliveries(on_gitea, deployment):
    deployment.configure(repositories={on_gitea.name: on_gitea.settings()})
    deployment.serve()
    on_gitea.send_webhooks_to(deployment.url, content_type="form")
    pull = on_gitea.open_pull({"a.txt": "1"}, fork=True)
    thread = Reader(pull)
    assert thread.next().startswith("To trigger")
    assert thread.next().startswith("Build 1 is waiting")
    pull.set_state("closed")
    assert status_of(thread.next()) == (1, "⚪️ CI test cancelled.")

    deployment.start_runner()
    on_gitea.gitea.call("developer", "PUT", f"/repos/{pull.source}/collaborators/bot", permission="read")
    pull.push({"a.txt": "2"})
    pull.set_state("open")
    result = eventually(lambda: [body for body in pull.bot_comments() if "Build ID: 2" in body], "build 2")[0]
    assert (pull.sha in result, status_of(result)) == (True, (2, "✅ CI test succeeded."))


def test_a_push_to_a_fork_moves_its_time(on_gitea):
    pull = on_gitea.open_pull({"a.txt": "1"}, "outsider", fork=True)
    with forge_of(on_gitea) as forge:
        opened = time.time()
        eventually(lambda: time.time() > int(opened) + 2, "a later second")
        before = forge.pull(pull.number).fork_pushed_at
        pull.push({"a.txt": "2"})
        assert eventually(lambda: 0 < before < forge.pull(pull.number).fork_pushed_at, "its time")


def test_a_closed_pull_request_whose_branches_are_gone_can_be_read(on_gitea):
    pull = on_gitea.open_pull({"a.txt": "1"})
    on_gitea.call("maintainer", "POST", "/branches", new_branch_name="release")
    head = on_gitea.call("maintainer", "PATCH", f"/pulls/{pull.number}", base="release")["head"]["ref"]
    pull.set_state("closed")
    for branch in ("release", head):
        on_gitea.call("maintainer", "DELETE", f"/branches/{branch}")
    with forge_of(on_gitea) as forge:
        assert not forge.pull(pull.number).is_open
