"""How long `compare` takes on a real suite, beside one plain run for each side, and what it catches.

    python -m benchmarks.real_suites.beside_plain CHECKOUT --plain COMMAND [--plant FILE:FUNCTION:BENCHMARK]

COMMAND runs the same benchmarks with their usual tool, in a copy of CHECKOUT. Both tools have their
environments before the timing starts. Then each run with a plant makes one function, the next of those given,
take exactly 10% longer, and should call BENCHMARK slower.
"""

import argparse
import statistics
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.real_suites.checkout import Checkout

_PLANT = """

def _ten_percent_longer(function):
    import functools, inspect, itertools, time

    def wait(began):
        until = began + 1.1 * (time.thread_time() - began)
        while time.thread_time() < until:
            pass

    @functools.wraps(function)
    def slower(*args, **kwargs):
        began = time.thread_time()
        result = function(*args, **kwargs)
        if inspect.isgenerator(result):
            return itertools.chain(result, iter(lambda: wait(began), None))
        wait(began)
        return result

    return slower


{0} = _ten_percent_longer({0})
"""


def identical(checkout: Checkout, plain: str, tests: str, rounds: int) -> None:
    ratios, verdicts = [], Counter[str]()
    for _ in range(rounds):
        before, (ours, rows, _), after = (
            checkout.shell(plain),
            checkout.compare("--tests", tests),
            checkout.shell(plain),
        )
        ratios.append(ours / (before + after))
        verdicts.update(found := Counter(row["verdict"] for row in rows))
        print(
            f"compare {ours:.0f} s, plain {before:.0f} + {after:.0f} s: {ratios[-1]:.2f} times; {dict(found)}"
        )
    share = verdicts["unchanged"] / (verdicts.total() - verdicts["skipped"])
    print(f"Identical code: {statistics.median(ratios):.2f} times the plain runs, {share:.0%} unchanged.")


def planted(checkout: Checkout, plants: list[str], tests: str, runs: int) -> None:
    caught = 0
    for index in range(runs):
        file, function, name = plants[index % len(plants)].split(":", 2)
        with (checkout.folder / file).open("a") as source:
            source.write(_PLANT.format(function))
        seconds, rows, _ = checkout.compare("--tests", tests)
        checkout.reset()
        [row] = [row for row in rows if row["name"].endswith(name)]
        caught += row["verdict"] == "slower"
        print(f"{name}, {row['base']:.3f} s: {row['verdict']}, {row['ratio'] - 1:+.1%}, in {seconds:.0f} s")
    print(f"Planted +10%: caught in {caught} of {runs} runs.")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--plain", required=True)
    parser.add_argument("--tests", default="all")
    parser.add_argument("--plant", action="append", default=[])
    parser.add_argument("--rounds", type=int, default=3, help="on identical code")
    parser.add_argument("--runs", type=int, default=10, help="with a plant")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        checkout = Checkout(options.checkout.resolve(), Path(folder))
        checkout.compare("--tests", options.tests, "--list")
        if options.rounds:
            identical(checkout, options.plain, options.tests, options.rounds)
        if options.plant:
            planted(checkout, options.plant, options.tests, options.runs)


if __name__ == "__main__":
    main()
