"""The settings `expect` and `ignore`."""

import re
from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

from rigvitals.gpu.reading import GpuReading
from rigvitals.inputs import documents, values
from rigvitals.system.pci import ADDRESS, kernel_address
from rigvitals.system.problems import Problem


class Expected(NamedTuple):
    """Each of these takes the place of the best that the machine has shown."""

    gpus: int | None = None
    infiniband_ports: int | None = None
    ports: Mapping[str, float] = {}  # Gb/s, by name
    pcie_widths: Mapping[str, float] = {}  # lanes, by address


class Policy(NamedTuple):
    expected: Expected = Expected()
    ignored: frozenset[str] = frozenset()

    def ignores(self, problem: Problem, *other_names: str) -> bool:
        devices = (problem.device, problem.device.partition("/")[0], *other_names)
        names = (problem.reason, *devices, *(f"{problem.reason}@{device}" for device in devices))
        return any(name == pattern or fnmatchcase(name, pattern) for pattern in self.ignored for name in names)

    def ignores_gpu(self, gpu: GpuReading, reason: str, action: str) -> bool:
        return self.ignores(Problem("gpu", str(gpu.index), reason, action), *names_of(gpu))


def names_of(gpu: GpuReading) -> list[str]:
    address = kernel_address(gpu.info.pci_bus_id) if gpu.info.pci_bus_id else ""
    return list(filter(None, (str(gpu.index), gpu.uuid, address)))


def read_ignored(value: object) -> frozenset[str]:
    """A sensor's name may have spaces, so only commas part the names."""
    words = map(values.text, value) if isinstance(value, list) else values.text(value).split(",")
    return frozenset(filter(None, map(str.strip, words)))


def read_expected(value: object) -> Expected:
    if not isinstance(value, documents.Mapping):
        raise ValueError(f"expected keys under it, such as {', '.join(Expected._fields)}")
    readers = {"gpus": values.count, "infiniband_ports": values.count}
    tables = {
        "ports": _table(_port, _gigabits, "mlx5_0/1: 400"),
        "pcie_widths": _table(_address, _lanes, '"0000:3b:00.0": 16'),
    }
    return Expected(**documents.read_mapping(value, {**readers, **tables}))


def _table(
    read_key: Callable[[object], str], read: Callable[[object], float], example: str
) -> Callable[[object], dict[str, float]]:
    def read_table(value: object) -> dict[str, float]:
        if not isinstance(value, documents.Mapping):
            raise ValueError(f"expected lines under it, such as {example}")
        return {
            documents.read_value(place, read_key, key): documents.read_value(place, read, value[key] or "")
            for key, place in value.places.items()
        }

    return read_table


def _port(value: object) -> str:
    if not re.fullmatch(r"[^\s/]+(/[0-9]+)?", name := values.text(value)):
        raise ValueError(f"{values.shown(name)} is not a port; write one such as eth0 or mlx5_0/1")
    return name


def _address(value: object) -> str:
    if not ADDRESS.fullmatch(address := values.text(value).lower()):
        raise ValueError(f"{values.shown(value)} is not a PCI address; write one such as 0000:3b:00.0")
    return address


def _gigabits(value: object) -> float:
    found = re.fullmatch(r"(?i)([0-9]{1,4}(?:\.[0-9]{1,3})?) ?(g|gb/s|gb/sec|gbps|gbit/s)?", values.text(value).strip())
    if not found or float(found[1]) > 3200:
        raise ValueError(f"{values.shown(value)} is not a speed in Gb/s; write one such as 400, or 0 for any speed")
    return float(found[1])


def _lanes(value: object) -> float:
    return int(values.one_of("1", "2", "4", "8", "16", "32")(values.text(value).lower().removeprefix("x")))
