"""A command's build step: run once for each set of sizes and types, and never under another's feet."""

from __future__ import annotations

import fcntl
import hashlib
import os
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from ..model import AscendError, Case, Command
from .placeholders import names_in, values_of

_THIS_PROCESS = uuid.uuid4().hex
_DIGEST_LETTERS = 16
"""Chosen: short enough for a file's name, and long enough that two builds do not share one."""
_outcomes: dict[str, AscendError | None] = {}
"""By the key of each build that has run. None means that it succeeded."""


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:_DIGEST_LETTERS]


def build_key(case: Case, program: Command) -> str:
    """Equal for cases that one build serves."""
    settings = Command(build=program.build, build_dir=program.build_dir, env=program.env)
    used = {name: value for name, value in values_of(case).items() if name in names_in(settings)}
    variables = sorted({**case.dims, **case.types}.items())
    tensors = [(spec.name, spec.shape, spec.dtype) for spec in (*case.inputs.values(), *case.outputs.values())]
    parts = (case.bases, settings, sorted(used.items()), variables or tensors)
    return _digest(ascii(parts).encode())


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="ascendop-build-")


def private_folder(key: str) -> Path:
    """What `{build}` stands for."""
    folder = Path(_scratch().name) / key
    folder.mkdir(exist_ok=True)
    return folder


def _build(key: str, run: Callable[[], object]) -> None:
    try:
        run()
    except AscendError as error:
        _outcomes[key] = error
        raise
    _outcomes[key] = None


def _lock_file(folder: Path) -> Path:
    name = _digest(os.fsencode(folder.resolve()))
    return Path(tempfile.gettempdir()) / f"ascendop-{os.getuid()}-{name}.lock"


@contextmanager
def built(key: str, folder: Path | None, run: Callable[[], object]) -> Iterator[None]:
    """Holds the build for `key` in place. A `folder` means that all builds overwrite the same files there."""
    if (failure := _outcomes.get(key)) is not None:
        raise failure
    if folder is None:
        if key not in _outcomes:
            _build(key, run)
        yield
        return
    with _lock_file(folder).open("a+") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        lock.seek(0)
        # The stamp names this run, so that yesterday's binary is always rebuilt.
        stamp = f"{os.environ.get('PYTEST_XDIST_TESTRUNUID', _THIS_PROCESS)} {key}"
        if lock.read() != stamp:
            lock.truncate(0)
            _build(key, run)
            print(stamp, end="", file=lock, flush=True)
        yield
