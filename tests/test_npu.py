import json

import pytest
from support import ROOT, tensor

KERNELS = """
import torch, torch_npu
def plain(x): return x + x
def wants_nz(x):
    assert torch_npu.get_npu_format(x) == 29
    return x + x
def wants_defaults(x, launch):
    assert torch_npu.options["ALLOW_INTERNAL_FORMAT"] == b"disable" and launch.soc == "Ascend310P3"
    return x + x
def saturating(x): return (x + x).clamp(max=65504)
def switching(x):
    torch.npu.matmul.allow_hf32, torch.npu.conv.allow_hf32 = True, False
    return x + x
"""


def case(name, function, dtype="float32", soc=None, **x):
    tensors = {"inputs": {"x": tensor(3, 20, dtype=dtype, **x)}, "outputs": {"y": tensor(3, 20, dtype=dtype)}}
    return {"name": name, "kernel": {"torch": f"k.py:{function}"}, "soc": soc, **tensors}


@pytest.mark.parametrize("options", [[], ["--ascend-isolate"]])
def test_formats_chip_and_hf32_come_from_torch_npu(project, options):
    project.preload_torch()
    project.write("k.py", KERNELS)
    project.write("fake/torch_npu.py", (ROOT / "tests/doubles/torch_npu.py").read_text())
    huge = {"dtype": "float16", "data": {"fill": 60000}}
    project.doubling(
        case("nz", "wants_nz", format="NZ"),
        case("declined", "plain", "float64", format="NZ"),
        case("after_nz", "wants_defaults"),
        case("saturates", "saturating", **huge),
        case("overflows", "plain", **huge),
        case("named", "plain", soc="Ascend910B3", **huge),
        case("switched", "switching"),
    )
    project.env["DOUBLE_CHIP"] = "Ascend310P3"
    run = project.pytest(*options, "-o", "pythonpath=fake")
    results = run.results
    others = {name: status for name, status in run.statuses.items() if status != "passed"}
    assert others == {"declined": "error", "overflows": "failed"}, run.text
    assert results["declined"]["stage"] == "device"
    assert "gave format 2" in results["declined"]["message"]
    assert results["saturates"]["soc"] == "Ascend310P3"
    assert results["named"]["soc"] == "Ascend910B3"
    assert results["named"]["kernel"]["chip"] == "Ascend310P3"
    assert results["nz"]["kernel"]["hf32"] == {"matmul": False, "convolution": True}
    assert results["switched"]["kernel"]["hf32"] == {"matmul": True, "convolution": False}
    (replay,) = run.folder.glob("failures/**/*overflows*/case.json")
    assert json.loads(replay.read_text())["cases"][0]["soc"] == "Ascend310P3"
