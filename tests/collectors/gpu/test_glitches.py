"""Readings that are wrong once, clocks that are wrong for good, and bugs of our own."""

import time

import pytest

from rigvitals.failures import Cause
from tests.support.driver import ALL_LINKS, hopper, uuid


@pytest.mark.parametrize("value", [-1, 0], ids=["1 mJ lower", "zero"])
def test_a_glitch_of_the_energy_counter_is_dropped_and_clears_no_xid(rig, driver, value):
    gpus = rig(hopper())
    gpus.settled()
    driver.xid(0, 48)
    before = gpus.until(lambda s: s.get("gpu_healthy") == 0).get("gpu_energy_joules_total")
    driver.glitch(0, "energy_mj", value)
    scrapes = [gpus.settled() for _ in range(4)]
    served = [joules for scrape in scrapes if (joules := scrape.get("gpu_energy_joules_total")) is not None]
    assert [before, *served] == sorted([before, *served])
    assert scrapes[-1].get("gpu_read_errors_total", reading="gpu_energy_joules_total", cause="impossible") == 1
    assert [scrape.get("gpu_problem", reason="xid_48") for scrape in scrapes] == [1] * 4


@pytest.mark.parametrize(
    ("key", "metric", "labels", "unit"),
    [
        (f"field.138.{ALL_LINKS}", "gpu_nvlink_bytes_total", {"direction": "tx"}, 1024),
        ("ecc.0.1", "gpu_ecc_errors_total", {"kind": "uncorrected"}, 1),
    ],
)
def test_any_counter_that_falls_is_believed_only_the_second_time(rig, driver, key, metric, labels, unit):
    gpus = rig(hopper(**{key: 5}))
    healthy = gpus.settled().get("gpu_healthy")
    driver.glitch(0, key, 0)
    scrapes = [gpus.settled() for _ in range(3)]
    assert {scrape.get(metric, **labels) for scrape in scrapes} <= {None, 5 * unit}
    assert scrapes[-1].get("gpu_read_errors_total", reading=metric) == 1
    assert {scrape.get("gpu_healthy") for scrape in scrapes} == {healthy}
    driver.set({key: 0}, gpu=0)
    gpus.until(lambda s: s.get(metric, **labels) == 0)


@pytest.mark.parametrize(
    "change",
    [{"clock_speed": 1000}, {"clock_skew_us": -(10**12)}, {"clock_skew_us": 10**12}],
    ids=["too fast", "jumps ahead", "jumps back"],
)
def test_busy_time_keeps_to_our_clock_whatever_the_drivers_does(rig, driver, change):
    gpus, began_s = rig(hopper()), time.monotonic()
    first = gpus.settled()
    driver.set(change, gpu=0)
    taken_s = first.reading[0].reading.taken_s
    last = gpus.until(lambda s: s.get("gpu_up") and s.reading[0].reading.taken_s > taken_s + 5)
    busy_s = last.get("gpu_busy_seconds_total") - first.get("gpu_busy_seconds_total")
    assert last.get("gpu_busy_seconds_total") <= time.monotonic() - began_s
    assert busy_s == pytest.approx(0.8 * (last.reading[0].reading.taken_s - taken_s), abs=0.6)


def test_a_bug_inside_a_driver_call_is_not_taken_for_lack_of_support(rig, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import pynvml\npynvml.nvmlDeviceGetFanSpeed = lambda: None\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    scrape = rig(hopper()).until(lambda s: Cause.BUG in s.causes)
    assert "Traceback" in scrape.said
    assert "TypeError: <lambda>() takes 0 positional arguments" in scrape.said
    assert not scrape.get("gpu_up")


@pytest.mark.parametrize("limits", [{"power_limit_mw": 80_000, "power_max_mw": 175_000}, {"power_limit_mw": 175_000}])
def test_a_power_that_the_card_cannot_draw_is_left_out_and_counted_in_the_peak_too(rig, driver, limits):
    gpus = rig(hopper(power_mw=200_000, **limits))
    assert gpus.settled().get("gpu_power_watts") == 200
    driver.set({"power_mw": 593_510}, gpu=0)
    scrape = gpus.until(lambda s: s.get("gpu_read_errors_total", reading="gpu_power_peak_watts"))
    assert scrape.get("gpu_read_errors_total", reading="gpu_power_watts", cause="impossible")
    assert (scrape.get("gpu_power_watts"), scrape.get("gpu_up")) == (None, 1)
    driver.set({"power_mw": 20_000}, gpu=0)
    assert gpus.settled().get("gpu_power_peak_watts") == 200


def test_a_nan_from_gpm_is_an_absent_reading_and_no_error(rig):
    scrape = rig(hopper(**{"gpm.2": "nan"})).until(lambda s: s.get("gpu_tensor_active_ratio"))
    assert not scrape.names & {"gpu_sm_active_ratio", "gpu_read_errors_total"}


@pytest.mark.parametrize("code", [2, 4])
def test_a_call_that_has_worked_is_not_given_up_for_one_refusal(rig, driver, code):
    gpus = rig(hopper())
    gpus.settled()
    driver.set({"fault.nvmlDeviceGetUtilizationRates": code}, gpu=0)
    assert gpus.until(lambda s: s.select("gpu_read_errors_total")).get("gpu_utilization_ratio") is None
    driver.set({"fault.nvmlDeviceGetUtilizationRates": None}, gpu=0)
    gpus.until(lambda s: s.get("gpu_utilization_ratio") == 0.8, 20)


def test_a_card_that_withholds_its_uuid_for_a_while_is_not_taken_for_another(rig, driver):
    gpus = rig(hopper(0), hopper(1))
    gpus.settled()
    driver.set({"uuid": None}, gpu=1)
    scrapes = [gpus.settled() for _ in range(3)]
    driver.set({"uuid": uuid(1)}, gpu=1)
    scrapes.append(gpus.until(lambda s: s.get("gpu_up", gpu="1", uuid=uuid(1)) == 1))
    assert {view.reading.uuid for scrape in scrapes for view in scrape.reading} == {uuid(0), uuid(1)}
