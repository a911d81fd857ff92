"""The pages of `top`: every node at a glance, the events, the keys, and the way to the page of a GPU or workload."""

from collections.abc import Iterator, Sequence

from rigvitals import units
from rigvitals.analysis.history import ROUNDS_OF_ALL
from rigvitals.ui.fleet import fleet
from rigvitals.ui.top import columns, figures
from rigvitals.ui.top.blocks import BLANK, Block, Display, Place
from rigvitals.ui.top.charts import Curve, sparkline
from rigvitals.ui.top.details import gpu_page, workload_page
from rigvitals.ui.top.histories import MACHINE
from rigvitals.ui.top.nodes import NOT_YET, Snapshot
from rigvitals.ui.top.sections import Sections
from rigvitals.ui.top.selection import ORDERS, Choice
from rigvitals.ui.top.tables import MARGIN

_LATEST_EVENTS = 5
_ROOM_FOR_MACHINE_HISTORY = 100  # columns
_EARLY_RELEASE = "This daemon's release gives no processes, events or histories of workloads. Upgrade it to see them."
_HELP = {
    "Up, Down, k, j": "select a row, or scroll",
    "Tab, Shift-Tab": "go to the next or the previous table",
    "PgUp, PgDn": "move by a screen",
    "Home, End": "go to the top or the bottom",
    "Enter, Right": "open the GPU or the workload of the selected row",
    "Esc, Left": "go back; on the first page, Esc clears the filter",
    "s, S": f"sort by the next or the previous of: {', '.join(ORDERS)}",
    "r": "reverse the order",
    "/": "filter by words in a name, user, program, PID, model or bottleneck",
    "e": "list all events",
    "q": "quit",
}
_LEGEND = (
    f"A small chart shows the last {ROUNDS_OF_ALL} rounds, and a blank in it is a gap. Memory is drawn against its "
    "limit, or at half height if it has none, and cores against their peak. OOM IN is when the memory runs out at "
    "this rate."
)


def page(place: Place, snapshots: Sequence[Snapshot], display: Display, choice: Choice) -> Iterator[Block]:
    if place.kind == "overview":
        return overview_page(snapshots, display, choice)
    if place.kind == "events":
        return _events_page(snapshots, display, choice)
    if place.kind == "help":
        return _help_page(display)
    return _page_of_one(place, snapshots[place.node], display, choice._replace(filter=""))


def overview_page(snapshots: Sequence[Snapshot], display: Display, choice: Choice) -> Iterator[Block]:
    yield _totals(snapshots, display)
    in_order = sorted(enumerate(snapshots), key=lambda pair: bool(pair[1].answer.view))  # bad news must not scroll away
    for position, (node, snapshot) in enumerate(in_order):
        if not display.is_short or (position and snapshot.answer.view):
            yield BLANK
        if view := snapshot.answer.view:
            yield from _node(Sections(node, view, snapshot.histories, display, choice), snapshot, choice)
        else:
            yield from _without_view(snapshot, display)


def _totals(snapshots: Sequence[Snapshot], display: Display) -> Block:
    totals = fleet([snapshot.entry() for snapshot in snapshots])["totals"]
    words = [f"{totals['nodes_reachable']} of {totals['nodes']} nodes"] if totals["nodes"] > 1 else []
    if totals["gpus"]:
        words += [
            f"{totals['gpus']} GPU{'s' * (totals['gpus'] > 1)}, {totals['gpus_healthy']} healthy",
            f"{units.percent(totals['utilization_ratio'])} busy",
            f"{units.size(totals['memory_used_bytes'])} / {units.size(totals['memory_total_bytes'])}",
            units.amount(totals["power_watts"], "W"),
        ]
    return display.side_by_side("bold", ["rigvitals", *(word for word in words if not word.startswith("-"))])


def _without_view(snapshot: Snapshot, display: Display) -> Iterator[Block]:
    source, answer, _ = snapshot
    if answer.summary:
        yield display.paragraph("warning", f"{source.name}: {answer.summary}")
        yield display.paragraph("", f"{answer.error} {source.where_disabled * (answer.reason == 'off')}", MARGIN, 0)
    elif answer is NOT_YET and display.rows:
        yield display.paragraph("dim", f"{source.name}: waiting for an answer")
    else:
        yield display.paragraph("critical", f"{source.name}: unreachable ({answer.error})")


def _node(sections: Sections, snapshot: Snapshot, choice: Choice) -> Iterator[Block]:
    view, display = sections.view, sections.display
    models = {columns.model(gpu) for gpu in view.gpus}
    heading = f"{view.host}{' (simulated GPUs)' if view.simulated else ''}: {view.status.summary}"
    model = [f"{len(view.gpus)} x {name}" for name in models if name and len(models) == 1]
    yield display.side_by_side(view.status.level, [heading, *model])
    yield from sections.findings(view.status.findings)
    yield from (display.paragraph("dim", note, MARGIN) for note in _notes(snapshot))
    yield _machine(sections)
    tables = [
        *sections.gpus(view.gpus),
        *sections.workloads(view.workloads),
        *sections.processes(sections.all_processes),
        *sections.ended(view.ended_workloads or ()),
        *sections.events(sections.histories.events, _LATEST_EVENTS),
    ]
    yield from tables or [display.paragraph("dim", "Nothing matches the filter.", MARGIN)] * bool(choice.filter)


def _notes(snapshot: Snapshot) -> Iterator[str]:
    source, answer, histories = snapshot
    assert answer.view
    yield from answer.view.status.notes
    if source.where_disabled and (answer.reply or {}).get("collectors_off"):
        yield source.where_disabled
    if answer.view.is_of_early_release:
        yield _EARLY_RELEASE
    elif silent := [gpu.index for gpu in answer.view.gpus if gpu.up and gpu.processes is None]:
        yield f"The driver does not say which processes use GPU {figures.ranges(silent)}."
    if histories.failure:
        yield f"Histories and events could not be read: {histories.failure}."


def _machine(sections: Sections) -> Block:
    machine, display, rounds = sections.view.machine, sections.display, sections.histories.devices

    def history(reading: str, top: float | None) -> str:
        curve = Curve(rounds.of(MACHINE, reading), top)
        return f"{sparkline(curve, 10, display)} " if display.columns >= _ROOM_FOR_MACHINE_HISTORY else ""

    used, total = machine.memory_used_bytes, machine.memory_total_bytes
    disk = figures.both_ways(machine.disk_read_bytes_per_second, machine.disk_write_bytes_per_second)
    network = figures.both_ways(machine.network_receive_bytes_per_second, machine.network_transmit_bytes_per_second)
    parts = [
        f"CPU {history('cpu_utilization_ratio', 1)}{units.percent(machine.cpu_utilization_ratio)}",
        f"memory {history('memory_used_bytes', total)}{figures.part(used, total)}",
        f"disk {figures.rate(disk)}",
        f"network {figures.rate(network)}",
    ]
    return display.side_by_side("", parts, MARGIN)


def _page_of_one(place: Place, snapshot: Snapshot, display: Display, choice: Choice) -> Iterator[Block]:
    if not (view := snapshot.answer.view):
        yield from _without_view(snapshot, display)
        return
    sections = Sections(place.node, view, snapshot.histories, display, choice)
    if place.kind == "gpu" and (gpu := next((gpu for gpu in view.gpus if gpu.key == place.key), None)):
        yield from gpu_page(sections, gpu)
    elif place.kind == "workload" and place.key in sections.known:
        yield from workload_page(sections, sections.known[place.key])
    else:
        yield display.paragraph("warning", f"{view.host} no longer lists {place.key}.")
    yield from (display.paragraph("dim", note, MARGIN) for note in _notes(snapshot))


def _events_page(snapshots: Sequence[Snapshot], display: Display, choice: Choice) -> Iterator[Block]:
    for node, snapshot in enumerate(snapshots):
        yield from [BLANK] * bool(node)
        if not (view := snapshot.answer.view):
            yield from _without_view(snapshot, display)
            continue
        yield display.paragraph("bold", view.host)
        yield from (display.paragraph("dim", note, MARGIN) for note in _notes(snapshot))
        events = list(Sections(node, view, snapshot.histories, display, choice).events(snapshot.histories.events))
        none = "No event matches the filter." if choice.filter else "No event is known."
        yield from events or [display.paragraph("dim", none, MARGIN)]


def _help_page(display: Display) -> Iterator[Block]:
    width = max(map(len, _HELP)) + 2
    yield display.paragraph("bold", "Keys")
    yield from (display.paragraph("", f"{keys:<{width}}{effect}", MARGIN, width) for keys, effect in _HELP.items())
    yield from (BLANK, display.paragraph("", _LEGEND, MARGIN, 0))
