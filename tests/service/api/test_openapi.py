"""The OpenAPI description, and whether the service keeps to it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from dgl_bot.api.rest.examples import EXAMPLES
from tests.service.serving import serving
from tests.service.world import PIPELINE, REPO, benchmark, case
from tests.support.manual import PAGES
from tests.support.repository import Repository

CHECKS = ",".join(
    ["not_a_server_error"]
    + [
        f"{part}_conformance"
        for part in ("status_code", "content_type", "response_headers", "response_schema")
    ]
)


@pytest.mark.parametrize("database", ["sqlite"])
def test_each_body_has_a_valid_example_and_each_route_is_in_the_manual(world):
    document = world.start().http.get("/openapi.json").json()
    schemas = document["components"]["schemas"]
    operations = {
        (method, path): found
        for path in document["paths"]
        for method, found in document["paths"][path].items()
    }
    bodies = str([(found["responses"], found.get("requestBody")) for found in operations.values()])
    used = set(re.findall(r"#/components/schemas/(\w+)", bodies))
    assert [name for name in used if not schemas[name].get("examples")] == []
    assert EXAMPLES.keys() <= schemas.keys()
    for name in used:
        Draft202012Validator({**schemas[name], "components": document["components"]}).validate(
            schemas[name]["examples"][0]
        )

    def short(path):
        return (
            re.sub(r"{\w+}", "{}", path).replace("/api/v1/repos/{}/{}", "R").replace("/api/v1/builds/{}", "B")
        )

    manual = re.sub(r"{\w+}", "{}", PAGES["docs/reference/rest"])
    assert [
        path
        for method, path in operations
        if not re.search(rf"`{method.upper()} {re.escape(short(path))}[`?]", manual)
    ] == []


@pytest.mark.parametrize("database", ["sqlite"])
def test_the_docs_page_and_the_schemas_come_from_the_service_itself(world):
    page = world.start().http.get("/docs")
    assert "unsafe" not in page.headers["content-security-policy"]
    links = re.findall(r'(?:src|href)="(?!data:)([^"]+)"', page.text)
    assert [world.http.get(page.url.join(link)).status_code for link in links] == [200] * 4
    assert world.http.get("/api/v1/schemas/pipeline.json").json()["title"] == ".dgl-bot.yml"


def fill(world):
    """Something of every kind: six builds, the last of them unfinished."""
    local = Repository(world.folder / "local.git")
    local.commit("main", {".dgl-bot.yml": PIPELINE})
    local.commit("change", {"a": "1"}, parent="main")
    repositories = {REPO: world.github.settings(), "me/local": {"forge": "local", "path": str(local.path)}}
    world.start(
        PIPELINE.replace("perf/kernel", "perf/kernel, history: {push: true}"), repositories=repositories
    )
    pull = world.open_pull()

    def finish_all(outcome):
        while attempt := world.runner.claim():
            attempt.log("output\n")
            attempt.call("PUT", "artifacts", content=b"archive")
            if attempt.work.kind == "benchmarks":
                samples = [{"base": [0.002], "head": [0.003]}]
                attempt.report(benchmarks=[benchmark("kernel.sort", "slower", 1.5, samples=samples)])
            else:
                attempt.report(
                    outcome if attempt.stage == "Unit test" else "succeeded", tests=[case("a", flaky=True)]
                )

    finish_all("failed")
    for command in ("run cpu kernel", "bisect cpu kernel"):
        world.say(pull, "maintainer", f"@dgl-bot {command}")
    world.github.push_to_main({"b": "1"})
    finish_all("succeeded")
    world.say(pull, "maintainer", "@dgl-bot retry")
    world.runner.claim().log("so far")
    admin = world.token("admin")
    world.http.post(
        "/api/v1/repos/me/local/pulls", json={"head": "change", "base": "main"}, headers=admin
    ).raise_for_status()
    return admin


@pytest.mark.parametrize(
    ("database", "phases", "examples"),
    [
        ("postgresql", "fuzzing", "6"),
        pytest.param("sqlite", "examples,coverage,fuzzing", "30", marks=pytest.mark.thorough),
        pytest.param("postgresql", "examples,coverage,fuzzing", "30", marks=pytest.mark.thorough),
    ],
)
def test_schemathesis_finds_no_server_error_and_no_reply_outside_the_schema(
    world, tmp_path, phases, examples
):
    admin = fill(world)
    assert len(world.get("/builds", repo=REPO)["items"]) == 6
    assert world.get(f"/repos/{REPO}/series")["items"] and world.get(f"/repos/{REPO}/flaky")["items"]
    with serving(world) as url:
        command = [
            *(Path(sys.executable).with_name("schemathesis"), "run", f"{url}/openapi.json"),
            *("--phases", phases, "--max-examples", examples),
            *("--checks", CHECKS, "--header", f"Authorization: {admin['Authorization']}", "--seed", "7"),
            *("--generation-database", "none", "--suppress-health-check", "all", "--no-shrink", "--no-color"),
        ]
        env = os.environ | {"SCHEMATHESIS_HOOKS": str(Path(__file__).with_name("fuzzing_hooks.py"))}
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    world.expects_failures = True  # the forge's limit on writes holds some announcements back
    world.replies()
    print(done.stdout, done.stderr)
    assert done.returncode == 0
