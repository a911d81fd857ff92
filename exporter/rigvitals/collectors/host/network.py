"""Network traffic from /proc, and the state of each link from /sys."""

import re
from collections.abc import Iterator
from pathlib import Path

from rigvitals.metrics.model import Counter, Gauge, Sample
from rigvitals.system.files import list_folder, read_int, read_line, read_text, whole_numbers

_DEVICE = ("device",)
_EITHER_WAY = {"bytes": "Bytes", "packets": "Packets", "errs": "Errors", "drop": "Dropped packets"}
_EITHER_WAY["fifo"] = "Buffer overruns"
_COLUMNS = {
    "receive": {"frame": "Framing errors", "compressed": "Compressed packets", "multicast": "Multicasts"},
    "transmit": {"colls": "Collisions", "carrier": "Carrier losses", "compressed": "Compressed packets"},
}
TRAFFIC = {
    (way, column): Counter(f"node_network_{way}_{column}_total", f"{what} on {way}.", _DEVICE)
    for way, columns in _COLUMNS.items()
    for column, what in (_EITHER_WAY | columns).items()
}

UP = Gauge("node_network_up", "1 if the interface's operational state is up.", _DEVICE)
LINK = (
    (Gauge("node_network_carrier", "1 if the link has a carrier.", _DEVICE), "carrier", 1),
    (
        Counter("node_network_carrier_changes_total", "Carrier gains and losses.", _DEVICE),
        "carrier_changes",
        1,
    ),
    (Gauge("node_network_mtu_bytes", "The largest packet.", _DEVICE), "mtu", 1),
    (Gauge("node_network_speed_bytes", "The link's speed in bytes a second.", _DEVICE), "speed", 125_000),
)


def collect_traffic(proc: Path, exclude: re.Pattern[str] | None) -> Iterator[Sample]:
    for line in _read_counters(proc).split("\n")[2:]:
        name, colon, values = line.rpartition(":")  # a name may hold colons too
        labels = (name.strip(" "),)
        if colon and not (exclude and exclude.search(labels[0])):
            for metric, value in zip(TRAFFIC.values(), whole_numbers(values.split(), "net/dev"), strict=False):
                yield metric, labels, value


def _read_counters(proc: Path) -> str:
    # `net` shows the reader's namespace even in the host's /proc; process 1 is in the host's.
    first = proc != Path("/proc") and (proc / "1/net/dev").exists()
    return read_text(proc / ("1/net/dev" if first else "net/dev"))


def collect_links(sys: Path, exclude: re.Pattern[str] | None) -> Iterator[Sample]:
    for name in list_folder(sys / "class/net"):
        folder = f"{sys}/class/net/{name}"
        if (exclude and exclude.search(name)) or (state := read_line(f"{folder}/operstate")) is None:
            continue
        yield UP, (name,), state == "up"
        for metric, file, scale in LINK:
            if (value := read_int(f"{folder}/{file}")) is not None:  # a speed of -1 means unknown
                yield metric, (name,), value * scale
