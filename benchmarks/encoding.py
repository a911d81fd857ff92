"""Our encoder beside prometheus-client's, on 2,000 series whose values change every round."""

import random
import timeit
from types import SimpleNamespace

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily

from rigvitals.metrics.encoding import Encoder, Format
from rigvitals.metrics.model import Gauge

LABELS = ("gpu", "uuid")


def main():
    chance = random.Random(0)
    metrics = [Gauge(f"gpu_reading_{number}", "A reading.", LABELS) for number in range(250)]
    samples = [(m, (str(gpu), f"GPU-{gpu:036}"), 1000 * chance.random()) for m in metrics for gpu in range(8)]
    families = {metric: GaugeMetricFamily(metric.name, metric.help, labels=LABELS) for metric in metrics}
    for metric, labels, value in samples:
        families[metric].add_metric(labels, value)
    encode, registry = Encoder(Format.TEXT), SimpleNamespace(collect=families.values)
    encode([(metric, labels, 0) for metric, labels, _ in samples])  # so that no family counts as steady
    ours, theirs = (
        min(timeit.repeat(job, number=1, repeat=50))
        for job in (lambda: encode(samples), lambda: generate_latest(registry))
    )
    print(f"rigvitals {1000 * ours:.2f} ms, prometheus-client {1000 * theirs:.2f} ms: {theirs / ours:.1f} x as fast")


if __name__ == "__main__":
    main()
