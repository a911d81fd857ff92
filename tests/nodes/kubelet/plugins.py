"""What makes the stand-in's GPUs schedulable: a device plugin, and a driver for dynamic resource allocation (DRA)."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc

from tests.support.cluster import message_classes

DRA_DRIVER = "gpu.nvidia.com"
_PROTO = """syntax = "proto3";
message Empty {}
message Plugin { string version = 1; string endpoint = 2; string resource_name = 3; }
message Devices { message Device { string id = 1; string health = 2; } repeated Device devices = 1; }
message Containers { repeated Empty containers = 1; }
message Info { string type = 1; string name = 2; string endpoint = 3; repeated string versions = 4; }
message Claims { message Claim { string namespace = 1; string uid = 2; string name = 3; } repeated Claim claims = 1; }
message Prepared {
  message Device { repeated string requests = 1; string pool = 2; string name = 3; }
  message Claim { repeated Device devices = 1; }
  map<string, Claim> claims = 1;
}
"""


def _message(kind, /, **fields):
    return message_classes(_PROTO)[kind](**fields).SerializeToString()


def _claims(request):
    return message_classes(_PROTO)["Claims"].FromString(request).claims


def _method(reply):
    return grpc.unary_unary_rpc_method_handler(lambda request, _: reply(request))


@contextmanager
def _serving(socket, services):
    handlers = [grpc.method_handlers_generic_handler(*service) for service in services.items()]
    server = grpc.server(ThreadPoolExecutor(4), handlers)
    server.add_insecure_port(f"unix:{socket}")
    server.start()
    try:
        yield
    finally:
        server.stop(0).wait()


@contextmanager
def device_plugin(root, uuids):
    def watch(_, context):
        ended = threading.Event()
        context.add_callback(ended.set)
        yield _message("Devices", devices=[{"id": uuid, "health": "Healthy"} for uuid in uuids])
        ended.wait()

    methods = {
        "GetDevicePluginOptions": _method(lambda _: b""),
        "ListAndWatch": grpc.unary_stream_rpc_method_handler(watch),
        "Allocate": _method(lambda _: _message("Containers", containers=[{}])),
    }
    folder = root / "var/lib/kubelet/device-plugins"
    with _serving(folder / "gpu.sock", {"v1beta1.DevicePlugin": methods}):
        with grpc.insecure_channel(f"unix:{folder}/kubelet.sock", [("grpc.default_authority", "localhost")]) as channel:
            plugin = _message("Plugin", version="v1beta1", endpoint="gpu.sock", resource_name="nvidia.com/gpu")
            channel.unary_unary("/v1beta1.Registration/Register")(plugin, timeout=60, wait_for_ready=True)
        yield


@contextmanager
def dra_driver(root, cluster, node, minors):
    def prepared(claim):
        status = cluster.get("resourceclaim", claim.name, f"--namespace={claim.namespace}")["status"]
        results = status["allocation"]["devices"]["results"]
        return {"devices": [{"requests": [r["request"]], "pool": r["pool"], "name": r["device"]} for r in results]}

    def reply(of_claim):
        return _method(lambda request: _message("Prepared", claims={c.uid: of_claim(c) for c in _claims(request)}))

    socket = "var/lib/kubelet/plugins_registry/dra.sock"
    info = _message("Info", type="DRAPlugin", name=DRA_DRIVER, endpoint=f"/{socket}", versions=["v1.DRAPlugin"])
    services = {
        "pluginregistration.Registration": {
            "GetInfo": _method(lambda _: info),
            "NotifyRegistrationStatus": _method(lambda _: b""),
        },
        "k8s.io.kubelet.pkg.apis.dra.v1.DRAPlugin": {
            "NodePrepareResources": reply(prepared),
            "NodeUnprepareResources": reply(lambda _: {}),
        },
    }
    named = {"apiVersion": "resource.k8s.io/v1", "metadata": {"name": DRA_DRIVER}}
    pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
    offer = {"driver": DRA_DRIVER, "nodeName": node, "pool": pool, "devices": [{"name": f"gpu-{m}"} for m in minors]}
    with _serving(root / socket, services):
        cluster.apply([named | {"kind": "DeviceClass", "spec": {}}, named | {"kind": "ResourceSlice", "spec": offer}])
        yield
