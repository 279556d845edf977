import hashlib
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import BF16, quick

from pytest_ascendop import AscendError, from_format, to_format
from pytest_ascendop.model import TensorSpec
from pytest_ascendop.tensors.dtypes import BFLOAT16, DTYPES, FLOAT16, HF32, dtype_named
from pytest_ascendop.tensors.generate import generate
from pytest_ascendop.tensors.rounding import cast, round_to, widen


@pytest.mark.parametrize(
    ("alias", "name"),
    [("half", "float16"), ("DT_FLOAT16", "float16"), ("BF16", "bfloat16"), ("Float", "float32"), ("int8_t", "int8")],
)
def test_dtype_aliases(alias, name):
    assert dtype_named(alias).name == name


@pytest.mark.parametrize("name", [name for name, dtype in DTYPES.items() if dtype.is_float])
def test_the_dtype_table_agrees_with_ml_dtypes(name):
    import ml_dtypes

    ours = DTYPES[name]
    theirs = ml_dtypes.finfo(DTYPES[name].numpy)
    assert ours.max == float(theirs.max)
    assert ours.tiny == float(theirs.tiny)
    assert ours.mantissa == theirs.nmant


def test_bfloat16_rounds_once_on_either_side_of_every_midpoint():
    values = np.arange(0x7F7F + 1, dtype=np.uint16).view(BF16).astype(np.float64)
    low = values[:-1]
    high = values[1:]
    middle = (low + high) / 2
    assert (widen(cast(np.nextafter(middle, 0), BFLOAT16)) == low).all()
    assert (widen(cast(np.nextafter(middle, np.inf), BFLOAT16)) == high).all()
    assert (widen(cast(middle, BFLOAT16)) == np.where(np.arange(middle.size) % 2, high, low)).all()


@pytest.mark.parametrize(
    ("mode", "up", "down"),
    [("NONE", 0, 0), ("RINT", 0, 0), ("FLOOR", 0, 1), ("CEIL", 1, 0), ("ROUND", 1, 1), ("TRUNC", 0, 0), ("ODD", 1, 1)],
)
def test_cast_modes_at_a_tie(mode, up, down):
    tie = np.array([0.5 + 2**-12, -0.5 - 2**-12], np.float32)
    assert cast(tie, FLOAT16, mode).tolist() == [0.5 + up * 2**-11, -0.5 - down * 2**-11]


def test_overflow_under_each_mode():
    values = np.array([1e6, -1e6, np.inf, np.nan])
    np.testing.assert_array_equal(cast(values, FLOAT16), [np.inf, -np.inf, np.inf, np.nan])
    np.testing.assert_array_equal(cast(values, FLOAT16, "TRUNC"), [65504, -65504, np.inf, np.nan])
    np.testing.assert_array_equal(cast(values, FLOAT16, saturate=True), [65504, -65504, 65504, 0])
    assert cast(values, DTYPES["int8"]).tolist() == [127, -128, 127, 0]


def test_hf32_keeps_eleven_bits():
    tie = np.array([0x3F800800], np.uint32).view(np.float32).astype(np.float64)
    assert round_to(tie, HF32, "ROUND").astype(np.float32).view(np.uint32).tolist() == [0x3F801000]
    assert round_to(tie, HF32).tolist() == [1.0]


@quick
@given(st.floats(-6e4, 6e4))
def test_truncation_gives_the_nearest_float16_toward_zero(value):
    result = cast(np.array([value]), FLOAT16, "TRUNC")[0]
    assert (
        abs(Fraction(float(result)))
        <= abs(Fraction(value))
        < Fraction(float(np.nextafter(abs(result), np.float16("inf"))))
    )


@pytest.mark.parametrize(
    ("dtype", "shape", "offsets"),
    [
        (np.float16, (3, 2, 16, 16), {(17, 35): 1299, (1, 16): 528, (3, 9): 57}),
        (np.float32, (5, 2, 16, 8), {(17, 35): 1163, (1, 16): 520, (3, 9): 281}),
        (np.int8, (2, 2, 16, 32), {(17, 35): 1571, (1, 16): 48}),
    ],
)
def test_nz_offsets_match_the_vendors_goldens(dtype, shape, offsets):
    for index, offset in offsets.items():
        matrix = np.zeros((20, 40), dtype)
        matrix[index] = 1
        stored = to_format(matrix, "FRACTAL_NZ")
        assert stored.shape == shape
        assert np.flatnonzero(stored).tolist() == [offset]


def test_batched_nz_output_nz_and_nd_align_offsets():
    batches = np.zeros((2, 20, 40), np.int8)
    batches[1, 17, 35] = 1
    assert np.flatnonzero(to_format(batches, "NZ")).tolist() == [3619]
    assert to_format(np.zeros((20, 40), np.float32), "NZ", role="output").shape == (3, 2, 16, 16)
    wide = np.zeros((128, 7679), np.float32)
    wide[2, 5] = 1
    assert np.flatnonzero(to_format(wide, "ND_ALIGN")).tolist() == [15365]


@quick
@given(
    st.lists(st.integers(1, 40), min_size=2, max_size=3),
    st.sampled_from([np.float16, np.float32, np.int8, BF16]),
    st.sampled_from(["ND", "NZ", "ND_ALIGN"]),
    st.booleans(),
    st.sampled_from(["input", "output"]),
)
def test_layouts_round_trip(shape, dtype, layout, transposed, role):
    array = np.random.default_rng(0).integers(1, 100, shape).astype(np.float32).astype(dtype)
    stored = to_format(array, layout, transposed=transposed, role=role)
    assert np.count_nonzero(stored.astype(np.float32)) == array.size
    assert from_format(stored, layout, shape, transposed=transposed).tobytes() == array.tobytes()
    assert from_format(stored.reshape(-1), layout, shape, transposed=transposed, role=role).tobytes() == array.tobytes()


def test_a_wrong_stored_shape_is_refused():
    with pytest.raises(AscendError, match="20x40 in NZ is stored as 3x2x16x16"):
        from_format(np.zeros((20, 40), np.float16), "NZ", (20, 40))


def make(data, dtype="float32", shape=(50, 40), name="a", seed=42, **more):
    return generate(TensorSpec(name, shape, dtype, data=data, **more), seed)


def test_the_stream_is_pcg64_keyed_by_seed_and_name():
    key = int.from_bytes(hashlib.sha256(b"42/a").digest()[:16], "little")
    unit = np.random.Generator(np.random.PCG64(key)).random((300, 400))
    assert (make(None, shape=(300, 400)) == (2 * unit - 1).astype(np.float32)).all()
    assert (
        make({"normal": [1, 2]}) == np.random.RandomState(np.random.PCG64(key)).normal(1, 2, (50, 40)).astype("f4")
    ).all()
    assert (
        make({"integers": [-3, 3]}, "int8", (99,)) == (np.random.PCG64(key).random_raw(99) % 7).astype(int) - 3
    ).all()
    assert (make(None, format="NZ", transposed=True) == make(None)).all()
    assert (make(None, name="b") != make(None)).any()
    assert (make(None, seed=43) != make(None)).any()


def test_kinds_of_data():
    assert make(None, "int8", (9000,)).min() == (-128)
    assert make(None, "int8", (9000,)).max() == 127
    assert make(None, "uint64").max() > 2**63
    assert (make({"fill": "max"}, "float16") == 65504).all()
    assert (make({"identity": True}, shape=(2, 3, 4))[1] == np.eye(3, 4)).all()
    assert make({"values": [[1, "inf"], [3, 4]]}, shape=(2, 2)).tolist() == [[1, np.inf], [3, 4]]
    signed = make({"log_uniform": [1e-4, 1], "signed": True})
    assert 0.4 < np.mean(signed < 0) < 0.6
    assert 0.4 < np.mean(np.abs(signed) < 1e-2) < 0.6
    sprinkled = make({"fill": 1, "sprinkle": ["nan", "-inf", "min", "tiny", 0]}, "float16", (5,))
    assert sorted(map(str, sprinkled.tolist())) == sorted(["nan", "-inf", "-65504.0", str(2.0**-14), "0.0"])


@pytest.mark.parametrize(
    ("data", "dtype", "problem"),
    [
        ({"fill": 300}, "int8", "outside int8's range"),
        ({"fill": 0.5}, "int32", "cannot hold 0.5"),
        ({"uniform": [0, 1e6]}, "float16", "outside float16's range"),
        ({"uniform": [2, 1]}, "float16", "low <= high"),
        ({"log_uniform": [-1, 1]}, "float32", "one sign"),
        ({"sprinkle": ["nan"]}, "int8", "int8 has no nan"),
        ({"values": [1, 2]}, "float32", "found 2 values; the shape is 50x40"),
    ],
)
def test_data_that_cannot_be_is_refused(data, dtype, problem):
    with pytest.raises(AscendError, match=problem):
        make(data, dtype)
