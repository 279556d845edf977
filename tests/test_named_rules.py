"""Each rule on either side of its published threshold."""

import numpy as np
import pytest
from support import operands

from pytest_ascendop import verify
from pytest_ascendop.verdict.rules import RULES


def judge(rule, off, count=1, golden=1.0, dtype=np.float32, size=10_000):
    """`count` of `size` equal elements are `off` too large."""
    x = np.full(size, golden, dtype)
    actual = x.copy()
    actual[:count] = golden + off
    return verify(lambda x: x, {"x": x}, actual, rule=rule)


@pytest.mark.parametrize(
    ("rule", "passing", "failing"),
    [
        ("exact", (0,), (2**-23,)),
        ("allclose", (1.1e-5,), (1.2e-5,)),
        ("allclose:rtol=0.1,atol=0.01", (0.109,), (0.111,)),
        ("error_ratio", (5.0, 1), (5.0, 2)),
        ("error_ratio", (0.9e-6, 10_000), (1.1e-6, 10_000)),
        ("error_ratio:rtol=1e-3,atol=1e-3,error_tol=1e-3", (0.0021, 10), (0.0021, 11)),
        ("mixed_tolerance", (0.005, 100), (0.005, 101)),
        ("mixed_tolerance", (2**-10 + 2**-16, 10_000), (2**-10 + 2**-15, 10_000)),
        ("mixed_tolerance", (0.0099,), (0.0101,)),
        ("mixed_tolerance", (32.0, 1, 1024.0, np.float16), (33.0, 1, 1024.0, np.float16)),
        ("mere_mare", (9.9 * 2**-13,), (10.1 * 2**-13,)),
        ("mere_mare", (0.99 * 2**-13, 10_000), (1.01 * 2**-13, 10_000)),
        ("double_benchmark:level=L0", (9.9 * 2**-14,), (10.1 * 2**-14,)),
        ("double_benchmark", (4.9 * 2**-14,), (5.1 * 2**-14,)),
        ("double_benchmark:level=L2", (1.19 * 2**-14, 10_000), (1.21 * 2**-14, 10_000)),
        ("double_benchmark", (1e-8, 2, 0.0), (1e-8, 3, 0.0)),
        ("msopst", (0.05, 500), (0.05, 501)),
        ("msopst", (0.11,), (0.112,)),
        ("msopst", (0.009, 10_000, 0.0), (0.011, 1, 0.0)),
        ("global_limit", (0.00099,), (0.00101,)),
    ],
)
def test_thresholds(rule, passing, failing):
    assert judge(rule, *passing).passed
    assert not judge(rule, *failing).passed


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("stray", [np.nan, np.inf])
def test_one_stray_non_finite_value_fails_every_rule(rule, stray):
    assert not judge(rule, stray, size=100_000)
    assert judge(rule, 0, golden=stray, size=4) if rule != "double_benchmark" else judge(rule, 0)


def test_the_global_limit_grows_with_float32s_own_error():
    inputs = {name: x * 100 for name, x in operands(8, 2048, 8, np.float32)[0].items()}
    actual = inputs["a"][:, ::-1].copy() @ inputs["b"][::-1].copy()
    verdict = verify("matmul_bias", inputs, actual, rule="global_limit")
    assert verdict.passed
    assert verdict.outputs[0]["max_abs_error"] > 0.001


def test_a_disagreement_with_float_limit_is_stated_both_ways():
    assert "passes here, but under float_limit 1 of 10,000" in judge("error_ratio", 5.0).notes[0]
    assert "is within float_limit" in judge("exact", 2**-23).message


def test_a_pass_that_zeros_would_get_too_is_flagged():
    assert any("all-zero" in note for note in judge("allclose", 0, golden=1e-6).notes)
