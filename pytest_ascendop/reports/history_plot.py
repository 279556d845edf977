"""The history as an SVG: for each operator, every case's RMSE on a log scale, with changes marked."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from html import escape
from itertools import groupby

from ..text.wording import printable
from .history import ALL_CASES, Point

_WIDTH, _PANEL, _LEFT, _RIGHT, _TOP, _PLOT = 1000, 260, 64, 330, 36, 180
_COLOURS = ("#c42a22", "#1f64b0", "#17703a", "#8a2ba8", "#b7791f", "#0e7c86")
_STEADY = "#aab3c0"


def _text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {attributes}>{escape(printable(words))}</text>'


def _panel(op: str, points: Sequence[Point], labels: dict[int, str]) -> Iterator[str]:
    logs = [math.log10(p.rmse) for p in points if p.rmse and 0 < p.rmse < math.inf] or [0]
    # The lowest line stands for an error of zero, which a log scale has no place for.
    low, high, runs = math.floor(min(logs)) - 1, math.floor(max(logs)) + 1, sorted(labels)

    def x_of(run: int) -> float:
        return _LEFT + 20 + (_WIDTH - _LEFT - _RIGHT - 40) * runs.index(run) / max(len(runs) - 1, 1)

    def y_of(exponent: float) -> float:
        return _TOP + _PLOT * (high - min(exponent, high)) / (high - low)

    yield _text(_LEFT, 22, f"{op}: RMSE of each case", 'font-size="14" font-weight="bold"')
    for exponent in range(low, high + 1, math.ceil((high - low) / 8)):
        yield f'<path d="M{_LEFT} {y_of(exponent):.1f}H{_WIDTH - _RIGHT}" stroke="#e3e7ed"/>'
        yield _text(_LEFT - 6, y_of(exponent) + 4, "0" if exponent == low else f"1e{exponent}", 'text-anchor="end"')
    for run in runs[:: math.ceil(len(runs) / 6)]:
        yield _text(x_of(run), _TOP + _PLOT + 16, f"run {run}", 'text-anchor="middle"')
        yield _text(x_of(run), _TOP + _PLOT + 30, labels[run][5:16], 'text-anchor="middle" fill="#5b6675"')
    series = [list(group) for _, group in groupby((p for p in points if p.rmse is not None), lambda p: p.id)]
    changed = 0
    for line in sorted(series, key=lambda line: any(p.change for p in line)):
        events = [p for p in line if p.change]
        colour = _COLOURS[changed % len(_COLOURS)] if events else _STEADY
        places = [(x_of(p.run), y_of(math.log10(p.rmse) if p.rmse and p.rmse > 0 else low)) for p in line]
        path = " ".join(f"{x:.1f},{y:.1f}" for x, y in places)
        yield f"<g><title>{escape(printable(line[0].id))}</title>"
        yield f'<polyline points="{path}" fill="none" stroke="{colour}"/>'
        for (x, y), point in zip(places, line, strict=True):
            yield f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{4.5 if point.change else 1.8}" fill="{colour}"/>'
        yield "</g>"
        if events and changed < _PLOT // 14:
            label = f"{line[0].id.partition('/')[2][:30]}: {events[-1].change} in run {events[-1].run}"
            yield _text(_WIDTH - _RIGHT + 10, _TOP + 10 + 14 * changed, label, f'fill="{colour}"')
        changed += bool(events)


def history_svg(points: Sequence[Point]) -> str:
    labels = {point.run: point.started for point in points}
    cases = groupby((point for point in points if point.id != ALL_CASES), lambda point: point.op)
    panels = [
        f'<g transform="translate(0 {place * _PANEL})">{"".join(_panel(op, list(group), labels))}</g>'
        for place, (op, group) in enumerate(cases)
    ]
    size = f'width="{_WIDTH}" height="{_PANEL * len(panels)}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="11">'
    return "\n".join([opening, f'<rect {size} fill="#fff"/>', *panels, "</svg>\n"])
