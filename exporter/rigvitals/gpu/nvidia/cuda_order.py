"""Which GPUs CUDA shows a program, and in what order. NVML itself sees them all."""

from collections.abc import Iterable, Mapping

from rigvitals.gpu.nvidia.protocol import Report
from rigvitals.metrics.catalog import gpu as m


def cuda_order(environ: Mapping[str, str], reports: Iterable[Report]) -> list[Report]:
    """CUDA puts the fastest first unless told otherwise. Its rule is unpublished, so the newest stand in for those."""
    cards = sorted((report for report in reports if report.uuid), key=lambda report: report.slot)
    if environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID":
        return cards
    ranks = {card.slot: float(card.info.get("compute_capability") or 0) for card in cards}
    newest = max(ranks.values(), default=0)  # a card that fails to say must not lose its place among its like
    return sorted(cards, key=lambda card: -(ranks[card.slot] or newest))


def visible_uuids(environ: Mapping[str, str], reports: Iterable[Report]) -> list[str] | None:
    """The GPU of each CUDA device that CUDA_VISIBLE_DEVICES names; for a MIG device, its parent. None if it is unset.

    As in CUDA, the list ends at the first entry that names no single device, and a repeated entry voids it.
    """
    if (setting := environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return None
    cards = cuda_order(environ, reports)
    parents = {card.uuid: card.uuid for card in cards}
    parents |= {key[-1]: card.uuid for card in cards for key in card.readings if key[0] == m.MIG_INFO.name}
    devices: dict[str, str] = {}
    for entry in map(str.strip, setting.split(",")):
        if entry.isascii() and entry.isdigit() and len(entry) < 10:
            found = [card.uuid for card in cards[int(entry) : int(entry) + 1]]
        else:  # drivers before 470 spell a MIG device as MIG-GPU-<uuid>/<instance>/<compute instance>
            prefix = entry.removeprefix("MIG-").split("/")[0] if entry.startswith("MIG-GPU-") else entry
            found = [name for name in parents if len(prefix) > len("GPU-") and name.startswith(prefix)]
        if len(found) != 1:
            break
        if (device := entry if "/" in entry else found[0]) in devices:
            return []
        devices[device] = parents[found[0]]
    return list(devices.values())
