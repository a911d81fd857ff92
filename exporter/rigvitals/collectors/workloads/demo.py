"""Simulated pods on the simulated GPUs: healthy, held back by one hot GPU, starved, leaking, and idle."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from rigvitals.collectors.workloads.shares import Shares
from rigvitals.gpu.card import View
from rigvitals.gpu.demo import pid_of
from rigvitals.metrics.catalog import workloads as m
from rigvitals.metrics.model import Gauge, Sample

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
    def __init__(self, gpus: Callable[[], Sequence[View]], clock: Callable[[], float] = time.monotonic) -> None:
        self._gpus = gpus
        self._clock = clock
        self._began = clock()
        self._shares = Shares()

    def __call__(self) -> Iterator[Sample]:
        views, elapsed_s = self._gpus(), self._clock() - self._began
        parts = {pod: ("pod", f"simulated/{pod.name}", "simulated", pod.name, "main") for pod in PODS}
        for pod, part in parts.items():
            yield m.INFO, (*part[:4], f"simulated-{pod.name}"), 1
            yield m.OOM_KILLS, part[:4], elapsed_s // _LEAK_LASTS_S if pod.leaks else 0
            yield from _usage(pod, part, elapsed_s)
            yield from ((m.GPU_ALLOCATED, (*part, *v.labels), 1) for v in views if int(v.labels[0]) in pod.gpus)
        owners = {pid_of(index): part for pod, part in parts.items() for index in pod.gpus}
        yield from self._shares.samples(views, owners, (part[:4] for part in parts.values()))
        yield m.DROPPED, (), 0


def _usage(pod: Pod, part: tuple[str, ...], elapsed_s: float) -> Iterator[Sample]:
    leaked_gib = (pod.limit_gib - pod.memory_gib) * (elapsed_s / _LEAK_LASTS_S % 1) if pod.leaks else 0
    used, limit = round((pod.memory_gib + leaked_gib) * _GIB), pod.limit_gib * _GIB
    levels: dict[Gauge, float] = {m.MEMORY: used, m.ANONYMOUS: used - used // 16, m.SHARED: used // 16, m.SWAP: 0}
    levels |= {m.MEMORY_LIMIT: limit, m.HEADROOM: limit - used, m.CPU_LIMIT: pod.cpu_limit}
    yield from ((metric, part, value) for metric, value in levels.items())
    rates = [
        (m.CPU, ("user",), 0.9 * pod.cores),
        (m.CPU, ("system",), 0.1 * pod.cores),
        (m.PERIODS, (), 10),
        (m.THROTTLED_PERIODS, (), 10 * pod.throttled),
        (m.THROTTLED_TIME, (), pod.throttled * pod.cores),
        (m.PAGE_FAULTS, ("minor",), 2000 * pod.cores),
        (m.PAGE_FAULTS, ("major",), 0),
        (m.IO_BYTES, ("read",), pod.read_bytes_per_s),
        (m.IO_BYTES, ("write",), 1e4),
        (m.WAITING, ("cpu",), 0.6 * pod.throttled),
        (m.WAITING, ("memory",), 0),
        (m.WAITING, ("io",), pod.read_bytes_per_s / 1e10),
    ]
    yield from ((metric, (*part, *more), round(rate * elapsed_s, 3)) for metric, more, rate in rates)
