"""Inputs that once broke a parser. These need no fuzzer, and run with the ordinary tests."""

import pytest

from rigvitals.daemon.config import load_config
from rigvitals.errors import InputError
from rigvitals.failures import Cause
from rigvitals.system.files import read_int, read_line, read_text
from rigvitals.system.podresources import parse_allocations
from tests.slow.fuzz_targets import FILES, TARGETS, daemons_collectors
from tests.support.scrapes import collected, write_tree

NO_FLOAT, NO_INT = "9" * 400, "9" * 5000  # too long for Python to make one of
DISK = " 8 0 sda {} 2 3 4 5 6 7 8 9 10 11\n"


@pytest.mark.parametrize("number", [NO_FLOAT, NO_INT, "-1", "nan", "²", ""], ids=lambda n: f"{n[:3]}:{len(n)}")
@pytest.mark.parametrize("name", FILES)
def test_no_number_in_a_kernel_file_spoils_the_scrape(name, number, tmp_path):
    run = TARGETS[name].prepare(tmp_path)
    for seed in TARGETS[name].seeds():
        content = seed[1:].decode()
        for old in {word for word in content.replace("=", " ").replace("-", " ").split() if word[0].isdigit()}:
            run(seed[:1] + number.join(content.rsplit(old, 1)).encode())


@pytest.mark.parametrize(
    ("collector", "file", "content"),
    [
        ("cpu", "stat", "cpu0 true 0 1 1 0\n"),
        ("stat", "stat", "btime \n"),
        ("loadavg", "loadavg", "Infinity 0.20 0.30 1/100 4242\n"),
        ("filefd", "sys/fs/file-nr", "0\t5\n"),
        ("diskstats", "diskstats", DISK.format(-1)),
        ("diskstats", "diskstats", DISK.format(NO_FLOAT)),
        ("netdev", "net/dev", "\n\neth0: 1 2 x\n"),
    ],
    ids=lambda value: value[:12],
)
def test_a_malformed_table_is_named_and_gives_no_reading(collector, file, content, tmp_path):
    scrape = collected(daemons_collectors(procfs=write_tree(tmp_path, {file: content}))[collector])
    assert (scrape.samples, scrape.causes) == ([], [Cause.MALFORMED])
    assert scrape.said == f"{file} in procfs is not in the kernel's format"


def test_a_cpu_whose_number_is_too_long_for_a_path_costs_no_other(tmp_path):
    proc = write_tree(tmp_path, {"stat": f"cpu{NO_INT} 1 0 1 1 0\ncpu0 100 0 1 1 0\n"})
    assert collected(daemons_collectors(procfs=proc)["cpu"]).get("node_cpu_seconds_total", cpu="0", mode="user") == 1


def test_a_mount_point_with_a_nul_costs_only_itself(tmp_path):
    lines = "1 1 8:1 / /a\0b rw - ext4 /dev/a rw\n2 1 8:2 / / rw - ext4 /dev/b rw\n"
    collector = daemons_collectors(procfs=write_tree(tmp_path, {"1/mountinfo": lines}))["filesystem"]
    scrape = collected(collector)
    assert scrape.by("device", "node_filesystem_device_error") == {"/dev/a": 1, "/dev/b": 0}
    assert scrape.said == "/a\0b: not a path"


def test_a_file_with_no_end_is_given_up():
    with pytest.raises(OSError, match="larger than 64 MiB"):
        read_text("/dev/zero")
    assert (read_line("/dev/zero"), read_int("/dev/zero")) == (None, None)


@pytest.mark.parametrize("size", [2047, 2048, 2049, 70_000])
def test_a_file_of_any_length_is_read_whole(size, tmp_path):
    assert read_line(write_tree(tmp_path, {"file": "x" * size}) / "file") == "x" * size


def test_a_path_that_no_file_can_have_is_refused():
    with pytest.raises(InputError, match="--state-dir: the value holds half of a UTF-16 pair"):
        load_config(None, {}, {"state_dir": "/a\ud800"})
    assert bytes(load_config(None, {}, {"state_dir": "/a\udcff"}).state_dir) == b"/a\xff"


def _field(number, content):
    size, length = len(content), b""
    while size > 127:
        size, length = size >> 7, length + bytes([size & 127 | 128])
    return bytes([number << 3 | 2]) + length + bytes([size]) + content


def test_a_kubelet_reply_of_countless_tiny_fields_is_refused():
    with pytest.raises(ValueError, match="more than 100,000 fields"):
        parse_allocations(_field(1, b"") * 100_001)
    pod = _field(1, _field(3, _field(2, _field(2, b"") * 50_000)))
    assert len(parse_allocations(pod * 2)) == 100_000
    with pytest.raises(ValueError, match="more than 100,000 devices"):
        parse_allocations(pod * 3)


_STATE = b'{"version": 1, "boot_id": null, "gpus": {"GPU-0": {"xids": [%s], "energy_joules": %s}}}'
_LOG = b"timestamp, index, power.draw [W]\n2026/04/25 16:06:06.780, %s, %s\n"
_RECORDING = TARGETS["recording"].seeds()[0]
FINDS = [
    ("nvidia_smi_log", _LOG % (NO_INT.encode(), b"250 W")),
    ("nvidia_smi_log", _LOG % (b"0", b"1" + b" " * 60_000 + b"1")),  # took time by the square of the spaces
    ("recording", _RECORDING.replace(b'"memory_limit_bytes":9', b'"memory_limit_bytes":1e-320')),
    ("recording", _RECORDING.replace(b'"elapsed_seconds":3', b'"elapsed_seconds":1e-320')),
    ("saved_state", _STATE % (b"1e999", b"1.5")),
    ("saved_state", _STATE % (b"79", b"[]")),
    ("saved_state", _STATE % (b"79", NO_FLOAT.encode())),
    ("dcgm_counters", b"DCGM_FI_DEV_POWER_USAGE, gauge, a\0b\n"),
    ("kubelet_stream", b"\0\0\0\x04\0\0\0\0\0" + b"\0\0\0\x0c\0\0\0\0\0"),  # SETTINGS, then ORIGIN
]


@pytest.mark.parametrize(("name", "data"), FINDS, ids=[f"{name}-{number}" for number, (name, _) in enumerate(FINDS)])
def test_a_find_no_longer_breaks_the_promise_of_its_target(name, data, tmp_path):
    TARGETS[name].prepare(tmp_path)(data)
