"""Two made-up clusters whose nodes, GPUs and jobs have the same names, with steady figures that a test can work out.

| node | has |
|---|---|
| 007 | GPU 0, busy with job 4242; GPU 1, hot, and left empty by job 4243; GPU 2, lost; job 4100, killed and gone |
| kube | a pod that trains on GPU 0, and one that was killed before the time range |
| login | no GPU |
| flaky | job 4300, until its exporter fell silent in the east |

A series is a name, its labels, and a number or a function of the time. Time is in seconds, and 0 is the present.
"""

from typing import NamedTuple

GIB = 2**30
EVERYTHING = {
    "node": ("007", "flaky", "kube", "login"),
    "workload": ("4100", "4242", "4243", "4300", "team/train", "team/web"),
    "price_gpu_hour": 2,
}
# A second scaling policy, whose rules run in the Prometheus that holds both clusters.
CENTRAL = [(f"rigvitals:autoscale_{which}_replicas", {"policy": "workers"}, 1) for which in ("observed", "previous")]


class Cluster(NamedTuple):
    user: str  # of job 4242
    account: str
    busy: float  # its GPU
    watts: float
    memory_gib: float
    silent: bool  # the node `flaky`


CLUSTERS = {"east": Cluster("alice", "0815", 0.9, 300, 20, True), "west": Cluster("carol", "bio", 0.6, 400, 30, False)}


def rising(rate):
    return lambda t: rate * (t + 100_000)


def between(start, end, value):
    return lambda t: (value(t) if callable(value) else value) if start <= t <= end else None


def labelled(series, **labels):
    return [(name, own | labels, value) for name, own, value in series]


def _plain(**values):
    return [(name, {}, value) for name, value in values.items()]


def _each(name, label, **values):
    return [(name, {label: key}, value) for key, value in values.items()]


def _host(cluster):
    yield from _plain(
        up=1,
        node_memory_MemTotal_bytes=100 * GIB,
        node_memory_MemAvailable_bytes=(100 - cluster.memory_gib) * GIB,
        node_memory_SwapTotal_bytes=8 * GIB,
        node_memory_SwapFree_bytes=7 * GIB,
        **{f"node_vmstat_{event}": rising(5) for event in ("pswpin", "pswpout", "pgmajfault")},
        **{f"node_pressure_{what}_waiting_seconds_total": rising(0.02) for what in ("cpu", "memory", "io")},
    )
    modes = {"idle": rising(0.95 - cluster.busy), "iowait": rising(0.05), "steal": rising(0)}
    yield from labelled(_each("node_cpu_seconds_total", "mode", **modes), cpu="0")
    yield from _each("rigvitals_zscore", "signal", cpu=0.5, memory=-1.25)
    space = _plain(node_filesystem_size_bytes=100 * GIB, node_filesystem_avail_bytes=13 * GIB)
    yield from labelled([*space, *_plain(node_filesystem_readonly=0)], mountpoint="/")
    disk = {f"node_disk_{way}_bytes_total": rising(2e6) for way in ("read", "written")}
    yield from labelled(_plain(**disk, node_disk_io_time_seconds_total=rising(0.25)), device="sda")
    for way in ("receive", "transmit"):
        for what, rate in {"bytes": 5e6, "errs": 0, "drop": 1}.items():
            yield f"node_network_{way}_{what}_total", {"device": "eth0"}, rising(rate)
    for way in ("received", "transmitted"):
        yield f"node_infiniband_port_data_{way}_bytes_total", {"device": "mlx5_0", "port": "1"}, rising(2e10)


def _card(index, up=1):
    info = {"name": "NVIDIA H100", "driver": "595.80", "serial": f"032402105432{index}", "pci_bus_id": f"0:{index}:0.0"}
    return [("gpu_info", info, 1), ("gpu_up", {}, up)]


def _readings(busy, watts, memory_gib, degrees_left):
    yield from _plain(
        gpu_busy_seconds_total=rising(busy),
        gpu_energy_joules_total=rising(watts),
        gpu_power_watts=watts,
        gpu_power_peak_watts=watts + 50,
        gpu_power_limit_watts=700,
        gpu_memory_used_bytes=memory_gib * GIB,
        gpu_memory_total_bytes=80 * GIB,
        gpu_temperature_celsius=87 - degrees_left,
        gpu_memory_temperature_celsius=70,
        gpu_temperature_margin_celsius=degrees_left,
        gpu_pcie_replays_total=rising(0),
        **{f"gpu_{unit}_ratio": busy / 2 for unit in ("sm_active", "tensor_active", "memory_bandwidth")},
        **{f"gpu_pcie_link_{what}": 4 for what in ("generation", "generation_max", "width", "width_max")},
    )
    yield "gpu_throttled", {"reason": "sw_thermal"}, int(degrees_left < 3)
    yield "rigvitals_zscore", {"signal": "gpu_power"}, -busy
    yield "gpu_nvlink_up", {"link": "0"}, 1
    yield "gpu_clock_hertz", {"clock": "sm"}, 1.98e9
    yield "gpu_clock_max_hertz", {"clock": "sm"}, 1.98e9
    yield "gpu_pcie_bytes_per_second", {"direction": "rx"}, 2.5e9
    yield "gpu_nvlink_bytes_total", {"direction": "rx"}, rising(9e10)
    yield "gpu_nvlink_errors_total", {"kind": "crc"}, rising(0)
    yield "gpu_ecc_errors_total", {"kind": "corrected"}, 12
    yield "gpu_remapped_rows_total", {"kind": "corrected"}, 1


def _on_gpu(index, *series):
    return labelled(series, gpu=str(index), uuid=f"GPU-{index}")


def _lasting(owner, peak_gib, kills=0):
    """What the daemon keeps of a workload for a while after its end."""
    yield "workload_info", owner, 1
    yield from _plain(
        workload_memory_peak_bytes=peak_gib * GIB,
        workload_memory_limit_bytes=64 * GIB,
        workload_oom_kills_total=kills,
        workload_cpu_seconds_total=rising(2),
    )
    yield "workload_pressure_waiting_seconds_total", {"resource": "io"}, rising(0.1)


def _running(owner, memory_gib, bound, kills=0):
    yield from _lasting(owner, memory_gib + 4, kills)
    yield from _plain(workload_memory_bytes=memory_gib * GIB, workload_memory_anonymous_bytes=memory_gib * GIB)
    yield "workload_cpu_limit_cores", {}, 8
    yield "workload_bottleneck", {"bound": bound}, 1


def _share(busy, watts, memory_gib):
    return _plain(
        workload_gpu_allocated=1,
        workload_gpu_memory_bytes=memory_gib * GIB,
        workload_gpu_utilization_ratio=busy,
        workload_gpu_energy_joules_total=rising(watts),
    )


def _training(run, steps_a_second):
    pool = _plain(**{f"training_allocator_{part}_bytes": 9 * GIB for part in ("used", "peak", "pool")})
    counters = _plain(
        training_steps_total=rising(steps_a_second),
        training_step_seconds_total=rising(1),
        training_energy_joules_total=rising(250),
    )
    return labelled([*counters, *labelled(pool, device="0")], run=run, rank="0")


def _job(id, *series):
    return labelled(series, kind="slurm", workload=id)


def _slurm_node(cluster, now):
    yield from _on_gpu(0, *_card(0), *_readings(cluster.busy, cluster.watts, cluster.memory_gib, 30))
    yield from _on_gpu(0, ("gpu_problem", {"reason": "xid_13", "action": "none"}, between(-1800, -1200, 1)))
    yield from _on_gpu(1, *_card(1), *_readings(0, 70, 0, 2), ("gpu_memory_exhaustion_seconds", {}, 600))
    yield from _on_gpu(2, *_card(2, up=0), ("gpu_problem", {"reason": "lost", "action": "reboot"}, 1))
    yield from _on_gpu(2, ("gpu_xid_last_timestamp_seconds", {"xid": "79"}, now - 7200))
    yield from _job(
        "4242",
        *_running({"user": cluster.user, "account": cluster.account}, cluster.memory_gib, "compute"),
        *_on_gpu(0, *_share(cluster.busy, cluster.watts, cluster.memory_gib)),
    )
    yield from _job("4243", *_running({"user": "bob"}, 1, "idle"), *_on_gpu(1, ("workload_gpu_allocated", {}, 1)))
    yield from _job("4243", ("workload_info", {"user": "bob", "uid": "not yet stale"}, 1))
    killed = _lasting({"user": "alice", "account": "chem"}, 64, kills=1)
    yield from _job("4100", *((name, labels, between(-60, 0, value)) for name, labels, value in killed))
    yield from _training("of-4242", 4)


def _kubernetes_node(cluster):
    mig = _plain(gpu_mig_memory_used_bytes=GIB, gpu_mig_memory_total_bytes=4 * GIB, gpu_mig_graphics_active_ratio=0.5)
    yield from _on_gpu(0, *_card(0), *_readings(0.5, 250, 10, 5), *labelled(mig, gpu_instance="1", profile="3g.40gb"))
    train = [*_running({}, 56, "io", kills=lambda t: 1 + (t > -5400) + 2 * (t > -900))]
    train += [*_on_gpu(0, *_share(0.5, 250, 10)), ("workload_memory_exhaustion_seconds", {}, 3600)]
    for pod, series in {"train": train, "web": _running({}, 1, "cpu", kills=3)}.items():
        yield from labelled(series, kind="pod", workload=f"team/{pod}", namespace="team", pod=pod)
    yield from labelled(_training("bert", cluster.watts / 100), namespace="team", pod="train")


def _flaky_node(cluster):
    series = [*_host(cluster), *_job("4300", *_running({"user": "dave"}, 2, "cpu"))]
    if not cluster.silent:
        return series
    return [(n, labels, (lambda t: int(t <= -600)) if n == "up" else between(-1e9, -600, v)) for n, labels, v in series]


def scraped(cluster, now):
    driver = ("rigvitals_collector_up", {"collector": "gpu"}, 1)
    fan = {"component": "fan", "device": "01", "reason": "fan_failed", "action": "repair"}
    faults = [("rigvitals_node_problem", fan, 1), ("rigvitals_node_healthy", {}, 0)]
    nodes = {
        "007": [*_host(cluster), driver, *faults, *_slurm_node(cluster, now)],
        "kube": [*_host(cluster), driver, *_kubernetes_node(cluster)],
        "login": _host(cluster),
        "flaky": _flaky_node(cluster),
    }
    return [one for node, own in nodes.items() for one in labelled(own, job="rigvitals", instance=node, node=node)]


def _usage(cluster):
    """A minute's worth in each sample. test_usage.py has the rules work these out."""

    def used(gpus, busy, watts, **more):
        hours = {"gpu_hours": gpus, "gpu_busy_hours": busy, "gpu_idle_hours": gpus - busy, **more}
        amounts = {figure: value / 60 for figure, value in hours.items()} | {"gpu_energy_joules": watts * 60}
        return [({"figure": figure}, value) for figure, value in amounts.items()]

    for labels, value in used(2, cluster.busy, cluster.watts, cpu_hours=4, oom_kills=1):
        yield "row:rigvitals_usage:step", labels | {"per": "namespace", "namespace": "team"}, value
        yield "fleet:rigvitals_usage:step", labels | {"unowned": "false"}, value
    for labels, value in used(1, 0, 70):
        yield "fleet:rigvitals_usage:step", labels | {"unowned": "true"}, value


def recorded(cluster):
    """The past of the records that Fleet and Usage add up over time, and the records of a scaling policy."""
    by_slurm = 2 - cluster.busy
    yield "fleet:rigvitals_gpus_wasted:sum", {}, by_slurm + 0.5
    yield "fleet:rigvitals_gpu_power_watts:sum", {}, cluster.watts + 70 + 250
    yield "namespace:rigvitals_gpus_wasted:sum", {"kind": "slurm"}, by_slurm
    yield "namespace:rigvitals_gpus_wasted:sum", {"kind": "pod", "namespace": "team"}, 0.5
    yield from _usage(cluster)
    replicas = cluster.watts // 100
    policy = _plain(desired_replicas=lambda t: replicas + (t > -900), observed_replicas=replicas)
    policy += _plain(scale_out_above_ratio=0.9, scale_in_below_ratio=0.8) + _each("hold", "reason", load=1, cooldown=0)
    loads = _plain(load_ratio=cluster.busy, projected_load_ratio=1.2, baseline_ratio=0.1)
    policy += labelled([*loads, *_plain(demand=2.4, reporting_replicas=replicas)], signal="cpu")
    yield from ((f"rigvitals:autoscale_{name}", labels | {"policy": "web"}, value) for name, labels, value in policy)
