"""Adds up the processes in a log of `nvidia-smi pmon` to the GPUs that they ran on."""

from collections.abc import Iterator
from typing import NamedTuple

from rigvitals.inputs.tables import LineError
from rigvitals.recording.log_values import Warn

MAX_PROCESSES = 10_000  # in one sample of one GPU
MAX_HELD_SAMPLES = 50_000


class Sample(NamedTuple):
    line: int
    time_s: float | None  # None in a log without times
    gpu: int
    values: dict[str, float]
    pid: str | None  # None where the GPU has no process, or the log is not of processes
    columns: frozenset[str]  # of those that can be added up, the ones that the log has


def summed_by_gpu(samples: Iterator[Sample], warn: Warn) -> Iterator[Sample]:
    """Yield one sample for each GPU in each round.

    pmon writes `-` both for a process that did nothing and for one that it cannot measure. So samples are held back
    until some process has shown its utilisation, which proves that the dashes mean zero.
    """
    held: list[Sample] = []
    measured = False
    for sample in map(_total, _rounds(samples)):
        held.append(sample)
        measured = measured or "utilization_ratio" in sample.values
        if measured or "utilization_ratio" not in sample.columns or len(held) >= MAX_HELD_SAMPLES:
            yield from _released(held, measured, warn)
            held = []
    yield from _released(held, measured, warn)


def _rounds(samples: Iterator[Sample]) -> Iterator[list[Sample]]:
    """Yield the rows of each GPU in each round. Without times, a round ends where a process comes again."""
    processes: dict[str | None, Sample] = {}
    last: Sample | None = None
    for sample in samples:
        again = sample.time_s is None and (sample.pid in processes or None in processes or sample.pid is None)
        if last and (again or (sample.gpu, sample.time_s) != (last.gpu, last.time_s)):
            yield list(processes.values())
            processes = {}
        processes[sample.pid] = last = sample
        if len(processes) > MAX_PROCESSES:
            raise LineError(sample.line, f"more than {MAX_PROCESSES:,} processes on a GPU; is the column pid right?")
    if processes:
        yield list(processes.values())


def _total(processes: list[Sample]) -> Sample:
    first, totals = processes[0], {}
    for column in sorted(first.columns):
        if values := [process.values[column] for process in processes if column in process.values]:
            totals[column] = min(1.0, sum(values)) if column.endswith("_ratio") else sum(values)
    return first._replace(values=totals)


def _released(held: list[Sample], measured: bool, warn: Warn) -> Iterator[Sample]:
    unknown = [] if measured else [s for s in held if s.pid is not None and "utilization_ratio" in s.columns]
    if unknown:
        warn(unknown[0].line, "no process shows its utilisation: they did nothing, or pmon cannot measure this GPU")
    for sample in held:
        zeros = [c for c in sorted(sample.columns) if (not unknown if c.endswith("_ratio") else sample.pid is None)]
        yield sample._replace(values=dict.fromkeys(zeros, 0.0) | sample.values)
