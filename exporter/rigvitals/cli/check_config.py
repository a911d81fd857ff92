"""`rigvitals check-config FILE`"""

import argparse
import sys
from pathlib import Path

from rigvitals.daemon.access import load_access
from rigvitals.daemon.config import load_config
from rigvitals.errors import printable
from rigvitals.ui.failures import describe


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE")


def run(arguments: argparse.Namespace) -> int:
    config = load_config(arguments.file, {}, {})
    warnings = load_access(config.web_config_file).warnings if config.web_config_file else ()
    for warning in (*warnings, *map(describe, config.dcgm_counters.left_out if config.dcgm_counters else ())):
        print(f"warning: {printable(warning)}", file=sys.stderr)
    print(f"{printable(str(arguments.file))}: OK")
    return 0
