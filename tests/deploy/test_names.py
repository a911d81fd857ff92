"""Every metric and label that a rule or a dashboard names is one that the daemon declares, or a rule records."""

import re

import pytest

from rigvitals.daemon import registry
from rigvitals.metrics.catalog import training
from rigvitals.metrics.catalog.daemon import Status
from rigvitals.metrics.catalog.index import BY_COLLECTOR
from rigvitals.metrics.model import declared_in
from tests.autoscale.support import every_rule
from tests.deploy.chart import RULES
from tests.deploy.dashboards import DASHBOARDS, panels, variables

TARGET_LABELS = {"cluster", "job", "instance", "node"}
DECLARED = [row for name in registry.COLLECTORS for row in declared_in(BY_COLLECTOR[name])]
DECLARED += declared_in(Status) + declared_in(training)
LABELS = {row.name.replace("<field>", r"\w+"): set(row.labels) for row in DECLARED}
LABELS |= {r["record"]: set(re.findall(r"\w+", r["expr"].partition(")")[0])) for r in RULES if "record" in r}
LABELS |= {rule["record"]: {"policy", "signal", "reason"} for rule in every_rule() if "record" in rule}
LABELS |= {  # from outside the daemon
    "up": set(),
    "kube_deployment_spec_replicas": {"namespace", "deployment"},
    "ALERTS": {"alertname", "alertstate"},
    "kube_node_info": set(),
    "kube_pod_owner": {"namespace", "pod", "owner_kind", "owner_is_controller"},
}
QUERIES = {"rules": [rule["expr"] for rule in RULES + every_rule()]} | {
    name: [target["expr"] for panel in panels(dashboard) for target in panel["targets"]]
    + [re.sub(r", \w+\)$", ")", variable["query"]) for variable in variables(dashboard)]
    for name, dashboard in DASHBOARDS.items()
}
_NO_METRIC = r'"(\\.|[^"\\])*"|\[.*?\]|\$\w+|\b(by|on|ignoring|without|group_left|group_right) ?\(.*?\)'
_PATTERNS = [(re.compile(pattern), labels) for pattern, labels in LABELS.items()]  # too many for re's own cache
_WORDS = {"Inf", "and", "or", "unless", "bool", "offset", "sum", "min", "max", "avg", "count", "group"}


def unknown(query):
    bare = re.sub(_NO_METRIC, "", query)
    for name, matchers in re.findall(r"(?<![\w.])([A-Za-z_][\w:]*)(?![\w:]| *\()(\{.*?\})?", bare):
        known = [labels for pattern, labels in _PATTERNS if pattern.fullmatch(name)]
        if known:
            yield from sorted(set(re.findall(r"\w+", matchers)) - known[0] - TARGET_LABELS)
        elif name not in _WORDS:
            yield name


def test_the_check_finds_a_wrong_name_and_a_wrong_label():
    assert list(unknown('sum by (a) (rate(gpu_watts[5m])) / gpu_up{gpus="0", node="n"}')) == ["gpu_watts", "gpus"]


@pytest.mark.parametrize("source", QUERIES)
def test_queries_name_only_what_exists(source):
    assert {query: names for query in QUERIES[source] if (names := list(unknown(query)))} == {}
