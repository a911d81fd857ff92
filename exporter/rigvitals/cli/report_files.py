"""The files that `report` and `compare` read and write."""

import glob
import os
import shlex
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TextIO

from rigvitals import units
from rigvitals.errors import InputError, printable, warn
from rigvitals.recording.merging import merge
from rigvitals.recording.ranks import find_mismatch, origin_of
from rigvitals.recording.reader import EmptyFileError, read_rows
from rigvitals.recording.rows import Row
from rigvitals.recording.runs import Run
from rigvitals.recording.summary import Summary

_IN_A_FOLDER = ("*.jsonl", "*.csv", "*.log")  # the first that matches, since a CSV file may be a recording's export


def files_of(names: Sequence[str]) -> list[str]:
    """Return the files that these files, folders and patterns name, each once."""
    paths: dict[str, str] = {}
    for name in names:
        for path in _expanded(name):
            paths.setdefault(os.path.realpath(path), path)
    return list(paths.values())


def _expanded(name: str) -> list[str]:
    if name != "-" and os.path.isdir(name):
        for pattern in _IN_A_FOLDER:
            if found := _matching(os.path.join(glob.escape(name), pattern)):
                return found
        raise InputError(f"{name}: the folder has no file like {', '.join(_IN_A_FOLDER)}; name the files themselves")
    if os.path.lexists(name) or glob.escape(name) == name:
        return [name]
    if found := _matching(name):
        return found
    raise InputError(f"{name}: no file matches; name a file, a folder, or a pattern that fits the ranks' files")


def _matching(pattern: str) -> list[str]:
    return sorted(filter(os.path.isfile, glob.glob(pattern)))


def read_run(
    names: Sequence[str], paths: Sequence[str], columns: str | None, export: Callable[[Row], None] | None = None
) -> Run:
    """Read the files that `names` stand for, and hand each row to `export`. Files of different runs are refused."""
    summaries: dict[str, Summary] = {}
    warnings = []  # those that bear on the figures
    said: list[str] = []

    def say(words: str) -> None:
        """Give a warning. This is the only way to standard error, so that a page has every one."""
        said.append(words)
        warn(words)

    for path in paths:
        try:
            summaries[path] = _summarise(path, columns, export, say)
        except EmptyFileError:
            if len(paths) == 1:
                raise
            warnings.append(f"{path} is empty, so the figures lack that rank")
    if not summaries:
        raise InputError(f"{paths[0]}: this file and every other one given is empty; record the run again")
    results = [summary.result() for summary in summaries.values()]
    warnings += _check_one_job(names, summaries, results) if len(summaries) > 1 else []
    for words in warnings:
        say(words)
    result = merge(results)
    result = result | {"warnings": [*warnings, *result["warnings"]]}
    return Run(names[0], list(paths), list(summaries.values()), results, result, said)


def _summarise(
    path: str, columns: str | None, export: Callable[[Row], None] | None, say: Callable[[str], None]
) -> Summary:
    summary = Summary()
    for row in read_rows(path, say, columns.split(",") if columns else None, _progress(path)):
        summary.add(row)
        if export:
            export(row)
    print("\033[K" if sys.stderr.isatty() else "", end="", file=sys.stderr)
    return summary


def _check_one_job(names: Sequence[str], summaries: dict[str, Summary], results: Sequence[Row]) -> list[str]:
    """Raise InputError if the files are of different runs. Return a warning if they may be."""
    origins = []
    for (path, summary), result in zip(summaries.items(), results, strict=True):
        header = summary.header
        start_s = None if header.get("clock") == "time_of_day" else summary.start_s
        origins.append(origin_of(path, header, result, start_s))
    if (found := find_mismatch(origins)) is None:
        return []
    both = f"{found.first} and {found.second}"
    if found.certain:
        runs = names if len(names) == 2 < len(origins) else [found.first, found.second]  # two folders, say
        raise InputError(
            f"{both} are not ranks of one job: {found.reason}; give one job's files, or set the two side by side "
            f"with: rigvitals compare {shlex.join(runs)}"
        )
    return [f"{both} are added up as ranks of one job, though {found.reason}; for two runs, use rigvitals compare"]


@contextmanager
def output(path: str, inputs: Sequence[str], force: bool) -> Iterator[TextIO]:
    """Open a file that appears whole or not at all."""
    if os.path.exists(path):
        if any(os.path.exists(given) and os.path.samefile(path, given) for given in inputs):
            raise InputError(f"{path} is an input; choose another name")
        if not force or not os.path.isfile(path):
            raise InputError(f"{path} exists; choose another name, or overwrite a plain file with --force")
    draft = f"{path}.{os.getpid()}.part"
    try:
        with open(draft, "x", encoding="utf-8", errors="replace", newline="") as file:
            yield file
        os.replace(draft, path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; choose a place that can be written") from None
    finally:
        if os.path.exists(draft):
            os.remove(draft)


def _progress(path: str) -> Callable[[int], None]:
    on_terminal = sys.stderr.isatty()
    due = time.monotonic() + (0.5 if on_terminal else 3)

    def show(characters: int) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + (0.25 if on_terminal else 10)
            size = os.path.getsize(path) if os.path.isfile(path) else 0
            words = f"reading {printable(path)}: {units.percent(characters / size) if size else units.size(characters)}"
            # On a terminal the cursor stays at the start, and whatever comes next writes over the line.
            print(f"\033[K{words}\r" if on_terminal else f"{words}\n", end="", file=sys.stderr, flush=True)

    return show
