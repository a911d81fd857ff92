"""What the daemon says of itself, and of the machine's processes."""

from rigvitals.metrics.model import Counter, Gauge

_NAME, _COLLECTOR = ("name",), ("collector",)


class Status:
    UP = Gauge("rigvitals_collector_up", "0 if the last round failed, is late or is stale.", _COLLECTOR)
    DURATION = Gauge("rigvitals_collector_duration_seconds", "How long the last round took.", _COLLECTOR)
    NODE_SUCCESS = Gauge(
        "node_scrape_collector_success", "0 if a host collector is down; missing hardware is no fault.", _COLLECTOR
    )
    NODE_DURATION = Gauge("node_scrape_collector_duration_seconds", "How long a host collector took.", _COLLECTOR)
    BUILD = Gauge("rigvitals_build_info", "The versions in use, as labels.", ("version", "python"))


class Process:
    CPU = Counter("process_cpu_seconds_total", "CPU time of the daemon and all its workers, past ones too.")
    MEMORY = Gauge("process_resident_memory_bytes", "Resident memory of the daemon plus that of its worker.")
    STARTED = Gauge("process_start_time_seconds", "When the daemon started, as Unix time.")
    DESCRIPTORS = Gauge("process_open_fds", "File descriptors that the daemon has open.")
    MAX_DESCRIPTORS = Gauge("process_max_fds", "The most that it may have open.")
    VIRTUAL = Gauge("process_virtual_memory_bytes", "The daemon's address space, without its worker's.")
    MAX_VIRTUAL = Gauge("process_virtual_memory_max_bytes", "The limit on that; 2^64 if there is none.")


class TopProcesses:
    CPU = Counter("top_process_cpu_seconds_total", "CPU time of processes of this name, ended ones too.", _NAME)
    MEMORY = Gauge("top_process_memory_bytes", "Their resident memory; pages that they share count for each.", _NAME)
    INSTANCES = Gauge("top_process_instances", "How many of them there are.", _NAME)
    OTHERS = Gauge("rigvitals_top_process_names_dropped", "Names that are not among the top ones now.")


class Kubelet:
    DEVICES = Gauge("rigvitals_kubelet_devices", "Devices of any kind that the kubelet has allocated to containers.")


class Slurm:
    """It has no series of its own: what it reads is on `workload_info` and `workload_gpu_allocated`."""
