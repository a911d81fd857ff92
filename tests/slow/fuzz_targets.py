"""What each parser must do with any bytes at all. A target raises only if the parser has broken its promise."""

import asyncio
import base64
import copy
import functools
import io
import json
import logging
import math
import time
from collections.abc import Callable
from contextlib import closing, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

import bcrypt
import h2.config
import h2.connection
import uvicorn
from uvicorn.server import ServerState

from rigvitals.analysis.analyzer import Analyzer, Readings
from rigvitals.autoscale.policy_file import read_policy
from rigvitals.autoscale.trace import build_trace
from rigvitals.autoscale.trace_file import read_trace
from rigvitals.cli import anomalies, report
from rigvitals.collectors import run_once, textformat  # noqa: F401  (loaded late otherwise, and so not traced)
from rigvitals.collectors.gpu.dcgm import Compat, parse_counters
from rigvitals.collectors.gpu.history import GpuHistory
from rigvitals.collectors.workloads.collector import Settings, WorkloadCollector
from rigvitals.collectors.workloads.kubelet import holders
from rigvitals.daemon.access import Access, load_access
from rigvitals.daemon.analysis import as_samples
from rigvitals.daemon.config import load_config
from rigvitals.daemon.connections import bounded_protocol
from rigvitals.daemon.guard import Guard
from rigvitals.daemon.registry import Registry
from rigvitals.daemon.routes import make_app
from rigvitals.errors import InputError
from rigvitals.failures import Cause
from rigvitals.gpu.health_file import HealthFile
from rigvitals.gpu.nvidia.kernel_log import parse_message
from rigvitals.gpu.reading import GpuProcess, Xid
from rigvitals.metrics.encoding import Format
from rigvitals.metrics.snapshot import Batch, Snapshot
from rigvitals.system import podresources
from rigvitals.system.cgroup_paths import parse_cgroup_path, parse_membership
from rigvitals.system.host import HostReading
from rigvitals.system.kernel_log import KernelLog
from rigvitals.system.workloads import WorkloadsReading
from rigvitals.ui.overview import overview
from tests.support.cluster import Node, container_id, pod_resources, pod_uid
from tests.support.needs import ROOT
from tests.support.readings import gpu_reading
from tests.support.scrapes import Scrape, write_tree


class Target(NamedTuple):
    prepare: Callable[[Path], Callable[[bytes], None]]  # given an empty folder to work in
    seeds: Callable[[], list[bytes]]


TARGETS: dict[str, Target] = {}
# Mutation alone never makes a long run, so in text each of these bytes stands for one.
RUNS = {b"\x01": b"9" * 400, b"\x02": b"9" * 5000, b"\x03": b" " * 60_000}
WORDS = [*RUNS, b"nan", b"inf", b"-1", b"1e999", b"1e29", b"1e-320", b"\xff", b"\r", b"\\ud800", b"null", b"true"]
WORDS += ["²".encode(), "٣".encode(), "\u2028".encode(), b"Infinity", b"[]", b"{}", b"18446744073709551616"]


def target(*seeds):
    """Each seed is bytes, or a function that gives a list of them."""

    def register(prepare):
        def all_seeds():
            return [each for seed in seeds for each in (seed() if callable(seed) else [seed])]

        TARGETS[prepare.__name__] = Target(prepare, all_seeds)
        return prepare

    return register


def expanded(data):
    for short, run in RUNS.items():
        data = data.replace(short, run, 2)
    return data


def check_scrape(samples):
    Scrape(Snapshot({"": Batch(samples)}).body(Format.OPENMETRICS).decode(), openmetrics=True)


def one_round(collector):
    """A collector may give up with a sentence of its own, but with no exception of Python's."""
    result = run_once(collector)
    assert [failure for failure in result.failures if failure.cause in (Cause.BUG, Cause.UNREADABLE)] == []
    return result


def as_readings(file, result):
    part = {"cpu": "cpu", "meminfo": "memory", "diskstats": "disks", "netdev": "network"}.get(file.partition("/")[0])
    if part:
        return Readings(HostReading(**{part: result.reading}))
    return Readings(workloads=result.reading.living if isinstance(result.reading, WorkloadsReading) else ())


def daemons_collectors(**settings):
    plans = Registry().plans(load_config(None, {}, {name: str(value) for name, value in settings.items()}))
    return {plan.name: plan.collector for plan in plans}


# The kernel's files. An input's first byte picks the file, and the rest is its content.
FILES = ("host_files", "cgroup_v2_files", "cgroup_v1_files")


def numbered(files):
    return lambda: [bytes([number]) + content.encode() for number, content in enumerate(files.values())]


def replacing_one(root, files, collect):
    names = list(files)
    write_tree(root, files)
    usual = {name: one_round(collect(name)) for name in names}

    def run(data):
        name = names[data[0] % len(names) if data else 0]
        (root / name).write_bytes(expanded(data[1:]))
        try:
            samples = (result := one_round(collect(name))).samples
        finally:
            (root / name).write_text(files[name])
        if set(samples) <= set(usual[name].samples):  # nothing new to check, which is most of the time
            return
        assert all(math.isfinite(value) for _, _, value in samples)
        analyzer = Analyzer()
        analyzer.update(as_readings(name, usual[name]))
        findings = analyzer.update(as_readings(name, result))
        json.dumps(overview(findings), allow_nan=False)
        check_scrape([*samples, *as_samples(findings)])

    return run


_PRESSURE = "some avg10=0.00 avg60=0.00 total=25\nfull avg10=0.00 total=1\n"
_PID_STAT = "7 (a (b) S 1 1 1 0 -1 0 70 0 7 0 200 100 0 0 20 0 1 0 100 0 1000 0\n"
_HOST = {
    "cpu proc/stat": "cpu 1 2 3 4\ncpu0 1 0 1 1 0 0 0 0 0 0\ncpu1 1 0 1 1 0\nintr 5 1 2\nctxt 7\nbtime 1\n",
    "stat proc/stat": "cpu0 1 0 1 1 0 0 0 0 0 0\nintr 5 1 2\nctxt 7\nbtime 1\nprocs_running 2\n",
    "loadavg proc/loadavg": "0.10 0.20 0.30 1/100 4242\n",
    "meminfo proc/meminfo": "MemTotal: 100 kB\nMemAvailable: 50 kB\nActive(anon):5 kB\nHugePages_Total: 0\n",
    "vmstat proc/vmstat": "pgfault 5\noom_kill 0\npswpin 1\n",
    "pressure proc/pressure/io": _PRESSURE,
    "diskstats proc/diskstats": " 8 0 sda 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17\n",
    "filesystem proc/1/mountinfo": "1 1 8:1 / / rw shared:1 - ext4 /dev/sda rw\n2 1 0:5 / /a\\040b ro - nfs s:/ ro\n",
    "netdev proc/net/dev": "a\nb\n eth0: 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16\n",
    "filefd proc/sys/fs/file-nr": "100\t0\t9223372036854775807\n",
    "uname etc/hostname": "# comment\nnode-1\n",
    "processes proc/7/stat": _PID_STAT,
    "netclass sys/class/net/eth0/operstate": "up\n",
    "netclass sys/class/net/eth0/carrier_changes": "2\n",
    "infiniband sys/class/infiniband/mlx/ports/1/rate": "2.5 Gb/sec (1X SDR)\n",
    "infiniband sys/class/infiniband/mlx/ports/1/counters/port_rcv_data": "5\n",
    "hwmon sys/class/hwmon/hwmon0/name": "coretemp\n",
    "hwmon sys/class/hwmon/hwmon0/temp1_input": "50000\n",
    "hwmon sys/class/hwmon/hwmon0/temp1_label": "Core 0\n",
    "rapl sys/class/powercap/intel-rapl:0/name": "package-0\n",
    "rapl sys/class/powercap/intel-rapl:0/energy_uj": "5\n",
    "netstat proc/net/snmp": "Tcp: MaxConn InSegs\nTcp: -1 5\nUdp: InErrors\nUdp: 0\n",
    "netstat proc/net/snmp6": "Ip6InOctets \t460\nUdp6NoPorts 1\n",
    "sockstat proc/net/sockstat": "sockets: used 229\nTCP: inuse 4 tw 4 mem 1\n",
    "softnet proc/net/softnet_stat": "00049279 00000000 00000001" + " 00000000" * 10 + "\n",
    "conntrack proc/sys/net/netfilter/nf_conntrack_max": "65536\n",
    "conntrack proc/net/stat/nf_conntrack": "entries found drop\n00000021 00000000 0000000a\n",
    "arp proc/net/arp": "IP address\n192.0.2.1 0x1 0x2 cc:aa:dd:ee:aa:bb * eth0\n",
    "udp_queues proc/net/udp": "sl\n 0: 00000000:0016 00000000:0000 0A 00000015:00000002 00:00000000\n",
    "nfs proc/net/rpc/nfs": "net 70 70 69 45\nrpc 5 1 5\nproc3 22 0 1 2\n",
    "nfsd proc/net/rpc/nfsd": "rc 0 6 18622\nth 8 0 0.000\nproc4ops 72 0 0 0 1098\n",
    "schedstat proc/schedstat": "version 15\ncpu0 0 0 5 3 4 2 2045936778 343796328 4767\ndomain0 3 1\n",
    "mdadm proc/mdstat": "Personalities : [raid1]\nmd0 : active raid1 sda[0] sdb[1](F)\n"
    "      248896 blocks [2/1] [U_]\n      [=>..]  recovery =  8.5% (167/248896) finish=1min\n",
    "bonding sys/class/net/bonding_masters": "bond0\n",
    "bonding sys/class/net/bond0/bonding/slaves": "eth0 eth1\n",
    "interrupts proc/interrupts": "  CPU0 CPU2\n 0: 18 0 IO-APIC 2-edge timer\nNMI: 4 5 Non-maskable\nERR: 0\n",
    "mountstats proc/1/mountinfo": "1 1 0:5 / /a rw - nfs4 s:/ rw,addr=192.0.2.1\n",
    "mountstats proc/1/mountstats": "device s:/ mounted on /a with fstype nfs4 statvers=1.1\n\tage:\t9\n"
    "\txprt:\ttcp 832 0 1 0 11 6428 6428 0 12154 0\n\tper-op statistics\n\t READ: 1 1 0 2 3 6 79 80\n",
}


@target(numbered(_HOST))
def host_files(root):
    def collect(path):
        name = path.partition("/")[0].partition(" ")[0]
        collector = collectors[name]
        if name in ("cpu", "processes"):  # it remembers, so each input gets one that has seen the usual files alone
            return copy.deepcopy(collector)
        return collector

    # Each collector has a tree of its own, so that one file's name can stand for two inputs.
    files = {name.replace(" ", "/"): content for name, content in _HOST.items()}
    collectors = {}
    write_tree(root, files)
    for name in {name.partition("/")[0] for name in files}:
        trees = {"procfs": root / name / "proc", "sysfs": root / name / "sys", "rootfs": root / name}
        collectors[name] = daemons_collectors(**trees, enable="processes,interrupts,mountstats")[name]
        one_round(collectors[name])
    return replacing_one(root, files, collect)


_POD = f"/kubepods/pod{pod_uid('a')}"
_JOB = "/slurmstepd.scope/sEKNKTV3WPV500"
_OF_PROCESSES = {
    "proc/7/stat": _PID_STAT,
    "proc/7/cgroup": f"4:memory:/../x\n0::{_POD}/{container_id('a')}\n",
    "proc/8/cgroup": "0::/user.slice\n",
    "proc/8/stat": _PID_STAT,
    "proc/8/status": "RssAnon:\t 3000 kB\nVmSwap: 0 kB\n",
    "proc/8/io": "read_bytes: 5\nwrite_bytes: 6\n",
    "proc/uptime": "5000.00 1.00\n",
    "proc/meminfo": "MemTotal: 100 kB\nMemAvailable: 50 kB\n",
}
_V2 = {
    "memory.current": "5\n",
    "memory.stat": "anon 5\nshmem 1\ninactive_file 1\npgfault 10\npgmajfault 1\n",
    "memory.max": "100\n",
    "memory.swap.current": "0\n",
    "memory.events": "oom_kill 1\n",
    "cgroup.events": "populated 1\n",
    "cpu.stat": "user_usec 5\nsystem_usec 5\nnr_periods 100\nnr_throttled 25\nthrottled_usec 1\n",
    "cpu.max": "50000 100000\n",
    "cpuset.cpus.effective": "0-3,8\n",
    "io.stat": "8:0 rbytes=100 wbytes=200 rios=1\n",
    "io.pressure": _PRESSURE,
}
_V1 = {
    "memory/memory.stat": "rss 1\ntotal_rss 5\ntotal_inactive_file 1\ntotal_swap 4\n",
    "memory/memory.limit_in_bytes": "9223372036854771712\n",
    "memory/memory.oom_control": "oom_kill 0\n",
    "cpu,cpuacct/cpuacct.stat": "user 3\nsystem 5\n",
    "cpu,cpuacct/cpu.cfs_quota_us": "50000\n",
    "cpu,cpuacct/cpu.cfs_period_us": "100000\n",
    "blkio/blkio.throttle.io_service_bytes": "8:0 Read 101\n8:0 Write 202\n",
}
_CGROUPS = {
    2: {f"cgroup{_POD}/{name}": content for name, content in _V2.items()}
    | _OF_PROCESSES
    | {f"cgroup{_JOB}/step_0/slurm/cgroup.procs": "9\n", "proc/9/cmdline": "slurmstepd: [77.0]\0"},
    1: {"cgroup/" + name.replace("/", f"{_POD}/"): content for name, content in _V1.items()},
}


def _workloads(root, version):
    Node(root, version)
    write_tree(root, {"proc/2/comm": "kthreadd"})
    settings = Settings(root / "proc", root / "sys", root / "cgroup", root / "log/pods", False, 500)

    def gpus():
        return [gpu_reading(time.monotonic(), watts=300, processes=(GpuProcess(7, 1), GpuProcess(8, 1)))]

    def collect(_):
        return lambda: WorkloadCollector(settings, gpus, list)()

    return replacing_one(root, _CGROUPS[version], collect)


@target(numbered(_CGROUPS[2]))
def cgroup_v2_files(root):
    return _workloads(root, 2)


@target(numbered(_CGROUPS[1]))
def cgroup_v1_files(root):
    return _workloads(root, 1)


@target(
    f"0::/kubepods.slice/kubepods-pod{pod_uid('a').replace('-', '_')}.slice/crio-{container_id('a')}.scope".encode(),
    f"4:cpu,memory:/docker/{container_id('a')}{_POD}/{container_id('b')} (deleted)\n0::/".encode(),
    f"0::/system.slice{_JOB}/step_0".encode(),
    b"3:memory:/slurm_n1/uid_5/job_77/step_batch",
)
def cgroup_paths(_):
    def run(data):
        path = parse_membership(expanded(data).decode(errors="surrogateescape")) or ""
        if place := parse_cgroup_path(path):
            assert path.startswith(place.root)
            assert place.uid.replace("-", "_") in place.root.replace("-", "_")
            assert place.container_id in path

    return run


@target(
    b"3,1,2,-;NVRM: Xid (PCI:0000:3b:00): 79, pid=1, GPU has fallen off the bus\nNVRM: Xid (0000:1A:00 GPU-I:1): 13\n"
)
def kernel_log(root):
    def run(data):
        (root / "log").write_bytes(b"")
        with closing(KernelLog(root / "log")) as log:
            assert log.read() == []
            (root / "log").write_bytes(expanded(data))
            xids = [xid for record in log.read() if isinstance(xid := parse_message(record.text, 0), Xid)]
            assert len(xids) <= expanded(data).count(b"NVRM: ")
            assert all(0 <= xid.code < 10_000 for xid in xids)
            assert log.read() == []

    return run


# What other programs and people write


@target(
    b'# HELP a_total A.\n# TYPE a_total counter\na_total{x="1",y="\\n\\""} 5\nb 1.5e3\n',
    b'# TYPE h histogram\nh_bucket{le="1"} 1\nh_bucket{le="+Inf"} 2\nh_sum 3\nh_count 2\n',
    b'# TYPE s summary\ns{quantile="0.5"} NaN\ns_sum 0\ns_count 0\n# TYPE g gauge\n{"g",a="b"} -Inf\n',
)
def textfile(root):
    collector = daemons_collectors(textfile_dir=root)["textfile"]
    (root / "other.prom").write_text('# TYPE a_total counter\na_total{x="2"} 1\n')

    def run(data):
        (root / "fuzzed.prom").unlink(missing_ok=True)
        one_round(collector)  # or a file of the same size and time would count as unchanged
        (root / "fuzzed.prom").write_bytes(expanded(data))
        check_scrape(one_round(collector).samples)

    return run


@target(b'{"version": 1, "boot_id": null, "gpus": {"GPU-0": {"xids": [79], "energy_joules": 1.5}}}')
def saved_state(root):
    def run(data):
        (root / "gpu-health.json").write_bytes(expanded(data))
        history, reading, file = GpuHistory(), gpu_reading(0, joules=5), HealthFile(root, None)
        file.load(lambda _: history.health)
        history.see_reading(reading)
        assert file.save({"GPU-0": history.health}, file.position) is None
        check_scrape(history.samples(history.health.status(reading, 0), 30))

    return run


@target(b'# x\nDCGM_FI_DEV_POWER_USAGE, gauge, Power (in W).\n"DCGM_FI_DRIVER_VERSION";label;a\nDCGM_X\tcounter\n')
def dcgm_counters(_):
    def run(data):
        with suppress(InputError):
            counters = parse_counters(expanded(data).decode(errors="replace"), "counters.csv")
            check_scrape(list(Compat(counters, "host").samples(gpu_reading(0, watts=5), None)))

    return run


def reading_a_file(root, read, name="input"):
    """`read` may refuse the file only with the error that the command prints as one line."""

    def run(data):
        (root / name).write_bytes(expanded(data))
        # As on a terminal, text that is not Unicode cannot be printed.
        with (
            suppress(InputError),
            redirect_stdout(io.TextIOWrapper(io.BytesIO(), "utf-8")),
            redirect_stderr(io.StringIO()),
        ):
            read(root / name)

    return run


@target(
    b"listen: '[::1]:9484'\ninterval: 1m30s\ndemo: yes\nenable: [perf]\ndisable: cpu, stat\nmax_workloads: 5\n",
    b"collectors:\n  gpu: &t {interval: 1s, timeout: 2s}\n  cpu: *t\ndisk_exclude: '^(a|b){2}[c-d]\\d+$'\n",
    b'%YAML 1.1\n---\n? state_dir\n: !!str "a\\u0041\\x41"\nlog_level: >-\n  info\n',
)
def settings(root):
    def read(path):
        if b"dcgm_counters" not in path.read_bytes():  # which names a file to read
            config = load_config(path, {}, {})
            assert all(0 < seconds < math.inf for seconds in config.timing("gpu"))
            for value in vars(config).values():
                if isinstance(value, Path):
                    bytes(value)

    return reading_a_file(root, read)


@target(
    b"basic_auth_users:\n  a: $2b$04$" + b"a" * 53 + b"\nhttp_server_config:\n  headers: {X-Frame-Options: deny}\n",
    b"tls_server_config:\n  cert_file: input\n  key_file: input\n  min_version: TLS13\n  client_allowed_sans: [a]\n",
)
def web_config(root):
    return reading_a_file(root, load_access)


@target(lambda: [path.read_bytes() for path in sorted(ROOT.glob("deploy/autoscaling/*/policy.yaml"))])
def policy(root):
    return reading_a_file(root, lambda path: read_policy(path, print))


_SERIES = (
    b"timestamp,value\n2024-01-31 23:59:00,1.5\n2024-02-01T00:00:00.5+01:00,\n1706745700,2e3\n",
    b'title\n\xef\xbb\xbfTime;Value\n31.01.2024 11:59 pm;"1.234,5"\nMon, 1 Feb 2024 00:00:01 GMT;5 %\n',
    b"20240131235900\t1\n20240201000000\t2\n",
    b'"Time","a"\n1,891 MiB\n2,1.25 GiB\n"Time","b"\n1,-$1.5K\n2,"1 hour, 5 minutes ago"\n3,3 d 01:02:03\n4,0x1F\n',
    b"Pod,gpu,Date,Time,load\na,0,2024-01-31,23:59:00,2.5K req/s\nb,1,2024-01-31,23:59:00,5 req/s\n",
)


@target(*_SERIES)
def series(root):
    return reading_a_file(root, lambda path: anomalies.run(SimpleNamespace(file=str(path), decimal=None, column=None)))


@target(*_SERIES)
def chosen_series(root):
    return reading_a_file(root, lambda path: anomalies.run(SimpleNamespace(file=str(path), decimal=None, column=["b"])))


@target(
    *_SERIES,
    b'{"status":"success","data":{"result":[{"values":[[1700000000,"1"],[1700000060.5,"NaN"],[1,"2"]]}]}}',
    b'[{"metric":{"pod":"a"},"values":[[0,"1"]]},{"metric":{"pod":"b"},"values":[[0,"1"]]}]',
)
def load_trace(root):
    return reading_a_file(root, lambda path: build_trace("trace", read_trace(str(path), print), print, peak=5))


def _report(root):
    def read(path):
        outputs = {"html": str(root / "out.html"), "csv": str(root / "out.csv"), "force": True}
        report.run(SimpleNamespace(files=[str(path)], columns=None, json=False, **outputs))
        with redirect_stdout(io.StringIO()) as printed:
            report.run(SimpleNamespace(files=[str(path)], columns=None, json=True, html=None, csv=None))
        json.dumps(json.loads(printed.getvalue()), allow_nan=False)

    return reading_a_file(root, read)


def _recording():
    rows = [{"type": "header", "format": "rigvitals-recording", "version": 1, "scope": "command", "hz": 1}]
    for second in range(3):
        gpu = {"gpu": 0, "uuid": "G", "power_watts": 300, "energy_joules": 300 * second, "utilization_ratio": 0.5}
        host = {"cpu_seconds": second, "memory_bytes": 5, "memory_limit_bytes": 9, "cpu_limit_cores": 2}
        thread = {"thread": 1, "name": "t", "cycles": 9 * second, "instructions": second, "cache_misses": second}
        gpu |= {"memory_used_bytes": 1, "memory_total_bytes": 2, "own_processes": 1}
        kinds = {"gpu": gpu, "thread": thread, "sample": host, "mark": {"name": "load"}}
        rows += [{"type": kind, "elapsed_seconds": second} | row for kind, row in kinds.items()]
    rows.append({"type": "end", "elapsed_seconds": 3, "exit_status": -9, "oom_kills": 1})
    return ["".join(json.dumps({"elapsed_seconds": 0} | row, separators=",:") + "\n" for row in rows).encode()]


@target(_recording)
def recording(root):
    return _report(root)


@target(
    b"timestamp, index, name, power.draw [W], utilization.gpu [%], memory.used [MiB], memory.total [MiB]\n"
    b"2026/04/25 16:06:06.780, 0, A100, 250.10 W, 95 %, 100 MiB, 200 MiB\n"
    b"2026/04/25 16:06:07.780, 0, A100, [N/A], 5 %, 1,000 MiB\n",
    b"timestamp;power.draw;clocks_event_reasons.hw_slowdown\n1700000000;1,5;Active\n1700000001;2;Not Active\n",
    b"#Date Time gpu pwr gtemp sm mem fb fp16\n#YYYYMMDD HH:MM:SS Idx W C % % MB GPM:%\n"
    b" 20260210 09:00:00 0 300 61 98 41 512 -\n 20260210 09:00:01 0 300 - 98 41 512 7",
    b"#Time, gpu, pwr, sm\n23:59:59, 0, 300, 98\n00:00:01, 0, -, 98\n",
    b"# gpu pid type sm mem fb command\n 0 71 C - - 512 a b\n 0 72 G 5 1 9 c\n 1 - - - - - -\n 0 71 C 90 9 512 a b\n",
)
def nvidia_smi_log(root):
    return _report(root)


# What comes over a socket. No socket is opened: the bytes are handed to the code that would have received them.


def _allocations():
    return [pod_resources({"a": ["GPU-0::1", "nvidia0/gi1", ("gpu.nvidia.com", "gpu-0-mig")], "b": []})]


@target(_allocations)
def kubelet_message(_):
    def run(data):
        try:
            allocations = podresources.parse_allocations(data)
        except ValueError as error:
            if not str(error).startswith("its reply"):
                raise
        else:
            assert len(allocations) <= len(data) / 2
            holders(allocations, [gpu_reading(0)])

    return run


def _grpc_reply():
    client, server = (h2.connection.H2Connection(h2.config.H2Configuration(side)) for side in (True, False))
    client.initiate_connection()
    client.send_headers(1, [(":method", "POST"), (":scheme", "http"), (":authority", "a"), (":path", "/")], True)
    server.initiate_connection()
    server.receive_data(client.data_to_send())
    server.send_headers(1, [(":status", "200"), ("content-type", "application/grpc")])
    server.send_data(1, b"\0\0\0\0\2\n\0")
    server.send_headers(1, [("grpc-status", "0"), ("grpc-message", "fine")], end_stream=True)
    return [server.data_to_send()]


class _Channel(io.BytesIO):
    def recv(self, _):
        return self.read(40)

    settimeout = connect = sendall = lambda *_: None


@target(_grpc_reply)
def kubelet_stream(root):
    def run(data):
        sockets = SimpleNamespace(socket=lambda _: _Channel(data), AF_UNIX=None)
        with mock.patch.object(podresources, "socket", sockets):
            try:
                podresources.call_list(root / "none", 60)
            except ValueError as error:
                if not str(error).startswith(("it ", "its ", "gRPC status")):
                    raise

    return run


class _Wire(asyncio.Transport):
    def __init__(self):
        super().__init__({"sockname": ("127.0.0.1", 1), "peername": ("127.0.0.1", 2)})
        self.written, self.closed = [], False
        self.write = self.written.append

    def close(self):
        self.closed = True

    def is_closing(self):
        return self.closed

    abort = close
    pause_reading = resume_reading = lambda _: None


@target(
    b"GET /metrics?collect[]=time&exclude[]=x HTTP/1.1\r\nAccept-Encoding: gzip;q=0.5, *;q=0\r\n"
    b"Accept: application/openmetrics-text;version=1.0.0;q=0.5,text/plain;q=0.3,*/*\r\n\r\n",
    b"GET /api/v1/history?since=1.5 HTTP/1.1\r\nHost: a\r\n\r\nHEAD /healthz/ HTTP/1.1\r\nHost: a:1\r\n\r\n",
    b"GET /metrics HTTP/1.1\r\nAuthorization: Basic " + base64.b64encode(b"a:b") + b"\r\n\r\n",
    b"POST / HTTP/1.1\r\nExpect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\nA: b\r\n\r\n",
)
def http_request(_):
    loop, registry, complaints = asyncio.new_event_loop(), Registry(), []
    handler = logging.Handler(logging.ERROR)
    handler.emit = complaints.append
    logging.basicConfig(handlers=[handler], force=True)

    async def start():
        others = ",".join(daemons_collectors().keys() - {"time", "analysis"})
        scheduler = registry.apply(load_config(None, {}, {"disable": others, "interval": "1h"}))
        await scheduler.ready.wait()
        return make_app(scheduler, registry)

    async def exchange(config, data):
        state, wire = ServerState(), _Wire()
        connection = protocol(config=config, server_state=state, app_state={})
        connection.connection_made(wire)
        connection.data_received(data)
        while state.tasks:
            await asyncio.wait(state.tasks)
        connection.connection_lost(None)
        assert not any(reply.startswith(b"HTTP/1.1 5") for reply in wire.written)

    app, protocol = loop.run_until_complete(start()), bounded_protocol(lambda: None)
    accesses = (Access(), Access(users=(("a", bcrypt.hashpw(b"b", bcrypt.gensalt(4)).decode()),)))
    options = {"ws": "none", "lifespan": "off", "log_config": None, "access_log": False, "proxy_headers": False}
    configs = [uvicorn.Config(Guard(app, functools.partial(Access._make, access)), **options) for access in accesses]

    def run(data):
        for config in configs:
            loop.run_until_complete(exchange(config, data.replace(b"\x01", RUNS[b"\x01"], 2)))
        if complaints:
            record = complaints.pop()
            raise record.exc_info[1] if record.exc_info else AssertionError(record.getMessage())

    return run
