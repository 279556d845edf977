"""ascendop tiling"""

from __future__ import annotations

import argparse
from pathlib import Path

from ..emulator.planner import complete
from ..emulator.socs import soc_named
from ..emulator.template import parse_template
from ..emulator.tiling import (
    CHECKED,
    FIELDS,
    Operand,
    Setup,
    Tiling,
    api_violations,
    buffer_uses,
    long_rows,
    out_of_range,
    violations,
)
from ..emulator.tiling_files import read_tilings
from ..model import DEFAULT_SOC, AscendError, Json
from ..tensors.arrays import ceil_div
from ..tensors.dtypes import dtype_named
from ..text import strict_json
from .output import add_json_flag, print_json, table
from .tensor_arguments import parse_shape


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("file", nargs="?", type=Path, help="a CANN log, a 200-byte tiling.bin, or JSON")
    source.add_argument("--plan", metavar="M,K,N", help="propose a tiling for this shape")
    parser.add_argument("--soc", default=DEFAULT_SOC, help="(default: %(default)s)")
    parser.add_argument("--dtype", default="float16", help="of A and B; int4 is accepted too (default: %(default)s)")
    parser.add_argument("--bias-dtype", help="(default: a 4-byte type; with --plan, no bias)")
    parser.add_argument(
        "--transposed", default="", choices=("a", "b", "ab"), help="the inputs that are stored transposed"
    )
    parser.add_argument("--nz", default="", choices=("a", "b", "ab"), help="the inputs that are stored in NZ")
    parser.add_argument("--template", help="Norm, MDL, or JSON such as '{\"MIX\": false}' (default: Norm and MIX)")
    add_json_flag(parser)


def _setup(arguments: argparse.Namespace) -> Setup:
    soc = soc_named(arguments.soc)
    is_int4 = arguments.dtype.lower().startswith("int4")
    dtype = "int4" if is_int4 else dtype_named(arguments.dtype).name
    accepted = [*dict.fromkeys(key[0] for key in soc.matmuls), *["int4"] * soc.is_split]
    if dtype not in accepted:
        raise AscendError(f"{soc} has no {dtype} matmul. Accepted: {', '.join(accepted)}")
    biases = [bias for operand, bias in soc.matmuls if operand == ("int8" if is_int4 else dtype)]
    if arguments.bias_dtype and dtype_named(arguments.bias_dtype).name not in biases:
        raise AscendError(
            f"{soc} has no {dtype} matmul with {arguments.bias_dtype} bias. Accepted: {', '.join(biases)}"
        )
    text = arguments.template
    return Setup(
        soc,
        4 if is_int4 else 8 * dtype_named(dtype).itemsize,
        dtype_named(arguments.bias_dtype or "float32").itemsize,
        a=Operand("a" in arguments.transposed, "a" in arguments.nz),
        b=Operand("b" in arguments.transposed, "b" in arguments.nz),
        template=parse_template(strict_json.loads(text) if text and text.lstrip().startswith("{") else text),
        is_padded=arguments.plan is not None,
    )


def _completed(given: Tiling, setup: Setup) -> dict[str, int]:
    """What the source lacks gets the value that is least likely to break a constraint."""
    depth = next((given[key] for key in ("Ka", "Kb", "singleCoreK") if key in given), None)
    if depth is None or "M" not in given or "N" not in given:
        raise AscendError(
            f"a tiling needs M, N and Ka; found only {', '.join(given) or 'nothing'}. Is the log cut short?"
        )
    tiling = {"Ka": depth, "Kb": depth, **given}
    if "baseM" in given:
        tiling = {"dbL0A": 1, "dbL0B": 1, "dbL0C": 1, **tiling}
    if out_of_range(tiling):
        return tiling
    if "singleCoreM" in given and "singleCoreN" in given:
        tiling.setdefault(
            "usedCoreNum", ceil_div(given["M"], given["singleCoreM"]) * ceil_div(given["N"], given["singleCoreN"])
        )
    return complete(tiling, setup)


def _review(given: Tiling, setup: Setup) -> Json:
    tiling = _completed(given, setup)
    problems = violations(tiling, setup) + api_violations(tiling, setup)
    uses = [] if out_of_range(tiling) else buffer_uses(tiling, setup)
    notes = list(long_rows(tiling, setup)) if setup.template.intrinsics_check is None else []
    logged = given.get("shareL1Size")
    if uses and logged and logged != uses[3].used:
        notes.append(f"it records {logged} bytes of L1 where its fields give {uses[3].used}: other dtypes, or an edit?")
    return {
        "legal": not problems,
        "tiling": {name: tiling[name] for name in FIELDS if name in tiling},
        "assumed": {name: tiling[name] for name in CHECKED if name in tiling and name not in given},
        "buffers": {use.name: {"used": use.used, "size": use.size, "working": use.working} for use in uses},
        "violations": problems,
        "notes": notes,
    }


def _text(review: Json, is_plan: bool) -> str:
    t = review["tiling"]
    lines = [f"M={t['M']} K={t['Ka']} N={t['N']}: {'legal' if review['legal'] else 'ILLEGAL'}"]
    if is_plan:
        lines.append(strict_json.one_line({"tiling": t}))
    elif review["assumed"]:
        lines.append(
            "missing from the source, so assumed: " + ", ".join(f"{k}={x}" for k, x in review["assumed"].items())
        )
    rows = [
        (name, x["used"], x["size"], f"{x['used'] / x['size']:.0%}", x["working"])
        for name, x in review["buffers"].items()
    ]
    lines += [table(("buffer", "bytes", "of", "full", "from"), rows)] if rows else []
    return "\n".join(
        [*lines, *(f"violation: {x}" for x in review["violations"]), *(f"note: {x}" for x in review["notes"])]
    )


def run(arguments: argparse.Namespace) -> int:
    setup = _setup(arguments)
    if arguments.plan is not None:
        sizes = parse_shape(arguments.plan)
        if len(sizes) != 3 or not all(0 < size < 2**31 for size in sizes):
            raise AscendError(f"--plan: found {arguments.plan!r}; expected three positive 32-bit sizes, M,K,N")
        reviews = [
            _review({"M": sizes[0], "Ka": sizes[1], "N": sizes[2], "isBias": int(bool(arguments.bias_dtype))}, setup)
        ]
    else:
        try:
            reviews = [_review(tiling, setup) for tiling in read_tilings(arguments.file)]
        except AscendError as error:
            raise AscendError(f"{arguments.file}: {error}") from None
    is_legal = all(review["legal"] for review in reviews)
    if arguments.json:
        print_json({"legal": is_legal, "soc": setup.soc.name, "dtype": arguments.dtype, "tilings": reviews})
    else:
        layouts = f"transposed: {arguments.transposed or 'neither'}; NZ: {arguments.nz or 'neither'}"
        mode = f"{'MDL' if setup.template.is_mdl else 'Norm'} template; "
        mode += f"cores counted as {'AIVs (MIX)' if setup.counts_aivs else 'AICs'}"
        print(
            f"Assuming {setup.soc}; {arguments.dtype} inputs; a {setup.bias_bytes}-byte bias if any; {layouts}; {mode}."
        )
        for number, review in enumerate(reviews, 1):
            print(f"\nTiling {number} of {len(reviews)}, " + _text(review, arguments.plan is not None))
    return int(not is_legal)
