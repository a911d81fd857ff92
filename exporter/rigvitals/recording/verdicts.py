"""The bottleneck of a whole recording: the daemon's rules on each stretch, and the verdict that held longest."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from rigvitals.analysis.bottlenecks import ADVICE, classify
from rigvitals.analysis.evidence import combined, counter_evidence, rate, usage_evidence
from rigvitals.analysis.gpu_rows import gpu_evidence
from rigvitals.recording.clients import CLIENTS
from rigvitals.recording.rows import EVENTS, NUMBERS, Row
from rigvitals.system.workloads import Usage

_WORKING = 0.1  # busy share; a desktop takes less
STRETCH_S = 2.0
_NO_LOAD = "no load was recorded; a log of nvidia-smi needs utilization.gpu"
_USAGE_FIELDS = {"cpu_seconds": "user_s", "cpu_periods": "periods", "cpu_throttled_periods": "throttled_periods"}
_USAGE_FIELDS |= {column: column for column in NUMBERS if column in Usage._fields}
_STATES = {"running": "runnable", "blocked": "io_waiting"}  # the mean of each flag is evidence


class _Means:
    def __init__(self) -> None:
        self._sums: dict[str, list[float]] = {}

    def add(self, values: Mapping[str, float], weight: float = 1) -> None:
        for name, value in values.items():
            sums = self._sums.setdefault(name, [0, 0])
            sums[:] = sums[0] + weight * value, sums[1] + weight

    def result(self) -> dict[str, float]:
        return {name: total / weight for name, (total, weight) in self._sums.items()}


class Verdicts:
    def __init__(self) -> None:
        self.began_s = 0.0
        self._seconds: dict[str, float] = defaultdict(float)
        self._evidence: dict[tuple[str, bool], _Means] = defaultdict(_Means)
        self._words: dict[str, tuple[bool, str]] = {}
        self._first: Row | None = None
        self._last: Row | None = None
        self._states = _Means()
        self._gpus: dict[object, _Means] = defaultdict(_Means)
        self._of_others: set[object] = set()  # what they do on a GPU says nothing of the job
        self._anonymous: set[object] = set()  # as in a log, which does not say whose work a GPU does
        self._worked: set[object] = set()
        self._command_client: str | None = None
        self._client_now: str | None = None  # one that ran in this stretch
        self._client_s = 0.0
        self.client: str | None = None  # the command itself, or one that it waited for

    def see_command(self, name: str | None) -> None:
        self.client = self._client_now = self._command_client = name if name in CLIENTS else None

    def see_sample(self, row: Row) -> None:
        self._first, self._last = self._first or row, row
        self._states.add({name: row[column] for column, name in _STATES.items() if column in row})
        if row.get("client") in CLIENTS:
            self._client_now = row["client"]

    def see_gpu(self, identity: object, row: Row) -> None:
        if row.get("other_processes") and not row.get("own_processes"):
            self._of_others.add(identity)
        else:
            self._of_others.discard(identity)
            self._gpus[identity].add(gpu_evidence(row))
            self._anonymous.update([] if row.get("own_processes") else [identity])

    def end_stretch(self, now: float, gpus: Collection[object]) -> None:
        """`gpus` has the identities of the job's own."""
        gpus = [identity for identity in gpus if identity not in self._of_others]
        own = {identity: means.result() for identity, means in self._gpus.items() if identity in gpus}
        self._worked.update(identity for identity, gpu in own.items() if gpu.get("gpu_busy", 0) >= _WORKING)
        unused = self._anonymous - self._worked if self._worked else set()
        evidence = self._host_evidence() | combined([gpu for identity, gpu in own.items() if identity not in unused])
        if evidence and (length_s := min(now - self.began_s, 30 * STRETCH_S)) > 0:
            bound, words = classify(evidence, bool(gpus))
            if self._client_now and bound in ("idle", "unknown"):  # the work that it waits for may be anything
                bound, self.client = "unknown", self.client or self._client_now
                self._client_s += length_s
            else:
                self._evidence[bound, bool(gpus)].add(evidence, length_s)
                self._words[bound] = (bool(gpus), words)
            self._seconds[bound] += length_s
        self.began_s, self._first = now, self._last
        self._client_now = self._command_client
        self._states, self._gpus = _Means(), defaultdict(_Means)

    def result(self) -> Row:
        total_s = sum(self._seconds.values())
        shares = {b: s / total_s for b, s in sorted(self._seconds.items(), key=lambda item: -item[1])}
        bound, words = (
            next(iter(shares), "unknown"),
            _NO_LOAD if self.began_s >= STRETCH_S else "it was too short to tell",
        )
        advice = ADVICE[bound]
        if self.client and bound == "unknown" and 2 * self._client_s >= self._seconds.get(bound, 0):
            words, advice = f"the work that {self.client} starts is not seen from here", CLIENTS[self.client]
        elif shares:
            has_gpu, words = self._words[bound]
            overall = classify(self._evidence[bound, has_gpu].result(), has_gpu)
            words = overall.evidence if overall.bound == bound else words
        return {"bottleneck": bound, "evidence": words, "advice": advice, "bottleneck_shares": shares}

    def _host_evidence(self) -> dict[str, float]:
        first, last = self._first or {}, self._last or {}
        if (length_s := last.get("elapsed_seconds", 0) - first.get("elapsed_seconds", 0)) < 0.25:
            return {}

        counts = (rate(first.get(event), last.get(event), length_s) for event in EVENTS)
        return usage_evidence(_usage(first), _usage(last)) | self._states.result() | counter_evidence(*counts)


def _usage(row: Row) -> Usage:
    fields = {field: row.get(column) for column, field in _USAGE_FIELDS.items()}
    return Usage(row["elapsed_seconds"], budgets=(), **fields)
