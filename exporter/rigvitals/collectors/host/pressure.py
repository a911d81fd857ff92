"""Pressure stall information: how long tasks waited for CPU, memory and I/O."""

import re
from collections.abc import Iterator
from pathlib import Path

from rigvitals.collectors import Unavailable
from rigvitals.metrics.model import Counter, Sample
from rigvitals.system.files import WHOLE, read_line

STALLS = {
    resource: {
        extent: Counter(f"node_pressure_{resource}_{word}_seconds_total", f"Time in which {who} {cause}.")
        for extent, word, who in [("some", "waiting", "some task"), ("full", "stalled", "every busy task")]
        if extent in extents
    }
    for resource, cause, extents in [
        ("cpu", "waited for a CPU", ["some"]),
        ("io", "waited for I/O", ["some", "full"]),
        ("memory", "waited for memory", ["some", "full"]),
        ("irq", "was held up by interrupts", ["full"]),
    ]
}

_LINE = re.compile(rf"^(some|full) .*total={WHOLE}", re.MULTILINE)


def parse_pressure(text: str) -> dict[str, float]:
    """Seconds of stall by extent, `some` or `full`."""
    return {extent: int(microseconds) / 1e6 for extent, microseconds in _LINE.findall(text)}


def collect_pressure(proc: Path) -> Iterator[Sample]:
    found = False
    for resource, metrics in STALLS.items():
        for extent, seconds in parse_pressure(read_line(f"{proc}/pressure/{resource}") or "").items():
            if extent in metrics:
                found = True
                yield metrics[extent], (), seconds
    if not found:
        raise Unavailable("the kernel keeps no pressure figures (they need Linux 4.20 and psi=1)")
