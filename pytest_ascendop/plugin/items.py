"""Case files and cases as pytest nodes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

from ..model import Case
from ..text.wording import printable

BUNDLED_PREFIX = "bundled"
LONGEST_ERROR = 2000
"""How many characters of an error of pytest's own go into a report."""
RUN = pytest.StashKey[Callable[["CaseItem"], None]]()
TEST_ID = pytest.StashKey[str]()


def test_id(item: pytest.Item) -> str:
    """The node ID as it was collected, before xdist added a group's name to it."""
    return item.stash.get(TEST_ID, item.nodeid)


def test_name(item: pytest.Item) -> str:
    return getattr(item, "originalname", item.name)


class CaseFailed(Exception):
    """Its text is the whole failure report."""


class CaseItem(pytest.Item):
    def __init__(self, *, case: Case, **keywords: Any) -> None:
        super().__init__(**keywords)
        self.case = case
        self.extra_keyword_matches.add(case.op)
        for mark in case.marks:
            self.add_marker(mark)

    def runtest(self) -> None:
        self.config.stash[RUN](self)

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        return str(excinfo.value) if isinstance(excinfo.value, CaseFailed) else super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, printable(self.case.id)


class CaseFile(pytest.File):
    def __init__(self, *, load: Callable[[Path], list[Case]], **keywords: Any) -> None:
        super().__init__(**keywords)
        self._load = load

    def collect(self) -> Iterator[CaseItem]:
        cases = self._load(self.path)
        known = {line.partition(":")[0].partition("(")[0] for line in self.config.getini("markers")}
        for mark in sorted({mark for case in cases for mark in case.marks} - known):
            self.config.addinivalue_line("markers", f"{mark}: named in a case file")
        for case in cases:
            # "::" would split the node ID, which must select the case again.
            name = printable(case.label).replace("::", "\\x3a\\x3a") if case.op else "file"
            # With the ID spelled out, pytest sees the bracket as parameters, as --lf does when it reads one back.
            yield CaseItem.from_parent(self, name=name, nodeid=f"{self.nodeid}::{name}", case=case)
