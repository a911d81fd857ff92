"""A made-up /sys and /proc of a GPU server, laid out as the kernel does, links included."""

import os
import shutil

from tests.support.scrapes import write_tree

GPU, SWITCH, CONNECTX, NVME = (
    ("0x10de", "0x2330", "0x030200"),
    ("0x10de", "0x22a3", "0x068000"),
    ("0x15b3", "0x1021", "0x020700"),
    ("0x144d", "0xa80a", "0x010802"),
)
ETHERNET, BRIDGE = ("0x8086", "0x1563", "0x020000"), ("0x1000", "0xc030", "0x060400")
NO_GID, IPV4_GID = ":".join(["0000"] * 8), "0000:0000:0000:0000:0000:ffff:c000:0207"
ROOT_MOUNT = "25 1 9:0 / / rw,relatime shared:1 - ext4 /dev/md0 rw,errors=remount-ro\n"


def aer(kind, count):
    return f"Undefined 0\nDLP 0\nTOTAL_ERR_{kind.upper()} {count}\n"


class Hardware:
    def __init__(self, root):
        self.root, self.sys, self.proc, self.log = root, root / "sys", root / "proc", root / "kmsg"
        self.cards, self._sequence = {}, 0
        (self.sys / "bus/pci/devices").mkdir(parents=True)
        self.write({"kernel/.keep": "", "class/.keep": ""})
        self.boot("first")

    def boot(self, id, uptime_s=9000):
        self.uptime_s = uptime_s
        write_tree(self.proc, {"sys/kernel/random/boot_id": id, "uptime": f"{uptime_s} 1", "1/mountinfo": ROOT_MOUNT})
        self.log.write_text("6,0,0,-;Linux version 6.12\n")

    def write(self, files):
        write_tree(self.sys, {name: f"{value}\n" for name, value in files.items()})

    def say(self, text, priority=3, ago_s=0):
        self._sequence += 1
        with self.log.open("a") as file:
            file.write(f"{priority},{self._sequence},{int((self.uptime_s - ago_s) * 1e6)},-;{text}\n SUBSYSTEM=pci\n")

    def link(self, name, target):
        (path := self.sys / name).parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.symlink_to(os.path.relpath(self.sys / target, path.parent.resolve()))

    def _device(self, folder, model, lanes):
        files = dict(zip(("vendor", "device", "class"), model, strict=True))
        files |= {"current_link_width": lanes, "max_link_width": lanes, "power/control": "on"}
        files |= {f"aer_dev_{kind}": aer(kind, 0) for kind in ("fatal", "nonfatal")}
        self.write({f"{folder}/{name}": value for name, value in files.items()})
        (self.sys / folder / "config").write_bytes(bytes(64))
        self.link(f"bus/pci/devices/{folder.rpartition('/')[2]}", folder)

    def add_card(self, address, model, driver, lanes=16, slot_lanes=16):
        bridge = f"devices/pci0000:00/0001:{address[5:]}"
        self._device(bridge, BRIDGE, slot_lanes)
        folder = self.cards[address] = f"{bridge}/{address}"
        self._device(folder, model, lanes)
        self.bind(address, driver)
        return folder

    def set(self, address, **files):
        self.write({f"{self.cards[address]}/{name}": value for name, value in files.items()})

    def bind(self, address, driver):
        """What its former driver had listed goes."""
        self.unlist(address)
        self.link(f"{self.cards[address]}/driver", f"bus/pci/drivers/{driver}")

    def unlist(self, address, kinds=("net", "infiniband", "nvme")):
        for kind in kinds:
            for folder in (self.sys / self.cards[address]).glob(f"{kind}/*"):
                (self.sys / "class" / kind / folder.name).unlink()
                shutil.rmtree(folder)

    def remove(self, address):
        self.unlist(address)
        shutil.rmtree(self.sys / self.cards[address])
        (self.sys / "bus/pci/devices" / address).unlink()

    def list_as(self, address, kind, name, files):
        folder = f"{self.cards[address]}/{kind}/{name}" if address else f"devices/virtual/{kind}/{name}"
        self.write({f"{folder}/{file}": value for file, value in files.items()})
        self.link(f"class/{kind}/{name}", folder)
        if address:
            self.link(f"{folder}/device", self.cards[address])

    def add_interface(self, address, name, **changes):
        files = dict(type=1, operstate="up", carrier=1, speed=25000, flags="0x1003", carrier_down_count=1)
        self.list_as(address, "net", name, files | changes)

    def add_hca(self, address, name, layer="InfiniBand", state="4: ACTIVE"):
        self.add_card(address, CONNECTX, "mlx5_core")
        port = {"state": state, "rate": "400 Gb/sec (4X NDR)", "link_layer": layer, "counters/link_downed": 0}
        port |= {f"gids/{n}": NO_GID for n in range(8)}
        if layer == "Ethernet":
            port |= {"gids/0": "fe80" + NO_GID[4:], "gids/3": IPV4_GID, "gid_attrs/types/3": "RoCE v2"}
            self.add_interface(address, f"{name}p0")
        self.list_as(address, "infiniband", name, {f"ports/1/{file}": value for file, value in port.items()})

    def add_drive(self, address, name):
        self.add_card(address, NVME, "nvme", 4)
        self.list_as(address, "nvme", name, {"state": "live", "transport": "pcie"})

    def add_server(self, gpus=0, hcas=2, drives=1, switches=1):
        """Its first InfiniBand card is mlx5_0 at 0000:40:00.0. mlx5_9 is RoCE, and mlx5_8 and eth1 have no cable."""
        for n in range(gpus):
            self.add_card(f"0000:{0x1A + n:02x}:00.0", GPU, "nvidia")
        for n in range(hcas):
            self.add_hca(f"0000:4{n}:00.0", f"mlx5_{n}")
        self.add_hca("0000:48:00.0", "mlx5_8", state="1: DOWN")
        self.add_hca("0000:49:00.0", "mlx5_9", "Ethernet")
        for n, changes in enumerate([{}, dict(operstate="down", carrier=0, speed=-1)]):
            self.add_card(f"0000:5{n}:00.0", ETHERNET, "ixgbe", 8)
            self.add_interface(f"0000:5{n}:00.0", f"eth{n}", **changes)
        self.add_interface(None, "veth0")
        for n in range(drives):
            self.add_drive(f"0000:6{n}:00.0", f"nvme{n}")
        for n in range(switches):
            self.add_card(f"0000:7{n}:00.0", SWITCH, "nvidia-nvswitch", 2)
        self.write({f"devices/system/edac/mc/mc{n}/{kind}_count": 0 for n in range(2) for kind in ("ce", "ue")})
        self.write({"block/md0/md/degraded": 0, "block/md0/md/array_state": "clean", "fs/ext4/md0/errors_count": 7})
        return self
