"""The sensors of fans and power supplies, as `ipmitool sdr elist` prints them."""

import re
import subprocess
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from rigvitals.failures import Cause, Failure

FAN, POWER_SUPPLY = "fan", "power_supply"
_BY_ENTITY = {"10": POWER_SUPPLY, "19": POWER_SUPPLY, "29": FAN, "30": FAN}
# Some vendors put every sensor on the system board.
_BY_NAME = {FAN: re.compile(r"(?i)fan"), POWER_SUPPLY: re.compile(r"(?i)\bPSU?(?![a-z])|power ?supply|pwr unit")}
_MAX_SENSORS = 1000


class Sensor(NamedTuple):
    component: str
    name: str  # with its number, where several have one name
    status: str  # `ok`, `ns` for no reading, or a threshold that is passed, such as `lcr`
    text: str  # a reading, or the states of a discrete sensor, which is `ok` whatever they are


def parse_sensors(text: str) -> list[Sensor] | None:
    """Return None if it lists no sensor of any kind."""
    rows = [row for line in text.splitlines() if len(row := [cell.strip() for cell in line.split("|")]) == 5]
    names, sensors = Counter(row[0] for row in rows), []
    for name, number, status, entity, words in rows:
        by_name = next((component for component, pattern in _BY_NAME.items() if pattern.search(name)), None)
        component = FAN if words.endswith("RPM") else _BY_ENTITY.get(entity.partition(".")[0], by_name)
        if component:
            sensors.append(Sensor(component, f"{name} {number}" if names[name] > 1 else name, status, words))
    return sensors[:_MAX_SENSORS] if rows else None


def start_ipmitool(options: Sequence[str]) -> "subprocess.Popen[str]":
    pipe, command = subprocess.PIPE, ["ipmitool", *options, "sdr", "elist"]
    return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, text=True, errors="replace")


def wait_for_sensors(process: "subprocess.Popen[str]", timeout_s: float) -> list[Sensor] | Failure:
    try:
        output, errors = process.communicate(timeout=timeout_s)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
        return Failure(Cause.IPMI, detail=f"no answer within {timeout_s:g} s")
    if process.returncode or (sensors := parse_sensors(output)) is None:
        return Failure(Cause.IPMI, detail=errors.strip().rpartition("\n")[2][:200] or "it lists no sensors")
    return sensors
