import numpy as np
import pytest

from pytest_ascendop import AscendError, emulate, verify

IEEE = ("Ascend950", "Ascend950PR_9599", "ascend950pr_957b", "950DT", "Ascend910_9599", "910_9363")
SATURATING = ("310P2", "Ascend310P7", "910ProB", "Ascend910PremiumA", "Ascend950:saturate")
PAIR = {"x": np.float16([60000]), "y": np.float16([60000])}


@pytest.mark.parametrize("soc", [*IEEE, *SATURATING])
def test_a_chip_without_a_model_is_judged_but_not_emulated(soc):
    assert verify("add", PAIR, np.float16([np.inf]), soc=soc).passed == (soc in IEEE)
    assert verify("add", PAIR, np.float16([65504]), soc=soc).passed == (soc in SATURATING)
    with pytest.raises(AscendError, match="no model of this chip"):
        emulate("add", PAIR, soc=soc)


def test_a_missing_model_is_no_refusal_by_the_operator(project):
    project.write("k.py", "def f(x):\n    return x + x\n")
    project.doubling({"name": "real", "kernel": "k.py:f"}, soc="Ascend950PR_9599")
    one = {"shape": [1], "dtype": "float16"}
    case = {"name": "emulated", "kernel": "emulator", "soc": "Ascend950", "expect": {"error": ""}}
    tensors = {"inputs": {"x": one, "y": one}, "outputs": {"z": one}}
    project.write("cases/add.json", {"version": 1, "op": "add", "cases": [{**case, **tensors}]})
    assert project.pytest().statuses == {"real": "passed", "emulated": "error"}
