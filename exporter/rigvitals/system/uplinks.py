"""The interfaces by which traffic enters and leaves the machine.

A packet also counts on each VLAN, bridge, bond and tunnel that it passes, so a sum must leave those out.
"""

import os
import re
from collections.abc import Collection
from pathlib import Path

from rigvitals.system.files import list_folder, read_line
from rigvitals.system.host import IoReading

_LOOK_AGAIN_S = 300  # an interface can be put under another with no change of names
_ETHERNET = "1"
_STACKED_NAME = re.compile(
    r"lo\d*$|.*\.\d+$|vlan|macv|ipvl|br|vmbr|virbr|lx[cd]br|ovs|bond|team|docker|podman|cni|flannel|cilium|kube|ifb"
    r"|u?tun|vxlan|gene?v|gre|sit|ip6|wg|tailscale|zt|ppp"
)


def find_uplinks(sys: Path, names: Collection[str]) -> set[str]:
    """Take the cards. In a container, which has none, take the links to the outside. Failing that, go by names."""
    net = f"{sys}/class/net"
    files = {name: list_folder(f"{net}/{name}") for name in names}
    cards = {name for name in names if "device" in files[name]}
    # The synthetic card of Hyper-V or virtio counts the traffic of the virtual function under it too.
    found = {name for name in cards if cards.isdisjoint(_linked(files[name], "upper_"))}
    found = found or {name for name in names if not _linked(files[name], "lower_") and _leads_out(net, name)}
    unknown = [name for name in names if not (found and files[name])]
    return found | {name for name in unknown if not _STACKED_NAME.match(name)}


def _linked(files: list[str], way: str) -> list[str]:
    return [file.removeprefix(way) for file in files if file.startswith(way)]


def _leads_out(net: str, name: str) -> bool:
    """Tell whether this is a veth, a macvlan or the like, whose other end is in another namespace."""
    kind, index, link = (read_line(f"{net}/{name}/{file}") for file in ("type", "ifindex", "iflink"))
    # Each namespace numbers its own, so the two ends may have one number. Only a veth then has a speed and no kind.
    is_veth = read_line(f"{net}/{name}/speed") == "10000" and "DEVTYPE" not in (read_line(f"{net}/{name}/uevent") or "")
    is_tap = os.path.exists(f"{net}/{name}/tun_flags")
    return kind == _ETHERNET and not is_tap and (link not in (index, "0") or is_veth)


class Uplinks:
    def __init__(self, sys: Path) -> None:
        self.sys = sys
        self._whole: IoReading | None = None
        self._part: IoReading | None = None
        self._looked: tuple[list[str], float] | None = None
        self._names: set[str] = set()

    def only(self, network: IoReading | None) -> IoReading | None:
        """Return the uplinks' part of a reading: the same object for the same reading, which so gives no rate."""
        if network and network is not self._whole:
            if (look := (list(network.devices), network.taken_s // _LOOK_AGAIN_S)) != self._looked:
                self._names, self._looked = find_uplinks(self.sys, network.devices), look
            devices = {name: network.devices[name] for name in self._names}
            self._whole, self._part = network, network._replace(devices=devices)
        return self._part if network else None
