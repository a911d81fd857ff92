"""Policies and traces for the tests, and `promtool test rules` as the judge of the rules."""

import subprocess
from itertools import groupby

import yaml

from rigvitals.autoscale.comparison import first_count
from rigvitals.autoscale.manifests import render, rule_file
from rigvitals.autoscale.policy import RESOURCES, Matcher, Policy, Target
from rigvitals.autoscale.policy_file import read_policy
from rigvitals.autoscale.simulation import Scenario
from rigvitals.autoscale.trace import Reading, build_trace
from tests.support.needs import program

SMALLEST = """\
signal: memory
min_replicas: 1
max_replicas: 2
scale_out_above: 0.90
scale_in_below: 0.80
window: 5m
baseline: 0.45      # share of one replica that is used with no load
"""
VLLM = dict(signal="vllm", capacity=16, baseline=None, namespace="ml", deployment="llm", max_replicas=30)
QUICK = dict(interval="1m", window="2m", lookback="6m", scale_in_cooldown="4m", max_replicas=30)
LOWEST = "min_over_time(@desired_replicas[2h])"
HIGHEST = "max_over_time(@desired_replicas[2h])"


def policy_file(folder, **changes):
    """The smallest policy with some keys changed; None takes a key out."""
    keys = {key: value for key, value in (yaml.safe_load(SMALLEST) | changes).items() if value is not None}
    path = folder / "policy.yaml"
    path.write_text(yaml.safe_dump(keys, sort_keys=False) if changes else SMALLEST)
    return path


def make_policy(folder, **changes):
    return read_policy(policy_file(folder, **changes), lambda _: None)


def every_rule():
    """For nodes and for pods, on all signals that come from the daemon."""
    of_nodes = Policy(dict.fromkeys(RESOURCES, 0) | {"memory": None}, 9, 0.9, 0.8)
    of_pods = Policy(
        dict.fromkeys(RESOURCES, 0), 9, 0.9, 0.8, target=Target("Deployment", "a"), pods=(Matcher("pod", "a"),)
    )
    return [rule for policy in (of_nodes, of_pods) for rule in rule_file(policy)["groups"][0]["rules"]]


def quick_groups():
    """Two policies on every node, as text to put at the end of a rule file."""
    policies = [
        Policy({signal: 0}, 9, 0.9, 0.8, 2, window_s=2, interval_s=2, name=signal) for signal in ("cpu", "memory")
    ]
    return yaml.safe_dump([rule_file(policy)["groups"][0] for policy in policies])


def make_trace(values, step_s=60):
    return build_trace("trace", [Reading("", i * step_s, value) for i, value in enumerate(values)], lambda _: None)


def make_scenario(policy, trace, initial=None, saturate=False, service_s=None):
    ((signal, baseline),) = policy.baselines.items()
    count = initial or first_count(policy, baseline, trace)
    return Scenario(policy, baseline, trace, count, saturate, signal, service_s)


def firing(alert, labels=""):
    return f'ALERTS{{alertname="RigvitalsAutoscale{alert}", alertstate="firing", {labels}}}'


def pod_name(deployment, number):
    return f"{deployment}-5d8f7c9b4-bbb{'bcdfghjklm'[number // 10]}{'bcdfghjklm'[number % 10]}"


def vllm(requests_by_pod, labels='namespace="ml"'):
    """Series from each pod's requests at each evaluation, of which 16 can run. A number stands for a pod of `llm`."""
    series = {}
    for pod, counts in requests_by_pod.items():
        name = pod_name("llm", pod) if isinstance(pod, int) else pod
        own = f'{{{labels}, pod="{name}", model_name="m", engine="0"}}'
        series[f"vllm:num_requests_running{own}"] = [None if x is None else min(x, 16) for x in counts]
        series[f"vllm:num_requests_waiting{own}"] = [None if x is None else max(x - 16, 0) for x in counts]
    return series


def node_memory(loads_by_node):
    """Series from each node's share of used memory at each evaluation. None is no reading."""
    series = {}
    for node, loads in loads_by_node.items():
        series[f'node_memory_MemTotal_bytes{{instance="{node}"}}'] = [None if x is None else 2**30 for x in loads]
        series[f'node_memory_MemAvailable_bytes{{instance="{node}"}}'] = [
            None if x is None else (1 - x) * 2**30 for x in loads
        ]
    return series


def check_rules(folder, policy, series, expected, alerts=(), more_rules=(), timeout_s=170, only_while=None):
    """`expected` has (evaluation, query, value), with None for no result. `@` in a query is the rules' prefix."""
    rules = yaml.safe_load(render(policy, "rules"))
    for rule in rules["groups"][0]["rules"] if only_while else ():
        rule["expr"] = f"({rule['expr']}) and on () ({only_while})"
    rules["groups"][0]["rules"] += more_rules
    (folder / "rules.yaml").write_text(yaml.safe_dump(rules))
    interval = f"{policy.interval_s}s"
    test = {
        "interval": interval,
        "input_series": [{"series": name, "values": _notation(values)} for name, values in series.items()],
        "promql_expr_test": [
            {
                "expr": f"round(max({query.replace('@', 'rigvitals:autoscale_')}) * 1000)",
                "eval_time": f"{evaluation * policy.interval_s}s",
                "exp_samples": [] if value is None else [{"labels": "{}", "value": round(value * 1000)}],
            }
            for evaluation, query, value in expected
        ],
        "alert_rule_test": list(alerts),
    }
    suite = {"rule_files": ["rules.yaml"], "evaluation_interval": interval, "tests": [test]}
    (folder / "test.yaml").write_text(yaml.safe_dump(suite, width=1 << 30))
    command = [program("promtool"), "test", "rules", "test.yaml"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=timeout_s)
    assert done.returncode == 0, done.stdout + done.stderr


def _notation(values):
    words = []
    for value, run in groupby(values):
        more = len(list(run)) - 1
        if value is None:
            words += ["stale", *([f"_x{more}"] if more else [])]
        else:
            words.append(f"{value!r}+0x{more}" if more else repr(value))
    return " ".join(words)
