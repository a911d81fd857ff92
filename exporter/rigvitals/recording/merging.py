"""The reports on a job's ranks, as one."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from rigvitals.analysis.evidence import combined
from rigvitals.analysis.gpu_rows import gpu_evidence
from rigvitals.recording.gpu_summary import is_billed
from rigvitals.recording.rows import Row
from rigvitals.recording.stragglers import Rank, find_straggler
from rigvitals.recording.summary import job_energy
from rigvitals.recording.verdicts import BEFORE_STRAGGLERS

_OF_A_LEAK = (
    *("memory_pattern", "memory_growth_bytes_per_second", "growing_pid", "growing_process"),
    *("seconds_to_memory_limit", "copied_memory_bytes", "memory_advice"),
)


def by_memory(part: Row) -> tuple[bool, float]:
    """Order the ranks so that the one whose memory stands for the job's is the greatest."""
    return part["killed_for_memory"], part["peak_memory_bytes"] or 0


def merge(parts: Sequence[Row]) -> Row:
    """The ranks of one job. Memory is that of the rank with the most; a GPU that several saw counts once."""
    if len(parts) == 1:
        return parts[0]

    seconds: dict[str, float] = defaultdict(float)
    for part in parts:
        for bound, share in part["bottleneck_shares"].items():
            seconds[bound] += share * part["duration_seconds"]
    shares = {b: s / sum(seconds.values()) for b, s in sorted(seconds.items(), key=lambda item: -item[1]) if s}
    telling = max(parts, key=lambda part: (part["killed_for_memory"], shares.get(part["bottleneck"], 0)))
    gpus: dict[object, Row] = {}
    for number, gpu in sorted(
        ((n, g) for n, p in enumerate(parts) for g in p["gpus"]),
        key=lambda item: (bool(item[1]["used_by_job"]), item[1]["energy_joules"] or 0),
    ):
        gpus[gpu["uuid"] or (number, gpu["index"])] = gpu
    starts = [part["timestamp"] or 0 for part in parts]
    ends = [start + part["duration_seconds"] for start, part in zip(starts, parts, strict=True)]
    largest = max(parts, key=by_memory)
    leaking = max([largest, *parts], key=lambda p: (p["killed_for_memory"], p["memory_growth_bytes_per_second"] or 0))
    verdict = {name: telling[name] for name in ("bottleneck", "evidence", "advice", "straggler_rank")}
    return largest | {
        **{name: leaking[name] for name in _OF_A_LEAK},
        **{name: _total(parts, name) for name in ("cpu_seconds", "cpu_cores", "read_bytes", "write_bytes")},
        "cpu_limit_cores": None,  # ranks may or may not share their CPUs
        "rank": None,
        "waiting_ratio": None,
        **verdict | {"bottleneck_shares": shares} | ({} if telling["killed_for_memory"] else _straggler(parts)),
        "timestamp": min(starts) or None,
        "duration_seconds": max(ends) - min(starts) if all(starts) else max(part["duration_seconds"] for part in parts),
        "complete": all(part["complete"] for part in parts),
        "exit_status": max((part["exit_status"] for part in parts if part["exit_status"] is not None), default=None),
        "energy_joules": job_energy(gpus.values()),
        "phases": _phases(parts),
        "where": _places(parts),
        "gpus": sorted(gpus.values(), key=lambda gpu: (gpu["host"] or "", gpu["index"])),
        "warnings": list(dict.fromkeys(words for part in parts for words in part["warnings"])),
        "parts": list(parts),
    }


def _straggler(parts: Sequence[Row]) -> Row:
    """A part that has ranks of its own, as under torchrun, waits as they do on average."""
    if any(part["waiting_ratio"] is None or part["bottleneck"] in (*BEFORE_STRAGGLERS, "straggler") for part in parts):
        return {}
    ranks = [
        Rank(part["rank"], None, part["waiting_ratio"], part["cpu_cores"], _gpu_evidence(part["gpus"]))
        for part in parts
    ]
    if not (found := find_straggler(ranks)):
        return {}
    host = next(part["host"] for part, rank in zip(parts, ranks, strict=True) if rank is found.rank)
    return {
        "bottleneck": "straggler",
        "evidence": f"on {host}, {found.evidence}",
        "advice": found.advice,
        "bottleneck_shares": {"straggler": 1.0},
        "straggler_rank": found.rank.number,
    }


def _gpu_evidence(gpus: Sequence[Row]) -> dict[str, float]:
    used = [gpu for gpu in gpus if is_billed(gpu)]
    return combined([gpu_evidence({name: value for name, value in gpu.items() if value is not None}) for gpu in used])


def _phases(parts: Sequence[Row]) -> list[Row]:
    """Each is as in the rank where it took longest, with the most memory and the sums of them all."""
    uuids = [gpu["uuid"] for part in parts for gpu in part["gpus"] if is_billed(gpu)]
    named: dict[str, list[Row]] = defaultdict(list)
    for phase in (phase for part in parts for phase in part["phases"]):
        named[phase["name"]].append(phase)
    return [
        max(alike, key=lambda phase: phase["duration_seconds"])
        | {
            "peak_memory_bytes": max(filter(None, (phase["peak_memory_bytes"] for phase in alike)), default=None),
            "cpu_seconds": _total(alike, "cpu_seconds"),
            # Ranks that share a GPU have each counted all of it.
            "energy_joules": _total(alike, "energy_joules") if len(set(uuids)) == len(uuids) else None,
        }
        for alike in named.values()
    ]


def _places(parts: Sequence[Row]) -> list[Row]:
    places = [place for part in parts for place in part["where"]]
    totals = Counter(what for part in parts for what in dict.fromkeys(place["what"] for place in part["where"]))
    shared = [place | {"share": place["share"] / totals[place["what"]]} for place in places]
    return sorted(shared, key=lambda place: (list(totals).index(place["what"]), -place["share"]))


def _total(rows: Sequence[Row], name: str) -> float | None:
    values = [row[name] for row in rows if row[name] is not None]
    return sum(values) if values else None
