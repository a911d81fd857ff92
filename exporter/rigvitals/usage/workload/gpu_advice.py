"""What to do about GPUs that a workload left idle or used little."""

from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import fmean

from rigvitals.units import percent, size
from rigvitals.usage.workload.recommendation import MIN_RUN_S, Recommendation
from rigvitals.usage.workload.report import Gpu, Report

_IDLE, _NEVER_BUSY, _LOW_USE, _WELL_USED = 0.01, 0.1, 0.25, 0.5
_CONTEXT_BYTES = 2**30  # a process that only opens a GPU takes less than this
_MAX_NAMED = 8


def is_idle(gpu: Gpu) -> bool:
    return gpu.busy_ratio is not None and gpu.busy_ratio < _IDLE and (gpu.busy_peak_ratio or 0) < _NEVER_BUSY


def is_well_used(gpu: Gpu) -> bool:
    return (gpu.busy_ratio or 0) >= _WELL_USED


def gpu_advice(gpus: Sequence[Gpu], report: Report, may_lower: bool) -> Iterator[Recommendation]:
    if report.duration_s < MIN_RUN_S:
        return
    idle = list(filter(is_idle, gpus))
    if storing := [gpu for gpu in idle if (gpu.memory_peak_bytes or 0) > _CONTEXT_BYTES]:
        held = size(max(gpu.memory_peak_bytes or 0 for gpu in storing))
        yield Recommendation(f"It kept up to {held} on {_named(storing)}, but ran next to nothing there.")
    if unused := [gpu for gpu in idle if gpu not in storing]:
        yield _unused(unused, gpus, may_lower)
    if low := list(filter(_is_little_used, gpus)):
        yield _little_used(low, may_lower)


def _is_little_used(gpu: Gpu) -> bool:
    """A small share of a card is what a shared or a split one is for."""
    return gpu.busy_ratio is not None and gpu.busy_ratio < _LOW_USE and not (is_idle(gpu) or gpu.shared or gpu.mig)


def _unused(unused: Sequence[Gpu], gpus: Sequence[Gpu], may_lower: bool) -> Recommendation:
    did_not = "It did not use" if may_lower else "It was not seen to use"
    if len(unused) == len(gpus):
        fix = "Check that the program is built for a GPU" + ", or ask for none" * may_lower
        return Recommendation(f"{did_not} {_named(unused)}. {fix}.")
    in_use = Counter(gpu.node for gpu in gpus if gpu not in unused)
    count = max(in_use.values())
    text = f"{did_not} {len(unused)} of its {len(gpus)} GPUs: {_named(unused)}. Start a process on each"
    are_whole = all(gpu.allocated and not gpu.mig and not gpu.shared for gpu in gpus)
    if may_lower and are_whole and count < max(Counter(gpu.node for gpu in gpus).values()):
        return Recommendation(f"{text}, or ask for {count}{' on each node' * (len(in_use) > 1)}.", count)
    return Recommendation(f"{text}.")


def _little_used(gpus: Sequence[Gpu], may_lower: bool) -> Recommendation:
    """No count is advised, since only a trial tells how the work runs on fewer."""
    text = f"It kept {_named(gpus)} only {percent(fmean(gpu.busy_ratio or 0 for gpu in gpus))} busy on average. "
    if all((gpu.busy_peak_ratio or 0) >= _WELL_USED for gpu in gpus):
        text += "The work came in bursts: move what runs between them to a job with no GPU, or overlap it."
    else:
        text += "Give each step more work, as with larger batches, or find what it waits for: `rigvitals run --where`."
    peak = max(gpu.memory_peak_bytes or 0 for gpu in gpus)
    if may_lower and all(0 < (gpu.memory_peak_bytes or 0) < (gpu.memory_total_bytes or 0) / 2 for gpu in gpus):
        less = "fewer GPUs, or smaller or shared ones" if len(gpus) > 1 else "a smaller or a shared GPU"
        text += f" With at most {size(peak)} on a card, it may also do with {less}."
    return Recommendation(text)


def _named(gpus: Sequence[Gpu]) -> str:
    names = [f"GPU {gpu.gpu} of {gpu.node}" for gpu in gpus]
    return ", ".join(names[:_MAX_NAMED]) + f" and {len(names) - _MAX_NAMED} more" * (len(names) > _MAX_NAMED)
