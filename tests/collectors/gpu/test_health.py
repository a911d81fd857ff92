import json

import pytest

from rigvitals.gpu.health import Health
from rigvitals.gpu.nvidia.kernel_log import Pairing
from rigvitals.gpu.nvidia.protocol import key
from rigvitals.metrics.catalog import gpu as m
from tests.support.driver import hopper, uuid
from tests.support.scrapes import write_tree

KERNEL_LINE = "4,1077,5123456,-;NVRM: Xid (PCI:0000:1a:00): {}, pid=1234, name=python, Ch 00000010\n"


def problems(scrape, gpu=0):
    return {sample.labels["reason"]: sample.labels["action"] for sample in scrape.select("gpu_problem", gpu=gpu)}


@pytest.mark.parametrize(
    ("fault", "expected", "healthy"),
    [
        ({"ecc.0.1": 1}, {"ecc_uncorrected": "reset"}, 0),
        ({"remapped.2": 1}, {"row_remap_pending": "reset"}, 0),
        ({"remapped.3": 1}, {"row_remap_failed": "replace"}, 0),
        ({"retirement_pending": 1}, {"page_retirement_pending": "reset"}, 0),
        ({"retired.0": 50, "retired.1": 10}, {"retired_pages_exhausted": "replace"}, 0),
        ({"recovery_action": 2}, {"recovery_action": "reboot"}, 0),
        ({"fault.nvmlDeviceGetClockInfo": 16}, {"reset_required": "reset"}, 0),
        ({"fault": 999}, {"failing": "reset"}, 0),
        ({"reasons": 0x48}, {"thermal_slowdown": "watch"}, 1),
        ({"reasons": 0x88}, {"power_brake": "watch"}, 1),
        ({"pcie_width": 8}, {"pcie_width_degraded": "watch"}, 1),
        ({"pcie_generation": 3}, {"pcie_generation_degraded": "watch"}, 1),
        ({"nvlink.7": 0}, {"nvlink_down": "watch"}, 1),
        ({"fabric_status": 999}, {"fabric_failed": "watch"}, 1),
    ],
)
def test_a_fault_says_what_to_do_and_clears_with_its_cause(rig, driver, fault, expected, healthy):
    sound = hopper(retirement_pending=0, **{"retired.0": 0, "retired.1": 0})
    gpus = rig(sound, hopper(1))
    assert not problems(gpus.settled())
    driver.set(fault, gpu=0)
    scrape = gpus.until(problems)
    assert (problems(scrape), scrape.by("gpu", "gpu_healthy")) == (expected, {"0": healthy, "1": 1})
    driver.set({name: sound.get(name) for name in fault}, gpu=0)
    assert gpus.until(lambda s: not problems(s)).get("gpu_healthy", gpu=0) == 1


def test_what_is_normal_is_no_problem(rig):
    unbridged = {f"nvlink.{link}": 0 for link in range(18)}
    gpus = rig(
        hopper(0, pcie_generation=1, utilization=0, reasons=1),
        hopper(1, reasons=4, **{"field.74": 10**13, "ecc.0.0": 12, "ecc.1.1": 3, "remapped.1": 2, "field.165.2": 2}),
        hopper(2, **unbridged),
    )
    for _ in range(4):
        assert "gpu_problem" not in gpus.settled().names


def test_a_reading_that_fails_does_not_cure_the_card(rig, driver):
    gpus = rig(hopper(**{"remapped.3": 1}))
    gpus.settled()
    driver.set({"fault.nvmlDeviceGetFieldValues": 999}, gpu=0)
    scrape = gpus.settled()
    assert (scrape.get("gpu_row_remap_failed"), scrape.get("gpu_healthy")) == (None, 0)


def test_every_xid_counts_and_an_applications_does_not_condemn_the_card(rig, driver):
    gpus = rig(hopper(0), hopper(1))
    assert gpus.settled().get("gpu_xid_errors_total", gpu=1, xid=31) == 0
    driver.xid(1, 31, 31, 777)
    scrape = gpus.until(lambda s: s.get("gpu_xid_errors_total", gpu=1, xid=777))
    assert scrape.by("gpu", "gpu_xid_errors_total", xid=31) == {"0": 0, "1": 2}
    assert set(scrape.by("xid", "gpu_xid_last_timestamp_seconds")) == {"31", "777"}
    assert (problems(scrape, 1), scrape.get("gpu_healthy", gpu=1)) == ({"xid_31": "none", "xid_777": "watch"}, 1)


def test_a_card_without_events_claims_no_zero(rig):
    assert "gpu_xid_errors_total" not in rig(hopper(events=None)).settled().names


def test_xids_pass_with_time_unless_they_need_the_operator():
    health = Health()
    for code in (13, 63, 119):
        health.see_xid(code, now=0)
    reasons = [set(health.problems({}, "", now)) for now in (299, 301, 3601, 10**8)]
    assert reasons == [{"xid_13", "xid_63", "xid_119"}, {"xid_63", "xid_119"}, {"xid_119"}, {"xid_119"}]


def test_silence_becomes_a_reason_to_reset_after_a_minute():
    health = Health()
    assert [health.problems({}, "unresponsive", now)["unresponsive"] for now in (0, 59, 60)] == ["watch"] * 2 + [
        "reset"
    ]


def test_a_release_stands_for_a_reset_only_where_there_is_no_energy_counter():
    for readings, left in (({}, set()), ({key(m.ENERGY): 5}, {79})):
        health = Health()
        health.see_readings(readings)
        health.see_xid(79, now=0)
        health.see_release()
        assert health.held_xids == left


@pytest.mark.parametrize("ending", ["reset", "reboot"])
def test_an_xid_holds_across_restarts_until_a_reset_or_a_reboot(rig, driver, tmp_path, ending):
    card, settings = hopper(), {"state_dir": tmp_path / "state", "proc": tmp_path}
    write_tree(tmp_path, {"sys/kernel/random/boot_id": "first"})
    gpus = rig(card, **settings)
    gpus.settled()
    driver.xid(0, 119)
    gpus.until(problems)
    assert json.loads((tmp_path / "state/gpu-health.json").read_text())["gpus"][uuid(0)]["xids"] == [119]
    gpus.collector.close()
    gpus = rig(card, **settings)
    assert problems(gpus.settled()) == {"xid_119": "reset"}
    if ending == "reset":
        driver.reset(0)
        assert not problems(gpus.settled())
    else:
        write_tree(tmp_path, {"sys/kernel/random/boot_id": "second"})
    gpus.collector.close()
    assert not problems(rig(card, **settings).settled())


@pytest.mark.parametrize("content", ["{", '{"version": 2}', "[]"])
def test_a_state_file_that_cannot_be_read_is_named_and_left_alone(rig, tmp_path, content):
    write_tree(tmp_path, {"gpu-health.json": content})
    scrape = rig(hopper(), state_dir=tmp_path).settled()
    assert "gpu-health.json: it is damaged or from a later release" in str(scrape.outcome)
    assert (scrape.get("gpu_up"), (tmp_path / "gpu-health.json").read_text()) == (1, content)


def test_the_kernel_log_adds_what_the_stream_lacks_and_counts_nothing_twice(rig, driver, tmp_path):
    log = write_tree(tmp_path, {"kmsg": KERNEL_LINE.format(48)}) / "kmsg"
    gpus = rig(hopper(), kernel_log=log)
    gpus.settled()
    with log.open("a") as file:
        file.write(KERNEL_LINE.format(31) + "6,1,2,-;eth0: link up\n" + KERNEL_LINE.format(119))
    driver.xid(0, 31, 31, 13)
    counts = gpus.until(lambda s: s.get("gpu_xid_errors_total", xid=13)).by("xid", "gpu_xid_errors_total")
    assert {code: count for code, count in counts.items() if count} == {"13": 1, "31": 2, "119": 1}
    log.unlink()
    log.write_text(KERNEL_LINE.format(62))
    gpus.until(lambda s: s.get("gpu_xid_errors_total", xid=62) == 1)


def test_events_far_apart_are_not_twins():
    pairing = Pairing(window_s=10)
    assert [pairing.is_new("a", 79, from_log, now) for from_log, now in [(1, 0), (0, 60), (1, 61)]] == [1, 1, 0]
