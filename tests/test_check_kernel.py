import numpy as np
import pytest
from support import uniform

from pytest_ascendop import AscendError, check_kernel


def add(x, residual):
    return x + residual


def add_in_place(x, residual):
    x += residual


def add_and_return(x, residual):
    x += residual
    return x


@pytest.fixture(params=["numpy", "torch"])
def make(request):
    convert = pytest.importorskip("torch").from_numpy if request.param == "torch" else np.asarray
    return lambda seed, *shape: convert(uniform(seed, *shape))


@pytest.mark.parametrize("kernel", [add, add_in_place, add_and_return])
def test_a_kernel_may_work_in_place_beside_a_functional_reference(make, kernel):
    x = make(1, 4, 32)
    verdict = check_kernel(kernel, add, (x,), {"residual": make(2, 4, 32)})
    assert [output["dtype"] for output in verdict.outputs] == ["float16"]
    assert (x == make(1, 4, 32)).all()
    with pytest.raises(AssertionError, match="fails float_limit"):
        check_kernel(lambda x, y: kernel(x, y * 1.1), add, (x, make(2, 4, 32)))


@pytest.mark.parametrize("reference", [add_in_place, add_and_return])
def test_what_the_reference_changes_is_judged(make, reference):
    args = (make(1, 4, 32), make(2, 4, 32))
    for kernel in (add_in_place, add_and_return):
        assert [output["name"] for output in check_kernel(kernel, reference, args).outputs] == ["x"]
    with pytest.raises(AssertionError, match=r"^x \(float16"):
        check_kernel(lambda x, residual: None, reference, args)


def test_a_write_beyond_the_result_fails(make):
    def spoils_other(x, residual):
        x += residual
        residual[0] = 0
        return x

    def first_rows(x, residual, spoil):
        x[: 2 + spoil] += residual[: 2 + spoil]
        return x[:2]

    args = (make(1, 4, 32), make(2, 4, 32))
    with pytest.raises(AssertionError, match=r"out_of_bounds.*residual"):
        check_kernel(spoils_other, add, args)
    assert check_kernel(first_rows, lambda x, y, _: (x + y)[:2], (*args, 0))
    with pytest.raises(AssertionError, match="out_of_bounds"):
        check_kernel(first_rows, lambda x, y, _: (x + y)[:2], (*args, 1))


def test_lists_and_other_values_arrive_as_given(make):
    token = object()

    def reference(w, mode, again):
        assert mode is token
        assert w[1] is None
        assert again is w[0]
        w[2] *= 2

    w = [make(1, 8), None, make(2, 8)]
    assert [x["name"] for x in check_kernel(reference, reference, (w, token, w[0])).outputs] == ["w[1]"]


def test_the_kernel_gets_the_strides(make):
    seen = []

    def kernel(x):
        seen.append(x.stride() if hasattr(x, "stride") else tuple(step // 2 for step in x.strides))
        x *= 2

    check_kernel(kernel, lambda x: 2 * x, (make(1, 4, 48)[:, 16:32],))
    assert seen == [(48, 1)]


def test_an_update_that_rightly_changes_nothing_passes(make):
    assert check_kernel(add_in_place, add, (make(1, 8), abs(make(2, 8)) * 0))


@pytest.mark.parametrize(
    ("kernel", "words"),
    [(lambda x, y: None, "returned 0 results"), (lambda x, y: (x + y, y), "returned 2"), (lambda x: x, "TypeError")],
)
def test_results_that_cannot_be_paired_are_an_error(make, kernel, words):
    with pytest.raises(AscendError, match=words):
        check_kernel(kernel, add, (make(1, 8), make(2, 8)))


def test_bad_arguments_are_named():
    with pytest.raises(AscendError, match="args must be a tuple"):
        check_kernel(add, add, uniform(1, 2, 8))
    with pytest.raises(AscendError, match="NumPy arrays"):
        check_kernel(add, add, (uniform(1, 8), uniform(2, 8)), device="npu")
