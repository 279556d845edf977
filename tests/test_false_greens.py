"""Kernels that are broken in ways that look like success."""

import sys

from support import tensor

BROKEN = """
def no_module(x):
    import no_such_backend
def no_name(x):
    return launch_it(x)
def no_operator(x):
    return x.launch()
def wrong_call(x):
    return no_name(x, x)
def refuses(x):
    raise TypeError("x must be float16")
"""


def test_only_a_refusal_meets_an_expected_error_with_no_text(project):
    project.write("k.py", BROKEN)
    kernels = {name: f"k.py:{name}" for name in ("no_module", "no_name", "no_operator", "wrong_call", "refuses")}
    scripts = {
        "not_found": "no_such_program",
        "wrapped_crash": "exit 139",
        "crash": "kill -SEGV $$",
        "status": "exit 255",
    }
    kernels |= {name: {"command": ["sh", "-c", script]} for name, script in scripts.items()}
    kernels["script"] = {"command": [sys.executable, "-c", "import no_such_backend"]}
    project.doubling(*({"name": name, "kernel": kernel, "expect": {"error": ""}} for name, kernel in kernels.items()))
    run = project.pytest()
    assert run.statuses == {**dict.fromkeys(kernels, "error"), "refuses": "passed", "status": "passed"}
    assert "this is no refusal" in run.results["no_name"]["message"]


STALE = """
import functools
import numpy as np

answers = {}
buffer = np.zeros((8, 4), np.float32)
calls = []

def cached(x):
    return answers.setdefault(x.shape, 2 * x)
def reused(x):
    rows = 6 if calls else 8
    calls.append(rows)
    buffer[:rows] = 2 * x[:rows]
    return buffer
def good(x):
    return 2 * x
"""


def test_an_old_answer_fails_a_repeat(project):
    project.write("k.py", STALE)
    fixed = {"name": "fixed", "kernel": "k.py:good", "inputs": {"x": {"data": {"fill": 1}}}}
    cases = [{"name": name, "kernel": f"k.py:{name}"} for name in ("cached", "reused", "good")]
    project.doubling(*cases, fixed, repeat=3, inputs={"x": tensor(8, 4)}, outputs={"y": tensor(8, 4)})
    run = project.pytest()
    assert run.statuses == {"cached": "failed", "reused": "failed", "good": "passed", "fixed": "passed"}
    assert run.results["reused"]["findings"][0]["box"] == [[6, 8], [0, 4]]
    assert "still the answer to the run before" in run.results["cached"]["message"]
    assert "an old answer would pass" in run.results["fixed"]["notes"][0]


BREAKS_DIAGNOSIS = """
import pytest_ascendop.runner.assess_output

errors = [MemoryError(), ZeroDivisionError("division by zero")]

def diagnose(*args, **kwargs):
    raise errors.pop(0)

pytest_ascendop.runner.assess_output.diagnose = diagnose
"""


def test_the_verdict_survives_its_diagnosis(project):
    project.write("conftest.py", BREAKS_DIAGNOSIS)
    project.write("k.py", "def triple(x):\n    return 3 * x\n")
    project.doubling({"name": "first"}, {"name": "second"}, kernel="k.py:triple")
    run = project.pytest()
    assert run.statuses == {"first": "failed", "second": "failed"}
    assert "the search for a cause ran out of memory" in run.results["first"]["message"]
    assert "raised ZeroDivisionError" in run.results["second"]["message"]
