"""The DCGM fields that we can give, without their prefix, and the reading behind each."""

from collections.abc import Callable
from typing import NamedTuple

from rigvitals.gpu.reading import Key, key
from rigvitals.metrics.catalog import gpu as m
from rigvitals.metrics.model import Metric


class Field(NamedTuple):
    source: Key
    convert: Callable[[float], float]
    help: str
    counter: bool = False
    in_instance: Metric | None = None  # what a MIG instance has in place of its parent's value
    otherwise: Key = ""  # the source on drivers that lack the first


def _mega(value: float) -> float:
    return round(value / 1e6)


def _percent(value: float) -> float:
    return round(value * 100)


def _mebibytes(value: float) -> float:
    return value // 2**20


def _kibibytes(value: float) -> float:
    return value // 2**10


def _milli(value: float) -> float:
    return round(value * 1000)


def _same(value: float) -> float:
    return value


def _nano(value: float) -> float:
    return round(value * 1e9)


def _activity(name: str) -> Field:
    return Field(key(m.ACTIVITY[name]), _same, m.ACTIVITY[name].help, in_instance=m.MIG_ACTIVITY[name])


NVLINK_RATE, LAST_XID = "nvlink rate", "last xid"  # not readings, but worked out from them

# fmt: off
DEFAULT_FIELDS = {
    "DEV_SM_CLOCK": Field(key(m.CLOCK, "sm"), _mega, "SM clock in MHz."),
    "DEV_MEM_CLOCK": Field(key(m.CLOCK, "memory"), _mega, "Memory clock in MHz."),
    "DEV_GPU_TEMP": Field(key(m.TEMPERATURE), _same, "Chip temperature in degrees Celsius."),
    "DEV_MEMORY_TEMP": Field(key(m.MEMORY_TEMPERATURE), _same, "Memory temperature in degrees Celsius."),
    "DEV_POWER_USAGE": Field(key(m.POWER), _same, "Power in watts."),
    "DEV_TOTAL_ENERGY_CONSUMPTION": Field(key(m.ENERGY), _milli, "Energy in millijoules.", True),
    "DEV_PCIE_REPLAY_COUNTER": Field(key(m.PCIE_REPLAYS), _same, "PCIe replays.", True),
    "DEV_GPU_UTIL": Field(key(m.UTILIZATION), _percent, "Utilisation in percent."),
    "DEV_MEM_COPY_UTIL": Field(key(m.MEMORY_BUSY), _percent, "Time with memory traffic, in percent."),
    "DEV_ENC_UTIL": Field(key(m.ENCODER), _percent, "Encoder utilisation in percent."),
    "DEV_DEC_UTIL": Field(key(m.DECODER), _percent, "Decoder utilisation in percent."),
    "DEV_XID_ERRORS": Field(LAST_XID, _same, "The code of the last XID error."),
    "DEV_FB_FREE": Field(key(m.MEMORY_FREE), _mebibytes, "Free memory in MiB.", False, m.MIG_MEMORY["free"]),
    "DEV_FB_USED": Field(key(m.MEMORY_USED), _mebibytes, "Used memory in MiB.", False, m.MIG_MEMORY["used"]),
    "DEV_FB_RESERVED": Field(key(m.MEMORY_RESERVED), _mebibytes, "Reserved memory in MiB."),
    "DEV_NVLINK_BANDWIDTH_TOTAL": Field(NVLINK_RATE, _same, "NVLink traffic both ways, in 1000 KiB a second."),
    "DEV_VGPU_LICENSE_STATUS": Field(key(m.VGPU_LICENSED), _same, "1 if a vGPU licence is in use."),
    "DEV_CORRECTABLE_REMAPPED_ROWS":
        Field(key(m.REMAPPED_ROWS, "corrected"), _same, "Rows replaced after corrected errors.", True),
    "DEV_UNCORRECTABLE_REMAPPED_ROWS":
        Field(key(m.REMAPPED_ROWS, "uncorrected"), _same, "Rows replaced after uncorrected errors.", True),
    "DEV_ROW_REMAP_FAILURE": Field(key(m.REMAP_FAILED), _same, "1 if a row could not be replaced."),
    "PROF_GR_ENGINE_ACTIVE": _activity("graphics_active"),
    "PROF_PIPE_TENSOR_ACTIVE": _activity("tensor_active"),
    "PROF_DRAM_ACTIVE": _activity("memory_bandwidth"),
    "PROF_PCIE_TX_BYTES": Field(key(m.PCIE_RATE, "tx"), _same, "PCIe bytes a second, out of the GPU."),
    "PROF_PCIE_RX_BYTES": Field(key(m.PCIE_RATE, "rx"), _same, "PCIe bytes a second, into the GPU."),
}
FIELDS = DEFAULT_FIELDS | {
    "DEV_VIDEO_CLOCK": Field(key(m.CLOCK, "video"), _mega, "Video clock in MHz."),
    "DEV_MAX_SM_CLOCK": Field(key(m.CLOCK_MAX, "sm"), _mega, "Fastest SM clock in MHz."),
    "DEV_MAX_MEM_CLOCK": Field(key(m.CLOCK_MAX, "memory"), _mega, "Fastest memory clock in MHz."),
    "DEV_FB_TOTAL": Field(key(m.MEMORY_TOTAL), _mebibytes, "Memory in MiB.", False, m.MIG_MEMORY["total"]),
    "DEV_BAR1_TOTAL": Field(key(m.BAR1_TOTAL), _mebibytes, "BAR1 size in MiB."),
    "DEV_BAR1_USED": Field(key(m.BAR1_USED), _mebibytes, "Used BAR1 in MiB."),
    "DEV_FAN_SPEED": Field(key(m.FAN), _percent, "Fan speed in percent."),
    "DEV_PSTATE": Field(key(m.PERFORMANCE_STATE), _same, "Performance state."),
    "DEV_ENFORCED_POWER_LIMIT": Field(key(m.POWER_LIMIT), _same, "The power cap in watts."),
    "DEV_SLOWDOWN_TEMP": Field(key(m.THRESHOLD, "slowdown"), _same, "Slowdown temperature."),
    "DEV_SHUTDOWN_TEMP": Field(key(m.THRESHOLD, "shutdown"), _same, "Shutdown temperature."),
    "DEV_POWER_VIOLATION":
        Field(key(m.THROTTLED_TIME, "sw_power_cap"), _nano, "Nanoseconds at the power cap.", True),
    "DEV_THERMAL_VIOLATION": Field(key(m.THROTTLED_TIME, "sw_thermal"), _nano, "Nanoseconds slowed by heat.", True,
                                   otherwise=key(m.THROTTLED_TIME, "thermal")),
    "DEV_SYNC_BOOST_VIOLATION":
        Field(key(m.THROTTLED_TIME, "sync_boost"), _nano, "Nanoseconds held back for other GPUs.", True),
    "DEV_ECC_SBE_VOL_TOTAL": Field(key(m.ECC, "corrected"), _same, "Corrected errors since the reset.", True),
    "DEV_ECC_DBE_VOL_TOTAL": Field(key(m.ECC, "uncorrected"), _same, "Uncorrected errors since then.", True),
    "DEV_ECC_SBE_AGG_TOTAL": Field(key(m.ECC_LIFETIME, "corrected"), _same, "Corrected errors ever.", True),
    "DEV_ECC_DBE_AGG_TOTAL": Field(key(m.ECC_LIFETIME, "uncorrected"), _same, "Uncorrected ones ever.", True),
    "DEV_RETIRED_SBE": Field(key(m.RETIRED_PAGES, "corrected"), _same, "Pages retired, corrected.", True),
    "DEV_RETIRED_DBE": Field(key(m.RETIRED_PAGES, "uncorrected"), _same, "Pages retired, uncorrected.", True),
    "DEV_RETIRED_PENDING": Field(key(m.RETIREMENT_PENDING), _same, "1 if a page awaits retirement."),
    "DEV_ROW_REMAP_PENDING": Field(key(m.REMAP_PENDING), _same, "1 if a row awaits replacement."),
    "DEV_PCIE_TX_THROUGHPUT": Field(key(m.PCIE_RATE, "tx"), _kibibytes, "PCIe KiB a second, out of the GPU."),
    "DEV_PCIE_RX_THROUGHPUT": Field(key(m.PCIE_RATE, "rx"), _kibibytes, "PCIe KiB a second, into the GPU."),
    "DEV_PCIE_LINK_GEN": Field(key(m.PCIE_GENERATION), _same, "PCIe generation."),
    "DEV_PCIE_LINK_WIDTH": Field(key(m.PCIE_WIDTH), _same, "PCIe lanes."),
    "DEV_PCIE_MAX_LINK_GEN": Field(key(m.PCIE_GENERATION_MAX), _same, "Highest PCIe generation."),
    "DEV_PCIE_MAX_LINK_WIDTH": Field(key(m.PCIE_WIDTH_MAX), _same, "Most PCIe lanes."),
    "DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL": Field(key(m.NVLINK_ERRORS, "crc"), _same, "CRC errors.", True),
    "DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL": Field(key(m.NVLINK_ERRORS, "replay"), _same, "Replays.", True),
    "DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL": Field(key(m.NVLINK_ERRORS, "recovery"), _same, "Recoveries.", True),
    "PROF_SM_ACTIVE": _activity("sm_active"),
    "PROF_SM_OCCUPANCY": _activity("sm_occupancy"),
    "PROF_PIPE_FP16_ACTIVE": _activity("fp16_active"),
    "PROF_PIPE_FP32_ACTIVE": _activity("fp32_active"),
    "PROF_PIPE_FP64_ACTIVE": _activity("fp64_active"),
}
# fmt: on
LABEL_FIELDS = {"DRIVER_VERSION": "driver", "DEV_NAME": "name", "DEV_SERIAL": "serial"}
LABEL_FIELDS |= {"DEV_VBIOS_VERSION": "vbios", "DEV_MINOR_NUMBER": "minor", "DEV_PCI_BUSID": "pci_bus_id"}
