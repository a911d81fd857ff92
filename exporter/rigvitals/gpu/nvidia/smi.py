"""Our readings beside those of `nvidia-smi -q -x`."""

import re
import subprocess
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from xml.etree import ElementTree

from rigvitals.errors import InputError
from rigvitals.gpu.reading import GpuReading, Key, key, series_of
from rigvitals.metrics.catalog import gpu as m

_MIB = 2**20
_ANSWER_WITHIN_S = 60
_VALUE = re.compile(r"P?(-?[0-9]+(?:\.[0-9]+)?)(?:x| .*)?")


class _Row(NamedTuple):
    key: Key
    unit: float  # of nvidia-smi's figure, in ours
    jitter: float  # in its unit
    jitter_share: float
    paths: str  # the first that has a number is used


# fmt: off
_ROWS = (
    _Row(key(m.UTILIZATION), 0.01, 15, 0, "utilization/gpu_util"),
    _Row(key(m.MEMORY_BUSY), 0.01, 15, 0, "utilization/memory_util"),
    _Row(key(m.ENCODER), 0.01, 15, 0, "utilization/encoder_util"),
    _Row(key(m.DECODER), 0.01, 15, 0, "utilization/decoder_util"),
    _Row(key(m.MEMORY_TOTAL), _MIB, 1, 0, "fb_memory_usage/total"),
    _Row(key(m.MEMORY_RESERVED), _MIB, 1, 0, "fb_memory_usage/reserved"),
    _Row(key(m.MEMORY_USED), _MIB, 16, 0.01, "fb_memory_usage/used"),
    _Row(key(m.MEMORY_FREE), _MIB, 16, 0.002, "fb_memory_usage/free"),
    _Row(key(m.BAR1_TOTAL), _MIB, 1, 0, "bar1_memory_usage/total"),
    _Row(key(m.BAR1_USED), _MIB, 16, 0.01, "bar1_memory_usage/used"),
    _Row(key(m.TEMPERATURE), 1, 2, 0, "temperature/gpu_temp"),
    _Row(key(m.MEMORY_TEMPERATURE), 1, 2, 0, "temperature/memory_temp"),
    _Row(key(m.MARGIN), 1, 2, 0, "temperature/gpu_temp_tlimit"),
    _Row(key(m.THRESHOLD, "shutdown"), 1, 0, 0, "temperature/gpu_temp_max_threshold"),
    _Row(key(m.THRESHOLD, "slowdown"), 1, 0, 0, "temperature/gpu_temp_slow_threshold"),
    _Row(key(m.MARGIN_THRESHOLD, "shutdown"), 1, 0, 0, "temperature/gpu_temp_max_tlimit_threshold"),
    _Row(key(m.MARGIN_THRESHOLD, "slowdown"), 1, 0, 0, "temperature/gpu_temp_slow_tlimit_threshold"),
    _Row(key(m.FAN), 0.01, 5, 0, "fan_speed"),
    _Row(key(m.POWER), 1, 5, 0.15,
         "gpu_power_readings/average_power_draw gpu_power_readings/instant_power_draw gpu_power_readings/power_draw "
         "power_readings/power_draw"),
    _Row(key(m.POWER_LIMIT), 1, 0.01, 0, "gpu_power_readings/current_power_limit power_readings/enforced_power_limit"),
    _Row(key(m.PERFORMANCE_STATE), 1, 0, 0, "performance_state"),
    *(_Row(key(m.CLOCK, ours), 1e6, 30, 0.1, f"clocks/{theirs}_clock")
      for ours, theirs in (("sm", "sm"), ("graphics", "graphics"), ("memory", "mem"), ("video", "video"))),
    _Row(key(m.CLOCK_MAX, "sm"), 1e6, 0, 0, "max_clocks/sm_clock"),
    _Row(key(m.CLOCK_MAX, "memory"), 1e6, 0, 0, "max_clocks/mem_clock"),
    *(_Row(key(m.THROTTLED_TIME, ours), 1e-6, 1000, 0, f"*/clocks_event_reasons_counters_{theirs}")
      for ours, theirs in (("sw_power_cap", "sw_power_cap"), ("sw_thermal", "sw_therm_slowdown"))),
    _Row(key(m.PCIE_GENERATION), 1, 0, 0, "pci/*/pcie_gen/current_link_gen"),
    _Row(key(m.PCIE_GENERATION_MAX), 1, 0, 0, "pci/*/pcie_gen/max_link_gen"),
    _Row(key(m.PCIE_WIDTH), 1, 0, 0, "pci/*/link_widths/current_link_width"),
    _Row(key(m.PCIE_WIDTH_MAX), 1, 0, 0, "pci/*/link_widths/max_link_width"),
    _Row(key(m.PCIE_REPLAYS), 1, 0, 0, "pci/replay_counter"),
    # Each is a sample of 20 ms, so only a wrong order of magnitude shows.
    *(_Row(key(m.PCIE_RATE, way), 1024, 100_000, 0.9, f"pci/{way}_util") for way in ("tx", "rx")),
    _Row(key(m.REMAPPED_ROWS, "corrected"), 1, 0, 0, "remapped_rows/remapped_row_corr"),
    _Row(key(m.REMAPPED_ROWS, "uncorrected"), 1, 0, 0, "remapped_rows/remapped_row_unc"),
)
# fmt: on


class Pair(NamedTuple):
    """One reading, in our unit."""

    gpu: int | None  # None for a GPU that only nvidia-smi has
    reading: str
    ours: float | None
    nvidia_smi: float | None
    differs: bool


def query() -> ElementTree.Element:
    try:
        done = subprocess.run(["nvidia-smi", "-q", "-x"], capture_output=True, timeout=_ANSWER_WITHIN_S, check=False)
        return ElementTree.fromstring(done.stdout)
    except OSError as error:
        raise InputError(f"cannot run nvidia-smi: {error.strerror}; put it on the PATH") from None
    except (subprocess.TimeoutExpired, ElementTree.ParseError):
        raise InputError("`nvidia-smi -q -x` gave no report; run it to see why") from None


def compare(rounds: Sequence[Sequence[GpuReading]], report: ElementTree.Element) -> Iterator[Pair]:
    """`rounds` are from before and after the report. A figure that lies among them, but for its jitter, agrees."""
    theirs = {(gpu.get("id") or "").upper(): gpu for gpu in report.findall("gpu")}
    for last in rounds[-1]:
        readings = [gpu for round in rounds for gpu in round if gpu.index == last.index]
        if (element := theirs.pop(last.info.pci_bus_id.upper(), None)) is None:
            yield Pair(last.index, m.UP.name, last.up, None, True)
            continue
        for row in _ROWS:
            yield from _pair(
                last.index, row, [gpu.values[row.key] for gpu in readings if row.key in gpu.values], element
            )
    yield from (Pair(None, f"{m.UP.name} of {bus_id}", None, 1, True) for bus_id in theirs)


def _pair(index: int, row: _Row, ours: list[float], element: ElementTree.Element) -> Iterator[Pair]:
    texts = [text.strip() for path in row.paths.split() if (text := element.findtext(path)) is not None]
    figure = next((float(found[1]) * row.unit for text in texts if (found := _VALUE.fullmatch(text))), None)
    if figure is None or not ours:
        differs = figure is not None or bool(texts)  # an older nvidia-smi has no line for it, which says nothing
    else:
        nearest = min(max(figure, min(ours)), max(ours))
        differs = abs(figure - nearest) > (row.jitter + 1e-6) * row.unit + row.jitter_share * max(
            abs(figure), abs(nearest)
        )
    if ours or figure is not None:
        metric, labels = series_of(row.key)
        yield Pair(index, " ".join((metric.name, *labels)), ours[-1] if ours else None, figure, differs)
