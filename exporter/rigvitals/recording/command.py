"""Running a command as if nothing stood between it and the shell."""

import ctypes
import errno
import os
import resource
import shutil
import signal
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial

from rigvitals.recording.signal_forwarding import Witness
from rigvitals.system.files import read_line

_PASSED_ON = {
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGALRM,
}
_SET_CHILD_SUBREAPER = 36


class Command:
    """To be made before any thread starts: signals are blocked in all of them, and taken by `wait`."""

    def __init__(self, words: Sequence[str]) -> None:
        self._words = list(words)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, {*_PASSED_ON, signal.SIGCHLD})
        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # so that its orphans stay in our tree
        self.witness = Witness()

    def start(self, variables: Mapping[str, str]) -> None:
        """Start it with these additions to its environment. Raises OSError."""
        restored = (signal.SIGPIPE, signal.SIGXFSZ)  # Python ignores these, and a child would inherit that
        # Python sets LC_CTYPE for itself where the locale is C.
        given = f"\0{read_line('/proc/self/environ')}"
        environment = {name: text for name, text in os.environ.items() if name != "LC_CTYPE" or f"\0{name}=" in given}
        environment |= variables
        spawn = partial(os.posix_spawnp, setsigmask=self._mask, setsigdef=restored)
        self._early = signal.sigpending()  # whoever sent these to the whole job could not reach the command yet
        try:
            self._pid = spawn(self._words[0], self._words, environment)
        except OSError as error:
            if error.errno != errno.ENOEXEC or not (script := shutil.which(self._words[0])):
                raise
            self._pid = spawn("/bin/sh", ["sh", script, *self._words[1:]], environment)  # it has no #! line

    def wait(
        self, not_its_own: Callable[[], Collection[int]], on_signal: Callable[[int], None]
    ) -> tuple[int, resource.struct_rusage]:
        """The exit status as a shell gives it, and what the command used. `on_signal` must not block."""
        while True:
            received = signal.sigwaitinfo({*_PASSED_ON, signal.SIGCHLD})
            if received.si_signo != signal.SIGCHLD:
                on_signal(received.si_signo)
                self._pass_on(received.si_signo)
            pid, status, usage = os.wait4(self._pid, os.WNOHANG)  # a stream of other signals would hold SIGCHLD back
            if pid:
                code = os.waitstatus_to_exitcode(status)
                return (code if code >= 0 else 128 - code), usage
            if received.si_signo != signal.SIGCHLD:
                continue
            children = map(int, (read_line(f"/proc/self/task/{os.getpid()}/children") or "").split())
            for orphan in {received.si_pid, *children} - {self._pid, *not_its_own(), *self.witness.pids()}:
                with suppress(ChildProcessError):
                    os.waitpid(orphan, os.WNOHANG)

    def _pass_on(self, number: int) -> None:
        with suppress(OSError):  # a second Ctrl-C or SIGTERM means "abort now" to many programs
            if not self.witness.also_got(number) or number in self._early or os.getpgid(self._pid) != os.getpgrp():
                os.kill(self._pid, number)
        self._early -= {number}

    def unblock(self) -> None:
        """Let the keyboard's signals through. Others stay blocked: Slurm's second SIGTERM must not cost the verdict."""
        self.witness.close()
        while signal.sigtimedwait(_PASSED_ON, 0):  # they were meant for the command
            pass
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT, signal.SIGQUIT} - set(self._mask))
