"""The table of what is wrong with the nodes, which the Fleet and Node dashboards share."""

from grafana.levels import words
from grafana.panels import Column, link_to, table


def problems_table(matchers):
    problems = f"topk(100, device_reason:rigvitals_problem:info{{{matchers}}})"
    return table(
        "Node problems",
        "The first 100 faults of ports, links, memory, drives, fans, supplies and GPUs, and what each calls for.",
        ["node", "component", "device", "reason", "action"],
        [Column("State", problems, "none", mappings=words({1: ("present", "text")}))],
        {"node": link_to("node", "node")},
    ).no_value("none reported")
