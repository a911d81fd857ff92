"""The daemon's settings as the chart checks them, so that `helm install` refuses what the pods would."""

import inspect
import re
from dataclasses import fields

import yaml

from rigvitals.collectors.host.patterns import DEFAULTS
from rigvitals.daemon.config import FLAGS, Config, Timing
from rigvitals.daemon.host_collectors import HOST_COLLECTORS
from rigvitals.daemon.optional_collectors import OPTIONAL_COLLECTORS
from rigvitals.inputs import values
from rigvitals.metrics.catalog.index import BY_COLLECTOR

Rule = dict[str, object]

_OF_NODE_POD = (*HOST_COLLECTORS, *OPTIONAL_COLLECTORS, "textfile")
_ANALYSED = ("cpu", "meminfo", "diskstats", "netdev")  # the other pods need these for Z-scores and forecasts


def _rule(pattern: str, expected: str) -> Rule:
    return {"pattern": rf"^\s*({pattern})\s*$", "expected": expected}


def _one_of(choices: list[str]) -> Rule:
    return _rule("|".join(map(re.escape, choices)), f"one of {', '.join(choices)}")


_DURATION = _rule(r"([0-9]+(\.[0-9]+)? ?(ms|s|m|h|d))+", "a duration, such as 500ms, 5s or 1m")
_BY_READER = {
    values.duration: _DURATION,
    values.count: _rule("[0-9]{1,9}", "a whole number"),
    values.boolean: _rule("(?i:true|false|yes|no|on|off|1|0)", "true or false"),
}
_ANY: Rule = {"pattern": "", "expected": "a single value"}
_EXPECT: Rule = {
    "keys": {
        "gpus": _BY_READER[values.count],
        "infiniband_ports": _BY_READER[values.count],
        "ports": {"each": _rule(r"(?i:[0-9]{1,4}(\.[0-9]{1,3})? ?(g|gb/s|gb/sec|gbps|gbit/s)?)", "a speed in Gb/s")},
        "pcie_widths": {"each": _rule("[xX]?(1|2|4|8|16|32)", "a number of lanes")},
    }
}


def _setting(name: str) -> Rule:
    if name == "collectors":
        return {"keys": dict.fromkeys(BY_COLLECTOR, {"keys": dict.fromkeys(Timing._fields, _DURATION)})}  # noqa: RUF024
    if name == "expect":
        return _EXPECT
    if name == "patterns":
        return {"keys": dict.fromkeys(DEFAULTS, _ANY)}
    if name in ("ignore", "also_listen", "textfile_dir"):
        return _ANY | {"items": _ANY}
    read = FLAGS[name]["read"]
    if choices := inspect.getclosurevars(read).nonlocals.get("choices"):
        return _one_of(choices) | ({"items": _one_of(choices)} if FLAGS[name]["metavar"] == "NAMES" else {})
    return _BY_READER.get(read) or _ANY


def settings_file() -> str:
    config = {"keys": {setting.name: _setting(setting.name) for setting in fields(Config)}}
    facts = {
        "mountExclude": FLAGS["mount_exclude"]["default"],
        "onlyOnNodePod": [name for name in _OF_NODE_POD if name not in _ANALYSED],
        "notOnNodePod": [name for name in BY_COLLECTOR if name not in (*_OF_NODE_POD, "process")],
    }
    return yaml.safe_dump(facts | {"config": config}, width=1000)
