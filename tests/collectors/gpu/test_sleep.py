"""A laptop's GPU."""

import pytest

from rigvitals.collectors.gpu.sleep import Sleep
from tests.support.driver import hopper
from tests.support.hardware import GPU, Hardware
from tests.support.readings import gpu_reading

FIRST, SECOND = "0000:1a:00.0", "0000:1b:00.0"


@pytest.fixture
def laptop(tmp_path):
    hardware = Hardware(tmp_path)
    hardware.add_card(FIRST, GPU, "nvidia")
    hardware.set(FIRST, **{"power/control": "auto", "power/runtime_status": "suspended"})
    return hardware


def test_it_is_not_touched_while_it_sleeps_and_is_not_down(rig, driver, laptop):
    gpus = rig(hopper(), sys=laptop.sys)
    driver.start_trace()
    for _ in range(3):
        scrape = gpus.read()
        assert (scrape.get("gpu_asleep"), scrape.get("gpu_up"), scrape.get("rigvitals_gpu_released")) == (1, 1, 0)
        assert not scrape.names & {"gpu_problem", "gpu_power_watts"}
    assert not driver.calls()
    laptop.set(FIRST, **{"power/runtime_status": "active"})
    assert gpus.settled().get("gpu_power_watts") == 300
    laptop.set(FIRST, **{"power/runtime_status": "suspended"})
    scrape = gpus.read()
    assert (scrape.get("gpu_asleep"), scrape.get("gpu_power_watts"), gpus.collector.client.driver.pids()) == (
        1,
        None,
        [],
    )


def test_its_neighbour_is_read_meanwhile(rig, driver, laptop):
    laptop.add_card(SECOND, GPU, "nvidia")
    gpus = rig(hopper(0), hopper(1), sys=laptop.sys)
    driver.start_trace()
    scrape = gpus.until(lambda s: s.get("gpu_power_watts", gpu=1) and s.get("gpu_asleep", gpu=0))
    assert "gpu_problem" not in scrape.names
    assert {device for _, _, device, _ in driver.calls()} == {"-", "1"}


@pytest.mark.parametrize(("slept_ms", "busy", "let_go"), [(900, 0, [30, 45, 60, 675]), (900, 0.3, []), (0, 0, [])])
def test_an_idle_one_that_has_slept_before_is_let_go_of_so_that_it_can_again(laptop, slept_ms, busy, let_go):
    laptop.set(FIRST, **{"power/runtime_status": "active", "power/runtime_suspended_time": slept_ms})
    sleep, reading = Sleep(laptop.sys), gpu_reading(0)._replace(values={"gpu_utilization_ratio": busy}, processes=())
    assert [now for now in range(0, 690, 15) if sleep.review([reading], now)[1]] == let_go
