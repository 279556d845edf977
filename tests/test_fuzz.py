"""Damaged input to each of our parsers gives a result or a message, and never a traceback.

FUZZ_ROUNDS=20000 makes this a long run.
"""

import json
import os
import random
import sys

import pytest
from support import FIXTURES, matmul_file
from test_tiling import LOGGED, log_of

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "150"))
VALUES = [
    None,
    True,
    -1,
    0,
    1,
    2**70,
    1.5,
    1e308,
    "",
    "x",
    "nan",
    "\0",
    "\ud800",
    "../..",
    "a:b",
    [],
    [[]],
    [0, "x"],
    [3, 1],
    {},
    {"name": 1},
]
FRAGMENTS = [
    b"",
    b"\0",
    b'"',
    b"'",
    b",",
    b";",
    b"\n",
    b"(",
    b"]",
    b"{",
    b"-",
    b"9" * 30,
    b"\xff",
    b"None",
    b"1e999",
    b":",
    b"=",
    b"0",
]


def with_other_bytes(rng, raw):
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(raw) + 1)
        raw = raw[:at] + rng.choice(FRAGMENTS) + raw[at + rng.choice([0, 1, 1, 4, 40]) :]
    return raw


def with_another_value(rng, raw):
    document = json.loads(raw)

    def places(node):
        for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
            yield node, key
            yield from places(node[key])

    node, key = rng.choice(list(places(document)))
    if rng.random() < 0.15:
        del node[key]
    else:
        node[key] = rng.choice(VALUES)
    return json.dumps(document).encode()


REPORT = str(FIXTURES / "v1/report.json")
IMPORT = ["import", "{}", "-o", "out.json", "--force"]


@pytest.mark.parametrize(
    ("sample", "commands"),
    [
        ("v1/cases.json", [["validate", "{}"]]),
        ("v1/report.json", [["diff", "{}", REPORT], ["diff", REPORT, "{}"], ["merge", "{}", "-o", "merged"]]),
        ("foreign/msopst.json", [IMPORT]),
        ("foreign/ttk.csv", [IMPORT]),
        ("foreign/cann_bench.csv", [IMPORT]),
        ("tiling.log", [["tiling", "{}"]]),
        ("tiling.json", [["tiling", "{}"]]),
    ],
)
def test_damaged_files(project, sample, commands):
    made = {"tiling.log": log_of(LOGGED), "tiling.json": json.dumps(LOGGED)}
    raw = made[sample].encode() if sample in made else (FIXTURES / sample).read_bytes()
    codes = set()
    for seed in range(ROUNDS):
        rng = random.Random(seed)
        damage = with_another_value if sample.endswith(".json") and seed % 3 else with_other_bytes
        path = project.write(os.path.basename(sample), damage(rng, raw))
        codes.add(project.ascendop(*(word.replace("{}", str(path)) for word in rng.choice(commands))).code)
    assert {2} < codes <= {0, 1, 2}


def test_damaged_tensor_arguments(project):
    project.write("x.bin", bytes(512))
    codes = set()
    for seed in range(ROUNDS):
        text = with_other_bytes(random.Random(seed), b"x=x.bin:float16:4x4:NZ:T").decode(errors="surrogateescape")
        codes.add(
            project.ascendop(
                "check", "add", f"--input={text}", "--input=y=x.bin:half:4x4:NZ", "--output=x.bin:half:NZ"
            ).code
        )
    assert {2} < codes <= {0, 1, 2}


CAPPED = """
import resource, runpy, signal, sys
resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
signal.alarm(60)
runpy.run_module(sys.argv.pop(1), run_name="__main__")
"""
OVER_LIMITS = {
    "size": (lambda: b" " * (65 << 20), "the limit is 64.0 MiB"),
    "depth": (lambda: "[" * 1_000_000, "the limit is 64"),
    "expansion": (
        lambda: matmul_file({"name": "x", "dims": {x: list(range(999)) for x in "MKNPQ"}}),
        "the limit is 200,000",
    ),
    "sum": (
        lambda: matmul_file(*({"name": x} for x in "abc"), dims={x: list(range(45)) for x in "MKN"}),
        "the limit is 200,000",
    ),
    "tensor": (
        lambda: matmul_file({"name": "x", "kernel": "emulator", "dims": {"M": 9000, "N": 9000}}),
        "the budget is",
    ),
}


@pytest.mark.parametrize("limit", OVER_LIMITS)
def test_each_limit_is_refused_under_a_two_gib_cap(project, limit):
    make, message = OVER_LIMITS[limit]
    project.write("cases/m.json", make())
    run = project.command(sys.executable, "-c", CAPPED, "pytest", "--ascend-cases")
    checked = project.command(sys.executable, "-c", CAPPED, "pytest_ascendop", "validate")
    assert run.code == 1, run.text
    assert message in run.text, run.text
    assert checked.code == 2, run.text
    assert message in checked.text, run.text
