"""How one process's memory climbs: whether that is worth a window of tracing, and whether it goes on afterwards."""

from collections import deque

_MIN_STEP_BYTES, _MIN_HIGHS = 1 << 18, 2
_MIN_CLIMB_BYTES = 3 << 19  # more than one arena of Python's allocator, which comes and goes
_SHORTEST_GAP_S, _GAP_SHARE = 3.5, 0.2  # the pause between new highs that ends a climb, as a share of the age
_FLOOR_S, _FALL_SHARE = 0.9, 0.1
_PEAKS_TAKE_LONGER = 1.4  # a sawtooth's second peak may top its first, so wait for a third
_SHORTEST_SPAN_S = 4.0


class Climb:
    """A run of new highs, with no long pause between them."""

    def __init__(self, step_share: float) -> None:
        self._step_share = step_share
        self.peak = self._base = self._highs = 0
        self.began_s = self.last_s = 0.0
        self._steps: deque[tuple[float, int]] = deque()  # the last few highs: when, and from what size

    def restart(self, age_s: float, size: int) -> None:
        self.began_s = self.last_s = age_s
        self.peak, self._base, self._highs = size, size, 0
        self._steps.clear()

    def add(self, age_s: float, size: int) -> bool:
        """Return whether this is a new high."""
        if size < self.peak + max(_MIN_STEP_BYTES, self._step_share * self.peak):
            return False
        if not self.peak or not self.goes_on(age_s):
            self.restart(age_s, size)
        else:
            self._steps.append((age_s, self.peak))
            while len(self._steps) > 1 and size - self._steps[1][1] >= _MIN_CLIMB_BYTES:
                self._steps.popleft()
            self.last_s, self.peak, self._highs = age_s, size, self._highs + 1
        return True

    def goes_on(self, age_s: float) -> bool:
        return age_s - self.last_s <= max(_SHORTEST_GAP_S, _GAP_SHARE * age_s)

    @property
    def lasted_s(self) -> float:
        """A trifle after a warm-up does not make that warm-up last longer."""
        is_real = self._highs >= _MIN_HIGHS and self.peak - self._base >= _MIN_CLIMB_BYTES
        return max(0, self._steps[0][0] - self.began_s) if is_real else 0

    @property
    def bytes_per_second(self) -> float:
        return (self.peak - self._base) / (self.last_s - self.began_s) if self.lasted_s else 0


class Growth:
    """Watches the floor, which large temporaries do not move, and the kernel's peak, which shows past a sawtooth."""

    def __init__(self) -> None:
        self._recent: deque[tuple[float, int]] = deque()
        self._floors, self._peaks = Climb(0.002), Climb(0.005)
        self.forgets_falls = True  # so that a spike at the start hides no leak
        self.rose = False
        self.levels = (0, 0, 0)  # the floor, the size and the peak

    def add(self, age_s: float, size: int, peak: int) -> None:
        self._recent.append((age_s, size))
        while len(self._recent) > 1 and self._recent[1][0] <= age_s - _FLOOR_S:
            self._recent.popleft()
        since_s, floor = self._recent[0][0], min(size for _, size in self._recent)
        if self.forgets_falls and floor < (1 - _FALL_SHARE) * self._floors.peak:
            self._floors.restart(age_s, floor)
        self.rose = any([self._floors.add(since_s, floor), self._peaks.add(age_s, peak)])
        self.levels = (floor, size, peak)

    def restart(self, age_s: float) -> None:
        self._floors.restart(age_s, max(self._floors.peak, self.levels[0]))
        self._peaks.restart(age_s, max(self._peaks.peak, self.levels[2]))

    def climb(self, age_s: float) -> tuple[float, float]:
        """Return for how long memory has been climbing, and by how many bytes a second."""
        climbs = ((self._floors, 1.0), (self._peaks, _PEAKS_TAKE_LONGER))
        found = [(climb.lasted_s / slack, climb.bytes_per_second) for climb, slack in climbs if climb.goes_on(age_s)]
        return max(found, default=(0.0, 0.0))


class Trend:
    """How fast some levels have set new highs in the latter half of the time since `began_s`."""

    def __init__(self, began_s: float) -> None:
        self._began_s = began_s
        self._highs: deque[tuple[float, tuple[int, ...]]] = deque()
        self._latest: tuple[int, ...] = ()
        self.bytes_per_second: float | None = None  # the fastest of the rates, once there has been time to tell

    def add(self, now_s: float, levels: tuple[int, ...]) -> None:
        if now_s < self._began_s:
            return
        self._latest = tuple(map(max, levels, self._latest or levels))
        span_s = max(_SHORTEST_SPAN_S, (now_s - self._began_s) / 2)
        if not self._highs or now_s - self._highs[-1][0] >= span_s / 20:
            self._highs.append((now_s, self._latest))
        while len(self._highs) > 1 and self._highs[1][0] <= now_s - span_s:
            self._highs.popleft()
        then_s, before = self._highs[0]
        if now_s - then_s >= _SHORTEST_SPAN_S:
            risen = max(new - old for old, new in zip(before, self._latest, strict=True))
            self.bytes_per_second = risen / (now_s - then_s)
