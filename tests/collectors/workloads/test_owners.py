"""Whose a workload is, what belongs to it, and what only looks as if it did."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from rigvitals.metrics.catalog.gpu import GpuId
from rigvitals.system import descendants
from rigvitals.system.cgroup_paths import parse_unit
from rigvitals.system.pids import read_stat
from rigvitals.system.podresources import Allocation
from rigvitals.system.slurm import SlurmJob
from tests.support.cluster import GIB, container_id
from tests.support.scrapes import write_tree

MIB = 2**20


def job_path(node):
    return "/system.slice/slurmstepd.scope/job_42" if node.version == 2 else "/slurm/uid_1000/job_42"


@pytest.mark.parametrize("pids", [[], [10]], ids=["from another PID namespace", "with the host's PIDs"])
@pytest.mark.parametrize("logs", [True, False])
def test_the_sandbox_is_no_container_while_the_pod_has_no_other(node, logs, pids):
    node.pod("neighbour", logs=logs)
    node.cgroup(node.pod_path("train"), anon=MIB)
    path = node.pod("train", "sandbox", logs=False, anon=MIB, pids=pids)
    for pid in pids:
        node.process(pid, path, name=b"pause")
    assert list(node.read().by("container", "workload_memory_bytes").values()) == [GIB]


def test_with_no_logs_a_container_as_small_as_the_sandbox_is_still_one(node):
    for pid, name in ((10, "pause"), (11, "sleep")):
        node.process(pid, node.pod("tiny", name, logs=False, anon=MIB, pids=[pid]), name=name.encode())
    assert list(node.read().by("container", "workload_memory_bytes")) == [container_id("tiny/sleep")[:12]]


def test_our_own_pod_and_other_monitors_own_no_gpu(node2):
    node2.configure(own_pod="ml/named", monitoring_pods=re.compile("ml/dcgm-.*"))
    for name in ("named", "dcgm-x7", "not-dcgm-x7", "train"):
        node2.pod(name)
    node2.pod("ours", pids=[os.getpid()])
    node2.gpu(0)
    node2.allocations = [
        Allocation("ml", n, "main", "GPU-0") for n in ("named", "ours", "dcgm-x7", "not-dcgm-x7", "train")
    ]
    assert node2.read().by("pod", "workload_gpu_allocated") == {"not-dcgm-x7": 1, "train": 1}


def test_a_job_has_its_user_with_no_prolog_and_the_rest_with_one(node):
    write_tree(node.root, {"etc/passwd": "root:x:0:0::/:\nbob:x:10001:1000::/:\nalice:x:1000:100::/:\n"})
    job = node.cgroup(job_path(node))
    node.cgroup(f"{job}/step_0/slurm", pids=[9])
    node.process(10, node.cgroup(f"{job}/step_0/user", pids=[10]), uid=1000)
    node.gpu(0)
    assert node.read().by("user", "workload_info", account="") == {"alice": 1}
    node.jobs = {id: SlurmJob("alice", "physics", "main", "40_2", (GpuId("0", "GPU-0"),)) for id in ("42", "43")}
    scrape = node.read()
    assert scrape.by("user", "workload_info", account="physics", partition="main", array_id="40_2") == {"alice": 1}
    assert scrape.by("workload", "workload_gpu_allocated") == {"42": 1}, "a record with no cgroup is a stale one"


@pytest.mark.parametrize(("elsewhere", "limit"), [(4 * MIB, GIB), (5 * GIB, 8 * GIB)])
def test_the_limit_of_a_step_counts(node, elsewhere, limit):
    job = node.cgroup(job_path(node), anon=900 * MIB + elsewhere, limit=8 * GIB)
    node.cgroup(f"{job}/step_batch", anon=elsewhere, limit=8 * GIB)
    step = node.cgroup(f"{job}/step_0/user", anon=900 * MIB, limit=GIB)
    scrape = node.read()
    assert scrape.get("workload_memory_headroom_bytes") == 124 * MIB
    assert scrape.get("workload_memory_limit_bytes") == limit, "the job's memory never seems to be past its limit"
    node.remove(step)
    assert node.read().get("workload_memory_limit_bytes") == 8 * GIB


def test_a_process_counts_with_its_descendants_but_for_other_workloads(node):
    service = "/system.slice/train.service"
    for pid, parent in {10: 1, 11: 10, 12: 11, 20: 10, 21: 20, 30: 1}.items():
        node.process(pid, service, parent=parent, uid=1234)
    node.process(13, node.cgroup(f"/docker/{'a' * 64}"), parent=10)
    write_tree(node.root, {"proc/10/cgroup": f"4:memory:{service}\n1:name=systemd:{service}\n"})
    node.gpu(0, (10, GIB), (20, GIB))
    scrape = node.read()
    sizes = scrape.by("workload", "workload_memory_anonymous_bytes", kind="process")
    assert sizes == {"python/10": 3 * 3072000, "python/20": 2 * 3072000}
    assert scrape.by("user", "workload_info", workload="python/10", unit="train.service") == {"1234": 1}
    (node.root / "proc/12/stat").unlink()
    assert node.read().get("workload_cpu_seconds_total", workload="python/10", mode="user") == 6, "it never falls"


@pytest.mark.parametrize(
    ("text", "unit"),
    [
        ("0::/user.slice/user-1000.slice/session-3.scope", "session-3.scope"),
        ("0::/user.slice/user-1000.slice/user@1000.service/app.slice/train.service/sub", "train.service"),
        ("4:memory:/x.service\n1:name=systemd:/system.slice/jupyter@a.service\n", "jupyter@a.service"),
        ("0::/", ""),
    ],
)
def test_the_unit_of_a_process(text, unit):
    assert parse_unit(text) == unit


FORKING = """
import os, sys
inherited = b"x" * (int(sys.argv[1]) << 20)
for _ in range(3):
    if not os.fork():
        own = b"y" * (int(sys.argv[2]) << 20)
        os.write(1, b".")
        break
sys.stdin.read()
"""


@pytest.mark.parametrize("may_read_pss", [True, False])
@pytest.mark.parametrize(("inherited", "each"), [(0, 100), (200, 0), (200, 50)])
def test_real_workers_count_what_they_hold_and_share_what_they_inherit(inherited, each, may_read_pss, monkeypatch):
    if not may_read_pss:
        monkeypatch.setattr(descendants.Descendants, "_read_pss", lambda *_: None)
    command = [sys.executable, "-c", FORKING, str(inherited), str(each)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        job.stdout.read(3)
        usage = descendants.Descendants(Path("/proc")).read({job.pid: read_stat("/proc", job.pid)}, (), 0)[job.pid]
    assert 0 < usage.anonymous_bytes / MIB - (inherited + 3 * each) < 20
