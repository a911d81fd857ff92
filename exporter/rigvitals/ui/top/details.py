"""The page of one GPU, and the page of one workload. Each links to the other."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from rigvitals import units
from rigvitals.ui.top import columns, figures
from rigvitals.ui.top.blocks import Block
from rigvitals.ui.top.charts import Curve, bars, dots, greatest
from rigvitals.ui.top.histories import Rounds
from rigvitals.ui.top.replies import Gpu, Workload
from rigvitals.ui.top.sections import Sections
from rigvitals.ui.top.tables import MARGIN

_AXIS = 12  # columns, for a figure such as `99.9 GiB/s` and a space on each side
_FORECAST_SHARE = 0.25  # of a chart's width
_MAX_STRETCH = 4  # columns for one round, while there are few


class _Chart(NamedTuple):
    title: str
    curve: Curve
    write: Callable[[float | None], str]
    remark: str = ""
    full_in_s: float | None = None  # when the curve is forecast to reach its top
    is_tall: bool = False


def gpu_page(sections: Sections, gpu: Gpu) -> Iterator[Block]:
    view, display = sections.view, sections.display
    title = [f"GPU {gpu.index} of {view.host}", columns.model(gpu), columns.gpu_state(gpu), gpu.uuid or ""]
    yield display.side_by_side("bold", list(filter(None, title)))
    yield from sections.findings(finding for finding in view.status.findings if finding.gpu == gpu.key)
    processes = [row for row in sections.all_processes if row.gpu is gpu]
    yield from sections.workloads([workload for workload in view.workloads if gpu.index in workload.gpus])
    yield from sections.processes(processes)
    if not (processes or view.is_of_early_release):
        words = "The driver does not say which processes use it." if gpu.processes is None else "No process uses it."
        yield display.paragraph("dim", words, MARGIN)
    rounds = sections.histories.devices
    yield from _charts(sections, rounds.times, _gpu_charts(rounds, gpu))
    yield from sections.ended([workload for workload in view.ended_workloads or () if gpu.index in workload.gpus])
    yield from sections.events([event for event in sections.histories.events if event.gpu == gpu.key])


def workload_page(sections: Sections, workload: Workload) -> Iterator[Block]:
    view, display, histories = sections.view, sections.display, sections.histories
    yield display.paragraph("bold", f"{workload.name} on {view.host}")
    facts = [workload.kind, *([f"user {workload.user}"] if workload.user else [])]
    facts += [f"ended at {figures.clock(workload.ended)}"] if workload.ended else []
    facts += [f"bound by {workload.bottleneck}"] if workload.bottleneck else []
    facts += [f"OOM kills {workload.oom_kills:.0f}"] if workload.oom_kills is not None else []
    facts += [f"had GPUs {figures.ranges(workload.gpus)}"] if workload.ended and workload.gpus else []
    yield display.side_by_side("", facts, MARGIN)
    yield from sections.findings(finding for finding in view.status.findings if finding.workload == workload.key)
    if not workload.ended:
        yield from sections.gpus(sections.gpus_of(workload))
    rounds = histories.opened if histories.opened_id == workload.key else histories.workloads
    rounds = rounds.while_known(workload.key, to_the_end=not workload.ended)
    yield from _charts(sections, rounds.times, list(_workload_charts(rounds, workload)))
    if not (rounds.times or workload.ended):
        yield from (block._replace(id=None, opens=None) for block in sections.workloads([workload]))
    processes = [row for row in sections.all_processes if row.process.workload == workload.key]
    yield from sections.processes(processes)
    yield from sections.events([event for event in histories.events if event.workload == workload.key])


def _gpu_charts(rounds: Rounds, gpu: Gpu) -> list[_Chart]:
    def link(name: str) -> Curve:
        ways = (rounds.of(gpu.key, f"{name}_{way}_bytes_per_second") for way in ("tx", "rx"))
        return Curve(list(map(figures.both_ways, *ways)), None)

    def watts(value: float | None) -> str:
        return units.amount(value, "W")

    memory = Curve(rounds.of(gpu.key, "memory_used_bytes"), gpu.memory_total_bytes, max)
    power, limit = rounds.of(gpu.key, "power_watts"), gpu.power_limit_watts
    heat = Curve(rounds.of(gpu.key, "temperature_celsius"), 100, max)
    return [
        _Chart("Busy", Curve(rounds.of(gpu.key, "utilization_ratio"), 1), units.percent),
        _Chart("Memory", memory, units.size, "", gpu.memory_exhaustion_seconds),
        _Chart("Power", Curve(power, limit), watts, f"limit {watts(limit)}" if limit else ""),
        _Chart("Temperature", heat, lambda value: units.amount(value, "C")),
        _Chart("PCIe", link("pcie"), figures.rate),
        _Chart("NVLink", link("nvlink"), figures.rate),
    ]


def _workload_charts(rounds: Rounds, workload: Workload) -> Iterator[_Chart]:
    key, names = workload.key, rounds.containers(workload.key)
    for name in sorted(names, key=lambda name: -greatest(rounds.of(key, "memory_bytes", name))):
        used, limits, left = (
            rounds.of(key, f"memory_{of}", name) for of in ("bytes", "limit_bytes", "exhaustion_seconds")
        )
        recent = [limit for value, limit in zip(used, limits, strict=True) if value is not None][-2:]
        limit = next(filter(None, reversed(recent)), None)  # a cgroup's last reading can be cut short by its removal
        remark = f"limit {units.size(limit)}" if limit else "no limit"
        title = f"Memory of {name}" if len(names) > 1 else "Memory"
        yield _Chart(title, Curve(used, limit, max), units.size, remark, None if workload.ended else left[-1], True)
    yield _Chart("CPU", columns.cpu_curve(rounds, workload), lambda cores: units.amount(cores, "cores", 1))
    yield _Chart("GPU busy", Curve(rounds.of(key, "gpu_busy_ratio"), 1), units.percent)
    yield _Chart("GPU memory", Curve(rounds.of(key, "gpu_memory_bytes"), None, max), units.size)


def _charts(sections: Sections, times: Sequence[float], charts: Sequence[_Chart]) -> Iterator[Block]:
    """The charts share their time axis, and a forecast goes on along it."""
    display = sections.display
    charts = [chart for chart in charts if any(value is not None for value in chart.curve.values)]
    if not charts:
        return
    axis = _AXIS if display.columns >= 3 * _AXIS else 0
    width = display.columns - axis
    ahead = int(width * _FORECAST_SHARE) if any(chart.full_in_s and chart.curve.top for chart in charts) else 0
    rounds_each = math.ceil(len(times) / (width - ahead))
    stretch = max(1, min(_MAX_STRETCH, (width - ahead) // len(times)))
    column_s = (sections.view.interval_seconds or 0) * rounds_each / stretch
    caption = f"HISTORY from {figures.clock(times[0])} to {figures.clock(times[-1])}"
    yield from sections.space()
    yield display.paragraph("dim", caption + ("; the dots are a forecast" if ahead else ""), MARGIN)._replace(
        section="history"
    )
    for chart in charts:
        curve, scale = chart.curve, chart.curve.scale
        yield display.side_by_side("", _summary(chart), MARGIN)
        height = (2 if display.is_short else 3) * (2 if chart.is_tall else 1)
        drawn = bars([value for value in curve.columns(rounds_each) for _ in range(stretch)], scale, height, display)
        foreseen = dots(_forecast(chart, ahead, column_s), scale or 1, height)
        marks = [f"{chart.write(scale)} ", *[""] * (height - 2), "0 "]
        labels = [(mark if len(mark) <= axis else "").rjust(axis) for mark in marks]
        rows = zip(labels, drawn, foreseen, strict=True)
        yield Block([[("dim", label), ("history", past), ("warning", future)] for label, past, future in rows])


def _summary(chart: _Chart) -> list[str]:
    values = chart.curve.values
    parts = [f"{chart.title} {chart.write(values[-1])}", f"peak {chart.write(greatest(values))}", chart.remark]
    return [*filter(None, parts), *([f"runs out in about {units.span(chart.full_in_s)}"] if chart.full_in_s else [])]


def _forecast(chart: _Chart, most: int, column_s: float) -> list[float]:
    """Return a value for each column to come, up to the one in which the top is reached."""
    last, top, left_s = chart.curve.values[-1], chart.curve.top, chart.full_in_s
    if last is None or not (top and left_s and column_s):
        return []
    return [
        last + (top - last) * ahead * column_s / left_s
        for ahead in range(1, most + 1)
        if (ahead - 1) * column_s < left_s
    ]
