"""The time and energy of training steps."""

import time
import weakref
from collections.abc import Callable, Sequence
from contextlib import ContextDecorator
from functools import partial
from typing import Any

from rigvitals.system.files import StrPath
from rigvitals.training import arguments, cuda
from rigvitals.training.cpu_energy import CpuEnergy
from rigvitals.training.default_device import UNNAMED, DefaultDevices
from rigvitals.training.energy import Estimate, NoEnergy
from rigvitals.training.feed import feed
from rigvitals.training.notices import guarded, warn
from rigvitals.training.progress import Progress
from rigvitals.training.publisher import destination
from rigvitals.training.tracer import PowerLog, Tracer

_FEWEST_UPDATES = 10  # of the card's sensor, in the steps of a window that can be trusted
_MAX_UNCERTAINTY = 0.25


class _Window:
    """The steps that are measured between two resets."""

    def __init__(self) -> None:
        self.spans: list[tuple[float, float]] = []
        self.began = 0.0
        self.cpu = CpuEnergy()
        self.tracer: Tracer | None = None
        self.estimates: list[Estimate] = []
        self.default: DefaultDevices | None = None
        self.why_unused = ""

    def __del__(self) -> None:
        if self.tracer:
            self.tracer.drop()


class _Step(ContextDecorator):
    def __init__(self, meter: "StepMeter") -> None:
        self._meter = meter

    def __enter__(self) -> None:
        self._meter.start_step()

    def __exit__(self, *_: object) -> None:
        self._meter.finish_step()


class StepMeter:
    """Ignores the first `skip_steps` steps, measures the next `profile_steps`, then rests until `reset()`.

        meter = rigvitals.StepMeter(skip_steps=10, profile_steps=100)
        for batch in loader:
            with meter.step():
                train(batch)
        print(meter.avg_energy, "J in", meter.avg_time, "s a step")

    `device_id` is a device number as CUDA understands it in this process, or a list of them to sum. Left out,
    it is 0, unless the program uses only other devices; and a program that computes without CUDA is warned.
    `synchronize` waits for the GPU at the edges of measured steps; by default torch, CuPy and JAX are waited for.
    `sample_interval_s` is the pause between readings of the card, and `power_log` a CSV file to keep them in.
    With `textfile_dir`, every step is also published to the daemon under the name `run`, until `close()`.
    """

    def __init__(
        self,
        skip_steps: int = 10,
        profile_steps: int = 10,
        device_id: int | Sequence[int] = UNNAMED,
        *,
        synchronize: Callable[[], object] | None = None,
        sample_interval_s: float = 0.005,
        power_log: StrPath | None = None,
        textfile_dir: StrPath | None = None,
        run: str | None = None,
    ) -> None:
        self.skip_steps = arguments.whole_number("skip_steps", skip_steps, 0)
        self.profile_steps = arguments.whole_number("profile_steps", profile_steps, 1)
        self._is_named = not isinstance(device_id, type(UNNAMED))
        self.device_id = device_id if self._is_named else 0
        self._devices = arguments.device_ids("device_id", device_id)
        if not self._devices:
            raise ValueError("device_id must name at least one device")
        if synchronize is not None and not callable(synchronize):
            raise TypeError(f"synchronize must be a function without arguments, not {synchronize!r}")
        self._synchronize = synchronize
        self._sample_interval_s = arguments.seconds("sample_interval_s", sample_interval_s, 0.001, 0.5)
        self._destination = destination(textfile_dir, run)
        self._log = PowerLog(log) if (log := arguments.path("power_log", power_log)) else None
        self._progress: Progress | None = None
        self._in_step = self._measuring = False
        self._settings: dict[str, Any] = {
            "synchronize": synchronize,
            "sample_interval_s": sample_interval_s,
            "power_log": power_log,
        }
        self._settings |= {"textfile_dir": textfile_dir, "run": run}
        self.reset()
        with guarded("reading the GPUs"):
            feed().read(self._devices)  # the driver's slow start is better spent here than in the loop

    def __reduce__(self) -> tuple[object, ...]:
        """A copy has the same arguments and starts afresh, so that a model that holds a meter can be copied."""
        device_id = self.device_id if self._is_named else UNNAMED
        return partial(type(self), **self._settings), (self.skip_steps, self.profile_steps, device_id)

    def step(self) -> _Step:
        """Wraps one step, as in `with meter.step():`. A step that raises is closed, and counts."""
        return _Step(self)

    def start_step(self) -> None:
        if self._in_step:
            raise RuntimeError("start_step() was called inside a step: call finish_step() first")
        self._measuring = self.skip_steps <= self._finished < self.skip_steps + self.profile_steps
        if self._destination and (self._progress is None or self._progress.ended):
            default = self._find_devices()
            self._progress = Progress(self._devices, self._destination, default.why_unused if default else None)
            weakref.finalize(self, self._progress.close)
        if self._measuring:
            self._start_measuring(self._window)
        if self._progress:
            self._progress.start_step()
        self._in_step = True

    def finish_step(self) -> None:
        if not self._in_step:
            raise RuntimeError("finish_step() was called outside a step: call start_step() first")
        self._in_step = False
        if self._measuring:
            self._wait_for_gpu()
            self._window.spans.append((self._window.began, time.monotonic()))
            self._window.cpu.stop()
        self._finished += 1
        if self._progress:
            self._progress.finish_step()
        if self._measuring and self._window.tracer and self.is_done:
            with guarded("reading the GPUs"):
                self._window.tracer.finish(self._window.spans[-1][1])
                self._window.why_unused = self._window.default.why_unused() if self._window.default else ""

    def reset(self) -> None:
        """Forgets the results, and begins again with the steps to skip."""
        if self._in_step:
            raise RuntimeError("reset() was called inside a step")
        self._finished = 0
        self._window = _Window()

    def close(self) -> None:
        """Withdraws what was published. The same happens when the meter or the process goes. Results stay."""
        self._destination = None
        if self._progress:
            self._progress.close()
        self._progress = None

    @property
    def is_done(self) -> bool:
        """Whether the results can be read."""
        if self._in_step:
            raise RuntimeError("is_done and the results cannot be read inside a step")
        return self._finished >= self.skip_steps + self.profile_steps

    @property
    def total_time(self) -> float:
        """Seconds in the measured steps."""
        return sum(end - start for start, end in self._result().spans)

    @property
    def avg_time(self) -> float:
        return self.total_time / len(self._window.spans)

    @property
    def total_energy(self) -> float:
        """Joules that the GPUs used in the measured steps. Raises RuntimeError if that could not be measured."""
        return sum(estimate.joules for estimate in self._estimates())

    @property
    def avg_energy(self) -> float:
        return self.total_energy / len(self._window.spans)

    @property
    def energy_uncertainty(self) -> float:
        """The joules by which `total_energy` can be off because the card's sensor moves only so often."""
        return sum(estimate.uncertainty_joules for estimate in self._estimates())

    @property
    def energy_source(self) -> str:
        """`counter`, or `power` if power samples had to be integrated for any of the GPUs."""
        return "counter" if all(estimate.source == "counter" for estimate in self._estimates()) else "power"

    @property
    def total_cpu_energy(self) -> float:
        """Joules that the host's processors and memory used in the measured steps. Raises RuntimeError without RAPL."""
        return self._result().cpu.total_joules()

    @property
    def avg_cpu_energy(self) -> float:
        return self.total_cpu_energy / len(self._window.spans)

    def _find_devices(self) -> DefaultDevices | None:
        """Follow the program to its devices, unless the user has named some."""
        with guarded("finding the GPU in use"):
            if not self._is_named:
                self._devices = (default := DefaultDevices()).devices
                return default
        return None

    def _start_measuring(self, window: _Window) -> None:
        if not window.spans:
            window.default = self._find_devices()
            with guarded("reading the GPUs"):
                window.tracer = Tracer(self._devices, self._sample_interval_s, self._log)
        self._wait_for_gpu()
        window.cpu.start()
        window.began = time.monotonic()

    def _wait_for_gpu(self) -> None:
        if self._synchronize is None:
            cuda.synchronize(self._devices)
        else:
            with guarded("the meter's synchronize function"):
                self._synchronize()

    def _result(self) -> _Window:
        if not self.is_done:
            wanted = self.skip_steps + self.profile_steps
            raise RuntimeError(f"there are no results before is_done: {self._finished} of {wanted} steps have run")
        return self._window

    def _estimates(self) -> list[Estimate]:
        window = self._result()
        if not window.estimates:
            try:
                if window.tracer is None:
                    raise NoEnergy("the GPUs could not be read")
                window.estimates = window.tracer.estimates(window.spans)
            except NoEnergy as error:
                raise RuntimeError(f"no GPU energy: {error}") from None
            if window.why_unused:  # not an error, which would end a program that has always had a figure here
                warn(f"this energy is a card's that the job may not have used: {window.why_unused}")
            self._warn_if_doubtful(max(estimate.resolution_s for estimate in window.estimates))
        return window.estimates

    def _warn_if_doubtful(self, resolution_s: float) -> None:
        # The words stay the same from one window to the next, so that Python shows them once.
        if self.total_time < _FEWEST_UPDATES * resolution_s:
            warn(
                f"the measured window is too short to trust its energy: the card's sensor moved fewer than"
                f" {_FEWEST_UPDATES} times in it. Raise profile_steps to cover 2 s, and see energy_uncertainty"
            )
        elif self.energy_uncertainty > _MAX_UNCERTAINTY * self.total_energy:
            warn(
                f"the energy is uncertain by over {_MAX_UNCERTAINTY:.0%}: the card's sensor is too slow to tell these"
                " steps from the pauses between them. Wrap more of the loop in each step, and see energy_uncertainty"
            )
