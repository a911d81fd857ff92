"""Which devices this process uses, as told by the CUDA driver that it has loaded itself.

Nothing here loads or starts the driver, or makes a context. torch, CuPy, JAX and XGBoost all work in a device's
primary context.
"""

import ctypes
import os
from typing import Any

_LIBRARY = "libcuda.so.1"
_NOT_INITIALIZED = 3
_INVALID_DEVICE = 101

_loaded: Any = None


def _driver() -> Any:
    global _loaded
    if _loaded is None:
        try:
            _loaded = ctypes.CDLL(_LIBRARY, mode=os.RTLD_NOLOAD)
        except OSError:
            return None
    return _loaded


def exists(device: int) -> bool | None:
    """Return whether this process has a context on the device, or None if there is no driver to ask."""
    if (driver := _driver()) is None:
        return None
    flags, active = ctypes.c_uint(), ctypes.c_int()
    status = driver.cuDevicePrimaryCtxGetState(device, ctypes.byref(flags), ctypes.byref(active))
    if status:
        return False if status in (_NOT_INITIALIZED, _INVALID_DEVICE) else None
    return active.value == 1


def devices() -> tuple[int, ...]:
    """Return the devices on which this process has a context."""
    count = ctypes.c_int()
    if (driver := _driver()) is None or driver.cuDeviceGetCount(ctypes.byref(count)):
        return ()
    return tuple(filter(exists, range(count.value)))


def synchronize(device: int) -> None:
    """Wait for the device's work, if it has a context, and leave the thread's current device as it is."""
    if not exists(device):
        return
    driver, context = _driver(), ctypes.c_void_p()
    _check(driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), device))
    try:
        _check(driver.cuCtxPushCurrent_v2(context))
        status = driver.cuCtxSynchronize()
        _check(driver.cuCtxPopCurrent_v2(ctypes.byref(context)))
        _check(status)
    finally:
        driver.cuDevicePrimaryCtxRelease_v2(device)


def _check(status: int) -> None:
    if status:
        raise RuntimeError(f"the CUDA driver returned error {status}")
