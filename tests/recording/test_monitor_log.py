"""Logs of `nvidia-smi dmon` and `pmon`. The columns and their widths follow logs that people have published."""

import pytest

from rigvitals import read_recording
from rigvitals.recording import process_samples
from tests.support.needs import shared_data

NAMES = "gpu pwr gtemp mtemp sm mem enc dec jpg ofa mclk fb bar1 ccpm pclk"
UNITS = "Idx W C C % % % % % % MHz MB MB MB MHz"
CARDS = ["0 300 61 - 98 41 0 0 - - 9501 2048 5 0 1905", "1 100 34 - 96 39 0 0 - - 9501 1024 5 0 1905"]
RIGHT = [(3000, 0.98, 2048), (1000, 0.96, 1024)]
STAMPS = {"D": ("Date", "YYYYMMDD"), "T": ("Time", "HH:MM:SS")}


def log(rounds, names=NAMES, units=UNITS, options="DT", delimiter=None, step_s=1):
    """Write a log that begins five seconds before midnight, and repeats its header."""

    def line(mark, stamps, cells):
        cells = [*stamps, *cells.split()]
        return mark + (delimiter.join(cells) if delimiter else " ".join(f"{cell:>6}" for cell in cells)) + " \n"

    text = ""
    for count, rows in enumerate(rounds):
        if count % 4 == 0:
            text += "".join(line("#", [STAMPS[o][n] for o in options], c) for n, c in enumerate((names, units)) if c)
        day, second = divmod(86_395 + count * step_s, 86_400)
        stamps = {"D": f"2026021{day}", "T": f"{second // 3600:02}:{second // 60 % 60:02}:{second % 60:02}"}
        text += "".join(line(" ", [stamps[option] for option in options], row) for row in rows)
    return text


DMON = log([CARDS] * 11)


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "gpu.log").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_recording(tmp_path / "gpu.log", **options)

    return read


def figures(recording):
    def rounded(value, unit=1):
        return None if value is None else round(value / unit, 3)

    return [
        (rounded(gpu["energy_joules"]), rounded(gpu["utilization_ratio"]), rounded(gpu["peak_memory_bytes"], 2**20))
        for gpu in recording.summary()["gpus"]
    ]


def test_the_case_has_two_gpus_that_compute():
    summary = read_recording(shared_data("cases/dmon.log")).summary()
    assert (summary["duration_seconds"], summary["bottleneck"], summary["warnings"]) == (30, "compute", [])
    assert [gpu["energy_joules"] for gpu in summary["gpus"]] == [9000, 8400]


SPELLINGS = {
    "-o DT": DMON,
    "-o T over midnight": log([CARDS] * 11, options="T"),
    "-d 5": log([CARDS] * 3, step_s=5),
    "csv": log([CARDS] * 11, delimiter=", "),
    "csv without marks": log([CARDS] * 11, delimiter=", ").replace("#", ""),
    "csv,nounit": log([CARDS] * 11, units="", delimiter=", "),
    "an old driver": log([["0 300 61 98 2048", "1 100 34 96 1024"]] * 11, "gpu pwr temp sm fb", "Idx W C % MB"),
    "PowerShell": DMON.replace("\n", "\r\n").encode("utf-16"),
    "a byte-order mark": DMON.encode("utf-8-sig"),
    "titles and comments": "GPU pwr log\n# gpu sm clocks locked\n\n" + DMON,
    "columns moved": "".join(
        ",".join(reversed(line.split())) + "\n" for line in log([CARDS] * 11, units="").replace("#", "").splitlines()
    ),
    "no last line end": DMON.rstrip(),
    "one cell a line": "".join(f'"{line}"\n' for line in DMON.splitlines()),
    "German spreadsheet": log([CARDS] * 11, delimiter=";")
    .replace("20260210", "10.02.2026")
    .replace("20260211", "11.02.2026")
    .replace(";2048", ";2.048"),
}


@pytest.mark.parametrize("content", SPELLINGS.values(), ids=SPELLINGS)
def test_dmon_reads_the_same_however_it_was_written(read, content):
    assert figures(read(content)) == RIGHT


def test_every_column_that_a_recording_has_comes_in_its_unit(read):
    names = "gpu pwr gtemp sm mem pclk pviol tviol fb rxpci txpci smutil mmaact dram fp16 fp32 nvltx"
    _, row = read(log([["3 250 60 90 40 1500 100 0 1024 2 1 80 70 50 75 - 4"]], names, ""))
    assert row == pytest.approx(
        {"type": "gpu", "elapsed_seconds": 0, "gpu": 3, "power_watts": 250, "temperature_celsius": 60}
        | {"utilization_ratio": 0.9, "memory_bandwidth_ratio": 0.5, "sm_active_ratio": 0.8, "math_active_ratio": 0.75}
        | {"sm_clock_hertz": 1.5e9, "throttled": 0, "memory_used_bytes": 2**30, "nvlink_tx_bytes_per_second": 2**22}
        | {"pcie_rx_bytes_per_second": 2**21, "pcie_tx_bytes_per_second": 2**20}
    )


def test_a_dash_is_no_zero(read):
    assert figures(read(log([["0 - 90"], ["0 - -"], ["0 - 90"]], "gpu pwr sm", ""))) == [(None, 0.9, None)]


def test_a_run_that_was_appended_may_have_other_columns(read):
    later = log([["0 50 100"]] * 11, "gpu sm pwr", "").replace("2026021", "2027021")
    assert figures(read(log([["0 100 50"]] * 11, "gpu pwr sm", "") + later)) == [(2000, 0.5, None)]


@pytest.mark.parametrize("options", ["", "D"])
def test_a_log_without_times_says_what_is_assumed_also_in_the_report(read, options):
    with pytest.warns(UserWarning, match=r"line 3: .*taken to be 1 s apart.* -o DT"):
        summary = read(log([CARDS] * 11, options=options)).summary()
    assert [gpu["energy_joules"] for gpu in summary["gpus"]] == [3000, 1000]
    assert "1 s apart" in summary["warnings"][0]


@pytest.mark.parametrize("delimiter", [None, ", "])
def test_columns_name_those_of_a_log_with_no_header(read, delimiter):
    bare = log([CARDS] * 11, "", "", delimiter=delimiter)
    with pytest.raises(ValueError, match="line 1: the log has no header; name its 17 columns"):
        read(bare)
    assert figures(read(bare, columns=["Date", "Time", *NAMES.split()])) == RIGHT


@pytest.mark.parametrize("delimiter", [None, ", "])
@pytest.mark.parametrize("cut", [3, 9, 60])
def test_a_cut_off_last_line_loses_only_itself(read, delimiter, cut):
    with pytest.warns(UserWarning, match="line 28: the last line is cut off"):
        assert figures(read(log([CARDS] * 11, delimiter=delimiter)[:-cut])) == [RIGHT[0], (900, 0.96, 1024)]


def test_a_message_among_the_rows_is_left_out(read):
    with pytest.warns(UserWarning, match="'Failed to.* is not a row"):
        assert figures(read(DMON + "Failed to get the utilisation\n")) == RIGHT


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("".join(DMON.splitlines(True)[:2]), "no rows under its header"),
        (log([["0 0 0 0"]], "gpu sbecc dbecc pci", ""), "line 1: .*dmon -s pum"),
        (DMON.replace("  300 ", " ", 1), "line 3: .* does not fit the 17 columns"),
        (DMON.replace("300", "3O0"), "line 3: pwr: '3O0' is not a number"),
        (DMON.replace("23:59:56", "23:59"), "line 5: .*not a full, unambiguous time"),
        (DMON.replace("23:59:56", "22:59:56"), "line 5: time goes back"),
        (log([CARDS] * 3, options="T").replace("23:59:56", "22:59:56"), "line 5: time goes back"),
        (DMON + log([CARDS], options=""), "line 29: a log of another command or another -o"),
        (log([["256 300"]], "gpu pwr", ""), "line 2: gpu: '256' is not below 256"),
    ],
)
def test_a_log_that_has_lost_its_meaning_is_refused_with_the_cause(read, content, words):
    with pytest.raises(ValueError, match=words):
        read(content).summary()


PMON = {"names": "gpu pid type sm mem enc dec jpg ofa fb ccpm command", "units": "Idx # C/G % % % % % % MB MB name"}
TRAINER, DESKTOP = "0 4711 C 90 30 - - - - 2000 0 python", "0 812 G 5 1 - - - - 48 0 Web Content"
RESTING, EMPTY = "0 4711 C - - - - - - 2000 0 python", "1" + " -" * 11


@pytest.mark.filterwarnings("ignore:.*has no times")
@pytest.mark.parametrize("spelling", [{}, {"options": "T"}, {"options": ""}, {"delimiter": ", "}])
def test_pmon_gives_the_sums_of_each_gpus_processes_and_no_energy(read, spelling):
    recording = read(log([[DESKTOP, TRAINER, EMPTY]] * 11, **PMON, **spelling))
    assert figures(recording) == [(None, 0.95, 2048), (None, 0, 0)]
    assert (recording.summary()["duration_seconds"], recording.summary()["bottleneck"]) == (10, "compute")


def test_without_times_a_round_of_one_gpu_ends_where_a_process_comes_again(read):
    rounds = [["0" + EMPTY[1:]], [DESKTOP, TRAINER], [DESKTOP, TRAINER], [TRAINER], ["0" + EMPTY[1:]]]
    with pytest.warns(UserWarning, match="has no times"):
        rows = [row for row in read(log(rounds, **PMON, options="")) if row["type"] == "gpu"]
    assert [(row["elapsed_seconds"], row["memory_used_bytes"] / 2**20) for row in rows] == list(
        enumerate([0, 2048, 2048, 2000, 0])
    )


def test_processes_together_are_at_most_fully_busy(read):
    assert figures(read(log([[TRAINER, TRAINER.replace("4711", "4712")]] * 3, **PMON))) == [(None, 1, 4000)]


def test_a_dash_of_pmon_is_zero_only_if_the_log_shows_that_it_can_measure(read):
    assert figures(read(log([[RESTING]] * 5 + [[TRAINER]] * 5, **PMON))) == [(None, 0.45, 2000)]
    with pytest.warns(UserWarning, match="line 3: no process shows its utilisation"):
        assert figures(read(log([[RESTING, EMPTY]] * 10, **PMON))) == [(None, None, 2000), (None, None, 0)]


def test_more_processes_than_the_limit_are_refused(read, monkeypatch):
    monkeypatch.setattr(process_samples, "MAX_PROCESSES", 1)
    with pytest.raises(ValueError, match="line 4: more than 1 processes"):
        read(log([[DESKTOP, TRAINER]], **PMON))
