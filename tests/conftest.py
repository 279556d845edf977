import pytest
from support import Project


@pytest.fixture
def project(tmp_path, monkeypatch, capsys):
    """An empty project in a folder with a space and Chinese in its name, which is also the working folder."""
    root = tmp_path / "我的 project"
    root.mkdir()
    monkeypatch.chdir(root)
    return Project(root, capsys)
