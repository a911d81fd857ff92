"""The pids on the GPUs. Those of a GPU that has gone silent are who was on it, and stay for as long as they live."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from rigvitals.gpu.reading import GpuReading
from rigvitals.metrics.catalog.gpu import GpuId


class Listed:
    def __init__(self) -> None:
        self._last: dict[str, GpuReading] = {}  # by UUID, the last reading that had the processes
        self._silent: dict[str, GpuReading] = {}

    def update(self, gpus: Sequence[GpuReading]) -> tuple[dict[int, float], dict[int, float]]:
        """Return since when each pid has been listed: those that are listed now, and those that silent GPUs had."""
        answering = {gpu.uuid: gpu for gpu in gpus if gpu.processes is not None}
        self._silent = {uuid: gpu for uuid, gpu in self._last.items() if uuid not in answering and gpu.processes}
        self._last = self._silent | answering
        return _since(answering), _since(self._silent)

    def on_silent_gpus(self, alive: Collection[int]) -> Iterator[tuple[int, GpuId]]:
        """Forget the processes that are not alive, and yield the others, each with its GPU."""
        for uuid, gpu in self._silent.items():
            processes = tuple(process for process in gpu.processes or () if process.pid in alive)
            self._last[uuid] = gpu._replace(processes=processes)
            yield from ((process.pid, gpu.id) for process in processes)


def _since(gpus: Mapping[str, GpuReading]) -> dict[int, float]:
    listed: dict[int, float] = {}
    for gpu in gpus.values():
        for process in gpu.processes or ():
            listed[process.pid] = min(process.listed_s, listed.get(process.pid, process.listed_s))
    return listed
