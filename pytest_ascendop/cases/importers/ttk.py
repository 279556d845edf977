"""ops-test-kit's kernel CSV."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import repeat
from typing import Any

from ...functions.calling import list_name
from ...model import AscendError, Json, Shape
from ...tensors.dtypes import dtype_named
from ...text.wording import brief
from .entries import SIGNATURES, default_name, operator_name
from .foreign import Foreign, Tensor, as_shape, as_tolerance
from .options import Options
from .tables import Row, for_each, nested, read_rows
from .ttk_data import constant, ranged
from .ttk_plugins import Plugins, find_plugins, plugin_files

Slot = Tensor | list[Tensor] | None
"""One of an operator's inputs or outputs."""

MARKER = "testcase_name"
_DEFAULT_ATOL = 1e-8
_DTYPES = {"float4_e2m1": "float4_e2m1fn", "float8_e8m0": "float8_e8m0fnu"}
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
        "output_inplace_indexes",
        "output_shape_unknown_indexes",
        "is_enabled",
        "remark",
    ),
}
_SWITCH = {
    **dict.fromkeys(("", "1", "1.0", "true", "yes", "y", "t", "是"), True),
    **dict.fromkeys(("0", "0.0", "false", "no", "n", "f", "否"), False),
}


def _is_list(shape: Any) -> bool:
    return isinstance(shape, list) and any(isinstance(x, list) for x in shape)


def _tensor(shape: Any, original: Any, dtype: Any, layout: Any, side: str) -> Tensor:
    stored = as_shape(shape, f"a tensor in {side}_shapes")
    known: Shape | None = stored
    if "NZ" in str(layout).upper():
        known = None if original is None else as_shape(original, f"a tensor in {side}_ori_shapes")
    return Tensor(known, _DTYPES.get(str(dtype), str(dtype)), str(layout or "ND"), stored=stored)


def _tensor_list(shapes: list[Any], original: Any, dtype: Any, layout: Any, side: str) -> list[Tensor]:
    originals = for_each(nested(original), len(shapes))
    dtypes = for_each(dtype, len(shapes))
    layouts = for_each(layout, len(shapes))
    return list(map(_tensor, shapes, originals, dtypes, layouts, repeat(side)))


def _slots(row: Row, side: str) -> list[Slot]:
    shapes = nested(row.value(f"{side}_shapes"))
    if not isinstance(shapes, list) or not row.text(f"{side}_dtypes"):
        raise AscendError(f"{side}_shapes and {side}_dtypes are required")
    count = len(shapes)
    originals = for_each(nested(row.value(f"{side}_ori_shapes")), count)
    dtypes = for_each(row.word_or_value(f"{side}_dtypes"), count)
    layouts = for_each(row.word_or_value(f"{side}_formats"), count)
    slots: list[Slot] = []
    for shape, original, dtype, layout in zip(shapes, originals, dtypes, layouts, strict=True):
        if _is_list(shape):
            slots.append(_tensor_list(shape, original, dtype, layout, side))
        else:
            slots.append(None if shape is None else _tensor(shape, original, dtype, layout, side))
    return slots


def _flat(slots: Sequence[Slot]) -> list[Tensor | None]:
    return [x for slot in slots for x in (slot if isinstance(slot, list) else [slot])]


def _spread(value: Any, slots: Sequence[Slot], *, of_pairs: bool) -> list[Any]:
    """A column's entry for each of the flat tensors. An entry for a list serves its members, or has one for each."""
    entries = for_each(nested(value) if of_pairs else value, len(slots))
    spread = []
    for slot, entry in zip(slots, entries, strict=True):
        is_one_pair = of_pairs and not _is_list(entry)
        spread += for_each([entry] if is_one_pair else entry, len(_flat([slot])))
    return spread


def _name(slots: Sequence[Slot], names: Sequence[str], letter: str) -> None:
    present = [slot for slot in slots if slot is not None]
    for place, slot in enumerate(slots):
        name = names[place] if place < len(names) else default_name(letter, place, len(present))
        for index, tensor in enumerate(_flat([slot])):
            if tensor:
                tensor.name = f"{name}[{index}]" if isinstance(slot, list) else name


def _name_outputs(row: Row, inputs: Sequence[Slot], outputs: Sequence[Slot]) -> None:
    """An in-place output gets its input's name. The column counts the members of lists one by one."""
    sources = _flat(inputs)
    is_y_taken = any(re.fullmatch(r"y\d*", list_name(x.name or "")) for x in sources if x)
    _name(outputs, (), "output" if is_y_taken else "y")
    indexes = row.value("output_inplace_indexes")
    for output, index in zip(_flat(outputs), indexes if isinstance(indexes, list) else [indexes], strict=False):
        if output is None or index is None:
            continue
        if type(index) is not int or not 0 <= index < len(sources):
            raise AscendError(f"output_inplace_indexes has {brief(index)}; expected the position of an input")
        if source := sources[index]:
            output.name = source.name


def _give_data(row: Row, case: Foreign, inputs: Sequence[Slot], names: Sequence[str]) -> None:
    ranges = _spread(row.value("input_data_ranges"), inputs, of_pairs=True)
    for tensor, bounds in zip(case.inputs, ranges, strict=True):
        if tensor is None:
            continue
        if tensor.name in names and (value := case.attrs.pop(tensor.name or "", None)) is not None:
            tensor.data = constant(value)
            continue
        tensor.data = ranged(bounds, tensor.dtype, tensor.stored or (), case.dropped)
        if len(names) < len(inputs) and tensor.dtype in ("int32", "int64"):
            alike = [key for key, x in case.attrs.items() if isinstance(x, list) and (len(x),) == tensor.shape]
            case.dropped += [f"attribute {key} may be the values of {tensor.name}; no golden names it" for key in alike]
    for name, slot in zip(names, inputs, strict=False):
        if slot is None and name in case.attrs:
            case.dropped.append(f"attribute {name}, whose input is absent")
            del case.attrs[name]


def _give_close_rules(row: Row, case: Foreign, outputs: Sequence[Slot]) -> None:
    text = row.text("absolute_precision")
    # A spreadsheet that separates with semicolons writes a decimal comma.
    absolute = row.value("absolute_precision") if text.startswith(("(", "[")) else text.replace(",", ".") or None
    pairs = _spread(row.value("precision_tolerances"), outputs, of_pairs=True)
    for output, pair, atol in zip(_flat(outputs), pairs, _spread(absolute, outputs, of_pairs=False), strict=True):
        if pair is not None and (not isinstance(pair, list) or len(pair) != 2):
            raise AscendError("precision_tolerances must hold (rtol, ptol) for each output")
        if output and pair and dtype_named(output.dtype).is_float:
            rtol, ptol = (as_tolerance(x, "precision_tolerances") for x in pair)
            atol = as_tolerance(_DEFAULT_ATOL if atol is None else atol, "absolute_precision")
            output.rule = {"name": "error_ratio", "rtol": rtol, "atol": atol, "error_tol": ptol}
    if len(case.outputs) == 1 and case.outputs[0].rule:
        case.settings["rule"] = case.outputs[0].rule
        case.outputs[0].rule = None


def _convention(row: Row, inputs: Sequence[Slot], outputs: Sequence[Slot]) -> Json:
    """What a TTK function is told that a case has no other place for. An NZ tensor reaches it as a plain one."""
    form: Json = {}
    keywords: Json = {}
    for side, slots in (("input", inputs), ("output", outputs)):
        firsts = [_flat([slot])[0] for slot in slots]
        form[f"{side}s"] = [x and list_name(x.name or "") for x in firsts]
        formats = ["ND" if x is None or "NZ" in x.format.upper() else x.format for x in firsts]
        originals = for_each(row.word_or_value(f"{side}_ori_formats") or formats, len(slots))
        if any(x not in ("ND", None) for x in (*formats, *originals)):
            keywords |= {f"{side}_formats": formats, f"{side}_ori_formats": originals}
        shapes = nested(row.value(f"{side}_ori_shapes"))
        if shapes and shapes != nested(row.value(f"{side}_shapes")):
            keywords[f"{side}_ori_shapes"] = shapes
    return {**form, "keywords": keywords}


def _give_functions(row: Row, case: Foreign, form: Json, plugins: Plugins, options: Options) -> None:
    ranges = {"input_ranges": for_each(nested(row.value("input_data_ranges")), len(form["inputs"]), [None, None])}
    for key, plugin, extra in (("reference", plugins.golden, {}), ("prepare", plugins.input, ranges)):
        if plugin:
            function = options.address(plugin.file, plugin.name)
            case.settings[key] = {"ttk": {"function": function, **form, "keywords": {**form["keywords"], **extra}}}


def _input_names(plugins: Plugins, count: int) -> tuple[str, ...]:
    """The parameters of the first function that has one for each input, or else of the first function."""
    candidates = [plugin.parameters for plugin in plugins if plugin]
    enough = [names for names in candidates if len(names) >= count]
    return next(iter(enough or candidates), ())


def _read(row: Row, case: Foreign, plugins: Plugins, options: Options) -> None:
    if row.problem or row.text("api_name"):
        raise AscendError(row.problem or "it is an API case (api_name); only kernel cases are supported")
    if row.value("output_shape_unknown_indexes") not in (None, []):
        raise AscendError("an output's shape depends on the data (output_shape_unknown_indexes)")
    inputs = _slots(row, "input")
    outputs = _slots(row, "output")
    case.inputs = _flat(inputs)
    case.outputs = [x for x in _flat(outputs) if x]
    case.attrs = row.value("attributes") or {}
    if not isinstance(case.attrs, dict):
        raise AscendError("attributes must be a dict")
    names = _input_names(plugins, len(inputs))
    _name(inputs, names, "x")
    _name_outputs(row, inputs, outputs)
    _give_data(row, case, inputs, names)
    _give_functions(row, case, _convention(row, inputs, outputs), plugins, options)
    if options.close:
        _give_close_rules(row, case, outputs)
    elif row.text("precision_tolerances"):
        case.dropped.append("the tolerance columns, which apply under --compare close; float_limit judges instead")
    is_enabled = _SWITCH.get(row.text("is_enabled").lower())
    if is_enabled is None:
        raise AscendError(f"is_enabled is {row.text('is_enabled')!r}; expected true or false")
    if not is_enabled:
        case.settings["skip"] = "disabled in the source file"
    if row.text("remark"):
        case.settings["note"] = row.cells["remark"]
    case.dropped += row.unread(_KNOWN)


def read_cases(text: str, options: Options) -> Iterator[Foreign]:
    files = plugin_files(options)

    @cache
    def plugins_of(op: str) -> Plugins:
        # A bundled operator keeps our reference and its tensors' names, unless a golden is asked for.
        return find_plugins(files if options.golden or operator_name(op) not in SIGNATURES else [], op)

    for row in read_rows(text, MARKER):
        case = Foreign(row.text(MARKER) or f"line_{row.line}", row.text("op_name"))
        try:
            plugins = plugins_of(case.op)
            if plugins.golden is None and options.golden:
                raise AscendError(f"{files[0].name} registers no kernel golden for {case.op!r}")
            if plugins.golden is None and operator_name(case.op) not in SIGNATURES:
                case.dropped.append(f"a golden: no tests/assets/golden.py registers one for {case.op}; try --golden")
            _read(row, case, plugins, options)
        except AscendError as error:
            case.problem = f"line {row.line}: {error}"
        yield case
