"""A callback for the `Trainer` of Hugging Face's transformers."""

import copy
import inspect
import itertools
import math
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from transformers.trainer_callback import CallbackHandler, PrinterCallback, ProgressCallback, TrainerCallback

from rigvitals.system.files import StrPath
from rigvitals.training import arguments
from rigvitals.training.notices import LOG, guarded, warn_once
from rigvitals.training.publisher import destination
from rigvitals.training.relay import Relay
from rigvitals.training.watch import Devices, Own, Watch, choose_devices, own_metrics

__all__ = ["VitalsCallback"]

_EVENTS = tuple(name for name in dir(TrainerCallback) if name.startswith("on_") and name != "on_init_end")
_HOOKS = tuple(name for name in _EVENTS if name != "on_log")  # a record there would be logged in the middle of a log
_DATA_COMES_NEXT = ("on_epoch_begin", "on_step_end", "on_log", "on_evaluate", "on_save")

_runs = itertools.count()  # every rank counts alike


class _Run:
    """One call of `train`, and the way of its records to the trainer's loggers."""

    def __init__(self, watch: Watch, handler: Any, name: str, args: Any) -> None:
        self.watch = watch
        weakref.finalize(self, watch.close)  # the trainer tells no callback that training has raised
        self._handler = handler
        self.has_record = False
        self.relay = Relay(name, 0, 1)
        with guarded("passing records to rank 0"):
            self.relay = Relay(name, args.process_index, args.world_size)

    def write(self, args: Any, state: Any, control: Any, logs: dict[str, float]) -> None:
        """Make an entry as `Trainer.log` does, but spare the console, and let no logger's failure end the run."""
        history, place = state.log_history, len(state.log_history)
        while place and history[place - 1].get("step", 0) >= state.global_step:  # programs read the trainer's as [-1]
            place -= 1
        history.insert(place, logs | {"step": state.global_step})
        for callback in self._handler.callbacks if self._handler else ():
            if not isinstance(callback, VitalsCallback | PrinterCallback | ProgressCallback):
                alone = copy.copy(self._handler)
                alone.callbacks = [callback]
                with guarded(f"logging to {type(callback).__name__}"):
                    alone.call_event("on_log", args, state, control, logs=dict(logs))

    def write_relayed(self, args: Any, state: Any, control: Any, records: Iterable[tuple[int, Any]]) -> None:
        for rank, (step, values) in records:
            then = copy.copy(state)  # with the same history
            then.global_step = step
            self.write(args, then, control, _prefixed(f"vitals/rank{rank}/", values))


class VitalsCallback(TrainerCallback):  # type: ignore[misc]
    """Logs the CPU's, the memory's and the GPU's vital signs to the trainer's loggers and history, under `vitals/`.

    It logs `every_n_steps` optimiser steps, `every_n_epochs`, at the named `hooks`, or any mix of them; by default it
    adds to each log of the loss. `devices` are CUDA device numbers or "all"; by default those that the rank trains on.
    `metrics` are the user's own: each a function of the trainer's state and the model that returns a number.
    With `textfile_dir`, the steps are also published to the daemon under the name `run`.
    """

    def __init__(
        self,
        *,
        every_n_steps: int | None = None,
        every_n_epochs: int | None = None,
        hooks: Iterable[str] = (),
        devices: Devices = None,
        metrics: Mapping[str, Callable[[Any, Any], Any]] | None = None,
        textfile_dir: StrPath | None = None,
        run: str | None = None,
    ) -> None:
        self._steps = 0 if every_n_steps is None else arguments.whole_number("every_n_steps", every_n_steps, 1)
        self._epochs = 0 if every_n_epochs is None else arguments.whole_number("every_n_epochs", every_n_epochs, 1)
        self._hooks = arguments.hook_names("the Trainer's VitalsCallback", hooks, _HOOKS)
        self._devices = choose_devices(devices)
        self._metrics = arguments.functions("metrics", metrics, "the trainer's state and the model")
        self._destination = destination(textfile_dir, run)
        self._run: _Run | None = None
        self.latest: dict[str, float] = {}  # this rank's newest record

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_run": None}

    def _on(self, event: str, args: Any, state: Any, control: Any, given: Mapping[str, Any]) -> None:
        if event == "on_train_begin":
            self._begin(args, given.get("model"))
        if (run := self._run) is None:
            return
        try:
            if event == "on_step_begin":
                run.watch.start_step()
            elif event == "on_step_end":
                run.watch.finish_step()
            if prefixes := self._prefixes_due(run, event, state, given.get("logs") or {}):
                self._log(run, prefixes, args, state, control, given)
        finally:
            if event in _DATA_COMES_NEXT:
                run.watch.await_data()
            elif event == "on_train_end":
                self._end(run, args, state, control)

    def _begin(self, args: Any, model: Any) -> None:
        if self._run:
            self._run.watch.close()
        if handler := _calling_handler():
            _move_first(self, handler.callbacks)
        else:
            warn_once("the trainer's loggers were not found, so the vital signs reach only its log_history")
        where = self._destination and self._destination._replace(rank=args.process_index)
        watch = Watch(self._devices, _devices_of(args, model), where)
        self._run = _Run(watch, handler, f"rigvitals/transformers/{next(_runs)}", args)

    def _end(self, run: _Run, args: Any, state: Any, control: Any) -> None:
        self._run = None
        run.watch.close()
        with guarded("passing records to rank 0"):
            if state.is_world_process_zero:
                run.write_relayed(args, state, control, run.relay.receive_the_rest())
            else:
                run.relay.send(None)

    def _prefixes_due(self, run: _Run, event: str, state: Any, logs: Mapping[str, Any]) -> list[str]:
        """Hooks may share a step, so each has keys of its own."""
        due, with_loss = False, not (self._steps or self._epochs or self._hooks)
        if event == "on_log":  # not to an evaluation's figures, which are returned and go into the model card
            due = "loss" in logs and with_loss
        elif event == "on_train_end":  # the trainer logs its first loss at step 500, unless it is told otherwise
            due = with_loss and not run.has_record
        elif event == "on_step_end":
            due = bool(self._steps) and state.global_step % self._steps == 0
        elif event == "on_epoch_end":
            due = bool(self._epochs) and math.ceil(state.epoch) % self._epochs == 0
        return ([""] if due else []) + ([f"{event}/"] if event in self._hooks else [])

    def _log(
        self, run: _Run, prefixes: list[str], args: Any, state: Any, control: Any, given: Mapping[str, Any]
    ) -> None:
        values, line = run.watch.record()
        run.has_record = True
        self.latest = values = values | own_metrics(self._metrics, state, given.get("model"))
        LOG.info("rank %d, step %d: %s", args.process_index, state.global_step, line, extra={"vitals": values})
        values = {name: value for prefix in prefixes for name, value in _prefixed(prefix, values).items()}
        if "logs" in given:  # the trainer has put a copy of them into its history already
            for entry in (given["logs"], *state.log_history[-1:]):
                entry.update(_prefixed("vitals/", values))
        else:
            run.write(args, state, control, _prefixed("vitals/", values))
        with guarded("passing records to rank 0"):
            if not state.is_world_process_zero:
                run.relay.send((state.global_step, values))
            else:
                run.write_relayed(args, state, control, run.relay.receive())


def _prefixed(prefix: str, values: Mapping[str, float]) -> dict[str, float]:
    return {prefix + name: float(value) for name, value in values.items()}


def _calling_handler() -> Any:
    """Return the object that holds the trainer's callbacks. No hook is given it, but it is what calls them."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_code.co_name == "call_event" and isinstance(caller := frame.f_locals.get("self"), CallbackHandler):
            return caller
    return None


def _move_first(callback: Any, callbacks: list[Any]) -> None:
    """The loggers of `report_to` come before a user's callbacks, and would not see what those add to a log.

    The list is being walked through, but those that are still to be called keep their places.
    """
    if callback in callbacks:  # or another callback passes the calls on to it
        callbacks.insert(0, callbacks.pop(callbacks.index(callback)))


def _devices_of(args: Any, model: Any) -> Own:
    """A model may be spread over several cards by a `device_map`, or be copied to all by `DataParallel`."""
    held = {weight.device.index or 0 for weight in model.parameters() if weight.device.type == "cuda"}
    if args.device.type == "cuda" and args.n_gpu > 1:
        held |= set(range(args.n_gpu))
    elif args.device.type == "cuda" and not held:  # the weights are offloaded
        held = {args.device.index or 0}
    return Own(tuple(sorted(held))) if held else Own((args.local_process_index,), is_used=False)


def _event(name: str) -> Callable[..., None]:
    def event(self: VitalsCallback, args: Any, state: Any, control: Any, **given: Any) -> None:
        with guarded(f"VitalsCallback.{name}"):
            self._on(name, args, state, control, given)

    event.__name__ = name
    return event


for _name in _EVENTS:
    setattr(VitalsCallback, _name, _event(_name))
