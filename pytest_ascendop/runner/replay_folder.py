"""Folders that carry a case to another machine: a failure to replay, or inputs for an NPU to run."""

from __future__ import annotations

import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..cases.write import relocated, save_case
from ..functions.calling import accepted_names
from ..functions.locating import BUNDLED, locate, split_spec
from ..kernels.buffers import held_specs
from ..kernels.command import copy_extras, file_stem, tensor_paths
from ..model import Case, Stage, TensorSpec
from ..tensors.dtypes import Array, dtype_named
from ..tensors.files import split_key, stored_bytes, write_tensor
from ..verdict.judge import Judge
from .conventions import convention_of
from .inputs import attrs_for_prepare, with_inputs
from .prepare import Prepared, names_torch, reference_of
from .run import CaseRun

CASE_FILE = "case.json"
REFERENCE_FILE = "reference.py"


def _with_reference(folder: Path, case: Case, portable: Case, judge: Judge | None) -> Case:
    """Copies in whatever the reference is, unless every installation has it."""
    address = reference_of(case)
    if address is None:
        files = {}
        for name, given in case.reference["files"].items():
            file, key = split_key(given)
            files[name] = f"golden_{name}{Path(file).suffix}"
            shutil.copyfile(locate(file, case.bases, Stage.REFERENCE), folder / files[name])
            files[name] += f"#{key}" if key else ""
        return replace(portable, reference={"files": files})
    if convention_of(case.reference):
        # A suite's golden may load its neighbours, so it stays where it is.
        return portable
    source, function = split_spec(address, Stage.REFERENCE)
    # The folder may lose its torch kernel, which can be the only sign that the reference takes tensors.
    is_torch = judge.oracle.uses_torch if judge else names_torch(case.reference)
    if source.endswith(".py"):
        if not is_torch and Path(source).resolve() == BUNDLED / "refs" / f"{case.op}.py":
            return replace(portable, reference=None)
        shutil.copyfile(source, folder / REFERENCE_FILE)
        address = f"{REFERENCE_FILE}:{function}"
    return replace(portable, reference={"torch": address} if is_torch else address)


def _write_tensors(
    folder: Path, arrays: Mapping[str, Array], specs: Mapping[str, TensorSpec], paths: Mapping[str, str]
) -> dict[str, str]:
    for name, array in arrays.items():
        write_tensor(folder / paths[name], array, specs[name])
    return {name: paths[name] for name in arrays}


def _reading(case: Case, files: Mapping[str, str], attrs: Mapping[str, Any]) -> Case:
    """Saved inputs have been through `prepare`, and `attrs` are what it left."""
    inputs = {name: replace(x, data={"file": files[name]}) for name, x in case.inputs.items()}
    return replace(case, inputs=inputs, attrs=attrs, prepare=None)


def _taken_by_reference(attrs: Mapping[str, Any], judge: Judge | None) -> Mapping[str, Any]:
    """Beside a recorded output, any other attribute would be refused as a typo."""
    takes = accepted_names(judge.oracle.function) if judge and judge.oracle.function else None
    return {name: value for name, value in attrs.items() if takes is None or name in takes}


def _replay_attrs(case_run: CaseRun, portable: Case) -> Mapping[str, Any] | None:
    """For saved inputs. None where some attribute may have no other taker than `prepare`, which must then stay."""
    taken = _taken_by_reference(case_run.attrs, case_run.judge)
    if isinstance(portable.kernel, Mapping) and "files" in portable.kernel:
        return taken
    is_needed = attrs_for_prepare(case_run.case) - (taken.keys() if case_run.judge else set())
    return None if is_needed else case_run.attrs


def save_failure(folder: Path, case_run: CaseRun, budget: int) -> int:
    """Writes what fits in `budget` bytes, and returns how many that was.

    Outputs come first, since generated inputs can be made again from the seed. Where the recorded output
    would not show the failure, the case keeps its own kernel.
    """
    case = case_run.case
    run = case_run.run
    judge = case_run.judge
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    portable = replace(relocated(case, folder), search=None)
    paths = tensor_paths(case, {})
    used = 0
    inputs_size, outputs_size = (sum(map(stored_bytes, x.values())) for x in (case.inputs, case.outputs))
    has_golden = case.golden_files is not None
    copies = 1 + has_golden + bool(judge and judge.benchmark)
    if not has_golden or copies * outputs_size <= budget:
        portable = _with_reference(folder, case, portable, judge)
    if run and not run.misfits and copies * outputs_size <= budget:
        files = _write_tensors(folder, run.outputs, held_specs(case), paths.outputs)
        used = copies * outputs_size
        if judge and judge.benchmark:
            theirs = {name: f"benchmark/{file_stem(name)}.bin" for name in case.outputs}
            portable = replace(
                portable, benchmark={"files": _write_tensors(folder, judge.benchmark, held_specs(case), theirs)}
            )
        if (case_run.result.kernel or {}).get("kind") == "emulator":
            portable = replace(portable, kernel="emulator")
        elif any(output["mismatches"] for output in case_run.result.outputs):
            tiling = {**case.tiling, **run.tiling}
            portable = replace(portable, kernel={"files": files}, tiling=tiling, repeat=1, timeout=None)
    attrs = _replay_attrs(case_run, portable) if case_run.inputs else None
    if attrs is not None and used + inputs_size <= budget:
        portable = _reading(portable, _write_tensors(folder, case_run.inputs, case.inputs, paths.inputs), attrs)
        used += inputs_size
    if case_run.log:
        (folder / "output.log").write_text(case_run.log, encoding="utf-8", errors="replace")
    save_case(folder / CASE_FILE, portable)
    return used


def export_case(folder: Path, prepared: Prepared) -> list[str]:
    """Writes the inputs, the golden, and a case that judges what comes back. Returns the files to bring back."""
    case, inputs = with_inputs(prepared.case)
    options: Mapping[str, Any] = case.kernel if isinstance(case.kernel, Mapping) else {}
    paths = tensor_paths(case, options)
    judge = replace(prepared, case=case).judge(inputs)
    folder.mkdir(parents=True, exist_ok=True)
    copy_extras(folder, case, options)
    for name, spec in held_specs(case).items():
        # An output left by an earlier run must not be judged as this one's.
        (folder / paths.outputs[name]).unlink(missing_ok=True)
        if not case.outputs[name].compare:
            continue
        blank = np.zeros(spec.shape, dtype_named(spec.dtype).numpy)
        comparison = judge.comparison(name, blank)
        golden = "output/golden.bin" if len(case.outputs) == 1 else f"output/golden_{file_stem(name)}.bin"
        write_tensor(folder / golden, comparison.rounded(comparison.unwidened_expected).reshape(spec.shape), spec)
    returned = dict(paths.outputs)
    portable = _with_reference(folder, case, relocated(case, folder), judge)
    attrs = _taken_by_reference(case.attrs, judge)
    portable = _reading(portable, _write_tensors(folder, inputs, case.inputs, paths.inputs), attrs)
    save_case(
        folder / CASE_FILE,
        replace(portable, kernel={"files": returned}, fault=None, search=None, repeat=1, timeout=None, expect="pass"),
    )
    return list(returned.values())
