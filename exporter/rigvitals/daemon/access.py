"""TLS, client certificates and passwords, from a web-config file in the Prometheus exporters' format."""

import ipaddress
import re
import ssl
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, cast

from rigvitals.daemon.scheduler import log
from rigvitals.daemon.tls import CURVES, INLINE, SUITES, Fault, make_context
from rigvitals.errors import InputError
from rigvitals.inputs import documents, values

_VERSIONS = {
    "TLS10": ssl.TLSVersion.TLSv1,
    "TLS11": ssl.TLSVersion.TLSv1_1,
    "TLS12": ssl.TLSVersion.TLSv1_2,
    "TLS13": ssl.TLSVersion.TLSv1_3,
}
_NONE, _IF_GIVEN, _REQUIRED = "NoClientCert", "VerifyClientCertIfGiven", "RequireAndVerifyClientCert"
_REQUESTED, _ANY = "RequestClientCert", ("RequireAnyClientCert", "RequireClientCert")
_GO_UNITS_S = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_GO_DURATION = r"([0-9]{0,19}\.?[0-9]{1,19})(ns|us|µs|ms|s|m|h)"
_BCRYPT = re.compile(r"\$2[aby]\$(0[4-9]|1[0-6])\$[./A-Za-z0-9]{53}")
_HEADERS = (
    "Strict-Transport-Security",
    "X-Content-Type-Options",
    "X-Frame-Options",
    "X-XSS-Protection",
    "Content-Security-Policy",
)
_PROTECTIONS = {
    "tls": "TLS",
    "users": "passwords",
    "needs_certificate": "client certificates",
    "allowed_names": "client_allowed_sans",
}
_CHECK_EVERY_S = 1


class RateLimit(NamedTuple):
    interval_s: float  # in which one more request is allowed
    burst: int


class Access(NamedTuple):
    tls: ssl.SSLContext | None = None
    needs_certificate: bool = False
    allowed_names: frozenset[str] = frozenset()  # of client certificates; empty allows all
    users: tuple[tuple[str, str], ...] = ()  # with their bcrypt hashes
    headers: tuple[tuple[bytes, bytes], ...] = ()
    rate_limit: RateLimit | None = None
    files: tuple[Path, ...] = ()
    warnings: tuple[str, ...] = ()


def _section(**readers: Callable[[object], Any]) -> Callable[[object], dict[str, Any]]:
    def read(value: object) -> dict[str, Any]:
        if not isinstance(value, documents.Mapping):
            raise ValueError("expected lines of the form 'key: value' under it")
        return documents.read_mapping(value, readers)

    return read


def canonical(name: str) -> str:
    """A certificate's name. Python spells ::1 as 0:0:0:0:0:0:0:1."""
    try:
        return str(ipaddress.ip_address(name.strip()))
    except ValueError:
        return name


def _names(value: object) -> frozenset[str]:
    return frozenset(canonical(values.text(name)) for name in (value if isinstance(value, list) else [value]))


def _users(value: object) -> tuple[tuple[str, str], ...]:
    if not isinstance(value, documents.Mapping):
        raise ValueError("expected lines of the form 'name: bcrypt hash' under it")
    for name, hashed in value.items():
        if ":" in name:  # htpasswd prints NAME:HASH
            raise InputError(f"{value.places[name]}: a name cannot hold a colon; write 'name: bcrypt hash'")
        if not isinstance(hashed, str) or not _BCRYPT.fullmatch(hashed):  # never shown: it may be a password
            raise InputError(
                f"{value.places[name]}: not a bcrypt hash of cost 4 to 16; make one with htpasswd -nBC 10 NAME"
            )
    return tuple((name, str(hashed)) for name, hashed in value.items())


def _header(value: object) -> bytes:
    if not (values.text(value).isascii() and values.text(value).isprintable()):
        raise ValueError("a header's value must be one line of ASCII")
    return values.text(value).encode()


def _client_auth(value: object) -> str:
    return values.one_of(_NONE, _IF_GIVEN, _REQUIRED, _REQUESTED, *_ANY)(value or _NONE)


def _version(value: object) -> ssl.TLSVersion:
    if values.text(value) not in _VERSIONS:
        raise ValueError(f"{values.shown(value)} is not offered; use TLS12 or TLS13")
    return _VERSIONS[values.text(value)]


def _go_duration(value: object) -> float:
    if (words := values.text(value).strip()) != "0" and (not words or re.sub(_GO_DURATION, "", words)):
        raise ValueError(f"{values.shown(words)} is not a duration; write a number and a unit, as in 100ms or 1s")
    return sum(float(number) * _GO_UNITS_S[unit] for number, unit in re.findall(_GO_DURATION, words))


_READERS = {
    "tls_server_config": _section(
        **dict.fromkeys((*INLINE, *INLINE.values()), values.text),
        **dict.fromkeys(("min_version", "max_version"), _version),
        cipher_suites=values.list_of(values.one_of(*SUITES)),
        curve_preferences=values.list_of(values.one_of(*CURVES)),
        client_auth_type=_client_auth,
        client_allowed_sans=_names,
        prefer_server_cipher_suites=values.boolean,
    ),
    "http_server_config": _section(http2=values.boolean, headers=_section(**dict.fromkeys(_HEADERS, _header))),
    "basic_auth_users": _users,
    "rate_limit": _section(interval=_go_duration, burst=values.count),
}


def load_access(path: Path) -> Access:
    from rigvitals.inputs.yaml_files import read_yaml  # a MiB that a daemon with no files does without

    document = read_yaml(path)
    content = documents.read_mapping(document, _READERS)
    places = dict(document.places)
    for section in content.keys() - {"basic_auth_users"}:
        places |= cast(documents.Mapping, document[section]).places

    def fault(key: str, words: str) -> InputError:
        return InputError(f"{places[key]}: {key}: {words}")

    headers = content.get("http_server_config", {}).get("headers", {})
    access = Access(
        users=content.get("basic_auth_users", ()),
        headers=tuple((name.lower().encode(), value) for name, value in headers.items()),
        rate_limit=_rate_limit(content.get("rate_limit", {}), fault),
        files=(path,),
        warnings=tuple(str(fault(key, words)) for key, words in _departures(content)),
    )
    if not content.get("tls_server_config"):
        return access
    tls = {key: value for key, value in content["tls_server_config"].items() if value != ""}  # as templates leave them
    _check_together(tls, fault)
    if tls.get("client_auth_type") == _REQUESTED:
        tls = {key: value for key, value in tls.items() if not key.startswith("client_")}
    files = {key: path.parent / tls[key] for key in INLINE if key in tls}
    return access._replace(
        tls=make_context(files, tls, fault),
        needs_certificate=tls.get("client_auth_type") in (_REQUIRED, *_ANY),
        allowed_names=tls.get("client_allowed_sans", frozenset()),
        files=(path, *files.values()),
    )


def _rate_limit(section: dict[str, Any], fault: Fault) -> RateLimit | None:
    if not section.get("interval"):
        return None
    if not section.get("burst"):
        raise fault("rate_limit", "with no burst it would refuse every request; add one such as burst: 20")
    return RateLimit(section["interval"], section["burst"])


def _departures(content: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield each key that we keep more strictly than it asks, or that has no effect, with what happens instead."""
    tls, limit = content.get("tls_server_config", {}), content.get("rate_limit", {})
    if content.get("http_server_config", {}).get("http2"):
        yield "http2", "has no effect; clients fall back on HTTP/1.1"
    if limit.get("burst") and "interval" not in limit:
        yield "burst", "has no effect without an interval"
    if tls.get("min_version", ssl.TLSVersion.TLSv1_2) < ssl.TLSVersion.TLSv1_2:
        yield "min_version", "nothing before TLS12 is offered"
    if len(curves := tls.get("curve_preferences", ())) > 1:
        yield "curve_preferences", f"only the first, {curves[0]}, is offered"
    if tls.get("client_auth_type") == _REQUESTED:
        yield "client_auth_type", f"{_REQUESTED} lets every client in, and has no effect; use {_REQUIRED}"
    if tls.get("client_auth_type") in _ANY:
        yield "client_auth_type", f"is kept as {_REQUIRED}: a certificate of another issuer is refused"


def _check_together(tls: dict[str, Any], fault: Fault) -> None:
    for key in ("cert_file", "key_file"):
        if key not in tls and INLINE[key] not in tls:
            raise fault("tls_server_config", f"has no {key}; give both cert_file and key_file")
    mode = tls.get("client_auth_type", _NONE)
    if mode not in (_NONE, _REQUESTED) and "client_ca_file" not in tls and "client_ca" not in tls:
        raise fault("client_auth_type", "nothing says whom to trust; add client_ca_file")
    for key in ("client_ca_file", "client_ca", "client_allowed_sans"):
        if tls.get(key) and (mode == _NONE or (mode, key) == (_REQUESTED, "client_allowed_sans")):
            raise fault(key, f"no client is asked for a certificate; add client_auth_type: {_REQUIRED}")
    if (newest := tls.get("max_version", ssl.TLSVersion.TLSv1_3)) < ssl.TLSVersion.TLSv1_2:
        raise fault("max_version", "nothing before TLS12 is offered; use TLS12 or TLS13")
    if tls.get("min_version", ssl.TLSVersion.TLSv1_2) > newest:
        raise fault("min_version", "is above max_version; swap them")


class AccessFile:
    """Follows the file and the certificates that it names. A change that is wrong keeps what was there."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._access = load_access(path) if path else Access()
        self._versions, self._checked = _versions(self._access), time.monotonic()
        self._complaint = ""
        for warning in self._access.warnings:
            log.warning("%s", warning)

    @property
    def current(self) -> Access:
        if self._path and time.monotonic() > self._checked + _CHECK_EVERY_S:
            self._checked = time.monotonic()
            # After a failure, what is missing may be a file that only the new configuration names.
            if (versions := _versions(self._access)) != self._versions or self._complaint:
                self._versions = versions
                self._reload(self._path)
        return self._access

    def _reload(self, path: Path) -> None:
        try:
            access = load_access(path)
            for field, words in _PROTECTIONS.items():
                if getattr(self._access, field) and not getattr(access, field):  # as a half-written file looks
                    raise InputError(f"{path}: it would switch off {words}; send SIGHUP or restart to mean that")
        except InputError as error:
            if str(error) != self._complaint:
                log.error("keeping the old web configuration: %s", error)
            self._complaint = str(error)
        else:
            for warning in sorted(set(access.warnings) - set(self._access.warnings)):
                log.warning("%s", warning)
            self._access, self._complaint = access, ""
            log.info("web configuration reloaded")


def _versions(access: Access) -> list[object]:
    versions: list[object] = []
    for file in access.files:
        try:
            versions.append(((status := file.stat()).st_ino, status.st_ctime_ns, status.st_size))
        except OSError:
            versions.append(None)
    return versions
