"""The agent's thread: starting it, carrying it over forks, and ending it before the interpreter does."""

from __future__ import annotations

import atexit
import os
import sys
from _signal import SIG_BLOCK, SIG_SETMASK, pthread_sigmask, valid_signals  # type: ignore[import-not-found]
from _thread import allocate_lock, get_ident, get_native_id, start_new_thread
from os import access, getpid, stat
from time import sleep

from .mailbox import FOLDER_VARIABLE, LAST_STACKS, RECORDER_VARIABLE, STACKS, Mailbox
from .sampling import Sampler, count_switches, now_s, restore_switch_interval
from .tracing import Tracer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

THREAD_NAME = "rigvitals-agent"
_PAUSE_S, _FIRST_REPORT_S, _REPORT_S, _PATIENCE_S = 0.095, 0.25, 1.0, 2.0
_SET_PTRACER = 0x59616D61
_FORK_WARNS = sys.hexversion >= 0x030C0000  # if the process has another thread
_FORK_WARNING = r"This process \(pid=%d\) is multi-threaded, use of fork"


def install() -> None:
    """Start the agent, if the recorder is on this machine and gives processes the numbers that we do."""
    recorder, namespace, admits_spy = os.environ[RECORDER_VARIABLE].split()
    folder = os.environ[FOLDER_VARIABLE]
    if access(folder, os.W_OK) and stat("/proc/self/ns/pid").st_ino == int(namespace):
        agent = Agent(Mailbox(folder, int(recorder)), int(recorder) * int(admits_spy))
        atexit.register(agent.at_exit)  # the first to be registered is the last to run
        os.register_at_fork(before=agent.before_fork, after_in_parent=agent.in_parent, after_in_child=agent.in_child)
        agent.begin()


class Agent:
    """No method that the job's threads call may raise: Python would print the error."""

    def __init__(self, mailbox: Mailbox, ptracer: int) -> None:
        self._mailbox, self._ptracer = mailbox, ptracer
        self._tracer = Tracer(mailbox)
        self._tracer.guard()
        self._filter: tuple[float, list[object], object] | None = None  # when, in which list, and what
        self._is_over = self._forker_is_main = False

    def begin(self, forked_by_helper: bool = False) -> None:
        self._pid, self._forked_by_helper = getpid(), forked_by_helper
        self._sampler = Sampler(get_ident())
        self._due_s, self._report_s = now_s() + _PAUSE_S, now_s() + _FIRST_REPORT_S
        self._thread, self._paused_by = 0, 0
        self._changing = allocate_lock()
        self._start()
        if self._ptracer:  # Yama admits only ancestors, and the recorder's py-spy is none
            try:
                ctypes = __import__("ctypes")
                ctypes.CDLL(None).prctl(_SET_PTRACER, *map(ctypes.c_ulong, (self._ptracer, 0, 0, 0)))
            except Exception:
                self._ptracer = 0

    def before_fork(self) -> None:
        self._forker_is_main = get_ident() == self._sampler.main and not self._forked_by_helper
        if _FORK_WARNS and self._pid == getpid() and self._changing.acquire(False):
            self._paused_by = get_ident()
            self._stop()

    def in_parent(self) -> None:
        if self._paused_by == get_ident():
            try:
                self._hide_from_fork_warning()
            finally:
                self._start()
                self._paused_by = 0
                self._changing.release()

    def in_child(self) -> None:
        restore_switch_interval()
        self._tracer.after_fork()
        self._remove_filter()
        caller = sys._getframe().f_back
        # A `preexec_fn` may need to be the only thread, and the program that follows gets an agent of its own.
        if not (caller and caller.f_code.co_name == "_execute_child"):
            self.begin(forked_by_helper=not self._forker_is_main)

    def at_exit(self) -> None:
        self._is_over = True
        if self._pid == getpid():
            self._stop()
            self._tracer.close()
            self._mailbox.send(LAST_STACKS, self._sampler.rows())

    def _start(self) -> None:
        if self._is_over:
            return
        self._stopping, started = allocate_lock(), allocate_lock()
        self._stopping.acquire()
        started.acquire()
        mask = pthread_sigmask(SIG_BLOCK, valid_signals())  # the thread inherits this, and so takes no signal
        try:
            start_new_thread(self._run, (started.release,))
            started.acquire(True, _PATIENCE_S)  # so that its one descriptor is gone before the job goes on
        except RuntimeError:  # no more threads are allowed
            pass
        finally:
            pthread_sigmask(SIG_SETMASK, mask)

    def _stop(self) -> None:
        """Return when the kernel no longer counts the thread."""
        thread, self._thread = self._thread, 0
        if thread and thread != get_native_id():  # a finalizer of the job's can run in any thread
            self._stopping.release()
            deadline_s = now_s() + _PATIENCE_S
            while access(f"/proc/self/task/{thread}", 0) and now_s() < deadline_s:
                sleep(0.0001)

    def _hide_from_fork_warning(self) -> None:
        """Some releases, such as 3.13.5, count the threads only after this hook has started ours again."""
        self._remove_filter()
        try:
            if stat("/proc/self/task").st_nlink == 3:  # `.`, `..` and one thread
                warnings = __import__("warnings")
                warnings.filterwarnings("ignore", _FORK_WARNING % getpid(), DeprecationWarning)
                self._filter = (now_s(), warnings.filters, warnings.filters[0])
        except Exception:
            return

    def _remove_filter(self, older_than_s: float = 0) -> None:
        if (added := self._filter) and now_s() >= added[0] + older_than_s:
            self._filter = None
            for filters in (added[1], getattr(sys.modules.get("warnings"), "filters", [])):  # the job may have a copy
                if added[2] in filters:
                    filters.remove(added[2])

    def _run(self, tell_started: Callable[[], None]) -> None:
        stopping = self._stopping
        try:
            try:
                self._thread = get_native_id()
                with open("/proc/thread-self/comm", "wb", 0) as name:
                    name.write(THREAD_NAME.encode())
            finally:
                tell_started()
            while True:
                switches, due_s = count_switches() + 1, max(self._due_s, now_s() + 0.005)
                if stopping.acquire(True, max(0, due_s - now_s())):
                    return
                if not self._tick(now_s() - due_s, count_switches() - switches):
                    break
        except BaseException:  # the recorder notices the silence
            pass
        self._is_over = True
        self._tracer.close()

    def _tick(self, late_s: float, waits: int) -> bool:
        """Take a sample, and return whether to go on."""
        self._remove_filter(older_than_s=_REPORT_S)
        self._sampler.sample(late_s, waits)
        self._tracer.follow_order()
        self._due_s = now_s() + _PAUSE_S
        if self._forked_by_helper and self._sampler.main not in sys._current_frames():
            return False  # such a child ends with its last thread
        if now_s() < self._report_s:
            return True
        self._report_s = now_s() + _REPORT_S
        if self._mailbox.send(STACKS, self._sampler.rows()):
            self._sampler.clear()
            return True
        return self._mailbox.is_open()
