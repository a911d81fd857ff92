"""Frameworks with a GPU cannot run here, so modules of the same shape stand in for them."""

import sys
from types import SimpleNamespace as Fake

import pytest

from rigvitals import StepMeter, snapshot
from rigvitals.training import AllocatorReading
from tests.support.driver import MIB, hopper
from tests.training.support import framework, published, take_steps


def torch(calls, awake=True):
    amounts = {"memory_allocated": 3 * MIB, "max_memory_allocated": 5 * MIB, "memory_reserved": 8 * MIB}
    readers = {name: lambda device, amount=amount: amount * device for name, amount in amounts.items()}
    return Fake(cuda=Fake(is_initialized=lambda: awake, synchronize=calls.append, **readers))


def cupy(calls):
    cuda = Fake(Device=lambda n: Fake(synchronize=lambda: calls.append(n)), runtime=Fake(getDevice=lambda: 1))
    pool = Fake(used_bytes=lambda: 3 * MIB, total_bytes=lambda: 8 * MIB)
    return Fake(cuda=cuda, get_default_memory_pool=lambda: pool)


def jax(calls):
    stats = {"bytes_in_use": 3 * MIB, "peak_bytes_in_use": 5 * MIB, "pool_bytes": 8 * MIB}
    devices = [Fake(platform="gpu", local_hardware_id=1, memory_stats=lambda: stats)]
    return Fake(local_devices=lambda: devices, live_arrays=lambda: [1], block_until_ready=calls.extend)


def rmm(_, counts=True):
    counting = Fake(allocation_counts=Fake(current_bytes=3 * MIB, peak_bytes=5 * MIB))
    return Fake(mr=Fake(get_per_device_resource=lambda device: counting if counts and device == 1 else Fake()))


@pytest.fixture
def load(driver, monkeypatch):
    driver.install(hopper(0, memory_used=0), hopper(1))

    def load(make, **options):
        calls = []
        monkeypatch.setitem(sys.modules, make.__name__, make(calls, **options))
        return calls

    return load


@pytest.mark.parametrize("make", [torch, cupy, jax])
def test_the_gpu_is_waited_for_at_the_edges_of_measured_steps_only(load, make):
    calls = load(make)
    take_steps(StepMeter(5, 2, device_id=1))
    assert calls == [1] * 4


def test_a_framework_that_has_not_touched_cuda_is_not_woken(load):
    calls = load(torch, awake=False)
    take_steps(StepMeter(0, 2))
    assert (calls, snapshot().gpus[1].allocators) == ([], ())


def test_the_real_torch_has_all_that_is_asked_of_it(driver, said):
    cuda = framework("torch").cuda
    assert all(callable(getattr(cuda, name)) for name in vars(torch([]).cuda))
    driver.install(hopper())
    take_steps(StepMeter(0, 1))
    assert (snapshot().gpus[0].allocators, said()) == ((), [])


@pytest.mark.parametrize(
    ("make", "peak", "pool"),
    [(torch, 5 * MIB, 8 * MIB), (jax, 5 * MIB, 8 * MIB), (cupy, None, 8 * MIB), (rmm, 5 * MIB, None)],
)
def test_the_allocators_bytes_stand_beside_the_drivers(load, said, make, peak, pool):
    load(make)
    taken = [snapshot() for _ in range(8)][-1]
    assert [gpu.allocators for gpu in taken.gpus] == [(), (AllocatorReading(make.__name__, 3 * MIB, peak, pool),)]
    assert taken.as_dict()[f"gpu1/{make.__name__}/used_bytes"] == 3 * MIB
    assert f"memory 19.5 GiB of 79.6 GiB, {make.__name__} uses 3.0 MiB" in str(taken)
    assert said() == []


def test_flat_memory_with_no_allocator_to_ask_is_explained_once(load, said):
    load(rmm, counts=False)
    taken = [snapshot() for _ in range(12)]
    assert (taken[0].notes, len(taken[-1].notes)) == ((), 1)
    (warning,) = said()
    assert all(words in warning for words in ("GPU 1", "pool", "rmm.statistics.enable_statistics()"))


def test_memory_that_moves_needs_no_explanation(load, driver, said):
    for used in range(8):
        driver.set({"memory_used": 1000 * MIB + used // 3}, 1)
        assert snapshot().notes == ()
    assert said() == []


def test_an_allocator_that_fails_costs_only_itself(load, monkeypatch, said):
    load(torch)
    monkeypatch.setitem(sys.modules, "rmm", Fake())
    assert [[a.name for a in snapshot().gpus[1].allocators] for _ in range(2)] == [["torch"]] * 2
    assert len(said()) == len(said("rmm's allocator")) == 1


def test_the_allocators_bytes_are_published(load, folder):
    load(cupy)
    meter = take_steps(StepMeter(0, 1, 1, textfile_dir=folder))
    scrape = published(folder, lambda scrape: "training_allocator_used_bytes" in scrape.names)
    assert scrape.get("training_allocator_used_bytes", device=1, allocator="cupy", rank=0) == 3 * MIB
    assert "training_allocator_peak_bytes" not in scrape.names
    meter.close()
