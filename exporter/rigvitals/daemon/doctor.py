"""What this machine lets the daemon measure, what it does not, and the fix. It runs the real collectors."""

import logging
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

from rigvitals.collectors import Failed, Outcome, Unavailable
from rigvitals.daemon.background import Background
from rigvitals.daemon.config import Config
from rigvitals.daemon.registry import cgroup_root
from rigvitals.daemon.server import open_socket
from rigvitals.errors import InputError
from rigvitals.gpu.nvidia.protocol import STARTING
from rigvitals.system.cgroups import Tree
from rigvitals.system.discovery import has_foreign_pids

_DRIVER_WAIT_S = 4
_DRIVER_FIXES = {
    "no NVIDIA driver": "install the driver; in a container, use the NVIDIA runtime with NVIDIA_VISIBLE_DEVICES=all "
    "and NVIDIA_DRIVER_CAPABILITIES=utility",
    "not loaded": "run `modprobe nvidia`, and read `dmesg` if that fails",
    "mismatch": "the driver was upgraded under a running kernel module: reload the module, or reboot",
    "permission": "give this user or container access to /dev/nvidia*",
    "no GPU": "see whether `lspci` lists the cards and what `dmesg` says; a container must be given them",
}
_HUNG_FIX = "look for Xid lines in `dmesg`; a hung driver needs a GPU reset or a reboot, a slow one persistence mode"
_KUBELET_FIX = "on a Kubernetes node, mount its folder and run as root"
_PERF_FIX = "use a machine or VM type that has them, with CAP_PERFMON"
_OWN_CHECKS = ("gpu", "kubelet", "perf", "textfile")


class Check(NamedTuple):
    subject: str
    state: str  # works, limited, absent or broken
    finding: str
    fix: str = ""


def check_up(config: Config) -> list[Check]:
    logging.getLogger("rigvitals").disabled = True
    trial = replace(
        config, interval=0.5, collectors={}, enable=config.enable | {"perf"}, disable=frozenset(), state_dir=None
    )
    with closing(Background(trial)) as background:
        background.settle(_DRIVER_WAIT_S)
        outcomes = background.call(background.scheduler.outcomes)
        checks = [_driver(outcomes["gpu"]), *_gpus(background)]
    checks += [
        _cgroups(config),
        _pid_namespace(config),
        _of("kubelet socket", outcomes["kubelet"], "it answers", _KUBELET_FIX),
        _of("perf counters", outcomes["perf"], "they count; use --enable perf", _PERF_FIX),
        _port(config),
    ]
    others = {name: outcome for name, outcome in outcomes.items() if name not in _OWN_CHECKS}
    checks.append(
        Check("host", "works", ", ".join(name for name, outcome in others.items() if not outcome.args) or "nothing")
    )
    checks += [_of(name, outcome, "", "") for name, outcome in others.items() if outcome.args]
    return checks + ([_of("textfile", outcomes["textfile"], "all files are good", "")] if config.textfile_dir else [])


def _of(subject: str, outcome: Outcome, good: str, fix: str) -> Check:
    if not outcome.args:
        return Check(subject, "works", good)
    state = "broken" if isinstance(outcome, Failed) else "absent" if isinstance(outcome, Unavailable) else "limited"
    return Check(subject, state, "; ".join(outcome.args[:5]), fix)


def _driver(outcome: Outcome) -> Check:
    if not isinstance(outcome, Failed):
        return Check(
            "driver", "works", "; ".join(note for note in outcome.notes if note.startswith("found")) or "it answers"
        )
    cause = "it did not answer in time" if outcome.args[0] == STARTING else outcome.args[0]
    fix = next((fix for words, fix in _DRIVER_FIXES.items() if words in cause), _HUNG_FIX)
    return Check("driver", "absent" if "no NVIDIA driver" in cause else "broken", cause, fix)


def _gpus(background: Background) -> Iterator[Check]:
    view = background.view() or {}
    reports = {gpu.labels[1]: gpu.report for gpu in background.registry.gpu_views() if gpu.report}
    for gpu in view.get("gpus", ()):
        subject, report = f"GPU {gpu['index']}", reports.get(gpu["uuid"])
        finding = next((f for f in view["status"]["findings"] if f["text"].startswith(f"{subject}:")), None)
        if finding or not report:
            state = "limited" if gpu["healthy"] else "broken"
            words = finding["text"].partition(": ")[2] if finding else "it does not answer"
            yield Check(subject, state, words, finding["advice"] if finding and gpu["up"] else _HUNG_FIX)
        else:
            lacks = ", ".join(name.removeprefix("gpu_") for name in report.lacks)
            yield Check(subject, "works", f"{gpu['name']}" + (f"; it has no {lacks}" if lacks else ""))


def _cgroups(config: Config) -> Check:
    root = cgroup_root(config)
    tree = Tree(root)
    if not ((root / "cgroup.controllers").exists() or not tree.v2):
        return Check(
            "cgroups", "absent", f"there is no tree at {root}", "mount the host's /sys/fs/cgroup and set --cgroupfs"
        )
    count = sum(not place.container_id for place, _ in tree.workloads())
    return Check("cgroups", "works", f"v{2 if tree.v2 else 1} at {root}, with {count} pods, containers or jobs")


def _pid_namespace(config: Config) -> Check:
    if has_foreign_pids(config.procfs):
        finding = "a container's, so GPU processes outside it cannot be named"
        return Check("PID namespace", "limited", finding, "run with hostPID: true, or --pid=host")
    return Check("PID namespace", "works", "the host's")


def _port(config: Config) -> Check:
    try:
        open_socket(config.listen).close()
    except InputError as error:
        finding, _, fix = str(error).rpartition("; ")
        return Check("port", "broken", finding, f"unless rigvitals is what runs there, {fix}")
    return Check("port", "works", f"{config.listen} is free")
