"""What to do about the memory of a job's node or a pod's container. A leak is never told to ask for more."""

import math

from rigvitals.units import percent, size, span
from rigvitals.usage.workload.recommendation import MARGIN, MAX_LOWERED_RATIO, OFTEN, Recommendation
from rigvitals.usage.workload.report import LOST, RUNNING, Part, Report

_TIGHT, _AT_THE_LIMIT = 0.9, 0.98
_LEAK_ENDS = {RUNNING: "so far", LOST: "until it was last seen"}


def memory_fits(part: Part, report: Report) -> bool:
    """Return whether its memory is known to have been enough. Whether it was too much is for the advice to say."""
    is_measured = part.memory_limit_bytes and part.memory_peak_bytes is not None and report.oom_kills == 0
    return bool(is_measured) and report.bottleneck_shares.get("memory_capacity", 0) < OFTEN


def memory_advice(part: Part, report: Report, may_lower: bool) -> Recommendation | None:
    thrashes, reads_much = (report.bottleneck_shares.get(bound, 0) >= OFTEN for bound in ("memory_capacity", "io"))
    if part.memory_growth_bytes_per_second:
        return _leak(part, part.memory_growth_bytes_per_second, report.state)
    if part.killed:
        return _killed(part)
    limit, held, peak = part.memory_limit_bytes, part.memory_held_peak_bytes, part.memory_peak_bytes
    if part.memory_exhaustion_seconds is not None:
        left = f"Memory runs out in about {span(part.memory_exhaustion_seconds)} if it goes on growing as now"
        return Recommendation(f"{left}. Save a checkpoint, and see whether it levels off.", priority=3)
    if peak is None:
        return None
    if limit and (held or 0) >= _TIGHT * limit:
        return _tight(part, held or 0, limit)
    if limit and thrashes and peak >= _TIGHT * limit and part.memory_limit_is_requested:
        more, words = _more(part, 1.5 * limit)
        return Recommendation(f"It often waited for memory, at its limit of {size(limit)}. Try {words}.", more, 2)
    if limit and held is None and peak >= _TIGHT * limit:
        return Recommendation(
            f"Its memory reached {size(peak)} of {size(limit)}. How much of that is cache is unknown.", priority=2
        )
    return _enough(part, max(peak, held or 0), reads_much) if may_lower and not thrashes else None


def _leak(part: Part, bytes_per_s: float, state: str) -> Recommendation:
    left = part.memory_exhaustion_seconds
    until = f"and runs out in about {span(left)}" if left else _LEAK_ENDS.get(state, "to the end")
    until = "until it was killed" if part.killed else until
    loading = " If it was still loading its data, load that in pieces." if part.killed else ""
    return Recommendation(
        f"Memory grew like a leak, by {size(3600 * bytes_per_s)} an hour, {until}. A leak fills any limit, so find "
        f"what it keeps: `rigvitals run --where` names the line.{loading}",
        priority=5,
    )


def _killed(part: Part) -> Recommendation:
    limit = part.memory_limit_bytes
    if part.ran_out_elsewhere:
        return Recommendation(
            f"It was killed for memory below its own limit of {size(limit)}: the node, or the limit of a step or a "
            "pod, had run out. A higher limit here would not help. See what else ran there.",
            priority=4,
        )
    if not limit or part.memory_limit_is_requested is False:
        cause = "with no limit but the node's" if limit else "under a limit that is not known"
        return Recommendation(
            f"It was killed for memory, {cause}. What it needs is unknown. Hold less at once.", priority=4
        )
    more, words = _more(part, 2 * limit)
    seen = max(part.memory_kernel_peak_bytes or 0, part.memory_peak_bytes or 0)
    caveat = ""
    if 0 < seen < _TIGHT * limit:
        caveat = f" No more than {size(seen)} was seen, so it was a sudden jump, or the node ran out: its log tells."
    return Recommendation(
        f"It was killed for memory under a limit of {size(limit)}. What it needs is unknown, and above that.{caveat} "
        f"Hold less at once, or try {words} and look again.",
        more,
        4,
    )


def _tight(part: Part, held: float, limit: float) -> Recommendation:
    cause = {"spike": "A spike took it to", "sawtooth": "The top of a cycle took it to"}.get(part.memory_pattern or "")
    near = f"{cause or 'It held'} {size(held)}, {percent(held / limit)} of"
    if part.memory_limit_is_requested is False:
        return Recommendation(f"{near} the node's memory. Hold less at once, or use a larger node.", priority=2)
    more, words = _more(part, MARGIN * held)
    return Recommendation(f"{near} its limit, and a little more would get it killed. Ask for {words}.", more, 2)


def _enough(part: Part, peak: float, reads_much: bool) -> Recommendation | None:
    """The kernel's peak is safe to go by, but it holds page cache, which fills whatever limit there is."""
    limit, kernel_peak = part.memory_limit_bytes, max(peak, part.memory_kernel_peak_bytes or 0)
    safe, lean = _rounded_up(MARGIN * kernel_peak), _rounded_up(MARGIN * peak)
    used = f"It used {size(peak)} of memory at most"
    if limit and part.memory_limit_is_requested is False:
        used += ", with no limit but the node's"
    elif limit:
        used += f", {percent(peak / limit)} of its limit of {size(limit)}"
    kernel = f"The kernel's peak of {size(kernel_peak)}"
    condition = "If it was not killed for memory, " * (part.killed is None)
    if not limit or safe <= MAX_LOWERED_RATIO * limit:
        leaner = f" {kernel} is page cache or a spike between scrapes; if cache, {size(lean)} would."
        return Recommendation(
            f"{used}. {condition}{size(safe)} would do.{leaner * (lean <= MAX_LOWERED_RATIO * safe)}", safe
        )
    if lean > MAX_LOWERED_RATIO * limit:
        return None
    if reads_much:
        return Recommendation(f"{used}. It often waited for a disk, so leave it the rest as page cache.", priority=1)
    if kernel_peak >= _AT_THE_LIMIT * limit:
        cache = f"{kernel} includes page cache, which fills any limit"
        enough = f"{condition}{size(lean)} would do, unless it has spikes between scrapes"
        return Recommendation(f"{used}. {cache}. {enough}.", lean)
    either = f"{kernel} is page cache or a spike between scrapes; `rigvitals run` tells which"
    return Recommendation(f"{used}. {either}. If cache, {size(lean)} would do.", priority=1)


def _more(part: Part, wanted: float) -> tuple[float | None, str]:
    """Return a larger request that the node can meet, if there is one, and the words for it."""
    more = _rounded_up(wanted)
    if part.node_memory_bytes and more > (most := _TIGHT * part.node_memory_bytes // 2**30 * 2**30):
        more = most
    return (more, size(more)) if more > (part.memory_limit_bytes or 0) else (None, "a larger node")


def _rounded_up(size_bytes: float) -> float:
    """Round up to a size that one would type."""
    step = 2**30 if size_bytes > 2**32 else 2**28 if size_bytes > 2**30 else 2**26
    return float(max(1, math.ceil(size_bytes / step)) * step)
