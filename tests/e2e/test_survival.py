"""Driver faults, each under continuous scraping with no failed scrape and fresh host metrics."""

import ctypes
import itertools
import os
import signal
import time
from contextlib import ExitStack, suppress

import psutil
import pytest

from tests.support.driver import hopper, mig_device, uuid
from tests.support.needs import missing
from tests.support.scrapes import eventually, write_tree

INTERVAL_S = 0.5
LOST, NOT_LOADED, MISMATCH = 15, 9, 18
QUERY = "?collect[]=gpu&collect[]=time"


@pytest.fixture
def start(serve, driver):
    with ExitStack() as stack:

        def start(count=8, *flags, **options):
            if count:
                driver.install(*map(hopper, range(count)))
            daemon = serve("--interval", f"{INTERVAL_S}s", *flags, **options)
            return stack.enter_context(daemon.scraped_throughout())

        yield start


def ups(scrape):
    return {(s.labels["gpu"], s.labels["uuid"]): s.value for s in scrape.select("gpu_up")}


def all_up(count=8):
    return {(str(index), uuid(index)): 1 for index in range(count)}


def until_up(daemon, expected):
    return daemon.until(lambda s: ups(s) == expected, QUERY)


def collector_up(scrape):
    return scrape.get("rigvitals_collector_up", collector="gpu")


def gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_one_gpu_hangs_and_returns(start, driver):
    daemon = start()
    until_up(daemon, all_up())
    driver.start_trace().set({"fault.nvmlDeviceGetClockInfo": "hang"}, gpu=3)
    first = until_up(daemon, all_up() | {("3", uuid(3)): 0})
    assert {s.name for s in first.samples if s.labels.get("gpu") == "3"} == {
        "gpu_info",
        "gpu_up",
        "gpu_problem",
        "gpu_xid_errors_total",
    }
    driver.xid(3, 119)
    before = first.by("gpu", "gpu_energy_joules_total")
    later = daemon.until(
        lambda s: all(s.by("gpu", "gpu_energy_joules_total").get(g, 0) > j + 600 for g, j in before.items()), QUERY
    )
    assert (len(before), collector_up(later), later.get("gpu_xid_errors_total", gpu=3, xid=119)) == (7, 1, 1)
    assert sum(device == "3" for _, _, device, _ in driver.calls("nvmlDeviceGetClockInfo")) == 1
    driver.set({"fault.nvmlDeviceGetClockInfo": None}, gpu=3)
    assert until_up(daemon, all_up()).get("rigvitals_gpu_worker_restarts_total") == 0


def test_a_gpu_is_lost_and_the_driver_closes_ranks(start, driver):
    daemon = start()
    until_up(daemon, all_up())
    one_down = all_up() | {("2", uuid(2)): 0}
    driver.set({"fault": LOST}, gpu=2)
    assert until_up(daemon, one_down).get("gpu_healthy", gpu=2, uuid=uuid(2)) == 0
    driver.install(*driver.gpus[:2], *driver.gpus[3:])
    driver.set({"temperature": 77}, gpu=6)
    scrape = daemon.until(lambda s: s.get("gpu_temperature_celsius", gpu=7) == 77 and ups(s) == one_down, QUERY)
    assert scrape.by("gpu", "gpu_problem", reason="lost", action="reboot") == {"2": 1}
    assert scrape.select("gpu_power_watts", gpu=7, uuid=uuid(7))
    driver.install(*map(hopper, range(8)))
    assert "gpu_problem" not in until_up(daemon, all_up()).names


@pytest.mark.parametrize(("fault", "healthy"), [(LOST, 0), ("hang", None)])
def test_a_gpu_is_gone_before_the_start(start, driver, fault, healthy):
    driver.install(hopper(0), hopper(1, fault=fault), hopper(2))
    daemon = start(None)
    scrape = until_up(daemon, {("0", uuid(0)): 1, ("1", ""): 0, ("2", uuid(2)): 1})
    assert scrape.get("gpu_healthy", gpu=1) == healthy
    driver.set({"fault": None}, gpu=1)
    until_up(daemon, all_up(3))


def test_the_only_gpu_is_lost_and_stays_reported_across_fresh_starts(start, driver):
    daemon = start(1, "--gpu-timeout", "2s")
    until_up(daemon, all_up(1))
    driver.set({"fault": LOST}, gpu=0)
    scrape = daemon.until(lambda s: s.get("rigvitals_gpu_worker_restarts_total"), QUERY)
    assert (ups(scrape), scrape.get("gpu_healthy")) == ({("0", uuid(0)): 0}, 0)


def test_the_driver_segfaults_on_every_call(start, driver):
    daemon = start(2)
    until_up(daemon, all_up(2))
    driver.xid(0, 13, 13)
    before = daemon.until(lambda s: s.get("gpu_xid_errors_total", gpu=0, xid=13) == 2, QUERY)
    driver.start_trace().set({"fault": "segv"})
    down = daemon.until(lambda s: collector_up(s) == 0, QUERY)
    assert (set(ups(down).values()), down.select("gpu_power_watts")) == ({0}, [])
    starts = eventually(lambda: len(calls := driver.calls("nvmlInitWithFlags")) >= 2 and calls)
    driver.set({"fault": None})
    after = until_up(daemon, all_up(2))
    times = [driver.calls()[0][1], starts[0][1], starts[1][1], driver.calls("nvmlDeviceGetCount_v2")[-1][1]]
    assert all(b - a >= wait for (a, b), wait in zip(itertools.pairwise(times), (1, 2, 4), strict=True))
    assert after.get("gpu_xid_errors_total", gpu=0, xid=13) == 2
    for counter in ("gpu_busy_seconds_total", "gpu_energy_joules_total"):
        assert after.get(counter, gpu=0) >= before.get(counter, gpu=0)
    assert daemon.log.count("Segmentation fault") == 1


def test_the_driver_is_installed_later(start, driver, driver_library, tmp_path):
    with suppress(OSError):
        ctypes.CDLL("libnvidia-ml.so.1")
        pytest.skip("needs a machine with no NVIDIA driver")
    daemon = start(2, environment={"LD_LIBRARY_PATH": str(tmp_path / "lib")})
    scrape = daemon.until(lambda s: s.get("rigvitals_gpu_worker_restarts_total"), QUERY)
    assert (collector_up(scrape), ups(scrape)) == (0, {})
    (tmp_path / "lib").symlink_to(driver_library)
    assert collector_up(until_up(daemon, all_up(2))) == 1
    assert daemon.log.count("libnvidia-ml.so.1 was not found") == 1


@pytest.mark.parametrize(("code", "words"), [(MISMATCH, "version mismatch"), (NOT_LOADED, "is not loaded")])
def test_the_driver_is_upgraded(start, driver, code, words):
    daemon = start(2)
    until_up(daemon, all_up(2))
    driver.set({"fault": code})
    assert collector_up(daemon.until(lambda s: s.get("rigvitals_gpu_worker_restarts_total"), QUERY)) == 0
    driver.set({"fault": None, "driver": "590.48.01"})
    assert len(until_up(daemon, all_up(2)).select("gpu_info", driver="590.48.01")) == 2
    assert daemon.log.count(words) == 1


def hold_at_exit(pid):
    """As a tracer that never lets it go, which to its parent is just like a process stuck in the kernel."""
    seize, trace_exit = 0x4206, 0x40
    if ctypes.CDLL(None).ptrace(seize, pid, None, ctypes.c_void_p(trace_exit)):
        missing("needs the right to trace a child process")


def test_initialisation_hangs_and_workers_cannot_be_killed(start, driver):
    driver.start_trace().set({"fault.nvmlInitWithFlags": "hang"})
    daemon = start(2, "--gpu-timeout", "1s")
    threads, held = psutil.Process(daemon.process.pid).num_threads(), []
    try:
        for number in range(2):
            held.append(eventually(lambda n=number: driver.calls("nvmlInitWithFlags")[n:])[0][0])
            hold_at_exit(held[-1])
        eventually(lambda: "cannot be killed" in daemon.log)
        assert (len(daemon.children()), collector_up(daemon.scrape(QUERY))) == (2, 0)
        assert psutil.Process(daemon.process.pid).num_threads() <= threads + 1
    finally:
        driver.set({"fault.nvmlInitWithFlags": None})
        for pid in held:
            os.kill(pid, signal.SIGKILL)
            while os.WIFSTOPPED(os.waitpid(pid, 0)[1]):
                ctypes.CDLL(None).ptrace(7, pid, None, None)  # continue
    until_up(daemon, all_up(2))
    assert len(daemon.children()) == 1


def test_mig_is_reconfigured(start, driver):
    daemon = start(1)
    until_up(daemon, all_up(1))
    layouts = [{"3g.40gb": 1, "1g.10gb": 9}, {"7g.80gb": 0}, {}]
    for layout in layouts:
        devices = [mig_device(slot, id, profile, 9984, 1) for slot, (profile, id) in enumerate(layout.items())]
        card = hopper(mig=int(bool(layout)), utilization=None if layout else 50)
        driver.install(card | {key: value for device in devices for key, value in device.items()})
        daemon.until(
            lambda s, layout=layout: (
                s.by("profile", "gpu_mig_memory_total_bytes").keys() == layout.keys()
                and s.get("gpu_utilization_ratio") == (None if layout else 0.5)
            ),
            QUERY,
        )


def test_gpus_are_renumbered_and_one_is_replaced(start, driver):
    daemon = start(3)
    until_up(daemon, all_up(3))
    driver.install(hopper(2, temperature=72), hopper(0), hopper(9))
    scrape = until_up(daemon, {("0", uuid(2)): 1, ("1", uuid(0)): 1, ("2", uuid(9)): 1})
    assert scrape.get("gpu_temperature_celsius", gpu=0, uuid=uuid(2)) == 72
    assert uuid(1) not in scrape.text


def test_an_operator_resets_a_gpu(start, driver):
    daemon = start(2)
    until_up(daemon, all_up(2))
    driver.start_trace().xid(1, 119)
    daemon.until(lambda s: s.get("gpu_healthy", gpu=1) == 0, QUERY)
    daemon.process.send_signal(signal.SIGUSR1)
    assert not ups(daemon.until(lambda s: s.get("rigvitals_gpu_released"), QUERY))
    time.sleep(1.5)  # past the first retry
    assert (daemon.children(), driver.calls()[-1][3]) == ([], "nvmlShutdown")
    driver.reset(1)
    daemon.process.send_signal(signal.SIGUSR2)
    assert daemon.until(lambda s: s.get("gpu_healthy", gpu=1), QUERY).get("gpu_xid_errors_total", gpu=1, xid=119) == 1


@pytest.mark.parametrize(
    ("ending", "fault", "orderly"),
    [
        (signal.SIGTERM, "sleep:400", True),
        (signal.SIGTERM, "hang", False),
        (signal.SIGKILL, "sleep:400", True),
        (signal.SIGKILL, "hang", False),
    ],
)
def test_the_worker_ends_with_the_daemon(serve, driver, ending, fault, orderly):
    driver.install(hopper(0), hopper(1))
    daemon = serve("--interval", f"{INTERVAL_S}s")
    until_up(daemon, all_up(2))
    (worker,) = daemon.children()
    driver.gpus[1]["fault.nvmlDeviceGetPowerUsage"] = fault  # in one write with the trace, so that a traced call has it
    driver.start_trace()
    eventually(lambda: any(device == "1" for _, _, device, _ in driver.calls("nvmlDeviceGetPowerUsage")), every_s=0.01)
    daemon.process.send_signal(ending)
    status = daemon.process.wait(10)
    if ending == signal.SIGTERM:
        assert (status, gone(worker)) == (0, True)
    eventually(lambda: gone(worker))
    functions = [call[3] for call in driver.calls()]
    assert (functions[-2:] == ["nvmlEventSetFree", "nvmlShutdown"]) == orderly
    assert "Traceback" not in daemon.log


@pytest.mark.parametrize("fault", [15, "hang"])
def test_a_gpu_that_cannot_answer_keeps_its_uuid_across_a_restart(serve, driver, tmp_path, fault):
    driver.install(hopper(0), hopper(1))
    flags = "--interval", "300ms", "--state-dir", tmp_path / "state"
    first = serve(*flags)
    until_up(first, all_up(2))
    first.process.terminate()
    first.process.wait()
    driver.set({"fault": fault}, gpu=1)
    scrape = serve(*flags).until(lambda s: s.select("gpu_problem"), QUERY)
    assert {sample.labels["uuid"] for sample in scrape.samples if sample.labels.get("gpu") == "1"} == {uuid(1)}


def test_where_gpus_are_required_only_a_missing_library_fails_readiness(serve, driver, driver_library, tmp_path):
    driver.install(hopper(fault=15))
    daemon = serve("--config", write_tree(tmp_path, {"c.yaml": "interval: 300ms"}) / "c.yaml",
                   environment={"LD_LIBRARY_PATH": str(tmp_path / "lib")})  # fmt: skip
    (tmp_path / "c.yaml").write_text("interval: 300ms\ngpu_required: true")
    daemon.process.send_signal(signal.SIGHUP)
    eventually(lambda: b"libnvidia-ml.so.1 was not found; install the driver" in daemon.request("/readyz").body)
    assert (daemon.request("/readyz").status, daemon.request("/healthz").status) == (503, 200)
    (tmp_path / "lib").symlink_to(driver_library)
    assert not daemon.wait_for("/readyz").scrape().get("gpu_up")
    driver.set({"fault": "hang"})
    serve("--gpu-required", "--interval", "300ms")
