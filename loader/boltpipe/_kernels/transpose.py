"""Turn an edge list into compressed columns."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from boltpipe._kernels.machine import kernel


@kernel
def order_by_target(targets: NDArray[Any], indptr: NDArray[np.int64], order: NDArray[np.int64]) -> None:
    """A stable counting sort. `indptr` comes zeroed, with two more entries than there are nodes."""
    for i in range(len(targets)):
        indptr[targets[i] + 2] += 1
    for node in range(2, len(indptr)):
        indptr[node] += indptr[node - 1]
    for i in range(len(targets)):
        order[indptr[targets[i] + 1]] = i
        indptr[targets[i] + 1] += 1
