"""dcgm-exporter's series, with its names, units and labels, from the readings that we already have."""

import csv
from collections.abc import Iterator
from typing import NamedTuple

from rigvitals.collectors.gpu.dcgm_fields import DEFAULT_FIELDS, FIELDS, LABEL_FIELDS, LAST_XID, NVLINK_RATE
from rigvitals.errors import InputError
from rigvitals.failures import Cause, Failure
from rigvitals.gpu.reading import GpuReading, Values, key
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
    left_out: tuple[Failure, ...] = ()


def parse_counters(text: str, place: str) -> Counters:
    fields: dict[str, str] = {}
    labels: dict[str, None] = {}
    left_out = []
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
            why = f"{cells[0]} is not offered as a {kind}, and is left out"
            left_out.append(Failure(Cause.LEFT_OUT, f"{place}:{number}", why))
    return Counters(tuple(fields.items()), tuple(labels), tuple(left_out))


class Compat:
    def __init__(self, counters: Counters, host_name: str) -> None:
        self._counters = counters
        self._host_name = host_name
        self._metrics: dict[tuple[str, tuple[str, ...]], Metric] = {}
        self._nvlink: dict[str, tuple[float, float, float | None]] = {}  # time, bytes, rate

    def samples(self, gpu: GpuReading, last_xid: int | None) -> Iterator[Sample]:
        labels, values = self._labels(gpu), {**gpu.values, **self._nvlink_rate(gpu)}
        # As there, a split GPU has only its instances' series, and each repeats the whole GPU's values.
        for instance in gpu.instances or [None]:
            own = labels | ({"GPU_I_ID": str(instance.id), "GPU_I_PROFILE": instance.profile} if instance else {})
            for name, help in self._counters.fields:
                field = FIELDS[name]
                in_instance = instance and field.in_instance and (instance.values, key(field.in_instance))
                source, wanted = in_instance or (values, field.source)
                if wanted == LAST_XID and last_xid is not None:
                    words = {"err_code": str(last_xid), "err_msg": _XID_WORDS.get(last_xid, f"XID {last_xid}")}
                    yield self._sample(name, help, own | words, last_xid)
                elif wanted in source:
                    yield self._sample(name, help, own, field.convert(source[wanted]))

    def _labels(self, gpu: GpuReading) -> dict[str, str]:
        return {
            "gpu": str(gpu.index),
            "UUID": gpu.uuid,
            "pci_bus_id": gpu.info.pci_bus_id,
            "device": f"nvidia{gpu.index}",
            "modelName": gpu.info.name,
            "Hostname": self._host_name,
            "hostname": self._host_name,  # its spelling from release 4.8.3 on
        } | {PREFIX + name: getattr(gpu.info, LABEL_FIELDS[name]) for name in self._counters.labels}

    def _sample(self, name: str, help: str, labels: dict[str, str], value: float) -> Sample:
        names = tuple(labels)
        if (name, names) not in self._metrics:
            # OpenMetrics would put `_total` after a counter's name. Untyped keeps it, and `rate()` works alike.
            kind = Untyped if FIELDS[name].counter else Gauge
            self._metrics[name, names] = kind(PREFIX + name, help, names)
        return self._metrics[name, names], tuple(labels.values()), value

    def _nvlink_rate(self, gpu: GpuReading) -> Values:
        sent, received = (gpu.get(m.NVLINK_BYTES, way) for way in ("tx", "rx"))
        if sent is None or received is None:
            self._nvlink.pop(gpu.uuid, None)
            return {}
        now, total = gpu.taken_s, sent + received
        then, before, rate = self._nvlink.get(gpu.uuid, (now, total, None))
        if now > then:
            rate = int((total - before) / 1024 / 1000 / (now - then)) if total >= before else None
        self._nvlink[gpu.uuid] = (now, total, rate)
        return {} if rate is None else {NVLINK_RATE: rate}
