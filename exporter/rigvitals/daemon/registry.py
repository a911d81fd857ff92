"""Every collector, by name. To add one, write its function and give it a row in `COLLECTORS`."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rigvitals import __version__
from rigvitals.analysis.analyzer import Readings
from rigvitals.collectors import Collector, perf, process, textfile, top_processes
from rigvitals.collectors.gpu.collector import GpuCollector, Settings
from rigvitals.collectors.gpu.dcgm import PREFIX, Counters
from rigvitals.collectors.health import collector as health
from rigvitals.collectors.health.demo import collect_simulated_health
from rigvitals.collectors.health.gpus import GpuRound
from rigvitals.collectors.health.ipmi import BmcReading, IpmiCollector
from rigvitals.collectors.health.policy import Policy
from rigvitals.collectors.host import system
from rigvitals.collectors.workloads import collector as workloads
from rigvitals.collectors.workloads import kubelet, slurm
from rigvitals.collectors.workloads.demo import SimulatedPods
from rigvitals.daemon.analysis import AnalysisCollector, Circumstances
from rigvitals.daemon.config import Config, Timing
from rigvitals.daemon.entries import Entry
from rigvitals.daemon.host_collectors import HOST_COLLECTORS
from rigvitals.daemon.optional_collectors import OPTIONAL_COLLECTORS
from rigvitals.daemon.scheduler import Plan, Scheduler
from rigvitals.daemon.view import view, why_none
from rigvitals.failures import Cause, Failure
from rigvitals.gpu.demo import SimulatedRig
from rigvitals.gpu.driver import Options
from rigvitals.gpu.nvidia.supervisor import Supervisor
from rigvitals.gpu.reading import GpuReading
from rigvitals.metrics.catalog.daemon import Status
from rigvitals.metrics.catalog.index import BY_COLLECTOR
from rigvitals.metrics.model import Metric, declared_in
from rigvitals.system.cgroup_paths import SLURM
from rigvitals.system.host import HostReading
from rigvitals.system.podresources import Allocation
from rigvitals.system.problems import NodeHealth
from rigvitals.system.slurm import SlurmJob
from rigvitals.system.uplinks import Uplinks
from rigvitals.system.workloads import WorkloadReading
from rigvitals.ui.health import health_view
from rigvitals.ui.overview import Json

if TYPE_CHECKING:
    from rigvitals.collectors.gpu.dcgm_pods import GpuPods

_HOST_PARTS = ("cpu", "meminfo", "diskstats", "netdev")  # in the order of a HostReading
_OF_HOST = (*HOST_COLLECTORS, *OPTIONAL_COLLECTORS)
_LIBRARY_LOADS_WITHIN_S = 10
_IPMI_EVERY_ROUNDS, _IPMI_TIMEOUT_S = 12, 60
_ANALYSED = (*_HOST_PARTS, "gpu", "workloads", "perf")


def cgroup_root(config: Config) -> Path:
    return config.cgroupfs or config.sysfs / "fs/cgroup"


def _own_pod() -> str:
    return "/".join(os.environ.get(name, "") for name in ("POD_NAMESPACE", "POD_NAME"))


def _workload_arguments(c: Config, r: Registry) -> tuple[object, ...]:
    settings = workloads.Settings(c.procfs, c.sysfs, cgroup_root(c), c.pod_logs, c.workloads == "gpu", c.max_workloads)
    settings = settings._replace(rootfs=c.rootfs, own_pod=_own_pod(), monitoring_pods=c.monitoring_pods)
    return settings._replace(watches_kills=True, host=r.host), r.gpus, r.allocations, r.jobs


def _slurm_arguments(c: Config, r: Registry) -> tuple[object, ...]:
    return c.slurm_jobs_dir, c.slurm_squeue, 0.8 * c.timing("slurm")[1], r.gpus, r.running_jobs


def _host_name(config: Config) -> str:
    return os.environ.get("NODE_NAME") or system.host_name(config.rootfs)


def _kernel_log(config: Config) -> Path | None:
    is_off = config.kernel_log == Path(os.devnull) or (config.demo and config.kernel_log == Config.kernel_log)
    return None if is_off else config.kernel_log


def _health_arguments(c: Config, r: Registry) -> tuple[object, ...]:
    return health.Settings(c.procfs, c.sysfs, c.rootfs, _kernel_log(c), c.state_dir, r.reads_state_only), r.sources


def _ipmi_arguments(c: Config, _: Registry) -> tuple[object, ...]:
    own = c.collectors.get("ipmi", Timing())
    return c.ipmi_options, own.interval or _IPMI_EVERY_ROUNDS * c.interval, own.timeout or _IPMI_TIMEOUT_S


def _gpu_settings(config: Config) -> Settings:
    compat = config.dcgm_counters or (Counters() if config.compat == "dcgm" else None)
    interval_s, deadline_s = config.timing("gpu")
    return Settings(
        options=Options(interval_s, config.gpu_timeout, config.gpu_pcie_sample, config.gpu_fast_sample),
        deadline_s=deadline_s,
        peak_window_s=config.gpu_peak_window,
        kernel_log=_kernel_log(config),
        state_dir=config.state_dir,
        proc=config.procfs,
        sys=None if config.demo else config.sysfs,
        policy=Policy(config.expect, config.ignore),
        dcgm=compat,
        host_name=_host_name(config),
    )


def _own_names(config: Config) -> str:
    """A pattern for the metrics that the enabled collectors may give, but for the host's."""
    rows = [row for name in enabled(config) if name not in _OF_HOST for row in declared_in(BY_COLLECTOR[name])]
    rows += declared_in(Status)
    names = [row.name.replace("<field>", ".+") for row in rows]
    names += [name.removesuffix("_total") for name in names if name.endswith("_total")]
    if dcgm := _gpu_settings(config).dcgm:
        names += [f"{PREFIX}.*", *(series.name for series in dcgm.series)]
    return "|".join(names)


def _textfile_arguments(c: Config, r: Registry) -> tuple[object, ...]:
    return c.textfile_dir, _own_names(c), r.host_metrics


# fmt: off
COLLECTORS = {
    **HOST_COLLECTORS,
    **OPTIONAL_COLLECTORS,
    "textfile": Entry(textfile.TextfileCollector, _textfile_arguments, after=_OF_HOST),
    "gpu": Entry(GpuCollector, lambda c, _: (SimulatedRig if c.demo else Supervisor,)),
    "kubelet": Entry(kubelet.KubeletCollector, lambda c, _: (c.pod_resources_socket, 0.8 * c.timing("kubelet")[1])),
    "slurm": Entry(slurm.SlurmCollector, _slurm_arguments, after=("gpu",)),
    "workloads": Entry(workloads.WorkloadCollector, _workload_arguments, after=("gpu", "slurm")),
    "processes": Entry(top_processes.TopProcesses, lambda c, _: (c.procfs, c.top_processes), default=False),
    "perf": Entry(perf.PerfCollector, lambda c, r: (c.procfs, cgroup_root(c), r.workloads), False, ("workloads",)),
    "ipmi": Entry(IpmiCollector, _ipmi_arguments, default=False),
    "health": Entry(health.HealthCollector, _health_arguments, after=("gpu", "ipmi")),
    "analysis": Entry(AnalysisCollector, lambda c, r: (r.readings, r.circumstances, r.simulated_past), after=_ANALYSED),
    "process": Entry(process.ProcessCollector, lambda c, r: (r.worker_pids,)),
}
# fmt: on
_DEMO = {"workloads": COLLECTORS["workloads"]._replace(target=SimulatedPods, arguments=lambda c, r: (r.gpus,))}
_DEMO["health"] = COLLECTORS["health"]._replace(target=collect_simulated_health, arguments=lambda c, r: (r.sources,))


def enabled(config: Config) -> list[str]:
    return [n for n, e in COLLECTORS.items() if (e.default or n in config.enable) and n not in config.disable]


class Registry:
    """The collectors in use. One whose arguments a reload leaves alone is kept, with all that it remembers."""

    def __init__(self, reads_state_only: bool = False) -> None:
        self.reads_state_only = reads_state_only
        self._policy = Policy()
        self.sources: health.Sources = health.Sources(lambda: self._policy, self._gpu_round, self._bmc, self._mark_gpu)
        self._requires_gpu = False
        self._made_s = time.monotonic()
        self._built: dict[str, tuple[tuple[object, ...], Collector]] = {}
        self._gpu_collectors: dict[bool, GpuCollector] = {}  # simulated or not; each outlasts being disabled
        self._scheduler: Scheduler | None = None
        self._about: Json = {}
        self._gpu_pods: GpuPods | None = None
        self._uplinks = Uplinks(Config.sysfs)

    def apply(self, config: Config) -> Scheduler:
        """Start the collectors, or bring them in line with new settings. This needs a running event loop."""
        self._scheduler = self._scheduler or Scheduler()
        self._scheduler.replace(plans := self.plans(config))
        interval_s = next((plan.interval_s for plan in plans if plan.name == "analysis"), None)
        self._about = {"version": __version__, "host": _host_name(config), "simulated": config.demo}
        self._about["interval_seconds"] = interval_s
        return self._scheduler

    def plans(self, config: Config) -> list[Plan]:
        entries = COLLECTORS | (_DEMO if config.demo else {})
        built = {}
        for name in enabled(config):
            target, arguments = entries[name].target, entries[name].arguments(config, self)
            if name in self._built and self._built[name][0] == arguments:
                built[name] = self._built[name]
            elif name == "gpu":
                built[name] = (arguments, self._gpu_collectors.setdefault(config.demo, target(*arguments)))
            else:
                built[name] = (
                    arguments,
                    target(*arguments) if isinstance(target, type) else partial(target, *arguments),
                )
        self._built, self._uplinks.sys = built, config.sysfs
        if self.gpu:
            settings = _gpu_settings(config)
            pods = self._dcgm_pods(config) if settings.dcgm and config.dcgm_pod_labels else None
            self.gpu.settings = settings._replace(reads_state_only=self.reads_state_only, dcgm_pods=pods)
        self._requires_gpu, self._policy = config.gpu_required, Policy(config.expect, config.ignore)
        plans = {n: Plan(n, collector, *config.timing(n), entries[n].after) for n, (_, collector) in built.items()}
        if "analysis" in plans and "analysis" not in config.collectors:  # it keeps up with its quickest source
            quickest_s = min(plans[name].interval_s for name in ("analysis", *_ANALYSED) if name in plans)
            plans["analysis"] = plans["analysis"]._replace(interval_s=quickest_s)
        if "textfile" in plans and not config.textfile_dir:
            plans["textfile"] = plans["textfile"]._replace(after=())
        if "ipmi" in plans:  # its own interval is the BMC's; an answer is taken up in the next round
            plans["ipmi"] = plans["ipmi"]._replace(interval_s=min(config.interval, plans["ipmi"].interval_s))
        return list(plans.values())

    def _dcgm_pods(self, config: Config) -> GpuPods:
        from rigvitals.collectors.gpu.dcgm_pods import GpuPods

        self._gpu_pods = self._gpu_pods or GpuPods(partial(self.reading, "kubelet"), self._living)
        self._gpu_pods.own_pod, self._gpu_pods.monitoring_pods = _own_pod(), config.monitoring_pods
        return self._gpu_pods

    @property
    def gpu(self) -> GpuCollector | None:
        collector = self._built.get("gpu", ((), None))[1]
        return collector if isinstance(collector, GpuCollector) else None

    @property
    def analysis(self) -> AnalysisCollector | None:
        collector = self._built.get("analysis", ((), None))[1]
        return collector if isinstance(collector, AnalysisCollector) else None

    def not_ready(self) -> Failure | None:
        """Return what a deployment has got wrong. A broken GPU or a hung driver is when the daemon is needed most."""
        result = self._scheduler.results().get("gpu") if self._scheduler and self._requires_gpu else None
        if not (failure := result and result.down):
            return None
        too_early_to_say = time.monotonic() - self._made_s < _LIBRARY_LOADS_WITHIN_S
        causes = (Cause.NO_DRIVER, Cause.DRIVER_STARTING) if too_early_to_say else (Cause.NO_DRIVER,)
        return failure if failure.cause in causes else None

    def view(self) -> Json | None:
        """Return the machine as `/api/v1/now` gives it, or None unless that is fresh."""
        results = self._scheduler.results() if self._scheduler else {}
        if not (self.analysis and (latest := self.reading("analysis"))) or results["analysis"].down:
            return None
        return self._about | view(latest, self.analysis.events, results, self.health())

    def why_no_view(self) -> Json:
        return why_none(self._scheduler.results() if self._scheduler else {})

    def health(self) -> Json:
        """Return the verdict as `/api/v1/health` gives it."""
        result = self._scheduler.results().get("health") if self._scheduler else None
        if result and result.reading and not result.down:
            return health_view(result.reading)
        return health_view(
            NodeHealth(waiting_for=["the health collector" + ("" if result else ", which is turned off")])
        )

    def _gpu_round(self) -> GpuRound | None:
        if not self.gpu:
            return None
        if not (result := self._scheduler and self._scheduler.result("gpu")):
            return GpuRound(down=Failure(Cause.DRIVER_STARTING))
        causes = {failure.cause for failure in result.failures}
        unread = Cause.RELEASED if Cause.RELEASED in causes else Cause.DRIVER_STARTING if self.gpu.is_starting else None
        return GpuRound(
            result.reading or (), result.down or (unread and Failure(unread)), Cause.GPU_FORBIDDEN in causes
        )

    def _bmc(self) -> BmcReading | None:
        return self.reading("ipmi") or BmcReading(None, None) if "ipmi" in self._built else None

    def _mark_gpu(self, device: str) -> None:
        if self.gpu:
            self.gpu.mark_repaired(device)

    def reading(self, name: str) -> Any:
        return self._scheduler.reading(name) if self._scheduler else None

    def host(self) -> HostReading:
        return HostReading(*map(self.reading, _HOST_PARTS))

    def host_metrics(self) -> set[Metric]:
        results = map(self._scheduler.result, _OF_HOST) if self._scheduler else ()
        return {sample[0] for result in results if result for sample in result.samples}

    def readings(self) -> Readings:
        host = self.host()
        host = host._replace(network=self._uplinks.only(host.network))
        return Readings(host, self.reading("gpu") or (), self.workloads(), self.reading("perf"))

    def gpus(self) -> Sequence[GpuReading]:
        return [status.reading for status in self.reading("gpu") or ()]

    def allocations(self) -> Sequence[Allocation]:
        return self.reading("kubelet") or ()

    def jobs(self) -> Mapping[str, SlurmJob]:
        return self.reading("slurm") or {}

    def running_jobs(self) -> list[str]:
        return [workload.id.workload for workload in self.workloads() if workload.id.kind == SLURM]

    def workloads(self) -> Sequence[WorkloadReading]:
        return self._living() or ()

    def _living(self) -> Sequence[WorkloadReading] | None:
        return reading.living if (reading := self.reading("workloads")) else None

    def circumstances(self) -> Circumstances:
        gpu = self._scheduler and self._scheduler.result("gpu")
        workloads, health, oom_kills = map(self.reading, ("workloads", "health", "vmstat"))
        oom_kills = None if self._about.get("simulated") else oom_kills  # the simulated pods' kills are not among them
        return Circumstances(workloads, health, oom_kills, gpu.down if gpu else None)

    def simulated_past(self) -> list[Readings]:
        pods = self._built.get("workloads", ((), None))[1]
        return [Readings(workloads=round) for round in pods.past()] if isinstance(pods, SimulatedPods) else []

    def worker_pids(self) -> list[int]:
        return self.gpu.client.driver.pids() if self.gpu else []
