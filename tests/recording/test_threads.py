import os
import threading
import time

from rigvitals.recording.threads import Threads
from tests.support.needs import missing


def test_each_thread_has_its_own_count():
    """The kernel's clock of each task stands in for cycles, which virtual machines seldom count."""
    troubles, go = [], threading.Event()
    threads = Threads(troubles.append, {"cycles": (1, 1)})

    def spin():
        go.wait()
        while time.thread_time() < 0.3:
            pass

    busy, idle = threading.Thread(target=spin), threading.Thread(target=go.wait)
    busy.start()
    idle.start()
    threads.update([os.getpid()])
    go.set()
    busy.join()
    idle.join()
    rows, totals = threads.update([])
    if troubles:
        missing(f"needs the right to open perf counters: {troubles[0]}")
    counts = {row["thread"]: row["cycles"] for row in rows}
    assert counts[busy.native_id] > 0.25e9 > 10 * counts[idle.native_id]
    assert totals["cycles"] == sum(counts.values())
