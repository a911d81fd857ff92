"""What is recorded besides the GPUs: one job, or the whole machine. Counters run from the first sample."""

import os
import time
from collections.abc import Callable, Collection
from pathlib import Path

from rigvitals.analysis.evidence import Frame, host_row
from rigvitals.collectors import Collector, run_once
from rigvitals.collectors.host import cpu, disks, memory
from rigvitals.recording.rows import Row
from rigvitals.system.cgroup_paths import parse_membership
from rigvitals.system.cgroups import Tree
from rigvitals.system.files import read_line
from rigvitals.system.process_tree import ProcessTree
from rigvitals.system.usage import read_host

PROC, _CGROUPS = Path("/proc"), Path("/sys/fs/cgroup")


def _host_oom_kills() -> int:
    return int(Frame(run_once(lambda: memory.collect_vmstat(PROC))[0])["node_vmstat_oom_kill"].get((), 0))


class Job:
    """A process tree, with the limits of the cgroup that its largest process is in."""

    def __init__(self, root: int, counts_root: bool, ignored: Callable[[], Collection[int]]) -> None:
        self.tree = ProcessTree(root, counts_root, ignored)
        self._pid = root
        self._origin = self.tree.sample() if counts_root else {}
        self._kills_before: dict[str, int] = {}  # by cgroup
        self._kills: dict[str, int] = {}
        self._host_kills_before = _host_oom_kills()
        self._limits = self._read_limits()
        self._limits_due = 0.0

    def sample(self) -> Row:
        row = self.tree.sample()
        for name in ("cpu_seconds", "read_bytes", "write_bytes"):
            row[name] = round(row[name] - self._origin.get(name, 0), 2)
        if time.monotonic() >= self._limits_due and "pid" in row:
            self._pid, self._limits_due = row["pid"], time.monotonic() + 1
            self._limits = self._read_limits() or self._limits
        return row | self._limits

    def oom_kills(self, was_killed: bool) -> int:
        """In its cgroups. One that went with the job took its count along, so after a SIGKILL the host's counts too."""
        for path in self._kills_before:
            self._note_kills(Tree(_CGROUPS), path)
        own = sum(count - self._kills_before[path] for path, count in self._kills.items())
        gone = not self._kills or any(Tree(_CGROUPS).oom_kills(path) is None for path in self._kills)
        return own or (_host_oom_kills() - self._host_kills_before if was_killed and gone else 0)

    def _read_limits(self) -> Row:
        try:
            cpus = len(os.sched_getaffinity(self._pid))
        except OSError:
            return {}
        tree = Tree(_CGROUPS)
        path = (parse_membership(read_line(f"{PROC}/{self._pid}/cgroup") or "") or "").rstrip("/")
        if not os.path.isdir(tree.folder("memory", path)):  # a container has only its own cgroup mounted
            path = ""
        self._note_kills(tree, path)
        stat = tree.pairs("cpu", path, "cpu.stat")
        limits = {
            "memory_limit_bytes": min(tree.memory_bounds(path)[0], read_host(PROC).memory_bytes),
            "cpu_limit_cores": min(tree.cpu_limit(path), cpus),
            "cpu_periods": stat.get("nr_periods"),
            "cpu_throttled_periods": stat.get("nr_throttled"),
        }
        return {name: value for name, value in limits.items() if value is not None and value < float("inf")}

    def _note_kills(self, tree: Tree, path: str) -> None:
        if (count := tree.oom_kills(path)) is not None:
            self._kills_before.setdefault(path, count)
            self._kills[path] = count


class Machine:
    def __init__(self) -> None:
        from rigvitals.daemon.config import Config

        self._collectors: list[Collector] = [cpu.CpuCollector(PROC), lambda: memory.collect_meminfo(PROC)]
        self._collectors += [lambda: disks.collect_disks(PROC, Config.disk_exclude), lambda: cpu.collect_stat(PROC)]
        self._before = Frame()
        self._totals = dict.fromkeys(("cpu_seconds", "read_bytes", "write_bytes"), 0.0)
        self._kills_before = _host_oom_kills()

    def sample(self) -> Row:
        frame = Frame(sample for collector in self._collectors for sample in run_once(collector)[0])
        host = host_row(frame, self._before, 1)  # with a second for the time, rates are increases
        spent = frame.rates(cpu.CPU.name, self._before, 1)
        self._totals["cpu_seconds"] += host.get("cpu_utilization_ratio", 0) * sum(spent.values())
        for way in ("read", "write"):
            self._totals[f"{way}_bytes"] += host.get(f"disk_{way}_bytes_per_second", 0)
        self._before = frame
        row = {
            "memory_bytes": host.get("memory_used_bytes"),
            "memory_limit_bytes": host.get("memory_total_bytes"),
            "cpu_limit_cores": len({labels[0] for labels in frame[cpu.CPU.name]}) or None,
            "blocked": int(frame["node_procs_blocked"].get((), 0) > 0),
        }
        return {name: round(value, 2) for name, value in (self._totals | row).items() if value is not None}

    def oom_kills(self, was_killed: bool) -> int:
        return _host_oom_kills() - self._kills_before
