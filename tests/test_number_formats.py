"""4-bit types and e8m0: rounding, packing, files, and verdicts."""

import ml_dtypes
import numpy as np
import pytest

from pytest_ascendop import AscendError, from_format, to_format, verify
from pytest_ascendop.model import TensorSpec
from pytest_ascendop.tensors.arrays import as_tensor
from pytest_ascendop.tensors.dtypes import DTYPES
from pytest_ascendop.tensors.files import read_tensor, stored_bytes, write_tensor
from pytest_ascendop.tensors.generate import generate
from pytest_ascendop.tensors.rounding import cast, ulp, widen

INT4 = ml_dtypes.int4
FLOAT4 = ml_dtypes.float4_e2m1fn
E8M0 = ml_dtypes.float8_e8m0fnu
NIBBLES = ["int4", "uint4", "float4_e2m1fn"]
NAMES = [*NIBBLES, "float8_e8m0fnu"]


@pytest.mark.parametrize(
    ("name", "mode", "values", "rounded"),
    [
        ("float4_e2m1fn", "RINT", [0.25, 0.26, 0.75, 1.25, 2.5, 3.5, 5, 5.1, -np.inf], [0, 0.5, 1, 1, 2, 4, 4, 6, -6]),
        ("float4_e2m1fn", "TRUNC", [0.49, 2.9, -5.9, 100], [0, 2, -4, 6]),
        ("float8_e8m0fnu", "RINT", [1.49, 1.5, 3, 1e-60, 0, -1, 1e39], [1, 2, 4, 2.0**-127, np.nan, np.nan, np.nan]),
        ("float8_e8m0fnu", "FLOOR", [1.99, 0.3, 1e39], [1, 0.25, 2.0**127]),
        ("int4", "RINT", [-9, -2.5, 3.5, 7.6], [-8, -2, 4, 7]),
        ("uint4", "RINT", [-1, 8.5, 99], [0, 8, 15]),
    ],
)
def test_rounding_follows_a_table(name, mode, values, rounded):
    np.testing.assert_array_equal(widen(cast(np.array(values, float), DTYPES[name], mode)), rounded)


@pytest.mark.parametrize(("name", "low", "high"), [("float4_e2m1fn", -7, 7), ("float8_e8m0fnu", 1 / 64, 99)])
def test_rounding_agrees_with_ml_dtypes(name, low, high):
    values = np.arange(low, high, 1 / 64)
    if name == "float8_e8m0fnu":
        # ml_dtypes 0.5 and 0.7 disagree on its ties.
        values = values[np.frexp(values)[0] != 0.75]
    theirs = values.astype(np.float32).astype(getattr(ml_dtypes, name))
    assert cast(values, DTYPES[name]).tobytes() == theirs.tobytes()


def test_ulps_and_casts_from_int4():
    assert ulp(np.array([0, 1.5, 2, 6]), DTYPES["float4_e2m1fn"]).tolist() == [0.5, 0.5, 1, 2]
    assert ulp(np.array([0.3, 4]), DTYPES["float8_e8m0fnu"]).tolist() == [0.25, 4]
    assert widen(cast(np.array([-8, 7], INT4), DTYPES["uint4"])).tolist() == [0, 7]


def test_the_low_nibble_comes_first():
    values = np.array([[1, 2, 3, 4, 5, 6, -1, -8]], INT4)
    assert to_format(values, "ND", packed="uint8").tolist() == [[0x21, 0x43, 0x65, 0x8F]]
    assert to_format(values, "ND", packed="int32").tolist() == [[0x8F654321 - 2**32]]
    assert to_format(np.array([0.5, -6], FLOAT4), "ND").tolist() == [0xF1]
    assert widen(from_format(np.array([0x8F], np.uint8), "ND", [2], dtype="int4")).tolist() == [-1, -8]


@pytest.mark.parametrize("name", NIBBLES)
@pytest.mark.parametrize(
    ("layout", "transposed", "shape"),
    [("ND", False, (24, 9)), ("ND", True, (72, 3)), ("ND_ALIGN", False, (24, 16)), ("NZ", False, (2, 2, 16, 8))],
)
def test_words_and_values_are_read_from_files(tmp_path, name, layout, transposed, shape):
    spec = TensorSpec("w", (24, 72), name, format=layout, transposed=transposed, packed="int32")
    values = generate(spec, 1)
    assert len(np.unique(widen(values))) >= 15
    words = to_format(values, layout, transposed=transposed, packed="int32")
    assert words.shape == shape
    write_tensor(tmp_path / "w.bin", values, spec)
    assert (tmp_path / "w.bin").stat().st_size == stored_bytes(spec) == words.nbytes
    np.savez(tmp_path / "w.npz", words=words, values=values, wide=values.astype(np.float32))
    for address in ("w.bin", "w.npz#words", "w.npz#values", "w.npz#wide"):
        assert read_tensor(address, spec, [tmp_path], "case").tobytes() == values.tobytes()


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: to_format(np.zeros((2, 6), INT4), "ND", packed="int32"), "must be a multiple of 8"),
        (lambda: to_format(np.zeros((), INT4), "ND"), "must be a multiple of 2"),
        (lambda: to_format(np.zeros(8, INT4), "ND", packed="int16"), "expected one of int8, uint8, int32"),
        (lambda: to_format(np.zeros(8, np.int8), "ND", packed="int32"), "only a 4-bit type"),
        (lambda: from_format(np.zeros(1, np.int32), "ND", [8], packed="int32"), "needs dtype"),
        (lambda: from_format(np.zeros(4, np.float32), "ND", [8], dtype="int4"), "stored as int8"),
        (lambda: generate(TensorSpec("x", (2,), "float4_e2m1fn", data={"fill": "nan"}), 0), "has no nan"),
        (lambda: generate(TensorSpec("x", (2,), "float8_e8m0fnu", data={"fill": 0}), 0), "outside"),
        (lambda: generate(TensorSpec("x", (2,), "float8_e8m0fnu", data={"signed": True}), 0), "has no sign"),
    ],
)
def test_bad_input_is_refused(action, message):
    with pytest.raises(AscendError, match=message):
        action()


def _data():
    return np.random.RandomState(0).uniform(0.1, 9, (32, 64)).astype(np.float32)


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("int4", lambda x: np.clip(np.rint(x * 0.7), -8, 7)),
        ("uint4", lambda x: np.clip(np.rint(x * 0.7), 0, 15).astype(ml_dtypes.uint4)),
        ("float4_e2m1fn", lambda x: x * 0.7),
        ("float4_e2m1fn", lambda x: (x * 0.7).astype(FLOAT4)),
        ("float8_e8m0fnu", lambda x: x * 0.7),
        ("float8_e8m0fnu", lambda x: (x * 0.7).astype(E8M0)),
    ],
)
def test_a_quantising_kernel_passes_unless_it_truncates(name, reference):
    x = _data()
    scaled = x * np.float32(0.7)
    right = (scaled if DTYPES[name].is_float else np.rint(scaled)).astype(getattr(ml_dtypes, name))
    assert verify(reference, {"x": x}, right).passed
    assert not verify(reference, {"x": x}, cast(scaled, DTYPES[name], "TRUNC")).passed
    place = np.unravel_index(np.abs(scaled - 4).argmin(), x.shape)
    right[place] = 2
    assert not verify(reference, {"x": x}, right).passed


def test_a_scale_that_the_reference_rounds_down_is_exact():
    def reference(x):
        return np.exp2(np.floor(np.log2(x)))

    x = _data()
    assert verify(reference, {"x": x}, reference(x).astype(E8M0)).passed
    for factor in (0.5, 2):
        assert not verify(reference, {"x": x}, (reference(x) * factor).astype(E8M0)).passed


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("framework", ["numpy", "torch"])
def test_a_reference_gets_unpacked_values(name, framework):
    w = generate(TensorSpec("w", (32, 64), name), 0)
    x = _data()

    def reference(x, w):
        return x * w

    if framework == "torch":
        torch = pytest.importorskip("torch")
        holder = {"int4": "int8", "uint4": "uint8", "float4_e2m1fn": "float32"}.get(name, name)
        if not hasattr(torch, holder):
            pytest.skip(f"this torch has no {holder}")
        assert as_tensor(w).dtype == getattr(torch, holder)

        def reference(x: torch.Tensor, w: torch.Tensor):
            return x * w.float()

    right = x * w.astype(np.float32)
    assert verify(reference, {"x": x, "w": w}, right).passed
    assert not verify(reference, {"x": x, "w": w}, right * np.float32(1.001)).passed


def test_a_torch_reference_may_cast_to_e8m0():
    torch = pytest.importorskip("torch", minversion="2.7")

    def reference(x: torch.Tensor):
        return (x * 0.7).to(torch.float8_e8m0fnu)

    x = _data()
    assert verify(reference, {"x": x}, reference(torch.from_numpy(x))).passed
    assert not verify(reference, {"x": x}, cast(x * 0.7, DTYPES["float8_e8m0fnu"], "TRUNC")).passed


@pytest.mark.parametrize("reference_casts", [False, True])
@pytest.mark.parametrize(("dtype", "ties"), [(FLOAT4, [0.25, 0.75, 1.25, 2.5, 5]), (E8M0, [0.375, 1.5, 3, 96])])
def test_either_side_of_a_near_tie_passes(dtype, ties, reference_casts):
    def reference(x, scale):
        return (x / scale).astype(dtype) if reference_casts else x / scale

    scale = _data().reshape(-1, 1)
    x = scale * np.float32(ties)
    by_reciprocal = (x * (1 / scale)).astype(dtype)
    assert (by_reciprocal != (x / scale).astype(dtype)).any()
    assert verify(reference, {"x": x, "scale": scale}, by_reciprocal).passed
