"""Do lists and details stay as quick when ten times as much is stored?

    python benchmarks/service/lookups.py [--builds 100000] [--postgres URL URL] [--keep FOLDER]

Two services, one with a tenth of the other's builds and test results, answer the same requests in turns.
They are called in this process, so that no network hides a difference. A ratio above 2 makes it exit with 1.
"""

import argparse
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import stored_history
from fastapi.testclient import TestClient

from dgl_bot.bot import Bot
from dgl_bot.config.settings import Settings
from dgl_bot.server.app import create_app
from dgl_bot.store.tokens import create_token

NOW = 1_800_000_000
LIMIT = 2
R = "/api/v1/repos/acme/busy"
FILTERS = [
    "",
    "repo=acme/busy",
    "repo=acme/quiet",
    "status=failed",
    "status=error",
    "status=running",
    "kind=regression",
    "kind=bisect",
    "kind=ci&status=succeeded",
    "kind=regression&status=overrun",
    "kind=bisect&status=succeeded",
    "sha={sha}",
    "sha={sha}&status=succeeded&kind=ci",
    "repo=acme/busy&pull={pull}&status=failed",
    "branch=main",
    "branch=main&status=failed",
    "branch=main&status=overrun",
    "branch=main&kind=regression",
    "branch=release",
    "cursor={middle}",
]
REQUESTS = [
    # A page of 20 leaves less of the time to shaping the answer, which is the same on both sides.
    *(f"/api/v1/builds?limit=20&{query}".rstrip("&") for query in FILTERS),
    "/api/v1/builds",
    *(
        f"/api/v1/builds/{{failed}}{part}"
        for part in ("", "/tests", "/tests?outcome=failed", "/attempts", "/log")
    ),
    "/api/v1/builds/{compared}/benchmarks",
    # The end of a log of 10 MB and of 100 MB. Every request has a `Range`, which only the first heeds.
    "/api/v1/builds/{compared}/log/raw?stage=Lint Check",
    "/api/v1/builds/{compared}/log/events?stage=Lint Check&offset=-65536&wait=0",
    "/builds/{compared}/log?stage=Lint Check",
    *(
        R + part
        for part in (
            "",
            "/badge.svg",
            "/flaky",
            "/pulls?limit=20",
            "/pulls?state=open",
            "/pulls?state=closed&limit=20",
        )
    ),
    *(f"{R}/pulls/{{pull}}{part}" for part in ("", "/builds", "/builds/1")),
    *(f"{R}/series{part}" for part in ("", "/1", "/1/points")),
    *(f"/api/v1/{part}" for part in ("repos", "runners", "queue")),
    *(
        "/",
        "/?status=error",
        "/?repo=acme/quiet",
        "/pulls",
        "/flaky",
        "/runners",
        "/benchmarks",
    ),
    *(f"/builds/{{failed}}{part}" for part in ("", "/tests", "/log?stage=Unit test")),
    *("/builds/{compared}/comparison", "/repos/acme/busy/pulls/{pull}", "/repos/acme/busy/series/1"),
]


def service(stack, folder, builds, database_url):
    """A client of it, and the values for the requests' placeholders."""
    repositories = {repo: {"forge": "local", "path": folder} for repo in stored_history.REPOS}
    settings = Settings(data_dir=folder, database_url=database_url, repositories=repositories)
    bot = stack.enter_context(closing(Bot(settings, "http://bot.test", lambda: NOW)))
    if stored_history.sizes(bot.db)[0] == 0:
        stored_history.fill(bot.db, builds, NOW)
    print("{:,} builds and {:,} test results".format(*stored_history.sizes(bot.db)), file=sys.stderr)
    with bot.change() as change:
        headers = {"Authorization": f"Bearer {create_token(change.session, NOW, 'read')}"}
    client = stack.enter_context(TestClient(create_app(bot), headers=headers))

    def newest(**filters):
        found = client.get("/api/v1/builds", params={"repo": "acme/busy", "cursor": builds - 500, **filters})
        return next(build for build in found.json()["items"] if build["pull"])

    failed = newest(status="failed", kind="ci")
    values = {"failed": failed["id"], "pull": failed["pull"], "sha": failed["sha"][:8], "middle": builds // 2}
    values["compared"] = newest(kind="regression", status="succeeded")["id"]
    stored_history.add_log(bot, values["compared"], builds // 1000)
    return client, values


def seconds(clock, client, path):
    start = clock()
    client.get(path, headers={"Range": "bytes=-65536"}).raise_for_status()
    return clock() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--builds", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument(
        "--postgres", nargs=2, metavar="URL", default=(None, None), help="two empty databases"
    )
    parser.add_argument(
        "--keep", type=Path, help="a folder in which the filled databases are kept, and found again"
    )
    options = parser.parse_args()
    # SQLite works in this process, so its CPU time holds everything, and leaves out the machine's other load.
    clock = time.perf_counter if options.postgres[0] else time.process_time
    with ExitStack() as stack:
        folder = options.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        counts = (options.builds // 10, options.builds)
        sides = [
            service(stack, folder / str(n), n, url) for n, url in zip(counts, options.postgres, strict=True)
        ]
        print(f"{'ms':>7} {'ms':>7} {'ratio':>6}")
        ratios = []
        for request in REQUESTS:
            rounds = [
                [seconds(clock, client, request.format(**values)) for client, values in sides]
                for _ in range(options.rounds + 1)
            ]
            small, large = (statistics.median(times) for times in zip(*rounds[1:], strict=True))
            ratios.append(large / small)
            print(f"{small * 1000:7.1f} {large * 1000:7.1f} {ratios[-1]:6.2f}  {request}", flush=True)
    print(f"{len(ratios)} requests: median ratio {statistics.median(ratios):.2f}, worst {max(ratios):.2f}")
    return max(ratios) > LIMIT


if __name__ == "__main__":
    sys.exit(main())
