"""Reads a policy's YAML file."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from rigvitals.autoscale import policy_values as read
from rigvitals.autoscale import review
from rigvitals.autoscale.policy import SERVERS, SIGNALS, Matcher, Policy, Target, may_be_backlog
from rigvitals.errors import InputError, suggest
from rigvitals.inputs import documents, values
from rigvitals.inputs.yaml_files import read_yaml

_REQUIRED = {"signal": "memory", "max_replicas": "10", "scale_out_above": "0.90", "scale_in_below": "0.80"}
_KINDS = {"deployment": "Deployment", "statefulset": "StatefulSet", "leaderworkerset": "LeaderWorkerSet"}
_RANDOM = "[bcdfghjklmnpqrstvwxz2456789]"  # the letters of Kubernetes' generated suffixes
_LONGEST_DEPLOYMENT = 46  # beyond this, Kubernetes cuts the hash out of a pod's name


# Keys that become the field of the same name, with `_s` added for the times.
_PLAIN: dict[str, Callable[[object], Any]] = {
    "name": read.object_name,
    "namespace": read.namespace,
    "cluster": read.cluster,
    "nodes": read.nodes,
    "min_replicas": read.replicas_or_none,
    "max_replicas": read.replicas,
    "scale_out_above": read.share,
    "scale_in_below": read.share,
    "saturation_factor": read.factor,
    "queries": read.queries,
    "wake": read.query,
}
_TIMES = dict.fromkeys(("window", "lookback", "interval"), read.seconds)
_TIMES |= dict.fromkeys(("startup", "scale_out_cooldown", "scale_in_cooldown"), read.seconds_or_none)
KEYS = _PLAIN | _TIMES | dict.fromkeys((*_KINDS, "container"), read.object_name)
KEYS |= {"baseline": read.baseline, "capacity": read.capacity, "pods": read.regex}
KEYS |= {"signal": lambda value: value}  # `_signals` reads it, once the names of the queries are known


def read_policy(path: Path, warn: Callable[[str], None]) -> Policy:
    """Refuses a policy that cannot work, and warns of one that will work badly."""
    document = read_yaml(path)
    try:
        policy = _build(_read_keys(document))
        doubts = review.doubts(policy) + _assumed_capacities(policy, document)
    except review.Flaw as flaw:
        raise InputError(flaw.describe(document.places.get(flaw.key, str(path)))) from None
    for doubt in doubts:
        warn(doubt.describe(document.places.get(doubt.key, str(path))))
    return policy


def _read_keys(document: documents.Mapping) -> dict[str, Any]:
    given: dict[str, Any] = {}
    for key, value in document.items():
        if key not in KEYS:
            raise InputError(f"{document.places[key]}: unknown key {values.shown(key)}; {suggest(key, KEYS)}")
        if value is None:  # an empty `nodes` must not come to mean all nodes
            raise review.Flaw(key, "has no value; give it one, or delete the line")
        try:
            given[key] = KEYS[key](value)
        except InputError:  # it has a place within the value
            raise
        except ValueError as error:
            raise review.Flaw(key, str(error)) from None
    if given.keys() & {"signal", "queries"}:
        given["signal"] = _signals(given.get("signal", []), given.get("queries", {}))
    for key, example in _REQUIRED.items():
        if key not in given:
            raise review.Flaw(key, f"is missing; add a line such as '{key}: {example}'")
    return given


def _signals(value: object, queries: dict[str, str]) -> list[str]:
    """Every query is a signal, whether `signal` names it or not."""
    try:
        chosen = values.some_of(*SIGNALS, *queries)(value)
    except ValueError as error:
        own = "" if queries or str(error).endswith("?") else ", or give its PromQL under 'queries'"
        raise review.Flaw("signal", f"{error}{own}") from None
    if not chosen and not queries:
        raise review.Flaw("signal", f"name one or more of {', '.join(SIGNALS)}")
    return [*(signal for signal in SIGNALS if signal in chosen), *queries]


def _build(given: dict[str, Any]) -> Policy:
    fields = {key: given[key] for key in _PLAIN if key in given}
    fields |= {f"{key}_s": given[key] for key in _TIMES if key in given}
    fields.setdefault("lookback_s", max(Policy.lookback_s, given.get("window", 0)))
    targets = [Target(kind, given[key]) for key, kind in _KINDS.items() if key in given]
    if len(targets) > 1:
        first, second = (target.kind.lower() for target in targets[:2])
        raise review.Flaw(second, f"a policy scales one thing; keep either {first!r} or {second!r}")
    target = targets[0] if targets else None
    namespace = given.get("namespace", Policy.namespace)
    if "name" not in given:
        fields["name"] = _default_name(given.get("cluster", ""), namespace, target)
    pods = _pods(given, namespace, target)
    if "leaderworkerset" in given and not pods:
        raise review.Flaw("nodes", "a LeaderWorkerSet's replicas are groups of pods, not nodes; delete 'nodes'")
    return Policy(_baselines(given, bool(pods)), target=target, pods=pods, capacities=_capacities(given), **fields)


def _default_name(cluster: str, namespace: str, target: Target | None) -> str:
    """The rules of two policies of one name would share their state, so each cluster's has its own."""
    name = ".".join(filter(None, [cluster, f"{namespace}.{target.name}" if target else ""])) or Policy.name
    if len(name) > 63:
        raise review.Flaw("name", f"{name!r} is longer than a label may be; add a 'name' of up to 63")
    try:
        return read.object_name(name)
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
    elif target.kind != "Deployment":
        workers = "(-[1-9][0-9]*)?" if target.kind == "LeaderWorkerSet" else ""
        pattern = target.name.replace(".", r"\.") + "-[0-9]+" + workers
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
            raise _not_a_signal("baseline", signal, signals)
        if value is None and (of_pods or signal != "memory"):
            raise review.Flaw("baseline", "only a node's memory has a measured one; give an idle replica's share")
    if "memory" in signals and "baseline" not in given:
        baseline = {"memory": 0.0 if of_pods else None}
    return {signal: baseline.get(signal, 0.0) for signal in signals}


def _capacities(given: dict[str, Any]) -> dict[str, float]:
    signals, capacity = list(filter(may_be_backlog, given["signal"])), given.get("capacity", {})
    if not signals and "capacity" in given:
        raise review.Flaw("capacity", f"only {', '.join(SERVERS)} and 'queries' have one; delete the line")
    if not isinstance(capacity, dict):
        if len(signals) > 1:
            raise review.Flaw("capacity", f"say which signal has it, as in 'capacity: {{{signals[0]}: {capacity:g}}}'")
        capacity = {signals[0]: capacity}
    for signal in capacity:
        if signal not in given["signal"]:
            raise _not_a_signal("capacity", signal, signals)
        if signal not in signals:
            raise review.Flaw("capacity", f"{signal} is a share of a replica already; delete it here")
    for signal in signals:
        if signal in SERVERS and signal not in capacity:
            example = f"{{{signal}: 16}}" if len(signals) > 1 else "16"
            words = f"say how many requests at once fill one {signal} replica, as in 'capacity: {example}'"
            raise review.Flaw("capacity", f"is missing; {words}")
    return {signal: capacity.get(signal, 1.0) for signal in signals}


def _assumed_capacities(policy: Policy, document: documents.Mapping) -> list[review.Flaw]:
    given = document.get("capacity", {})
    words = "has no 'capacity', so a value of 1 fills a replica; give it one, even if that is 1"
    return [
        review.Flaw("queries", f"{n} {words}") for n in policy.queries if isinstance(given, dict) and n not in given
    ]


def _not_a_signal(key: str, name: str, signals: list[str]) -> review.Flaw:
    if name in SIGNALS:
        return review.Flaw(key, f"{name} is not among the signals; add it to 'signal', or delete it here")
    return review.Flaw(key, f"unknown name {values.shown(name)}; {suggest(name, signals)}")
