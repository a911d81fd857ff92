"""What holds a workload back. docs/bottlenecks.md gives the same rules in words."""

from collections.abc import Mapping
from typing import NamedTuple

# Whichever of these are known. All are shares from 0 to 1 unless they name a unit.
#   gpu_busy, sm_active, gpu_bandwidth, gpu_math (the busiest arithmetic unit), gpu_slowed, pcie_share,
#   nvlink_bytes_per_s, cores, cpu_limit_share, cpu_throttled, cpu_waiting, runnable, io_waiting, io_bytes_per_s,
#   memory_waiting, memory_limit_share, major_faults_per_s, instructions_per_cycle, misses_per_kilo_instruction,
#   waiting (the main thread is blocked on a lock, pipe or socket; only a recording has it)
Evidence = Mapping[str, float]

ADVICE = {
    "compute": "The processor itself is the limit. Try lower precision, fused or compiled kernels, or more hardware.",
    "memory_bandwidth": "Move less data: fuse operations, use lower precision or larger batches, improve locality.",
    "cpu": "Give it more CPUs or data-loader workers, or move preprocessing off the CPU or ahead of the run.",
    "io": "Copy the data to a local disk, pack small files into shards, or read further ahead.",
    "transfer": "Keep tensors on the GPU, use pinned memory, and overlap copies and collectives with computing.",
    "memory_capacity": "It is short of RAM. Ask for more, or use fewer workers and a smaller cache.",
    "throttled": "The GPU is being slowed down. Check its cooling, its power supply and its power limit.",
    "idle": "It is doing next to nothing: waiting for something else, or holding what it does not need.",
    "unknown": "Look inside with a profiler: small kernels, synchronisation, locks and the network are not seen here.",
}

_LEANING = 0.8  # the present verdict's thresholds are this much easier to meet
_KEPT = 0.65  # of the smoothed evidence, in each round
_ROUNDS_TO_CHANGE = 3


class Finding(NamedTuple):
    bound: str
    evidence: str


class _Rule(NamedTuple):
    bound: str
    at_least: Evidence
    below: Evidence
    words: str


_BUSY, _QUIET = 0.75, 0.05
# fmt: off
_MEMORY = (
    _Rule("memory_capacity", {"memory_waiting": 0.1}, {}, "tasks waited for memory {memory_waiting:.0%} of the time"),
    _Rule("memory_capacity", {"major_faults_per_s": 100, "memory_limit_share": 0.9}, {},
          "{major_faults_per_s:.0f} major page faults a second, at {memory_limit_share:.0%} of the memory limit"),
)
_GPU = (
    _Rule("throttled", {"gpu_slowed": 0.5, "gpu_busy": 0.1}, {},
          "GPU clocks were held down {gpu_slowed:.0%} of the time"),
    _Rule("transfer", {"pcie_share": 0.6}, {}, "PCIe ran at {pcie_share:.0%} of its capacity"),
    _Rule("transfer", {"gpu_busy": _BUSY, "nvlink_bytes_per_s": 1e10}, {"sm_active": 0.3},
          "NVLink was busy while only {sm_active:.0%} of the multiprocessors had work"),
    _Rule("compute", {"gpu_busy": _BUSY, "gpu_math": 0.6}, {}, "arithmetic units were {gpu_math:.0%} busy"),
    _Rule("memory_bandwidth", {"gpu_busy": _BUSY, "gpu_bandwidth": 0.65}, {},
          "GPU memory was {gpu_bandwidth:.0%} busy"),
    _Rule("unknown", {"gpu_busy": _BUSY}, {"sm_active": 0.3},
          "kernels ran {gpu_busy:.0%} of the time, but on only {sm_active:.0%} of the multiprocessors"),
    _Rule("compute", {"gpu_busy": _BUSY}, {}, "the GPU was {gpu_busy:.0%} busy"),
)
_HOST = (
    _Rule("cpu", {"cpu_throttled": 0.25}, {}, "the CPU quota ran out in {cpu_throttled:.0%} of its periods"),
    _Rule("io", {"io_waiting": 0.2}, {}, "tasks waited for I/O {io_waiting:.0%} of the time"),
    _Rule("cpu", {"cpu_waiting": 0.4}, {}, "tasks waited for a CPU {cpu_waiting:.0%} of the time"),
    _Rule("io", {"io_bytes_per_s": 2e7}, {"cores": 0.7}, "it kept the disk busy while using {cores:.2f} cores"),
)
_CPU_WORK = (
    _Rule("memory_bandwidth", {"cores": 0.7, "misses_per_kilo_instruction": 5}, {"instructions_per_cycle": 1},
          "{misses_per_kilo_instruction:.0f} cache misses in 1000 instructions, "
          "at {instructions_per_cycle:.2f} instructions a cycle"),
    _Rule("compute", {"cores": 0.7, "instructions_per_cycle": 0, "misses_per_kilo_instruction": 0}, {},
          "{cores:.1f} cores busy at {instructions_per_cycle:.2f} instructions a cycle"),
)
_REST = (
    _Rule("cpu", {"cpu_limit_share": 0.85}, {}, "it used {cpu_limit_share:.0%} of the CPU that it may have"),
    _Rule("cpu", {"cores": 0.7}, {}, "it kept {cores:.1f} cores busy"),
    _Rule("cpu", {"runnable": 0.7, "cores": 0}, {},
          "it wanted a CPU {runnable:.0%} of the time, and got {cores:.2f} cores"),
)
_BLOCKED = "it was blocked on a lock, pipe or socket {waiting:.0%} of the time"
_WITH_GPU = (*_MEMORY, *_GPU, *_HOST, *_REST,
             _Rule("waiting", {"waiting": 0.5}, {"gpu_busy": 0.25}, _BLOCKED),  # or it may be for its own GPU
             _Rule("idle", {}, {"gpu_busy": _QUIET}, "the GPU was {gpu_busy:.0%} busy"))
_WITHOUT_GPU = (*_MEMORY, *_HOST, *_CPU_WORK, *_REST, _Rule("waiting", {"waiting": 0.5}, {}, _BLOCKED),
                _Rule("idle", {}, {"cores": _QUIET}, "it used {cores:.2f} cores"))
# fmt: on
_UNKNOWN = _Rule("unknown", {}, {}, "nothing that was measured is near a limit")


def classify(evidence: Evidence, has_gpu: bool, leaning: str = "") -> Finding:
    rule = _first_met(evidence, has_gpu, leaning)
    return Finding(rule.bound, rule.words.format_map(evidence))


def _first_met(evidence: Evidence, has_gpu: bool, leaning: str) -> _Rule:
    """A rule needs all the evidence that it names."""
    if has_gpu and "gpu_busy" not in evidence:
        rules: tuple[_Rule, ...] = _MEMORY
    else:
        rules = _WITH_GPU if has_gpu else _WITHOUT_GPU
    for rule in rules:
        bound, at_least, below, _ = rule
        ease = _LEANING if bound == leaning else 1
        for name, least in at_least.items():
            if name not in evidence or evidence[name] < least * ease:
                break
        else:
            if not below or all(n in evidence and evidence[n] < most / ease for n, most in below.items()):
                return rule
    return _UNKNOWN


class Bottleneck:
    """A verdict that does not flicker: on smoothed evidence, leaning to itself, and slow to change."""

    __slots__ = ("_against", "_smoothed", "_young", "bound")

    def __init__(self) -> None:
        self.bound = "unknown"
        self._smoothed: Evidence = {}
        self._against = 0
        self._young = _ROUNDS_TO_CHANGE

    def update(self, evidence: Evidence, has_gpu: bool) -> str:
        before = self._smoothed
        self._smoothed = {n: v + _KEPT * (before[n] - v) if n in before else v for n, v in evidence.items()}
        found = _first_met(self._smoothed, has_gpu, self.bound).bound
        self._against = 0 if found == self.bound else self._against + 1
        if self._against >= _ROUNDS_TO_CHANGE or (self._young and self.bound == "unknown"):
            self.bound, self._against = found, 0
        self._young = max(0, self._young - 1)
        return self.bound
