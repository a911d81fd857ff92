"""What a device id of the kubelet says of a GPU, as NVIDIA's plugin, GKE's and the DRA driver spell it."""

import re
from functools import lru_cache
from typing import NamedTuple

_NUMBER = "[0-9]{1,9}"
_SPELLINGS = (
    rf"MIG-(?P<name>GPU-[^/:]+)(?:/(?P<instance>{_NUMBER}))?.*",  # of old drivers
    r"(?P<name>(?:GPU|MIG)-[^/:]+).*",  # `::3` marks a time-sliced replica
    rf"nvidia(?P<name>\d+)(?:/gi(?P<instance>{_NUMBER}))?(?:/.*)?",
    r"dra/gpu-(?P<name>\d+)-mig-(?P<profile>\d+g\d+gb.*)-\d+-\d+",
    r"dra/gpu-(?P<name>\d+)-mig-(?P<profile>).*",  # up to v25.3, with only numbers
    r"dra/gpu-(?P<name>\d+)(?:-.*)?",
)


class DeviceId(NamedTuple):
    name: str  # the UUID of a GPU or of a MIG device, or a GPU's minor number
    instance: int | None = None
    # All that DRA tells of a MIG instance and NVML does too, by `plain_profile`. Empty for one of any profile.
    profile: str | None = None


@lru_cache(1024)
def parse_device_id(text: str) -> DeviceId | None:
    if not (found := next(filter(None, (re.fullmatch(spelling, text) for spelling in _SPELLINGS)), None)):
        return None
    instance, profile = found.groupdict().get("instance"), found.groupdict().get("profile")
    return DeviceId(found["name"], int(instance) if instance else None, profile and plain_profile(profile))


def plain_profile(profile: str) -> str:
    """Return a MIG profile without its punctuation: NVML's `1g.10gb+me` is DRA's `1g10gb-me`."""
    return "".join(filter(str.isalnum, profile))
