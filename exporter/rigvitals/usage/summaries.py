"""What Prometheus says of each window in a few numbers a series. They show where raw samples are needed."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from multiprocessing.pool import ThreadPool

from rigvitals.metrics.catalog import gpu, workloads
from rigvitals.metrics.model import Metric
from rigvitals.usage import counters
from rigvitals.usage.fetching import Fetcher, Summary, one_of

HOLDING_BYTES = 256 * 2**20  # as in the recording rules: a CUDA context takes more, and a display server less
HEARTBEAT = workloads.DROPPED  # in every scrape that lists the workloads, even if there are none
LISTING = (HEARTBEAT, workloads.INFO, workloads.GPU_ALLOCATED)
ALLOCATIONS = (workloads.GPU_ALLOCATED, workloads.GPU_MEMORY, workloads.GPU_INSTANCE, gpu.MIG_INFO)
CARD_ACTIVITY = (gpu.BUSY, gpu.ACTIVITY["graphics_active"], gpu.UTILIZATION)  # the best first
ACTIVITY = (*CARD_ACTIVITY, gpu.MIG_ACTIVITY["graphics_active"])
PRESENCE = (gpu.UP, gpu.INFO, gpu.ENERGY, workloads.UNOWNED_ENERGY)
OF_CARDS = frozenset((*PRESENCE, *ACTIVITY))  # these show a GPU whether it is held or not

_WINDOWS_AT_ONCE = 24
_COUNT = "count_over_time({wide})"
# 0, which is never a full count, for a series that was on both sides of the threshold.
_COUNT_ABOVE = f"{_COUNT} * (min_over_time({{wide}}) > bool BYTES) and max_over_time({{wide}}) > BYTES"
_COUNTS: dict[Metric, str] = {workloads.GPU_MEMORY: _COUNT_ABOVE.replace("BYTES", str(HOLDING_BYTES))}
_COUNTS[workloads.GPU_ALLOCATED] = f"{_COUNT} * min_over_time({{wide}})"
HOLDS_ABOVE: dict[Metric, float] = {workloads.GPU_MEMORY: HOLDING_BYTES, workloads.GPU_ALLOCATED: 0}


@dataclass
class WindowSummary:
    """What Prometheus says of one window, in a number or two for each series."""

    end_s: int
    scrapes: dict[Metric, Summary] = field(default_factory=dict)  # in the window and its margins
    activity: dict[Metric, Summary] = field(default_factory=dict)
    lowest: dict[Metric, Summary] = field(default_factory=dict)
    highest: dict[Metric, Summary] = field(default_factory=dict)
    resets: dict[Metric, Summary] = field(default_factory=dict)


def summarise(fetcher: Fetcher, ends_s: Sequence[int]) -> Iterator[WindowSummary]:
    """Yield each window. Prometheus works on the next batch of them while the caller works on this one."""
    batches = [ends_s[at : at + _WINDOWS_AT_ONCE] for at in range(0, len(ends_s), _WINDOWS_AT_ONCE)]
    with ThreadPool(1) as pool:  # unlike an executor, it does not hold up Ctrl-C
        windows: deque[WindowSummary] = deque()
        for batch in batches:
            coming = pool.apply_async(_summarise_batch, (fetcher, batch))
            while windows:
                yield windows.popleft()
            windows.extend(coming.get())
        yield from windows


def _summarise_batch(fetcher: Fetcher, ends_s: Sequence[int]) -> list[WindowSummary]:
    windows = [WindowSummary(end_s) for end_s in ends_s]

    def ask(table: str, template: str, metric: Metric, but: Iterable[str] = ()) -> list[set[str]]:
        """Fill a table for all but some GPUs, and return the GPUs that each window has."""
        found = fetcher.summaries(template, metric, ends_s, *([one_of("uuid", but, "!~")] if but else []))
        for window, summary in zip(windows, found, strict=True):
            getattr(window, table)[metric] = summary
        return [{origin.uuid for origin in summary} for summary in found]

    for metric in (HEARTBEAT, workloads.INFO, *ALLOCATIONS):
        ask("scrapes", _COUNTS.get(metric, _COUNT), metric)
    listed = set.union(*ask("scrapes", _COUNT, gpu.UP), *ask("scrapes", _COUNT, gpu.INFO))
    for metric in PRESENCE[2:]:
        listed.update(*ask("scrapes", _COUNT, metric, listed))
    measured: set[str] = set()
    for metric in ACTIVITY:
        but = measured if metric in CARD_ACTIVITY else set()
        if any(found := ask("scrapes", _COUNT, metric, but)):
            ask("activity", "rate({window})" if metric is gpu.BUSY else "avg_over_time({window})", metric, but)
            measured |= set.intersection(*found)
    metered: set[str] = set()
    for kind in (counters.CARD_ENERGY, counters.ENERGY, counters.UNOWNED_ENERGY, counters.CPU, counters.KILLS):
        but = metered if kind is counters.UNOWNED_ENERGY else set()
        found = ask("highest", "max_over_time({window})", kind.metric, but)
        if any(found) and kind is not counters.KILLS:
            ask("lowest", "min_over_time({window})", kind.metric, but)
            ask("resets", "resets({window}) > 0", kind.metric, but)
        if kind is counters.CARD_ENERGY:
            metered = metered.union(*found)
        elif kind is counters.ENERGY and not any(found):  # so there is nothing to take from the cards' counters
            metered = set()
    return windows
