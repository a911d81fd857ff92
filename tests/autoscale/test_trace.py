import json

import pytest

from rigvitals.autoscale import trace_file
from rigvitals.autoscale.trace import build_trace
from rigvitals.errors import InputError

NOON = 1_704_196_800  # 2024-01-02 12:00 UTC
SPANS = [(0, 300, 0.5), (300, 600, 1.25)]


def range_query(*series):
    return json.dumps(
        {"status": "success", "data": {"resultType": "matrix", "result": [{"values": s} for s in series]}}
    )


@pytest.fixture
def read(tmp_path):
    def run(text, scale=1, peak=None, **options):
        (tmp_path / "load").write_text(text)
        warnings = []
        readings = trace_file.read_trace(str(tmp_path / "load"), warnings.append, **options)
        return build_trace("load", readings, warnings.append, scale, peak), warnings

    return run


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("timestamp,value\n2024-01-02T12:00:00Z,0.5\n2024-01-02T13:05:00+01:00,1.25\n", {}),
        ("Auslastung\n\nZeit;Wert\n02.01.2024 12:00;0,5\n02.01.2024 12:05;1,25\n", {}),
        ("Id,m1\nStatusCode,Complete\nLabel,CPU\n2024/01/02 12:00:00,0.5\n2024/01/02 12:05:00,1.25\n", {}),
        ('sep=,\n"Time","load"\n1704196800000,0.5\n1704197100000,1.25\n', {}),
        ("Tue Jan 02 2024 13:00:00 GMT+0100 (CET),0.5\nTue Jan 02 2024 13:05:00 GMT+0100 (CET),1.25\n", {}),
        ("1/2/2024 12:00 PM,0.5\n1/2/2024 12:05 PM,1.25\n", {"day_first": False}),
        ("2/1/2024 12:00,0.5\n2/1/2024 12:05,1.25\n13/1/2024 12:05,\n", {}),
        ("20240102120000,0.5\n20240102120500,1.25\n", {}),
        ("timestamp,value\n45293.5,0.5\n45293.503472,1.25\n", {}),
        ("Title\nwhen;low;High\n1704196800;9;0,5\n1704197100;9;1,25\n", {"column": "high"}),
        ("1704196800,50%\n1704197100,125%\n", {"scale": 0.01}),
        ("1704196800,2\n1704197100,5\n", {"peak": 1.25}),
        (range_query([[NOON, "0.5"], [NOON + 300, "1.25"], [NOON + 600, "NaN"]]), {}),
        (json.dumps([{"metric": {}, "values": [[NOON, "0.5"], [NOON + 300, "1.25"]]}]), {}),
    ],
)
def test_exports_read_alike(read, text, options):
    trace, _ = read(text, **options)
    assert (trace.origin_s, trace.spans) == (NOON, SPANS)


def test_disorder_and_duplicates_only_warn(read):
    trace, warnings = read("timestamp,value\n300,1.25\n0,0.5\n300,1\n")
    assert trace.spans == SPANS
    assert warnings == [
        "load, line 3: goes back in time; the rows were sorted",
        "load, line 2: repeats a time; the highest value counts",
    ]


def test_a_short_gap_is_bridged_and_a_long_one_left_out(read):
    trace, warnings = read("".join(f"{minute * 60},1\n" for minute in (0, 1, 2, 10, 11, 500, 501)))
    assert trace.covered() == [(0, 720), (30_000, 30_120)]
    assert [warning[:28] for warning in warnings] == ["load, line 4: follows a gap;", "load, line 6: follows a gap "]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("1/2/2024 12:00,1\n1/2/2024 12:05,1\n", "line 1: .* two ways; pass --dates"),
        ("timestamp,value\n2024-01-02 12:00,1\n2024-13-45 12:05,1\n", "line 3: .* not a known spelling"),
        ("timestamp,value\n0,1\n", "fewer than two"),
        ("0,1\n60,1e9\n", "line 2: .* --scale or --peak"),
        ("1704196800,1\n1704197100000,1\n", "line 2: .* not in seconds"),
        (range_query([[0, "1"]], [[0, "1"]]), r"2 series; make them one"),
        (range_query(), "found nothing"),
        (range_query([[0, "1"], [60, {}]]), "sample 2"),
        ('{"status": "error", "error": "parse error"}', "answered 'parse error'"),
        ('{"data": {"resultType": "vector", "result": [{"value": [0, "1"]}]}}', "query_range"),
        ('{"data":\n', "line 2: not valid JSON"),
        pytest.param('{"a":' * 100_000, "not valid JSON", id="deep"),
    ],
)
def test_a_bad_trace_is_refused_with_its_place_and_the_fix(read, text, words):
    with pytest.raises(InputError, match=words):
        read(text)


def test_column_picks_a_series_of_a_range_query_by_its_labels(read):
    values = {"a": [[NOON, "9"], [NOON + 300, "9"]], "b": [[NOON, "0.5"], [NOON + 300, "1.25"]]}
    text = json.dumps(
        {"data": {"result": [{"metric": {"job": "x", "pod": p}, "values": v} for p, v in values.items()]}}
    )
    assert read(text, column="b")[0].spans == read(text, column=["job=x", "pod=b"])[0].spans == SPANS
    for choice in (None, "x", "c"):
        with pytest.raises(InputError, match=r" 'pod=a', 'pod=b'$"):
            read(text, column=choice)


def test_an_unknown_column_is_refused(read):
    with pytest.raises(InputError, match="no column of values named 'high'"):
        read("time,low\n0,1\n", column="high")


@pytest.mark.parametrize(("limit", "words"), [("MAX_ROWS", "more than 10 rows"), ("MAX_BYTES", "larger than")])
def test_a_trace_past_a_limit_is_refused_before_its_end_is_read(read, monkeypatch, limit, words):
    monkeypatch.setattr(trace_file, limit, 10)
    with pytest.raises(InputError, match=words):
        read("".join(f"{time},1\n" for time in range(20)) + "21,not a number\n")
