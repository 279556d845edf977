import numpy as np
import pytest
from corpus.common import truncate
from corpus.undeclared import softmax
from hypothesis import given
from hypothesis import strategies as st
from support import BF16, operands, quant_inputs, quick, recording, uniform

from pytest_ascendop import emulate, verify
from pytest_ascendop.runner import assess_output
from pytest_ascendop.verdict.rules import RULES

INPUTS, RIGHT = operands(200, 100, 300, bias=True)


def found(verdict):
    return [(finding.kind, finding.box) for finding in verdict.findings]


def judged(actual, **options):
    return verify("matmul_bias", INPUTS, actual.astype(np.float16), **options)


def test_the_recording():
    a, b, y = recording()
    verdict = verify("matmul_bias", {"a": a, "b": b}, y)
    assert found(verdict) == [
        ("unwritten", [[512, 768], [256, 384]]),
        ("unexplained", [[512, 768], [448, 512]]),
        ("unwritten", [[512, 768], [512, 896]]),
    ]
    assert "4 tiles of 256x128" in verdict.message


def test_touching_faults_are_explained_apart():
    actual = RIGHT.copy()
    actual[:64, :64] = 0
    actual[:64, 64:128] -= INPUTS["a"][:64, 96:].astype(float) @ INPUTS["b"][96:, 64:128]
    actual[64:128, 64:128] *= 2
    actual[128:160, 64:128] = uniform(9, 32, 64)
    assert found(judged(actual)) == [
        ("unwritten", [[0, 64], [0, 64]]),
        ("missing_terms", [[0, 64], [64, 128]]),
        ("scaled", [[64, 128], [64, 128]]),
        ("unexplained", [[128, 160], [64, 128]]),
    ]


def test_a_known_tiling_names_tiles_cores_and_tails():
    actual = RIGHT.copy()
    actual[128:, 256:] -= INPUTS["bias"][256:]
    (finding,) = judged(actual, tiling={"baseM": 128, "baseN": 128, "singleCoreM": 128, "singleCoreN": 256}).findings
    assert finding.message == (
        "rows 128–199 × columns 256–299 (tile (1, 2) of 128x128; core 3; in the M tail; in the N tail): "
        "the bias is missing"
    )


def test_a_repeating_pattern_is_one_line():
    actual = RIGHT.copy()
    actual[:, 5::32] = 0
    verdict = judged(actual)
    assert found(verdict) == [("unwritten", [[0, 200], [column, column + 1]]) for column in range(5, 300, 32)]
    assert verdict.message.count("1 column in every 32") == 1


def test_swapped_rows_and_a_single_element():
    actual = RIGHT.copy()
    actual[[3, 90]] = actual[[90, 3]]
    actual[150, 7] += 5
    verdict = judged(actual)
    assert found(verdict) == [
        ("misplaced", [[3, 4], [0, 300]]),
        ("misplaced", [[90, 91], [0, 300]]),
        ("unexplained", [[150, 151], [7, 8]]),
    ]
    assert "87 rows below" in verdict.findings[0].message


def test_the_slope_and_the_batch_are_given():
    slope = verify("matmul_leaky_relu", INPUTS, np.where(RIGHT < 0, RIGHT * 0.1, RIGHT).astype(np.float32))
    assert "slope 0.1, not 0.001 (100 times too large)" in slope.findings[0].message
    inputs = quant_inputs(4, 30, 50, 40)
    lost = emulate(
        "quant_matmul_reduce_sum", {**inputs, "x1_scale": inputs["x1_scale"] * np.float32([[1], [1], [0], [1]])}
    )
    assert "batch 2 of 4 is missing" in verify("quant_matmul_reduce_sum", inputs, lost).findings[0].message


@pytest.mark.parametrize(
    ("kind", "spoil"),
    [
        ("unwritten", lambda x, y: y * (np.arange(40) < 24)[:, None]),
        ("unwritten", lambda x, y: np.where((np.arange(40) < 24)[:, None], y, -7)),
        ("non_finite", lambda x, y: np.where(x > 0.9, np.nan, y)),
        ("scaled", lambda x, y: y * 1.5),
        ("misplaced", lambda x, y: np.concatenate([y[:20], y[:20]])),
        ("layout", lambda x, y: y.T.reshape(y.shape)),
        ("layout", lambda x, y: softmax(x.T.reshape(x.shape))),
        ("truncated", lambda x, y: truncate(y, np.dtype(np.float16))),
        ("precision", lambda x, y: y.astype(np.float32).astype(BF16)),
        ("unexplained", lambda x, y: softmax(x * 1.1)),
    ],
)
def test_a_users_own_operator_gets_the_kinds_that_need_no_knowledge(kind, spoil):
    x = uniform(0, 40, 70)
    actual = spoil(x.astype(float), softmax(x.astype(float))).astype(np.float32).astype(np.float16)
    assert {finding.kind for finding in verify(softmax, {"x": x}, actual).findings} == {kind}


def test_a_large_multiple_of_the_bias_does_not_explain_everything():
    inputs = {"a": uniform(1, 64, 1024, dtype=BF16, low=0), "b": uniform(2, 1024, 64, dtype=BF16, low=0)}
    inputs["bias"] = uniform(3, 64, dtype=np.float32, low=0)
    a, b, bias = (x.astype(np.float32) for x in inputs.values())
    outputs = {
        "scaled": 2 * (a @ b + bias),
        "missing_terms": a[:, :-16] @ b[:-16] + bias,
        "unexplained": uniform(4, 64, 64),
    }
    for kind, actual in outputs.items():
        assert {x.kind for x in verify("matmul_bias", inputs, actual.astype(np.float32).astype(BF16)).findings} == {
            kind
        }


def test_boxes_have_a_range_for_every_axis():
    x = uniform(0, 3, 20, 30)
    actual = x + x
    actual[1, 4:12, 10:20] = 0
    assert found(verify("add", {"x": x, "y": x}, actual)) == [("unwritten", [[1, 2], [4, 12], [10, 20]])]
    assert found(verify("add", {"x": x[1, 4], "y": x[1, 4]}, actual[1, 4])) == [("unwritten", [[10, 20]])]


def test_a_pass_is_not_diagnosed(monkeypatch):
    monkeypatch.setattr(assess_output, "Evidence", None)
    assert judged(RIGHT).passed


def test_many_causes_still_fit_a_screen():
    actual = RIGHT.copy()
    for number, (row, column) in enumerate((r, c) for r in range(0, 200, 48) for c in range(0, 300, 48)):
        actual[row : row + 16, column : column + 16] *= 2 + number
    lines = judged(actual).message.splitlines()
    assert len(lines) <= 22
    assert max(map(len, lines)) <= 110


@quick
@given(
    st.tuples(*[st.sampled_from([1, 2, 9, 40])] * 3),
    st.sampled_from([0, np.nan, np.inf, 7, 6e4]),
    st.tuples(st.integers(0, 8), st.integers(1, 3)),
    st.sampled_from([0, 1, np.inf]),
    st.sampled_from(list(RULES)),
)
def test_every_failure_has_a_finding_inside_the_output(shape, value, stride, corner, rule):
    inputs, _ = operands(*shape, bias=True)
    inputs["a"][0, 0] = corner
    actual = emulate("matmul_leaky_relu", inputs, "float16", {"alpha": 0})
    actual.reshape(-1)[stride[0] :: stride[1]] = value
    try:
        verdict = verify("matmul_leaky_relu", inputs, actual, {"alpha": 0}, rule)
    except ValueError as error:
        assert "benchmark" in str(error)
        return
    assert verdict.passed != bool(verdict.findings)
    for finding in verdict.findings:
        assert all(0 <= start < stop <= size for (start, stop), size in zip(finding.box, actual.shape, strict=True))


@pytest.mark.parametrize(
    ("times", "said"),
    [(3, "the bias is added 3 times, not once"), (-1, "the bias is subtracted, and not added"), (-2, "no known cause")],
)
def test_only_a_count_of_biases_that_a_kernel_could_reach_is_named(times, said):
    (finding,) = judged(RIGHT + (times - 1) * INPUTS["bias"].astype(float)).findings
    assert said in finding.message
