import pytest

from rigvitals.collectors.gpu.dcgm import Compat, Counters, parse_counters
from rigvitals.errors import InputError
from tests.support.driver import ALL_LINKS, hopper, mig_device, uuid
from tests.support.needs import shared_data
from tests.support.readings import gpu_reading
from tests.support.scrapes import collected

CSV = """# Clocks
DCGM_FI_DEV_SM_CLOCK ,  gauge, SM clock (MHz).

DCGM_FI_DEV_FB_TOTAL, gauge, Memory
DCGM_FI_DEV_NVSWITCH_TEMPERATURE_CURRENT, gauge, Not ours.
DCGM_FI_DEV_SERIAL, label, Serial
"""


def test_the_default_series_have_dcgm_exporters_units_and_labels(rig, driver):
    gpus = rig(hopper(**{"remapped.0": 2}), dcgm=Counters(), host_name="node-1")
    assert "DCGM_FI_DEV_XID_ERRORS" not in gpus.settled().names
    driver.xid(0, 31, 79)
    scrape = gpus.until(lambda s: s.get("DCGM_FI_DEV_XID_ERRORS") == 79 and s.get("DCGM_FI_PROF_DRAM_ACTIVE"))
    # fmt: off
    assert {s.name[8:]: s.value for s in scrape.samples if s.name.startswith("DCGM_FI_")} == {
        "DEV_SM_CLOCK": 1980, "DEV_MEM_CLOCK": 2619, "DEV_GPU_TEMP": 55, "DEV_MEMORY_TEMP": 61, "DEV_POWER_USAGE": 300,
        "DEV_TOTAL_ENERGY_CONSUMPTION": pytest.approx(5e9, rel=0.003), "DEV_PCIE_REPLAY_COUNTER": 3,
        "DEV_GPU_UTIL": 80, "DEV_MEM_COPY_UTIL": 30, "DEV_ENC_UTIL": 0, "DEV_DEC_UTIL": 5, "DEV_XID_ERRORS": 79,
        "DEV_FB_FREE": 61079, "DEV_FB_USED": 20000, "DEV_FB_RESERVED": 480, "DEV_NVLINK_BANDWIDTH_TOTAL": 0,
        "DEV_VGPU_LICENSE_STATUS": 0, "DEV_CORRECTABLE_REMAPPED_ROWS": 2, "DEV_UNCORRECTABLE_REMAPPED_ROWS": 0,
        "DEV_ROW_REMAP_FAILURE": 0, "PROF_GR_ENGINE_ACTIVE": 0.8, "PROF_PIPE_TENSOR_ACTIVE": 0.45,
        "PROF_DRAM_ACTIVE": 0.25, "PROF_PCIE_TX_BYTES": 100 * 2**20, "PROF_PCIE_RX_BYTES": 900 * 2**20,
    }
    assert scrape.select("DCGM_FI_DEV_GPU_TEMP")[0].labels == {
        "gpu": "0", "UUID": uuid(0), "pci_bus_id": "00000000:1A:00.0", "device": "nvidia0",
        "modelName": "NVIDIA H100 80GB HBM3", "Hostname": "node-1", "hostname": "node-1",
        "DCGM_FI_DRIVER_VERSION": "580.105.08",
    }
    # fmt: on
    assert scrape.select("DCGM_FI_DEV_XID_ERRORS", err_code=79)


def test_nvlink_bandwidth_is_a_rate(rig, driver):
    gpus = rig(hopper(), dcgm=Counters())
    before_s = gpus.settled().reading[0].reading.taken_s
    driver.set({f"field.138.{ALL_LINKS}": 4000 + 3 * 10**6, f"field.139.{ALL_LINKS}": 6000 + 10**6}, gpu=0)
    scrape = gpus.settled()
    elapsed_s = scrape.reading[0].reading.taken_s - before_s
    assert scrape.get("DCGM_FI_DEV_NVLINK_BANDWIDTH_TOTAL") == pytest.approx(4000 / elapsed_s, abs=1)


def test_under_mig_each_instance_has_the_series(rig):
    instances = mig_device(0, 1, "3g.40gb", 40448, 100) | mig_device(1, 9, "1g.10gb", 9984, 7)
    scrape = rig(hopper(mig=1, utilization=None, **instances), dcgm=Counters()).settled()
    assert scrape.by("GPU_I_PROFILE", "DCGM_FI_DEV_FB_USED", UUID=uuid(0)) == {"3g.40gb": 100, "1g.10gb": 7}
    assert scrape.by("GPU_I_ID", "DCGM_FI_DEV_POWER_USAGE") == {"1": 300, "9": 300}
    assert "DCGM_FI_DEV_GPU_UTIL" not in scrape.names


def test_a_counters_file_chooses_the_series_and_a_field_that_we_lack_is_named(rig):
    scrape = rig(hopper(), dcgm=parse_counters(CSV, "my.csv")).settled()
    assert {name for name in scrape.names if "DCGM" in name} == {"DCGM_FI_DEV_SM_CLOCK", "DCGM_FI_DEV_FB_TOTAL"}
    assert scrape.get("DCGM_FI_DEV_FB_TOTAL", DCGM_FI_DEV_SERIAL="1650000000000") == 81559
    assert "my.csv:5: DCGM_FI_DEV_NVSWITCH_TEMPERATURE_CURRENT is not offered" in scrape.said


@pytest.mark.parametrize("saved", [CSV.replace(",", ";"), CSV.replace("\n", ",,\r\n"), CSV.replace(",", "\t")])
def test_a_counters_file_reads_the_same_after_a_spreadsheet(saved):
    assert parse_counters(saved, "f") == parse_counters(CSV, "f")


def test_a_malformed_line_is_refused_with_its_place():
    with pytest.raises(InputError, match=r"f\.csv:2: expected"):
        parse_counters("# x\nDCGM_FI_DEV_SM_CLOCK, meter, x\n", "f.csv")


# fmt: off
OLD_NAMES = {  # every name that go-dcgm takes for release 1.x and that we have a reading for, with the card's value
    "sm_clock": 1980, "memory_clock": 2619, "memory_temp": 61, "gpu_temp": 55, "power_usage": 300,
    "total_energy_consumption": pytest.approx(5e9, rel=0.003), "pcie_tx_throughput": 100 * 1024,
    "pcie_rx_throughput": 900 * 1024, "pcie_replay_counter": 3, "gpu_utilization": 80, "mem_copy_utilization": 30,
    "enc_utilization": 0, "dec_utilization": 5, "xid_errors": 31, "power_violation": 7000, "thermal_violation": 8000,
    "sync_boost_violation": 9000, "fb_free": 61079, "fb_used": 20000, "ecc_sbe_volatile_total": 11,
    "ecc_dbe_volatile_total": 12, "ecc_sbe_aggregate_total": 13, "ecc_dbe_aggregate_total": 14,
    "retired_pages_sbe": 15, "retired_pages_dbe": 16, "retired_pages_pending": 1,
    "nvlink_flit_crc_error_count_total": 23, "nvlink_replay_error_count_total": 21,
    "nvlink_recovery_error_count_total": 22, "nvlink_bandwidth_total": 0, "fi_prof_gr_engine_active": 0.8,
    "fi_prof_sm_active": 0.7, "fi_prof_sm_occupancy": 0.35, "fi_prof_pipe_tensor_active": 0.45,
    "fi_prof_dram_active": 0.25, "fi_prof_pcie_tx_bytes": 100 * 2**20, "fi_prof_pcie_rx_bytes": 900 * 2**20,
}
WORN = {
    "field.74": 7000, "field.269": 8000, "field.76": 9000, "ecc.0.0": 11, "ecc.0.1": 12, "ecc.1.0": 13, "ecc.1.1": 14,
    "field.29": 15, "field.30": 16, "field.31": 1, "field.161.0": 21, "field.162.0": 22, "field.163.0": 23,
}
# fmt: on
OLD_AND_LACKING = ["board_limit_violation", "low_util_violation", "reliability_violation"]
OLD_AND_LACKING += ["nvlink_data_crc_error_count_total"]


def test_the_names_of_release_1_are_served_as_the_file_spells_them(rig, driver):
    lines = [f"dcgm_{name}, gauge, Old.\n" for name in (*OLD_NAMES, *OLD_AND_LACKING)]
    gpus = rig(hopper(**WORN), dcgm=parse_counters("".join(lines), "old.csv"))
    gpus.settled()
    driver.xid(0, 31)
    scrape = gpus.until(lambda s: {"dcgm_xid_errors", "dcgm_fi_prof_dram_active"} <= s.names)
    assert {s.name[5:]: s.value for s in scrape.samples if s.name.lower().startswith("dcgm_")} == OLD_NAMES
    assert all(f"dcgm_{name} is not offered" in scrape.said for name in OLD_AND_LACKING)


def test_the_daemon_serves_a_file_of_release_1_and_a_text_file_cannot_repeat_its_series(serve, driver, tmp_path):
    driver.install(hopper())
    (tmp_path / "old.prom").write_text("dcgm_gpu_temp 1\n")
    (tmp_path / "own.prom").write_text("dcgm_script_runs 2\n")
    daemon = serve("--dcgm-counters", shared_data("cases/dcgm-1x-counters.csv"), "--textfile-dir", tmp_path)
    scrape = daemon.until(lambda s: {"dcgm_fb_used", "dcgm_script_runs"} <= s.names)
    assert [scrape.get(f"dcgm_{name}") for name in ("gpu_temp", "power_usage", "fb_used")] == [55, 300, 20000]


def test_a_file_may_ask_for_a_field_in_both_spellings():
    counters = parse_counters("dcgm_power_usage, gauge, Old.\nDCGM_FI_DEV_POWER_USAGE, gauge, New.\n", "f")
    scrape = collected(lambda: Compat(counters, "n1").samples(gpu_reading(0, watts=5), None))
    assert {s.name: s.value for s in scrape.samples} == {"dcgm_power_usage": 5, "DCGM_FI_DEV_POWER_USAGE": 5}


def test_thermal_violation_is_there_on_a_driver_with_one_thermal_counter():
    gpu = gpu_reading(0, more={"gpu_throttled_seconds_total thermal": 2})
    scrape = collected(lambda: Compat(parse_counters("dcgm_thermal_violation, counter", "f"), "n1").samples(gpu, None))
    assert scrape.get("dcgm_thermal_violation") == 2e9


def test_every_xid_of_the_catalogue_has_a_text():
    def text(code):
        scrape = collected(lambda: Compat(Counters(), "n1").samples(gpu_reading(0), code))
        return scrape.select("DCGM_FI_DEV_XID_ERRORS", err_code=code)[0].labels["err_msg"]

    assert [code for code in range(1, 173) if "XID" in text(code) or not text(code)] == []
    assert [text(code) for code in (48, 79, 119)] == [
        "double-bit ECC error",
        "GPU has fallen off the bus",
        "firmware timeout",
    ]
    # NVIDIA's CE9, CE19, NVDEC3, NVENC3 and NVJPG7.
    assert [text(code).split()[-1] for code in (85, 135, 88, 142, 105)] == ["9", "19", "3", "3", "7"]
    assert text(999) == "unknown XID 999"


def test_a_separator_line_for_a_spreadsheet_is_skipped():
    assert parse_counters("sep=;\n" + CSV.replace(",", ";"), "f").series == parse_counters(CSV, "f").series


@pytest.mark.parametrize("text", ["", "# field, type, help\n"])
def test_a_counters_file_with_no_field_is_warned_of(rig, text):
    assert "my.csv: it names no gauge or counter" in rig(hopper(), dcgm=parse_counters(text, "my.csv")).settled().said
