"""node_exporter's command line, turned into our settings. It is loaded only for a command line that has such a flag."""

import os
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from rigvitals.collectors.host.patterns import DEFAULTS
from rigvitals.daemon.config import FLAGS, Config, flag
from rigvitals.daemon.node_collectors import OURS
from rigvitals.errors import InputError
from rigvitals.inputs import values
from rigvitals.inputs.documents import read_document, read_value
from rigvitals.metrics.catalog.index import BY_COLLECTOR

# Debian's build reads this folder and runs the systemd collector unasked, so its unit file passes no flag for either.
DEBIAN_TEXTFILES = Path("/var/lib/prometheus/node-exporter")
_WARN = ("log.level", "warn")
_DEFAULT_ADDRESS = values.Address("", 9100)
_PREFIXES = ("web.", "path.", "collector.", "log.", "runtime.")
_LISTEN, _TEXTFILES = "web.listen-address", "collector.textfile.directory"
_SOCKET, _NO_DEFAULTS, _NO_SELF = "web.systemd-socket", "collector.disable-defaults", "web.disable-exporter-metrics"

SETTINGS = {
    _LISTEN: "listen",
    _SOCKET: "systemd_socket",
    "web.config.file": "web_config_file",
    "web.telemetry-path": "metrics_path",
    "path.procfs": "procfs",
    "path.sysfs": "sysfs",
    "path.rootfs": "rootfs",
    "path.udev.data": "udev_data",
    "log.level": "log_level",
    "log.format": "log_format",
    _TEXTFILES: "textfile_dir",
    "collector.diskstats.device-exclude": "disk_exclude",
    "collector.netdev.device-exclude": "network_exclude",
    "collector.filesystem.mount-points-exclude": "mount_exclude",
    "collector.filesystem.fs-types-exclude": "fstype_exclude",
}
PATTERNS = {f"collector.{name}": name for name in DEFAULTS}
OLDER_SPELLINGS = {
    "web.config": "web.config.file",
    "collector.diskstats.ignored-devices": "collector.diskstats.device-exclude",
    "collector.filesystem.ignored-fs-types": "collector.filesystem.fs-types-exclude",
    "collector.filesystem.ignored-mount-points": "collector.filesystem.mount-points-exclude",
    "collector.netdev.ignored-devices": "collector.netdev.device-exclude",
    "collector.netdev.device-blacklist": "collector.netdev.device-exclude",
    "collector.netdev.device-whitelist": "collector.netdev.device-include",
    "collector.systemd.unit-blacklist": "collector.systemd.unit-exclude",
    "collector.systemd.unit-whitelist": "collector.systemd.unit-include",
}
# fmt: off
# Switches that cannot be moved here, with the way that they stand. Only the other way gets a warning.
FIXED = dict.fromkeys((
    "collector.cpu.guest", "collector.interrupts.include-zeros", "collector.systemd.enable-restarts-metrics",
    "collector.systemd.enable-start-time-metrics", "collector.systemd.enable-task-metrics",
), True) | dict.fromkeys((
    "collector.arp.netlink", "collector.bcache.priorityStats", "collector.cpu.info",
    "collector.netclass.ignore-invalid-speed", "collector.netclass.netlink", "collector.netclass_rtnl.with-stats",
    "collector.netdev.address-info", "collector.netdev.enable-detailed-metrics", "collector.netdev.label-ifalias",
    "collector.netdev.netlink", "collector.ntp.server-is-local", "collector.pcidevice.names",
    "collector.perf.disable-cache-profilers", "collector.perf.disable-hardware-profilers",
    "collector.perf.disable-software-profilers", "collector.rapl.enable-zone-label", "collector.stat.softirq",
    "collector.systemd.private",
), False)
# These take a value, and do nothing.
IGNORED = (
    "collector.cpu.info.bugs-include", "collector.cpu.info.flags-include", "collector.ethtool.device-exclude",
    "collector.ethtool.device-include", "collector.ethtool.metrics-include", "collector.filesystem.mount-timeout",
    "collector.filesystem.stat-workers", "collector.ipvs.backend-labels", "collector.ntp.ip-ttl",
    "collector.ntp.local-offset-tolerance", "collector.ntp.max-distance", "collector.ntp.protocol-version",
    "collector.ntp.server", "collector.ntp.server-port", "collector.pcidevice.idsfile",
    "collector.perf.cache-profilers", "collector.perf.cpus", "collector.perf.hardware-profilers",
    "collector.perf.software-profilers", "collector.perf.tracepoint", "collector.qdisc.device-exclude",
    "collector.qdisc.device-include", "collector.qdisc.fixtures", "collector.qdisk.device-exclude",
    "collector.qdisk.device-include", "collector.runit.servicedir", "collector.slabinfo.slabs-exclude",
    "collector.slabinfo.slabs-include", "collector.supervisord.url", "collector.sysctl.include",
    "collector.sysctl.include-info", "collector.tapestats.ignored-devices", "collector.wifi.fixtures",
    "runtime.gomaxprocs", "web.max-requests",
)
# fmt: on
_COLLECTORS = {f"collector.{name}": own for name, own in ({n: n for n in BY_COLLECTOR} | OURS).items()}
_SWITCHES = {_SOCKET, _NO_DEFAULTS, _NO_SELF, *FIXED, *_COLLECTORS}
_KNOWN = {*_SWITCHES, *SETTINGS, *PATTERNS, *OLDER_SPELLINGS, *IGNORED}


@dataclass
class NodeFlags:
    stands_in: bool  # the command line has no subcommand, so node_exporter's defaults hold
    settings: dict[str, Any] = field(default_factory=dict)
    patterns: dict[str, Any] = field(default_factory=dict)
    collectors: dict[str, bool] = field(default_factory=dict)
    spellings: dict[str, str] = field(default_factory=dict)  # each flag that was given, with how it was written
    without_effect: list[str] = field(default_factory=list)
    disables_defaults: bool = False

    def defaults(self) -> dict[str, object]:
        if not self.stands_in:
            return {}
        defaults: dict[str, object] = {} if self.settings.get("systemd_socket") else {"listen": _DEFAULT_ADDRESS}
        return defaults | ({"textfile_dir": (DEBIAN_TEXTFILES,)} if self._replaces_debians else {})

    @property
    def _replaces_debians(self) -> bool:
        return self.stands_in and os.path.isdir(DEBIAN_TEXTFILES)

    def apply(self, config: Config, own_flags: Collection[str], warn: Callable[[str], None]) -> Config:
        """Lay these flags over the settings. They add to `enable`, `disable` and `patterns`."""
        for name, spelling in self.spellings.items():
            if SETTINGS.get(name) in own_flags:
                raise InputError(f"{spelling} and {flag(SETTINGS[name])} are the same setting; keep one")
        if self.without_effect:
            names = ", ".join(dict.fromkeys(self.without_effect))
            warn(f"these flags of node_exporter are for what rigvitals lacks, and have no effect: {names}")
        on = {name for name, is_on in self.collectors.items() if is_on}
        off = self.collectors.keys() - on
        if self.disables_defaults:
            off |= BY_COLLECTOR.keys() - on - config.enable - {"process"}
        elif self._replaces_debians:
            on |= {"systemd"} - off - config.disable
        return replace(
            config,
            enable=(config.enable | on) - off,
            disable=(config.disable | off) - on,
            patterns={**config.patterns, **self.patterns},
            **self.settings,
        )

    def add_switch(self, name: str, is_on: bool, spelling: str) -> None:
        if name == _SOCKET:
            self.settings[SETTINGS[name]] = is_on
        elif name == _NO_DEFAULTS:
            self.disables_defaults = is_on
        elif name == _NO_SELF:
            self.collectors["process"] = not is_on
        elif own := _COLLECTORS.get(name):
            self.collectors[own] = is_on
        elif FIXED.get(name) != is_on:
            self.without_effect.append(spelling)

    def add_value(self, name: str, value: object) -> None:
        setting = SETTINGS.get(name, "")
        if name in PATTERNS:
            self.patterns[PATTERNS[name]] = values.go_pattern(value)
        elif name in IGNORED:
            self.without_effect.append(f"--{name}")
        elif name == _LISTEN:
            given = [self.settings["listen"], *self.settings["also_listen"]] if "listen" in self.settings else []
            first, *others = *given, values.address(values.go_address(value))
            self.settings |= {"listen": first, "also_listen": tuple(others)}
        elif name == _TEXTFILES:
            self.settings[setting] = self.settings.get(setting, ()) + (FLAGS[setting]["read"](value) if value else ())
        elif setting.endswith("_exclude"):
            self.settings[setting] = values.go_pattern(value)
        elif value or setting != "web_config_file":  # an empty one is node_exporter's default
            self.settings[setting] = FLAGS[setting]["read"]("warning" if (name, value) == _WARN else value)


def read_flags(words: list[str], stands_in: bool) -> tuple[NodeFlags, list[str]]:
    """Return node_exporter's flags, and the other words. The forms are those of kingpin, which is its parser."""
    flags, others = NodeFlags(stands_in), []
    rest = _with_files_read(words)
    for word in rest:
        spelling, has_value, value = word.partition("=")
        if not (word.startswith("--") and spelling[2:].removeprefix("no-").startswith(_PREFIXES)):
            others.append(word)
            continue
        name = _name_of(spelling)
        if name in flags.spellings and name not in (_LISTEN, _TEXTFILES, *IGNORED):
            raise InputError(f"{spelling} repeats {flags.spellings[name]}; keep one")
        flags.spellings[name] = spelling
        if name in _SWITCHES:
            if has_value:
                raise InputError(f"{spelling} takes no value; write --{name} or --no-{name}")
            flags.add_switch(name, not spelling.startswith("--no-"), spelling)
            continue
        if not has_value and (value := next(rest, "--")).startswith("--"):
            raise InputError(f"{spelling} needs a value; write {spelling}=VALUE")
        read_value(spelling, partial(flags.add_value, name), value)
    return flags, others


def _name_of(spelling: str) -> str:
    name = spelling[2:].removeprefix("no-")
    if name not in _KNOWN or (spelling.startswith("--no-") and name not in _SWITCHES):
        from difflib import get_close_matches

        choices = [f"--{name}" for name in _KNOWN] + [f"--no-{name}" for name in _SWITCHES]
        (nearest,) = get_close_matches(spelling[:100], choices, n=1, cutoff=0)
        raise InputError(f"unknown flag {values.shown(spelling)}; did you mean {nearest}?")
    return OLDER_SPELLINGS.get(name, name)


def _with_files_read(words: list[str]) -> Iterator[str]:
    """`@FILE` stands for the lines of that file."""
    for before, word in zip(["", *words], words, strict=False):
        is_our_value = before in ("--config", *(flag(name) for name, setting in FLAGS.items() if setting["metavar"]))
        if word.startswith("@") and not is_our_value:
            lines = map(str.strip, read_document(Path(word[1:])).splitlines())
            yield from (line for line in lines if line and not line.startswith("#"))
        else:
            yield word
