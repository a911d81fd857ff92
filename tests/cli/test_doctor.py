import json
import os
import socket
import subprocess
from pathlib import Path

import pytest

from tests.support.driver import hopper, mig_device, recordings, uuid
from tests.support.needs import shared_data
from tests.support.programs import RIGVITALS, rigvitals


def checks(*flags, status=0):
    result = rigvitals("doctor", "--json", "--listen", "127.0.0.1:0", *flags)
    assert (result.returncode, result.stderr) == (status, "")
    return {check["subject"]: check for check in json.loads(result.stdout)}


def test_every_subject_is_covered_and_whatever_does_not_work_has_a_fix(driver, tmp_path):
    driver.install(hopper(0), hopper(1, fault=15), hopper(2, **{"fault.nvmlDeviceGetUtilizationRates": "hang"}))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        flags = ["--listen", f"127.0.0.1:{taken.getsockname()[1]}", "--pod-resources-socket", tmp_path / "none"]
        found = checks(*flags, "--cgroupfs", tmp_path, status=1)
    expected = {"driver": "works", "GPU 0": "works", "GPU 1": "broken", "GPU 2": "broken", "cgroups": "absent"}
    expected |= {"kubelet socket": "absent", "port": "broken"}
    assert {subject: found[subject]["state"] for subject in expected} == expected
    for subject in (*expected, "PID namespace", "perf counters"):
        assert (found[subject]["state"] == "works") != bool(found[subject]["fix"]), subject


@pytest.mark.parametrize(("fault", "words"), [("hang", "did not answer"), (18, "reload the module"), (9, "modprobe")])
def test_a_sick_driver_is_named_with_its_fix(driver, fault, words):
    driver.install(hopper()).set({"fault": fault})
    lines = " ".join(rigvitals("doctor", "--listen", "127.0.0.1:0", "--gpu-timeout", "5s").stdout.split())
    assert lines.startswith("broken driver")
    assert words in lines


@pytest.mark.parametrize(
    ("changes", "status"), [({}, 0), ({"reasons": 0x48}, 0), ({"fault": 15}, 1), ({"remapped.3": 1}, 1)]
)
def test_the_status_is_1_only_if_something_is_broken(driver, changes, status):
    driver.install(hopper(0), hopper(1, **changes))
    assert (checks(status=status)["GPU 1"]["state"] == "broken") == status


def test_a_slow_driver_and_a_running_daemon_are_not_broken(driver, serve):
    driver.install(*map(hopper, range(4))).make_awkward(init_ms=1200)
    daemon = serve("--disable", "gpu")
    found = checks("--listen", f"127.0.0.1:{daemon.port}", "--gpu-timeout", "50s")
    assert {found[subject]["state"] for subject in ("driver", "GPU 0", "GPU 3", "port")} == {"works"}


def test_with_too_few_descriptors_the_fix_names_the_limit(driver):
    driver.install(hopper())
    command = ["sh", "-c", 'ulimit -n 10; exec "$@"', "sh", *RIGVITALS, "doctor", "--json", "--listen", "127.0.0.1:0"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    found = {check["subject"]: check for check in json.loads(result.stdout)}
    assert (result.returncode, found["driver"]["finding"]) == (1, "Too many open files")
    assert "ulimit -n" in found["driver"]["fix"]
    assert not any("reboot" in check["fix"] for check in found.values())


@pytest.fixture
def compare(driver, tmp_path):
    """Loads a recording into the stand-in, and has `nvidia-smi` print it."""

    def run(file, *flags, **changes):
        path = shared_data("recordings") / file
        version, cards = recordings.load(path)
        driver.set({"driver": version}).install(cards[0] | changes, *cards[1:])
        (tmp_path / "nvidia-smi").write_text(f'#!/bin/sh\n[ "$*" = "-q -x" ] && cat {path}\n')
        (tmp_path / "nvidia-smi").chmod(0o755)
        return rigvitals("doctor", "--compare", *flags, env=os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"})

    return run


@pytest.mark.parametrize(
    "file", ["h100-x8-580.xml", "gb200-x4-580.xml", "a100-mig-535.xml", "t4-515.xml", "quadro-p400-418.xml"]
)
def test_on_real_cards_nothing_differs_from_nvidia_smi_and_every_call_is_timed(compare, file):
    result = compare(file, "--json")
    found = json.loads(result.stdout)
    assert (result.returncode, [pair for pair in found["readings"] if pair["differs"]]) == (0, [])
    assert sum(pair["gpu"] == 0 and None not in pair.values() for pair in found["readings"]) >= 20
    calls = {call["call"]: call for call in found["calls"]}
    assert calls["nvmlDeviceGetPcieThroughput"]["median_seconds"] >= 0.02  # which the stand-in sleeps
    assert {"nvmlInit", "nvmlDeviceGetFieldValues", "nvmlDeviceGetComputeRunningProcesses_v3"} < calls.keys()


def test_a_wrong_unit_an_absent_reading_and_a_made_up_one_are_marked_and_jitter_is_not(compare):
    jitter = {"temperature": 30, "power_mw": 73_000, "utilization": 4}
    result = compare("h100-x8-580.xml", **jitter, **{"field.74": 7015662857, "memory_temperature": None, "fan": 0})
    marked = [line.split()[:2] for line in result.stdout.splitlines() if line.endswith("DIFFERS")]
    names = ["gpu_memory_temperature_celsius", "gpu_fan_speed_ratio", "gpu_throttled_seconds_total"]
    assert (result.returncode, marked) == (1, [["0", name] for name in names])


def test_without_nvidia_smi_the_comparison_says_so(driver, tmp_path):
    driver.install(hopper())
    result = rigvitals("doctor", "--compare", env=os.environ | {"PATH": str(tmp_path)})
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "cannot run nvidia-smi" in result.stderr


def test_a_capture_names_nobody_and_gives_the_same_readings_on_the_stand_in(driver, serve, tmp_path):
    split = mig_device(0, 1, "3g.40gb", 40448, 100) | {"mig": 1, "utilization": None, "instance1.gpm.2": 60}
    odd = {"temperature": 511, "fault.nvmlDeviceGetMarginTemperature": 999, "field.82": "!999", "gpm": 0}
    driver.install(hopper(0, **{"compute.0": f"{os.getpid()} 1000"}), hopper(1, **split), hopper(2, **odd))
    capture = tmp_path / "gpus.txt"
    assert rigvitals("doctor", "--capture", capture).returncode == 0
    for secret in (uuid(0)[4:], "MIG-00000001", "165000000000", "serial", f"={socket.gethostname()}\n"):
        assert secret not in capture.read_text()

    def readings(**environment):
        daemon = serve("--interval", "200ms", environment=environment)
        daemon.until(lambda s: len(s.select("gpu_power_watts")) == 3 and s.select("gpu_mig_sm_active_ratio"))
        scrape = daemon.until(lambda s: s.select("gpu_sm_active_ratio", gpu=0) and s.select("gpu_bottleneck", gpu=2))
        moving = ("busy_seconds_total", "joules_total", "read_errors_total")
        return {
            (s.name, *(value for label, value in s.labels.items() if label not in ("uuid", "mig_uuid", "serial"))): (
                None if s.name.endswith(moving) else s.value
            )
            for s in scrape.samples
            if s.name.startswith(("gpu_", "workload_gpu_memory")) and s.name != "gpu_bottleneck"
        }

    assert readings(RIGVITALS_SCENARIO=str(capture)) == readings()
    again = rigvitals("doctor", "--capture", capture)
    assert (again.returncode, "File exists" in again.stderr) == (2, True)


def test_an_xid_that_the_daemon_holds_makes_the_gpu_broken_and_its_file_is_left_as_it_is(driver, tmp_path):
    driver.install(hopper(0), hopper(1))
    boot_id = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    saved = json.dumps({"version": 1, "boot_id": boot_id, "gpus": {uuid(1): {"xids": [48]}, "damaged": 1}})
    (state := tmp_path / "state").mkdir()
    (state / "gpu-health.json").write_text(saved)
    found = checks("--state-dir", state, status=1)
    assert (found["GPU 0"]["state"], found["GPU 1"]["state"]) == ("works", "broken")
    assert [file.read_text() for file in state.iterdir()] == [saved]


def test_a_driver_that_takes_longer_to_start_than_the_timeout_is_waited_for(driver):
    driver.set({"init_ms": 1500}).install(*map(hopper, range(3)), hopper(3, **{"ecc.0.1": 5}))
    found = checks("--gpu-timeout", "5s", status=1)
    assert [found[name]["state"] for name in ("driver", "GPU 2", "GPU 3")] == ["works", "works", "broken"]


def test_it_checks_what_the_daemon_runs_with(driver, tmp_path, monkeypatch):
    (tmp_path / "daemon.yaml").write_text(f"disable: [gpu, filesystem]\npod_resources_socket: {tmp_path}/own.sock\n")
    monkeypatch.setenv("RIGVITALS_CONFIG", str(tmp_path / "daemon.yaml"))
    found = checks()
    assert "own.sock" in found["kubelet socket"]["finding"]
    assert found["driver"]["finding"] == "its collector is turned off"
    assert "filesystem" not in found["host"]["finding"]


def test_a_collector_whose_hardware_is_missing_is_not_said_to_work(driver, tmp_path, monkeypatch):
    monkeypatch.setenv("RIGVITALS_DISABLE", "gpu,health")
    monkeypatch.setenv("RIGVITALS_SYSFS", str(tmp_path))
    working = checks()["host"]["finding"].split(", ")
    assert "loadavg" in working
    assert "nvme" not in working
