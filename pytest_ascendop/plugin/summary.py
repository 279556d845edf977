"""The few lines that end a run."""

from __future__ import annotations

from collections.abc import Iterator

from ..model import Json, Status
from ..reports.document import STATUSES, greatest, summarise
from ..text.wording import counted, printable

_NOTES_SHOWN = 5


def _status_count(status: str, results: list[Json]) -> str:
    chosen = [result for result in results if result["status"] == status]
    weak = sum(result.get("weak", False) for result in chosen)
    text = f"{len(chosen)} {status.replace('_', ' ')}"
    return f"{text} ({weak} weak)" if weak else text


def _operator_line(op: str, results: list[Json]) -> tuple[str, bool]:
    counts = summarise(result["status"] for result in results)
    parts = [", ".join(_status_count(status, results) for status in STATUSES if counts[status])]
    right = (x for x in results if x["status"] == Status.PASSED and x["expect"] == "pass")
    if (used := greatest(right, "limit_used")) is not None:
        parts.append(f"passes used up to {used:.0%} of their limit")
    kernels = [result["kernel"] for result in results if result["kernel"]]
    real = dict.fromkeys(f"{x['kind']} {x['identity']}" for x in kernels if x["kind"] != "emulator")
    emulated = sum(x["kind"] == "emulator" for x in kernels)
    if real:
        parts.append(f"kernel: {next(iter(real))}" + (f" and {len(real) - 1} more" if len(real) > 1 else ""))
    if emulated:
        parts.append(f"{f'{emulated} ran' if real else 'ran'} on the EMULATOR, not on a real kernel")
    if interpreted := sum("interpreter" in x for x in kernels):
        ran = "ran" if interpreted == len(kernels) else f"{interpreted} ran"
        parts.append(f"{ran} on Triton's INTERPRETER, not on an NPU")
    return printable(f"{op or 'unreadable files'}: {'; '.join(parts)}"), bool(
        counts[Status.FAILED] or counts[Status.ERROR]
    )


def summary_lines(report: Json) -> Iterator[tuple[str, bool]]:
    """Each line, and whether it is bad news."""
    by_op: dict[str, list[Json]] = {}
    for result in report["results"]:
        by_op.setdefault(result["op"], []).append(result)
    yield from (_operator_line(op, results) for op, results in by_op.items())
    noted: dict[str, list[str]] = {}
    for result in (x for x in report["results"] if x["status"] == Status.PASSED and x["expect"] == "pass"):
        for note in result["notes"]:
            noted.setdefault(note, []).append(result["id"])
    # A pass that float_limit disputes matters most.
    ordered = sorted(noted.items(), key=lambda item: "disagree" not in item[0])
    for note, ids in ordered[:_NOTES_SHOWN]:
        yield printable(f"note on {ids[0]}{f' and {len(ids) - 1} more' * (len(ids) > 1)}: {note}"), False
    if len(ordered) > _NOTES_SHOWN:
        yield f"… and {counted(len(ordered) - _NOTES_SHOWN, 'more note')} in the report", False
    summary = report["summary"]
    if not report["run"]["complete"]:
        rest = f": {counted(summary['not_run'], 'case')} not run" if summary[Status.NOT_RUN] else ""
        yield f"the run is incomplete{rest}", True
    elif summary["total"] == summary[Status.SKIPPED]:
        yield "no case ran, so nothing was verified", True
