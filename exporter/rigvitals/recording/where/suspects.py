"""Which lines leak, by the snapshots of one window of tracing."""

from collections.abc import Sequence
from itertools import pairwise

from rigvitals.recording.where.channel import Place, Snapshot

MIN_SNAPSHOTS = 4
_MIN_BYTES, _MIN_TENSORS = 1 << 14, 3
_MIN_SHARE, _MIN_RISE_SHARE = 0.05, 0.1
_MAX_LINES = 5


def growing_lines(snapshots: Sequence[Snapshot], bytes_per_second: float, rises: int) -> dict[Place, float]:
    """Return the bytes a second of the lines that account for a good part of the process's growth.

    A line's floor must never fall from one quarter of the window to the next, and must rise `rises` times.
    """
    if len(snapshots) < MIN_SNAPSHOTS:
        return {}
    quarters = [snapshots[len(snapshots) * n // 4 : len(snapshots) * (n + 1) // 4] for n in range(4)]
    if (span_s := quarters[-1][0].at_s - quarters[0][0].at_s) <= 0:
        return {}

    def rates(which: int, least: int) -> dict[Place, float]:
        floors = {
            place: [min(snapshot.lines.get(place, (0, 0))[which] for snapshot in quarter) for quarter in quarters]
            for place in snapshots[-1].lines
        }
        return {place: rise / span_s for place, four in floors.items() if (rise := _rise(four, rises)) >= least}

    found = rates(0, _MIN_BYTES)
    # A tensor's data is not traced, so what the traced bytes leave unexplained goes to the lines that keep tensors.
    if (untraced := bytes_per_second - sum(found.values())) > bytes_per_second / 2:
        tensors = rates(1, _MIN_TENSORS)
        found |= {place: found.get(place, 0) + untraced * n / sum(tensors.values()) for place, n in tensors.items()}
    least = _MIN_SHARE * max([bytes_per_second, *found.values()])
    return dict(sorted(((p, rate) for p, rate in found.items() if rate >= least), key=lambda f: -f[1])[:_MAX_LINES])


def _rise(floors: Sequence[int], rises: int) -> int:
    steps = [after - before for before, after in pairwise(floors)]
    # A list that was there before the window is traced all at once when it is first resized.
    whole = min(sum(steps), len(steps) * sorted(steps)[1])
    slack = _MIN_RISE_SHARE * whole
    return whole if min(steps) >= -slack / 10 and sum(step > slack for step in steps) >= rises else 0
