"""Is this GPU well, and what holds it back?"""

from grafana.levels import ANY_IS_BAD, NOT_IN_SIGHT, of_alert, words
from grafana.owners import owners_table
from grafana.page import CLUSTER, page, variable
from grafana.panels import Column, graph, link_to, stat, table, timeline

G = f'{CLUSTER}, node=~"$node", gpu=~"$gpu"'
EACH = "{{node}} GPU {{gpu}}"
_NO_GPM = "needs Hopper or later"


def _now(metric, more=""):
    return f"{metric}{{{G}{more}}}"


def _rate(metric):
    return f"rate({_now(metric)}[$__rate_interval])"


def dashboard():
    variables = [
        variable("node", "node:rigvitals_gpus:count", CLUSTER),
        variable("gpu", "gpu_up", CLUSTER, 'node=~"$node"', everything=True),
    ]
    sections = {
        "Now": [_answer(), _identity()],
        "Activity and memory": _activity(),
        "Power, heat and clocks": _power(),
        "Links": [_links()],
        "Errors": [_errors()],
        "MIG": [_mig()],
    }
    return page("gpu", "GPU", "Single GPUs in depth.", variables, sections)


def _answer():
    return [
        stat(
            "Problems",
            "Those that call for an operator or are worth watching. The table names them.",
            f"""count by (cluster) ({_now("gpu_problem", ', action!="none"')}) """
            f"or 0 * group by (cluster) ({_now('gpu_up')})",
            "none",
            ANY_IS_BAD,
        ),
        stat(
            "Busy",
            "The share of the time in which a kernel ran, over five minutes.",
            f"avg by (cluster) ({_now('gpu:rigvitals_busy:ratio_5m')})",
            "percentunit",
        ),
        stat(
            "Out of memory in",
            "At the present trend, for the first of the chosen GPUs. Colours: GpuMemoryRunningOut.",
            f"min by (cluster) ({_now('gpu_memory_exhaustion_seconds')}) "
            f"or -group by (cluster) ({_now('gpu_memory_used_bytes')})",
            "s",
            of_alert("GpuMemoryRunningOut"),
            NOT_IN_SIGHT,
        ),
        stat("Power", "The sum over the chosen GPUs.", f"sum by (cluster) ({_now('gpu_power_watts')})", "watt"),
        stat(
            "Degrees left",
            "To the card's own limit, for the hottest of the chosen GPUs. Colours: GpuHot.",
            f"min by (cluster) ({_now('gpu:rigvitals_temperature_headroom_celsius:min')})",
            "celsius",
            of_alert("GpuHot"),
        ),
        stat(
            "Throttled",
            "The share of five minutes lost to heat or the power supply. Colours: GpuThrottled.",
            f"max by (cluster) ({_now('gpu:rigvitals_throttled:ratio_5m')})",
            "percentunit",
            of_alert("GpuThrottled"),
        ),
    ]


def _identity():
    up = Column(
        "State",
        f"{_now('gpu_info')} * on (cluster, node, gpu, uuid) group_left () {_now('gpu_up')}",
        "none",
        mappings=words({0: ("lost", "red"), 1: ("answers", "green")}),
    )
    return [
        table(
            "Cards",
            "What to quote to the vendor.",
            ["node", "gpu", "name", "uuid", "serial", "pci_bus_id", "driver"],
            [up],
            {"node": link_to("node", "node")},
            descending=False,
        ),
        table(
            "What is wrong",
            "Each problem of the time range, and what it calls for.",
            ["node", "gpu", "reason", "action"],
            [
                Column(
                    "State",
                    f"{_now('gpu_problem')} or 0 * last_over_time({_now('gpu_problem')}[$__range])",
                    "none",
                    mappings=words({0: ("over", "green"), 1: ("present", "red")}),
                )
            ],
        ).no_value("nothing reported"),
        owners_table("Owners", 'gpu=~"$gpu"'),
    ]


def _activity():
    zscores = _now("rigvitals_zscore", ', signal=~"gpu_.+"')
    units = {"SMs": "gpu_sm_active_ratio", "tensor cores": "gpu_tensor_active_ratio"}
    return [
        [
            graph(
                "Busy",
                "The share of the time in which a kernel ran. One small kernel is enough for 100 %.",
                {EACH: _rate("gpu_busy_seconds_total")},
                "percentunit",
            ),
            graph(
                "Compute",
                "How much of the chip those kernels use.",
                {f"{EACH} {unit}": _now(metric) for unit, metric in units.items()},
                "percentunit",
            ).no_value(_NO_GPM),
            graph(
                "Memory bandwidth", "The share in use.", {EACH: _now("gpu_memory_bandwidth_ratio")}, "percentunit"
            ).no_value(_NO_GPM),
        ],
        [
            graph(
                "Memory",
                "Allocated memory, and the most that a chosen card has.",
                {
                    EACH: _now("gpu_memory_used_bytes"),
                    "capacity": f"max by (cluster) ({_now('gpu_memory_total_bytes')})",
                },
                "bytes",
            ),
            graph(
                "Z-scores",
                "Standard deviations of each signal from its recent mean, for the GPU that is furthest off.",
                {"{{signal}}": f"max by (cluster, signal) (abs({zscores}))"},
                "none",
            ),
        ],
    ]


def _power():
    reasons = f"max by (cluster, node, gpu, reason) (max_over_time({_now('gpu_throttled')}[$__rate_interval]) == 1)"
    return [
        [
            graph(
                "Power",
                "The draw, the highest sample between scrapes, and the lowest cap among the chosen GPUs.",
                {
                    EACH: _now("gpu_power_watts"),
                    f"{EACH} peak": f"max_over_time({_now('gpu_power_peak_watts')}[$__rate_interval])",
                    "limit": f"min by (cluster) ({_now('gpu_power_limit_watts')})",
                },
                "watt",
            ),
            graph(
                "Temperature",
                "Of chip and memory.",
                {EACH: _now("gpu_temperature_celsius"), f"{EACH} memory": _now("gpu_memory_temperature_celsius")},
                "celsius",
            ),
            graph(
                "Degrees left",
                "To the nearest of the card's own limits. Lines: GpuHot.",
                {EACH: _now("gpu:rigvitals_temperature_headroom_celsius:min")},
                "celsius",
                of_alert("GpuHot"),
            ),
        ],
        [
            graph(
                "Clocks",
                "The SM clock falls when the card is idle or throttled.",
                {f"{EACH} {{{{clock}}}}": _now("gpu_clock_hertz", ', clock=~"sm|memory"')},
                "hertz",
            ),
            timeline(
                "Throttle reasons",
                "What held the clocks down. sw_power_cap is normal under full load.",
                {f"{EACH} {{{{reason}}}}": reasons},
                {1: ("throttled", "orange")},
            )
            .no_value("none reported")
            .interval("1m"),
        ],
    ]


def _links():
    way = f"{EACH} {{{{direction}}}}"
    generation = f"{_now('gpu_pcie_link_generation')} / {_now('gpu_pcie_link_generation_max')}"
    return [
        graph("PCIe traffic", "Out of (tx) and into (rx) the GPU.", {way: _now("gpu_pcie_bytes_per_second")}, "Bps"),
        graph("NVLink traffic", "Payload over all links.", {way: _rate("gpu_nvlink_bytes_total")}, "Bps").no_value(
            "no NVLink"
        ),
        graph(
            "Link state",
            "Each as a share of its best. The PCIe generation drops when the GPU is idle.",
            {
                f"{EACH} PCIe lanes": f"{_now('gpu_pcie_link_width')} / {_now('gpu_pcie_link_width_max')}",
                f"{EACH} PCIe generation": generation,
                f"{EACH} NVLinks up": f"avg by (cluster, node, gpu) ({_now('gpu_nvlink_up')})",
            },
            "percentunit",
        ),
    ]


def _errors():
    kind = f"{EACH} {{{{kind}}}}"
    xids = Column(
        "Last seen", f"1000 * max_over_time({_now('gpu_xid_last_timestamp_seconds')}[$__range])", "dateTimeFromNow"
    )
    return [
        table("XIDs", "The driver's error codes, newest first.", ["node", "gpu", "xid"], [xids])
        .no_value("none reported")
        .height(8),
        graph(
            "Memory errors",
            "ECC errors since the last reset. Any uncorrected one calls for a reset.",
            {kind: _now("gpu_ecc_errors_total")},
            "short",
        ),
        graph(
            "Remapped rows",
            "Memory rows replaced over the card's life.",
            {kind: _now("gpu_remapped_rows_total")},
            "short",
        ),
        graph(
            "Link errors",
            "A second. A steady rate points at a riser, a cable or a badly seated card.",
            {
                f"{EACH} PCIe replay": _rate("gpu_pcie_replays_total"),
                f"{EACH} NVLink {{{{kind}}}}": _rate("gpu_nvlink_errors_total"),
            },
            "short",
        ),
    ]


def _mig():
    each = f"{EACH} instance {{{{gpu_instance}}}} ({{{{profile}}}})"
    return [
        graph(
            "MIG memory used",
            "As a share of each instance's memory. In Kubernetes it needs access.mig.",
            {each: f"{_now('gpu_mig_memory_used_bytes')} / {_now('gpu_mig_memory_total_bytes')}"},
            "percentunit",
        ).no_value("no MIG"),
        graph(
            "MIG activity",
            "The share of the time in which each instance's engine was busy.",
            {each: _now("gpu_mig_graphics_active_ratio")},
            "percentunit",
        ).no_value("no MIG, or older than Hopper"),
    ]
