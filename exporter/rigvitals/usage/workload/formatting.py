"""The report in words and tables, which the terminal and the page share."""

from collections.abc import Iterator, Sequence

from rigvitals.errors import printable
from rigvitals.system.cgroup_paths import POD, SLURM
from rigvitals.ui.page import Heading, Notice, Table, Text
from rigvitals.ui.terminal import Line, aligned, fold
from rigvitals.units import amount, percent, size, span
from rigvitals.usage.period import spell
from rigvitals.usage.prices import JOULES_PER_KWH
from rigvitals.usage.workload.gpu_advice import is_idle
from rigvitals.usage.workload.report import LOST, RUNNING, Gpu, Part, Report

Block = Heading | Text | Notice | Table
PASTE = "To ask for next time"
_STATES = {RUNNING: "still running at", LOST: "last seen at"}
_MAX_ROWS = 32  # of a table in the terminal


def title(report: Report) -> str:
    kind = "Slurm job" if report.kind == SLURM else report.kind.capitalize()
    return f"{kind} {report.workload}" + f" in {report.cluster}" * bool(report.cluster)


def blocks(report: Report) -> Iterator[Block]:
    """Yield all but the title, the lines to paste and the notes."""
    owner = {
        "user": report.user,
        "account": report.account,
        "partition": report.partition,
        "array task": report.array_id,
    }
    where = report.nodes[0] if len(report.nodes) == 1 else f"{len(report.nodes)} nodes"
    yield Text(", ".join([f"On {where}", *(f"{name} {value}" for name, value in owner.items() if value)]) + ".")
    times = f"From {spell(report.start_s)}, {_STATES.get(report.state, 'finished at')} {spell(report.end_s)}"
    yield Text(f"{times}: {span(report.duration_s)}, with data for {percent(report.coverage)} of it.")
    yield Text(_totals(report))
    if shares := [f"{bound} {percent(share)}" for bound, share in report.bottleneck_shares.items() if share >= 0.005]:
        yield Text(f"Verdict, by share of its time: {', '.join(shares)}.")
    first = "container" if report.kind == POD else "node"
    if parts := report.parts:
        yield Heading("CPU, in cores")
        header = (first, "limit", "mean", "of limit", "95th percentile", "throttled")
        yield Table(header, [_cpu_row(part, first) for part in parts], name="CPU")
        yield Heading("Memory")
        header = (first, "limit", "peak", "of limit", "with cache", "pattern")
        yield Table(header, [_memory_row(part, first) for part in parts], name="Memory")
    if report.gpus:
        yield Heading("GPUs")
        yield Table(
            ("GPU", "model", "busy", "memory peak", "of card", "use"), list(map(_gpu_row, report.gpus)), name="GPUs"
        )
    yield Heading("Advice")
    yield from map(Notice, report.advice)


def _totals(report: Report) -> str:
    joules = report.gpu_energy_joules
    figures = [
        ("GPU-hours", "; {} GPU-hours", report.gpu_hours),
        ("busy GPU-hours", ", of which {} busy", report.gpu_busy_hours),
        ("GPU energy", "; GPU energy {} kWh", None if joules is None else joules / JOULES_PER_KWH),
    ] * report.has_gpus
    if any(gpu.shared for gpu in report.gpus):  # the busy hours have the others' work in them
        del figures[1]
    figures += [
        ("CPU-hours", "; {} CPU-hours", report.cpu_hours),
        ("out-of-memory kills", f"; out-of-memory kills: {report.oom_kills}", report.oom_kills),
    ]
    known = "".join(form.format(_number(value)) for _, form, value in figures if value is not None).removeprefix("; ")
    unknown = ", ".join(name for name, _, value in figures if value is None)
    return " ".join(f"{label}: {text}." for label, text in (("Used", known), ("Not known", unknown)) if text)


def _number(value: float) -> str:
    return "under 0.001" if 0 < value < 0.001 else f"{value:.2g}" if value < 0.1 else f"{value:,.2f}"


def _share(part: float | None, whole: float | None) -> str:
    return percent(part / whole if part is not None and whole else None)


def _limit(words: str, is_requested: bool | None) -> str:
    return f"node's {words}" if is_requested is False else words


def _cpu_row(part: Part, first: str) -> Sequence[str]:
    limit, mean = part.cpu_limit_cores, part.cpu_mean_cores
    return (
        getattr(part, first) or "all",
        _limit("-" if limit is None else f"{limit:.4g}", part.cpu_limit_is_requested),
        amount(mean, "", 2),
        _share(mean, limit),
        amount(part.cpu_p95_cores, "", 2),
        percent(part.cpu_throttled_ratio),
    )


def _memory_row(part: Part, first: str) -> Sequence[str]:
    restarts = f"{part.restarts} restart{'s' * (part.restarts != 1)}" if part.restarts else ""
    return (
        getattr(part, first) or "all",
        _limit(size(part.memory_limit_bytes), part.memory_limit_is_requested),
        size(part.memory_peak_bytes),
        _share(part.memory_peak_bytes, part.memory_limit_bytes),
        size(part.memory_kernel_peak_bytes),
        ", ".join(filter(None, (part.memory_pattern, "killed" * bool(part.killed), restarts))) or "-",
    )


def _gpu_row(gpu: Gpu) -> Sequence[str]:
    use = ("MIG" if gpu.mig else "shared" if gpu.shared else "alone") + ", idle" * is_idle(gpu)
    memory = (size(gpu.memory_peak_bytes), _share(gpu.memory_peak_bytes, gpu.memory_total_bytes))
    return (f"{gpu.node} {gpu.gpu}", (gpu.model or "-").removeprefix("NVIDIA "), percent(gpu.busy_ratio), *memory, use)


def text(report: Report, width: int) -> Iterator[Line]:
    """Yield the report for a terminal. The lines to paste are never folded or indented."""
    yield "bold", title(report)
    for block in blocks(report):
        if isinstance(block, Heading):
            yield from (("", ""), ("bold", block.words))
        elif isinstance(block, Table):
            yield from _table(block)
        else:
            bullet = "- " * isinstance(block, Notice)
            yield from (("", line) for line in fold(printable(bullet + block.words), width, hanging=2))
    if report.lines_to_paste:
        yield from (("", ""), ("bold", PASTE), *(("", line) for line in report.lines_to_paste))
    if report.notes:
        yield from (("", ""), ("bold", "Notes"))
        yield from (("", line) for note in report.notes for line in fold(printable(f"- {note}"), width, hanging=2))


def _table(table: Table) -> Iterator[Line]:
    rows = [list(map(printable, row)) for row in (table.header, *table.rows[:_MAX_ROWS])]
    for number, line in enumerate(aligned(rows)):
        yield "" if number else "dim", f"  {line}"
    if len(table.rows) > _MAX_ROWS:
        yield "dim", f"  and {len(table.rows) - _MAX_ROWS} more, which --json and --html have"
