"""The tables and lists of one node, from which its pages are put together."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from rigvitals.ui.top import columns, figures
from rigvitals.ui.top.blocks import BLANK, Block, Display, Place, Spans
from rigvitals.ui.top.columns import GpuProcess
from rigvitals.ui.top.histories import Histories
from rigvitals.ui.top.replies import Event, Finding, Gpu, View, Workload
from rigvitals.ui.top.selection import Choice
from rigvitals.ui.top.tables import MARGIN, Column, Row, Table


class Sections:
    """Each method shows those of its rows that pass the filter, in the chosen order."""

    def __init__(self, node: int, view: View, histories: Histories, display: Display, choice: Choice) -> None:
        self.view, self.histories, self.display = view, histories, display
        self._node, self._choice = node, choice
        self.known = {workload.key: workload for workload in (*(view.ended_workloads or ()), *view.workloads)}
        self.all_processes = [
            GpuProcess(gpu, process, self._name_of(process.workload))
            for gpu in view.gpus
            for process in gpu.processes or ()
        ]
        self._words: dict[str | None, list[object]] = defaultdict(list)  # of the processes of a GPU or a workload
        for row in self.all_processes:
            for key in (row.gpu.key, row.process.workload):
                self._words[key] += self._words_of(row)
        for workload in view.workloads:
            for gpu in self.gpus_of(workload):
                self._words[gpu.key] += [workload.name, workload.user]

    def gpus_of(self, workload: Workload) -> list[Gpu]:
        return [gpu for gpu in self.view.gpus if gpu.index in workload.gpus]

    def findings(self, findings: Iterable[Finding]) -> Iterator[Block]:
        """The filter hides none of these."""
        return (self.display.paragraph(f.level, f"{f.text} {f.advice}", MARGIN) for f in findings)

    def gpus(self, gpus: Sequence[Gpu]) -> Iterator[Block]:
        matches = self._choice.matches
        rows = [gpu for gpu in gpus if matches(gpu.name, columns.gpu_state(gpu), *self._words[gpu.key])]
        of_table = columns.gpu_columns(self.histories.devices, len({gpu.name for gpu in self.view.gpus}) > 1)
        rows = self._choice.sorted(rows, columns.GPU_ORDERS)
        return self._table("GPUs", of_table, rows, lambda gpu: (gpu.key, Place("gpu", self._node, gpu.key)))

    def workloads(self, workloads: Sequence[Workload]) -> Iterator[Block]:
        rounds = self.histories.workloads
        rows = self._choice.sorted(filter(self._is_wanted, workloads), columns.WORKLOAD_ORDERS)
        return self._table("workloads", columns.workload_columns(rounds if rounds.times else None), rows, self._link)

    def ended(self, workloads: Sequence[Workload]) -> Iterator[Block]:
        rows = self._choice.sorted(filter(self._is_wanted, workloads), columns.ENDED_ORDERS)
        return self._table("ended", columns.ENDED_COLUMNS, rows, self._link)

    def processes(self, processes: Sequence[GpuProcess]) -> Iterator[Block]:
        def link(row: GpuProcess) -> tuple[object, Place | None]:
            return (row.gpu.key, row.process.pid), self._place(row.process.workload, row.gpu.key)

        rows = [row for row in processes if self._choice.matches(*self._words_of(row))]
        return self._table(
            "processes", columns.PROCESS_COLUMNS, self._choice.sorted(rows, columns.PROCESS_ORDERS), link
        )

    def events(self, events: Sequence[Event], most: int | None = None) -> Iterator[Block]:
        """The latest comes first."""
        found = [event for event in reversed(events) if self._choice.matches(event.text)]
        if not found:
            return
        shown, seen = found[:most], Counter[Event]()
        title = "EVENTS" + (f", the latest {len(shown)} of {len(found)}" if len(shown) < len(found) else "")
        heading = self.display.paragraph("dim", title, MARGIN)
        yield from (*self.space(), heading._replace(section="events"))
        for event in shown:
            time, seen[event] = figures.clock(event.time), seen[event] + 1
            words = self.display.paragraph(event.level, f"{time}  {event.text}", MARGIN, len(time) + 2)
            (style, text), *_ = words.lines[0]
            lines: list[Spans] = [[("", " " * MARGIN), (style, str(text).lstrip())], *words.lines[1:]]
            id, place = (self._node, event, seen[event]), self._place(event.workload, event.gpu)
            yield Block(lines, id, place, "events", heading.lines[0])

    def space(self) -> list[Block]:
        return [] if self.display.is_short else [BLANK]

    def _table(
        self,
        section: str,
        of_table: Sequence[Column[Row]],
        rows: Sequence[Row],
        link: Callable[[Row], tuple[object, Place | None]],
    ) -> Iterator[Block]:
        if rows:
            table, seen = Table(of_table, rows, self.display), Counter[object]()
            header = table.header(self._choice.order)
            yield from (*self.space(), Block([header], section=section))
            for number, (key, place) in enumerate(map(link, rows)):
                seen[key] += 1  # a process can be on two MIG instances of one GPU
                yield Block(table.lines(number), (self._node, section, key, seen[key]), place, section, header)

    def _link(self, workload: Workload) -> tuple[object, Place | None]:
        return workload.key, Place("workload", self._node, workload.key)

    def _place(self, workload: str | None, gpu: str | None) -> Place | None:
        if workload and workload in self.known:
            return Place("workload", self._node, workload)
        return Place("gpu", self._node, gpu) if gpu else None

    def _name_of(self, id: str | None) -> str | None:
        return id and (self.known[id].name if id in self.known else id.partition("/")[2])

    def _is_wanted(self, workload: Workload) -> bool:
        words = (workload.name, workload.user, workload.bottleneck, *self._words.get(workload.key, ()))
        return self._choice.matches(*words)

    @staticmethod
    def _words_of(row: GpuProcess) -> list[object]:
        return [row.process.pid, row.process.user, row.process.program, row.workload_name]
