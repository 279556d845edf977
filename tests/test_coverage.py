import json

import pytest
from support import ROOT, SHARED, matmul_file, needs, tensor

from pytest_ascendop.emulator.faults import FAULTS


def test_the_bundled_cases_catch_every_fault_that_applies(project):
    finished = project.ascendop("coverage", ROOT / "cases", "--json")
    operators = finished.json["operators"]
    assert finished.code == 0
    assert ([x["survivors"] for x in operators]) == [[]] * 4
    assert {fault for x in operators for fault in x["caught_by"]} == set(FAULTS)


def easy_case(project):
    positive = {"data": {"uniform": [0.1, 1]}}
    case = {"name": "easy", "dims": {"M": 256, "K": 128, "N": 512}, "inputs": {"a": positive, "b": positive}}
    project.write("cases/easy.json", matmul_file(case, op="matmul_leaky_relu"))


def vendor_case(project):
    project.ascendop(
        "import", needs(SHARED / "peer-cases") / "msopst/MatmulLeakyreluCustom_case.json", "-o", "cases/v.json"
    )


@pytest.mark.parametrize("write", [easy_case, vendor_case])
def test_aligned_positive_cases_miss_the_slope_and_the_tails_and_the_proposals_catch_them(project, write):
    write(project)
    missed = project.ascendop("coverage", "--json", "-o", "cases/proposed.json")
    assert missed.code == 1
    assert {"wrong_alpha", "no_set_tail", "k_tail_dropped"} <= set(missed.json["operators"][0]["survivors"])
    proposed = json.loads((project.root / "cases/proposed.json").read_bytes())
    by_fault = {fault: case for case in proposed["cases"] for fault in FAULTS if fault in case["note"]}
    faulty = [{**case, "name": fault, "fault": fault, "expect": "mismatch"} for fault, case in by_fault.items()]
    project.write("faulty.json", {**proposed, "cases": faulty + proposed["cases"]})
    assert set(by_fault) == set(missed.json["operators"][0]["survivors"])
    assert project.pytest("faulty.json", "--ascend-kernel=matmul_leaky_relu=emulator").code == 0


def test_the_users_rule_decides(project):
    project.write("cases/m.json", matmul_file({"name": "m", "dims": {"K": 256}}))
    strict, loose = (project.ascendop("coverage", "--json", *x).json["operators"][0] for x in ([], ["--rule=msopst"]))
    assert "half_accumulator" not in strict["survivors"]
    assert "half_accumulator" in loose["survivors"]


def test_weak_cases_of_any_operator_are_flagged(project):
    project.doubling(
        {"name": "fine"},
        {"name": "tiny", "inputs": {"x": tensor("N", data={"uniform": [0, 1e-7]})}, "rule": "allclose"},
        {"name": "ratio", "dims": {"N": 20000}, "rule": "error_ratio"},
    )
    assert project.ascendop("coverage", "--json").json["operators"][0]["weak"] == {
        "double/tiny": ["an all-zero y would pass", "one wrong element of y would pass"],
        "double/ratio": ["one wrong element of y would pass"],
    }
