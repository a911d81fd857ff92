"""dcgm-exporter's series, with its names, units and labels, from the readings that we already have."""

import csv
from collections.abc import Iterator
from typing import NamedTuple

from rigvitals.collectors.gpu.dcgm_fields import DEFAULT_FIELDS, FIELDS, LABEL_FIELDS, LAST_XID, NVLINK_RATE
from rigvitals.errors import InputError
from rigvitals.gpu.card import Card
from rigvitals.gpu.nvidia.protocol import Readings, key
from rigvitals.metrics.catalog import gpu as m
from rigvitals.metrics.model import Gauge, Metric, Sample, Untyped

PREFIX = "DCGM_FI_"
_DEFAULTS = tuple((name, field.help) for name, field in DEFAULT_FIELDS.items())
_XID_WORDS = {
    13: "graphics engine exception",
    31: "GPU memory page fault",
    43: "GPU stopped processing",
    48: "double-bit ECC error",
    63: "row remapping recorded",
    64: "row remapping failed",
    74: "NVLink error",
    79: "GPU has fallen off the bus",
    94: "contained memory error",
    95: "uncontained memory error",
    119: "firmware timeout",
    120: "firmware error",
}


class Counters(NamedTuple):
    """What a counters file asks for."""

    fields: tuple[tuple[str, str], ...] = _DEFAULTS
    labels: tuple[str, ...] = ("DRIVER_VERSION",)
    warnings: tuple[str, ...] = ()


def parse_counters(text: str, place: str) -> Counters:
    fields: dict[str, str] = {}
    labels: dict[str, None] = {}
    warnings = []
    for number, line in enumerate(text.splitlines(), 1):
        if line.lstrip(' \t"').startswith("#") or not line.strip(" \t,;"):
            continue
        delimiter = next((c for c in line if c in ",;"), "\t")
        start = line[:4096].replace("\0", " ")  # before Python 3.11, csv raises on a NUL
        cells = [cell.strip() for cell in next(csv.reader([start], delimiter=delimiter, skipinitialspace=True))]
        kind = cells[1].lower() if len(cells) > 1 else ""
        if not cells[0].startswith("DCGM_") or kind not in ("gauge", "counter", "label"):
            raise InputError(f"{place}:{number}: expected 'DCGM_FI_..., gauge or counter or label, help text'")
        name = cells[0].removeprefix(PREFIX)
        if kind == "label" and name in LABEL_FIELDS:
            labels[name] = None
        elif kind != "label" and name in FIELDS:
            fields[name] = ", ".join(filter(None, cells[2:])) or FIELDS[name].help
        else:
            warnings.append(f"{place}:{number}: {cells[0]} is not offered as a {kind}, and is left out")
    return Counters(tuple(fields.items()), tuple(labels), tuple(warnings))


class Compat:
    def __init__(self, counters: Counters, host_name: str) -> None:
        self._counters = counters
        self._host_name = host_name
        self._metrics: dict[tuple[str, tuple[str, ...]], Metric] = {}
        self._nvlink: dict[str, tuple[float, float, float | None]] = {}  # time, bytes, rate

    def samples(self, card: Card) -> Iterator[Sample]:
        labels = self._labels(card)
        readings = card.readings | self._nvlink_rate(card)
        instances = list(dict.fromkeys(k[1:3] for k in readings if k[0] == m.MIG_INFO.name))
        # As there, a split GPU has only its instances' series, and each repeats the whole GPU's values.
        for instance in instances or [()]:
            own = labels | dict(zip(("GPU_I_ID", "GPU_I_PROFILE"), instance, strict=False))
            for name, help in self._counters.fields:
                field = FIELDS[name]
                source = key(field.in_instance, *instance) if instance and field.in_instance else field.source
                if source == LAST_XID and (code := card.last_xid) is not None:
                    words = {"err_code": str(code), "err_msg": _XID_WORDS.get(code, f"XID {code}")}
                    yield self._sample(name, help, own | words, code)
                elif source in readings:
                    yield self._sample(name, help, own, field.convert(readings[source]))

    def _labels(self, card: Card) -> dict[str, str]:
        return {
            "gpu": str(card.index),
            "UUID": card.uuid,
            "pci_bus_id": card.info.get("pci_bus_id", ""),
            "device": f"nvidia{card.index}",
            "modelName": card.info.get("name", ""),
            "Hostname": self._host_name,
            "hostname": self._host_name,  # its spelling from release 4.8.3 on
        } | {PREFIX + name: card.info.get(LABEL_FIELDS[name], "") for name in self._counters.labels}

    def _sample(self, name: str, help: str, labels: dict[str, str], value: float) -> Sample:
        names = tuple(labels)
        if (name, names) not in self._metrics:
            # OpenMetrics would put `_total` after a counter's name. Untyped keeps it, and `rate()` works alike.
            kind = Untyped if FIELDS[name].counter else Gauge
            self._metrics[name, names] = kind(PREFIX + name, help, names)
        return self._metrics[name, names], tuple(labels.values()), value

    def _nvlink_rate(self, card: Card) -> Readings:
        sent, received = (card.readings.get(key(m.NVLINK_BYTES, way)) for way in ("tx", "rx"))
        if sent is None or received is None or card.report is None:
            self._nvlink.pop(card.uuid, None)
            return {}
        now, total = card.report.started, sent + received
        then, before, rate = self._nvlink.get(card.uuid, (now, total, None))
        if now > then:
            rate = int((total - before) / 1024 / 1000 / (now - then)) if total >= before else None
        self._nvlink[card.uuid] = (now, total, rate)
        return {} if rate is None else {NVLINK_RATE: rate}
