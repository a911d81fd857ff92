import re

from rigvitals.daemon.registry import COLLECTORS
from rigvitals.failures import Cause, Failure
from rigvitals.metrics.catalog import daemon, training
from rigvitals.metrics.catalog.index import BY_COLLECTOR
from rigvitals.metrics.model import declared_in
from rigvitals.ui.failures import describe
from tests.support.needs import ROOT


def test_every_collector_has_its_declarations():
    assert list(BY_COLLECTOR) == list(COLLECTORS)


def test_a_metric_is_declared_once_and_no_other_code_spells_its_name():
    names = [row.name for place in (*BY_COLLECTOR.values(), daemon.Status, training) for row in declared_in(place)]
    assert len(names) == len(set(names))
    spelt = re.compile("|".join(f"['\"]{name.replace('<field>', '[A-Za-z_]+')}['\"]" for name in names))
    sources = [path for path in (ROOT / "exporter").rglob("*.py") if path.parent.name != "catalog"]
    assert [(path.name, name) for path in sources for name in spelt.findall(path.read_text())] == []


def test_every_cause_has_words():
    assert all(describe(Failure(cause, "subject", "detail")) for cause in Cause)
