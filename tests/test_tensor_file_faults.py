"""Tensor files that are huge when unpacked, or that hold more than plain tensors."""

import argparse
import enum
import pickle
import sys
import tracemalloc
import types
import zipfile

import ml_dtypes
import numpy as np
import pytest

from pytest_ascendop import AscendError
from pytest_ascendop.model import TensorSpec
from pytest_ascendop.tensors.files import read_tensor

HUGE = 1 << 23


def read(folder, address, dtype="float32"):
    return read_tensor(address, TensorSpec("x", (2,), dtype), [folder], "inputs").astype(float).tolist()


def assert_refused_cheaply(folder, address, problem):
    tracemalloc.start()
    try:
        with pytest.raises(AscendError, match=problem):
            read(folder, address)
        assert tracemalloc.get_traced_memory()[1] < HUGE
    finally:
        tracemalloc.stop()


def test_a_compressed_npz_is_refused_before_it_is_unpacked(tmp_path):
    np.savez_compressed(tmp_path / "x.npz", long=np.zeros(HUGE, np.float32), wide=np.zeros(2, f"V{HUGE}"))
    assert_refused_cheaply(tmp_path, "x.npz#long", f"has shape {HUGE}; expected 2")
    assert_refused_cheaply(tmp_path, "x.npz#wide", "dtype")


def test_a_small_pt_is_refused_before_it_is_expanded(tmp_path):
    torch = pytest.importorskip("torch")
    torch.save(torch.zeros(1).expand(HUGE), tmp_path / "x.pt")
    assert_refused_cheaply(tmp_path, "x.pt", f"has shape {HUGE}; expected 2")


def test_a_huge_index_is_refused_before_it_is_unpacked(tmp_path):
    with zipfile.ZipFile(tmp_path / "x.pt", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x/data.pkl", pickle.dumps("0" * 4 * HUGE, 2))
    assert_refused_cheaply(tmp_path, "x.pt", "index is too large")


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2"])
def test_float8_survives_numpys_formats(tmp_path, dtype):
    values = np.array([1.5, -0.25], getattr(ml_dtypes, dtype))
    np.save(tmp_path / "x.npy", values)
    np.savez_compressed(tmp_path / "x.npz", x=values)
    assert read(tmp_path, "x.npy", dtype) == read(tmp_path, "x.npz", dtype) == [1.5, -0.25]


def test_the_negative_bit_is_applied(tmp_path):
    torch = pytest.importorskip("torch")
    torch.save(torch.tensor([9.0, 1.0, -2.0])[1:]._neg_view(), tmp_path / "x.pt")
    assert read(tmp_path, "x.pt") == [-1, 2]


@pytest.mark.parametrize("protocol", [2, 4])
def test_nested_tensors_are_reached_past_other_objects(tmp_path, protocol):
    torch = pytest.importorskip("torch")
    x = torch.tensor([1.0, 2.0])
    tagged = 3 * x
    tagged.note = "has attributes"
    extras = [x.shape, x.device, x.dtype, np.float32(1), {1}, b"bytes"]
    nested = {"layers": [{"w": 2 * x}], "tagged": tagged, "options": argparse.Namespace(a=1), "array": np.ones(2)}
    nested["itself"] = nested
    files = {"extras": {"t": x, "extras": extras}, "nested": nested, "sparse": {"x": x.to_sparse(), "other": x}}
    files["lone"] = {"t": x, "state": [2 * x]}
    files["named"] = {"t": x, "x": [2 * x]}
    for name, content in files.items():
        torch.save(content, tmp_path / f"{name}.pt", pickle_protocol=protocol)
    assert read(tmp_path, "extras.pt") == read(tmp_path, "lone.pt") == [1, 2]
    with pytest.raises(AscendError, match="no tensor 'x'"):
        read(tmp_path, "named.pt")
    assert read(tmp_path, "nested.pt#layers.0.w") == [2, 4]
    assert read(tmp_path, "nested.pt#tagged") == [3, 6]
    with pytest.raises(AscendError, match="only unpickling could load"):
        read(tmp_path, "sparse.pt")


def test_a_tensor_saved_as_torch_npu_saves_it(tmp_path, monkeypatch):
    torch = pytest.importorskip("torch")

    def rebuild():
        pytest.fail("the file was unpickled")

    rebuild.__module__ = "torch_npu.utils.storage"
    rebuild.__qualname__ = "_rebuild_npu_tensor"
    formats = enum.IntEnum("Format", {"FRACTAL_NZ": 29}, module=rebuild.__module__)
    module = types.SimpleNamespace(_rebuild_npu_tensor=rebuild, Format=formats)
    for name in ("torch_npu", "torch_npu.utils", "torch_npu.utils.storage"):
        monkeypatch.setitem(sys.modules, name, module)

    class OnDevice:
        def __reduce__(self):
            storage = torch.tensor([9.0, 1.0, 9.0, 2.0])._typed_storage()
            return rebuild, (storage, 1, (2,), (2,), False, {}, formats.FRACTAL_NZ)

    torch.save(OnDevice(), tmp_path / "x.pt")
    assert read(tmp_path, "x.pt") == [1, 2]
