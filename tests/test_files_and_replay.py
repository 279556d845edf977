import shutil

import numpy as np
import pytest
from support import BF16, MATMUL, SHARED, matmul_file, operands, quant_inputs, recording

from pytest_ascendop import emulate, to_format


def test_check_on_the_recording(project):
    a, _, y = recording()
    folder = SHARED / "recording"
    b = f"--input=b={folder}/B.bin:float16:1234x1131"
    whole = project.ascendop(
        "check",
        "matmul_bias",
        f"--input=a={folder}/A.bin:float16:1024x1234",
        b,
        f"--output={folder}/our_res.bin:float16",
    )
    a[:512].tofile("a.bin")
    y[:512].tofile("y.bin")
    healthy = project.ascendop("check", "matmul_bias", "--input=a=a.bin:float16:512x1234", b, "--output=y.bin:float16")
    assert whole.code == 1
    assert healthy.code == 0


def test_check_reads_formats_attributes_and_saves_a_case(project):
    inputs, exact = operands(5, 40, 7)
    inputs["a"].T.tofile("a:1.bin")
    to_format(inputs["b"], "NZ").tofile("b.bin")
    to_format(np.where(exact < 0, exact / 4, exact).astype(np.float32), "ND_ALIGN").tofile("y.bin")
    line = [
        "check",
        "matmul_leaky_relu",
        "--input=a=a:1.bin:half:5x40:T",
        "--input=b=b.bin:fp16:40x7:NZ",
        "--output=y.bin:float:ND_ALIGN",
    ]
    assert project.ascendop(*line, "--json").json["findings"][0]["kind"] == "activation"
    assert project.ascendop(*line, "--attr=alpha=0.25", "--save-case=cases/saved.json").code == 0
    assert project.pytest().statuses == {"saved": "passed"}
    assert "exists" in project.ascendop(*line, "--save-case=cases/saved.json").text


def test_check_takes_shapes_and_dtypes_from_files_that_have_them(project):
    inputs = quant_inputs(3, 4, 5, 6)
    np.savez("all.npz", **inputs, y=emulate("quant_matmul_reduce_sum", inputs))
    checked = project.ascendop(
        "check", "quant_matmul_reduce_sum", *(f"--input={x}=all.npz" for x in inputs), "--output=all.npz"
    )
    assert checked.code == 0
    assert "y (bfloat16 4x6) passes" in checked.text


@pytest.mark.parametrize(
    ("argument", "problem"),
    [
        ("x=x.bin:float32:8", "has 16 bytes; expected 32"),
        ("x=x.bin:float16", "needs its logical shape"),
        ("x=x.bin:flot16:8", "did you mean 'float16'"),
        ("x=x.bin:float16:8x", "expected up to 16 sizes"),
        ("x=absent.bin:float16:8", "no file 'absent.bin'"),
        ("x.bin:float16:8", "name the input"),
        ("q=x.bin:float16:8", "takes 'q'"),
    ],
)
def test_a_bad_tensor_argument_exits_two(project, argument, problem):
    project.write("x.bin", bytes(16))
    checked = project.ascendop("check", "add", "--input", argument, "--input=y=x.bin:half:8", "--output=x.bin:half")
    assert checked.code == 2, checked.text
    assert problem in checked.text, checked.text


def test_compare(project):
    golden = np.arange(600, dtype=np.float32).astype(BF16).reshape(20, 30)
    golden.tofile("golden.bin")
    np.save("golden.npy", golden.astype(np.float32))
    np.where(np.arange(20)[:, None] < 16, golden, np.zeros(1, BF16)).astype(BF16).tofile("bad.bin")
    same = project.ascendop("compare", "golden.bin", "golden.npy", "--dtype", "bf16")
    assert same.code == 0
    assert "no inputs to measure" in same.text
    flat, shaped = (
        project.ascendop("compare", "bad.bin", "golden.bin", "--dtype=bf16", "--json", *x)
        for x in ([], ["--shape=20x30"])
    )
    assert flat.code == 1
    assert flat.json["findings"][0]["box"] == [[480, 600]]
    assert shaped.json["findings"][0]["box"] == [[16, 20], [0, 30]]
    project.write("empty.bin", b"")
    assert project.ascendop("compare", "empty.bin", "empty.bin", "--dtype=bf16").code == 2
    assert project.ascendop("compare", "empty.bin", "golden.bin", "--dtype=bf16").code == 2


def test_gen_writes_inputs_and_judges_what_comes_back(project):
    kernel = {"command": ["./only-on-the-npu"], "paths": {"a": "input/x1_gm.bin", "y": "output/output.bin"}}
    project.write("cases/m.json", matmul_file({"name": "g", "kernel": kernel}))
    assert project.ascendop("gen", "cases/m.json", "-o", "trip").code == 0
    a, b = (np.fromfile(f"trip/input/{name}.bin", np.float16).astype(np.float64) for name in ("x1_gm", "b"))
    product = (a.reshape(8, 24) @ b.reshape(24, 8)).astype(np.float32)
    assert (np.fromfile("trip/output/golden.bin", np.float32) == product.ravel()).all()
    assert project.pytest("trip").statuses == {"g": "error"}
    product.tofile("trip/output/output.bin")
    assert project.pytest("trip").statuses == {"g": "passed"}
    assert project.ascendop("gen", "cases/m.json", "-o", "trip").code == 2


def test_each_expansion_keeps_its_id_when_it_travels(project):
    project.write("tiling.bin", "t")
    project.doubling({"name": "d", "dims": {"N": [3, 4]}, "kernel": {"command": ["./demo"], "copy": ["tiling.bin"]}})
    assert project.ascendop("gen", "cases").code == 0
    for golden in project.root.glob("generated/*/output/golden.bin"):
        shutil.copy(golden, golden.with_name("y.bin"))
    assert len(list(project.root.glob("generated/*/tiling.bin"))) == 2
    assert project.pytest("generated").statuses == {"d[N=3]": "passed", "d[N=4]": "passed"}


def test_a_failure_replays_elsewhere_without_the_kernel(project, tmp_path):
    project.write("k.py", "def f(x):\n    return 3 * x\n")
    project.doubling({"name": "../bad", "kernel": "k.py:f"})
    original = project.pytest().results["../bad"]
    (folder,) = project.root.glob("reports/latest/failures/*")
    in_place = project.pytest(folder / "case.json")
    assert in_place.statuses == {"../bad": "failed"}
    elsewhere = shutil.move(folder, tmp_path / "elsewhere")
    shutil.rmtree(project.root / "refs")
    replayed = project.pytest("case.json", cwd=elsewhere, report="replayed").results["../bad"]
    assert replayed["inputs"] == original["inputs"]
    assert replayed["outputs"] == original["outputs"]
    assert [finding["file"] for finding in original["findings"]] == ["refs/double.py"]
    assert replayed["findings"] == [{**finding, "file": "reference.py"} for finding in original["findings"]]


def test_failure_folders_are_bounded_optional_and_cleared(project):
    project.write("k.py", MATMUL.replace("return", "return 2 *"))
    project.write("cases/m.json", matmul_file({"name": "m", "kernel": "k.py:matmul_bias"}))

    def kept(*arguments):
        project.pytest(*arguments)
        return sorted(path.name for path in project.root.glob("reports/latest/failures/**/*.*"))

    assert kept("--ascend-keep=off") == []
    assert kept() == ["a.bin", "b.bin", "case.json", "y.bin"]
    assert kept("-k", "another") == ["a.bin", "b.bin", "case.json", "y.bin"]
    assert kept("--ascend-keep=300") == ["case.json", "y.bin"]
    assert project.pytest(*project.root.glob("reports/latest/failures/*/case.json"), report="out").statuses == {
        "m": "failed"
    }
    assert kept("--ascend-kernel=matmul_bias=emulator") == []
