import csv
import io
import json

import pytest
from support import FIXTURES, SHARED, needs, tensor

FOREIGN = FIXTURES / "foreign"


def imported(project, source, *options):
    finished = project.ascendop("import", source, "-o", "cases/out.json", "--json", "--force", *options)
    assert finished.code == 0, finished.text
    document = json.loads((project.root / "cases/out.json").read_bytes())
    return finished.json, {case["name"]: case for case in document["cases"]}


def test_msopst(project):
    listing, cases = imported(project, FOREIGN / "msopst.json")
    assert cases["加法_001_002"] == {
        "name": "加法_001_002",
        "inputs": {"x": tensor(4, 9, data={"uniform": [-3, 3]}), "y": tensor(4, 9, data={"normal": [1, 2.0001]})},
        "outputs": {"z": tensor(4, 9)},
        "rule": {"name": "msopst", "threshold": 0.001, "ratio": 0.02},
    }
    assert list(listing["not_carried_over"]) == ['calc_expect_func_file = "golden.py:add": no such file']
    assert "[1, 2] combinations" in listing["refused"]["uneven"]
    statuses = project.pytest("--ascend-kernel=add=emulator").statuses
    assert statuses == {"加法_001_001": "passed", "加法_001_002": "passed", "uneven": "skipped"}


def test_ttk(project):
    listing, cases = imported(project, FOREIGN / "ttk.csv", "--compare=close")
    assert cases["turned"]["dims"] == {"M": 8, "K": 40, "N": 24}
    assert cases["turned"]["inputs"]["a"] == tensor(
        "M", "K", dtype="float16", transposed=True, data={"uniform": [-1, 1], "sprinkle": ["inf", -1, 1]}
    )
    assert cases["turned"]["rule"] == {"name": "error_ratio", "rtol": 0.002, "atol": 0.0001, "error_tol": 0.001}
    assert cases["fractal"]["inputs"]["b"]["format"] == "NZ"
    assert cases["fractal"]["dims"]["N"] == 40
    assert cases["off"]["attrs"] == {"hf32": True}
    assert cases["off"]["inputs"]["a"]["data"] == {"fill": 2}
    assert set(listing["not_carried_over"]) == {"column priority", "attribute #enable_pad = 1"}
    assert listing["refused"] == {"contradictory": "b is 5x4, so K is 5, but the others give 3"}
    statuses = project.pytest("--ascend-kernel=matmul_bias=emulator").statuses
    assert statuses == {"turned": "passed", "fractal": "passed", "off": "skipped", "contradictory": "skipped"}


def test_cann_bench(project):
    listing, cases = imported(project, FOREIGN / "cann_bench.csv")
    assert cases["case_1"]["dims"] == {"B": 2, "M": 5, "K": 20, "N": 40}
    assert cases["case_1"]["note"] == "双填充"
    assert "stored as 2x1x2x16x32, but 2x20x40 in NZ is 2x2x2x16x32" in listing["refused"]["case_2"]


def test_full_width_text_is_read_and_a_tolerance_must_be_finite(project):
    text = (FOREIGN / "ttk.csv").read_text(encoding="utf-8")
    typed = project.write("typed.csv", text.replace("(40, 8)", "（４０，8）").replace(",float16,", ",ｆｌｏａｔ16,"))
    assert imported(project, typed) == imported(project, FOREIGN / "ttk.csv")
    listing, _ = imported(project, project.write("nan.csv", text.replace(",0.0001,", ",NaN,")), "--compare=close")
    assert "expected a finite number" in listing["refused"]["turned"]


def test_another_name_for_the_operator(project):
    _, cases = imported(project, FOREIGN / "msopst.json", "--op", "my_add")
    assert list(cases["加法_001_001"]["inputs"]) == ["x1", "x2"]


@pytest.mark.parametrize("name", ["ttk.csv", "cann_bench.csv"])
@pytest.mark.parametrize(("delimiter", "encoding"), [(";", "gb18030"), ("\t", "utf-16"), (",", "utf-8-sig")])
def test_a_table_as_a_spreadsheet_saves_it(project, name, delimiter, encoding):
    header, *rows = csv.reader(io.StringIO((FOREIGN / name).read_text(encoding="utf-8")))
    stream = io.StringIO()
    untidy = [["测试用例"], [], [f" {cell.upper()} " for cell in header], *rows[:1], [""] * len(header), *rows[1:], []]
    csv.writer(stream, delimiter=delimiter).writerows(untidy)
    assert imported(project, project.write("用例 表.csv", stream.getvalue().encode(encoding))) == imported(
        project, FOREIGN / name
    )


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("a,b\n1,2\n", "expected msopst JSON"),
        (b"PK\x03\x04", "save the sheet as CSV"),
        ("testcase_name,op_name\nx,y\n", "x: line 2"),
    ],
)
def test_what_cannot_be_imported_is_refused_and_writes_nothing(project, content, problem):
    finished = project.ascendop("import", project.write("in.csv", content), "-o", "out.json")
    assert finished.code == 2
    assert problem in finished.text
    assert not (project.root / "out.json").exists()


@pytest.mark.parametrize(
    ("name", "count", "refused", "runnable"),
    [
        ("msopst/AddAscendC_case.json", 1, 0, ""),
        ("msopst/MatmulLeakyreluCustom_case.json", 1, 0, ""),
        ("msopst/test_add_abnormal_case.json", 1, 0, ""),
        ("cann-bench/quant_matmul_reduce_sum.csv", 20, 0, ""),
        ("ttk/ttk_kernel_mat_mul_v3_basic_st.csv", 18, 2, "whitebox or streamk_noTrans_highApi_float16"),
        ("ttk/ttk_kernel_leaky_relu_st.csv", 5, 0, None),
    ],
)
def test_real_case_lists(project, name, count, refused, runnable):
    listing, _ = imported(project, needs(SHARED / "peer-cases") / name)
    assert listing["imported"] == count
    assert len(listing["refused"]) == refused
    if runnable is not None:
        assert project.pytest(f"--ascend-kernel={listing['op']}=emulator", "-k", runnable).code == 0
