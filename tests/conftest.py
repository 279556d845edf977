import gc
import sys

import pytest
from support import Project


def pytest_collection_finish():
    # Every full collection would visit all of torch's objects. Only then, since freezing makes an old Hypothesis warn.
    if "torch" in sys.modules:
        gc.freeze()


@pytest.fixture
def project(tmp_path, monkeypatch, capsys):
    """An empty project in a folder with a space and Chinese in its name, which is also the working folder."""
    root = tmp_path / "我的 project"
    root.mkdir()
    monkeypatch.chdir(root)
    return Project(root, capsys)
