"""Finds a TTK suite's golden and input functions by parsing its files, which may import what is not installed."""

from __future__ import annotations

import ast
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ...model import AscendError
from ...text.files import decode_python, read_bytes
from .options import Options

_MAX_ALIASES = 8
"""Names may stand for each other in a circle."""


@dataclass(frozen=True)
class Plugin:
    file: Path
    name: str
    parameters: tuple[str, ...]
    """Those that can be given by position, as far as parsing tells."""


class Plugins(NamedTuple):
    golden: Plugin | None
    input: Plugin | None


def _usual_golden(source: Path) -> Path | None:
    """In assets/, beside the CSV or in a folder above it, as far as tests/."""
    folders = source.parents
    depth = next((n for n, folder in enumerate(folders) if folder.name == "tests"), 0)
    places = [folder / "assets" / "golden.py" for folder in folders[: depth + 1]]
    return next((path for path in places if path.is_file()), None)


def plugin_files(options: Options) -> list[Path]:
    """golden.py, and then input.py if there is one."""
    golden = options.golden or _usual_golden(options.source)
    if golden is None:
        return []
    if golden.is_dir():
        golden = golden / "golden.py"
    if not golden.is_file():
        raise AscendError(f"--golden: no file {golden}")
    return [path for path in (golden, golden.with_name("input.py")) if path.is_file()]


def _definitions(body: list[ast.stmt]) -> dict[str, ast.AST]:
    found: dict[str, ast.AST] = {}
    for node in body:
        match node:
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                found[name] = node
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                found[name] = value
            case ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value):
                found[name] = value
    return found


def _parsed(file: Path) -> dict[str, ast.AST]:
    try:
        source = decode_python(read_bytes(file))
    except AscendError as error:
        raise AscendError(f"{file.name}: {error}") from None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return _definitions(ast.parse(source, file.name).body)
    except (SyntaxError, ValueError, RecursionError) as error:
        raise AscendError(f"{file.name} is not valid Python: {error}") from None


def _entry(node: ast.AST | None, *keys: str) -> Any:
    """The name that nested dicts hold under `keys`, whether it is quoted or not."""
    for key in keys:
        pairs = zip(node.keys, node.values, strict=True) if isinstance(node, ast.Dict) else ()
        node = {k.value: value for k, value in pairs if isinstance(k, ast.Constant)}.get(key)
    if isinstance(node, ast.Name):
        return node.id
    return node.value if isinstance(node, ast.Constant) else None


def _parameters(node: ast.AST | None, module: dict[str, ast.AST]) -> tuple[str, ...]:
    for _ in range(_MAX_ALIASES):
        match node:
            case ast.FunctionDef(args=args):
                return tuple(x.arg for x in (*args.posonlyargs, *args.args))
            case ast.Name(id=name) | ast.Call(func=ast.Name(id="staticmethod"), args=[ast.Name(id=name)]):
                node = module.get(name)
    return ()


def _registered(files: list[Path], op: str, table: str, member: str) -> Plugin | None:
    for file in files:
        module = _parsed(file)
        spec = module.get(_entry(module.get("__spec__"), op))
        if isinstance(spec, ast.ClassDef) and (node := _definitions(spec.body).get(member)):
            return Plugin(file, f"{spec.name}.{member}", _parameters(node, module))
        if isinstance(name := _entry(module.get(table), "kernel", op), str):
            return Plugin(file, name, _parameters(module.get(name), module))
    return None


def find_plugins(files: list[Path], op: str) -> Plugins:
    return Plugins(
        golden=_registered(files, op, "__golden__", "golden"),
        input=_registered(files, op, "__input__", "customize_inputs"),
    )
