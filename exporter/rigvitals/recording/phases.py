"""The phases of a recording, which its marks begin. A name that comes again goes on with its phase."""

from collections import defaultdict, deque
from collections.abc import Collection

from rigvitals.recording.rows import Row
from rigvitals.recording.verdicts import STRETCH_S, Verdicts

_MAX_PHASES, _MAX_MARKS = 100, 16384
_MOSTLY = 0.8  # of the time between two readings, for them to say what a phase was doing


class Phase:
    def __init__(self, name: str) -> None:
        self.name = name
        self.duration_s = 0.0
        self.peak_bytes: float | None = None
        self.cpu_s: float | None = None
        self.joules: dict[object, float] = defaultdict(float)  # by GPU
        self.verdicts = Verdicts()

    def result(self, gpus: Collection[object], billed: Collection[object]) -> Row:
        self.verdicts.end_stretch(self.duration_s, gpus)
        verdict, joules = self.verdicts.result(), [self.joules[gpu] for gpu in billed if gpu in self.joules]
        return {
            "name": self.name,
            "duration_seconds": self.duration_s,
            "peak_memory_bytes": self.peak_bytes,
            "cpu_seconds": self.cpu_s,
            "energy_joules": sum(joules) if joules else None,
        } | {name: verdict[name] for name in ("bottleneck", "evidence", "advice")}


class Phases:
    """What is used between two readings is split among the phases by their time."""

    def __init__(self) -> None:
        self.current: Phase | None = None
        self.by_name: dict[str, Phase] = {}
        self._marks: deque[tuple[float, Phase]] = deque(maxlen=_MAX_MARKS)
        self._gpu_read_s: dict[object, float] = {}

    def see_mark(self, row: Row) -> None:
        name = row.get("name", "")
        if name not in self.by_name and len(self.by_name) >= _MAX_PHASES:
            name = "(others)"
        self.current = self.by_name[name] = self.by_name.get(name) or Phase(name)
        self._marks.append((row["elapsed_seconds"], self.current))

    def see_sample(self, before: Row, row: Row, used_bytes: float | None, gpus: Collection[object]) -> None:
        if self.current and used_bytes is not None:
            self.current.peak_bytes = max(self.current.peak_bytes or 0, used_bytes)
        for phase, share in self._shares(before.get("elapsed_seconds", 0), row["elapsed_seconds"]).items():
            if "cpu_seconds" in before and "cpu_seconds" in row:
                phase.cpu_s = (phase.cpu_s or 0) + share * max(0, row["cpu_seconds"] - before["cpu_seconds"])
            if share >= _MOSTLY:
                phase.verdicts.see_sample(before, row)
            if "thinned" not in row and phase.duration_s >= phase.verdicts.began_s + STRETCH_S:
                phase.verdicts.end_stretch(phase.duration_s, gpus)

    def see_gpu(self, identity: object, row: Row, spent: tuple[float, float, float] | None) -> None:
        now: float = row["elapsed_seconds"]
        before_s, self._gpu_read_s[identity] = self._gpu_read_s.get(identity, now), now
        if phase := self._mostly(before_s, now):
            phase.verdicts.see_gpu(identity, row)
        if spent:
            start_s, end_s, joules = spent
            for phase, share in self._shares(start_s, end_s).items():
                phase.joules[identity] += share * joules

    def see_rank(self, before: Row, row: Row) -> None:
        if phase := self._mostly(before["elapsed_seconds"], row["elapsed_seconds"]):
            phase.verdicts.ranks.add(before, row)

    def _mostly(self, start_s: float, end_s: float) -> Phase | None:
        return next((phase for phase, share in self._shares(start_s, end_s).items() if share >= _MOSTLY), None)

    def _shares(self, start_s: float, end_s: float) -> dict[Phase, float]:
        shares: dict[Phase, float] = defaultdict(float)
        until_s = end_s
        for began_s, phase in reversed(self._marks):
            if until_s <= start_s:
                break
            if began_s < until_s:
                shares[phase] += (until_s - max(began_s, start_s)) / (end_s - start_s)
                until_s = began_s
        return shares
