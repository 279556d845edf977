"""The one screen that a failure gets, wherever it is shown."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Sequence

from ..model import Json

_WIDTH = 108
_CAUSES_SHOWN = 4

NEXT_EXPERIMENT = {
    "unwritten": "check each core's output offset, and that the loops reach these tiles; then run on one core",
    "non_finite": "look for an overflowing intermediate or an uninitialised buffer; try inputs ten times smaller",
    "bias": "run with a zero bias; if that passes, check where the bias is set, and its offset",
    "missing_terms": "run with K a multiple of baseK; if that passes, check the K loop's bound and its tail",
    "activation": "check the slope that the kernel is given, and the sync between the activation and the copy out",
    "scaled": "look for a scale, or a division, that is applied twice or not at all",
    "misplaced": "run on one core; if that passes, check each core's input and output offsets",
    "layout": "compare the tensor's format, transpose flag and row pitch in the kernel, the tiling and the case",
    "precision": "keep sums and intermediates in float32, and round once at the end",
    "truncated": "cast with CAST_RINT, and not CAST_TRUNC or a shift",
    "out_of_bounds": "check the tail sizes (SetTail) and the length of each copy",
    "nondeterministic": "look for a missing barrier or an uncleared buffer; run on one core to rule out a race",
    "unexplained": "rerun with \"repeat\": 5 to see whether it moves, then narrow it down with 'ascendop triage'",
}


def wrapped(text: str, indent: str = "  ") -> list[str]:
    return textwrap.wrap(
        text, _WIDTH, initial_indent=indent, subsequent_indent=indent + "  ", break_on_hyphens=False, max_lines=3
    )


def worst_line(output: Json) -> str:
    worst = output["worst"]
    error, place = abs(worst["actual"] - worst["expected"]), f"{output['name']}{worst['index'] or ''}"
    margin = f"; off by {error:.3g}, limit {worst['limit']:.3g}" if math.isfinite(error) else ""
    return f"  worst for its limit: {place} is {worst['actual']:.9g}, expected {worst['expected']:.9g}{margin}"


def failure_message(
    headlines: Sequence[str], detail: Sequence[str], causes: Sequence[str], notes: Sequence[str]
) -> str:
    """Each of `causes` starts with its kind and a colon."""
    lines = [line for headline in headlines for line in wrapped(headline, "")] + list(detail)
    for cause in causes[:_CAUSES_SHOWN]:
        lines += wrapped(cause)
    if len(causes) > _CAUSES_SHOWN:
        lines.append(f"  … and {len(causes) - _CAUSES_SHOWN} more, listed in the findings")
    for note in notes:
        lines += wrapped(f"note: {note}")
    if causes:
        lines += wrapped(f"next: {NEXT_EXPERIMENT[causes[0].partition(':')[0]]}")
    return "\n".join(lines)
