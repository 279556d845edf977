"""`check_kernel` judges in the kernel's own dtype, unless the call asks for another."""

import pytest

from pytest_ascendop import check_kernel

torch = pytest.importorskip("torch")


def mean(x, dtype=None):
    return x.float().mean(-1).to(dtype or torch.float32)


def ignores_dtype(x, dtype=None):
    return x.float().mean(-1).to(x.dtype)


def test_a_kernel_that_ignores_the_dtype_that_is_asked_for_fails():
    x = torch.linspace(0, 1, 64).reshape(4, 16).half()
    assert check_kernel(ignores_dtype, mean, (x,))
    assert check_kernel(mean, mean, (x,), {"dtype": torch.float32})
    with pytest.raises(AssertionError, match="has dtype float16; expected float32, which the call asks for"):
        check_kernel(ignores_dtype, mean, (x,), {"dtype": torch.float32})
