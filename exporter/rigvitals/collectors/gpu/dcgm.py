"""dcgm-exporter's series, with its names, units and labels, from the readings that we already have."""

import csv
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from rigvitals.collectors.gpu.dcgm_fields import DEFAULT_FIELDS, FIELDS, LABEL_FIELDS, LAST_XID, NVLINK_RATE
from rigvitals.errors import InputError
from rigvitals.failures import Cause, Failure
from rigvitals.gpu.reading import GpuReading, Values, key
from rigvitals.metrics.catalog import gpu as m
from rigvitals.metrics.model import Gauge, Metric, Sample, Untyped
from rigvitals.system.name_sources import ContainerName

PREFIX = "DCGM_FI_"
_OLD_PREFIX = "dcgm_"  # of release 1.x
_A_LINE = "one line of 'DCGM_FI_..., gauge or counter or label, help text', or a comment that begins with #"

# Gives the container that holds each MIG instance, by its id, or the whole GPU, under None.
Pods = Callable[[GpuReading], Mapping[int | None, ContainerName]]


class Series(NamedTuple):
    name: str  # as the counters file spells it
    field: str
    help: str


_DEFAULTS = tuple(Series(PREFIX + name, name, field.help) for name, field in DEFAULT_FIELDS.items())


class Counters(NamedTuple):
    """What a counters file asks for."""

    series: tuple[Series, ...] = _DEFAULTS
    labels: tuple[str, ...] = ("DRIVER_VERSION",)
    left_out: tuple[Failure, ...] = ()


def parse_counters(text: str, place: str) -> Counters:
    series: dict[str, Series] = {}
    labels: dict[str, None] = {}
    left_out = []
    for number, line in enumerate(text.splitlines(), 1):
        if line.lstrip(' \t"').startswith(("#", "sep=")) or not line.strip(" \t,;"):
            continue
        delimiter = next((c for c in line if c in ",;"), "\t")
        start = line[:4096].replace("\0", " ")  # before Python 3.11, csv raises on a NUL
        cells = [cell.strip() for cell in next(csv.reader([start], delimiter=delimiter, skipinitialspace=True))]
        kind = cells[1].lower() if len(cells) > 1 else ""
        if not cells[0].startswith(("DCGM_", _OLD_PREFIX)) or kind not in ("gauge", "counter", "label"):
            raise InputError(f"{place}:{number}: expected {_A_LINE}, but found {line[:40]!r}")
        name = _field_of(cells[0])
        if kind == "label" and name in LABEL_FIELDS and cells[0].startswith(PREFIX):
            labels[name] = None
        elif kind != "label" and name in FIELDS:
            series[cells[0]] = Series(cells[0], name, ", ".join(filter(None, cells[2:])) or FIELDS[name].help)
        else:
            why = f"{cells[0]} is not offered as a {kind}, and is left out"
            left_out.append(Failure(Cause.LEFT_OUT, f"{place}:{number}", why))
    if not (series or left_out):
        left_out.append(Failure(Cause.LEFT_OUT, place, "it names no gauge or counter, so no DCGM series is served"))
    return Counters(tuple(series.values()), tuple(labels), tuple(left_out))


def _field_of(name: str) -> str:
    if not (name.startswith(_OLD_PREFIX) and name.isascii()):  # `upper` turns some other letters into ASCII
        return name.removeprefix(PREFIX)
    from rigvitals.collectors.gpu.dcgm_old_names import field_of

    return field_of(name)


def _xid_labels(code: int) -> dict[str, str]:
    from rigvitals.gpu.xid_texts import xid_text

    return {"err_code": str(code), "err_msg": xid_text(code)}


class Compat:
    def __init__(self, counters: Counters, host_name: str, pods: Pods | None = None) -> None:
        self._pods = pods
        self._counters = counters
        self._host_name = host_name
        self._metrics: dict[tuple[str, tuple[str, ...]], Metric] = {}
        self._nvlink: dict[str, tuple[float, float, float | None]] = {}  # time, bytes, rate

    def samples(self, gpu: GpuReading, last_xid: int | None) -> Iterator[Sample]:
        labels, values = self._labels(gpu), {**gpu.values, **self._nvlink_rate(gpu)}
        pods = self._pods(gpu) if self._pods else {}
        # As there, a split GPU has only its instances' series, and each repeats the whole GPU's values.
        for instance in gpu.instances or [None]:
            own = labels | ({"GPU_I_ID": str(instance.id), "GPU_I_PROFILE": instance.profile} if instance else {})
            own |= holder._asdict() if (holder := pods.get(instance.id if instance else None)) else {}
            names, texts = tuple(own), tuple(own.values())
            for series in self._counters.series:
                field = FIELDS[series.field]
                in_instance = instance and field.in_instance and (instance.values, key(field.in_instance))
                source, wanted = in_instance or (values, field.source)
                if wanted == LAST_XID and last_xid is not None:
                    xid = _xid_labels(last_xid)
                    yield self._metric(series, (*names, *xid)), (*texts, *xid.values()), last_xid
                elif (value := source.get(wanted, source.get(field.otherwise))) is not None:
                    yield self._metric(series, names), texts, field.convert(value)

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

    def _metric(self, series: Series, labels: tuple[str, ...]) -> Metric:
        if not (metric := self._metrics.get((series.name, labels))):
            # OpenMetrics would put `_total` after a counter's name. Untyped keeps it, and `rate()` works alike.
            kind = Untyped if FIELDS[series.field].counter else Gauge
            metric = self._metrics[series.name, labels] = kind(series.name, series.help, labels)
        return metric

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
