"""Eight simulated GPUs, for trying rigvitals with no driver. Their name and UUID say that they are not real."""

import math
import random
import time
from collections.abc import Callable
from typing import NamedTuple

from rigvitals.failures import Cause, Failure
from rigvitals.gpu.driver import Poll
from rigvitals.gpu.reading import GpuProcess, GpuReading, Span, Values, Xid, key
from rigvitals.metrics.catalog import gpu as m

_GIB = 2**30
_TOTAL_BYTES, _RESERVED_BYTES = 81559 * 2**20, 480 * 2**20
_XID_EVERY_S = 240
LIFE_S, _RESTART_S = 170, 10  # of the leaking server
FIRST_AGE_S = 57.7  # old enough for a forecast. The fraction keeps its kills from falling on the start of a round.
_REASONS = ["applications_clocks", "sw_power_cap", "hw_slowdown", "sync_boost", "sw_thermal", "hw_thermal"]
_REASONS += ["hw_power_brake", "display_clocks"]


class Load(NamedTuple):
    utilization: float
    intensity: float  # how hard the kernels work the chip while they run
    memory_gib: float


def _training(t: float) -> Load:
    return Load(0.35 if t % 300 > 290 else 0.97, 0.9, 68)  # a checkpoint every five minutes


def _starved(t: float) -> Load:
    return Load(0.3 + 0.08 * math.sin(t / 7), 0.7, 22)


def server_life(t: float) -> tuple[int, float]:
    """Return how often the leaking server has been killed, and its age, which is below 0 until it starts again."""
    kills, since_s = divmod(t + FIRST_AGE_S + _RESTART_S, LIFE_S + _RESTART_S)
    return int(kills), since_s - _RESTART_S


def _serving(t: float) -> Load:
    age_s = server_life(t)[1]
    return Load(0, 0, 0) if age_s < 0 else Load(0.84 + 0.1 * math.sin(t / 90), 0.4, 14 + age_s / 10)


LOADS: list[Callable[[float], Load]] = [*[_training] * 4, _starved, _serving]
LOADS += [lambda _: Load(0, 0, 41), lambda _: Load(0, 0, 0)]
THROTTLING, LEAKING, FAILING = 3, 5, 7


def uuid_of(index: int) -> str:
    return f"GPU-simulated-{index}"


def pid_of(index: int, t: float) -> int:
    return 4100 + index + 100 * (server_life(t)[0] % 100 if index == LEAKING else 0)


class SimulatedRig:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._began = self._polled = clock()
        self._gpus = [_SimulatedGpu(index) for index in range(len(LOADS))]
        self._released = False
        self._next_xid = 0.0

    def poll(self, *_: object) -> Poll:
        now = self._clock()
        elapsed_s, step_s, self._polled = now - self._began, now - self._polled, now
        if self._released:
            return Poll(len(self._gpus), failure=Failure(Cause.RELEASED))
        xids = []
        if elapsed_s >= self._next_xid:
            xids = [Xid(uuid_of(FAILING), 48, time.time())]
            self._next_xid = elapsed_s + _XID_EVERY_S
        return Poll(len(self._gpus), [gpu.read(now, elapsed_s, step_s) for gpu in self._gpus], xids)

    def release(self, released: bool) -> None:
        self._released = released

    def close(self) -> None:
        """There is no driver to let go of."""

    def pids(self) -> list[int]:
        return []


class _SimulatedGpu:
    def __init__(self, index: int) -> None:
        self._index = index
        self._random = random.Random(index)
        self._totals: Values = {key(m.ENERGY): 1e6}
        self._celsius: float | None = None
        bus_id = f"00000000:{0x18 + 0x10 * index:02X}:00.0"
        self._info = m.GpuInfo("Simulated H100 80GB", "simulated", bus_id, str(index), compute_capability="9.0")

    def read(self, now: float, elapsed_s: float, step_s: float) -> GpuReading:
        load = LOADS[self._index](elapsed_s)
        busy = round(min(1, load.utilization * self._random.uniform(0.97, 1.03)), 2)
        hot = self._index == THROTTLING
        work = busy * load.intensity * (0.7 if hot else 1)
        watts = round(70 + 660 * work + self._random.uniform(0, 3), 2)
        settled = 88 if hot else 28 + watts / 16
        before = self._celsius or settled
        self._celsius = settled + (before - settled) * math.exp(-step_s / 20)
        rates = {key(m.ENERGY): watts, key(m.THROTTLED_TIME, "sw_thermal"): hot}
        rates |= {key(m.NVLINK_BYTES, way): 9e10 * work * (self._index < 4) for way in ("tx", "rx")}
        for counter, rate in rates.items():
            self._totals[counter] = self._totals.get(counter, 0) + rate * step_s
        values = _working(load, busy, work, hot) | self._condition(elapsed_s, round(self._celsius), hot)
        values |= {key(m.POWER): watts} | self._totals
        used = int(values[key(m.MEMORY_USED)])
        return GpuReading(
            self._index,
            uuid_of(self._index),
            now,
            values,
            self._info,
            links=dict.fromkeys(range(18), True),
            processes=(GpuProcess(pid_of(self._index, elapsed_s), used),) if used else (),
            span=Span(busy * step_s, round(watts * (1 + 0.08 * work), 2)),
            watches_xids=True,
        )

    def _condition(self, elapsed_s: float, celsius: float, hot: bool) -> Values:
        errors = 1 + elapsed_s // _XID_EVERY_S if self._index == FAILING else 0
        limits = {"shutdown": 95, "slowdown": 89, "memory_max": 95, "gpu_max": 87}
        return {
            key(m.TEMPERATURE): celsius,
            key(m.MEMORY_TEMPERATURE): celsius + 4,
            key(m.MARGIN): limits["gpu_max"] - celsius,
            **{key(m.THRESHOLD, name): limit for name, limit in limits.items()},
            **{key(m.THROTTLED, r): hot and r == "sw_thermal" for r in _REASONS},
            **{key(m.THROTTLED_TIME, r): 0 for r in ("sw_power_cap", "hw_thermal", "hw_power_brake")},
            **{key(metric, "corrected"): 9 * errors for metric in (m.ECC, m.ECC_LIFETIME)},
            **{key(metric, "uncorrected"): errors for metric in (m.ECC, m.ECC_LIFETIME, m.REMAPPED_ROWS)},
            **{key(m.NVLINK_ERRORS, kind): 0 for kind in ("replay", "recovery", "crc")},
            key(m.REMAPPED_ROWS, "corrected"): 0,
            key(m.REMAP_PENDING): errors > 0,
            key(m.REMAP_FAILED): 0,
            key(m.RECOVERY_ACTION): errors > 0,
            key(m.PCIE_REPLAYS): 0,
            **dict.fromkeys((key(m.PCIE_GENERATION), key(m.PCIE_GENERATION_MAX)), 5),
            **dict.fromkeys((key(m.PCIE_WIDTH), key(m.PCIE_WIDTH_MAX)), 16),
            key(m.FABRIC_STATE): 3,
            key(m.FABRIC_UP): 1,
            key(m.MIG_ENABLED): 0,
        }


def _working(load: Load, busy: float, work: float, hot: bool) -> Values:
    used = int(load.memory_gib * 512) * 2**21
    bandwidth = busy * (1.25 - load.intensity) * 0.95  # light kernels are the ones that wait for memory
    hertz = 1395e6 if hot else 1980e6 if busy else 345e6
    shares = {"graphics_active": busy, "sm_active": 0.9 * busy, "sm_occupancy": 0.4 * busy}
    shares |= {"tensor_active": 0.65 * work, "fp16_active": 0.05 * work, "fp32_active": 0.1 * work}
    shares |= {"fp64_active": 0, "memory_bandwidth": bandwidth}
    return {
        key(m.UTILIZATION): busy,
        key(m.MEMORY_BUSY): round(bandwidth, 2),
        key(m.ENCODER): 0,
        key(m.DECODER): 0,
        key(m.MEMORY_TOTAL): _TOTAL_BYTES,
        key(m.MEMORY_RESERVED): _RESERVED_BYTES,
        key(m.MEMORY_USED): used,
        key(m.MEMORY_FREE): _TOTAL_BYTES - _RESERVED_BYTES - used,
        key(m.BAR1_TOTAL): 128 * _GIB,
        key(m.BAR1_USED): 2**20,
        key(m.POWER_LIMIT): 700,
        key(m.PERFORMANCE_STATE): 0,
        **{key(m.CLOCK, clock): hertz for clock in ("graphics", "sm")},
        key(m.CLOCK, "memory"): 2619e6,
        key(m.CLOCK, "video"): 1545e6 if busy else 765e6,
        key(m.CLOCK_MAX, "sm"): 1980e6,
        key(m.CLOCK_MAX, "memory"): 2619e6,
        key(m.PCIE_RATE, "tx"): round(5e5 + 2e8 * busy),
        key(m.PCIE_RATE, "rx"): round(5e5 + 2.5e9 * busy),
        **{key(m.ACTIVITY[name]): round(share, 4) for name, share in shares.items()},
    }
