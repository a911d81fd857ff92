"""The `ipmi` collector, and the verdict on its sensors. A BMC can take half a minute, so no round waits for it."""

import math
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rigvitals.collectors import Result
from rigvitals.collectors.health.baseline import Baseline, Facts
from rigvitals.failures import Cause, Failure
from rigvitals.metrics.catalog.health import Ipmi
from rigvitals.system.ipmi import FAN, POWER_SUPPLY, Sensor, start_ipmitool, wait_for_sensors
from rigvitals.system.problems import Problem, problem

_CRITICAL = ("lcr", "lnr")
_PAST_A_THRESHOLD = (*_CRITICAL, "lnc", "unc", "ucr", "unr", "nc", "cr", "nr")
_STATES = {  # the words of a discrete sensor, with the reason for a fan and for a power supply
    "failure detected": ("fan_failed", "power_supply_failed"),
    "transition to critical": ("fan_failed", "power_supply_failed"),
    "transition to non-recoverable": ("fan_failed", "power_supply_failed"),
    "config error": ("fan_failed", "power_supply_failed"),
    "ac lost": ("fan_failed", "power_supply_input_lost"),
    "ac out-of-range": ("fan_failed", "power_supply_input_lost"),
    "predictive failure": ("fan_speed_abnormal", "power_supply_warning"),
    "redundancy lost": ("redundancy_lost",) * 2,
    "non-redundant: insufficient": ("redundancy_lost",) * 2,
    "redundancy degraded": ("redundancy_degraded",) * 2,
}


class BmcReading(NamedTuple):
    sensors: Sequence[Sensor] | None  # the last that it gave: a BMC that falls silent has cured nothing
    failure: Failure | None


class IpmiCollector:
    def __init__(self, options: Sequence[str], every_s: float, timeout_s: float) -> None:
        self._options = options
        self._every_s = every_s
        self._timeout_s = timeout_s
        self._due_s = -math.inf
        self._process: subprocess.Popen[str] | None = None
        self._reading = BmcReading(None, None)

    def __call__(self) -> Result:
        if not self._process and (now := time.monotonic()) >= self._due_s:
            self._due_s = now + 0.95 * self._every_s
            try:
                self._process = start_ipmitool(self._options)
                threading.Thread(target=self._wait, args=(self._process,), name="rigvitals-ipmi", daemon=True).start()
            except OSError as error:
                self._reading = self._reading._replace(failure=Failure(Cause.IPMI, detail=str(error.strerror)))
        sensors, failure = reading = self._reading
        counts = Counter(sensor.component for sensor in sensors or ())
        samples = [(Ipmi.SENSORS, (name,), counts[name]) for name in (FAN, POWER_SUPPLY)]
        return Result([] if failure or sensors is None else samples, [failure] if failure else [], reading)

    def close(self) -> None:
        self._due_s = math.inf
        if process := self._process:
            process.kill()

    def _wait(self, process: "subprocess.Popen[str]") -> None:
        answer = wait_for_sensors(process, self._timeout_s)
        self._reading = (
            self._reading._replace(failure=answer) if isinstance(answer, Failure) else BmcReading(answer, None)
        )
        self._process = None


def check_sensors(sensors: Sequence[Sensor], baseline: Baseline) -> Iterator[Problem]:
    # Keyed by its name as its model too, so that no sensor takes another's place.
    known, _ = baseline.match("ipmi", {sensor.name: sensor.name for sensor in sensors})
    turning = any(sensor.text.endswith("RPM") for sensor in sensors)  # a BMC that is starting reads none
    for sensor in sensors:
        reasons = {*_stated(sensor), *_changed(sensor, known[sensor.name], baseline, turning)}
        problems = [problem(sensor.component, sensor.name, reason) for reason in reasons]
        baseline.note(known[sensor.name], fault=int(any(found.needs_operator for found in problems)))
        yield from problems


def _stated(sensor: Sensor) -> Iterator[str]:
    is_supply, text = sensor.component == POWER_SUPPLY, sensor.text.lower()
    if sensor.status in _PAST_A_THRESHOLD and is_supply:  # one on standby gives no current
        yield "power_supply_warning"
    elif sensor.status in _PAST_A_THRESHOLD:
        yield "fan_failed" if sensor.status in _CRITICAL and text.endswith(("rpm", "percent")) else "fan_speed_abnormal"
    elif sensor.status == "ok" and "deasserted" not in text:
        yield from (reasons[is_supply] for words, reasons in _STATES.items() if words in text)


def _changed(sensor: Sensor, facts: Facts, baseline: Baseline, turning: bool) -> Iterator[str]:
    """An empty bay, and a server that was built with no spare supply, are no fault."""
    text = sensor.text.lower()
    is_present = "presence detected" in text or "device present" in text or text.endswith("rpm")
    if baseline.best(facts, "present", is_present) and not is_present:
        if sensor.component == FAN and (turning if sensor.status == "ns" else sensor.status == "ok"):
            yield "fan_missing"
        elif sensor.component == POWER_SUPPLY and sensor.status == "ok" and (not text or "absent" in text):
            yield "power_supply_missing"
    if baseline.best(facts, "redundant", "fully redundant" in text) and "non-redundant" in text:
        yield "redundancy_lost"
