"""A callback for Lightning, under either of its import names."""

import importlib
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal

from rigvitals.system.files import StrPath
from rigvitals.training import arguments
from rigvitals.training.memory_trace import MemoryTrace
from rigvitals.training.notices import LOG, guarded
from rigvitals.training.publisher import destination
from rigvitals.training.stage import Stage
from rigvitals.training.watch import Devices, Own, Watch, choose_devices, own_metrics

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


class VitalsCallback(_Callback):
    """Logs the CPU's, the memory's and the GPU's vital signs to the trainer's loggers, under `vitals/`.

    It logs `every_n_steps` training batches, `every_n_epochs`, at the named `hooks`, or any mix of them; by default
    as often as the trainer logs. `devices` are CUDA device numbers or "all"; by default each rank's own.
    `metrics` are the user's own: each a function of the trainer and the module that returns a number.
    `trace_memory` names on stderr the phase in which memory grows; as "hooks" it also writes a line at every hook.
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
        trace_memory: bool | Literal["hooks"] = False,
        textfile_dir: StrPath | None = None,
        run: str | None = None,
    ) -> None:
        self._steps = 0 if every_n_steps is None else arguments.whole_number("every_n_steps", every_n_steps, 1)
        self._epochs = 0 if every_n_epochs is None else arguments.whole_number("every_n_epochs", every_n_epochs, 1)
        self._hooks = arguments.hook_names("Lightning", hooks, _HOOKS)
        self._devices = choose_devices(devices)
        self._metrics = arguments.functions("metrics", metrics, "the trainer and the module")
        if isinstance(trace_memory, str) and trace_memory != "hooks":
            raise ValueError(f"trace_memory must be True, False or 'hooks', not {trace_memory!r}")
        self._trace_memory = trace_memory
        self._destination = destination(textfile_dir, run)
        self._stages = 0
        self._stage: Stage | None = None
        self._growing_phase: str | None = None
        self._memory_growth: dict[str, int] = {}
        self.latest: dict[str, float] = {}  # this rank's newest record

    @property
    def growing_phase(self) -> str | None:
        """With `trace_memory`: `training`, `validation`, `test` or `prediction`, if memory keeps growing in one.

        It is `training or validation` if memory grows and the readings fit both.
        """
        return self._growing_phase

    @property
    def memory_growth(self) -> dict[str, int]:
        """With `trace_memory`: the bytes that each phase has added at a steady pace and kept, the most first."""
        return dict(self._memory_growth)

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
            if stage.trace:
                stage.log(trainer, stage.trace.see(hook, trainer), flush=True)
                self._growing_phase, self._memory_growth = stage.trace.findings()
            if prefixes := self._prefixes_due(stage, hook, trainer):
                self._log_record(stage, prefixes, trainer, module)
        finally:
            if hook in _DATA_COMES_NEXT:
                stage.watch.await_data()
            elif hook in ("teardown", "on_exception"):  # after an exception Lightning calls no teardown
                self._end_stage(trainer, wait=hook == "teardown")

    def _begin_stage(self, trainer: Any) -> None:
        self._stages += 1
        self._growing_phase, self._memory_growth = None, {}
        device, where = trainer.strategy.root_device, self._destination
        own = Own((device.index or 0,)) if device.type == "cuda" else Own((trainer.local_rank,), is_used=False)
        trains = trainer.state.fn == "fit"
        watch = Watch(self._devices, own, where._replace(rank=trainer.global_rank) if where and trains else None)
        trace = MemoryTrace(trainer, every_hook=self._trace_memory == "hooks") if self._trace_memory else None
        self._stage = Stage(watch, trace, f"rigvitals/{trainer.callbacks.index(self)}/{self._stages}", trainer)

    def _end_stage(self, trainer: Any, wait: bool) -> None:
        stage, self._stage = self._stage, None
        if stage:
            stage.watch.close()
            if stage.trace:
                stage.trace.finish(trainer)
                self._growing_phase, self._memory_growth = stage.trace.findings()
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
        values |= own_metrics(self._metrics, trainer, module)
        self.latest = values
        LOG.info("rank %d, step %d: %s", trainer.global_rank, trainer.global_step, line, extra={"vitals": values})
        stage.log(trainer, {prefix + name: value for prefix in prefixes for name, value in values.items()})


def _hook(name: str) -> Callable[..., None]:
    def hook(self: VitalsCallback, trainer: Any, pl_module: Any, *_: object, **__: object) -> None:
        with guarded(f"VitalsCallback.{name}"):
            self._on(name, trainer, pl_module)

    hook.__name__ = name
    return hook


for _name in _HOOKS:
    setattr(VitalsCallback, _name, _hook(_name))
