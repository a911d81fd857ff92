"""Log lines on standard error, as text or JSON: one line a record, whatever names it holds."""

import json
import logging
import time

from rigvitals.errors import printable


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        stamp = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(record.created)) + f".{int(record.msecs):03}Z"
        message = record.getMessage() + (f"\n{self.formatException(record.exc_info)}" if record.exc_info else "")
        collector = getattr(record, "collector", None)
        if self._as_json:
            line = {"time": stamp, "level": record.levelname.lower(), "message": message}
            return json.dumps(line | ({"collector": collector} if collector else {}))
        return f"{stamp} {record.levelname:<7} {printable(f'{collector}: {message}' if collector else message)}"


def configure_logs(format: str, level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(as_json=format == "json"))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("rigvitals").setLevel(level.upper())
    # uvicorn warns of every malformed request, which would let any client fill the log.
    logging.getLogger("uvicorn").setLevel(logging.DEBUG if level == "debug" else logging.ERROR)
