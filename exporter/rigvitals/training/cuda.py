"""What only the program's own CUDA framework can do: wait for the GPU, and look into its memory pool.

No framework is ever imported here, and no device is touched that the program does not use: waiting for one, or only
switching to it, would make a CUDA context on it, which takes hundreds of MiB of somebody else's card.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from rigvitals.training import contexts
from rigvitals.training.notices import guarded
from rigvitals.training.readings import AllocatorReading


def _perhaps_used(device: int) -> bool:
    """Where the driver cannot be asked, each framework goes on by whether its allocator has memory on the device."""
    return contexts.exists(device) is not False


def _torch_is_awake(torch: Any) -> bool:
    return bool(torch.cuda.is_initialized())


def _wait_for_torch(torch: Any, devices: Sequence[int]) -> None:
    for device in filter(_perhaps_used, devices):
        if contexts.exists(device) or torch.cuda.memory_reserved(device):
            torch.cuda.synchronize(device)


def _ask_torch(torch: Any, device: int) -> tuple[int, int | None, int | None] | None:
    cuda = torch.cuda
    peak = cuda.max_memory_allocated(device)
    return (cuda.memory_allocated(device), peak, cuda.memory_reserved(device)) if peak else None


def _wait_for_cupy(cupy: Any, devices: Sequence[int]) -> None:
    """CuPy switches back afterwards, and from CUDA 12 on that makes a context on the device that it returns to."""
    for device in filter(_perhaps_used, devices):
        if cupy.cuda.runtime.getDevice() != device:
            contexts.synchronize(device)
        elif contexts.exists(device) or cupy.get_default_memory_pool().total_bytes():
            cupy.cuda.Device(device).synchronize()


def _ask_cupy(cupy: Any, device: int) -> tuple[int, int | None, int | None] | None:
    """The pool speaks of the thread's present device, and a switch would make a context. It keeps no peak."""
    pool = cupy.get_default_memory_pool()
    if cupy.cuda.runtime.getDevice() != device or not pool.total_bytes():
        return None
    return pool.used_bytes(), None, pool.total_bytes()


def _jax_is_awake(_: Any) -> bool:
    """JAX has no public way to ask that would not also start it."""
    bridge = sys.modules.get("jax._src.xla_bridge")
    return not hasattr(bridge, "backends_are_initialized") or bool(bridge and bridge.backends_are_initialized())


def _wait_for_jax(jax: Any, _: Sequence[int]) -> None:
    jax.block_until_ready(jax.live_arrays())  # it has no call that waits for a device


def _ask_jax(jax: Any, device: int) -> tuple[int, int | None, int | None] | None:
    for own in jax.local_devices():
        if own.platform == "gpu" and own.local_hardware_id == device and (stats := own.memory_stats()):
            return stats["bytes_in_use"], stats.get("peak_bytes_in_use"), stats.get("pool_bytes")
    return None


def _ask_rmm(rmm: Any, device: int) -> tuple[int, int | None, int | None] | None:
    """It counts only if the program has put a statistics adaptor on top."""
    if (counts := getattr(rmm.mr.get_per_device_resource(device), "allocation_counts", None)) is None:
        return None
    counts = counts if isinstance(counts, dict) else vars(counts)  # older releases give a dict
    return counts["current_bytes"], counts["peak_bytes"], None


class _Framework(NamedTuple):
    ask: Callable[[Any, int], tuple[int, int | None, int | None] | None]  # bytes in use, at the peak, in the pool
    wait: Callable[[Any, Sequence[int]], None] | None = None
    is_awake: Callable[[Any], bool] = lambda _: True


_FRAMEWORKS = {
    "torch": _Framework(_ask_torch, _wait_for_torch, _torch_is_awake),
    "rmm": _Framework(_ask_rmm),
    "cupy": _Framework(_ask_cupy, _wait_for_cupy),
    "jax": _Framework(_ask_jax, _wait_for_jax, _jax_is_awake),
}


def _loaded() -> Iterator[tuple[str, _Framework, Any]]:
    return ((name, framework, sys.modules[name]) for name, framework in _FRAMEWORKS.items() if sys.modules.get(name))


def synchronize(devices: Sequence[int]) -> None:
    for name, framework, module in _loaded():
        with guarded(f"waiting for {name}'s work on the GPU"):
            if framework.wait and framework.is_awake(module):
                framework.wait(module, devices)


def read_allocators(device: int) -> tuple[AllocatorReading, ...]:
    """Of each framework that has memory on the device. To be called in the thread that trains."""
    readings = []
    for name, framework, module in _loaded():
        with guarded(f"asking {name}'s allocator"):
            if framework.is_awake(module) and _perhaps_used(device) and (amounts := framework.ask(module, device)):
                readings.append(AllocatorReading(name, *amounts))
    return tuple(readings)


def explain_flat_memory(device: int) -> str:
    if "rmm" in sys.modules:
        remedy = "call rmm.statistics.enable_statistics() once the pool is set up, before training"
    else:
        remedy = (
            "take the readings in the process that trains, where the allocators of torch, CuPy and JAX are asked;"
            " with XGBoost, use RMM (use_rmm=True) and call rmm.statistics.enable_statistics()"
        )
    return (
        f"the memory of GPU {device} never changes, to the byte. The likely cause is a pool allocator: the driver sees"
        f" the pool, not what is in it. For the bytes in use, {remedy}"
    )
