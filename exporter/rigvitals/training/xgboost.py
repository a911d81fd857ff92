"""A callback for XGBoost, on one machine or on a Dask cluster."""

import json
import logging
import weakref
from collections import deque
from typing import Any

from xgboost import collective
from xgboost.callback import TrainingCallback

from rigvitals.system.files import StrPath
from rigvitals.training import arguments, forwarding
from rigvitals.training.notices import LOG, guarded
from rigvitals.training.publisher import destination
from rigvitals.training.watch import Devices, Own, Watch, choose_devices

__all__ = ["VitalsCallback"]


class VitalsCallback(TrainingCallback):  # type: ignore[misc]
    """Measures wherever the training runs, and logs a line at INFO to `logger` `every_n_steps` boosting rounds.

    Under `xgboost.dask` each worker measures itself, and its lines reach the logger and the `records` of the callback
    that the client made. `devices` are CUDA device numbers or "all"; by default the booster's own.
    With `textfile_dir`, the rounds are also published to the daemon under the name `run`.
    """

    def __init__(
        self,
        *,
        every_n_steps: int = 1,
        devices: Devices = None,
        logger: logging.Logger | str = LOG.name,
        textfile_dir: StrPath | None = None,
        run: str | None = None,
    ) -> None:
        super().__init__()
        self._steps = arguments.whole_number("every_n_steps", every_n_steps, 1)
        self._devices = choose_devices(devices)
        if not isinstance(logger, logging.Logger | str):
            raise TypeError(f"logger must be a logging.Logger or the name of one, not {logger!r}")
        self._logger = logger if isinstance(logger, str) else logger.name
        self._destination = destination(textfile_dir, run)
        self._origin, self._records = forwarding.new_origin()
        self._watch: Watch | None = None
        forwarding.listen()

    @property
    def records(self) -> list[dict[str, float]]:
        """The newest 10,000, from all workers: a snapshot's `as_dict()`, with `rank`, `iteration` and `run/…`."""
        return list(self._records)

    def __getstate__(self) -> dict[str, Any]:
        forwarding.listen()  # it is on its way to a worker, perhaps through a client that is younger than it
        return vars(self) | {"_watch": None, "_records": deque(maxlen=self._records.maxlen)}

    def before_training(self, model: Any) -> Any:
        with guarded("VitalsCallback.before_training"):
            self.after_training(model)
            where = self._destination and self._destination._replace(rank=collective.get_rank())
            self._watch = Watch(self._devices, _device_of(model), where)
            weakref.finalize(model, self._watch.close)  # XGBoost tells no callback that training has raised
        return model

    def before_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        if self._watch:
            self._watch.start_step()
        return False

    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        """True would stop the training."""
        with guarded("VitalsCallback.after_iteration"):
            if self._watch:
                self._watch.finish_step()
                if self._watch.steps % self._steps == 0:
                    self._log(self._watch, int(epoch))
        return False

    def after_training(self, model: Any) -> Any:
        watch, self._watch = self._watch, None
        if watch:
            watch.close()
        return model

    def _log(self, watch: Watch, iteration: int) -> None:
        values, line = watch.record()
        rank = collective.get_rank()
        values |= {"rank": rank, "iteration": iteration}
        message = forwarding.Message(self._origin, self._logger, f"rank {rank}, round {iteration}: {line}", values)
        forwarding.deliver(message, self._records)


def _device_of(model: Any) -> Own:
    """The booster's configuration has the device in use, which is the CPU if the one asked for is not there."""
    booster = model.cvfolds[0].bst if hasattr(model, "cvfolds") else model  # `xgboost.cv` passes a bundle
    settings = json.loads(booster.save_config())["learner"]["generic_param"] if hasattr(booster, "save_config") else {}
    kind, _, number = settings.get("device", f"cuda:{settings.get('gpu_id', -1)}").partition(":")  # before 2.0
    return Own((int(number or 0),)) if kind in ("cuda", "gpu") and number != "-1" else Own((0,), is_used=False)
