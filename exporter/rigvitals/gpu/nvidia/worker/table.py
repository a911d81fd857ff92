"""Each plain reading as one row: its metric, where NVML has it, its unit, and what is possible.

The tuple that a row is in gives its cadence. All fields of a round go in one call, so a field costs next to nothing,
while each `Call` takes a lock that the job needs too.
"""

import re
from collections.abc import Callable
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

import pynvml

from rigvitals.gpu.nvidia.worker.gate import member
from rigvitals.gpu.reading import Key, key
from rigvitals.metrics.catalog import gpu as m


class Field(NamedTuple):
    id: int
    scope: int = 0


class Call(NamedTuple):
    """`nvmlDevice<name>(handle, *arguments)`, made once a round however many rows take a `part` of it."""

    name: str
    arguments: tuple[int, ...] = ()
    part: Callable[[Any], float] | None = None


class Unit(NamedTuple):
    """From NVML's unit to ours. The limits and the mark for "no such sensor" are in NVML's."""

    lowest: float
    highest: float
    times: int = 1
    per: int = 1
    blank: int | None = None


class Row(NamedTuple):
    key: Key
    unit: Unit
    sources: tuple[Field | Call, ...]  # the first that the GPU supports is used


def row(key: Key, unit: Unit, *sources: Field | Call) -> Row:
    return Row(key, unit, sources)


PERCENT = Unit(0, 100, per=100)
BYTES = Unit(0, 2**46)
CELSIUS = Unit(-60, 200)
SENSOR = CELSIUS._replace(blank=0)
MILLIWATTS = Unit(0, 3_000_000, per=1000)  # twice what any card draws; drivers have given 3,700 W
MEGAHERTZ = Unit(0, 100_000, times=10**6)
FLAG = Unit(0, 1)
COUNT = Unit(0, 2**62)  # drivers write "not available" as all ones
SMALL_COUNT = Unit(0, 2**32 - 2)
NANOSECONDS = COUNT._replace(per=10**9)
LINK = Unit(1, 64, blank=0)

ALL_LINKS = 0xFFFFFFFF
MEMORY_V2 = (pynvml.nvmlMemory_v2,)  # the first version counts the reservation as used
_RATES = pynvml.c_nvmlUtilization_t
_THRESHOLDS = ("shutdown", "slowdown", "memory_max", "gpu_max")  # in the order of NVML's enum and fields
_KINDS = ("corrected", "uncorrected")


THROTTLE_BITS = {  # 0x1 says only that the GPU is idle
    "applications_clocks": 0x2,
    "sw_power_cap": 0x4,
    "hw_slowdown": 0x8,
    "sync_boost": 0x10,
    "sw_thermal": 0x20,
    "hw_thermal": 0x40,
    "hw_power_brake": 0x80,
    "display_clocks": 0x100,
    "board_limit": 0x200,
    "reliability": 0x400,
}


def _memory(part: str) -> tuple[Call, Call]:
    new, old = member(pynvml.c_nvmlMemory_v2_t, part), member(pynvml.c_nvmlMemory_t, part)
    return Call("GetMemoryInfo", MEMORY_V2, new), Call("GetMemoryInfo", (), old)


def _remapped(part: int) -> tuple[Field, Call]:
    return Field(142 + part), Call("GetRemappedRows", (), itemgetter(part))


def _licensed(features: Any) -> float:
    return any(f.featureState for f in features.gridLicensableFeatures[: features.licensableFeaturesCount])


# fmt: off
ENERGY = row(key(m.ENERGY), COUNT._replace(per=1000), Field(83), Call("GetTotalEnergyConsumption"))
POWER_LIMIT = row(key(m.POWER_LIMIT), MILLIWATTS, Field(190), Call("GetEnforcedPowerLimit"))
HIGHEST_POWER_LIMIT = row(key(m.POWER_LIMIT, "highest"), MILLIWATTS._replace(blank=0),
                          Call("GetPowerManagementLimitConstraints", (), itemgetter(1)), *POWER_LIMIT.sources)
NVLINK_COUNT = row(key(m.NVLINK_UP), Unit(0, 128), Field(91))
LOAD = (  # in every round, a brief one too
    row(key(m.UTILIZATION), PERCENT, Call("GetUtilizationRates", (), member(_RATES, "gpu"))),
    row(key(m.MEMORY_BUSY), PERCENT, Call("GetUtilizationRates", (), member(_RATES, "memory"))),
    row(key(m.MEMORY_TOTAL), BYTES, *_memory("total")),
    row(key(m.MEMORY_USED), BYTES, *_memory("used")),
    row(key(m.MEMORY_FREE), BYTES, *_memory("free")),
    row(key(m.POWER), MILLIWATTS, Call("GetPowerUsage")),
    ENERGY,
    row(key(m.NVLINK_BYTES, "tx"), COUNT._replace(times=1024), Field(138, ALL_LINKS)),
    row(key(m.NVLINK_BYTES, "rx"), COUNT._replace(times=1024), Field(139, ALL_LINKS)),
)

PACE = (  # in every round, or once a second in brief ones
    row(key(m.TEMPERATURE), CELSIUS, Call("GetTemperatureV", (0,)), Call("GetTemperature", (0,))),
    row(key(m.CLOCK, "sm"), MEGAHERTZ, Call("GetClockInfo", (1,))),
)

CONDITION = (  # in every round but brief ones
    POWER_LIMIT,
    row(key(m.MEMORY_RESERVED), BYTES, Call("GetMemoryInfo", MEMORY_V2, member(pynvml.c_nvmlMemory_v2_t, "reserved"))),
    row(key(m.MEMORY_TEMPERATURE), SENSOR, Field(82)),
    row(key(m.THROTTLED_TIME, "sw_power_cap"), NANOSECONDS, Field(74)),
    row(key(m.THROTTLED_TIME, "sync_boost"), NANOSECONDS, Field(76)),
    *(row(key(m.ECC, kind), COUNT, Field(3 + i), Call("GetTotalEccErrors", (i, 0)))
      for i, kind in enumerate(_KINDS)),
    *(row(key(m.ECC_LIFETIME, kind), COUNT, Field(5 + i), Call("GetTotalEccErrors", (i, 1)))
      for i, kind in enumerate(_KINDS)),
    *(row(key(m.REMAPPED_ROWS, kind), SMALL_COUNT, *_remapped(i)) for i, kind in enumerate(_KINDS)),
    row(key(m.REMAP_PENDING), FLAG, *_remapped(2)),
    row(key(m.REMAP_FAILED), FLAG, *_remapped(3)),
    *(row(key(m.RETIRED_PAGES, kind), SMALL_COUNT, Field(29 + i), Call("GetRetiredPages", (i,), len))
      for i, kind in enumerate(_KINDS)),
    row(key(m.RETIREMENT_PENDING), FLAG, Field(31), Call("GetRetiredPagesPendingStatus")),
    row(key(m.RECOVERY_ACTION), Unit(0, 255), Field(230)),
    row(key(m.PCIE_REPLAYS), SMALL_COUNT, Field(94), Call("GetPcieReplayCounter")),
)

PCIE_LINK = (  # now and then, and when the GPU gets busy on a link that was slow
    row(key(m.PCIE_GENERATION), LINK, Call("GetCurrPcieLinkGeneration")),
    row(key(m.PCIE_WIDTH), LINK, Call("GetCurrPcieLinkWidth")),
)

NOW_AND_THEN = (  # in every third round, which is once for each scrape at the usual intervals
    *(row(key(m.CLOCK, clock), MEGAHERTZ, Call("GetClockInfo", (i,)))
      for i, clock in ((0, "graphics"), (2, "memory"), (3, "video"))),
    row(key(m.ENCODER), PERCENT, Call("GetEncoderUtilization", (), itemgetter(0))),
    row(key(m.DECODER), PERCENT, Call("GetDecoderUtilization", (), itemgetter(0))),
    row(key(m.MARGIN), CELSIUS, Call("GetMarginTemperature")),
    row(key(m.FAN), Unit(0, 200, per=100), Call("GetFanSpeed")),
    row(key(m.PERFORMANCE_STATE), Unit(0, 15, blank=32), Call("GetPerformanceState")),
)

EVERY_MINUTE = (
    row(key(m.BAR1_TOTAL), BYTES, Call("GetBAR1MemoryInfo", (), attrgetter("bar1Total"))),
    row(key(m.BAR1_USED), BYTES, Call("GetBAR1MemoryInfo", (), attrgetter("bar1Used"))),
    *(row(key(m.THRESHOLD, name), SENSOR, Call("GetTemperatureThreshold", (i,)))
      for i, name in enumerate(_THRESHOLDS)),
    *(row(key(m.MARGIN_THRESHOLD, name), CELSIUS, Field(193 + i)) for i, name in enumerate(_THRESHOLDS)),
    row(key(m.VGPU_LICENSED), FLAG, Call("GetGridLicensableFeatures", (), _licensed)),
)

ONCE = (  # the limits of the hardware
    row(key(m.CLOCK_MAX, "sm"), MEGAHERTZ, Call("GetMaxClockInfo", (1,))),
    row(key(m.CLOCK_MAX, "memory"), MEGAHERTZ, Call("GetMaxClockInfo", (2,))),
    row(key(m.PCIE_GENERATION_MAX), LINK, Call("GetMaxPcieLinkGeneration")),
    row(key(m.PCIE_WIDTH_MAX), LINK, Call("GetMaxPcieLinkWidth")),
    NVLINK_COUNT,
    HIGHEST_POWER_LIMIT,
)

# Each call sleeps for the 20 ms over which the driver counts.
PCIE_SAMPLE = tuple(
    row(key(m.PCIE_RATE, way), Unit(0, 2**30, times=1024), Call("GetPcieThroughput", (i,)))
    for i, way in enumerate(("tx", "rx"))
)

FAST_POWER = row(key(m.POWER), MILLIWATTS, Field(186), Call("GetPowerUsage"))
FAST_UTILIZATION = LOAD[0]
# fmt: on


def thermal_time_rows(driver: str) -> tuple[Row, ...]:
    """These ids moved between drivers, and the wrong one succeeds with an unrelated value."""
    match = re.match(r"(\d+)\.(\d+)", driver)
    version = (int(match[1]), int(match[2])) if match else (0, 0)
    if version < (575, 0):
        return (row(key(m.THROTTLED_TIME, "thermal"), NANOSECONDS, Field(75)),)
    first = 269 if version >= (580, 82) else 251
    reasons = ("sw_thermal", "hw_thermal", "hw_power_brake")
    return tuple(row(key(m.THROTTLED_TIME, r), NANOSECONDS, Field(first + i)) for i, r in enumerate(reasons))
