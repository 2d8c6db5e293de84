"""What is done once: huge pages for a table, and compiling ahead."""

import os
import shutil
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pytest
import torch

import boltpipe as bp
from boltpipe import _pages
from tests.loader.batches import one_batch


@pytest.mark.slow
@pytest.mark.skipif(not os.access("/proc/self/pagemap", os.R_OK), reason="needs Linux")
def test_only_a_large_table_of_this_process_alone_is_given_huge_pages(monkeypatch, tmp_path):
    asked, size = [], _pages.WORTH_HUGE_PAGES
    libc = types.SimpleNamespace(madvise=lambda start, length, _: asked.append((start.value, length.value)))
    monkeypatch.setattr(_pages.ctypes, "CDLL", lambda _: libc)
    monkeypatch.setattr(_pages, "_huge_page_size", lambda: 2 << 20)
    table = torch.ones(size, dtype=torch.uint8)
    np.save(tmp_path / "x.npy", table.numpy())
    for other in (table[: size // 2], table.clone().share_memory_(), np.load(tmp_path / "x.npy", "r")):
        assert other.sum() > 0  # so that every page is present
        assert bp.TorchBasedFeature(other).read(torch.tensor([5])) == 1
    assert asked == []
    pipe = one_batch([5]).fetch_feature(bp.BasicFeatureStore({("node", None, "x"): table}), ["x"])
    list(pipe)
    assert len(asked) in (7, 8)
    assert all(table.data_ptr() <= start <= table.data_ptr() + size - length for start, length in asked)


COUNT_COMPILED = """
import sys, tempfile, pytest
def refuse(dir):
    raise PermissionError(dir)
allow, tempfile.TemporaryFile = tempfile.TemporaryFile, refuse  # how numba asks whether it may write
from boltpipe._kernels import machine, picks
tempfile.TemporaryFile, compiled = allow, []
assert machine.cache_folder(picks.locate) is None
machine._Cache.save_overload = lambda self, signature, data: compiled.append((self._name, signature))
code = pytest.main(sys.argv[1:])
assert (code, compiled) == (0, []), compiled
"""


@pytest.mark.slow
@pytest.mark.thorough
def test_after_precompiling_no_use_compiles_even_with_no_writable_folder(tmp_path, pyg):
    shutil.copytree(
        Path(bp.__file__).parent, tmp_path / "boltpipe", ignore=shutil.ignore_patterns("__pycache__")
    )
    env = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    env["PYTHONPATH"] = str(tmp_path)
    subprocess.run([sys.executable, "-m", "boltpipe.precompile"], env=env, check=True)
    names = ("features", "inclusion", "links", "neighbors", "pyg", "ranks", "seeds", "types")
    tests = [str(Path(__file__).with_name(f"test_{name}.py")) for name in names]
    subprocess.run([sys.executable, "-c", COUNT_COMPILED, "-q", *tests], env=env, check=True)
