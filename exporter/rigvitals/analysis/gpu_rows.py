"""A GPU's load as one flat row. The API, recordings and the bottleneck rules all start from it."""

from collections.abc import Iterable, Mapping

from rigvitals.analysis.evidence import rate
from rigvitals.gpu.reading import GpuReading, key
from rigvitals.metrics.catalog import gpu as m

_SOURCES = {
    "utilization_ratio": key(m.UTILIZATION),
    "memory_used_bytes": key(m.MEMORY_USED),
    "memory_total_bytes": key(m.MEMORY_TOTAL),
    "power_watts": key(m.POWER),
    "power_limit_watts": key(m.POWER_LIMIT),
    "temperature_celsius": key(m.TEMPERATURE),
    "sm_active_ratio": key(m.ACTIVITY["sm_active"]),
    "memory_bandwidth_ratio": key(m.ACTIVITY["memory_bandwidth"]),
    "energy_joules": key(m.ENERGY),
    "sm_clock_hertz": key(m.CLOCK, "sm"),
    **{f"pcie_{way}_bytes_per_second": key(m.PCIE_RATE, way) for way in ("tx", "rx")},
}
_NVLINK = {f"nvlink_{way}_bytes_per_second": key(m.NVLINK_BYTES, way) for way in ("tx", "rx")}
_MATH = [key(m.ACTIVITY[f"{unit}_active"]) for unit in ("tensor", "fp16", "fp32", "fp64")]
_HARMFUL = [key(m.THROTTLED, reason) for reason in ("hw_slowdown", "sw_thermal", "hw_thermal", "hw_power_brake")]
_FASTEST, _POWER_CAPPED = key(m.CLOCK_MAX, "sm"), key(m.THROTTLED, "sw_power_cap")
_GENERATION, _LANES = key(m.PCIE_GENERATION), key(m.PCIE_WIDTH)
_SHORTEST_MEAN_S = 2  # over less, the driver's own figure for the utilisation is the better one
_LANE_BYTES_PER_S = {1: 0.25e9, 2: 0.5e9, 3: 0.985e9, 4: 1.969e9, 5: 3.938e9, 6: 7.563e9}  # by PCIe generation

COLUMNS = (*_SOURCES, "math_active_ratio", "pcie_busy_ratio", "throttled", *_NVLINK)
_EVIDENCE = {"gpu_busy": "utilization_ratio", "sm_active": "sm_active_ratio", "gpu_slowed": "throttled"}
_EVIDENCE |= {"gpu_bandwidth": "memory_bandwidth_ratio", "gpu_math": "math_active_ratio"}
_EVIDENCE |= {"pcie_share": "pcie_busy_ratio", "nvlink_bytes_per_s": "nvlink_tx_bytes_per_second"}


def gpu_row(gpu: GpuReading, before: GpuReading | None = None) -> dict[str, float]:
    """What the GPU lacks is left out, and so are rates without an earlier reading."""
    get = gpu.values.get
    row = dict(zip(_SOURCES, map(get, _SOURCES.values()), strict=True))
    if before and (elapsed_s := gpu.taken_s - before.taken_s) > 0:
        for column, counter in _NVLINK.items():
            sent = rate(before.values.get(counter), get(counter), elapsed_s)
            row[column] = sent and round(sent)
        busy = rate(before.totals.busy_s, gpu.totals.busy_s, elapsed_s)
        if busy is not None and elapsed_s >= _SHORTEST_MEAN_S and before.totals.gaps == gpu.totals.gaps:
            row["utilization_ratio"] = min(1, busy)
    if row["memory_bandwidth_ratio"] is None:
        row["memory_bandwidth_ratio"] = gpu.get(m.MEMORY_BUSY)
    row["math_active_ratio"] = _highest(map(get, _MATH))
    pcie = _highest((row["pcie_tx_bytes_per_second"], row["pcie_rx_bytes_per_second"]))
    lane = _LANE_BYTES_PER_S.get(int(get(_GENERATION) or 0))
    if pcie is not None and lane and (lanes := get(_LANES)):
        row["pcie_busy_ratio"] = round(pcie / (lane * lanes), 4)
    # Reaching the power cap is what a busy GPU does. It counts only when it costs a third of the clock.
    clock, fastest = row["sm_clock_hertz"], get(_FASTEST)
    capped = get(_POWER_CAPPED) and clock and fastest and clock < fastest * 2 / 3
    row["throttled"] = 1 if capped else _highest(map(get, _HARMFUL))
    return {name: +value for name, value in row.items() if value is not None}


def gpu_evidence(row: Mapping[str, float]) -> dict[str, float]:
    return {name: row[column] for name, column in _EVIDENCE.items() if column in row}


def _highest(values: Iterable[float | None]) -> float | None:
    highest = None
    for value in values:
        if value is not None and (highest is None or value > highest):
            highest = value
    return highest
