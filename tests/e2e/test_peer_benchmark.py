"""dgl-bot's half of `benchmarks/peer`, at a small size. Its steps raise unless the work was really done."""

from contextlib import closing

import pytest

from benchmarks.peer.contenders import DglBot
from benchmarks.peer.work import Work


@pytest.mark.thorough
def test_builds_a_cancel_and_a_log_go_through_and_a_kill_loses_no_answered_webhook(tmp_path):
    work = Work(tmp_path, stamps=1, sleeps=1, logs=1, plain=203)
    with closing(DglBot("dgl-bot", tmp_path / "bot", work.repository)) as bot:
        bot.start(work.shared)
        work.builds_a_second(bot, 3)
        assert work.first_command(bot) > 0
        work.cancel(bot)
        work.write_log(5_000_000)
        work.log(bot)
        statuses = [build["status"] for build in bot.http.get("/api/v1/builds").json()["items"]]
        assert sorted(statuses) == ["cancelled", *["succeeded"] * 5]
        work.webhooks_a_second(bot, 200, seconds=60)
    assert "Traceback" not in (tmp_path / "bot/output.log").read_text()
