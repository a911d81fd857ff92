"""CPU time and the scheduler's counters, from /proc/stat."""

from collections.abc import Iterator
from pathlib import Path

from rigvitals.metrics.model import Counter, Gauge, Sample
from rigvitals.system.files import read_text, whole_numbers
from rigvitals.system.pids import TICKS_PER_S

CPU = Counter("node_cpu_seconds_total", "Time that each CPU spent in each mode.", ("cpu", "mode"))
GUEST = Counter("node_cpu_guest_seconds_total", "The part of user and nice time spent running guests.", ("cpu", "mode"))
TOTALS = {
    "intr": Counter("node_intr_total", "Interrupts serviced."),
    "ctxt": Counter("node_context_switches_total", "Context switches."),
    "btime": Gauge("node_boot_time_seconds", "When the machine booted, as Unix time."),
    "processes": Counter("node_forks_total", "Processes and threads created."),
    "procs_running": Gauge("node_procs_running", "Threads that are running or ready to run."),
    "procs_blocked": Gauge("node_procs_blocked", "Threads that wait for I/O."),
}

MODES = ("user", "nice", "system", "idle", "iowait", "irq", "softirq", "steal")
_COLUMNS = [*((CPU, mode) for mode in MODES), (GUEST, "user"), (GUEST, "nice")]
_METRICS = [metric for metric, _ in _COLUMNS]
_IDLE = MODES.index("idle")
_RESTART_TICKS = 3 * TICKS_PER_S  # idle time falls this far only when a CPU is plugged in afresh


def parse_cpu_ticks(text: str) -> dict[str, list[int]]:
    """Each online CPU's columns, by its number."""
    rows = (line.split() for line in text.split("\n") if line.startswith("cpu") and line[3:4].isdigit())
    return {row[0][3:]: whole_numbers(row[1:], "stat") for row in rows if len(row) > _IDLE + 1}


class CpuCollector:
    """Holds each mode at its highest value: idle and iowait can step back, which `rate()` reads as a reset."""

    def __init__(self, proc: Path) -> None:
        self._path = proc / "stat"
        self._highest: dict[str, list[int]] = {}  # an offline CPU stays, for when it returns
        self._labels: dict[str, list[tuple[str, str]]] = {}  # the same tuples each round compare at once

    def __call__(self) -> Iterator[Sample]:
        for cpu, ticks in parse_cpu_ticks(read_text(self._path)).items():
            before = self._highest.get(cpu)
            if before and before[_IDLE] - ticks[_IDLE] < _RESTART_TICKS:
                ticks = list(map(max, ticks, before))
            self._highest[cpu] = ticks
            if cpu not in self._labels:
                self._labels[cpu] = [(cpu, mode) for _, mode in _COLUMNS]
            yield from zip(_METRICS, self._labels[cpu], [count / TICKS_PER_S for count in ticks], strict=False)


def collect_stat(proc: Path) -> Iterator[Sample]:
    for line in read_text(proc / "stat").split("\n"):
        key, _, rest = line.partition(" ")
        if key in TOTALS:
            yield TOTALS[key], (), whole_numbers(rest.split(None, 1)[:1], "stat")[0]
