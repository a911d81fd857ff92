"""What to do about the memory of a job's node or a pod's container. A leak is never told to ask for more."""

import math
from typing import NamedTuple

from rigvitals.units import percent, size, span
from rigvitals.usage.workload.report import Part

MARGIN = 1.2
WORTH_A_CHANGE = 0.7  # a smaller request is at most this share of the present one
_TIGHT, _AT_THE_LIMIT = 0.9, 0.98


class Tip(NamedTuple):
    words: str
    amount: float | None = None  # to ask for
    weight: int = 0  # a job's nodes all get the same request, so the one with the weightiest tip decides


def memory_tip(part: Part, may_lower: bool, thrashes: bool, reads_much: bool) -> Tip | None:
    """`thrashes` and `reads_much` say that the workload often waited for memory, or for a disk."""
    if part.memory_growth_bytes_per_second:
        return _leak(part, part.memory_growth_bytes_per_second)
    if part.killed:
        return _killed(part)
    limit, held, peak = part.memory_limit_bytes, part.memory_held_peak_bytes, part.memory_peak_bytes
    if part.memory_exhaustion_seconds is not None:
        left = f"Memory runs out in about {span(part.memory_exhaustion_seconds)} if it goes on growing as now"
        return Tip(f"{left}. Save a checkpoint, and see whether it levels off.", weight=3)
    if peak is None:
        return None
    if limit and (held or 0) >= _TIGHT * limit:
        return _tight(part, held or 0, limit)
    if limit and thrashes and peak >= _TIGHT * limit and part.memory_limit_is_requested:
        more, words = _more(part, 1.5 * limit)
        return Tip(f"It often waited for memory, at its limit of {size(limit)}. Try {words}.", more, 2)
    if limit and held is None and peak >= _TIGHT * limit:
        return Tip(f"Its memory reached {size(peak)} of {size(limit)}. How much of that is cache is unknown.", weight=2)
    return _enough(part, max(peak, held or 0), reads_much) if may_lower and not thrashes else None


def _leak(part: Part, bytes_per_s: float) -> Tip:
    left = part.memory_exhaustion_seconds
    fate = "until it was killed" if part.killed else f"and runs out in about {span(left)}" if left else "to the end"
    loading = " If it was still loading its data, load that in pieces." if part.killed else ""
    return Tip(
        f"Memory grew like a leak, by {size(3600 * bytes_per_s)} an hour, {fate}. A leak fills any limit, so find "
        f"what it keeps: `rigvitals run --where` names the line.{loading}",
        weight=5,
    )


def _killed(part: Part) -> Tip:
    limit = part.memory_limit_bytes
    if part.ran_out_elsewhere:
        return Tip(
            f"It was killed for memory below its own limit of {size(limit)}: the node, or the limit of a step or a "
            "pod, had run out. A higher limit here would not help. See what else ran there.",
            weight=4,
        )
    if not limit or part.memory_limit_is_requested is False:
        cause = "with no limit but the node's" if limit else "under a limit that is not known"
        return Tip(f"It was killed for memory, {cause}. What it needs is unknown. Hold less at once.", weight=4)
    more, words = _more(part, 2 * limit)
    seen = max(part.memory_kernel_peak_bytes or 0, part.memory_peak_bytes or 0)
    doubt = ""
    if 0 < seen < _TIGHT * limit:
        doubt = f" No more than {size(seen)} was seen, so it was a sudden jump, or the node ran out: its log tells."
    return Tip(
        f"It was killed for memory under a limit of {size(limit)}. What it needs is unknown, and above that.{doubt} "
        f"Hold less at once, or try {words} and look again.",
        more,
        4,
    )


def _tight(part: Part, held: float, limit: float) -> Tip:
    cause = {"spike": "A spike took it to", "sawtooth": "The top of a cycle took it to"}.get(part.memory_pattern or "")
    near = f"{cause or 'It held'} {size(held)}, {percent(held / limit)} of"
    if part.memory_limit_is_requested is False:
        return Tip(f"{near} the node's memory. Hold less at once, or use a larger node.", weight=2)
    more, words = _more(part, MARGIN * held)
    return Tip(f"{near} its limit, and a little more would get it killed. Ask for {words}.", more, 2)


def _enough(part: Part, peak: float, reads_much: bool) -> Tip | None:
    """The kernel's peak is safe to go by, but it holds page cache, which fills whatever limit there is."""
    limit, kernel_peak = part.memory_limit_bytes, max(peak, part.memory_kernel_peak_bytes or 0)
    safe, lean = _rounded_up(MARGIN * kernel_peak), _rounded_up(MARGIN * peak)
    used = f"It used {size(peak)} of memory at most"
    if limit and part.memory_limit_is_requested is False:
        used += ", with no limit but the node's"
    elif limit:
        used += f", {percent(peak / limit)} of its limit of {size(limit)}"
    kernel = f"The kernel's peak of {size(kernel_peak)}"
    if not limit or safe <= WORTH_A_CHANGE * limit:
        leaner = f" {kernel} is page cache or a spike between scrapes; if cache, {size(lean)} would."
        return Tip(f"{used}. {size(safe)} would do.{leaner * (lean <= WORTH_A_CHANGE * safe)}", safe)
    if lean > WORTH_A_CHANGE * limit:
        return None
    if reads_much:
        return Tip(f"{used}. It often waited for a disk, so leave it the rest as page cache.", weight=1)
    if kernel_peak >= _AT_THE_LIMIT * limit:
        cache = f"{kernel} includes page cache, which fills any limit"
        return Tip(f"{used}. {cache}. {size(lean)} would do, unless it has spikes between scrapes.", lean)
    either = f"{kernel} is page cache or a spike between scrapes; `rigvitals run` tells which"
    return Tip(f"{used}. {either}. If cache, {size(lean)} would do.", weight=1)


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
