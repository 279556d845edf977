"""Runs a case as its file asks: once, or as a search."""

from __future__ import annotations

from ..model import Case, Settings
from ..runner.run import CaseRun, execute


def run_case(case: Case, settings: Settings) -> CaseRun:
    if not case.search or case.problem or case.skip:
        return execute(case, settings)
    # Importing Hypothesis takes as long as a hundred small cases.
    from .search import search

    return search(case, settings)
