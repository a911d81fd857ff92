"""The parts of the host's reading as samples: CPU time, memory, disks and network. They also feed the analysis."""

from collections.abc import Sequence
from functools import lru_cache

from rigvitals.collectors import Result
from rigvitals.metrics.catalog.node import Cpu, Disks, Meminfo, Netdev
from rigvitals.metrics.model import Metric, Sample
from rigvitals.system.host import CPU_MODES, HostSampler, IoReading

_CPU_METRICS = [*[Cpu.SECONDS] * len(CPU_MODES), Cpu.GUEST, Cpu.GUEST]


@lru_cache(8192)  # the encoder compares the same tuples at once
def _cpu_labels(cpu: str) -> list[tuple[str, str]]:
    return [(cpu, mode) for mode in (*CPU_MODES, "user", "nice")]


def collect_cpu(sampler: HostSampler) -> Result:
    reading = sampler.cpu()
    samples: list[Sample] = []
    for cpu, seconds in reading.seconds.items():
        samples += zip(_CPU_METRICS, _cpu_labels(cpu), seconds, strict=False)
    return Result(samples, reading=reading)


def collect_meminfo(sampler: HostSampler) -> Result:
    reading = sampler.memory()
    return Result([(Meminfo.FIELD[name], (), value) for name, value in reading.fields.items()], reading=reading)


def collect_disks(sampler: HostSampler) -> Result:
    return _by_device(sampler.disks(), Disks.COLUMNS)


def collect_traffic(sampler: HostSampler) -> Result:
    return _by_device(sampler.network(), Netdev.COLUMNS)


def _by_device(reading: IoReading, columns: Sequence[tuple[Metric, float]]) -> Result:
    samples = [
        (metric, (name,), value * unit)
        for name, device in reading.devices.items()
        for (metric, unit), value in zip(columns, device.columns, strict=False)
        if value is not None
    ]
    return Result(samples, reading=reading)
