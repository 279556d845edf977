"""A run that never starts must not leave an older report to stand for it."""

from __future__ import annotations

import contextlib
from pathlib import Path

import pytest

from ..reports.write import set_aside

STARTED = pytest.StashKey[bool]()
_DEFAULT_REPORT = "reports/latest"
_INQUIRIES = ("help", "version", "markers", "collectonly", "showfixtures", "show_fixtures_per_test", "cacheshow")


def is_inquiry(config: pytest.Config) -> bool:
    """Whether pytest was asked for something other than a run."""
    return any(getattr(config.known_args_namespace, name, None) for name in _INQUIRIES)


def report_folder(config: pytest.Config) -> Path:
    """From pytest's first reading of the command line, which exists even if the full one fails."""
    typed = config.getoption("ascend_report", None) or getattr(config.known_args_namespace, "ascend_report", None)
    if typed:
        return config.invocation_params.dir / Path(typed).expanduser()
    return config.rootpath / Path(config.getini("ascend_report") or _DEFAULT_REPORT).expanduser()


def retire_unless_started(config: pytest.Config) -> None:
    if STARTED in config.stash or hasattr(config, "workerinput") or is_inquiry(config):
        return
    # The run has failed already, and its own error is the one to show.
    with contextlib.suppress(OSError):
        set_aside(report_folder(config))
