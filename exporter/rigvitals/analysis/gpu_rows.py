"""A GPU's load as one flat row. The API, recordings and the bottleneck rules all start from it."""

from collections.abc import Callable, Iterable, Mapping

Reading = Callable[[tuple[str, ...]], float | None]  # by a metric's name and its labels after `gpu` and `uuid`

_PLAIN = ["utilization_ratio", "memory_used_bytes", "memory_total_bytes", "power_watts", "power_limit_watts"]
_PLAIN += ["temperature_celsius", "sm_active_ratio", "memory_bandwidth_ratio"]
_SOURCES: dict[str, tuple[str, ...]] = {name: (f"gpu_{name}",) for name in _PLAIN}
_SOURCES |= {"energy_joules": ("gpu_energy_joules_total",), "sm_clock_hertz": ("gpu_clock_hertz", "sm")}
_SOURCES |= {f"pcie_{way}_bytes_per_second": ("gpu_pcie_bytes_per_second", way) for way in ("tx", "rx")}
_MATH = [(f"gpu_{unit}_active_ratio",) for unit in ("tensor", "fp16", "fp32", "fp64")]
_HARMFUL = [("gpu_throttled", reason) for reason in ("hw_slowdown", "sw_thermal", "hw_thermal", "hw_power_brake")]
_LANE_BYTES_PER_S = {1: 0.25e9, 2: 0.5e9, 3: 0.985e9, 4: 1.969e9, 5: 3.938e9, 6: 7.563e9}  # by PCIe generation

COLUMNS = (*_SOURCES, "math_active_ratio", "pcie_busy_ratio", "throttled")
COLUMNS += ("nvlink_tx_bytes_per_second", "nvlink_rx_bytes_per_second")  # rates, which the caller adds
_EVIDENCE = {"gpu_busy": "utilization_ratio", "sm_active": "sm_active_ratio", "gpu_throttled": "throttled"}
_EVIDENCE |= {"gpu_bandwidth": "memory_bandwidth_ratio", "gpu_math": "math_active_ratio"}
_EVIDENCE |= {"pcie_share": "pcie_busy_ratio", "nvlink_bytes_per_s": "nvlink_tx_bytes_per_second"}


def gpu_row(reading: Reading) -> dict[str, float]:
    """What the GPU lacks is left out."""
    row = {name: reading(source) for name, source in _SOURCES.items()}
    if row["memory_bandwidth_ratio"] is None:
        row["memory_bandwidth_ratio"] = reading(("gpu_memory_busy_ratio",))
    row["math_active_ratio"] = _highest(map(reading, _MATH))
    pcie = _highest((row["pcie_tx_bytes_per_second"], row["pcie_rx_bytes_per_second"]))
    lane = _LANE_BYTES_PER_S.get(int(reading(("gpu_pcie_link_generation",)) or 0))
    if pcie is not None and lane and (lanes := reading(("gpu_pcie_link_width",))):
        row["pcie_busy_ratio"] = round(pcie / (lane * lanes), 4)
    # Reaching the power cap is what a busy GPU does. It counts only when it costs a third of the clock.
    clock, fastest = row["sm_clock_hertz"], reading(("gpu_clock_max_hertz", "sm"))
    capped = reading(("gpu_throttled", "sw_power_cap")) and clock and fastest and clock < fastest * 2 / 3
    row["throttled"] = 1 if capped else _highest(map(reading, _HARMFUL))
    return {name: +value for name, value in row.items() if value is not None}


def gpu_evidence(row: Mapping[str, float]) -> dict[str, float]:
    return {name: row[column] for name, column in _EVIDENCE.items() if column in row}


def _highest(values: Iterable[float | None]) -> float | None:
    return max((value for value in values if value is not None), default=None)
