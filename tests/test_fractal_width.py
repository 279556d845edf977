import json

import numpy as np
import pytest
from support import matmul_file, tensor

from pytest_ascendop import AscendError, from_format, to_format

MATRIX = np.arange(32 * 48, dtype=np.float32).reshape(32, 48)
SIXTEEN_WIDE = MATRIX.reshape(2, 16, 3, 16).transpose(2, 0, 1, 3)


def test_float32_fractals_can_be_sixteen_wide():
    assert np.array_equal(to_format(MATRIX, "NZ", c0=16), SIXTEEN_WIDE)
    assert np.array_equal(from_format(SIXTEEN_WIDE.ravel(), "NZ", (32, 48), c0=16), MATRIX)
    with pytest.raises(AscendError, match="expected 8 or 16 for float32"):
        to_format(MATRIX, "NZ", c0=0)
    with pytest.raises(AscendError, match="only NZ has a c0"):
        to_format(MATRIX, "ND", c0=16)


def test_a_case_reads_and_writes_sixteen_wide_files(project):
    project.write("x.bin", SIXTEEN_WIDE.tobytes())
    project.write("y.bin", (2 * MATRIX).tobytes())
    x = tensor(32, 48, format="NZ", data={"file": "x.bin"})
    widths = {"wide": 16, "narrow": 8, "odd": 5}
    cases = ({"name": name, "inputs": {"x": {"c0": c0}}} for name, c0 in widths.items())
    project.doubling(*cases, inputs={"x": x}, outputs={"y": tensor(32, 48)}, kernel={"files": {"y": "y.bin"}})
    inputs = {"a": tensor("M", "K", format="NZ", c0=16), "b": tensor("K", "N", format="NZ", c0=16)}
    project.write("cases/m.json", matmul_file({"name": "emulated"}, inputs=inputs, kernel="emulator"))
    run = project.pytest()
    assert run.statuses == {"wide": "passed", "narrow": "failed", "odd": "error", "emulated": "passed"}, run.text
    assert "inputs.x.c0" in run.results["odd"]["message"]
    assert project.ascendop("gen", "cases/m.json", "-o", "trip").code == 0
    assert json.loads((project.root / "trip/case.json").read_text())["cases"][0]["inputs"]["a"]["c0"] == 16


def test_msopst_inputs_keep_their_width(project):
    plain = {"format": "ND", "type": "float", "shape": [32, 48]}
    x = {**plain, "format": "FRACTAL_NZ", "shape": [3, 2, 16, 16], "ori_format": "ND", "ori_shape": [32, 48]}
    entry = {
        "case_name": "c",
        "op": "Twice",
        "input_desc": [{"name": "x", **x}],
        "output_desc": [{"name": "y", **plain}],
    }
    project.write("st.json", [entry])
    done = project.ascendop("import", "st.json", "-o", "out.json")
    assert done.code == 0, done.text
    assert '"c0": 16' in (project.root / "out.json").read_text()
