"""Samples as Prometheus text 0.0.4 or OpenMetrics 1.0.

The set of series hardly ever changes from one round to the next, so all the text around the values is
prepared once, as a format string. `benchmarks/encoding.py` compares this with prometheus-client.
"""

import math
import operator
import re
from collections.abc import Sequence
from enum import Enum

from rigvitals.metrics.model import Metric, Sample


class Format(Enum):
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


class Encoder:
    """Encodes successive rounds of one collector. The result lacks the format's `ENDING`."""

    def __init__(self, format: Format) -> None:
        self._format = format
        self._series: object = None
        self._order: list[int] = []
        self._template = ""

    def __call__(self, samples: Sequence[Sample]) -> bytes:
        if not samples:
            return b""
        # Not `zip(*samples)`: its iterator for each sample would set the garbage collector off again and again.
        metrics, labels, values = [s[0] for s in samples], [s[1] for s in samples], [s[2] for s in samples]
        if (metrics, labels) != self._series:
            self._prepare(samples)
            self._series = (metrics, labels)
        spell = operator.pos if math.isfinite(sum(values)) else _spell  # +True is 1
        return (self._template % tuple(map(spell, map(values.__getitem__, self._order)))).encode()

    def _prepare(self, samples: Sequence[Sample]) -> None:
        order: list[int] = []
        lines = []
        forms: dict[Metric, str] = {}
        for positions in by_family(samples).values():
            order += positions
            lines.append(_header(samples[positions[0]][0], self._format).replace("%", "%%"))
            for position in positions:
                metric, values, _ = samples[position]
                if _SPECIAL.search("".join(values)):
                    values = tuple(_quote(value).replace("%", "%%") for value in values)
                lines.append((forms.get(metric) or forms.setdefault(metric, _form(metric))) % values)
        self._order, self._template = order, "".join(lines)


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
