"""The fleet's accounts as records, as a table, and as a page."""

import csv
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TextIO

from rigvitals import __version__, units
from rigvitals.errors import printable
from rigvitals.inputs.tables import inert
from rigvitals.ui.page import Heading, Part, Table, Text, page, warning
from rigvitals.ui.plots import UTC, Clock, Line, Plot
from rigvitals.ui.terminal import aligned, writable
from rigvitals.usage.accounting import Accounts
from rigvitals.usage.fleet import overlaps
from rigvitals.usage.ledger import UNOWNED, RowKey
from rigvitals.usage.period import spell
from rigvitals.usage.prices import JOULES_PER_KWH, Prices
from rigvitals.usage.rows import Row

Record = dict[str, Any]
_FIGURES = (
    *("gpu_hours", "gpu_busy_hours", "gpu_idle_hours", "gpu_energy_joules", "cpu_hours", "oom_kills"),
    *("coverage", "missing_gpu_hours", "estimated_gpu_hours", "unmetered_gpu_hours"),
)
_ALSO_NAMED_BY = {"workload": ("kind", "node", "cluster"), "node": ("cluster",)}
_COLUMNS: dict[str, tuple[str, Callable[[float], str], str]] = {
    "gpu_hours": ("GPU-hours", "{:,.2f}".format, "Time held. Holders share a GPU equally; MIG counts by its slices."),
    "gpu_busy_hours": ("busy", "{:,.2f}".format, "The GPU-hours in which a kernel ran."),
    "gpu_idle_hours": ("idle", "{:,.2f}".format, "The GPU-hours in which none ran: the waste."),
    "unowned_gpu_hours": (
        "unowned",
        "{:,.2f}".format,
        "Its part of the unowned row's GPU-hours: its GPUs stood empty.",
    ),
    "gpu_energy_joules": ("kWh", lambda joules: f"{joules / JOULES_PER_KWH:,.2f}", "Its share of the GPUs' energy."),
    "cpu_hours": ("CPU-hours", "{:,.2f}".format, "CPU time that it used."),
    "oom_kills": ("OOM kills", "{:,}".format, "Processes that were killed for memory."),
    "cost": ("cost", "{:,.2f}".format, "GPU-hours, energy and CPU-hours, at the prices given."),
    "idle_cost": ("idle cost", "{:,.2f}".format, "The idle GPU-hours at their price."),
    "coverage": (
        "coverage",
        lambda ratio: f"{int(1000 * ratio + 1e-6) / 10:g} %",
        "How much of its time Prometheus has data for. The rest is not filled in.",
    ),
}
_UNOWNED_MEANS = "(unowned) is the time and the energy of GPUs that no workload held. A dash is unknown."
_PLOTTED_ROWS, _PAGE_ROWS = 6, 1000
_BREAKS_A_LINE = 0.02  # of a step; a shorter gap makes a dip that is too small to see


def records(accounts: Accounts, prices: Prices, label: str) -> list[Record]:
    """Return the rows for programs. `label` is `--by` as the user spelt it."""
    found = []
    for row in accounts.rows:
        record: Record = {label: row.key.name, "unowned": row.key == UNOWNED}
        record |= {name: getattr(row.key, name) or None for name in _ALSO_NAMED_BY.get(accounts.by, ())}
        figures = {name: getattr(row, name) for name in _FIGURES}
        figures |= {"unowned_gpu_hours": row.unowned_gpu_hours} if accounts.by in ("node", "model") else {}
        figures |= {"cost": prices.cost(row)} if prices else {}
        figures |= {"idle_cost": prices.idle_cost(row)} if prices.gpu_hour else {}
        found.append(record | {name: value and round(value, 9) for name, value in figures.items()})
    return found


def write_csv(rows: Sequence[Record], file: TextIO) -> None:
    def cell(value: object) -> object:
        return inert(value) if isinstance(value, str) else str(value).lower() if isinstance(value, bool) else value

    writer = csv.writer(file, lineterminator="\n")
    writer.writerows([list(rows[0]), *(map(cell, row.values()) for row in rows)])


def as_text(accounts: Accounts, prices: Prices, encoding: str) -> str:
    table = _table(accounts, prices)
    rows = [[writable(name, encoding), *cells] for name, *cells in (table.header, *table.rows)]
    return "\n".join([_when(accounts), "", *aligned(rows), "", _UNOWNED_MEANS])


def as_page(accounts: Accounts, prices: Prices, warnings: Sequence[str]) -> str:
    table = _table(accounts, prices)
    parts: list[Part] = [Text(f"{_when(accounts)} Made by rigvitals {__version__}."), *map(warning, warnings)]
    rows = list(table.rows)
    if (hidden := len(rows) - _PAGE_ROWS - 2) > 0:
        del rows[_PAGE_ROWS:-2]
        parts.append(Text(f"The last {hidden:,} rows are left out, but for the total. --csv has them all."))
    parts += [Heading("Usage"), Table(table.header, rows, name="Usage"), Text(_UNOWNED_MEANS), *_plots(accounts)]
    meanings = [(title, meaning) for title, _, meaning in _COLUMNS.values() if title in table.header]
    parts += [Heading("What the columns mean"), Table(("column", "meaning"), meanings, True, "What the columns mean")]
    step = units.span(max(step.end_s - step.start_s for step in accounts.steps))
    return page(f"GPU usage by {accounts.by}", parts, [f"Each value is the mean number of GPUs over {step}."])


def _when(accounts: Accounts) -> str:
    order = f"{most} first" if (most := _order(accounts)) else "by name"
    return f"From {spell(accounts.period.start_s)} to {spell(accounts.period.end_s)}, {order}."


def _order(accounts: Accounts) -> str:
    """Return the first figure that the rows are sorted by and that is known."""
    rows = [row for row in accounts.rows if row.key != UNOWNED]
    if any(row.gpu_hours for row in rows):
        is_known = any(row.gpu_hours and row.gpu_idle_hours is not None for row in rows)
        return "the largest waste" if is_known else "the most GPU-hours"
    return "the most CPU-hours" if any(row.cpu_hours for row in rows) else ""


def _table(accounts: Accounts, prices: Prices) -> Table:
    rows = records(accounts, prices, accounts.by)
    keys = [key for key in _COLUMNS if key in rows[0]]
    total: Record = {}
    for key in keys:
        known = [row[key] for row in rows if row[key] is not None]
        is_partial = key.endswith("cost") and len(known) < len(rows)
        total[key] = sum(known) if known and not is_partial else None
    total["coverage"] = accounts.coverage
    cells = [["-" if row[key] is None else _COLUMNS[key][1](row[key]) for key in keys] for row in (*rows, total)]
    names = [*(_name(row.key, accounts.by) for row in accounts.rows), "(total)"]
    header = [accounts.by, *(_COLUMNS[key][0] for key in keys)]
    return Table(header, [[name, *own] for name, own in zip(names, cells, strict=True)])


def _name(key: RowKey, by: str) -> str:
    """Return a row's name. Only our own rows begin with a bracket."""
    if not key.name:
        return "(unowned)" if key.name is None else f"(no {by})"
    name = f'"{key.name}"' if key.name.lstrip().startswith("(") else key.name
    return printable(name + f" on {key.node}" * bool(key.node) + f" in {key.cluster}" * bool(key.cluster))


def _plots(accounts: Accounts) -> Iterator[Plot]:
    steps = accounts.steps
    times_s = [*(step.start_s for step in steps), steps[-1].end_s]

    def line(name: str, seconds: Sequence[float | None], filled: bool = False, dashed: bool = False) -> Line:
        means = [
            value / (step.end_s - step.start_s) if value is not None and step.seen_s else None
            for value, step in zip(seconds, steps, strict=True)
        ]
        return Line(name, [*means, means[-1]], filled, dashed)

    def held(row: Row) -> Line:
        seconds: list[float | None] = [row.totals.held_by_step_s.get(at, 0) for at in range(len(steps))]
        for gap in row.totals.gaps:
            for at, length_s in overlaps(steps, gap):
                if length_s > _BREAKS_A_LINE * (steps[at].end_s - steps[at].start_s):
                    seconds[at] = None
        return line(_name(row.key, accounts.by), seconds)

    unseen = [step.unseen_s / (step.end_s - step.start_s) if step.seen_s or step.unseen_s else None for step in steps]
    not_seen = [Line("not seen", [*unseen, unseen[-1]], dashed=True)] if any(unseen) else []

    fleet = [line("busy", [step.busy_s for step in steps], filled=True), line("held", [step.held_s for step in steps])]
    fleet.append(line("in the fleet", [step.seen_s + step.unseen_s for step in steps], dashed=True))
    yield Plot("GPUs", times_s, fleet + not_seen, "GPUs", stepped=True, clock=Clock(UTC))
    if rows := [row for row in accounts.rows if row.totals.held_by_step_s][:_PLOTTED_ROWS]:
        title = f"GPUs held by those with {_order(accounts)}"
        yield Plot(title, times_s, [*map(held, rows), *not_seen], "GPUs", stepped=True, clock=Clock(UTC))
