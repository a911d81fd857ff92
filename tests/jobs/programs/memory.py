"""Plain Python, with a known use of memory."""

import mmap
import multiprocessing
import os
import random
import sys
import time

from pacing import MIB, main, rest, steps

kept = []


def leak(mib=1):
    for _ in steps():
        kept.append(b"x" * int(mib * MIB))  # the leak


def fast_leak():
    leak(3)


def leak_after_a_warm_up():
    weights = [b"w" * (10 * MIB) for _ in steps(share=0.2)]
    for _ in steps(share=0.8):
        kept.append(weights[0][: MIB // 2])  # the leak after a warm-up


def leak_in_each_epoch():
    for step in steps():
        if step % 25 == 24:
            kept.append(b"x" * (20 * MIB))


def leak_under_a_sawtooth():
    outputs = []
    for step in steps():
        outputs.append(b"o" * (4 * MIB))
        kept.append(b"x" * (MIB // 2))  # the leak under a sawtooth
        if step % 25 == 24:
            outputs.clear()


def _leak_once_told(loaded):
    loaded.wait()
    leak(0.5)


def leak_in_a_small_worker(method="fork"):
    context = multiprocessing.get_context(method)
    worker = context.Process(target=_leak_once_told, args=[loaded := context.Event()])
    worker.start()
    print(worker.pid, flush=True)
    kept.append(b"m" * (150 * MIB))
    loaded.set()
    worker.join()


def leak_in_a_spawned_worker():
    leak_in_a_small_worker("spawn")


def leak_into_shared_memory():
    with open(sys.argv[3], "wb", buffering=0) as file:
        for _ in steps():
            file.write(b"x" * MIB)


def steady(mib=100):
    kept.append(b"x" * (int(sys.argv[3] if sys.argv[3:] else mib) * MIB))
    rest()


def warm_up():
    kept.extend(b"w" * (5 * MIB) for _ in steps(share=0.3))
    rest(0.7)


def cache_that_fills():
    cache = {}
    for step in steps():
        cache[step % 90] = b"c" * (2 * MIB)


def cache_that_fills_ever_more_slowly():
    cache, keys = {}, random.Random(1)
    for _ in steps(0.01):
        if (key := keys.randrange(400)) not in cache:
            cache[key] = b"c" * (MIB // 2)


def second_stage():
    rest(0.6)
    kept.append(b"x" * (80 * MIB))
    rest(0.4)


def spike():
    kept.append(b"x" * (30 * MIB))
    rest(0.55)
    temporary = b"t" * (150 * MIB)
    time.sleep(0.5)
    del temporary
    rest(0.4)


def sawtooth(period=30):
    for step in steps():
        kept.append(b"o" * (2 * MIB))
        if step % period == period - 1:
            kept.clear()


def slow_sawtooth():
    sawtooth(65)


def mapped_file():
    with open(sys.argv[3], "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as pages:
        sum(pages[::4096])
        rest()


def _read_rows(rows):
    chunk = len(rows) // 150
    for step in steps():
        for index in range(step * chunk, min(len(rows), (step + 1) * chunk), 10):
            rows[index]


def workers_that_copy(rows=None):
    rows = rows or [f"{number:0100}" for number in range(1_000_000)]
    workers = [multiprocessing.get_context("fork").Process(target=_read_rows, args=[rows]) for _ in range(2)]
    for worker in workers:
        worker.start()
    print(os.getpid(), *(worker.pid for worker in workers), flush=True)
    for worker in workers:
        worker.join()


def new_workers_in_each_epoch():
    kept.append(b"x" * (100 * MIB))
    for _ in steps(0):
        with multiprocessing.get_context("fork").Pool(2) as pool:
            pool.map(time.sleep, [0.7, 0.7])


def workers_that_share():
    workers_that_copy(memoryview(b"x" * (160 * MIB)).cast("q")[::20])


if __name__ == "__main__":
    main(globals())
