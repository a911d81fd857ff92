"""One process's changes of memory, booked to the stretches between hooks, and which of them were never undone."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import combinations
from typing import NamedTuple

from rigvitals.training.trend import Trend

_NOISE_BYTES = 1 << 20  # Python takes memory for its small objects in pieces of this size
_NOISE_SHARE = 0.05
_MAX_COLLECTORS = 6
_LARGE_RELEASE_BYTES = 8 << 20


class Stretch(NamedTuple):
    """The code that runs from one hook to the next."""

    phase: str
    after: str

    @property
    def step(self) -> "Stretch":
        """A batch and the loading of the next share this key. Any other stretch is its own."""
        return self._replace(after=self.after.replace("_batch_end", "_batch_start"))


class Kept(NamedTuple):
    by_stretch: Mapping[Stretch, int]
    suspects: frozenset[str] = frozenset()  # the phases that may have taken it instead, if the amounts cannot tell


def settle(changes: Mapping[Stretch, int]) -> Kept:
    """Set each release against the gains that it has undone, and return the gains that are left.

    A release undoes the gains that add up to it, else those of its own phase, and only then those of another.
    """
    net = _net_steps(changes)
    gains = Counter({stretch: change for stretch, change in net.items() if change > 0})
    releases = sorted((change, stretch.phase) for stretch, change in net.items() if change < 0)
    left = [(_undo(gains, _matching(gains, -change, phase), -change), phase) for change, phase in releases]
    suspects: set[str] = set()
    for amount, phase in left:
        own = [stretch for stretch, _ in gains.most_common() if stretch.phase == phase]
        own_bytes = sum(gains[stretch] for stretch in own)
        _undo(gains, own + [stretch for stretch, _ in gains.most_common() if stretch.phase != phase], amount)
        if amount - own_bytes > _noise(amount) and own_bytes + _noise(amount) >= gains.total():
            suspects.add(phase)
    return Kept(+gains, frozenset(suspects))


def _net_steps(changes: Mapping[Stretch, int]) -> dict[Stretch, int]:
    """What a batch takes is often let go only while the next is loaded, so the larger of the two gets their sum."""
    steps: dict[Stretch, list[Stretch]] = defaultdict(list)
    for stretch in changes:
        steps[stretch.step].append(stretch)
    return {max(pair, key=changes.__getitem__): sum(changes[stretch] for stretch in pair) for pair in steps.values()}


def _matching(gains: Counter[Stretch], amount: int, phase: str) -> tuple[Stretch, ...]:
    largest = [stretch for stretch, _ in gains.most_common(_MAX_COLLECTORS)]
    largest.sort(key=lambda stretch: stretch.phase != phase)
    groups = (group for size in range(1, len(largest) + 1) for group in combinations(largest, size))
    return next((group for group in groups if abs(sum(gains[s] for s in group) - amount) <= _noise(amount)), ())


def _undo(gains: Counter[Stretch], stretches: list[Stretch] | tuple[Stretch, ...], amount: int) -> int:
    """Take the amount off these gains in turn, and return what is left of it."""
    for stretch in stretches:
        taken = min(amount, gains[stretch])
        gains[stretch] -= taken
        amount -= taken
    return amount


def _noise(amount: int) -> float:
    return _NOISE_BYTES + _NOISE_SHARE * amount


class Ledger:
    """A round is what a run repeats: an epoch with its validation. Its end is compared with that of the one before."""

    def __init__(self) -> None:
        self.open_round: Counter[Stretch] = Counter()
        self._rounds = Trend()
        self._first_round: Counter[Stretch] | None = None
        self._largest_round: Counter[Stretch] = Counter()  # of the later ones; it may hold a jump that is no leak
        self._other_rounds: Counter[Stretch] = Counter()
        self._passes: dict[Stretch, Trend] = defaultdict(Trend)
        self._in_batch = 0
        self._validations = Trend()  # a long epoch may have many, and their ends are like points too
        self._since_validation = 0

    @property
    def repeats(self) -> int:
        """The rounds that have ended after the first."""
        return self._rounds.repeats

    def book(self, stretch: Stretch, change: int) -> None:
        self.open_round[stretch] += change
        self._since_validation += change
        if stretch.after.endswith("_batch_start"):
            self._in_batch = change
        elif not self.repeats:
            self._passes[stretch.step].add(change + self._in_batch)
            self._in_batch = 0

    def end_validation(self) -> None:
        self._validations.add(self._since_validation)
        self._since_validation = 0

    def end_round(self) -> None:
        ended, self.open_round = self.open_round, Counter()
        self._rounds.add(ended.total())
        if self._first_round is None:
            self._first_round = ended
            return
        if self.repeats == 1 or ended.total() > self._largest_round.total():
            ended, self._largest_round = self._largest_round, ended
        self._other_rounds.update(ended)

    def kept(self) -> Kept:
        """Return the growth that goes on from round to round.

        Before two have ended, it is what goes on both from step to step and from validation to validation.
        """
        gains, suspects = settle(self._evidence())
        if self.repeats:
            rise = self._rounds.steady_rise()
        else:
            gains = {s: min(gain, self._passes[s.step].steady_rise()) for s, gain in gains.items()}
            rise = sum(gains.values())
            rise = min(rise, self._validations.steady_rise()) if self._validations.repeats else rise
        total = sum(gains.values()) or 1
        return Kept({stretch: rise * gain // total for stretch, gain in gains.items()}, suspects)

    def releases_much(self) -> bool:
        """Whether the job lets go at once of what it has collected over many steps."""
        rounds = max(1, self.repeats - 1)
        return min(_net_steps(self._evidence()).values(), default=0) <= -_LARGE_RELEASE_BYTES * rounds

    def _evidence(self) -> Counter[Stretch]:
        if self.repeats:
            return self._other_rounds if self.repeats > 1 else self._largest_round
        so_far = Counter(self._first_round or ())
        so_far.update(self.open_round)
        return so_far
