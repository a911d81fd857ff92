"""Which GPUs CUDA shows a program, and in what order. NVML itself sees them all."""

from collections.abc import Iterable, Mapping

from rigvitals.gpu.reading import GpuReading


def cuda_order(environ: Mapping[str, str], gpus: Iterable[GpuReading]) -> list[GpuReading]:
    """CUDA puts the fastest first unless told otherwise. Its rule is unpublished, so the newest stand in for those."""
    cards = sorted(gpus, key=lambda gpu: gpu.index)
    if environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID":
        return cards
    ranks = {card.index: float(card.info.compute_capability or 0) for card in cards}
    newest = max(ranks.values(), default=0)  # a card that fails to say must not lose its place among its like
    return sorted(cards, key=lambda card: -(ranks[card.index] or newest))


def visible_gpus(environ: Mapping[str, str], gpus: Iterable[GpuReading]) -> list[GpuReading] | None:
    """Return the GPU of each device that CUDA_VISIBLE_DEVICES names, or None if it is unset.

    For a MIG device that is its parent. As in CUDA, the list ends at the first entry that names no single device,
    and a repeated entry voids it.
    """
    if (setting := environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return None
    cards = cuda_order(environ, gpus)
    parents = {card.uuid or str(card.index): card for card in cards}  # one that has not answered takes up its number
    numbered = list(parents)
    parents |= {uuid: card for card in cards for instance in card.instances for uuid in instance.devices}
    devices: dict[str, GpuReading] = {}
    for entry in map(str.strip, setting.split(",")):
        if entry.isascii() and entry.isdigit() and len(entry) < 10:
            found = numbered[int(entry) : int(entry) + 1]
        else:  # drivers before 470 spell a MIG device as MIG-GPU-<uuid>/<instance>/<compute instance>
            prefix = entry.removeprefix("MIG-").split("/")[0] if entry.startswith("MIG-GPU-") else entry
            found = [name for name in parents if len(prefix) > len("GPU-") and name.startswith(prefix)]
        if len(found) != 1:
            break
        if (device := entry if "/" in entry else found[0]) in devices:
            return []
        devices[device] = parents[found[0]]
    return list(devices.values())
