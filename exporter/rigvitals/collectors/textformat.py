"""Samples from a file in the Prometheus text format, checked so that they cannot spoil a scrape."""

import re
from collections.abc import Iterator
from typing import cast, get_args

from prometheus_client import Metric as Family
from prometheus_client.openmetrics.parser import text_string_to_metric_families as parse_openmetrics
from prometheus_client.parser import text_string_to_metric_families as parse_families

from rigvitals.inputs.text import encoding_of
from rigvitals.metrics.encoding import ENDING, Encoder, Format
from rigvitals.metrics.model import SUFFIXES, Kind, Metric, Sample

MAX_LINE_CHARACTERS = 16384

# The library would add the missing `_total` to such a counter, which would rename the user's series.
_BARE_COUNTER = re.compile(r"^(\s*#[ \t]*TYPE[ \t]+\S+(?<!_total)[ \t]+)counter\b")


class _Timestamp(Exception):
    """A sample has one, and Prometheus would never mark its series as gone."""


def parse_text(data: bytes) -> list[Sample]:
    """Raise ValueError with the place and the fix. It never quotes the file, which may be a link to any other."""
    try:
        lines = data.decode(encoding_of(data)).split("\n")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not UTF-8; save the file as UTF-8") from None
    if lines[-1].strip():
        raise ValueError(f"line {len(lines)} has no line end and may be cut short; end it with a newline")
    for number, text in enumerate(lines, 1):
        if len(text) > MAX_LINE_CHARACTERS:
            raise ValueError(f"line {number} is longer than {MAX_LINE_CHARACTERS} characters")
    lines = [_BARE_COUNTER.sub(r"\1untyped", text) for text in lines]
    try:
        return _parse("\n".join(lines))
    except Exception:  # on malformed lines the library raises IndexError and the like, too
        raise ValueError(_first_fault(lines)) from None


def _parse(text: str) -> list[Sample]:
    return [sample for family in _regrouped(list(parse_families(text))) for sample in _checked(family)]


def _first_fault(lines: list[str]) -> str:
    malformed = 'is not of the form name{label="text"} 1.5, with a valid name and a value that fits a float'
    for number, text in enumerate(lines, 1):
        try:
            _parse(text)
        except Exception as error:
            fault = "has a timestamp; leave it out" if isinstance(error, _Timestamp) else malformed
            return f"line {number} {fault}"
    return f"a line {malformed}"


def _regrouped(families: list[Family]) -> list[Family]:
    """A shell loop writes its metrics interleaved, and the library then forgets their types."""
    grouped = []
    homes: dict[str, Family] = {}
    for family in families:
        if family.type == "unknown" and family.name in homes:
            homes[family.name].samples += family.samples
        else:
            grouped.append(family)
            homes |= {family.name + suffix: family for suffix in SUFFIXES.get(family.type, ("",))}
    return grouped


def _checked(family: Family) -> list[Sample]:
    """The family under its own type, or untyped if strict OpenMetrics would refuse it, as for a NaN count."""
    if family.type in get_args(Kind) and family.type != "gauge":
        samples = list(_samples(family, cast(Kind, family.type)))
        encoded = Encoder(Format.OPENMETRICS)(samples) + ENDING[Format.OPENMETRICS]
        try:
            list(parse_openmetrics(encoded.decode()))  # type: ignore[no-untyped-call]
        except Exception:
            return list(_samples(family, "untyped"))
        return samples
    return list(_samples(family, "gauge" if family.type == "gauge" else "untyped"))


def _samples(family: Family, kind: Kind) -> Iterator[Sample]:
    metrics: dict[object, Metric] = {}
    for sample in family.samples:
        if sample.timestamp is not None:
            raise _Timestamp
        labels = dict(sorted(pair for pair in sample.labels.items() if pair[1]))  # empty means absent
        key = (sample.name, *labels)
        if key not in metrics:
            help = family.documentation or "From a text file."
            whole = family.name if kind in ("histogram", "summary") else ""
            metrics[key] = Metric(kind, sample.name, help, tuple(labels), whole)
        yield metrics[key], tuple(labels.values()), float(sample.value)
