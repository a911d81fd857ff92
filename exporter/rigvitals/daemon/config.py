"""The settings. Each field is a YAML key, a `RIGVITALS_*` variable and a flag, in rising precedence."""

import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple

from rigvitals.collectors.gpu.dcgm import Counters, parse_counters
from rigvitals.collectors.health.policy import Expected, read_expected, read_ignored
from rigvitals.collectors.host.patterns import DEFAULTS, Pattern
from rigvitals.errors import InputError, suggest
from rigvitals.inputs import documents, values
from rigvitals.inputs.documents import read_mapping, read_value
from rigvitals.metrics.catalog.index import BY_COLLECTOR, UNHURRIED
from rigvitals.system.host import DISK_EXCLUDE, NETWORK_EXCLUDE
from rigvitals.system.kernel_log import DEFAULT_PATH

PROBE_PATHS = ("/healthz", "/readyz", "/health")  # the last is dcgm-exporter's
_UNHURRIED_S = 15
_MOUNTS = (
    r"^/(dev|proc|sys|run/(credentials|containerd|k3s|docker|netns|user|nvidia/driver)/.+"
    r"|var/lib/(docker|containerd|containers/storage)/.+)($|/)|/kubelet/(pods|plugins)/"
)
_FSTYPES = (
    r"^(autofs|binfmt_misc|bpf|cgroup2?|configfs|debugfs|devpts|devtmpfs|erofs|fusectl|hugetlbfs|iso9660"
    r"|mqueue|nsfs|overlay|proc|procfs|pstore|rpc_pipefs|securityfs|selinuxfs|squashfs|sysfs|tracefs)$"
)


class Timing(NamedTuple):
    interval: float | None = None
    timeout: float | None = None


def _timings(value: object) -> dict[str, Timing]:
    if not isinstance(value, documents.Mapping):
        raise ValueError("expected collector names, each with an interval or a timeout under it")
    timings = {}
    for name, timing in value.items():
        read_value(value.places[name], values.one_of(*BY_COLLECTOR), name)
        if not isinstance(timing, documents.Mapping):
            raise InputError(f"{value.places[name]}: {name}: expected an interval or a timeout under it")
        timings[name] = Timing(**read_mapping(timing, dict.fromkeys(Timing._fields, values.duration)))
    return timings


def _patterns(value: object) -> dict[str, Pattern]:
    if not isinstance(value, documents.Mapping):
        raise ValueError("expected names such as hwmon.chip-exclude, each with a regular expression")
    return read_mapping(value, dict.fromkeys(DEFAULTS, values.pattern))


def _counters(value: object) -> Counters:
    return parse_counters(documents.read_document(values.path(value)), str(value))


def _path(value: object) -> Path:
    return values.path(value).absolute()


def _metrics_path(value: object) -> str:
    if value in PROBE_PATHS:
        raise ValueError(f"{value} is a probe, which asks for no password; choose another path")
    return values.url_path(value)


def _words(value: object) -> tuple[str, ...]:
    return tuple(shlex.split(values.text(value)))


def _setting(read: Callable[[object], Any], default: str | None, metavar: str, help: str) -> Any:
    """A switch has no metavar."""
    value = None if default is None else read(default)
    return field(default=value, metadata={"read": read, "default": default, "metavar": metavar, "help": help})


_names = values.some_of(*BY_COLLECTOR)


# fmt: off
@dataclass(frozen=True)
class Config:
    listen: values.Address = _setting(values.address, "127.0.0.1:9484", "HOST:PORT",
        "where to serve; `:9484` is every address")
    also_listen: tuple[values.Address, ...] | None = _setting(values.list_of(values.address), None, "HOST:PORT",
        "another address to serve on; in the file, a list")
    systemd_socket: bool = _setting(values.boolean, "false", "",
        "serve on the sockets of a systemd socket unit, and on no other address")
    metrics_path: str = _setting(_metrics_path, "/metrics", "PATH", "where the metrics are served")
    web_config_file: Path | None = _setting(_path, None, "FILE", "TLS and passwords, as for Prometheus' exporters")
    interval: float = _setting(values.duration, "5s", "DURATION", "time between rounds")
    demo: bool = _setting(values.boolean, "false", "", "serve simulated GPUs instead of real ones")
    enable: frozenset[str] = _setting(_names, "", "NAMES", "collectors to add to the default ones")
    disable: frozenset[str] = _setting(_names, "", "NAMES", "collectors to leave out")
    log_format: str = _setting(values.one_of("text", "json", "logfmt"), "text", "FORMAT", "`text`, `json` or `logfmt`")
    log_level: str = _setting(values.one_of("debug", "info", "warning", "error"), "info", "LEVEL",
        "`debug`, `info`, `warning` or `error`")
    procfs: Path = _setting(_path, "/proc", "DIR", "where the host's /proc is")
    sysfs: Path = _setting(_path, "/sys", "DIR", "where the host's /sys is")
    rootfs: Path = _setting(_path, "/", "DIR", "where the host's root is")
    udev_data: Path | None = _setting(_path, None, "DIR", "where udev's database is, if not under `rootfs`")
    cgroupfs: Path | None = _setting(_path, None, "DIR", "where the host's cgroups are, if not under `sysfs`")
    pod_logs: Path = _setting(_path, "/var/log/pods", "DIR",
        "the kubelet's log folder; `containers` beside it is read too")
    pod_resources_socket: Path = _setting(_path, "/var/lib/kubelet/pod-resources/kubelet.sock", "FILE",
        "the kubelet's PodResources socket")
    monitoring_pods: Pattern = _setting(values.pattern, "", "REGEX",
        "pods, as `namespace/pod`, whose claim to a GPU does not make them its owner")
    slurm_jobs_dir: Path = _setting(_path, "/run/rigvitals-slurm", "DIR", "where Slurm's Prolog describes each job")
    slurm_squeue: bool = _setting(values.boolean, "false", "", "ask Slurm's controller whose each new job is")
    workloads: str = _setting(values.one_of("all", "gpu"), "all", "WHICH", "`all`, or only those with a `gpu`")
    max_workloads: int = _setting(values.count, "500", "N", "the most workloads to export; GPU users come first")
    top_processes: int = _setting(values.count, "15", "N", "names shown by CPU, and as many by memory")
    textfile_dir: tuple[Path, ...] | None = _setting(values.list_of(_path), None, "DIR",
        "a folder of `*.prom` files to serve too, or a glob of folders; in the file, also a list")
    state_dir: Path | None = _setting(_path, None, "DIR",
        "a writable folder in which problems, and the best that the hardware has shown, outlast a restart")
    disk_exclude: Pattern = _setting(values.pattern, DISK_EXCLUDE, "REGEX", "block devices to leave out")
    network_exclude: Pattern = _setting(values.pattern, NETWORK_EXCLUDE, "REGEX", "interfaces to leave out")
    mount_exclude: Pattern = _setting(values.pattern, _MOUNTS, "REGEX", "mount points to leave out")
    fstype_exclude: Pattern = _setting(values.pattern, _FSTYPES, "REGEX", "filesystem types to leave out")
    gpu_required: bool = _setting(values.boolean, "false", "", "fail `/readyz` while the driver's library is missing")
    gpu_timeout: float = _setting(values.duration, "15s", "DURATION",
        "how long the whole driver may be silent before its worker is replaced")
    gpu_peak_window: float = _setting(values.duration, "30s", "DURATION",
        "how long a power peak stays visible; at least the scrape interval")
    gpu_fast_sample: float | None = _setting(values.duration, None, "DURATION",
        "also poll power and utilisation this often, on GPUs with no sample buffer")
    gpu_pcie_sample: bool = _setting(values.boolean, "true", "",
        "measure PCIe traffic by the driver's 20 ms sample, on GPUs with no GPM")
    kernel_log: Path | None = _setting(_path, str(DEFAULT_PATH), "FILE",
        "where to read XIDs and hardware faults, if it is readable; `/dev/null` for nowhere")
    ignore: frozenset[str] = _setting(read_ignored, "", "NAMES",
        "devices and reasons that are no problem of this node")
    ipmi_options: tuple[str, ...] = _setting(_words, "", "OPTIONS", "for ipmitool, such as `-S /var/cache/sdr`")
    compat: str = _setting(values.one_of("none", "dcgm"), "none", "NAME", "`dcgm` adds dcgm-exporter's series")
    dcgm_counters: Counters | None = _setting(_counters, None, "FILE",
        "dcgm-exporter's counters CSV; implies `compat: dcgm`")
    dcgm_pod_labels: bool = _setting(values.boolean, "true", "",
        "give `DCGM_FI_*` series the `pod`, `namespace` and `container` that hold the GPU")
    expect: Expected = field(default=Expected(), metadata={"read": read_expected})
    collectors: Mapping[str, Timing] = field(default_factory=dict, metadata={"read": _timings})
    patterns: Mapping[str, Pattern] = field(default_factory=dict, metadata={"read": _patterns})
# fmt: on

    def pattern(self, name: str) -> Pattern:
        return self.patterns.get(name, values.pattern(DEFAULTS[name]))

    def timing(self, collector: str) -> tuple[float, float]:
        """The collector's interval and deadline, in seconds."""
        own = self.collectors.get(collector, Timing())
        interval = own.interval or (max(self.interval, _UNHURRIED_S) if collector in UNHURRIED else self.interval)
        return interval, own.timeout or min(max(interval, 3), 10)


_READERS = {setting.name: setting.metadata["read"] for setting in fields(Config)}
FLAGS = {setting.name: setting.metadata for setting in fields(Config) if "help" in setting.metadata}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _read_file(path: Path) -> dict[str, Any]:
    from rigvitals.inputs.yaml_files import read_yaml  # a MiB that a daemon with no files does without

    return read_mapping(read_yaml(path), _READERS)


def load_config(
    path: Path | None,
    environment: Mapping[str, str],
    flags: Mapping[str, object],
    defaults: Mapping[str, object] | None = None,
    warn: Callable[[str], None] = lambda _: None,
) -> Config:
    """`defaults` are values, not text, in place of the usual ones.

    Other `RIGVITALS_*` variables are ignored: Kubernetes sets some for a Service of that name.
    """
    layers = [_read_file(path) if path else {}]
    variables = {name: f"RIGVITALS_{name.upper()}" for name in FLAGS}
    layers.append({n: read_value(v, _READERS[n], environment[v]) for n, v in variables.items() if environment.get(v)})
    if unknown := flags.keys() - FLAGS.keys():
        raise InputError(f"unknown setting {min(unknown)!r}; {suggest(min(unknown), FLAGS)}")
    layers.append({name: read_value(flag(name), _READERS[name], value) for name, value in flags.items()})
    if any(name.startswith("DCGM_") for name in environment):
        from rigvitals.daemon.dcgm_variables import read_variables

        above = layers[1] | layers[2]
        above |= {"dcgm_counters": None} if above.get("compat") == "none" else {}  # which would imply `dcgm`
        unset = {name: read for name, read in _READERS.items() if name not in above}
        layers[1] = read_variables(environment, unset, warn) | layers[1]
    settings: dict[str, Any] = {"enable": frozenset(), "disable": frozenset(), **(defaults or {})}
    for layer, source in zip(layers, (path, "the environment", "the flags"), strict=True):
        enable, disable = layer.get("enable", frozenset()), layer.get("disable", frozenset())
        if both := enable & disable:
            raise InputError(f"{source}: {min(both)} is both enabled and disabled; keep one")
        settings |= {"enable": settings["enable"] - disable, "disable": settings["disable"] - enable} | layer
    return Config(**settings)


def check_folders(config: Config) -> None:
    """Apart from `load_config`, so that a file can be checked away from the machine that it is for."""
    for name in ("procfs", "sysfs", "rootfs"):
        folder = getattr(config, name)
        if folder != getattr(Config, name) and not folder.is_dir():
            raise InputError(f"{name}: {folder} is not a folder; mount it, or correct the setting")
