"""The state of each network link and bond, from /sys."""

import os
import re
from collections.abc import Iterator

from rigvitals.collectors.host.cadence import SETTINGS_S, Kept
from rigvitals.collectors.host.patterns import Pattern
from rigvitals.collectors.host.sysfs import Reader, find_sources, read_label, read_sources
from rigvitals.metrics.catalog.node import Netclass
from rigvitals.metrics.catalog.node_network import Bonding
from rigvitals.metrics.model import Sample
from rigvitals.system.files import is_whole, read_line
from rigvitals.system.held_files import held
from rigvitals.system.runtime_power import PowerState

_HEX = re.compile(r"(0x)?[0-9a-f]{1,16}")
_IFF_UP = 1


def study_link(folder: str, name: str, exclude: Pattern) -> Reader | None:
    return None if (exclude and exclude.search(name)) or not os.path.isdir(folder) else Link(folder, name).read


class Link:
    """Its details are read again when its state changes, and otherwise as seldom as settings are."""

    def __init__(self, folder: str, name: str) -> None:
        self._folder, self._labels = folder, (name,)
        held.let_go(f"{folder}/")  # another link may have had this name
        self._power = PowerState.behind(folder)
        self._sources = find_sources(folder, Netclass.FILES, self._labels)
        # The kernel asks the driver for speed and duplex, and many a driver then resumes its card.
        self._while_asleep = [source for source in self._sources if not source[2].endswith("/speed")]
        self._details: Kept[list[Sample]] = Kept(SETTINGS_S)

    def read(self) -> list[Sample]:
        if (state := held.line(f"{self._folder}/operstate")) is None:
            return []
        is_asleep = self._power.is_asleep()
        samples: list[Sample] = [
            (metric, labels, int(text) * unit)
            for metric, labels, path, unit in (self._while_asleep if is_asleep else self._sources)
            if is_whole(text := held.line(path) or "")  # a speed of -1 means unknown
        ]
        details = self._details.get(lambda: list(self._read_details(state, is_asleep)), (state, is_asleep, samples))
        return [(Netclass.UP, self._labels, state == "up"), *samples, *details]

    def _read_details(self, state: str, is_asleep: bool) -> Iterator[Sample]:
        folder, labels = self._folder, self._labels
        yield from read_sources((m, labels, f"{folder}/{file}", unit) for file, (m, unit) in Netclass.DETAILS.items())
        flags, device_id = _read_hex(f"{folder}/flags"), _read_hex(f"{folder}/dev_id")
        yield from (
            (m, labels, n) for m, n in ((Netclass.FLAGS, flags), (Netclass.DEVICE_ID, device_id)) if n is not None
        )
        address, broadcast, alias = (read_label(f"{folder}/{file}") for file in ("address", "broadcast", "ifalias"))
        admin_state = "unknown" if flags is None else "up" if flags & _IFF_UP else "down"
        duplex = "" if is_asleep else read_label(f"{folder}/duplex")
        yield Netclass.INFO, (*labels, address, admin_state, broadcast, duplex, alias, state), 1


def _read_hex(path: str) -> int | None:
    return int(text, 16) if _HEX.fullmatch(text := read_line(path) or "") else None


def collect_bonds(net: str) -> Iterator[Sample]:
    for bond in (read_line(f"{net}/bonding_masters") or "").split():
        if "\0" in bond or (members := read_line(f"{net}/{bond}/bonding/slaves")) is None:
            continue
        states = [_member_state(f"{net}/{bond}", member) for member in members.split() if "\0" not in member]
        yield Bonding.MEMBERS, (bond,), len(states)
        if None not in states:
            yield Bonding.ACTIVE, (bond,), states.count("up")


def _member_state(bond: str, member: str) -> str | None:
    """Older kernels call the link `slave_`."""
    file = "bonding_slave/mii_status"
    return read_line(f"{bond}/lower_{member}/{file}") or read_line(f"{bond}/slave_{member}/{file}")
