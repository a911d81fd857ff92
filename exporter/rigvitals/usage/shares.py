"""How one GPU is divided at one moment."""

import re
from collections.abc import Collection
from typing import NamedTuple

from rigvitals.usage.ledger import Owner

_SLICES = (("A30", 4), ("RTX PRO 6000", 4), ("RTX PRO 5000", 2), ("RTX PRO 4500", 2))
_USUAL_SLICES = 7


class Allocation(NamedTuple):
    """What a series says: that a workload holds the GPU, that a MIG instance exists, or that it holds that one."""

    owner: Owner | None
    instance: str = ""
    profile: str = ""


class Share(NamedTuple):
    owner: Owner | None
    fraction: float
    instance: str = ""
    is_estimate: bool = False


def divide(allocations: Collection[Allocation], model: str) -> list[Share]:
    """Return shares that add up to the whole GPU."""
    holders = [allocation.owner for allocation in allocations if not allocation.instance]
    if not holders:
        return [Share(None, 1)]
    if len(holders) == len(allocations):
        return [Share(owner, 1 / len(holders)) for owner in holders]
    sizes = _fractions({each.instance: each.profile for each in allocations if each.instance}, model)
    shares = []
    for instance, size in sizes.items():
        users = [each.owner for each in allocations if each.instance == instance and each.owner in holders]
        shares += [Share(owner, size / len(users), instance) for owner in users]
    if unplaced := [owner for owner in holders if all(share.owner is not owner for share in shares)]:
        free = [size for instance, size in sizes.items() if all(share.instance != instance for share in shares)]
        each = sum(free) / max(len(free), len(unplaced))
        is_certain = len(free) == 1 or (len(set(free)) == 1 and len(free) == len(unplaced))
        shares += [Share(owner, each, "", not is_certain) for owner in unplaced]
    rest = 1 - sum(share.fraction for share in shares)
    return [*shares, Share(None, rest, "rest")] if rest > 1e-9 else shares


def _fractions(profiles: dict[str, str], model: str) -> dict[str, float]:
    """Return each instance's compute slices over the card's: 3g.40gb is three sevenths of an H100."""
    found = {instance: re.search(r"(\d{1,3})g\.", profile) for instance, profile in profiles.items()}
    slices = {instance: int(match[1]) if match else 1 for instance, match in found.items()}
    whole = next((count for name, count in _SLICES if re.search(rf"\b{name}\b", model)), _USUAL_SLICES)
    return {instance: count / max(whole, sum(slices.values())) for instance, count in slices.items()}
