"""Finds the files that case files name, and reads none but for its digest."""

from __future__ import annotations

import hashlib
import os
import stat
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path

from ..model import AscendError, Command, Stage

PACKAGE = Path(__file__).resolve().parent.parent
BUNDLED = PACKAGE / "_bundled" if (PACKAGE / "_bundled").is_dir() else PACKAGE.parent
"""Holds our ops/, refs/ and cases/: inside the package in a wheel, beside it in a checkout."""

_READ_BYTES = 1 << 20
_DIGEST_DIGITS = 16


@cache
def bundled_operators() -> list[str]:
    return sorted(path.stem for path in (BUNDLED / "ops").glob("[!_]*.py"))


@lru_cache(maxsize=256)
def _joined(base: Path, name: str) -> Path:
    """Every case of a file looks for the same few names, and building a Path costs more than looking."""
    return base / name


def find(name: str, bases: Sequence[Path]) -> Path | None:
    # os.path.exists, unlike Path.exists, is simply false for a name that is too long.
    return next(filter(os.path.exists, (_joined(base, name) for base in bases)), None)


def locate(name: str, bases: Sequence[Path], stage: Stage) -> Path:
    path = find(name, bases)
    if path is None:
        where = "" if os.path.isabs(name) else " beside the case file or in the project root"
        raise AscendError(f"no file {name!r}{where if len(bases) > 1 else ''}", stage)
    return path


def build_folder(program: Command, bases: Sequence[Path]) -> Path:
    """Where a build runs: its `build_dir`, or else the first place that has its sources or a Makefile."""
    if program.build_dir is not None:
        return locate(program.build_dir, bases, Stage.BUILD)
    clues = [word for word in (*program.build, "Makefile", "CMakeLists.txt") if word and not os.path.isabs(word)]
    return next((base for clue in clues for base in bases if find(clue, [base])), bases[-1])


def may_be_project_file(word: str, program: Command) -> bool:
    """False for an argument that means the command's working folder, even if the project has an old namesake."""
    own = {*program.paths.values(), *(Path(name).name for name in program.copy)}
    path = os.path.normpath(word)
    is_own = path in map(os.path.normpath, own) or path.split(os.sep)[0] in (".", "input", "output")
    return not (is_own or word.startswith("-"))


@lru_cache(maxsize=256)
def _digest(path: Path, modified: int, size: int) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as stream:
        while block := stream.read(_READ_BYTES):
            digest.update(block)
    return digest.hexdigest()[:_DIGEST_DIGITS]


def file_digest(path: Path) -> str | None:
    try:
        status = path.stat()
        return _digest(path, status.st_mtime_ns, status.st_size) if stat.S_ISREG(status.st_mode) else None
    except OSError:
        return None


def split_spec(spec: str, stage: Stage) -> tuple[str, str]:
    source, _, name = spec.rpartition(":")
    if not source or not name:
        raise AscendError(f"found {spec!r}; expected 'path.py:function' or 'module:function'", stage)
    return source, name
