"""`rigvitals serve`"""

import argparse
import asyncio
import os
import signal
from collections.abc import Mapping
from pathlib import Path

from rigvitals.daemon.config import FLAGS, Config, check_folders, flag, load_config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "A flag beats its RIGVITALS_* variable, which beats the key in the YAML file."
    parser.add_argument("--config", metavar="FILE", help="a YAML file with any of the settings below")
    for name, setting in FLAGS.items():
        short = setting["default"] and len(setting["default"]) < 30
        help = setting["help"].replace("`", "") + (f" (default: {setting['default']})" if short else "")
        if not setting["metavar"]:
            parser.add_argument(flag(name), action=argparse.BooleanOptionalAction, help=help)
        else:
            action = "append" if setting["metavar"] == "NAMES" else "store"
            parser.add_argument(flag(name), action=action, metavar=setting["metavar"], help=help)


def load_settings(arguments: argparse.Namespace, environment: Mapping[str, str]) -> Config:
    path = arguments.config or environment.get("RIGVITALS_CONFIG")
    given = {name: value for name in FLAGS if (value := getattr(arguments, name)) is not None}
    flags = {name: ",".join(value) if isinstance(value, list) else str(value) for name, value in given.items()}
    config = load_config(Path(path) if path else None, environment, flags)
    check_folders(config)
    return config


def run(arguments: argparse.Namespace) -> int:
    for number in (signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2):  # until the daemon has its handlers
        signal.signal(number, signal.SIG_IGN)
    from rigvitals.daemon.server import Daemon

    asyncio.run(Daemon(lambda: load_settings(arguments, os.environ)).serve())
    return 0
