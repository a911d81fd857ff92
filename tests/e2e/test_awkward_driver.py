"""A driver with one lock for all GPUs, slow calls and a slow start. Slow is not sick, and waiting is not hanging."""

import fcntl
import json
import signal
from collections import Counter

import pytest

from tests.support.driver import hopper, uuid
from tests.support.scrapes import eventually, write_tree

QUERY = "?collect[]=gpu"
UNKNOWN = 999


@pytest.fixture
def start(serve, driver):
    def start(count, *flags):
        driver.install(*map(hopper, range(count)))
        daemon = serve("--interval", "1s", *flags)
        daemon.until(lambda s: up(s) == set(range(count)), QUERY, timeout_s=120)
        return daemon

    return start


def up(scrape):
    return {int(gpu) for gpu, value in scrape.by("gpu", "gpu_up").items() if value}


def problems(scrape):
    return {(int(s.labels["gpu"]), s.labels["reason"], s.labels["action"]) for s in scrape.select("gpu_problem")}


def watch(daemon, until):
    """Every scrape up to the first of which `until` holds."""
    scrapes = []
    daemon.until(lambda s: scrapes.append(s) or until(s), QUERY, timeout_s=120)
    return scrapes


def rounds(daemon, count, gpu=0):
    """The scrapes of so many readings."""
    seen = set()
    return watch(daemon, lambda s: seen.add(s.get("gpu_energy_joules_total", gpu=gpu)) or len(seen - {None}) > count)


def all_problems(scrapes):
    return set().union(*map(problems, scrapes))


def test_under_a_locked_and_slow_driver_all_are_up_and_it_is_called_slow(start, driver):
    driver.make_awkward()
    daemon = start(8)
    scrapes = rounds(daemon, 8, gpu=7)
    assert {len(up(scrape)) for scrape in scrapes} == {8}
    assert not all_problems(scrapes)
    assert any(scrape.get("rigvitals_gpu_driver_slow") for scrape in scrapes)
    assert daemon.log.count("the driver is slow") == 1


def test_a_quick_driver_is_not_called_slow(serve, driver):
    driver.install(hopper())
    serve("--interval", "4s").until(lambda s: up(s) and s.get("rigvitals_gpu_driver_slow") == 0, QUERY)


def test_a_slow_call_never_makes_a_busy_gpu_look_idle(start, driver):
    daemon = start(2, "--interval", "2s")
    driver.set({"fault.nvmlDeviceGetUtilizationRates": "sleep:2300"}, gpu=0)
    views = {}

    def look():
        view = json.loads(daemon.request("/api/v1/now").body)
        views[view["time"]] = view["gpus"][0]["utilization_ratio"]
        return len(views) > 6

    eventually(look, timeout_s=60)
    shown = [ratio for ratio in views.values() if ratio is not None]
    assert len(shown) >= 3
    assert min(shown) > 0.4


def test_a_gpu_that_hangs_with_the_lock_is_the_only_one_condemned_and_it_can_return(start, driver):
    driver.lock().set({"init_ms": 100})
    daemon = start(8, "--gpu-timeout", "5s")
    driver.set({"fault.nvmlDeviceGetUtilizationRates": "hang"}, gpu=3)
    others = set(range(8)) - {3}
    scrapes = watch(daemon, lambda s: s.get("rigvitals_gpu_worker_restarts_total") and up(s) == others)
    assert all_problems(scrapes) == problems(scrapes[-1]) == {(3, "unresponsive", "watch")}
    later = rounds(daemon, 6)  # in which it is tried again
    assert {gpu for gpu, *_ in all_problems(later)} == {3}
    assert later[-1].get("rigvitals_gpu_worker_restarts_total") == 1
    driver.set({"fault.nvmlDeviceGetUtilizationRates": None}, gpu=3)
    assert not problems(daemon.until(lambda s: len(up(s)) == 8, QUERY, timeout_s=120))


@pytest.mark.parametrize("where", ["fault", "fault.nvmlDeviceGetUtilizationRates"])
def test_if_a_new_worker_sticks_too_it_is_the_drivers_problem_and_no_gpus(start, driver, where):
    driver.lock()
    daemon = start(8, "--gpu-timeout", "1s")
    driver.set({where: "hang"})
    scrapes = watch(daemon, lambda s: s.get("rigvitals_gpu_worker_restarts_total") >= 2)
    assert not all_problems(scrapes)
    assert (scrapes[-1].get("rigvitals_collector_up", collector="gpu"), up(scrapes[-1])) == (0, set())
    assert daemon.log.count("the driver does not answer") == 1
    driver.set({where: None})
    assert not problems(daemon.until(lambda s: len(up(s)) == 8, QUERY, timeout_s=120))


def test_a_stall_of_the_whole_driver_that_passes_is_held_against_no_gpu(start, driver):
    driver.lock().set({"init_ms": 300})
    daemon = start(8, "--gpu-timeout", "3s")
    with driver.path.with_name("lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        scrapes = watch(daemon, lambda s: s.get("rigvitals_gpu_worker_restarts_total"))
    scrapes += watch(daemon, lambda s: len(up(s)) == 8)
    assert not all_problems(scrapes)


def test_the_gpu_that_takes_the_place_of_a_hung_one_is_read_at_once(start, driver):
    driver.lock()
    daemon = start(4, "--gpu-timeout", "3s")
    driver.set({"fault": "hang"}, gpu=1)
    daemon.until(lambda s: problems(s) and len(up(s)) == 3, QUERY, timeout_s=120)
    driver.set({"init_ms": 10**6}).install(driver.gpus[0], *driver.gpus[2:])  # so that no probe can help
    daemon.until(lambda s: problems(s) == {(1, "lost", "reboot")} and up(s) == {0, 2, 3}, QUERY)


def test_an_xid_is_not_lost_with_a_worker_that_hangs_before_the_next_round(serve, driver):
    driver.install(hopper())
    daemon = serve("--interval", "3s", "--gpu-timeout", "1s")
    daemon.until(up, QUERY)
    driver.set({"xid.0": "0 119", "fault.nvmlDeviceGetUtilizationRates": "hang"})
    daemon.until(lambda s: s.get("rigvitals_gpu_worker_restarts_total"), QUERY)
    driver.set({"xid.0": None, "fault.nvmlDeviceGetUtilizationRates": None})
    assert problems(daemon.until(up, QUERY)) == {(0, "xid_119", "reset")}


def test_an_xid_just_before_the_daemon_stops_is_saved(serve, driver, tmp_path):
    driver.install(hopper())
    daemon = serve("--interval", "4s", "--state-dir", tmp_path)
    daemon.until(up, QUERY)
    driver.xid(0, 79)
    daemon.process.terminate()
    assert daemon.process.wait(30) == 0
    assert json.loads((tmp_path / "gpu-health.json").read_text())["gpus"][uuid(0)]["xids"] == [79]


def test_a_gpu_that_leaves_the_count_takes_no_other_with_it(start, driver):
    driver.lock().set({"init_ms": 500})  # for all together, longer than the timeout
    daemon = start(16, "--gpu-timeout", "4s")
    driver.install(*driver.gpus[:5], *driver.gpus[6:])
    scrapes = [*watch(daemon, problems), *rounds(daemon, 3)]
    assert all_problems(scrapes) == {(5, "lost", "reboot")}
    assert all(up(scrape) | {5} == set(range(16)) for scrape in scrapes)
    assert scrapes[-1].get("gpu_up", gpu=15, uuid=uuid(15)) == 1
    assert scrapes[-1].get("rigvitals_gpu_worker_restarts_total") == 0


def test_errors_from_every_call_for_a_while_are_a_gap_and_no_call_for_a_reset(start, driver):
    driver.lock().set({"init_ms": 200})
    daemon = start(16)
    driver.set({"fault": UNKNOWN})
    scrapes = watch(
        daemon, lambda s: (s.get("gpu_read_errors_total", gpu=15, reading="nvmlDeviceGetHandleByIndex") or 0) > 1
    )
    assert not up(scrapes[-1])
    driver.set({"fault": None})
    scrapes += watch(daemon, lambda s: len(up(s)) == 16)
    assert {action for *_, action in all_problems(scrapes)} <= {"watch"}
    assert not problems(scrapes[-1])
    assert scrapes[-1].get("rigvitals_gpu_worker_restarts_total") == 0


@pytest.mark.parametrize("change", ["gpu_timeout: 20s", "gpu_pcie_sample: false", "compat: dcgm", "interval: 1s"])
def test_an_xid_just_before_a_reload_is_counted_once(serve, driver, tmp_path, change):
    driver.install(hopper())
    config = write_tree(tmp_path, {"config.yaml": "interval: 3s\n"}) / "config.yaml"
    daemon = serve("--config", config)
    daemon.until(up, QUERY)
    driver.xid(0, 79)
    config.write_text(change if change.startswith("interval") else f"interval: 3s\n{change}")
    daemon.process.send_signal(signal.SIGHUP)
    eventually(lambda: "configuration reloaded" in daemon.log)
    scrape = daemon.until(problems, QUERY)
    assert (scrape.get("gpu_xid_errors_total", xid=79), scrape.get("gpu_healthy")) == (1, 0)


def test_an_xid_just_before_a_release_is_counted(serve, driver):
    driver.install(hopper())
    daemon = serve("--interval", "2s")
    daemon.until(up, QUERY)
    driver.xid(0, 79)
    daemon.process.send_signal(signal.SIGUSR1)
    daemon.until(lambda s: s.get("rigvitals_gpu_released"), QUERY)
    daemon.process.send_signal(signal.SIGUSR2)
    assert daemon.until(up, QUERY).get("gpu_xid_errors_total", xid=79) == 1


def test_a_slow_source_does_not_slow_the_analysis_of_the_others(serve, driver, tmp_path):
    driver.install(hopper())
    config = write_tree(tmp_path, {"c.yaml": "interval: 200ms\ncollectors: {diskstats: {interval: 5m}}\n"}) / "c.yaml"
    daemon = serve("--config", config)
    for celsius in (61, 62, 63):
        driver.set({"temperature": celsius}, gpu=0)
        shown = f'"temperature_celsius":{celsius}'.encode()
        eventually(lambda shown=shown: shown in daemon.request("/api/v1/now").body)


def test_a_round_takes_few_calls(serve, driver):
    jobs = {"compute.0": "1 1000", "compute.1": "2 1000", "busy.0": "1 50", "fan": 40}
    driver.install(*(hopper(index, **jobs) for index in range(8)))
    daemon = serve("--interval", "200ms")
    daemon.until(lambda s: len(up(s)) == 8, QUERY)
    driver.start_trace()
    eventually(lambda: len(driver.calls("nvmlDeviceGetUtilizationRates")) > 8 * 30, timeout_s=120, every_s=0.5)
    calls = Counter(function for *_, function in driver.calls())
    # At 5 s there are two more between rounds, to empty the power buffer, and 0.3 for what is read once a minute.
    assert calls.total() / calls["nvmlDeviceGetUtilizationRates"] <= 22 - 2.3
