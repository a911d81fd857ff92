"""Programs whose lines are easily mistaken for one another."""

import ctypes
import json
import multiprocessing
import os
import queue
import socket
import threading
import time
from collections import deque

from pacing import MIB, SECONDS, main, rest, steps

kept = []


def _compute(seconds):
    until = time.thread_time() + seconds
    while time.thread_time() < until:  # the work
        pass


def short_work_between_writes():
    with open(os.devnull, "wb", buffering=0) as log:
        for _ in steps(0):
            _compute(0.002)
            log.write(b"step\n")


def long_calls_between_sleeps():
    text = json.dumps([0.123456789] * 300_000)
    for _ in steps(0):
        json.loads(text)  # the call
        time.sleep(0.05)  # the sleep


def keeps_the_lock():
    ctypes.PyDLL(None).sleep(int(SECONDS))  # the call that keeps the lock


def _serve(tasks):
    while tasks.get():
        pass


def _beat():
    while True:
        time.sleep(1)


def waits_beside_idle_helpers():
    tasks = multiprocessing.get_context("fork").Queue()
    for _ in range(4):
        multiprocessing.get_context("fork").Process(target=_serve, args=[tasks], daemon=True).start()
    for _ in range(4):
        threading.Thread(target=_serve, args=[queue.Queue()], daemon=True).start()
        threading.Thread(target=_beat, daemon=True).start()
    ours, theirs = socket.socketpair()
    threading.Thread(target=lambda: (rest(), theirs.close())).start()
    ours.recv(1)  # the wait that matters


def _fetch():
    never = threading.Event()
    never.wait(SECONDS)  # the wait in a thread


def joins_a_thread_that_waits():
    threading.Thread(target=_beat, daemon=True).start()
    thread = threading.Thread(target=_fetch)
    thread.start()
    thread.join()


def leaks_small_objects():
    for step in steps():
        kept.extend([f"{step} {number:0200}" for number in range(1000)])  # the leak of small objects


def leaks_beside_a_full_buffer():
    recent = deque((b"r" * MIB for _ in range(60)), maxlen=60)
    for _ in steps():
        recent.append(b"r" * MIB)
        kept.append(b"x" * (MIB // 8))  # the leak beside a buffer


def leaks_after_a_spike():
    len(b"t" * (100 * MIB))
    for _ in steps():
        kept.append(b"x" * (MIB // 4))  # the leak after a spike


def leaks_in_native_code():
    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_void_p
    for step in steps():
        ctypes.memset(libc.malloc(MIB // 2), 1, MIB // 2)
        kept.append(f"step {step:01000}")


if __name__ == "__main__":
    main(globals())
