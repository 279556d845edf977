import pytest
from support import tensor

ALLOCATIONS = {
    "empty": "empty(x.shape, dtype=x.dtype)",
    "like": "torch.empty_like(x)",
    "new_empty": "x.new_empty(x.shape)",
    "new": "x.new(8)",
    "strided": "torch.empty_strided((8,), (1,), dtype=x.dtype)",
    "aten": "torch.ops.aten.empty_like.default(x)",
    "custom": "torch.ops.poison.blank(x)",
}
HEAD = """
import torch
from torch import empty
library = torch.library.Library("poison", "DEF")
library.define("blank(Tensor x) -> Tensor")
library.impl("blank", lambda x: torch.empty_like(x), "CPU")
@torch.compile(backend="eager", fullgraph=True)
def compiled(x):
    return torch.empty_like(x).copy_(x) * 2
def right(x):
    for dtype in (torch.bool, torch.float8_e4m3fn, torch.uint16, torch.complex64):
        torch.empty(2, dtype=dtype)
    torch.empty(2, requires_grad=True)
    return torch.ops.aten.mul.out(x, x.new([2]), out=torch.empty_like(x))
"""


def test_an_element_that_a_torch_kernel_never_writes_is_poison(project):
    torch = pytest.importorskip("torch")
    project.preload_torch()
    names = [name for name in ALLOCATIONS if name != "custom" or hasattr(torch.overrides, "redispatch_function")]
    project.write("k.py", HEAD + "".join(f"def {name}_(x): return {ALLOCATIONS[name]}\n" for name in names))
    functions = {"right": "right", "compiled": "compiled", **{name: f"{name}_" for name in names}}
    project.doubling(
        *({"name": name, "kernel": {"torch": f"k.py:{x}", "device": "cpu"}} for name, x in functions.items()),
        types={"T": ["float32", "int8"]},
        inputs={"x": tensor(8, dtype="T", data={"fill": 0})},
        outputs={"y": tensor(8, dtype="T")},
    )
    run = project.pytest()
    assert run.statuses["right[T=float32]"] == run.statuses["right[T=int8]"] == "passed", run.text
    assert run.statuses["compiled[T=float32]"] == "passed", run.text
    for name in names:
        assert run.results[f"{name}[T=float32]"]["outputs"][0]["mismatches"] == 8, name
        assert "nan" in run.results[f"{name}[T=float32]"]["message"].lower(), name
        actual = run.results[f"{name}[T=int8]"]["outputs"][0]["actual"]
        assert actual["min"] == actual["max"] == 42, name
