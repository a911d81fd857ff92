"""What Slurm's gres.conf says of one node's GPUs."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

_SETTING = re.compile(r'(\w+)\s*=\s*("[^"]*"|\S+)')
_LIST_ITEM = re.compile(r"(?:\[[^\]]*\]|[^,\[])+")
_RANGES = re.compile(r"\[([0-9]{1,9}(?:-[0-9]{1,9})?(?:,[0-9]{1,9}(?:-[0-9]{1,9})?)*)\]")
_CARD = re.compile(r"/dev/nvidia([0-9]+)")
_MAX_NAMES = 200_000


class Device(NamedTuple):
    type: str
    minor: str | None  # None for a file that is no NVIDIA card's


class Gres(NamedTuple):
    auto_detect: str = "off"
    gpus: tuple[Device, ...] = ()  # in the file's order
    shared: tuple[Device, ...] = ()  # those that are named for `shard` or `mps`
    whole: bool = True  # False if it includes other files


@lru_cache(8)
def parse_gres(text: str, node: str) -> Gres:
    auto_detect: dict[bool, str] = {}  # by whether the line is for named nodes
    devices: dict[str, list[Device]] = {"gpu": [], "shard": [], "mps": []}
    for line in re.sub(r"#.*", "", text).replace("\\\n", "").split("\n"):
        if line.lower().split()[:1] == ["include"]:
            return Gres(whole=False)
        settings = {key.lower(): value.strip('"') for key, value in _SETTING.findall(line)}
        if "nodename" in settings and node not in expand(settings["nodename"]):
            continue
        if "autodetect" in settings:
            auto_detect["nodename" in settings] = settings["autodetect"].lower()
        minors = [_minor(file) for file in expand(settings.get("file", ""))]
        if "multiplefiles" in settings:  # one device, such as a MIG instance
            cards = {_minor(file) for file in expand(settings["multiplefiles"])} - {None}
            minors = [cards.pop() if len(cards) == 1 else None]
        found = devices.get(settings.get("name", "").lower(), [])
        found += [Device(settings.get("type", "").lower(), minor) for minor in minors]
    chosen = auto_detect.get(True, auto_detect.get(False, "off"))
    return Gres(chosen, tuple(devices["gpu"]), (*devices["shard"], *devices["mps"]))


def _minor(file: str) -> str | None:
    return found[1] if (found := _CARD.fullmatch(file)) else None


def expand(hostlist: str) -> Iterator[str]:
    """Yield the names of a list such as `gpu[01-03,7],login`, in its order."""
    return islice((name for item in _LIST_ITEM.findall(hostlist) for name in _expand_item(item)), _MAX_NAMES)


def _expand_item(item: str) -> Iterator[str]:
    if not (ranges := _RANGES.search(item)):
        yield item
        return
    for first, _, last in (part.partition("-") for part in ranges[1].split(",")):
        for number in range(int(first), int(last or first) + 1):
            for rest in _expand_item(item[ranges.end() :]):
                yield f"{item[: ranges.start()]}{number:0{len(first)}}{rest}"
