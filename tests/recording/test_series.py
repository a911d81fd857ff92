import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigvitals.errors import InputError
from rigvitals.inputs.series import read_series

CLEAN = "timestamp,value\n2024-03-15 00:00:00,1.5\n2024-03-15 00:05:00,-2\n2024-03-15 00:10:00,1234.25\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
MIDNIGHT_S = 1710460800  # date -ud 2024-03-15 +%s


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("series") / "load.csv"

    def read(content, warn=pytest.fail, **options):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return list(read_series(str(path), warn, **options))

    return read


SAVED = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16, big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "a title in Windows-1252": ("Température\n" + CLEAN).encode("cp1252"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": SEMICOLONS,
    "Excel's hint": "sep=;\n" + SEMICOLONS,
    "grouped digits": CLEAN.replace("1234.25", '"1,234.25"'),
    "grouped digits and decimal commas": SEMICOLONS.replace("1234", "1.234"),
    "grouped with spaces": SEMICOLONS.replace("1234", "1\u202f234"),
    "a true minus": CLEAN.replace("-2\n", "\u22122\n"),
    "per cent": CLEAN.replace("1.5", "1.5 %"),
    "titles": "CPU load, rack 4\nExported 2024-03-16,\n\n" + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n,\n"),
    "comments": CLEAN + "# end\n",
    "padding": CLEAN.replace(",", " , "),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "no header": CLEAN.partition("\n")[2],
    "other names": CLEAN.replace("timestamp,value", '"Time","gpu 0"'),
    "other columns": "".join(f"x,{b},{a}\n" for a, b in (row.split(",") for row in CLEAN.upper().splitlines())),
    "the header again": CLEAN.replace("-2\n", "-2\ntimestamp,value\n"),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, content):
    found = [(point.time_s - MIDNIGHT_S, point.value, point.digits) for point in read(content)]
    assert found == [(0, 1.5, "1.5"), (300, -2, "-2"), (600, 1234.25, "1234.25")]


@pytest.mark.parametrize("cell", ["", "N/A", "#N/A", "[N/A]", "NaN", "null", "-"])
def test_a_missing_value_keeps_its_row_and_warns(read, cell):
    warnings = []
    assert [point.value for point in read(CLEAN.replace("1.5", cell), warnings.append)] == [None, -2, 1234.25]
    assert "line 2: '2024-03-15 00:00:00' has no value" in warnings[0]


@pytest.mark.parametrize(("later", "first"), [("2,5", 1.234), ("2.5", 1234)])
def test_a_later_row_settles_the_decimal_mark(read, later, first):
    assert [point.value for point in read(f"1;1,234\n2;7\n3;{later}\n")] == [first, 7, 2.5]


@pytest.mark.parametrize(("mark", "value"), [(",", 1.234), (".", 1234)])
def test_the_caller_can_settle_the_decimal_mark(read, mark, value):
    assert read("1;1,234\n", decimal_mark=mark)[0].value == value


BAD = {
    "empty": ("", "line 1: found no timestamp and value"),
    "prose": ("Dear reader\n" * 500, "line 100: found no timestamp and value"),
    "a workbook": (b"PK\x03\x04\x14\x00\x00\x00", "line 1: .*binary.*save it as CSV"),
    "a word": (CLEAN.replace("-2\n", "high\n"), "line 3: 'high' is not a number"),
    "a word first, with no header": ("2024-03-15,high\n2024-03-16,1\n", "line 1: 'high' is not a number"),
    "infinity": (CLEAN.replace("1.5", "inf"), "line 2: 'inf' is not a number"),
    "too large": (CLEAN.replace("1.5", "1e999"), "line 2: .*beyond 1e"),
    "a bare decimal comma": (CLEAN.replace("1.5", "1,5"), "line 2: 3 cells where 2 .*quote"),
    "two marks": (SEMICOLONS.replace("1234,25", "3.5"), "line 4: '3.5' does not use ','"),
    "an open mark": ("timestamp;value\n1;1.234\n", "line 2: .*--decimal"),
    "a total": (CLEAN + "Total,1233.75\n", "line 5: 'Total' is not a timestamp"),
    "cut short": (CLEAN + "2024-03-1", "line 5: .*too few cells"),
    "unnamed columns": ("1,2,3\n", "line 1: more than two columns"),
    "two columns of values": ("when,cpu,gpu\n1,2,3\n", "line 2: .*'cpu', 'gpu'; pick one with --column"),
    "a column that starts late": ("when,cpu,gpu\n1,2,\n2,2,3\n", "line 3: .*'cpu', 'gpu'; pick one with --column"),
    "two values": ("timestamp,value,value\n1,2,3\n", "line 1: two columns"),
    "a huge line": (CLEAN + "1" * 70_000, "line 5: longer than 65536"),
}


@pytest.mark.parametrize(("content", "message"), BAD.values(), ids=BAD)
def test_bad_input_names_the_file_the_line_and_the_cause(read, content, message):
    with pytest.raises(InputError, match=rf"load\.csv, {message}"):
        read(content)


def test_each_kind_of_odd_timestamp_warns_once_and_no_row_is_lost(read):
    warnings = []
    points = read("5,1\n5,2\n5,3\n4,4\n3,5\nweek 9,6\n", warnings.append)
    assert [point.value for point in points] == [1, 2, 3, 4, 5, 6]
    assert [warning.partition("load.csv, ")[2][:22] for warning in warnings] == [
        "line 2: '5' repeats th",
        "line 4: '4' goes back ",
        "line 6: 'week 9' is an",
    ]


@given(st.floats(-1e100, 1e100))
def test_any_value_that_python_writes_is_read_back(read, value):
    assert read(f"timestamp,value\n0,{value!r}\n")[0].value == value


@given(st.sampled_from([b"", b"timestamp,value\n", b"\xff\xfe"]), st.text('012,;.-:/"\n\r\te \xe9', max_size=60))
def test_any_text_is_read_or_refused_with_a_line_number(read, start, text):
    try:
        outcome = all(point.line > 0 for point in read(start + text.encode(), lambda message: None))
    except InputError as error:
        outcome = "load.csv, line " in str(error)
    assert outcome
