"""The function that a line is in. `tracemalloc` keeps only files and lines."""

import ast
import os
import stat
import warnings

from rigvitals.recording.where.channel import Place
from rigvitals.system.files import read_line
from rigvitals.system.footprint import PROC

_MAX_BYTES = 1 << 20


def function_at(source: str | bytes, line: int) -> str | None:
    """Return None if the source is not Python as we know it."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about the job's code, which the job has given already
            tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    name = None
    for node in ast.walk(tree):  # outer nodes first
        if isinstance(node, ast.Module | ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) and node.body:
            first, last = node.body[0].lineno, node.body[-1].end_lineno or 0
            name = getattr(node, "name", "<module>") if first <= line <= last else name
    return name


def with_function(place: Place, pid: int, unchanged_since: float) -> Place:
    """Add the function, unless the file cannot be read, or was edited after that Unix time."""
    if place.file == "<string>":
        words = (read_line(f"{PROC}/{pid}/cmdline") or "").split("\0")
        source = words[words.index("-c") + 1] if "-c" in words[:-1] else ""
        return place._replace(function=function_at(source, place.line))
    path = os.path.join(f"{PROC}/{pid}/cwd", place.file)
    try:
        found = os.stat(path)
        if not stat.S_ISREG(found.st_mode) or not 0 < found.st_size <= _MAX_BYTES or found.st_mtime > unchanged_since:
            return place
        with open(path, "rb") as file:
            return place._replace(function=function_at(file.read(_MAX_BYTES), place.line))
    except (OSError, ValueError):
        return place
