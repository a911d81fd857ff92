"""Carries each rank's records to rank 0, the only one whose loggers write.

They go through the process group's key-value store. A collective call would hang the run if one rank missed it.
"""

import json
import sys
import time
from collections.abc import Iterator
from typing import Any

MAX_RANKS = 64  # rank 0 asks after each one in turn
_LAST_RECORDS_WITHIN_S = 2.0


class Relay:
    def __init__(self, name: str, rank: int, ranks: int) -> None:
        """`name` is the same in every rank, and new for each run."""
        self._name = name
        self._rank = rank
        self._sent = 0
        self._next = dict.fromkeys(range(1, min(ranks, MAX_RANKS)) if rank == 0 else (), 0)
        self._store: Any = None
        groups: Any = sys.modules.get("torch.distributed.distributed_c10d")
        if ranks > 1 and rank < MAX_RANKS and groups and groups.is_initialized():
            self._store = groups._get_default_store()

    def send(self, record: object) -> None:
        """None says that no more will come."""
        if self._store is not None:
            self._store.set(f"{self._name}/{self._rank}/{self._sent}", json.dumps(record))
            self._sent += 1

    def receive(self) -> Iterator[tuple[int, Any]]:
        """The records that are there already, each with its rank."""
        for rank in list(self._next) if self._store is not None else ():
            while rank in self._next and self._store.check([key := f"{self._name}/{rank}/{self._next[rank]}"]):
                record = json.loads(self._store.get(key))
                self._store.delete_key(key)
                self._next[rank] += 1
                if record is None:
                    del self._next[rank]
                else:
                    yield rank, record

    def receive_the_rest(self) -> Iterator[tuple[int, Any]]:
        deadline = time.monotonic() + _LAST_RECORDS_WITHIN_S
        yield from self.receive()
        while self._store is not None and self._next and time.monotonic() < deadline:
            time.sleep(0.02)
            yield from self.receive()
