from rigvitals.failures import Cause, Failure
from rigvitals.gpu.driver import Options, Poll
from rigvitals.gpu.inventory import Inventory
from tests.support.driver import hopper
from tests.support.readings import ScriptedDriver, gpu_collector, gpu_reading
from tests.support.scrapes import collected


def test_a_silent_gpu_is_down_within_three_intervals():
    now, driver = [0], ScriptedDriver()
    collector = gpu_collector(lambda: driver, lambda: now[0])
    driver.readings = [gpu_reading(0, watts=300)]
    seen = []
    for now[0] in (0, 5, 10):
        scrape = collected(collector)
        seen.append((scrape.get("gpu_up"), scrape.get("gpu_power_watts")))
    assert seen == [(1, 300), (1, 300), (0, None)]


def test_a_call_that_sleeps_delays_no_other_gpu(rig, driver):
    gpus = rig(hopper(0), hopper(1), options={"interval_s": 60})
    gpus.settled()
    driver.start_trace().set({"fault.nvmlDeviceGetPowerUsage": "sleep:20000"}, gpu=0)
    for watts in (100, 200, 400):
        driver.set({"power_mw": watts * 1000}, gpu=1)
        gpus.until(lambda s, watts=watts: s.get("gpu_power_watts", gpu=1) == watts)
    assert [call[3] for call in driver.calls() if call[2] == "0"][-1] == "nvmlDeviceGetPowerUsage"


def test_a_reading_from_before_the_driver_failed_is_not_served_again_while_the_new_one_is_on_its_way():
    inventory, options = Inventory(), Options()
    polls = [
        Poll(2, [gpu_reading(0, index=0, watts=300), gpu_reading(0, index=1, watts=300)]),
        Poll(2, failure=Failure(Cause.DRIVER_SILENT)),
        Poll(2, [gpu_reading(2, index=0, watts=300)], slow=True),
        Poll(2, [gpu_reading(3, index=1, watts=300)], slow=True),
    ]
    ups = [[gpu.up for gpu in inventory.update(poll, now, now, options)[0]] for now, poll in enumerate(polls)]
    assert ups == [[True, True], [False, False], [True, False], [True, True]]
