"""The evidence for bottleneck verdicts, from the samples of two rounds."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from rigvitals.metrics.model import Sample

Labels = tuple[str, ...]

_PCIE_LANE_BYTES_PER_S = {1: 0.25e9, 2: 0.5e9, 3: 0.985e9, 4: 1.969e9, 5: 3.938e9, 6: 7.563e9}
_HARMFUL_THROTTLING = ("hw_slowdown", "sw_thermal", "hw_thermal", "hw_power_brake")
_MATH = [f"gpu_{unit}_active_ratio" for unit in ("tensor", "fp16", "fp32", "fp64")]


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


def gpu_evidence(frame: Frame, before: Frame, elapsed_s: float) -> dict[Labels, dict[str, float]]:
    busy = frame.rates("gpu_busy_seconds_total", before, elapsed_s) if elapsed_s >= 2 else {}
    nvlink = frame.rates("gpu_nvlink_bytes_total", before, elapsed_s)
    result = {}
    for gpu in (gpu for gpu, up in frame["gpu_up"].items() if up):
        lanes = frame["gpu_pcie_link_width"].get(gpu, 0)
        capacity = lanes * _PCIE_LANE_BYTES_PER_S.get(int(frame["gpu_pcie_link_generation"].get(gpu, 0)), 0)
        pcie = _highest(frame["gpu_pcie_bytes_per_second"].get((*gpu, way)) for way in ("tx", "rx"))
        found = {
            "gpu_busy": busy.get(gpu, frame["gpu_utilization_ratio"].get(gpu)),
            "sm_active": frame["gpu_sm_active_ratio"].get(gpu),
            "gpu_bandwidth": frame["gpu_memory_bandwidth_ratio"].get(gpu, frame["gpu_memory_busy_ratio"].get(gpu)),
            "gpu_math": _highest(frame[name].get(gpu) for name in _MATH),
            "gpu_throttled": _throttled(frame, gpu),
            "pcie_share": pcie / capacity if pcie is not None and capacity else None,
            "nvlink_bytes_per_s": _highest(nvlink.get((*gpu, way)) for way in ("tx", "rx")),
        }
        result[gpu] = {name: value for name, value in found.items() if value is not None}
    return result


def _highest(values: Iterable[float | None]) -> float | None:
    return max((value for value in values if value is not None), default=None)


def _throttled(frame: Frame, gpu: Labels) -> float | None:
    """Reaching the power cap is what a busy GPU does. It counts only when it costs a third of the clock."""
    reasons, sm = frame["gpu_throttled"], (*gpu, "sm")
    clock, fastest = frame["gpu_clock_hertz"].get(sm), frame["gpu_clock_max_hertz"].get(sm)
    if reasons.get((*gpu, "sw_power_cap")) and clock and fastest and clock < fastest * 2 / 3:
        return 1
    return _highest(reasons.get((*gpu, reason)) for reason in _HARMFUL_THROTTLING)


def combined(gpus: Sequence[dict[str, float]]) -> dict[str, float]:
    """The mean of a workload's GPUs, but one that is throttled holds them all back."""
    values = {name: [gpu[name] for gpu in gpus if name in gpu] for name in {name for gpu in gpus for name in gpu}}
    return {name: max(v) if name == "gpu_throttled" else sum(v) / len(v) for name, v in values.items()}


def host_evidence(frame: Frame, before: Frame, elapsed_s: float) -> dict[Labels, dict[str, float]]:
    """By workload. Its containers' amounts add up; of their shares, the worst counts."""
    result: dict[Labels, dict[str, float]] = defaultdict(dict)

    def note(labels: Labels, name: str, value: float, add: bool = False) -> None:
        evidence = result[labels[:4]]
        evidence[name] = evidence.get(name, 0) + value if add else max(evidence.get(name, 0), value)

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
    for workload, evidence in result.items():
        evidence |= counter_evidence(*(events.get((*workload, e)) for e in ("cycles", "instructions", "cache_misses")))
    return result


def counter_evidence(cycles: float | None, instructions: float | None, misses: float | None) -> dict[str, float]:
    if not cycles or not instructions or misses is None:
        return {}
    return {
        "instructions_per_cycle": instructions / cycles,
        "misses_per_kilo_instruction": 1000 * misses / instructions,
    }
