"""Lets a laptop's GPU sleep. Any call wakes it, and an open handle alone can keep it awake."""

import math
from collections.abc import Sequence
from pathlib import Path

from rigvitals.gpu.reading import GpuReading
from rigvitals.metrics.catalog import gpu as m
from rigvitals.system.files import read_int
from rigvitals.system.pci import Bus, Device, kernel_address

_IDLE_FOR_S, _FALLS_ASLEEP_WITHIN_S, _TRY_AGAIN_S = 30, 30, 600


class Sleep:
    def __init__(self, sys: Path) -> None:
        self._bus = Bus(sys)
        self._bus.scan()
        ours = (card for card in self._bus.devices.values() if card.is_gpu and card.driver() in ("", "nvidia"))
        self._cards = dict(enumerate(sorted(ours, key=lambda card: card.address)))  # by index: NVML has that order
        self._told: dict[int, str] = {}
        self._read_s = -math.inf  # power management can be turned on later
        self._let_go_s = math.inf  # when to try whether they fall asleep without us

    def review(self, gpus: Sequence[GpuReading], now: float) -> tuple[tuple[int, ...], bool]:
        """Take the last round's GPUs. Return the indices of those to leave alone, and whether that is all of them."""
        told = {gpu.index: gpu.info.pci_bus_id for gpu in gpus}
        if (told != self._told or now > self._read_s + 60) and told and all(told.values()):
            self._cards = {i: Device.at(f"{self._bus.folder}/{kernel_address(at)}") for i, at in told.items()}
            self._told, self._read_s = told, now
        cards = self._cards
        asleep = tuple(index for index, card in cards.items() if card.is_asleep())
        all_may = bool(cards) and all(map(_has_slept_before, cards.values()))
        is_used = any(gpu.processes or gpu.get(m.UTILIZATION) for gpu in gpus)
        if len(asleep) == len(cards) or is_used or not all_may:
            self._let_go_s = math.inf
        elif self._let_go_s == math.inf:
            self._let_go_s = now + _IDLE_FOR_S
        elif now > self._let_go_s + _FALLS_ASLEEP_WITHIN_S:  # something else holds it
            self._let_go_s = now + _TRY_AGAIN_S
        asleep = tuple(cards) if now >= self._let_go_s else asleep
        return asleep, len(asleep) == len(cards) > 0


def _has_slept_before(card: Device) -> bool:
    return card.may_sleep and bool(read_int(f"{card.folder}/power/runtime_suspended_time"))
