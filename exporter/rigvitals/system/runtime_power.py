"""Whether the kernel has put a device to sleep. Asking does not wake it, but most readings of it would."""

import os
from typing import NamedTuple

from rigvitals.system.files import read_line
from rigvitals.system.pci import ADDRESS


class PowerState(NamedTuple):
    file: str | None

    @classmethod
    def behind(cls, folder: str) -> "PowerState":
        """Return the state of the hardware behind an entry of /sys/class, such as the PCI function above `nvme0`."""
        device = os.path.realpath(f"{folder}/device") if os.access(f"{folder}/device", os.F_OK) else ""
        while name := os.path.basename(device):
            if read_line(file := f"{device}/power/runtime_status") not in (None, "unsupported"):
                return cls(file)
            # An I2C controller dozes between any two transfers, which says nothing of the chips on its bus.
            if name == "devices" or name.startswith("i2c-") or ADDRESS.fullmatch(name):
                break
            device = os.path.dirname(device)
        return cls(None)

    def is_asleep(self) -> bool:
        return self.file is not None and read_line(self.file) in ("suspended", "suspending")
