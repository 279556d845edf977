"""What torch_npu must be asked, and told, for a case to run as it is written."""

from __future__ import annotations

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..model import AscendError, Stage

_ACL_FORMAT_FRACTAL_NZ = 29

HF32_SWITCHES = {"matmul": "matmul", "convolution": "conv"}
"""Our name for each, and its name in torch.npu."""


@contextmanager
def internal_formats_allowed() -> Iterator[None]:
    """Without this, a cast to NZ may return ND. It is undone, since it changes how other cases' operators run."""
    torch_npu = importlib.import_module("torch_npu")
    # The public setting can be written but not read.
    was_forbidden = torch_npu._C._npu_getOption("ALLOW_INTERNAL_FORMAT") == b"disable"
    torch_npu.npu.config.allow_internal_format = True
    try:
        yield
    finally:
        if was_forbidden:
            torch_npu.npu.config.allow_internal_format = False


def as_nz(tensor: Any, name: str) -> Any:
    torch_npu = importlib.import_module("torch_npu")
    cast = torch_npu.npu_format_cast(tensor, _ACL_FORMAT_FRACTAL_NZ)
    found = int(torch_npu.get_npu_format(cast))
    if found != _ACL_FORMAT_FRACTAL_NZ:
        problem = f"npu_format_cast gave format {found}; expected {_ACL_FORMAT_FRACTAL_NZ} (FRACTAL_NZ)"
        raise AscendError(f"input {name} cannot be stored as NZ on this device: {problem}", Stage.DEVICE)
    return cast


def hf32_in_use(torch: Any) -> frozenset[str]:
    return frozenset(ours for ours, theirs in HF32_SWITCHES.items() if getattr(torch.npu, theirs).allow_hf32)


def chip_of(torch: Any) -> str:
    return str(torch.npu.get_device_name(torch.npu.current_device()))
