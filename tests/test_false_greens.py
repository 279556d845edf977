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
    scripts = {"not_found": "no_such_program", "wrapped_crash": "exit 139", "crash": "kill -SEGV $$", "status": "exit 255"}
    kernels |= {name: {"command": ["sh", "-c", script]} for name, script in scripts.items()}
    kernels["script"] = {"command": [sys.executable, "-c", "import no_such_backend"]}
    project.doubling(*({"name": name, "kernel": kernel, "expect": {"error": ""}} for name, kernel in kernels.items()))
    run = project.pytest()
    assert run.statuses == {**dict.fromkeys(kernels, "error"), "refuses": "passed", "status": "passed"}
    assert "this is no refusal" in run.results["no_name"]["message"]
