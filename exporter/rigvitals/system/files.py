"""Reading the kernel's files, at a third of the cost of `Path.read_text`."""

import errno
import os
from collections.abc import Sequence

from rigvitals.failures import Malformed

StrPath = str | os.PathLike[str]

MAX_FILE_BYTES = 64 << 20  # a mountinfo of 200,000 mounts
# The kernel's numbers have 64 bits. A much longer one would be no float, and could not be served.
WHOLE = "([0-9]{1,20})(?![0-9])"
_MAX_DIGITS = 20
_CHUNK_BYTES = 65536
HALF_PAGE_BYTES = 2048
_NUMBER_BYTES = 256


def raise_if_ours(error: OSError) -> None:
    """A file that we have no descriptor for is not a missing file: no limit, no pod, no such sensor."""
    if error.errno in (errno.EMFILE, errno.ENFILE):
        raise error


def read_text(path: StrPath) -> str:
    """Bytes that are not UTF-8 are kept as surrogates, so that a path read here can be opened again."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return _read_rest(descriptor, path).decode("utf-8", "surrogateescape")
    finally:
        os.close(descriptor)


def _read_rest(descriptor: int, path: StrPath) -> bytes:
    chunks, size = [], 0
    while chunk := os.read(descriptor, _CHUNK_BYTES):  # /proc gives a page or so at a time
        chunks.append(chunk)
        if (size := size + len(chunk)) > MAX_FILE_BYTES:
            raise OSError(errno.EFBIG, "larger than 64 MiB", os.fspath(path))
    return b"".join(chunks)


def read_line(path: StrPath) -> str | None:
    """A file of one line or of short ones, or None: sysfs fails the read of what a device does not have now."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            # The kernel stops short only where the next line would overrun its page, so less than this is all.
            if len(data := os.read(descriptor, HALF_PAGE_BYTES)) == HALF_PAGE_BYTES:
                data += _read_rest(descriptor, path)
        finally:
            os.close(descriptor)
    except OSError as error:
        raise_if_ours(error)
        return None
    return data.decode("utf-8", "surrogateescape").strip()


def read_int(path: StrPath, signed: bool = False) -> int | None:
    """A file of one number, or None if it is missing or holds something else, such as `N/A`."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            data = os.read(descriptor, _NUMBER_BYTES).strip()
        finally:
            os.close(descriptor)
    except OSError as error:
        raise_if_ours(error)
        return None
    digits = data.removeprefix(b"-") if signed else data
    return int(data) if digits.isdigit() and len(digits) <= _MAX_DIGITS else None


def is_whole(word: str) -> bool:
    return word.isascii() and word.isdigit() and len(word) <= _MAX_DIGITS


def whole_numbers(words: Sequence[str], file: str, at_least: int = 1) -> list[int]:
    """The counts on a line of one of the kernel's tables, which is of no use unless they all are such."""
    digits = "".join(words)
    if len(words) < at_least or not (digits.isascii() and digits.isdigit()) or max(map(len, words)) > _MAX_DIGITS:
        raise Malformed(file)
    return list(map(int, words))


def list_folder(path: StrPath) -> list[str]:
    """The sorted names in a folder; none if it is not there."""
    try:
        return sorted(os.listdir(path))
    except (FileNotFoundError, NotADirectoryError):
        return []
