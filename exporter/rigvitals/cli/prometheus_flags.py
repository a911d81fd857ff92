"""The flags that say which Prometheus to ask, and about which time. No secret has to be on the command line."""

import argparse
import os
import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from rigvitals.errors import InputError, warn
from rigvitals.usage.period import Period, duration_s, parse_period
from rigvitals.usage.prometheus import LOOPBACK, TIMEOUT_S, Prometheus, basic_authorization

TOKEN, USERNAME, PASSWORD = (f"RIGVITALS_PROMETHEUS_{name}" for name in ("TOKEN", "USERNAME", "PASSWORD"))
_MAX_FILE_BYTES = 1 << 16
_BAR_WIDTH = 30
_HEADER = re.compile(r"([\w!#$%&'*+.^`|~-]+)\s*[:=]\s*([ -~]*)", re.ASCII)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--prometheus", metavar="URL", required=True, help="the Prometheus that scrapes the daemons")
    add(
        "--from",
        metavar="TIME",
        dest="start",
        help="Unix seconds, ISO (UTC unless it has a zone), or back from now, as in 7d; by default 30d before --to",
    )
    add("--to", metavar="TIME", dest="end", help="the same; by default now")
    add = parser.add_argument_group("connection").add_argument
    add("--token-file", metavar="FILE", type=Path, help=f"a file with a bearer token; or set {TOKEN}")
    add("--username", metavar="NAME", help=f"the user for basic authentication; or set {USERNAME}")
    add("--password-file", metavar="FILE", type=Path, help=f"a file with that user's password; or set {PASSWORD}")
    add("--ca-file", metavar="FILE", type=Path, help="trust this CA, in place of the system's")
    add("--header", metavar="HEADER", action="append", help="send 'Name: value' too, or each line of @FILE; may repeat")
    add("--timeout", metavar="DURATION", default=f"{TIMEOUT_S:g}s", help="the most for one query (default %(default)s)")


def connect(arguments: argparse.Namespace) -> Prometheus:
    """Return the client. A login that the command line gives goes before one in the environment."""
    headers = _headers(arguments.header or ())
    ways = {
        "--token-file": arguments.token_file,
        "--username or --password-file": arguments.username or arguments.password_file,
        "a user in the URL": "@" in arguments.prometheus,
        "an Authorization header": "Authorization" in headers,
    }
    if len(given := [way for way, is_given in ways.items() if is_given]) > 1:
        raise InputError(f"there are two logins, {given[0]} and {given[1]}; give one")
    if not (ways["a user in the URL"] or ways["an Authorization header"]) and (login := _login(arguments)):
        headers["Authorization"] = login
    prometheus = Prometheus(arguments.prometheus, headers, arguments.ca_file, _timeout_s(arguments.timeout))
    address = urlsplit(prometheus.url)
    if prometheus.has_login and address.scheme == "http" and address.hostname not in LOOPBACK:
        warn(f"the login goes to {prometheus.url} unencrypted; use https:// if it has that")
    return prometheus


def period(arguments: argparse.Namespace) -> Period:
    return parse_period(arguments.start, arguments.end, float(int(time.time())))


@contextmanager
def progress_bar() -> Iterator[Callable[[float], None]]:
    def show(done: float) -> None:
        if sys.stderr.isatty():
            bar = ("#" * int(done * _BAR_WIDTH)).ljust(_BAR_WIDTH, "-")
            print(f"\033[Kasking Prometheus [{bar}] {int(100 * done)} %\r", end="", file=sys.stderr, flush=True)

    try:
        show(0)
        yield show
    finally:
        print("\033[K" if sys.stderr.isatty() else "", end="", file=sys.stderr, flush=True)


def _login(arguments: argparse.Namespace) -> str | None:
    if arguments.token_file:
        return _bearer(f"--token-file {arguments.token_file}", _read("--token-file", arguments.token_file))
    user, password = arguments.username or os.environ.get(USERNAME), os.environ.get(PASSWORD)
    if not (arguments.username or arguments.password_file) and (token := os.environ.get(TOKEN)):
        if password:
            raise InputError(f"both {TOKEN} and {PASSWORD} are set; unset one")
        return _bearer(TOKEN, token)
    if arguments.password_file:
        password = _read("--password-file", arguments.password_file).rstrip("\r\n")
    if user and ":" in user:
        raise InputError(f"a user's name cannot hold a colon; give the password by --password-file or {PASSWORD}")
    if user and not password:
        raise InputError(f"there is a user but no password; give --password-file, or set {PASSWORD}")
    if password and not user:
        raise InputError(f"there is a password but no user; give --username, or set {USERNAME}")
    return basic_authorization(user, password) if user and password else None


def _bearer(place: str, text: str) -> str:
    token = text.strip().removeprefix("Bearer ")
    if not re.fullmatch("[!-~]+", token):
        raise InputError(f"{place} is not a token; it must be one line of ASCII, with no space")
    return f"Bearer {token}"


def _headers(values: Sequence[str]) -> dict[str, str]:
    headers = {}
    for number, value in enumerate(values, 1):
        lines = _read("--header", Path(value[1:])).splitlines() if value.startswith("@") else [value]
        for line in filter(str.strip, lines):
            if not (match := _HEADER.fullmatch(line.strip())):  # it may be a secret, so it is not quoted
                raise InputError(f"--header number {number} is not a header; write 'Name: value', in ASCII")
            headers[match[1].title()] = match[2]
    return headers


def _read(flag: str, path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_FILE_BYTES + 1)
    except OSError as error:  # the path is not quoted, as it may be the secret itself, given by mistake
        raise InputError(f"cannot read the file of {flag}: {error.strerror}; give the path of a file") from None
    if not content.strip() or len(content) > _MAX_FILE_BYTES:
        raise InputError(f"{flag} {path} is empty, or larger than 64 KiB; check that it is the right file")
    return content.decode("utf-8-sig", "surrogateescape")


def _timeout_s(text: str) -> float:
    seconds = duration_s(text) or duration_s(f"{text}s")
    if not seconds or not 0.1 <= seconds <= 86_400:
        raise InputError(f"--timeout {text[:60]!r} is not a duration from 0.1s to 1d; write one such as 30s or 5m")
    return seconds
