import json
import shutil
from dataclasses import replace

import pytest
from hypothesis import given
from support import MATMUL, ROOT, doubling_file, matmul_file, quick, tensor, without_timings

from pytest_ascendop import emulate, strategies, verify
from pytest_ascendop.cases.load import load_cases
from pytest_ascendop.cases.ranges import parse_search
from pytest_ascendop.emulator.faults import FAULTS
from pytest_ascendop.explore.run import run_case
from pytest_ascendop.model import Expect, Settings

RARE = MATMUL + "def rare(a, b):\n    return matmul_bias(a, b) + np.float32(len(b) % 16 == 5 and len(b) > 32)\n"
EVERY = dict.fromkeys("MKN", (1, 300))
BUNDLED = [case for path in sorted(ROOT.glob("cases/*.json")) for case in load_cases(path, ROOT)]


def test_a_rare_size_is_found_shrunk_and_saved(project):
    project.write("k.py", RARE)
    project.write("cases/m.json", matmul_file({"name": "s", "kernel": "k.py:rare", "search": EVERY}))
    run = project.pytest()
    assert run.results["s"]["status"] == "failed"
    assert run.results["s"]["dims"] == {"M": 1, "K": 37, "N": 1}
    assert run.results["s"]["findings"] and "shrunk to M=1, K=37, N=1" in run.text
    assert without_timings(project.pytest("-n", "2", report="parallel").report) == without_timings(run.report)
    (saved,) = project.root.glob("reports/latest/found/*.json")
    shutil.copy(saved, "cases/m.json")
    assert project.pytest().code == 1
    project.write("k.py", MATMUL + "rare = matmul_bias\n")
    assert project.pytest().code == 0
    assert saved.exists()


def test_sizes_keep_to_their_constraints_and_a_seed_draws_others(project):
    project.write(
        "k.py",
        MATMUL
        + "def spy(a, b):\n    print(*a.shape, b.shape[1], file=open('seen', 'a'))\n    return matmul_bias(a, b)\n",
    )
    search = {"M": [1, 500], "K": {"range": [1, 500], "multiple_of": 16}, "max_elements": 5000}
    project.write("cases/m.json", matmul_file({"name": "s", "kernel": "k.py:spy", "search": search}))

    def sizes(*arguments):
        (project.root / "seen").write_text("")
        assert project.pytest("--ascend-examples=60", *arguments).code == 0
        return [tuple(map(int, line.split())) for line in (project.root / "seen").read_text().splitlines()]

    first = sizes()
    assert 45 < len(first) <= 60
    assert all(k % 16 == 0 and n == 8 and m * k <= 5000 for m, k, n in first)
    assert sizes("-n", "1") == first != sizes("--ascend-search-seed=1")


def test_a_crash_is_shrunk_too_and_a_fixed_kernel_is_refused(project):
    project.write("k.py", "def f(x):\n    assert len(x) < 70\n    return 2 * x\n")
    fixed = {"name": "fixed", "kernel": {"command": ["true"], "fixed_shapes": True}}
    project.doubling({"name": "s", "kernel": "k.py:f"}, fixed, search={"N": [1, 1000]})
    results = project.pytest().results
    assert results["s"]["status"] == "error"
    assert results["s"]["dims"] == {"N": 70}
    assert "fixed_shapes" in results["fixed"]["message"]


def searching(case, examples=100, top=300):
    ranges = {name: [1, 8 if name == "B" else top] for name in case.dims}
    return run_case(
        replace(case, search=parse_search(ranges), tiling={}, expect=Expect.PASS), Settings(examples=examples)
    ).result


@pytest.mark.parametrize("fault", FAULTS)
def test_every_emulator_fault_is_found(fault):
    result = searching(next(case for case in reversed(BUNDLED) if case.fault == fault))
    assert result.status == "failed"
    assert result.search["found"] is True


@pytest.mark.parametrize("op", sorted({case.op for case in BUNDLED}))
def test_nothing_is_found_on_a_healthy_operator(op):
    result = searching(next(case for case in BUNDLED if case.op == op), examples=60, top=150)
    assert result.status == "passed", result.message
    assert result.search["examples"] > 45, result.message


@quick
@given(strategies.shapes(2, 16, 64, multiple_of=16).flatmap(lambda shape: strategies.tensors(shape, "bf16")))
def test_the_exported_strategies(x):
    assert x.dtype.name == "bfloat16"
    assert (x.shape[0] % 16) == 0
    assert x.shape[1] <= 64
    assert verify("add", {"x": x, "y": x[0]}, emulate("add", {"x": x, "y": x[0]}))


def test_a_suite_has_four_classes_within_the_constraints(project):
    project.write(
        "k.py", MATMUL + "def tail(a, b):\n    return matmul_bias(a[:, : len(b) // 16 * 16], b[: len(b) // 16 * 16])\n"
    )
    base = {"name": "m", "kernel": "k.py:tail", "dims": {"M": 64, "K": 64, "N": 64}, "search": {"N": [16, 100]}}
    project.write("m.json", matmul_file(base))
    assert project.ascendop("suite", "m.json", "-o", "cases/free.json").code == 0
    assert project.pytest("-m", "boundary").code == 1
    assert project.ascendop("suite", "m.json", "--size=K=16:1024:16", "--max-elements=20000").code == 0
    document = json.loads((project.root / "m_suite.json").read_bytes())
    assert {mark for case in document["cases"] for mark in case["marks"]} == {
        "regular",
        "boundary",
        "special",
        "precision",
    }
    assert len((project.root / "m_suite.json").read_text().splitlines()) < 150
    run = project.pytest("m_suite.json")
    sizes = [result["dims"] for result in run.results.values()]
    assert run.code == 0, run.text
    assert all(x["K"] % 16 == 0 and 16 <= x["N"] <= 100 and x["M"] * x["K"] <= 20000 for x in sizes)
    assert min(x["M"] for x in sizes) == 1
    assert max(x["K"] for x in sizes) == 1024


def test_a_suite_catches_a_naive_softmax_and_a_one_pass_variance_in_any_order_of_dtypes(project):
    project.write(
        "k.py",
        """
        import numpy as np
        def norm(x): return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        def softmax(x): return naive(x - x.max(-1, keepdims=True))
        def one_pass(x):
            mean = x.mean(-1, keepdims=True)
            return (x - mean) / np.sqrt(abs((x * x).mean(-1, keepdims=True) - mean * mean) + 1e-5)
        def naive(x): return np.exp(x) / np.exp(x).sum(-1, keepdims=True)
        for name in ("norm", "softmax", "one_pass", "naive"):
            globals()[f"k_{name}"] = (lambda f: lambda x: f(x.astype("f4")).astype(x.dtype))(globals()[name])
        """,
    )
    tensors = {"inputs": {"x": tensor("M", "N", dtype="T")}, "outputs": {"y": tensor("M", "N", dtype="T")}}
    for right, wrong in (("norm", "one_pass"), ("softmax", "naive")):
        case = {"name": "b", "dims": {"M": 16, "N": 64}, "types": {"T": ["float32", "float16"]}, **tensors}
        project.write("b.json", doubling_file({**case, "reference": f"k.py:{right}"}))
        assert project.ascendop("suite", "b.json", "-o", "cases/s.json", "--force").code == 0
        passing = project.pytest(f"--ascend-kernel=double=k.py:k_{right}")
        assert passing.code == 0
        assert ([x for x in passing.results if "extremes" in x]) == ["b_special_extremes[T=float16]"]
        assert project.pytest(f"--ascend-kernel=double=k.py:k_{wrong}", "-k", "large_mean").code == 1


@pytest.mark.parametrize("name", ["add.json::floats", "quant_matmul_reduce_sum.json::on_a3"])
def test_the_emulator_passes_the_suites_made_for_it(project, name):
    assert project.ascendop("suite", ROOT / "cases" / name, "-o", "cases/s.json").code == 0
    run = project.pytest()
    assert run.code == 0, run.text
    assert len(run.results) > 20, run.text
