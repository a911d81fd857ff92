"""CPU time a round and memory, for each part of the daemon, on a usual large node and on ten times that.

Run `python -m benchmarks.scale`, with `--profile PART` to see where one part's time goes.

The node is made up: a tree of plain files with the kernel's content, and the stand-in driver. So the figures are
our own work and its system calls, without the time that a kernel or a driver takes to work an answer out.
"""

import argparse
import cProfile
import gc
import os
import pstats
import statistics
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import psutil

from rigvitals.collectors import run_once
from rigvitals.daemon.config import load_config
from rigvitals.daemon.registry import Registry
from rigvitals.daemon.server import tune_garbage_collection
from rigvitals.metrics.encoding import Format
from rigvitals.metrics.snapshot import Batch, Snapshot
from tests.support import driver as stand_in
from tests.support.cluster import GIB, Kubelet, Node, pod_resources
from tests.support.scrapes import write_tree

GPUS, CPUS, PODS, PROCESSES, DISKS, PORTS = 8, 256, 110, 2000, 8, 8
WARM_UP_ROUNDS = 3
WORKER, ENCODING, RESHAPING, GARBAGE = "gpu worker", "encoding", "encoding, new series", "garbage collection"
_MEMORY_STAT = (  # the rest of a 6.8 kernel's lines
    "file kernel kernel_stack pagetables sec_pagetables percpu sock vmalloc zswap zswapped file_mapped file_dirty "
    "file_writeback swapcached anon_thp file_thp shmem_thp inactive_anon active_anon active_file unevictable "
    "slab_reclaimable slab_unreclaimable slab workingset_refault_anon workingset_refault_file workingset_activate_anon "
    "workingset_activate_file workingset_restore_anon workingset_restore_file workingset_nodereclaim pgscan pgsteal "
    "pgscan_kswapd pgscan_direct pgscan_khugepaged pgsteal_kswapd pgsteal_direct pgsteal_khugepaged pgrefill "
    "pgactivate pgdeactivate pglazyfree pglazyfreed zswpin zswpout zswpwb thp_fault_alloc thp_collapse_alloc thp_swpout"
)
_PRESSURE = "".join(f"{extent} avg10=0.00 avg60=0.00 avg300=0.00 total=2500000\n" for extent in ("some", "full"))


class Cost(NamedTuple):
    cpu_ms: float
    memory_kib: float
    series: int
    calls: int


def build_node(root: Path, times: int) -> Node:
    """Each pod has a sandbox and one container, and every other pod a sidecar too."""
    node, pods = Node(root), PODS * times
    for number in range(pods):
        name = f"pod-{number}"
        paths = [node.cgroup(node.pod_path(name), limit=8 * GIB, quota=4)]
        paths.append(node.pod(name, "sandbox", logs=False, anon=2**16))
        paths.append(node.pod(name, limit=8 * GIB, quota=4, pids=range(10 + number, 10 + PROCESSES * times, pods)))
        paths += [node.pod(name, "sidecar", limit=GIB)] * (number % 2)
        for path in paths:
            folder = root / f"cgroup{path}"
            stat = (folder / "memory.stat").read_text() + "".join(f"{key} 123456\n" for key in _MEMORY_STAT.split())
            files = {"memory.stat": stat, "cgroup.events": "populated 1\nfrozen 0\n", "cpuset.cpus.effective": "0-255"}
            write_tree(folder, files | {f"{what}.pressure": _PRESSURE for what in ("cpu", "memory", "io")})
    write_tree(root, _host_files(times) | _cpu_files(times) | _device_files(times))
    return node


def _host_files(times: int) -> dict[str, str]:
    disks, ports, pods = range(DISKS * times), range(PORTS * times), range(PODS * times)
    counters = " ".join(["123456789"] * 16)
    links = [*(f"eth{n}" for n in ports), *(f"veth{n:08x}" for n in pods)]
    mounts = [f"{n} 1 259:{n} / /data{n} rw - xfs /dev/nvme{n}n1 rw\n" for n in disks]
    mounts += [f"1 1 0:1 / /var/lib/kubelet/pods/{n}/{v} rw - tmpfs tmpfs rw\n" for n in pods for v in range(6)]
    stat = "".join(f"cpu{n} 9123456 123 712345 81234567 12345 0 2345 0 0 0\n" for n in range(CPUS * times))
    files = {
        "proc/stat": f"{stat}intr 1{' 0' * 2000 * times}\nctxt 1\nbtime 1\nprocesses 1\n",
        "proc/2/comm": "kthreadd",
        "proc/1/mountinfo": "".join(mounts),
        "proc/diskstats": "".join(f"259 {n} nvme{n}n1 {counters} 1\n" for n in disks),
        "proc/net/dev": "\n\n" + "".join(f"{name}: {counters}\n" for name in links),
        "proc/sys/fs/file-nr": "1 0 100",
    }
    files |= {f"proc/{name}": Path("/proc", name).read_text() for name in ("meminfo", "vmstat", "loadavg")}
    files |= {f"proc/pressure/{what}": _PRESSURE for what in ("cpu", "memory", "io")}
    files |= {f"data{n}/file": "" for n in disks}
    link = {"operstate": "up", "carrier": "1", "carrier_changes": "2", "mtu": "9000", "speed": "100000"}
    files |= {f"sys/class/net/{name}/{file}": value for name in links for file, value in link.items()}
    port = ("state", "rate", "counters/port_rcv_data", "counters/port_xmit_data", "counters/link_downed")
    files |= {f"sys/class/infiniband/mlx5_{n}/ports/1/{file}": "4" for n in ports for file in port}
    sensors = [(n // 64, n % 64, kind) for n in range(CPUS * times // 2) for kind in ("input", "label", "max", "crit")]
    return files | {f"sys/class/hwmon/hwmon{chip}/temp{n}_{kind}": "50000" for chip, n, kind in sensors}


def _cpu_files(times: int) -> dict[str, str]:
    cpus = range(CPUS * times)
    clock = {f"cpufreq/{name}_freq": "2600000" for name in ("scaling_cur", "scaling_min", "scaling_max", "cpuinfo_max")}
    clock |= {"cpufreq/scaling_governor": "powersave", "cpufreq/scaling_available_governors": "performance powersave"}
    clock |= {f"thermal_throttle/{part}_throttle_count": "3" for part in ("core", "package")}
    domains = "".join(f"domain{n} ffff{' 12345' * 36}\n" for n in range(3))
    files = {
        "proc/schedstat": "version 15\n" + "".join(f"cpu{n}{' 123456789' * 9}\n{domains}" for n in cpus),
        "proc/net/softnet_stat": "".join(f"{'0001e240 ' * 12}{n:08x}\n" for n in cpus),
        "proc/net/stat/nf_conntrack": "entries found invalid drop\n"
        + "00000021 00000000 0000000a 00000000\n" * len(cpus),
        "proc/sys/net/netfilter/nf_conntrack_max": "65536",
    }
    for n in cpus:
        place = {"topology/core_id": str(n % 64), "topology/physical_package_id": str(n // 128)}
        files |= {f"sys/devices/system/cpu/cpu{n}/{file}": value for file, value in (clock | place).items()}
    return files


def _device_files(times: int) -> dict[str, str]:
    pods, drive = range(PODS * times), ("state", "model", "serial", "nvme0n1/queue/logical_block_size", "nvme0n1/nuse")
    files = {
        "proc/net/arp": "\n" + "".join(f"10.0.0.1 0x1 0x2 cc:aa:dd:ee:aa:bb * veth{n:08x}\n" for n in pods),
        "proc/net/udp": "\n" + " 0: 00000000:0035 00000000:0000 07 00000000:00000000 00:00000000\n" * len(pods),
    }
    files |= {f"proc/net/{name}": Path("/proc/net", name).read_text() for name in ("snmp", "netstat", "sockstat")}
    for n in range(DISKS * times):
        files |= {f"sys/class/nvme/nvme{n}/{file}": "live" if file == "state" else "512" for file in drive}
        files[f"run/udev/data/b259:{n}"] = "E:ID_MODEL=drive\nE:ID_FS_TYPE=xfs\n"
    return files


class Daemon:
    """The daemon's parts, each as a function that does one round of it on this thread."""

    def __init__(self, node: Node, kubelet: Kubelet, times: int) -> None:
        flags = node.settings | {"rootfs": node.root, "sysfs": node.root / "sys", "enable": "processes"}
        flags |= {"pod_resources_socket": kubelet.socket, "max_workloads": 500 * times}
        flags["interval"] = "1h"  # so that no GPU goes stale, however long a round takes here
        self.batches: dict[str, Batch] = {}
        self.registry = Registry()
        self.readings: dict[str, object] = {}
        self.registry.reading = self.readings.get
        plans = self.registry.plans(load_config(None, {}, {name: str(value) for name, value in flags.items()}))
        self.parts: dict[str, Callable[[], int]] = {plan.name: self._collecting(plan) for plan in plans}
        self.parts |= {ENCODING: self._encode, RESHAPING: self._encode_new_series}

    def _collecting(self, plan) -> Callable[[], int]:
        def collect() -> int:
            result = run_once(plan.collector)
            if result.down and plan.name != "gpu":  # whose start is waited for
                raise SystemExit(f"{plan.name}: {result.down}")
            samples, self.readings[plan.name] = result.samples, result.reading
            self.batches[plan.name] = Batch(samples, self.batches.get(plan.name))
            return len(samples)

        return collect

    def _encode(self) -> int:
        Snapshot(self.batches).body(Format.OPENMETRICS, gzip=True)
        return 0

    def _encode_new_series(self) -> int:
        """The scrape after a pod has come or gone. The series are put back unmeasured, by `round`."""
        for name in ("workloads", "analysis"):
            self.batches[name] = Batch(self.batches[name].samples[:-1], self.batches[name])
        return self._encode()

    def start(self, gpus: int) -> None:
        deadline = time.monotonic() + 120
        while sum(gpu.up for gpu in self.registry.gpus()) < gpus:
            if time.monotonic() > deadline:
                raise SystemExit("the stand-in driver did not start")
            self.parts["gpu"]()
            time.sleep(0.2)

    def round(self, measure: Callable[[str, Callable[[], int]], object] = lambda _, part: part()) -> None:
        for name, part in self.parts.items():
            if name == RESHAPING:
                usual = dict(self.batches)
                measure(name, part)
                self.batches |= {key: Batch(batch.samples, batch) for key, batch in usual.items()}
                self._encode()
            else:
                measure(name, part)


def time_rounds(daemon: Daemon, rounds: int) -> dict[str, tuple[float, int]]:
    """Each part's mean CPU time in ms, and its series. Garbage collection is a part, whichever other sets it off."""
    spent: dict[str, list[float]] = {}
    series, collecting_s = {}, 0.0

    def see_collection(phase: str, _: object) -> None:
        nonlocal collecting_s
        collecting_s += time.process_time() * (1 if phase == "stop" else -1)

    def measure(name: str, part: Callable[[], int]) -> None:
        began = time.process_time() - collecting_s
        series[name] = part()
        spent.setdefault(name, []).append(1000 * (time.process_time() - collecting_s - began))

    gc.callbacks.append(see_collection)
    for _ in range(rounds):
        daemon.round(measure)
    gc.callbacks.remove(see_collection)
    spent[GARBAGE] = [1000 * collecting_s / rounds]
    # Apart, and back to back: between rounds the worker drains the driver's buffers, which goes by the second.
    (worker,) = daemon.registry.worker_pids()
    for _ in range(rounds):
        before = so_far = _cpu_ms(worker)
        daemon.parts["gpu"]()
        while so_far + 0.5 < (so_far := _cpu_ms(worker)):  # the collector does not wait for GPUs that are slow
            time.sleep(0.02)
        spent.setdefault(WORKER, []).append(so_far - before)
    return {name: (statistics.mean(spent[name]), series.get(name, 0)) for name in spent}


def _cpu_ms(pid: int) -> float:
    return 1000 * time.clock_gettime(~pid << 3 | 2)  # the kernel's id for the CPU clock of a process


def count_calls(daemon: Daemon) -> dict[str, int]:
    """Function calls in a round: a measure of work that neither the CPU's caches nor the garbage collector bend."""
    calls = {}

    def measure(name: str, part: Callable[[], int]) -> None:
        (profile := cProfile.Profile()).runcall(part)
        calls[name] = pstats.Stats(profile).total_calls

    daemon.round(measure)
    return calls


def weigh(daemon: Daemon, gpus: int) -> dict[str, float]:
    """In KiB, what each part still holds after its first rounds, with its samples. The worker's is its own PSS."""
    held: dict[str, float] = {}

    def measure(name: str, part: Callable[[], int]) -> None:
        before = tracemalloc.get_traced_memory()[0]
        part()
        gc.collect()  # which also empties Python's stores of spare tuples and floats
        held[name] = held.get(name, 0) + (tracemalloc.get_traced_memory()[0] - before) / 1024

    tracemalloc.start()
    measure("gpu", lambda: daemon.start(gpus))
    for name, part in daemon.parts.items():  # one by one, or a part would be credited with freeing another's samples
        for _ in range(WARM_UP_ROUNDS if name != RESHAPING else 0):
            measure(name, part)
    tracemalloc.stop()
    return held | {WORKER: psutil.Process(*daemon.registry.worker_pids()).memory_full_info().pss / 1024}


def run(times: int, rounds: int, profiled: str | None) -> dict[str, Cost]:
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        root, gpus, kubelet = Path(folder), GPUS * times, Kubelet()
        node = build_node(root / "node", times)
        driver = stand_in.Driver(stand_in.build(root), root)
        driver.install(*(stand_in.hopper(n, **{"compute.0": f"{10 + n} {GIB}"}) for n in range(gpus)))
        os.environ.update(driver.environment)
        kubelet.reply = pod_resources({f"pod-{n}": [stand_in.uuid(n)] * (n < gpus) for n in range(PODS * times)})
        daemon = Daemon(node, kubelet, times)
        try:
            daemon.parts["kubelet"]()  # which loads its libraries, and they are no part of the node's size
            held = weigh(daemon, gpus)
            gc.collect()
            if profiled:
                profile = cProfile.Profile()
                for _ in range(rounds):
                    daemon.round(lambda name, part: profile.runcall(part) if name == profiled else part())
                pstats.Stats(profile).sort_stats("tottime").print_stats(25)
            timed, calls = time_rounds(daemon, rounds), count_calls(daemon)
            return {name: Cost(ms, held.get(name, 0), n, calls.get(name, 0)) for name, (ms, n) in timed.items()}
        finally:
            daemon.registry.gpu.close()
            kubelet.close()


def print_table(usual: dict[str, Cost], large: dict[str, Cost], times: int) -> None:
    def summed(costs: dict[str, Cost], names: list[str]) -> Cost:
        return Cost(*map(sum, zip(*(costs[name] for name in names), strict=True)))

    small = [name for name in usual if max(usual[name].cpu_ms, large[name].cpu_ms) < 0.5]
    rows = {name: [name] for name in usual if name not in small} | {f"{len(small)} others": small}
    rows["all, with steady series"] = [name for name in usual if name != RESHAPING]
    print(f"| part | series | at {times}x | CPU ms | at {times}x | ratio | KiB | at {times}x | ratio | calls |")
    print("|---|" + "--:|" * 9)
    for title, names in rows.items():
        a, b = summed(usual, names), summed(large, names)
        series = f"{a.series:,} | {b.series:,}" if a.series else " | "
        memory = f"{a.memory_kib:,.0f} | {b.memory_kib:,.0f} | {b.memory_kib / a.memory_kib:.1f}" if a[1] else " | | "
        cpu = f"{a.cpu_ms:.1f} | {b.cpu_ms:.1f} | {b.cpu_ms / a.cpu_ms:.1f}"
        calls = f"{b.calls / a.calls:.1f}" if a.calls else ""
        print(f"| {title} | {series} | {cpu} | {memory} | {calls} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--times", type=int, default=10, help="how much larger the second node is")
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--profile", metavar="PART", help="profile this part on the second node")
    arguments = parser.parse_args()
    tune_garbage_collection()
    usual = run(1, arguments.rounds, None)
    print_table(usual, run(arguments.times, arguments.rounds, arguments.profile), arguments.times)


if __name__ == "__main__":
    main()
