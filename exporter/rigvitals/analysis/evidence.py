"""What two rounds of samples say of the host, each GPU and each workload."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial

from rigvitals.analysis.gpu_rows import gpu_row
from rigvitals.metrics.model import Sample

Labels = tuple[str, ...]

# Their traffic is also on a real device.
_STACKED = re.compile(r"dm-|md\d|lo$|docker|br-|cni|flannel|bond|virbr|tun|vxlan|cilium|kube|ifb")
_FLOWS = {
    "disk_read": "node_disk_read_bytes_total",
    "disk_write": "node_disk_written_bytes_total",
    "network_receive": "node_network_receive_bytes_total",
    "network_transmit": "node_network_transmit_bytes_total",
}


class Frame(defaultdict[str, dict[Labels, float]]):
    """One round's values, by metric name and then by label values."""

    def __init__(self, samples: Iterable[Sample] = ()) -> None:
        super().__init__(dict)
        for metric, labels, value in samples:
            self[metric.name][labels] = value

    def rates(self, name: str, before: "Frame", elapsed_s: float) -> dict[Labels, float]:
        """Of each series that was there before and has not been reset."""
        old = before[name]
        return {k: (v - old[k]) / elapsed_s for k, v in self[name].items() if elapsed_s > 0 and old.get(k, v + 1) <= v}


def host_row(frame: Frame, before: Frame, elapsed_s: float) -> dict[str, float]:
    row = {}
    spent = frame.rates("node_cpu_seconds_total", before, 1)
    if total := sum(spent.values()):
        row["cpu_utilization_ratio"] = (
            1 - sum(v for (_, mode), v in spent.items() if mode in ("idle", "iowait")) / total
        )
    names = ("MemTotal", "MemAvailable", "MemFree", "Active_file", "Inactive_file", "SReclaimable")
    size, available, *parts = (frame[f"node_memory_{name}_bytes"].get((), 0) for name in names)
    if size and (available := available or sum(parts)):
        row |= {"memory_used_bytes": size - available, "memory_total_bytes": size}
    for flow, name in _FLOWS.items():
        if rates := frame.rates(name, before, elapsed_s):
            row[f"{flow}_bytes_per_second"] = sum(v for (device,), v in rates.items() if not _STACKED.match(device))
    return row


def gpu_rows(frame: Frame, before: Frame, elapsed_s: float) -> dict[Labels, dict[str, float]]:
    """Of each GPU that is up."""
    busy = frame.rates("gpu_busy_seconds_total", before, elapsed_s) if elapsed_s >= 2 else {}
    nvlink = frame.rates("gpu_nvlink_bytes_total", before, elapsed_s)
    rows = {}
    for gpu in (gpu for gpu, up in frame["gpu_up"].items() if up):
        rows[gpu] = row = gpu_row(partial(_reading, frame, gpu))
        row |= {"utilization_ratio": min(1, busy[gpu])} if gpu in busy else {}
        row |= {f"nvlink_{w}_bytes_per_second": nvlink[k] for w in ("tx", "rx") if (k := (*gpu, w)) in nvlink}
    return rows


def _reading(frame: Frame, gpu: Labels, key: Labels) -> float | None:
    return frame[key[0]].get(gpu + key[1:])


def combined(gpus: Sequence[dict[str, float]]) -> dict[str, float]:
    """The mean of a workload's GPUs, but one that is throttled holds them all back."""
    values = {name: [gpu[name] for gpu in gpus if name in gpu] for name in {name for gpu in gpus for name in gpu}}
    return {name: max(v) if name == "gpu_throttled" else sum(v) / len(v) for name, v in values.items()}


def workload_evidence(frame: Frame, before: Frame, elapsed_s: float) -> dict[Labels, dict[str, float]]:
    """By workload. Its containers' amounts add up; of their shares, the worst counts."""
    result: dict[Labels, dict[str, float]] = defaultdict(dict)

    def note(labels: Labels, name: str, value: float, add: bool = False) -> None:
        evidence = result[labels[:4]]
        so_far = evidence.get(name, 0)
        evidence[name] = so_far + value if add else value if value > so_far else so_far

    def rates(name: str) -> dict[Labels, float]:
        return frame.rates(name, before, elapsed_s)

    cores: dict[Labels, float] = defaultdict(float)
    for labels, rate in rates("workload_cpu_seconds_total").items():
        cores[labels[:5]] += rate
    periods, throttled = rates("workload_cpu_periods_total"), rates("workload_cpu_throttled_periods_total")
    for part, used in cores.items():
        note(part, "cores", used, add=True)
    minor = {part for part, used in cores.items() if used < result[part[:4]]["cores"] / 10}  # a sidecar is not the job
    for part in cores.keys() - minor:
        if limit := frame["workload_cpu_limit_cores"].get(part):
            note(part, "cpu_limit_share", cores[part] / limit)
        if periods.get(part) and part in throttled:
            note(part, "cpu_throttled", throttled[part] / periods[part])
    for labels, rate in rates("workload_pressure_waiting_seconds_total").items():
        if labels[5] != "cpu" or labels[:5] not in minor:
            note(labels, f"{labels[5]}_waiting", rate)
    for labels, rate in rates("workload_io_bytes_total").items():
        note(labels, "io_bytes_per_s", rate, add=True)
    for labels, rate in rates("workload_page_faults_total").items():
        if labels[5] == "major":
            note(labels, "major_faults_per_s", rate, add=True)
    for part, used in frame["workload_memory_bytes"].items():
        if limit := frame["workload_memory_limit_bytes"].get(part):
            note(part, "memory_limit_share", used / limit)
    events = rates("workload_perf_events_total")
    for workload, evidence in result.items() if events else ():
        evidence |= counter_evidence(*(events.get((*workload, e)) for e in ("cycles", "instructions", "cache_misses")))
    return result


def counter_evidence(cycles: float | None, instructions: float | None, misses: float | None) -> dict[str, float]:
    if not cycles or not instructions or misses is None:
        return {}
    return {
        "instructions_per_cycle": instructions / cycles,
        "misses_per_kilo_instruction": 1000 * misses / instructions,
    }
