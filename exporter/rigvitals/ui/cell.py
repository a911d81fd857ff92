"""Sentences and plots for a notebook's cell.

An untrusted notebook loses its scripts, style sheets and inline SVG, and a style sheet that stayed would restyle the
notebook. So there are only plain elements, and each plot is an image. An image cannot see the notebook's theme: it has
no background, and colours that show on white and on black.
"""

import base64
import math
from collections.abc import Iterator, Sequence
from html import escape
from itertools import groupby

from rigvitals.errors import printable
from rigvitals.ui.page import Line, Plot

_COLOURS = ("#3d7fe8", "#d9661f", "#1f9a6c", "#9767e8", "#d4519f", "#a58500", "#1596ab", "#7d8590")
_INK = "#787f88"
_WIDTH, _LEFT, _RIGHT, _TOP, _BOTTOM = 420, 68, 404, 30, 140
_LEGEND_COLUMNS, _LEGEND_ROW = 4, 16
_TIME_UNITS = (("h", 3600), ("min", 60), ("s", 1))
_CELL = "text-align:left;vertical-align:top;padding:2px 12px 2px 4px"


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
    unit, unit_s = next(((u, s) for u, s in _TIME_UNITS if end_s >= 3 * s), _TIME_UNITS[-1])
    across = [tick * unit_s for tick in _ticks(end_s / unit_s)]
    up = _ticks(max((value for line in plot.lines for value in line.values if value is not None), default=0))

    def x(time_s: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * time_s / (end_s or across[-1]), 1)

    def y(value: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * max(0, value) / up[-1], 1)

    parts = [_label(4, 16, plot.title, 'font-weight="bold" font-size="13"')]
    for tick in up:
        parts.append(f'<path d="M{_LEFT} {y(tick)}H{_RIGHT}" stroke="{_INK}" stroke-opacity="0.3"/>')
        words = f"{tick:g} {plot.unit.partition(' ')[0]}" if tick == up[-1] else f"{tick:g}"
        parts.append(_label(_LEFT - 6, y(tick) + 4, words, 'text-anchor="end"'))
    for tick in (tick for tick in across if x(tick) <= _RIGHT):
        parts.append(_label(x(tick), _BOTTOM + 16, f"{tick / unit_s:g} {unit}", 'text-anchor="middle"'))
    for index, line in enumerate(plot.lines):
        # Each stretch begins with a step of no length, so that a lone reading shows as a dot.
        path = "".join(
            f"M{x(points[0][0])} {y(points[0][1])}" + "".join(f"L{x(time_s)} {y(value)}" for time_s, value in points)
            for points in _stretches(plot.times_s, line)
        )
        parts.append(f'<path d="{path}" fill="none" stroke="{_COLOURS[index % len(_COLOURS)]}" stroke-width="1.5"/>')
    named = [] if [line.name for line in plot.lines] == ["job"] else plot.lines
    parts += [_legend(index, line.name) for index, line in enumerate(named)]
    height = _BOTTOM + 26 + _LEGEND_ROW * math.ceil(len(named) / _LEGEND_COLUMNS)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" viewBox="0 0 {_WIDTH} {height}" '
        f'font-family="sans-serif" font-size="12" fill="{_INK}" stroke-linecap="round" stroke-linejoin="round">'
        f"{''.join(parts)}</svg>"
    )


def _stretches(times_s: Sequence[float], line: Line) -> Iterator[list[tuple[float, float]]]:
    """Yield the points of each stretch between two gaps."""
    for _, points in groupby(zip(times_s, line.values, strict=True), key=lambda point: point[1] is None):
        if known := [(time_s, value) for time_s, value in points if value is not None]:
            yield known


def _legend(index: int, name: str) -> str:
    row, column = divmod(index, _LEGEND_COLUMNS)
    x = _LEFT + column * (_RIGHT - _LEFT) / _LEGEND_COLUMNS
    return _label(x, _BOTTOM + 34 + _LEGEND_ROW * row, f"— {name}", f'fill="{_COLOURS[index % len(_COLOURS)]}"')


def _label(x: float, y: float, words: str, attributes: str) -> str:
    return f'<text x="{x:g}" y="{y:g}" {attributes}>{_text(words)}</text>'


def _ticks(highest: float) -> list[float]:
    """Return at most six round numbers, from zero to `highest` or just past it."""
    highest = highest if highest > 0 else 1
    decade = 10.0 ** math.floor(math.log10(highest / 5))
    step = next(factor * decade for factor in (1, 2, 5, 10) if highest <= 5.001 * factor * decade)
    return [index * step for index in range(math.ceil(highest / step - 1e-3) + 1)]
