import json

import pytest

from rigvitals.failures import Cause, Failure
from rigvitals.gpu.health import Health
from rigvitals.gpu.nvidia import kernel_log
from rigvitals.gpu.nvidia.kernel_log import Pairing
from rigvitals.gpu.reading import GpuReading
from tests.support.driver import hopper, uuid
from tests.support.readings import gpu_reading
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
        ({"fault": 999}, {"failing": "watch"}, None),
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
    assert (problems(scrape), scrape.by("gpu", "gpu_healthy")) == (
        expected,
        {"1": 1} | ({} if healthy is None else {"0": healthy}),
    )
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
    reasons = [set(health.status(GpuReading(0), now).problems) for now in (299, 301, 3601, 10**8)]
    assert reasons == [{"xid_13", "xid_63", "xid_119"}, {"xid_63", "xid_119"}, {"xid_119"}, {"xid_119"}]


@pytest.mark.parametrize(
    ("cause", "reason"), [(Cause.GPU_UNRESPONSIVE, "unresponsive"), (Cause.GPU_FAILING, "failing")]
)
def test_silence_becomes_a_reason_to_reset_after_a_minute(cause, reason):
    health, silent = Health(), GpuReading(0, failure=Failure(cause))
    assert [health.status(silent, now).problems[reason] for now in (0, 59, 60)] == ["watch", "watch", "reset"]


def test_a_release_stands_for_a_reset_only_where_there_is_no_energy_counter():
    for joules, left in ((None, set()), (5, {79})):
        health = Health()
        health.see_reading(gpu_reading(0, joules=joules, watts=300))
        health.see_xid(79, now=0)
        health.see_release()
        assert health.held_xids.keys() == left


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
        gpus.until(lambda s: not problems(s))
    else:
        write_tree(tmp_path, {"sys/kernel/random/boot_id": "second"})
    gpus.collector.close()
    assert not problems(rig(card, **settings).settled())


def state_file(**gpus):
    return json.dumps({"version": 1, "boot_id": "this", "gpus": {uuid(int(n[3:])): gpu for n, gpu in gpus.items()}})


@pytest.fixture
def restart(rig, tmp_path):
    def start(content, *gpus):
        write_tree(tmp_path, {"state/gpu-health.json": content, "sys/kernel/random/boot_id": "this"})
        return rig(*gpus, state_dir=tmp_path / "state", proc=tmp_path)

    return start


@pytest.mark.parametrize("bad", [{"xids": ["x"]}, {"xids": 79}, {"xids": [], "energy_joules": "x"}, None, {}])
def test_a_bad_entry_costs_only_itself_and_the_original_is_kept_aside(restart, driver, tmp_path, bad):
    content = state_file(gpu0=bad, gpu1={"xids": [79], "energy_joules": 1.5})
    gpus = restart(content, hopper(0), hopper(1))
    assert "gpu-health.json is damaged" in gpus.read().said
    scrape = gpus.settled()
    assert (problems(scrape, 0), problems(scrape, 1)) == ({}, {"xid_79": "reboot"})
    assert [path.read_text() for path in tmp_path.glob("state/*.damaged-*")] == [content]
    driver.xid(0, 48)
    gpus.until(problems)
    saved = json.loads((tmp_path / "state/gpu-health.json").read_text())["gpus"]
    assert {id: gpu["xids"] for id, gpu in saved.items()} == {uuid(0): [48], uuid(1): [79]}


@pytest.mark.parametrize("content", ["{", "[]", "", '{"version": 1}'])
def test_a_file_that_is_all_bad_is_kept_aside_and_new_faults_are_saved(restart, driver, tmp_path, content):
    gpus = restart(content, hopper())
    gpus.settled()
    driver.xid(0, 48)
    gpus.until(problems)
    assert [path.read_text() for path in tmp_path.glob("state/*.damaged-*")] == [content]
    assert json.loads((tmp_path / "state/gpu-health.json").read_text())["gpus"][uuid(0)]["xids"] == [48]


def test_a_file_of_a_later_release_is_named_and_left_alone(restart, driver, tmp_path):
    gpus = restart('{"version": 2}', hopper())
    gpus.settled()
    driver.xid(0, 48)
    assert "gpu-health.json is from a later release" in gpus.until(problems).said
    assert [path.read_text() for path in tmp_path.glob("state/gpu-health*")] == ['{"version": 2}']


@pytest.mark.parametrize(
    ("changes", "left"), [({"glitch.energy_mj": "1 5"}, {"xid_48": "reset"}), ({"energy_mj": 0}, {})]
)
def test_a_first_reading_below_the_saved_one_clears_an_xid_only_if_the_next_agrees(restart, changes, left):
    gpus = restart(state_file(gpu0={"xids": [48], "energy_joules": 4e6}), hopper(**changes))
    assert [problems(gpus.settled()) for _ in range(6)][-1] == left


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
    pairing, counted = Pairing(), []
    for from_log, now in [(True, 0), (False, 60), (True, 61)]:
        pairing.forget_before(now - 10)
        counted.append(pairing.count_new("a", 79, 1, from_log, now))
    assert counted == [1, 1, 0]


@pytest.mark.parametrize("reads_a_round", [4096, 10], ids=["at once", "with the log behind"])
def test_a_flood_from_both_the_driver_and_the_log_counts_once(rig, driver, tmp_path, monkeypatch, reads_a_round):
    monkeypatch.setattr(kernel_log, "_MAX_READS_A_ROUND", reads_a_round)
    log = write_tree(tmp_path, {"kmsg": ""}) / "kmsg"
    gpus = rig(hopper(), kernel_log=log)
    gpus.settled()
    driver.xid(0, *[31] * 20_000, 13)
    log.write_text(KERNEL_LINE.format(31) * 20_000 + KERNEL_LINE.format(43))
    scrape = gpus.until(lambda s: s.get("gpu_xid_errors_total", xid=13) and s.get("gpu_xid_errors_total", xid=43))
    assert scrape.get("gpu_xid_errors_total", xid=31) == 20_000
