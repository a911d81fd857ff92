"""What to do about a job's memory, by its pattern and with its own numbers."""

from rigvitals import units
from rigvitals.recording.advice import NAMES_THE_LINE
from rigvitals.recording.memory import Diagnosis, Leak
from rigvitals.recording.rows import Row

_TIGHT, _ROOMY = 0.95, 0.1
_FIND_IT = (
    f"Find what it keeps, such as a list of outputs or losses: {NAMES_THE_LINE}. If it keeps "
    "nothing, malloc may be holding on to freed tensors: try MALLOC_MMAP_THRESHOLD_=131072."
)
_CURES = {
    "shared_memory_bytes": "The growth is shared memory: files in /dev/shm that are never deleted, or batches from "
    "workers that are kept. Delete the files, or keep copies of only what you need.",
    "processes": "It starts more processes than end. Close each pool or loader when you have done with it.",
}


def growth_words(bytes_per_s: float, pid: int | None, process: str | None) -> str:
    unit, seconds = ("a second", 1) if bytes_per_s >= 2**17 else ("an hour", 3600)
    return f"{units.size(bytes_per_s * seconds)} {unit}" + (
        f", most of all in {process} (pid {pid:.0f})" if pid else ""
    )


def warning(leak: Leak) -> str:
    """Return what a living job is told."""
    growth = growth_words(leak.bytes_per_s, leak.pid, leak.process)
    when = f"it reaches its limit in about {units.span(leak.left_s)}"
    return f"memory grows like a leak, by {growth}. At this rate {when}: save a checkpoint"


def memory_advice(found: Diagnosis, peak: float | None, limit: float | None, killed: bool) -> str | None:
    """Return None where there is nothing to do. A leak is never told to ask for more."""
    copying = _copying(found.copies) if found.copies else None
    if leak := found.leak:
        if leak.source == "copied_memory_bytes":
            return copying
        many = f" in {leak.growing} processes" if leak.growing > 1 else ""
        fate = "until it was killed, and would fill any limit" if killed else "and did not stop"
        loading = " If it was still loading its data, load that in pieces." if killed else ""
        growth = growth_words(leak.bytes_per_s, None, None)
        return f"It grew by {growth}{many} {fate}. {_CURES.get(leak.source or '', _FIND_IT)}{loading}"
    if (late := found.late_growth) and not copying:
        grew = f"It grew by {growth_words(late.bytes_per_s, None, None)} until shortly before its end"
        return f"{grew}. That is a cache that filled, or a leak that stopped with the work: a longer run tells which."
    if copying or not (peak and limit):
        return copying
    needed = peak + found.other_bytes
    if killed and found.other_bytes > peak:
        others = f"Other programs held {units.size(found.other_bytes)} of the {units.size(limit)}"
        return f"{others}, and this job {units.size(peak)}. Run fewer at once, or give it memory of its own."
    if killed or (needed >= _TIGHT * limit and peak >= limit / 2 and found.pattern):
        return _short_of_memory(found, peak, limit, killed)
    if found.pattern and found.is_requested and peak < _ROOMY * limit and needed < 2 * _ROOMY * limit:
        used = f"It used {units.size(peak)} at most, {units.percent(peak / limit)} of the {units.size(limit)}"
        return f"{used} that it asked for. {_request(1.5 * needed)} would do, if other runs are like this one."
    return None


def _copying(sample: Row) -> str:
    workers = f"{sample.get('forks', 1):.0f} forked workers" if sample.get("forks", 1) > 1 else "A forked worker"
    return (
        f"{workers} copied {units.size(sample['copied_memory_bytes'])} of the parent's memory. Python writes to each "
        "object that it reads, so a large list or dict is copied into every worker (copy-on-write). Keep the data in "
        "NumPy arrays, tensors or Arrow tables, and call gc.freeze() before the workers start."
    )


def _short_of_memory(found: Diagnosis, peak: float, limit: float, killed: bool) -> str:
    share = units.percent(min(1, (peak + found.other_bytes) / limit))
    near = f"took it over its limit of {units.size(limit)}" if killed else f"took it to {share} of its limit"
    # The kill cut the peak off, so what would do is not known.
    more = "ask for more memory" if killed else f"ask for {_request(1.2 * (peak + found.other_bytes))}"
    more = more if found.is_requested else "run it where there is more memory"
    if found.pattern == "spike":
        return f"It holds about {units.size(found.usual_bytes)}, but a spike {near}. Do that step in pieces, or {more}."
    if found.pattern == "sawtooth":
        return f"The top of a cycle {near}. Free what each cycle collects sooner, or {more}."
    if killed:
        return f"It needs more than its limit of {units.size(limit)}. Hold less at once, or {more}."
    return f"It runs at {share} of its limit of {units.size(limit)}, and a little more would get it killed: {more}."


def _request(size: float) -> str:
    """Round up to a size that one would type."""
    step = 2**30 if size > 2**32 else 2**28 if size > 2**30 else 2**26
    rounded = -(-size // step) * step
    return f"{rounded / 2**30:g} GiB" if rounded >= 2**30 else f"{rounded / 2**20:g} MiB"
