import gc

import pytest
from support import Project


def pytest_collection_finish():
    # By now torch is imported, and every full collection would visit all of its objects.
    gc.freeze()


@pytest.fixture
def project(tmp_path, monkeypatch, capsys):
    """An empty project in a folder with a space and Chinese in its name, which is also the working folder."""
    root = tmp_path / "我的 project"
    root.mkdir()
    monkeypatch.chdir(root)
    return Project(root, capsys)
