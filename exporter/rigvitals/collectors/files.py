"""Reading the kernel's files, at a third of the cost of `Path.read_text`."""

import os

StrPath = str | os.PathLike[str]


def read_text(path: StrPath) -> str:
    """Bytes that are not UTF-8 are kept as surrogates, so that a path read here can be opened again."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        chunks = []
        while chunk := os.read(descriptor, 65536):  # /proc gives a page or so at a time
            chunks.append(chunk)
    finally:
        os.close(descriptor)
    return b"".join(chunks).decode(errors="surrogateescape")


def read_line(path: StrPath) -> str | None:
    """A one-line file, or None: sysfs fails the read of whatever a device does not have right now."""
    try:
        return read_text(path).strip()
    except OSError:
        return None


def read_int(path: StrPath) -> int | None:
    """A file of one number, or None if it is missing or holds something else, such as `N/A`."""
    try:
        return int(read_text(path))
    except (OSError, ValueError):
        return None


def list_folder(path: StrPath) -> list[str]:
    """The sorted names in a folder; none if it is not there."""
    try:
        return sorted(os.listdir(path))
    except (FileNotFoundError, NotADirectoryError):
        return []
