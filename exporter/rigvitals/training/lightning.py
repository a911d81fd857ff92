"""A callback for Lightning, under either of its import names."""

import importlib
import math
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from rigvitals import units
from rigvitals.errors import suggest
from rigvitals.system.files import StrPath
from rigvitals.training import arguments
from rigvitals.training.growth import Growth
from rigvitals.training.notices import LOG, guarded
from rigvitals.training.publisher import destination
from rigvitals.training.stage import Stage
from rigvitals.training.watch import Devices, Watch, choose_devices

__all__ = ["VitalsCallback"]


def _callback_classes() -> tuple[type, ...]:
    """Each package's trainer takes only its own kind of callback, so ours is of every kind that is installed."""
    found, errors = [], []
    for package in ("lightning.pytorch", "pytorch_lightning"):
        try:
            found.append(importlib.import_module(package).Callback)
        except Exception as error:  # one that is broken must not cost us the other
            errors.append(error)
    if not found:
        raise ImportError(f"{__name__} needs lightning or pytorch-lightning: {errors[0]}") from errors[0]
    return tuple(dict.fromkeys(found))


if TYPE_CHECKING:
    _Callback = object
else:
    _Callback = type("_Callback", _callback_classes(), {})

_HOOKS = ("setup", *(name for name in dir(_Callback) if name.startswith("on_")), "teardown")
_DATA_COMES_NEXT = ("on_train_epoch_start", "on_train_batch_end", "on_validation_end")
_MEMORY = ("process/rss_bytes", "process/memory_bytes", "host/memory_percent", "host/swap_percent")


class VitalsCallback(_Callback):
    """Logs the CPU's, the memory's and the GPU's vital signs to the trainer's loggers, under `vitals/`.

    It logs `every_n_steps` training batches, `every_n_epochs`, at the named `hooks`, or any mix of them; by default
    as often as the trainer logs. `devices` are CUDA device numbers or "all"; by default each rank's own.
    `metrics` are the user's own: each a function of the trainer and the module that returns a number.
    `trace_memory` writes a line to stderr at every hook, and names the phase in which memory grows.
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
        trace_memory: bool = False,
        textfile_dir: StrPath | None = None,
        run: str | None = None,
    ) -> None:
        self._steps = 0 if every_n_steps is None else arguments.whole_number("every_n_steps", every_n_steps, 1)
        self._epochs = 0 if every_n_epochs is None else arguments.whole_number("every_n_epochs", every_n_epochs, 1)
        self._hooks = _known_hooks(hooks)
        self._devices = choose_devices(devices)
        if not isinstance(metrics := metrics or {}, Mapping) or not all(map(callable, metrics.values())):
            raise TypeError("metrics must map each name to a function of the trainer and the module")
        self._metrics = dict(metrics)
        self._trace_memory = trace_memory
        self._destination = destination(textfile_dir, run)
        self._stages = 0
        self._stage: Stage | None = None
        self._growth = Growth()
        self.latest: dict[str, float] = {}  # this rank's newest record

    @property
    def growing_phase(self) -> str | None:
        """With `trace_memory`: `training`, `validation`, `test`, `prediction` or `set-up`, if memory grows in one."""
        return self._growth.growing_phase()

    @property
    def memory_growth(self) -> dict[str, int]:
        """With `trace_memory`: the bytes that each phase has added, the most first."""
        return self._growth.by_phase()

    @property
    def state_key(self) -> str:
        """Nothing is saved, but a trainer takes two of a kind only if their keys differ."""
        return f"VitalsCallback{id(self)}"

    def __getstate__(self) -> dict[str, Any]:
        """A trainer adds `log` and `log_dict` at each start, and they would bring the whole module along."""
        return {name: value for name, value in vars(self).items() if name not in ("log", "log_dict")} | {"_stage": None}

    def _on(self, hook: str, trainer: Any, module: Any) -> None:
        if hook == "setup":
            self._end_stage(trainer, wait=False)
            self._begin_stage(trainer)
        if (stage := self._stage) is None:
            return
        try:
            if hook == "on_train_batch_start":
                stage.watch.start_step()
            elif hook == "on_train_batch_end":
                stage.watch.finish_step()
            if self._trace_memory:
                self._log_memory(stage, hook, trainer)
            if prefixes := self._prefixes_due(stage, hook, trainer):
                self._log_record(stage, prefixes, trainer, module)
        finally:
            if hook in _DATA_COMES_NEXT:
                stage.watch.await_data()
            elif hook in ("teardown", "on_exception"):  # after an exception Lightning calls no teardown
                self._end_stage(trainer, wait=hook == "teardown")

    def _begin_stage(self, trainer: Any) -> None:
        self._stages += 1
        self._growth = Growth()
        device, where = trainer.strategy.root_device, self._destination
        own = (device.index or 0) if device.type == "cuda" else trainer.local_rank
        trains = trainer.state.fn == "fit"
        watch = Watch(self._devices, own, where._replace(rank=trainer.global_rank) if where and trains else None)
        self._stage = Stage(watch, f"rigvitals/{trainer.callbacks.index(self)}/{self._stages}", trainer)

    def _end_stage(self, trainer: Any, wait: bool) -> None:
        stage, self._stage = self._stage, None
        if stage:
            stage.watch.close()
            if self._trace_memory:
                _say(trainer, self._growth.verdict())
            if wait:
                stage.finish(trainer)

    def _prefixes_due(self, stage: Stage, hook: str, trainer: Any) -> list[str]:
        """Hooks may share a step, so each has keys of its own."""
        due = False
        if hook == "on_train_batch_end":
            every = self._steps or (0 if self._epochs or self._hooks else trainer.log_every_n_steps)
            due = bool(every) and stage.watch.steps % every == 0
        elif hook == "on_train_epoch_end":
            due = bool(self._epochs) and (trainer.current_epoch + 1) % self._epochs == 0
        return ([""] if due else []) + ([f"{hook}/"] if hook in self._hooks else [])

    def _log_record(self, stage: Stage, prefixes: list[str], trainer: Any, module: Any) -> None:
        values, line = stage.watch.record()
        for name, function in self._metrics.items():
            with guarded(f"the metric {name!r}"):
                if (value := function(trainer, module)) is not None:
                    if not math.isfinite(value := float(value)):
                        raise ValueError(f"it is {value}")
                    values[str(name)] = value
        self.latest = values
        LOG.info("rank %d, step %d: %s", trainer.global_rank, trainer.global_step, line, extra={"vitals": values})
        stage.log(trainer, {prefix + name: value for prefix in prefixes for name, value in values.items()})

    def _log_memory(self, stage: Stage, hook: str, trainer: Any) -> None:
        taken = stage.memory_probe.snapshot(())
        phase, change = self._growth.see(hook, stage.memory_probe.anonymous_bytes())
        process, host = taken.process, units.amount(taken.host.memory_percent, "%")
        _say(
            trainer,
            f"{hook}: {change / 2**20:+.1f} MiB in {phase}; RSS {units.size(process.rss_bytes)},"
            f" without sharing {units.size(process.memory_bytes)}, host memory {host}",
        )
        if news := self._growth.news():
            _say(trainer, news)
        values = taken.as_dict()
        stage.log(trainer, {f"{hook}/{name}": values[name] for name in _MEMORY if name in values}, flush=True)


def _known_hooks(hooks: Iterable[str]) -> frozenset[str]:
    if not isinstance(hooks, Iterable):
        raise TypeError(f"hooks must be a list of names, not {hooks!r}")
    names = [hooks] if isinstance(hooks, str) else list(hooks)
    for name in names:
        if name not in _HOOKS:
            raise ValueError(f"Lightning has no hook {name!r}: {suggest(str(name), _HOOKS)}")
    return frozenset(names)


def _say(trainer: Any, words: str) -> None:
    """Past all buffers and logging settings: the process may be killed at any moment."""
    where = f"rank {trainer.global_rank}, epoch {trainer.current_epoch}, step {trainer.global_step}"
    with guarded("writing to stderr"):
        sys.stderr.write(f"rigvitals: {where}: {words}\n")
        sys.stderr.flush()


def _hook(name: str) -> Callable[..., None]:
    def hook(self: VitalsCallback, trainer: Any, pl_module: Any, *_: object, **__: object) -> None:
        with guarded(f"VitalsCallback.{name}"):
            self._on(name, trainer, pl_module)

    hook.__name__ = name
    return hook


for _name in _HOOKS:
    setattr(VitalsCallback, _name, _hook(_name))
