import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from support import PYTEST, ROOT, is_alive, tensor, wait_until

SCRIPT = """
import array, os, subprocess, sys, time
mode, log = sys.argv[1:3]
print("starting", mode, flush=True)
x = array.array("f", open("input/x.bin", "rb").read())
y = array.array("f", [2 * v for v in x]).tobytes()
if mode in ("hang", "leak"):
    open(log, "a").write(f"{subprocess.Popen(['sleep', '600']).pid}\\n")
if mode == "card":
    open(log, "a").write(os.environ["PYTEST_XDIST_WORKER"] + " " + os.environ["ASCEND_RT_VISIBLE_DEVICES"] + "\\n")
    time.sleep(0.1)
if mode == "hang": time.sleep(600)
if mode == "crash": os.abort()
if mode == "scribble": open("input/x.bin", "r+b").write(b"oops")
if mode != "nothing": open("output/y.bin", "wb").write(y[: len(y) // 2] if mode == "half" else y)
sys.exit(3 if mode == "status" else 0)
"""


def script(project, mode, **more):
    project.write("kernel.py", SCRIPT)
    return {"name": mode, "kernel": {"command": [sys.executable, "kernel.py", mode, str(project.root / "log")]}, **more}


def test_a_misbehaving_command_costs_one_case_and_leaves_no_process(project):
    modes = ("good", "crash", "nothing", "half", "status", "leak", "scribble")
    project.doubling(*(script(project, mode) for mode in modes), script(project, "hang", timeout=2))
    project.write("output/y.bin", bytes(32))
    run = project.pytest()
    assert {name: x["stage"] or x["status"] for name, x in run.results.items()} == {
        "good": "passed",
        "leak": "passed",
        "scribble": "failed",
        "hang": "timeout",
        "crash": "kernel",
        "status": "kernel",
        "nothing": "output",
        "half": "output",
    }
    texts = {
        "crash": "SIGABRT",
        "status": "status 3",
        "nothing": "did not write",
        "half": "16 bytes; expected 32",
        "hang": "after 2 s",
    }
    for name, text in texts.items():
        assert text in run.results[name]["message"]
        assert f"starting {name}" in run.results[name]["message"]
    assert run.results["scribble"]["findings"][0]["kind"] == "out_of_bounds"
    children = (project.root / "log").read_text().split()
    assert len(children) == 2
    wait_until(lambda: not any(map(is_alive, children)), 5)


@pytest.mark.parametrize("workers", ["0", "2"])
def test_a_build_runs_once_for_each_size_and_never_serves_another(project, workers):
    project.write(
        "build.py",
        f"""
        import os, sys
        open("builds", "a").write(sys.argv[1] + " ")
        open("demo", "w").write('''#!{sys.executable}
        import array, os, sys
        assert (sys.argv[1:], os.environ["MODE"], open("tiling.bin").read()) == (["2.0", "{{x}} $HOME"], "float32", "t")
        x = array.array("f", open("in.bin", "rb").read())
        array.array("f", [2 * x[i] for i in range(%s)]).tofile(open("out/result.bin", "wb"))
        ''' % sys.argv[1])
        os.chmod("demo", 0o755)
        """,
    )
    project.write("tiling.bin", "t")
    kernel = {
        "build": [sys.executable, "build.py", "{N}"],
        "command": ["./demo", "{gain}", "{{x}} $HOME"],
        "env": {"MODE": "{T}"},
        "copy": ["tiling.bin"],
        "paths": {"x": "in.bin", "y": "out/result.bin", "absent": "input/grad_output.bin"},
    }
    sizes = {"dims": {"N": [3, 5]}, "types": {"T": "fp32"}, "attrs": {"gain": 2.0}}
    project.doubling({"name": "a"}, {"name": "b", "seed": 1, "repeat": 2}, kernel=kernel, **sizes)
    run = project.pytest("-n", workers)
    assert run.code == 0, run.text
    if workers == "0":
        assert (project.root / "builds").read_text() == "3 5 "


def test_what_runs_is_what_was_just_built(project):
    stale = f"#!{sys.executable}\nimport sys; sys.argv[1:] = ['good', '']\n{SCRIPT}"
    project.write("cases/demo", stale).chmod(0o755)
    for folder in (".", "v2"):
        project.write(f"{folder}/source", stale.replace("2 * v", "3 * v" if folder == "." else "-v")).chmod(0o755)
    kernel = {"build": ["cp", "source", "demo"], "command": ["./demo"]}
    project.doubling({"name": "c", "kernel": kernel})
    assert "1.5 times the reference" in project.pytest().text
    assert (
        "-0.5 times the reference"
        in project.pytest(f"--ascend-kernel=double={json.dumps(kernel)}", cwd=project.root / "v2").text
    )


def test_a_command_dies_with_a_killed_pytest(project):
    project.doubling(script(project, "hang"))
    log = project.root / "log"
    with subprocess.Popen([*PYTEST, "--ascend-cases"], env=project.env, stdout=subprocess.DEVNULL) as process:
        wait_until(lambda: log.exists() and log.read_text())
        assert is_alive(log.read_text().strip())
        process.kill()
    wait_until(lambda: not is_alive(log.read_text().strip()), 5)


def test_mistakes_in_a_command_are_named(project):
    kernels = {
        "build": {"build": ["false"], "command": ["true"]},
        "absent": {"command": ["./absent"]},
        "placeholder": {"command": ["true", "{Q}"]},
        "escape": {"command": ["true"], "paths": {"y": "../y.bin"}},
        "fixed": {"command": ["true"], "fixed_shapes": {"N": 4}},
    }
    project.doubling(*({"name": name, "kernel": kernel} for name, kernel in kernels.items()))
    results = project.pytest().results
    assert results["build"]["stage"] == "build"
    assert ({x["status"] for x in results.values()}) == {"error"}
    for name, text in {
        "absent": "no program",
        "placeholder": "unknown placeholder {Q}",
        "escape": "inside the working",
        "fixed": "N=4",
    }.items():
        assert text in results[name]["message"]


def test_each_worker_has_its_own_card(project):
    project.doubling(script(project, "card", dims={"N": list(range(1, 13))}))
    assert project.pytest("-n", "2", "--ascend-devices=4,6").code == 0
    assert set((project.root / "log").read_text().splitlines()) == {"gw0 4", "gw1 6"}
    refused = project.pytest("-n", "2", "--ascend-devices=4")
    assert refused.code == 4
    assert "2 workers need 2 cards" in refused.text


PYTHON_KERNELS = """
import ctypes, itertools, os, time
calls = itertools.count()
def good(x): return 2 * x
def segfault(x):
    print("about to read address 0")
    ctypes.string_at(0)
def exits(x): os._exit(0)
def hangs(x): time.sleep(600)
def raises(x): raise KeyError("no such stream")
def in_place(x):
    x *= 2
    return x
def wobbles(x): return 2 * x * x.dtype.type(1 + next(calls) % 2 * 2**-23)
def sometimes(x, launch): return 2 * x * (launch.seed != 44)
"""


def test_isolation_survives_a_segfault_an_exit_and_a_hang(project):
    project.write("k.py", PYTHON_KERNELS)
    cases = [
        {"name": name, "kernel": f"k.py:{name}"}
        for name in ("segfault", "exits", "hangs", "raises", "in_place", "good")
    ]
    cases[2]["timeout"] = 0.5
    project.doubling(*cases)
    run = project.pytest("--ascend-isolate")
    assert {name: x["stage"] or x["status"] for name, x in run.results.items()} == {
        "segfault": "crash",
        "exits": "crash",
        "hangs": "timeout",
        "raises": "kernel",
        "in_place": "failed",
        "good": "passed",
    }
    assert "killed by SIGSEGV" in run.text and "about to read address 0" in run.text and "no such stream" in run.text


def test_repeats_are_all_judged_and_compared(project):
    project.write("k.py", PYTHON_KERNELS)
    project.write(
        "r.py", "from pytest_ascendop import reference\nany_order = reference(unordered=True)(lambda x: 2 * x)\n"
    )
    allowed = {"name": "allowed", "kernel": "k.py:wobbles", "reference": "r.py:any_order"}
    project.doubling(*({"name": x, "kernel": f"k.py:{x}"} for x in ("good", "wobbles", "sometimes")), allowed, repeat=4)
    run = project.pytest()
    kinds = {name: [finding["kind"] for finding in x["findings"]] for name, x in run.results.items()}
    assert kinds == {
        "good": [],
        "allowed": [],
        "wobbles": ["nondeterministic"],
        "sometimes": ["nondeterministic", "unwritten"],
    }
    assert run.statuses == {"good": "passed", "allowed": "passed", "wobbles": "failed", "sometimes": "failed"}
    assert "the runs differ" in run.results["allowed"]["notes"][0]


def test_a_benchmark_cross_checks_the_reference_and_cannot_excuse_garbage(project):
    project.write(
        "k.py", "def good(x): return 2 * x\ndef bad(x): return 3 * x\ndef rough(x): return x * x.dtype.type(2.002)\n"
    )
    project.doubling(
        {"name": "disagrees", "kernel": "k.py:good", "benchmark": "k.py:bad"},
        {"name": "both_rough", "kernel": "k.py:rough", "benchmark": "k.py:rough", "rule": "double_benchmark"},
        {"name": "rougher", "kernel": "k.py:rough", "benchmark": "k.py:good", "rule": "double_benchmark"},
        {"name": "both_bad", "kernel": "k.py:bad", "benchmark": "k.py:bad", "rule": "double_benchmark"},
    )
    run = project.pytest()
    assert run.statuses == {"disagrees": "passed", "both_rough": "passed", "rougher": "failed", "both_bad": "error"}
    assert "the benchmark's y disagrees with the reference" in run.results["disagrees"]["notes"][0]


def test_a_golden_file_exempts_no_element_and_says_so(project):
    golden = np.arange(1000, dtype=np.float32)
    golden.tofile("golden.bin")
    (golden + (golden == 1) * np.float32(0.005)).tofile("y.bin")
    case = {
        "name": "g",
        "dims": {"N": 1000},
        "kernel": {"files": {"y": "y.bin"}},
        "reference": {"files": {"y": "golden.bin"}},
    }
    project.doubling(case, {**case, "name": "lenient", "rule": "mixed_tolerance"})
    run = project.pytest()
    assert run.statuses == {"g": "failed", "lenient": "passed"}
    assert "no inputs to measure a float limit from" in run.results["g"]["notes"][0]


def test_torch_kernels_get_logical_tensors_on_their_device(project):
    pytest.importorskip("torch")
    project.write(
        "k.py", "def f(x):\n    assert x.shape == (3, 20) and str(x.dtype) == 'torch.bfloat16'\n    return x * 2\n"
    )
    tensors = {
        "inputs": {"x": tensor(3, 20, dtype="bf16", format="NZ", transposed=True)},
        "outputs": {"y": tensor(3, 20, dtype="bf16")},
    }
    project.doubling(*({"name": x, "kernel": {"torch": "k.py:f", "device": x}} for x in ("cpu", "npu")), **tensors)
    absent = project.pytest()
    assert absent.statuses == {"cpu": "passed", "npu": "error"}
    assert absent.results["npu"]["stage"] == "device"
    project.write("fake/torch_npu.py", (ROOT / "tests/doubles/torch_npu.py").read_text())
    project.preload_torch()
    mocked = project.pytest("-k", "npu", "-s", "--ascend-devices=5", "-o", "pythonpath=fake")
    assert mocked.code == 0, mocked.text
    assert "'to', 29] synchronised" in mocked.text, mocked.text
    assert "[5, " in mocked.text, mocked.text


@pytest.mark.parametrize(("example", "count"), [("c_command", 3), ("torch_operator", 6)])
def test_the_examples(project, example, count):
    if example == "torch_operator":
        project.preload_torch()
    elif not shutil.which("cc"):
        pytest.skip("there is no C compiler")
    run = project.pytest(f"examples/{example}", report="out", cwd=ROOT)
    assert run.code == 0, run.text
    assert run.report["summary"]["passed"] == count, run.text
