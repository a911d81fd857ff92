"""Readings that a test writes itself, passed through the real client."""

from functools import partial

from rigvitals.collectors.gpu.collector import GpuCollector, Settings
from rigvitals.gpu.demo import SimulatedRig
from rigvitals.gpu.driver import Options, Poll
from rigvitals.gpu.reading import GpuReading, key
from rigvitals.metrics.catalog import gpu as m


class ScriptedDriver:
    """Gives the readings that have been put into `readings` since the last poll."""

    def __init__(self, count=1):
        self.count, self.readings, self.more = count, [], {}

    def poll(self, *_):
        readings, self.readings = self.readings, []
        return Poll(self.count, readings, **self.more)


def gpu_reading(taken_s, index=0, joules=None, watts=None, busy=None, more=None, **fields):
    values = {key(m.ENERGY): joules, key(m.POWER): watts, key(m.UTILIZATION): busy} | (more or {})
    return GpuReading(index, f"GPU-{index}", taken_s, {k: v for k, v in values.items() if v is not None}, **fields)


def gpu_collector(make_driver, clock):
    collector = GpuCollector(make_driver, clock)
    collector.settings = Settings(Options(interval_s=5))
    return collector


def simulated_gpus(clock):
    return gpu_collector(partial(SimulatedRig, clock), clock)
