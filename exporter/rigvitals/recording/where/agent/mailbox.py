"""The agent's end of the folder through which it talks to the recorder.

A message is the target of a symbolic link. Making or reading one takes no descriptor, which the job could see, inherit,
close or reuse, and never blocks. A name is free again only once the recorder has read it, so nothing piles up.
"""

from __future__ import annotations

from errno import ENAMETOOLONG
from os import access, getpid, listdir, readlink, rmdir, symlink, unlink

FOLDER_VARIABLE, RECORDER_VARIABLE = "RIGVITALS_WHERE", "RIGVITALS_WHERE_RECORDER"
STACKS, LAST_STACKS, SNAPSHOT, ORDER = "stacks", "last", "snapshot", "order"  # a link's name is `PID.KIND`
MAX_BYTES, MAX_NAME = 4000, 400
_SEPARATORS = dict.fromkeys((0, 9, 10), "?")


class Mailbox:
    def __init__(self, folder: str, recorder: int) -> None:
        self._folder, self._recorder = folder, recorder

    def send(self, kind: str, rows: list[tuple[object, ...]]) -> bool:
        """Send as many of the rows as fit, at least one. Return False if the last message still lies there."""
        lines = ["\t".join([str(cell)[-MAX_NAME:].translate(_SEPARATORS) for cell in row]) for row in rows]
        text = "\n".join(lines).encode("utf-8", "backslashreplace") + b"\n"
        for size in (MAX_BYTES, 1000):  # XFS takes no more than 1024
            try:
                symlink(text[: text.rfind(b"\n", 0, size) + 1] or b"\n", f"{self._folder}/{getpid()}.{kind}")
                return True
            except OSError as error:
                if error.errno != ENAMETOOLONG:
                    break
        return False

    def order(self) -> str:
        """Return the recorder's order to trace allocations, or nothing."""
        try:
            return readlink(f"{self._folder}/{getpid()}.{ORDER}")
        except OSError:
            return ""

    def is_open(self) -> bool:
        """Tell whether the recorder still listens, and clear up after one that was killed."""
        if access(f"/proc/{self._recorder}", 0):
            return access(self._folder, 0)
        try:
            for name in listdir(self._folder):
                if name.partition(".")[2] in (STACKS, LAST_STACKS, SNAPSHOT, ORDER):
                    unlink(f"{self._folder}/{name}")
            rmdir(self._folder)
        except OSError:
            pass
        return False
