"""Which line of a stack to name. The recorder uses this too, on the stacks that py-spy gives."""

from __future__ import annotations

import os

USERS, PACKAGE, STANDARD = range(3)  # whose code a file is, in the order in which they are named
JOINS, SPARE, IMPORTS = "joins", "spare", "imports"  # what a thread is about, where that changes its weight

_STANDARD_MARKS = ("/lib/python3.", "/lib64/python3.", os.path.dirname(os.__file__) + "/")
_JOINS = {
    "threading.py": ("join", "_shutdown"),
    "subprocess.py": ("wait", "communicate"),
    "process.py": ("join",),
    "spawn.py": ("join",),
    "pool.py": ("get", "wait", "next", "join"),
    "_base.py": ("result", "wait", "as_completed"),
}
_QUEUES = ("queue.py", "queues.py")
_WORKER_STARTS = tuple(f"/multiprocessing/{name}.py" for name in ("popen_fork", "spawn", "forkserver"))
_MAX_FILES = 10_000
_owners: dict[str, int] = {}


def owner_of(file: str) -> int:
    if (owner := _owners.get(file)) is None:
        folder = file.rpartition("/")[0]
        if "/site-packages/" in file or "/dist-packages/" in file:
            owner = PACKAGE
        elif file.startswith("<") or any(mark in file for mark in _STANDARD_MARKS):
            owner = STANDARD
        elif folder.endswith("/bin") and not file.endswith(".py"):  # as torchrun is, but also a script in ~/bin
            owner = PACKAGE if folder.endswith("/.local/bin") or os.access(f"{folder}/python3", 0) else USERS
        else:
            owner = USERS
        if len(_owners) < _MAX_FILES:
            _owners[file] = owner
    return owner


def choose(files: list[str]) -> tuple[int, int]:
    """Return the index of the frame to name, and whose code it is. The innermost frame comes first."""
    for index in range(1, len(files)):
        # A worker's stack goes on with the line that started it, which is its parent's.
        if files[index].endswith(_WORKER_STARTS) and files[index - 1].endswith("/multiprocessing/process.py"):
            files = files[:index]
            break
    # `<string>` is the program of `python -c`, but also generated code, and how multiprocessing starts its helpers.
    is_helper = len(files) > 1 and files[-2].endswith((*_WORKER_STARTS, "/resource_tracker.py"))
    program = files[-1] if files[-1] in ("<string>", "<stdin>") and not is_helper else None
    owner, index = min((USERS if file == program else owner_of(file), index) for index, file in enumerate(files))
    return index, owner


def role_of(frames: list[tuple[str, str]]) -> str:
    """Tell from the files and functions that a named line has called whether it imports, joins or asks for work."""
    role = ""
    for file, function in frames:
        name = file.rpartition("/")[2]
        if file.startswith("<frozen importlib"):
            return IMPORTS
        function = function.rpartition(".")[2]
        if function in _JOINS.get(name, ()):
            role = JOINS
        elif name in _QUEUES and function == "get":
            role = SPARE
    return role


def locate(frames: list[tuple[str, str]]) -> tuple[int, int, str]:
    """Return the index of the frame to name among these files and functions, whose code it is, and its role."""
    index, owner = choose([file for file, _ in frames])
    return index, owner, role_of(frames[:index] if owner == USERS else frames)
