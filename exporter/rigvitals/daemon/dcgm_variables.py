"""dcgm-exporter's environment variables, as its chart and the GPU Operator set them, turned into our settings."""

import os
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from rigvitals.inputs import values
from rigvitals.inputs.documents import read_value

PREFIX = "DCGM_EXPORTER_"
_COUNTERS = f"{PREFIX}COLLECTORS"
# The GPU Operator names one of these, and only dcgm-exporter's own image has them.
_STOCK_COUNTERS = ("/etc/dcgm-exporter/default-counters.csv", "/etc/dcgm-exporter/dcp-metrics-included.csv")
# Kubernetes gives these to every pod beside a Service whose name starts with dcgm-exporter.
_SERVICE_LINK = re.compile(r"_(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT(_\d+_\w+)?)$")


class Variable(NamedTuple):
    setting: str
    respell: Callable[[object], str] = str  # gives the value as that setting takes it
    note: str = ""


def _interval(value: object) -> str:
    return f"{values.count(value)}ms"


def _level(value: object) -> str:
    return "debug" if values.boolean(value) else ""


VARIABLES = {
    f"{PREFIX}LISTEN": Variable("listen", values.go_address),
    f"{PREFIX}SYSTEMD_SOCKET": Variable("systemd_socket"),
    f"{PREFIX}WEB_CONFIG_FILE": Variable("web_config_file"),
    _COUNTERS: Variable("dcgm_counters", note="a missing file of dcgm-exporter's own image gives the default fields"),
    f"{PREFIX}INTERVAL": Variable("interval", _interval, "in milliseconds"),
    f"{PREFIX}KUBERNETES": Variable("dcgm_pod_labels"),
    f"{PREFIX}DEBUG": Variable("log_level", _level, "`true` is `debug`"),
    f"{PREFIX}LOG_FORMAT": Variable("log_format"),
    "DCGM_POD_RESOURCES_KUBELET_SOCKET": Variable("pod_resources_socket"),
}
# A GPU is matched to its pod by any form of its id, under any resource name.
NEEDLESS = (f"{PREFIX}KUBERNETES_GPU_ID_TYPE", "KUBERNETES_ENABLE_DRA", "NVIDIA_RESOURCE_NAMES")
_UNPREFIXED = (
    "DCGM_REMOTE_HOSTENGINE_INFO",
    "DCGM_HPC_JOB_MAPPING_DIR",
    "DCGM_CONTAINER_RUNTIME_SOCKET",
    "KUBERNETES_VIRTUAL_GPUS",
)


def read_variables(
    environment: Mapping[str, str], readers: Mapping[str, Callable[[object], object]], warn: Callable[[str], None]
) -> dict[str, object]:
    """Return settings. `readers` has only those that nothing of higher precedence gives."""
    given = {name: value for name, value in environment.items() if value and not _SERVICE_LINK.search(name)}
    known = (*VARIABLES, *NEEDLESS)
    lacking = [name for name in given if (name.startswith(PREFIX) or name in _UNPREFIXED) and name not in known]
    if lacking := [name for name in lacking if given[name].lower() != "false"]:
        warn(f"these variables of dcgm-exporter have no effect: {', '.join(sorted(lacking))}")
    settings: dict[str, object] = {"compat": "dcgm"} if any(name in given for name in known if PREFIX in name) else {}
    for name in filter(given.__contains__, VARIABLES):
        setting, respell, _ = VARIABLES[name]
        if setting not in readers:
            continue
        if name == _COUNTERS and given[name] in _STOCK_COUNTERS and not os.path.lexists(given[name]):
            warn(f"{name}: there is no {given[name]}, so the default fields are served")
        elif value := read_value(name, respell, given[name]):
            settings[setting] = read_value(name, readers[setting], value)
    return settings
