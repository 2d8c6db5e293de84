"""Notices a cost that comes only now and then, such as a compaction, which short samples would trim away."""

import statistics
from collections.abc import Sequence

_SPIKE = 1.5
"""Times the median."""
_LEAST_SHARE = 0.05


def _spikes(samples: Sequence[float]) -> tuple[int, float]:
    """How many there are, and by what factor they raise the total."""
    usual = statistics.median(samples)
    excess = [sample - usual for sample in samples if sample > _SPIKE * usual]
    return len(excess), 1 + sum(excess) / (usual * len(samples))


def one_sided_spikes(base: Sequence[float], head: Sequence[float]) -> int:
    """How many the head has, if they cost it more than the base's do. Negative for the base, and else 0."""
    (on_base, base_factor), (on_head, head_factor) = _spikes(base), _spikes(head)
    if head_factor >= base_factor * (1 + _LEAST_SHARE):
        return on_head
    return -on_base if base_factor >= head_factor * (1 + _LEAST_SHARE) else 0
