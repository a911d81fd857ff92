"""Stand-ins for torch and CuPy make a context wherever the real ones do under CUDA 12, in a stand-in for its driver."""

import ctypes
import pickle
import shutil
import sys
import time
from pathlib import Path
from types import SimpleNamespace as Fake

import pytest

from rigvitals import StepMeter, snapshot
from rigvitals.training import contexts, default_device, progress
from tests.support.driver import MIB, hopper
from tests.support.needs import program
from tests.training.support import published, run, take_steps

ENERGY = "training_energy_joules_total"


class Cuda:
    def __init__(self, path):
        library = ctypes.CDLL(path)
        self.initialized, self.depth = (ctypes.c_int.in_dll(library, name) for name in ("initialized", "depth"))
        self.active, self.retained, self.waits = (
            (ctypes.c_int * 4).in_dll(library, name) for name in ("active", "retained", "waits")
        )
        self.current = 0
        self.pools = [0] * 4

    def get_device(self):
        self.initialized.value = 1
        return self.current

    def set_device(self, device):
        self.initialized.value = self.active[device] = 1
        self.current = device

    def use(self, device, pool_bytes=MIB, stays_current=True):
        before = self.current
        self.set_device(device)
        self.pools[device] = pool_bytes
        self.current = device if stays_current else before

    def torch(self):
        def synchronize(device):  # it returns to the device of before without making a context there
            self.use(device, self.pools[device], stays_current=False)
            self.waits[device] += 1

        readers = dict.fromkeys(("memory_allocated", "max_memory_allocated", "memory_reserved"), self.pools.__getitem__)
        return Fake(cuda=Fake(is_initialized=lambda: self.initialized.value, synchronize=synchronize, **readers))

    def cupy(self):
        def synchronize(device):
            before = self.get_device()
            self.set_device(device)
            self.waits[device] += 1
            self.set_device(before)

        pool = Fake(**dict.fromkeys(("used_bytes", "total_bytes"), lambda: self.pools[self.get_device()]))
        cuda = Fake(Device=lambda n: Fake(synchronize=lambda: synchronize(n)), runtime=Fake(getDevice=self.get_device))
        return Fake(cuda=cuda, get_default_memory_pool=lambda: pool)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("cuda") / "libcuda.so"
    run([program("cc"), "-shared", "-fPIC", "-Wall", "-Werror", Path(__file__).with_name("libcuda.c"), "-o", path])
    return path


@pytest.fixture
def path(library, tmp_path, monkeypatch, driver):
    """A copy of the driver that nothing has loaded yet, for cards that draw 100, 200 and 400 W."""
    driver.install(*(hopper(index, power_mw=100_000 * 2**index) for index in range(3)))
    monkeypatch.setattr(contexts, "_LIBRARY", copy := str(shutil.copy(library, tmp_path)))
    monkeypatch.setattr(contexts, "_loaded", None)
    return copy


@pytest.fixture
def cuda(path):
    return Cuda(path)


@pytest.fixture(params=["torch", "cupy"])
def imported(request, cuda, monkeypatch):
    monkeypatch.setitem(sys.modules, request.param, getattr(cuda, request.param)())


@pytest.fixture
def compute(monkeypatch):
    """A step that keeps the CPU busy. On a loaded machine it gets only a small share of one."""
    monkeypatch.setattr(default_device, "_LEAST_CPU_SHARE", 0.02)

    def compute():
        until_s = time.process_time() + 0.5
        while time.process_time() < until_s:
            pass

    return compute


def watts(meter):
    return pytest.approx(meter.total_energy / meter.total_time, rel=0.2)


@pytest.mark.parametrize("stays_current", [True, False])
@pytest.mark.parametrize(("device_id", "waits"), [((), 4), ((0,), 0), ((1,), 4), (([0, 1, 2],), 4)], ids=str)
def test_only_the_device_in_use_is_waited_for(cuda, imported, folder, said, device_id, waits, stays_current):
    cuda.use(1, stays_current=stays_current)
    take_steps(StepMeter(0, 2, *device_id, textfile_dir=folder)).close()
    snapshot()
    assert (list(cuda.active), list(cuda.waits), cuda.current) == ([0, 1, 0, 0], [0, waits, 0, 0], stays_current)
    assert (list(cuda.retained), cuda.depth.value, said()) == ([0] * 4, 0, [])


def test_a_framework_that_is_only_imported_does_not_start_cuda(cuda, imported, folder, said):
    take_steps(StepMeter(0, 2, textfile_dir=folder)).close()
    snapshot()
    assert (cuda.initialized.value, list(cuda.active), said()) == (0, [0] * 4, [])


def test_work_that_bypasses_the_frameworks_pool_is_waited_for(cuda, imported):
    cuda.use(0, pool_bytes=0)
    take_steps(StepMeter(0, 2))
    assert list(cuda.waits) == [4, 0, 0, 0]


def test_without_a_driver_to_ask_the_pool_shows_which_device_is_in_use(cuda, imported, monkeypatch):
    monkeypatch.setattr(contexts, "_LIBRARY", "libnot-there.so")
    cuda.use(1)
    take_steps(StepMeter(0, 2, [0, 1]))
    assert (list(cuda.active), list(cuda.waits)) == ([0, 1, 0, 0], [0, 4, 0, 0])


def test_the_driver_is_never_loaded(path):
    take_steps(StepMeter(0, 1))
    assert path not in Path("/proc/self/maps").read_text()


@pytest.mark.parametrize(("used", "device_id", "expected"), [([2], (), 400), ([0, 2], (), 100), ([2], (0,), 100)])
def test_the_meter_follows_the_program_unless_it_is_given_a_device(cuda, used, device_id, expected):
    meter = pickle.loads(pickle.dumps(StepMeter(0, 1, *device_id)))
    for device in used:
        cuda.use(device)
    assert watts(take_steps(meter, 0.3)) == expected


def test_a_device_that_the_program_takes_up_too_late_is_named(cuda):
    meter = StepMeter(0, 1)
    with meter.step():
        cuda.use(2)
    with pytest.warns(RuntimeWarning, match="may not have used: the steps turned out to use device 2"):
        _ = meter.total_energy
    meter.reset()
    assert watts(take_steps(meter, 0.3)) == 400


def test_steps_on_the_cpu_warn_and_publish_no_gpu_energy_unless_a_card_is_named(cuda, compute, folder, monkeypatch):
    monkeypatch.setattr(progress, "_EVERY_S", 0.05)
    cuda.get_device()  # as `torch.cuda.is_available()` does
    unnamed, named = (StepMeter(0, 1, *device, textfile_dir=folder, run=str(device)) for device in ((), (0,)))
    with unnamed.step(), named.step():
        compute()
    with pytest.warns(RuntimeWarning, match="may not have used: the steps ran on the CPU"):
        _ = unnamed.total_energy
    assert watts(named) == 100
    published(folder, lambda s: len(s.select("training_steps_total")) == 2 and list(s.by("run", ENERGY)) == ["(0,)"])
    for meter in (unnamed, named):
        meter.close()


def test_steps_that_keep_the_cpu_busy_beside_the_gpu_have_their_energy(cuda, compute):
    cuda.use(0)
    meter = StepMeter(0, 1)
    with meter.step():
        compute()
    assert watts(meter) == 100
