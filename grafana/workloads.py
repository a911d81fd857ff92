"""Will this pod or job run out of memory, what holds it back, and what does it cost?"""

from grafana.levels import ANY_IS_BAD, NOT_IN_SIGHT, of_alert
from grafana.page import derived, page, variable
from grafana.panels import Column, graph, link_to, stat, table, timeline

W = 'namespace=~"$namespace", workload=~"$workload"'
EACH = "{{workload}} on {{node}}"
PART = "{{workload}} {{container}} on {{node}}"
BOUNDS = {
    "compute": "green",
    "memory_bandwidth": "semi-dark-blue",
    "cpu": "orange",
    "io": "yellow",
    "transfer": "purple",
    "memory_capacity": "dark-red",
    "throttled": "red",
    "idle": "gray",
    "unknown": "transparent",
}


def _now(metric, more=""):
    return f"{metric}{{{W}{more}}}"


def _rate(metric, more=""):
    return f"rate({_now(metric, more)}[$__rate_interval])"


def _on_its_gpus(signal):
    """A GPU's signal, with the name of each chosen workload that holds the GPU."""
    return f"{_now('gpu_workload:rigvitals_owner:info')} * on (node, gpu, uuid) group_left () {signal}"


def dashboard():
    variables = [
        variable("namespace", "workload_info", everything=True),
        variable("workload", "workload_info", 'namespace=~"$namespace"'),
        derived("hosts", "node", f"workload_info{{{W}}}"),  # or a graph of training would read every run of the fleet
    ]
    sections = {
        "Now": [_answer(), [_overview()]],
        "Memory": [_memory()],
        "What holds it back": _bottlenecks(),
        "Energy and training": [_energy(), _training()],
    }
    return page("workloads", "Workloads", "Pods, containers, Slurm jobs and processes.", variables, sections)


def _answer():
    return [
        stat(
            "Out of memory in",
            "At the present trend, for the first to reach its limit. Colours: WorkloadMemoryRunningOut.",
            f"min({_now('workload_memory_exhaustion_seconds')}) or -group({_now('workload_memory_bytes')})",
            "s",
            of_alert("WorkloadMemoryRunningOut"),
        ).mappings(NOT_IN_SIGHT),
        stat(
            "Memory of limit",
            "Memory that cannot be reclaimed, in the fullest container. Colours: WorkloadMemoryHigh.",
            f"max({_now('container:rigvitals_memory_used:ratio')})",
            "percentunit",
            of_alert("WorkloadMemoryHigh"),
        ),
        stat(
            "OOM kills",
            "Processes killed for memory in the time range.",
            f"round(sum(increase({_now('workload_oom_kills_total')}[$__range])))",
            "none",
            ANY_IS_BAD,
        ),
        stat(
            "GPUs busy",
            "The mean over its GPUs, of five minutes. Colours: GpuAllocatedIdle.",
            f"avg({_on_its_gpus('gpu:rigvitals_busy:ratio_5m')})",
            "percentunit",
            of_alert("GpuAllocatedIdle"),
        ).no_value("no GPU"),
        stat(
            "Starved",
            "The share of ten minutes in which a GPU waited for the CPU, storage or transfers. Colours: GpuStarved.",
            f"max({_on_its_gpus('gpu:rigvitals_starved:ratio_10m')})",
            "percentunit",
            of_alert("GpuStarved"),
        ).no_value("no GPU"),
        stat(
            "GPU energy",
            "Its share of the GPUs' energy in the time range.",
            f"sum(increase({_now('workload_gpu_energy_joules_total')}[$__range])) / 3600",
            "watth",
        ).no_value("no GPU"),
    ]


def _overview():
    owner = 'gpu_workload:rigvitals_owner:info{namespace=~"$namespace"}'
    on_gpus = f"({owner} * on (node, gpu, uuid) group_left () gpu:rigvitals_busy:ratio_5m)"
    memory = 'container:rigvitals_memory_used:ratio{namespace=~"$namespace"}'
    columns = [
        Column("GPUs idle", f"sum by (workload) (1 - {on_gpus})", "short"),
        Column("GPUs", f"count by (workload) ({owner})", "none"),
        Column("Memory of limit", f"{memory} and on (workload) {owner}", "percentunit", of_alert("WorkloadMemoryHigh")),
    ]
    about = (
        "Every workload of the chosen namespaces that holds a GPU. Click one to choose it. Colours: WorkloadMemoryHigh."
    )
    return table("GPU workloads", about, ["workload"], columns, {"workload": link_to("workloads", "workload")})


def _memory():
    return [
        graph(
            "Memory against its limit",
            "The working set, which includes page cache in use, and the limit.",
            {PART: _now("workload_memory_bytes"), f"{PART} limit": _now("workload_memory_limit_bytes")},
            "bytes",
        ),
        graph(
            "Time to OOM",
            "There is a line only while memory heads for the limit. Lines: WorkloadMemoryRunningOut.",
            {PART: _now("workload_memory_exhaustion_seconds")},
            "s",
            of_alert("WorkloadMemoryRunningOut"),
        ).no_value("not in sight"),
        graph(
            "GPU memory",
            "What its processes hold on each GPU.",
            {f"{EACH} GPU {{{{gpu}}}}": f"sum by (node, workload, gpu) ({_now('workload_gpu_memory_bytes')})"},
            "bytes",
        ).no_value("no GPU"),
    ]


def _bottlenecks():
    numbered = list(enumerate(BOUNDS, 1))
    verdicts = " or ".join(
        "{} * {}".format(n, _now("workload_bottleneck", f', bound="{bound}"')) for n, bound in numbered
    )
    on_gpu = f"{EACH} GPU {{{{gpu}}}}"
    return [
        [
            timeline(
                "Bottleneck",
                "What held each workload back.",
                {EACH: f"max by (node, workload) ({verdicts})"},
                {number: (bound, BOUNDS[bound]) for number, bound in numbered},
            ),
        ],
        [
            graph(
                "GPU utilisation",
                "Its share of each GPU's time.",
                {on_gpu: f"sum by (node, workload, gpu) ({_now('workload_gpu_utilization_ratio')})"},
                "percentunit",
            ).no_value("no GPU"),
            graph(
                "Stragglers",
                "How far each GPU's busy time and clock are behind the workload's others. Lines: GpuStraggler.",
                {on_gpu: f"clamp_min({_now('gpu_workload:rigvitals_lag:ratio_5m')}, 0)"},
                "percentunit",
                of_alert("GpuStraggler"),
            ).no_value("no busy GPU"),
            graph(
                "CPU against its limit",
                "In cores. A loader that sits at the limit starves the GPU.",
                {
                    PART: f"sum by (node, workload, container) ({_rate('workload_cpu_seconds_total')})",
                    f"{PART} limit": _now("workload_cpu_limit_cores"),
                },
                "short",
            ),
            graph(
                "Waiting",
                "The share of the time in which some of its tasks waited for each resource.",
                {f"{PART} {{{{resource}}}}": _rate("workload_pressure_waiting_seconds_total")},
                "percentunit",
            ),
        ],
    ]


def _energy():
    energy = "workload_gpu_energy_joules_total"
    return [
        graph(
            "GPU power",
            "Its share of the GPUs' power.",
            {"{{workload}}": f"sum by (workload) ({_rate(energy)})"},
            "watt",
        )
        .no_value("no GPU")
        .height(9),
        table(
            "GPU energy by GPU",
            "Over the time range. Click a GPU's number for its dashboard.",
            ["workload", "node", "gpu"],
            [Column("Energy", f"sum by (workload, node, gpu) (increase({_now(energy)}[$__range])) / 3600", "watth")],
            {"node": link_to("node", "node"), "gpu": link_to("gpu", "node", "gpu")},
        ),
    ]


def _training():
    among = '{namespace=~"$namespace", node=~"$hosts"}'

    def chosen(runs):
        """A run in a pod is matched by the pod; any other run has only its node to go by."""
        return f"({runs} and on (node, namespace, pod) {_now('workload_info')})"

    def rate(metric):
        return chosen(f"rate({metric}{among}[$__rate_interval])")

    steps, each, absent = rate("training_steps_total"), "{{run}} rank {{rank}}", "not published"
    return [
        graph(
            "Training speed", "Steps a second, where the training loop publishes them.", {each: steps}, "short"
        ).no_value(absent),
        graph(
            "Time a step",
            "The mean length of a step.",
            {each: f"{rate('training_step_seconds_total')} / ({steps} > 0)"},
            "s",
        ).no_value(absent),
        graph(
            "Energy a step",
            "The GPU energy that a step takes.",
            {each: f"{rate('training_energy_joules_total')} / ({steps} > 0)"},
            "joule",
        ).no_value(absent),
        graph(
            "Inside the pool",
            "GPU memory as the framework's allocator sees it. The driver sees only the pool.",
            {
                f"{each} device {{{{device}}}} {part}": chosen(f"training_allocator_{part}_bytes{among}")
                for part in ("used", "peak", "pool")
            },
            "bytes",
        ).no_value(absent),
    ]
