"""Recording from within a Python program."""

import logging
import os
import tempfile
import weakref
from contextlib import suppress
from functools import partial
from typing import Any

from rigvitals.recording.display import Display
from rigvitals.recording.reader import Recording, read_rows
from rigvitals.recording.rows import Row
from rigvitals.recording.session import HIGHEST_HZ, LOWEST_HZ, Session

_NOT_STARTED = "nothing is recorded yet; use the recorder in a with block"


class Recorder:
    """`with Recorder(hz=10) as r:` records this process, its descendants and their GPUs, in the background.

    The rows go to `path`, or to a temporary file that lasts as long as the recorder does. They are thinned as
    the run gets long, unless `thin` is false.
    """

    def __init__(
        self, path: str | os.PathLike[str] | None = None, *, hz: float = 10, overwrite: bool = False, thin: bool = True
    ) -> None:
        if not LOWEST_HZ <= hz <= HIGHEST_HZ:
            raise ValueError(f"hz must be from {LOWEST_HZ} to {HIGHEST_HZ}, not {hz}")
        self._pid = os.getpid()
        if path is None:
            descriptor, path = tempfile.mkstemp(prefix="rigvitals-", suffix=".jsonl")
            os.close(descriptor)
            weakref.finalize(self, _remove, path, self._pid)
            overwrite = True
        self.path = os.path.abspath(path)
        self._hz, self._overwrite, self._thin = hz, overwrite, thin
        self._display = Display("Recorder", self.path, partial(read_rows, self.path))
        self._session: Session | None = None
        self._recording = False

    def __enter__(self) -> "Recorder":
        if self._session:
            raise RuntimeError("a Recorder records once; make another")
        warn = logging.getLogger("rigvitals").warning
        self._session = Session("process", self._hz, self.path, self._overwrite, warn, thin=self._thin)
        self._session.start()
        self._pid, self._recording = os.getpid(), True
        return self

    def __exit__(self, _type: object = None, error: BaseException | None = None, *_: object) -> None:
        if self._session and os.getpid() == self._pid:  # a forked child leaves the parent's recording alone
            self._recording = False
            failed = error is not None and not (isinstance(error, SystemExit) and not error.code)
            if failed:  # there is no exit status to tell that the work was not done
                self._session.note_warning(f"the with block was cut short by {type(error).__name__}")
            self._session.stop()

    def __repr__(self) -> str:
        return self._display.line(self._recording) if self._session else f"<Recorder: {_NOT_STARTED}>"

    def _repr_html_(self) -> str | None:
        """Return the verdict and the plots so far, for a notebook's cell."""
        self._catch_up()
        return self._display.html(self._recording) if self._session else f"<p><b>Recorder</b>: {_NOT_STARTED}</p>"

    def mark(self, name: str) -> None:
        """Begins a phase, which lasts until the next mark."""
        if not (self._session and self._recording):
            raise RuntimeError("mark() belongs inside the with block")
        if os.getpid() == self._pid:
            self._session.mark(str(name))

    def summary(self) -> Row:
        """What `rigvitals report --json` prints."""
        return self._so_far().summary()

    def to_dataframe(self) -> Any:
        return self._so_far().to_dataframe()

    def to_csv(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        self._so_far().to_csv(path, overwrite)

    def _so_far(self) -> Recording:
        if not self._session:
            raise RuntimeError(_NOT_STARTED)
        self._catch_up()
        return Recording(self.path)

    def _catch_up(self) -> None:
        if self._session and self._recording and os.getpid() == self._pid:
            self._session.catch_up()


def _remove(path: str | os.PathLike[str], owner: int) -> None:
    if os.getpid() == owner:
        with suppress(OSError):
            os.remove(path)
