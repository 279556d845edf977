"""Loads the functions that case files name."""

from __future__ import annotations

import hashlib
import importlib
import inspect
import io
import linecache
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any

from ..model import AscendError, Stage
from ..text.files import decode_python
from ..text.wording import suggestion
from .locating import BUNDLED, PACKAGE, file_digest, locate, split_spec

Function = Callable[..., Any]

_SHOWN_FRAMES = 6


def _user_traceback(error: BaseException) -> str:
    frames = [
        f'  File "{Path(frame.filename).name}", line {frame.lineno}, in {frame.name}\n    {frame.line}\n'
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith((str(PACKAGE), "<frozen"))
    ]
    return "".join(frames[-_SHOWN_FRAMES:]).rstrip()


def without_traceback(message: str) -> str:
    """The error's own words, less the source lines that `user_code` quotes."""
    return re.sub(r'\n  File ".*\n    .*', "", message)


@contextmanager
def user_code(what: str, stage: Stage) -> Iterator[None]:
    """Turns whatever the user's code raises into an error of `stage`, with their frames alone."""
    try:
        yield
    except (AscendError, KeyboardInterrupt):
        raise
    except BaseException as error:  # Also an exit, and pytest's skip: a kernel that did not run is an error.
        summary = f"{what} raised {type(error).__name__}: {error}"
        raise AscendError(f"{summary}\n{_user_traceback(error)}".rstrip(), stage) from error


def _read_source(path: Path) -> str:
    """Also gives the lines to linecache, which findings and tracebacks quote, and which cannot guess an encoding."""
    status = path.stat()
    try:
        source = decode_python(path.read_bytes())
    except AscendError as error:
        raise UnicodeError(str(error)) from None  # For `user_code`, which adds the file's name and the stage.
    lines = io.StringIO(source.removesuffix("\n") + "\n").readlines()
    linecache.cache[str(path)] = (status.st_size, status.st_mtime, lines, str(path))
    return source


@lru_cache(maxsize=256)
def _load_file(path: Path, digest: str | None) -> ModuleType:
    # A private package for each folder: relative imports work, and no project's `ops` hides another's.
    package = "_ascendop_" + hashlib.sha256(os.fsencode(path.parent)).hexdigest()[:12]
    if package not in sys.modules:
        sys.modules[package] = ModuleType(package)
        sys.modules[package].__path__ = [str(path.parent)]
    module = ModuleType(f"{package}.{path.stem}")
    module.__file__ = str(path)
    module.__package__ = package
    sys.modules[module.__name__] = module
    # Compiled afresh: cached bytecode misses an edit that keeps the size and falls in the same second.
    exec(compile(_read_source(path), path, "exec", dont_inherit=True), vars(module))
    return module


_helper_folders: list[str] = []


def _make_importable(folders: Sequence[str]) -> None:
    """Lets a kernel import its neighbours by plain name, and never another kernel's namesakes."""
    wanted = list(dict.fromkeys(folders))
    ours = [*wanted, *(folder for folder in _helper_folders if folder not in wanted)]
    if ours == _helper_folders:
        return
    sys.path[:] = [entry for entry in sys.path if entry not in _helper_folders] + ours
    _helper_folders[:] = ours
    for name in _module_names(folders[0]) & sys.modules.keys():
        home = Path(getattr(sys.modules[name], "__file__", None) or "")
        if str(home.parent.parent if home.stem == "__init__" else home.parent) in ours[1:]:
            for loaded in [key for key in sys.modules if key.partition(".")[0] == name]:
                del sys.modules[loaded]


@cache
def _module_names(folder: str) -> frozenset[str]:
    paths = Path(folder).iterdir()
    return frozenset(path.stem for path in paths if path.suffix == ".py" or (path / "__init__.py").exists())


def load_function(spec: str, bases: Sequence[Path], stage: Stage) -> Function:
    """The function named by 'path.py:function' or 'module:function'."""
    source, name = split_spec(spec, stage)
    with user_code(f"importing {os.path.basename(source)}", stage):
        if source.endswith(".py"):
            path = locate(source, bases, stage).absolute()
            folder = os.path.dirname(path)
            if os.path.dirname(folder) != str(BUNDLED):
                _make_importable([folder, str(bases[-1].absolute())])
            module = _load_file(path, file_digest(path))
        else:
            _make_importable([str(base.absolute()) for base in bases])
            module = importlib.import_module(source)
    function = getattr(module, name, None)
    if not callable(function):
        known = [key for key, value in vars(module).items() if inspect.isfunction(value)]
        raise AscendError(f"{Path(source).name} has no function {name!r}; {suggestion(name, known)}", stage)
    return function  # type: ignore[no-any-return]
