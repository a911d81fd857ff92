"""`rigvitals run -- CMD...` and `rigvitals run --pid PID`"""

import argparse
import os
import shutil
import signal
import sys
import threading
from contextlib import ExitStack, suppress

from rigvitals.cli.record import add_recording_arguments, require_linux
from rigvitals.errors import InputError, printable, warn
from rigvitals.recording.attachment import Attachment
from rigvitals.recording.clients import CLIENTS, only_the_client
from rigvitals.recording.command import Command
from rigvitals.recording.session import Scope, Session
from rigvitals.system.files import is_whole

_GRACE_S = 0.5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_recording_arguments(parser, required=False)
    parser.add_argument("--perf", action="store_true", help="count cycles and cache misses for each thread")
    parser.add_argument("--where", action="store_true", help="name the lines of Python that leak, work or wait")
    parser.add_argument("--pid", type=_pid, help="record a job that is already running, until it ends or Ctrl-C")
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="-- CMD...")


def _pid(text: str) -> int:
    if not is_whole(text) or not int(text):
        raise argparse.ArgumentTypeError("give the number of one process, as `ps` shows it")
    return int(text)


def run(arguments: argparse.Namespace) -> int:
    words = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
    if words and arguments.pid:
        raise InputError("give either --pid or a command, not both")
    if not words and not arguments.pid:
        raise InputError("name a command, as in: rigvitals run -- python train.py")
    require_linux()
    with ExitStack() as cleanup:
        return _attach(arguments, cleanup) if arguments.pid else _run(words, arguments, cleanup)


def _run(words: list[str], arguments: argparse.Namespace, cleanup: ExitStack) -> int:
    if not shutil.which(words[0]):  # before the file is made, so that a second try can use its name
        exists = os.sep in words[0] and os.path.exists(words[0])
        return _cannot_run(words[0], "it is not executable" if exists else "not found", 126 if exists else 127)
    command, name = Command(words), os.path.basename(words[0])
    if name in CLIENTS:
        _warn(f"{only_the_client(name)}. {CLIENTS[name]}")
    try:
        session, variables = _session("command", arguments, cleanup)
        session.not_the_jobs = command.witness.pids
        session.start(name)  # its arguments may hold secrets
    except InputError:
        raise
    except Exception as error:
        session, variables = None, {}
        _warn(f"cannot measure ({error}); the command runs all the same")
    try:
        command.start(variables)
    except OSError as error:
        if session:
            session.stop(exit_status=126)
        return _cannot_run(words[0], str(error.strerror), 126)
    early = _EarlyVerdict(session)
    status, usage = command.wait(session.own_pids if session else list, early.on_signal)
    early.close()
    command.unblock()
    if session:
        with suppress(Exception):  # the command's status matters more than our verdict
            session.stop(status, usage)
            print(session.verdict(), file=sys.stderr)
    return status


def _attach(arguments: argparse.Namespace, cleanup: ExitStack) -> int:
    job = Attachment(arguments.pid)
    session, _ = _session("process", arguments, cleanup)
    session.not_the_jobs = lambda: [os.getpid()]  # the job may be the shell that has started us
    session.start(job.name)
    with suppress(OSError):
        said = f"recording {printable(job.name)} (pid {arguments.pid}); Ctrl-C ends the recording, not the job"
        print(f"rigvitals: {said}", file=sys.stderr, flush=True)
    job.wait()
    session.stop()
    print(session.verdict(running=job.is_alive()), file=sys.stderr)
    return 1 if session.writer and session.writer.failed else 0


def _session(scope: Scope, arguments: argparse.Namespace, cleanup: ExitStack) -> tuple[Session, dict[str, str]]:
    """Return the session, and the variables that the command needs for `--where`."""
    locator = None
    if arguments.where:
        from rigvitals.recording.where.locator import LineLocator

        locator = LineLocator(with_agents=scope == "command", warn=_warn)
        cleanup.callback(locator.close)
        locator.start()
    options = {"pid": arguments.pid, "thin": arguments.thin, "locator": locator}
    session = Session(scope, arguments.hz, arguments.out, arguments.force, _warn, arguments.perf, **options)
    return session, locator.environment() if locator else {}


class _EarlyVerdict:
    """SIGKILL follows SIGTERM, so a command that does not end at once gets its verdict while it still runs."""

    def __init__(self, session: Session | None) -> None:
        self._session = session
        self._ended = threading.Event()
        self._thread: threading.Thread | None = None

    def on_signal(self, number: int) -> None:
        if number == signal.SIGTERM and self._session and not self._thread:
            with suppress(RuntimeError):  # no more threads are allowed
                thread = threading.Thread(target=self._tell, args=[self._session], daemon=True)
                thread.start()
                self._thread = thread

    def close(self) -> None:
        self._ended.set()
        if self._thread:
            self._thread.join(1)

    def _tell(self, session: Session) -> None:
        with suppress(Exception):
            session.note_signal(signal.SIGTERM)
            if not self._ended.wait(_GRACE_S):
                print(session.verdict(running=True), file=sys.stderr, flush=True)


def _warn(message: str) -> None:
    with suppress(OSError):
        warn(message)


def _cannot_run(name: str, cause: str, status: int) -> int:
    print(f"rigvitals: cannot run {printable(name)}: {cause}", file=sys.stderr)
    return status
