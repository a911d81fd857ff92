"""The metrics of the collectors that node_exporter has off by default. Each class holds those of one collector."""

from rigvitals.metrics.model import Counter, Gauge, Template

_UNIT = ("name",)
_NFS = "node_mountstats_nfs_"
_MOUNT = ("export", "protocol", "mountaddr")
_LINK, _OPERATION = (*_MOUNT, "transport"), (*_MOUNT, "operation")


# fmt: off
class Systemd:
    VERSION = Gauge("node_systemd_version", "The version of systemd, as a number.", ("version",))
    VIRTUALIZATION = Gauge("node_systemd_virtualization_info", "What systemd runs in.", ("virtualization_type",))
    RUNNING = Gauge("node_systemd_system_running", "1 if the boot is over and no unit has failed.")
    UNITS = Gauge("node_systemd_units", "Units in each state, whatever the patterns.", ("state",))
    UNIT_STATE = Gauge("node_systemd_unit_state", "1 for the state that the unit is in.", ("name", "state", "type"))
    PROPERTIES = {
        "Unit.ActiveEnterTimestamp": Gauge("node_systemd_unit_start_time_seconds",
            "When the unit became active, as Unix time; 0 unless it is.", _UNIT),
        "Service.NRestarts": Counter("node_systemd_service_restart_total", "Automatic restarts.", _UNIT),
        "Service.TasksCurrent": Gauge("node_systemd_unit_tasks_current", "Threads of the service.", _UNIT),
        "Service.TasksMax": Gauge("node_systemd_unit_tasks_max", "The limit on the service's threads.", _UNIT),
        "Socket.NAccepted": Counter("node_systemd_socket_accepted_connections_total", "Connections taken.", _UNIT),
        "Socket.NConnections": Gauge("node_systemd_socket_current_connections", "Connections open.", _UNIT),
        "Socket.NRefused": Counter("node_systemd_socket_refused_connections_total", "Connections refused.", _UNIT),
        "Timer.LastTriggerUSec": Gauge("node_systemd_timer_last_trigger_seconds",
            "When the timer last elapsed, as Unix time; 0 if never.", _UNIT),
    }


class ProcessCounts:
    PIDS = Gauge("node_processes_pids", "Processes.")
    THREADS = Gauge("node_processes_threads", "Threads of all processes.")
    STATE = Gauge("node_processes_state", "Processes in each state, by its letter in ps.", ("state",))
    THREAD_STATE = Gauge("node_processes_threads_state", "Threads in each state.", ("thread_state",))
    LIMITS = {
        "pid_max": Gauge("node_processes_max_processes", "The sysctl kernel.pid_max."),
        "threads-max": Gauge("node_processes_max_threads", "The sysctl kernel.threads-max."),
    }


class Tcpstat:
    STATES = Gauge("node_tcp_connection_states", "TCP sockets in each state, and the sums of their queues.", ("state",))


class Interrupts:
    TOTAL = Counter("node_interrupts_total", "Interrupts that each CPU took.", ("cpu", "type", "info", "devices"))


class Mountstats:
    """Each tuple follows the columns of a line, with None for one that gives no metric."""

    INFO = Gauge(f"{_NFS}mountpoint_info", "Where an export is mounted.", (*_MOUNT, "mountpoint"))
    AGE = Counter(f"{_NFS}age_seconds_total", "Time since the export was mounted.", _MOUNT)
    EVENT = Template("counter", f"{_NFS}event_<field>_total", "The client's <field> events.", _MOUNT)
    BYTES = tuple(
        Counter(f"{_NFS}{name.format(way)}_total", help.format(done), _MOUNT)
        for name, help in (
            ("{}_bytes", "Bytes {} through the page cache."),
            ("direct_{}_bytes", "Bytes {} with O_DIRECT."),
            ("total_{}_bytes", "Bytes {} at the server."),
            ("{}_pages", "Pages {}."),
        )
        for way, done in (("read", "read"), ("write", "written"))
    )
    TRANSPORT = (
        None,
        Counter(f"{_NFS}transport_bind_total", "Look-ups of the server's port.", _LINK),
        Counter(f"{_NFS}transport_connect_total", "Connections made.", _LINK),
        None,
        Gauge(f"{_NFS}transport_idle_time_seconds", "Time since the last traffic.", _LINK),
        Counter(f"{_NFS}transport_sends_total", "Requests sent.", _LINK),
        Counter(f"{_NFS}transport_receives_total", "Replies received.", _LINK),
        Counter(f"{_NFS}transport_bad_transaction_ids_total", "Replies that matched no request.", _LINK),
        None,
        Counter(f"{_NFS}transport_backlog_queue_total", "The backlog's length, summed at each send.", _LINK),
        Gauge(f"{_NFS}transport_maximum_rpc_slots", "The most requests that were open at once.", _LINK),
        Counter(f"{_NFS}transport_sending_queue_total", "Requests waiting to go, summed at each send.", _LINK),
        Counter(f"{_NFS}transport_pending_queue_total", "Requests awaiting a reply, summed at each send.", _LINK),
    )
    OPERATIONS = tuple(
        Counter(f"{_NFS}operations_{name}_total", help, _OPERATION)
        for name, help in (
            ("requests", "Requests completed."),
            ("transmissions", "Requests sent, with repeats."),
            ("major_timeouts", "Requests that ran out of retries."),
            ("sent_bytes", "Bytes sent, with headers."),
            ("received_bytes", "Bytes received, with headers."),
            ("queue_time_seconds", "Time that requests waited to be sent."),
            ("response_time_seconds", "Time from sending to the reply."),
            ("request_time_seconds", "Time that requests took in all."),
        )
    )
# fmt: on


BY_COLLECTOR: dict[str, object] = {
    "systemd": Systemd,
    "process_counts": ProcessCounts,
    "tcpstat": Tcpstat,
    "interrupts": Interrupts,
    "mountstats": Mountstats,
}
