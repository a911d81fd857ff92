"""`statvfs` for mounts that may never answer, such as those of a dead NFS server."""

import errno
import os
import threading
import time
from collections import deque
from collections.abc import Mapping

Answer = os.statvfs_result | OSError

_PATIENCE_S = 0.02  # when a call takes this long, another thread takes over the rest of the list


class Prober:
    """A thread cannot be cancelled, so each filesystem has at most one call outstanding, however long."""

    def __init__(self, wait_s: float) -> None:
        self._wait_s = wait_s
        lock = threading.Lock()
        self._idle, self._asked = threading.Condition(lock), threading.Condition(lock)
        self._has_spare = self._closed = False
        self._queue: deque[tuple[str, list[str]]] = deque()
        self._outstanding: set[str] = set()
        self._answers: dict[str, Answer] = {}

    def __call__(self, paths_by_device: Mapping[str, list[str]]) -> dict[str, Answer]:
        """The answers, by path, that came since the last call. A slow mount's come a round late."""
        deadline = time.monotonic() + self._wait_s
        with self._idle:
            asked = paths_by_device.keys() - self._outstanding
            self._queue = deque(item for item in paths_by_device.items() if item[0] in asked)
            while self._queue or (asked & self._outstanding and time.monotonic() < deadline):
                if self._queue and self._has_spare:
                    self._asked.notify()
                elif self._queue:
                    threading.Thread(target=self._work, name="statvfs", daemon=True).start()
                self._idle.wait(_PATIENCE_S)
            answers, self._answers = self._answers, {}
        return answers

    def close(self) -> None:
        with self._idle:
            self._closed = True
            self._asked.notify()

    def _work(self) -> None:
        """One thread stays for the next round."""
        with self._idle:
            while True:
                self._drain()
                self._idle.notify()
                if self._has_spare or self._closed:
                    return
                self._has_spare = True
                self._asked.wait()
                self._has_spare = False

    def _drain(self) -> None:
        while self._queue:
            device, paths = self._queue.popleft()
            self._outstanding.add(device)
            self._idle.release()
            try:
                answers = {path: _statvfs(path) for path in paths}
            finally:
                self._idle.acquire()
                self._outstanding.remove(device)
            self._answers.update(answers)


def _statvfs(path: str) -> Answer:
    try:
        return os.statvfs(path)
    except OSError as error:
        return error
    except ValueError:  # a NUL in the path
        return OSError(errno.EINVAL, "not a path")
