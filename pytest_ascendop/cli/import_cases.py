"""ascendop import"""

from __future__ import annotations

import argparse
import shlex
from pathlib import Path

from ..cases.importers.cann_bench_task import is_task
from ..cases.importers.convert import import_file
from ..cases.write import save_document
from ..functions import bundled_operators
from ..model import AscendError
from ..runner.import_task import import_task
from ..text.wording import counted, printable
from .output import add_force_flag, add_json_flag, print_json, refuse_overwrite


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", type=Path, help="a file, or a cann-bench task's folder. Importing runs the suite's Python"
    )
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="OUT.json")
    parser.add_argument(
        "--op", metavar="NAME", help="the operator's name here; a bundled one's tensors are matched by position"
    )
    add_force_flag(parser)
    add_json_flag(parser)


def run(arguments: argparse.Namespace) -> int:
    refuse_overwrite(arguments.output, arguments.force)
    convert = import_task if is_task(arguments.file) else import_file
    try:
        imported = convert(arguments.file.absolute(), arguments.output.absolute(), arguments.op)
    except AscendError as error:
        raise AscendError(f"{arguments.file}: {error}") from None
    save_document(arguments.output, imported.document)
    op, count = imported.document["op"], len(imported.document["cases"]) - len(imported.refused)
    if arguments.json:
        print_json({"op": op, "imported": count, "refused": imported.refused, "not_carried_over": imported.dropped})
        return 0
    print(f"Wrote {counted(count, 'case')} for {op} to {arguments.output}.")
    if imported.refused:
        print("Refused, and kept as skipped placeholders:")
        print(*(printable(f"  {name}: {cause}") for name, cause in imported.refused.items()), sep="\n")
    if imported.dropped:
        print("Not carried over:")
    for what, names in imported.dropped.items():
        print(printable(f"  {what} ({names[0] if len(names) == 1 else counted(len(names), 'case')})"))
    command = f"pytest --ascend-cases {shlex.quote(str(arguments.output))}"
    if "reference" in imported.document.get("defaults", {}):
        print(f"Write ops/{op}.py, then run: {command}")
    elif op in bundled_operators():
        print(f"Run them: {command} --ascend-kernel={op}=emulator (or your own kernel)")
    else:
        print(f"Write ops/{op}.py and refs/{op}.py, then run: {command}")
    return 0
