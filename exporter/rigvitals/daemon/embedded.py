"""rigvitals' collectors inside a program that has a prometheus-client registry of its own."""

import atexit
from collections.abc import Iterable, Iterator
from typing import cast

from prometheus_client import Metric as Family
from prometheus_client.registry import Collector

from rigvitals.daemon.background import Background
from rigvitals.daemon.config import load_config
from rigvitals.daemon.registry import COLLECTORS
from rigvitals.inputs import values
from rigvitals.metrics.encoding import as_utf8, by_family
from rigvitals.metrics.model import Sample


class PrometheusCollector(Collector):
    """`REGISTRY.register(rigvitals.PrometheusCollector())` adds the host's and the GPUs' metrics.

    Readings are taken in the background, as in the daemon, from now until `close()`. `collectors` names
    the ones to run; by default all that the daemon runs but `process`, whose names the default registry
    has already. Other keywords are the daemon's settings, as in `interval="10s"`.
    """

    def __init__(self, collectors: Iterable[str] | None = None, **settings: object) -> None:
        flags: dict[str, object] = {name: _as_flag(value) for name, value in settings.items() if value is not None}
        if collectors is None:
            if "process" not in values.some_of(*COLLECTORS)(flags.get("enable", "")):
                flags["disable"] = f"process,{flags.get('disable', '')}"
        else:
            names = values.some_of(*COLLECTORS)(_as_flag(collectors))
            flags |= {"enable": list(names), "disable": list(COLLECTORS.keys() - names)}
        self._background = Background(load_config(None, {}, flags))
        atexit.register(self.close)

    def collect(self) -> Iterator[Family]:
        """Nothing after `close()`, or in a forked child."""
        if self._background.running:
            samples = self._background.call(lambda: list(self._background.scheduler.snapshot()))
            for positions in by_family(samples).values():
                yield _family([samples[position] for position in positions])

    def close(self) -> None:
        """Stops the readings and lets go of the driver."""
        atexit.unregister(self.close)
        self._background.close()


def _as_flag(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, Iterable) and not isinstance(value, str) else str(value)


def _family(samples: list[Sample]) -> Family:
    first = samples[0][0]
    name = first.family.removesuffix("_total") if first.kind == "counter" else first.family
    family = Family(name, first.help, cast(str, first.kind))
    for metric, labels, value in samples:
        family.add_sample(metric.name, dict(zip(metric.labels, map(as_utf8, labels), strict=True)), float(value))
    return family
