import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import SHARED, needs, quick

from pytest_ascendop.emulator.planner import complete
from pytest_ascendop.emulator.socs import SOCS
from pytest_ascendop.emulator.template import Template
from pytest_ascendop.emulator.tiling import Operand, Setup, api_violations, violations

# The tiling that CANN logs for the vendor's MatmulLeakyRelu sample.
LOGGED = {
    "M": 1024,
    "N": 640,
    "Ka": 256,
    "Kb": 256,
    "singleCoreM": 512,
    "singleCoreN": 640,
    "singleCoreK": 256,
    "baseM": 256,
    "baseN": 128,
    "baseK": 64,
    "depthA1": 8,
    "depthB1": 2,
    "stepM": 2,
    "stepN": 1,
    "isBias": 1,
    "iterateOrder": 0,
    "shareMode": 0,
    "usedL1Size": 295424,
    "stepKa": 4,
    "stepKb": 1,
}


def log_of(tiling, process=77):
    return "".join(
        f"[INFO] KERNEL({process},demo):12:00 MatmulTiling: {key:<14}= {x} \nnoise\n" for key, x in tiling.items()
    )


def test_the_vendors_own_log(project):
    checked = project.ascendop("tiling", needs(SHARED / "articles/000-matmul-precision-triage.txt"), "--json")
    assert checked.code == 0
    assert checked.json["tilings"][0]["buffers"]["L1"]["used"] == 295_424


def test_a_noisy_log_with_several_tilings(project):
    project.write("run.log", ("启动\n" + log_of(LOGGED) + log_of({**LOGGED, "baseN": 256})).encode("gb18030"))
    checked = project.ascendop("tiling", "run.log")
    first, second = checked.text.split("Tiling 2 of 2")
    assert checked.code == 1
    assert "legal" in first and "A 262144 + B 32768 + bias 512" in first
    assert "assumed: usedCoreNum=2, dbL0A=1, dbL0B=1, dbL0C=1" in first
    assert "L0C overflows: baseM 256 × baseN 256 × 4 B × 1 (db) = 262144 bytes, of 131072" in second


def test_interleaved_processes_are_kept_apart(project):
    pairs = zip(log_of(LOGGED, 1).splitlines(True), log_of({**LOGGED, "baseN": 64}, 2).splitlines(True), strict=True)
    project.write("run.log", "".join(line for pair in pairs for line in pair))
    assert [x["tiling"]["baseN"] for x in project.ascendop("tiling", "run.log", "--json").json["tilings"]] == [128, 64]


def test_a_binary_tiling(project):
    fields = (
        [2, 1024, 640, 256, 256, 512, 640, 256, 256, 128, 64, 8, 2, 2, 1, 1]
        + [0] * 10
        + [4, 1, 0, 0, 2, 2, 1]
        + [0] * 17
    )
    project.write("tiling.bin", struct.pack("<50i", *fields))
    (review,) = project.ascendop("tiling", "tiling.bin", "--json").json["tilings"]
    assert review["legal"] is True
    assert review["assumed"] == {}
    assert review["buffers"]["L0A"]["used"] == 65536
    project.write("short.bin", bytes(196))
    refused = project.ascendop("tiling", "short.bin")
    assert refused.code == 2
    assert "196 bytes; a TCubeTiling has 200" in refused.text


MDL = ["--template", "MDL"]


@pytest.mark.parametrize(
    ("change", "options", "violation"),
    [
        ({"singleCoreM": 16}, [], "usedCoreNum is 64; Ascend910B3 has 40 AIVs"),
        ({"singleCoreM": 32}, ["--template", '{"MIX": false}'], "usedCoreNum is 32; Ascend910B3 has 20 AICs"),
        ({"singleCoreM": 64}, ["--soc", "310P"], "Ascend310P3 has 8 AI Cores"),
        ({"singleCoreM": 128}, ["--template", '{"blockDim": 3}'], "blockDim 3 starts 6 AIVs, but usedCoreNum is 8"),
        ({"usedCoreNum": 3}, [], "into 2 × 1 = 2 blocks"),
        ({"baseK": 128, "dbL0A": 2, "dbL0B": 2}, [], "L0A overflows: baseM 256 × baseK 128 × 2 B × 2 (db) = 131072"),
        ({"baseM": 16, "baseN": 256, "baseK": 256}, [], "L0B overflows"),
        ({"dbL0C": 2}, [], "L0C overflows"),
        ({"shareMode": 1}, [], "2 (shareMode)"),
        ({"baseM": 16, "baseN": 512}, [], "BiasTable overflows: baseN 512 × 4 B × 1 (db) = 2048 bytes, of 1024"),
        ({"depthA1": 16}, [], "L1 overflows: A 524288 + B 32768 + bias 512"),
        ({"depthB1": 3}, [], "depthB1 is 3; it must be stepN 1 × stepKb 1 × db"),
        ({"baseM": 200}, [], "baseM is 200; it must be a multiple of 16"),
        ({"baseK": 24}, ["--dtype", "fp32"], "baseK is 24; it must be a multiple of 16"),
        ({"baseK": 48}, ["--dtype", "int8", "--transposed", "b"], "baseK is 48; it must be a multiple of 32"),
        ({"singleCoreN": 700}, [], "singleCoreN is 700, more than N = 640"),
        ({"singleCoreK": 128}, [], "singleCoreK is 128; it must equal K = 256"),
        ({"stepN": 0}, [], "stepN is 0; it must be positive"),
        ({"iterateOrder": 2}, [], "iterateOrder is 2; it must be 0 or 1"),
        ({"M": 1000}, ["--nz", "a"], "M is 1000; with A in NZ it must be a multiple of 16"),
        ({"N": 70000, "singleCoreN": 70000}, ["--template", '{"intrinsicsCheck": false}'], "needs intrinsicsCheck"),
        ({"stepKa": 2}, MDL, "MDL: stepM is 2; it must be 1"),
        ({"baseK": 32, "stepM": 1, "stepKa": 4, "stepKb": 3, "depthB1": 3}, MDL, "K loops of 2 and 3"),
        ({}, ["--template", '{"name": "MDL", "IterateBatch": true}'], "IterateBatch needs the Norm template"),
        ({}, ["--template", '{"doMTE2Preload": 1}'], "doMTE2Preload needs the MDL template"),
        ({}, ["--template", '{"name": "MDL", "doMTE2Preload": 1}'], "needs double buffering"),
        ({}, ["--template", '{"name": "MDL", "doMTE2Preload": 2}'], "K has 4 slices, but stepKb is 1"),
        ({}, ["--dtype", "int4", "--transposed", "a"], "cannot transpose an int4 A"),
    ],
)
def test_each_constraint(project, change, options, violation):
    project.write("t.json", {**LOGGED, **change})
    checked = project.ascendop("tiling", "t.json", *options)
    assert checked.code == 1, checked.text
    assert violation in checked.text, checked.text


def test_buffers_may_be_exactly_full(project):
    full = {"baseM": 128, "baseN": 256, "baseK": 64, "dbL0A": 2, "dbL0B": 2}
    project.write("t.json", {**LOGGED, **full})
    (review,) = project.ascendop("tiling", "t.json", "--json").json["tilings"]
    assert review["legal"]
    assert [name for name, use in review["buffers"].items() if use["used"] == use["size"]] == [
        "L0B",
        "L0C",
        "BiasTable",
    ]


OPERANDS = st.builds(Operand, st.booleans(), st.booleans())


@quick
@given(
    st.tuples(*[st.integers(1, 300) | st.integers(1, 200_000)] * 3),
    st.sampled_from(list(SOCS.values())),
    st.sampled_from([8, 16, 32]),
    st.tuples(OPERANDS, OPERANDS),
    st.builds(Template, is_mdl=st.booleans(), mix=st.booleans()),
    st.sampled_from(
        [{}, {"isBias": 1}, {"baseM": 256}, {"baseK": 128}, {"depthA1": 8}, {"usedCoreNum": 1}, {"dbL0C": 2}]
    ),
)
def test_every_planned_tiling_is_legal_and_keeps_what_was_given(shape, soc, bits, operands, template, given):
    setup = Setup(soc, bits, 4, *operands, template, is_padded=True)
    tiling = complete({"M": shape[0], "Ka": shape[1], "Kb": shape[1], "N": shape[2], **given}, setup)
    assert violations(tiling, setup) == []
    assert given.items() <= tiling.items()
    assert tiling["baseM"] * tiling["baseN"] * 4 * tiling["dbL0C"] <= soc.l0c


def test_the_planner_loads_k_whole_for_a_preload():
    setup = Setup(SOCS["Ascend910B3"], template=Template(is_mdl=True, preload=1))
    tiling = complete({"M": 512, "N": 512, "Ka": 2048, "Kb": 2048}, setup)
    assert violations(tiling, setup) + api_violations(tiling, setup) == []


def test_a_plan_knows_its_long_rows_and_its_bias_types(project):
    plans = ("70000,16,16", "16,70000,16")
    assert ["intrinsicsCheck" in project.ascendop("tiling", "--plan", x, "--transposed=a").text for x in plans] == [
        True,
        False,
    ]
    assert project.ascendop("tiling", "--plan=16,16,16", "--bias-dtype=bf16").code == 2


def test_a_plan_checks_as_legal(project):
    plan = project.ascendop("tiling", "--plan", "1000,300,77", "--json").json["tilings"][0]["tiling"]
    project.write("t.json", plan)
    assert plan["M"] == 1000
    assert plan["Ka"] == 300
    assert plan["N"] == 77
    assert project.ascendop("tiling", "t.json").code == 0
