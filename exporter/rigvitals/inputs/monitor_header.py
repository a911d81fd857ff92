"""Tells the header of `nvidia-smi dmon` or `pmon`, which is written as a comment, from other comments and titles."""

import re

_MEASURES = frozenset(("pwr", "gtemp", "sm", "mem", "mclk", "pclk", "pviol", "tviol", "fb", "sbecc", "rxpci", "txpci"))
_NAMES = _MEASURES | {"date", "time", "gpu", "pid", "type", "command", "temp", "mtemp", "enc", "dec", "jpg", "ofa"}
_NAMES |= {"bar1", "ccpm", "dbecc", "pci", "gract", "smutil", "smocc", "intutil", "mmaact", "dram", "fp16", "fp32"}
_NAMES |= {"fp64", "pcitx", "pcirx", "nvltx", "nvlrx"}
_ENOUGH_NAMES = 7  # however many others a newer driver has added


def is_monitor_header(line: str) -> bool:
    """Return whether the line's words are mostly the names of a monitor's columns, in any order."""
    if "gpu" not in (text := line.lower()):
        return False
    words = set(re.findall(r"[\w.]+", text))
    known = len(words & _NAMES)
    mostly = known >= _ENOUGH_NAMES or 2 * (len(words) - known) < known - 1
    return mostly and "gpu" in words and not words.isdisjoint(_MEASURES)
