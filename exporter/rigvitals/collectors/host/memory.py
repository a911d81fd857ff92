"""Memory, swap and paging."""

import re
from collections.abc import Iterator
from pathlib import Path

from rigvitals.metrics.model import Sample, Template
from rigvitals.system.files import WHOLE, read_text

MEMINFO = Template("gauge", "node_memory_<field>", "<field> from /proc/meminfo.")
VMSTAT = Template("untyped", "node_vmstat_<field>", "<field> from /proc/vmstat.")

_MEMINFO_LINE = re.compile(rf"^([^:\n]+):[ \t]*{WHOLE}( kB)?", re.MULTILINE)  # arm64 may print no space
_VMSTAT_LINE = re.compile(rf"\n((?=oom_kill|pgpg|pswp|pg\w*fault)\w+) {WHOLE}")


def parse_meminfo(text: str) -> dict[str, int]:
    """Values by node_exporter's field names: `Active(anon)` in kB is `Active_anon_bytes`."""
    return {
        name.replace("(", "_").replace(")", "") + ("_bytes" if kb else ""): int(value) * (1024 if kb else 1)
        for name, value, kb in _MEMINFO_LINE.findall(text)
    }


def available_bytes(fields: dict[str, int]) -> int:
    """MemAvailable, or an estimate where the kernel has none or says 0. For forecasts, never for export."""
    parts = ("MemFree", "Active_file", "Inactive_file", "SReclaimable")
    return fields.get("MemAvailable_bytes") or sum(fields.get(f"{part}_bytes", 0) for part in parts)


def collect_meminfo(proc: Path) -> Iterator[Sample]:
    for field, value in parse_meminfo(read_text(proc / "meminfo")).items():
        yield MEMINFO[field], (), value


def collect_vmstat(proc: Path) -> Iterator[Sample]:
    for field, value in _VMSTAT_LINE.findall("\n" + read_text(proc / "vmstat")):
        yield VMSTAT[field], (), int(value)
