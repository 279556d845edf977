"""ascendop init"""

from __future__ import annotations

import argparse
import json
import keyword
import os
from pathlib import Path

from ..cases.discover import ROOT_MARKERS
from ..cases.write import document_of
from ..functions import BUNDLED, bundled_operators
from ..model import AscendError, Json
from ..text.schemas import schema_text
from ..text.strict_json import readable

_SCHEMA = "case.schema.json"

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
    """Gets float64 arrays, and float32 ones while the float limit is measured."""
    powers = numpy.exp(x - x.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)
'''

_TENSOR = {"shape": ["M", "N"], "dtype": "T"}
_DEFAULTS = {"types": {"T": ["float16", "float32"]}, "inputs": {"x": _TENSOR}, "outputs": {"y": _TENSOR}}
_CASES: list[Json] = [
    {"name": "regular", "dims": {"M": 64, "N": 256}},
    {"name": "ragged", "dims": {"M": [1, 17], "N": [1, 33]}},
    {"name": "large_values", "dims": {"M": 8, "N": 1000}, "inputs": {"x": {"data": {"uniform": [-100, 100]}}}},
]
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


def _case_file(document: Json, has_schema: bool) -> str:
    return readable({**({"$schema": f"../{_SCHEMA}"} if has_schema else {}), **document}) + "\n"


def _operator_files(op: str, has_schema: bool) -> dict[str, str]:
    """A bundled operator starts from our files, so that its name keeps its meaning."""
    if op not in bundled_operators():
        kernel, reference, document = (
            _KERNEL.format(op=op),
            _REFERENCE.format(op=op),
            document_of(op, _CASES, _DEFAULTS),
        )
    else:
        kernel, reference, text = (
            (BUNDLED / x).read_text("utf-8") for x in (f"ops/{op}.py", f"refs/{op}.py", f"cases/{op}.json")
        )
        ours = json.loads(text)
        defaults = {key: value for key, value in ours["defaults"].items() if key != "kernel"}
        document = document_of(op, [{**ours["cases"][0], "name": "regular"}], defaults)
    return {f"ops/{op}.py": kernel, f"refs/{op}.py": reference, f"cases/{op}.json": _case_file(document, has_schema)}


def _project_files() -> dict[str, str]:
    files = {**_operator_files("softmax", True), _SCHEMA: schema_text("case")}
    files["cases/demo.json"] = _case_file(document_of("matmul_bias", [_DEMONSTRATION]), True)
    if not any(Path(marker).exists() for marker in ROOT_MARKERS):
        files["pytest.ini"] = "# Marks the project's root, where ops/, refs/ and cases/ are looked for.\n[pytest]\n"
    return files


def run(arguments: argparse.Namespace) -> int:
    op = arguments.op
    if op is not None and (not op.isidentifier() or keyword.iskeyword(op) or op == "numpy" or len(op) > 100):
        raise AscendError(f"found {op!r}; an operator's name must be usable as a Python function's, such as my_gelu")
    for name, text in (_operator_files(op, Path(_SCHEMA).exists()) if op else _project_files()).items():
        if os.path.lexists(name):
            print(f"kept   {name}, which exists")
            continue
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text, encoding="utf-8")
        print(f"wrote  {name}")
    print("Next: pytest --ascend-cases")
    return 0
