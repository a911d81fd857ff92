"""Carries a callback's records from Dask workers to the logger of the process that made the callback."""

import logging
import os
import sys
import weakref
from collections import deque
from contextlib import suppress
from typing import Any, NamedTuple

from rigvitals.training.notices import guarded, said, warn_once

_TOPIC = "rigvitals"
_MAX_RECORDS = 10_000

_made_here: set[str] = set()  # other clients of the cluster hear the same topic
_records: "weakref.WeakValueDictionary[str, deque[dict[str, float]]]" = weakref.WeakValueDictionary()
_listening: "weakref.WeakSet[Any]" = weakref.WeakSet()


class Message(NamedTuple):
    origin: str
    logger: str
    line: str
    values: dict[str, float]


def new_origin() -> tuple[str, deque[dict[str, float]]]:
    """A name for a new callback and all its copies, and where their records will arrive."""
    origin = os.urandom(16).hex()
    _made_here.add(origin)
    records = _records[origin] = deque(maxlen=_MAX_RECORDS)
    return origin, records


def listen(client: Any = None) -> None:
    """To the given client, or to the current one if there is any."""
    if distributed := sys.modules.get("distributed"):
        with guarded("listening to the Dask workers"), suppress(ValueError):  # there is no client
            client = client or distributed.Client.current()
            if client not in _listening:
                _listening.add(client)
                client.subscribe_topic(_TOPIC, _hear)


def deliver(message: Message, own_records: deque[dict[str, float]]) -> None:
    """`own_records` are those of the copy of the callback that speaks."""
    worker = None
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):
            worker = distributed.get_worker()
    at_home = message.origin in _made_here
    if worker:  # its own warnings go to its stderr, which few ever read
        worker.log_event(_TOPIC, message._asdict() | {"warnings": [] if at_home else said()})
    if not (worker and at_home and _listening):  # else this process is about to hear it
        _log(message, own_records)


def _hear(event: tuple[float, dict[str, Any]]) -> None:
    with guarded("logging a worker's record"):
        if event[1]["origin"] in _made_here:
            message = Message(*(event[1][field] for field in Message._fields))
            for warning in event[1]["warnings"]:
                warn_once(f"on a Dask worker, {warning}")
            _log(message, _records.get(message.origin))


def _log(message: Message, records: deque[dict[str, float]] | None) -> None:
    if records is not None:
        records.append(message.values)
    logging.getLogger(message.logger).info("%s", message.line, extra={"vitals": message.values})
