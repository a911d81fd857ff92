"""What this machine lets the daemon measure, what it does not, and the fix. It runs the real collectors."""

import logging
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import psutil

from rigvitals.collectors import Result
from rigvitals.daemon.background import Background
from rigvitals.daemon.config import Config
from rigvitals.daemon.registry import cgroup_root
from rigvitals.daemon.server import open_socket
from rigvitals.errors import InputError
from rigvitals.failures import Cause, Effect, Failure
from rigvitals.gpu.driver import Options
from rigvitals.gpu.health import GpuStatus
from rigvitals.inputs.values import Address
from rigvitals.system.cgroups import Tree
from rigvitals.system.discovery import has_foreign_pids
from rigvitals.system.kill_watcher import can_watch
from rigvitals.system.problems import NodeHealth
from rigvitals.ui.failures import describe, fix_for
from rigvitals.ui.health import problem_in_words
from rigvitals.ui.status import describe_problems

_KUBELET_FIX = "on a Kubernetes node, mount its folder and run as root"
_SEE_DRIVER = "mend the driver first"
_OWN_CHECKS = ("gpu", "kubelet", "perf", "textfile", "ipmi")
_STATES = {Effect.DOWN: "broken", Effect.PARTIAL: "limited", Effect.SKIPPED: "absent"}  # the worst first


class Check(NamedTuple):
    subject: str
    state: str  # works, limited, absent or broken
    finding: str
    fix: str = ""


def check_up(config: Config) -> list[Check]:
    logging.getLogger("rigvitals").disabled = True
    trial = replace(config, interval=0.5, collectors={}, enable=config.enable | {"perf"})
    with closing(Background(trial, reads_state_only=True)) as background:
        background.settle(Options(timeout_s=config.gpu_timeout).start_s)
        unread = background.registry.gpu and background.registry.gpu.is_starting
        results = background.call(background.scheduler.results)
    gpu = results.get("gpu")
    failure = gpu and (gpu.down or (Failure(Cause.DRIVER_STARTING) if unread else None))
    checks = [
        driver_check(failure, "; ".join(gpu.notes)) if gpu else _of("driver", None),
        *map(_gpu, (gpu and gpu.reading) or ()),
        _cgroups(config),
        _pid_namespace(config),
        _of("kubelet socket", results.get("kubelet"), "it answers", _KUBELET_FIX),
        _of("perf counters", results.get("perf"), "they count; use --enable perf"),
        *(_port(address) for address in (config.listen, *(config.also_listen or ())) if not config.systemd_socket),
        *_node(results["health"].reading if "health" in results else None),
    ]
    others = [_of(name, result) for name, result in results.items() if name not in _OWN_CHECKS]
    working = [check.subject for check in others if check.state == "works" and results[check.subject].samples]
    checks.append(Check("host", "works", ", ".join(working) or "nothing"))
    checks += [check for check in others if check.state != "works"]
    return checks + ([_of("textfile", results.get("textfile"), "all files are good")] if config.textfile_dir else [])


def _of(subject: str, result: Result | None, good: str = "", fix: str = "") -> Check:
    if result is None:
        return Check(subject, "absent", "its collector is turned off", "if you want it, take it out of `disable`")
    for effect, state in _STATES.items():
        if failures := [failure for failure in result.failures if failure.cause.effect is effect]:
            return Check(subject, state, "; ".join(map(describe, failures[:5])), fix_for(failures[0]) or fix)
    return Check(subject, "works", good)


def driver_check(failure: Failure | None, found: str = "") -> Check:
    if failure is None:
        return Check("driver", "works", found or "it answers")
    finding = "it did not answer in time" if failure.cause is Cause.DRIVER_STARTING else describe(failure, True)
    return Check("driver", "absent" if failure.cause is Cause.NO_DRIVER else "broken", finding, fix_for(failure))


def _gpu(status: GpuStatus) -> Check:
    gpu, subject = status.reading, f"GPU {status.reading.index}"
    _, reasons, advice = describe_problems(status.problems) or ("", "", "")
    if gpu.failed_by(Cause.GPU_ASLEEP) and not reasons:
        return Check(subject, "works", "it is asleep, and was not woken")
    if not gpu.up:
        return Check(
            subject, "broken", reasons or "it does not answer", fix_for(gpu.failure) if gpu.failure else _SEE_DRIVER
        )
    if reasons:
        return Check(subject, "limited" if status.healthy else "broken", reasons, advice)
    lacks = ", ".join(name.removeprefix("gpu_") for name in gpu.unsupported)
    return Check(subject, "works", gpu.info.name + (f"; it has no {lacks}" if lacks else ""))


def _node(health: NodeHealth | None) -> Iterator[Check]:
    """The GPUs and the driver have their own lines."""
    for problem in health.problems if health else ():
        is_told = problem.component == "driver" or (problem.component == "gpu" and problem.reason != "missing")
        if not is_told and (words := describe_problems({problem.reason: problem.action})):
            yield Check("node", "broken" if problem.needs_operator else "limited", problem_in_words(problem), words[2])
    for check, why in health.unchecked if health else ():
        yield Check("health check", "absent", f"{check}: {describe(why)}", fix_for(why) or "see docs/node-health.md")


def _cgroups(config: Config) -> Check:
    root = cgroup_root(config)
    tree = Tree(root)
    if not ((root / "cgroup.controllers").exists() or not tree.v2):
        return Check(
            "cgroups", "absent", f"there is no tree at {root}", "mount the host's /sys/fs/cgroup and set --cgroupfs"
        )
    count = sum(not place.container_id for place, _ in tree.workloads())
    finding = f"v{2 if tree.v2 else 1} at {root}, with {count} pods, containers or jobs"
    if can_watch(tree):
        return Check("cgroups", "works", finding)
    finding += "; it is read-only, so a kill that ends one of them may be counted for the node only"
    return Check("cgroups", "limited", finding, "move to cgroup v2, or let the daemon write to the memory cgroups")


def _pid_namespace(config: Config) -> Check:
    if has_foreign_pids(config.procfs):
        finding = "a container's, so GPU processes outside it cannot be named"
        return Check("PID namespace", "limited", finding, "run with hostPID: true, or --pid=host")
    return Check("PID namespace", "works", "the host's")


def _port(address: Address) -> Check:
    try:
        open_socket(address).close()
    except InputError as error:
        if _is_our_daemon(address.port):
            return Check("port", "works", f"rigvitals is serving on {address}")
        finding, _, fix = str(error).rpartition("; ")
        return Check("port", "broken", finding, f"unless rigvitals is what runs there, {fix}")
    return Check("port", "works", f"{address} is free")


def _is_our_daemon(port: int) -> bool:
    with suppress(psutil.Error, OSError):
        for socket in psutil.net_connections("tcp"):
            if socket.status == psutil.CONN_LISTEN and socket.laddr and socket.laddr.port == port and socket.pid:
                return any(Path(word).name == "rigvitals" for word in psutil.Process(socket.pid).cmdline()[:3])
    return False
