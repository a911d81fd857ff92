"""`rigvitals record --out FILE`"""

import argparse
import os
import re
import signal
import sys
import time

from rigvitals.errors import InputError, printable, warn
from rigvitals.inputs import values
from rigvitals.recording.session import HIGHEST_HZ, LOWEST_HZ, Session
from rigvitals.recording.wording import as_text

_ENDINGS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
_VARIABLES = {"job": ("SLURM_JOB_ID",), "rank": ("SLURM_PROCID", "RANK", "OMPI_COMM_WORLD_RANK")}


def add_recording_arguments(parser: argparse.ArgumentParser, required: bool) -> None:
    parser.add_argument(
        "--out",
        required=required,
        type=_expand,
        metavar="FILE",
        help="the recording; may hold {host}, {job} and {rank}",
    )
    parser.add_argument("--force", action="store_true", help="overwrite the file if it exists")
    parser.add_argument("--hz", type=_hertz, default=10, help="samples a second (default: 10)")
    parser.add_argument("--no-thin", dest="thin", action="store_false", help="keep every sample, however long the run")


def _expand(path: str) -> str:
    def value(match: re.Match[str]) -> str:
        if match[1] == "host":
            return os.uname().nodename
        if match[1] not in _VARIABLES:
            raise argparse.ArgumentTypeError(f"unknown placeholder {match[0]}: use {{host}}, {{job}} or {{rank}}")
        return next(filter(None, map(os.environ.get, _VARIABLES[match[1]])), "0").replace("/", "_")

    return re.sub(r"\{(\w+)\}", value, path)


def _hertz(text: str) -> float:
    if not re.fullmatch(r"[0-9]*\.?[0-9]+", text) or not LOWEST_HZ <= float(text) <= HIGHEST_HZ:
        raise argparse.ArgumentTypeError(f"give a number from {LOWEST_HZ} to {HIGHEST_HZ}")
    return float(text)


def _duration(text: str) -> float:
    try:
        return values.duration(text, longest_s=366 * 86400)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def require_linux() -> None:
    if not os.path.exists("/proc/self/stat"):
        raise InputError("recording needs Linux and its /proc")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_recording_arguments(parser, required=True)
    parser.add_argument("--duration", type=_duration, metavar="D", help="such as 90s or 2h (default: until Ctrl-C)")


def run(arguments: argparse.Namespace) -> int:
    require_linux()
    signal.pthread_sigmask(signal.SIG_BLOCK, _ENDINGS)
    session = Session("machine", arguments.hz, arguments.out, arguments.force, warn, thin=arguments.thin)
    session.start()
    print(f"rigvitals: recording to {printable(arguments.out)}; Ctrl-C ends it", file=sys.stderr)
    deadline = time.monotonic() + (arguments.duration or float("inf"))
    while session.writer and not session.writer.failed and (left_s := deadline - time.monotonic()) > 0:
        if signal.sigtimedwait(_ENDINGS, min(left_s, 1)):
            break
    session.stop()
    print(as_text(session.summary.result(), session.summary), file=sys.stderr)
    return 1 if session.writer and session.writer.failed else 0
