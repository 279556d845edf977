"""Checks JSON against the published schemas, and words what is wrong."""

from __future__ import annotations

import json
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from jsonschema import Draft202012Validator, ValidationError

from ..model import AscendError
from .wording import brief, suggestion

_FOLDER = Path(__file__).parent.parent / "schemas"


def schema_text(name: str) -> str:
    return (_FOLDER / f"{name}.schema.json").read_text(encoding="utf-8")


def _inline(node: Any, definitions: dict[str, Any]) -> Any:
    if isinstance(node, list):
        return [_inline(item, definitions) for item in node]
    if not isinstance(node, dict):
        return node
    target = definitions[node["$ref"].rpartition("/")[2]] if "$ref" in node else {}
    return {key: _inline(value, definitions) for key, value in {**target, **node}.items() if key != "$ref"}


@cache
def _validator(name: str, part: str) -> Draft202012Validator:
    definitions = json.loads(schema_text(name))["$defs"]
    # Following references while validating takes twice as long as the checks themselves.
    return Draft202012Validator(_inline(definitions[part], definitions))


def _field(path: Iterable[str | int]) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).lstrip(".")


def _problem(error: ValidationError) -> str:
    schema: Any = error.schema
    found: Any = error.instance
    if error.validator == "additionalProperties":
        unknown = next(key for key in found if key not in schema["properties"])
        return f"unknown key {unknown!r}; {suggestion(unknown, schema['properties'])}"
    if error.validator == "required":
        return f"missing key {next(key for key in schema['required'] if key not in found)!r}"
    if "enum" in schema:
        return f"found {brief(found)}; expected one of {brief(schema['enum'], 200)}"
    return f"found {brief(found)}; expected {schema.get('title') or brief(error.validator_value)}"


def validate(value: Any, name: str, part: str, path: tuple[str | int, ...] = ()) -> None:
    """Raises unless `value` fits definition `part` of schema `name`."""
    error = next(_validator(name, part).iter_errors(value), None)
    if error is not None:
        field = _field([*path, *error.absolute_path])
        raise AscendError(f"{field}: {_problem(error)}" if field else _problem(error))
