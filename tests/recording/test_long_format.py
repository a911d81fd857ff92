import os
import random

import pytest

from rigvitals.errors import InputError
from rigvitals.inputs.series import read_series
from tests.support.needs import shared_data

START = 1_770_714_000
PODS = {"api-0": [10, 11, 12, 13], "api-1": [50, 51, 52, 53]}
UNDER = [(pod, START + 30 * n, value) for pod, values in PODS.items() for n, value in enumerate(values)]
TURNS = sorted(UNDER, key=lambda row: row[1])


def table(header, row, rows):
    return header + "\n" + "".join(row.format(pod=p, gpu=p[-1], time=t, value=v) + "\n" for p, t, v in rows)


@pytest.fixture(params=["file", "pipe"])
def read(request, tmp_path):
    def values(path, choices):
        return [point.value for point in read_series(str(path), lambda _: None, column=choices)]

    def read(text, *choices):
        if request.param == "file":
            (tmp_path / "load.csv").write_text(text)
            return values(tmp_path / "load.csv", choices)
        out, into = os.pipe()
        with open(out):
            with open(into, "w") as pipe:
                pipe.write(text)
            return values(f"/dev/fd/{out}", choices)

    return read


def test_the_case_lists_its_series_and_gives_the_chosen_one(read):
    text = shared_data("cases/long-format.csv").read_text()
    with pytest.raises(InputError, match=r"line 3: .* by 'Pod': 'api-0', 'api-1'; pick one with --column"):
        read(text)
    assert read(text, "api-1") == read(text, "pod=API-1") == [50, 51, 52, 53]


LONG = {
    "one under another": table("team,timestamp,value", "{pod},{time},{value}", UNDER),
    "in turns": table("timestamp,team,value", "{time},{pod},{value}", TURNS),
    "each at its own times": table("timestamp,pod,value", "{time}.{gpu},{pod},{value}", TURNS),
    "other names": table("Title\nTeam;When (Unix);Load", "{pod};{time};{value},0", TURNS),
    "Grafana's series as rows": table("Series;Time;Value", '"{pod}";{time}000;{value}', UNDER),
    "InfluxDB": table(",result,_time,_value,_field,host", ",,{time},{value},used,{pod}", UNDER),
    "with an index from pandas": table(",team,ts,load", "{value},{pod},{time},{value}", TURNS),
    "each with its header": "".join(
        table(f"Time,{rows[0][0]}", "{time},{value}", rows) for rows in (UNDER[:4], UNDER[4:])
    ),
}


@pytest.mark.parametrize("text", LONG.values(), ids=LONG)
def test_several_series_are_listed_and_one_can_be_picked(read, text):
    with pytest.raises(InputError, match="'api-0', 'api-1'; pick one with --column"):
        read(text)
    assert {pod: read(text, pod) for pod in PODS} == PODS
    with pytest.raises(InputError, match=r"named 'api-2', .* choose from 'api-0', 'api-1'$"):
        read(text, "api-2")


@pytest.mark.parametrize("header", ["Pod,Unix Timestamp,value", "Pod,Timestamp,load", "Pod,When,load"])
def test_a_first_row_with_no_value_is_not_taken_for_the_header(read, header):
    assert read(f"{header}\na,2026-02-10 09:00,\na,2026-02-10 09:01,5\n") == [None, 5]


@pytest.mark.parametrize("rows", [UNDER[::-1], TURNS[::-1]])
def test_series_are_found_where_the_newest_row_comes_first(read, rows):
    with pytest.raises(InputError, match="'api-1', 'api-0'"):
        read(table("team,timestamp,value", "{pod},{time},{value}", rows))


@pytest.mark.parametrize(
    ("title", "row", "rows"),
    [("shard", "{time}", UNDER), ("shard", "{time}", TURNS), ("index", "{time}.{gpu}", TURNS)],
)
def test_a_label_may_be_a_number(read, title, row, rows):
    text = table(f"timestamp,{title},value", row + ",{gpu},{value}", rows)
    with pytest.raises(InputError, match=f"'{title}=0', '{title}=1'"):
        read(text)
    assert read(text, f"{title}=1") == PODS["api-1"]


def test_each_message_leads_to_the_next_choice(read):
    rows = [f"{START + t},{pod},{gpu},{t},{t + gpu}\n" for t in range(5) for pod in PODS for gpu in (0, 1)]
    text = "timestamp,pod,gpu,load,power\n" + "".join(rows)
    for choices, words in [((), "'load', 'power'"), (["power"], "'api-0', 'api-1'"), (["power", "api-0"], "'gpu=1'")]:
        with pytest.raises(InputError, match=words):
            read(text, *choices)
    assert read(text, "power", "api-0", "gpu=1") == [1, 2, 3, 4, 5]
    with pytest.raises(InputError, match=r"'1' is in two columns; .* 'gpu=1', 'load=1'"):
        read(text, "power", "api-0", "1")


@pytest.mark.parametrize("times", [range(200), range(200, 0, -1), [*range(100), *range(40, 140)], [*range(100)] * 2])
@pytest.mark.parametrize("order", [list, sorted])
def test_notes_and_other_measurements_are_no_labels_even_where_times_repeat(read, times, order):
    dice = random.Random(1)
    rows = [
        f"{time},{n},{dice.randrange(90, 100)},{'train' if n % 50 < 45 else 'eval'},web-0,{dice.randrange(9)} MiB\n"
        for n, time in enumerate(order(times))
    ]
    assert read("timestamp,value,gpu,phase,pod,memory\n" + "".join(rows)) == list(range(200))


@pytest.mark.parametrize(
    ("title", "times", "labels"),
    [
        ("pod", range(12), "aaaaaabbbbbb"),
        ("host", range(12), "aaaabbbbaaaa"),
        ("uuid", range(12), "abcdefghijkl"),
        ("uuid", [0, 1, 1, *range(2, 11)], "abcdefghijkl"),
        ("status", [0, 1, 1, *range(2, 11)], "aabaaaaaaaaa"),
    ],
    ids=["a restart", "a failover", "IDs of rows", "IDs of rows with one time", "a note on a repeated row"],
)
def test_one_series_is_read_whole_though_its_label_changes(read, title, times, labels):
    rows = [f"{START + time},{n},{label}\n" for n, (time, label) in enumerate(zip(times, labels, strict=True))]
    assert read(f"timestamp,value,{title}\n" + "".join(rows)) == list(range(12))


def test_series_are_found_though_each_lacks_a_sample(read):
    rows = [(pod, START + n, n) for n in range(10) for pod in PODS if (pod, n) not in (("api-0", 0), ("api-1", 9))]
    rows = [row for row in rows if row[::2] not in (("api-1", 4), ("api-0", 5))]
    with pytest.raises(InputError, match="several series by 'team'"):
        read(table("team,timestamp,value", "{pod},{time},{value}", rows))


def test_a_file_is_refused_before_its_first_row_however_late_the_second_series_begins(tmp_path):
    rows = [(f"api-{pod}", START + time, 1) for pod in range(30) for time in range(1500 if pod == 0 else 2)]
    (tmp_path / "load.csv").write_text(table("team,timestamp,value", "{pod},{time},{value}", rows))
    with pytest.raises(InputError, match=r"line 1502: .*'api-19' and more; pick"):
        next(read_series(str(tmp_path / "load.csv"), pytest.fail))


@pytest.mark.parametrize(("header", "choices"), [("Date,Time,value", ()), ("Date,Time,load", ()), ("Date,Time,a", "a")])
def test_a_date_and_a_time_in_two_columns_are_one_timestamp(tmp_path, header, choices):
    (tmp_path / "load.csv").write_text(f"{header}\n2026-02-09,23:59:00,1\n2026-02-10,09:00:00,2\n")
    points = read_series(str(tmp_path / "load.csv"), pytest.fail, column=choices)
    assert [(point.time_s - START, point.value) for point in points] == [(-32_460, 1), (0, 2)]


def test_a_value_that_is_named_like_a_time_stays_the_value(read):
    assert read("step,time\n0,0.25\n1,0.5\n") == [0.25, 0.5]
    assert read("offset,bytes\n0,1770714000\n") == [1770714000]
