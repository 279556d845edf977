"""How many of hicann/ops-nn's TTK kernel cases validate with their own golden, and how a sample of them is judged.

    python benchmarks/ttk_import.py count CHECKOUT FOLDER
    python benchmarks/ttk_import.py sample FOLDER [SIZE]

`count` imports every kernel CSV into FOLDER and validates it. `sample` runs a seeded choice of the small valid cases.
The kernel is the golden, given the case's own dtypes as TTK gives them, so every failure is a false alarm.
"""

import json
import math
import random
import re
import sys
from collections import Counter
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from pytest_ascendop.calling import call
from pytest_ascendop.cases.importers.convert import import_file
from pytest_ascendop.cases.load import cases_of
from pytest_ascendop.cases.write import save_document
from pytest_ascendop.cli.validate import _inspect
from pytest_ascendop.model import AscendError, Settings
from pytest_ascendop.runner.inputs import with_inputs
from pytest_ascendop.runner.prepare import prepare_without_kernel
from pytest_ascendop.runner.run import execute
from pytest_ascendop.tensors.arrays import as_array
from pytest_ascendop.tensors.dtypes import dtype_named
from pytest_ascendop.tensors.layouts import to_stored

SMALL_ELEMENTS = 50_000
INDEX = "small.txt"
running = []


def cause(text):
    return re.sub(r"(?<![a-z\d])\d+", "N", text.split("\n")[0])[-110:]


def count(checkout, folder):
    tally = Counter()
    small = []
    for number, source in enumerate(sorted(checkout.rglob("*.csv"))):
        if b"op_name" not in source.read_bytes().partition(b"\n")[0]:
            continue
        target = folder / f"{number}_{source.stem}.json"
        try:
            document = import_file(source, target).document
        except AscendError as error:
            tally[f"files refused: {cause(str(error).splitlines()[-1])}"] += 1
            continue
        save_document(target, document)
        for case in cases_of(document, target, folder):
            problem = case.skip or ("no golden" if case.reference is None else _inspect(case)["error"])
            tally[cause(problem) if problem else "valid with their own golden"] += 1
            tally["valid, and large"] += not problem and "large" in case.marks
            size = sum(math.prod(x.shape) for x in (*case.inputs.values(), *case.outputs.values()))
            if not problem and size <= SMALL_ELEMENTS:
                small.append(f"{target.name}\t{case.name}")
    (folder / INDEX).write_text("\n".join(small))
    print(*(f"{n:6} {what}" for what, n in tally.most_common(25)), f"{len(small):6} small", sep="\n")


def stand_in(**given):
    case, inputs = with_inputs(running[-1])
    with np.errstate(all="ignore"):
        returned = call(prepare_without_kernel(case).load_reference(), inputs, case.attrs)
        arrays = {name: as_array(x, name, "kernel") for name, x in returned.items()}
        return {
            name: to_stored(arrays[name].astype(dtype_named(spec.dtype).numpy), spec)
            for name, spec in case.outputs.items()
        }


def sample(folder, size):
    read = cache(lambda name: json.loads((folder / name).read_bytes()))
    tally = Counter()
    for line in random.Random(0).sample((folder / INDEX).read_text().splitlines(), size):
        file, name = line.split("\t")
        document = {**read(file), "cases": [x for x in read(file)["cases"] if x["name"] == name]}
        running[:] = cases_of(document, folder / file, folder)
        result = execute(replace(running[0], kernel="__main__:stand_in"), Settings(diagnose=False)).result
        tally[result.status] += 1
        if result.status != "passed":
            print(result.status, file, name, result.message[:420].replace("\n", " | "), flush=True)
    print(dict(tally))


if __name__ == "__main__":
    if sys.argv[1] == "count":
        count(Path(sys.argv[2]).absolute(), Path(sys.argv[3]).absolute())
    else:
        sample(Path(sys.argv[2]).absolute(), int(sys.argv[3]) if sys.argv[3:] else 200)
