"""What the NFS client counts for each mount."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from rigvitals.collectors import needs
from rigvitals.metrics.catalog.node_optional import Mountstats as m
from rigvitals.metrics.model import Metric, Sample
from rigvitals.system.files import read_text, whole_numbers

_MOUNT = re.compile(r"^device (\S+) mounted on (\S+) with fstype nfs4? statvers=.*\n((?:[ \t].*\n?)*)", re.MULTILINE)
_ADDRESS = re.compile(r"^(?:\S+ ){4}(\S+) .* - nfs4? (\S+) (?:\S*,)?addr=([^,\s]+)", re.MULTILINE)
_EVENTS = (
    "inode_revalidate dnode_revalidate data_invalidate attribute_invalidate vfs_open vfs_lookup vfs_access "
    "vfs_update_page vfs_read_page vfs_read_pages vfs_write_page vfs_write_pages vfs_getdents vfs_setattr vfs_flush "
    "vfs_fsync vfs_lock vfs_file_release - truncation write_extension silly_rename short_read short_write "
    "jukebox_delay pnfs_read pnfs_write"
)
_COLUMNS: dict[str, Sequence[Metric | None]] = {
    "age:": [m.AGE],
    "bytes:": m.BYTES,
    "events:": [None if name == "-" else m.EVENT[name] for name in _EVENTS.split()],
}
_RDMA_COLUMNS = 10  # those that mean what TCP's do
_FIRST_TIME = 5  # an operation's columns from here on are milliseconds
_EXACT = 2**53  # where node_exporter wraps them, since the kernel's sums can be near 2**64


def _read(proc: Path, root: Path) -> tuple[str, str, str]:
    """Return the statistics, the mounts, and the prefix of the host's paths in them. Only root may read init's."""
    try:
        return read_text(proc / "1/mountstats"), read_text(proc / "1/mountinfo"), ""
    except (PermissionError, FileNotFoundError):
        return read_text(proc / "self/mountstats"), read_text(proc / "self/mountinfo"), str(root).rstrip("/")


def _samples(metrics: Sequence[Metric | None], labels: tuple[str, ...], values: Sequence[float]) -> Iterator[Sample]:
    return ((metric, labels, value) for metric, value in zip(metrics, values, strict=False) if metric)


def _transport_columns(protocol: str, words: list[str]) -> list[int]:
    columns = whole_numbers(words, "mountstats")
    if protocol == "udp":  # it makes no connections
        columns[2:2] = 0, 0, 0
    return columns[:_RDMA_COLUMNS] if protocol == "rdma" else columns


def _mount_samples(rows: list[list[str]], labels: tuple[str, ...]) -> Iterator[Sample]:
    transports, in_operations = 0, False
    for key, *words in rows:
        if in_operations:
            counts = whole_numbers(words, "mountstats")
            times = [milliseconds % _EXACT / 1000 for milliseconds in counts[_FIRST_TIME:]]
            yield from _samples(m.OPERATIONS, (*labels, key.removesuffix(":")), [*counts[:_FIRST_TIME], *times])
        elif key == "xprt:":
            yield from _samples(m.TRANSPORT, (*labels, str(transports)), _transport_columns(labels[1], words[1:]))
            transports += 1
        elif key in _COLUMNS:
            yield from _samples(_COLUMNS[key], labels, whole_numbers(words, "mountstats"))
        in_operations |= key == "per-op"


@needs("NFS mounts")
def collect(proc: Path, root: Path) -> Iterator[Sample]:
    """An export that is mounted twice has one set of counters."""
    statistics, mounts, prefix = _read(proc, root)
    addresses = {(export, point): address for point, export, address in _ADDRESS.findall(mounts)}
    points: dict[tuple[str, ...], dict[str, None]] = {}
    for export, point, body in _MOUNT.findall(statistics):
        rows = [words for line in body.split("\n") if len(words := line.split()) > 1]
        if not (protocol := next((row[1] for row in rows if row[0] == "xprt:"), None)):
            continue
        labels = (export, protocol, addresses.get((export, point), ""))
        if labels not in points:
            yield from _mount_samples(rows, labels)
        points.setdefault(labels, {})[point.removeprefix(prefix) if point.startswith(f"{prefix}/") else point] = None
    yield from ((m.INFO, (*mount, point), 1) for mount, paths in points.items() for point in paths)
