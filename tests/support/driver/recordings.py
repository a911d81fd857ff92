"""Scenarios from what `nvidia-smi -q` printed, as XML or as text, on real cards."""

import re
import xml.etree.ElementTree as ET

from tests.support.driver import MIB, now_us, uuid

# A scenario key, what one printed unit is in NVML's, and where nvidia-smi prints it: the ends of XML and text paths.
# fmt: off
NUMBERS = [
    ("minor", 1, "minor_number"),
    ("utilization", 1, "utilization/gpu_util", "utilization/gpu"),
    ("memory_busy", 1, "utilization/memory_util", "utilization/memory"),
    ("encoder", 1, "utilization/encoder_util", "utilization/encoder"),
    ("decoder", 1, "utilization/decoder_util", "utilization/decoder"),
    *((f"memory_{part}", MIB, f"fb_memory_usage/{part}") for part in ("total", "reserved", "used", "free")),
    *((f"bar1_{part}", MIB, f"bar1_memory_usage/{part}") for part in ("total", "used")),
    ("temperature", 1, "gpu_temp", "gpu_current_temp"),
    ("memory_temperature", 1, "memory_temp", "memory_current_temp"),
    ("margin", 1, "gpu_temp_tlimit", "gpu_t_limit_temp"),
    ("threshold.0", 1, "gpu_temp_max_threshold", "gpu_shutdown_temp"),
    ("threshold.1", 1, "gpu_temp_slow_threshold", "gpu_slowdown_temp"),
    ("threshold.2", 1, "gpu_temp_max_mem_threshold", "memory_max_operating_temp"),
    ("threshold.3", 1, "gpu_temp_max_gpu_threshold", "gpu_max_operating_temp"),
    ("field.193", 1, "gpu_temp_max_tlimit_threshold", "gpu_shutdown_t_limit_temp"),
    ("field.194", 1, "gpu_temp_slow_tlimit_threshold", "gpu_slowdown_t_limit_temp"),
    ("fan", 1, "fan_speed"),
    ("pstate", 1, "performance_state"),
    ("power_mw", 1000, "gpu_power_readings/average_power_draw", "gpu_power_readings/power_draw",
     "power_readings/power_draw"),
    ("power_limit_mw", 1000, "gpu_power_readings/current_power_limit", "power_readings/enforced_power_limit"),
    ("clock.0", 1, "clocks/graphics_clock", "clocks/graphics"),
    ("clock.1", 1, "clocks/sm_clock", "clocks/sm"),
    ("clock.2", 1, "clocks/mem_clock", "clocks/memory"),
    ("clock.3", 1, "clocks/video_clock", "clocks/video"),
    ("clock_max.1", 1, "max_clocks/sm_clock", "max_clocks/sm"),
    ("clock_max.2", 1, "max_clocks/mem_clock", "max_clocks/memory"),
    ("remapped.0", 1, "remapped_row_corr"),
    ("remapped.1", 1, "remapped_row_unc"),
    ("field.74", 1000, "clocks_event_reasons_counters_sw_power_cap", "sw_power_capping"),
    ("field.269", 1000, "clocks_event_reasons_counters_sw_therm_slowdown", "counters/sw_thermal_slowdown"),
    ("pcie_generation", 1, "current_link_gen", "pcie_generation/current"),
    ("pcie_generation_max", 1, "max_link_gen", "pcie_generation/max"),
    ("pcie_width", 1, "current_link_width", "link_width/current"),
    ("pcie_width_max", 1, "max_link_width", "link_width/max"),
    ("pcie_kb.0", 1, "tx_util", "tx_throughput"),
    ("pcie_kb.1", 1, "rx_util", "rx_throughput"),
    ("replays", 1, "replay_counter", "replays_since_reset"),
    ("ecc.0.1", 1, "volatile/dram_uncorrectable"),
    ("retired.0", 1, "multiple_single_bit_retirement/retired_count"),
    ("retired.1", 1, "double_bit_retirement/retired_count"),
    ("gpu_instance", 1, "gpu_instance_id"),
    ("compute_instance", 1, "compute_instance_id"),
]
# fmt: on
QUERIED = {  # the text files' reference values are those of their `query-gpu` sections, taken a moment later
    "utilization.gpu": ("utilization", 1),
    **{f"memory.{part}": (f"memory_{part}", MIB) for part in ("total", "reserved", "used", "free")},
    "temperature.gpu": ("temperature", 1),
    "temperature.memory": ("memory_temperature", 1),
    "power.draw": ("power_mw", 1000),
}


def load(path, section=None):
    """The driver's version and a scenario for each GPU. `section` is `idle` or `load`, for a text file."""
    text = path.read_text()
    root = ET.fromstring(text) if section is None else _tree(_section(text, f"{section} :: query (-q)"))
    cards = [_card(element, index) for index, element in enumerate(root.iter("gpu")) if len(element)]
    if section:
        names, values = (line.split(", ") for line in _section(text, f"{section} :: query-gpu")[:2])
        row = {name.split(" ")[0]: value for name, value in zip(names, values, strict=True)}
        cards[0] |= {key: _number(row[name], scale) for name, (key, scale) in QUERIED.items()}
    return root.findtext("driver_version"), cards


def _section(text, title):
    body = text.split(f"# {title}")[1].split("#\n", 1)[1].split("\n####")[0]
    return [line for line in body.splitlines() if line.strip()]


def _tree(lines):
    stack = [(-1, ET.Element("log"))]
    for line in lines:
        depth, (name, _, value) = len(line) - len(line.lstrip()), line.partition(" : ")
        while stack[-1][0] >= depth:
            stack.pop()
        tag = "gpu" if line.startswith("GPU ") else re.sub(r"\W+", "_", name.strip().lower())
        stack.append((depth, ET.SubElement(stack[-1][1], tag)))
        stack[-1][1].text = value.strip()
    return stack[0][1]


def _leaves(element, path=""):
    for child in element:
        if child.tag != "mig_device":
            tag = child.tag.removeprefix("shared_")
            yield f"{path}/{tag}", (child.text or "").strip()
            yield from _leaves(child, f"{path}/{tag}")


def _number(text, scale):
    match = re.fullmatch(r"P?(-?[\d.]+)\D*", text)
    return round(float(match[1]) * scale) if match else None


def _find(leaves, *ends):
    return next((text for end in ends for path, text in leaves if re.search(rf"(/|reasons_){end}$", path)), "")


def _numbers(leaves):
    return {key: _number(_find(leaves, *ends), scale) for key, scale, *ends in NUMBERS}


def _card(element, index):
    leaves = list(_leaves(element))
    card = _numbers(leaves) | {"uuid": uuid(index), "epoch_us": now_us(), "name": _find(leaves, "product_name")}
    card["bus_id"] = _find(leaves, "pci_bus_id", "bus_id")
    card["mig"] = {"Enabled": 1, "Disabled": 0}.get(_find(leaves, "current_mig", "mig_mode/current"))
    for slot, device in enumerate(element.iter("mig_device")):
        slices = int(next(device.iter("multiprocessor_count")).text) // (14 if "A100" in card["name"] else 16)
        values = _numbers(list(_leaves(device))) | {"uuid": f"MIG-{index}-{slot}", "slices": slices}
        card |= {f"mig{slot}.{key}": value for key, value in values.items()}
    return card
