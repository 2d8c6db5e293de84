import pickle
import sys

import numpy as np
import pytest
import torch

import boltpipe as bp
from tests.loader.batches import one_batch


def test_rows_match_the_nodes_and_edges_of_the_batch(make_pipe, store):
    x = store.read("node", None, "x")
    batches = list(make_pipe())
    assert len(batches) == 7
    for batch in batches:
        assert torch.equal(batch.node_features["x"], x[batch.input_nodes])
        for layer, features in zip(batch.sampled_subgraphs, batch.edge_features, strict=True):
            assert torch.equal(features["e"], layer.original_edge_ids * 10)


@pytest.mark.parametrize("row", [(), (0,), (1,), (5,), (2, 3), (2000,)])
@pytest.mark.parametrize("dtype", [torch.float64, torch.float16, torch.bfloat16, torch.int8, torch.bool])
def test_any_dtype_and_shape_is_read(dtype, row):
    table = torch.randint(0, 3, (9, *row), generator=torch.Generator().manual_seed(0)).to(dtype)
    for ids in (torch.tensor([8, 0, 8, 3]), torch.tensor([], dtype=torch.int32)):
        rows = bp.TorchBasedFeature(table).read(ids)
        assert rows.dtype == dtype
        assert torch.equal(rows, table[ids])


def test_strided_tables_and_ids_are_read():
    table, ids = torch.arange(24).reshape(4, 6).t(), torch.arange(6)[::2]
    feature = bp.TorchBasedFeature(table)
    assert (feature.count(), feature.size()) == (6, (4,))
    assert torch.equal(feature.read(ids), table[ids])


@pytest.mark.parametrize("bad", [-1, 200, 2**62])
def test_an_id_out_of_range_is_named(store, bad):
    with pytest.raises(IndexError, match=f"node feature 'x': id {bad} is out of range .* 200 rows"):
        list(one_batch([0, bad]).fetch_feature(store, ["x"]))


def test_an_empty_feature_has_no_row_to_read():
    with pytest.raises(IndexError, match="id 0 is out of range"):
        bp.TorchBasedFeature(torch.empty(0, 4)).read(torch.tensor([0]))


def test_two_fetches_add_up(store):
    other = bp.BasicFeatureStore({("node", None, "y"): np.arange(200) + 1})
    (batch,) = one_batch([4]).fetch_feature(store, "x").fetch_feature(other, ["y"])
    assert {name: rows.tolist() for name, rows in batch.node_features.items()} == {
        "x": [[12, 13, 14]],
        "y": [5],
    }


def test_mistakes_with_the_store_are_named(store):
    with pytest.raises(KeyError, match=r"no feature \('node', None, 'y'\); it has"):
        one_batch([0]).fetch_feature(store, ["y"])
    with pytest.raises(ValueError, match="edge features need sample_neighbor"):
        list(one_batch([0]).fetch_feature(store, None, ["e"]))
    with pytest.raises(ValueError, match="a feature's key is"):
        bp.BasicFeatureStore({"x": torch.ones(3)})
    with pytest.raises(ValueError, match="no gradient flows"):
        bp.TorchBasedFeature(torch.ones(3, requires_grad=True))


@pytest.mark.parametrize(
    "hold",
    [lambda rows: rows, lambda rows: rows[5:], lambda rows: rows.numpy()[1], lambda rows: rows.t().detach()],
    ids=["tensor", "slice", "numpy row", "transposed"],
)
def test_a_buffer_is_reused_only_once_no_view_of_it_is_held(hold):
    feature = bp.TorchBasedFeature(torch.arange(4.0).repeat(1024, 1).t())

    def read(row):
        return feature.read(torch.full((200,), row))

    rows = read(1)
    address, held = rows.data_ptr(), hold(rows)
    del rows
    later = read(2)
    assert later.data_ptr() != address
    assert (held == 1).all()
    del held
    assert read(3).data_ptr() == address
    assert (later == 2).all()


def test_a_file_is_mapped_and_pickles_as_its_path(tmp_path):
    table = np.arange(40_000, dtype=np.float32).reshape(-1, 4)
    np.save(tmp_path / "x.npy", table)
    pickled = pickle.dumps(bp.DiskBasedFeature(tmp_path / "x.npy"))
    assert len(pickled) < 1000
    assert pickle.loads(pickled).read(torch.tensor([9999, 1])).tolist() == table[[9999, 1]].tolist()


def test_a_file_that_cannot_be_mapped_is_named(tmp_path):
    path = tmp_path / "x.npy"
    np.save(path, np.ones((50, 4)))
    for broken in (path.read_bytes()[:-8], b"1,2,3\r\n4,5,6\r\n", b""):
        path.write_bytes(broken)
        with pytest.raises(ValueError, match=r"x.npy is not a whole \.npy file"):
            bp.DiskBasedFeature(path)
    np.save(path, np.ones((50, 4), order="F"))
    with pytest.raises(ValueError, match="C order"):
        bp.DiskBasedFeature(path)


def test_the_whole_of_a_mapped_file_can_be_written_to_safely(tmp_path):
    np.save(tmp_path / "x.npy", np.ones(3))
    feature = bp.DiskBasedFeature(tmp_path / "x.npy").to("cpu")
    feature.read().zero_()
    assert feature.read().tolist() == [1, 1, 1]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs sparse files")
def test_a_file_of_a_terabyte_is_read_row_by_row(tmp_path):
    path, rows = tmp_path / "x.npy", 2**32
    try:
        np.lib.format.open_memmap(path, "w+", np.float32, (rows, 64))[-1] = 7
        assert bp.DiskBasedFeature(path).read(torch.tensor([rows - 1, 5])).tolist() == [[7] * 64, [0] * 64]
    finally:
        path.unlink()


def test_a_store_iterates_over_its_keys(store):
    assert list(store) == store.keys() == [("node", None, "x"), ("edge", None, "e")]


class Computed:
    def read(self, ids):
        return ids.numpy()[:, None] * [1, 2]


class Short(bp.Feature):
    def read(self, ids):
        return ids.unique()


def test_anything_that_reads_rows_is_a_feature():
    store = bp.BasicFeatureStore({("node", None, "x"): Computed(), ("node", None, "y"): Short()}).to("cpu")
    assert [isinstance(each, bp.Feature) for each in (Computed(), bp.TorchBasedFeature([1]), [1])] == [
        1,
        1,
        0,
    ]
    (batch,) = one_batch([3, 3]).fetch_feature(store, ["x"])
    assert (batch.node_features["x"].tolist(), store.size("node", None, "x")) == ([[3, 6]] * 2, (2,))
    with pytest.raises(ValueError, match=r"Short.read gave the shape \(1,\) for 2 ids"):
        list(one_batch([3, 3]).fetch_feature(store, ["y"]))
