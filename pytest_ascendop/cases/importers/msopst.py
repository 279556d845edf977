"""msopst's case JSON."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import PureWindowsPath
from typing import Any

from ...model import AscendError, Json
from ...text import strict_json
from ...text.wording import brief
from .foreign import Foreign, Tensor, as_number, as_shape, as_tolerance, range_data
from .options import Options

_CASE_KEYS = {
    "case_name",
    "op",
    "input_desc",
    "output_desc",
    "attr",
    "expect",
    "error_threshold",
    "calc_expect_func_file",
}
_TENSOR_KEYS = {
    "name",
    "format",
    "type",
    "shape",
    "ori_format",
    "ori_shape",
    "typical_shape",
    "value_range",
    "data_distribute",
    "value",
}
_ABSENT = ("UNDEFINED", "RESERVED")
_MAX_VARIANTS = 10_000
_DEFAULT_RANGE = [0.1, 1.0]
_ADDED_DEVIATION = 1e-4
"""A normal distribution's value_range is its mean and its deviation, which this keeps above zero."""


def _options(value: Any, *, of_lists: bool = False) -> list[Any]:
    """A field holds one value or a list of them. A shape or a range is itself a list."""
    is_several = isinstance(value, list) and bool(value) and (not of_lists or isinstance(value[0], list))
    return value if is_several else [value]


def _unread(entry: Json, known: set[str]) -> list[str]:
    return [f"{key} = {brief(value)}" for key, value in entry.items() if key not in known and value not in ("", None)]


def _data(entry: Json, dtype: str, distribution: Any, bounds: Any, dropped: list[str]) -> Json:
    value = entry.get("value")
    if isinstance(value, str):
        return {"file": value}
    if value is not None:
        return {"values": value if isinstance(value, list) else [value]}
    if distribution == "normal" and isinstance(bounds, list) and len(bounds) == 2:
        mean = as_number(bounds[0], "value_range")
        deviation = abs(as_number(bounds[1], "value_range"))
        return {"normal": [mean, deviation + _ADDED_DEVIATION]}
    if distribution != "uniform":
        dropped.append(f"the distribution {brief(distribution)} (uniform over value_range instead)")
    return range_data([0, 1] if dtype == "bool" else bounds, dtype, dropped)


def _variants(entry: Any, is_input: bool, dropped: list[str]) -> list[list[Tensor | None]]:
    """For each format, shape and type, the tensor under each distribution and range."""
    if not isinstance(entry, dict) or "type" not in entry:
        raise AscendError(f"a tensor is {brief(entry)}; expected an object with a type and a shape")
    dropped += _unread(entry, _TENSOR_KEYS)
    shapes = _options(entry.get("typical_shape") or entry.get("shape"), of_lists=True)
    originals = _options(entry.get("ori_shape"), of_lists=True)
    layouts = _options(entry.get("format", "ND"))
    dtypes = _options(entry["type"])
    distributions = _options(entry.get("data_distribute", "uniform"))
    ranges = _options(entry.get("value_range", _DEFAULT_RANGE), of_lists=True)
    if math.prod(map(len, (layouts, shapes, dtypes, distributions, ranges))) > _MAX_VARIANTS:
        raise AscendError(f"a tensor expands to more than {_MAX_VARIANTS:,} variants")
    variants: list[list[Tensor | None]] = []
    for layout, shape, dtype in product(layouts, shapes, dtypes):
        if str(layout).upper() in _ABSENT or str(dtype).upper() in _ABSENT:
            variants.append([None])
            continue
        stored = as_shape(shape, "a shape (a dynamic one needs typical_shape)")
        logical = stored
        if "NZ" in str(layout).upper():
            logical = as_shape(originals[min(shapes.index(shape), len(originals) - 1)], "an NZ tensor's ori_shape")
        tensor = Tensor(logical, str(dtype), str(layout), str(entry.get("name") or ""), stored=stored)
        if not is_input:
            variants.append([tensor])
            continue
        choices = [
            _data(entry, str(dtype), distribution, bounds, dropped)
            for distribution, bounds in product(distributions, ranges)
        ]
        variants.append([replace(tensor, data=choice) for choice in choices])
    return variants


def _settings(entry: Json, dropped: list[str]) -> Json:
    settings: Json = {}
    if entry.get("expect", "success") not in ("success", "failed"):
        raise AscendError(f"expect is {brief(entry['expect'])}; expected success or failed")
    if entry.get("expect") == "failed":
        settings["expect"] = {"error": ""}
        dropped.append('expect "failed" became any error of the kernel; a mismatch will not satisfy it')
    threshold = entry.get("error_threshold")
    if threshold is None:
        dropped.append("msopst's default tolerance: float_limit applies, or use --ascend-rule=msopst")
    elif isinstance(threshold, list) and len(threshold) == 2:
        error, ratio = (as_tolerance(x, "error_threshold") for x in threshold)
        settings["rule"] = {"name": "msopst", "threshold": error, "ratio": ratio}
    else:
        raise AscendError(f"error_threshold is {brief(threshold)}; expected two numbers")
    return settings


def _golden(entry: Json, options: Options, dropped: list[str]) -> Json:
    written = str(entry.get("calc_expect_func_file") or "")
    file, colon, function = written.rpartition(":")
    # These paths are often absolute ones of the author's machine.
    places = [options.source.parent / file, options.source.parent / PureWindowsPath(file).name]
    path = next((x for x in places if os.path.isfile(x)), None)
    if written and not (colon and path):
        dropped.append(
            f"calc_expect_func_file = {brief(written)}: {'no such file' if colon else 'it names no function'}"
        )
    if not path:
        return {}
    return {"reference": {"msopst": {"function": options.address(path, function or str(entry["op"]))}}}


def _expand(entry: Json, stub: Foreign, options: Options) -> list[Foreign]:
    """Tensors are zipped and not crossed, as in msopst; unlike there, ranges keep them in step."""
    if "fuzz_impl" in entry:
        raise AscendError('it is a fuzz case, whose values come from code; use "search" instead')
    inputs = entry.get("input_desc")
    outputs = entry.get("output_desc")
    attrs = entry.get("attr", [])
    if not isinstance(inputs, list) or not isinstance(outputs, list) or not outputs or not stub.op:
        raise AscendError("op, input_desc and output_desc are required")
    if not isinstance(attrs, list) or not all(isinstance(x, dict) and {"name", "value"} <= x.keys() for x in attrs):
        raise AscendError("attr must be a list of objects, each with a name and a value")
    dropped = _unread(entry, _CASE_KEYS)
    tensors = [_variants(x, place < len(inputs), dropped) for place, x in enumerate(inputs + outputs)]
    counts = {len(variants) for variants in tensors if any(x != [None] for x in variants)}
    if len(counts) != 1:
        raise AscendError(
            f"its tensors have {sorted(counts)} combinations of format, shape and type; expected one count"
        )
    cases = []
    settings = _settings(entry, dropped)
    settings |= _golden(entry, options, dropped)
    for index in range(counts.pop()):
        forms = [variants[index % len(variants)] for variants in tensors]
        for choice in range(max(map(len, forms))):
            row = [each[choice % len(each)] for each in forms]
            named = {str(x["name"]): x["value"] for x in attrs}
            given = row[: len(inputs)]
            produced = [tensor for tensor in row[len(inputs) :] if tensor]
            cases.append(Foreign(stub.name, stub.op, given, produced, named, settings, list(dropped)))
    if len(cases) == 1:
        return cases
    return [replace(case, name=f"{case.name}_{number:03}") for number, case in enumerate(cases, 1)]


def read_cases(text: str, options: Options) -> Iterator[Foreign]:
    document = strict_json.loads(text)
    entries = document if isinstance(document, list) else [document]
    if not any(isinstance(entry, dict) and "case_name" in entry for entry in entries):
        is_ours = isinstance(document, dict) and "cases" in document
        raise AscendError(
            "it is a case file already" if is_ours else "it is JSON, but not msopst's: no entry has a case_name"
        )
    for place, entry in enumerate(entries, 1):
        entry = entry if isinstance(entry, dict) else {}
        stub = Foreign(str(entry.get("case_name") or f"entry_{place}"), str(entry.get("op") or ""))
        try:
            if "compile_flag" in entry:
                raise AscendError(f"it is a build setting, not a case: {brief(entry)}")
            yield from _expand(entry, stub, options)
        except AscendError as error:
            yield replace(stub, problem=str(error))
