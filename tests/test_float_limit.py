import math

import numpy as np
import pytest
from corpus.common import ORDERS, stepwise, truncate
from corpus.undeclared import softmax
from support import BF16, operands, quant_inputs, recording, uniform

from pytest_ascendop import AscendError, BatchSum, assert_correct, emulate, reference, verify

QUANT = "quant_matmul_reduce_sum"


def test_the_recording_fails_whole_and_passes_in_its_healthy_rows():
    a, b, y = recording()
    healthy = np.r_[:512, 768:1024]
    assert verify("matmul_bias", {"a": a[healthy], "b": b}, y[healthy]).passed
    assert not verify("matmul_bias", {"a": a, "b": b}, y)


def test_assert_correct_raises_the_verdicts_message():
    inputs, exact = operands(4, 8, 4)
    assert_correct("matmul_bias", inputs, exact.astype(np.float16))
    with pytest.raises(AssertionError) as raised:
        assert_correct("matmul_bias", inputs, -exact.astype(np.float16))
    assert str(raised.value) == verify("matmul_bias", inputs, -exact.astype(np.float16)).message


def test_metrics_are_those_of_plain_numpy():
    inputs, exact = operands(200, 30, 300)
    actual = exact.astype(np.float16)
    actual[7, 9] += 1
    output = verify("matmul_bias", inputs, actual).outputs[0]
    wide = actual.astype(np.float64)
    error = np.abs(wide - exact)
    assert {
        key: output[key] for key in ("max_abs_error", "mean_abs_error", "mean_rel_error", "rmse", "cosine")
    } == pytest.approx(
        {
            "max_abs_error": error.max(),
            "mean_abs_error": error.mean(),
            "mean_rel_error": (error / np.abs(exact)).mean(),
            "rmse": np.sqrt((error**2).mean()),
            "cosine": (wide * exact).sum() / np.linalg.norm(wide) / np.linalg.norm(exact),
        }
    )
    assert output["actual"] == pytest.approx({"min": wide.min(), "max": wide.max(), "mean": wide.mean()})
    assert output["mismatches"] == 1
    assert output["worst"]["index"] == [7, 9]
    assert output["limit_used"] == pytest.approx(error[7, 9] / output["worst"]["limit"])
    assert output["worst"]["inputs"]["b"]["first"] == inputs["b"][:8, 9].tolist()


def test_a_small_row_hides_no_fault_and_zeros_never_pass():
    inputs, _ = operands(8, 64, 8, np.float32)
    inputs["a"][3] *= 1e-12
    actual = inputs["a"] @ inputs["b"]
    assert verify("matmul_bias", inputs, actual)
    actual[3] = 0
    assert [x.box for x in verify("matmul_bias", inputs, actual).findings] == [[[3, 4], [0, 8]]]


def test_truncation_inside_one_ulp_fails():
    inputs, exact = operands(32, 64, 32)
    verdict = verify("matmul_bias", inputs, truncate(exact, BF16).astype(BF16))
    assert "half an ulp" in verdict.message
    assert verify("matmul_bias", inputs, exact.astype(np.float32).astype(BF16))


def test_a_wrong_shape_fails_instead_of_broadcasting():
    inputs, exact = operands(1, 8, 4)
    assert "has shape 4; expected 1x4" in verify("matmul_bias", inputs, exact[0].astype(np.float32)).message


@pytest.mark.parametrize(
    ("x", "y", "soc", "accepted", "refused"),
    [
        (65504, 65504, "A2", [np.inf], [65504, np.nan, -np.inf]),
        (65504, 15, "A2", [65504, np.inf], [65440]),
        (60000, 0, "A2", [60000], [np.inf]),
        (np.inf, -np.inf, "A2", [np.nan], [0, np.inf]),
        (np.inf, 1, "A2", [np.inf], [65504, np.nan]),
        (65504, 65504, "Ascend910A", [65504], [np.inf]),
        (np.nan, 1, "Ascend910B3:saturate", [0], [np.nan, 1]),
        (65504, 65504, "310B", [65504, np.inf], [np.nan]),
    ],
)
def test_overflow_and_special_values_follow_the_soc(x, y, soc, accepted, refused):
    inputs = {"x": np.float16([x]), "y": np.float16([y])}
    passes = [verify("add", inputs, np.float16([z]), soc=soc).passed for z in accepted + refused]
    assert passes == [True] * len(accepted) + [False] * len(refused)


def test_a_sum_that_may_overflow_is_right_or_non_finite_and_is_counted():
    inputs = {"a": np.float32([[3e38, 3e38, -3e38]]), "b": np.ones((3, 1), np.float32)}
    overflowed = verify("matmul_bias", inputs, np.float32([[np.inf]]))
    assert overflowed.passed
    assert overflowed.outputs[0]["skipped"] == 1
    assert verify("matmul_bias", inputs, np.float32([[3e38]]))
    assert not verify("matmul_bias", inputs, np.float32([[0]]))


def test_subnormal_products_pass():
    inputs = {name: x * np.float32(1e-21) for name, x in operands(8, 300, 8, np.float32)[0].items()}
    assert verify("matmul_bias", inputs, ORDERS["sequential"](inputs["a"][:, None] * inputs["b"].T))
    assert not verify("matmul_bias", inputs, np.zeros((8, 8), np.float32))


def test_the_slope_shrinks_the_limit_of_negatives():
    inputs, exact = operands(16, 256, 16)
    actual = np.where(exact < 0, exact * 0.001001, exact).astype(np.float32)
    assert not verify("matmul_leaky_relu", inputs, actual)
    assert verify("matmul_leaky_relu", inputs, actual, {"alpha": 0.001001})


def rms_norm(x, weight):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * weight


def twice_rounded_norm():
    inputs = {"x": uniform(0, 32, 512), "weight": uniform(1, 512, low=0.5, high=2)}
    return rms_norm, inputs, rms_norm(inputs["x"].astype(np.float32), 1).astype(np.float16) * inputs["weight"]


def bias_after_rounding():
    inputs, exact = operands(64, 64, 64, bias=True)
    return "matmul_bias", inputs, ((exact - inputs["bias"]).astype(np.float16) + inputs["bias"]).astype(np.float16)


def half_accumulated():
    inputs, _ = operands(32, 1024, 32)
    products = inputs["a"].astype(np.float64)[:, None] * inputs["b"].T
    return "matmul_bias", inputs, stepwise(products, 16, np.float16).astype(np.float16)


def flushing():
    inputs = {name: x * np.float32(1e-17) for name, x in operands(32, 200, 32, np.float32)[0].items()}
    products = inputs["a"][:, None] * inputs["b"].T
    return "matmul_bias", inputs, ORDERS["tree"](np.where(np.abs(products) < 2.0**-126, 0, products))


def on_hf32():
    inputs, _ = operands(32, 200, 32, np.float32)
    return "matmul_bias", inputs, emulate("matmul_bias", inputs, attrs={"hf32": True})


@pytest.mark.parametrize(
    ("kernel", "setting"),
    [
        (twice_rounded_norm, "roundings=2"),
        (bias_after_rounding, "roundings=2"),
        (half_accumulated, "accumulator=float16"),
        (on_hf32, "accumulator=hf32"),
        (flushing, "subnormals=flush"),
    ],
)
def test_a_failure_names_the_setting_that_explains_it(kernel, setting):
    op, inputs, actual = kernel()
    verdict = verify(op, inputs, actual)
    rule = f"float_limit:{setting}"
    assert not verdict.passed
    assert rule in verdict.message
    assert verify(op, inputs, actual, rule=rule)
    assert not verify(op, inputs, actual * actual.dtype.type(1.2), rule=rule)


def test_no_setting_is_offered_for_a_missing_term():
    inputs, exact = operands(16, 4096, 16)
    lost = exact - np.outer(inputs["a"][:, -1].astype(float), inputs["b"][-1])
    assert "accumulator" not in verify("matmul_bias", inputs, lost.astype(np.float16)).message


def in_place(x, w):
    x *= w
    total = np.zeros_like(x[:, 0])
    total += x.sum(axis=1)
    return total


@pytest.mark.parametrize(
    ("function", "is_followed"),
    [
        (lambda x, w: x @ w, True),
        (lambda x, w: np.dot(x, w), True),
        (lambda x, w: x.dot(w), True),
        (lambda x, w: np.einsum("...k,k", x, w), True),
        (lambda x, w: np.tensordot(x, w, 1), True),
        (lambda x, w: np.inner(x, w), True),
        (lambda x, w: np.where(x > 0, x * w, 0).sum(-1), True),
        (lambda x, w: np.cumsum(x * w, axis=1)[:, -1], True),
        (lambda x, w: np.mean(x.astype(np.float64) * w, axis=1) * w.size, True),
        (lambda x, w: np.linalg.norm(np.sqrt(x * w), axis=1) ** 2, True),
        (in_place, True),
        (lambda x, w: (np.asarray(x) * np.asarray(w)).sum(-1), False),
        (lambda x, w: (np.asarray(x) * np.asarray(w)).sum(-1) + 0 * x[:, 0], False),
        (lambda x, w: np.array([math.fsum(row * w) for row in x]), False),
    ],
)
def test_a_sequential_sum_passes_however_the_reference_is_written(function, is_followed):
    x = uniform(0, 16, 16384, dtype=np.float32, low=0.5)
    w = uniform(1, 16384, dtype=np.float32, low=0.5)
    verdict = verify(function, {"x": x, "w": w}, ORDERS["sequential"](x * w))
    assert verdict.passed
    assert any("fallback" in note for note in verdict.notes) == (not is_followed)
    assert not verify(function, {"x": x, "w": w}, ORDERS["sequential"](x * w) * np.float32(1.002))


def test_a_step_taken_on_exact_inputs_has_one_right_answer():
    x = np.arange(1, 9, dtype=np.float16)
    assert not verify(lambda x: np.floor(x), {"x": x}, x - 1)
    assert not verify(lambda x: np.rint(np.abs(x[::-1])), {"x": x / 2}, np.floor(x[::-1] / 2 + 0.5))
    assert not verify(lambda x: np.where(x < 6, x, 0), {"x": x}, np.where(x <= 6, x, 0))
    assert not verify(lambda x: x.astype(np.int64), {"x": x}, x.astype(np.int32) - 1)
    tied = {"x": np.float32([[1, 3, 3, 2]])}
    assert [verify(lambda x: np.argmax(x, -1), tied, np.int32([at])).passed for at in (1, 2, 3)] == [True, True, False]


def test_a_fully_masked_softmax_row_is_still_checked():
    x = uniform(0, 8, 64, dtype=np.float32)
    x[5:] = -1e9
    assert verify(softmax, {"x": x}, softmax(x))
    assert not verify(softmax, {"x": x}, softmax(x) * (x > -1e9))


def test_a_reference_that_overflows_in_float32_excuses_nothing():
    def naive(x):
        return np.exp(x) / np.exp(x).sum(-1, keepdims=True)

    x = uniform(0, 8, 4096, low=80, high=88, dtype=np.float32)
    powers = np.exp(x - 88)
    assert verify(naive, {"x": x}, powers / ORDERS["sequential"](powers)[:, None])
    assert not verify(naive, {"x": x}, 0 * x)
    with np.errstate(over="ignore"):
        assert verify(lambda x: x / (1 + np.exp(x)), {"x": x + 5}, (x + 5) / (1 + np.exp(x + 5)))


def test_a_narrow_accumulator_does_not_excuse_a_sum_that_stalls():
    inputs = {"a": uniform(0, 8, 4096, dtype=BF16, low=0), "b": uniform(1, 4096, 8, dtype=BF16, low=0)}
    assert not verify("matmul_bias", inputs, np.zeros((8, 8), BF16), rule="float_limit:accumulator=bfloat16")


def test_a_failure_mentions_a_table_that_the_reference_builds_in_float64():
    x = uniform(0, 512, dtype=np.float32)
    angles = np.arange(512) * 0.1
    verdict = verify(lambda x: x * np.cos(angles), {"x": x}, x * np.cos(angles.astype(np.float32)))
    assert "derive them from an input" in verdict.message


def test_a_reference_gets_wide_arrays():
    seen = []

    def spy(x, count):
        seen.append((x.dtype, count.dtype))
        return x * count

    assert verify(spy, {"x": np.ones(2, BF16), "count": np.int8([1, 2])}, np.float16([1, 2]))
    assert set(seen) == {(np.dtype(np.float64), np.dtype(np.int64))}


def test_a_declared_bound_is_the_float_limit():
    function = reference(bound=lambda x: 0.01)(lambda x: x)
    x = np.ones(3, np.float32)
    assert [verify(function, {"x": x}, x + np.float32(off)).passed for off in (0.09, 0.11)] == [True, False]


def test_several_outputs_are_judged_apart():
    x = uniform(0, 4, 9, dtype=np.float32)
    verdict = verify(lambda x: (x.max(-1), x.argmax(-1)), {"x": x}, {"top": x.max(-1), "at": x.argmin(-1)})
    assert {finding.output for finding in verdict.findings} == {"at"}


def test_integers_from_integers_are_exact():
    big = np.int64([2**60, 5])
    assert verify("add", {"x": big, "y": big}, big * 2)
    assert not verify("add", {"x": big, "y": big}, big * 2 + [1, 0])
    pair = {"x": np.int8([100, -100]), "y": np.int8([100, -100])}
    assert [verify("add", pair, np.int8(z)).passed for z in ([-56, 56], [127, -128], [127, 56])] == [True, True, False]


def test_integers_from_floats_may_fall_either_side_of_a_boundary_only():
    def quantise(x, step):
        return np.rint(x / step)

    inputs = {"x": np.float32([0.25, 0.21]), "step": np.float32([0.1])}
    assert [verify(quantise, inputs, np.int8(q)).passed for q in ([2, 2], [3, 2], [2, 3])] == [True, True, False]
    assert "1 of 2 elements" in verify(quantise, inputs, np.int8([3, 2])).notes[0]
    assert not verify(quantise, inputs, np.int8([3, 2]), rule="exact")


def test_every_order_of_a_batch_sum_passes():
    inputs = {"x1": np.ones((3, 1, 1), np.int8), "x2": np.ones((3, 1, 1), np.int8)}
    inputs |= {"x1_scale": np.float32([[256], [1], [1]]), "x2_scale": np.ones(1, BF16)}
    assert [verify(QUANT, inputs, np.full((1, 1), y, BF16)).passed for y in (256, 258, 264)] == [True, True, False]


@pytest.mark.parametrize("batches", [1, 4, 8])
def test_truncated_batches_fail_though_each_error_may_be_within_its_bound(batches):
    inputs = quant_inputs(batches, 60, 64, 70)
    assert verify(QUANT, inputs, emulate(QUANT, inputs))
    assert {x.kind for x in verify(QUANT, inputs, emulate(QUANT, inputs, fault="truncating_cast")).findings} == {
        "truncated"
    }


def test_a_long_same_sign_batch_sum_that_stalls_passes():
    inputs = {
        name: np.abs(x.astype(np.float32)).clip(0, 127).astype(x.dtype)
        for name, x in quant_inputs(400, 20, 8, 20).items()
    }
    assert verify(QUANT, inputs, emulate(QUANT, inputs))


def test_a_reference_that_is_not_what_it_declares_is_refused():
    @reference(structure=BatchSum("x1", "x2", "x1_scale", "x2_scale"))
    def with_an_offset(x1, x2, x1_scale, x2_scale):
        return ((x1 @ x2) * x2_scale * x1_scale[..., None]).sum(0) + 100

    with pytest.raises(AscendError, match="does not compute the BatchSum"):
        verify(with_an_offset, quant_inputs(2, 3, 4, 5), np.zeros((3, 5), BF16))


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({"op": "matmul_bais"}, "did you mean 'matmul_bias'"),
        ({"attrs": {"hf23": True}}, "takes 'hf23'; did you mean 'hf32'"),
        ({"rule": "float_limit:factor=-1"}, "expected a positive number"),
        ({"soc": "Ascend999"}, "unknown soc"),
        ({"actual": "text"}, "not a usable array"),
    ],
)
def test_bad_arguments_raise(arguments, problem):
    inputs, exact = operands(2, 2, 2)
    with pytest.raises(AscendError, match=problem):
        verify(**{"op": "matmul_bias", "inputs": inputs, "actual": exact, **arguments})
