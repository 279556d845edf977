"""What changed between two reports."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from ..model import FAILING, Json, Status
from .csv_report import rule_text
from .document import figure, kernel_kind, without_call_number
from .environment import ENVIRONMENT_KEYS

DEFAULT_FACTOR = 2.0

HEADINGS = {
    "incomplete": "The new run cannot be relied on",
    "newly_failing": "Newly failing",
    "less_accurate": "Less accurate, though still passing",
    "no_longer_run": "No longer run",
    "fixed": "Fixed",
    "more_accurate": "More accurate",
    "added": "Added",
    "incomparable": "Incomparable",
    "still_failing": "Still failing",
    "changed": "Changed rule, kernel or environment",
}
REGRESSIONS = ("newly_failing", "less_accurate", "no_longer_run")
_RAN = (Status.PASSED, Status.FAILED, Status.ERROR)


@dataclass(frozen=True)
class Change:
    kind: str
    id: str
    detail: str


def has_regression(changes: list[Change]) -> bool:
    """An unfinished run counts, since it cannot show that there is none."""
    return has_worse_case(changes) or is_incomplete(changes)


def has_worse_case(changes: list[Change]) -> bool:
    return any(change.kind in REGRESSIONS for change in changes)


def regressions(changes: list[Change]) -> list[Json]:
    """The cases that got worse, each once, as a report stores them."""
    by_case: dict[str, list[Change]] = {}
    for change in changes:
        if change.kind in REGRESSIONS:
            by_case.setdefault(change.id, []).append(change)
    return [{"id": case_id, "kind": found[0].kind, "reason": _reason(found)} for case_id, found in by_case.items()]


def _reason(found: list[Change]) -> str:
    return f"{found[0].kind.replace('_', ' ')}: {'; '.join(change.detail for change in found)}"


def is_incomplete(changes: list[Change]) -> bool:
    return any(change.kind == "incomplete" for change in changes)


def added_failures(changes: list[Change]) -> int:
    return sum(change.kind == "added" and change.detail in FAILING for change in changes)


def _what_differs(old: Json, new: Json) -> str | None:
    """Why the two results' errors cannot be compared."""
    before, after = (
        {x["name"]: (x["shape"], x["dtype"], x["digest"]) for x in result["inputs"]} for result in (old, new)
    )
    reached_inputs = all(result["inputs"] or result["status"] != Status.ERROR for result in (old, new))
    if reached_inputs and before != after:
        names = [name for name in {**before, **after} if before.get(name) != after.get(name)]
        return f"the inputs changed: {', '.join(names)}"
    if old.get("attrs", {}) != new.get("attrs", {}):
        return f"the attributes changed from {old.get('attrs')} to {new.get('attrs')}"
    return None


def _accuracy(old: Json, new: Json, factor: float) -> Iterator[tuple[str, str]]:
    earlier = {output["name"]: output for output in old["outputs"]}
    for output in new["outputs"]:
        previous = earlier.get(output["name"], {})
        before = figure(previous.get("rmse"))
        after = figure(output.get("rmse"))
        if before is None or after is None:
            continue
        floor = max(figure(side.get("rmse_floor")) or 0 for side in (previous, output))
        times = f" ({after / before:.3g} times)" if before else ""
        detail = f"{output['name']}: RMSE {before:.3g} → {after:.3g}{times}"
        if after > factor * max(before, floor):
            yield "less_accurate", detail
        elif before > factor * max(after, floor):
            yield "more_accurate", detail


def _settings(result: Json) -> dict[str, str]:
    kernel = result["kernel"] or {}
    rules = {rule_text(output["rule"]) for output in result["outputs"] if "rule" in output} or {
        rule_text(result["rule"])
    }
    return {
        "rule": " and ".join(sorted(rules)),
        "kernel": " ".join(filter(None, (kernel_kind(kernel), kernel.get("identity"), kernel.get("digest")))),
        "soc": result.get("soc") or "",
        "expect": str(result.get("expect", "pass")),
        "output dtype": " ".join(output["dtype"] for output in result["outputs"]),
    }


def compare_results(old: Json | None, new: Json | None, factor: float) -> Iterator[tuple[str, str]]:
    """Each change to one case, as (kind, detail)."""
    if old is None or old["status"] not in _RAN:
        if new is not None and new["status"] in _RAN:
            yield "added", new["status"]
        return
    if new is None or new["status"] not in _RAN:
        yield "no_longer_run", "absent" if new is None else " ".join((new["status"], new["message"])).strip()
        return
    headline = new["message"].partition("\n")[0]
    if new["status"] in FAILING:
        yield "still_failing" if old["status"] in FAILING else "newly_failing", headline
    reason = _what_differs(old, new)
    if reason:
        yield "incomparable", f"{reason} ({old['status']} → {new['status']})"
    elif new["status"] == Status.PASSED and old["status"] in FAILING:
        yield "fixed", f"was: {old['message'].partition(chr(10))[0]}"
    elif (
        new["status"] == old["status"] == Status.PASSED
        and new.get("expect", "pass") == old.get("expect", "pass") == "pass"
    ):
        yield from _accuracy(old, new, factor)
    before = _settings(old)
    after = _settings(new)
    for name in before:
        if before[name] and after[name] and before[name] != after[name]:
            yield "changed", f"{name}: {before[name]} → {after[name]}"


def _run_changes(old: Json, new: Json) -> Iterator[Change]:
    if not old["complete"]:
        yield Change("changed", "(run)", "the old report is incomplete")
    if not new["complete"]:
        yield Change("incomplete", "(run)", "the new report is incomplete")
    for problem in new.get("problems", ()):
        yield Change("incomplete", "(run)", problem)
    if (shard := new.get("shard")) and "others" not in shard:
        yield Change("changed", "(run)", "this shard does not list the other shards' cases; merge the shards first")


def diff_reports(old: Json, new: Json, factor: float = DEFAULT_FACTOR) -> list[Change]:
    before, after = ({result["id"]: result for result in report["results"]} for report in (old, new))
    changes = [
        Change("changed", "(environment)", f"{key}: {old['run'].get(key)} → {new['run'].get(key)}")
        for key in ENVIRONMENT_KEYS
        if old["run"].get(key) != new["run"].get(key)
    ]
    changes += _run_changes(old["run"], new["run"])
    elsewhere = set((new["run"].get("shard") or {}).get("others", ()))
    owed = {case_id for case_id in before if elsewhere.isdisjoint((case_id, without_call_number(case_id)))}
    for case_id in sorted(owed | after.keys()):
        changes += [
            Change(kind, case_id, x) for kind, x in compare_results(before.get(case_id), after.get(case_id), factor)
        ]
    return changes
