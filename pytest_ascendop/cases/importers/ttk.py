"""ops-test-kit's kernel CSV."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ...model import AscendError
from ...tensors.dtypes import dtype_named
from .foreign import Foreign, Tensor, as_shape, as_tolerance, range_data
from .tables import Row, for_each, nested, read_rows

MARKER = "testcase_name"
_KNOWN = {
    *(
        f"{side}_{kind}"
        for side in ("input", "output")
        for kind in ("shapes", "ori_shapes", "dtypes", "formats", "ori_formats")
    ),
    *(
        MARKER,
        "op_name",
        "attributes",
        "input_data_ranges",
        "precision_tolerances",
        "absolute_precision",
        "is_enabled",
        "remark",
    ),
}
_SWITCH = {
    **dict.fromkeys(("", "1", "1.0", "true", "yes", "y", "t", "是"), True),
    **dict.fromkeys(("0", "0.0", "false", "no", "n", "f", "否"), False),
}


def _words(row: Row, column: str) -> Any:
    """A lone dtype or format is often written without its quotes."""
    return row.text(column) if row.text(column).isidentifier() else row.value(column)


def _tensors(row: Row, side: str) -> list[Tensor | None]:
    shapes = nested(row.value(f"{side}_shapes"))
    if not isinstance(shapes, list) or not row.text(f"{side}_dtypes"):
        raise AscendError(f"{side}_shapes and {side}_dtypes are required")
    logical = for_each(nested(row.value(f"{side}_ori_shapes")), len(shapes))
    dtypes, formats = (
        for_each(_words(row, f"{side}_dtypes"), len(shapes)),
        for_each(_words(row, f"{side}_formats"), len(shapes), "ND"),
    )
    tensors: list[Tensor | None] = []
    for shape, original, dtype, layout in zip(shapes, logical, dtypes, formats, strict=True):
        if shape is None:
            tensors.append(None)
            continue
        stored = as_shape(
            shape,
            f"a tensor in {side}_shapes (tensor lists are not supported)"
            if isinstance(shape, list) and shape and isinstance(shape[0], list)
            else f"a tensor in {side}_shapes",
        )
        is_nz = "NZ" in str(layout).upper()
        known = (
            (None if original is None else as_shape(original, f"a tensor in {side}_ori_shapes")) if is_nz else stored
        )
        tensors.append(Tensor(known, str(dtype), str(layout), stored=stored))
    return tensors


def _read(row: Row, case: Foreign) -> None:
    if row.problem or row.text("api_name"):
        raise AscendError(row.problem or "it is an API case (api_name); only kernel cases are supported")
    case.inputs, case.outputs = _tensors(row, "input"), [x for x in _tensors(row, "output") if x]
    ranges = for_each(nested(row.value("input_data_ranges")), len(case.inputs))
    for tensor, bounds in zip(case.inputs, ranges, strict=True):
        if tensor:
            tensor.data = range_data(bounds or [-2, 2], tensor.dtype, case.dropped)
    case.attrs = row.value("attributes") or {}
    if not isinstance(case.attrs, dict):
        raise AscendError("attributes must be a dict")
    # A spreadsheet that separates with semicolons writes a decimal comma.
    atol = as_tolerance(row.text("absolute_precision").replace(",", ".") or 1e-8, "absolute_precision")
    tolerances = for_each(nested(row.value("precision_tolerances")), len(case.outputs))
    for output, pair in zip(case.outputs, tolerances, strict=True):
        if pair is not None and (not isinstance(pair, list) or len(pair) != 2):
            raise AscendError("precision_tolerances must hold (rtol, ptol) for each output")
        if pair and dtype_named(output.dtype).is_float:
            rtol, ptol = (as_tolerance(x, "precision_tolerances") for x in pair)
            output.rule = {"name": "error_ratio", "rtol": rtol, "atol": atol, "error_tol": ptol}
    if len(case.outputs) == 1 and case.outputs[0].rule:
        case.settings["rule"], case.outputs[0].rule = case.outputs[0].rule, None
    if (is_enabled := _SWITCH.get(row.text("is_enabled").lower())) is None:
        raise AscendError(f"is_enabled is {row.text('is_enabled')!r}; expected true or false")
    case.settings |= {} if is_enabled else {"skip": "disabled in the source file"}
    case.settings |= {"note": row.cells["remark"]} if row.text("remark") else {}
    case.dropped += row.unread(_KNOWN)


def read_cases(text: str) -> Iterator[Foreign]:
    for row in read_rows(text, MARKER):
        case = Foreign(row.text(MARKER) or f"line_{row.line}", row.text("op_name"))
        try:
            _read(row, case)
        except AscendError as error:
            case.problem = f"line {row.line}: {error}"
        yield case
