"""The command that runs one case or test again, to the same verdict."""

from __future__ import annotations

import shlex
from collections.abc import Iterator

import pytest

from ..functions.locating import BUNDLED
from ..text.wording import relative
from . import ini_name, writes_report
from .items import BUNDLED_PREFIX, CaseItem, test_id
from .stale import report_folder

_AFFECT_THE_VERDICT = ("rule", "weak", "examples", "search-seed", "devices", "timeout", "memory", "threads")
_FOR_WHOLE_RUNS = ("baseline", "shard")
# Not derived from the run's own folder, on which a result must not depend.
_FOLDERS = ("reports/rerun", "reports/rerun-2")


def _selection(item: pytest.Item) -> list[str]:
    path = relative(item.path, item.config.invocation_params.dir)
    if not isinstance(item, CaseItem):
        return [f"{path}::{test_id(item).partition('::')[2]}"]
    if item.nodeid.startswith(f"{BUNDLED_PREFIX}/") and item.path.is_relative_to(BUNDLED):
        return ["--ascend-cases", f"--ascend-bundled={item.case.op}", f"--ascend-only={item.case.id}"]
    return ["--ascend-cases", f"{path}::{item.name}"]


def _repeated_options(config: pytest.Config, op: str | None) -> Iterator[str]:
    # Another operator's kernel would fail the rerun, which has no case for it.
    for entry in config.getoption(ini_name("kernel")) or ():
        if entry.partition("=")[0].strip() == op:
            yield f"--ascend-kernel={entry}"
    for name in _AFFECT_THE_VERDICT:
        if (value := config.getoption(ini_name(name))) is not None:
            yield f"--ascend-{name}={value}"
    if config.getoption(ini_name("isolate")):
        yield "--ascend-isolate"
    keys = set(map(ini_name, (*_AFFECT_THE_VERDICT, "kernel", "isolate")))
    for entry in config.getoption("override_ini") or ():
        if entry.partition("=")[0] in keys:
            yield from ("-o", entry)


def _report_options(config: pytest.Config) -> Iterator[str]:
    always = " ".join(config.getini("addopts"))
    for name in _FOR_WHOLE_RUNS:
        if config.getini(ini_name(name)) or f"--ascend-{name}" in always:
            yield f"--ascend-{name}="
    is_taken = config.invocation_params.dir / _FOLDERS[0] == report_folder(config)
    yield f"--ascend-report={_FOLDERS[is_taken]}"


def rerun_command(item: pytest.Item) -> str:
    op = item.case.op if isinstance(item, CaseItem) else None
    words = ["pytest", *_selection(item), *_repeated_options(item.config, op)]
    if writes_report(item.config):
        words += _report_options(item.config)
    return shlex.join(words)
