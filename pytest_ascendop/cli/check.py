"""ascendop check"""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..calling import accepted_names, refuse_unused
from ..functions import load_function
from ..model import AscendError, Case
from ..runner.budget import check_budget
from ..runner.prepare import default_reference, make_inputs
from ..verdict.declare import declaration_of
from ..verdict.oracle import Oracle
from .judging import add_judging_arguments, judge_files, key_values
from .tensor_arguments import SYNTAX, describe, parse_tensor


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("op", metavar="OP", help="an operator with a reference here or in refs/, or path.py:function")
    parser.add_argument(
        "--input",
        action="append",
        default=[],
        metavar=f"NAME={SYNTAX}",
        help="SHAPE is logical; T means stored transposed",
    )
    parser.add_argument(
        "--output",
        action="append",
        required=True,
        metavar=f"[NAME=]{SYNTAX}",
        help="its shape is the reference's by default",
    )
    parser.add_argument("--attr", action="append", default=[], metavar="KEY=VALUE", help="an operator attribute")
    add_judging_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    here, is_address = [Path.cwd()], ":" in arguments.op
    function = load_function(arguments.op if is_address else default_reference(arguments.op, here), here, "reference")
    declared, inputs, outputs = (
        declaration_of(function),
        list(map(parse_tensor, arguments.input)),
        list(map(parse_tensor, arguments.output)),
    )
    if unnamed := [x.path for x in inputs if x.name is None]:
        raise AscendError(f"--input {unnamed[0]}: name the input, as in a={unnamed[0]}")
    names = [x.name or (declared.outputs[i] if i < len(declared.outputs) else f"y{i}") for i, x in enumerate(outputs)]
    every = [*(str(x.name) for x in inputs), *names]
    if repeated := [name for name in every if every.count(name) > 1]:
        raise AscendError(f"two tensors are called {repeated[0]}; name each as NAME=PATH")
    case = Case(
        op=arguments.op.rpartition(":")[2],
        name="check",
        inputs={str(x.name): describe(x, str(x.name), "input") for x in inputs},
        attrs=key_values(arguments.attr),
        kernel={"files": {name: x.path for name, x in zip(names, outputs, strict=True)}},
        reference=arguments.op if is_address else None,
        root=here[0],
    )
    refuse_unused([*case.inputs, *case.attrs], accepted_names(function))
    shapes = {}
    if any(output.shape is None for output in outputs):
        check_budget(case, raw_integers=declared.raw_integers)
        shapes = {
            name: x.shape
            for name, x in Oracle(function, make_inputs(case), case.attrs, names).evaluate(np.float32).items()
        }
    specs = {name: describe(x, name, "output", shapes.get(name)) for name, x in zip(names, outputs, strict=True)}
    return judge_files(replace(case, outputs=specs), arguments)
