"""Reading a scrape, with prometheus-client's parsers as the judge."""

import time

from prometheus_client.openmetrics.parser import text_string_to_metric_families as parse_openmetrics
from prometheus_client.parser import text_string_to_metric_families as parse_text

from rigvitals.collectors import run_once
from rigvitals.metrics.encoding import Format
from rigvitals.metrics.snapshot import Batch, Snapshot
from rigvitals.ui.failures import describe


class Scrape:
    def __init__(self, text, openmetrics=False):
        self.text = text
        self.families = list((parse_openmetrics if openmetrics else parse_text)(text))
        self.samples = [sample for family in self.families for sample in family.samples]
        self.series = {(s.name, frozenset(s.labels.items())): s.value for s in self.samples}
        assert len(self.series) == len(self.samples), "a series is repeated"
        self.names = {sample.name for sample in self.samples}

    def select(self, metric, /, **labels):
        wanted = {(name, str(value)) for name, value in labels.items()}
        return [s for s in self.samples if s.name == metric and wanted <= s.labels.items()]

    def get(self, metric, /, **labels):
        """The value of the one series that matches, or None."""
        found = self.select(metric, **labels)
        assert len(found) <= 1, found
        return found[0].value if found else None

    def by(self, label, metric, /, **labels):
        return {sample.labels[label]: sample.value for sample in self.select(metric, **labels)}


def collected(collector):
    """One round, after a trip through the strict OpenMetrics parser. What the collector said comes with it."""
    result = run_once(collector)
    scrape = Scrape(Snapshot({"": Batch(result.samples)}).body(Format.OPENMETRICS).decode(), openmetrics=True)
    scrape.reading = result.reading
    scrape.causes = [failure.cause for failure in result.failures]
    scrape.effects = {cause.effect for cause in scrape.causes}
    scrape.said = "\n".join(describe(failure, with_traceback=True) for failure in result.failures)
    return scrape


def eventually(check, timeout_s=30, every_s=0.05):
    """The first true result of `check`. The limit is generous: it ends a hang, and measures nothing."""
    deadline = time.monotonic() + timeout_s
    while not (result := check()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(every_s)
    return result


def write_tree(root, files):
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else str(content).encode())
    return root
