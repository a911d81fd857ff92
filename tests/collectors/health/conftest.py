import pytest

from rigvitals.collectors.health.collector import HealthCollector, Settings, Sources
from rigvitals.collectors.health.policy import Policy
from tests.support.hardware import Hardware
from tests.support.scrapes import collected


class Node(Hardware):
    """The health collector on made-up hardware, with a clock that moves by 5 s a round."""

    policy, gpus, bmc, collector, now = Policy(), None, None, None, 0

    def start(self):
        self.close()
        self.marked = []
        sources = Sources(lambda: self.policy, lambda: self.gpus, lambda: self.bmc, self.marked.append)
        settings = Settings(self.proc, self.sys, self.root, self.log, self.root / "state")
        self.collector = HealthCollector(settings, sources, lambda: self.now)
        return self.problems(rounds=1)

    def close(self):
        if self.collector:
            self.collector.close()

    def problems(self, rounds=2):
        """As `component device reason action`."""
        for _ in range(rounds):
            self.now += 5
            self.scrape = collected(self.collector)
        labels = [sample.labels for sample in self.scrape.select("rigvitals_node_problem")]
        return {" ".join(found[n] for n in ("component", "device", "reason", "action")) for found in labels}

    @property
    def healthy(self):
        return self.scrape.get("rigvitals_node_healthy")


@pytest.fixture
def node(tmp_path, monkeypatch):
    monkeypatch.delenv("NVIDIA_VISIBLE_DEVICES", raising=False)
    node = Node(tmp_path).add_server()
    assert (node.start(), node.healthy) == (set(), 1)
    yield node
    node.close()
