"""Matmul template settings, under the vendor's names."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..model import AscendError
from ..tensors.rounding import RoundMode
from ..text.schemas import validate
from ..text.wording import suggestion

_IS_MDL = {"NORM": False, "MDL": True}
_TRANS_MODES = {0: RoundMode.RINT, 1: RoundMode.ROUND}

PRELOAD_M = 1
PRELOAD_N = 2
"""The values of doMTE2Preload that turn it on."""


@dataclass(frozen=True)
class Template:
    is_mdl: bool = False
    mix: bool | None = None
    """Whether AIVs drive the Cube. None leaves it to the operator."""
    block_dim: int | None = None
    iterate_batch: bool = False
    layouts: tuple[str, str] = ("NORMAL", "NORMAL")
    preload: int = 0
    intrinsics_check: bool | None = None
    """None turns it on where long rows need it."""
    hf32_round_mode: RoundMode = RoundMode.RINT
    round_mode: RoundMode = RoundMode.RINT


def parse_template(spec: Any) -> Template:
    if spec is None:
        return Template()
    settings: Any = {"name": spec} if isinstance(spec, str) else spec
    validate(dict(settings) if isinstance(settings, Mapping) else settings, "case", "template", ("template",))
    name = settings.get("name", "Norm")
    is_mdl = _IS_MDL.get(name.upper().removeprefix("CFG_"))
    if is_mdl is None:
        raise AscendError(f"unknown template {name!r}; {suggestion(name, ['Norm', 'MDL'])}")
    is_mdl = settings.get("doMultiDataLoad", is_mdl)
    if is_mdl and settings.get("doNorm"):
        raise AscendError("template: doNorm contradicts MDL; choose one")
    return Template(
        is_mdl=is_mdl,
        mix=settings.get("MIX"),
        block_dim=settings.get("blockDim"),
        iterate_batch=settings.get("IterateBatch", False),
        layouts=(settings.get("ALayout", "NORMAL"), settings.get("BLayout", "NORMAL")),
        preload=int(settings.get("doMTE2Preload", 0)),
        intrinsics_check=settings.get("intrinsicsCheck"),
        hf32_round_mode=_TRANS_MODES[settings.get("transMode", 0)],
        round_mode=RoundMode(settings.get("roundMode", "CAST_RINT").removeprefix("CAST_")),
    )
