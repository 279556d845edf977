import sys

import pytest

SCRIPT = """
import array, os, sys
open(sys.argv[1], "w").write(os.environ["ASCEND_RT_VISIBLE_DEVICES"])
x = array.array("f", open("input/x.bin", "rb").read())
open("output/y.bin", "wb").write(array.array("f", [2 * v for v in x]).tobytes())
"""


@pytest.mark.parametrize(("index", "card", "stage"), [(1, "5", None), (4, None, "device")])
def test_a_command_stays_within_the_cards_that_it_inherits(project, index, card, stage):
    project.write("kernel.py", SCRIPT)
    log = project.root / "card.txt"
    project.doubling({"name": "c", "kernel": {"command": [sys.executable, "kernel.py", str(log)]}})
    run = project.pytest(f"--ascend-devices={index}", env={**project.env, "ASCEND_RT_VISIBLE_DEVICES": "4,5"})
    assert run.results["c"]["stage"] == stage, run.text
    assert (log.read_text() if log.exists() else None) == card
