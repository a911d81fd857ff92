"""Plain Python, with a known use of time."""

import asyncio
import fcntl
import mmap
import multiprocessing
import os
import select
import socket
import subprocess
import sys
import threading
import time

from pacing import SECONDS, main, rest, steps


def busy():
    for _ in steps(0):
        sum(range(100_000))  # the work


def asleep():
    rest()


def asleep_in_select():
    select.select([], [], [], SECONDS)  # as time.sleep does up to Python 3.10


def asleep_in_asyncio():
    asyncio.run(asyncio.sleep(SECONDS))


def asleep_beside_idle_workers():
    with multiprocessing.get_context("fork").Pool(2):
        rest()


def asleep_in_a_spawned_child():
    child = multiprocessing.get_context("spawn").Process(target=asleep)
    child.start()
    child.join()


def on_a_lock():
    lock = threading.Lock()
    lock.acquire()
    threading.Thread(target=lambda: (rest(), lock.release())).start()
    lock.acquire()  # the wait for a lock


def on_a_lock_in_a_child():
    child = multiprocessing.get_context("fork").Process(target=on_a_lock)
    child.start()
    child.join()


def on_a_file_lock():
    with open(sys.argv[3], "w") as first, open(sys.argv[3], "w") as second:
        fcntl.flock(first, fcntl.LOCK_EX)
        threading.Thread(target=lambda: (rest(), first.close())).start()
        fcntl.flock(second, fcntl.LOCK_EX)


def on_a_pipe():
    with subprocess.Popen(["sleep", str(SECONDS)], stdout=subprocess.PIPE) as child:
        child.stdout.read()  # the wait for a pipe


def on_a_socket():
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()) as client:
        threading.Thread(target=lambda: (rest(), server.accept()[0].close())).start()
        client.recv(1)  # the wait for a socket


def _sync(size):
    file, block = os.open(sys.argv[3], os.O_WRONLY | os.O_CREAT | os.O_DIRECT), mmap.mmap(-1, size)
    block.write(os.urandom(size))
    for _ in steps(0):
        os.pwrite(file, block, 0)
        os.fsync(file)


def syncs_in_a_thread():
    # A fast disk ends a small write so soon that the calls would take longer than the wait.
    thread = threading.Thread(target=_sync, args=[2**21])
    thread.start()
    thread.join()


def busy_beside_a_thread_that_syncs():
    import hashlib

    threading.Thread(target=_sync, args=[4096]).start()
    data = bytes(10_000_000)
    for _ in steps(0):
        hashlib.sha256(data)  # it lets go of the interpreter's lock


def phases():
    import rigvitals

    never = threading.Event()
    with rigvitals.Recorder(sys.argv[3]) as recorder:
        for _ in steps(0):
            recorder.mark("compute")
            until = time.monotonic() + 0.33
            while time.monotonic() < until:
                pass
            recorder.mark("wait")
            never.wait(0.33)
            recorder.mark("sleep")
            time.sleep(0.33)


if __name__ == "__main__":
    main(globals())
