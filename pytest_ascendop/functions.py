"""Finds the functions that case files name, and calls them by keyword."""

from __future__ import annotations

import hashlib
import importlib
import inspect
import os
import sys
import traceback
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any

from .model import AscendError
from .text.wording import suggestion

Function = Callable[..., Any]

_PACKAGE = Path(__file__).resolve().parent
BUNDLED = _PACKAGE / "_bundled" if (_PACKAGE / "_bundled").is_dir() else _PACKAGE.parent
"""Holds our ops/, refs/ and cases/: inside the package in a wheel, beside it in a checkout."""


@cache
def bundled_operators() -> list[str]:
    return sorted(path.stem for path in (BUNDLED / "ops").glob("[!_]*.py"))


def find(name: str, bases: Sequence[Path]) -> Path | None:
    # os.path.exists, unlike Path.exists, is simply false for a name that is too long.
    return next((base / name for base in bases if os.path.exists(base / name)), None)


def locate(name: str, bases: Sequence[Path], stage: str) -> Path:
    path = find(name, bases)
    if path is None:
        where = "" if os.path.isabs(name) else " beside the case file or in the project root"
        raise AscendError(f"no file {name!r}{where if len(bases) > 1 else ''}", stage)
    return path


def may_be_project_file(word: str, command: Mapping[str, Any]) -> bool:
    """False for an argument that means the command's working folder, even if the project has an old namesake."""
    own = {*command.get("paths", {}).values(), *(Path(name).name for name in command.get("copy", ()))}
    path = os.path.normpath(word)
    is_own = path in map(os.path.normpath, own) or path.split(os.sep)[0] in (".", "input", "output")
    return not (is_own or word.startswith("-"))


@lru_cache(maxsize=256)
def _digest(path: Path, modified: int, size: int) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as stream:
        while block := stream.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()[:16]


def file_digest(path: Path) -> str | None:
    try:
        status = path.stat()
        return _digest(path, status.st_mtime_ns, status.st_size) if path.is_file() else None
    except OSError:
        return None


def _user_traceback(error: BaseException) -> str:
    frames = [
        f'  File "{Path(frame.filename).name}", line {frame.lineno}, in {frame.name}\n    {frame.line}\n'
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith((str(_PACKAGE), "<frozen"))
    ]
    return "".join(frames[-6:]).rstrip()


@contextmanager
def user_code(what: str, stage: str) -> Iterator[None]:
    """Turns whatever the user's code raises into an error of `stage`, with their frames alone."""
    try:
        yield
    except AscendError:
        raise
    except (Exception, SystemExit) as error:
        summary = f"{what} raised {type(error).__name__}: {error}"
        raise AscendError(f"{summary}\n{_user_traceback(error)}".rstrip(), stage) from error


@lru_cache(maxsize=256)
def _load_file(path: Path, digest: str | None) -> ModuleType:
    # A private package for each folder: relative imports work, and no project's `ops` hides another's.
    package = "_ascendop_" + hashlib.sha256(os.fsencode(path.parent)).hexdigest()[:12]
    if package not in sys.modules:
        sys.modules[package] = ModuleType(package)
        sys.modules[package].__path__ = [str(path.parent)]
    module = ModuleType(f"{package}.{path.stem}")
    module.__file__, module.__package__ = str(path), package
    sys.modules[module.__name__] = module
    # Compiled afresh: cached bytecode misses an edit that keeps the size and falls in the same second.
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module


def _make_importable(folders: Sequence[Path]) -> None:
    sys.path.extend(str(folder) for folder in folders if str(folder) not in sys.path)


def split_spec(spec: str, stage: str) -> tuple[str, str]:
    source, _, name = spec.rpartition(":")
    if not source or not name:
        raise AscendError(f"found {spec!r}; expected 'path.py:function' or 'module:function'", stage)
    return source, name


def load_function(spec: str, bases: Sequence[Path], stage: str) -> Function:
    """The function named by 'path.py:function' or 'module:function'."""
    source, name = split_spec(spec, stage)
    with user_code(f"importing {Path(source).name}", stage):
        if source.endswith(".py"):
            path = locate(source, bases, stage).absolute()
            if path.parent.parent != BUNDLED:
                _make_importable([bases[-1].absolute(), path.parent])
            module = _load_file(path, file_digest(path))
        else:
            _make_importable([base.absolute() for base in bases])
            module = importlib.import_module(source)
    function = getattr(module, name, None)
    if not callable(function):
        known = [key for key, value in vars(module).items() if inspect.isfunction(value)]
        raise AscendError(f"{Path(source).name} has no function {name!r}; {suggestion(name, known)}", stage)
    return function  # type: ignore[no-any-return]


@lru_cache(maxsize=256)
def _parameters(function: Function) -> Mapping[str, inspect.Parameter] | None:
    try:
        return inspect.signature(function).parameters
    except ValueError:
        return None


def accepted_names(function: Function) -> frozenset[str] | None:
    """The keywords that `function` takes, or None if it takes any."""
    parameters = _parameters(function)
    if parameters is None or any(p.kind in (p.VAR_KEYWORD, p.VAR_POSITIONAL) for p in parameters.values()):
        return None
    return frozenset(parameters)


def defaults_of(function: Function) -> dict[str, Any]:
    return {
        name: None if parameter.default is parameter.empty else parameter.default
        for name, parameter in (_parameters(function) or {}).items()
        if parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
    }


def refuse_unused(given: Collection[str], *accepted: Collection[str] | None) -> None:
    """An input or attribute that nothing takes is a typo, and would test less than its author thinks."""
    if any(names is None for names in accepted):
        return
    known = sorted({name for names in accepted for name in names or ()} - {"launch"})
    for name in given:
        if name not in known:
            raise AscendError(f"neither the kernel nor the reference takes {name!r}; {suggestion(name, known)}")


def call(function: Function, inputs: Mapping[str, Any], attrs: Mapping[str, Any], launch: Any = None) -> Any:
    """Calls with what the signature names. A parameter that nothing supplies gets its default, or None."""
    parameters = _parameters(function)
    kinds = {parameter.kind for parameter in (parameters or {}).values()}
    if parameters is None or inspect.Parameter.VAR_POSITIONAL in kinds:
        # Built-ins and modules, such as torch.matmul, do not name their tensors.
        return function(*inputs.values(), **attrs)
    given = {**inputs, **attrs}
    arguments = {name: given.get(name, default) for name, default in defaults_of(function).items()}
    if inspect.Parameter.VAR_KEYWORD in kinds:
        arguments.update(given)
    if launch is not None and "launch" in parameters:
        arguments["launch"] = launch
    leading = [arguments.pop(name) for name, p in parameters.items() if p.kind is p.POSITIONAL_ONLY]
    return function(*leading, **arguments)


def name_outputs(returned: Any, names: Sequence[str], what: str, stage: str) -> dict[str, Any]:
    """An array, a dict or a tuple, as a dict by output name."""
    if isinstance(returned, Mapping):
        missing = [name for name in names if name not in returned]
        if missing:
            raise AscendError(f"{what} returned {list(returned)}, without output {missing[0]!r}", stage)
        values = [returned[name] for name in names]
    else:
        is_list_of_arrays = isinstance(returned, list) and all(getattr(x, "ndim", 0) for x in returned)
        values = list(returned) if isinstance(returned, tuple) or is_list_of_arrays else [returned]
    if len(values) != len(names):
        raise AscendError(f"{what} returned {len(values)} outputs; expected {', '.join(names)}", stage)
    if any(value is None for value in values):
        raise AscendError(f"{what} returned None; expected an array for {', '.join(names)}", stage)
    return dict(zip(names, values, strict=True))
