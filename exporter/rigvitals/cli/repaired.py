"""`rigvitals repaired [DEVICE...]`"""

import argparse
import os
from pathlib import Path

from rigvitals.collectors.health.marks import add_marks
from rigvitals.daemon.config import load_config
from rigvitals.errors import InputError, printable

_SHIPPED_STATE_DIR = Path("/var/lib/rigvitals")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("devices", nargs="*", metavar="DEVICE", help="as `rigvitals health` names it; by default, the whole node")
    add("--state-dir", type=Path, metavar="DIR", help=f"the daemon's; by default its setting, or {_SHIPPED_STATE_DIR}")


def run(arguments: argparse.Namespace) -> int:
    file = os.environ.get("RIGVITALS_CONFIG")
    folder = arguments.state_dir or load_config(Path(file) if file else None, os.environ, {}).state_dir
    folder = folder or _SHIPPED_STATE_DIR
    try:
        os.listdir(folder)
        add_marks(folder, arguments.devices or [""])
    except FileNotFoundError:
        fix = "name the daemon's with --state-dir; one that has none forgets when it is restarted"
        raise InputError(f"there is no state folder at {folder}; {fix}") from None
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}; run this as root, or as the daemon's user") from None
    print(f"In its next round the daemon takes {printable(', '.join(arguments.devices)) or 'the whole node'} as new.")
    return 0
