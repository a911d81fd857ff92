"""The recorder's end of the folder through which agents talk to it. Whatever arrives is checked."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from rigvitals.recording.where.agent import mailbox, tracing
from rigvitals.recording.where.agent.stacks import IMPORTS, JOINS, SPARE
from rigvitals.system.files import read_line

_AGENT_FOLDER = str(Path(mailbox.__file__).parent)
_MAX_MESSAGES = 1000  # at a time
_WHOLE, _SECONDS = r"([0-9]{1,15})", r"([0-9]{1,7}(?:\.[0-9]{1,3})?)"
_NAME = rf"([^\t\n]{{1,{10 * mailbox.MAX_NAME}}})"
_LINK = re.compile(rf"([1-9][0-9]{{0,8}})\.({mailbox.STACKS}|{mailbox.LAST_STACKS}|{mailbox.SNAPSHOT})")
_SIGHTING = re.compile(
    rf"{_SECONDS}\t{_SECONDS}\t{_WHOLE}\t([012])\t(|{JOINS}|{SPARE}|{IMPORTS})\t{_NAME}\t{_WHOLE}\t{_NAME}\t{_WHOLE}"
)
_STATE = re.compile(rf"({tracing.OPEN}|{tracing.FULL}|{tracing.TAKEN})\t{_SECONDS}\t{_WHOLE}")
_ALLOCATED = re.compile(rf"{_WHOLE}\t{_WHOLE}\t{_NAME}\t{_WHOLE}")


class Place(NamedTuple):
    file: str
    line: int
    function: str | None = None


class Sighting(NamedTuple):
    """The time for which one thread was seen at one place."""

    seconds: float
    running_s: float | None  # of those; None if that could not be seen
    thread: int
    owner: int  # of the code: see `stacks.USERS`
    role: str
    place: Place
    site: int | None = None  # the innermost frame's line, from an agent; py-spy's `running_s` is the kernel's word


class Snapshot(NamedTuple):
    state: str
    at_s: float  # since the window opened
    overhead_bytes: int
    lines: dict[Place, tuple[int, int]]  # bytes and tensors


def parse_sightings(text: str) -> list[Sighting]:
    found = (match.groups() for line in text.split("\n") if (match := _SIGHTING.fullmatch(line)))
    return [
        Sighting(float(seconds), float(ran), int(thread), int(owner), role, Place(file, int(line), name), int(site))
        for seconds, ran, thread, owner, role, file, line, name, site in found
    ]


def parse_snapshot(text: str) -> Snapshot | None:
    first, *others = text.split("\n")
    if not (head := _STATE.fullmatch(first)):
        return None
    found = (match.groups() for line in others if (match := _ALLOCATED.fullmatch(line)))
    lines = {Place(file, int(line)): (int(size), int(tensors)) for size, tensors, file, line in found if int(line)}
    return Snapshot(head[1], float(head[2]), int(head[3]), lines)


class Channel:
    def __init__(self) -> None:
        """Raises OSError."""
        if os.pathsep in _AGENT_FOLDER:
            raise OSError(f"PYTHONPATH cannot hold {_AGENT_FOLDER}")
        self._namespace = os.stat("/proc/self/ns/pid").st_ino
        try:  # TMPDIR is often on a network's file system
            self._folder = tempfile.mkdtemp(prefix="rigvitals-where-", dir="/dev/shm")
        except OSError:
            self._folder = os.path.abspath(tempfile.mkdtemp(prefix="rigvitals-where-"))
        self._orders = 0

    def environment(self, has_spy: bool) -> dict[str, str]:
        """Return the variables that put an agent in each Python that inherits them."""
        admits_spy = has_spy and read_line("/proc/sys/kernel/yama/ptrace_scope") == "1"
        return {
            "PYTHONPATH": os.pathsep.join(filter(None, (_AGENT_FOLDER, os.environ.get("PYTHONPATH")))),
            mailbox.FOLDER_VARIABLE: self._folder,
            mailbox.RECORDER_VARIABLE: f"{os.getpid()} {self._namespace} {int(admits_spy)}",
        }

    def receive(self) -> Iterator[tuple[int, list[Sighting] | Snapshot]]:
        """Yield the messages that have come, each with its sender's pid."""
        try:
            links = [link for name in os.listdir(self._folder) if (link := _LINK.fullmatch(name))]
        except FileNotFoundError:  # the job has cleared it away, and its agents stop
            return
        for link in links[:_MAX_MESSAGES]:
            try:
                text = os.readlink(os.fsencode(f"{self._folder}/{link[0]}")).decode("utf-8", "replace")
                os.unlink(f"{self._folder}/{link[0]}")
            except OSError:
                continue
            message = parse_snapshot(text) if link[2] == mailbox.SNAPSHOT else parse_sightings(text)
            if message is not None:
                yield int(link[1]), message

    def order(self, pid: int, every_s: float, max_bytes: int) -> None:
        """Tell an agent to trace allocations until `cancel`."""
        self._orders += 1
        with suppress(OSError):
            os.symlink(f"{self._orders} {every_s:.3f} {max_bytes}", f"{self._folder}/{pid}.{mailbox.ORDER}")

    def cancel(self, pid: int) -> None:
        with suppress(OSError):
            os.unlink(f"{self._folder}/{pid}.{mailbox.ORDER}")

    def close(self) -> None:
        for _ in range(3):  # an agent that outlives the command may be writing
            shutil.rmtree(self._folder, ignore_errors=True)
