"""The columns of each table, and the orders that it can be sorted in."""

from collections.abc import Callable
from typing import Any, NamedTuple

from rigvitals import units
from rigvitals.ui.status import exhaustion_level
from rigvitals.ui.top import figures
from rigvitals.ui.top.charts import Curve, greatest
from rigvitals.ui.top.histories import Rounds
from rigvitals.ui.top.replies import Gpu, Process, Workload
from rigvitals.ui.top.tables import Column

_NEARLY_FULL = 0.9


class GpuProcess(NamedTuple):
    gpu: Gpu
    process: Process
    workload_name: str | None


GPU_ORDERS: dict[str, Callable[[Gpu], Any]] = {
    "GPU": lambda gpu: gpu.index,
    "GPU memory": lambda gpu: gpu.memory_used_bytes,
    "GPU use": lambda gpu: gpu.utilization_ratio,
}
WORKLOAD_ORDERS: dict[str, Callable[[Workload], Any]] = {
    "GPU": lambda workload: min(workload.gpus, default=None),
    "GPU memory": lambda workload: workload.gpu_memory_bytes,
    "GPU use": lambda workload: workload.gpu_busy_ratio,
    "memory": lambda workload: workload.memory_bytes,
    "CPU": lambda workload: workload.cpu_cores,
    "OOM in": lambda workload: workload.memory_exhaustion_seconds,
    "kills": lambda workload: workload.oom_kills,
    "name": lambda workload: workload.name.casefold(),
    "user": lambda workload: workload.user,
}
ENDED_ORDERS = {name: WORKLOAD_ORDERS[name] for name in ("kills", "name", "user")}
PROCESS_ORDERS: dict[str, Callable[[GpuProcess], Any]] = {
    "GPU": lambda row: row.gpu.index,
    "GPU memory": lambda row: row.process.memory_bytes,
    "GPU use": lambda row: row.process.utilization_ratio,
    "name": lambda row: row.workload_name and row.workload_name.casefold(),
    "user": lambda row: row.process.user,
}


def model(gpu: Gpu) -> str:
    return (gpu.name or "").removeprefix("NVIDIA ")


def gpu_state(gpu: Gpu) -> str:
    if not gpu.up:
        return "asleep" if gpu.asleep else "NO ANSWER"
    return "UNHEALTHY" if gpu.healthy is False else gpu.bottleneck or "-"


def _state_style(gpu: Gpu) -> str:
    return {"NO ANSWER": "critical", "UNHEALTHY": "critical", "throttled": "warning"}.get(gpu_state(gpu), "")


def _oom_style(workload: Workload) -> str:
    return exhaustion_level(workload.memory_exhaustion_seconds)


def _memory_style(workload: Workload) -> str:
    used, limit = workload.memory_bytes, workload.limit_bytes
    return "warning" if used and limit and used > _NEARLY_FULL * limit else ""


def memory_curve(rounds: Rounds, workload: Workload) -> Curve:
    """Return the history of its largest container, against the limit of that one."""
    each = [rounds.of(workload.key, "memory_bytes", name) for name in rounds.containers(workload.key)]
    used = max(each, key=lambda series: series[-1] or 0, default=())
    return Curve(used, workload.memory_limit_bytes or 2 * greatest(used), max)  # with no limit it must not look full


def _gpu_memory_curve(rounds: Rounds, gpu: Gpu) -> Curve:
    """Return no values for a GPU that does not say how much it has, as they would look full at any other scale."""
    total = gpu.memory_total_bytes
    return Curve(rounds.of(gpu.key, "memory_used_bytes") if total else (), total, max)


def cpu_curve(rounds: Rounds, workload: Workload) -> Curve:
    cores = rounds.of(workload.key, "cpu_cores")
    return Curve(cores, max(1, greatest(cores)))  # so that an idle workload's noise does not fill the height


# fmt: off
def gpu_columns(rounds: Rounds, with_model: bool) -> list[Column[Gpu]]:
    return [
        Column("GPU", lambda g: str(g.index), sorted_by="GPU"),
        Column("MODEL", lambda g: model(g) if with_model else "", "model", is_words=True, gives_way=1),
        Column("BUSY", lambda g: units.percent(g.utilization_ratio), "busy", least_width=5, sorted_by="GPU use",
               history=lambda g: Curve(rounds.of(g.key, "utilization_ratio"), 1)),
        Column("MEMORY", lambda g: figures.part(g.memory_used_bytes, g.memory_total_bytes), "memory",
               sorted_by="GPU memory", history=lambda g: _gpu_memory_curve(rounds, g)),
        Column("POWER", lambda g: units.amount(g.power_watts, "W"), "power"),
        Column("TEMP", lambda g: units.amount(g.temperature_celsius, "C"), "temp"),
        Column("PCIE", lambda g: _link(g.pcie_tx_bytes_per_second, g.pcie_rx_bytes_per_second), "PCIe",
               gives_way=2, is_extra=True, least_width=10),
        Column("NVLINK", lambda g: _link(g.nvlink_tx_bytes_per_second, g.nvlink_rx_bytes_per_second), "NVLink",
               gives_way=2, is_extra=True, least_width=10),
        Column("BOUND BY", gpu_state, is_words=True, style=_state_style),
    ]


def workload_columns(rounds: Rounds | None) -> list[Column[Workload]]:
    """`rounds` is None where there is no history to show."""
    return [
        _NAME,
        _GPUS,
        Column("BUSY", lambda w: units.percent(w.gpu_busy_ratio) if w.gpus and w.id else "", "busy",
               gives_way=2, least_width=5, sorted_by="GPU use",
               history=rounds and (lambda w: Curve(rounds.of(w.key, "gpu_busy_ratio"), 1))),
        Column("GPU MEM", lambda w: units.size(w.gpu_memory_bytes), least_width=8, sorted_by="GPU memory"),
        Column("CORES", lambda w: units.amount(w.cpu_cores, "", 1), "cores", gives_way=2, least_width=4,
               sorted_by="CPU", history=rounds and (lambda w: cpu_curve(rounds, w))),
        Column("MEMORY", lambda w: figures.part(w.memory_bytes, w.limit_bytes), "mem", gives_way=2,
               style=_memory_style, sorted_by="memory", history=rounds and (lambda w: memory_curve(rounds, w))),
        Column("OOM IN", lambda w: units.span(w.memory_exhaustion_seconds), least_width=7, style=_oom_style,
               sorted_by="OOM in"),
        _KILLS,
        Column("BOUND BY", lambda w: w.bottleneck or "-", is_words=True),
    ]


def _link(sent: float | None, received: float | None) -> str:
    total = figures.both_ways(sent, received)
    return "" if total is None else figures.rate(total)


_NAME = Column[Workload]("WORKLOAD", lambda w: f"{w.name} ({w.user})" if w.user else w.name or "-",
                         is_words=True, is_name=True, sorted_by="name")
_GPUS = Column[Workload]("GPUS", lambda w: figures.ranges(w.gpus), sorted_by="GPU")
_KILLS = Column[Workload]("KILLS", lambda w: units.amount(w.oom_kills, ""), sorted_by="kills",
                          style=lambda w: "critical" if w.oom_kills else "")

ENDED_COLUMNS = [
    Column[Workload]("ENDED WORKLOAD", _NAME.text, is_words=True, is_name=True, sorted_by="name"),
    Column[Workload]("GPUS", _GPUS.text),
    Column[Workload]("ENDED AT", lambda w: figures.clock(w.ended) if w.ended else "-"),
    _KILLS,
]
PROCESS_COLUMNS: list[Column[GpuProcess]] = [
    Column("GPU", lambda r: str(r.gpu.index), sorted_by="GPU"),
    Column("PID", lambda r: str(r.process.pid)),
    Column("USER", lambda r: r.process.user or "-", "user", is_words=True, sorted_by="user"),
    Column("PROGRAM", lambda r: r.process.program or "-", "program", is_words=True),
    Column("GPU MEM", lambda r: units.size(r.process.memory_bytes), least_width=8, sorted_by="GPU memory"),
    Column("BUSY", lambda r: units.percent(r.process.utilization_ratio), least_width=5, sorted_by="GPU use"),
    Column("WORKLOAD", lambda r: r.workload_name or "-", is_words=True, is_name=True, sorted_by="name"),
]
# fmt: on
