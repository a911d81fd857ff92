"""The chart's output, as objects."""

from functools import cache

import yaml

from deploy import generate
from tests.support.needs import program

VALUES = yaml.safe_load((generate.CHART / "values.yaml").read_text())
PROFILES = {path.stem: f"--values={path}" for path in sorted((generate.CHART / "profiles").glob("*.yaml"))}
EXTRAS = f"--values={generate.ROOT}/tests/deploy/extra_values.yaml"
GROUPS = yaml.safe_load((generate.ROOT / "deploy/prometheus/rules.yaml").read_text())["groups"]
RULES = [rule for group in GROUPS for rule in group["rules"]]
ALERTS = {rule["alert"]: rule for rule in RULES if "alert" in rule}


@cache
def rendered(*arguments):
    """Every object, by kind and name, on a cluster with the Prometheus Operator."""
    kinds = ("ServiceMonitor", "PodMonitor", "PrometheusRule")
    known = [f"--api-versions=monitoring.coreos.com/v1/{kind}" for kind in kinds]
    return by_name(generate.render(program("helm"), *known, *arguments))


def by_name(manifests):
    objects = [found for found in yaml.load_all(manifests, getattr(yaml, "CSafeLoader", yaml.SafeLoader)) if found]
    named = {(found["kind"], found["metadata"]["name"]): found for found in objects}
    assert len(named) == len(objects)
    return named


def pod(*arguments, name="rigvitals"):
    return rendered(*arguments)["DaemonSet", name]["spec"]["template"]["spec"]
