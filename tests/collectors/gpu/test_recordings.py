"""Real cards, replayed through the stand-in. The expected values are those that nvidia-smi printed."""

import pytest

from tests.support.driver import MIB, recordings
from tests.support.needs import shared_data

COLUMNS = [(f"gpu_memory_{part}_bytes", MIB) for part in ("total", "reserved", "used", "free")] + [
    ("gpu_power_watts", 1),
    ("gpu_power_limit_watts", 1),
    ("gpu_temperature_celsius", 1),
    ("gpu_memory_temperature_celsius", 1),
    ("gpu_utilization_ratio", 0.01),
]
# fmt: off
PRINTED = [
    ("h100-x8-580.xml", None, 8, "580.105.08", (81559, 480, 0, 81080, 68.57, 700, 29, 37, 0)),
    ("gb200-x4-580.xml", None, 4, "580.173.02", (189471, 742, 0, 188730, 165.93, 1200, 27, 27, 0)),
    ("a100-mig-535.xml", None, 1, "535.54.03", (81920, 869, 50, 80999, 67.03, 500, 27, 44, None)),
    ("t4-515.xml", None, 1, "515.105.01", (15360, 388, 1032, 13939, 26.78, 70, 40, None, 0)),
    ("quadro-p400-418.xml", None, 1, "418.43", (1998, None, 0, 1998, None, None, 33, None, 0)),
    ("h100-mig-590.txt", "idle", 1, "590.48.01", (81559, 479, 59, 81022, 71.15, 700, 42, 48, None)),
    ("h100-mig-590.txt", "load", 1, "590.48.01", (81559, 479, 11125, 69956, 433.78, 700, 53, 59, None)),
    ("h200-590.txt", "idle", 1, "590.48.01", (143771, 614, 0, 143158, 77.71, 700, 28, 32, 0)),
    ("h200-590.txt", "load", 1, "590.48.01", (143771, 614, 32362, 110796, 627.40, 700, 52, 40, 100)),
    ("l40s-595.txt", "idle", 1, "595.80", (46068, 609, 0, 45460, 144.97, 350, 63, None, 100)),
    ("l40s-595.txt", "load", 1, "595.80", (46068, 609, 1235, 44225, 110.23, 350, 54, None, 9)),
    ("rtx4080super-595.txt", "idle", 1, "595.71.05", (16376, 434, 596, 15348, 26.20, 320, 43, None, 0)),
    ("rtx4080super-595.txt", "load", 1, "595.71.05", (16376, 434, 1474, 14470, 84.24, 320, 46, None, 7)),
]
# fmt: on


@pytest.fixture
def replay(rig, driver):
    def scrape(file, section=None):
        version, cards = recordings.load(shared_data("recordings") / file, section)
        driver.set({"driver": version})
        return rig(*cards).settled()

    return scrape


@pytest.mark.parametrize(("file", "section", "count", "version", "printed"), PRINTED)
def test_a_real_card_reads_as_nvidia_smi_printed_it_and_is_healthy(replay, file, section, count, version, printed):
    scrape = replay(file, section)
    for (name, unit), value in zip(COLUMNS, printed, strict=True):
        assert scrape.get(name, gpu=0) == (None if value is None else pytest.approx(value * unit, rel=1e-12)), name
    assert len(scrape.select("gpu_info", driver=version)) == count
    assert list(scrape.by("gpu", "gpu_healthy").values()) == [1] * count
    assert not scrape.names & {"gpu_problem", "gpu_read_errors_total"}


def test_an_h100_has_relative_thresholds_and_no_fan(replay):
    scrape = replay("h100-x8-580.xml")
    assert scrape.get("gpu_temperature_margin_celsius", gpu=0) == 58
    margins = scrape.by("threshold", "gpu_temperature_margin_threshold_celsius", gpu=0)
    assert margins == {"shutdown": -8, "slowdown": -2}
    assert scrape.by("clock", "gpu_clock_hertz", gpu=0) == dict(graphics=345e6, sm=345e6, memory=2619e6, video=765e6)
    assert scrape.get("gpu_throttled_seconds_total", gpu=0, reason="sw_power_cap") == 7015.662857
    assert scrape.get("gpu_pcie_replays_total", gpu=0) == 150
    assert scrape.get("gpu_bar1_total_bytes", gpu=0) == 131072 * MIB
    assert not scrape.names & {"gpu_fan_speed_ratio", "gpu_retired_pages_total"}
    assert "gpu_fan_speed_ratio" in scrape.said.partition("not supported by NVIDIA H100")[2]


def test_a_fan_at_rest_is_a_true_zero(replay):
    scrape = replay("rtx4080super-595.txt", "idle")
    assert scrape.get("gpu_fan_speed_ratio") == 0
    assert scrape.by("threshold", "gpu_temperature_threshold_celsius") == dict(shutdown=101, slowdown=96, gpu_max=90)
    assert not scrape.names & {"gpu_ecc_errors_total", "gpu_mig_enabled"}


def test_an_old_card_gives_what_it_has(replay):
    scrape = replay("quadro-p400-418.xml")
    assert (scrape.get("gpu_fan_speed_ratio"), scrape.get("gpu_performance_state")) == (0.34, 8)
    assert not scrape.names & {"gpu_power_peak_watts", "gpu_energy_joules_total"}


def test_thermal_time_of_the_second_gb200(replay):
    assert replay("gb200-x4-580.xml").get("gpu_throttled_seconds_total", gpu=1, reason="sw_thermal") == 3.360324


def test_mig_instances_of_real_cards(replay):
    h100 = replay("h100-mig-590.txt", "load")
    profiles = {sample.labels["gpu_instance"]: sample.labels["profile"] for sample in h100.select("gpu_mig_info")}
    assert profiles == {"2": "3g.40gb", "3": "2g.20gb", "9": "1g.10gb", "10": "1g.10gb"}
    assert h100.get("gpu_mig_memory_used_bytes", gpu_instance=2) == 11091 * MIB
    a100 = replay("a100-mig-535.xml")
    assert a100.by("gpu_instance", "gpu_mig_memory_total_bytes") == dict.fromkeys("3456", 19968 * MIB)
    assert a100.select("gpu_info", gpu=0, minor=1)
