"""The useful subset of host readings that psutil gives on a system without /proc, such as macOS."""

import re
from collections.abc import Iterator

from rigvitals.collectors import Unavailable
from rigvitals.collectors.host import cpu, disks, memory, network, system
from rigvitals.metrics.model import Sample

# psutil is imported where it is used: on Linux the daemon never needs it.


def collect_nothing() -> Iterator[Sample]:
    raise Unavailable("this system has no /proc")


def collect_cpu() -> Iterator[Sample]:
    import psutil

    for number, times in enumerate(psutil.cpu_times(percpu=True)):
        for mode, seconds in times._asdict().items():
            if mode in cpu.MODES:
                yield cpu.CPU, (str(number), mode), seconds


def collect_stat() -> Iterator[Sample]:
    import psutil

    yield cpu.TOTALS["btime"], (), psutil.boot_time()


def collect_load() -> Iterator[Sample]:
    import psutil

    for metric, value in zip(system.LOAD, psutil.getloadavg(), strict=True):
        yield metric, (), value


def collect_memory() -> Iterator[Sample]:
    import psutil

    ram, swap = psutil.virtual_memory(), psutil.swap_memory()
    fields = {"MemTotal": ram.total, "MemFree": ram.free, "MemAvailable": ram.available}
    for field, value in (fields | {"SwapTotal": swap.total, "SwapFree": swap.free}).items():
        yield memory.MEMINFO[f"{field}_bytes"], (), value


def collect_disks(exclude: re.Pattern[str] | None) -> Iterator[Sample]:
    import psutil

    for name, io in psutil.disk_io_counters(perdisk=True).items():
        if not (exclude and exclude.search(name)):
            yield disks.READS, (name,), io.read_count
            yield disks.READ_BYTES, (name,), io.read_bytes
            yield disks.WRITES, (name,), io.write_count
            yield disks.WRITTEN_BYTES, (name,), io.write_bytes


def collect_traffic(exclude: re.Pattern[str] | None) -> Iterator[Sample]:
    import psutil

    for name, io in psutil.net_io_counters(pernic=True).items():
        if not (exclude and exclude.search(name)):
            yield network.TRAFFIC["receive", "bytes"], (name,), io.bytes_recv
            yield network.TRAFFIC["receive", "packets"], (name,), io.packets_recv
            yield network.TRAFFIC["transmit", "bytes"], (name,), io.bytes_sent
            yield network.TRAFFIC["transmit", "packets"], (name,), io.packets_sent
