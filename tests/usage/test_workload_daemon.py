"""The report on what the real daemon saw, and a real Prometheus scraped."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import closing

import pytest

from rigvitals.cli import main
from tests.support.cgroups import container_cgroup
from tests.support.cluster import GIB, Kubelet, Node, container_id, pod_resources
from tests.support.driver import hopper, uuid
from tests.support.programs import Prometheus
from tests.support.scrapes import eventually

MIB = 2**20
LEAK = """import time
kept, start = [], time.monotonic()
while True:
    kept.append(b'x' * 2**19)
    time.sleep(max(0, start + len(kept) / 8 - time.monotonic()))
"""  # 4 MiB a second


@pytest.fixture
def report_on(capsys):
    def report_on(prometheus, name):
        status = main(["usage", "--prometheus", f"127.0.0.1:{prometheus.port}", "--workload", name, "--json"])
        out, err = capsys.readouterr()
        assert (status, err) == (0, "")
        return json.loads(out)

    return report_on


def test_a_pod_on_a_shared_card_and_an_idle_one_through_its_end(serve, driver, tmp_path, report_on):
    node = Node(tmp_path / "node")
    node.pod("train", pids=[10], anon=3 * GIB, limit=8 * GIB, quota=2)
    node.pod("train", "proxy", anon=GIB)
    node.pod("other", pids=[20])
    shared = {"compute.0": f"10 {2 * GIB}", "compute.1": f"20 {GIB}", "busy.0": "10 60", "busy.1": "20 20"}
    driver.install(hopper(0, **shared), hopper(1, utilization=0))
    with closing(Kubelet()) as kubelet:
        kubelet.reply = pod_resources({"train": [f"{uuid(0)}::0", uuid(1)], "other": [f"{uuid(0)}::1"]})
        daemon = serve("--interval", "300ms", *node.flags(), "--pod-resources-socket", kubelet.socket)
        daemon.until(
            lambda s: s.get("workload_gpu_utilization_ratio", pod="train") and s.select("workload_gpu_allocated")
        )
        with Prometheus(tmp_path, {"rigvitals": daemon.port}, "500ms") as prometheus:
            eventually(lambda: prometheus.query('count_over_time(workload_info{pod="train"}[1m]) > 7'))
            running = report_on(prometheus, "train")
            kubelet.reply = pod_resources({"other": [f"{uuid(0)}::1"]})
            shutil.rmtree(node.root / "proc/10")
            node.remove(node.pod_path("train"))
            eventually(lambda: not prometheus.query('workload_gpu_allocated{pod="train"}'))
            time.sleep(2)  # a report ends at a whole second
            found = report_on(prometheus, "ml/train")
    assert (running["state"], found["state"], found["oom_kills"]) == ("running", "finished", 0)
    keys = ("container", "memory_peak_bytes", "memory_limit_bytes", "memory_limit_is_requested", "cpu_limit_cores")
    parts = [tuple(map(part.get, keys)) for part in found["parts"]]
    assert parts == [("main", 3 * GIB, 8 * GIB, True, 2), ("proxy", GIB, 1024 * GIB, False, 16)]
    gpus = [(gpu["uuid"], gpu["shared"], gpu["busy_ratio"], gpu["memory_peak_bytes"]) for gpu in found["gpus"]]
    assert gpus == [(uuid(0), True, pytest.approx(0.6, abs=0.1), 2 * GIB), (uuid(1), False, 0, None)]
    assert found["gpu_hours"] * 3600 == pytest.approx(1.5 * found["duration_s"], rel=0.2)
    assert (found["gpu_energy_joules"] > 0, found["lines_to_paste"]) == (True, [])


@pytest.mark.slow
def test_a_real_leak_that_the_kernel_kills(serve, tmp_path, report_on):
    daemon, id = serve("--interval", "200ms", "--disable", "gpu"), container_id(f"{tmp_path}/leak")
    with Prometheus(tmp_path, {"rigvitals": daemon.port}, "500ms") as prometheus:
        eventually(lambda: prometheus.query("up == 1"))
        with container_cgroup(id, 96 * MIB) as enter:
            assert subprocess.run([*enter, sys.executable, "-c", LEAK]).returncode == -9
            time.sleep(0.5)
        time.sleep(3)
        found = report_on(prometheus, f"container/{id[:12]}")
    (part,) = found["parts"]
    assert (found["state"], found["oom_kills"], found["gpu_hours"], found["next_time"]) == ("finished", 1, None, [])
    assert (part["memory_limit_bytes"], part["memory_limit_is_requested"], part["killed"]) == (96 * MIB, True, True)
    assert (part["memory_pattern"], part["node_cpus"]) == ("leak", os.cpu_count())
    assert part["memory_growth_bytes_per_second"] == pytest.approx(4 * MIB, rel=0.1)
