"""An epoch of the GraphSAGE example: the loader and a model together, on one thread."""

import math
import os

import pytest
import torch

from boltpipe.examples import graphsage

DEVICE = "cuda" if os.environ.get("DGL_BENCH_DEVICE") == "gpu" else "cpu"


@pytest.fixture(scope="module")
def data():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield graphsage.generate(2560)
    torch.set_num_threads(threads)


@pytest.fixture
def model():
    torch.manual_seed(0)
    return graphsage.GraphSAGE().to(DEVICE)


def measure(benchmark, loader, run):
    def epoch():
        loader.set_epoch(0)
        return run(loader)

    epoch()  # the first call compiles
    result = benchmark(epoch)
    # Rounded, since a GPU adds in no fixed order.
    benchmark.extra_info["digest"] = f"{result:.4g}"
    return result


def test_train_epoch(benchmark, data, model):
    # With a rate of 0 every step is taken in full, and every call starts from the same weights.
    optimizer = torch.optim.Adam(model.parameters(), lr=0)
    loader = graphsage.make_loader(data, data.train, DEVICE)
    loss = measure(benchmark, loader, lambda batches: graphsage.train_epoch(model, optimizer, batches))
    assert loss == pytest.approx(math.log(graphsage.COMMUNITIES), rel=0.1)


def test_inference_on_all_neighbors(benchmark, data, model):
    loader = graphsage.make_loader(data, data.test, DEVICE, fanout=-1)
    assert measure(benchmark, loader, lambda batches: graphsage.accuracy(model, batches)) < 0.3


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("layout", [torch.strided, torch.sparse_csr], ids=["edge_list", "matrix"])
def test_pyg_layers(benchmark, data, layout):
    pyg = pytest.importorskip("torch_geometric", reason="needs PyG: pip install torch-geometric")
    torch.manual_seed(0)
    convs = [pyg.nn.SAGEConv(graphsage.FEATURES, graphsage.FEATURES).to(DEVICE) for _ in range(2)]

    def forward_and_back(batch):
        x = batch.node_features["x"]
        for conv, layer in zip(convs, batch.sampled_subgraphs, strict=True):
            x = conv(*layer.to_pyg(x, layout=layout))
        (loss := x.square().mean()).backward()
        return float(loss.detach())

    loader = graphsage.make_loader(data, data.train, DEVICE)
    assert measure(benchmark, loader, lambda batches: sum(map(forward_and_back, batches))) > 0
