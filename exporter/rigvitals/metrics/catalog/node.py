"""The host's metrics, under node_exporter's names. Each class holds those of one collector."""

from rigvitals.metrics.model import Counter, Gauge, Template

_DEVICE = ("device",)
_MOUNT = ("device", "fstype", "mountpoint")
_SENSOR = ("chip", "sensor")
_SECTOR, _MS = 512, 0.001  # a sector here is 512 bytes whatever the device's own size
_EITHER_WAY = {"bytes": "Bytes", "packets": "Packets", "errs": "Errors", "drop": "Dropped packets"}
_EITHER_WAY["fifo"] = "Buffer overruns"
_ONE_WAY = {
    "receive": {"frame": "Framing errors", "compressed": "Compressed packets", "multicast": "Multicasts"},
    "transmit": {"colls": "Collisions", "carrier": "Carrier losses", "compressed": "Compressed packets"},
}


class Cpu:
    SECONDS = Counter("node_cpu_seconds_total", "Time that each CPU spent in each mode.", ("cpu", "mode"))
    GUEST = Counter(
        "node_cpu_guest_seconds_total", "The part of user and nice time spent running guests.", ("cpu", "mode")
    )


class Stat:
    TOTALS = {
        "intr": Counter("node_intr_total", "Interrupts serviced."),
        "ctxt": Counter("node_context_switches_total", "Context switches."),
        "btime": Gauge("node_boot_time_seconds", "When the machine booted, as Unix time."),
        "processes": Counter("node_forks_total", "Processes and threads created."),
        "procs_running": Gauge("node_procs_running", "Threads that are running or ready to run."),
        "procs_blocked": Gauge("node_procs_blocked", "Threads that wait for I/O."),
    }


class Load:
    AVERAGES = tuple(Gauge(f"node_load{n}", f"Load average over {n} min.") for n in (1, 5, 15))


class Meminfo:
    FIELD = Template("gauge", "node_memory_<field>", "<field> from /proc/meminfo.")


class Vmstat:
    FIELD = Template("untyped", "node_vmstat_<field>", "<field> from /proc/vmstat.")


class Pressure:
    STALLS = {
        resource: {
            extent: Counter(f"node_pressure_{resource}_{word}_seconds_total", f"Time in which {who} {cause}.")
            for extent, word, who in [("some", "waiting", "some task"), ("full", "stalled", "every busy task")]
            if extent in extents
        }
        for resource, cause, extents in [
            ("cpu", "waited for a CPU", ["some"]),
            ("io", "waited for I/O", ["some", "full"]),
            ("memory", "waited for memory", ["some", "full"]),
            ("irq", "was held up by interrupts", ["full"]),
        ]
    }


class Disks:
    COLUMNS = (  # of /proc/diskstats, each with its unit
        (Counter("node_disk_reads_completed_total", "Reads completed.", _DEVICE), 1),
        (Counter("node_disk_reads_merged_total", "Reads merged with a neighbour.", _DEVICE), 1),
        (Counter("node_disk_read_bytes_total", "Bytes read.", _DEVICE), _SECTOR),
        (Counter("node_disk_read_time_seconds_total", "Time that all reads took.", _DEVICE), _MS),
        (Counter("node_disk_writes_completed_total", "Writes completed.", _DEVICE), 1),
        (Counter("node_disk_writes_merged_total", "Writes merged with a neighbour.", _DEVICE), 1),
        (Counter("node_disk_written_bytes_total", "Bytes written.", _DEVICE), _SECTOR),
        (Counter("node_disk_write_time_seconds_total", "Time that all writes took.", _DEVICE), _MS),
        (Gauge("node_disk_io_now", "Requests in progress.", _DEVICE), 1),
        (Counter("node_disk_io_time_seconds_total", "Time with a request in progress.", _DEVICE), _MS),
        (Counter("node_disk_io_time_weighted_seconds_total", "Busy time times queue length.", _DEVICE), _MS),
        (Counter("node_disk_discards_completed_total", "Discards completed.", _DEVICE), 1),
        (Counter("node_disk_discards_merged_total", "Discards merged with a neighbour.", _DEVICE), 1),
        (Counter("node_disk_discarded_sectors_total", "Sectors discarded.", _DEVICE), 1),
        (Counter("node_disk_discard_time_seconds_total", "Time that all discards took.", _DEVICE), _MS),
        (Counter("node_disk_flush_requests_total", "Flushes completed.", _DEVICE), 1),
        (Counter("node_disk_flush_requests_time_seconds_total", "Time that all flushes took.", _DEVICE), _MS),
    )


class Filesystem:
    SIZE = Gauge("node_filesystem_size_bytes", "The filesystem's size.", _MOUNT)
    FREE = Gauge("node_filesystem_free_bytes", "Free space, with what is reserved for root.", _MOUNT)
    AVAILABLE = Gauge("node_filesystem_avail_bytes", "Space that other users than root can fill.", _MOUNT)
    FILES = Gauge("node_filesystem_files", "Inodes.", _MOUNT)
    FILES_FREE = Gauge("node_filesystem_files_free", "Free inodes.", _MOUNT)
    READ_ONLY = Gauge("node_filesystem_readonly", "1 if it is mounted read-only.", _MOUNT)
    ERROR = Gauge("node_filesystem_device_error", "1 if it failed to give its size, or to answer.", _MOUNT)


class Netdev:
    COLUMNS = tuple(  # of /proc/net/dev
        (Counter(f"node_network_{way}_{column}_total", f"{what} on {way}.", _DEVICE), 1)
        for way, columns in _ONE_WAY.items()
        for column, what in (_EITHER_WAY | columns).items()
    )


class Netclass:
    UP = Gauge("node_network_up", "1 if the interface's operational state is up.", _DEVICE)
    FILES = {  # each with its unit
        "carrier": (Gauge("node_network_carrier", "1 if the link has a carrier.", _DEVICE), 1),
        "carrier_changes": (Counter("node_network_carrier_changes_total", "Carrier gains and losses.", _DEVICE), 1),
        "mtu": (Gauge("node_network_mtu_bytes", "The largest packet.", _DEVICE), 1),
        "speed": (Gauge("node_network_speed_bytes", "The link's speed in bytes a second.", _DEVICE), 125_000),
    }


class Hwmon:
    CHIP_NAME = Gauge("node_hwmon_chip_names", "The chip's own name, as a label.", ("chip", "chip_name"))
    SENSOR_LABEL = Gauge("node_hwmon_sensor_label", "What the sensor measures, as a label.", (*_SENSOR, "label"))
    TEMPERATURES = {
        "input": Gauge("node_hwmon_temp_celsius", "The sensor's temperature.", _SENSOR),
        "max": Gauge("node_hwmon_temp_max_celsius", "The highest normal temperature.", _SENSOR),
        "min": Gauge("node_hwmon_temp_min_celsius", "The lowest normal temperature.", _SENSOR),
        "crit": Gauge("node_hwmon_temp_crit_celsius", "The critical temperature.", _SENSOR),
        "crit_alarm": Gauge("node_hwmon_temp_crit_alarm_celsius", "Above 0 while it is critical.", _SENSOR),
    }


class Rapl:
    ENERGY = Template(
        "counter", "node_rapl_<field>_joules_total", "Energy that the <field> zone used.", ("index", "path")
    )


class Filefd:
    ALLOCATED = Gauge("node_filefd_allocated", "File handles in use.")
    MAXIMUM = Gauge("node_filefd_maximum", "The most file handles that the kernel will allocate.")


class Uname:
    INFO = Gauge(
        "node_uname_info",
        "The system's names, as labels.",
        ("domainname", "machine", "nodename", "release", "sysname", "version"),
    )


class Time:
    NOW = Gauge("node_time_seconds", "The system's Unix time at the last round, up to an interval ago.")
    ZONE = Gauge("node_time_zone_offset_seconds", "How far local time is ahead of UTC.", ("time_zone",))


class Textfile:
    MODIFIED = Gauge("node_textfile_mtime_seconds", "When each good file was last written.", ("file",))
    ERROR = Gauge("node_textfile_scrape_error", "1 if any file could not be used.")
    FILE_ERROR = Gauge("rigvitals_textfile_error", "1 for each file that could not be used.", ("file",))
