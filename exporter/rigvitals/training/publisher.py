"""One run's file in the daemon's textfile folder. It counts only while we hold its lock."""

import fcntl
import hashlib
import os
import socket
import sys
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import NamedTuple

from rigvitals.metrics.encoding import Encoder, Format, as_utf8
from rigvitals.metrics.model import Sample
from rigvitals.system.files import StrPath, list_folder, read_line
from rigvitals.system.locked_files import LOCKED_SUFFIX, is_abandoned
from rigvitals.training import arguments

_PREFIX = "training-"
_RANK_VARIABLES = ("RANK", "SLURM_PROCID", "OMPI_COMM_WORLD_RANK", "LOCAL_RANK")
_NAMESPACE_FILE = "/var/run/secrets/kubernetes.io/serviceaccount/namespace"

_held: "weakref.WeakSet[FileIO]" = weakref.WeakSet()


class Destination(NamedTuple):
    folder: Path
    run: str
    rank: int | None = None  # else the launcher's variables say


def destination(textfile_dir: StrPath | None, run: str | None) -> Destination | None:
    """From a user's arguments. None if there is nowhere to publish."""
    if run is not None and not isinstance(run, str):
        raise TypeError(f"run must be a string, not {run!r}")
    folder = arguments.path(
        "textfile_dir", os.environ.get("RIGVITALS_TEXTFILE_DIR") if textfile_dir is None else textfile_dir
    )
    script = Path(sys.argv[0] if sys.argv else "").stem
    return Destination(folder, run or (script if script[:1].isalnum() else "python")) if folder else None


def _place(rank: int | None) -> tuple[str, str, str]:
    """The labels `rank`, `namespace` and `pod`."""
    environ = os.environ
    launched = next((environ[name] for name in _RANK_VARIABLES if environ.get(name)), "0")
    in_pod = "KUBERNETES_SERVICE_HOST" in environ
    return (
        launched if rank is None else str(rank),
        environ.get("POD_NAMESPACE") or (in_pod and read_line(_NAMESPACE_FILE)) or "",
        environ.get("POD_NAME") or (socket.gethostname() if in_pod else ""),
    )


class Publisher:
    """For one thread at a time. Its methods raise OSError."""

    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._encode = Encoder(Format.TEXT)
        self._labels: tuple[str, ...] = ()
        self._path: Path | None = None
        self._file: FileIO | None = None

    def write(self, samples: Callable[[tuple[str, ...]], Sequence[Sample]]) -> None:
        """`samples` is given the run's labels. If this fails, what was there before is withdrawn as stale."""
        try:
            if self._path is None:
                self._path = self._claim()
            with self._draft(self._encode(samples(self._labels))) as draft:
                draft.replace(self._path)
        except OSError:
            self.withdraw()
            raise

    def withdraw(self) -> None:
        if self._path:
            with suppress(OSError):
                self._path.unlink()
        if self._file:
            self._file.close()
        self._path = self._file = None

    def _claim(self) -> Path:
        """The file is named after its labels, so two living runs never publish the same series."""
        folder, run, rank = self._destination
        for name in list_folder(folder):
            if name.startswith(_PREFIX) and is_abandoned(str(folder / name)):
                with suppress(OSError):  # it may be another user's
                    (folder / name).unlink()
        number = 0
        while True:
            number += 1
            self._labels = (run if number == 1 else f"{run}-{number}", *_place(rank))
            digest = hashlib.sha256(as_utf8("\n".join(self._labels)).encode()).hexdigest()
            path = folder / f"{_PREFIX}{digest[:16]}{LOCKED_SUFFIX}"
            with suppress(FileExistsError), self._draft(b"") as draft:
                os.link(draft, path)
                return path

    @contextmanager
    def _draft(self, content: bytes) -> Iterator[Path]:
        """A whole, locked file under a passing name. Once the caller has put it in place, it is the one we hold."""
        path = self._destination.folder / f".{_PREFIX}{os.urandom(8).hex()}.new"
        file = FileIO(path, "x")
        spent: FileIO | None = file
        _held.add(file)
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            os.fchmod(file.fileno(), 0o644)  # the daemon is another user
            if file.write(content) != len(content):
                raise OSError(f"{path.parent} is full")
            yield path
            spent, self._file = self._file, file
        finally:
            if spent:
                spent.close()
            path.unlink(missing_ok=True)


def _let_go() -> None:
    """A data-loader worker that outlives a killed run must not keep its lock alive."""
    for file in list(_held):
        file.close()


os.register_at_fork(after_in_child=_let_go)
