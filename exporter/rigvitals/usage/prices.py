"""Prices, in any one currency, and what a row costs by them."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from rigvitals.errors import InputError
from rigvitals.usage.ledger import UNOWNED
from rigvitals.usage.rows import Row

JOULES_PER_KWH = 3.6e6
_HIGHEST = 1e12


@dataclass(frozen=True)
class Prices:
    gpu_hour: Mapping[str, float] = field(default_factory=dict)  # by words of the model's name; "" is for all others
    kwh: float | None = None
    cpu_hour: float | None = None

    def __bool__(self) -> bool:
        return bool(self.gpu_hour) or self.kwh is not None or self.cpu_hour is not None

    def cost(self, row: Row) -> float | None:
        """Return None if anything that has a price is unknown."""
        parts = []
        if self.gpu_hour:
            parts.append(None if row.gpu_hours is None else self._of_gpus(row.totals.held_by_model_s))
        if self.kwh is not None:
            parts.append(None if row.gpu_energy_joules is None else self.kwh * row.gpu_energy_joules / JOULES_PER_KWH)
        if self.cpu_hour is not None and row.key != UNOWNED:
            parts.append(None if row.cpu_hours is None else self.cpu_hour * row.cpu_hours)
        return None if None in parts else sum(filter(None, parts))

    def idle_cost(self, row: Row) -> float | None:
        is_known = self.gpu_hour and row.gpu_idle_hours is not None
        cost = self._of_gpus(row.totals.idle_by_model_s) if is_known else None
        return None if cost is None else max(0.0, cost)

    def warnings(self, rows: Sequence[Row]) -> Iterator[str]:
        models = sorted({model for row in rows for model in row.totals.held_by_model_s})
        unpriced = [model for model in models if self.gpu_hour and self._key_of(model) is None]
        if unpriced:
            names = ", ".join(model or "GPUs of unknown model" for model in unpriced)
            yield f"no price fits {names}, so the rows that have them have no cost; add --price-gpu-hour PRICE"
        elif unknown := sum(self.cost(row) is None for row in rows):
            yield f"the cost of {unknown:,} of the rows is unknown, as is a figure that it needs"
        for unused in sorted(self.gpu_hour.keys() - {"", *map(self._key_of, models)}):
            yield f"the price for {unused!r} applies to no GPU; the models are: {', '.join(models) or 'none'}"

    def _key_of(self, model: str) -> str | None:
        """Return the longest name that is in the model's as whole words, so that A10 is not A100."""
        fitting = [key for key in self.gpu_hour if not key or f" {key} " in f" {_words(model)} "]
        return max(fitting, key=len, default=None)

    def _of_gpus(self, seconds: Mapping[str, float]) -> float | None:
        cost = 0.0
        for model, length_s in seconds.items():
            if (key := self._key_of(model)) is None:
                return None
            cost += self.gpu_hour[key] * length_s / 3600
        return cost


def parse_prices(gpu_hour: Sequence[str], kwh: str | None, cpu_hour: str | None) -> Prices:
    by_model: dict[str, float] = {}
    for text in gpu_hour:
        model, _, price = text.rpartition("=")
        if _words(model) in by_model:
            raise InputError(f"--price-gpu-hour has two prices for {model[:60] or 'all models'}; give one")
        by_model[_words(model)] = _price("--price-gpu-hour", price)
    return Prices(
        by_model,
        None if kwh is None else _price("--price-kwh", kwh),
        None if cpu_hour is None else _price("--price-cpu-hour", cpu_hour),
    )


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", name.lower()))


def _price(flag: str, text: str) -> float:
    try:
        price = float(text)
    except ValueError:
        price = math.nan
    if not 0 <= price <= _HIGHEST:
        raise InputError(f"{flag} {text[:60]!r} is not a price; write a number such as 2.50, with no currency")
    return price
