"""Figures as short as a narrow table needs them."""

import time
from collections.abc import Iterable
from itertools import groupby

from rigvitals import units


def part(used: float | None, total: float | None) -> str:
    """Write `0.5/2.0 GiB`, with one unit for both unless that would round the part away."""
    if used is None or not total:
        return units.size(used)
    (number, unit), (_, total_unit) = units.size(used).split(), units.size(total).split()
    if unit == total_unit or not used:
        return f"{number}/{units.size(total)}"
    if total_unit == "GiB" and unit == "MiB" and used >= 100 * 2**20:
        return f"{used / 2**30:.1f}/{units.size(total)}"
    return f"{number} {unit}/{units.size(total)}"


def both_ways(one: float | None, other: float | None) -> float | None:
    return None if one is None or other is None else one + other


def rate(bytes_per_s: float | None) -> str:
    return "-" if bytes_per_s is None else f"{units.size(bytes_per_s)}/s"


def ranges(indices: Iterable[int]) -> str:
    """Write `0-3,6`."""
    runs = [[index for _, index in run] for _, run in groupby(enumerate(sorted(indices)), lambda p: p[1] - p[0])]
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 2 else ",".join(map(str, run)) for run in runs) or "-"


def clock(unix_time: float | None) -> str:
    """Write the local time, with its date unless that is today."""
    try:
        then = time.localtime(unix_time)
    except (OverflowError, OSError, ValueError):
        return "-"
    return time.strftime("%H:%M:%S" if then[:3] == time.localtime()[:3] else "%Y-%m-%d %H:%M:%S", then)
