import time

import pytest

from rigvitals.failures import Effect
from rigvitals.gpu.nvidia.worker.gate import as_text
from rigvitals.gpu.nvidia.worker.links import NvLinks
from tests.support.driver import MIB, hopper, mig_device, now_us, uuid

NOT_SUPPORTED, NO_PERMISSION, NO_SUCH_FUNCTION, UNKNOWN = 3, 4, 13, 999


def test_readings_come_in_base_units(rig):
    errors = {"ecc.0.0": 2, "ecc.1.0": 1500, "ecc.1.1": 4, "remapped.0": 5, "remapped.1": 6}
    errors |= {"field.163.0": 1, "field.163.17": 2, "field.161.3": 9}
    scrape = rig(hopper(**errors)).settled()
    expected = {
        "gpu_utilization_ratio": 0.8,
        "gpu_memory_busy_ratio": 0.3,
        "gpu_encoder_utilization_ratio": 0,
        "gpu_decoder_utilization_ratio": 0.05,
        "gpu_memory_used_bytes": 20000 * MIB,
        "gpu_bar1_used_bytes": MIB,
        "gpu_power_watts": 300,
        "gpu_energy_joules_total": pytest.approx(5_000_000, rel=0.002),
        "gpu_fabric_up": 1,
        "gpu_pcie_link_generation": 5,
        "gpu_pcie_link_width_max": 16,
    }
    assert {name: scrape.get(name, gpu=0, uuid=uuid(0)) for name in expected} == expected
    assert scrape.by("clock", "gpu_clock_hertz") == dict(graphics=1965e6, sm=1980e6, memory=2619e6, video=1545e6)
    assert scrape.by("kind", "gpu_ecc_errors_total") == {"corrected": 2, "uncorrected": 0}
    assert scrape.by("kind", "gpu_ecc_lifetime_errors_total") == {"corrected": 1500, "uncorrected": 4}
    assert scrape.by("kind", "gpu_remapped_rows_total") == {"corrected": 5, "uncorrected": 6}
    assert scrape.by("direction", "gpu_nvlink_bytes_total") == {"tx": 4000 * 1024, "rx": 6000 * 1024}
    assert scrape.by("kind", "gpu_nvlink_errors_total") == {"replay": 9, "recovery": 0, "crc": 3}
    assert len(scrape.select("gpu_nvlink_up")) == 18
    assert scrape.select(
        "gpu_info", name="NVIDIA H100 80GB HBM3", pci_bus_id="00000000:1A:00.0", compute_capability=9.0
    )


def test_an_old_driver_is_read_through_the_older_calls(rig, driver):
    newer = "GetFieldValues GetTemperatureV GetMemoryInfo_v2 GetCurrentClocksEventReasons GetGpuFabricInfoV"
    driver.set({f"fault.nvmlDevice{name}": NO_SUCH_FUNCTION for name in newer.split()})
    scrape = rig(hopper(reasons=4, **{"retired.0": 3, "retired.1": 0, "remapped.1": 2, "ecc.1.0": 8})).settled()
    assert scrape.get("gpu_temperature_celsius") == 55
    assert scrape.get("gpu_memory_used_bytes") == 20480 * MIB
    assert scrape.get("gpu_memory_reserved_bytes") is None
    assert scrape.get("gpu_throttled", reason="sw_power_cap") == scrape.get("gpu_fabric_up") == 1
    assert scrape.by("kind", "gpu_retired_pages_total") == {"corrected": 3, "uncorrected": 0}
    assert scrape.get("gpu_remapped_rows_total", kind="uncorrected") == 2
    assert scrape.get("gpu_ecc_lifetime_errors_total", kind="corrected") == 8
    assert scrape.get("gpu_energy_joules_total") >= 5_000_000


def test_a_failed_call_does_not_fall_back_on_one_that_means_something_else(rig, driver):
    gpus = rig(hopper())
    gpus.settled()
    driver.set({"fault.nvmlDeviceGetMemoryInfo_v2": UNKNOWN}, gpu=0)
    scrape = gpus.settled()
    assert scrape.get("gpu_memory_used_bytes") is None
    assert scrape.get("gpu_up") == 1
    assert scrape.get("gpu_read_errors_total", reading="nvmlDeviceGetMemoryInfo", cause="failed") >= 1
    driver.set({"fault.nvmlDeviceGetMemoryInfo_v2": None}, gpu=0)
    assert gpus.settled().get("gpu_memory_used_bytes") == 20000 * MIB


@pytest.mark.parametrize("code", [NOT_SUPPORTED, NO_PERMISSION])
def test_what_is_refused_is_asked_once(rig, driver, code):
    driver.start_trace().set({"fault.nvmlDeviceGetFanSpeed": code})
    gpus = rig(hopper(fan=40))
    for _ in range(3):
        assert gpus.settled().get("gpu_fan_speed_ratio") is None
    assert len(driver.calls("nvmlDeviceGetFanSpeed")) == 1
    assert len(driver.calls("nvmlDeviceGetPowerUsage")) >= 3
    assert not driver.calls("nvmlDeviceGetTotalEccErrors"), "what a field gives needs no call of its own"


def test_a_field_counts_only_if_its_own_code_is_success(rig):
    scrape = rig(hopper(**{"field.82": f"!{UNKNOWN}", "field.74": "!3", "field.163.4": f"!{UNKNOWN}"})).settled()
    assert scrape.get("gpu_memory_temperature_celsius") is None
    assert scrape.get("gpu_throttled_seconds_total", reason="sw_power_cap") is None
    assert scrape.get("gpu_nvlink_errors_total", kind="crc") is None
    assert set(scrape.by("reading", "gpu_read_errors_total")) == {"field 82", "field 163"}
    assert scrape.get("gpu_power_limit_watts") == 700


@pytest.mark.parametrize(
    ("change", "metric"),
    [
        ({"utilization": 808_334_905}, "gpu_utilization_ratio"),
        ({"temperature": 511}, "gpu_temperature_celsius"),
        ({"power_mw": 2**32 - 1}, "gpu_power_watts"),
        ({"memory_used": 90000 * MIB}, "gpu_memory_used_bytes"),
        ({"ecc.0.0": 2**64 - 1, "ecc.0.1": 2**64 - 1}, "gpu_ecc_errors_total"),
    ],
)
def test_an_impossible_value_is_left_out_and_counted(rig, change, metric):
    scrape = rig(hopper(**change)).settled()
    assert metric not in scrape.names
    assert scrape.get("gpu_read_errors_total", reading=metric, cause="impossible") >= 1
    assert scrape.get("gpu_healthy") == 1
    assert (scrape.get("gpu_busy_seconds_total") or 0) < 60
    assert (scrape.get("gpu_power_peak_watts") or 0) <= 300


def test_unknown_bits_and_enum_values_harm_nothing(rig):
    card = hopper(reasons=1 << 50 | 0x404, pstate=32, recovery_action=99, fabric_state=9, **{"nvlink.0": 77})
    scrape = rig(card).settled()
    assert {reason for reason, on in scrape.by("reason", "gpu_throttled").items() if on} == {
        "sw_power_cap",
        "reliability",
    }
    assert scrape.get("gpu_performance_state") is scrape.get("gpu_nvlink_up", link=0) is None
    assert scrape.get("gpu_healthy") == 1


@pytest.mark.parametrize("change", [{"name": "NVIDIA GB10"}, {"memory_total": 0}, {"memory_total": None}])
def test_memory_that_is_shared_with_the_host_is_absent(rig, change):
    scrape = rig(hopper(**change)).settled()
    assert not any(name.startswith("gpu_memory_") and name.endswith("_bytes") for name in scrape.names)
    assert scrape.get("gpu_power_watts") == 300


def test_names_work_as_bytes_as_text_and_when_not_utf8(rig):
    assert as_text(b"Tesla T4") == as_text("Tesla T4") == "Tesla T4"
    assert rig(hopper(name='H100 "\udcf8"')).settled().select("gpu_info", name='H100 "\ufffd"')


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        ("580.82.07", {"sw_thermal": 269, "hw_thermal": 270, "hw_power_brake": 271}),
        ("580.105.08", {"sw_thermal": 269, "hw_thermal": 270, "hw_power_brake": 271}),
        ("580.65.06", {"sw_thermal": 251, "hw_thermal": 252, "hw_power_brake": 253}),
        ("575.51", {"sw_thermal": 251, "hw_thermal": 252, "hw_power_brake": 253}),
        ("570.133.20", {"thermal": 75}),
        ("unknown", {"thermal": 75}),
    ],
)
def test_throttle_time_comes_from_the_field_ids_of_this_driver(rig, driver, version, expected):
    driver.set({"driver": version})
    fields = {f"field.{id}": id * 10**9 for id in (74, 75, 76, 251, 252, 253, 269, 270, 271)}
    scrape = rig(hopper(**fields)).settled()
    assert scrape.by("reason", "gpu_throttled_seconds_total") == expected | {"sw_power_cap": 74, "sync_boost": 76}


def test_gpm_gives_activity_and_replaces_the_pcie_sample(rig, driver):
    gpus = rig(hopper(**{"gpm.11": None, "gpm.3": "nan"}))
    scrape = gpus.until(lambda s: s.get("gpu_sm_active_ratio"))
    expected = {"sm_active": 0.7, "tensor_active": 0.45, "fp16_active": 0.13, "fp32_active": 0.12}
    expected |= {"memory_bandwidth": 0.25, "graphics_active": 0.8, "fp64_active": None, "sm_occupancy": None}
    assert {name: scrape.get(f"gpu_{name}_ratio") for name in expected} == expected
    driver.start_trace()
    assert gpus.settled().by("direction", "gpu_pcie_bytes_per_second") == {"tx": 100 * MIB, "rx": 900 * MIB}
    assert not driver.calls("nvmlDeviceGetPcieThroughput")


def test_without_gpm_pcie_comes_from_the_sample_unless_that_is_off(rig):
    scrape = rig(hopper(gpm=0)).settled()
    assert scrape.by("direction", "gpu_pcie_bytes_per_second") == {"tx": 500 * 1024, "rx": 2000 * 1024}
    assert "gpu_pcie_bytes_per_second" not in rig(hopper(gpm=0), options={"pcie_sample": False}).settled().names


def test_a_mig_instance_counts_once_and_so_does_its_parent(rig):
    instances = mig_device(0, 1, "1c.3g.40gb", 40448, 100) | mig_device(1, 1, "2c.3g.40gb", 40448, 100, 1)
    instances |= mig_device(4, 9, "1g.10gb+me", 9984, 7) | {"instance1.gpm.2": 60, "instance9.gpm.2": 5}
    scrape = rig(hopper(mig=1, utilization=None, **instances)).until(lambda s: s.select("gpu_mig_sm_active_ratio"))
    assert scrape.by("profile", "gpu_mig_memory_used_bytes") == {"3g.40gb": 100 * MIB, "1g.10gb+me": 7 * MIB}
    assert scrape.by("gpu_instance", "gpu_mig_sm_active_ratio") == {"1": 0.6, "9": 0.05}
    assert len(scrape.select("gpu_mig_info")) == 3
    assert (scrape.get("gpu_power_watts"), scrape.get("gpu_temperature_celsius")) == (300, 55)
    assert not scrape.names & {"gpu_utilization_ratio", "gpu_busy_seconds_total"}


def burst(after_s, length_s):
    return {
        "burst_at_us": now_us() + int(after_s * 1e6),
        "burst_us": int(length_s * 1e6),
        "burst_power_mw": 650_000,
        "burst_utilization": 100,
    }


@pytest.mark.parametrize(("buffers", "options", "tolerance_s"), [(1, {}, 0.001), (None, {"fast_sample_s": 0.02}, 0.2)])
def test_a_burst_between_two_rounds_shows(rig, driver, buffers, options, tolerance_s):
    gpus = rig(hopper(utilization=0, buffers=buffers, clock_skew_us=10**12), options=options)
    assert gpus.settled().get("gpu_power_peak_watts") == 300
    driver.set(burst(0.3, 0.3), gpu=0)
    time.sleep(3.5)  # longer than the power buffer lasts
    scrape = gpus.settled()
    assert (scrape.get("gpu_power_watts"), scrape.get("gpu_power_peak_watts")) == (300, 650)
    assert scrape.get("gpu_busy_seconds_total") == pytest.approx(0.3, abs=tolerance_s)


def test_a_peak_leaves_with_its_window(rig, driver):
    gpus = rig(hopper(), peak_window_s=1)
    gpus.settled()
    driver.set(burst(0, 0.1), gpu=0)
    gpus.until(lambda s: s.get("gpu_power_peak_watts") == 650)
    gpus.until(lambda s: s.get("gpu_power_peak_watts") == 300)


@pytest.mark.parametrize("buffers", [1, 0, None], ids=["buffers", "empty buffers", "no buffers"])
def test_busy_time_follows_a_steady_load(rig, buffers):
    gpus = rig(hopper(buffers=buffers))
    first = gpus.settled()
    last = gpus.until(lambda s: s.get("gpu_energy_joules_total") - first.get("gpu_energy_joules_total") > 600)
    elapsed_s = (last.get("gpu_energy_joules_total") - first.get("gpu_energy_joules_total")) / 300
    busy_s = last.get("gpu_busy_seconds_total") - first.get("gpu_busy_seconds_total")
    assert busy_s == pytest.approx(0.8 * elapsed_s, abs=0.2)
    assert first.get("gpu_busy_seconds_total") < 2, "the buffer's history from before the start is not ours"


def test_a_driver_with_no_gpu_says_so(rig):
    scrape = rig().until(lambda s: "sees no GPU" in s.said)
    assert Effect.DOWN in scrape.effects
    assert not any(name.startswith("gpu_") for name in scrape.names)


def test_a_gpu_hidden_by_a_device_cgroup_is_not_called_sick(rig):
    scrape = rig(hopper(0), hopper(1, fault=NO_PERMISSION)).until(lambda s: "no permission" in s.said)
    assert set(scrape.by("gpu", "gpu_up")) == {"0"}


@pytest.mark.parametrize(
    ("samples", "expected"),
    [({7: 90}, {7: 0, 8: 0.45, 9: 0.45}), ({8: 60, 9: 30}, {7: 0, 8: 0.6, 9: 0.3})],
    ids=["only the server's", "their own"],
)
def test_mps_clients_share_the_servers_use_unless_they_have_their_own(rig, samples, expected):
    listed = {"compute.0": "7 1000", "mps.0": "8 1000", "mps.1": "9 1000"}
    listed |= {f"busy.{n}": f"{pid} {percent}" for n, (pid, percent) in enumerate(samples.items())}
    (status,) = rig(hopper(utilization=90, **listed)).settled().reading
    assert {process.pid: process.utilization for process in status.reading.processes} == expected


def test_nvlink_errors_are_summed_once_a_link_that_failed_turns_out_not_to_count_them():
    links, first, second = NvLinks(2), "gpu_nvlink_errors_total crc 0", "gpu_nvlink_errors_total crc 1"
    for served, sums in (({first, second}, {}), ({first}, {"gpu_nvlink_errors_total crc": 5})):
        links.extract(values := {first: 5}, served.copy)
        assert values == sums
