import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import psutil
import pytest

from rigvitals import snapshot
from rigvitals.training import feed, probe
from tests.support.driver import MIB, hopper, uuid
from tests.support.needs import ROOT
from tests.support.scrapes import eventually, write_tree
from tests.training.support import need, python, run


def test_a_gpus_readings_are_typed_flat_and_readable(driver, said):
    driver.install(hopper(0), hopper(1, power_mw=120_000))
    taken = snapshot()
    first, second = taken.gpus
    assert (first.uuid, first.name, first.utilization_percent) == (uuid(0), "NVIDIA H100 80GB HBM3", 80)
    assert (second.device_id, second.memory_used_bytes, second.power_watts) == (1, 20000 * MIB, 120)
    flat = json.loads(json.dumps(taken.as_dict(), allow_nan=False))
    assert (flat["gpu1/power_watts"], flat["gpu0/temperature_celsius"]) == (120, 55)
    assert str(taken).endswith("| GPU 1: 80 % busy, 120 W, 55 C, memory 19.5 GiB of 79.6 GiB")
    living = [child for child in psutil.Process().children(recursive=True) if child.status() != psutil.STATUS_ZOMBIE]
    assert flat["process/processes"] == len(living)  # with us, without the worker
    assert (taken.notes, said()) == ((), [])


def test_without_a_gpu_the_rest_works_from_the_first_call(no_driver, said):
    taken = snapshot()
    assert taken.host.memory_total_bytes == psutil.virtual_memory().total
    assert 0 <= taken.host.cpu_percent <= 100
    assert taken.process.rss_bytes >= 0.9 * psutil.Process().memory_info().rss
    assert (taken.gpus, said()) == ((), [])
    assert "no NVIDIA driver" in taken.notes[0]


def test_the_hosts_percentages_come_from_proc(no_driver, monkeypatch, tmp_path):
    memory = "MemTotal: 1000 kB\nMemAvailable: 250 kB\nSwapTotal: 400 kB\nSwapFree: 300 kB\n"
    proc = write_tree(tmp_path, {"meminfo": memory, "stat": "cpu0 0 0 0 0 0\n"})
    monkeypatch.setattr(probe.host, "HostSampler", partial(probe.host.HostSampler, proc))
    assert snapshot().host.cpu_percent is None
    write_tree(tmp_path, {"stat": "cpu0 30 0 10 50 10\n"})
    host = snapshot().host
    assert (host.cpu_percent, host.memory_percent, host.swap_percent) == pytest.approx((40, 75, 25))


@pytest.mark.parametrize("has_proc", [True, False])
def test_children_count_and_their_time_stays_when_they_end(no_driver, has_proc):
    child = """
        import os
        held = b"x" * 200_000_000
        while os.times().user < 0.3:
            sum(range(100_000))
        print(flush=True)
        input()
    """
    parent = f"""
        import json, subprocess, sys
        from rigvitals import snapshot
        from rigvitals.training import probe
        from tests.support.scrapes import eventually
        if not {has_proc}:
            probe.host.has_proc = lambda _: False
        before = snapshot().process
        with subprocess.Popen(sys.argv[1:], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
            child.stdout.readline()
            during = eventually(lambda: (now := snapshot().process).rss_bytes > before.rss_bytes + 190e6 and now)
            child.stdin.write(b"go")
        after = snapshot().process
        print(json.dumps([[each.user_seconds for each in (before, during, after)], during.rss_bytes - after.rss_bytes]))
    """
    (before_s, during_s, after_s), freed_bytes = json.loads(run(python(parent, *python(child)), cwd=ROOT).stdout)
    assert before_s + 0.28 <= during_s <= after_s
    assert freed_bytes > 150e6


def test_without_proc_cpu_time_does_not_fall_when_a_descendant_is_orphaned(no_driver, monkeypatch):
    members = [(1000, 5.0, 1.0), (1000, 2.0, 0.5)]
    monkeypatch.setattr(probe.host, "has_proc", lambda _: False)
    monkeypatch.setattr(probe.portable, "process_tree", lambda _: members)
    snapshot()
    members.pop()
    process = snapshot().process
    assert (process.processes, process.user_seconds, process.system_seconds) == (1, 7.0, 1.5)


def test_only_the_visible_or_chosen_gpus_are_read(driver, monkeypatch):
    driver.install(*map(hopper, range(3)))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,1")
    assert [(gpu.device_id, gpu.uuid) for gpu in snapshot().gpus] == [(0, uuid(2)), (1, uuid(1))]
    chosen = snapshot(devices=[1, 5])
    assert [gpu.uuid for gpu in chosen.gpus] == [uuid(1)]
    assert "no CUDA device 5" in chosen.notes[0]


def test_a_failed_reading_warns_once_and_an_unsupported_one_is_only_noted(driver, said):
    driver.install(hopper(temperature=None))
    assert snapshot().notes == ("GPU 0 gives no temperature_celsius: not supported",)
    driver.set({"fault.nvmlDeviceGetPowerUsage": 999})
    for taken in (snapshot(), snapshot()):
        assert {"gpu0/power_watts", "gpu0/utilization_percent"} & taken.as_dict().keys() == {"gpu0/utilization_percent"}
        assert " W" not in str(taken.gpus[0])
    assert len(said()) == len(said("GetPowerUsage gave NVML_ERROR_UNKNOWN")) == 1


@pytest.mark.parametrize("fault", ["hang", 15])
def test_a_gpu_that_stops_answering_has_no_readings_until_it_is_back(driver, said, fault):
    driver.install(hopper(0), hopper(1))
    snapshot()
    driver.set({"fault": fault}, 0)
    for taken in (snapshot(), snapshot()):
        assert [(gpu.uuid, gpu.power_watts) for gpu in taken.gpus] == [(uuid(0), None), (uuid(1), 300)]
    assert said() == ["rigvitals: GPU 0 does not answer"]
    driver.set({"fault": None}, 0)
    assert eventually(lambda: snapshot([0]).gpus[0].power_watts) == 300


@pytest.mark.parametrize(("fault", "device"), [(15, 1), (4, 0)], ids=["lost", "hidden by a cgroup"])
def test_a_gpu_that_never_answered_keeps_its_number_unless_cuda_cannot_see_it(driver, said, fault, device):
    driver.install(hopper(0, fault=fault), hopper(1))
    assert [(gpu.device_id, gpu.uuid) for gpu in snapshot().gpus] == [(device, uuid(1))]


def test_numbers_stay_when_the_driver_renumbers_after_a_loss(driver, said):
    driver.install(hopper(0), hopper(1, power_mw=120_000))
    snapshot()
    driver.install(hopper(1, power_mw=120_000))
    assert eventually(lambda: snapshot([1]).gpus[0].power_watts) == 120
    assert [(gpu.uuid, gpu.power_watts) for gpu in snapshot().gpus] == [(uuid(0), None), (uuid(1), 120)]


@pytest.mark.parametrize("fault", ["hang", "segv"])
def test_a_driver_that_fails_from_the_start_costs_only_its_own_readings(driver, monkeypatch, said, fault):
    monkeypatch.setattr(feed, "_START_WITHIN_S", 1)
    driver.install(hopper()).set({"fault": fault})
    for taken in (snapshot(), snapshot()):
        assert (taken.gpus, len(taken.notes)) == ((), 1)
        assert taken.process.rss_bytes > 0
    assert len(said()) == 1


def test_threads_share_one_worker(driver, said):
    driver.install(hopper()).start_trace()
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: snapshot().gpus[0].power_watts, range(80))) == {300}
    assert len({pid for pid, *_ in driver.calls()}) == 1


def test_a_child_forked_while_another_thread_reads_has_its_own_readings(driver):
    driver.install(hopper())
    code = """
        import os, threading, rigvitals
        def read_for_ever():
            while True:
                rigvitals.snapshot()
        rigvitals.snapshot()
        threading.Thread(target=read_for_ever, daemon=True).start()
        for _ in range(3):
            if not (child := os.fork()):
                break
            os.waitpid(child, 0)
        taken = rigvitals.snapshot()
        os.write(1, f"{taken.process.pid == os.getpid()} {taken.gpus[0].power_watts}\\n".encode())
        os._exit(0)
    """
    assert run(python(code)).stdout.splitlines() == ["True 300.0"] * 4


def test_importing_starts_nothing_and_loads_no_framework():
    code = """
        import sys, threading, psutil
        from rigvitals import StepMeter, snapshot
        heavy = {"torch", "lightning", "xgboost", "distributed", "numpy", "pynvml"} & sys.modules.keys()
        print(heavy or None, threading.active_count(), psutil.Process().children())
    """
    assert run(python(code)).stdout == "None 1 []\n"


def test_a_process_that_sleeps_uses_less_cpu_than_one_that_works(no_driver):
    code = """
        import time
        from rigvitals import snapshot
        snapshot()
        began = time.process_time()
        while time.process_time() < began + 0.3:
            pass
        working = snapshot().process.cpu_percent
        time.sleep(0.5)
        print(snapshot().process.cpu_percent / working)
    """
    assert float(run(python(code)).stdout) < 0.5


LOADER = """
import time, psutil, rigvitals, torch
class Rows:
    data = torch.ones(50_000, 1024)
    def __len__(self): return 1000
    def __getitem__(self, i): return self.data[i]
rigvitals.snapshot()
batches = iter(torch.utils.data.DataLoader(Rows(), num_workers=3))
[next(batches) for _ in range(9)]
ours = rigvitals.snapshot(devices=[]).process.memory_bytes
workers = [child for child in psutil.Process().children() if child.cmdline() == psutil.Process().cmdline()]
print(len(workers), ours / sum(p.memory_full_info().pss for p in (psutil.Process(), *workers)))
"""


def test_what_a_real_data_loaders_workers_share_counts_once():
    need("torch")
    workers, ratio = run([sys.executable, "-c", LOADER]).stdout.split()
    assert (workers, float(ratio)) == ("3", pytest.approx(1, abs=0.25))


def test_the_time_of_a_grandchild_that_has_ended_counts():
    spin = f"{sys.executable} -c 'import time\nwhile time.process_time() < 0.5: pass'; echo; exec cat"
    before = snapshot().process
    with subprocess.Popen(["sh", "-c", spin], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        after = snapshot().process
    assert after.user_seconds + after.system_seconds - before.user_seconds - before.system_seconds > 0.45
