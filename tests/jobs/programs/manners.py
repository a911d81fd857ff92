"""Programs that notice an agent in them. Each prints the same with `--where` as without, in Python 3.8 and later."""

import os
import signal
import subprocess
import sys
import threading
import time
import warnings

from pacing import MIB, main, rest, steps

kept = []


def looks_around():
    descriptors = set()
    for _ in steps(0):
        descriptors.add(tuple(sorted(os.listdir("/proc/self/fd"))))
    print(descriptors, sys.path, warnings.filters, [thread.name for thread in threading.enumerate()])
    print(getattr(sys.modules.get("sitecustomize"), "OWNER", None), signal.pthread_sigmask(signal.SIG_BLOCK, []))
    print(sorted({"json", "random", "resource", "socket", "tracemalloc", "rigvitals"} & set(sys.modules)))
    sys.exit(7)


def closes_every_descriptor():
    os.closerange(3, 1024)
    with open(os.devnull) as file:
        rest()
        print(file.fileno(), repr(file.read()))


def waits_for_a_blocked_signal():
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    os.kill(os.getpid(), signal.SIGUSR1)  # any thread that has not blocked it would take it, and the process die
    rest()
    print(int(signal.sigwait([signal.SIGUSR1])), flush=True)
    os.kill(os.getpid(), signal.SIGTERM)
    rest()


def _fork():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        if not (child := os.fork()):
            os._exit(3)
    return os.waitpid(child, 0)[1], len(caught)


def forks():
    print({_fork() for _ in steps(0.01)})
    done = threading.Event()
    threading.Thread(target=done.wait).start()
    print(_fork())  # with a thread of its own it is warned, from Python 3.12 on
    done.set()


def forks_in_a_thread():
    warnings.simplefilter("ignore")
    thread = threading.Thread(target=lambda: kept.append(os.fork()))  # the child ends when this thread does
    thread.start()
    thread.join()
    print(os.waitpid(kept[0], 0)[1])


def counts_threads_before_exec():
    subprocess.run(["true"], preexec_fn=lambda: os.write(1, b"%d\n" % len(os.listdir("/proc/self/task"))))


def frees_its_variables():
    class Noisy:
        def __del__(self):
            kept.append(threading.current_thread().name)

    def use(thing):
        time.sleep(0.05)

    for step in steps(0):
        use(Noisy())
        assert kept == ["MainThread"] * (step + 1)


def leak_until_traced():
    """Return whether allocations came to be traced, which `tracemalloc.is_tracing` would not tell."""
    import tracemalloc

    for _ in steps():
        kept.append(b"x" * (MIB // 4))
        if tracemalloc.get_traced_memory()[0]:
            return True
    return False


def begins_to_trace_in_a_window():
    import tracemalloc

    print(leak_until_traced(), tracemalloc.is_tracing())
    if not (child := os.fork()):
        os._exit(bool(tracemalloc.get_traced_memory()[0]))
    print(os.waitpid(child, 0)[1])
    tracemalloc.start(3)
    time.sleep(2)
    print(tracemalloc.is_tracing(), tracemalloc.get_traceback_limit(), bool(tracemalloc.take_snapshot()))


def traces_throughout():
    import tracemalloc

    tracemalloc.start(2)
    for _ in steps():
        kept.append(b"x" * (MIB // 4))
    print(tracemalloc.get_traceback_limit(), tracemalloc.get_traced_memory()[0] >= len(kept) * MIB // 4)


def outlives_the_recorder():
    import tracemalloc

    def has_agent():
        return len(os.listdir("/proc/self/task")) > 1

    print(leak_until_traced(), has_agent(), os.environ["RIGVITALS_WHERE"], flush=True)
    for _ in steps():
        if not has_agent():
            break
    print(has_agent(), tracemalloc.get_traced_memory()[0])


if __name__ == "__main__":
    main(globals())
