"""A recording's figures, worked out a row at a time in constant memory."""

import heapq
import math
import signal
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from rigvitals import units
from rigvitals.analysis.bottlenecks import ADVICE
from rigvitals.recording.clients import only_the_client
from rigvitals.recording.curves import Curve
from rigvitals.recording.gpu_summary import GpuSummary, is_billed, longest_step_s
from rigvitals.recording.memory import MemorySummary
from rigvitals.recording.memory_advice import memory_advice
from rigvitals.recording.phases import Phases
from rigvitals.recording.rows import EVENTS, LONGEST_PAUSE_S, Row, highest_bytes
from rigvitals.recording.stored_verdicts import StoredVerdicts, as_rows
from rigvitals.recording.stragglers import MAX_RANKS
from rigvitals.recording.verdicts import STRETCH_S, Verdicts
from rigvitals.recording.where.places import Places

_MAX_GPUS, _MAX_THREADS = 256, 20
_SAME_PEAK = 1.2
_NEAR_THE_LIMIT = 0.8
_SHORTEST_RATE_S = 0.08  # CPU time is counted in ticks of 10 ms, so a rate over less would have false peaks
_UNCOUNTED_S = 0.02  # the most that whole ticks leave out of a process's user and system time
_LAST_RATE_ERROR = 0.1  # the most that is put up with, in cores or as a share of the rate


class Summary:
    def __init__(self) -> None:
        self.header: Row = {}
        self.curves: dict[str, Curve] = defaultdict(Curve)
        self.elapsed_s = 0.0
        self._gpus: dict[object, GpuSummary] = {}
        self._verdicts = Verdicts()
        self.memory = MemorySummary()
        self._places = Places()
        self._stored = StoredVerdicts()
        self._last: Row = {}  # of the samples
        self._last_living: Row = {}
        self._last_rated: Row = {}  # the sample up to which the CPU is plotted
        self._peak: Row = {}
        self._end: Row = {}
        self._phases = Phases()
        self._ranks: dict[int, Row] = {}  # the last row of each
        self._threads: list[Row] = []
        self._warnings: list[str] = []
        self._sigterm_s: float | None = None
        self._handlers: dict[str, Callable[[Row], None]] = {"header": self._header, "end": self._see_end}
        self._handlers |= {"sample": self._sample, "gpu": self._gpu, "mark": self._phases.see_mark, "rank": self._rank}
        self._handlers |= {"process": self.memory.see_process, "thread": self._thread, "verdict": self._stored.add}
        self._handlers |= {"tracing": self.memory.see_tracing}
        self._handlers |= {"warning": self._warning, "signal": self._signal, "where": self._places.add}

    def add(self, row: Row) -> None:
        now = row["elapsed_seconds"]
        if now > self.elapsed_s:
            if phase := self._phases.current:
                phase.duration_s += now - self.elapsed_s
            self.elapsed_s = now
        if handler := self._handlers.get(row["type"]):
            handler(row)
        # A log of GPUs alone has no samples to end its stretches. A thinned sample comes without the GPUs' rows.
        is_complete = (row["type"] == "sample" and "thinned" not in row) or not self._last
        if is_complete and now >= self._verdicts.began_s + STRETCH_S:
            self._verdicts.end_stretch(now, self.gpus())

    @property
    def start_s(self) -> float | None:
        """When it began, in seconds since 1970. For a log, that is by the log's own clock."""
        start_s: float | None = self.header.get("clock_seconds", self.header.get("timestamp"))
        return start_s

    def gpus(self) -> dict[object, GpuSummary]:
        """Once the job has been seen on some GPUs, those that it was only allowed to use do not count."""
        gpus = dict(sorted(self._gpus.items(), key=lambda item: item[1].index))
        return {identity: gpu for identity, gpu in gpus.items() if gpu.used_by_job} or gpus

    def _header(self, row: Row) -> None:
        self.header.update(row)
        self._verdicts.see_header(row)

    def _signal(self, row: Row) -> None:
        if row.get("signal") == signal.SIGTERM and self._sigterm_s is None:
            self._sigterm_s = row["elapsed_seconds"]

    def _sample(self, row: Row) -> None:
        before = self._last
        self._plot(before, row)
        self._last = row
        self._verdicts.see_sample(before, row)
        used, phase = highest_bytes(row), self._phases.current
        if phase:
            self._phases.see_sample(before, row, used, self.gpus())
        if used is not None and used >= 0:
            self._last_living = row
            self.memory.see_sample(row, used)
            if used > self._peak.get("memory_bytes", -1):
                self._peak = row | {"memory_bytes": used, "phase": phase and phase.name}

    def _plot(self, before: Row, row: Row) -> None:
        now, hz = row["elapsed_seconds"], self.header.get("hz")
        due_s = 3 / hz if hz else 0  # marks add samples, which must not make the usual step look long
        is_thinned = "thinned" in row or "thinned" in before
        merged = is_thinned and now - before.get("elapsed_seconds", now) <= LONGEST_PAUSE_S + max(1, due_s)
        if (used := highest_bytes(row)) is not None and used >= 0:
            lowest = max(0, min(used, row.get("memory_bytes", used)))
            self._draw("memory_bytes", now, (used, lowest, used), merged, due_s)
        if "cpu_seconds" in row and row.get("processes") != 0:  # only the end row counts a job's last work
            since = self._last_rated = self._last_rated or row
            if (step_s := now - since["elapsed_seconds"]) > _SHORTEST_RATE_S:
                cores = (row["cpu_seconds"] - since["cpu_seconds"]) / step_s
                self._draw("cores", now, (cores, cores, cores), merged, due_s)
                self._last_rated = row

    def _draw(self, name: str, time_s: float, spread: tuple[float, float, float], merged: bool, due_s: float) -> None:
        self.curves[name].add(time_s, spread, merged, due_s)
        if (hz := self.header.get("hz")) and not merged:
            self.curves[name].cut(longest_step_s(1 / hz))

    def _see_end(self, row: Row) -> None:
        self._end.update(row)
        busiest = max(self.curves.get("cores", Curve()).highest().values(), default=0)
        if (cores := _last_cores(self._last_rated, row, busiest)) is not None:
            due_s = 3 / hz if (hz := self.header.get("hz")) else 0
            self._draw("cores", row["elapsed_seconds"], (cores, cores, cores), False, due_s)

    def _gpu(self, row: Row) -> None:
        identity = row.get("uuid", row.get("gpu"))
        if identity not in self._gpus and len(self._gpus) < _MAX_GPUS:
            self._gpus[identity] = GpuSummary(row)
        if identity in self._gpus:
            self._gpus[identity].add(row)
            self._verdicts.see_gpu(identity, row)
            self._phases.see_gpu(identity, row, self._gpus[identity].spent)

    def _rank(self, row: Row) -> None:
        if before := self._ranks.pop(row.get("pid", -1), None):
            self._verdicts.ranks.add(before, row)
            self._phases.see_rank(before, row)
        if "pid" in row and len(self._ranks) < MAX_RANKS:
            self._ranks[row["pid"]] = row

    def _thread(self, row: Row) -> None:
        thread = {name: row.get(name) for name in ("pid", "thread", "name", *EVENTS)}
        self._threads = heapq.nlargest(_MAX_THREADS, [*self._threads, thread], key=lambda t: t["cycles"] or 0)

    def _warning(self, row: Row) -> None:
        self._warnings = [*self._warnings, row.get("message", "")][:_MAX_GPUS]

    def result(self) -> Row:
        """As `report --json` gives it. What was not measured is None."""
        self._verdicts.end_stretch(self.elapsed_s, self.gpus())
        end, last = self._end, self._last
        duration_s = end.get("elapsed_seconds", self.elapsed_s)
        cpu_s = max((row["cpu_seconds"] for row in (last, end) if "cpu_seconds" in row), default=None)
        gpus = {identity: gpu.result(duration_s, self.header.get("hz")) for identity, gpu in self.gpus().items()}
        billed = [identity for identity, gpu in gpus.items() if is_billed(gpu)]
        missing = [words for gpu in gpus.values() for words in _missing(gpu, duration_s)]
        missing += [words for gpu in self.gpus().values() for words in gpu.holes()]
        missing += [only_the_client(client)] if (client := self._verdicts.client) else []
        memory, verdict = self._memory_result(), self._verdicts.result() | self._stored.of_run()
        if memory["killed_for_memory"]:
            verdict |= {"bottleneck": "memory_capacity", "evidence": "the kernel killed it for memory"}
        if verdict["bottleneck"] == "memory_capacity":
            verdict["advice"] = memory["memory_advice"] or ADVICE["memory_capacity"]
        leaks = memory["memory_pattern"] == "leak"  # a line that fills a cache grows for a while too
        return {
            **{name: self.header.get(name) for name in ("host", "command", "timestamp", "job", "rank")},
            "duration_seconds": duration_s,
            "complete": bool(end) or self.header.get("scope") == "log",
            "exit_status": end.get("exit_status"),
            "sigterm_at_seconds": self._sigterm_s,
            **memory,
            "cpu_seconds": cpu_s,
            "cpu_cores": cpu_s / duration_s if cpu_s is not None and duration_s > 0 else None,
            **{name: last.get(name) for name in ("cpu_limit_cores", "read_bytes", "write_bytes")},
            "waiting_ratio": last.get("waiting_seconds", 0) / seen_s
            if (seen_s := last.get("observed_seconds"))
            else None,
            **verdict,
            "energy_joules": job_energy(gpus.values()),
            "gpus": [{"host": self.header.get("host")} | gpu for gpu in gpus.values()],
            "warnings": [*self._warnings, *missing],
            "phases": [
                p.result(gpus, billed) | self._stored.of_phase(name) for name, p in self._phases.by_name.items()
            ],
            "threads": self._threads,
            "where": [place for place in self._places.result() if leaks or place["what"] != "memory"],
        }

    def verdict_rows(self) -> list[Row]:
        """Return the verdicts so far, for a file that lacks the rows to work them out from."""
        self._verdicts.end_stretch(self.elapsed_s, gpus := self.gpus())
        phases = [phase.result(gpus, ()) for phase in self._phases.by_name.values()]
        return as_rows(self._verdicts.result(), phases, self.elapsed_s)

    def peak_memory(self) -> tuple[float | None, float | None]:
        """Return the most memory that the job had, and when. The time is None if no sample came near it."""
        sampled = self._peak.get("memory_bytes", 0)
        top = max(filter(None, (sampled, self._end.get("peak_process_memory_bytes"))), default=None)
        return top, None if (top or 0) > _SAME_PEAK * sampled else self._peak.get("elapsed_seconds")

    def _memory_result(self) -> Row:
        end, peak, last = self._end, self._peak, self._last_living.get("memory_bytes")
        top, at_s = self.peak_memory()
        limit = (peak or self._last).get("memory_limit_bytes")
        unseen = top if (top or 0) > peak.get("memory_bytes", 0) else None  # by any sample
        peak = {} if at_s is None else peak
        # Of a job that was not our child, we know only that its end came with a kill.
        killed = bool(end.get("oom_kills") and end.get("exit_status", self._last.get("processes") == 0))
        broke_off = not end and self._sigterm_s is None and is_near_the_limit(last, limit)
        # A job may outlive a worker that is killed.
        hit_limit = killed or bool(end.get("oom_kills") and is_near_the_limit(top, limit))
        found = self.memory.diagnose(hit_limit, broke_off, unseen)
        leak, is_job = found.leak, self.header.get("scope") != "machine"
        return {
            "oom_kills": end.get("oom_kills"),
            "killed_for_memory": killed,
            "peak_memory_bytes": top,
            "peak_memory_at_seconds": at_s,
            "peak_memory_phase": peak.get("phase"),
            "peak_memory_process": {"pid": peak["pid"], "name": peak.get("process", "")} if "pid" in peak else None,
            "last_memory_bytes": last,
            "memory_limit_bytes": limit,
            "memory_pattern": found.pattern,
            "memory_growth_bytes_per_second": leak and leak.bytes_per_s,
            "growing_pid": leak and leak.pid,
            "growing_process": leak and leak.process,
            "seconds_to_memory_limit": leak.left_s if leak and not hit_limit else None,
            "copied_memory_bytes": found.copies and found.copies["copied_memory_bytes"],
            "memory_advice": memory_advice(found, top, limit, hit_limit) if is_job else None,
        }


def _last_cores(sample: Row, end: Row, busiest_cores: float) -> float | None:
    """Return the cores in use from a job's last sample to its end, or None if the two counts cannot tell.

    The end's count is exact, and has every child that was waited for. The sample's is in ticks, and may lack some.
    """
    if not sample or "cpu_seconds" not in end:
        return None
    step_s, used_s = (end[name] - sample[name] for name in ("elapsed_seconds", "cpu_seconds"))
    processes = max(1, sample.get("processes", 1))
    if step_s < _UNCOUNTED_S / _LAST_RATE_ERROR or _UNCOUNTED_S * processes > _LAST_RATE_ERROR * max(step_s, used_s):
        return None
    # More than the job has shown that it can use may have been used earlier, by processes that the samples missed.
    most = min(max(processes, busiest_cores), sample.get("cpu_limit_cores", math.inf))
    return float(used_s / step_s) if 0 <= used_s <= (1 + _LAST_RATE_ERROR) * most * step_s else None


def is_near_the_limit(used_bytes: float | None, limit_bytes: float | None) -> bool:
    return bool(used_bytes and limit_bytes and used_bytes > _NEAR_THE_LIMIT * limit_bytes)


def job_energy(gpus: Iterable[Row]) -> float | None:
    """Return the joules of the GPUs of a report, but for those that the job is known never to have used."""
    joules = [gpu["energy_joules"] for gpu in gpus if is_billed(gpu)]
    return sum(filter(None, joules)) if any(amount is not None for amount in joules) else None


def _missing(gpu: Row, duration_s: float) -> Iterator[str]:
    for which, seconds in (("first", gpu["unmeasured_start_seconds"]), ("last", gpu["unmeasured_end_seconds"])):
        if seconds:
            span = f"the {which} {units.span(seconds)} of {units.span(duration_s)}"
            yield f"GPU {gpu['index']} gave no readings in {span}, so its energy and other figures lack that time"
