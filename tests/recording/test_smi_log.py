import pytest

from rigvitals import read_recording
from tests.support.needs import shared_data

HEADER = "timestamp, index, name, utilization.gpu [%], memory.used [MiB], power.draw [W]\n"
ROWS = [
    f"2026/04/25 16:06:{second:02}.{gpu}00, {gpu}, NVIDIA A100, 90 %, 1500 MiB, {100.5 + 100 * gpu:.2f} W\n"
    for second in range(21)
    for gpu in (0, 1)
]
LOG = HEADER + "".join(ROWS)
BARE = LOG.replace(" %,", ",").replace(" MiB,", ",").replace(" W\n", "\n")


def gpus(tmp_path, content, **options):
    path = tmp_path / "log.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    found = read_recording(path, **options).summary()["gpus"]
    return [(round(gpu["energy_joules"], 2), gpu["peak_memory_bytes"] / 2**20) for gpu in found]


@pytest.mark.parametrize(
    ("name", "columns", "joules"),
    [
        ("a100-step-load.csv", None, 1775.87),
        ("rtx4090-step-load.csv", None, 2843.77),
        ("long-run-5s.csv", "timestamp,utilization.gpu,a,memory.used,b,temperature.gpu,power.draw", 159221.03),
    ],
)
def test_the_energy_of_a_real_log_matches_its_notes(name, columns, joules):
    (gpu,) = read_recording(shared_data("recordings") / name, columns).summary()["gpus"]
    assert gpu["energy_joules"] == pytest.approx(joules, rel=1e-4)


SPELLINGS = {
    "as written": LOG,
    "no units": BARE,
    "PowerShell": LOG.replace("\n", "\r\n").encode("utf-16"),
    "repeated headers": "".join(HEADER + a + b for a, b in zip(ROWS[::2], ROWS[1::2], strict=True)),
    "not available": LOG.replace("100.50 W", "[N/A]", 2).replace("[N/A]", "100.50 W", 1).replace("90 %", "[N/A]"),
    "German spreadsheet": "\ufeff" + BARE.replace(", ", ";").replace(".50", ",5").replace(";1500;", ";1.500;"),
    "thousands": BARE.replace(" 1500,", '"1,500",'),
    "one cell a line": "".join(f'"{line}"\n' for line in LOG.splitlines()),
    "title and empty rows": "My run,,,,,\n,,,,,\n" + LOG + ",,,,,\n",
    "other dates": LOG.replace("2026/04/25", "25.04.2026"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_log_reads_the_same_however_it_was_saved(tmp_path, spelling):
    assert gpus(tmp_path, SPELLINGS[spelling]) == [(2010, 1500), (4010, 1500)]


def test_columns_name_those_of_a_log_with_no_header(tmp_path):
    columns = ["timestamp", "index", "name", "utilization.gpu", "memory.used", "power.draw"]
    assert gpus(tmp_path, "".join(ROWS), columns=columns) == [(2010, 1500), (4010, 1500)]


def test_gpus_with_no_index_are_told_apart_by_their_rhythm(tmp_path):
    with pytest.warns(UserWarning, match="taken as 2 GPUs"):
        assert gpus(tmp_path, LOG.replace("index", "fan")) == [(2010, 1500), (4010, 1500)]


@pytest.mark.parametrize("cut", [3, 6, 30])
def test_a_cut_off_last_line_loses_only_itself(tmp_path, cut):
    with pytest.warns(UserWarning, match="line 43: the last line is cut off"):
        assert gpus(tmp_path, LOG[: -cut - 3]) == [(2010, 1500), (3809.5, 1500)]


def test_gpus_with_no_index_and_no_rhythm_are_told_apart_by_their_model(tmp_path):
    log = LOG.replace("index", "fan").replace(".100, 1, NVIDIA A100", ".500, 1, Tesla T4")
    with pytest.warns(UserWarning, match="taken as 2 GPUs"):
        assert gpus(tmp_path, log) == [(2010, 1500), (4010, 1500)]


def test_a_lost_gpu_is_not_taken_for_another(tmp_path):
    with pytest.warns(UserWarning, match="names no GPU"):
        assert len(gpus(tmp_path, LOG + ROWS[-1].replace(" 1,", " [GPU is lost],"))) == 2


@pytest.mark.parametrize(("working", "verdict"), [(8, "compute"), (2, "compute"), (0, "idle")])
def test_a_log_of_several_gpus_has_the_verdict_of_those_that_worked(tmp_path, working, verdict):
    row = "2026/04/25 16:06:{:02}.000, {}, NVIDIA A100, {} %, 1500 MiB, 100 W\n"
    rows = (row.format(second, gpu, 98 * (gpu < working)) for second in range(31) for gpu in range(8))
    (tmp_path / "log.csv").write_text(HEADER + "".join(rows))
    summary = read_recording(tmp_path / "log.csv").summary()
    assert (summary["bottleneck"], len(summary["gpus"])) == (verdict, 8)


def test_a_pause_of_the_log_adds_no_energy(tmp_path):
    assert gpus(tmp_path, HEADER + ROWS[0].replace(" 16:", " 06:") + LOG) == [(2010, 1500), (4010, 1500)]
    assert gpus(tmp_path, LOG + LOG.replace(" 16:", " 19:")) == [(4020, 1500), (8020, 1500)]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("".join(ROWS), "line 1: the log has no header; name its 6 columns"),
        (LOG.replace("2026/04/25 16:", ""), "line 2: '06:00.000' is not a full.*spreadsheet"),
        (HEADER + "".join(row[:16] + row[23:] for row in ROWS), "many rows share a time.*spreadsheet"),
        (LOG.replace("90 %", "0.9"), "line 2: utilization.gpu: '0.9' is a fraction"),
        (HEADER + "".join(reversed(ROWS)), "line 4: time goes back"),
        (LOG.replace("timestamp", "when"), "line 1: there is no timestamp column"),
    ],
)
def test_a_log_that_has_lost_its_meaning_is_refused_with_the_cause(tmp_path, content, words):
    with pytest.raises(ValueError, match=words):
        gpus(tmp_path, content)
