"""What the callbacks of all frameworks share: one run's readings, as records."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from rigvitals import units
from rigvitals.training import arguments
from rigvitals.training.feed import feed
from rigvitals.training.notices import guarded, warn_once
from rigvitals.training.probe import Probe
from rigvitals.training.progress import Progress, Totals
from rigvitals.training.publisher import Destination

Devices = int | Sequence[int] | Literal["all"] | None
Choice = tuple[int, ...] | Literal["all"] | None


def choose_devices(devices: Devices) -> Choice:
    if isinstance(devices, str) and devices != "all":
        raise ValueError(f"devices must be a device number, a list of them or 'all', not {devices!r}")
    return devices if devices is None or isinstance(devices, str) else arguments.device_ids("devices", devices)


def own_metrics(functions: Mapping[str, Callable[..., Any]], *given: object) -> dict[str, float]:
    """Call the user's functions. One that fails or returns None is left out."""
    values = {}
    for name, function in functions.items():
        with guarded(f"the metric {name!r}"):
            if (value := function(*given)) is not None:
                if not math.isfinite(value := float(value)):
                    raise ValueError(f"it is {value}")
                values[str(name)] = value
    return values


class Own(NamedTuple):
    """The devices that are read unless the user names some. Their energy is the run's only if it uses them."""

    devices: tuple[int, ...]
    is_used: bool = True


class Record(NamedTuple):
    values: dict[str, float]
    line: str


class Watch:
    def __init__(self, choice: Choice, own: Own, destination: Destination | None) -> None:
        self._probe = Probe()
        if choice == "all":
            self._devices = tuple(feed().read())
        else:
            self._devices = own.devices if choice is None else choice
        if isinstance(choice, tuple) and choice:
            for answer in feed().read(choice).values():
                if answer.why_not and not feed().failure:  # of which the feed has warned
                    warn_once(answer.why_not)
        self._is_billed = own.is_used or choice is not None
        self._progress = Progress(self._devices if self._is_billed else (), destination)
        self.close = self._progress.close
        self._recorded = Totals()
        self._waiting_since: float | None = None
        self._waited_s: float | None = None

    @property
    def steps(self) -> int:
        return self._progress.totals.steps

    def await_data(self) -> None:
        """From now until the next step starts, the loop is waiting for its batch."""
        self._waiting_since = time.monotonic()

    def start_step(self) -> None:
        if self._waiting_since is not None:
            self._waited_s = (self._waited_s or 0) + time.monotonic() - self._waiting_since
        self._waiting_since = None
        self._progress.start_step()

    def finish_step(self) -> None:
        self._progress.finish_step()

    def record(self) -> Record:
        """Rates and means are of the steps since the previous record."""
        taken = self._probe.snapshot(self._devices)
        with guarded("counting the run's energy"):
            self._progress.count_energy()
        values, line = taken.as_dict() | self._pace(), str(taken)
        if taken.gpus and not self._is_billed:
            values = {name: value for name, value in values.items() if not name.endswith("/energy_joules")}
            line = f"no GPU energy, as the job uses no GPU | {line}"
        elif self._progress.joules is not None:
            values["run/energy_joules"] = self._progress.joules
            line = f"{units.energy(self._progress.joules)} so far | {line}"
        if "run/steps_per_second" in values:
            line = f"{values['run/steps_per_second']:.3g} steps/s | {line}"
        return Record(values, line)

    def _pace(self) -> dict[str, float]:
        totals, waited_s = self._progress.totals, self._waited_s
        steps, seconds = totals.steps - self._recorded.steps, totals.seconds - self._recorded.seconds
        if not steps or seconds <= 0:
            return {}
        self._recorded, self._waited_s = totals, None
        pace = {"run/step_seconds": seconds / steps, "run/steps_per_second": steps / (seconds + (waited_s or 0))}
        if waited_s is not None:
            pace["run/data_wait_seconds"] = waited_s / steps
            pace["run/data_wait_percent"] = 100 * waited_s / (seconds + waited_s)
        return pace
