"""ascendop init"""

from __future__ import annotations

import argparse
import json
import keyword
import os
from pathlib import Path

from ..cases.discover import ROOT_MARKERS
from ..cases.write import document_of
from ..functions.locating import BUNDLED, bundled_operators
from ..model import AscendError, Json
from ..text.schemas import schema_text
from ..text.strict_json import readable
from .exit_status import ExitStatus

_SCHEMA = "case.schema.json"
_LONGEST_NAME = 100
_IMPORTED = ("numpy", "torch")
"""An operator of such a name would hide the package from its own files."""

_KERNEL = '''\
"""The kernel under test. Replace the body with a call to yours, or name a "kernel" in cases/{op}.json."""

import numpy


def {op}(x):
    """Gets its inputs as they are stored, and returns the output in its declared dtype."""
    wide = x.astype(numpy.float32)
    powers = numpy.exp(wide - wide.max(axis=-1, keepdims=True))
    return (powers / powers.sum(axis=-1, keepdims=True)).astype(x.dtype)
'''

_REFERENCE = '''\
"""What {op} should compute, in plain NumPy. This example is a softmax; no tolerance is needed."""

import numpy


def {op}(x):
    """Gets its floats as float64 arrays, whatever their dtype in the case."""
    powers = numpy.exp(x - x.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)
'''

_TORCH_KERNEL = '''\
"""The kernel under test. Replace the body with a call to yours, and set its "device" in cases/{op}.json."""

import torch


def {op}(x, weight, eps):
    """Gets tensors on the case's device, and returns the output in its declared dtype."""
    wide = x.float()
    mean_square = (wide * wide).sum(dim=-1, keepdim=True) / x.shape[-1]
    return (wide / torch.sqrt(mean_square + eps)).to(x.dtype) * weight
'''

_TORCH_REFERENCE = '''\
"""What {op} should compute, in plain torch. This example is an RMSNorm; no tolerance is needed."""

import torch


def {op}(x: torch.Tensor, weight: torch.Tensor, eps: float) -> torch.Tensor:
    """Gets CPU tensors in the case's own dtypes. A kernel may round wherever this does, as at the cast."""
    wide = x.float()
    normalised = wide * torch.rsqrt(wide.pow(2).mean(dim=-1, keepdim=True) + eps)
    return normalised.to(x.dtype) * weight
'''

_TENSOR = {"shape": ["M", "N"], "dtype": "T"}
_DEFAULTS = {"types": {"T": ["float16", "float32"]}, "inputs": {"x": _TENSOR}, "outputs": {"y": _TENSOR}}
_CASES: list[Json] = [
    {"name": "regular", "dims": {"M": 64, "N": 256}},
    {"name": "ragged", "dims": {"M": [1, 17], "N": [1, 33]}},
    {"name": "large_values", "dims": {"M": 8, "N": 1000}, "inputs": {"x": {"data": {"uniform": [-100, 100]}}}},
]
_TORCH_DEFAULTS = {
    "types": {"T": ["float16", "bfloat16", "float32"]},
    "attrs": {"eps": 1e-6},
    "inputs": {"x": _TENSOR, "weight": {"shape": ["N"], "dtype": "T", "data": {"uniform": [0.5, 2]}}},
    "outputs": {"y": _TENSOR},
}
_DEMONSTRATION = {
    "name": "demo",
    "note": "An emulated kernel with a real kernel's mistake. Delete the expect key to see it fail.",
    "kernel": "emulator",
    "inputs": {"a": {"shape": [256, 200], "dtype": "float16"}, "b": {"shape": [200, 512], "dtype": "float16"}},
    "outputs": {"y": {"shape": [256, 512], "dtype": "float32"}},
    "fault": "k_tail_dropped",
    "expect": "mismatch",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("op", nargs="?", metavar="OP", help="write only this operator's three files")
    parser.add_argument("--torch", action="store_true", help="write the kernel and the reference in torch")


def _case_file(document: Json, has_schema: bool) -> str:
    if has_schema:
        document = {"$schema": f"../{_SCHEMA}", **document}
    return readable(document) + "\n"


def _operator_files(op: str, has_schema: bool) -> dict[str, str]:
    """A bundled operator starts from our files, so that its name keeps its meaning."""
    if op not in bundled_operators():
        kernel = _KERNEL.format(op=op)
        reference = _REFERENCE.format(op=op)
        document = document_of(op, _CASES, _DEFAULTS)
    else:
        kernel = (BUNDLED / f"ops/{op}.py").read_text("utf-8")
        reference = (BUNDLED / f"refs/{op}.py").read_text("utf-8")
        ours = json.loads((BUNDLED / f"cases/{op}.json").read_text("utf-8"))
        defaults = {key: value for key, value in ours["defaults"].items() if key != "kernel"}
        document = document_of(op, [{**ours["cases"][0], "name": "regular"}], defaults)
    return {f"ops/{op}.py": kernel, f"refs/{op}.py": reference, f"cases/{op}.json": _case_file(document, has_schema)}


def _torch_operator_files(op: str, has_schema: bool) -> dict[str, str]:
    if op in bundled_operators():
        raise AscendError(f"{op} is a bundled operator, with a NumPy reference; leave out --torch, or use another name")
    kernel = {"torch": f"ops/{op}.py:{op}", "device": "cpu"}
    reference = {"torch": f"refs/{op}.py:{op}"}
    document = document_of(op, _CASES, {"kernel": kernel, "reference": reference, **_TORCH_DEFAULTS})
    return {
        f"ops/{op}.py": _TORCH_KERNEL.format(op=op),
        f"refs/{op}.py": _TORCH_REFERENCE.format(op=op),
        f"cases/{op}.json": _case_file(document, has_schema),
    }


def _project_files(is_torch: bool) -> dict[str, str]:
    if is_torch:
        files = _torch_operator_files("rms_norm", has_schema=True)
    else:
        files = _operator_files("softmax", has_schema=True)
    files[_SCHEMA] = schema_text("case")
    files["cases/demo.json"] = _case_file(document_of("matmul_bias", [_DEMONSTRATION]), has_schema=True)
    if not any(Path(marker).exists() for marker in ROOT_MARKERS):
        files["pytest.ini"] = "# Marks the project's root, where ops/, refs/ and cases/ are looked for.\n[pytest]\n"
    return files


def _files(op: str | None, is_torch: bool) -> dict[str, str]:
    if op is None:
        return _project_files(is_torch)
    if not op.isidentifier() or keyword.iskeyword(op) or op in _IMPORTED or len(op) > _LONGEST_NAME:
        raise AscendError(f"found {op!r}; an operator's name must be usable as a Python function's, such as my_gelu")
    has_schema = Path(_SCHEMA).exists()
    return _torch_operator_files(op, has_schema) if is_torch else _operator_files(op, has_schema)


def run(arguments: argparse.Namespace) -> ExitStatus:
    for name, text in _files(arguments.op, arguments.torch).items():
        if os.path.lexists(name):
            print(f"kept   {name}, which exists")
            continue
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text, encoding="utf-8")
        print(f"wrote  {name}")
    print("Next: pytest --ascend-cases")
    return ExitStatus.OK
