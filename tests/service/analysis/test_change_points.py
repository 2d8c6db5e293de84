"""The search for the best stretches, against trying them all."""

import random
import statistics
from itertools import pairwise

from dgl_bot.analysis.change_points import _best_bounds


def all_bounds(start, length):
    yield [start, length]
    for middle in range(start + 3, length - 2):
        yield from ([start, *rest] for rest in all_bounds(middle, length))


def cost(signal, bounds, penalty):
    stretches = [signal[start:end] for start, end in pairwise(bounds)]
    return sum(penalty + sum((x - statistics.fmean(each)) ** 2 for x in each) for each in stretches)


def test_no_other_stretches_cost_less():
    chance, counts = random.Random(0), set()
    for _ in range(100):
        signal = [chance.gauss(0, 2) for _ in range(chance.randint(6, 16))]
        penalty = chance.uniform(0.1, 8)
        best = min((cost(signal, each, penalty), each) for each in all_bounds(0, len(signal)))[1]
        assert _best_bounds(signal, penalty) == best
        counts.add(len(best) - 1)
    assert counts >= {1, 2, 3}
