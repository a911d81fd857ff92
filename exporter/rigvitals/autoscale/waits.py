"""How long requests wait in one queue that is served in order. They are a fluid: work, in replica-seconds."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

_NOTHING = 1e-9


class Flow(NamedTuple):
    """A time in which work arrives at one rate, and can be served at one rate."""

    start_s: float
    end_s: float
    arriving: float
    serving: float


class Waits(NamedTuple):
    """Of all requests, those that did not wait included."""

    mean_s: float
    p95_s: float
    longest_s: float


class _Batch(NamedTuple):
    """Work whose waits are spread evenly between two values."""

    work: float
    shortest_s: float
    longest_s: float


@dataclass
class _Waiting:
    since_s: float  # when the first of it arrived
    rate: float
    work: float


def measure_waits(flows: Iterable[Flow], least_serving: float) -> Waits:
    """What waits where the flows break off is served at the last rate, or at `least_serving` if that is more."""
    total, batches = 0.0, []
    for batch in _served(flows, least_serving):
        total += batch.work
        if batch.longest_s > _NOTHING:
            batches.append(batch)
    if not batches:
        return Waits(0, 0, 0)
    mean_s = sum(work * (shortest_s + longest_s) / 2 for work, shortest_s, longest_s in batches) / total
    return Waits(mean_s, _exceeded_by(0.05 * total, batches), max(batch.longest_s for batch in batches))


def _served(flows: Iterable[Flow], least_serving: float) -> Iterator[_Batch]:
    queue: deque[_Waiting] = deque()
    last = Flow(0, 0, 0, 0)
    for flow in flows:
        if flow.start_s > last.end_s:
            yield from _serve(queue, Flow(last.end_s, math.inf, 0, max(last.serving, least_serving)))
        work, last = flow.arriving * (flow.end_s - flow.start_s), flow
        if not queue and flow.arriving <= flow.serving:
            yield _Batch(work, 0, 0)
            continue
        if work > 0:
            queue.append(_Waiting(flow.start_s, flow.arriving, work))
        yield from _serve(queue, flow)
    yield from _serve(queue, Flow(last.end_s, math.inf, 0, max(last.serving, least_serving)))


def _serve(queue: deque[_Waiting], flow: Flow) -> Iterator[_Batch]:
    now_s = flow.start_s
    while queue and flow.serving and (room := flow.serving * (flow.end_s - now_s)) > _NOTHING:
        head = queue[0]
        work = min(head.work, room)
        first_s = max(0, now_s - head.since_s)
        now_s, head.since_s = now_s + work / flow.serving, head.since_s + work / head.rate
        if (last_s := now_s - head.since_s) < 0:  # the queue runs empty on the way, and the rest does not wait
            waited = work * first_s / (first_s - last_s)
            yield from (_Batch(waited, 0, first_s), _Batch(work - waited, 0, 0))
        else:
            yield _Batch(work, min(first_s, last_s), max(first_s, last_s))
        head.work -= work
        if head.work <= _NOTHING:
            queue.popleft()


def _exceeded_by(work: float, batches: list[_Batch]) -> float:
    """Return the shortest wait that no more than `work` exceeds, to a millisecond."""
    low_s, high_s = 0.0, max(batch.longest_s for batch in batches)
    if sum(batch.work for batch in batches) <= work:
        return 0
    while high_s - low_s > 1e-3 * max(1, high_s * 1e-6):
        middle_s = (low_s + high_s) / 2
        above = sum(w if a > middle_s else w * (b - middle_s) / (b - a) for w, a, b in batches if b > middle_s)
        low_s, high_s = (middle_s, high_s) if above > work else (low_s, middle_s)
        # What lies wholly outside the bounds needs no second look.
        work -= sum(batch.work for batch in batches if batch.shortest_s > high_s)
        batches = [batch for batch in batches if batch.shortest_s <= high_s and batch.longest_s > low_s]
    return high_s
