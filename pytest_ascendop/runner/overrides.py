"""A kernel or a rule that the command line puts in place of a case's own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..cases.code import parse_kernel
from ..cases.moving import Mover
from ..functions.locating import split_spec
from ..kernels.command import size_conflict
from ..model import EMULATOR, AscendError, Case, KernelSpec, Stage
from ..text import strict_json
from ..text.schemas import validate


def overridden(case: Case, kernel: KernelSpec | None = None, rule: str | None = None) -> Case:
    """`case` under a kernel or a rule given on the command line. The rule replaces each output's own too."""
    if rule is not None:
        outputs = {name: replace(spec, rule=None) for name, spec in case.outputs.items()}
        case = replace(case, rule=rule, outputs=outputs)
    if kernel is None:
        return case
    case = replace(case, kernel=kernel)
    if case.fault is not None and kernel != EMULATOR:
        return replace(case, skip=case.skip or "it names a fault, which only the emulator can commit")
    return replace(case, skip=case.skip or size_conflict(case))


def parse_kernel_option(text: str, bases: Sequence[Path], root: Path) -> KernelSpec:
    """A `kernel` value typed on a command line, as a string or JSON, with its paths made to work from `root`."""
    text = text.strip()
    written = strict_json.loads(text) if text.startswith(("{", '"')) else text
    validate(written, "case", "kernel", ("kernel",))
    spec = parse_kernel(written)
    if spec.problem:
        raise AscendError(spec.problem)
    if isinstance(written, str) and spec != EMULATOR:
        split_spec(spec.address, Stage.CASE)
    return Mover(bases, root).kernel(spec)
