import json
import socket

import pytest

from tests.support.driver import hopper
from tests.support.programs import rigvitals


def checks(*flags):
    result = rigvitals("doctor", "--json", "--listen", "127.0.0.1:0", *flags)
    assert (result.returncode, result.stderr) == (0, "")
    return {check["subject"]: check for check in json.loads(result.stdout)}


def test_every_subject_is_covered_and_whatever_does_not_work_has_a_fix(driver, tmp_path):
    driver.install(hopper(0), hopper(1, fault=15), hopper(2, **{"fault.nvmlDeviceGetUtilizationRates": "hang"}))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        flags = ["--listen", f"127.0.0.1:{taken.getsockname()[1]}", "--pod-resources-socket", tmp_path / "none"]
        found = checks(*flags, "--cgroupfs", tmp_path)
    expected = {"driver": "works", "GPU 0": "works", "GPU 1": "broken", "GPU 2": "broken", "cgroups": "absent"}
    expected |= {"kubelet socket": "absent", "port": "broken"}
    assert {subject: found[subject]["state"] for subject in expected} == expected
    for subject in (*expected, "PID namespace", "perf counters"):
        assert (found[subject]["state"] == "works") != bool(found[subject]["fix"]), subject


@pytest.mark.parametrize(("fault", "words"), [("hang", "did not answer"), (18, "reload the module"), (9, "modprobe")])
def test_a_sick_driver_is_named_with_its_fix(driver, fault, words):
    driver.install(hopper()).set({"fault": fault})
    lines = " ".join(rigvitals("doctor", "--listen", "127.0.0.1:0").stdout.split())
    assert lines.startswith("broken driver")
    assert words in lines
