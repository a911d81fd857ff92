"""The CPU that the default checks of the node take in a round, on a made-up server and on this machine."""

import tempfile
import time
from pathlib import Path

from rigvitals.collectors.health.collector import HealthCollector, Settings, Sources
from rigvitals.collectors.health.gpus import GpuRound
from rigvitals.collectors.health.policy import Policy
from rigvitals.gpu.health import GpuStatus
from rigvitals.gpu.reading import GpuReading
from rigvitals.metrics.catalog.gpu import GpuInfo
from tests.support.hardware import Hardware

ROUNDS, PAUSE_S, BUDGET_MS = 60, 0.25, 2


def gpu(index):
    info, links = GpuInfo(pci_bus_id=f"00000000:{0x1A + index:02X}:00.0"), dict.fromkeys(range(18), True)
    return GpuStatus(GpuReading(index, f"GPU-{index}", info=info, links=links, answered=True), {}, 16)


def round_ms(settings, gpus):
    collector, spent_s = HealthCollector(settings, Sources(Policy, lambda: gpus, lambda: None, print)), 0
    while collector().reading.healthy is None:
        pass
    for _ in range(ROUNDS):
        time.sleep(PAUSE_S)  # as in the daemon, the caches are cold
        began_s = time.process_time()
        assert not collector().reading.problems
        spent_s += time.process_time() - began_s
    collector.close()
    return 1000 * spent_s / ROUNDS


def main():
    with tempfile.TemporaryDirectory() as folder:
        server = Hardware(Path(folder)).add_server(gpus=8, hcas=8, drives=8, switches=4)
        made_up = Settings(server.proc, server.sys, server.root, server.log, server.root / "state")
        real = Settings(Path("/proc"), Path("/sys"), Path("/"), Path("/dev/kmsg"), None)
        cases = {"8 GPUs, 12 network cards, 8 drives": (made_up, GpuRound([gpu(n) for n in range(8)]))}
        for name, case in (cases | {"this machine": (real, None)}).items():
            print(f"{name}: {round_ms(*case):.2f} ms a round, of a budget of {BUDGET_MS}")


if __name__ == "__main__":
    main()
