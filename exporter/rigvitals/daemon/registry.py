"""Every collector, by name. To add one, write its module and give it a row in `COLLECTORS`."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from rigvitals import __version__
from rigvitals.collectors import Collector, perf, process, textfile, top_processes
from rigvitals.collectors.gpu.collector import GpuCollector, Settings
from rigvitals.collectors.gpu.dcgm import PREFIX, Counters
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
from rigvitals.collectors.workloads import collector as workloads
from rigvitals.collectors.workloads import kubelet
from rigvitals.collectors.workloads.demo import SimulatedPods
from rigvitals.daemon import scheduler
from rigvitals.daemon.analysis import SOURCES, Insight
from rigvitals.daemon.scheduler import Plan, Scheduler
from rigvitals.gpu.card import View
from rigvitals.gpu.inventory import Roster
from rigvitals.gpu.nvidia.protocol import Options
from rigvitals.metrics.catalog import analysis as analysis_metrics
from rigvitals.metrics.catalog import gpu as gpu_metrics
from rigvitals.metrics.catalog import workloads as workload_metrics
from rigvitals.metrics.model import Metric, Sample, Template, declared_in
from rigvitals.system.discovery import Workload
from rigvitals.system.podresources import Allocation
from rigvitals.ui.overview import Json, overview, status

if TYPE_CHECKING:
    from rigvitals.daemon.config import Config

_T = TypeVar("_T")


class Entry(NamedTuple):
    """`target` is a collector's class, or a function that collects. Either takes `arguments(config, registry)`."""

    target: Callable[..., Any]
    arguments: Callable[[Config, Registry], tuple[object, ...]]
    declarations: object  # a module, or a tuple of some of its variables
    default: bool = True
    after: tuple[str, ...] = ()  # the collectors that it builds on


def cgroup_root(config: Config) -> Path:
    return config.cgroupfs or config.sysfs / "fs/cgroup"


def _workload_arguments(c: Config, r: Registry) -> tuple[object, ...]:
    settings = workloads.Settings(c.procfs, c.sysfs, cgroup_root(c), c.pod_logs, c.workloads == "gpu", c.max_workloads)
    return settings, r.gpu_views, r.allocations


def _host_name(config: Config) -> str:
    return os.environ.get("NODE_NAME") or system.host_name(config.rootfs)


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
        host_name=_host_name(config),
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
    "kubelet": Entry(kubelet.KubeletCollector, lambda c, _: (c.pod_resources_socket, 0.8 * c.timing("kubelet")[1]),
                     (kubelet.DEVICES,)),
    "workloads": Entry(workloads.WorkloadCollector, _workload_arguments, workload_metrics, after=("gpu",)),
    "processes": Entry(top_processes.TopProcesses, lambda c, _: (c.procfs, c.top_processes), top_processes, False),
    "perf": Entry(perf.PerfCollector, lambda c, r: (c.procfs, cgroup_root(c), r.shown_workloads), perf, False,
                  after=("workloads",)),
    "analysis": Entry(Insight, lambda c, r: (r.latest,), analysis_metrics, after=SOURCES),
    "process": Entry(process.ProcessCollector, lambda c, r: (r.worker_pids,), process),
}
_DEMO = {"workloads": COLLECTORS["workloads"]._replace(target=SimulatedPods, arguments=lambda c, r: (r.gpu_views,))}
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
        self._scheduler: Scheduler | None = None
        self._about: Json = {}

    def apply(self, config: Config) -> Scheduler:
        """Starts the collectors, or brings them in line with new settings. Needs a running event loop."""
        self._scheduler = self._scheduler or Scheduler()
        self._scheduler.replace(plans := self.plans(config))
        interval_s = next((plan.interval_s for plan in plans if plan.name == "analysis"), None)
        self._about = {
            "version": __version__,
            "host": _host_name(config),
            "simulated": config.demo,
            "interval_seconds": interval_s,
        }
        return self._scheduler

    def plans(self, config: Config) -> list[Plan]:
        entries = COLLECTORS | ({} if _has_proc(config.procfs) else _WITHOUT_PROC) | (_DEMO if config.demo else {})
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
        plans = {n: Plan(n, collector, *config.timing(n), entries[n].after) for n, (_, collector) in built.items()}
        if "analysis" in plans:  # a round that it saw twice would look like a standstill
            slowest_s = max(plans[name].interval_s for name in ("analysis", *SOURCES) if name in plans)
            plans["analysis"] = plans["analysis"]._replace(interval_s=slowest_s)
        return list(plans.values())

    @property
    def gpu(self) -> GpuCollector | None:
        return self._find("gpu", GpuCollector)

    @property
    def insight(self) -> Insight | None:
        return self._find("analysis", Insight)

    def view(self) -> Json | None:
        """The machine as `/api/v1/now` gives it. None unless it is fresh."""
        failures = self._scheduler.failures() if self._scheduler else {}
        if not self.insight or not self.insight.last or "analysis" in failures:
            return None
        unix_time, state = self.insight.last
        view = overview(state)
        return self._about | {"time": unix_time, "status": status(view, failures)} | view

    def gpu_views(self) -> Sequence[View]:
        return gpu.views if (gpu := self.gpu) else ()

    def allocations(self) -> Sequence[Allocation]:
        return found.allocations if (found := self._find("kubelet", kubelet.KubeletCollector)) else ()

    def shown_workloads(self) -> Sequence[Workload]:
        return found.shown if (found := self._find("workloads", workloads.WorkloadCollector)) else ()

    def latest(self, name: str) -> Sequence[Sample]:
        return self._scheduler.latest(name) if self._scheduler else ()

    def _find(self, name: str, kind: type[_T]) -> _T | None:
        collector = self._built.get(name, ((), None))[1]
        return collector if isinstance(collector, kind) else None

    def roster(self, simulated: bool) -> Roster:
        return self._rosters.setdefault(simulated, Roster())

    def worker_pids(self) -> list[int]:
        return self.gpu.source.pids() if self.gpu else []
