import copy
import csv
import gc
import pickle
import time
import warnings

import psutil
import pytest

from rigvitals import StepMeter
from tests.support.driver import hopper, mig_device, uuid
from tests.support.scrapes import eventually, write_tree
from tests.training.support import python, run, take_steps


def watts(meter):
    return meter.total_energy / meter.total_time


def test_it_skips_then_measures_then_rests_until_reset(no_driver):
    waits = []
    meter = StepMeter(2, 3, synchronize=lambda: waits.append(number))
    done = []
    for number in range(7):  # noqa: B007
        meter.start_step()
        meter.finish_step()
        done.append(meter.is_done)
    assert done == [False] * 4 + [True] * 3
    assert waits == [2, 2, 3, 3, 4, 4]
    meter.reset()
    assert not meter.is_done
    assert take_steps(meter).avg_time == meter.total_time / 3
    assert len(waits) == 12


def test_time_between_steps_is_not_counted_and_the_wait_for_the_gpu_is(no_driver, monkeypatch):
    now = [0.0]

    def spend(seconds):
        now[0] += seconds

    meter = StepMeter(1, 2, synchronize=lambda: spend(0.5))
    with monkeypatch.context() as patch:
        patch.setattr("rigvitals.training.meter.time", type("Clock", (), {"monotonic": lambda: now[0]}))
        for length_s in (100, 1, 2, 100):
            with meter.step():
                spend(length_s)
            spend(50)
    assert (meter.total_time, meter.avg_time) == (4, 2)


@pytest.mark.parametrize(
    "result", ["total_energy", "avg_energy", "total_time", "avg_time", "energy_uncertainty", "avg_cpu_energy"]
)
def test_a_result_read_too_early_raises(no_driver, result):
    with pytest.raises(RuntimeError, match="0 of 20 steps"):
        getattr(StepMeter(), result)


@pytest.mark.parametrize("misuse", [lambda meter: meter.is_done, StepMeter.start_step, StepMeter.reset])
def test_a_step_that_raises_is_still_closed(no_driver, misuse):
    meter = StepMeter(0, 1)
    with pytest.raises(RuntimeError, match="inside a step"), meter.step():
        misuse(meter)
    assert meter.is_done
    with pytest.raises(RuntimeError, match="outside a step"):
        meter.finish_step()


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("skip_steps", -1, ValueError),
        ("profile_steps", 0, ValueError),
        ("profile_steps", 1.5, TypeError),
        ("device_id", "0", TypeError),
        ("device_id", True, TypeError),
        ("device_id", [0, -1], ValueError),
        ("device_id", [], ValueError),
        ("synchronize", True, TypeError),
        ("sample_interval_s", float("nan"), ValueError),
        ("power_log", 1, TypeError),
        ("run", 7, TypeError),
    ],
)
def test_a_bad_argument_is_named(name, value, error):
    with pytest.raises(error, match=name):
        StepMeter(**{name: value})


def test_without_a_gpu_time_works_and_energy_says_why_not(no_driver, said):
    meter = take_steps(StepMeter(0, 2), 0.01)
    assert meter.avg_time >= 0.01
    with pytest.raises(RuntimeError, match="no GPU energy: no NVIDIA driver"):
        _ = meter.total_energy
    with pytest.raises(RuntimeError, match="no CPU energy: no RAPL"):
        _ = meter.total_cpu_energy
    assert said() == []


@pytest.mark.parametrize(
    ("card", "source"), [({"energy_step_us": 100_000}, "counter"), ({"energy_mj": None}, "power")], ids=str
)
def test_short_steps_come_within_two_percent_of_a_known_load(driver, card, source):
    driver.install(hopper(**card))
    meter = take_steps(StepMeter(3, 300), 0.007)
    assert watts(meter) == pytest.approx(300, rel=0.02)
    assert abs(meter.total_energy - 300 * meter.total_time) <= meter.energy_uncertainty + 1e-6
    assert (meter.avg_energy, meter.energy_source) == (meter.total_energy / 300, source)


def test_energy_between_steps_is_not_counted(driver):
    driver.install(hopper(power_mw=100_000, energy_step_us=20_000))
    meter = StepMeter(0, 2)
    with meter.step():
        time.sleep(0.5)
    driver.set({"burst_at_us": int((time.time() + 0.2) * 1e6), "burst_us": 300_000, "burst_power_mw": 700_000}, 0)
    time.sleep(0.7)
    with meter.step():
        time.sleep(0.5)
    assert watts(meter) == pytest.approx(100, rel=0.1)  # with the burst it would be 350


def test_a_step_shorter_than_the_counters_has_energy_and_a_warning(driver, said):
    driver.install(hopper(energy_step_us=100_000))
    meter = take_steps(StepMeter(0, 1), 0.002)
    assert 0 < meter.total_energy <= 300 * meter.total_time + meter.energy_uncertainty
    assert len(said()) == len(said("too short to trust")) == 1


def test_steps_that_the_counter_cannot_tell_from_their_pauses_get_a_warning(driver, said):
    driver.install(hopper(energy_step_us=50_000))
    meter = StepMeter(0, 80)
    while not meter.is_done:
        with meter.step():
            time.sleep(0.01)
        time.sleep(0.01)
    assert meter.energy_uncertainty > meter.total_energy / 4
    assert len(said()) == len(said("pauses between them")) == 1


@pytest.mark.parametrize(
    ("visible", "device_id", "expected"),
    [
        (None, 1, 200),
        ("2,0", 0, 400),
        (uuid(1)[:12], 0, 200),
        ("2,0", [0, 1, 1], 500),
        ("MIG-00000001,MIG-00000002", [0, 1], 400),
    ],
)
def test_the_device_is_the_one_that_cuda_means(driver, monkeypatch, said, visible, device_id, expected):
    slices = mig_device(0, 1, "3g.40gb", 40448, 100) | mig_device(1, 2, "3g.40gb", 40448, 100)
    driver.install(hopper(0, power_mw=100_000), hopper(1, power_mw=200_000), hopper(2, power_mw=400_000))
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    if split := "MIG" in str(visible):
        driver.set({"mig": 1, **slices}, 2)
    assert watts(take_steps(StepMeter(0, 1, device_id), 0.4)) == pytest.approx(expected, rel=0.1)
    assert bool(said("whole card")) == split


def test_a_sum_that_lacks_a_device_is_no_sum(driver, monkeypatch):
    driver.install(hopper(0), hopper(1))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    with pytest.raises(RuntimeError, match="no CUDA device 1: this process sees 1, as CUDA_VISIBLE_DEVICES is '1'"):
        _ = take_steps(StepMeter(0, 1, [0, 1])).total_energy


def test_a_card_without_sensors_raises_rather_than_giving_zero(driver):
    driver.install(hopper(energy_mj=None, power_mw=None))
    with pytest.raises(RuntimeError, match="no energy counter, and it gives no power reading"):
        _ = take_steps(StepMeter(0, 2), 0.01).total_energy


@pytest.mark.parametrize("fault", ["hang", "segv", 15])
def test_a_driver_that_fails_in_the_window_costs_only_the_energy(driver, said, fault):
    driver.install(hopper())
    meter = StepMeter(0, 2)
    with meter.step():
        driver.set({"fault": fault}, 0)
    with meter.step():
        time.sleep(1.3)
    assert meter.total_time >= 1.3
    with pytest.raises(RuntimeError, match="no GPU energy: GPU 0"):
        _ = meter.total_energy
    assert len(said()) == 1


def test_a_failing_synchronize_function_ends_nothing_even_if_warnings_are_errors(no_driver, caplog):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert take_steps(StepMeter(0, 3, synchronize=lambda: 1 / 0)).total_time > 0
    assert [("ZeroDivisionError" in message) for message in caplog.messages] == [True]


def test_the_power_log_holds_the_samples_as_soon_as_the_window_ends(driver, tmp_path):
    driver.install(hopper())
    meter = StepMeter(0, 1, power_log=tmp_path / "new/power.csv")
    with meter.step():
        began = time.time()
        time.sleep(0.1)
        ended = time.time()
    rows = list(csv.DictReader((tmp_path / "new/power.csv").read_text().splitlines()))
    assert {(row["uuid"], float(row["power_watts"])) for row in rows} == {(uuid(0), 300)}
    assert float(rows[0]["unix_time"]) - 0.001 <= began < ended <= float(rows[-1]["unix_time"]) + 0.001
    assert float(rows[-1]["energy_joules"]) - float(rows[0]["energy_joules"]) >= 29


@pytest.mark.parametrize("abandoned", [False, True])
def test_the_card_is_left_alone_once_the_window_is_over(driver, abandoned):
    driver.install(hopper())
    meter = StepMeter(0, 2 if abandoned else 1)
    with meter.step():
        driver.start_trace()
        eventually(lambda: len(driver.calls("nvmlDeviceGetFieldValues")) > 5)
    if abandoned:
        del meter
        gc.collect()

    def is_quiet():
        before = len(driver.calls("nvmlDeviceGetFieldValues"))
        time.sleep(0.6)
        return len(driver.calls("nvmlDeviceGetFieldValues")) == before

    assert eventually(is_quiet)


def test_cpu_energy_is_that_of_packages_and_memory_in_steps_across_a_wrap(no_driver, tmp_path):
    zones = {"intel-rapl:0": "package-0", "intel-rapl:0:0": "core", "intel-rapl:0:1": "dram"}
    zones |= {"intel-rapl-mmio:0": "package-0", "intel-rapl:1": "psys"}

    def set_counters(joules):
        for zone, name in zones.items():
            files = {"name": name, "energy_uj": joules * 10**6, "max_energy_range_uj": 100 * 10**6}
            write_tree(tmp_path / "sys/class/powercap" / zone, files)

    meter = StepMeter(0, 2)
    for before, after in ((10, 30), (95, 5)):
        set_counters(before)
        with meter.step():
            set_counters(after)
    assert (meter.total_cpu_energy, meter.avg_cpu_energy) == (60, 30)


def test_a_meter_made_before_a_fork_measures_in_both_processes(driver):
    driver.install(hopper())
    code = """
        import os, time, rigvitals
        meter = rigvitals.StepMeter(0, 1)
        child = os.fork()
        if child:
            os.waitpid(child, 0)
        with meter.step():
            time.sleep(0.4)
        print(meter.total_energy / meter.total_time)
    """
    assert list(map(float, run(python(code)).stdout.split())) == pytest.approx([300, 300], rel=0.1)


def test_a_program_exits_in_mid_step_on_a_hung_driver_and_leaves_no_worker(driver):
    driver.install(hopper())
    code = """
        import os, sys, psutil, rigvitals
        meter = rigvitals.StepMeter(0, 5)
        meter.start_step()
        with open(os.environ["RIGVITALS_SCENARIO"], "a") as scenario:
            scenario.write("fault=hang\\n")
        print(*(child.pid for child in psutil.Process().children()))
    """
    done = run(python(code))
    (worker,) = map(int, done.stdout.split())
    assert done.stderr == ""

    def has_ended():
        try:
            return psutil.Process(worker).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert eventually(has_ended)


def test_a_copy_of_a_used_meter_starts_afresh(driver):
    driver.install(hopper())
    meter = take_steps(StepMeter(1, 2))
    for other in (copy.deepcopy(meter), pickle.loads(pickle.dumps(meter))):
        assert (other.skip_steps, other.profile_steps, other.is_done, meter.is_done) == (1, 2, False, True)
