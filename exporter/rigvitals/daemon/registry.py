"""Every collector, by name. To add one, write its module and give it a row in `COLLECTORS`."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

from rigvitals.collectors import Collector, process, textfile
from rigvitals.collectors.gpu import metrics as gpu_metrics
from rigvitals.collectors.gpu.collector import GpuCollector, Settings
from rigvitals.collectors.gpu.dcgm import PREFIX, Counters
from rigvitals.collectors.gpu.protocol import Options
from rigvitals.collectors.gpu.roster import Roster
from rigvitals.collectors.host import (
    cpu,
    disks,
    filesystems,
    hwmon,
    infiniband,
    memory,
    network,
    portable,
    pressure,
    rapl,
    system,
)
from rigvitals.daemon import scheduler
from rigvitals.daemon.scheduler import Plan
from rigvitals.metrics.model import Metric, Template, declared_in

if TYPE_CHECKING:
    from rigvitals.daemon.config import Config


class Entry(NamedTuple):
    """`target` is a collector's class, or a function that collects. Either takes `arguments(config, registry)`."""

    target: Callable[..., Any]
    arguments: Callable[[Config, Registry], tuple[object, ...]]
    declarations: object  # a module, or a tuple of some of its variables
    default: bool = True


def _gpu_settings(config: Config) -> Settings:
    compat = config.dcgm_counters or (Counters() if config.compat == "dcgm" else None)
    return Settings(
        interval_s=config.timing("gpu")[0],
        demo=config.demo,
        options=Options(config.gpu_pcie_sample, config.gpu_fast_sample),
        timeout_s=config.gpu_timeout,
        peak_window_s=config.gpu_peak_window,
        kernel_log=config.kernel_log,
        state_dir=config.state_dir,
        proc=config.procfs,
        dcgm=compat,
        host_name=os.environ.get("NODE_NAME") or system.host_name(config.rootfs),
    )


def _filesystem_arguments(c: Config, _: Registry) -> tuple[object, ...]:
    return c.procfs, c.rootfs, c.mount_exclude, c.fstype_exclude, min(1, min(c.timing("filesystem")) / 2)


def _own_names(config: Config) -> str:
    """A pattern for the metrics that the enabled collectors may give, which a text file must leave alone."""
    rows = [row for name in enabled(config) for row in declarations(name)] + declared_in(vars(scheduler))
    names = [row.name.replace("<field>", ".+") for row in rows]
    names += [name.removesuffix("_total") for name in names if name.endswith("_total")]
    return "|".join(names + ([f"{PREFIX}.*"] if _gpu_settings(config).dcgm else []))


# fmt: off
COLLECTORS = {
    "cpu": Entry(cpu.CpuCollector, lambda c, _: (c.procfs,), (cpu.CPU, cpu.GUEST)),
    "stat": Entry(cpu.collect_stat, lambda c, _: (c.procfs,), (cpu.TOTALS,)),
    "loadavg": Entry(system.collect_load, lambda c, _: (c.procfs,), system.LOAD),
    "meminfo": Entry(memory.collect_meminfo, lambda c, _: (c.procfs,), (memory.MEMINFO,)),
    "vmstat": Entry(memory.collect_vmstat, lambda c, _: (c.procfs,), (memory.VMSTAT,)),
    "pressure": Entry(pressure.collect_pressure, lambda c, _: (c.procfs,), pressure),
    "diskstats": Entry(disks.collect_disks, lambda c, _: (c.procfs, c.disk_exclude), disks),
    "filesystem": Entry(filesystems.FilesystemCollector, _filesystem_arguments, filesystems),
    "netdev": Entry(network.collect_traffic, lambda c, _: (c.procfs, c.network_exclude), (network.TRAFFIC,)),
    "netclass": Entry(network.collect_links, lambda c, _: (c.sysfs, c.network_exclude), (network.UP, network.LINK)),
    "infiniband": Entry(infiniband.collect_infiniband, lambda c, _: (c.sysfs,), infiniband),
    "hwmon": Entry(hwmon.collect_hwmon, lambda c, _: (c.sysfs,), hwmon),
    "rapl": Entry(rapl.collect_rapl, lambda c, _: (c.sysfs,), rapl),
    "filefd": Entry(system.collect_filefd, lambda c, _: (c.procfs,), (system.FILES_ALLOCATED, system.FILES_MAXIMUM)),
    "uname": Entry(system.collect_uname, lambda c, _: (c.procfs, c.rootfs), (system.UNAME,)),
    "time": Entry(system.collect_time, lambda c, _: (), (system.TIME, system.ZONE)),
    "textfile": Entry(textfile.TextfileCollector, lambda c, _: (c.textfile_dir, _own_names(c)), textfile),
    "gpu": Entry(GpuCollector, lambda c, r: (_gpu_settings(c), r.roster(c.demo)), gpu_metrics),
    "process": Entry(process.ProcessCollector, lambda c, r: (r.worker_pids,), process),
}
_WITHOUT_PROC = {
    "cpu": Entry(portable.collect_cpu, lambda c, _: (), ()),
    "stat": Entry(portable.collect_stat, lambda c, _: (), ()),
    "loadavg": Entry(portable.collect_load, lambda c, _: (), ()),
    "meminfo": Entry(portable.collect_memory, lambda c, _: (), ()),
    "diskstats": Entry(portable.collect_disks, lambda c, _: (c.disk_exclude,), ()),
    "netdev": Entry(portable.collect_traffic, lambda c, _: (c.network_exclude,), ()),
    "vmstat": Entry(portable.collect_nothing, lambda c, _: (), ()),
    "filesystem": Entry(portable.collect_nothing, lambda c, _: (), ()),
}
# fmt: on


def declarations(name: str) -> list[Metric | Template]:
    place = COLLECTORS[name].declarations
    return declared_in(vars(place) if isinstance(place, ModuleType) else {"rows": place})


def enabled(config: Config) -> list[str]:
    return [n for n, e in COLLECTORS.items() if (e.default or n in config.enable) and n not in config.disable]


def _has_proc(proc: Path) -> bool:
    return proc != Path("/proc") or (proc / "stat").exists()


class Registry:
    """The collectors in use. One whose arguments a reload leaves alone is kept, with all that it remembers."""

    def __init__(self) -> None:
        self._built: dict[str, tuple[tuple[object, ...], Collector]] = {}
        self._rosters: dict[bool, Roster] = {}

    def plans(self, config: Config) -> list[Plan]:
        entries = COLLECTORS if _has_proc(config.procfs) else COLLECTORS | _WITHOUT_PROC
        built = {}
        for name in enabled(config):
            target, arguments = entries[name].target, entries[name].arguments(config, self)
            if name in self._built and self._built[name][0] == arguments:
                built[name] = self._built[name]
            else:
                built[name] = (
                    arguments,
                    target(*arguments) if isinstance(target, type) else partial(target, *arguments),
                )
        self._built = built
        return [Plan(name, collector, *config.timing(name)) for name, (_, collector) in built.items()]

    @property
    def gpu(self) -> GpuCollector | None:
        collector = self._built["gpu"][1] if "gpu" in self._built else None
        return collector if isinstance(collector, GpuCollector) else None

    def roster(self, simulated: bool) -> Roster:
        return self._rosters.setdefault(simulated, Roster())

    def worker_pids(self) -> list[int]:
        return self.gpu.source.pids() if self.gpu else []
