"""What ten times as many benchmarks cost, and whether two shards give the verdicts of one.

    python -m benchmarks.real_suites.scaling CHECKOUT --files GLOB
    python -m benchmarks.real_suites.scaling CHECKOUT --slow FILE:FUNCTION

With `--files`, each of those files of benchmarks gets nine copies. With `--slow`, a pull request makes that
function do its work twice, and a service with two runners compares it once whole and once in two shards.
"""

import argparse
import shutil
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import httpx
import yaml

from benchmarks.real_suites.checkout import Checkout
from tests.support.processes import Deployment

_TWICE = "\n\n{0} = (lambda f: lambda *args, **kwargs: [f(*args, **kwargs), f(*args, **kwargs)][1])({0})\n"
_PULLS = "/repos/me/project/pulls"


def tenfold(checkout: Checkout, pattern: str, tests: str) -> None:
    checkout.compare("--list")
    few = checkout.compare("--tests", tests)
    for file in list(checkout.folder.glob(pattern)):
        for number in range(2, 11):
            shutil.copy(file, file.with_stem(f"{file.stem}_{number}"))
    checkout.commit()
    checkout.compare("--list")
    many = checkout.compare("--tests", tests)
    for run in (few, many):
        verdicts = dict(Counter(row["verdict"] for row in run.rows))
        print(
            f"{len(run.rows)} benchmarks: {run.seconds:.0f} s, {run.peak_bytes / 2**20:.0f} MiB, {verdicts}"
        )
    print(
        f"Time: {many.seconds / few.seconds:.1f} times. Memory: {many.peak_bytes / few.peak_bytes:.2f} times."
    )


def _on_the_service(http: httpx.Client, branch: str) -> dict[str, str]:
    pull = f"{_PULLS}/{http.post(_PULLS, json={'head': branch, 'base': 'base'}).json()['number']}"
    build = http.post(f"{pull}/builds", json={"command": "run", "instance": "cpu"}).raise_for_status().json()
    while not (build := http.get(f"/builds/{build['id']}").json())["finished_at"]:
        time.sleep(1)
    rows = http.get(f"/builds/{build['id']}/benchmarks.json").json()["benchmarks"]
    runners = {attempt["runner"] for attempt in http.get(f"/builds/{build['id']}/attempts").json()["items"]}
    print(f"{branch}: {len(runners)} runners, {dict(Counter(row['verdict'] for row in rows))}")
    return {row["name"]: row["verdict"] for row in rows}


def sharded(checkout: Checkout, slow: str, folder: Path) -> None:
    file, function = slow.split(":")
    pipeline = yaml.safe_load((checkout.folder / ".dgl-bot.yml").read_text()) | {"stages": []}
    suites = {name: suite for name, suite in pipeline["suites"].items() if suite["kind"] != "tests"}
    checkout.git("branch", "base")
    with (checkout.folder / file).open("a") as source:
        source.write(_TWICE.format(function))
    for shards in (1, 2):
        checkout.git("switch", "--quiet", "--create", f"shards-{shards}")
        pipeline["suites"] = {name: suite | {"shards": shards} for name, suite in suites.items()}
        (checkout.folder / ".dgl-bot.yml").write_text(yaml.safe_dump(pipeline))
        checkout.commit()
    with closing(Deployment(folder)) as deployment:
        deployment.configure(repositories={"me/project": {"forge": "local", "path": str(checkout.folder)}})
        headers = {"Authorization": f"Bearer {deployment.token('--role', 'admin')}"}
        deployment.serve(), deployment.start_runner(), deployment.start_runner()
        with httpx.Client(
            base_url=f"{deployment.url}/api/v1", headers=headers, timeout=60, trust_env=False
        ) as http:
            one, two = _on_the_service(http, "shards-1"), _on_the_service(http, "shards-2")
    differing = {name: (one.get(name), two.get(name)) for name in one | two if one.get(name) != two.get(name)}
    print(f"{len(one) - len(differing)} of {len(one)} verdicts are the same. The others: {differing}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("checkout", type=Path)
    either = parser.add_mutually_exclusive_group(required=True)
    either.add_argument("--files")
    either.add_argument("--slow")
    parser.add_argument("--tests", default="all", help="with --files")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        checkout = Checkout(options.checkout.resolve(), Path(folder))
        if options.files:
            tenfold(checkout, options.files, options.tests)
        else:
            sharded(checkout, options.slow, Path(folder))


if __name__ == "__main__":
    main()
