"""The words for each cause of failure, and its fix."""

from rigvitals.failures import Cause, Failure

_HUNG = "look for Xid lines in `dmesg`; a hung driver or GPU needs a reset or a reboot"
_DEVICES = "give this user or container access to /dev/nvidia*"
_PERF = "use a machine or VM type that has them, with CAP_PERFMON"

# fmt: off
_WORDS = {
    Cause.BUG: ("a bug in rigvitals: {subject}", "please report it, with the traceback from the daemon's log"),
    Cause.UNREADABLE: ("{subject}: {detail}", "check the path, its mount and its permissions"),
    Cause.MALFORMED: ("{subject} in procfs is not in the kernel's format", "check that procfs names the host's /proc"),
    Cause.NO_DESCRIPTORS: ("{detail}", "raise the limit on open files: `ulimit -n`, or LimitNOFILE in a systemd unit"),
    Cause.LATE: ("no answer within {subject} s", "if it is only slow, raise its timeout under `collectors`"),
    Cause.STALE: ("no round for {subject} intervals; samples withdrawn", "see whether the machine is overloaded"),
    Cause.KUBELET: ("{subject}: {detail}", "on a Kubernetes node, mount the socket's folder and run as root"),
    Cause.IPMI: ("ipmitool: {detail}", "install ipmitool, load ipmi_devintf, and let the daemon open /dev/ipmi0"),
    Cause.NO_DRIVER: ("no NVIDIA driver: libnvidia-ml.so.1 was not found",
                      "install the driver; in a container, use the NVIDIA runtime with NVIDIA_VISIBLE_DEVICES=all and "
                      "NVIDIA_DRIVER_CAPABILITIES=utility"),
    Cause.DRIVER_NOT_LOADED: ("the NVIDIA kernel driver is not loaded",
                              "run `modprobe nvidia`, and read `dmesg` if that fails"),
    Cause.DRIVER_MISMATCH: ("driver/library version mismatch: reload the driver, or reboot",
                            "the driver was upgraded under a running kernel module: reload the module, or reboot"),
    Cause.DRIVER_FORBIDDEN: ("no permission to open {subject}", _DEVICES),
    Cause.DRIVER_ERROR: ("the driver cannot be used: {detail}", "see what `nvidia-smi` and `dmesg` say"),
    Cause.DRIVER_STARTING: ("waiting for the driver to start",
                            "if `nvidia-smi` answers in the end, turn on persistence mode; if not, " + _HUNG),
    Cause.DRIVER_SILENT: ("the driver does not answer", _HUNG),
    Cause.NO_GPUS: ("the NVIDIA driver sees no GPU",
                    "see whether `lspci` lists the cards and what `dmesg` says; a container must be given them"),
    Cause.NO_GPU_ANSWERS: ("no GPU answers",
                           "if `nvidia-smi` works on the host, this container has lost its devices, so make it anew; "
                           "if not, " + _HUNG),
    Cause.WORKER_NOT_STARTED: ("cannot start the worker: {detail}",
                               "raise the limit on processes (`ulimit -u`, TasksMax, pids.max) or on memory"),
    Cause.DRIVER_CRASHED: ("the driver crashed, so the worker {detail}",
                           "if `nvidia-smi` crashes too, reinstall the driver; if not, look for Xid lines in `dmesg`, "
                           "and see the limits on memory and open files"),
    Cause.WORKER_ENDED: ("the worker {detail}", "see the limits on memory and open files, and the daemon's log"),
    Cause.WORKERS_UNKILLABLE: ("the worker is stuck in the driver and cannot be killed", "reboot the node"),
    Cause.DRIVER_SLOW: ("the driver is slow, so some readings are older than the interval",
                        "raise the interval, or stop other programs that poll the driver"),
    Cause.GPU_LOST: ("lost", _HUNG),
    Cause.GPU_FAILING: ("every call fails", _HUNG),
    Cause.GPU_FORBIDDEN: ("no permission to open it", _DEVICES),
    Cause.GPU_UNRESPONSIVE: ("unresponsive", _HUNG),
    Cause.GPU_RESET_REQUIRED: ("reset required", "move its work away, then reset it"),
    Cause.READ_FAILED: ("{subject} gave {detail}", ""),
    Cause.READ_IMPOSSIBLE: ("{subject} gave an impossible value", ""),
    Cause.XID_OF_UNKNOWN_GPU: ("XID {subject} from a GPU that has not answered yet", ""),
    Cause.LEFT_OUT: ("{subject}: {detail}", ""),
    Cause.STATE_UNWRITABLE: ("cannot keep state in {subject}: {detail}", "give state_dir room and write permission"),
    Cause.STATE_DAMAGED: ("{subject} is damaged; its good entries are used, and the original is kept as {detail}", ""),
    Cause.STATE_TOO_NEW: ("{subject} is from a later release, so it is neither used nor overwritten; move it away", ""),
    Cause.TOO_MANY_WORKLOADS: ("there are more than {subject} workloads; raise max_workloads to see them all", ""),
    Cause.KILLS_UNWATCHED: ("cannot watch all of {subject}, so a kill may be counted for the node only: {detail}",
                            "raise the sysctls fs.inotify.max_user_instances and fs.inotify.max_user_watches"),
    Cause.FOREIGN_PIDS: ("some GPU processes are not in {subject}; is it the host's?", ""),
    Cause.NAMELESS_PODS: ("some pods have no name; is {subject} mounted?", ""),
    Cause.ABSENT: ("no {subject}", ""),
    Cause.RELEASED: ("the driver is released; send SIGUSR2 to take it again", ""),
    Cause.PERF_FORBIDDEN: ("no permission for perf counters; grant CAP_PERFMON, or lower kernel.perf_event_paranoid",
                           _PERF),
    Cause.NO_PERF: ("this machine has no perf counters, as is usual in a virtual machine", _PERF),
    Cause.NO_EDAC: ("no memory controller reports to the kernel",
                    "load the EDAC module for this CPU; a virtual machine has none"),
    Cause.NO_PCI: ("there is no {subject}", "mount the host's /sys, and name it with `sysfs`"),
    Cause.NO_KERNEL_LOG: ("{subject}: {detail}",
                          "let it read /dev/kmsg, with CAP_SYSLOG; on the chart's GPU nodes, set access.kernelLog"),
    Cause.TURNED_OFF: ("the {subject} collector is turned off", "add {subject} to `enable`, and not to `disable`"),
    Cause.GPU_ASLEEP: ("asleep, and left alone until it wakes", ""),
    Cause.NO_CGROUPS: ("no cgroups at {subject}, so only GPU processes show", ""),
    Cause.UNSUPPORTED: ("not supported by {subject}: {detail}", ""),
}
# fmt: on
_OF_THE_DRIVER = {  # as the first thing that a reader sees
    Cause.NO_DRIVER: "The NVIDIA driver's library is gone",
    Cause.DRIVER_NOT_LOADED: "The NVIDIA kernel driver is not loaded",
    Cause.DRIVER_MISMATCH: "The NVIDIA driver and its library differ in version",
    Cause.DRIVER_FORBIDDEN: "The NVIDIA driver does not let rigvitals open {subject}",
    Cause.DRIVER_ERROR: "The NVIDIA driver fails with {detail}",
    Cause.DRIVER_STARTING: "The NVIDIA driver is still starting",
    Cause.DRIVER_SILENT: "The NVIDIA driver does not answer",
    Cause.DRIVER_CRASHED: "The NVIDIA driver crashes when it is asked",
    Cause.NO_GPUS: "The NVIDIA driver sees no card",
    Cause.NO_GPU_ANSWERS: "The NVIDIA driver fails every call",
    Cause.WORKERS_UNKILLABLE: "The NVIDIA driver hangs, and does not let go of those who ask it",
}


def describe(failure: Failure, with_traceback: bool = False) -> str:
    words = _WORDS[failure.cause][0].format_map(failure._asdict()).removeprefix(": ")
    if with_traceback and failure.cause is Cause.BUG:
        words += f"\n{failure.detail}"
    return words if failure.gpu is None else f"GPU {failure.gpu}: {words}"


def fix_for(failure: Failure) -> str:
    """Return what to do, or nothing if the description says it all."""
    return _WORDS[failure.cause][1].format_map(failure._asdict())


def driver_trouble(failure: Failure) -> str | None:
    """Return a sentence that names the driver, or None if the failure is not the driver's."""
    words = _OF_THE_DRIVER.get(failure.cause)
    return words and f"{words.format_map(failure._asdict())}, so no GPU can be read."


def sentence(words: str) -> str:
    """Return a description or a fix as a sentence of its own, without the marks around commands."""
    return f"{words[:1].upper()}{words[1:]}.".replace("`", "")
