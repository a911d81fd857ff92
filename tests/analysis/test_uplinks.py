"""Traffic counts once, however many interfaces it passes."""

import json
import subprocess
import sys

import pytest

from rigvitals.analysis.analyzer import Analyzer
from rigvitals.daemon.config import load_config
from rigvitals.daemon.registry import Registry
from rigvitals.system.host import DeviceIo, IoReading
from rigvitals.system.uplinks import Uplinks, find_uplinks
from tests.support.needs import missing, program
from tests.support.scrapes import write_tree


def sysfs(root, interfaces):
    """Each interface has the entries that are named for it."""
    names = [f"{name}/{entry}" for name, entries in interfaces.items() for entry in ("ifindex", *entries.split())]
    write_tree(root / "class/net", dict.fromkeys(names, "1"))
    return root


def traffic(taken_s, names):
    return IoReading(taken_s, dict.fromkeys(names, DeviceIo(1000 * taken_s, 300 * taken_s, ())))


@pytest.mark.parametrize(
    ("interfaces", "expected"),
    [
        ({"eno1": "device upper_storage", "storage": "lower_eno1", "lo": ""}, "eno1"),
        (
            {"a": "device upper_lag", "b": "device upper_lag", "lag": "lower_a lower_b upper_lan", "lan": "lower_lag"},
            "a b",
        ),
        ({"eth0": "device", "office": "", "nebula1": "tun_flags"}, "eth0"),
        ({"eth0": "device lower_enP1s1", "enP1s1": "device upper_eth0"}, "eth0"),
        ({"ib0": "device", "ib0.8001": "device"}, "ib0 ib0.8001"),
        ({"br-uplink": "device", "lo": ""}, "br-uplink"),
        ({"venet0": "", "wg0": "", "lo": ""}, "venet0"),
    ],
    ids=["VLAN", "bond in a bridge", "tunnels", "Azure", "IPoIB counts apart", "any name", "OpenVZ"],
)
def test_only_the_interfaces_that_meet_the_wire_count(tmp_path, interfaces, expected):
    assert find_uplinks(sysfs(tmp_path, interfaces), interfaces) == set(expected.split())


def test_without_sysfs_the_names_decide(tmp_path):
    names = ["lo", "eth0", "eth0.100", "vlan7", "br0", "bond0", "wg0", "tailscale0", "docker0", "en1"]
    assert find_uplinks(tmp_path, names) == {"eth0", "en1"}


def test_a_card_that_is_plugged_in_counts_from_then_on(tmp_path):
    uplinks = Uplinks(sysfs(tmp_path, {"eth0": "device"}))
    assert set(uplinks.only(traffic(1, ["eth0"])).devices) == {"eth0"}
    sysfs(tmp_path, {"eth1": "device"})
    assert set(uplinks.only(traffic(2, ["eth0", "eth1"])).devices) == {"eth0", "eth1"}
    assert uplinks.only(None) is None


def test_the_daemon_counts_a_vlan_once_and_keeps_the_rate_until_the_next_reading(tmp_path, monkeypatch):
    interfaces = {"eno1": "device upper_storage", "storage": "lower_eno1"}
    registry, analyzer, latest = Registry(), Analyzer(), {}
    registry.plans(load_config(None, {}, {"sysfs": str(sysfs(tmp_path, interfaces))}))
    monkeypatch.setattr(registry, "reading", latest.get)
    for taken_s in (5, 10):
        latest["netdev"] = traffic(taken_s, interfaces)
        analyzer.update(registry.readings())
    row = analyzer.update(registry.readings()).host.row
    assert row == {"network_receive_bytes_per_second": 1000, "network_transmit_bytes_per_second": 300}


# A tunnel over a macvlan over a bridge over a veth, whose far end is in the namespace of the process $1.
STACK = """
mount -t sysfs none /sys
ip link add name wire type veth peer name far netns $1
ip link add name lan type bridge
ip link set wire master lan
ip link add link lan name guest type macvlan
ip address add 192.0.2.1/24 dev guest
ip link add name overlay type vxlan id 7 remote 192.0.2.2 dstport 4789
nsenter --target $1 --net ip link set far up
for name in wire lan guest overlay; do ip link set $name up; done
ip neighbour replace 192.0.2.2 lladdr 02:00:00:00:00:02 dev guest
"""
SEND = """
import json, pathlib, socket, time
from rigvitals.analysis.evidence import moved_bytes
from rigvitals.system.host import HostSampler
from rigvitals.system.uplinks import Uplinks

sampler, uplinks = HostSampler(), Uplinks(pathlib.Path("/sys"))
while pathlib.Path("/sys/class/net/guest/operstate").read_text() != "up\\n":
    time.sleep(0.05)
before = sampler.network()
with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as link:
    link.bind(("overlay", 0))
    for _ in range(1000):
        link.send(bytes.fromhex("020000000003 020000000004 88b5").ljust(1000))
after = sampler.network()
print(json.dumps([moved_bytes(before, after)[1], moved_bytes(uplinks.only(before), uplinks.only(after))[1]]))
"""


def test_frames_through_a_real_tunnel_macvlan_and_bridge_count_once():
    def inside(*command):
        outer = [
            program("unshare"),
            "--map-root-user",
            "--net",
            "sh",
            "-c",
            'unshare --net --mount sh -ec "$0" sh $$ "$@"; exit $?',
        ]
        script = STACK + 'shift; exec "$@"'
        return subprocess.run([*outer, script, *command], capture_output=True, text=True, timeout=60)

    program("ip")
    if (trial := inside("true")).returncode:
        missing(f"needs network namespaces with veth, bridge, macvlan and vxlan: {trial.stderr}")
    done = inside(sys.executable, "-c", SEND)
    assert done.returncode == 0, done.stderr
    on_all, counted = json.loads(done.stdout)
    assert on_all > 4e6
    assert counted == pytest.approx(1000 * (1000 + 50), rel=0.02)  # VXLAN adds 50 bytes to a frame
