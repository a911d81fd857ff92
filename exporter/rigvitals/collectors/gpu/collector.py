"""The GPU collector: one round of the worker, as samples."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, Protocol

from rigvitals.collectors import Failed, Incomplete, Unavailable
from rigvitals.collectors.gpu.dcgm import Compat, Counters
from rigvitals.gpu.card import Card, View
from rigvitals.gpu.health_file import HeldXids
from rigvitals.gpu.inventory import Roster
from rigvitals.gpu.nvidia.kernel_log import KernelLog, Pairing, pci_address
from rigvitals.gpu.nvidia.protocol import FORBIDDEN, Options, Xid
from rigvitals.gpu.nvidia.supervisor import Round, Supervisor
from rigvitals.metrics.catalog import gpu as m
from rigvitals.metrics.model import Sample


class Source(Protocol):
    def poll(self) -> Round: ...
    def release(self, released: bool) -> None: ...
    def close(self) -> None: ...
    def pids(self) -> list[int]: ...


class Settings(NamedTuple):
    interval_s: float
    demo: bool = False
    options: Options = Options()
    timeout_s: float = 15
    peak_window_s: float = 30
    kernel_log: Path | None = None
    state_dir: Path | None = None
    proc: Path = Path("/proc")
    dcgm: Counters | None = None
    host_name: str = ""


class GpuCollector:
    def __init__(self, settings: Settings, roster: Roster, clock: Callable[[], float] = time.monotonic) -> None:
        """`roster` is passed in so that it can outlast a reload of the settings."""
        self._settings = settings
        self._roster = roster
        self._clock = clock
        self.views: tuple[View, ...] = ()
        self.source: Source
        if settings.demo:
            from rigvitals.gpu.demo import SimulatedRig

            self.source = SimulatedRig(clock)
        else:
            self.source = Supervisor(settings.options, settings.interval_s, settings.timeout_s)
        self.source.release(roster.released)
        self._log = KernelLog(settings.kernel_log) if settings.kernel_log else None
        self._pairing = Pairing(window_s=max(10, 2.5 * settings.interval_s))
        self._held = HeldXids(settings.state_dir, settings.proc) if settings.state_dir else None
        self._compat = Compat(settings.dcgm, settings.host_name) if settings.dcgm else None

    def __call__(self) -> Iterator[Sample]:
        # A report that just missed the last round still counts in this one. None counts in a third.
        fresh_since = self._clock() - 1.5 * self._settings.interval_s
        round = self.source.poll()
        now = self._clock()
        self._roster.update(round, fresh_since)
        self.views = tuple(card.view() for card in self._roster.cards if card.uuid)
        troubles = [*self._count_xids(round.xids, now), *self._save()]
        yield m.RELEASED, (), round.released
        yield m.RESTARTS, (), round.restarts
        if round.released:
            raise Unavailable("the driver is released; send SIGUSR2 to take it again")
        cards = self._roster.visible()
        for card in cards:
            yield from card.samples(now, self._settings.peak_window_s)
            if self._compat:
                yield from self._compat.samples(card)
        troubles += _troubles(self._roster.cards) + list(self._settings.dcgm.warnings if self._settings.dcgm else ())
        if round.failure:
            raise Failed(round.failure, *troubles)
        raise Incomplete(*troubles, notes=_findings(cards))

    def release(self, released: bool) -> None:
        self._roster.released = released
        self.source.release(released)
        for card in self._roster.cards if released else ():
            card.health.see_release()

    def close(self) -> None:
        self.source.close()
        if self._log:
            self._log.close()

    def _count_xids(self, streamed: list[Xid], now: float) -> Iterator[str]:
        logged = []
        try:
            logged = self._log.read() if self._log else []
        except OSError as error:
            yield f"no XIDs from {self._settings.kernel_log}: {error.strerror}"
        if streamed or logged:
            cards = {card.uuid: card for card in self._roster.cards}
            cards |= {pci_address(card.info.get("pci_bus_id", "")): card for card in self._roster.cards}
            for from_log, xids in enumerate((streamed, logged)):
                for xid in xids:
                    if (card := cards.get(xid.device)) is None:
                        yield f"XID {xid.code} from a GPU that has not answered yet"
                    elif not self._log or self._pairing.is_new(card.uuid, xid.code, bool(from_log), now):
                        card.take_xid(xid, now)

    def _save(self) -> Iterator[str]:
        if self._held:
            try:
                self._held.sync(self._roster.cards)
            except (OSError, ValueError) as error:
                yield f"cannot keep state in {self._held.path}: {getattr(error, 'strerror', error)}"


def _troubles(cards: list[Card]) -> list[str]:
    troubles = []
    for card in cards:
        if card.trouble:
            words = "no permission to open it" if card.trouble == FORBIDDEN else card.trouble.replace("_", " ")
            troubles.append(f"GPU {card.index}: {words}")
        errors = card.report.errors if card.report else ()
        troubles += [f"GPU {card.index}: {reading} gave {detail}" for reading, _, detail in errors]
    return troubles


def _findings(cards: list[Card]) -> Iterator[str]:
    kinds = Counter((card.info.get("name", "GPU"), card.info["driver"]) for card in cards if card.info)
    for (name, driver), count in kinds.items():
        yield f"found {count} x {name}, driver {driver}"
    for name, lacks in {c.info.get("name", "GPU"): c.report.lacks for c in cards if c.report}.items():
        if lacks:
            yield f"not supported by {name}: {', '.join(lacks)}"
