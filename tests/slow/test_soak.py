"""Six days of rounds in minutes, with the node churning and the driver failing: nothing may grow.

The real scheduler, collectors, analysis, encoders and worker process run here. Only the scheduler's clock, and
those by which the host and the workloads age, are the test's: each round moves them on by an interval.
"""

import asyncio
import gc
import logging
import os
import random
import shutil
import sys
import threading
from collections import Counter, deque
from itertools import pairwise
from statistics import median
from types import SimpleNamespace
from typing import NamedTuple

import psutil
import pytest

from rigvitals.analysis import signals
from rigvitals.daemon import analysis
from rigvitals.daemon.config import load_config
from rigvitals.daemon.registry import COLLECTORS, Registry
from rigvitals.daemon.scheduler import Scheduler
from rigvitals.failures import Cause
from rigvitals.gpu.nvidia import supervisor
from rigvitals.metrics.encoding import Format
from rigvitals.system import host
from tests.support.cluster import GIB, Node, container_id, pod_uid
from tests.support.driver import hopper, mig_device
from tests.support.scrapes import Scrape, write_tree

ROUNDS = int(os.environ.get("SOAK_ROUNDS", 100_000))
SEED = int(os.environ.get("SOAK_SEED", 1))
INTERVAL_S = 5
CHURNED = ("gpu", "workloads", "filesystem", "processes", "analysis")
SOURCES = ("cpu", "meminfo")
MIB = 2**20
ONE_LINK = {"field.91": 1} | {f"nvlink.{link}": None for link in range(1, 18)}  # 18 only make a round slower
CALLS = ("GetPowerUsage", "GetUtilizationRates", "GetClockInfo", "GetFieldValues", "GetSamples", "GetUUID")


class Size(NamedTuple):
    objects: int  # blocks of Python's allocator, which show a leak long before the kernel's count does
    resident_bytes: int
    threads: int
    descriptors: int
    series: int
    children: int


class World:
    """As many pods, processes and mounts at every moment, but never the same ones."""

    def __init__(self, root, driver):
        self.node, self.driver, self.chance = Node(root), driver, random.Random(SEED)
        self.happened, self._serial = Counter(), 1000
        self._pods, self._processes, self._mounts = deque(), deque(), deque()
        self._service = None
        self._fault = {}
        write_tree(root, {"proc/2/comm": "kthreadd", "proc/loadavg": "1 1 1", "proc/vmstat": "oom_kill 0\n"})
        write_tree(root, {"proc/stat": "cpu0 1 0 1 1 0 0 0 0\n"})
        for change in (self.replace_pod, self.replace_process, self.replace_mount):
            change()
            change()
        self.restart_service()
        self.start_gpu_jobs()

    def churn(self):
        for change, odds in ((self.replace_pod, 50), (self.replace_process, 10), (self.replace_mount, 25)):
            if self.chance.randrange(odds) == 0:
                change()

    def disturb_the_driver(self):
        if self._fault:
            if self.chance.randrange(20) == 0:
                self.heal()
        elif self.chance.randrange(100) == 0:
            self.restart_service()
            self.start_gpu_jobs()
        elif self.chance.randrange(200) == 0:
            self._start_fault()

    def heal(self):
        self._fault = {}
        self.start_gpu_jobs()

    def replace_pod(self):
        name = f"job-{self._next('pod')}"
        self.node.pod(name, anon=self.chance.randrange(GIB), limit=2 * GIB)
        self.node.cgroup(self.node.pod_path(name), kills=int(self.chance.random() < 0.2))
        if len(self._pods) == 1:
            old = self._pods.popleft()
            self.node.remove(self.node.pod_path(old))
            shutil.rmtree(self.node.root / f"log/pods/ml_{old}_{pod_uid(old)}")
            (self.node.root / f"log/containers/{old}_ml_main-{container_id(f'{old}/main')}.log").unlink()
        self._pods.append(name)

    def restart_service(self):
        """One pod lasts throughout. Its container, which has no name, is killed for memory again and again."""
        if self._service:
            self.node.remove(self._service[0])
            shutil.rmtree(self.node.root / f"proc/{self._service[1]}")
        pid = self._next("restart")
        self._service = self.node.pod("service", f"life-{pid}", logs=False, pids=[pid], kills=1), pid

    def replace_process(self):
        self._processes.append(pid := self._next("process"))
        self.node.process(pid, name=b"tool-%d" % pid, pages=self.chance.randrange(10**6))
        if len(self._processes) > 2:
            shutil.rmtree(self.node.root / f"proc/{self._processes.popleft()}")

    def replace_mount(self):
        self._mounts.append(number := self._next("mount"))
        if self.chance.random() < 0.9:  # the rest give an error
            (self.node.root / f"mnt/{number}").mkdir(parents=True)
        if len(self._mounts) > 2:
            shutil.rmtree(self.node.root / f"mnt/{self._mounts.popleft()}", ignore_errors=True)
        lines = (f"{n} 1 0:{n} / /mnt/{n} rw - nfs server:/{n} rw\n" for n in self._mounts)
        write_tree(self.node.root, {"proc/1/mountinfo": "".join(lines)})

    def start_gpu_jobs(self):
        jobs = {"compute.0": f"{self._service[1]} {GIB}", "compute.1": f"{self._processes[-1]} {GIB}"}
        load = {"utilization": self.chance.randrange(101), "memory_used": self.chance.randrange(60) * GIB}
        self.driver.install(hopper(0, **jobs, **load) | ONE_LINK | self._fault)

    def _start_fault(self):
        chance = self.chance
        call = f"fault.nvmlDevice{chance.choice(CALLS)}"
        faults = {
            "error": {call: chance.choice([2, 4, 7, 10, 999])},
            "lost": {"fault": 15},
            "hang": {call: "hang"},
            "slow": {call: "sleep:5"},
            "crash": {call: "segv"},
            "nonsense": {"temperature": 2**32 - 1, "power_mw": 2**32 - 1},
            "mig": {"mig": 1, "utilization": None} | mig_device(0, chance.randrange(14), "1g.10gb", 9984, 1),
            "xid": {},
        }
        kind = chance.choice(sorted(faults))
        self.happened[kind] += 1
        if kind == "xid":
            self.driver.xid(0, chance.choice([13, 31, 48, 63, 79, 119]))
        else:
            self._fault = faults[kind]
            self.start_gpu_jobs()

    def _next(self, kind):
        self.happened[kind] += 1
        self._serial += 1
        return self._serial


class Stepped(Scheduler):
    def __init__(self):
        self.now, self._over = 0, asyncio.Event()
        super().__init__(lambda: self.now)

    async def round(self):
        self.now += INTERVAL_S
        self.tick()
        await self.settle()

    async def settle(self):
        while any(job.running_since is not None or job.asked is not None for job in self._jobs.values()):
            self._over.clear()
            await self._over.wait()

    def _finish(self, *result):
        super()._finish(*result)
        self._over.set()


class Rig:
    """To be made on a running event loop."""

    def __init__(self, world, monkeypatch):
        self.world, self.scheduler, self.registry = world, Stepped(), Registry()
        self.rounds = self.gpu_rounds = 0
        clock = SimpleNamespace(monotonic=lambda: self.scheduler.now, time=lambda: self.scheduler.now)
        monkeypatch.setattr(analysis, "time", clock)
        monkeypatch.setattr(host, "time", clock)
        monkeypatch.setattr(signals, "_SLOW_ROUNDS", 3)  # or the detectors of means would go on filling to the very end
        monkeypatch.setattr(supervisor, "FIRST_RETRY_S", 0.02)
        monkeypatch.setattr(supervisor, "LONGEST_RETRY_S", 0.05)
        monkeypatch.setattr(self.registry, "_scheduler", self.scheduler)
        root = world.node.root
        timings = "".join(f"  {name}: {{interval: 100s}}\n" for name in COLLECTORS if name not in CHURNED + SOURCES)
        write_tree(root, {"settings.yaml": f"collectors:\n{timings}"})
        flags = world.node.settings | {"rootfs": root, "sysfs": root / "sys", "state_dir": root / "state"}
        flags |= {"enable": "processes", "disable": "perf,diskstats,netdev"}
        self.registry.apply(load_config(root / "settings.yaml", {}, {k: str(v) for k, v in flags.items()}))
        self.registry._built["workloads"][1]._clock = clock.monotonic

    async def run(self, rounds, faults=True):
        for _ in range(rounds):
            self.world.churn()
            if faults:
                self.world.disturb_the_driver()
            await self.round()

    async def round(self):
        await self.scheduler.round()
        self.rounds += 1
        self.gpu_rounds += any(gpu.up for gpu in self.registry.gpus())
        # The GPU's alone may be down: any other failure would be a fault of ours, such as an exception.
        failures = {name: result.down for name, result in self.scheduler.results().items() if result.down}
        assert failures.keys() <= {"gpu"}, failures
        assert all(failure.cause is not Cause.BUG for failure in failures.values()), failures
        if self.rounds % 3 == 0:
            self.scheduler.snapshot().body(Format.OPENMETRICS, gzip=True)

    async def measure(self):
        """With the driver well, so that one measurement is like the next."""
        self.world.heal()
        for _ in range(3000):
            await self.round()
            scrape = Scrape(self.scheduler.snapshot().body(Format.OPENMETRICS).decode(), openmetrics=True)
            if scrape.select("workload_gpu_memory_bytes", kind="pod") and scrape.select("gpu_utilization_ratio"):
                break
            await asyncio.sleep(0.01)
        else:
            pytest.fail("the GPU never came back")
        series, me = len(scrape.samples), psutil.Process()
        del scrape
        gc.collect()
        counts = (threading.active_count(), me.num_fds(), series, len(me.children()))
        return Size(sys.getallocatedblocks(), me.memory_info().rss, *counts)

    def worker_size(self):
        (worker,) = map(psutil.Process, self.registry.worker_pids())
        return worker.pid, worker.num_threads(), worker.num_fds(), worker.memory_info().rss


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_memory_threads_descriptors_and_series_stay_flat(driver, tmp_path, monkeypatch):
    monkeypatch.setattr(logging.getLogger("rigvitals"), "disabled", True)  # pytest would keep every record
    world = World(tmp_path / "node", driver)

    async def soak():
        rig = Rig(world, monkeypatch)
        try:
            await rig.scheduler.settle()
            sizes = []
            for _ in range(45):
                await rig.run(ROUNDS // 50)
                sizes.append(await rig.measure())
                print(rig.rounds, sizes[-1], flush=True)
            # The stand-in keeps every scenario that it has read, so the worker is weighed while that stays the same.
            await rig.run(ROUNDS // 50, faults=False)
            worker = [rig.worker_size()]
            await rig.run(4 * ROUNDS // 50, faults=False)
            return rig, sizes, [*worker, rig.worker_size()]
        finally:
            await rig.scheduler.close(within_s=5)

    rig, sizes, (worker_before, worker_after) = asyncio.run(soak())
    # By the end of the first third, every bounded memory has filled: the longest holds 8,192 means of 3 rounds.
    early, late = (Size(*map(median, zip(*part, strict=True))) for part in (sizes[15:22], sizes[-7:]))
    print(f"{rig.rounds} rounds, {rig.gpu_rounds} with the GPU up: {dict(world.happened)}")
    print(f"early: {early}\nlate: {late}\nworker: {worker_before} to {worker_after}")
    assert len(world.happened) == 12, "some kind of change or fault never came up"
    assert rig.gpu_rounds > 0.6 * rig.rounds
    assert late.objects - early.objects < 2000
    # A leak rises all the time. One step is let off: resident memory jumps by 2 MB when a large table is moved.
    steps = [after.resident_bytes - before.resident_bytes for before, after in pairwise(sizes[15:])]
    assert sum(steps) - max(steps) < MIB
    assert max(steps) < 3 * MIB
    assert late.series - early.series < 20  # each new kind of driver error has a counter
    assert (late.threads, late.descriptors, late.children) == (early.threads, early.descriptors, 1)
    assert worker_after[:3] == worker_before[:3]
    assert worker_after[3] - worker_before[3] < MIB / 2
