import gzip
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigvitals.metrics.encoding import Encoder, Format
from rigvitals.metrics.model import Counter, Gauge, Untyped
from rigvitals.metrics.snapshot import Batch, Snapshot
from tests.support.scrapes import Scrape

AWKWARD = ['"', "\\", "\n", "\\n", "%s", "%", "{", "}", ",", " # ", "=", "\r", "é", "💩", " "]
LABELS = st.lists(st.sampled_from(AWKWARD) | st.text(max_size=3), max_size=6).map("".join)
LEVEL = Gauge("level", 'A "level", 100% \\ true\nin two lines.', ("a", "b"))
EVENTS = Counter("events_total", "Events.", ("a",))
RAW = Untyped("raw", "Raw.")


def parsed(samples, format, previous=None):
    body = Snapshot({"x": Batch(samples, previous)}).body(format)
    return Scrape(body.decode(), format is Format.OPENMETRICS)


@pytest.mark.parametrize("format", Format)
@given(rounds=st.lists(st.dictionaries(st.tuples(LABELS, LABELS), st.floats(allow_nan=False), max_size=4), max_size=3))
def test_the_reference_parsers_read_back_every_round(format, rounds):
    previous = Batch()
    for series in rounds:
        for sign in (1, -1):  # the same series again, with other values
            scrape = parsed([(LEVEL, labels, sign * value) for labels, value in series.items()], format, previous)
            read = {(s.labels["a"], s.labels["b"]): s.value for s in scrape.samples}
            assert read == {labels: sign * value for labels, value in series.items()}


@pytest.mark.parametrize("format", Format)
def test_families_are_grouped_typed_and_described(format):
    samples = [(EVENTS, ("x",), 2**63 + 1), (LEVEL, ("x", "y"), True), (RAW, (), math.nan), (EVENTS, ("y",), 0.1)]
    scrape = parsed(samples, format)
    assert [(f.name, f.type) for f in scrape.families] == [
        ("events", "counter"),
        ("level", "gauge"),
        ("raw", "unknown"),
    ]
    assert scrape.families[1].documentation == LEVEL.help
    assert scrape.by("a", "events_total") == {"x": 2**63 + 1, "y": 0.1}
    assert scrape.get("level") == 1
    assert "\nraw NaN\n" in scrape.text


def test_names_that_are_not_utf8_may_collide_and_the_first_stands():
    scrape = parsed([(EVENTS, ("\udcff",), 1), (EVENTS, ("\udcfe",), 2)], Format.TEXT)
    assert scrape.by("a", "events_total") == {"\ufffd": 1}


def test_a_snapshot_is_encoded_once_and_ends_once(monkeypatch):
    calls, encode = [], Encoder.in_parts
    monkeypatch.setattr(Encoder, "in_parts", lambda self, samples: calls.append(1) or encode(self, samples))
    snapshot = Snapshot({"a": Batch([(RAW, (), 1)]), "b": Batch([(EVENTS, ("x",), 2)])})
    body = snapshot.body(Format.OPENMETRICS)
    assert gzip.decompress(snapshot.body(Format.OPENMETRICS, gzip=True)) == body
    assert Snapshot(snapshot.batches).body(Format.OPENMETRICS) == body
    assert (body.count(b"# EOF"), len(calls)) == (1, 2)


@pytest.mark.parametrize(
    ("kind", "name", "labels"),
    [(Gauge, "a-b", ()), (Gauge, "a\n", ()), (Counter, "events", ()), (Gauge, "a", ("__b",)), (Gauge, "a", ("b", "b"))],
)
def test_a_bad_declaration_fails_where_it_is_made(kind, name, labels):
    with pytest.raises(ValueError, match=r"valid|_total"):
        kind(name, "Help.", labels)


@pytest.mark.parametrize("format", Format)
@given(rounds=st.lists(st.tuples(*[st.sampled_from([0, 1, 2.5, math.inf, None])] * 4), max_size=8))
def test_a_value_that_stood_still_is_not_served_once_it_has_moved_and_gzip_reads_the_same(format, rounds):
    series = [(LEVEL, ("x", "y")), (EVENTS, ("x",)), (LEVEL, ("x", "z")), (RAW, ())]
    batch = Batch()
    for values in rounds:
        samples = [(*named, value) for named, value in zip(series, values, strict=True) if value is not None]
        snapshot = Snapshot({"x": (batch := Batch(samples, batch))})
        scrape = Scrape(gzip.decompress(snapshot.body(format, gzip=True)).decode(), format is Format.OPENMETRICS)
        read = {(s.name, *s.labels.values()): s.value for s in scrape.samples}
        assert read == {(metric.name, *labels): value for metric, labels, value in samples}
        assert scrape.text.encode() == snapshot.body(format)
