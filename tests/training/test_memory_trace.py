"""`trace_memory` on the real Lightning and the real malloc, in the jobs of memory_jobs.py."""

import json
import os
import sys

import pytest

from tests.support.needs import ROOT
from tests.training.support import need, run

IN_STEP, IN_VALIDATION = "between on_train_batch_start and on_train_batch_end", "on_validation_batch_start and"
AT_THE_END = "between on_validation_end and the end of validation"
LEAKS = {  # the phase, the MiB that the job leaks in all, and where
    "training leaks, validation collects": ("training", 100, IN_STEP),
    "validation leaks, training collects": ("validation", 160, IN_VALIDATION),
    "the module's on_validation_end leaks": ("validation", 80, AT_THE_END),
    "a later callback's on_validation_end leaks": ("validation", 80, AT_THE_END),
    "persistent workers leak": ("training", 100, "data loader's workers"),
    "training leaks, and clears what validation collects": ("training", 100, IN_STEP),
    "one of two that collect leaks": ("training or validation", 100, "do not tell which"),
    "training leaks, validation collects, on an old glibc": ("training", 100, IN_STEP),
    "training leaks Python objects": ("training", 100, IN_STEP),
    "training leaks for its one epoch": ("training", 50, "it takes two whole epochs"),
    "validation's dataset leaks": ("validation", 80, "between on_validation_batch_end and on_validation_batch_start"),
    "training's dataset leaks between validations": ("training", 100, "the end of validation and on_train_batch_start"),
    "an earlier callback's on_train_epoch_end leaks": ("training", 80, "the end of validation and on_train_epoch_end"),
    "training fragments the heap": ("training", 100, "in freed memory that malloc cannot reuse"),
    "training leaks, with another malloc": ("training", 100, "malloc is not glibc's"),
}
HEALTHY = [
    "training clears what validation collects",
    "the next epoch clears what training collects",
    "every second epoch's validation clears what training collects",
    "a warm-up in the one epoch",
    "caches fill in the first epoch",
    "persistent workers fill caches",
    "workers grow and are replaced",
    "the last epoch unfreezes layers",
]


@pytest.fixture(scope="module")
def results():
    need("lightning")
    environment = os.environ | {"RIGVITALS_TEXTFILE_DIR": ""}
    done = run([sys.executable, "-m", "tests.training.memory_jobs"], cwd=ROOT, env=environment)
    results = {result["job"]: result for result in map(json.loads, done.stdout.splitlines())}
    assert results.keys() == {*LEAKS, *HEALTHY}, done.stderr
    return results


@pytest.mark.parametrize("job", LEAKS)
def test_a_leak_is_put_down_to_its_phase_alone_in_a_few_lines(results, job):
    (phase, mib, where), result = LEAKS[job], results[job]
    assert result["phase"] == phase
    assert result["growth"].pop(phase) / 2**20 == pytest.approx(mib, rel=0.3)
    assert sum(result["growth"].values()) < 10 * 2**20
    assert 1 <= len(result["lines"]) <= 3
    assert all(line.count("grows in") == line.count(f"grows in {phase}: ") == 1 for line in result["lines"])
    assert all(where in line for line in result["lines"])


@pytest.mark.parametrize("job", HEALTHY)
def test_a_healthy_job_is_never_said_to_grow(results, job):
    (line,) = results[job]["lines"]
    assert (results[job]["phase"], "no phase keeps adding to memory" in line) == (None, True)
