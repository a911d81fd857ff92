"""The patterns that choose what the host's collectors report. Each is named as node_exporter's flag for it is."""

import re
from typing import NamedTuple

Pattern = re.Pattern[str] | None

# With their defaults. An empty pattern is no filter.
DEFAULTS = {
    "arp.device-exclude": "",
    "arp.device-include": "",
    "diskstats.device-include": "",
    "filesystem.fs-types-include": "",
    "filesystem.mount-points-include": "",
    "hwmon.chip-exclude": "",
    "hwmon.chip-include": "",
    "hwmon.sensor-exclude": "",
    "hwmon.sensor-include": "",
    "infiniband.device-exclude": "",
    "infiniband.device-include": "",
    "interrupts.name-exclude": "",
    "interrupts.name-include": "",
    "netclass.ignored-devices": "",
    "netdev.device-include": "",
    "netstat.fields": (
        "^(.*_InErr(or)?s|Ip_Forwarding|Ip(6|Ext)_(In|Out)Octets|Icmp6?_(In|Out)Msgs"
        "|Tcp_((Active|Passive)Opens|(In|Out|Retrans)Segs|OutRsts|CurrEstab)"
        "|TcpExt_(Listen.*|Syncookies.*|TCP(SynRetrans|Timeouts|OFOQueue|RcvQDrop))"
        "|Udp6?_((In|Out)Datagrams|NoPorts|(Rcv|Snd)bufErrors))$"
    ),
    "powersupply.ignored-supplies": "",
    "systemd.unit-exclude": r".+\.(automount|device|mount|scope|slice)",
    "systemd.unit-include": "",
    "vmstat.fields": "^(oom_kill|pgpg|pswp|pg.*fault)",
}


class Filter(NamedTuple):
    include: Pattern = None
    exclude: Pattern = None

    def admits(self, name: str) -> bool:
        return bool(
            (not self.include or self.include.search(name)) and not (self.exclude and self.exclude.search(name))
        )
