import os
import subprocess
import sys
import time
from contextlib import ExitStack, closing

import pytest

from tests.support.cgroups import container_cgroup
from tests.support.cluster import GIB, Kubelet, Node, container_id, pod_resources
from tests.support.driver import hopper, mig_device, uuid
from tests.support.scrapes import eventually


def test_from_the_driver_and_the_kubelet_to_the_pods(serve, driver, tmp_path):
    node = Node(tmp_path / "node")
    for name, pids in {"a": [10], "b": [20], "sliced": [30], "idle": []}.items():
        node.pod(name, pids=pids)
    shared = {"compute.0": f"10 {GIB}", "graphics.0": f"10 {GIB}", "compute.1": f"20 {2 * GIB}"}
    shared |= {"busy.0": "10 60", "busy.1": "20 20"}
    sliced = mig_device(0, 1, "7g.80gb", 81000, 5) | {"mig": 1, "utilization": None, "mig0.compute.0": "30 5 1"}
    driver.install(hopper(0, **shared), hopper(1, minor=2, utilization=0), hopper(2, minor=1, **sliced))
    with closing(Kubelet()) as kubelet:
        kubelet.reply = pod_resources({"a": [f"{uuid(0)}::0"], "b": [f"{uuid(0)}::1"], "idle": ["nvidia2"]})
        daemon = serve("--interval", "300ms", *node.flags(), "--pod-resources-socket", kubelet.socket)
        scrape = daemon.until(
            lambda s: (
                s.select("workload_bottleneck", pod="idle", bound="idle")
                and s.get("workload_gpu_energy_joules_total", pod="a")
            )
        )
        assert scrape.by("pod", "workload_gpu_memory_bytes") == {"a": GIB, "b": 2 * GIB, "sliced": 5}
        assert scrape.by("pod", "workload_gpu_utilization_ratio", gpu=0) == pytest.approx({"a": 0.6, "b": 0.2})
        assert scrape.by("gpu", "workload_gpu_allocated", pod="idle") == {"1": 1}
        shares = scrape.by("pod", "workload_gpu_energy_joules_total", gpu=0)
        assert shares["a"] == pytest.approx(3 * shares["b"])
        scrape = daemon.until(lambda s: s.get("workload_gpu_energy_joules_total", pod="a", gpu=0) > shares["a"] + 900)
        assert scrape.get("gpu_unowned_energy_joules_total", gpu=0) < scrape.get("gpu_energy_joules_total", gpu=0) - 5e6
        kubelet.responsive.clear()
        scrape = daemon.until(
            lambda s: not s.select("workload_gpu_allocated") and s.select("workload_gpu_memory_bytes")
        )
        assert scrape.get("rigvitals_collector_up", collector="kubelet") == 0


PROGRAMS = {
    "spin": "while True: pass",
    "chase": "import array\nn = 1 << 23\nring = array.array('q', ((i * 5 + 1) % n for i in range(n)))\n"
    "i = 0\nwhile True: i = ring[i]",
    "reader": "import mmap, os, sys\nblock = mmap.mmap(-1, 1 << 22)\n"
    "file = os.open(sys.argv[1], os.O_RDONLY | os.O_DIRECT)\n"
    "while True: os.preadv(file, [block], 0)",
    "sleeper": "import time; time.sleep(1000)",
    "hog": "import time; time.sleep(2); b'x' * (1 << 28)",
}


@pytest.fixture
def contained(tmp_path):
    """Starts a real program in real cgroups."""
    (tmp_path / "data").write_bytes(os.urandom(1 << 22))
    with ExitStack() as stack:

        def start(name):
            id = container_id(f"{tmp_path}/{name}")
            enter = stack.enter_context(container_cgroup(id))
            command = [*enter, sys.executable, "-c", PROGRAMS[name], tmp_path / "data"]
            stack.callback(stack.enter_context(subprocess.Popen(command)).kill)
            return id[:12]

        yield start


@pytest.mark.parametrize(
    ("program", "with_counters"),
    [("spin", "compute"), ("chase", "memory_bandwidth"), ("reader", "io"), ("sleeper", "idle")],
)
def test_the_verdict_on_a_real_program(serve, contained, program, with_counters):
    workload = contained(program)
    daemon = serve("--interval", "500ms", "--disable", "gpu", "--enable", "perf")
    has_counters = "perf_events_total" in daemon.scrape().names
    expected = with_counters if has_counters or program in ("reader", "sleeper") else "cpu"
    scrape = daemon.until(lambda s: s.select("workload_bottleneck", workload=workload, bound=expected), timeout_s=60)
    assert scrape.get("workload_memory_bytes", kind="container", workload=workload) > 2**20


def test_a_real_oom_kill_is_counted_and_its_victim_can_be_found_afterwards(serve, tmp_path):
    daemon = serve("--interval", "200ms", "--disable", "gpu")
    id = container_id(f"{tmp_path}/hog")
    workload = id[:12]
    with container_cgroup(id, 64 << 20) as enter, subprocess.Popen([*enter, sys.executable, "-c", PROGRAMS["hog"]]):
        assert daemon.until(lambda s: s.get("workload_memory_limit_bytes", workload=workload) == 64 << 20)
        assert eventually(lambda: daemon.scrape().get("workload_oom_kills_total", workload=workload)) == 1
    (ended,) = eventually(lambda: [w for w in daemon.api("now")["ended_workloads"] if w["name"] == workload])
    told = [event["kind"] for event in daemon.api("history")["events"] if event["workload"] == ended["id"]]
    assert sorted(told) == ["kill", "workload_finished", "workload_started"]
    history = daemon.api(f"history/workloads?id={ended['id']}")["workloads"][ended["id"]]
    assert max(filter(None, history["containers"][""]["memory_bytes"])) > 2**20


def test_real_kills_are_counted_though_each_cgroup_comes_and_goes_between_two_rounds(serve, tmp_path):
    daemon = serve("--interval", "8s", "--disable", "gpu")
    expected = {}
    for number in range(12):
        id, is_hog = container_id(f"{tmp_path}/{number}"), number % 3 > 0
        with container_cgroup(id, memory_limit=32 << 20) as enter:
            program = f"b'x' * (1 << {28 if is_hog else 1})"
            assert subprocess.run([*enter, sys.executable, "-c", program]).returncode == -9 * is_hog
            time.sleep(0.15)  # as containerd takes to remove it
        expected[id[:12]] = int(is_hog)
    scrape = daemon.until(lambda s: s.get("workload_oom_kills_total", workload=id[:12]))
    assert {name: scrape.get("workload_oom_kills_total", workload=name) or 0 for name in expected} == expected
    eventually(lambda: f"container/{id[:12]}" in str(daemon.api("history")["events"]))
    kills = [event["workload"] for event in daemon.api("history")["events"] if event["kind"] == "kill"]
    assert {name: kills.count(f"container/{name}") for name in expected} == expected
    assert scrape.get("workload_memory_peak_bytes", workload=id[:12]) == pytest.approx(32 << 20, rel=0.05)
