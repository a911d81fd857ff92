"""The declarations of every GPU metric."""

from typing import NamedTuple

from rigvitals.metrics.model import Counter, Gauge, Metric, declared_in


class GpuId(NamedTuple):
    """The labels of a GPU."""

    gpu: str
    uuid: str


class GpuInfo(NamedTuple):
    """What a GPU is. What it does not tell is empty."""

    name: str = ""
    driver: str = ""
    pci_bus_id: str = ""
    minor: str = ""
    serial: str = ""
    vbios: str = ""
    compute_capability: str = ""


GPU = GpuId._fields
INSTANCE = (*GPU, "gpu_instance", "profile")

INFO = Gauge("gpu_info", "What the GPU is, as labels.", (*GPU, *GpuInfo._fields))
UP = Gauge("gpu_up", "0 while the GPU or its driver does not answer; its readings are then absent.", GPU)
ASLEEP = Gauge("gpu_asleep", "1 while the GPU sleeps, or is left alone so that it may; it has no readings then.", GPU)
HEALTHY = Gauge("gpu_healthy", "0 while a problem calls for a reset, a reboot, a repair or a replacement.", GPU)
PROBLEM = Gauge("gpu_problem", "1 for as long as a problem lasts, with what to do.", (*GPU, "reason", "action"))
READ_ERRORS = Counter(
    "gpu_read_errors_total",
    "Readings left out, because the driver's answer was `failed` or `impossible`.",
    (*GPU, "reading", "cause"),
)
RELEASED = Gauge("rigvitals_gpu_released", "1 while the daemon has let go of the driver, on request.")
SLOW = Gauge("rigvitals_gpu_driver_slow", "1 while the driver cannot give every reading within a round.")
RESTARTS = Counter("rigvitals_gpu_worker_restarts_total", "Times that the worker process was started again.")

UTILIZATION = Gauge("gpu_utilization_ratio", "Share of the last second or less in which a kernel ran.", GPU)
MEMORY_BUSY = Gauge("gpu_memory_busy_ratio", "Share of that time in which memory was read or written.", GPU)
BUSY = Counter("gpu_busy_seconds_total", "Time in which a kernel ran, since the daemon started.", GPU)
ENCODER = Gauge("gpu_encoder_utilization_ratio", "How busy the video encoder is.", GPU)
DECODER = Gauge("gpu_decoder_utilization_ratio", "How busy the video decoder is.", GPU)

MEMORY_TOTAL = Gauge("gpu_memory_total_bytes", "Memory on the card.", GPU)
MEMORY_USED = Gauge("gpu_memory_used_bytes", "Allocated memory, without the driver's reservation.", GPU)
MEMORY_FREE = Gauge("gpu_memory_free_bytes", "Memory that can still be allocated.", GPU)
MEMORY_RESERVED = Gauge("gpu_memory_reserved_bytes", "Memory that the driver keeps for itself.", GPU)
BAR1_TOTAL = Gauge("gpu_bar1_total_bytes", "Size of the window through which others map GPU memory.", GPU)
BAR1_USED = Gauge("gpu_bar1_used_bytes", "The mapped part of that window.", GPU)

TEMPERATURE = Gauge("gpu_temperature_celsius", "Temperature of the chip.", GPU)
MEMORY_TEMPERATURE = Gauge("gpu_memory_temperature_celsius", "Temperature of the memory.", GPU)
THRESHOLD = Gauge(
    "gpu_temperature_threshold_celsius",
    "The card's own limits: `shutdown`, `slowdown`, `gpu_max` and `memory_max`.",
    (*GPU, "threshold"),
)
MARGIN = Gauge("gpu_temperature_margin_celsius", "Degrees left before the card slows down for heat.", GPU)
MARGIN_THRESHOLD = Gauge(
    "gpu_temperature_margin_threshold_celsius",
    "The margin at which each limit is reached: how Ada and later cards state their limits.",
    (*GPU, "threshold"),
)
FAN = Gauge("gpu_fan_speed_ratio", "The fan speed that the card asks for. It can pass 1.", GPU)

POWER = Gauge("gpu_power_watts", "Power that the board draws; a 1 s mean on most cards from Ampere on.", GPU)
POWER_PEAK = Gauge("gpu_power_peak_watts", "The highest power sample within the last `gpu_peak_window`.", GPU)
POWER_LIMIT = Gauge("gpu_power_limit_watts", "The power cap in force.", GPU)
ENERGY = Counter("gpu_energy_joules_total", "Energy used since the driver was loaded or the GPU reset.", GPU)

CLOCK = Gauge("gpu_clock_hertz", "The `sm`, `memory`, `graphics` and `video` clocks.", (*GPU, "clock"))
CLOCK_MAX = Gauge("gpu_clock_max_hertz", "The fastest that the `sm` and `memory` clocks run.", (*GPU, "clock"))
PERFORMANCE_STATE = Gauge("gpu_performance_state", "From 0, the fastest, to 15.", GPU)
THROTTLED = Gauge("gpu_throttled", "1 while this reason holds the clocks down.", (*GPU, "reason"))
THROTTLED_TIME = Counter(
    "gpu_throttled_seconds_total", "Time for which this reason held the clocks down.", (*GPU, "reason")
)

ECC = Counter(
    "gpu_ecc_errors_total",
    "`corrected` and `uncorrected` memory errors since the last reset.",
    (*GPU, "kind"),
)
ECC_LIFETIME = Counter("gpu_ecc_lifetime_errors_total", "The same over the card's life.", (*GPU, "kind"))
REMAPPED_ROWS = Counter(
    "gpu_remapped_rows_total",
    "Memory rows replaced after `corrected` or `uncorrected` errors.",
    (*GPU, "kind"),
)
REMAP_PENDING = Gauge("gpu_row_remap_pending", "1 if a row will be replaced at the next reset.", GPU)
REMAP_FAILED = Gauge("gpu_row_remap_failed", "1 if a row could not be replaced.", GPU)
RETIRED_PAGES = Counter(
    "gpu_retired_pages_total",
    "Memory pages retired after `corrected` or `uncorrected` errors.",
    (*GPU, "kind"),
)
RETIREMENT_PENDING = Gauge("gpu_page_retirement_pending", "1 if a page will be retired at the next reset.", GPU)
RECOVERY_ACTION = Gauge("gpu_recovery_action", "What the driver asks for, by NVML's number; 0 is nothing.", GPU)
XIDS = Counter("gpu_xid_errors_total", "XID errors that this run of the daemon has counted, by code.", (*GPU, "xid"))
XID_TIME = Gauge("gpu_xid_last_timestamp_seconds", "When each code was last seen, as Unix time.", (*GPU, "xid"))

PCIE_RATE = Gauge(
    "gpu_pcie_bytes_per_second", "PCIe traffic out of (`tx`) and into (`rx`) the GPU.", (*GPU, "direction")
)
PCIE_REPLAYS = Counter("gpu_pcie_replays_total", "PCIe packets that had to be sent again.", GPU)
PCIE_GENERATION = Gauge("gpu_pcie_link_generation", "The link's generation now; it drops when idle.", GPU)
PCIE_GENERATION_MAX = Gauge("gpu_pcie_link_generation_max", "The highest that card and slot allow.", GPU)
PCIE_WIDTH = Gauge("gpu_pcie_link_width", "The link's lanes now.", GPU)
PCIE_WIDTH_MAX = Gauge("gpu_pcie_link_width_max", "The most lanes that card and slot allow.", GPU)
NVLINK_BYTES = Counter("gpu_nvlink_bytes_total", "Payload over all NVLinks.", (*GPU, "direction"))
NVLINK_UP = Gauge("gpu_nvlink_up", "1 if the link is active, or asleep to save power.", (*GPU, "link"))
NVLINK_ERRORS = Counter("gpu_nvlink_errors_total", "Errors over all NVLinks.", (*GPU, "kind"))
FABRIC_STATE = Gauge("gpu_fabric_state", "Joining the NVSwitch fabric: 1 not begun, 2 under way, 3 over.", GPU)
FABRIC_UP = Gauge("gpu_fabric_up", "1 if the GPU has joined the fabric with success.", GPU)
FABRIC_CHECKS = ["bandwidth_degraded", "route_recovery", "route_unhealthy", "access_timeout", "misconfigured"]
FABRIC_CHECKS += ["no_partition", "manager_disconnected", "capacity_limited"]
FABRIC_FAULT = Gauge("gpu_fabric_fault", "1 if this check of the fabric's health mask fails.", (*GPU, "check"))
VGPU_LICENSED = Gauge("gpu_vgpu_licensed", "1 if a vGPU licence is in use.", GPU)

# Hopper and later. Each is a mean over the last interval.
_ACTIVITIES = {
    "graphics_active": "Share of the time in which the compute or graphics engine was busy.",
    "sm_active": "Share of the multiprocessors that had work.",
    "sm_occupancy": "Resident warps, as a share of the most that fit.",
    "tensor_active": "Share of cycles in which the tensor cores were busy.",
    "fp16_active": "Share of cycles in which the FP16 units were busy.",
    "fp32_active": "Share of cycles in which the FP32 units were busy.",
    "fp64_active": "Share of cycles in which the FP64 units were busy.",
    "memory_bandwidth": "Share of the memory's bandwidth in use.",
}
ACTIVITY = {name: Gauge(f"gpu_{name}_ratio", help, GPU) for name, help in _ACTIVITIES.items()}

MIG_ENABLED = Gauge("gpu_mig_enabled", "1 if the GPU is split into MIG instances.", GPU)
MIG_INFO = Gauge("gpu_mig_info", "Each MIG device, as labels.", (*INSTANCE, "compute_instance", "mig_uuid"))
MIG_MEMORY = {
    "total": Gauge("gpu_mig_memory_total_bytes", "The instance's memory.", INSTANCE),
    "used": Gauge("gpu_mig_memory_used_bytes", "The instance's allocated memory.", INSTANCE),
    "free": Gauge("gpu_mig_memory_free_bytes", "The instance's free memory.", INSTANCE),
}
MIG_ACTIVITY = {name: Gauge(f"gpu_mig_{name}_ratio", help, INSTANCE) for name, help in _ACTIVITIES.items()}

BY_NAME = {metric.name: metric for metric in declared_in(globals()) if isinstance(metric, Metric)}
