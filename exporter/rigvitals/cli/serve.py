"""`rigvitals serve`"""

import argparse
import asyncio
import os
import signal
from collections.abc import Callable, Mapping
from pathlib import Path

from rigvitals import errors
from rigvitals.daemon.config import FLAGS, Config, check_folders, flag, load_config
from rigvitals.inputs import values
from rigvitals.inputs.documents import read_value

_DEFAULT_LISTEN = "RIGVITALS_DEFAULT_LISTEN"  # for an image, whose address must yield to any that the user gives


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "A flag beats its RIGVITALS_* variable, which beats the key in the YAML file. node_exporter's flags, such as"
        " --web.listen-address and --no-collector.NAME, and the DCGM_EXPORTER_* variables are read too."
    )
    parser.set_defaults(node_flags=None)
    parser.add_argument("--config", metavar="FILE", help="a YAML file with any of the settings below")
    for name, setting in FLAGS.items():
        short = setting["default"] and len(setting["default"]) < 30
        help = setting["help"].replace("`", "") + (f" (default: {setting['default']})" if short else "")
        if not setting["metavar"]:
            parser.add_argument(flag(name), action=argparse.BooleanOptionalAction, help=help)
        else:
            action = "append" if setting["metavar"] == "NAMES" else "store"
            parser.add_argument(flag(name), action=action, metavar=setting["metavar"], help=help)


def load_settings(
    arguments: argparse.Namespace, environment: Mapping[str, str], warn: Callable[[str], None] = errors.warn
) -> Config:
    path = arguments.config or environment.get("RIGVITALS_CONFIG")
    given = {name: value for name in FLAGS if (value := getattr(arguments, name)) is not None}
    flags = {name: ",".join(value) if isinstance(value, list) else str(value) for name, value in given.items()}
    node_flags = arguments.node_flags
    defaults = node_flags.defaults() if node_flags else {}
    if address := environment.get(_DEFAULT_LISTEN):
        defaults.setdefault("listen", read_value(_DEFAULT_LISTEN, values.address, address))
    config = load_config(Path(path) if path else None, environment, flags, defaults, warn)
    if node_flags:
        config = node_flags.apply(config, flags, warn)
    check_folders(config)
    return config


def run(arguments: argparse.Namespace) -> int:
    for number in (signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2):  # until the daemon has its handlers
        signal.signal(number, signal.SIG_IGN)
    from rigvitals.daemon.logs import configure_logs
    from rigvitals.daemon.scheduler import log
    from rigvitals.daemon.server import Daemon

    is_first = True

    def load() -> Config:
        """Flags and variables cannot change, so they are warned of once, in the log's format."""
        nonlocal is_first
        warnings: list[str] = []
        config = load_settings(arguments, os.environ, warnings.append)
        if is_first:
            is_first = False
            configure_logs(config.log_format, config.log_level)
            for warning in warnings:
                log.warning("%s", warning)
        return config

    asyncio.run(Daemon(load).serve())
    return 0
