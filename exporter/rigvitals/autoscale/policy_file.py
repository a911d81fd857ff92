"""Reads a policy's YAML file."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rigvitals.autoscale import review
from rigvitals.autoscale.policy import MAX_REPLICAS, SIGNALS, Matcher, Policy, Target
from rigvitals.errors import InputError, suggest
from rigvitals.inputs import documents, values
from rigvitals.inputs.yaml_files import read_yaml

_REQUIRED = {"signal": "memory", "max_replicas": "10", "scale_out_above": "0.90", "scale_in_below": "0.80"}
_KINDS = {"deployment": "Deployment", "statefulset": "StatefulSet"}
_RANDOM = "[bcdfghjklmnpqrstvwxz2456789]"  # the letters of Kubernetes' generated suffixes
_LONGEST_DEPLOYMENT = 46  # beyond this, Kubernetes cuts the hash out of a pod's name
_PYTHON_ONLY = re.compile(r"\(\?(?:[=!>#(]|<[=!]|P=|[a-z]*[aux])|\\[1-9ZNuU]|[*+?}]\+|\{\d*,?\d{4,}")


def share(value: object) -> float:
    """From `0.9` or `90%`."""
    match = re.fullmatch(r"([0-9]{1,9}\.?[0-9]{0,17}|\.[0-9]{1,17}) ?(%?)", values.text(value).strip())
    if not match or (number := float(f"{match[1]}e-2" if match[2] else match[1])) >= 1:
        raise ValueError(f"{values.shown(value)} is not a share of one replica below 1; write one such as 0.9 or 90%")
    return number


def _replicas(value: object) -> int:
    if not 1 <= (count := values.count(value)) <= MAX_REPLICAS:
        raise ValueError(f"{count} is out of range; use from 1 (with no replica there is no signal) to {MAX_REPLICAS}")
    return count


def _seconds(value: object) -> int:
    return math.ceil(values.duration(value))


def _seconds_or_none(value: object) -> int:
    return 0 if re.fullmatch(r"0 ?[smh]?", values.text(value).strip()) else _seconds(value)


def _factor(value: object) -> float:
    if not re.fullmatch(r"[1-9](\.[0-9]{1,9})?", values.text(value).strip()):
        raise ValueError(f"{values.shown(value)} is not a number from 1 to below 10; write one such as 1.5")
    return float(values.text(value))


def _name(value: object) -> str:
    if not re.fullmatch(r"[a-z0-9]([a-z0-9.-]{0,61}[a-z0-9])?", name := values.text(value)):
        raise ValueError(f"{values.shown(name)} is no Kubernetes name; use up to 63 of a-z, 0-9, and '-' or '.' within")
    return name


def _cluster(value: object) -> str:
    if not (name := values.text(value)):
        raise ValueError("is empty; give the value of the cluster's 'cluster' label, or delete the line")
    return name


def _regex(value: object) -> str:
    pattern = values.text(value)
    if len(pattern) > 1000 or values.pattern(pattern) is None:
        raise ValueError("write a regular expression of 1 to 1000 characters")
    if found := _PYTHON_ONLY.search(re.sub(r"\\[^1-9ZNuU]|\[[^]]+\]", "_", pattern)):
        raise ValueError(f"Prometheus' regular expressions (RE2) have no {values.shown(found[0])}; write it without")
    return pattern


def _signals(value: object) -> list[str]:
    if not (chosen := values.some_of(*SIGNALS)(value)):
        raise ValueError(f"name one or more of {', '.join(SIGNALS)}")
    return [signal for signal in SIGNALS if signal in chosen]


def _one_baseline(value: object) -> float | None:
    return None if value == "measured" else share(value)


def _baseline(value: object) -> object:
    if isinstance(value, documents.Mapping):
        return {values.one_of(*SIGNALS)(signal): _one_baseline(each) for signal, each in value.items()}
    return _one_baseline(value)


def _nodes(value: object) -> tuple[Matcher, ...]:
    if not isinstance(value, documents.Mapping):
        raise ValueError("expected labels under it, such as 'job: workers'")
    return tuple(_matcher(label, wanted) for label, wanted in value.items())


def _matcher(label: str, wanted: object) -> Matcher:
    if not re.fullmatch(r"(?!__)[a-zA-Z_][a-zA-Z0-9_]*", label):
        raise ValueError(f"{values.shown(label)} is not a Prometheus label; use letters, digits and '_'")
    if isinstance(wanted, str):
        return Matcher(label, values.text(wanted))
    if isinstance(wanted, list) and wanted:
        return Matcher(label, "|".join(re.escape(values.text(each)) for each in wanted), is_regex=True)
    if isinstance(wanted, dict) and wanted.keys() == {"regex"}:
        return Matcher(label, _regex(wanted["regex"]), is_regex=True)
    raise ValueError(f"give {label} a value, a list of values, or {{regex: PATTERN}}")


# Keys that become the field of the same name, with `_s` added for the times.
_PLAIN: dict[str, Callable[[object], Any]] = {
    "name": _name,
    "namespace": _name,
    "cluster": _cluster,
    "nodes": _nodes,
    "min_replicas": _replicas,
    "max_replicas": _replicas,
    "scale_out_above": share,
    "scale_in_below": share,
    "saturation_factor": _factor,
}
_TIMES = dict.fromkeys(("window", "lookback", "interval"), _seconds)
_TIMES |= dict.fromkeys(("startup", "scale_out_cooldown", "scale_in_cooldown"), _seconds_or_none)
KEYS = _PLAIN | _TIMES | dict.fromkeys((*_KINDS, "container"), _name)
KEYS |= {"signal": _signals, "baseline": _baseline, "pods": _regex}


def read_policy(path: Path, warn: Callable[[str], None]) -> Policy:
    """Refuses a policy that cannot work, and warns of one that will work badly."""
    document = read_yaml(path)
    try:
        policy = _build(_read_keys(document))
        doubts = review.doubts(policy)
    except review.Flaw as flaw:
        raise InputError(flaw.describe(document.places.get(flaw.key, str(path)))) from None
    for doubt in doubts:
        warn(doubt.describe(document.places.get(doubt.key, str(path))))
    return policy


def _read_keys(document: documents.Mapping) -> dict[str, Any]:
    given = {}
    for key, value in document.items():
        if key not in KEYS:
            raise InputError(f"{document.places[key]}: unknown key {values.shown(key)}; {suggest(key, KEYS)}")
        if value is None:  # an empty `nodes` must not come to mean all nodes
            raise review.Flaw(key, "has no value; give it one, or delete the line")
        try:
            given[key] = KEYS[key](value)
        except ValueError as error:
            raise review.Flaw(key, str(error)) from None
    for key, example in _REQUIRED.items():
        if key not in given:
            raise review.Flaw(key, f"is missing; add a line such as '{key}: {example}'")
    return given


def _build(given: dict[str, Any]) -> Policy:
    fields = {key: given[key] for key in _PLAIN if key in given}
    fields |= {f"{key}_s": given[key] for key in _TIMES if key in given}
    fields.setdefault("lookback_s", max(Policy.lookback_s, given.get("window", 0)))
    targets = [Target(kind, given[key]) for key, kind in _KINDS.items() if key in given]
    if len(targets) > 1:
        raise review.Flaw("statefulset", "a policy scales one thing; keep either 'deployment' or 'statefulset'")
    target = targets[0] if targets else None
    namespace = given.get("namespace", Policy.namespace)
    if "name" not in given:
        fields["name"] = _default_name(given.get("cluster", ""), namespace, target)
    pods = _pods(given, namespace, target)
    return Policy(_baselines(given, of_pods=bool(pods)), target=target, pods=pods, **fields)


def _default_name(cluster: str, namespace: str, target: Target | None) -> str:
    """The rules of two policies of one name would share their state, so each cluster's has its own."""
    name = ".".join(filter(None, [cluster, f"{namespace}.{target.name}" if target else ""])) or Policy.name
    if len(name) > 63:
        raise review.Flaw("name", f"{name!r} is longer than a label may be; add a 'name' of up to 63")
    try:
        return _name(name)
    except ValueError:
        raise review.Flaw("cluster", f"{values.shown(cluster)} cannot be part of a name; add a 'name'") from None


def _pods(given: dict[str, Any], namespace: str, target: Target | None) -> tuple[Matcher, ...]:
    if "nodes" in given:
        for key in {"pods", "container"} & given.keys():
            raise review.Flaw(key, f"the replicas are either pods or nodes; keep either {key!r} or 'nodes'")
        return ()
    if "pods" in given:
        pattern = given["pods"]
    elif target is None:
        for key in sorted({"namespace", "container"} & given.keys()):
            raise review.Flaw(key, "of which pods? Add 'deployment', 'statefulset' or 'pods'")
        return ()
    elif target.kind == "StatefulSet":
        pattern = target.name.replace(".", r"\.") + "-[0-9]+"
    elif len(target.name) <= _LONGEST_DEPLOYMENT:
        pattern = target.name.replace(".", r"\.") + f"-{_RANDOM}{{5,10}}-{_RANDOM}{{5}}"
    else:
        raise review.Flaw("deployment", "Kubernetes shortens the names of its pods; add 'pods' with a pattern for them")
    container = [Matcher("container", given["container"])] if "container" in given else []
    return Matcher("namespace", namespace), Matcher("pod", pattern, is_regex=True), *container


def _baselines(given: dict[str, Any], of_pods: bool) -> dict[str, float | None]:
    signals, baseline = given["signal"], given.get("baseline", {})
    if not isinstance(baseline, dict):
        if len(signals) > 1 and baseline != 0:
            raise review.Flaw("baseline", f"say which signal has it, as in 'baseline: {{{signals[0]}: 0.45}}'")
        baseline = {signals[0]: baseline}
    for signal, value in baseline.items():
        if signal not in signals:
            raise review.Flaw("baseline", f"{signal} is not among the signals; add it to 'signal', or delete it here")
        if value is None and (of_pods or signal != "memory"):
            raise review.Flaw("baseline", "only a node's memory has a measured one; give an idle replica's share")
    if "memory" in signals and "baseline" not in given:
        baseline = {"memory": 0.0 if of_pods else None}
    return {signal: baseline.get(signal, 0.0) for signal in signals}
