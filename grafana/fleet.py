"""Is the fleet healthy, and is it used? Only recorded series, and never a line for each node."""

from grafana.levels import ANY_IS_BAD, of_alert, words
from grafana.page import CLUSTER, page
from grafana.panels import Column, graph, link_to, stat, table, total
from grafana.problems import problems_table

_WASTE = "An allocated GPU is wasted for the share of the time in which it runs no kernel."
_TO_NODE = {"node": link_to("node", "node")}


def _now(metric, more=""):
    return f"{metric}{{{CLUSTER}{more}}}"


def _sum(metric):
    """Over the chosen clusters, each of which has its own series."""
    return f"sum({_now(metric)})"


def dashboard():
    sections = {"Now": [*_answer(), [problems_table(CLUSTER)]], "Use and waste": _use(), "The worst nodes": _worst()}
    return page("fleet", "Fleet", "Health, use and waste of all GPUs.", [], sections).time("now-24h", "now")


def _answer():
    gpus = _sum("fleet:rigvitals_gpus:count")
    stats = [
        stat(
            "Unhealthy GPUs",
            "Lost, or in need of a reset, a reboot, a repair or a replacement.",
            _sum("fleet:rigvitals_gpus_unhealthy:count"),
            "none",
            ANY_IS_BAD,
        ),
        stat(
            "Missing GPUs",
            "GPUs that a node had in the last day and has no more.",
            _sum("node:rigvitals_gpus_missing:count"),
            "none",
            ANY_IS_BAD,
        ),
        stat(
            "Unhealthy nodes",
            "Nodes with a problem that needs an operator, in a GPU or elsewhere.",
            _sum("node:rigvitals_unhealthy:bool"),
            "none",
            ANY_IS_BAD,
        ),
        stat(
            "Silent nodes",
            "Nodes whose exporter does not answer. Their GPUs are in none of these figures.",
            _sum("node:rigvitals_down:bool"),
            "none",
            ANY_IS_BAD,
        ),
        stat("GPUs", "All that answer or are known to be lost.", gpus, "none"),
        stat(
            "Allocated",
            "The share of GPUs that are given to a pod or a job, or hold a program's memory.",
            f"{_sum('fleet:rigvitals_gpus_allocated:count')} / {gpus}",
            "percentunit",
        ),
        stat(
            "Busy",
            "The share of all GPU time in which a kernel ran, over five minutes.",
            f"{_sum('fleet:rigvitals_gpus_busy:sum')} / {gpus}",
            "percentunit",
        ),
        stat(
            "Wasted GPU-hours",
            f"Over the time range. {_WASTE}",
            total(_sum("fleet:rigvitals_gpus_wasted:sum")),
            "short",
        ).interval("1m"),
        stat(
            "GPU energy",
            "Over the time range. Hosts and cooling are not in it.",
            total(_sum("fleet:rigvitals_gpu_power_watts:sum")),
            "watth",
        ).interval("1m"),
    ]
    return [stats[:3], stats[3:]]


def _use():
    gpus = {
        "installed": _sum("fleet:rigvitals_gpus:count"),
        "allocated": _sum("fleet:rigvitals_gpus_allocated:count"),
        "busy": _sum("fleet:rigvitals_gpus_busy:sum"),
        "unhealthy": _sum("fleet:rigvitals_gpus_unhealthy:count"),
    }
    wasted = _now("namespace:rigvitals_gpus_wasted:sum")
    problems = _now("gpu_reason:rigvitals_problem:info", ', action!="none"')
    return [
        [
            graph("Allocated against used", "In GPUs. The gap between allocated and busy is the waste.", gpus, "short"),
            graph(
                "GPU power",
                "The sum over all GPUs, as a mean of five minutes.",
                {"power": _sum("fleet:rigvitals_gpu_power_watts:sum")},
                "watt",
            ),
        ],
        [
            table(
                "Who wastes GPUs",
                f"By namespace; outside Kubernetes, by kind of workload. {_WASTE}",
                ["kind", "namespace"],
                [Column("GPU-hours wasted", total(wasted), "short"), Column("GPUs wasted now", wasted, "short")],
                {"namespace": link_to("workloads", "namespace")},
            ).interval("5m"),
            table(
                "GPU problems",
                "The first 100 problems that the GPUs report now, and what each calls for.",
                ["node", "gpu", "reason", "action"],
                [
                    Column(
                        "State",
                        f"topk(100, {problems})",
                        "none",
                        mappings=words({1: ("present", "text")}),
                    )
                ],
                _TO_NODE | {"gpu": link_to("gpu", "node", "gpu")},
            ).no_value("none reported"),
        ],
    ]


def _worst():
    def ten(title, description, column, descending=True):
        pick = "topk" if descending else "bottomk"
        return table(
            title, description, ["node"], [column._replace(expr=f"{pick}(10, {column.expr})")], _TO_NODE, descending
        )

    unhealthy, missing = _now("node:rigvitals_gpus_unhealthy:count"), _now("node:rigvitals_gpus_missing:count")
    return [
        [
            ten(
                "Least healthy",
                "The ten nodes with the most unhealthy or missing GPUs, whichever are more: a lost GPU can be both.",
                Column("GPUs", f"{unhealthy} > {missing} or {missing}", "none", ANY_IS_BAD),
            ),
            ten(
                "Most waste",
                f"The ten nodes that waste the most GPUs now. {_WASTE}",
                Column("GPUs", _now("node:rigvitals_gpus_wasted:sum"), "short"),
            ),
            ten(
                "Hottest",
                "The ten nodes with a GPU nearest to its own temperature limit. Colours: GpuHot.",
                Column(
                    "Degrees left",
                    _now("node:rigvitals_temperature_headroom_celsius:min"),
                    "celsius",
                    of_alert("GpuHot"),
                ),
                descending=False,
            ),
            ten(
                "Least memory",
                "The ten nodes with the fullest host memory. Colours: HostMemoryHigh.",
                Column("Used", _now("node:rigvitals_memory_used:ratio"), "percentunit", of_alert("HostMemoryHigh")),
            ),
        ]
    ]
