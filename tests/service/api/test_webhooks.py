import hmac
import json
from urllib.parse import urlencode

import pytest

from dgl_bot.commands.model import Invalid
from dgl_bot.commands.parser import MAX_COMMENT_CHARS
from dgl_bot.forges.gitea import GiteaWebhook
from dgl_bot.forges.github import GitHubWebhook
from dgl_bot.forges.payloads import Comment
from dgl_bot.forges.protocol import Commented, PullChanged, Pushed, QueueChanged
from dgl_bot.forges.webhooks import MalformedError
from dgl_bot.handlers.verbs import parse
from tests.support.github import SECRET, signed
from tests.support.prerequisites import public_data


def answer(world, forge="github", **request):
    reply = world.http.post(f"/webhooks/{forge}", **request)
    return reply.status_code, reply.json().get("status") or reply.json()["error"]["code"]


@pytest.mark.parametrize("form", [False, True], ids=["json", "form"])
def test_a_delivery_is_stored_before_it_is_answered_and_counts_once(world, form):
    world.start().github.open_pull(title="Größe + 100% & more")
    request = signed(*world.github.deliveries.pop(), form=form)
    assert answer(world, **request) == (202, "accepted")
    world.restart()
    assert answer(world, **request) == (202, "duplicate")
    assert world.reply().startswith("To trigger")


def test_bad_deliveries_get_a_clear_answer_and_the_service_carries_on(world):
    world.start().github.open_pull()
    kind, payload = world.github.deliveries[0]
    good = signed(kind, payload)
    elsewhere = {**payload, "repository": {"id": 1, "full_name": "acme/other"}}
    non_ascii = {**good["headers"], "X-Hub-Signature-256": "sha256=é".encode()}
    assert answer(world, **signed(kind, payload, secret="wrong")) == (401, "bad_signature")
    assert answer(world, content=good["content"]) == (401, "bad_signature")
    assert answer(world, content=good["content"] + b" ", headers=good["headers"]) == (401, "bad_signature")
    assert answer(world, content=good["content"], headers=non_ascii) == (401, "bad_signature")
    assert answer(world, "gitea", **good) == (401, "bad_signature")
    for broken in (b'{"action": ', b"", b"[]", b"\xff\xfe", b"[" * 100_000, b'{"action": "opened"}'):
        assert answer(world, **signed(kind, broken)) == (400, "malformed")
    assert answer(world, **signed(kind, elsewhere)) == (404, "unknown_repository")
    assert answer(world, **signed(kind, bytes(25 * 2**20 + 1))) == (413, "too_large")
    assert answer(world, **signed("ping", {"zen": "x"})) == (202, "ignored")
    assert answer(world, **signed("star", payload)) == (202, "ignored")
    assert world.reply().startswith("To trigger")


def test_one_repositorys_secret_does_not_speak_for_another(world):
    other = world.github.settings() | {"webhook_secret": "other"}
    world.start(
        repositories={"acme/widgets": world.github.settings(), "acme/other": other}
    ).github.open_pull()
    assert answer(world, **signed(*world.github.deliveries.pop(), secret="other")) == (
        404,
        "unknown_repository",
    )


def test_gitea_signs_the_json_inside_a_form():
    inner = json.dumps({"title": "é & + \\x41 %41"}, ensure_ascii=False).encode()
    headers = {"x-gitea-signature": hmac.new(SECRET.encode(), inner, "sha256").hexdigest()}
    webhook = GiteaWebhook(headers, urlencode({"payload": inner}).encode())
    assert webhook.is_signed_with(SECRET)
    assert not webhook.is_signed_with("wrong")


def test_every_public_example_payload_is_handled_or_ignored(world):
    files = [path for path in public_data("github").glob("*.json") if "openapi" not in path.name]
    names = {json.loads(path.read_bytes()).get("repository", {}).get("full_name") for path in files} - {None}
    world.start(repositories={name.lower(): world.github.settings() for name in names})
    events = {}
    for path in files:
        request = signed(path.name.partition(".")[0], path.read_bytes())
        opened = GitHubWebhook(
            {k.lower(): v for k, v in request["headers"].items()}, request["content"]
        ).open()
        assert answer(world, **request) == (202, "accepted" if opened else "ignored"), path.name
        events[path.stem] = opened and type(opened.event)
    world.expects_failures = True  # the fake has none of these repositories
    assert len(files) == 25
    assert {name: kind for name, kind in events.items() if kind} == {
        **{path.stem: PullChanged for path in files if path.name.startswith("pull_request.")},
        "issue_comment.created.on-pull-request": Commented,
        "merge_group.checks_requested": QueueChanged,
        "push.with-new-branch": Pushed,
    }


def test_of_a_comment_past_the_limit_only_enough_to_refuse_it_is_kept():
    event = Comment(id=1, body="@dgl-bot\n" + "x" * 2**20, created_at=0).event(1)
    assert (len(event.body), parse(event.body)) == (MAX_COMMENT_CHARS + 1, [Invalid("long_comment")])


def test_a_form_with_a_stray_percent_sign_is_malformed():
    with pytest.raises(MalformedError, match="not valid JSON"):
        GiteaWebhook({"x-gitea-event": "ping"}, b"payload=%7B%%7D").open()


def test_a_form_past_its_limit_is_told_to_be_json(world):
    world.start()
    request = signed("push", b"payload=" + b"+" * GitHubWebhook.MAX_FORM_BYTES)
    reply = world.http.post("/webhooks/github", **request)
    assert (reply.status_code, reply.json()["error"]["message"]) == (
        413,
        "A form is at most 4 MiB. Set the webhook's content type to application/json.",
    )
