"""Will this pod or job run out of memory, what holds it back, and what does it cost?"""

from grafana.levels import ANY_IS_BAD, NOT_IN_SIGHT, of_alert, words
from grafana.owners import WORKLOAD, with_user
from grafana.page import CLUSTER, derived, page, variable
from grafana.panels import Column, graph, link_to, stat, table, timeline

NAMESPACES = f'{CLUSTER}, namespace=~"$namespace"'
W = f'{NAMESPACES}, workload=~"$workload"'
WHOSE = 'user=~"$user", account=~"$account"'
INFO = f"workload_info{{{W}, {WHOSE}}}"
SEEN = f"last_over_time({INFO}[$__range])"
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


def _named(metric, more=""):
    return f"{metric}{{{W}{more}}}"


def _theirs(series, info=INFO):
    """Only those of the chosen users and accounts: a job's id can be someone else's in another cluster."""
    return f"(({series}) and on ({WORKLOAD}) {info})"


def _now(metric):
    return _theirs(_named(metric))


def _rate(metric):
    return _theirs(f"rate({_named(metric)}[$__rate_interval])")


def _over_range(function, metric):
    return _theirs(f"{function}({_named(metric)}[$__range])", SEEN)


def _running():
    """`workload_info` outlasts a workload. The gauges of what it uses do not."""
    gauges = "workload_memory_bytes", "workload_gpu_allocated", "workload_gpu_memory_bytes"
    return _theirs(" or ".join(map(_named, gauges)))


def _kills(by):
    """`increase` misses the count at which a new series starts, and `floor` takes off what it extrapolates."""
    kills = _named("workload_oom_kills_total")
    first = f"min_over_time({kills}[$__range]) unless last_over_time({kills}[1h] offset $__range)"
    both = f'floor(increase({kills}[$__range])) or label_replace({first}, "part", "first", "", "")'
    return f"sum by ({by}) ({_theirs(both, SEEN)})"


def _on_its_gpus(signal):
    """A GPU's signal, with the name of each chosen workload that holds the GPU."""
    owner = _now("gpu_workload:rigvitals_owner:info")
    return f"{owner} * on (cluster, node, gpu, uuid) group_left () {signal}{{{CLUSTER}}}"


def dashboard():
    variables = [
        variable("namespace", "workload_info", CLUSTER, everything=True),
        variable("user", "workload_info", NAMESPACES, everything=True),
        variable("account", "workload_info", NAMESPACES, 'user=~"$user"', everything=True),
        variable("workload", "workload_info", NAMESPACES, WHOSE),
        derived("hosts", "node", INFO),  # or a graph of training would read every run of the fleet
    ]
    sections = {
        "Now": [_answer(), [_chosen(), _overview()]],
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
            f"min by (cluster) ({_now('workload_memory_exhaustion_seconds')}) "
            f"or -group by (cluster) ({_now('workload_memory_bytes')})",
            "s",
            of_alert("WorkloadMemoryRunningOut"),
            NOT_IN_SIGHT,
        ),
        stat(
            "Memory of limit",
            "Memory that cannot be reclaimed, in the fullest container. Colours: WorkloadMemoryHigh.",
            f"max by (cluster) ({_now('container:rigvitals_memory_used:ratio')})",
            "percentunit",
            of_alert("WorkloadMemoryHigh"),
        ),
        stat("OOM kills", "Processes killed for memory in the time range.", _kills("cluster"), "none", ANY_IS_BAD),
        stat(
            "GPUs busy",
            "The mean over its GPUs, of five minutes. Colours: GpuAllocatedIdle.",
            f"avg by (cluster) ({_on_its_gpus('gpu:rigvitals_busy:ratio_5m')})",
            "percentunit",
            of_alert("GpuAllocatedIdle"),
        ).no_value("no GPU seen"),
        stat(
            "Starved",
            "The share of ten minutes in which a GPU waited for the CPU, storage or transfers. Colours: GpuStarved.",
            f"max by (cluster) ({_on_its_gpus('gpu:rigvitals_starved:ratio_10m')})",
            "percentunit",
            of_alert("GpuStarved"),
        ).no_value("no GPU seen"),
        stat(
            "GPU energy",
            "Its share of the GPUs' energy in the time range.",
            f"sum by (cluster) ({_over_range('increase', 'workload_gpu_energy_joules_total')}) / 3600",
            "watth",
        ).no_value("no GPU seen"),
    ]


def _chosen():
    silent = f'node:rigvitals_down:bool{{{CLUSTER}, node=~"$hosts"}} == 1'
    state = f"{SEEN} and on ({WORKLOAD}) {_running()} or -({SEEN} and on (cluster, node) {silent}) or 0 * {SEEN}"
    states = words({1: ("running", "green"), 0: ("not running", "text"), -1: ("node silent", "yellow")})
    columns = [
        Column("State", state, "none", mappings=states),
        Column("Peak memory", _over_range("max_over_time", "workload_memory_peak_bytes"), "bytes"),
        Column("Limit", _over_range("last_over_time", "workload_memory_limit_bytes"), "bytes"),
        Column("OOM kills", _kills(WORKLOAD), "none", ANY_IS_BAD),
    ]
    about = (
        "Each chosen workload on each of its nodes in the time range, running or not."
        " The peak includes page cache. Of a pod's containers, it shows the highest peak and the highest limit."
    )
    labels = ["workload", "user", "account", "node"]
    return table("Chosen workloads", about, labels, columns, {"node": link_to("node", "node")})


def _overview():
    owner = with_user(f"gpu_workload:rigvitals_owner:info{{{NAMESPACES}}}", f"workload_info{{{NAMESPACES}, {WHOSE}}}")
    busy = f"({owner} * on (cluster, node, gpu, uuid) group_left () gpu:rigvitals_busy:ratio_5m{{{CLUSTER}}})"
    memory = f"max by ({WORKLOAD}) (container:rigvitals_memory_used:ratio{{{NAMESPACES}}})"
    by = "by (cluster, workload, user, account)"
    columns = [
        Column("GPUs idle", f"sum {by} (1 - {busy})", "short"),
        Column("GPUs", f"count {by} ({owner})", "none"),
        Column(
            "Memory of limit",
            f"{owner} * on ({WORKLOAD}) group_left () {memory}",
            "percentunit",
            of_alert("WorkloadMemoryHigh"),
        ),
    ]
    about = (
        "Every workload of the chosen namespaces, users and accounts that holds a GPU now. Click one to choose it."
        " Colours: WorkloadMemoryHigh."
    )
    link = link_to("workloads", "workload", keep=("namespace", "user", "account"))
    return table("GPU workloads", about, ["workload", "user", "account"], columns, {"workload": link})


def _memory():
    return [
        graph(
            "Memory against its limit",
            "The working set, which includes page cache in use, the peak so far, and the limit.",
            {
                PART: _now("workload_memory_bytes"),
                f"{PART} peak": _now("workload_memory_peak_bytes"),
                f"{PART} limit": _now("workload_memory_limit_bytes"),
            },
            "bytes",
        ),
        graph(
            "Time to OOM",
            "There is a line only while memory heads for the limit. Lines: WorkloadMemoryRunningOut.",
            {PART: _now("workload_memory_exhaustion_seconds")},
            "s",
            of_alert("WorkloadMemoryRunningOut"),
        ).no_value("no forecast"),
        graph(
            "GPU memory",
            "What its processes hold on each GPU.",
            {f"{EACH} GPU {{{{gpu}}}}": f"sum by (cluster, node, workload, gpu) ({_now('workload_gpu_memory_bytes')})"},
            "bytes",
        ).no_value("no GPU seen"),
    ]


def _bottlenecks():
    numbered = list(enumerate(BOUNDS, 1))
    verdicts = " or ".join(
        "{} * {}".format(n, _named("workload_bottleneck", f', bound="{bound}"')) for n, bound in numbered
    )
    on_gpu = f"{EACH} GPU {{{{gpu}}}}"
    return [
        [
            timeline(
                "Bottleneck",
                "What held each workload back.",
                {EACH: f"max by (cluster, node, workload) ({_theirs(verdicts)})"},
                {number: (bound, BOUNDS[bound]) for number, bound in numbered},
            ),
        ],
        [
            graph(
                "GPU utilisation",
                "Its share of each GPU's time.",
                {on_gpu: f"sum by (cluster, node, workload, gpu) ({_now('workload_gpu_utilization_ratio')})"},
                "percentunit",
            ).no_value("no GPU seen"),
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
                    PART: f"sum by (cluster, node, workload, container) ({_rate('workload_cpu_seconds_total')})",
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
            {"{{workload}}": f"sum by (cluster, workload) ({_rate(energy)})"},
            "watt",
        )
        .no_value("no GPU seen")
        .height(9),
        table(
            "GPU energy by GPU",
            "Over the time range. Click a GPU's number for its dashboard.",
            ["workload", "node", "gpu"],
            [Column("Energy", f"sum without (container, uuid) ({_over_range('increase', energy)}) / 3600", "watth")],
            {"node": link_to("node", "node"), "gpu": link_to("gpu", "node", "gpu")},
        ),
    ]


def _training():
    among = f'{{{NAMESPACES}, node=~"$hosts"}}'

    def chosen(runs):
        """A run in a pod is matched by the pod; any other run has only its node to go by."""
        return f"({runs} and on (cluster, node, namespace, pod) {_running()})"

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
