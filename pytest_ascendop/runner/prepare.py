"""Everything that a case names, found and checked, with nothing run."""

from __future__ import annotations

import importlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..cases.specs import in_field
from ..cases.write import Mover
from ..emulator.faults import parse_fault
from ..emulator.socs import overflow_of, soc_named
from ..emulator.template import parse_template
from ..emulator.tiling import parse_tiling
from ..functions.loading import Function, load_function
from ..functions.locating import BUNDLED, bundled_operators, find, locate, split_spec
from ..kernels.command import size_conflict
from ..kernels.interpreted import importing
from ..kernels.spec import Kernel, check_names, kind_of, resolve_kernel
from ..model import AscendError, Case, Settings, Stage
from ..tensors.dtypes import Array
from ..tensors.files import read_tensor
from ..text import strict_json
from ..text.wording import shape_text, suggestion
from ..verdict.declare import declaration_of
from ..verdict.judge import Judge
from ..verdict.oracle import Oracle
from ..verdict.rules import GOLDEN_RULE, Rule, parse_rule
from .budget import memory_for_reference
from .conventions import adapted_reference, convention_of
from .inputs import prepare_address, with_inputs


def default_reference(op: str, bases: Sequence[Path]) -> str:
    """The project's refs/<op>.py, or else ours."""
    path = find(f"refs/{op}.py", [bases[-1], *(x for base in bases[:-1] for x in (base, base.parent)), BUNDLED])
    if path is None:
        raise AscendError(
            f"no reference for {op!r}: write the function {op} in refs/{op}.py, or name one. "
            f"Of the bundled ones, {suggestion(op, bundled_operators()).replace('Accepted:', 'there are')}"
        )
    return f"{path.absolute()}:{op}"


def reference_named(op: str) -> Function:
    """The reference of an operator's name or of 'path.py:function', as seen from the working folder."""
    here = [Path.cwd()]
    address = op if ":" in op else default_reference(op, here)
    return load_function(address, here, Stage.REFERENCE)


def names_torch(spec: Any) -> bool:
    """Whether a `kernel` or a `reference` has the form {"torch": ...}."""
    return isinstance(spec, Mapping) and "torch" in spec


def require_torch() -> None:
    try:
        importlib.import_module("torch")
    except (ImportError, OSError, RuntimeError) as error:
        raise AscendError(
            f"a torch reference needs torch, which cannot be imported: {error}", Stage.REFERENCE
        ) from None


@dataclass(frozen=True)
class Prepared:
    case: Case
    kernel: Kernel
    benchmark: Kernel | None
    reference: str | None
    """A function's address, or None where the case has golden files."""
    rule: Rule
    output_rules: Mapping[str, Rule]
    torch_in_use: bool
    """The kernel is a torch one, so a reference that refuses arrays may be given tensors."""

    def load_reference(self) -> Function | None:
        if self.reference is None:
            return None
        if convention_of(self.case.reference):
            return adapted_reference(self.case, self.reference)
        if names_torch(self.case.reference):
            require_torch()
        # The golden may share a file with the kernel.
        with importing(self.kernel, self.case.soc):
            return load_function(self.reference, self.case.bases, Stage.REFERENCE)

    def _read_golden(self) -> dict[str, Array] | None:
        case = self.case
        if case.golden_files is None:
            return None
        return {
            name: read_tensor(case.golden_files[name], spec, case.bases, Stage.REFERENCE, any_dtype=True)
            for name, spec in case.outputs.items()
        }

    def oracle(self, inputs: Mapping[str, Array], names: Sequence[str], settings: Settings) -> Oracle:
        case = self.case
        function = self.load_reference()
        raw_integers = declaration_of(function).raw_integers
        return Oracle(
            function,
            inputs,
            case.attrs,
            names,
            golden=self._read_golden(),
            framework="torch" if names_torch(case.reference) else None,
            torch_in_use=self.torch_in_use,
            memory=memory_for_reference(case, settings, raw_integers=raw_integers),
        )

    def judge(self, inputs: Mapping[str, Array], settings: Settings | None = None) -> Judge:
        return self.judge_with(self.oracle(inputs, list(self.case.outputs), settings or Settings()))

    def judge_of_own_data(self, settings: Settings | None = None) -> Judge:
        """Its oracle has the inputs and attributes that the case's seed gives."""
        case, inputs = with_inputs(self.case)
        return replace(self, case=case).judge(inputs, settings)

    def judge_with(self, oracle: Oracle) -> Judge:
        given = oracle.golden or oracle.returned
        for name, spec in self.case.outputs.items():
            if (shape := given[name].shape) != spec.shape:
                problem = f"declared {shape_text(spec.shape)}, but the reference gives {shape_text(shape)}"
                raise AscendError(f"outputs.{name}.shape: {problem}", Stage.REFERENCE)
        uncompared = frozenset(name for name, spec in self.case.outputs.items() if not spec.compare)
        return Judge(
            oracle,
            self.rule,
            overflow_of(self.case.soc),
            self.output_rules,
            uncompared=uncompared,
            root=self.case.root.absolute(),
        )


def _located(address: str, bases: Sequence[Path]) -> str:
    source, name = split_spec(address, Stage.CASE)
    if not source.endswith(".py"):
        return address
    return f"{locate(source, bases, Stage.CASE).absolute()}:{name}"


def reference_of(case: Case) -> str | None:
    """The address of the case's reference function, or None where it has golden files."""
    if case.golden_files is not None:
        check_names("reference.files", case.golden_files, case.outputs, complete=True)
        return None
    if names_torch(case.reference):
        with in_field("reference.torch"):
            return _located(case.reference["torch"], case.bases)
    with in_field("reference"):
        if case.reference is None:
            return default_reference(case.op, case.bases)
        form = convention_of(case.reference)
        return _located(form["function"] if form else case.reference, case.bases)


def preparer_of(case: Case) -> str | None:
    """The address of the case's `prepare` function."""
    address = prepare_address(case)
    with in_field("prepare"):
        return None if address is None else _located(address, case.bases)


def prepare(case: Case) -> Prepared:
    kernel = resolve_kernel(case.kernel, case)
    # Checked now, so that a chip we lack is never taken for the kernel's own refusal.
    check_soc = soc_named if kernel.kind == "emulator" else overflow_of
    check_soc(case.soc)
    parse_template(case.template)
    if parse_fault(case.fault).name and kernel.kind != "emulator":
        raise AscendError(f"fault: only the emulator can commit one, and the kernel is a {kernel.kind}")
    with in_field("benchmark"):
        benchmark = None if case.benchmark is None else resolve_kernel(case.benchmark, case)
    reference = reference_of(case)
    preparer_of(case)
    rule = (Rule() if reference else GOLDEN_RULE) if case.rule is None else parse_rule(case.rule)
    output_rules = {name: parse_rule(spec.rule) for name, spec in case.outputs.items() if spec.rule is not None}
    case = replace(case, tiling=parse_tiling(case.tiling)) if case.tiling else case
    return Prepared(case, kernel, benchmark, reference, rule, output_rules, names_torch(case.kernel))


def prepare_without_kernel(case: Case) -> Prepared:
    """For work that runs no kernel, and so should not need the user's to be here."""
    recorded = {"files": dict.fromkeys(case.outputs, "")}
    prepared = prepare(replace(case, kernel=recorded, benchmark=None, fault=None))
    return replace(prepared, torch_in_use=names_torch(case.kernel))


def make_inputs(case: Case) -> dict[str, Array]:
    """The logical inputs alone. Whoever runs a kernel or a reference on them needs `with_inputs`."""
    return with_inputs(case)[1]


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
        split_spec(spec, Stage.CASE)
    return Mover(bases, root).spec(spec)
