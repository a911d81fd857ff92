"""A recording's figures, worked out a row at a time in constant memory."""

import heapq
import signal
from collections import defaultdict
from collections.abc import Callable, Iterator

from rigvitals import units
from rigvitals.analysis.bottlenecks import ADVICE
from rigvitals.recording.clients import only_the_client
from rigvitals.recording.curves import Curve
from rigvitals.recording.gpu_summary import GpuSummary
from rigvitals.recording.rows import EVENTS, Row
from rigvitals.recording.verdicts import STRETCH_S, Verdicts
from rigvitals.recording.where.places import Places

_MAX_GPUS, _MAX_PHASES, _MAX_THREADS = 256, 100, 20
_SAME_PEAK = 1.2


class Summary:
    def __init__(self) -> None:
        self.header: Row = {}
        self.curves: dict[str, Curve] = defaultdict(Curve)
        self.elapsed_s = 0.0
        self._gpus: dict[object, GpuSummary] = {}
        self._verdicts = Verdicts()
        self._places = Places()
        self._last: Row = {}  # of the samples
        self._last_living: Row = {}
        self._peak: Row = {}
        self._end: Row = {}
        self._phase: Row | None = None
        self._phases: dict[str, Row] = {}
        self._threads: list[Row] = []
        self._warnings: list[str] = []
        self._sigterm_s: float | None = None
        self._handlers: dict[str, Callable[[Row], None]] = {"header": self._header, "end": self._end.update}
        self._handlers |= {"sample": self._sample, "gpu": self._gpu, "mark": self._mark, "thread": self._thread}
        self._handlers |= {"warning": self._warning, "signal": self._signal, "where": self._places.add}

    def add(self, row: Row) -> None:
        now = row["elapsed_seconds"]
        if now > self.elapsed_s:
            if self._phase is not None:
                self._phase["duration_seconds"] += now - self.elapsed_s
            self.elapsed_s = now
        if handler := self._handlers.get(row["type"]):
            handler(row)
        # A log of GPUs alone has no samples to end its stretches.
        if now >= self._verdicts.began_s + STRETCH_S and (row["type"] == "sample" or not self._last):
            self._verdicts.end_stretch(now, self.gpus())

    def gpus(self) -> dict[object, GpuSummary]:
        """Once the job has been seen on some GPUs, those that it was only allowed to use do not count."""
        gpus = dict(sorted(self._gpus.items(), key=lambda item: item[1].index))
        return {identity: gpu for identity, gpu in gpus.items() if gpu.used_by_job} or gpus

    def _header(self, row: Row) -> None:
        self.header.update(row)
        self._verdicts.see_command(row.get("command"))

    def _signal(self, row: Row) -> None:
        if row.get("signal") == signal.SIGTERM and self._sigterm_s is None:
            self._sigterm_s = row["elapsed_seconds"]

    def _sample(self, row: Row) -> None:
        now, before = row["elapsed_seconds"], self._last
        if "cpu_seconds" in row and "cpu_seconds" in before and (step_s := now - before["elapsed_seconds"]) > 0.005:
            self.curves["cores"].add(now, (row["cpu_seconds"] - before["cpu_seconds"]) / step_s)
        self._last = row
        self._verdicts.see_sample(row)
        if (used := row.get("spike_memory_bytes", row.get("memory_bytes"))) is not None:
            self._last_living = row
            self.curves["memory_bytes"].add(now, used)
            if used > self._peak.get("memory_bytes", -1):
                self._peak = row | {"memory_bytes": used, "phase": self._phase and self._phase["name"]}
            if self._phase is not None:
                self._phase["peak_memory_bytes"] = max(self._phase["peak_memory_bytes"] or 0, used)

    def _gpu(self, row: Row) -> None:
        identity = row.get("uuid", row.get("gpu"))
        if identity not in self._gpus and len(self._gpus) < _MAX_GPUS:
            self._gpus[identity] = GpuSummary(row)
        if identity in self._gpus:
            self._gpus[identity].add(row)
            self._verdicts.see_gpu(identity, row)

    def _mark(self, row: Row) -> None:
        name = row.get("name", "")
        if name not in self._phases and len(self._phases) >= _MAX_PHASES:
            name = "(others)"
        self._phase = self._phases.setdefault(name, {"name": name, "duration_seconds": 0, "peak_memory_bytes": None})

    def _thread(self, row: Row) -> None:
        thread = {name: row.get(name) for name in ("pid", "thread", "name", *EVENTS)}
        self._threads = heapq.nlargest(_MAX_THREADS, [*self._threads, thread], key=lambda t: t["cycles"] or 0)

    def _warning(self, row: Row) -> None:
        self._warnings = [*self._warnings, row.get("message", "")][:_MAX_GPUS]

    def result(self) -> Row:
        """As `report --json` gives it. What was not measured is None."""
        self._verdicts.end_stretch(self.elapsed_s, self.gpus())
        end, peak = self._end, self._peak
        duration_s = end.get("elapsed_seconds", self.elapsed_s)
        cpu_s = max((row["cpu_seconds"] for row in (self._last, end) if "cpu_seconds" in row), default=None)
        peaks = [value for value in (peak.get("memory_bytes"), end.get("peak_process_memory_bytes")) if value]
        limit = (peak or self._last).get("memory_limit_bytes")
        if max(peaks, default=0) > _SAME_PEAK * peak.get("memory_bytes", 0):  # it came and went between two samples
            peak = {}
        gpus = [gpu.result(duration_s, self.header.get("hz")) for gpu in self.gpus().values()]
        missing = [words for gpu in gpus for words in _missing(gpu, duration_s)]
        missing += [words for gpu in self.gpus().values() for words in gpu.holes()]
        missing += [only_the_client(client)] if (client := self._verdicts.client) else []
        figures = {
            **{name: self.header.get(name) for name in ("host", "command", "timestamp")},
            "duration_seconds": duration_s,
            "complete": bool(end) or self.header.get("scope") == "log",
            "exit_status": end.get("exit_status"),
            "sigterm_at_seconds": self._sigterm_s,
            "oom_kills": end.get("oom_kills"),
            "killed_for_memory": bool(end.get("oom_kills") and end.get("exit_status")),
            "peak_memory_bytes": max(peaks, default=None),
            "peak_memory_at_seconds": peak.get("elapsed_seconds"),
            "peak_memory_phase": peak.get("phase"),
            "peak_memory_process": {"pid": peak["pid"], "name": peak.get("process", "")} if "pid" in peak else None,
            "last_memory_bytes": self._last_living.get("memory_bytes"),
            "memory_limit_bytes": limit,
            "cpu_seconds": cpu_s,
            "cpu_cores": cpu_s / duration_s if cpu_s is not None and duration_s > 0 else None,
            **{name: self._last.get(name) for name in ("cpu_limit_cores", "read_bytes", "write_bytes")},
            **self._verdicts.result(),
            "gpus": [{"host": self.header.get("host")} | gpu for gpu in gpus],
            "warnings": [*self._warnings, *missing],
            "phases": list(self._phases.values()),
            "threads": self._threads,
            "where": self._places.result(),
        }
        return figures | (_OUT_OF_MEMORY if figures["killed_for_memory"] else {})


def _missing(gpu: Row, duration_s: float) -> Iterator[str]:
    for which, seconds in (("first", gpu["unmeasured_start_seconds"]), ("last", gpu["unmeasured_end_seconds"])):
        if seconds:
            span = f"the {which} {units.span(seconds)} of {units.span(duration_s)}"
            yield f"GPU {gpu['index']} gave no readings in {span}, so its energy and other figures lack that time"


_OUT_OF_MEMORY = {
    "bottleneck": "memory_capacity",
    "evidence": "the kernel killed it for memory",
    "advice": ADVICE["memory_capacity"],
}
