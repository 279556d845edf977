"""Turns the calls that one ordinary test made, and how it ended, into rows of the report."""

from __future__ import annotations

import sys
from dataclasses import dataclass, field, replace

from ..model import FAILING, Expect, ExpectError, Result, Stage, Status
from ..reports.document import call_id, figure
from ..text.wording import counted


def _is_hypothesis_example() -> bool:
    hypothesis = sys.modules.get("hypothesis")
    return hypothesis is not None and bool(hypothesis.currently_in_test_context())


def _limit_used(result: Result) -> float:
    return max((figure(output.get("limit_used")) or 0 for output in result.outputs), default=0)


def _excused(result: Result, ending: Status, why: str) -> Result:
    """A failure that the test survived was expected by it. One under xfail verified nothing."""
    if result.status not in FAILING or ending in FAILING:
        return result
    if ending is Status.SKIPPED:
        return replace(result, status=Status.SKIPPED, message=f"{why}\n{result.message}")
    if result.status is Status.FAILED:
        return replace(
            result, status=Status.PASSED, expect=Expect.MISMATCH, message=f"mismatch, as expected: {result.message}"
        )
    return replace(
        result, status=Status.PASSED, expect=ExpectError(""), message=f"error, as expected: {result.message}"
    )


@dataclass
class Calls:
    """Of all Hypothesis's examples one is kept: the last failure, which is the shrunk one, or the closest pass."""

    id: str
    name: str
    ending: Status = Status.PASSED
    why: str = ""
    _results: list[Result] = field(default_factory=list)
    _examples: int = 0
    _closest_pass: Result | None = None
    _last_failure: Result | None = None

    @property
    def were_made(self) -> bool:
        return bool(self._results or self._examples)

    def hear(self, result: Result) -> None:
        if not _is_hypothesis_example():
            self._results.append(result)
            return
        self._examples += 1
        if result.status in FAILING:
            self._last_failure = result
        else:
            self._closest_pass = max(self._closest_pass or result, result, key=_limit_used)

    def end(self, ending: Status, why: str) -> None:
        """The first error stands, whatever later phases or subtests do."""
        if self.ending is not Status.ERROR:
            self.ending = ending
            self.why = why

    def _example(self) -> list[Result]:
        kept = [self._closest_pass, self._last_failure]
        chosen = next(filter(None, kept if self.ending is Status.PASSED else reversed(kept)), None)
        return (
            [replace(chosen, note=f"stands for {counted(self._examples, 'call')} under Hypothesis")] if chosen else []
        )

    def rows(self, rerun: str) -> list[Result]:
        results = [*self._results, *self._example()]
        if self.ending is not Status.PASSED and not any(result.status in FAILING for result in results):
            stage = Stage.PYTEST if self.ending is Status.ERROR else None
            op = results[-1].op if results else ""
            results.append(Result("", "", op, self.ending, stage=stage, message=self.why))
        rows = [
            replace(
                _excused(x, self.ending, self.why), id=call_id(self.id, number), name=self.name, op=x.op or self.name
            )
            for number, x in enumerate(results, 1)
        ]
        return [row if row.status is Status.PASSED else replace(row, rerun=rerun) for row in rows]
