"""What psutil gives on a system without /proc, such as macOS, laid out as Linux would give it.

psutil is imported where it is used: on Linux the daemon never needs it.
"""

from collections.abc import Sequence


def cpu_seconds() -> dict[str, Sequence[float]]:
    import psutil

    return {str(cpu): (t.user, t.nice, t.system, t.idle) for cpu, t in enumerate(psutil.cpu_times(percpu=True))}


def boot_time() -> float:
    import psutil

    return psutil.boot_time()


def meminfo() -> dict[str, int]:
    import psutil

    ram, swap = psutil.virtual_memory(), psutil.swap_memory()
    fields = {"MemTotal": ram.total, "MemFree": ram.free, "MemAvailable": ram.available}
    return {f"{name}_bytes": n for name, n in (fields | {"SwapTotal": swap.total, "SwapFree": swap.free}).items()}


def diskstats() -> dict[str, Sequence[float | None]]:
    import psutil

    return {
        name: (io.read_count, None, io.read_bytes / 512, None, io.write_count, None, io.write_bytes / 512)
        for name, io in psutil.disk_io_counters(perdisk=True).items()
    }


def netdev() -> dict[str, Sequence[float | None]]:
    import psutil

    return {
        name: (io.bytes_recv, io.packets_recv, *[None] * 6, io.bytes_sent, io.packets_sent)
        for name, io in psutil.net_io_counters(pernic=True).items()
    }


def process_tree(mark: str) -> list[tuple[int, float, float]]:
    """Return the resident bytes and the user and system seconds of this process and its descendants without `mark`."""
    import psutil

    own, members = psutil.Process(), []
    for process in (own, *own.children(recursive=True)):
        try:
            if mark not in process.cmdline():
                user_s, system_s, children_user_s, children_system_s = process.cpu_times()[:4]
                members.append((process.memory_info().rss, user_s + children_user_s, system_s + children_system_s))
        except psutil.Error:
            continue
    return members
