"""Samples as Prometheus text 0.0.4 or OpenMetrics 1.0.

The set of series hardly ever changes from one round to the next, so all the text around the values is
prepared once, as a format string. Most values hardly ever change either, and their text is kept whole.
`benchmarks/encoding.py` compares this with prometheus-client.
"""

import math
import operator
import re
from collections.abc import Sequence
from enum import Enum
from itertools import chain, compress
from typing import NamedTuple

from rigvitals.metrics.model import Metric, Sample


class Format(Enum):
    __hash__ = object.__hash__  # Enum's own is a call into Python, for each batch of each scrape
    TEXT = "text/plain; version=0.0.4; charset=utf-8"
    OPENMETRICS = "application/openmetrics-text; version=1.0.0; charset=utf-8"


ENDING = {Format.TEXT: b"", Format.OPENMETRICS: b"# EOF\n"}
_SPECIAL = re.compile(r'[\\"\n%\ud800-\udfff]')  # to the formats, or to the format string


def as_utf8(text: str) -> str:
    """`text` with U+FFFD for the lone surrogates by which Python keeps bytes that are not UTF-8."""
    if text.isascii():
        return text
    return "".join("\ufffd" if "\ud800" <= c <= "\udfff" else c for c in text)


def by_family(samples: Sequence[Sample]) -> dict[str, list[int]]:
    """The positions of each family's samples. Of two with the same name and labels, the first stands."""
    families: dict[str, dict[object, int]] = {}
    for position, (metric, labels, _) in enumerate(samples):
        series = (metric.name, metric.labels, labels if "".join(labels).isascii() else tuple(map(as_utf8, labels)))
        families.setdefault(metric.family, {}).setdefault(series, position)
    return {name: list(positions.values()) for name, positions in families.items()}


class Text(NamedTuple):
    """One round, in two parts that each hold whole families. It lacks the format's `ENDING`."""

    steady: bytes = b""  # the families whose values have never changed
    changing: bytes = b""


class Encoder:
    """Encodes successive rounds of one collector."""

    def __init__(self, format: Format) -> None:
        self._format = format
        self._series: object = None
        self._changing: set[str] = set()  # families
        self._order: list[int] = []  # of their samples, in the template
        self._template = ""
        self._steady = b""
        self._steady_at: list[int] = []
        self._steady_values: list[float] = []

    def __call__(self, samples: Sequence[Sample]) -> bytes:
        return b"".join(self.in_parts(samples))

    def in_parts(self, samples: Sequence[Sample]) -> Text:
        if not samples:
            return Text()
        # Not `zip(*samples)`: its iterator for each sample would set the garbage collector off again and again.
        series, values = ([s[0] for s in samples], [s[1] for s in samples]), [s[2] for s in samples]
        if series != self._series:
            self._prepare(samples, values)
            self._series = series
        elif (now := list(map(values.__getitem__, self._steady_at))) != self._steady_values:
            moved = compress(self._steady_at, map(operator.ne, now, self._steady_values))
            self._changing |= {samples[position][0].family for position in moved}
            self._prepare(samples, values)
        return Text(self._steady, _fill(self._template, list(map(values.__getitem__, self._order))))

    def _prepare(self, samples: Sequence[Sample], values: list[float]) -> None:
        families = by_family(samples)
        self._changing &= families.keys()
        steady, changing = ([p for f, p in families.items() if (f in self._changing) is so] for so in (False, True))
        self._steady_at, self._order = list(chain(*steady)), list(chain(*changing))
        self._steady_values = list(map(values.__getitem__, self._steady_at))
        self._steady = _fill(_template(samples, steady, self._format), self._steady_values)
        self._template = _template(samples, changing, self._format)


def _template(samples: Sequence[Sample], families: list[list[int]], format: Format) -> str:
    lines = []
    forms: dict[Metric, str] = {}
    for positions in families:
        lines.append(_header(samples[positions[0]][0], format).replace("%", "%%"))
        for position in positions:
            metric, labels, _ = samples[position]
            if _SPECIAL.search("".join(labels)):
                labels = tuple(_quote(label).replace("%", "%%") for label in labels)
            lines.append((forms.get(metric) or forms.setdefault(metric, _form(metric))) % labels)
    return "".join(lines)


def _fill(template: str, values: list[float]) -> bytes:
    spell = operator.pos if math.isfinite(sum(values)) else _spell  # +True is 1
    return (template % tuple(map(spell, values))).encode()


def _spell(value: float) -> object:
    return +value if math.isfinite(value) else {"nan": "NaN", "inf": "+Inf", "-inf": "-Inf"}[str(value)]


def _escape(text: str) -> str:
    return as_utf8(text).replace("\\", r"\\").replace("\n", r"\n")


def _quote(text: str) -> str:
    return _escape(text).replace('"', r"\"")


def _header(metric: Metric, format: Format) -> str:
    if format is Format.TEXT:
        return f"# HELP {metric.family} {_escape(metric.help)}\n# TYPE {metric.family} {metric.kind}\n"
    name = metric.family.removesuffix("_total") if metric.kind == "counter" else metric.family
    kind = "unknown" if metric.kind == "untyped" else metric.kind
    return f"# HELP {name} {_quote(metric.help)}\n# TYPE {name} {kind}\n"


def _form(metric: Metric) -> str:
    """Filled with the labels' values, this is a line of the template."""
    pairs = ",".join(f'{name}="%s"' for name in metric.labels)
    return f"{metric.name}{{{pairs}}} %%s\n" if pairs else f"{metric.name} %%s\n"
