"""Each signal's load as PromQL: one series a replica, in shares of what the replica has.

A replica that has gone, or whose readings are incomplete, has no series.
"""

from rigvitals.autoscale.policy import Matcher, Policy
from rigvitals.autoscale.promql import selector


def load(policy: Policy, signal: str) -> str:
    if policy.pods:
        return _of_pods(policy.pods)[signal]
    query = _of_nodes(policy.nodes)[signal]
    if policy.baselines[signal] is None:
        return f"{query}\nand on (instance) {selector('rigvitals_memory_baseline_bytes', policy.nodes)}"
    return query


def baseline(policy: Policy, signal: str) -> str:
    if (given := policy.baselines[signal]) is not None:
        return f"vector({given})"
    used, total = (selector(m, policy.nodes) for m in ("rigvitals_memory_baseline_bytes", "node_memory_MemTotal_bytes"))
    return f"avg({used} / {total})"


def _of_nodes(nodes: tuple[Matcher, ...]) -> dict[str, str]:
    def of(metric: str) -> str:
        return selector(metric, nodes)

    available, total = of("node_memory_MemAvailable_bytes"), of("node_memory_MemTotal_bytes")
    idle = selector("node_cpu_seconds_total", [*nodes, Matcher("mode", "idle|iowait", is_regex=True)])
    whole = f"\nunless on (instance) {of('gpu_up')} == 0"
    return {
        "memory": f"max by (instance) (1 - {available} / {total})",
        "cpu": f"1 - avg by (instance) (sum without (mode) ({_rate(idle)}))",
        "gpu_utilization": f"avg by (instance) ({_smooth(of('gpu_utilization_ratio'))}){whole}",
        "gpu_memory": f"max by (instance) ({of('gpu_memory_used_bytes')} / {of('gpu_memory_total_bytes')}){whole}",
    }


def _of_pods(pods: tuple[Matcher, ...]) -> dict[str, str]:
    """A pod is as loaded as its fullest container: in a sum, one sidecar with no limit would hide the rest."""

    def of(metric: str) -> str:
        return selector(f"workload_{metric}", pods)

    def by_gpu(own: str, card: str) -> str:
        """With no reading of its own, as when it runs nothing there, a pod has that of the card allocated to it."""
        allocated = f"max by (instance, uuid, pod) ({of('gpu_allocated')})"
        return f"sum by (instance, uuid, pod) ({own})\nor {allocated}\n* {_each_card(card)}"

    cores = f"sum without (mode) ({_rate(of('cpu_seconds_total'))})"
    busy = by_gpu(_smooth(of("gpu_utilization_ratio")), _smooth("gpu_utilization_ratio"))
    held = by_gpu(of("gpu_memory_bytes"), "gpu_memory_used_bytes")
    whole = f"\nunless on (pod) ({of('gpu_allocated')} and on (instance, uuid) gpu_up == 0)"
    return {
        "memory": f"max by (pod) ({of('memory_bytes')}\n/ {of('memory_limit_bytes')})",
        "cpu": f"max by (pod) ({cores}\n/ {of('cpu_limit_cores')})",
        "gpu_utilization": f"avg by (pod) ({busy}){whole}",
        "gpu_memory": f"max by (pod) (({held})\n/ {_each_card('gpu_memory_total_bytes')}){whole}",
    }


def _each_card(reading: str) -> str:
    return f"on (instance, uuid) group_left () max by (instance, uuid) ({reading})"


def _rate(counter: str) -> str:
    """Also where scrapes are a minute apart. A range outlives its series, hence the `and`."""
    return f"\n(rate({counter}[1m])\nor irate({counter}[3m]))\nand {counter}"


def _smooth(gauge: str) -> str:
    """A GPU's utilisation is that of the last second or less, so one reading says little."""
    return f"\n(avg_over_time({gauge}[1m])\nor {gauge})\nand {gauge}"
