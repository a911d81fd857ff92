"""The files that `rigvitals autoscale render` writes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import yaml

from rigvitals.autoscale.alerts import alerting_rules
from rigvitals.autoscale.policy import Policy
from rigvitals.autoscale.promql import PREFIX, duration, recorded
from rigvitals.autoscale.rules import recording_rules

EXTERNAL_METRIC = "rigvitals_autoscale_requested_replicas"
PROMETHEUS_URL = "http://prometheus-operated.monitoring.svc:9090"
_LONGEST_IN_KEDA = 63 - len("keda-hpa-")  # the name that it gives to its HPA must fit in a label

Document = dict[str, Any]


def rule_file(policy: Policy) -> Document:
    rules = recording_rules(policy) + alerting_rules(policy)
    name = f"rigvitals-autoscale-{policy.name}"
    return {"groups": [{"name": name, "interval": duration(policy.interval_s), "rules": rules}]}


def prometheus_rule(policy: Policy) -> Document:
    return _object(policy, "monitoring.coreos.com/v1", "PrometheusRule", rule_file(policy))


def hpa(policy: Policy) -> Document:
    metric = {"name": EXTERNAL_METRIC, "selector": {"matchLabels": {"policy": policy.name}}}
    # The metric is the count itself. Under `Value`, the HPA would multiply it by the count that it has.
    external = {"metric": metric, "target": {"type": "AverageValue", "averageValue": "1"}}
    spec = {
        "scaleTargetRef": _target(policy),
        "minReplicas": policy.min_replicas,
        "maxReplicas": policy.max_replicas,
        "metrics": [{"type": "External", "external": external}],
        "behavior": _behavior(policy),
    }
    return _object(policy, "autoscaling/v2", "HorizontalPodAutoscaler", spec)


def adapter_values() -> Document:
    """One rule serves every policy."""
    rule = {
        "seriesQuery": f'{PREFIX}requested_replicas{{policy!=""}}',
        "resources": {"namespaced": False},
        "name": {"matches": ".*", "as": EXTERNAL_METRIC},
        "metricsQuery": "max by (policy) (<<.Series>>{<<.LabelMatchers>>})",
    }
    return {"rules": {"external": [rule]}}


def scaled_object(policy: Policy, prometheus_url: str) -> Document:
    def trigger(series: str) -> Document:
        query = {
            "serverAddress": prometheus_url,
            "query": f"max({recorded(policy, series)})",
            "threshold": "1",
            "ignoreNullValues": "false",  # or KEDA reads no data as 0, and scales in
        }
        return {"type": "prometheus", "metricType": "AverageValue", "metadata": query}

    own_name = {"name": policy.name} if len(policy.name) > _LONGEST_IN_KEDA else {}
    spec: Document = {
        "scaleTargetRef": _target(policy),
        "minReplicaCount": policy.min_replicas,
        "maxReplicaCount": policy.max_replicas,
        "advanced": {"horizontalPodAutoscalerConfig": own_name | {"behavior": _behavior(policy)}},
        "triggers": [trigger("requested_replicas")],
    }
    if policy.wake:
        # With no pod reporting, the first trigger has no value. The second then wakes an empty fleet, and cannot
        # shrink one whose scrapes were lost: an HPA does not scale in while one of its metrics fails.
        spec["triggers"].append(trigger("active"))
        spec |= {"pollingInterval": policy.interval_s, "cooldownPeriod": policy.startup_s + policy.interval_s}
    return _object(policy, "keda.sh/v1alpha1", "ScaledObject", spec)


def _object(policy: Policy, api_version: str, kind: str, spec: Document) -> Document:
    metadata = {"name": policy.name, "namespace": policy.namespace}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def _target(policy: Policy) -> Document:
    assert policy.target
    api_version = "leaderworkerset.x-k8s.io/v1" if policy.has_groups else "apps/v1"
    return {"apiVersion": api_version, "kind": policy.target.kind, "name": policy.target.name}


def _behavior(policy: Policy) -> Document:
    """The rules have done the waiting, so the HPA is to add none of its own."""
    step = {"type": "Pods", "value": policy.max_replicas, "periodSeconds": 15}
    at_once = {"stabilizationWindowSeconds": 0, "tolerance": "0", "policies": [step]}
    return {"scaleUp": at_once, "scaleDown": at_once}


class Format(NamedTuple):
    build: Callable[[Policy, str], Document]
    use: str
    needs_target: bool = False
    needs_a_replica: bool = False

    def obstacle(self, policy: Policy) -> str:
        """Return why this format does not apply to the policy, and the fix, or nothing if it does."""
        if self.needs_target and not policy.target:
            return "names nothing for Kubernetes to scale; add 'deployment: NAME'"
        if self.needs_a_replica and policy.wake:
            return "an HPA cannot scale to zero; use --format keda, or 'min_replicas: 1'"
        return ""


FORMATS = {
    "rules": Format(lambda policy, _: rule_file(policy), "Name this file under Prometheus' rule_files."),
    "prometheus-rule": Format(lambda policy, _: prometheus_rule(policy), "The rules, for the Prometheus Operator."),
    "hpa": Format(
        lambda policy, _: hpa(policy), "It needs the rules, and the rule for prometheus-adapter.", True, True
    ),
    "adapter": Format(lambda *_: adapter_values(), "Values for prometheus-adapter's Helm chart.", True, True),
    "keda": Format(scaled_object, "It needs the rules, and takes the place of the HPA and the adapter.", True),
}


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def text(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", data, "|" if "\n" in data else None)


_Dumper.add_representer(str, _Dumper.text)


def render(policy: Policy, form: str, prometheus_url: str = PROMETHEUS_URL) -> str:
    chosen = FORMATS[form]
    notes = ["Written by `rigvitals autoscale render`: change the policy, not this file.", chosen.use]
    if not policy.pods and not policy.nodes:
        notes.append("The policy names no `nodes`, so every node that Prometheus scrapes counts as a replica.")
    body = yaml.dump(chosen.build(policy, prometheus_url), Dumper=_Dumper, sort_keys=False, width=1 << 20)
    return "".join(f"# {note}\n" for note in notes) + body
