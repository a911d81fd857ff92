"""Simulated pods on the simulated GPUs: healthy, held back by one hot GPU, starved, leaking, and idle."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from rigvitals.collectors import Result
from rigvitals.collectors.workloads.samples import as_samples
from rigvitals.collectors.workloads.shares import Part, Shares
from rigvitals.gpu.demo import FIRST_AGE_S, LEAKING, LIFE_S, server_life
from rigvitals.gpu.reading import GpuReading
from rigvitals.metrics.catalog.workloads import WorkloadId
from rigvitals.system.workloads import Budget, ProcessInfo, Usage, WorkloadReading, WorkloadsReading

_GIB = 2**30


class Pod(NamedTuple):
    name: str
    gpus: tuple[int, ...]
    cores: float
    cpu_limit: float
    memory_gib: float
    limit_gib: float
    throttled: float = 0
    read_bytes_per_s: float = 0
    leaks: bool = False
    program: str = "python"

    @property
    def id(self) -> WorkloadId:
        return WorkloadId("pod", f"simulated/{self.name}", "simulated", self.name)


PODS = (
    Pod("healthy-training", (0,), 5.5, 16, 42, 128, read_bytes_per_s=8e7),
    Pod("straggling-training", (1, 2, 3), 14, 48, 150, 384, read_bytes_per_s=2e8),
    Pod("starved-training", (4,), 1.98, 2, 11, 32, throttled=0.9, read_bytes_per_s=1e7),
    Pod("leaking-server", (LEAKING,), 2.5, 8, 6, 16, leaks=True, program="model-server"),
    Pod("idle-notebook", (6,), 0.01, 4, 3, 16),
    Pod("web", (), 0.4, 2, 0.5, 2),
)


class SimulatedPods:
    def __init__(self, gpus: Callable[[], Sequence[GpuReading]], clock: Callable[[], float] = time.monotonic) -> None:
        self._gpus = gpus
        self._clock = clock
        self._began = clock()
        self._shares = Shares()

    def __call__(self) -> Result:
        gpus, now = self._gpus(), self._clock()
        held = [(pod, gpu) for pod in PODS for gpu in gpus if gpu.index in pod.gpus]
        pods = {process.pid: pod for pod, gpu in held for process in gpu.processes or ()}
        owners = {pid: Part(pod.id, "main") for pid, pod in pods.items()}
        shares, unowned = self._shares.divide(gpus, owners, [(Part(pod.id, "main"), gpu.id) for pod, gpu in held], {})
        readings = [self._reading(pod, now)._replace(gpus=shares.get(pod.id, ())) for pod in PODS]
        processes = {pid: ProcessInfo(pod.program, "simulated", pod.id) for pid, pod in pods.items()}
        return Result(as_samples(readings, unowned, 0), reading=WorkloadsReading(readings, processes=processes))

    def past(self) -> list[list[WorkloadReading]]:
        """Return rounds of the leaking server's memory from before the start, so that its forecast is there at once."""
        moments = [self._began - ago_s for ago_s in range(int(FIRST_AGE_S), 0, -2)]
        readings = [self._reading(pod, moment) for pod in PODS if pod.leaks for moment in moments]
        return [
            [r._replace(containers={"main": Usage(r.taken_s, budgets=r.containers["main"].budgets)})] for r in readings
        ]

    def _reading(self, pod: Pod, now: float) -> WorkloadReading:
        kills, age_s = server_life(now - self._began) if pod.leaks else (0, now - self._began)
        containers = {"main": _usage(pod, now, kills, age_s)} if age_s >= 0 else {}
        return WorkloadReading(pod.id, f"simulated-{pod.name}", now, containers, oom_kills=kills)


def _usage(pod: Pod, now: float, kills: int, age_s: float) -> Usage:
    leaked_gib = (pod.limit_gib - pod.memory_gib) * age_s / LIFE_S if pod.leaks else 0
    used, limit = round((pod.memory_gib + leaked_gib) * _GIB), pod.limit_gib * _GIB
    rates = {"user_s": 0.9 * pod.cores, "system_s": 0.1 * pod.cores, "throttled_s": pod.throttled * pod.cores}
    rates |= {"periods": 10, "throttled_periods": 10 * pod.throttled}
    rates |= {"minor_faults": 2000 * pod.cores, "major_faults": 0}
    rates |= {"read_bytes": pod.read_bytes_per_s, "write_bytes": 1e4}
    rates |= {
        "cpu_waiting_s": 0.6 * pod.throttled,
        "memory_waiting_s": 0,
        "io_waiting_s": pod.read_bytes_per_s / 1e10,
    }
    return Usage(
        now,
        cpu_limit_cores=pod.cpu_limit,
        memory_bytes=used,
        peak_bytes=limit if kills else used,
        anonymous_bytes=used - used // 16,
        shared_bytes=used // 16,
        swap_bytes=0,
        memory_limit_bytes=limit,
        headroom_bytes=limit - used,
        budgets=[Budget(kills, used, limit - used)],
        **{name: round(rate * age_s, 3) for name, rate in rates.items()},
    )
