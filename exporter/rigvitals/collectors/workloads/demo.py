"""Simulated pods on the simulated GPUs: healthy, held back by one hot GPU, starved, leaking, and idle."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from rigvitals.collectors import Result
from rigvitals.collectors.workloads.samples import as_samples
from rigvitals.collectors.workloads.shares import Part, Shares
from rigvitals.gpu.demo import pid_of
from rigvitals.gpu.reading import GpuReading
from rigvitals.metrics.catalog.workloads import WorkloadId
from rigvitals.system.workloads import Budget, Usage, WorkloadReading

_GIB = 2**30
_LEAK_LASTS_S = 1200  # then it is killed, and starts again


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


PODS = (
    Pod("healthy-training", (0,), 5.5, 16, 42, 128, read_bytes_per_s=8e7),
    Pod("straggling-training", (1, 2, 3), 14, 48, 150, 384, read_bytes_per_s=2e8),
    Pod("starved-training", (4,), 1.98, 2, 11, 32, throttled=0.9, read_bytes_per_s=1e7),
    Pod("leaking-server", (5,), 2.5, 8, 6, 16, leaks=True),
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
        ids = {pod: WorkloadId("pod", f"simulated/{pod.name}", "simulated", pod.name) for pod in PODS}
        owners = {pid_of(index): Part(id, "main") for pod, id in ids.items() for index in pod.gpus}
        allocated = [(owners[pid_of(gpu.index)], gpu.id) for gpu in gpus if pid_of(gpu.index) in owners]
        shares, unowned = self._shares.divide(gpus, owners, allocated, {})
        kills = {id: (now - self._began) // _LEAK_LASTS_S if pod.leaks else 0 for pod, id in ids.items()}
        readings = [
            WorkloadReading(
                id, f"simulated-{pod.name}", now, {"main": self._usage(pod, now)}, shares.get(id, ()), kills[id]
            )
            for pod, id in ids.items()
        ]
        return Result(as_samples(readings, unowned, 0), reading=readings)

    def _usage(self, pod: Pod, now: float) -> Usage:
        elapsed_s = now - self._began
        leaked_gib = (pod.limit_gib - pod.memory_gib) * (elapsed_s / _LEAK_LASTS_S % 1) if pod.leaks else 0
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
            peak_bytes=limit if pod.leaks and elapsed_s >= _LEAK_LASTS_S else used,
            anonymous_bytes=used - used // 16,
            shared_bytes=used // 16,
            swap_bytes=0,
            memory_limit_bytes=limit,
            headroom_bytes=limit - used,
            budgets=[Budget(elapsed_s // _LEAK_LASTS_S if pod.leaks else 0, used, limit - used)],
            **{name: round(rate * elapsed_s, 3) for name, rate in rates.items()},
        )
