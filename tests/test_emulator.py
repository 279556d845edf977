import warnings

import numpy as np
import pytest
from corpus.common import stepwise
from hypothesis import assume, given
from hypothesis import strategies as st
from support import BF16, matmul_file, operands, quant_inputs, quick, recording, uniform

from pytest_ascendop import AscendError, emulate, verify
from pytest_ascendop.model import TilingError

QUANT = "quant_matmul_reduce_sum"
EIGHT_CORES = {"usedCoreNum": 8, "singleCoreM": 128, "singleCoreN": 512, "baseM": 128, "baseN": 256}


def test_every_healthy_output_of_the_recording_is_reproduced_bit_for_bit():
    a, b, y = recording()
    healthy = np.ones(y.shape, bool)
    healthy[512:768, 256:896] = False
    emulated = emulate("matmul_bias", {"a": a, "b": b}, dtype="float16")
    assert np.count_nonzero((emulated.view(np.uint16) == y.view(np.uint16)) & healthy) == 994_304


def test_the_cube_starts_from_the_bias_and_rounds_after_sixteen_products():
    inputs, _ = operands(9, 200, 11, bias=True)
    inputs["bias"] *= 1000
    terms = np.zeros((9, 11, 16 + 200))
    terms[..., 0] = inputs["bias"]
    terms[..., 16:] = inputs["a"].astype(np.float64)[:, None] * inputs["b"].T
    assert (emulate("matmul_bias", inputs) == stepwise(terms, 16, np.float32)).all()


@quick
@given(
    st.tuples(st.integers(1, 70), st.integers(1, 150), st.integers(1, 70)),
    st.sampled_from([np.float16, BF16, np.float32]),
    st.fixed_dictionaries(
        {
            "baseM": st.sampled_from([16, 48]),
            "baseN": st.sampled_from([16, 32]),
            "baseK": st.sampled_from([16, 48, 64]),
        },
        optional={
            "singleCoreM": st.integers(9, 70),
            "singleCoreN": st.integers(9, 70),
            "iterateOrder": st.integers(0, 1),
        },
    ),
)
def test_every_legal_tiling_gives_the_same_bits(shape, dtype, tiling):
    inputs, _ = operands(*shape, dtype, bias=True)
    try:
        tiled = emulate("matmul_bias", inputs, tiling=tiling)
    except TilingError:
        assume(False)
    assert tiled.tobytes() == emulate("matmul_bias", inputs).tobytes()


def test_layouts_and_slices_of_eight_change_no_bit(project):
    f32 = {"dtype": "float32"}
    variants = {
        "plain": {},
        "eights": {"inputs": {"b": {"transposed": True}}, "tiling": {"baseK": 24}},
        "turned": {"inputs": {"a": {"transposed": True}}, "outputs": {"y": {"transposed": True}}},
        "nz": {"inputs": {"a": {"format": "NZ"}, "b": {"format": "NZ", "transposed": True}}},
        "nz_out": {"outputs": {"y": {"format": "NZ"}}, "tiling": {"singleCoreM": 13, "singleCoreN": 21}},
        "aligned": {"outputs": {"y": {"format": "ND_ALIGN"}}, "tiling": {"singleCoreM": 16}},
    }
    document = matmul_file(
        *({"name": k, **x} for k, x in variants.items()), kernel="emulator", dims={"M": 37, "K": 90, "N": 45}
    )
    for spec in document["defaults"]["inputs"].values():
        spec |= f32
    project.write("cases/m.json", document)
    run = project.pytest()
    assert run.code == 0
    assert len({(x["outputs"][0]["rmse"], x["outputs"][0]["actual"]["mean"]) for x in run.results.values()}) == 1


def test_hf32_rounds_the_inputs_and_leaves_a_float32_output():
    tie = {"a": np.float32([[1 + 2**-12]]), "b": np.float32([[1]])}
    assert emulate("matmul_bias", tie).item() == 1 + 2**-12
    assert emulate("matmul_bias", tie, attrs={"hf32": True}).item() == 1
    assert emulate("matmul_bias", tie, attrs={"hf32": True}, template={"transMode": 1}).item() == 1 + 2**-11


def test_saturation_and_cast_modes():
    pair = {"x": np.float16([65504, np.nan, 1]), "y": np.float16([65504, 1, 2**-12])}
    assert emulate("add", pair, soc="Ascend310P3").tolist() == [65504, 0, 1]
    assert emulate("add", pair)[0] == np.inf
    assert emulate("add", pair, template={"roundMode": "CAST_CEIL"})[2] == 1 + 2**-10
    with pytest.raises(AscendError, match="cannot Cast float32 to bfloat16 with CAST_ODD"):
        emulate("add", pair, "bfloat16", template={"roundMode": "CAST_ODD"})


def test_an_integer_mmad_is_exact_and_saturates():
    a = np.full((1, 3000), -128, np.int8)
    b = np.full((3000, 2), -127, np.int8)
    assert emulate("matmul_bias", {"a": a, "b": b, "bias": np.int32([1, 2**31 - 9])}).tolist() == [
        [48_768_001, 2**31 - 1]
    ]


@pytest.mark.parametrize(
    ("soc", "dtype", "bias", "out"),
    [
        ("Ascend310P3", np.float32, np.float32, "float32"),
        ("Ascend310P3", np.float16, np.float16, "float16"),
        ("Ascend910A", BF16, np.float32, "float32"),
        ("Ascend310B1", BF16, np.float16, "float32"),
        ("Ascend910B3", BF16, BF16, "bfloat16"),
        ("Ascend910B3", BF16, np.float16, "bfloat16"),
        ("Ascend910B3", np.int8, np.int8, "int32"),
    ],
)
def test_combinations_that_the_vendor_lacks_are_refused(soc, dtype, bias, out):
    inputs = {"a": np.ones((2, 2), dtype), "b": np.ones((2, 2), dtype), "bias": np.ones(2, bias)}
    with pytest.raises(AscendError, match=f"{soc} does not support"):
        emulate("matmul_bias", inputs, out, soc=soc)


def batch_terms(*terms):
    ones = np.ones((len(terms), 1, 1), np.int8)
    return {"x1": ones, "x2": ones, "x1_scale": np.float32(terms)[:, None], "x2_scale": np.ones(1, BF16)}


@pytest.mark.parametrize(("terms", "total"), [((256, 1, 1), 256), ((1, 1, 256), 258), ((1,) * 300, 256)])
def test_deterministic_batches_add_in_order_in_bfloat16(terms, total):
    assert float(emulate(QUANT, batch_terms(*terms), attrs={"deterministic": True})[0, 0]) == total


def test_the_six_steps_of_the_quantised_operator():
    inputs = quant_inputs(5, 20, 1100, 37)
    total = np.zeros((20, 37), BF16)
    for x1, x2, scale in zip(inputs["x1"], inputs["x2"], inputs["x1_scale"], strict=True):
        term = (x1.astype(np.int32) @ x2.astype(np.int32)).astype(np.float32) * inputs["x2_scale"].astype(np.float32)
        total = (total.astype(np.float32) + (term * scale[:, None]).astype(BF16).astype(np.float32)).astype(BF16)
    assert emulate(QUANT, inputs, attrs={"deterministic": True}).tobytes() == total.tobytes()


def test_racing_batches_depend_on_the_seed_unless_one_core_has_them_all():
    def totals(**options):
        return {float(emulate(QUANT, batch_terms(256, 1, 1), seed=seed, **options)[0, 0]) for seed in range(30)}

    assert totals() == {256, 258}
    assert totals(tiling={"usedCoreNum": 1}) == {256}
    assert len({emulate(QUANT, quant_inputs(8, 9, 9, 9), seed=3).tobytes() for _ in range(2)}) == 1


@pytest.mark.parametrize(
    ("inputs", "attrs", "code"),
    [
        ({"x2": None}, {}, "161001"),
        ({}, {"dims": None}, "161001"),
        ({"x1_scale": None}, {"keep_dims": True}, "161001"),
        ({"y_offset": np.ones(5, BF16)}, {}, "161002"),
        ({"x2_scale": np.ones(5, np.float32)}, {}, "161002"),
        ({"x1": np.ones((3, 4), np.int8)}, {}, "161002"),
        ({}, {"dims": [0, 1]}, "161002"),
    ],
)
def test_bad_quantised_parameters_get_the_vendors_code(inputs, attrs, code):
    assert emulate(QUANT, {**quant_inputs(2, 3, 4, 5), "bias": np.ones(0, BF16)}, attrs={"group_size": -1}).shape == (
        3,
        5,
    )
    with pytest.raises(AscendError, match=code):
        emulate(QUANT, {**quant_inputs(2, 3, 4, 5), **inputs}, attrs=attrs)


def test_output_offset_spoils_seven_eighths_on_eight_cores_and_nothing_on_one():
    inputs = {"a": uniform(1, 512, 512, low=1, high=9), "b": uniform(2, 512, 1024, low=1, high=9)}
    right = emulate("matmul_bias", inputs)
    assert (
        round(np.mean(emulate("matmul_bias", inputs, tiling=EIGHT_CORES, fault="output_offset") != right), 4) == 0.875
    )
    assert (emulate("matmul_bias", inputs, tiling={"usedCoreNum": 1}, fault="output_offset") == right).all()


def test_no_set_tail_shows_only_in_a_ragged_split():
    tiling = {"singleCoreM": 32, "singleCoreN": 32}
    even = operands(64, 20, 64)[0]
    ragged = operands(64, 20, 60)[0]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert verify("matmul_bias", even, emulate("matmul_bias", even, tiling=tiling, fault="no_set_tail"))
        assert verify(
            "matmul_bias", ragged, emulate("matmul_bias", ragged, tiling={"usedCoreNum": 1}, fault="no_set_tail")
        )
    with pytest.warns(RuntimeWarning) as warned:
        assert not verify("matmul_bias", ragged, emulate("matmul_bias", ragged, tiling=tiling, fault="no_set_tail"))
    assert "core 3 writes out of bounds at address 0x" in str(warned[0].message)
    assert "up to 16 bytes past the end of y" in str(warned[0].message)


def test_wrong_alpha_makes_negatives_a_hundred_times_too_large():
    inputs, exact = operands(20, 30, 20)
    ratio = emulate("matmul_leaky_relu", inputs, fault="wrong_alpha") / emulate("matmul_leaky_relu", inputs)
    np.testing.assert_allclose(ratio, np.where(exact < 0, 100, 1), rtol=1e-6)


def test_clear_overrun_leaves_right_values_and_only_small_outputs_show_it():
    small = quant_inputs(1, 5, 1, 3)
    enough = quant_inputs(1, 4, 1, 4)
    with pytest.warns(RuntimeWarning, match="core 0 writes .* up to 2 bytes past the end"):
        assert verify(QUANT, small, emulate(QUANT, small, fault="clear_overrun"))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        emulate(QUANT, enough, fault="clear_overrun")


def test_a_fault_that_the_operator_has_no_place_for_is_refused():
    with pytest.raises(AscendError, match="matmul_bias cannot commit 'wrong_alpha'"):
        emulate("matmul_bias", operands(2, 2, 2)[0], fault="wrong_alpha")
