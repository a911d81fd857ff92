"""The host's metrics, under node_exporter's names. Each class holds those of one collector."""

from rigvitals.metrics.model import Counter, Gauge, Template

_DEVICE = ("device",)
_MOUNT = ("device", "fstype", "mountpoint")
_CPU = ("cpu",)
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
    CORE_THROTTLES = Counter(
        "node_cpu_core_throttles_total", "Times that the core was slowed for heat.", ("core", "package")
    )
    PACKAGE_THROTTLES = Counter(
        "node_cpu_package_throttles_total", "Times that the package was slowed for heat.", ("package",)
    )
    ISOLATED = Gauge("node_cpu_isolated", "1 for each CPU that the scheduler leaves alone.", _CPU)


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
    INFO = Gauge(
        "node_disk_info",
        "The device as udev knows it, as labels.",
        ("device", "major", "minor", "model", "path", "revision", "rotational", "serial", "wwn"),
    )
    FILESYSTEM = Gauge(
        "node_disk_filesystem_info", "What the device holds, as labels.", ("device", "type", "usage", "uuid", "version")
    )
    MAPPING = Gauge(
        "node_disk_device_mapper_info",
        "The names of a mapped device, as labels.",
        ("device", "name", "uuid", "vg_name", "lv_name", "lv_layer"),
    )
    ATA = {  # by udev's property
        "ID_ATA_WRITE_CACHE": Gauge("node_disk_ata_write_cache", "1 if the disk has a write cache.", _DEVICE),
        "ID_ATA_WRITE_CACHE_ENABLED": Gauge("node_disk_ata_write_cache_enabled", "1 if that is on.", _DEVICE),
        "ID_ATA_ROTATION_RATE_RPM": Gauge("node_disk_ata_rotation_rate_rpm", "Its speed; 0 for an SSD.", _DEVICE),
    }


class Filesystem:
    SIZE = Gauge("node_filesystem_size_bytes", "The filesystem's size.", _MOUNT)
    FREE = Gauge("node_filesystem_free_bytes", "Free space, with what is reserved for root.", _MOUNT)
    AVAILABLE = Gauge("node_filesystem_avail_bytes", "Space that other users than root can fill.", _MOUNT)
    FILES = Gauge("node_filesystem_files", "Inodes.", _MOUNT)
    FILES_FREE = Gauge("node_filesystem_files_free", "Free inodes.", _MOUNT)
    READ_ONLY = Gauge("node_filesystem_readonly", "1 if it is mounted read-only.", _MOUNT)
    ERROR = Gauge("node_filesystem_device_error", "1 if it failed to give its size, or to answer.", _MOUNT)
    INFO = Gauge(
        "node_filesystem_mount_info", "Its device's numbers, as labels.", ("device", "major", "minor", "mountpoint")
    )


class Netdev:
    COLUMNS = tuple(  # of /proc/net/dev
        (Counter(f"node_network_{way}_{column}_total", f"{what} on {way}.", _DEVICE), 1)
        for way, columns in _ONE_WAY.items()
        for column, what in (_EITHER_WAY | columns).items()
    )
    UNHANDLED = Counter("node_network_receive_nohandler_total", "Packets dropped as no protocol took them.", _DEVICE)


class Netclass:
    UP = Gauge("node_network_up", "1 if the interface's operational state is up.", _DEVICE)
    FILES = {  # each with its unit
        "carrier": (Gauge("node_network_carrier", "1 if the link has a carrier.", _DEVICE), 1),
        "carrier_changes": (Counter("node_network_carrier_changes_total", "Carrier gains and losses.", _DEVICE), 1),
        "mtu": (Gauge("node_network_mtu_bytes", "The largest packet.", _DEVICE), 1),
        "speed": (Gauge("node_network_speed_bytes", "The link's speed in bytes a second.", _DEVICE), 125_000),
    }
    INFO = Gauge(
        "node_network_info",
        "The interface's addresses and states, as labels.",
        ("device", "address", "adminstate", "broadcast", "duplex", "ifalias", "operstate"),
    )
    FLAGS = Gauge("node_network_flags", "The interface's IFF_* flags.", _DEVICE)
    DEVICE_ID = Gauge("node_network_device_id", "Tells apart interfaces that share a link address.", _DEVICE)
    DETAILS = {
        "carrier_up_count": (Counter("node_network_carrier_up_changes_total", "Carrier gains.", _DEVICE), 1),
        "carrier_down_count": (Counter("node_network_carrier_down_changes_total", "Carrier losses.", _DEVICE), 1),
        "dormant": (Gauge("node_network_dormant", "1 while the link waits, as for authentication.", _DEVICE), 1),
        "addr_assign_type": (Gauge("node_network_address_assign_type", "0 if the address is built in.", _DEVICE), 1),
        "ifindex": (Gauge("node_network_iface_id", "The interface's index.", _DEVICE), 1),
        "iflink": (Gauge("node_network_iface_link", "The index of the interface that it sits on.", _DEVICE), 1),
        "link_mode": (Gauge("node_network_iface_link_mode", "1 if a program decides when it is up.", _DEVICE), 1),
        "name_assign_type": (Gauge("node_network_name_assign_type", "Who named it, as NET_NAME_*.", _DEVICE), 1),
        "netdev_group": (Gauge("node_network_net_dev_group", "The group that it is in.", _DEVICE), 1),
        "tx_queue_len": (Gauge("node_network_transmit_queue_length", "Packets that may wait to go.", _DEVICE), 1),
        "type": (Gauge("node_network_protocol_type", "Its ARPHRD_* type: 1 Ethernet, 32 InfiniBand.", _DEVICE), 1),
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
    _SOURCE = ("clocksource", "device")
    SOURCES = {  # by the file that names them
        "available_clocksource": Gauge("node_time_clocksource_available_info", "1 for each usable clock.", _SOURCE),
        "current_clocksource": Gauge("node_time_clocksource_current_info", "1 for the clock in use.", _SOURCE),
    }


class Timex:
    SYNCHRONISED = Gauge("node_timex_sync_status", "1 if a time service keeps the clock right.")
    FIELDS = {  # of `struct timex`
        "offset": Gauge("node_timex_offset_seconds", "How far the clock is from its reference."),
        "freq": Gauge("node_timex_frequency_adjustment_ratio", "The clock's rate after correction; 1 is none."),
        "maxerror": Gauge("node_timex_maxerror_seconds", "The most that the clock may be wrong by."),
        "esterror": Gauge("node_timex_estimated_error_seconds", "How much it is likely to be wrong by."),
        "status": Gauge("node_timex_status", "The clock's STA_* flags."),
        "constant": Gauge("node_timex_loop_time_constant", "How slowly the kernel corrects an offset."),
        "tick": Gauge("node_timex_tick_seconds", "The length of a tick."),
        "ppsfreq": Gauge("node_timex_pps_frequency_hertz", "The frequency error by the pulse per second."),
        "jitter": Gauge("node_timex_pps_jitter_seconds", "The pulse's jitter."),
        "shift": Gauge("node_timex_pps_shift_seconds", "The pulse's calibration interval, as a power of two."),
        "stabil": Gauge("node_timex_pps_stability_hertz", "How much the pulse's frequency wanders."),
        "jitcnt": Counter("node_timex_pps_jitter_total", "Pulses with too much jitter."),
        "calcnt": Counter("node_timex_pps_calibration_total", "Calibrations by the pulse."),
        "errcnt": Counter("node_timex_pps_error_total", "Calibrations that failed."),
        "stbcnt": Counter("node_timex_pps_stability_exceeded_total", "Calibrations that wandered too much."),
        "tai": Gauge("node_timex_tai_offset_seconds", "How far atomic time is ahead of UTC."),
    }


class Schedstat:
    RUNNING = Counter("node_schedstat_running_seconds_total", "Time that tasks ran on the CPU.", _CPU)
    WAITING = Counter("node_schedstat_waiting_seconds_total", "Time that tasks waited for it.", _CPU)
    SLICES = Counter("node_schedstat_timeslices_total", "Turns that it gave to tasks.", _CPU)


class Entropy:
    AVAILABLE = Gauge("node_entropy_available_bits", "Entropy in the kernel's pool.")
    SIZE = Gauge("node_entropy_pool_size_bits", "The most that the pool holds.")


class HungTasks:
    FOUND = Counter("node_kernel_hung_tasks_total", "Times that the kernel found a task blocked for too long.")


class Os:
    INFO = Gauge(
        "node_os_info",
        "The distribution, as the labels of its os-release.",
        (
            *("build_id", "id", "id_like", "image_id", "image_version", "name", "pretty_name", "variant"),
            *("variant_id", "version", "version_codename", "version_id"),
        ),
    )
    VERSION = Gauge("node_os_version", "Its major and minor version, as a number.", ("id", "id_like", "name"))
    SUPPORT_END = Gauge("node_os_support_end_timestamp_seconds", "When its support ends, as Unix time.")


class Selinux:
    ENABLED = Gauge("node_selinux_enabled", "1 if SELinux is on.")
    CONFIGURED = Gauge("node_selinux_config_mode", "The mode at boot: 1 enforcing, 0 permissive, -1 disabled.")
    CURRENT = Gauge("node_selinux_current_mode", "The mode now: 1 enforcing, 0 permissive.")


class Textfile:
    MODIFIED = Gauge("node_textfile_mtime_seconds", "When each good file was last written.", ("file",))
    ERROR = Gauge("node_textfile_scrape_error", "1 if any file could not be used.")
    FILE_ERROR = Gauge("rigvitals_textfile_error", "1 for each file that could not be used.", ("file",))
