"""Block device I/O, from /proc/diskstats."""

import re
from collections.abc import Iterator
from pathlib import Path

from rigvitals.metrics.model import Counter, Gauge, Sample
from rigvitals.system.files import read_text, whole_numbers

_DEVICE = ("device",)
READS = Counter("node_disk_reads_completed_total", "Reads completed.", _DEVICE)
READ_BYTES = Counter("node_disk_read_bytes_total", "Bytes read.", _DEVICE)
WRITES = Counter("node_disk_writes_completed_total", "Writes completed.", _DEVICE)
WRITTEN_BYTES = Counter("node_disk_written_bytes_total", "Bytes written.", _DEVICE)

_SECTOR, _MS = 512, 0.001  # a sector here is 512 bytes whatever the device's own size
COLUMNS = (
    (READS, 1),
    (Counter("node_disk_reads_merged_total", "Reads merged with a neighbour.", _DEVICE), 1),
    (READ_BYTES, _SECTOR),
    (Counter("node_disk_read_time_seconds_total", "Time that all reads took.", _DEVICE), _MS),
    (WRITES, 1),
    (Counter("node_disk_writes_merged_total", "Writes merged with a neighbour.", _DEVICE), 1),
    (WRITTEN_BYTES, _SECTOR),
    (Counter("node_disk_write_time_seconds_total", "Time that all writes took.", _DEVICE), _MS),
    (Gauge("node_disk_io_now", "Requests in progress.", _DEVICE), 1),
    (Counter("node_disk_io_time_seconds_total", "Time with a request in progress.", _DEVICE), _MS),
    (Counter("node_disk_io_time_weighted_seconds_total", "Busy time times queue length.", _DEVICE), _MS),
    (Counter("node_disk_discards_completed_total", "Discards completed.", _DEVICE), 1),
    (Counter("node_disk_discards_merged_total", "Discards merged with a neighbour.", _DEVICE), 1),
    (Counter("node_disk_discarded_sectors_total", "Sectors discarded.", _DEVICE), 1),
    (Counter("node_disk_discard_time_seconds_total", "Time that all discards took.", _DEVICE), _MS),
    (Counter("node_disk_flush_requests_total", "Flushes completed.", _DEVICE), 1),
    (Counter("node_disk_flush_requests_time_seconds_total", "Time that all flushes took.", _DEVICE), _MS),
)


def collect_disks(proc: Path, exclude: re.Pattern[str] | None) -> Iterator[Sample]:
    for line in read_text(proc / "diskstats").split("\n"):
        fields = line.split()  # 14, 18 or 20 by the kernel's age, and 17 under lxcfs
        if len(fields) >= 14 and not (exclude and exclude.search(fields[2])):
            labels = (fields[2],)
            for (metric, scale), value in zip(COLUMNS, whole_numbers(fields[3:], "diskstats"), strict=False):
                yield metric, labels, value * scale
