"""The network stack's own tables. `net` is the folder in /proc that shows the host's namespace."""

import os
import re
import resource
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain

from rigvitals.collectors.host.patterns import Filter, Pattern
from rigvitals.failures import Malformed
from rigvitals.metrics.catalog.node_network import Arp, Conntrack, Netstat, Sockstat, Softnet, UdpQueues
from rigvitals.metrics.model import Metric, Sample
from rigvitals.system.files import WHOLE, is_whole, read_int, read_line

_PAGE_BYTES = resource.getpagesize()
_SOCKET_WORDS = re.compile(rf"(\w{{1,32}}):|(\w{{1,32}}) {WHOLE}", re.ASCII)
_UDP_QUEUES = re.compile(r" (?!00000000:00000000)([0-9A-F]{8}):([0-9A-F]{8}) ")
_HEX_TEXT = re.compile(r"[0-9a-f \n]*")
_SOFTNET_CPU = 12  # the column that says whose line it is, since Linux 5.10; an offline CPU has no line


def collect_netstat(net: str, wanted: Pattern) -> Iterator[Sample]:
    lines = [line for file in ("snmp", "netstat") for line in (read_line(f"{net}/{file}") or "").splitlines()]
    tables = [(names, values.split()[1:]) for names, values in zip(lines[::2], lines[1::2], strict=False)]
    words = (read_line(f"{net}/snmp6") or "").split()  # a name and a value on each line
    for names, values in (*tables, (" ".join(words[::2]), words[1::2])):
        count, positions = _netstat_fields(names, wanted)
        if count != len(values):
            raise Malformed("net/snmp or net/netstat")
        for at, metric in positions:
            if is_whole(values[at].removeprefix("-")):  # Tcp_MaxConn is -1
                yield metric, (), int(values[at])


@lru_cache(32)
def _netstat_fields(names: str, wanted: Pattern) -> tuple[int, list[tuple[int, Metric]]]:
    """Return how many names there are, and where the wanted ones are. They read `Tcp: InSegs …` or `Ip6InOctets …`."""
    protocol, _, rest = names.rpartition(":")
    fields = [f"{protocol}_{name}" if protocol else name.replace("6", "6_", 1) for name in rest.split()]
    return len(fields), [(at, Netstat.FIELD[f]) for at, f in enumerate(fields) if not wanted or wanted.search(f)]


def collect_sockstat(net: str) -> Iterator[Sample]:
    protocol, text = "", f"{read_line(f'{net}/sockstat') or ''}\n{read_line(f'{net}/sockstat6') or ''}"
    for heading, name, count in _SOCKET_WORDS.findall(text):
        if heading:
            protocol = heading
        else:
            yield Sockstat.FIELD[f"{protocol}_{name}"], (), int(count)
            if name == "mem":
                yield Sockstat.FIELD[f"{protocol}_mem_bytes"], (), int(count) * _PAGE_BYTES


def collect_softnet(net: str) -> Iterator[Sample]:
    for line, row in enumerate(_hex_rows(read_line(f"{net}/softnet_stat") or "", "net/softnet_stat")):
        labels = (str(int(row[_SOFTNET_CPU], 16) if len(row) > _SOFTNET_CPU else line),)
        for column, metric in Softnet.COLUMNS.items():
            if column < len(row):
                yield metric, labels, int(row[column], 16)


def _hex_rows(text: str, file: str) -> list[list[str]]:
    rows = [line.split() for line in text.splitlines()]
    if not _HEX_TEXT.fullmatch(text) or max(map(len, chain(*rows)), default=0) > 16:
        raise Malformed(file)
    return rows


def is_our_namespace(proc: str, net: str) -> bool:
    """Each network namespace has its own files, so their inodes tell what `ns/net` would need more rights for."""
    try:
        return net == f"{proc}/net" or os.stat(f"{net}/dev").st_ino == os.stat(f"{proc}/net/dev").st_ino
    except OSError:
        return False


def collect_conntrack(proc: str, net: str, is_ours: bool) -> Iterator[Sample]:
    """The count under `sys` is always that of the reader's namespace. The limit is the same in all."""
    if (limit := read_int(f"{proc}/sys/net/netfilter/nf_conntrack_max")) is None:
        return
    yield Conntrack.LIMIT, (), limit
    names, _, table = (read_line(f"{net}/stat/nf_conntrack") or "").partition("\n")
    rows = _hex_rows(table, "net/stat/nf_conntrack")  # one for each CPU
    columns = dict(zip(names.split(), zip(*rows, strict=False), strict=False))
    if is_ours and (entries := read_int(f"{proc}/sys/net/netfilter/nf_conntrack_count")) is not None:
        yield Conntrack.ENTRIES, (), entries
    elif "entries" in columns:
        yield Conntrack.ENTRIES, (), int(columns["entries"][0], 16)
    for name, metric in Conntrack.COLUMNS.items():
        if name in columns:
            yield metric, (), sum([int(count, 16) for count in columns[name]])


def collect_arp(net: str, devices: Filter) -> Iterator[Sample]:
    lines = (read_line(f"{net}/arp") or "").split("\n")[1:]
    for device, count in sorted(Counter([line.rpartition(" ")[2] for line in lines]).items()):
        if device and devices.admits(device):
            yield Arp.ENTRIES, (device,), count


def collect_udp_queues(net: str) -> Iterator[Sample]:
    for version, file in (("v4", "udp"), ("v6", "udp6")):
        if text := read_line(f"{net}/{file}"):
            queues = _UDP_QUEUES.findall(text)
            yield UdpQueues.BYTES, (version, "tx"), sum([int(sent, 16) for sent, _ in queues])
            yield UdpQueues.BYTES, (version, "rx"), sum([int(received, 16) for _, received in queues])
