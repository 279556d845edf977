"""In-place outputs, tensor lists, and what a reference leaves undefined, through `verify`."""

import numpy as np
import pytest

from pytest_ascendop import AscendError, verify

X = np.arange(1, 13, dtype=np.float32).reshape(4, 3)


def masked(x):
    return np.ma.masked_array(x * 2, x > 6)


def left_empty(x):
    y = np.empty_like(x)
    y[:2] = x[:2] * 2
    return y


def left_empty_in_torch(x):
    y = x.new_empty(x.shape)
    y[:2] = x[:2]
    return y * 2


@pytest.mark.parametrize("rule", ["float_limit", "exact"])
@pytest.mark.parametrize("function", [masked, left_empty, left_empty_in_torch])
def test_undefined_elements_are_skipped_and_the_others_are_judged(function, rule):
    if function is left_empty_in_torch:
        pytest.importorskip("torch")
    actual = X * 2
    actual[2:] = np.nan
    verdict = verify(function, {"x": X}, actual, rule=rule)
    assert verdict.passed
    assert verdict.outputs[0]["skipped"] == 6
    actual[1] = 0
    assert not verify(function, {"x": X}, actual, rule=rule)


def test_an_output_with_nothing_defined_is_an_error():
    with pytest.raises(AscendError, match="leaves all of y undefined"):
        verify(lambda x: np.empty_like(x) + x, {"x": X}, X)


def test_an_output_given_as_none_is_not_compared():
    assert verify(lambda x: (x * 2, x.sum()), {"x": X}, (X * 2, None))
    assert not verify(lambda x: (x * 2, x.sum()), {"x": X}, (X * 3, None))


def test_a_reference_may_update_an_input_and_return_only_the_rest():
    def store(cache, row):
        cache[1] = row
        return row.sum()

    inputs = {"cache": X, "row": np.float32([7, 7, 7])}
    after = np.where(np.arange(4)[:, None] == 1, np.float32(7), X)
    assert verify(store, inputs, {"cache": after, "total": np.float32(21)})
    assert not verify(store, inputs, {"cache": X, "total": np.float32(21)})


def test_lists_go_in_and_come_out():
    def scaled(parts):
        return [part * 2 for part in parts]

    assert verify(scaled, {"parts": [X, X[0]]}, [X * 2, X[0] * 2])
    verdict = verify(scaled, {"parts": [X, X[0]]}, [X * 2, X[0]])
    assert {finding.output for finding in verdict.findings} == {"y[1]"}
    with pytest.raises(AscendError, match=r"returned 2 outputs; expected y\[0\]$"):
        verify(scaled, {"parts": [X, X[0]]}, [X * 2])
