"""Listens to ordinary tests, and attaches their results to pytest's report."""

from __future__ import annotations

import json
from collections.abc import Generator

import pytest

from ..checking.observed import Observer, observing
from ..model import Status
from ..text.strict_json import plain
from .calls import Calls
from .items import LONGEST_ERROR, CaseItem, test_id, test_name
from .options import Options
from .rerun import rerun_command

_CHECKS = frozenset(("assert_correct", "check_kernel"))
_CALLS = pytest.StashKey[Calls]()


def _names_a_check(item: pytest.Item) -> bool:
    """Whether a test that never reached a call evidently has one."""
    function = getattr(item, "function", None)
    function = getattr(getattr(function, "hypothesis", None), "inner_test", function)
    while hasattr(function, "__wrapped__"):
        function = getattr(function, "__wrapped__")  # noqa: B009
    return not _CHECKS.isdisjoint(getattr(getattr(function, "__code__", None), "co_names", ()))


def _error_text(report: pytest.TestReport) -> str:
    """The exception comes first, since a diff shows one line."""
    crash = getattr(report.longrepr, "reprcrash", None)
    text = report.longreprtext[-LONGEST_ERROR:]
    return f"{crash.message[:LONGEST_ERROR]}\n{text}" if crash else text


class Ordinary:
    def __init__(self, options: Options) -> None:
        self._options = options

    @staticmethod
    def _calls(item: pytest.Item) -> Calls:
        return item.stash.setdefault(_CALLS, Calls(test_id(item), test_name(item)))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        __tracebackhide__ = True
        if isinstance(item, CaseItem):
            return (yield)
        options = self._options
        with observing(Observer(self._calls(item).hear, options.rule, options.settings, rerun_command(item))):
            return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if isinstance(item, CaseItem):
            return report
        calls = self._calls(item)
        if report.failed:
            calls.end(Status.ERROR, f"{_error_text(report)}\n  rerun: {rerun_command(item)}")
        elif report.skipped:
            calls.end(Status.SKIPPED, report.longrepr[2] if isinstance(report.longrepr, tuple) else "expected to fail")
        if report.when == "teardown":
            del item.stash[_CALLS]
            if rows := calls.rows(rerun_command(item)):
                sent = {"rows": plain(rows), "is_check": calls.were_made or _names_a_check(item)}
                report.ascend_calls = json.dumps(sent, allow_nan=False)  # type: ignore[attr-defined]
        return report
