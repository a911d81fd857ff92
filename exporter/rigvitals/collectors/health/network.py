"""InfiniBand, RoCE and Ethernet ports. Only one that has been up, or is expected, can have a problem."""

import math
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from rigvitals.collectors.health.baseline import RECENT_S, Baseline, Facts
from rigvitals.collectors.health.policy import Expected
from rigvitals.system.files import is_whole, list_folder, read_int, read_line
from rigvitals.system.pci import ADDRESS, Device
from rigvitals.system.problems import Problem, problem

_FLAPS = 3  # in an hour
_MAX_GIGABITS, _UNKNOWN_MEGABITS = 3200, 65535
_RATE = re.compile(r"[0-9]{1,4}(\.[0-9]+)?(?= Gb)")
_IPV4_GID = "0000:0000:0000:0000:0000:ffff:"
_MAX_GIDS = 256
# In a guest they have no `physfn`, and its host takes them away for maintenance.
_ETHERNET_FUNCTIONS = re.compile(r"0x15b3:0x(1004|101[468ace])|0x8086:0x(10ed|154c|1889)")
_REPRESENTOR = re.compile(r"[vs]f[0-9]")
_VIRTUAL_BUSES = re.compile(r"/(usb[0-9]*|virtual|vmbus[^/]*|VMBUS[^/]*|vif-[0-9]+|virtio[0-9]+)(/|$)")


class Port:
    """What does not change while a port is listed."""

    def __init__(self, component: str, name: str, folder: str, card: Device | None, number: str) -> None:
        self.component, self.name, self.folder, self.card = component, name, folder, card
        self.key = f"{card.address}/{number}" if card and ADDRESS.fullmatch(card.address) else name  # names shift
        self.gid = 0  # where its IPv4 address was last seen
        self._flaps_file: str | None = "carrier_down_count" if component == "ethernet" else "counters/link_downed"
        self._last: tuple[bool, int | None, bool] = (False, None, True)
        self._flaps = self.flaps_judged = 0

    def is_up(self) -> bool | None:
        if self.component == "ethernet":
            state = read_line(f"{self.folder}/operstate")
            return state in ("up", "unknown") if state else None
        state = read_line(f"{self.folder}/state")
        return state.startswith(("4", "5")) if state else None

    def gigabits(self) -> float | None:
        if self.component == "ethernet":
            megabits = read_int(f"{self.folder}/speed")
            rate = megabits / 1000 if megabits and megabits != _UNKNOWN_MEGABITS else 0
        else:
            rate = float(found[0]) if (found := _RATE.match(read_line(f"{self.folder}/rate") or "")) else 0
        return rate if 0 < rate <= _MAX_GIGABITS else None

    def count_flaps(self, is_up: bool, is_meant: bool) -> int:
        """Return how often it has gone down by itself since we found it. `is_meant` excuses the time around now."""
        text = self._flaps_file and read_line(f"{self.folder}/{self._flaps_file}")
        if text is None:  # some firmware logs an error at each try
            self._flaps_file = None
        count, (was_up, before, was_meant) = int(text) if text and is_whole(text) else None, self._last
        if not (is_meant or was_meant):
            self._flaps += max(was_up and not is_up, 0 if count is None or before is None else count - before)
        self._last = is_up, count, is_meant
        return self._flaps

    def interfaces(self) -> list[str]:
        if self.component == "ethernet":
            return [self.folder]
        return (
            [f"{self.card.folder}/net/{name}" for name in list_folder(f"{self.card.folder}/net")] if self.card else []
        )

    def is_switched_off(self) -> bool:
        """As by `ip link set down`. An InfiniBand port does not depend on its interface."""
        interfaces = self.interfaces() if self.component != "infiniband" else []
        return bool(interfaces) and all(map(_is_switched_off, interfaces))

    def has_address(self, thorough: bool) -> bool:
        """Whether it has the IPv4 GID that NCCL looks for."""
        empty: set[int] = set()
        for index in (self.gid, *range(_MAX_GIDS)):
            if (gid := read_line(f"{self.folder}/gids/{index}") or "").startswith(_IPV4_GID):
                if read_line(f"{self.folder}/gid_attrs/types/{index}") == "RoCE v2":
                    self.gid = index
                    return True
            elif not thorough and not gid.strip("0:") and len(empty := empty | {index}) > 3:
                break
        return False


def _is_switched_off(interface: str) -> bool:
    with suppress(ValueError):
        return not int(read_line(f"{interface}/flags") or "", 16) & 1
    return read_line(f"{interface}/carrier") is None


class NetworkCheck:
    def __init__(self, sys: Path, baseline: Baseline) -> None:
        self._sys = sys
        self._baseline = baseline
        self._named: set[str] = set()  # by `expect`, and so judged whatever they are
        self._is_booting = False
        self._listed: dict[str, dict[str, list[Port]]] = {}  # by class and name

    def __call__(self, expected: Expected, now: float, is_booting: bool) -> list[Problem]:
        self._is_booting = is_booting
        if (named := {name.partition("/")[0] for name in expected.ports}) != self._named:
            self._named, self._listed = named, {}
        problems, names, active = list[Problem](), set[str](), 0
        for kind, find in (("infiniband", self._find_infiniband), ("net", self._find_ethernet)):
            ports = self._list(kind, find)
            known, absent = self._baseline.match(kind, {p.key: p.card.model if p.card else "" for p in ports})
            for port in ports:
                if (is_up := port.is_up()) is not None:
                    problems += self._judge(port, is_up, known[port.key], _expected_rate(expected, port.name), now)
                elif known[port.key].get("up") and port.card and port.card.is_silent():
                    problems.append(problem(port.component, port.name, "device_missing"))
                active += kind == "infiniband" and is_up is not False
            names |= {port.name for port in ports}
            for facts in (facts for facts in absent.values() if facts.get("up")):
                name, reason = facts.get("name", ""), self._why_unlisted(kind, facts)
                problems += [problem(facts.get("component", kind), name, reason)] if reason else []
                active += kind == "infiniband" and not reason
                names.update([name] if facts.get("card") else [])
        names |= {name.partition("/")[0] for name in names}
        for name in expected.ports.keys() - names:
            problems.append(problem("infiniband" if "/" in name else "ethernet", name, "device_missing"))
        return problems + [problem("infiniband", "", "ports_missing")] * (active < (expected.infiniband_ports or 0))

    def _judge(self, port: Port, is_up: bool, facts: Facts, wanted: float | None, now: float) -> Iterator[Problem]:
        baseline, reasons = self._baseline, []
        if is_up and facts.get("name") != port.name:
            card = os.path.relpath(port.card.folder, self._sys) if port.card else ""
            has_driver = int(bool(port.card and port.card.driver()))
            baseline.note(facts, up=1, name=port.name, component=port.component, card=card, driver=has_driver)
        if not facts.get("up") and wanted is None:
            return
        if facts.get("boot") != (boot := baseline.boot_id or ""):
            baseline.note(facts, boot=boot)
        is_meant = _is_in_a_pod(port, facts) or (not is_up and port.is_switched_off())
        if is_up:
            if (rate := port.gigabits()) is not None:
                best = baseline.best(facts, "gigabits", rate)
                reasons += ["link_speed_degraded"] * (rate < (best if wanted is None else wanted))
            reasons += ["roce_address_lost"] * (port.component == "roce" and self._has_lost_address(port, facts))
        elif wanted is not None or not is_meant:
            reasons.append("link_down")
        flaps = port.count_flaps(is_up, is_meant or self._is_booting)
        if baseline.recent_rise(port.name, "flaps", flaps, now) >= _FLAPS and flaps != port.flaps_judged:
            baseline.flapping[port.name], baseline.changed = int(now + RECENT_S), True
        port.flaps_judged = flaps
        reasons += ["link_flapping"] * (now < baseline.flapping.get(port.name, -math.inf))
        yield from (problem(port.component, port.name, reason) for reason in reasons)

    def _has_lost_address(self, port: Port, facts: Facts) -> bool:
        if not facts.get("interface") and port.interfaces():
            self._baseline.note(facts, interface=1)
        if not port.has_address(thorough=bool(facts.get("address"))):
            return bool(facts.get("address")) and not _is_in_a_pod(port, facts)
        if not facts.get("address") and not _is_in_a_pod(port, facts):
            self._baseline.note(facts, address=1)
        return False

    def _why_unlisted(self, kind: str, facts: Facts) -> str | None:
        """Return None for a port that may be in a pod's network namespace, or in a virtual machine."""
        if not (path := facts.get("card")):  # a virtual interface, or a tree that does not say
            return "device_missing" if kind == "infiniband" and os.path.isdir(f"{self._sys}/class") else None
        if not os.path.exists(folder := f"{self._sys}/{path}"):  # unless that part of /sys is not mounted
            return "device_missing" if os.path.isdir(f"{self._sys}/{path.partition('/')[0]}") else None
        if (card := Device.at(folder)).is_passed_on() or card.is_silent():
            return None if card.is_passed_on() else "device_missing"
        # The module for InfiniBand is another than the card's own.
        never_came = kind == "infiniband" and facts.get("boot") != (self._baseline.boot_id or "")
        never_came &= not any(name.startswith("infiniband") for name in list_folder(folder))
        return "driver_not_loaded" if never_came or (facts.get("driver") and not card.driver()) else None

    def _list(self, kind: str, find: Callable[[str, str], list[Port] | None]) -> list[Port]:
        folder, before = f"{self._sys}/class/{kind}", self._listed.get(kind, {})
        found = {
            name: before[name] if name in before else find(f"{folder}/{name}", name) for name in list_folder(folder)
        }
        self._listed[kind] = {name: ports for name, ports in found.items() if ports is not None}
        return [port for ports in self._listed[kind].values() for port in ports]

    def _card(self, folder: str) -> Device | None:
        if not os.path.exists(f"{folder}/device"):
            return None
        real = os.path.realpath(f"{folder}/device")
        on_bus = f"{self._sys}/bus/pci/devices/{os.path.basename(real)}"
        return Device.at(on_bus if os.path.exists(on_bus) else real)

    def _find_infiniband(self, folder: str, name: str) -> list[Port] | None:
        """Return None to be asked again."""
        card = self._card(folder)
        is_virtual = "/virtual/" in os.path.realpath(folder) or (card and (card.is_virtual or _manages_nvlink(card)))
        if is_virtual and name not in self._named:
            return []
        ports = []
        for number in list_folder(f"{folder}/ports"):
            is_roce = read_line(f"{folder}/ports/{number}/link_layer") == "Ethernet"
            if is_roce and card and _ETHERNET_FUNCTIONS.match(card.model) and name not in self._named:
                return []
            component = "roce" if is_roce else "infiniband"
            ports.append(Port(component, f"{name}/{number}", f"{folder}/ports/{number}", card, number))
        return ports or None

    def _find_ethernet(self, folder: str, name: str) -> list[Port]:
        return self._find_wired(folder, name) or [Port("ethernet", name, folder, None, "")] * (name in self._named)

    def _find_wired(self, folder: str, name: str) -> list[Port]:
        if not (card := self._card(folder)) or card.is_virtual or _ETHERNET_FUNCTIONS.match(card.model):
            return []
        socket = read_line(f"{folder}/phys_port_name") or ""
        is_wired = read_line(f"{folder}/type") in ("1", None) and not os.path.exists(f"{folder}/wireless")
        if not is_wired or _REPRESENTOR.search(socket) or _VIRTUAL_BUSES.search(card.folder.rpartition("/devices")[2]):
            return []
        return [Port("ethernet", name, folder, card, (read_line(f"{folder}/dev_port") or "0") + socket)]


def _expected_rate(expected: Expected, name: str) -> float | None:
    return expected.ports.get(name, expected.ports.get(name.removesuffix("/1")))


def _is_in_a_pod(port: Port, facts: Facts) -> bool:
    """A RoCE port stays listed when its interface moves into another network namespace, and follows that."""
    return port.component == "roce" and bool(facts.get("interface")) and not port.interfaces()


def _manages_nvlink(card: Device) -> bool:
    """On a B200 or B300 board, such a card has ports that are no part of the network. Only root can tell."""
    slot = card.folder.rpartition(".")[0]
    for function in range(8) if ADDRESS.fullmatch(card.address) else ():
        with suppress(OSError), open(f"{slot}.{function}/vpd", "rb") as data:
            if b"SMDL=SW_MNG" in data.read(4096):
                return True
    return False
