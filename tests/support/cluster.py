"""A made-up Kubernetes or Slurm node: its /proc, its cgroups, its log folders, and a kubelet that speaks real gRPC."""

import hashlib
import shutil
import tempfile
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from tests.support.scrapes import write_tree

GIB = 2**30
V1_NO_LIMIT = 9223372036854771712
PROTO = """syntax = "proto3";
message Reply { repeated Pod pods = 1; }
message Pod { string name = 1; string namespace = 2; repeated Container containers = 3; }
message Container {
  string name = 1; repeated Devices devices = 2; repeated int64 cpu_ids = 3; repeated Claim claims = 5;
  double future_a = 90; fixed32 future_b = 91; int64 future_c = 92;
}
message Devices { string resource_name = 1; repeated string device_ids = 2; }
message Claim { string claim_name = 2; repeated Claimed resources = 4; }
message Claimed { string driver_name = 2; string pool_name = 3; string device_name = 4; }
"""


def pod_uid(name):
    return str(uuid.uuid5(uuid.NAMESPACE_OID, name))


def container_id(name):
    return hashlib.sha256(name.encode()).hexdigest()


class Node:
    def __init__(self, root, version=2):
        self.root, self.version = root, version
        meminfo = f"MemTotal: {2**30} kB\nMemAvailable: {2**30 - 100 * 2**20} kB\n"  # 1 TiB, with 100 GiB in use
        stat = "".join(f"cpu{n} 1 0 1 1 0 0 0 0\n" for n in range(16))
        write_tree(root, {"proc/meminfo": meminfo, "proc/stat": stat, "proc/uptime": "5000.00 1.00\n"})
        write_tree(root, {"cgroup/cgroup.controllers" if version == 2 else "cgroup/memory/tasks": ""})
        self.settings = {"procfs": root / "proc", "cgroupfs": root / "cgroup", "pod_logs": root / "log/pods"}
        self.settings["pod_resources_socket"] = root / "none.sock"

    def flags(self):
        return [f"--{name.replace('_', '-')}={value}" for name, value in self.settings.items()]

    def cgroup(self, path, anon=GIB, shmem=0, cache=0, limit=None, quota=None, kills=0, user_s=30, pids=()):
        procs = "".join(f"{pid}\n" for pid in pids)
        if self.version == 2:
            files = {
                "memory.current": anon + shmem + cache,
                "memory.stat": f"anon {anon}\nshmem {shmem}\ninactive_file {cache}\npgfault 1000\npgmajfault 10\n",
                "memory.max": limit or "max",
                "memory.swap.current": 4096,
                "memory.events": f"oom 9\noom_kill {kills}\n",
                "cpu.stat": f"user_usec {user_s}000000\nsystem_usec 5000000\nnr_periods 100\nnr_throttled 25\n"
                "throttled_usec 1500000\n",
                "cpu.max": f"{int(quota * 100000) if quota else 'max'} 100000",
                "io.stat": "8:0 rbytes=100 wbytes=200 rios=1 wios=1\n8:16 rbytes=1 wbytes=2 rios=1 wios=1\n",
                "io.pressure": "some avg10=0.00 total=2500000\nfull avg10=0.00 total=1\n",
                "cgroup.procs": procs,
            }
            files = {f"cgroup{path}/{name}": value for name, value in files.items()}
        else:
            stat = f"rss 1\ntotal_rss {anon}\ntotal_shmem {shmem}\ntotal_inactive_file {cache}\ntotal_swap 4096\n"
            files = {
                "memory/memory.usage_in_bytes": anon + shmem + cache,
                "memory/memory.stat": stat + "total_pgfault 1000\ntotal_pgmajfault 10\n",
                "memory/memory.limit_in_bytes": limit or V1_NO_LIMIT,
                "memory/memory.oom_control": f"under_oom 0\noom_kill {kills}\n",
                "memory/cgroup.procs": procs,
                "cpu,cpuacct/cpuacct.stat": f"user {user_s}00\nsystem 500\n",
                "cpu,cpuacct/cpu.stat": "nr_periods 100\nnr_throttled 25\nthrottled_time 1500000000\n",
                "cpu,cpuacct/cpu.cfs_quota_us": int(quota * 100000) if quota else -1,
                "cpu,cpuacct/cpu.cfs_period_us": 100000,
                "blkio/blkio.throttle.io_service_bytes": "8:0 Read 101\n8:0 Write 202\n8:0 Total 303\nTotal 303\n",
                "unified/io.pressure": "some avg10=0.00 total=2500000\n",
            }
            files = {"cgroup/" + name.replace("/", f"{path}/"): value for name, value in files.items()}
        write_tree(self.root, files)
        for pid in pids:
            self.process(pid, path)
        return path

    def remove(self, path):
        for hierarchy in [self.root / "cgroup", *(self.root / "cgroup").iterdir()]:
            shutil.rmtree(f"{hierarchy}{path}", ignore_errors=True)

    def process(self, pid, path="/user.slice", name=b"python", started_s=100, user_s=2, pages=1000, parent=1, uid=0):
        stat = b"%d (%s) S %d 1 1 0 -1 0 70 0 7 0 %d 100 0 0 20 0 1 0 %d 0 %d 0\n"
        membership = f"0::{path}\n" if self.version == 2 else f"4:memory:{path}\n2:cpu,cpuacct:{path}\n0::/\n"
        files = {"stat": stat % (pid, name, parent, user_s * 100, started_s * 100, pages), "cgroup": membership}
        files |= {"status": f"Uid:\t{uid}\t0\t0\t0\nRssAnon:\t 3000 kB\n", "comm": name}
        files |= {"cmdline": "python\0--token=SECRET\0", "environ": "KEY=SECRET\0"}
        write_tree(self.root / f"proc/{pid}", files)

    def pod_path(self, name):
        uid = pod_uid(name).replace("-", "_")
        return f"/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{uid}.slice"

    def pod(self, name, container="main", logs=True, **usage):
        """Makes or changes one container of a pod in the namespace `ml`, and returns its cgroup."""
        id = container_id(f"{name}/{container}")
        if logs:
            links = {
                f"pods/ml_{name}_{pod_uid(name)}/{container}/0.log": "",
                f"containers/{name}_ml_{container}-{id}.log": "",
            }
            write_tree(self.root / "log", links)
        return self.cgroup(f"{self.pod_path(name)}/cri-containerd-{id}.scope", **usage)


@cache
def message_classes(proto):
    """The messages of a protobuf file, by name."""
    from google.protobuf import descriptor_pb2, message_factory
    from grpc_tools import protoc

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "api.proto").write_text(proto)
        assert protoc.main(["protoc", f"-I{folder}", f"--descriptor_set_out={folder}/api", "api.proto"]) == 0
        files = descriptor_pb2.FileDescriptorSet.FromString(Path(folder, "api").read_bytes()).file
    return message_factory.GetMessages(files)


def pod_resources(devices_by_pod):
    """A serialised reply. A device is an id, or a DRA driver's name and an id."""
    pods = []
    for name, devices in devices_by_pod.items():
        claimed = [{"driver_name": d[0], "device_name": d[1]} for d in devices if isinstance(d, tuple)]
        container = {"name": "main", "cpu_ids": [1, 300], "future_a": 1.5, "future_b": 7, "future_c": -1}
        container["devices"] = [
            {"resource_name": "nvidia.com/gpu", "device_ids": [d for d in devices if isinstance(d, str)]}
        ]
        pods.append({"name": name, "namespace": "ml", "containers": [container | {"claims": [{"resources": claimed}]}]})
    return message_classes(PROTO)["Reply"](pods=pods).SerializeToString()


class Kubelet:
    def __init__(self):
        self._folder = tempfile.TemporaryDirectory()  # a socket's path must be short
        self.socket = Path(self._folder.name, "kubelet.sock")
        self.reply, self.refusing = b"", False
        self.responsive = threading.Event()
        self.responsive.set()
        self.start()

    def start(self):
        import grpc

        def answer(_, context):
            self.responsive.wait()
            if self.refusing:
                context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "rejected by rate limit")
            return self.reply

        methods = {"List": grpc.unary_unary_rpc_method_handler(answer)}
        self._server = grpc.server(
            ThreadPoolExecutor(4), [grpc.method_handlers_generic_handler("v1.PodResourcesLister", methods)]
        )
        self._server.add_insecure_port(f"unix:{self.socket}")
        self._server.start()

    def stop(self):
        self.responsive.set()
        self._server.stop(0).wait()

    def close(self):
        self.stop()
        self._folder.cleanup()
