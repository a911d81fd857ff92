import pytest

from rigvitals.collectors.gpu.dcgm import Counters, parse_counters
from rigvitals.errors import InputError
from tests.support.driver import ALL_LINKS, hopper, mig_device, uuid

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
