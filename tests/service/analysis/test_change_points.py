"""The search for the best stretches, against trying them all."""

import random
import statistics
from itertools import pairwise

from dgl_bot.analysis.change_points import _best_bounds, find_steps


def all_bounds(start, length):
    yield [start, length]
    for middle in range(start + 3, length - 2):
        yield from ([start, *rest] for rest in all_bounds(middle, length))


def cost(signal, weights, bounds, penalty):
    stretches = [(signal[start:end], weights[start:end]) for start, end in pairwise(bounds)]
    return sum(
        penalty + sum(weight * (x - statistics.fmean(*each)) ** 2 for x, weight in zip(*each, strict=True))
        for each in stretches
    )


def test_no_other_stretches_cost_less():
    chance, counts = random.Random(0), set()
    for _ in range(100):
        signal = [chance.gauss(0, 2) for _ in range(chance.randint(6, 16))]
        penalty, weights = chance.uniform(0.1, 8), [chance.uniform(0.2, 2) for _ in signal]
        best = min((cost(signal, weights, each, penalty), each) for each in all_bounds(0, len(signal)))[1]
        assert _best_bounds(signal, weights, penalty) == best
        counts.add(len(best) - 1)
    assert counts >= {1, 2, 3}


def test_a_restless_time_after_a_calm_one_has_no_steps_of_its_own():
    chance = random.Random(0)
    calm = [level * chance.gauss(1, 0.01) for level in [1] * 200 + [1.1] * 200]
    restless = [level for _ in range(60) for level in [1.1 * chance.gauss(1, 0.1)] * 3]
    assert find_steps(calm + restless) == [200]
