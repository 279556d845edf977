"""The history as an SVG: for each operator, every case's RMSE on a log scale, with changes marked and named."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from itertools import cycle, groupby

from ..text.wording import counted, printable
from .history import ALL_CASES, Point, is_regression, lines_of

_WIDTH = 1000
_LEFT = 64
_RIGHT = 24
_INSET = 50
_TOP = 36
_PLOT = 180
_LEGEND_TOP = _TOP + _PLOT + 54
_ROW = 14
_ROW_LETTERS = 130
_MOST_NAMED = 100
_COLOURS = ("#c42a22", "#1f64b0", "#17703a", "#8a2ba8", "#8a5a12", "#0e7c86")
_STEADY = "#aab3c0"
_QUIET = "#5b6675"


@dataclass(frozen=True)
class _Axes:
    places: dict[int, int]
    low: int
    """The lowest line stands for an error of zero, which a log scale has no place for."""
    high: int

    def x(self, run: int) -> float:
        span = _WIDTH - _LEFT - _RIGHT - 2 * _INSET
        return _LEFT + _INSET + span * self.places[run] / max(len(self.places) - 1, 1)

    def y(self, exponent: float) -> float:
        return _TOP + _PLOT * (self.high - min(exponent, self.high)) / (self.high - self.low)


def _text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {attributes}>{escape(printable(words))}</text>'


def _grid(axes: _Axes, times: dict[int, str]) -> Iterator[str]:
    for exponent in range(axes.low, axes.high + 1, math.ceil((axes.high - axes.low) / 8)):
        y = axes.y(exponent)
        yield f'<path d="M{_LEFT} {y:.1f}H{_WIDTH - _RIGHT}" stroke="#e3e7ed"/>'
        yield _text(_LEFT - 6, y + 4, "0" if exponent == axes.low else f"1e{exponent}", 'text-anchor="end"')
    for run in list(axes.places)[:: math.ceil(len(axes.places) / 6)]:
        yield _text(axes.x(run), _TOP + _PLOT + 16, f"run {run}", 'text-anchor="middle"')
        yield _text(axes.x(run), _TOP + _PLOT + 30, times[run][5:], f'text-anchor="middle" fill="{_QUIET}"')


def _is_measured(point: Point) -> bool:
    return point.rmse is not None and not math.isnan(point.rmse) and not point.gap


def _line(line: list[Point], axes: _Axes, colour: str) -> Iterator[str]:
    """A cross stands level with the last error that was measured."""
    yield f'<g fill="{colour}" stroke="{colour}"><title>{escape(printable(line[0].id))}</title>'
    y = axes.y(axes.high)
    for is_measured, stretch in groupby(line, _is_measured):
        corners = []
        for point in stretch:
            x = axes.x(point.run)
            if is_measured:
                y = axes.y(math.log10(point.rmse) if point.rmse and point.rmse > 0 else axes.low)
                corners.append(f"{x:.1f},{y:.1f}")
                yield f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{4 if point.change else 1.3}"/>'
            elif point.gap or point.change:
                yield f'<path class="gap" d="M{x - 5:.1f} {y - 5:.1f}l10 10m0 -10l-10 10" stroke-width="2"/>'
        if corners:
            yield f'<polyline points="{" ".join(corners)}" fill="none"/>'
    yield "</g>"


def _label_rows(line: list[Point]) -> list[str]:
    """Wrapped and never cut, since long names often differ only at the end."""
    events = (f"{x.change}{f' ({x.gap})' if x.gap else ''} in run {x.run}" for x in line if x.change)
    label = printable(f"{line[0].id.removeprefix(f'{line[0].op}/')}: {'; '.join(events)}")
    return textwrap.wrap(label, _ROW_LETTERS if label.isascii() else _ROW_LETTERS // 2)


def _legend(changed: list[list[Point]]) -> Iterator[tuple[str, str]]:
    for line, colour in zip(changed[:_MOST_NAMED], cycle(_COLOURS)):
        yield from ((row, colour) for row in _label_rows(line))
    if rest := changed[_MOST_NAMED:]:
        worse = counted(sum(any(map(is_regression, line)) for line in rest), "regression")
        yield f"… and {counted(len(rest), 'more changed case')}, with {worse}; --html or --csv lists all", _QUIET


def _panel(op: str, points: Sequence[Point], times: dict[int, str]) -> tuple[str, int]:
    """Its markup and its height."""
    logs = [math.log10(p.rmse) for p in points if p.rmse and 0 < p.rmse < math.inf] or [0]
    places = {run: place for place, run in enumerate(sorted(times))}
    axes = _Axes(places, math.floor(min(logs)) - 1, math.floor(max(logs)) + 1)
    lines = lines_of(points)
    changed = [line for line in lines if any(point.change for point in line)]
    changed.sort(key=lambda line: not any(map(is_regression, line)))
    parts = [
        _text(_LEFT, 22, f"{op}: RMSE of each case", 'font-size="14" font-weight="bold"'),
        _text(_WIDTH - _RIGHT, 22, "a dot marks a change, and a cross a run with no RMSE", 'text-anchor="end"'),
        *_grid(axes, times),
    ]
    for line in lines:
        if not any(point.change for point in line):
            parts += _line(line, axes, _STEADY)
    for line, colour in zip(changed, cycle(_COLOURS)):
        parts += _line(line, axes, colour)
    legend = list(_legend(changed))
    parts += [_text(_LEFT, _LEGEND_TOP + _ROW * n, row, f'fill="{colour}"') for n, (row, colour) in enumerate(legend)]
    return "".join(parts), _LEGEND_TOP + _ROW * len(legend)


def history_svg(points: Sequence[Point]) -> str:
    times = {point.run: point.started for point in points}
    panels = []
    top = 0
    for op, group in groupby((point for point in points if point.id != ALL_CASES), lambda point: point.op):
        markup, height = _panel(op, list(group), times)
        panels.append(f'<g transform="translate(0 {top})">{markup}</g>')
        top += height
    size = f'width="{_WIDTH}" height="{top}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="11">'
    return "\n".join([opening, f'<rect {size} fill="#fff"/>', *panels, "</svg>\n"])
