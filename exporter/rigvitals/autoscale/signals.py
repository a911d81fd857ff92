"""Each signal's load as PromQL: one series a replica, in shares of what the replica has.

A replica that has gone, or whose readings are incomplete, has no series.
"""

import re
from collections.abc import Callable, Iterable

from rigvitals.autoscale.model_servers import REQUESTS, SGLANG_ENGINE
from rigvitals.autoscale.policy import SERVERS, Matcher, Policy
from rigvitals.autoscale.promql import narrowed, quoted, selector
from rigvitals.metrics.catalog import gpu, workloads
from rigvitals.metrics.catalog.analysis import BASELINE
from rigvitals.metrics.catalog.node import Cpu, Meminfo
from rigvitals.metrics.model import Metric

_AVAILABLE = Meminfo.FIELD["MemAvailable_bytes"]
_SIZES = ("MemTotal_bytes", "Hugetlb_bytes", "HugePages_Total", "Hugepagesize_bytes", "MemAvailable_bytes")
_CARD = "cluster, instance, uuid"
_HOLDER = f"{_CARD}, kind, workload, namespace, pod"
_OVER_A_GROUP = {"memory": "max", "cpu": "max", "gpu_utilization": "avg", "gpu_memory": "max"}  # requests add up


def replica_label(policy: Policy) -> str:
    """Return the label that tells the replicas' loads apart."""
    return "leader" if policy.has_groups else _member_label(policy)


def _member_label(policy: Policy) -> str:
    return "pod" if policy.pods else "instance"


def load(policy: Policy, signal: str) -> str:
    """A user's query that has no label for the replica gives one series, the load of all of them together."""
    if capacity := policy.capacities.get(signal):
        matchers, replica = policy.in_cluster + policy.pods + policy.nodes, f"cluster, {_member_label(policy)}"
        if signal in policy.queries:
            return f"sum by ({replica}) ({narrowed(policy.queries[signal], matchers)})\n/ {capacity:.10g}"
        if signal == "sglang" and policy.has_groups:
            replica += f", {SGLANG_ENGINE}"
        return f"({REQUESTS[signal](matchers, replica)})\n/ {capacity:.10g}"
    if policy.pods:
        return _of_pods(policy.in_cluster + policy.pods)[signal]
    nodes = policy.in_cluster + policy.nodes
    query = _of_nodes(nodes)[signal]
    if policy.baselines[signal] is None:
        return f"{query}\nand on (cluster, instance) {selector(BASELINE.name, nodes)}"
    return query


def of_groups(policy: Policy, signal: str, pod_loads: str) -> str:
    """Return the load of each group of a LeaderWorkerSet. All have one size, so one with fewer readings lacks some."""
    parts = pods = _with_leader(policy, pod_loads)
    if signal == "sglang":
        parts = f"max by (cluster, leader, {SGLANG_ENGINE}) ({pods})"
    sizes = f"count by (cluster, leader) (group by (cluster, leader, pod) ({pods}))"
    whole = f"{sizes}\n== on (cluster) group_left () max by (cluster) ({sizes})"
    if signal in (*SERVERS, "memory", "cpu"):  # a leader may have no GPU, but it has these
        whole += f'\nand on (cluster, leader) label_replace({pod_loads}, "leader", "$1", "pod", "(.*)")'
    return f"{_OVER_A_GROUP.get(signal, 'sum')} by (cluster, leader) ({parts})\nand {whole}"


def _with_leader(policy: Policy, pods: str) -> str:
    """Label each series with its group's leader: NAME-1 for the pods NAME-1 and NAME-1-2."""
    assert policy.target
    pattern = quoted(f"({re.escape(policy.target.name)}-[0-9]+)-[0-9]+|(.*)")
    return f'label_replace({pods}, "leader", "$1$2", "pod", {pattern})'


def running_replicas(policy: Policy) -> str:
    """Return the number of replicas that the daemons see."""
    if not policy.pods:
        return f"count(count by (cluster, instance) ({selector(_AVAILABLE.name, policy.in_cluster + policy.nodes)}))"
    pods = selector(workloads.MEMORY.name, policy.in_cluster + policy.pods)
    each = f"(cluster, leader) ({_with_leader(policy, pods)})" if policy.has_groups else f"(cluster, pod) ({pods})"
    return f"count(count by {each})"


def baseline(policy: Policy, signal: str) -> str:
    if (given := policy.baselines[signal]) is not None:
        return f"vector({given})"
    nodes = policy.in_cluster + policy.nodes
    each = "max by (cluster, instance)"  # the host's memory may come from another pod, under another job
    return f"avg({each} ({selector(BASELINE.name, nodes)})\n/ {each} {_ordinary_memory(nodes)})"


def _ordinary_memory(nodes: tuple[Matcher, ...]) -> str:
    """Return the memory outside the pool of huge pages, as `MemoryReading.total_bytes` has it."""
    total, pool, pages, size, available = (selector(Meminfo.FIELD[name].name, nodes) for name in _SIZES)
    return f"(\n{total} - ({pool}\nor {pages} * {size})\n>= {available}\nor {total})"


def _of_nodes(nodes: tuple[Matcher, ...]) -> dict[str, str]:
    def of(metric: Metric) -> str:
        return selector(metric.name, nodes)

    available, total = of(_AVAILABLE), _ordinary_memory(nodes)
    idle = selector(Cpu.SECONDS.name, [*nodes, Matcher("mode", "idle|iowait", is_regex=True)])
    whole = f"\nunless on (cluster, instance) {of(gpu.UP)} == 0"
    return {
        "memory": f"max by (cluster, instance) (1 - {available} / {total})",
        "cpu": f"1 - avg by (cluster, instance) (sum without (mode) ({_rate(idle)}))",
        "gpu_utilization": f"avg by (cluster, instance) ({_smooth(of(gpu.UTILIZATION))}){whole}",
        "gpu_memory": f"max by (cluster, instance) ({of(gpu.MEMORY_USED)} / {of(gpu.MEMORY_TOTAL)}){whole}",
    }


def _of_pods(pods: tuple[Matcher, ...]) -> dict[str, str]:
    """A pod is as loaded as its fullest container: in a sum, one sidecar with no limit would hide the rest."""

    def of(metric: Metric) -> str:
        return selector(metric.name, pods)

    cores = f"sum without (mode) ({_rate(of(workloads.CPU))})"
    busy = _share_of_each_card(pods, workloads.GPU_UTILIZATION, gpu.UTILIZATION, _smooth)
    held = _share_of_each_card(pods, workloads.GPU_MEMORY, gpu.MEMORY_USED, str)
    on_dead_card = f"{of(workloads.GPU_ALLOCATED)} and on (cluster, instance, uuid) {gpu.UP.name} == 0"
    whole = f"\nunless on (cluster, pod) ({on_dead_card})"
    return {
        "memory": f"max by (cluster, pod) ({of(workloads.MEMORY)}\n/ {of(workloads.MEMORY_LIMIT)})",
        "cpu": f"max by (cluster, pod) ({cores}\n/ {of(workloads.CPU_LIMIT)})",
        "gpu_utilization": f"avg by (cluster, pod) ({busy}){whole}",
        "gpu_memory": f"max by (cluster, pod) (({held})\n/ {_each_card(gpu.MEMORY_TOTAL.name)}){whole}",
    }


def _share_of_each_card(pods: tuple[Matcher, ...], own: Metric, whole: Metric, read: Callable[[str], str]) -> str:
    """Return each pod's reading on each of its cards, where the driver gives one.

    What the readings of all workloads leave of the card's is split among the pods with a process and no reading. A pod
    with no process has 0, unless no pod is known to have one there: then all that hold the card split it.
    """
    given, memory, busy = workloads.GPU_ALLOCATED, workloads.GPU_MEMORY, workloads.GPU_UTILIZATION
    any_pod = (Matcher("pod", ".+", is_regex=True),)  # a display server on the host takes no share

    def holders(metrics: Iterable[Metric], matchers: tuple[Matcher, ...] = any_pod) -> str:
        return f"group by ({_HOLDER}) ({' or '.join(selector(metric.name, matchers) for metric in metrics)})"

    def total(by: str, series: str) -> str:
        return f"sum by ({by}) (max by ({_HOLDER}, container) ({read(series)}))"  # a node may be scraped twice

    users, ours = holders([memory, busy]), holders([given, memory, busy], pods)
    unread = f"({users}\nor {holders([given])}\nunless on ({_CARD}) {users})\nunless on ({_HOLDER}) {own.name}"
    card = f"max by ({_CARD}) ({read(whole.name)})"
    each = f"(clamp_min({card}\n- {total(_CARD, own.name)}, 0)\nor {card})\n/ count by ({_CARD}) ({unread})"
    return (
        f"{total(_HOLDER, selector(own.name, pods))}\n"
        f"or ({ours}\nand ({unread}))\n* on ({_CARD}) group_left () ({each})\n"
        f"or 0 * {ours}\n* {_each_card(whole.name)}"
    )


def _each_card(reading: str) -> str:
    return f"on ({_CARD}) group_left () max by ({_CARD}) ({reading})"


def _rate(counter: str) -> str:
    """Also where scrapes are a minute apart. A range outlives its series, hence the `and`."""
    return f"\n(rate({counter}[1m])\nor irate({counter}[3m]))\nand {counter}"


def _smooth(gauge: str) -> str:
    """A GPU's utilisation is that of the last second or less, so one reading says little."""
    return f"\n(avg_over_time({gauge}[1m])\nor {gauge})\nand {gauge}"
