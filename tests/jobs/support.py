"""Running the programs whose cause is known, under the real `rigvitals run`."""

import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import rigvitals
from tests.support.programs import RIGVITALS

PROGRAMS = Path(__file__).with_name("programs")


class Outcome(NamedTuple):
    report: dict
    said: str  # on standard error
    printed: str
    status: int


def job(name, *arguments, seconds=15):
    """Return the command for a name such as `memory.leak`."""
    file, case = name.split(".")
    return [sys.executable, str(PROGRAMS / f"{file}.py"), case, str(seconds), *map(str, arguments)]


def run_side_by_side(folder, commands, *flags):
    """Record each of the named commands, all at once, and return their outcomes by name."""
    started = {}
    try:
        for name, command in commands.items():
            with (folder / f"{name}.out").open("w") as out, (folder / f"{name}.err").open("w") as err:
                words = [*RIGVITALS, "run", "--out", folder / f"{name}.jsonl", *flags, "--", *command]
                started[name] = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=out, stderr=err, cwd=folder)
        statuses = {name: process.wait(170) for name, process in started.items()}
    finally:
        for process in started.values():
            process.terminate()
    return {
        name: Outcome(
            rigvitals.read_recording(folder / f"{name}.jsonl").summary(),
            *((folder / f"{name}.{stream}").read_text() for stream in ("err", "out")),
            status,
        )
        for name, status in statuses.items()
    }


def run(folder, command, *flags):
    return run_side_by_side(folder, {"job": command}, *flags)["job"]
