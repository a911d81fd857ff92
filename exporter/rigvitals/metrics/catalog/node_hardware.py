"""The host's hardware, under node_exporter's names. Each class holds the metrics of one collector.

A table named `FILES` gives, for a file in sysfs, its metric and what to multiply its number by.
"""

from rigvitals.metrics.model import Counter, Gauge, Template

_CPU = ("cpu",)
_DEVICE = ("device",)
_SENSOR = ("chip", "sensor")
_CONTROLLER = ("controller",)
_ROW = ("controller", "csrow")
_CHANNEL = ("channel", "controller", "csrow", "dimm_label")
_NAMESPACE = ("device", "nsid")
_ERRORS = {"ce": "correctable", "ue": "uncorrectable"}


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
    ENERGY = Template("counter", "node_hwmon_<field>_joule_total", "Joules that <field> has counted.", _SENSOR)
    OTHER = Template("gauge", "node_hwmon_<field>", "The chip's <field>: a reading, a limit or an alarm.", _SENSOR)


class Cpufreq:
    FILES = {
        "scaling_cur_freq": (Gauge("node_cpu_scaling_frequency_hertz", "The CPU's clock.", _CPU), 1000),
        "scaling_min_freq": (Gauge("node_cpu_scaling_frequency_min_hertz", "The governor's floor.", _CPU), 1000),
        "scaling_max_freq": (Gauge("node_cpu_scaling_frequency_max_hertz", "The governor's ceiling.", _CPU), 1000),
    }
    FIXED_FILES = {
        "cpuinfo_min_freq": (Gauge("node_cpu_frequency_min_hertz", "The hardware's lowest clock.", _CPU), 1000),
        "cpuinfo_max_freq": (Gauge("node_cpu_frequency_max_hertz", "The hardware's highest clock.", _CPU), 1000),
    }
    GOVERNOR = Gauge("node_cpu_scaling_governor", "1 for the governor in use, 0 for the rest.", ("cpu", "governor"))


class Thermal:
    ZONE_FILES = {
        "temp": (Gauge("node_thermal_zone_temp", "The zone's temperature in degrees Celsius.", ("type", "zone")), 1e-3)
    }
    COOLER_FILES = {
        "cur_state": (Gauge("node_cooling_device_cur_state", "How hard it cools; 0 is least.", ("type", "name")), 1),
        "max_state": (Gauge("node_cooling_device_max_state", "The most that it can.", ("type", "name")), 1),
    }


class Edac:
    FILES = {
        f"{short}_count": (
            Counter(f"node_edac_{kind}_errors_total", f"Memory errors that were {kind}.", _CONTROLLER),
            1,
        )
        for short, kind in _ERRORS.items()
    }
    ROWS = {
        short: Counter(f"node_edac_csrow_{kind}_errors_total", f"The {kind} ones by chip-select row.", _ROW)
        for short, kind in _ERRORS.items()
    }
    CHANNELS = {
        short: Counter(f"node_edac_channel_{kind}_errors_total", f"The {kind} ones by channel.", _CHANNEL)
        for short, kind in _ERRORS.items()
    }


class PowerSupply:
    INFO = Gauge(
        "node_power_supply_info",
        "The supply's kind and state, as those of the labels that it has.",
        (
            *("capacity_level", "charge_type", "health", "manufacturer", "model_name", "power_supply", "scope"),
            *("serial_number", "status", "technology", "type", "usb_type"),
        ),
    )
    FIELD = Template("gauge", "node_power_supply_<field>", "The supply's <field>.", ("power_supply",))


class Dmi:
    INFO = Gauge(
        "node_dmi_info",
        "What the firmware says of the machine, as labels. Serial numbers need root.",
        (
            *("bios_date", "bios_release", "bios_vendor", "bios_version", "board_asset_tag", "board_name"),
            *("board_serial", "board_vendor", "board_version", "chassis_asset_tag", "chassis_serial", "chassis_vendor"),
            *("chassis_version", "product_family", "product_name", "product_serial", "product_sku", "product_uuid"),
            *("product_version", "system_vendor"),
        ),
    )


class Watchdog:
    INFO = Gauge(
        "node_watchdog_info",
        "The watchdog's kind and state, as labels.",
        ("name", "identity", "options", "pretimeout_governor", "state", "status"),
    )
    FILES = {
        file: (Gauge(f"node_watchdog_{file}{unit}", help, ("name",)), 1)
        for file, unit, help in [
            ("bootstatus", "", "Its flags at boot; not 0 if it reset the machine."),
            ("fw_version", "", "The version of its firmware."),
            ("nowayout", "", "1 if it cannot be stopped once started."),
            ("access_cs0", "", "1 if an ASPEED chip reaches its first flash."),
            ("timeleft", "_seconds", "Time until it resets the machine."),
            ("timeout", "_seconds", "How long it waits for a sign of life."),
            ("pretimeout", "_seconds", "How long before a reset it warns."),
        ]
    }


class Mdadm:
    STATE = Gauge("node_md_state", "1 for the state that the array is in, 0 for the rest.", ("device", "state"))
    DISKS = Gauge("node_md_disks", "The array's active, failed and spare disks.", ("device", "state"))
    REQUIRED = Gauge("node_md_disks_required", "Disks that the whole array has.", _DEVICE)
    BLOCKS = Gauge("node_md_blocks", "The array's size in blocks of 1 KiB.", _DEVICE)
    SYNCED = Gauge("node_md_blocks_synced", "Its size, or how far a check or a rebuild has come.", _DEVICE)
    RAID_DISKS = Gauge("node_md_raid_disks", "Disks that the array is made for.", _DEVICE)
    DEGRADED = Gauge("node_md_degraded", "Disks that it lacks.", _DEVICE)


class Nvme:
    INFO = Gauge(
        "node_nvme_info",
        "The controller and its state, as labels.",
        ("device", "cntlid", "firmware_revision", "model", "serial", "state"),
    )
    NAMESPACE = Gauge("node_nvme_namespace_info", "The state of the path to it.", (*_NAMESPACE, "ana_state"))
    BLOCK = Gauge("node_nvme_namespace_logical_block_size_bytes", "The size of the namespace's blocks.", _NAMESPACE)
    USED = Gauge("node_nvme_namespace_used_bytes", "Space that the drive has allocated to it.", _NAMESPACE)
    SIZES = (
        Gauge("node_nvme_namespace_size_bytes", "Its size, if its blocks have 512 bytes.", _NAMESPACE),
        Gauge("node_nvme_namespace_capacity_bytes", "The same, under node_exporter's other name.", _NAMESPACE),
    )
