"""Whether `compare --affected` leaves out a benchmark that a planted slowdown slows, and what it saves.

    python -m benchmarks.real_suites.affected CHECKOUT --package FOLDER --plain COMMAND [--count 100]

A quarter of the slowdowns are in constants, and the others in functions, all chosen at random. COMMAND runs
each benchmark once with its usual tool. One such run, with a marker at every site, shows which benchmarks
execute which. A run that takes over 40% of the whole suite's time is interrupted, and only lists its choice.
"""

import argparse
import statistics
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from benchmarks.real_suites.checkout import Checkout
from benchmarks.real_suites.plants import Package


def _truth(checkout: Checkout, package: Package, plain: str, notes: Path) -> dict[int, Counter[str]]:
    """For each site, how many of each function's benchmarks execute it."""
    package.mark_all(notes)
    checkout.shell(plain)
    checkout.reset()
    checkout.git("clean", "--quiet", "--force", "-d")
    package.read()
    truth: dict[int, Counter[str]] = defaultdict(Counter)
    for line in notes.read_text().splitlines():
        number, function, _ = line.split(" ", 2)
        truth[int(number)][function] += 1
    return truth


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--package", required=True)
    parser.add_argument("--plain", required=True)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        checkout = Checkout(options.checkout.resolve(), Path(folder))
        package = Package(checkout.folder / options.package, options.count, options.seed)
        package.prepare()
        checkout.commit()
        truth = _truth(checkout, package, options.plain, Path(folder, "notes"))
        checkout.compare("--list")
        whole, times, shares, missed = checkout.compare(), [], [], 0
        print(f"The whole suite: {len(whole.rows)} benchmarks in {whole.seconds:.0f} s.")
        for number, site in enumerate(package.sites):
            package.plant(site)
            run = checkout.compare("--affected", limit=0.4 * whole.seconds)
            rows = run.rows or checkout.compare("--affected", "--list").rows
            checkout.reset()
            chosen = [row["name"].partition("[")[0] for row in rows if row.get("verdict") != "unreached"]
            short = {f: n - sum(name.endswith(f".{f}") for name in chosen) for f, n in truth[number].items()}
            left_out = [function for function, lacking in short.items() if lacking > 0]
            times.append(run.seconds), shares.append(len(chosen) / len(whole.rows))
            missed += len(left_out)
            print(
                f"{site.file.relative_to(checkout.folder)}:{site.name}: {truth[number].total()} slowed, "
                f"{len(chosen)} chosen, {run.seconds:.0f} s, left out wrongly: {left_out or 'none'}"
            )
    slowed = sum(bool(truth[number]) for number in range(len(times)))
    print(f"{slowed} of {len(times)} slowdowns slowed any benchmark. Benchmarks left out wrongly: {missed}.")
    print(f"On average {statistics.fmean(shares):.0%} of the suite was chosen.")
    print(f"The median run took {statistics.median(times) / whole.seconds:.2f} of the whole suite's time.")


if __name__ == "__main__":
    main()
