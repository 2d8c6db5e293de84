import importlib.util
import os
import warnings

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, settings

import boltpipe as bp

settings.register_profile(
    "loader", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)

# A deprecation in torch fails a test here before a removal breaks users. torch often raises these as
# FutureWarning, and attributes them to its caller.
FILTERS = [
    "error::DeprecationWarning",
    "error::PendingDeprecationWarning",
    "error::FutureWarning",
    "error:.*deprecated:UserWarning",
    "ignore:.*use of fork\\(\\) may lead to deadlocks:DeprecationWarning",
    "ignore:Local function is not supported by pickle:UserWarning",
    "error::pytest.PytestUnraisableExceptionWarning",
    "error::pytest.PytestUnhandledThreadExceptionWarning",
]


def pytest_itemcollected(item):
    for each in FILTERS:
        item.add_marker(pytest.mark.filterwarnings(each))


@pytest.fixture(scope="session")
def graph():
    """200 nodes with 0 to 19 incoming edges each."""
    rng = np.random.RandomState(0)  # the legacy generator's stream is frozen
    indptr = np.append(0, rng.randint(0, 20, 200, np.int64).cumsum())
    weights = rng.randint(0, 4, indptr[-1], np.int32).astype(np.float32)
    indices = rng.randint(0, 200, indptr[-1], np.int32)
    return bp.fused_csc_sampling_graph(indptr, indices, edge_attributes={"weight": weights})


@pytest.fixture(scope="session")
def store(graph):
    """Each row tells its own id."""
    return bp.BasicFeatureStore(
        {
            ("node", None, "x"): torch.arange(graph.num_nodes * 3.0).reshape(-1, 3),
            ("edge", None, "e"): torch.arange(graph.num_edges) * 10,
        }
    )


@pytest.fixture
def make_pipe(graph, store):
    def make(seed=7, count=50, batch_size=8, **options):
        items = bp.ItemSet((torch.arange(count), torch.arange(count) % 3), ("seeds", "labels"))
        sampler = bp.ItemSampler(items, batch_size, seed=seed, **{"shuffle": True, **options})
        return sampler.sample_neighbor(graph, [3, 2]).fetch_feature(store, ["x"], ["e"]).copy_to("cpu")

    return make


@pytest.fixture(scope="session")
def pyg():
    if importlib.util.find_spec("torch_geometric") is None:
        stop = pytest.fail if os.environ.get("DGL_BOT_TEST_STRICT") == "1" else pytest.skip
        stop("needs PyG: pip install torch-geometric")
    with warnings.catch_warnings(action="ignore"):  # of what PyG itself uses
        return importlib.import_module("torch_geometric")


@pytest.fixture
def gpu():
    if not torch.cuda.is_available():
        if os.environ.get("BOLTPIPE_REQUIRE_GPU") == "1":
            pytest.fail("BOLTPIPE_REQUIRE_GPU=1, but torch sees no GPU")
        pytest.skip("no GPU")
    return torch.device("cuda", 0)
