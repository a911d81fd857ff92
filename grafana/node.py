"""Is the host keeping up with its GPUs?"""

from grafana.levels import ANY_IS_BAD, NOT_IN_SIGHT, of_alert, steps
from grafana.owners import owners_table
from grafana.page import CLUSTER, page, variable
from grafana.panels import Column, graph, link_to, stat, table
from grafana.problems import problems_table

N = f'{CLUSTER}, node=~"$node"'
_SIGMAS = steps("yellow", (-3, "yellow"), (3, "yellow"))
_ZSCORE = "Standard deviations from its recent mean, with lines at 3. A regular spike scores high and is no anomaly."


def _rate(metric, more=""):
    return f"rate({metric}{{{N}{more}}}[$__rate_interval])"


_CPU_BUSY = "1 - sum by (cluster, node) (avg by (cluster, node, mode) ({}))".format(
    _rate("node_cpu_seconds_total", ', mode=~"idle|iowait"')
)


def dashboard():
    sections = {
        "Now": [_answer(), [problems_table(N)]],
        "GPUs": _gpus(),
        "CPU and memory": _cpu_and_memory(),
        "Disk and network": _io(),
    }
    nodes = variable("node", "node:rigvitals_down:bool", CLUSTER)
    return page("node", "Node", "A host beside its GPUs.", [nodes], sections)


def _answer():
    return [
        stat(
            "Unhealthy GPUs",
            "Lost, or in need of a reset, a reboot, a repair or a replacement.",
            f"sum by (cluster) (node:rigvitals_gpus_unhealthy:count{{{N}}})",
            "none",
            ANY_IS_BAD,
        ).no_value("no GPU seen"),
        stat(
            "GPUs busy",
            "The share of GPU time in which a kernel ran, over five minutes.",
            f"avg by (cluster) (gpu:rigvitals_busy:ratio_5m{{{N}}})",
            "percentunit",
        ).no_value("no GPU seen"),
        stat("CPU busy", "Of the busiest chosen node.", f"max by (cluster) ({_CPU_BUSY})", "percentunit"),
        stat(
            "Memory used",
            "Of the fullest chosen node. Colours: HostMemoryHigh.",
            f"max by (cluster) (node:rigvitals_memory_used:ratio{{{N}}})",
            "percentunit",
            of_alert("HostMemoryHigh"),
        ),
        stat(
            "Out of memory in",
            "At the present trend. Colours: HostMemoryRunningOut.",
            f"min by (cluster) (rigvitals_memory_exhaustion_seconds{{{N}}}) "
            f'or -group by (cluster) (rigvitals_zscore{{{N}, signal="memory"}})',
            "s",
            of_alert("HostMemoryRunningOut"),
            NOT_IN_SIGHT,
        ),
        stat(
            "Fullest disk",
            "Of space or of inodes. Colours: HostDiskAlmostFull.",
            f"max by (cluster) (filesystem:rigvitals_used:ratio{{{N}}})",
            "percentunit",
            of_alert("HostDiskAlmostFull"),
        ),
    ]


def _gpus():
    each = "{{node}} GPU {{gpu}}"
    columns = [
        Column(
            "Problems",
            f'count by (cluster, node, gpu) (gpu_problem{{{N}, action!="none"}}) or 0 * gpu_up{{{N}}}',
            "none",
            ANY_IS_BAD,
        ),
        Column("Busy", f"gpu:rigvitals_busy:ratio_5m{{{N}}}", "percentunit"),
        Column("Memory", f"gpu_memory_used_bytes{{{N}}}", "bytes"),
        Column("Power", f"gpu_power_watts{{{N}}}", "watt"),
        Column("Degrees left", f"gpu:rigvitals_temperature_headroom_celsius:min{{{N}}}", "celsius", of_alert("GpuHot")),
    ]
    return [
        [
            table(
                "GPUs",
                "Click a GPU's number for its dashboard. Colours: GpuHot.",
                ["node", "gpu"],
                columns,
                {"gpu": link_to("gpu", "node", "gpu")},
            ),
            owners_table("Who holds them"),
        ],
        [
            graph(
                "GPU busy",
                "The share of the time in which a kernel ran.",
                {each: _rate("gpu_busy_seconds_total")},
                "percentunit",
            ),
            graph(
                "GPU memory used",
                "As a share of each card's memory.",
                {each: f"gpu_memory_used_bytes{{{N}}} / gpu_memory_total_bytes{{{N}}}"},
                "percentunit",
            ),
        ],
    ]


def _cpu_and_memory():
    def zscore(title, signal):
        lines = {"{{node}}": f'rigvitals_zscore{{{N}, signal="{signal}"}}'}
        return graph(title, _ZSCORE, lines, "none", _SIGMAS).axis_soft_min(-4).axis_soft_max(4)

    modes = _rate("node_cpu_seconds_total", ', mode=~"iowait|steal"')
    swap = f"node_memory_SwapTotal_bytes{{{N}}} - node_memory_SwapFree_bytes{{{N}}}"
    waiting = {f"{{{{node}}}} {r}": _rate(f"node_pressure_{r}_waiting_seconds_total") for r in ("cpu", "memory", "io")}
    return [
        [
            graph(
                "CPU",
                "The share of all cores that is busy, waits for I/O, or is taken by the hypervisor.",
                {"{{node}} busy": _CPU_BUSY, "{{node}} {{mode}}": f"avg by (cluster, node, mode) ({modes})"},
                "percentunit",
            ).interval("1m"),  # each point reads four series for each of hundreds of CPUs
            graph(
                "Memory",
                "The share that is not available to new work, huge pages apart. Lines: HostMemoryHigh.",
                {"{{node}}": f"node:rigvitals_memory_used:ratio{{{N}}}"},
                "percentunit",
                of_alert("HostMemoryHigh"),
            ),
        ],
        [
            zscore("CPU Z-score", "cpu"),
            zscore("Memory Z-score", "memory"),
        ],
        [
            graph(
                "Pressure", "The share of the time in which some task waited for each resource.", waiting, "percentunit"
            ),
            graph("Swap used", "Memory that is swapped out.", {"{{node}}": swap}, "bytes"),
            graph(
                "Paging",
                "Pages a second. Steady swapping slows everything on the host.",
                {
                    "{{node}} in": _rate("node_vmstat_pswpin"),
                    "{{node}} out": _rate("node_vmstat_pswpout"),
                    "{{node}} major faults": _rate("node_vmstat_pgmajfault"),
                },
                "short",
            ),
        ],
    ]


def _io():
    each, real = "{{node}} {{device}}", ', device!="lo"'
    faults = " + ".join(
        _rate(f"node_network_{way}_{kind}_total", real) for way in ("receive", "transmit") for kind in ("errs", "drop")
    )
    return [
        [
            graph(
                "Disk traffic",
                "Reads and writes of each block device.",
                {
                    f"{each} read": _rate("node_disk_read_bytes_total"),
                    f"{each} written": _rate("node_disk_written_bytes_total"),
                },
                "Bps",
            ),
            graph(
                "Disk busy",
                "The share of the time with a request in flight. An SSD can take more even at 100 %.",
                {each: _rate("node_disk_io_time_seconds_total")},
                "percentunit",
            ),
            graph(
                "Filesystems",
                "Used space or inodes, whichever is the fuller. Lines: HostDiskAlmostFull.",
                {"{{node}} {{mountpoint}}": f"filesystem:rigvitals_used:ratio{{{N}}}"},
                "percentunit",
                of_alert("HostDiskAlmostFull"),
            ),
        ],
        [
            graph(
                "Network traffic",
                "Of each interface. RDMA traffic passes these counters by.",
                {
                    f"{each} in": _rate("node_network_receive_bytes_total", real),
                    f"{each} out": _rate("node_network_transmit_bytes_total", real),
                },
                "Bps",
            ),
            graph("Network errors and drops", "In both directions.", {each: faults}, "pps"),
            graph(
                "InfiniBand traffic",
                "Of each port, RoCE too.",
                {
                    f"{each}:{{{{port}}}} in": _rate("node_infiniband_port_data_received_bytes_total"),
                    f"{each}:{{{{port}}}} out": _rate("node_infiniband_port_data_transmitted_bytes_total"),
                },
                "Bps",
            ).no_value("no adapter"),
        ],
    ]
