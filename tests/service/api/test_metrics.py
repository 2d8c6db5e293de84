"""What `/metrics` tells an operator."""

from prometheus_client.parser import text_string_to_metric_families

from tests.service.world import ONE_STAGE


def test_metrics_tell_of_the_queue_the_outbox_and_outcomes(world):
    world.start("stages: [{name: A, run: x}, {name: B, run: x, runs_on: gpu}]")
    world.add_runner("gpu")
    world.open_pull(), world.open_pull({".dgl-bot.yml": ONE_STAGE})
    world.wait(20)
    world.expects_failures = True
    world.github.fail("POST .*/comments", 502, times=100)
    world.runner.claim()
    world.runner.claim().report("failed")
    world.wait(5)
    world.background.watch()
    text = world.http.get("/metrics").text
    found = {
        (sample.name.removeprefix("dgl_bot_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    expected = {
        ("queue_depth", "cpu"): 0,
        ("queue_depth", "gpu"): 1,
        ("queue_oldest_seconds", "gpu"): 25,
        ("queue_wait_seconds_sum", "cpu"): 40,
        ("runners_online", "gpu"): 1,
        ("jobs_running",): 1,
        ("outbox_pending",): 1,
        ("outbox_oldest_seconds",): 5,
        ("builds_finished_total", "ci", "failed"): 1,
        ("jobs_finished_total", "failed"): 1,
        ("attempts_finished_total", "reported"): 1,
        ("replicas",): 1,
    }
    assert {key: found.get(key) for key in expected} == expected
    assert "widgets" not in text
