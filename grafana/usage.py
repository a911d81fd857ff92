"""Who held the GPUs, how much of that was waste, and what did it cost? The figures of `rigvitals usage`."""

from grafana_foundation_sdk.builders.common import TableSortByFieldState

from grafana.page import CLUSTER, number, one_of, page
from grafana.panels import Column, graph, link_to, stat, table

ROWS = ("namespace", "user", "account", "workload", "node", "model")
MAX_WORKLOADS = 200
_HELD, _UNOWNED = 'unowned="false"', 'unowned="true"'
_JOULES_PER_KWH = 3_600_000
_PRICES = {
    "gpu_hours": "($price_gpu_hour)",
    "gpu_energy_joules": f"($price_kwh) / {_JOULES_PER_KWH}",
    "cpu_hours": "($price_cpu_hour)",
}
_LABELS = ["namespace", "user", "account", "kind", "workload", "node", "model", "note"]
_WASTE = "Time in which a GPU was held and ran no kernel. Time with no reading of activity is neither busy nor wasted."


def _total(record, figure, *matchers, window="$__range"):
    selector = ", ".join([CLUSTER, f'figure="{figure}"', *matchers])
    return f"sum_over_time({record}{{{selector}}}[{window}])"


def _fleet(figure, *matchers, window="$__range"):
    return f"sum by (cluster) ({_total('fleet:rigvitals_usage:step', figure, *matchers, window=window)})"


def _rows(figure, *matchers):
    return _total("row:rigvitals_usage:step", figure, 'per=~"$by"', *matchers)


def _with_unowned(figure):
    return f'{_rows(figure)} or label_replace({_fleet(figure, _UNOWNED)}, "note", "(unowned)", "", "")'


def _cost(amount, by):
    """There is none without a price, or where a figure that has a price is unknown in the whole cluster."""
    parts = [f'label_replace(({amount(f)}) * {price}, "figure", "{f}", "", "")' for f, price in _PRICES.items()]
    hours = _fleet("gpu_hours")
    unknown = [f"({hours} * {_PRICES[f]} > 0 unless {_fleet(f)})" for f in ("gpu_energy_joules", "cpu_hours")]
    return f"sum by ({by}) ({' or '.join(parts)}) > 0 unless on (cluster) ({' or '.join(unknown)})"


def _listed(rows):
    """Every row that is no workload, since those match the cluster's own series, and the workloads of most waste."""
    of_workloads = 'per="workload"'
    waste = f"{_rows('gpu_idle_hours', of_workloads)} or ignoring (figure) 0 * {_rows('gpu_hours', of_workloads)}"
    clusters = f"group by (cluster) (last_over_time(fleet:rigvitals_usage_clock:time{{{CLUSTER}}}[$__range]))"
    return f"({rows}) and on (cluster, kind, workload) (topk by (cluster) ({MAX_WORKLOADS}, {waste}) or {clusters})"


def dashboard():
    variables = [
        one_of("by", ROWS),
        number("price_gpu_hour", "Price of a GPU-hour"),
        number("price_kwh", "of a kWh"),
        number("price_cpu_hour", "of a CPU-hour"),
    ]
    sections = {"In the time range": [*_answer(), [_table()]], "Over time": [[_graph()]]}
    description = "Who held the GPUs, and what they did with them. For a bill, use `rigvitals usage`."
    return page("usage", "Usage", description, variables, sections).time("now-30d", "now").refresh("")


def _answer():
    def hours(title, description, figure, whose):
        # One that nobody had is 0, as long as the others had some.
        return stat(title, description, f"{_fleet(figure, whose)} or 0 * {_fleet(figure)}", "locale")

    # The record has a sample an hour, which a shorter time range would miss.
    gpus = " or ".join(f"max_over_time(node:rigvitals_gpus:hourly{{{CLUSTER}}}[{w}])" for w in ("$__range", "1h"))
    return [
        [
            hours("GPU-hours held", "A shared GPU counts once, and a MIG instance as its part.", "gpu_hours", _HELD),
            stat("Busy", "The held GPU-hours in which a kernel ran.", _fleet("gpu_busy_hours", _HELD), "locale"),
            stat("Wasted", _WASTE, _fleet("gpu_idle_hours", _HELD), "locale"),
            hours("Unowned", "GPU-hours that no workload held.", "gpu_hours", _UNOWNED),
        ],
        [
            stat(
                "GPU energy",
                "Of all GPUs, held or not. Hosts and cooling are not in it.",
                f"{_fleet('gpu_energy_joules')} / 3600",
                "watth",
            ),
            stat(
                "Cost",
                "GPU-hours, unowned ones too, energy and CPU-hours, at the prices in the boxes above.",
                _cost(_fleet, "cluster"),
                "locale",
            ).no_value("No price, or no data"),
            stat(
                "Coverage",
                "The GPU-hours that were seen, of those that every node's GPUs would have in the whole time range. "
                "The rest is in no figure: a node was silent or not in the fleet, or the rules did not run.",
                f"clamp_max({_fleet('gpu_hours')} / (sum by (cluster) ({gpus}) * $__range_s / 3600 > 0), 1)",
                "percentunit",
            ),
        ],
    ]


def _table():
    columns = {
        "GPU-hours": _with_unowned("gpu_hours"),
        "Busy": _with_unowned("gpu_busy_hours"),
        "Idle": _with_unowned("gpu_idle_hours"),
        "kWh": f"({_with_unowned('gpu_energy_joules')}) / {_JOULES_PER_KWH}",
        "CPU-hours": _rows("cpu_hours"),
        "OOM kills": _rows("oom_kills"),
        "Cost": _cost(_with_unowned, ", ".join(["cluster", *_LABELS])),
    }
    links = {label: link_to("workloads", label) for label in ("namespace", "user", "account", "workload")}
    panel = table(
        "Who used the GPUs",
        "The most idle GPU-hours first. A row with no name has the workloads that lack the label, and (unowned) the "
        f"GPUs that nobody held. By workload, it lists the {MAX_WORKLOADS} holders of GPUs that wasted most.",
        _LABELS,
        [Column(title, _listed(expr), "locale") for title, expr in columns.items()],
        links | {"node": link_to("node", "node")},
    )
    return panel.height(14).sort_by([TableSortByFieldState().display_name("Idle").desc(True)])


def _graph():
    lines = {
        "held": ("gpu_hours", _HELD),
        "busy": ("gpu_busy_hours", _HELD),
        "wasted": ("gpu_idle_hours", _HELD),
        "unowned": ("gpu_hours", _UNOWNED),
    }
    means = {name: f"{_fleet(*of, window='$__interval')} * 3600000 / $__interval_ms" for name, of in lines.items()}
    description = "In GPUs, as the mean of each step. Held and unowned add up to the GPUs that were seen."
    return graph("Held, busy and unowned", description, means, "short").interval("10m")
