"""Everything that a case names, found and checked, with nothing run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..assess import Judge
from ..cases.build import in_field
from ..cases.write import Mover
from ..emulator.faults import parse_fault
from ..emulator.socs import Soc, soc_named
from ..emulator.template import parse_template
from ..emulator.tiling import parse_tiling
from ..functions import BUNDLED, Function, bundled_operators, find, load_function, locate, split_spec
from ..kernels.command import size_conflict
from ..kernels.spec import Kernel, check_names, kind_of, resolve_kernel
from ..model import AscendError, Case
from ..tensors.dtypes import Array
from ..tensors.files import read_tensor, split_key
from ..tensors.generate import generate, season
from ..text import strict_json
from ..text.wording import shape_text, suggestion
from ..verdict.oracle import Oracle
from ..verdict.rules import GOLDEN_RULE, Rule, parse_rule


def default_reference(op: str, bases: Sequence[Path]) -> str:
    """The project's refs/<op>.py, or else ours."""
    path = find(f"refs/{op}.py", [bases[-1], *(x for base in bases[:-1] for x in (base, base.parent)), BUNDLED])
    if path is None:
        raise AscendError(
            f"no reference for {op!r}: write the function {op} in refs/{op}.py, or name one. "
            f"Of the bundled ones, {suggestion(op, bundled_operators()).replace('Accepted:', 'there are')}"
        )
    return f"{path.absolute()}:{op}"


@dataclass(frozen=True)
class Prepared:
    case: Case
    kernel: Kernel
    benchmark: Kernel | None
    reference: str | None
    """A function's address, or None where the case has golden files."""
    rule: Rule
    output_rules: Mapping[str, Rule]
    soc: Soc

    def load_reference(self) -> Function | None:
        return load_function(self.reference, self.case.bases, "reference") if self.reference else None

    def judge(self, inputs: Mapping[str, Array]) -> Judge:
        case, golden = self.case, None
        if self.reference is None:
            golden = {
                name: read_tensor(case.reference["files"][name], spec, case.bases, "reference", any_dtype=True)
                for name, spec in case.outputs.items()
            }
        oracle = Oracle(self.load_reference(), inputs, case.attrs, list(case.outputs), golden)
        for name, spec in case.outputs.items():
            if (shape := oracle.expected[name].shape) != spec.shape:
                problem = f"declared {shape_text(spec.shape)}, but the reference gives {shape_text(shape)}"
                raise AscendError(f"outputs.{name}.shape: {problem}", "reference")
        return Judge(oracle, self.rule, self.soc.overflow, self.output_rules)


def reference_of(case: Case) -> str | None:
    if isinstance(case.reference, Mapping):
        check_names("reference.files", case.reference["files"], case.outputs, complete=True)
        return None
    with in_field("reference"):
        if case.reference is None:
            return default_reference(case.op, case.bases)
        source, name = split_spec(case.reference, "case")
        return f"{locate(source, case.bases, 'case').absolute()}:{name}" if source.endswith(".py") else case.reference


def prepare(case: Case) -> Prepared:
    kernel, soc = resolve_kernel(case.kernel, case), soc_named(case.soc)
    parse_template(case.template)
    if parse_fault(case.fault).name and kernel.kind != "emulator":
        raise AscendError(f"fault: only the emulator can commit one, and the kernel is a {kernel.kind}")
    with in_field("benchmark"):
        benchmark = None if case.benchmark is None else resolve_kernel(case.benchmark, case)
    reference = reference_of(case)
    rule = (Rule() if reference else GOLDEN_RULE) if case.rule is None else parse_rule(case.rule)
    output_rules = {name: parse_rule(spec.rule) for name, spec in case.outputs.items() if spec.rule is not None}
    case = replace(case, tiling=parse_tiling(case.tiling)) if case.tiling else case
    return Prepared(case, kernel, benchmark, reference, rule, output_rules, soc)


def prepare_without_kernel(case: Case) -> Prepared:
    """For work that runs no kernel, and so should not need the user's to be here."""
    return prepare(replace(case, kernel={"files": dict.fromkeys(case.outputs, "")}, benchmark=None, fault=None))


def make_inputs(case: Case) -> dict[str, Array]:
    """The logical inputs, read or generated."""
    inputs = {}
    for name, spec in case.inputs.items():
        with in_field(f"inputs.{name}.data"):
            if spec.data and "file" in spec.data:
                inputs[name] = season(read_tensor(spec.data["file"], spec, case.bases, "inputs"), spec, case.seed)
            else:
                inputs[name] = generate(spec, case.seed)
    return inputs


def check_data(case: Case) -> None:
    """Finds what `make_inputs` would refuse, without making the tensors."""
    for name, spec in case.inputs.items():
        data = spec.data or {}
        with in_field(f"inputs.{name}.data"):
            if "file" in data:
                locate(split_key(data["file"])[0], case.bases, "inputs")
            elif data:
                generate(spec if "values" in data else replace(spec, shape=(1,) * len(spec.shape)), case.seed)


def overridden(case: Case, kernel: Any = None, rule: str | None = None) -> Case:
    """`case` under a kernel or a rule given on the command line. The rule replaces each output's own too."""
    if rule is not None:
        outputs = {name: replace(spec, rule=None) for name, spec in case.outputs.items()}
        case = replace(case, rule=rule, outputs=outputs)
    if kernel is None:
        return case
    case = replace(case, kernel=kernel)
    if case.fault is not None and kernel != "emulator":
        return replace(case, skip=case.skip or "it names a fault, which only the emulator can commit")
    return replace(case, skip=case.skip or size_conflict(case))


def parse_kernel_option(text: str, bases: Sequence[Path], root: Path) -> Any:
    """A `kernel` value typed on a command line, as a string or JSON, with its paths made to work from `root`."""
    text = text.strip()
    spec = strict_json.loads(text) if text.startswith(("{", '"')) else text
    if isinstance(spec, dict):
        kind_of(spec)
    elif spec != "emulator":
        split_spec(spec, "case")
    return Mover(bases, root).spec(spec)
