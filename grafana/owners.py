"""Who holds a GPU, and whose workload that is."""

from grafana.page import CLUSTER
from grafana.panels import Column, link_to, table

WORKLOAD = "cluster, node, kind, workload"  # the labels that tell one workload on one node from every other


def with_user(series, info):
    """The series of the workloads that `info` selects, with their user and account."""
    # For a while, a workload can have two series of `workload_info`, and a join would fail on them.
    return f"({series} * on ({WORKLOAD}) group_left (user, account) topk by ({WORKLOAD}) (1, {info}))"


def owners_table(title, *matchers):
    """The workloads on the GPUs of the chosen nodes, with those that hold one and leave it empty."""
    nodes = f'{CLUSTER}, node=~"$node"'
    gpus = ", ".join([nodes, *matchers])
    held = f"(workload_gpu_memory_bytes{{{gpus}}} or 0 * workload_gpu_allocated{{{gpus}}})"
    memory = f"sum without (container) ({with_user(held, f'workload_info{{{nodes}}}')})"
    return table(
        title,
        "Click a workload for its dashboard.",
        ["node", "gpu", "workload", "user"],
        [Column("GPU memory", memory, "bytes")],
        {"workload": link_to("workloads", "workload")},
    ).no_value("none reported")
