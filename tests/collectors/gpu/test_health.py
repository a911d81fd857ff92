import json

import pytest

from rigvitals.collectors.health.policy import Policy
from rigvitals.failures import Cause, Failure
from rigvitals.gpu.health import Health
from rigvitals.gpu.reading import GpuReading, key
from rigvitals.metrics.catalog import gpu as m
from tests.support.driver import hopper, uuid
from tests.support.hardware import GPU, Hardware
from tests.support.readings import gpu_reading
from tests.support.scrapes import write_tree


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
        ({"fabric_status": 999}, {"fabric_failed": "repair"}, 0),
        ({"fabric_state": 2}, {"fabric_not_joined": "watch"}, 1),
        ({"fabric_health": 0x1A9}, {"fabric_degraded": "watch"}, 1),
        ({"fabric_health": 0x19A}, {"fabric_failed": "repair"}, 0),
        ({"fabric_health": 0x5AA}, {"fabric_failed": "repair"}, 0),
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
        hopper(2, fabric_state=0, **unbridged),
        hopper(3, fabric_state=0, **{f"nvlink.{link}": 0 for link in range(6)}),  # bridged
        hopper(4, name="NVIDIA GB10", pcie_width=1, pcie_generation=1),
        hopper(5, name="Another on-chip GPU", pcie_width=1, pcie_generation=1),
        hopper(6, fabric_health=0x451AA),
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
    for code in (13, 999, 119):
        health.see_xid(code, now=0)
    reasons = [set(health.status(GpuReading(0), now).problems) for now in (299, 301, 3601, 10**8)]
    assert reasons == [{"xid_13", "xid_999", "xid_119"}, {"xid_999", "xid_119"}, {"xid_119"}, {"xid_119"}]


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


def test_a_link_that_narrows_when_idle_is_judged_under_load_and_against_its_slot(rig, driver, tmp_path):
    hardware = Hardware(tmp_path)
    for address, slot_lanes in (("0000:1b:00.0", 8), ("0000:1c:00.0", 16)):
        hardware.add_card(address, GPU, "nvidia", slot_lanes=slot_lanes)
    gpus = rig(hopper(0), hopper(1, pcie_width=8), hopper(2, pcie_width=8), sys=hardware.sys)
    for changes in ({}, {"utilization": 0, "pcie_width": 2}, {"utilization": 90, "pcie_width": 16}):
        driver.set(changes, gpu=0)
        scrapes = [gpus.settled() for _ in range(4)]
        assert not [scrape for scrape in scrapes if problems(scrape, 0) or problems(scrape, 1)]
    assert problems(scrapes[-1], 2) == {"pcie_width_degraded": "watch"}


def test_on_a_fabric_links_that_are_down_from_the_start_are_a_problem(rig):
    assert problems(rig(hopper(**{f"nvlink.{n}": 0 for n in range(18)})).settled()) == {"nvlink_down": "watch"}


@pytest.mark.parametrize("state", [1, 2])
def test_a_gpu_that_has_not_joined_the_fabric_for_minutes_needs_the_operator(state):
    health, joining = Health(), GpuReading(0, values={key(m.FABRIC_STATE): state})
    actions = [health.status(joining, now).problems["fabric_not_joined"] for now in (0, 179, 180)]
    assert actions == ["watch", "watch", "repair"]


@pytest.mark.parametrize("identity", [{"name": "Orin (nvgpu)", "uuid": uuid(0)}, {}])
def test_a_gpu_that_supports_no_reading_is_listed_and_healthy(rig, identity):
    gpus = rig(identity)
    for _ in range(3):
        scrape = gpus.settled()
        assert (scrape.get("gpu_up"), scrape.get("gpu_healthy"), problems(scrape)) == (1, 1, {})
    assert "gpu_power_watts" not in scrape.names


def test_ignore_silences_a_gpus_own_problem_too(rig):
    cards = (hopper(n, **{"remapped.2": 1}) for n in range(2))
    scrape = rig(*cards, policy=Policy(ignored=frozenset(["row_remap_pending@0000:1a:00.0"]))).settled()
    assert (scrape.by("gpu", "gpu_healthy"), problems(scrape, 0)) == ({"0": 1, "1": 0}, {})
