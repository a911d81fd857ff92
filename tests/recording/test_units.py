"""Formatted values. The exports are written by Grafana's own code, in every unit that it has."""

import json
import subprocess
from itertools import combinations
from pathlib import Path

import pytest

from rigvitals.errors import InputError
from rigvitals.inputs.quantities import parse_quantity
from rigvitals.inputs.series import read_series
from tests.support.needs import ROOT, missing, program, shared_data

VALUES = [891, 0, 0.0000042, 0.004, 0.25, 7, 59, 300, 1280, 45_000, 3e6, 7.5e8, 4e10, 2e13, 6e16, 3e19, -3, -45_000]
CUSTOM = ["suffix:pods", "si:tok/s", "si:mtok", "count:jobs/s", "currency:₿"]
NOT_NUMBERS = ("dateTime", "bool", "hex")
DURATIONS = ("dtdurationms", "dtdurations", "dthms", "dtdhms", "clockms", "clocks")  # in whole parts
IN_BASE_UNITS = {
    **dict.fromkeys(("none", "short", "sishort", "sci", "locale", "bytes", "decbytes", "bits", "binBps", "bps"), 1),
    **dict.fromkeys(("watt", "joule", "hertz", "celsius", "reqps", "s", "currencyUSD", "currencySEK", "percent"), 1),
    "percentunit": 100,
    "mbytes": 2**20,
    "decgbytes": 1e9,
    "Mbits": 1e6,
    "kwatt": 1e3,
    "kwatth": 1e3,
    "tflops": 1e12,
    "ns": 1e-9,
    "µs": 1e-6,
    "ms": 1e-3,
    "m": 60,
    "h": 3600,
    "d": 86_400,
    "timeticks": 0.01,
}


@pytest.fixture(scope="module")
def grafana():
    if not (ROOT / "tests/panels/node_modules/.installed").exists():
        missing("needs Grafana's libraries: run tests/panels/install")
    request = json.dumps({"values": VALUES, "units": CUSTOM, "decimals": 7})
    command = [program("node"), Path(__file__).with_name("grafana_exports.cjs")]
    return json.loads(
        subprocess.run(command, input=request, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout
    )


@pytest.fixture
def read(tmp_path):
    def read(text, warn=lambda _: None, **options):
        (tmp_path / "export.csv").write_bytes(text.encode())
        return [point.value for point in read_series(str(tmp_path / "export.csv"), warn, **options)]

    return read


def column(*cells):
    return "Time,load\n" + "".join(f'{row},"{cell}"\n' for row, cell in enumerate(cells))


def test_the_case_of_mixed_prefixes_is_read_in_bytes():
    points = read_series(str(shared_data("cases/grafana-units.csv")), pytest.fail)
    assert [(point.value / 2**20, point.unit) for point in points] == [(v, "B") for v in (891, 904, 1000, 1280, 1536)]


def test_every_unit_of_grafana_keeps_the_ratios_of_its_values(grafana, read):
    exports = {unit: text for unit, text in grafana["units"].items() if not unit.startswith(NOT_NUMBERS + DURATIONS)}
    assert len(exports) > 240
    for unit, text in exports.items():
        values = read(text)
        # Grafana's own years are 365 days in some units and 365.24 in others.
        assert [891 * value / values[0] for value in values] == pytest.approx(VALUES, rel=1e-3, abs=1e-6), unit


def test_values_come_in_base_units(grafana, read):
    found = {unit: read(grafana["units"][unit])[0] / 891 for unit in IN_BASE_UNITS}
    assert found == pytest.approx(IN_BASE_UNITS, rel=1e-6, abs=0)


@pytest.mark.parametrize("unit", DURATIONS)
def test_a_duration_in_parts_is_read_in_seconds(grafana, read, unit):
    header, *rows = grafana["units"][unit].splitlines()
    # These formats drop fractions, and a clock makes nonsense of a negative time.
    kept = {row: v for row, v in zip(rows, VALUES, strict=True) if v % 1 == 0 and v < 1e11 and (v >= 0 or "dt" in unit)}
    seconds = [value / 1000 if unit in ("dtdurationms", "clockms") else value for value in kept.values()]
    assert read("\n".join([header, *kept])) == pytest.approx(seconds)


def test_truth_values_and_hexadecimal_numbers_are_read(grafana, read):
    for unit in ("bool", "bool_yes_no", "bool_on_off"):
        assert read(grafana["units"][unit])[:2] == [1, 0]
    assert read("\n".join(grafana["units"]["hex0x"].splitlines()[:2])) == [891]


@pytest.mark.parametrize("unit", ["hex", "dateTimeAsIso", "dateTimeAsUS", "dateTimeFromNow"])
def test_a_format_that_cannot_be_told_from_others_is_refused(grafana, read, unit):
    with pytest.raises(InputError, match=r"export\.csv, line \d"):
        read(grafana["units"][unit])


def test_no_two_of_grafanas_units_pass_for_one_unless_they_measure_the_same(grafana):
    cells = {text.splitlines()[1].split(",", 1)[1].strip('"').replace('""', '"') for text in grafana["units"].values()}
    kinds = {frozenset(quantity.factors) for cell in cells if (quantity := parse_quantity(cell))}
    overlaps = {unit for a, b in combinations(kinds, 2) for unit in a & b}
    # A bare `m` or `K` has several meanings, and `mg/m³` is a thousandth of `g/m³`.
    assert overlaps <= {"", "%", "m", "s", "g/m³", "g/Nm³", "L/min", "tok"}


def test_series_that_grafana_exports_one_under_another_are_picked_by_name(grafana, read):
    with pytest.raises(InputError, match="several series: 'api-0', 'api-1'; pick one with --column"):
        read(grafana["stacked"])
    assert read(grafana["stacked"], column="api-0") == [0.9, 1.5]
    assert read(grafana["stacked"], column="api-1") == [0.25, None, 90]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["512MiB", "1.5GiB", "0", "∞ B"], [2**29, 1.5 * 2**30, 0, None]),
        (["1,5 kW", "1.234,5\u00a0W"], [1500, 1234.5]),
        (["1,500 kW", "2.5 W"], [1.5e6, 2.5]),
        (["5,50 €", "€ 7"], [5.5, 7]),
        (["2", "500m", "1Ki"], [2, 0.5, 1024]),
        (["1h30m", "45s"], [5400, 45]),
        (["500 m", "1.2 km"], [500, 1200]),
        (["500 m", "1.2"], [500, 1200]),
        (["1.2 ktok/s", "600 tok/s"], [1.2, 0.6]),
    ],
)
def test_units_as_people_and_other_programs_write_them_are_read(read, cells, values):
    assert read(column(*cells)) == values


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        (["891 MiB", "250 W"], "line 3: '250 W' is in 'W', but '891 MiB' on line 2 is in 'B'"),
        (["1 MB/s", "8 Mb/s"], "is in 'b/s', but .* is in 'B/s'"),
        (["20 °C", "68 °F"], "is in '°F', but .* is in '°C'"),
        (["$5", "€5"], r"is in '€', but .* is in '\$'"),
        (["891 MiB", "904"], "'904' has no unit, but"),
        (["5", "6%", "7 K"], "line 4: '7 K' has no unit, but '6%' on line 3 is in '%'"),
        (["5 m", "7", "1 km"], "line 4: '1 km' is in 'm'"),
        (["5E"], "'5E' is not a number"),
        (["1O0"], "'1O0' is not a number"),
        (["<5"], "'<5' is not a number"),
        (["1e99 YiB"], "beyond 1e"),
    ],
)
def test_units_of_two_kinds_and_slips_are_refused_by_name(read, cells, words):
    with pytest.raises(InputError, match=words):
        read(column(*cells))


@pytest.mark.parametrize(("later", "warned"), [("310 K", True), ("1.2 Mil", False)])
def test_a_k_that_may_be_kelvin_is_warned_of(read, later, warned):
    warnings = []
    assert read(column("300 K", later), warnings.append)[0] == 300_000
    assert ["kelvin" in warning for warning in warnings] == [True] * warned
