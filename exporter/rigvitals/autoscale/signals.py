"""Each signal's load as PromQL: one series a replica, in shares of what the replica has.

A replica that has gone, or whose readings are incomplete, has no series.
"""

from rigvitals.autoscale.policy import Matcher, Policy
from rigvitals.autoscale.promql import selector
from rigvitals.metrics.catalog import gpu, workloads
from rigvitals.metrics.catalog.analysis import BASELINE
from rigvitals.metrics.catalog.node import Cpu, Meminfo
from rigvitals.metrics.model import Metric

_AVAILABLE = Meminfo.FIELD["MemAvailable_bytes"]
_SIZES = ("MemTotal_bytes", "Hugetlb_bytes", "HugePages_Total", "Hugepagesize_bytes", "MemAvailable_bytes")


def load(policy: Policy, signal: str) -> str:
    if policy.pods:
        return _of_pods(policy.in_cluster + policy.pods)[signal]
    nodes = policy.in_cluster + policy.nodes
    query = _of_nodes(nodes)[signal]
    if policy.baselines[signal] is None:
        return f"{query}\nand on (cluster, instance) {selector(BASELINE.name, nodes)}"
    return query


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

    def by_gpu(own: str, card: str) -> str:
        """With no reading of its own, as when it runs nothing there, a pod has that of the card allocated to it."""
        allocated = f"max by (cluster, instance, uuid, pod) ({of(workloads.GPU_ALLOCATED)})"
        return f"sum by (cluster, instance, uuid, pod) ({own})\nor {allocated}\n* {_each_card(card)}"

    cores = f"sum without (mode) ({_rate(of(workloads.CPU))})"
    busy = by_gpu(_smooth(of(workloads.GPU_UTILIZATION)), _smooth(gpu.UTILIZATION.name))
    held = by_gpu(of(workloads.GPU_MEMORY), gpu.MEMORY_USED.name)
    on_dead_card = f"{of(workloads.GPU_ALLOCATED)} and on (cluster, instance, uuid) {gpu.UP.name} == 0"
    whole = f"\nunless on (cluster, pod) ({on_dead_card})"
    return {
        "memory": f"max by (cluster, pod) ({of(workloads.MEMORY)}\n/ {of(workloads.MEMORY_LIMIT)})",
        "cpu": f"max by (cluster, pod) ({cores}\n/ {of(workloads.CPU_LIMIT)})",
        "gpu_utilization": f"avg by (cluster, pod) ({busy}){whole}",
        "gpu_memory": f"max by (cluster, pod) (({held})\n/ {_each_card(gpu.MEMORY_TOTAL.name)}){whole}",
    }


def _each_card(reading: str) -> str:
    return f"on (cluster, instance, uuid) group_left () max by (cluster, instance, uuid) ({reading})"


def _rate(counter: str) -> str:
    """Also where scrapes are a minute apart. A range outlives its series, hence the `and`."""
    return f"\n(rate({counter}[1m])\nor irate({counter}[3m]))\nand {counter}"


def _smooth(gauge: str) -> str:
    """A GPU's utilisation is that of the last second or less, so one reading says little."""
    return f"\n(avg_over_time({gauge}[1m])\nor {gauge})\nand {gauge}"
