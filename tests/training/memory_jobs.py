"""Lightning jobs whose use of memory is known: 4 epochs of 25 training and 10 validation batches.

`python -m tests.training.memory_jobs [JOB ...]` prints a line of JSON for each. Lightning is imported once, and each
job runs in a fork, so that none finds the heap as another has left it.
"""

import contextlib
import ctypes
import gc
import io
import json
import logging
import os
import sys
import traceback
import warnings
from types import SimpleNamespace

import lightning.pytorch as pl
import torch
from torch.utils.data import DataLoader, Dataset

from rigvitals.training import heap
from rigvitals.training.lightning import VitalsCallback
from tests.training import models

OLD_GLIBC = SimpleNamespace(malloc_trim=ctypes.CDLL("libc.so.6").malloc_trim)  # it has no mallinfo2

kept, collected, cache = [], [], {}


def small(mib):
    """Tensors of 32 KiB come from malloc's heap, which keeps their pages when they are freed."""
    return [torch.ones(2**13) for _ in range(32 * mib)]


def leak(mib):
    return lambda _: kept.append(small(mib))


def collect(mib):
    return lambda _: collected.append(small(mib))


def clear(_):
    collected.clear()


def remember(mib, key=lambda item: item):
    return lambda item: key(item) in cache or cache.update({key(item): small(mib)})


def both(*actions):
    return lambda argument: [action(argument) for action in actions]


def leave_holes(_):
    """What is kept of each block is tiny, but leaves a hole that is just too small for the next."""
    kept.append(blocks := [bytearray(b"x") * 2**16 for _ in range(16)])
    for block in blocks:
        del block[1000:]


LEAKS = {
    "training leaks, validation collects": dict(
        training=leak(1), validation=collect(12), on_validation_epoch_end=clear
    ),
    "validation leaks, training collects": dict(validation=leak(4), training=collect(4), on_train_epoch_end=clear),
    "the module's on_validation_end leaks": dict(on_validation_end=leak(20)),
    "a later callback's on_validation_end leaks": dict(later={"on_validation_end": leak(20)}),
    "persistent workers leak": dict(training_rows=leak(1), loader=dict(num_workers=2, persistent_workers=True)),
    "training leaks, and clears what validation collects": dict(
        training=leak(1), validation=collect(12), on_train_epoch_end=clear
    ),
    "one of two that collect leaks": dict(
        training=both(leak(1), collect(2)), validation=collect(6), on_train_epoch_end=clear
    ),
    "training leaks, validation collects, on an old glibc": dict(
        training=leak(1), validation=collect(6), on_validation_epoch_end=clear, libc=OLD_GLIBC
    ),
    "training leaks, with another malloc": dict(training=leak(1), libc=None),
    "training leaks Python objects": dict(training=lambda _: kept.append([bytes(n % 2 + 400) for n in range(2400)])),
    "training leaks for its one epoch": dict(training=leak(2), trainer=dict(max_epochs=1)),
    "validation's dataset leaks": dict(validation_rows=leak(2)),
    "training's dataset leaks between validations": dict(
        training_rows=leak(1), trainer=dict(val_check_interval=1, limit_val_batches=1)
    ),
    "an earlier callback's on_train_epoch_end leaks": dict(earlier={"on_train_epoch_end": leak(20)}),
    "training fragments the heap": dict(training=leave_holes),
}
HEALTHY = {
    "training clears what validation collects": dict(validation=collect(12), on_train_epoch_end=clear),
    "the next epoch clears what training collects": dict(training=collect(2), on_train_epoch_start=clear),
    "every second epoch's validation clears what training collects": dict(
        training=collect(2), on_validation_start=clear, trainer=dict(check_val_every_n_epoch=2, max_epochs=5)
    ),
    "a warm-up in the one epoch": dict(
        training=remember(10, lambda module: min(module.global_step, 7)), trainer=dict(max_epochs=1)
    ),
    "caches fill in the first epoch": dict(training_rows=remember(3), validation_rows=remember(5, str)),
    "persistent workers fill caches": dict(
        training_rows=remember(3), loader=dict(num_workers=2, persistent_workers=True)
    ),
    "workers grow and are replaced": dict(training_rows=leak(2), loader=dict(num_workers=1)),
    "the last epoch unfreezes layers": dict(training=lambda module: module.current_epoch == 3 and remember(80)(0)),
}
JOBS = LEAKS | HEALTHY


class Rows(Dataset):
    def __init__(self, count, action):
        self.count, self.action = count, action

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        self.action(index)
        return torch.ones(4)


def nothing(_):
    pass


def callback(hooks):
    methods = {name: lambda _, trainer, module, action=action: action(module) for name, action in hooks.items()}
    return type("Other", (pl.Callback,), methods)()


def fit(training=nothing, validation=nothing, training_rows=nothing, validation_rows=nothing, **job):
    model, vitals = models.model(pl, training, validation), VitalsCallback(trace_memory=True)
    if "libc" in job:
        heap._glibc = lambda: job["libc"]
    for name, action in job.items():
        if name.startswith("on_"):
            setattr(type(model), name, action)
    callbacks = callback(job.get("earlier", {})), vitals, callback(job.get("later", {}))
    options = dict(max_epochs=4, num_sanity_val_steps=2, logger=False) | job.get("trainer", {})
    data = DataLoader(Rows(25, training_rows), **job.get("loader", {})), DataLoader(Rows(10, validation_rows))
    with contextlib.redirect_stderr(io.StringIO()) as stderr:
        models.trainer(pl, *callbacks, **options).fit(model, *data)
    lines = [line for line in stderr.getvalue().splitlines() if line.startswith("rigvitals")]
    return {"phase": vitals.growing_phase, "growth": vitals.memory_growth, "lines": lines}


def main(names):
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)
    torch.set_num_threads(1)
    torch.optim.SGD([torch.ones(1)])  # its first use imports much of torch
    gc.freeze()
    for name in names:
        if pid := os.fork():
            os.waitpid(pid, 0)
            continue
        try:
            print(json.dumps({"job": name} | fit(**JOBS[name])), flush=True)
        except BaseException:
            traceback.print_exc()
        os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1:] or JOBS)
