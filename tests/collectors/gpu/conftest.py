import pytest

from rigvitals.collectors.gpu.collector import GpuCollector, Settings
from rigvitals.gpu.inventory import Roster
from tests.support.scrapes import collected, eventually


class Rig:
    """The GPU collector with its real worker, on the stand-in driver, run round by round."""

    def __init__(self, **settings):
        self.collector = GpuCollector(Settings(**{"interval_s": 5} | settings), Roster())

    def read(self):
        return collected(self.collector)

    def until(self, check):
        return eventually(lambda: check(scrape := self.read()) and scrape, every_s=0.03)

    def settled(self):
        """A scrape in which every GPU has been read since this call."""
        asked = self.collector._clock()
        cards = self.collector._roster
        return self.until(lambda s: cards.cards and all(c.uuid and c.report.started >= asked for c in cards.cards))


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
