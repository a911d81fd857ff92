"""Times `rigvitals usage` on a month of a fleet, beside the PromQL that an operator would write: docs/usage.md.

Run `python -m benchmarks.usage`. Backfilling a large fleet would take an hour, so two nodes are backfilled, and their
block is copied under other names.
"""

import argparse
import json
import os
import struct
import subprocess
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.request import urlopen

from rigvitals.usage.prometheus import Prometheus, QueryError
from tests.support.programs import RIGVITALS
from tests.support.scrapes import eventually
from tests.usage.history import backfill, serving
from tests.usage.schedule import T0, Job, Target, random_jobs, scraped, truth

COPY, PART = "copy000", "part0"  # in the names of the first block; each copy has its own number there
NODES = (f"{COPY}-a", f"{COPY}-b")
GPUS = 16
SAME = "cluster, node, uuid"
PEER = {
    "gpu_hours": "count_over_time(workload_gpu_allocated{only}[{span}]) * {interval} / 3600",
    "gpu_busy_hours": f"sum_over_time((workload_gpu_allocated{{only}} * on ({SAME}) group_left "
    "rate(gpu_busy_seconds_total{only}[5m]))[{span}:5m]) / 12",
    "gpu_energy_joules": "increase(workload_gpu_energy_joules_total{only}[{span}])",
    "cpu_hours": "increase(workload_cpu_seconds_total{only}[{span}]) / 3600",
    "oom_kills": "increase(workload_oom_kills_total{only}[{span}])",
}
Rows = dict[str, dict[str, float]]


def schedule(length_s: int) -> list[Job]:
    """One node runs jobs of 8 GPUs. The other runs jobs of 4, 2 and 1, and two at a time on its last GPU."""
    a, b = ([(node, index) for index in range(8)] for node in NODES)
    return random_jobs(COPY, [a, b[:4], b[4:6], b[6:7]], length_s, 300, 16 * 3600) + [
        replace(job, busy=job.busy / 2) for job in random_jobs(f"{COPY}s", [b[7:], b[7:]], length_s, 120, 4 * 3600)
    ]


def crc32c(data: bytes) -> int:
    table = list(range(256))
    for _ in range(8):
        table = [entry >> 1 ^ 0x82F63B78 * (entry & 1) for entry in table]
    crc = 0xFFFFFFFF
    for byte in data:
        crc = table[(crc ^ byte) & 0xFF] ^ crc >> 8
    return crc ^ 0xFFFFFFFF


def copy_block(block: Path, number: int) -> None:
    """Names stand in two tables of a block's index. Ours keep their length and order, so only checksums change."""
    index, id = bytearray((block / "index").read_bytes()), f"{block.name[:-6]}ZZZ{number:03}"
    offsets = struct.unpack(">6Q", index[-52:-4])
    for at in (offsets[0], offsets[5]):
        end = at + 4 + int.from_bytes(index[at : at + 4], "big")
        table = index[at + 4 : end].replace(COPY.encode(), b"copy%03d" % number)
        table = table.replace(PART.encode(), b"part1" if number <= 10 else b"part2")
        index[at + 4 : end + 4] = table + crc32c(table).to_bytes(4, "big")
    (copy := block.with_name(id)).joinpath("chunks").mkdir(parents=True)
    (copy / "index").write_bytes(index)
    (copy / "meta.json").write_text((block / "meta.json").read_text().replace(block.name, id))
    for chunks in (block / "chunks").iterdir():
        os.link(chunks, copy / "chunks" / chunks.name)


def blocks_loaded(url: str) -> int:
    with urlopen(f"{url}/metrics") as reply:
        return next(int(line.split()[1]) for line in reply if line.startswith(b"prometheus_tsdb_blocks_loaded"))


def ours(url: str, length_s: int, cluster: str | None) -> tuple[Rows, float, float, float]:
    """Return the rows, the seconds by the clock and of our own CPU, and our peak MiB."""
    command = [*RIGVITALS, "usage", "--prometheus", url, "--from", str(T0), "--to", str(T0 + length_s), "--json"]
    began = time.monotonic()
    with subprocess.Popen([*command, *(["--cluster", cluster] if cluster else [])], stdout=subprocess.PIPE) as process:
        peak_kib = 0
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:  # its rusage would have our peak from before exec
            status = Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2]
            peak_kib = int(status.split()[0]) if status else peak_kib
            time.sleep(0.02)
        rows = {row["namespace"]: row for row in json.load(process.stdout)}
    return rows, time.monotonic() - began, ended[2].ru_utime + ended[2].ru_stime, peak_kib / 1024


def peer(url: str, length_s: int, cluster: str | None, interval_s: int) -> tuple[Rows, float]:
    rows: Rows = defaultdict(dict)
    began = time.monotonic()
    for figure, template in PEER.items():
        only = f'{{cluster="{cluster}"}}' if cluster else ""
        expression = template.format(only=only, span=f"{length_s}s", interval=interval_s)
        try:
            for series in Prometheus(url).query(f"sum by (namespace) ({expression})", T0 + length_s):
                rows[series.labels["namespace"]][figure] = series.points[0][1]
        except QueryError as error:
            print(f"PromQL for {figure}: {error}")
    return rows, time.monotonic() - began


def errors(rows: Rows, true: dict[str, Counter[str]], copies: int) -> str:
    """Return the largest error of any namespace, for each figure."""

    def worst(figure: str) -> str:
        if any(rows[name].get(figure) is None for name in true):
            return "failed"
        pairs = [(rows[name][figure], copies * row[figure]) for name, row in true.items()]
        return f"{100 * max(abs(found - real) / (real or 1) for found, real in pairs):.2f} %"

    return " | ".join(map(worst, PEER))


def measure(url: str, options: Any, true: dict[str, Counter[str]]) -> None:
    length_s = options.days * 86_400
    print(f"| GPUs | | time | own CPU | own memory | {' | '.join(PEER)} |")
    for cluster, copies in ((PART, 1), ("part1", 10), (None, options.copies)):
        rows, wall_s, cpu_s, mib = ours(url, length_s, cluster)
        cost = f"{wall_s:.1f} s | {cpu_s:.1f} s | {mib:.0f} MiB"
        print(f"| {GPUS * copies:,} | rigvitals | {cost} | {errors(rows, true, copies)} |", flush=True)
        rows, peer_s = peer(url, length_s, cluster, options.interval)
        cost = f"{peer_s:.1f} s (ours takes {wall_s / peer_s:.1f} times that) | |"
        print(f"| | PromQL | {cost} | {errors(rows, true, copies)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--copies", type=int, choices=range(11, 1000), default=64, metavar="N", help="of 16 GPUs")
    parser.add_argument("--days", type=int, default=30)
    parser.add_argument("--interval", type=int, default=60, help="seconds between scrapes")
    options = parser.parse_args()
    length_s = options.days * 86_400
    jobs = schedule(length_s)
    targets = [Target(node, -590, length_s + 600, options.interval, {"cluster": PART}, gpus=8) for node in NODES]
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder = Path(name)
        backfill(folder, (series for target in targets for series in scraped(target, jobs)))
        blocks = [meta.parent for meta in folder.glob("tsdb/*/meta.json")]
        samples = sum(json.loads((block / "meta.json").read_text())["stats"]["numSamples"] for block in blocks)
        print(f"{options.copies * len(jobs):,} jobs and {options.copies * samples:,} samples", flush=True)
        for block in blocks:
            for number in range(1, options.copies):
                copy_block(block, number)
        with serving(folder) as url:
            eventually(lambda: blocks_loaded(url) <= len(blocks), 600, 1)  # it merges them after a minute
            measure(url, options, truth(jobs, 0, length_s, lambda job: job.namespace))
            stack.enter_context(redirect_stdout(None))  # or the server prints its log as it stops


if __name__ == "__main__":
    main()
