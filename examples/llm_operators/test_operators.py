"""The same goldens in ordinary tests. `pytest --ascend-report=reports/tests` puts each call in a report."""

import goldens
import kernels
import pytest
import torch

from pytest_ascendop import assert_correct, check_kernel


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_add_rms_norm(dtype):
    x, residual = torch.randn(2, 16, 200).to(dtype)
    check_kernel(kernels.add_rms_norm, goldens.add_rms_norm, (x, residual, torch.randn(200).to(dtype)))


def test_rope_on_views_of_qkv():
    q, k, _ = torch.randn(12, 8, 64).bfloat16().split([4, 2, 2], dim=1)
    angles = torch.rand(32, 32) * 6
    table = torch.cat([angles.cos(), angles.sin()], -1).bfloat16()
    check_kernel(kernels.rope, goldens.rope, (q, k, torch.randint(32, (12,)), table))


def test_moe_top_k():
    check_kernel(
        kernels.moe_top_k, goldens.moe_top_k, (torch.randn(64, 128).bfloat16(),), {"k": 8, "renormalise": True}
    )


def test_swiglu_quant():
    x = torch.randn(16, 256).bfloat16()
    assert_correct(goldens.swiglu_quant, {"x": x}, kernels.swiglu_quant(x))
