"""Log lines on standard error, as text, JSON or logfmt: one line a record, whatever names it holds."""

import json
import logging
import os
import select
import time

from rigvitals.errors import printable

MAX_MESSAGE_CHARACTERS = 8192
_STANDARD_ERROR = 2
_PATIENCE_S = 0.2


class _Formatter(logging.Formatter):
    def __init__(self, style: str) -> None:
        super().__init__()
        self._style_name = style

    def format(self, record: logging.LogRecord) -> str:
        stamp = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(record.created)) + f".{int(record.msecs):03}Z"
        message = record.getMessage() + (f"\n{self.formatException(record.exc_info)}" if record.exc_info else "")
        if len(message) > MAX_MESSAGE_CHARACTERS:
            message = f"{message[: MAX_MESSAGE_CHARACTERS - 3]}..."
        collector = getattr(record, "collector", None)
        if self._style_name == "json":
            line = {"time": stamp, "level": record.levelname.lower(), "message": message}
            return json.dumps(line | ({"collector": collector} if collector else {}))
        if self._style_name == "logfmt":
            level = record.levelname.removesuffix("ING")  # as Go spells it
            source = f" collector={collector}" if collector else ""
            return f"time={stamp} level={level} msg={json.dumps(message)}{source}"
        return f"{stamp} {record.levelname:<7} {printable(f'{collector}: {message}' if collector else message)}"


class _Handler(logging.Handler):
    """Drops what the log will not take, and counts it. To wait on a full pipe would stop every scrape."""

    def __init__(self) -> None:
        super().__init__()
        self._lost = 0
        self._cut = False  # the last line was written only in part

    def emit(self, record: logging.LogRecord) -> None:
        try:
            if self._lost:
                words = f"the log could not be written; lines lost: {self._lost}"
                self._write(logging.LogRecord("rigvitals", logging.WARNING, "", 0, words, (), None), patience_s=0)
                self._lost = 0
            self._write(record, _PATIENCE_S)
        except OSError:
            self._lost += 1

    def _write(self, record: logging.LogRecord, patience_s: float) -> None:
        data = ("\n" * self._cut + self.format(record) + "\n").encode(errors="replace")
        while data:
            if not select.select((), (_STANDARD_ERROR,), (), patience_s)[1]:
                raise BlockingIOError
            data = data[os.write(_STANDARD_ERROR, data[: select.PIPE_BUF]) :]  # what a ready pipe takes at once
            self._cut = bool(data)


def configure_logs(format: str, level: str) -> None:
    handler = next((h for h in logging.root.handlers if isinstance(h, _Handler)), _Handler())  # keeps its count
    handler.setFormatter(_Formatter(format))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("rigvitals").setLevel(level.upper())
    # uvicorn warns of every malformed request, which would let any client fill the log.
    logging.getLogger("uvicorn").setLevel(logging.DEBUG if level == "debug" else logging.ERROR)
