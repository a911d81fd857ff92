"""Sentences and plots for a notebook's cell.

An untrusted notebook loses its scripts, style sheets and inline SVG, and a style sheet that stayed would restyle the
notebook. So there are only plain elements, and each plot is an image. An image cannot see the notebook's theme: it has
no background, and colours that show on white and on black.
"""

import base64
import math
from collections.abc import Callable, Iterator, Sequence
from html import escape
from itertools import groupby
from typing import NamedTuple

from rigvitals.errors import printable
from rigvitals.ui.plots import Clock, Line, Plot

_COLOURS = ("#3d7fe8", "#d9661f", "#1f9a6c", "#9767e8", "#d4519f", "#a58500", "#1596ab", "#7d8590")
_INK = "#787f88"
_WIDTH, _LEFT, _RIGHT, _TOP, _BOTTOM = 420, 68, 404, 30, 140
_LEGEND_COLUMNS, _LEGEND_ROW = 4, 16
_TIME_UNITS = (("h", 3600), ("min", 60), ("s", 1))
_CLOCK_FROM_S = 600  # a shorter run reads better in the elapsed time that its verdict uses
_CLOCK_STEPS_S = (300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200, 86_400)
_CELL = "text-align:left;vertical-align:top;padding:2px 12px 2px 4px"


class _Point(NamedTuple):
    time_s: float
    value: float
    lowest: float
    highest: float


def cell(title: str, lines: Sequence[tuple[str, str]], plots: Sequence[Plot]) -> str:
    """Return the topics with their sentences, and the plots below them. Every string is shown as text."""
    rows = "".join(
        f'<tr><th style="{_CELL};white-space:nowrap">{_text(topic)}</th><td style="{_CELL}">{_text(words)}</td></tr>'
        for topic, words in lines
    )
    images = " ".join(map(_image, plots))
    # These classes keep MathJax from taking the text between two dollar signs for a formula.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{_text(title)}</b></p>'
        f'<table style="margin:0 0 8px 0;table-layout:auto">{rows}</table><div>{images}</div></div>'
    )


def _text(words: str) -> str:
    return escape(printable(words))


def _image(plot: Plot) -> str:
    data = base64.b64encode(_svg(plot).encode()).decode()
    style = "display:inline-block;vertical-align:top;max-width:100%;margin:0"
    return f'<img alt="{_text(plot.title)}" style="{style}" src="data:image/svg+xml;base64,{data}">'


def _svg(plot: Plot) -> str:
    end_s = max(plot.times_s, default=0)
    clock = plot.clock if end_s >= _CLOCK_FROM_S else None
    across = _clock_ticks(clock, end_s) if clock else _elapsed_ticks(end_s)
    up = _ticks(max((value for line in plot.lines for value in line.highs if value is not None), default=0))

    def x(time_s: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * time_s / (end_s or max(across)), 1)

    def y(value: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * max(0, value) / up[-1], 1)

    parts = [_label(4, 16, plot.title, 'font-weight="bold" font-size="13"')]
    for tick in up:
        parts.append(f'<path d="M{_LEFT} {y(tick)}H{_RIGHT}" stroke="{_INK}" stroke-opacity="0.3"/>')
        words = f"{tick:g} {plot.unit}" if tick == up[-1] else f"{tick:g}"
        parts.append(_label(_LEFT - 6, y(tick) + 4, words, 'text-anchor="end"'))
    parts += [
        _label(x(at_s), _BOTTOM + 16, across[at_s], 'text-anchor="middle"') for at_s in across if x(at_s) <= _RIGHT
    ]
    below = _BOTTOM + _LEGEND_ROW * bool(clock)
    parts += [_label(_LEFT, below + 16, f"from {clock.spell(0)}", "")] if clock else []
    for index, line in enumerate(plot.lines):
        parts += _drawn(line, line.times_s or plot.times_s, _colour(index, line), x, y)
    named = [] if [line.name for line in plot.lines] == ["job"] else plot.lines
    parts += [_legend(index, line, below) for index, line in enumerate(named)]
    height = below + 26 + _LEGEND_ROW * math.ceil(len(named) / _LEGEND_COLUMNS)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" viewBox="0 0 {_WIDTH} {height}" '
        f'font-family="sans-serif" font-size="12" fill="{_INK}" stroke-linecap="round" stroke-linejoin="round">'
        f"{''.join(parts)}</svg>"
    )


def _colour(index: int, line: Line) -> str:
    return _COLOURS[(index if line.colour is None else line.colour) % len(_COLOURS)]


def _drawn(
    line: Line, times_s: Sequence[float], colour: str, x: Callable[[float], float], y: Callable[[float], float]
) -> Iterator[str]:
    """Yield a line's elements: the shading from its lowest to its highest readings, its lone readings, and itself."""
    path = ""
    for points in _stretches(times_s, line):
        if line.ranges:
            edge = [*((p.time_s, p.highest) for p in points), *((p.time_s, p.lowest) for p in reversed(points))]
            corners = " ".join(f"{x(time_s)},{y(value)}" for time_s, value in edge)
            look = f'fill="{colour}" fill-opacity="0.15" stroke="{colour}" stroke-opacity="0.8"'
            yield f'<polygon points="{corners}" {look}/>'
        if x(points[-1].time_s) - x(points[0].time_s) < 2:
            yield f'<circle cx="{x(points[0].time_s)}" cy="{y(points[0].value)}" r="2.5" fill="{colour}"/>'
        path += "M" + "L".join(f"{x(point.time_s)} {y(point.value)}" for point in points)
    dashes = ' stroke-dasharray="3 5"' * line.dashed
    yield f'<path d="{path}" fill="none" stroke="{colour}" stroke-width="1.5"{dashes}/>'


def _stretches(times_s: Sequence[float], line: Line) -> Iterator[list[_Point]]:
    """Yield the points of each stretch between two gaps."""
    points = (
        None if value is None or lowest is None or highest is None else _Point(time_s, value, lowest, highest)
        for time_s, value, lowest, highest in zip(times_s, line.values, line.lows, line.highs, strict=True)
    )
    for _, stretch in groupby(points, key=bool):
        if known := [point for point in stretch if point]:
            yield known


def _elapsed_ticks(end_s: float) -> dict[float, str]:
    unit, unit_s = next(((u, s) for u, s in _TIME_UNITS if end_s >= 3 * s), _TIME_UNITS[-1])
    return {tick * unit_s: f"{tick:g} {unit}" for tick in _ticks(end_s / unit_s)}


def _clock_ticks(clock: Clock, end_s: float) -> dict[float, str]:
    step_s = next((step for step in _CLOCK_STEPS_S if end_s <= 5 * step), 86_400 * math.ceil(end_s / 86_400 / 3))
    first_s = -clock.origin_s % min(step_s, 86_400)
    times = [first_s + count * step_s for count in range(int((end_s - first_s) // step_s) + 1)]
    spelling = "%Y-%m-%d" if step_s >= 86_400 and clock.dated else "%H:%M"
    return {time_s: f"{clock.moment(time_s + 0.001):{spelling}}" for time_s in times}


def _legend(index: int, line: Line, below: float) -> str:
    row, column = divmod(index, _LEGEND_COLUMNS)
    x = _LEFT + column * (_RIGHT - _LEFT) / _LEGEND_COLUMNS
    words = f"{'- -' if line.dashed else '—'} {line.name}"
    return _label(x, below + 34 + _LEGEND_ROW * row, words, f'fill="{_colour(index, line)}"')


def _label(x: float, y: float, words: str, attributes: str) -> str:
    return f'<text x="{x:g}" y="{y:g}" {attributes}>{_text(words)}</text>'


def _ticks(highest: float) -> list[float]:
    """Return at most six round numbers, from zero to `highest` or just past it."""
    highest = highest if highest > 0 else 1
    decade = 10.0 ** math.floor(math.log10(highest / 5))
    step = next(factor * decade for factor in (1, 2, 5, 10) if highest <= 5.001 * factor * decade)
    return [index * step for index in range(math.ceil(highest / step - 1e-3) + 1)]
