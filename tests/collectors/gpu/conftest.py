import time

import pytest

from rigvitals.collectors.gpu.collector import GpuCollector, Settings
from rigvitals.gpu.driver import Options
from rigvitals.gpu.nvidia.supervisor import Supervisor
from tests.support.scrapes import collected, eventually


class Rig:
    """The GPU collector with its real worker, on the stand-in driver, run round by round."""

    def __init__(self, options=None, **settings):
        self.collector = GpuCollector(Supervisor)
        self.collector.settings = Settings(Options(**{"interval_s": 5} | (options or {})), **settings)

    def read(self):
        return collected(self.collector)

    def until(self, check, timeout_s=60):
        return eventually(lambda: check(scrape := self.read()) and scrape, timeout_s, every_s=0.03)

    def settled(self):
        """A scrape in which every GPU has been read since this call."""
        asked_s = time.monotonic()
        return self.until(
            lambda s: (
                s.reading
                and not self.collector.is_starting
                and all(gpu.uuid and gpu.taken_s >= asked_s for gpu, *_ in s.reading)
            )
        )


@pytest.fixture
def rig(driver):
    rigs = []

    def start(*gpus, **settings):
        driver.install(*gpus)
        rigs.append(Rig(**settings))
        return rigs[-1]

    yield start
    for started in rigs:
        started.collector.close()
