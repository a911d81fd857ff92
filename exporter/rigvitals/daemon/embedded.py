"""rigvitals' collectors inside a program that has a prometheus-client registry of its own."""

import asyncio
import atexit
import threading
from collections.abc import Iterable, Iterator
from typing import cast

from prometheus_client import Metric as Family
from prometheus_client.registry import Collector

from rigvitals.daemon import values
from rigvitals.daemon.config import load_config
from rigvitals.daemon.registry import COLLECTORS, Registry
from rigvitals.daemon.scheduler import Scheduler
from rigvitals.metrics.encoding import as_utf8, by_family
from rigvitals.metrics.model import Sample


class PrometheusCollector(Collector):
    """`REGISTRY.register(rigvitals.PrometheusCollector())` adds the host's and the GPUs' metrics.

    Readings are taken in the background, as in the daemon, from now until `close()`. `collectors` names
    the ones to run; by default all that the daemon runs but `process`, whose names the default registry
    has already. Other keywords are the daemon's settings, as in `interval="10s"`.
    """

    def __init__(self, collectors: Iterable[str] | None = None, **settings: object) -> None:
        flags: dict[str, object] = {name: str(value) for name, value in settings.items() if value is not None}
        if collectors is None:
            flags["disable"] = f"process,{flags.get('disable', '')}"
        else:
            names = values.some_of(*COLLECTORS)(collectors if isinstance(collectors, str) else list(collectors))
            flags |= {"enable": list(names), "disable": list(COLLECTORS.keys() - names)}
        config = load_config(None, {}, flags)

        async def start() -> Scheduler:
            scheduler = Registry().apply(config)
            await scheduler.ready.wait()
            return scheduler

        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="rigvitals", daemon=True)
        self._thread.start()
        self._scheduler = asyncio.run_coroutine_threadsafe(start(), self._loop).result()
        atexit.register(self.close)

    def collect(self) -> Iterator[Family]:
        """Nothing after `close()`, or in a forked child, which has none of the threads."""

        async def take() -> list[Sample]:
            return list(self._scheduler.snapshot())

        if self._thread.is_alive():
            samples = asyncio.run_coroutine_threadsafe(take(), self._loop).result(timeout=10)
            for positions in by_family(samples).values():
                yield _family([samples[position] for position in positions])

    def close(self) -> None:
        """Stops the readings and lets go of the driver."""
        atexit.unregister(self.close)
        if self._thread.is_alive():
            asyncio.run_coroutine_threadsafe(self._scheduler.close(within_s=2), self._loop).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()


def _family(samples: list[Sample]) -> Family:
    first = samples[0][0]
    name = first.family.removesuffix("_total") if first.kind == "counter" else first.family
    family = Family(name, first.help, cast(str, first.kind))
    for metric, labels, value in samples:
        family.add_sample(metric.name, dict(zip(metric.labels, map(as_utf8, labels), strict=True)), float(value))
    return family
