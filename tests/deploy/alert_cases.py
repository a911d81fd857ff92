"""For each alert, what the exporter serves when all is calm, when it is near, and when it is bad.

For an alert with levels, near lies between them. For any other it is a look-alike. None is an absent series.
"""

import math
from typing import NamedTuple


class Gauge(NamedTuple):
    calm: float | None
    near: float | None
    bad: float | None

    def after_a_minute(self, level, before):
        return level


class Counter(Gauge):
    """The levels are rates a second."""

    def after_a_minute(self, level, before):
        return (before or 0) + 60 * level


class Shrinking(Gauge):
    """The levels are the seconds that it has left at its present rate."""

    def after_a_minute(self, level, before):
        return (before or 1e11) * math.exp(-60 / level)


class Case(NamedTuple):
    labels: dict[str, str]
    summary: str
    series: dict[str, Gauge]


def always(value):
    return Gauge(value, value, value)


def gpu(index):
    return f'gpu="{index}",uuid="GPU-{index}"'


def pod(name):
    return f'kind="pod",workload="ml/{name}",namespace="ml",pod="{name}"'


def problem(reason, action):
    return f'gpu_problem{{{G},reason="{reason}",action="{action}"}}'


def of_node(component, device, reason, action):
    return f'rigvitals_node_problem{{component="{component}",device="{device}",reason="{reason}",action="{action}"}}'


def working(index, owner, hertz):
    return {
        f"gpu_up{{{gpu(index)}}}": always(1),
        f"gpu_busy_seconds_total{{{gpu(index)}}}": Counter(1, 1, 1),
        f'gpu_clock_hertz{{{gpu(index)},clock="sm"}}': hertz,
        f'gpu_clock_max_hertz{{{gpu(index)},clock="sm"}}': always(2000),
        f"workload_gpu_allocated{{{pod(owner)},{gpu(index)}}}": always(1),
    }


def owned_by_a_job(name):
    labels = f'namespace="ml",pod="{name}",owner_kind="Job",owner_name="bert",owner_is_controller="true"'
    return {f"kube_pod_owner{{{labels}}}": always(1)}


def on_gpu(summary, series, **labels):
    """About GPU 0, which a pod holds."""
    owner = {f"workload_gpu_allocated{{{pod('train')},{G}}}": always(1)}
    return Case(
        NODE | {"gpu": "0", "uuid": "GPU-0"} | labels, summary.format("GPU 0 on n1 (pod ml/train)"), owner | series
    )


G, PART, DISK = gpu(0), f'{pod("train")},container="main"', 'device="sda",fstype="ext4",mountpoint="/data"'
NODE = {"node": "n1"}
POD = NODE | {"kind": "pod", "workload": "ml/train", "namespace": "ml", "pod": "train"}
ONLY_BAD, ONLY_NEAR, FORECAST = Gauge(None, None, 1), Gauge(None, 1, None), Gauge(None, 3600, 600)
SLOW_CLOCK = Gauge(2000, 1780, 1400)

# fmt: off
CASES = {
    "RigvitalsAbsent": Case({}, "No rigvitals exporter answers, so no GPU is watched",
        {"up{}": Gauge(1, 0, 0), 'up{node="n2",instance="n2"}': Gauge(1, 1, None)}),
    "RigvitalsDown": Case(NODE, "rigvitals on n1 does not answer",
        {"up{}": Gauge(1, 1, 0), 'up{job="another"}': Gauge(1, 0, 1)}),
    "RigvitalsCollectorDown": Case(NODE | {"collector": "gpu"}, "The gpu collector on n1 fails",
        {'rigvitals_collector_up{collector="gpu"}': Gauge(1, None, 0)}),
    "RigvitalsGpuReleased": Case(NODE, "rigvitals on n1 has let go of the driver and watches no GPU",
        {"rigvitals_gpu_released{}": Gauge(0, None, 1)}),
    "GpuLost": on_gpu("{} is lost or does not answer", {f"gpu_up{{{G}}}": Gauge(1, None, 0)}),
    "GpuNeedsReplacement": on_gpu("{} must be replaced: row_remap_failed (replace)",
        {problem("row_remap_failed", "replace"): ONLY_BAD, problem("xid_48", "reset"): ONLY_NEAR}),
    "GpuNeedsReset": on_gpu("{} needs a reset or a reboot: ecc_uncorrected (reset), xid_79 (reboot)",
        {problem("xid_79", "reboot"): ONLY_BAD, problem("ecc_uncorrected", "reset"): ONLY_BAD,
         problem("unresponsive", "watch"): Gauge(None, 1, 1)}),
    "GpuDriverDown": Case(NODE, "The GPU driver on n1 has stopped working",  # near: a host that never had a GPU
        {f"gpu_up{{{G}}}": Gauge(1, None, 0), 'rigvitals_collector_up{collector="gpu"}': Gauge(1, 0, 0)}),
    "GpuMissing": Case(NODE, "n1 lacks 1 of the GPUs that it had",
        {f"gpu_up{{{G}}}": Gauge(1, None, 1), f"gpu_up{{{gpu(1)}}}": Gauge(1, None, None),
         "rigvitals_gpu_released{}": Gauge(0, 1, 0), 'rigvitals_collector_up{collector="gpu"}': always(1)}),
    "NodeNeedsRepair": Case(NODE | {"component": "fan"},
        "n1 has a fault (fan): FAN1 fan_failed (repair), FAN2 fan_missing (repair)",
        {of_node("fan", "FAN1", "fan_failed", "repair"): ONLY_BAD,
         of_node("fan", "FAN2", "fan_missing", "repair"): ONLY_BAD,
         of_node("fan", "FAN3", "fan_speed_abnormal", "watch"): Gauge(None, 1, 1),
         of_node("gpu", "0", "xid_48", "reset"): ONLY_NEAR}),
    "NodeDegraded": Case(NODE | {"component": "memory", "device": "mc0", "reason": "memory_corrected_rising"},
        "memory mc0 on n1 needs watching: memory_corrected_rising",
        {of_node("memory", "mc0", "memory_corrected_rising", "watch"): ONLY_BAD,
         of_node("gpu", "0", "thermal_slowdown", "watch"): ONLY_NEAR}),
    "GpuXid": on_gpu("{} reported XID 145",
        {problem("xid_145", "watch"): ONLY_BAD, problem("xid_13", "none"): ONLY_NEAR}, xid="145"),
    "GpuApplicationXid": on_gpu("A program on {} failed with XID 31",
        {problem("xid_31", "none"): ONLY_BAD, problem("xid_92", "none"): ONLY_NEAR}, xid="31"),
    "GpuThrottled": on_gpu("{} is slowed by heat or its power supply 60% of the time",
        {f'gpu_throttled_seconds_total{{{G},reason="sw_thermal"}}': Counter(0, 0.1, 0.6),
         f'gpu_throttled_seconds_total{{{G},reason="sw_power_cap"}}': Counter(1, 1, 1)}),
    "GpuHot": on_gpu("{} has 1 °C left to its own temperature limit",
        {f"gpu_temperature_celsius{{{G}}}": Gauge(60, 78, 82),
         f'gpu_temperature_threshold_celsius{{{G},threshold="gpu_max"}}': always(83),
         f'gpu_temperature_threshold_celsius{{{G},threshold="slowdown"}}': always(90)}),
    "GpuLinkDegraded": on_gpu("{} has a degraded link: nvlink_down",
        {problem("nvlink_down", "watch"): ONLY_BAD, problem("power_brake", "watch"): ONLY_NEAR}, reason="nvlink_down"),
    "GpuMemoryRunningOut": on_gpu("{} runs out of memory in 10m 0s",
        {f"gpu_memory_exhaustion_seconds{{{G}}}": FORECAST}),
    "HostMemoryHigh": Case(NODE, "n1 uses 91% of its memory",
        {"node_memory_MemAvailable_bytes{}": Gauge(21, 19, 9), "node_memory_MemTotal_bytes{}": always(100)}),
    "HostMemoryRunningOut": Case(NODE, "n1 runs out of memory in 10m 0s",
        {"rigvitals_memory_exhaustion_seconds{}": Gauge(600, 3600, 600),
         "node_memory_MemAvailable_bytes{}": Gauge(50, 30, 30), "node_memory_MemTotal_bytes{}": always(100)}),
    "HostOomKilled": Case(NODE, "The kernel on n1 killed a process for memory",
        {"node_vmstat_oom_kill{}": Counter(0, 0, 0.02), 'node_vmstat_oom_kill{job="node-exporter"}': Counter(0, 1, 0)}),
    "HostDiskAlmostFull": Case(NODE | {"mountpoint": "/data"}, "/data on n1 has used 95% of its space or inodes",
        {f"node_filesystem_avail_bytes{{{DISK}}}": Gauge(50, 12, 50),
         f"node_filesystem_size_bytes{{{DISK}}}": always(100),
         f"node_filesystem_files_free{{{DISK}}}": Gauge(50, 50, 5), f"node_filesystem_files{{{DISK}}}": always(100),
         f"node_filesystem_readonly{{{DISK}}}": always(0)}),
    # A line through the last hour of that curve is 1.29 times as steep as its end: 2 h / 1.29.
    "HostDiskFilling": Case(NODE | {"mountpoint": "/data"}, "/data on n1 is full in 1h 32m 51s",
        {f"node_filesystem_avail_bytes{{{DISK}}}": Shrinking(math.inf, 8 * 3600, 2 * 3600),
         f"node_filesystem_size_bytes{{{DISK}}}": always(1e12)}),
    "WorkloadMemoryHigh": Case(POD | {"container": "main"},
        "pod ml/train (container main) on n1 holds 97% of its memory limit",
        {f"workload_memory_anonymous_bytes{{{PART}}}": always(50), f"workload_memory_bytes{{{PART}}}": always(100),
         f"workload_memory_shared_bytes{{{PART}}}": Gauge(0, 40, 47),
         f"workload_memory_limit_bytes{{{PART}}}": always(100)}),
    "WorkloadMemoryRunningOut": Case(POD | {"container": "main"},
        "pod ml/train (container main) on n1 reaches its memory limit in 10m 0s",
        {f"workload_memory_exhaustion_seconds{{{PART}}}": FORECAST}),
    "WorkloadOomKilled": Case(POD, "pod ml/train on n1 had a process killed for memory",
        {f"workload_oom_kills_total{{{pod('train')}}}": Counter(0, 0, 0.02)}),
    "WorkloadOnBrokenGpu": Case(POD | {"gpu": "0", "uuid": "GPU-0"},  # near: the broken one is the GPU beside it
        "pod ml/train on n1 is on GPU 0, which is broken: xid_48 (reset)",
        {f"workload_gpu_allocated{{{PART},{G}}}": always(1), problem("xid_48", "reset"): ONLY_BAD,
         problem("xid_92", "watch"): ONLY_NEAR, f"gpu_up{{{G}}}": always(1), f"gpu_up{{{gpu(1)}}}": Gauge(1, 0, 1)}),
    "GpuAllocatedIdle": on_gpu("{} is allocated but idle",
        {f"gpu_busy_seconds_total{{{G}}}": Counter(0.9, 0.05, 0), f"gpu_up{{{G}}}": always(1),
         f"gpu_busy_seconds_total{{{gpu(1)}}}": Counter(0, 0, 0), f"gpu_up{{{gpu(1)}}}": always(1),
         f"gpu_memory_used_bytes{{{gpu(1)}}}": always(0)}),
    "GpuStarved": on_gpu("{} waits for the CPU, storage or transfers 100% of the time",  # near: every other minute
        {f'workload_bottleneck{{{pod("train")},bound="cpu"}}': Gauge(None, (1, None), 1),
         f'workload_bottleneck{{{pod("train")},bound="compute"}}': Gauge(1, (None, 1), None)}),
    "GpuStraggler": on_gpu("{} is 30% behind the workload's other GPUs",
        working(0, "train", SLOW_CLOCK) | working(1, "train", always(2000)) | working(2, "train", always(2000))
        | working(3, "another", always(1000))),
    "PodStraggler": Case(NODE | {"namespace": "ml", "pod": "w0", "owner_kind": "Job", "owner_name": "bert"},
        "A GPU of pod ml/w0 on n1 is 30% behind the other pods of Job bert",
        working(0, "w0", SLOW_CLOCK) | working(1, "w1", always(2000)) | working(2, "w2", always(2000))
        | owned_by_a_job("w0") | owned_by_a_job("w1") | owned_by_a_job("w2")),
    "RigvitalsAnomaly": on_gpu("gpu_power of {} is in a state not seen before",
        {f'rigvitals_anomalies_total{{signal="gpu_power",{G}}}': Counter(0, 0, 0.02)}, signal="gpu_power"),
}
