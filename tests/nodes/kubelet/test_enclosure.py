"""The node changes nothing of the host, and leaves nothing behind."""

import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from tests.nodes.kubelet.enclosure import own_cgroups
from tests.nodes.kubelet.machine import Machine
from tests.nodes.kubelet.node import running_node
from tests.support.needs import ROOT
from tests.support.scrapes import eventually

pytestmark = [pytest.mark.nodes, pytest.mark.timeout(1200)]

# What a kubelet, containerd, the bridge plugin and the chart set or make on an ordinary node.
SYSCTLS = ("vm/overcommit_memory", "vm/panic_on_oom", "kernel/panic", "kernel/panic_on_oops", "net/ipv4/ip_forward")
SYSCTLS += ("kernel/keys/root_maxkeys", "kernel/keys/root_maxbytes", "kernel/hostname")
FOLDERS = ("/var/lib/kubelet", "/var/lib/containerd", "/var/lib/cni", "/var/log/containers", "/run/containerd")
FOLDERS += ("/var/lib/rigvitals", "/run/rigvitals-empty", "/opt/containerd", "/sys/fs/cgroup/memory/kubepods")


def host():
    return {
        "sysctls": [Path("/proc/sys", name).read_text() for name in SYSCTLS],
        "folders": [folder for folder in FOLDERS if os.path.exists(folder)],
        "mounts": Path("/proc/self/mountinfo").read_text(),
        "links": socket.if_nameindex(),
    }


def traces(name):
    return [place / name for place in (*own_cgroups(), Path("/tmp")) if (place / name).exists()]


def test_a_node_that_has_run_the_chart_leaves_the_host_as_it_was(tmp_path, images, driver_library):
    with ThreadPoolExecutor(1) as outside:  # its thread stays in the host's network
        before = outside.submit(host).result()
        with running_node(tmp_path, images, driver_library, podLogsDir="/var/log/elsewhere") as node:
            # This also shows that the kubelet leaves /var/log/containers where it is when the pods' logs move.
            exporter = node.install(hostPaths={"podLogs": "/var/log/elsewhere"})
            exporter.until(lambda scrape: scrape.select("workload_info", pod=exporter.name))
            exporter.until(lambda scrape: scrape.select("workload_memory_bytes", container="rigvitals"))
            assert outside.submit(host).result() == before
            assert len(traces(node.machine.root.name)) > 1
            processes = node.machine.init.children(recursive=True)
            assert {"kubelet", "containerd", "pause", "rigvitals"} <= {process.name() for process in processes}
    assert host() == before
    assert not traces(node.machine.root.name)
    assert not [process for process in processes if process.is_running()]


def test_a_machine_goes_away_when_the_test_run_is_killed():
    Machine()  # to skip where there can be none
    source = "with Machine() as machine: print(machine.root.name, machine.init.pid, flush=True); input()"
    command = [sys.executable, "-c", f"from {Machine.__module__} import Machine\n{source}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd=ROOT) as run:
        name, pid = run.stdout.readline().split()
        init = psutil.Process(int(pid))
        assert traces(name)
        run.kill()
    eventually(lambda: not traces(name) and not init.is_running(), 120)
