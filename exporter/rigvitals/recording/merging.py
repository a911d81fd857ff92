"""The reports on a job's ranks, as one."""

from collections import defaultdict
from collections.abc import Sequence

from rigvitals.recording.rows import Row


def merge(parts: Sequence[Row]) -> Row:
    """The ranks of one job. Memory is that of the rank with the most; a GPU that several saw counts once."""
    if len(parts) == 1:
        return parts[0]

    def total(name: str) -> float | None:
        values = [part[name] for part in parts if part[name] is not None]
        return sum(values) if values else None

    seconds: dict[str, float] = defaultdict(float)
    for part in parts:
        for bound, share in part["bottleneck_shares"].items():
            seconds[bound] += share * part["duration_seconds"]
    shares = {b: s / sum(seconds.values()) for b, s in sorted(seconds.items(), key=lambda item: -item[1]) if s}
    telling = max(parts, key=lambda part: (part["killed_for_memory"], shares.get(part["bottleneck"], 0)))
    gpus: dict[object, Row] = {}
    for number, gpu in sorted(
        ((n, g) for n, p in enumerate(parts) for g in p["gpus"]), key=lambda item: item[1]["energy_joules"] or 0
    ):
        gpus[gpu["uuid"] or (number, gpu["index"])] = gpu
    starts = [part["timestamp"] or 0 for part in parts]
    ends = [start + part["duration_seconds"] for start, part in zip(starts, parts, strict=True)]
    return max(parts, key=lambda part: (part["killed_for_memory"], part["peak_memory_bytes"] or 0)) | {
        **{name: total(name) for name in ("cpu_seconds", "cpu_cores", "read_bytes", "write_bytes")},
        "cpu_limit_cores": None,  # ranks may or may not share their CPUs
        **{name: telling[name] for name in ("bottleneck", "evidence", "advice")},
        "timestamp": min(starts) or None,
        "duration_seconds": max(ends) - min(starts) if all(starts) else max(part["duration_seconds"] for part in parts),
        "complete": all(part["complete"] for part in parts),
        "exit_status": max((part["exit_status"] for part in parts if part["exit_status"] is not None), default=None),
        "bottleneck_shares": shares,
        "gpus": sorted(gpus.values(), key=lambda gpu: (gpu["host"] or "", gpu["index"])),
        "warnings": list(dict.fromkeys(words for part in parts for words in part["warnings"])),
        "parts": list(parts),
    }
