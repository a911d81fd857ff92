"""Stacks from outside, by py-spy, for the processes in which no agent answers. It never pauses them."""

import json
import os
import shutil
import subprocess
import sys
import threading
from collections import deque
from contextlib import suppress

from rigvitals.metrics.encoding import as_utf8
from rigvitals.recording.where.agent import lifecycle
from rigvitals.recording.where.agent.mailbox import MAX_NAME
from rigvitals.recording.where.agent.stacks import locate
from rigvitals.recording.where.channel import Place, Sighting
from rigvitals.system.files import read_line
from rigvitals.system.footprint import PROC

NOT_INSTALLED = "py-spy is not installed (pip install py-spy)"
NO_RIGHTS = "py-spy may not read it; that takes root, CAP_SYS_PTRACE, or its own user and kernel.yama.ptrace_scope=0"
_TIMEOUT_S, _MAX_BYTES, _MAX_THREADS = 5, 4 << 20, 64
_AGENT_FILE = "/".join(lifecycle.__file__.split("/")[-3:])


def find_spy() -> str | None:
    beside_us = os.path.dirname(sys.executable)
    return shutil.which("py-spy", path=os.pathsep.join([beside_us, os.environ.get("PATH", os.defpath)]))


def is_python(pid: int, name: str) -> bool:
    """Tell by the program's name, or by its libraries. A process that we may not look into is given a try."""
    try:
        if "python" in name or "python" in os.path.basename(os.readlink(f"{PROC}/{pid}/exe")):
            return True
    except OSError as error:
        return isinstance(error, PermissionError)
    return "/libpython" in (read_line(f"{PROC}/{pid}/maps") or "")


def parse_dump(text: str | bytes, pid: int, seconds: float) -> list[Sighting] | None:
    """Return None if this is not what `py-spy dump --json` writes."""
    sightings = []
    try:
        threads = json.loads(text)
        for thread in threads[-_MAX_THREADS:]:
            frames = [(str(frame["filename"]), str(frame["name"])) for frame in thread["frames"]]
            # Before Python 3.11 it knows a thread's id only if it pauses the process. The oldest thread comes last.
            native = thread.get("os_thread_id")
            number = native or (pid if thread is threads[-1] else 0)
            running = thread["active"] if native else thread["owns_gil"] or None
            if not frames or frames[-1][0].endswith(_AGENT_FILE) or not (number or running):
                continue
            index, owner, role = locate(frames)
            file, function = (as_utf8(name[-MAX_NAME:]) for name in frames[index])
            place = Place(file, max(0, int(thread["frames"][index]["line"])), function.rpartition(".")[2])
            running_s = None if running is None else seconds * bool(running)
            sightings.append(Sighting(seconds, running_s, int(number), owner, role, place))
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError):
        return None
    return sightings


class Spy:
    def __init__(self, program: str) -> None:
        self._program = program
        self._thread = 0
        self._process: subprocess.Popen[bytes] | None = None
        self._recent: deque[int] = deque(maxlen=4)  # the sampler may have seen one just before it ended

    def pids(self) -> list[int]:
        """The kernel's list has a child before `Popen` has returned it."""
        children = read_line(f"{PROC}/self/task/{self._thread}/children") or ""
        return [*self._recent.copy(), *map(int, children.split())]

    def dump(self, pid: int, seconds: float) -> list[Sighting] | str:
        """Return where each thread is, as if it had been there for `seconds`, or else why that cannot be seen."""
        self._thread = threading.get_native_id()
        command = [self._program, "dump", "--json", "--nonblocking", "--pid", str(pid)]
        pipe = subprocess.PIPE
        try:
            with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe) as self._process:
                self._recent.append(self._process.pid)
                try:
                    printed, said = self._process.communicate(timeout=_TIMEOUT_S)
                finally:
                    self._process.kill()
        except subprocess.TimeoutExpired:
            return "py-spy does not answer"
        except OSError as error:
            return f"py-spy cannot be run ({error.strerror})"
        if (sightings := parse_dump(printed[:_MAX_BYTES], pid, seconds)) is not None:
            return sightings
        words = said[:2000].decode("utf-8", "replace").strip()
        if "permission denied" in words.lower() or "not permitted" in words.lower():
            return NO_RIGHTS
        return f"py-spy says: {words.splitlines()[0][:200]}" if words else "py-spy gives no stacks"

    def close(self) -> None:
        if process := self._process:
            with suppress(OSError):
                process.kill()
