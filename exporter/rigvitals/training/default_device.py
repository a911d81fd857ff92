"""What the step meter measures when it is given no device."""

import time

from rigvitals.training import contexts

_LEAST_CPU_S = 0.5
_LEAST_CPU_SHARE = 0.25


class _Unnamed(int):
    """A default of 0 that can be told from a 0 that the user gave."""


UNNAMED = _Unnamed(0)


class DefaultDevices:
    """Device 0, unless this process has shown by now that it works on others alone."""

    def __init__(self) -> None:
        used = contexts.devices()
        self.devices = used if used and 0 not in used else (0,)
        self._began_s, self._cpu_s = time.monotonic(), time.process_time()

    def why_unused(self) -> str:
        """Return why the devices' energy since they were chosen is not this program's, or nothing if it may be.

        A process that only waits may have another do its work on the GPU, as the client of a local server does.
        """
        if used := contexts.devices():
            is_elsewhere = not set(used) & set(self.devices)
            return f"the steps turned out to use device {used[0]}: give that as device_id" if is_elsewhere else ""
        least_s = max(_LEAST_CPU_S, _LEAST_CPU_SHARE * (time.monotonic() - self._began_s))
        if time.process_time() - self._cpu_s >= least_s:
            return "the steps ran on the CPU, without CUDA. To measure a card anyway, give its device_id"
        return ""
