"""XIDs from the driver's events and from the kernel log."""

import json

import pytest

from rigvitals.gpu.nvidia.kernel_log import Pairing
from rigvitals.system import kernel_log
from tests.collectors.gpu.test_health import problems
from tests.support.driver import hopper
from tests.support.hardware import Hardware
from tests.support.scrapes import write_tree

XID = "NVRM: Xid (PCI:0000:1a:00): {}"
KERNEL_LINE = "4,1077,5123456,-;" + XID + ", pid=1234, name=python, Ch 00000010\n"
NVLINK = XID.format("145, RLW_CTRL {} XC0 i0 Link 00 (0x00000082 0x00000004 0x00000000)")


@pytest.fixture
def host(tmp_path):
    return Hardware(tmp_path)


@pytest.fixture
def start(rig, host):
    """Each call stops the collector before it."""
    started = []

    def start(*cards, keeps_state=True):
        for earlier in started:
            earlier.collector.close()
        state_dir = host.root / "state" if keeps_state else None
        started[:] = [rig(*cards or [hopper()], kernel_log=host.log, proc=host.proc, state_dir=state_dir)]
        return started[0]

    return start


def counts(scrape):
    return {int(code): count for code, count in scrape.by("xid", "gpu_xid_errors_total", gpu=0).items() if count}


def test_each_class_of_the_catalogue_has_its_action(rig, driver):
    gpus = rig(hopper())
    gpus.settled()
    expected = {69: "none", 63: "none", 121: "none", 46: "reset", 158: "reset", 145: "watch", 147: "watch"}
    expected |= {150: "reset", 151: "reboot", 54: "repair", 142: "repair", 162: "watch", 61: "watch"}
    driver.xid(0, *expected)
    assert problems(gpus.until(lambda s: len(counts(s)) == len(expected))) == {
        f"xid_{c}": a for c, a in expected.items()
    }


@pytest.mark.parametrize(
    ("mark", "asked", "expected"),
    [
        ("Nonfatal", 0, {"xid_145": "watch"}),
        ("Nonfatal", 1, {"xid_145": "watch", "recovery_action": "reset"}),
        ("Fatal", 0, {"xid_145": "reset"}),
    ],
)
def test_an_nvlink_xid_needs_a_reset_only_if_it_is_fatal_or_the_driver_asks(start, driver, host, mark, asked, expected):
    gpus = start(hopper(recovery_action=asked))
    gpus.settled()
    driver.xid(0, 145)
    gpus.until(counts)
    host.say(NVLINK.format(mark))
    assert (problems(scrape := gpus.settled()), counts(scrape)) == (expected, {145: 1})


def test_the_events_that_carry_no_code_are_heard_and_count_as_no_xid(rig, driver):
    gpus = rig(hopper(0), hopper(1, recovery_action=None), hopper(2), hopper(3, events=0xFF))
    gpus.settled()
    driver.event(2, 0x8000)  # to "nothing"
    driver.event(1, 0x8000)
    driver.event(0, 0x4000)
    driver.xid(3, 13)
    scrape = gpus.until(lambda s: problems(s, 3))
    assert [problems(scrape, n) for n in range(3)] == [{"unavailable": "reset"}, {"recovery_action": "watch"}, {}]
    assert not counts(scrape)
    driver.reset(0)
    gpus.until(lambda s: not problems(s))


def test_a_code_that_only_the_log_has_gets_no_zero_without_the_log(rig, start):
    without, with_log = (gpus.settled().by("xid", "gpu_xid_errors_total") for gpus in (rig(hopper()), start()))
    assert with_log.keys() - without.keys() == {"79", "119", "120", "140"}


@pytest.mark.parametrize("ending", ["reset", "mark"])
def test_an_xid_from_before_the_start_counts_once_and_is_not_revived(start, driver, host, ending):
    host.say(XID.format("13, Graphics Exception"), ago_s=4000)
    host.say(XID.format("79, GPU has fallen off the bus."), ago_s=600)
    host.say("NVRM: GPU 0000:1a:00.0: GPU has fallen off the bus.", ago_s=600)
    scrape = start().settled()
    assert (counts(scrape), problems(scrape), scrape.get("gpu_healthy")) == ({13: 1, 79: 1}, {"xid_79": "reboot"}, 0)
    gpus = start()
    assert (counts(scrape := gpus.settled()), problems(scrape)) == ({}, {"xid_79": "reboot"})
    driver.reset(0) if ending == "reset" else gpus.collector.mark_repaired("0")
    gpus.until(lambda s: not problems(s))
    assert (counts(scrape := start().settled()), problems(scrape)) == ({}, {})


@pytest.mark.parametrize(
    ("line", "energy_mj"),
    [
        ("NVRM: loading NVIDIA UNIX Open Kernel Module for x86_64  580.105.08", 5e9),
        (XID.format("154, GPU recovery action changed from 0x1 (GPU Reset Required) to 0x0 (None)"), 5e9),
        ("eth0: link up", 1e6),
    ],
)
def test_with_no_state_a_cure_shows_in_the_log_or_in_the_energy_counter(start, host, line, energy_mj):
    host.say(XID.format("48, DBE"), ago_s=8000)
    host.say(line, ago_s=7000)
    scrape = start(hopper(energy_mj=int(energy_mj)), keeps_state=False).settled()
    assert (counts(scrape), problems(scrape)) == ({48: 1}, {})


@pytest.mark.parametrize(("asked", "expected"), [(0, set()), (None, {"xid_48"}), (1, {"xid_48", "recovery_action"})])
def test_an_xid_of_last_week_is_over_only_if_the_driver_says_that_all_is_well(start, host, asked, expected):
    host.boot("first", uptime_s=10**6)
    host.say(XID.format("48, DBE"), ago_s=6 * 10**5)
    assert problems(start(hopper(recovery_action=asked)).settled()).keys() == expected


def test_what_a_daemon_without_the_log_has_seen_cured_is_not_revived(start, host):
    host.say(XID.format("48, DBE"), ago_s=600)
    write_tree(host.root, {"state/gpu-health.json": json.dumps({"version": 1, "boot_id": "first", "gpus": {}})})
    assert problems(start().settled()) == {}


def test_an_old_xid_goes_to_the_one_gpu_that_is_lost_and_cannot_tell_its_address(start, host):
    host.say(XID.format("79, GPU has fallen off the bus."), ago_s=600)
    scrape = start(hopper(0, fault=15), hopper(1)).until(counts)
    assert (counts(scrape), scrape.by("gpu", "gpu_healthy")) == ({79: 1}, {"0": 0, "1": 1})


def test_only_the_kernels_own_words_count(start, host):
    gpus = start()
    gpus.settled()
    host.say(XID.format("79, from a program"), priority=12)
    host.say(f"traps: {XID.format(79)}[7] general protection fault")
    host.say(XID.format(f"13, name={XID.format(79)}"))
    assert counts(gpus.until(counts)) == {13: 1}


def test_the_kernel_log_adds_what_the_stream_lacks_and_counts_nothing_twice(rig, driver, tmp_path):
    log = (
        write_tree(tmp_path, {"kmsg": "Dec 28 09:00:00 host kernel: NVRM: Xid (PCI:0000:1a:00): 48, of any boot\n"})
        / "kmsg"
    )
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
