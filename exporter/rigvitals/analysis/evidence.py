"""What two readings say of the host or of a workload. Every rate comes from the readings' own times."""

import re
from collections.abc import Mapping, Sequence
from operator import attrgetter

from rigvitals.system.host import CpuReading, IoReading
from rigvitals.system.workloads import Usage

# Their traffic is also on a real disk. Of the network, only the uplinks come here.
_STACKED = re.compile(r"dm-|md\d")
_PACES = {"cores": "cpu_s", "major_faults_per_s": "major_faults"}  # each with the counter of a Usage that gives it
_PACES |= {f"{what}_waiting": f"{what}_waiting_s" for what in ("cpu", "memory", "io")}
_COUNTERS = (*_PACES.values(), "read_bytes", "write_bytes", "periods", "throttled_periods")
_counts = attrgetter(*_COUNTERS)


def rate(before: float | None, now: float | None, elapsed_s: float) -> float | None:
    """Return None unless time has passed, and the counter was there both times and has not been reset."""
    return None if before is None or now is None or now < before or elapsed_s <= 0 else (now - before) / elapsed_s


def cpu_utilization(before: CpuReading, now: CpuReading) -> float | None:
    busy_s, all_s = now.spent_since(before)
    return busy_s / all_s if all_s > 0 else None


def moved_bytes(before: IoReading, now: IoReading) -> tuple[float, float]:
    """Return the bytes in and out between two readings, over all real devices."""
    pairs = [(before.devices[n], io) for n, io in now.devices.items() if n in before.devices and not _STACKED.match(n)]
    return sum(max(0, b.in_bytes - a.in_bytes) for a, b in pairs), sum(
        max(0, b.out_bytes - a.out_bytes) for a, b in pairs
    )


def usage_evidence(before: Usage | None, now: Usage) -> dict[str, float]:
    """Return the evidence on one container or process tree."""
    then = before or now
    elapsed_s = now.taken_s - then.taken_s
    paces = {
        name: pace
        for name, earlier, value in zip(_COUNTERS, _counts(then), _counts(now), strict=True)
        if (pace := rate(earlier, value, elapsed_s)) is not None
    }
    evidence = {name: paces[counter] for name, counter in _PACES.items() if counter in paces}
    if flows := [paces[counter] for counter in ("read_bytes", "write_bytes") if counter in paces]:
        evidence["io_bytes_per_s"] = sum(flows)
    for name, part, whole in (
        ("cpu_limit_share", paces.get("cpu_s"), now.cpu_limit_cores),
        ("cpu_throttled", paces.get("throttled_periods"), paces.get("periods")),
        ("memory_limit_share", now.memory_bytes, now.memory_limit_bytes),
    ):
        if part is not None and whole:
            evidence[name] = part / whole
    return evidence


def workload_evidence(before: Mapping[str, Usage], now: Mapping[str, Usage]) -> dict[str, float]:
    """The containers' amounts add up; of their shares, the worst counts."""
    containers = [usage_evidence(before.get(name), usage) for name, usage in now.items()]
    if len(containers) == 1:
        return containers[0]
    all_cores, evidence = sum(container.get("cores", 0) for container in containers), dict[str, float]()
    for container in containers:
        is_sidecar = container.get("cores", all_cores) < all_cores / 10  # whose want of CPU is not the job's
        for name, value in container.items():
            if name in ("cores", "io_bytes_per_s", "major_faults_per_s"):
                evidence[name] = evidence.get(name, 0) + value
            elif not (is_sidecar and name.startswith("cpu_")):
                evidence[name] = max(evidence.get(name, 0), value)
    return evidence


def combined(gpus: Sequence[dict[str, float]]) -> dict[str, float]:
    """The mean of a workload's GPUs, but one that is throttled holds them all back."""
    values = {name: [gpu[name] for gpu in gpus if name in gpu] for name in {name for gpu in gpus for name in gpu}}
    return {name: max(v) if name == "gpu_slowed" else sum(v) / len(v) for name, v in values.items()}


def counter_evidence(cycles: float | None, instructions: float | None, misses: float | None) -> dict[str, float]:
    if not cycles or not instructions or misses is None:
        return {}
    return {
        "instructions_per_cycle": instructions / cycles,
        "misses_per_kilo_instruction": 1000 * misses / instructions,
    }
