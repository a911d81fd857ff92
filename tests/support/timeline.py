"""The analysis collector on a test's own clock, with what its routes would say."""

from types import SimpleNamespace

from rigvitals.analysis.analyzer import Readings
from rigvitals.collectors import Result
from rigvitals.daemon import analysis
from rigvitals.daemon.registry import COLLECTORS
from rigvitals.daemon.view import view
from rigvitals.system.host import KillsReading
from rigvitals.system.problems import NodeHealth
from rigvitals.ui.health import health_view

START = 1_800_000_000


class Timeline:
    def __init__(self, monkeypatch):
        self.time = START - 5
        monkeypatch.setattr(analysis, "time", SimpleNamespace(time=lambda: self.time))
        self.collector = analysis.AnalysisCollector(lambda: self._readings, lambda: self._circumstances)

    def round(self, gpus=(), workloads=None, health=None, oom_kills=None, down=None):
        """Return the sentences of the events that this round has found."""
        self._readings = Readings(gpus=gpus, workloads=workloads.living if workloads else ())
        if isinstance(oom_kills, int):
            oom_kills = KillsReading(self.time, oom_kills)
        self._circumstances = analysis.Circumstances(workloads, health, oom_kills, down)
        self.time += 5
        self._latest = self.collector().reading
        return [event["text"] for event in self.collector.since(self.time - 1)["events"]]

    def now(self):
        _, health, _, down = self._circumstances
        results = dict.fromkeys(COLLECTORS, Result()) | {"gpu": Result(failures=[down] if down else [])}
        return view(self._latest, self.collector.events, results, health_view(health or NodeHealth()))

    def findings(self):
        return [finding["text"] for finding in self.now()["status"]["findings"]]

    def of_workload(self, id):
        return self.collector.history.of_workloads(only=id)["workloads"].get(id)
