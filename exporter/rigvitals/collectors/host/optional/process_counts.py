"""How many processes and threads there are, and in which states."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from rigvitals.failures import Malformed
from rigvitals.metrics.catalog.node_optional import ProcessCounts as m
from rigvitals.metrics.model import Sample
from rigvitals.system.files import is_whole, list_folder, read_int, read_line, read_text

_THREADS = 17  # counted from the state, which follows the name


def _read_stat(folder: str) -> tuple[str, int] | None:
    """Return the state and the number of threads, or None if the task has ended."""
    if not (text := read_line(f"{folder}/stat")):
        return None
    fields = text.rpartition(")")[2].split(maxsplit=_THREADS + 1)
    if len(fields) <= _THREADS or not is_whole(fields[_THREADS]):
        raise Malformed("<pid>/stat")
    return fields[0], int(fields[_THREADS])


def _thread_states(proc: Path, pid: str, own_state: str) -> Iterator[str]:
    try:
        threads = list_folder(f"{proc}/{pid}/task")
    except (ProcessLookupError, PermissionError):
        return
    for thread in threads:
        if thread == pid:
            yield own_state
        elif stat := _read_stat(f"{proc}/{pid}/task/{thread}"):
            yield stat[0]


def collect(proc: Path) -> Iterator[Sample]:
    for file, metric in m.LIMITS.items():
        if (limit := read_int(proc / "sys/kernel" / file)) is not None:
            yield metric, (), limit
    read_text(proc / "1/stat")  # fails under hidepid, where we would count only our own
    states: Counter[str] = Counter()
    thread_states: Counter[str] = Counter()
    threads = 0
    for pid in filter(is_whole, list_folder(proc)):
        if stat := _read_stat(f"{proc}/{pid}"):
            states[stat[0]] += 1
            threads += stat[1]
            thread_states.update(_thread_states(proc, pid, stat[0]))
    yield m.PIDS, (), states.total()
    yield m.THREADS, (), threads
    yield from ((m.STATE, (state,), count) for state, count in sorted(states.items()))
    yield from ((m.THREAD_STATE, (state,), count) for state, count in sorted(thread_states.items()))
