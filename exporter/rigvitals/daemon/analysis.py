"""The `analysis` collector: it feeds the other collectors' readings to the analysis, and keeps what the API shows."""

import time
from collections.abc import Callable, Iterator

from rigvitals.analysis.analyzer import Analyzer, Findings, Readings
from rigvitals.analysis.history import History
from rigvitals.collectors import Result
from rigvitals.metrics.catalog import analysis as m
from rigvitals.metrics.catalog.gpu import GpuId
from rigvitals.metrics.model import Sample

_NO_GPU = GpuId("", "")


class AnalysisCollector:
    def __init__(self, readings: Callable[[], Readings]) -> None:
        self._readings = readings
        self._analyzer = Analyzer()
        self.history = History()

    def __call__(self) -> Result:
        """Its reading is the Unix time and the findings."""
        findings, unix_time = self._analyzer.update(self._readings()), round(time.time(), 3)
        self.history.add(unix_time, findings)
        return Result(list(as_samples(findings)), reading=(unix_time, findings))


def as_samples(findings: Findings) -> Iterator[Sample]:
    gpus = [(status.reading.id, judged) for status, judged in findings.gpus]
    for id, judged in [(_NO_GPU, findings.host), *gpus]:
        for signal, count in judged.anomalies.items():
            yield m.ANOMALIES, (labels := (signal, *id)), count
            if signal in judged.zscores:
                yield m.ZSCORE, labels, judged.zscores[signal]
    for metric, value in ((m.BASELINE, findings.baseline_bytes), (m.HOST_EXHAUSTION, findings.host.exhaustion_s)):
        if value is not None:
            yield metric, (), value
    for id, judged in gpus:
        if judged.exhaustion_s is not None:
            yield m.GPU_EXHAUSTION, id, judged.exhaustion_s
        if judged.bottleneck:
            yield m.GPU_BOTTLENECK, (*id, judged.bottleneck), 1
    for workload in findings.workloads:
        for container, seconds in workload.exhaustion_s.items():
            yield m.WORKLOAD_EXHAUSTION, (*workload.reading.id, container), seconds
        yield m.WORKLOAD_BOTTLENECK, (*workload.reading.id, workload.bottleneck), 1
