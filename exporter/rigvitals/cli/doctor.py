"""`rigvitals doctor`"""

import argparse
import json
import os
import shutil
import sys
import textwrap
from contextlib import closing
from pathlib import Path

from rigvitals.cli import serve
from rigvitals.daemon.doctor import Check, check_up, driver_check
from rigvitals.errors import InputError, printable
from rigvitals.gpu.nvidia import smi
from rigvitals.gpu.nvidia.self_check import CallTime, SelfCheck
from rigvitals.ui.terminal import painted

_STYLES = {"works": "ok", "absent": "dim", "limited": "warning", "broken": "critical"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--json", action="store_true", help="print JSON")
    add("--compare", action="store_true", help="show our GPU readings beside nvidia-smi's, and time each driver call")
    add(
        "--capture",
        type=Path,
        metavar="FILE",
        help="save what the driver answers, with no serial or UUID, for a report",
    )
    serve.add_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    config = serve.load_settings(arguments, os.environ)
    if not (arguments.compare or arguments.capture):
        checks = check_up(config)
        _print_checks(checks, arguments.json)
        return int(any(check.state == "broken" for check in checks))
    with closing(SelfCheck(config.gpu_timeout)) as check:
        failure = check.read()
        report = smi.query() if arguments.compare and not failure else None
        failure = failure or check.read()
    if arguments.capture and check.rounds[-1]:  # the answers of sick GPUs are of most use
        _save(arguments.capture, check.capture())
    if failure:
        _print_checks([driver_check(failure)], arguments.json)
        return 1
    if report is None:
        return 0
    pairs = list(smi.compare(check.rounds, report))
    _print_comparison(pairs, check.call_times(), arguments.json)
    return int(any(pair.differs for pair in pairs))


def _save(path: Path, capture: str) -> None:
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(capture)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; choose a new file, in a place that can be written") from None
    print(f"rigvitals: saved {printable(str(path))}", file=sys.stderr)


def _print_checks(checks: list[Check], as_json: bool) -> None:
    if as_json:
        print(json.dumps([check._asdict() for check in checks], indent=2))
        return
    width = max(40, shutil.get_terminal_size((160, 24)).columns - 26)
    for check in checks:
        first, *rest = textwrap.wrap(check.finding, width) + textwrap.wrap(check.fix and f"fix: {check.fix}", width)
        print(painted((_STYLES[check.state], f"{check.state:<8}")), painted(("", f"{check.subject:<16} {first}")))
        for line in rest:
            print(painted(("", " " * 26 + line)))


def _print_comparison(pairs: list[smi.Pair], calls: list[CallTime], as_json: bool) -> None:
    if as_json:
        print(json.dumps({"readings": [p._asdict() for p in pairs], "calls": [c._asdict() for c in calls]}, indent=2))
        return
    print(f"GPU {'reading':<52}{'rigvitals':>16}{'nvidia-smi':>16}")
    for pair in pairs:
        figures = "".join(f"{'-' if v is None else format(v, '.12g'):>16}" for v in (pair.ours, pair.nvidia_smi))
        line = f"{'-' if pair.gpu is None else pair.gpu:<3} {pair.reading:<52}{figures}"
        print(painted(("critical", f"{line}  DIFFERS") if pair.differs else ("", line)))
    print(f"\n{'driver call':<48}{'calls':>8}{'median, ms':>16}{'longest, ms':>16}")
    for call in calls:
        print(f"{call.call:<48}{call.calls:>8}{1000 * call.median_seconds:>16.3f}{1000 * call.longest_seconds:>16.3f}")
    differing = sum(pair.differs for pair in pairs)
    hint = "; please report it, with a file from `rigvitals doctor --capture FILE`" if differing else ""
    print(f"\n{differing} of {len(pairs)} readings differ{hint}")
