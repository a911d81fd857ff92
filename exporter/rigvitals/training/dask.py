"""The readings of a whole Dask cluster."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from distributed import Client

from rigvitals.system.files import read_line
from rigvitals.training import arguments, forwarding
from rigvitals.training.notices import warn_once
from rigvitals.training.probe import snapshot
from rigvitals.training.readings import (
    AllocatorReading,
    GpuReading,
    HostReading,
    ProcessReading,
    Snapshot,
    describe_gpu,
    flatten,
    flatten_gpu,
)

__all__ = ["ClusterSnapshot", "forward_records", "gather"]

_SUMS = {
    "hosts": ("memory_used_bytes", "memory_total_bytes"),
    "processes": ("rss_bytes",),
    "gpus": ("memory_used_bytes", "memory_total_bytes", "power_watts"),
}


@dataclass(frozen=True)
class ClusterSnapshot:
    """Each host, process and GPU once, however many workers share it."""

    hosts: tuple[HostReading, ...]
    processes: tuple[ProcessReading, ...]
    gpus: tuple[GpuReading, ...]  # with the allocators of all their processes added up
    workers: Mapping[str, Snapshot]  # by address
    notes: tuple[str, ...] = ()

    def as_dict(self) -> dict[str, float]:
        """Counts and sums such as `gpus/power_watts`, then each host and GPU. A sum that lacks a part is left out."""
        flat: dict[str, float] = {"workers/count": len(self.workers)}
        for group, fields in _SUMS.items():
            members = getattr(self, group)
            flat[f"{group}/count"] = len(members)
            for field in fields if members else ():
                if (total := _sum(members, field)) is not None:
                    flat[f"{group}/{field}"] = total
        for number, host in enumerate(self.hosts):
            flat |= flatten(f"host{number}", host)
        for gpu in self.gpus:
            flat |= flatten_gpu(str(gpu.uuid), gpu)
        return flat

    def __str__(self) -> str:
        gpus = (describe_gpu(str(gpu.uuid)[:12], gpu) for gpu in self.gpus)
        return " | ".join((f"workers: {len(self.workers)}", *map(str, self.hosts), *gpus))


def gather(client: Any = None, timeout_s: float = 10) -> ClusterSnapshot:
    """Takes a snapshot on every worker of the given client, or of the current one.

    A worker that fails or takes longer than `timeout_s` is left out, with a warning. An asynchronous client awaits it.
    """
    timeout_s = arguments.seconds("timeout_s", timeout_s, 0.001, 3600)
    client = _checked(client)
    cluster: ClusterSnapshot = client.sync(_gather, client, timeout_s)
    return cluster


def forward_records(client: Any) -> None:
    """Lets the records of XGBoost's `VitalsCallback` come through a client that is not the current one."""
    forwarding.listen(_checked(client))


def _checked(client: Any) -> Any:
    if client is not None and not isinstance(client, Client):
        raise TypeError(f"client must be a distributed.Client, not {client!r}")
    return client or Client.current()


async def _gather(client: Any, timeout_s: float) -> ClusterSnapshot:
    answers: dict[str, tuple[str, Snapshot]] = {}
    notes = []

    async def attempt(who: str, call: Any) -> Any:
        try:
            return await asyncio.wait_for(call, timeout_s)
        except Exception as error:
            cause = "it did not answer in time" if isinstance(error, asyncio.TimeoutError) else repr(error)
            notes.append(f"no readings from {who}: {cause}")
            warn_once(notes[-1], about=who)
            return {}

    addresses = sorted(await attempt("the Dask scheduler", client.nthreads()))
    calls = (attempt(f"the worker {address}", client.run(_read_worker, workers=[address])) for address in addresses)
    for answer in await asyncio.gather(*calls):
        answers |= answer
    return _merge(answers, notes)


async def _read_worker() -> tuple[str, Snapshot]:
    """Containers on one machine differ in name but share its CPUs and memory, so the boot id tells hosts apart."""
    taken = await asyncio.to_thread(snapshot)  # the worker's event loop must not wait for a driver
    return read_line("/proc/sys/kernel/random/boot_id") or taken.host.name, taken


def _merge(answers: Mapping[str, tuple[str, Snapshot]], notes: list[str]) -> ClusterSnapshot:
    hosts = {machine: taken.host for machine, taken in answers.values()}
    # Workers may be threads of one process.
    processes = {(machine, taken.host.name, taken.process.pid): taken for machine, taken in answers.values()}
    views: dict[str, list[GpuReading]] = {}
    for taken in processes.values():
        notes += [f"{taken.host.name}: {note}" for note in taken.notes]
        for gpu in taken.gpus:
            if gpu.uuid:
                views.setdefault(gpu.uuid, []).append(gpu)
    return ClusterSnapshot(
        tuple(hosts.values()),
        tuple(taken.process for taken in processes.values()),
        tuple(_merge_gpu(views[uuid]) for uuid in sorted(views)),
        {address: taken for address, (_, taken) in answers.items()},
        tuple(dict.fromkeys(notes)),
    )


def _merge_gpu(views: list[GpuReading]) -> GpuReading:
    pools: dict[str, list[AllocatorReading]] = {}
    for allocator in (allocator for view in views for allocator in view.allocators):
        pools.setdefault(allocator.name, []).append(allocator)
    fields = ("used_bytes", "peak_bytes", "pool_bytes")
    allocators = tuple(AllocatorReading(name, *(_sum(same, f) for f in fields)) for name, same in pools.items())
    return replace(max(views, key=lambda view: len(flatten("", view))), allocators=allocators)


def _sum(readings: Any, field: str) -> Any:
    values = [getattr(reading, field) for reading in readings]
    return None if None in values else sum(values)
