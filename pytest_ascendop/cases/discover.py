"""Which JSON files are case files, and where the project's root is."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from ..model import AscendError
from ..text.files import decode

ROOT_MARKERS = ("pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg", "setup.py")
_NOT_SEARCHED = {"build", "dist", "node_modules", "reports", "venv", "site-packages"}
_PEEK_BYTES = 1 << 16
"""How much of a JSON file is read to see whether it holds cases."""


def project_root(start: Path) -> Path:
    """Pytest's rootdir, near enough, for commands that run without pytest."""
    start = start.absolute()
    here = Path.cwd()
    folders = (start, *start.parents)
    marked = next((x for x in folders if any((x / marker).is_file() for marker in ROOT_MARKERS)), None)
    if marked:
        return marked
    if here in folders:
        return here
    return next((folder.parent for folder in folders if folder.name == "cases"), start.parent)


def _mentions_cases(path: Path) -> bool:
    try:
        with path.open("rb") as stream:
            head = decode(stream.read(_PEEK_BYTES), lenient=True)
    except OSError:
        return False
    return '"op"' in head and '"cases"' in head and '"results"' not in head


def is_in_case_folder(path: Path, named: Path, case_folders: Sequence[Path], root: Path) -> bool:
    return any(folder in path.parents for folder in case_folders) or not root.is_relative_to(named)


def is_case_file(path: Path, named: Path, case_folders: Sequence[Path], root: Path) -> bool:
    """Whether to load `path`, found under the folder `named`.

    In a folder of cases every JSON file counts, so that a broken one is reported. Where the user named the
    whole project, only those in its case folders and those that look the part do.
    """
    if path.suffix.lower() != ".json" or path.name == "report.json" or path.name.endswith(".schema.json"):
        return False
    parts = path.relative_to(named).parts
    if any(part.startswith(".") for part in parts):
        return False
    if is_in_case_folder(path, named, case_folders, root):
        return True
    return not _NOT_SEARCHED & set(parts) and _mentions_cases(path)


def case_files(paths: Sequence[Path], root: Path) -> Iterator[Path]:
    for named in (path.absolute() for path in paths):
        if not named.exists():
            raise AscendError(f"{named.name}: no such file or folder. 'ascendop init' starts a project")
        if named.is_dir():
            found = sorted(path for path in named.rglob("*") if path.is_file())
            yield from (path for path in found if is_case_file(path, named, [root / "cases"], root))
        else:
            yield named
