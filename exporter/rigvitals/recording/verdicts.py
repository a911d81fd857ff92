"""The bottleneck of a recording or a phase: the daemon's rules on each stretch, and the verdict that held longest."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping

from rigvitals.analysis.bottlenecks import ADVICE, classify
from rigvitals.analysis.evidence import combined, counter_evidence, usage_evidence
from rigvitals.analysis.gpu_rows import gpu_evidence
from rigvitals.recording.advice import WAITS, advise
from rigvitals.recording.clients import CLIENTS
from rigvitals.recording.rows import EVENTS, MEANS, Row
from rigvitals.recording.stragglers import Rank, RankTimes, Straggler, find_straggler
from rigvitals.system.workloads import Usage

_WORKING = 0.1  # busy share; a desktop takes less
STRETCH_S = 2.0
_SHORTEST_S = 0.25
_NO_LOAD = "no load was recorded; a log of nvidia-smi needs utilization.gpu"
_USAGE_FIELDS = {"cpu_seconds": "user_s", "cpu_periods": "periods", "cpu_throttled_periods": "throttled_periods"}
_USAGE_FIELDS |= {column: column for column in ("read_bytes", "write_bytes", "major_faults")}
_LEVELS = ("cpu_limit_cores", "memory_bytes", "memory_limit_bytes")
_FOR_ADVICE = ("cpu_limit_cores", "memory_limit_requested", "forks", "processes")
_WAITED = ("cpu_waiting", "io_waiting", "waiting")  # each has a column of seconds, out of `observed_seconds`
_COUNTERS = ("elapsed_seconds", *_USAGE_FIELDS, *EVENTS, "observed_seconds", *(f"{name}_seconds" for name in _WAITED))
_FLAGS = {"running": "runnable", "blocked": "io_waiting"}  # their means serve where the threads were not observed
BEFORE_STRAGGLERS = ("memory_capacity", "throttled")  # these say why a rank is slow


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
    """Its clock is the recording's, or a phase's own duration."""

    def __init__(self) -> None:
        self.began_s = 0.0
        self.ranks = RankTimes()
        self._seconds: dict[str, float] = defaultdict(float)
        self._evidence: dict[tuple[str, bool], _Means] = defaultdict(_Means)
        self._words: dict[str, tuple[bool, str]] = {}
        self._spent: dict[str, float] = defaultdict(float)  # in this stretch
        self._last: Row = {}
        self._flags = _Means()
        self._waits_on: Counter[str] = Counter()
        self._gpus: dict[object, _Means] = defaultdict(_Means)
        self._gpu_ranks: dict[object, int] = {}
        self._stragglers: dict[str, tuple[Rank, _Means]] = {}  # by name
        self._straggling_s: dict[str, float] = defaultdict(float)
        self._of_others: set[object] = set()  # what they do on a GPU says nothing of the job
        self._anonymous: set[object] = set()  # as in a log, which does not say whose work a GPU does
        self._worked: set[object] = set()
        self._used: set[object] = set()
        self._is_sure_of_gpus = False  # version 1 has no processes of its own also where it could not tell
        self._rank: int | None = None
        self._command_client: str | None = None
        self._client_now: str | None = None  # one that ran in this stretch
        self._client_s = 0.0
        self.client: str | None = None  # the command itself, or one that it waited for

    def see_header(self, row: Row) -> None:
        name, self._rank = row.get("command"), row.get("rank")
        self._is_sure_of_gpus = row.get("version", 0) > 1
        self.client = self._client_now = self._command_client = name if name in CLIENTS else None

    def see_sample(self, before: Row, row: Row) -> None:
        """Take in what happened between two samples."""
        self._last = row
        for name in _COUNTERS:
            if name in before and name in row and row[name] >= before[name]:
                self._spent[name] += row[name] - before[name]
        if "cpu_waiting_seconds" not in row:
            self._flags.add({name: row[column] for column, name in _FLAGS.items() if column in row})
        if row.get("waits_on") in WAITS:
            self._waits_on[row["waits_on"]] += 1
        if row.get("client") in CLIENTS:
            self._client_now = row["client"]

    def see_gpu(self, identity: object, row: Row) -> None:
        # A card may be busy with nobody listed, as when another container uses it.
        is_unlisted = self._is_sure_of_gpus and row.get("own_processes") == 0 and identity not in self._used
        is_busy = row.get("other_processes") or (is_unlisted and row.get("utilization_ratio", 0) >= _WORKING)
        self._used.update([identity] if row.get("own_processes") else [])
        if is_busy and not row.get("own_processes"):
            self._of_others.add(identity)
        else:
            self._of_others.discard(identity)
            self._gpus[identity].add(gpu_evidence(row | {name: row[m] for name, m in MEANS.items() if m in row}))
            self._anonymous.update([] if row.get("own_processes") else [identity])
            self._gpu_ranks |= {identity: row["rank_pid"]} if "rank_pid" in row else {}

    def end_stretch(self, now: float, gpus: Collection[object]) -> None:
        """`gpus` has the identities of the job's own."""
        gpus = [identity for identity in gpus if identity not in self._of_others]
        own = {identity: means.result() for identity, means in self._gpus.items() if identity in gpus}
        self._worked.update(identity for identity, gpu in own.items() if gpu.get("gpu_busy", 0) >= _WORKING)
        unused = self._anonymous - self._worked if self._worked else set()
        evidence = self._host_evidence() | combined([gpu for identity, gpu in own.items() if identity not in unused])
        ranks = self.ranks.end_stretch({pid: own[gpu] for gpu, pid in self._gpu_ranks.items() if gpu in own})
        if evidence and (length_s := min(now - self.began_s, 45 * STRETCH_S)) > 0:
            self._judge(evidence, bool(gpus), ranks, length_s)
        self.began_s, self._client_now = now, self._command_client
        self._spent, self._flags, self._gpus = defaultdict(float), _Means(), defaultdict(_Means)

    def _judge(self, evidence: dict[str, float], has_gpu: bool, ranks: list[Rank], length_s: float) -> None:
        bound, words = classify(evidence, has_gpu)
        may_be_for_a_gpu = evidence.get("gpu_busy", 0) >= 0.5 and not all(rank.gpu for rank in ranks)
        if bound not in BEFORE_STRAGGLERS and not may_be_for_a_gpu and (found := find_straggler(ranks)):
            bound = "straggler"
            self._stragglers.setdefault(found.rank.name, (found.rank, _Means()))[1].add(found.figures, length_s)
            self._straggling_s[found.rank.name] += length_s
        elif self._client_now and bound in ("idle", "waiting", "unknown"):  # the work that it waits for may be anything
            bound, self.client = "unknown", self.client or self._client_now
            self._client_s += length_s
        else:
            self._evidence[bound, has_gpu].add(evidence, length_s)
            self._words[bound] = (has_gpu, words)
        self._seconds[bound] += length_s

    def result(self) -> Row:
        total_s = sum(self._seconds.values())
        shares = {b: s / total_s for b, s in sorted(self._seconds.items(), key=lambda item: -item[1])}
        bound, straggler = next(iter(shares), "unknown"), None
        if self.client and bound == "unknown" and 2 * self._client_s >= self._seconds.get(bound, 0):
            words, advice = f"the work that {self.client} starts is not seen from here", CLIENTS[self.client]
        elif bound == "straggler":
            rank, means = self._stragglers[max(self._straggling_s, key=self._straggling_s.__getitem__)]
            straggler = Straggler(rank, means.result())
            words, advice = straggler.evidence, straggler.advice
        elif shares:
            has_gpu, words = self._words[bound]
            evidence = self._evidence[bound, has_gpu].result()
            overall = classify(evidence, has_gpu)
            words = overall.evidence if overall.bound == bound else words
            advice = advise(
                bound, evidence, max(self._waits_on, key=self._waits_on.__getitem__, default=None), self._rank
            )
        else:
            has_load = self._last or self.began_s < STRETCH_S
            words, advice = "it was too short to tell" if has_load else _NO_LOAD, ADVICE[bound]
        return {
            "bottleneck": bound,
            "evidence": words,
            "advice": advice,
            "bottleneck_shares": shares,
            "straggler_rank": straggler and straggler.rank.number,
        }

    def _host_evidence(self) -> dict[str, float]:
        spent = dict(self._spent)
        if (length_s := spent.get("elapsed_seconds", 0)) < _SHORTEST_S:
            return {}
        counts: Row = {field: spent[column] for column, field in _USAGE_FIELDS.items() if column in spent}
        levels: Row = {name: self._last[name] for name in _LEVELS if name in self._last}
        start: Row = dict.fromkeys(counts, 0)
        evidence = usage_evidence(Usage(0, **start), Usage(length_s, **counts, **levels)) | self._flags.result()
        evidence |= {f"{way}_per_s": spent[way] / length_s for way in ("read_bytes", "write_bytes") if way in spent}
        if observed_s := spent.get("observed_seconds"):
            evidence |= {
                name: min(1, spent[f"{name}_seconds"] / observed_s) for name in _WAITED if f"{name}_seconds" in spent
            }
        if evidence.keys() >= {"cores", "cpu_waiting"}:
            evidence["runnable"] = min(1, evidence["cores"] + evidence["cpu_waiting"])
        evidence |= {name: self._last[name] for name in _FOR_ADVICE if name in self._last}
        return evidence | counter_evidence(*map(spent.get, EVENTS))
