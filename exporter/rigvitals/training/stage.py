"""One call of a Lightning trainer, such as `fit`, and the way of its records to the trainer's loggers."""

import weakref
from collections.abc import Iterable
from typing import Any

from rigvitals.training.memory_trace import MemoryTrace
from rigvitals.training.notices import guarded
from rigvitals.training.relay import Relay
from rigvitals.training.watch import Watch


class Stage:
    """All that lives from a set-up to its teardown."""

    def __init__(self, watch: Watch, trace: MemoryTrace | None, name: str, trainer: Any) -> None:
        self.watch = watch
        self.trace = trace
        weakref.finalize(self, watch.close)
        self._relay = Relay(name, 0, 1)
        with guarded("passing records to rank 0"):
            self._relay = Relay(name, trainer.global_rank, trainer.world_size)

    def log(self, trainer: Any, values: dict[str, float], flush: bool = False) -> None:
        if not trainer.loggers:
            return
        if trainer.is_global_zero:
            _write(trainer, "vitals/", trainer.global_step, values, flush)
        with guarded("passing records to rank 0"):
            if trainer.is_global_zero:
                self._write_relayed(trainer, self._relay.receive(), flush)
            else:
                self._relay.send((trainer.global_step, values))

    def finish(self, trainer: Any) -> None:
        with guarded("passing records to rank 0"):
            if trainer.loggers and trainer.is_global_zero:
                self._write_relayed(trainer, self._relay.receive_the_rest(), flush=False)
            elif trainer.loggers:
                self._relay.send(None)

    def _write_relayed(self, trainer: Any, records: Iterable[tuple[int, Any]], flush: bool) -> None:
        for rank, (step, values) in records:
            _write(trainer, f"vitals/rank{rank}/", step, values, flush)


def _write(trainer: Any, prefix: str, step: int, values: dict[str, float], flush: bool) -> None:
    for logger in trainer.loggers:
        with guarded(f"logging to {type(logger).__name__}"):
            logger.log_metrics({prefix + name: float(value) for name, value in values.items()}, step=step)
            if flush:
                logger.save()
