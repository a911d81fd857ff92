"""Text for a terminal. Every line passes through `printable`, so that no name can act on it."""

import os
import select
import shutil
import sys
import termios
import tty
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack

from rigvitals import units
from rigvitals.errors import printable
from rigvitals.ui.overview import Json

Line = tuple[str, str]  # a style, and text
_STYLES = {"bold": "1", "dim": "2", "ok": "32", "warning": "33", "critical": "31"}


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[Line]:
    """The first and last columns are words; the others are numbers."""
    cells = [[printable(cell)[:44] for cell in row] for row in (header, *rows)]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    for number, row in enumerate(cells):
        pads = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
        middle = [pad + cell for pad, cell in zip(pads[1:-1], row[1:-1], strict=True)]
        yield "" if number else "dim", "  " + "  ".join([row[0] + pads[0], *middle, row[-1]])


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else not unicodedata.combining(c) for c in text)


def fleet_lines(fleet: Json) -> list[Line]:
    totals = fleet["totals"]
    words = [f"{totals['nodes_reachable']} of {totals['nodes']} nodes"] if totals["nodes"] > 1 else []
    if totals["gpus"]:
        words += [
            f"{totals['gpus']} GPUs, {totals['gpus_healthy']} healthy",
            f"{units.percent(totals['utilization_ratio'])} busy",
        ]
        words += [
            _part(totals["memory_used_bytes"], totals["memory_total_bytes"]),
            units.amount(totals["power_watts"], "W"),
        ]
    lines = [("bold", "   ".join(["rigvitals", *words]))]
    for node in sorted(fleet["nodes"], key=lambda node: node["reachable"]):  # bad news must not scroll away
        lines.append(("", ""))
        lines += (
            _node_lines(node) if node["reachable"] else [("critical", f"{node['url']}: unreachable ({node['error']})")]
        )
    return lines


def _part(used: float | None, total: float | None) -> str:
    return "-" if used is None else f"{units.size(used)} / {units.size(total)}"


def _flow(*values: float | None) -> str:
    return "-" if None in values else f"{units.size(sum(filter(None, values)))}/s"


def _node_lines(node: Json) -> Iterator[Line]:
    status, machine = node["status"], node["machine"]
    yield status["level"], f"{node['host']}{' (simulated GPUs)' if node['simulated'] else ''}: {status['summary']}"
    yield from ((finding["level"], f"  {finding['text']} {finding['advice']}") for finding in status["findings"])
    yield from (("dim", f"  {note}") for note in status["notes"])
    flows = {k: _flow(*(v for name, v in machine.items() if name.startswith(k))) for k in ("disk", "network")}
    memory = _part(machine["memory_used_bytes"], machine["memory_total_bytes"])
    cpu = units.percent(machine["cpu_utilization_ratio"])
    yield (
        "",
        f"  CPU {cpu}   memory {memory}   disk {flows['disk']}   network {flows['network']}",
    )
    if node["gpus"]:
        yield "", ""
        header = ("GPU", "BUSY", "MEMORY", "POWER", "TEMP", "PCIE", "NVLINK", "BOUND BY")
        yield from table(header, [_gpu_cells(gpu) for gpu in node["gpus"]])
    if node["workloads"]:
        yield "", ""
        header = ("WORKLOAD", "GPUS", "GPU MEMORY", "CORES", "MEMORY", "OOM IN", "KILLS", "BOUND BY")
        yield from table(header, [_workload_cells(workload) for workload in node["workloads"]])


def _gpu_cells(gpu: Json) -> list[str]:
    return [
        f"{gpu['index']} {(gpu['name'] or '').removeprefix('NVIDIA ')}",
        units.percent(gpu["utilization_ratio"]),
        _part(gpu["memory_used_bytes"], gpu["memory_total_bytes"]),
        units.amount(gpu["power_watts"], "W"),
        units.amount(gpu["temperature_celsius"], "C"),
        *(_flow(*(gpu[f"{link}_{way}_bytes_per_second"] for way in ("tx", "rx"))) for link in ("pcie", "nvlink")),
        _gpu_state(gpu),
    ]


def _gpu_state(gpu: Json) -> str:
    if not gpu["up"]:
        return "asleep" if gpu.get("asleep") else "NO ANSWER"
    return (gpu["bottleneck"] or "-") if gpu["healthy"] else "UNHEALTHY"


def _workload_cells(workload: Json) -> list[str]:
    return [
        workload["name"],
        ",".join(map(str, workload["gpus"])) or "-",
        units.size(workload["gpu_memory_bytes"]),
        units.amount(workload["cpu_cores"], "", 1),
        _part(workload["memory_bytes"], workload["memory_limit_bytes"]),
        units.span(workload["memory_exhaustion_seconds"]),
        units.amount(workload["oom_kills"], ""),
        workload["bottleneck"],
    ]


def painted(line: Line) -> str:
    style, text = _STYLES.get(line[0]), printable(line[1])
    return f"\033[{style}m{text}\033[0m" if style and sys.stdout.isatty() and not os.environ.get("NO_COLOR") else text


def follow(lines: Callable[[], list[Line]]) -> None:
    """Redraws the whole screen until `q` is pressed. The arrow keys, `j` and `k` scroll."""
    with ExitStack() as stack:
        keys = [sys.stdin.fileno()] if sys.stdin.isatty() else []
        for descriptor in keys:
            stack.callback(termios.tcsetattr, descriptor, termios.TCSADRAIN, termios.tcgetattr(descriptor))
            tty.setcbreak(descriptor)
        print("\033[?1049h\033[?25l\033[?7l", end="")  # another screen, no cursor, no wrapping
        stack.callback(print, "\033[?7h\033[?25h\033[?1049l", end="", flush=True)
        first = 0
        while True:
            shown, height = lines(), shutil.get_terminal_size().lines - 1
            first = max(0, min(first, len(shown) - height))
            footer = ("dim", "q quits" + (", arrows scroll" if len(shown) > height else ""))
            rows = "\033[K\n".join(map(painted, [*shown[first : first + height], footer]))
            print(f"\033[H{rows}\033[J", end="", flush=True)
            if select.select(keys, [], [], 0.5)[0]:
                pressed = os.read(keys[0], 64)
                if not pressed or b"q" in pressed:
                    return
                first += pressed.count(b"j") + pressed.count(b"[B") - pressed.count(b"k") - pressed.count(b"[A")
