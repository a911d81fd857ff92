"""What to do about a job's bottleneck, by its cause and with the job's own numbers."""

from rigvitals import units
from rigvitals.analysis.bottlenecks import ADVICE, Evidence

WAITS = {"lock": "a lock or a queue", "pipe": "a pipe", "socket": "a socket", "poll": "a pipe or a socket"}
NAMES_THE_LINE = "`rigvitals run --where` names the line"
_WHERE = f"{NAMES_THE_LINE}."
_ONE_THREAD_CORES, _ALL_ITS_CORES, _NOTABLE = 1.3, 0.85, 0.25


def advise(bound: str, evidence: Evidence, waits_on: str | None, rank: int | None) -> str:
    """`rank` is the job's, if it is one rank of several that are recorded apart."""
    if bound == "cpu":
        return _gpu_left_idle(evidence) + _cpu(evidence)
    if bound == "io":
        return _gpu_left_idle(evidence) + _io(evidence)
    if bound == "waiting":
        blocked = (
            f"It was blocked on {WAITS.get(waits_on or '', 'something')} {_share(evidence, 'waiting')} of the time"
        )
        ranks = (
            "" if rank is None else " If it waits for another rank, `rigvitals report` on all their files says which."
        )
        workers = "If that is its workers, start more of them. Else speed" if evidence.get("forks") else "Speed"
        cure = f"{workers} up what is at the other end, or undo a deadlock: {_WHERE}"
        return f"{_gpu_left_idle(evidence)}{blocked}. {cure}{ranks}"
    if bound == "unknown" and "waiting" in evidence:  # a job's own, and not a log
        small = ", and a GPU profiler shows small kernels and synchronisation" if "gpu_busy" in evidence else ""
        return f"{_numbers(bound, evidence)}For where its time goes, {NAMES_THE_LINE}{small}."
    return _numbers(bound, evidence) + ADVICE[bound]


def _share(evidence: Evidence, name: str) -> str:
    return units.percent(min(1, evidence[name]))


def _gpu_left_idle(evidence: Evidence) -> str:
    return f"The GPU was busy only {_share(evidence, 'gpu_busy')} of the time. " if "gpu_busy" in evidence else ""


def _cpu(evidence: Evidence) -> str:
    cores, limit = evidence.get("cores", 0), evidence.get("cpu_limit_cores", 0)
    queued = evidence.get("cpu_waiting", max(0, evidence.get("runnable", 0) - cores))
    waited = f"waited for a CPU {units.percent(min(1, queued))} of the time"
    if not limit:
        return f"It kept {cores:.1f} cores busy. {ADVICE['cpu']}"
    if evidence.get("cpu_throttled", 0) >= _NOTABLE:
        ran_out = f"Its quota of {limit:.3g} cores ran out in {_share(evidence, 'cpu_throttled')} of the periods"
        return f"{ran_out}. Ask for more CPUs, or run no more threads and workers than the quota has cores."
    if queued >= _NOTABLE and cores < _ALL_ITS_CORES * limit:
        got = f"It {waited} and got {cores:.2f} cores of {limit:.3g}, so it shares its CPUs with other programs"
        return f"{got}. Give it more CPUs of its own, or a higher priority."
    if cores >= _ALL_ITS_CORES * limit and (limit >= 2 or queued >= _NOTABLE):
        full = f"It kept all of its {limit:.3g} cores busy" + (f", and {waited}" if queued >= _NOTABLE else "")
        return f"{full}. Give it more CPUs, or move preprocessing off the CPU or ahead of the run."
    if cores >= _ALL_ITS_CORES * limit:
        return (
            f"One thread kept its one core busy. A second helps only with workers to use it. Make it faster: {_WHERE}"
        )
    used = f"{cores:.1f} of its {limit:.3g} cores"
    if evidence.get("waiting", 0) >= 0.3 and (evidence.get("forks") or evidence.get("processes", 0) > 2):
        for_workers = (
            f"Its main process waited {_share(evidence, 'waiting')} of the time for workers, which used {used}"
        )
        return f"{for_workers}. Start more of them, as with a DataLoader's num_workers, or give them less to do."
    if cores < _ONE_THREAD_CORES:
        single = f"One thread at a time does the work, on {used}, so further cores would stay idle"
        return f"{single}. Spread it over worker processes, or make it faster: {_WHERE}"
    return f"It used {used}. Start more workers or threads, or speed up the part that runs alone: {_WHERE}"


def _io(evidence: Evidence) -> str:
    read, written = (evidence.get(f"{way}_bytes_per_s", 0) for way in ("read", "write"))
    waited = (
        f"waited for a disk {_share(evidence, 'io_waiting')} of the time, and " if evidence.get("io_waiting") else ""
    )
    if written > read:
        cure = "Write less often, in larger pieces and without fsync, or to a faster disk."
        return f"It {waited}wrote {units.size(written)} a second. {cure}"
    moved = (
        f"read {units.size(read)} a second" if read else "moved nothing on a local one, as with a network file system"
    )
    cached = " Files that it reads again stay cached only if they fit under its memory limit."
    return f"It {waited}{moved}. {ADVICE['io']}{cached if read and evidence.get('memory_limit_requested') else ''}"


_NUMBERS = {
    "gpu_busy": "the GPU {:.0%} busy",
    "gpu_math": "its arithmetic units {:.0%}",
    "gpu_bandwidth": "its memory {:.0%}",
    "gpu_slowed": "its clocks held down {:.0%} of the time",
    "pcie_share": "PCIe at {:.0%}",
    "cores": "{:.2f} cores in use",
    "major_faults_per_s": "{:.0f} major page faults a second",
    "waiting": "blocked {:.0%} of the time",
}
_TELLING = {
    "compute": ("gpu_busy", "gpu_math", "cores"),
    "memory_bandwidth": ("gpu_busy", "gpu_bandwidth", "cores"),
    "transfer": ("gpu_busy", "pcie_share"),
    "throttled": ("gpu_busy", "gpu_slowed"),
    "memory_capacity": ("major_faults_per_s",),
    "idle": ("gpu_busy", "cores"),
    "unknown": ("gpu_busy", "cores", "waiting"),
}


def _numbers(bound: str, evidence: Evidence) -> str:
    found = [_NUMBERS[name].format(evidence[name]).replace("%", " %") for name in _TELLING[bound] if name in evidence]
    return f"It ran with {', '.join(found)}. " if found else ""
