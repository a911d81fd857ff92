"""Follows a daemon on threads of its own, so that a dead one delays no other, and a slow history no reading."""

import json
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from http.client import HTTPException
from typing import NamedTuple
from urllib.error import HTTPError

from rigvitals.ui.fleet import TIMEOUT_S, fleet, json_route
from rigvitals.ui.overview import Json
from rigvitals.ui.top.histories import Histories
from rigvitals.ui.top.replies import MALFORMED, View, parse

_FIRST_HISTORIES_WITHIN_S = 1.0
_MAX_REFUSAL_BYTES = 4096
_EARLY_REFUSAL = "there is no fresh analysis"  # how the 503 began before it had a reason
_EARLY_EXPLANATION = {
    "reason": "unknown",
    "summary": "The daemon has no fresh analysis",
    "error": "It is starting, or its analysis collector is turned off. To turn that on, start rigvitals without "
    "--disable analysis.",
}


class NoAnalysis(Exception):
    """The daemon answers, but only to say why it has nothing to show."""

    def __init__(self, reply: Json) -> None:
        self.reason, self.summary, self.error = (str(reply.get(key, "")) for key in ("reason", "summary", "error"))


class Source(NamedTuple):
    """The routes of a daemon, or of collectors in this process. The histories take their query as keywords."""

    name: str
    now: Callable[[], Json]
    history: Callable[..., Json]
    of_workloads: Callable[..., Json]
    where_disabled: str = ""  # a sentence to follow the advice on turning a collector on


class Answer(NamedTuple):
    reply: Json | None = None
    view: View | None = None
    error: str = ""
    reason: str = ""  # with `summary`, the daemon's own for having no view
    summary: str = ""


NOT_YET = Answer(error="no answer yet")


class Snapshot(NamedTuple):
    source: Source
    answer: Answer
    histories: Histories

    def entry(self) -> Json:
        """Return the node as `--json` gives it."""
        answer = self.answer
        ours = {"url": self.source.name, "reachable": answer.view is not None, "error": answer.error or None}
        return ours | (answer.reply or {}) | ours | ({"reason": answer.reason} if answer.reason else {})


def remote(address: str) -> Source:
    base, get = json_route(address, "now")

    def now() -> Json:
        try:
            return get()
        except HTTPError as error:
            with error:
                explanation = error.code == HTTPStatus.SERVICE_UNAVAILABLE and _explanation(error)
            raise NoAnalysis(explanation) if explanation else error from None

    return Source(base, now, json_route(address, "history")[1], json_route(address, "history/workloads")[1])


def _explanation(refusal: HTTPError) -> Json | None:
    """Return the body of a daemon's own 503, or None for a proxy's."""
    with suppress(OSError, HTTPException, *MALFORMED):
        body: Json = json.loads(refusal.read(_MAX_REFUSAL_BYTES))
        if body["error"].startswith(_EARLY_REFUSAL):
            return _EARLY_EXPLANATION
        if body["reason"] in ("off", "starting", "down") and body["summary"]:
            return body
    return None


def _cause(error: Exception) -> str:
    cause = getattr(error, "reason", error)
    return str(getattr(cause, "strerror", None) or cause) or type(error).__name__


class Node:
    def __init__(self, source: Source, interval_s: float, with_histories: bool) -> None:
        self.source = source
        self.answered = threading.Event()  # for the first time, with histories if they are wanted
        self._interval_s = interval_s
        self._latest = (time.monotonic(), NOT_YET)
        self._first_answer_s: float | None = None
        self._histories = (time.monotonic(), Histories())
        self._opened_id: str | None = None
        self._closed, self._is_behind = threading.Event(), threading.Event()
        threading.Thread(target=self._follow_view, args=(with_histories,), daemon=True).start()
        if with_histories:
            threading.Thread(target=self._follow_histories, daemon=True).start()

    def snapshot(self) -> Snapshot:
        """Return what is known, without what has grown too old to pass for the present."""
        oldest_s = time.monotonic() - self._interval_s - 2 * TIMEOUT_S
        (answered_s, answer), (extended_s, histories) = self._latest, self._histories
        return Snapshot(
            self.source,
            answer if answered_s > oldest_s else Answer(error="no answer"),
            histories if extended_s > oldest_s else Histories(failure="no answer"),
        )

    def whole_snapshot(self) -> Snapshot:
        """Return the same, but hold the first view back for a moment, so that it comes with its histories."""
        first_s = self._first_answer_s
        is_early = not self.answered.is_set() and first_s and time.monotonic() < first_s + _FIRST_HISTORIES_WITHIN_S
        return Snapshot(self.source, NOT_YET, Histories()) if is_early else self.snapshot()

    def open_workload(self, id: str | None) -> None:
        """Keep the whole history of this workload, and of no other."""
        if id != self._opened_id:
            self._opened_id = id
            self._is_behind.set()

    def close(self) -> None:
        self._closed.set()
        self._is_behind.set()

    def _follow_view(self, with_histories: bool) -> None:
        while not self._closed.is_set():
            answer = self._ask()
            self._first_answer_s = self._first_answer_s or time.monotonic()
            self._latest = (time.monotonic(), answer)
            (self._is_behind if answer.view and with_histories else self.answered).set()
            self._closed.wait(self._interval_s)

    def _ask(self) -> Answer:
        try:
            reply = self.source.now()
            fleet([reply | {"reachable": True}])
            return Answer(reply, parse(View, reply))
        except NoAnalysis as none:
            return Answer(error=none.error, reason=none.reason, summary=none.summary)
        except (OSError, HTTPException) as error:
            return Answer(error=_cause(error))
        except MALFORMED:
            return Answer(error="this is not a rigvitals daemon")

    def _follow_histories(self) -> None:
        while self._is_behind.wait() and not self._closed.is_set():
            self._is_behind.clear()
            if view := self._latest[1].view:
                histories = self._extended(view)
                self._histories = (time.monotonic(), histories)
                self.answered.set()

    def _extended(self, view: View) -> Histories:
        try:
            source = self.source
            return self._histories[1].brought_up_to(view, self._opened_id, source.history, source.of_workloads)
        except (OSError, HTTPException) as error:
            return Histories(failure=_cause(error))
        except MALFORMED:
            return Histories(failure="the reply is malformed")
