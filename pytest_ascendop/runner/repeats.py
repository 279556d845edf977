"""Compares the runs of a repeated kernel with each other."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..diagnosis.boxes import tightened
from ..diagnosis.geometry import per_axis, place_text
from ..kernels.spec import KernelRun
from ..model import Finding
from ..tensors.arrays import bits_of
from ..tensors.rounding import widen
from ..text.wording import counted


def differences(first: KernelRun, later: KernelRun, number: int) -> Iterator[Finding]:
    for name, before in first.outputs.items():
        after = later.outputs[name]
        if (before.shape, before.dtype) != (after.shape, after.dtype) or not before.size:
            continue
        differs = (bits_of(before) != bits_of(after)) & ~(np.isnan(widen(before)) & np.isnan(widen(after)))
        if box := tightened(np.reshape(differs, (-1, before.shape[-1] if before.ndim else 1))):
            count = counted(int(np.count_nonzero(differs)), "element")
            message = f"{place_text(box, before.shape)}: run {number} differs from run 1 in {count}"
            yield Finding(name, "nondeterministic", per_axis(box, before.shape), message)
