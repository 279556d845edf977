import shutil
import subprocess
import sys
import zipfile

import pytest
from support import ROOT

pytestmark = pytest.mark.packaging


@pytest.fixture
def checkout(tmp_path):
    """The working tree's sources, as a repository of their own."""
    folder = tmp_path / "checkout"
    for name in ("pytest_ascendop", "ops", "refs", "cases"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Snapshot"]):
        subprocess.run([*git, *words], cwd=folder, check=True)
    return folder


def built_wheel(checkout):
    subprocess.run([sys.executable, "-m", "build", checkout], check=True, capture_output=True)
    (wheel,) = checkout.glob("dist/*.whl")
    names = set(zipfile.ZipFile(wheel).namelist())
    assert {name.partition("/")[0].partition("-")[0] for name in names} == {"pytest_ascendop"}
    assert {str(x.relative_to(checkout)) for x in checkout.glob("pytest_ascendop/**/*.*")} <= names
    return str(wheel)


@pytest.mark.parametrize("source", [built_wheel, lambda checkout: f"git+{checkout.as_uri()}"], ids=["wheel", "git"])
def test_an_installed_copy_works_outside_the_checkout(project, checkout, tmp_path, source):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    python, install = tmp_path / "env/bin/python", ["install", "-q", "--no-compile", source(checkout)]
    subprocess.run([sys.executable, "-m", "pip", "--python", python, *install], check=True)
    shutil.rmtree(checkout)
    leaks = "import importlib.util as u; print([x for x in ('ops', 'refs', 'cases') if u.find_spec(x)])"
    assert project.command(python, "-c", leaks).text.strip() == "[]"
    assert project.command(python.with_name("ascendop"), "init").code == 0
    run = project.command(python.with_name("pytest"), "--ascend-cases", "--ascend-bundled=quant_matmul_reduce_sum")
    assert run.code == 0, run.text
    assert "softmax: 12 passed" in run.text, run.text
    assert "quant_matmul_reduce_sum: " in run.text, run.text
