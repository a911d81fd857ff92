"""Builds the stand-in for libnvidia-ml.so.1, and writes the scenarios that drive it."""

import importlib.metadata
import os
import subprocess
import time
from pathlib import Path

from tests.support.needs import missing, program

MIB = 2**20
ALL_LINKS = 0xFFFFFFFF


def build(folder):
    try:
        header = next(f for f in importlib.metadata.files("nvidia-nvml-dev") if f.name == "nvml.h").locate()
    except importlib.metadata.PackageNotFoundError:
        missing("needs NVIDIA's header: pip install nvidia-nvml-dev")
    source = Path(__file__).with_name("nvml.c")
    flags = ["-shared", "-fPIC", "-O1", "-pthread", "-Wall", "-Werror", f"-I{Path(header).parent}"]
    subprocess.run([program("cc"), *flags, source, "-o", folder / "libnvidia-ml.so.1"], check=True)
    return folder


def now_us():
    return time.time_ns() // 1000


def uuid(index):
    return f"GPU-{index:08x}-1111-2222-3333-444444444444"


def hopper(index=0, **changes):
    """A healthy H100 under a steady 300 W load. A change to None takes a reading away."""
    # fmt: off
    card = {
        "name": "NVIDIA H100 80GB HBM3", "uuid": uuid(index), "serial": f"165000000000{index}", "vbios": "96.00.99",
        "bus_id": f"00000000:{0x1A + index:02X}:00.0", "minor": index, "capability.0": 9, "capability.1": 0,
        "utilization": 80, "memory_busy": 30, "encoder": 0, "decoder": 5, "pstate": 0, "reasons": 0,
        "memory_total": 81559 * MIB, "memory_reserved": 480 * MIB, "memory_used": 20000 * MIB,
        "memory_free": 61079 * MIB, "bar1_total": 131072 * MIB, "bar1_used": MIB,
        "temperature": 55, "memory_temperature": 61, "margin": 32,
        "field.193": -8, "field.194": -2, "field.195": 0, "field.196": 0,
        "power_mw": 300_000, "power_limit_mw": 700_000, "energy_mj": 5_000_000_000, "epoch_us": now_us(),
        "clock.0": 1965, "clock.1": 1980, "clock.2": 2619, "clock.3": 1545, "clock_max.1": 1980, "clock_max.2": 2619,
        "field.74": 0, "field.76": 0, "field.269": 0, "field.270": 0, "field.271": 0, "recovery_action": 0,
        "ecc.0.0": 0, "ecc.0.1": 0, "ecc.1.0": 0, "ecc.1.1": 0, **{f"remapped.{i}": 0 for i in range(4)},
        "pcie_generation": 5, "pcie_generation_max": 5, "pcie_width": 16, "pcie_width_max": 16, "replays": 3,
        "pcie_kb.0": 500, "pcie_kb.1": 2000, "fabric_state": 3, "fabric_status": 0, "licensed": 0,
        "field.91": 18, f"field.138.{ALL_LINKS}": 4000, f"field.139.{ALL_LINKS}": 6000,
        **{f"nvlink.{link}": 1 for link in range(18)},
        **{f"field.{field}.{link}": 0 for link in range(18) for field in (161, 162, 163)},
        "gpm": 1, "gpm.1": 80, "gpm.2": 70, "gpm.3": 35, "gpm.5": 45, "gpm.10": 25, "gpm.11": 1, "gpm.12": 12,
        "gpm.13": 13, "gpm.20": 100, "gpm.21": 900, "mig": 0, "events": 0xC0FF, "buffers": 1,
    }
    # fmt: on
    return card | changes


def mig_device(slot, instance, profile, total_mib, used_mib, compute_instance=0):
    values = {
        "name": f"NVIDIA H100 80GB HBM3 MIG {profile}",
        "uuid": f"MIG-{instance:08x}-{compute_instance:04x}-2222-3333-444444444444",
        "gpu_instance": instance,
        "compute_instance": compute_instance,
        "memory_total": total_mib * MIB,
        "memory_used": used_mib * MIB,
        "memory_free": (total_mib - used_mib) * MIB,
    }
    return {f"mig{slot}.{key}": value for key, value in values.items()}


class Driver:
    """One scenario. Every change takes effect at once, in a running daemon too."""

    def __init__(self, library_folder, folder):
        self.path = folder / "scenario"
        self.trace = folder / "trace"
        self.environment = {"LD_LIBRARY_PATH": str(library_folder), "RIGVITALS_SCENARIO": str(self.path)}
        self.system = {"driver": "580.105.08"}
        self.gpus = []
        self._xids = 0
        self.install()

    def install(self, *gpus):
        self.gpus = [dict(gpu) for gpu in gpus]
        return self.set({})

    def set(self, changes, gpu=None):
        (self.system if gpu is None else self.gpus[gpu]).update(changes)
        values = {"count": len(self.gpus)} | self.system
        values |= {f"{i}.{key}": value for i, card in enumerate(self.gpus) for key, value in card.items()}
        text = "".join(f"{key}={value}\n" for key, value in values.items() if value is not None)
        draft = self.path.with_suffix(".new")
        draft.write_bytes(text.encode(errors="surrogateescape"))
        os.utime(draft, ns=(time.time_ns(),) * 2)  # finer than the filesystem's own clock
        draft.replace(self.path)
        return self

    def xid(self, gpu, *codes):
        self.set({f"xid.{self._xids + i}": f"{gpu} {code}" for i, code in enumerate(codes)})
        self._xids += len(codes)

    def event(self, gpu, kind):
        """One that carries no code."""
        self.xid(gpu, f"0 {kind}")

    def make_awkward(self, init_ms=100):
        """One lock for all, calls of 1 to 12 ms, and a slow start."""
        return self.lock().set({"call_us": "1000 12000", "init_ms": init_ms})

    def lock(self):
        return self.set({"lock": self.path.with_name("lock")})

    def glitch(self, gpu, key, value):
        """The next reading of `key` has this value. For `energy_mj`, a negative one is added to the one before."""
        self.system["glitches"] = self.system.get("glitches", 0) + 1
        others = {name: None for name in self.gpus[gpu] if name.startswith("glitch.")}
        self.set(others | {f"glitch.{key}": f"{self.system['glitches']} {value}"}, gpu)

    def reset(self, gpu):
        self.set({"energy_mj": 0, "epoch_us": now_us()}, gpu)

    def start_trace(self):
        return self.set({"trace": self.trace})

    def calls(self, function=None):
        """(pid, seconds, device, function) of each call since `start_trace`."""
        rows = [line.split() for line in self.trace.read_text().splitlines()] if self.trace.exists() else []
        return [(int(p), int(t) / 1e6, d, f) for p, t, d, f in rows if function in (None, f)]
