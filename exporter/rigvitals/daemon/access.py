"""TLS, client certificates and passwords, from a web-config file in the Prometheus exporters' format."""

import os
import re
import ssl
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from rigvitals.daemon import documents, values
from rigvitals.daemon.scheduler import log
from rigvitals.errors import InputError

_VERSIONS = {"TLS12": ssl.TLSVersion.TLSv1_2, "TLS13": ssl.TLSVersion.TLSv1_3}
_CLIENT_AUTH = ("NoClientCert", "VerifyClientCertIfGiven", "RequireAndVerifyClientCert")
_BCRYPT = re.compile(r"\$2[aby]\$(0[4-9]|1[0-6])\$[./A-Za-z0-9]{53}")
_HEADERS = (
    "Strict-Transport-Security",
    "X-Content-Type-Options",
    "X-Frame-Options",
    "X-XSS-Protection",
    "Content-Security-Policy",
)


class Access(NamedTuple):
    tls: ssl.SSLContext | None = None
    needs_certificate: bool = False
    allowed_names: frozenset[str] = frozenset()  # of client certificates; empty allows all
    users: tuple[tuple[str, str], ...] = ()  # with their bcrypt hashes
    headers: tuple[tuple[bytes, bytes], ...] = ()
    files: tuple[Path, ...] = ()


def _section(**readers: Callable[[object], Any]) -> Callable[[object], dict[str, Any]]:
    def read(value: object) -> dict[str, Any]:
        if not isinstance(value, documents.Mapping):
            raise ValueError("expected lines of the form 'key: value' under it")
        return documents.read_mapping(value, readers)

    return read


def _texts(value: object) -> frozenset[str]:
    return frozenset(map(values.text, value if isinstance(value, list) else [value]))


def _users(value: object) -> tuple[tuple[str, str], ...]:
    if not isinstance(value, documents.Mapping):
        raise ValueError("expected lines of the form 'name: bcrypt hash' under it")
    for name, hashed in value.items():
        if not isinstance(hashed, str) or not _BCRYPT.fullmatch(hashed):  # never shown: it may be a password
            raise InputError(
                f"{value.places[name]}: not a bcrypt hash of cost 4 to 16; make one with htpasswd -nBC 10 NAME"
            )
    return tuple((name, str(hashed)) for name, hashed in value.items())


def _header(value: object) -> bytes:
    if not (values.text(value).isascii() and values.text(value).isprintable()):
        raise ValueError("a header's value must be one line of ASCII")
    return values.text(value).encode()


def _not_offered(fix: str) -> Callable[[object], None]:
    def refuse(_: object) -> None:
        raise ValueError(f"not supported; {fix}")

    return refuse


_READERS = {
    "tls_server_config": _section(
        **dict.fromkeys(("cert_file", "key_file", "client_ca_file"), values.path),
        **dict.fromkeys(("min_version", "max_version"), values.one_of(*_VERSIONS)),
        **dict.fromkeys(("cert", "key", "client_ca"), _not_offered("put it in a file and use the key ending in _file")),
        **dict.fromkeys(("cipher_suites", "curve_preferences"), _not_offered("remove it, or set min_version: TLS13")),
        client_auth_type=values.one_of(*_CLIENT_AUTH),
        client_allowed_sans=_texts,
        prefer_server_cipher_suites=values.boolean,
    ),
    "http_server_config": _section(http2=values.boolean, headers=_section(**dict.fromkeys(_HEADERS, _header))),
    "basic_auth_users": _users,
}


def load_access(path: Path) -> Access:
    content = documents.read_mapping(documents.read_yaml(path), _READERS)
    headers = content.get("http_server_config", {}).get("headers", {})
    access = Access(
        users=content.get("basic_auth_users", ()),
        headers=tuple((name.lower().encode(), value) for name, value in headers.items()),
        files=(path,),
    )
    if not (tls := content.get("tls_server_config")):
        return access
    files = {name: path.parent / value for name, value in tls.items() if isinstance(value, Path)}
    mode = tls.get("client_auth_type", _CLIENT_AUTH[0])
    if not {"cert_file", "key_file"} <= files.keys():
        raise InputError(f"{path}: tls_server_config needs both cert_file and key_file")
    verifies = mode != _CLIENT_AUTH[0]
    if verifies != ("client_ca_file" in files) or (tls.get("client_allowed_sans") and not verifies):
        raise InputError(f"{path}: client certificates need both client_ca_file and a client_auth_type that verifies")
    return access._replace(
        tls=_context(path, files, tls),
        needs_certificate=mode == _CLIENT_AUTH[2],
        allowed_names=tls.get("client_allowed_sans", frozenset()),
        files=(path, *files.values()),
    )


def _context(path: Path, files: dict[str, Path], tls: dict[str, Any]) -> ssl.SSLContext:
    for name, file in files.items():
        if not (file.is_file() and os.access(file, os.R_OK)):
            raise InputError(f"{path}: {name}: cannot read {file}; check the path and its permissions")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = _VERSIONS[tls.get("min_version", "TLS12")]
    context.maximum_version = _VERSIONS[tls.get("max_version", "TLS13")]
    if context.minimum_version > context.maximum_version:
        raise InputError(f"{path}: min_version is above max_version; swap them")
    try:
        context.load_cert_chain(files["cert_file"], files["key_file"], password="")  # never ask the terminal
        if "client_ca_file" in files:
            context.load_verify_locations(files["client_ca_file"])
            # The guard demands the certificate, not the handshake: the kubelet's probes have none.
            context.verify_mode = ssl.CERT_OPTIONAL
    except OSError as error:
        cause = getattr(error, "reason", None) or "not PEM"
        raise InputError(
            f"{path}: cannot use the certificates ({cause}); give PEM files, the key unencrypted"
        ) from None
    return context


class AccessFile:
    """Follows the file and the certificates that it names. A change that is wrong keeps what was there."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._access = load_access(path) if path else Access()
        self._version, self._checked = self._versions(), time.monotonic()

    @property
    def current(self) -> Access:
        if self._path and time.monotonic() > self._checked + 1:
            self._checked = time.monotonic()
            if (version := self._versions()) != self._version:
                self._version = version
                try:
                    access = load_access(self._path)
                    if (self._access.tls or self._access.users) and not (access.tls or access.users):
                        # As a file looks for a moment while it is being rewritten.
                        raise InputError(f"{self._path}: it would switch all protection off; send SIGHUP to mean that")
                    self._access = access
                    log.info("web configuration reloaded")
                except InputError as error:
                    log.error("keeping the old web configuration: %s", error)
        return self._access

    def _versions(self) -> list[object]:
        versions: list[object] = []
        for file in self._access.files:
            try:
                versions.append(((status := file.stat()).st_ino, status.st_ctime_ns, status.st_size))
            except OSError:
                versions.append(None)
        return versions
