"""The `rigvitals` command. Each subcommand is a module with `add_arguments` and `run`, loaded when called."""

import argparse
import os
import re
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from rigvitals import __version__
from rigvitals.errors import InputError, printable

COMMANDS = {
    "serve": "serve this machine's metrics to Prometheus",
    "check-config": "check a configuration file",
    "doctor": "say what this machine can measure, what it cannot, and the fix",
    "health": "say whether a node is fit to work, and what to do if not",
    "repaired": "tell the daemon that this node, or one device, was repaired or changed",
    "mark-node": "keep a Kubernetes node's condition and taint in line with its health",
    "top": "watch this machine, or several daemons, in the terminal",
    "run": "run a command, record it, and say what held it back",
    "record": "record the whole machine to a file",
    "report": "give the verdict on recordings, or on an nvidia-smi log",
    "compare": "set two runs side by side: time, memory, energy and verdicts",
    "anomalies": "find the anomalies in a timestamp,value file",
    "autoscale": "write scaling rules from a policy, or try a policy on past load",
    "usage": "say who used the GPUs, or what one job used, from Prometheus",
}
_NODE_EXPORTER_WORD = re.compile(r"--(no-)?(web|path|collector|log|runtime)\.|@")


class _Parser(argparse.ArgumentParser):
    surplus_advice = ""  # a subcommand's, for a command line with too many arguments

    def error(self, message: str) -> NoReturn:
        if self.surplus_advice and re.match("unrecognized arguments: [^-]", message):
            raise InputError(f"{message[:200]}; {self.surplus_advice}")
        raise InputError(f"{message}; see '{self.prog} --help'")


def _stands_in_for_node_exporter(words: list[str], program: str) -> bool:
    """Tell a command line that was written for node_exporter, which has no subcommand and may have no flag."""
    if words and (words[0] in COMMANDS or words[0] == "--version"):
        return False
    if re.search("node[-_]exporter", os.path.basename(program)):
        return True
    if not words:  # a shell under a unit inherits the variable, but its commands have other pids
        return os.environ.get("SYSTEMD_EXEC_PID") == str(os.getpid())
    return words[0].startswith(("-", "@")) and any(map(_NODE_EXPORTER_WORD.match, words))


def _parse(parser: argparse.ArgumentParser, words: list[str], stands_in: bool) -> argparse.Namespace:
    if not (stands_in or (words[:1] in (["serve"], ["doctor"]) and any(map(_NODE_EXPORTER_WORD.match, words)))):
        return parser.parse_args(words)
    from rigvitals.daemon.node_flags import read_flags

    node_flags, others = read_flags(words, stands_in)
    arguments = parser.parse_args(others)
    arguments.node_flags = node_flags
    return arguments


def main(argv: Sequence[str] | None = None) -> int:
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:  # closed by the caller; `print` would send errors to stdout
            setattr(sys, name, open(os.devnull, "r+"))  # noqa: SIM115
    words = list(sys.argv[1:] if argv is None else argv)
    if stands_in := _stands_in_for_node_exporter(words, sys.argv[0] if argv is None else ""):
        words.insert(0, "serve")
    parser = _Parser(prog="rigvitals", description="Host and NVIDIA GPU vital signs.", allow_abbrev=False)
    parser.epilog = "With node_exporter's flags and no command, it serves in node_exporter's place, on :9100."
    parser.add_argument("--version", action="version", version=f"rigvitals {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if words[:1] == [name]:
            module = import_module(f"rigvitals.cli.{name.replace('-', '_')}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
            parser.surplus_advice = getattr(module, "SURPLUS_ADVICE", "")
    try:
        arguments = _parse(parser, words, stands_in)
        status: int = arguments.run(arguments)
        sys.stdout.flush()
    except InputError as error:
        print(f"rigvitals: {printable(str(error))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit would fail too
        if isinstance(error, BrokenPipeError):  # as in `rigvitals ... | head`
            return 141
        print(f"rigvitals: {printable(str(error))}", file=sys.stderr)
        return 1
    return status
