"""How often the first cause that `compare` gives is the function in which a slowdown was planted.

    python -m benchmarks.real_suites.causes FOLDER [--only TEXT] [--load N]

FOLDER holds clones of the projects of `cause_plants.py`. They run in this interpreter, which needs the `dev`
extra and `kornia_rs`, and gcc builds multidict. `--load` keeps so many busy loops running meanwhile.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack
from pathlib import Path, PurePosixPath

from benchmarks.real_suites.cause_plants import PLANTS, PROJECTS, Plant, Project
from benchmarks.real_suites.checkout import Checkout
from benchmarks.real_suites.edits import Edit, in_c_starts_with, starts_with


def _prepare(original: Path, project: Project, folder: Path) -> Checkout:
    package = PurePosixPath(project.package)
    common = {"imports": package.name, "env": {"PYTHONPATH": f"${{WORKSPACE}}/{package.parent}"}}
    suites = {"own": project.suite, "ours": project.workload and {"kind": "asv", "path": "workload"}}
    setup = {"setup": project.setup} if project.setup else {}
    pipeline = {"suites": {name: keys | common | setup for name, keys in suites.items() if keys}}
    checkout = Checkout(original, folder, json.dumps(pipeline), project.commit)
    if project.workload:
        (checkout.folder / "workload").mkdir()
        (checkout.folder / "workload/__init__.py").touch()
        shutil.copy(Path(__file__).with_name("workloads") / project.workload, checkout.folder / "workload")
        checkout.commit()
    return checkout


def _edit(package: Path, site: str, edit: Edit) -> None:
    file, name = site.split(":")
    before = (package / file).read_text(encoding="utf-8")
    if (after := edit(before, name)) == before:
        sys.exit(f"The edit leaves {site} as it is.")
    (package / file).write_text(after, encoding="utf-8")


def apply(package: Path, plant: Plant) -> None:
    _edit(package, plant.site, plant.edit)
    for site in plant.decoys.split():
        _edit(package, site, starts_with("_ = 0") if ".py:" in site else in_c_starts_with("(void)0;"))


def _outcome(checkout: Checkout, project: Project, plant: Plant) -> str:
    apply(checkout.folder / project.package, plant)
    run = checkout.compare("--tests", plant.benchmark)
    checkout.reset()
    (row,) = run.rows
    file, name = plant.site.split(":")
    first = next(iter(row["profile"]), {})
    is_right = (first.get("file"), first.get("function")) == (f"{project.package}/{file}", name)
    outcome = (
        "right"
        if is_right
        else "wrong"
        if first
        else "no cause"
        if row["verdict"] == "slower"
        else "not slower"
    )
    causes = ", ".join(f"{each['function']} {each['share']:.0%}" for each in row["profile"])
    change = f"{row['ratio'] - 1:+.0%}" if row["ratio"] else row["verdict"]
    print(
        f"{outcome:10} {name} ({plant.kind}, {change}, {run.seconds:.0f} s): {causes} {row['message']}",
        flush=True,
    )
    return outcome


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", action="append", help="Only plants whose project, site or kind has this.")
    parser.add_argument("--load", type=int, default=0)
    options = parser.parse_args()
    outcomes, loads = Counter[str](), []
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        for _ in range(options.load):
            loop = cleanup.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            cleanup.callback(loop.kill)
        for name, project in PROJECTS.items():
            wanted = options.only or [""]
            if plants := [p for p in PLANTS[name] if any(w in f"{name} {p.site} {p.kind}" for w in wanted)]:
                checkout = _prepare((options.folder / name).resolve(), project, folder)
                for plant in plants:
                    outcomes[_outcome(checkout, project, plant)] += 1
                    loads.append(os.getloadavg()[0])
    print(f"Of {outcomes.total()}: {dict(outcomes)}. Mean load {sum(loads) / len(loads):.1f}.")


if __name__ == "__main__":
    main()
