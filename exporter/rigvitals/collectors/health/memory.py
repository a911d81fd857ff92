"""The host's memory, by the counts of the kernel's EDAC drivers."""

from collections.abc import Iterator
from pathlib import Path

from rigvitals.collectors.health.baseline import Baseline
from rigvitals.failures import Cause, Failure
from rigvitals.system.files import list_folder, read_int
from rigvitals.system.problems import Problem, Unchecked, problem

_CORRECTED_AN_HOUR = 100


def check_memory(sys: Path, baseline: Baseline, now: float) -> Iterator[Problem | Unchecked]:
    folder = f"{sys}/devices/system/edac/mc"
    controllers = [name for name in list_folder(folder) if name.startswith("mc")]
    if not controllers:
        yield Unchecked("memory", Failure(Cause.NO_EDAC))
    for name in controllers:
        uncorrected, corrected = (read_int(f"{folder}/{name}/{kind}_count") for kind in ("ue", "ce"))
        if uncorrected is not None and baseline.since_repair(name, "uncorrected", uncorrected):
            yield problem("memory", name, "memory_uncorrected")
        if corrected is not None and baseline.recent_rise(name, "corrected", corrected, now) >= _CORRECTED_AN_HOUR:
            yield problem("memory", name, "memory_corrected_rising")
