"""TLS, client certificates and passwords, from a web-config file in the Prometheus exporters' format."""

import ipaddress
import os
import re
import ssl
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, cast

from rigvitals.daemon.scheduler import log
from rigvitals.errors import InputError
from rigvitals.inputs import documents, values

_VERSIONS = {"TLS12": ssl.TLSVersion.TLSv1_2, "TLS13": ssl.TLSVersion.TLSv1_3}
_NONE, _IF_GIVEN, _REQUIRED = "NoClientCert", "VerifyClientCertIfGiven", "RequireAndVerifyClientCert"
_UNVERIFIED = ("RequestClientCert", "RequireAnyClientCert", "RequireClientCert")
_BCRYPT = re.compile(r"\$2[aby]\$(0[4-9]|1[0-6])\$[./A-Za-z0-9]{53}")
_HEADERS = (
    "Strict-Transport-Security",
    "X-Content-Type-Options",
    "X-Frame-Options",
    "X-XSS-Protection",
    "Content-Security-Policy",
)
_NOT_ITS_KEY = "is not the key of cert_file; give the pair that was issued together"
_KEY_FAULTS = {  # by OpenSSL's reason
    "KEY_VALUES_MISMATCH": _NOT_ITS_KEY,
    "NO_CERTIFICATE_ASSIGNED": _NOT_ITS_KEY,  # a key of another algorithm
    "EE_KEY_TOO_SMALL": "is too short; use RSA of 2048 bits or more, or an elliptic curve",
    "CA_KEY_TOO_SMALL": "has a certificate whose issuer's key is too short; have another one issued",
    "CA_MD_TOO_WEAK": "has a certificate with a weak signature; have one issued with SHA-256",
}
_PROTECTIONS = {
    "tls": "TLS",
    "users": "passwords",
    "needs_certificate": "client certificates",
    "allowed_names": "client_allowed_sans",
}
_CHECK_EVERY_S = 1

_Fault = Callable[[str, str], InputError]  # from a key, and what is wrong with it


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


def _not_offered(fix: str) -> Callable[[object], None]:
    def refuse(_: object) -> None:
        raise ValueError(f"not supported; {fix}")

    return refuse


def _client_auth(value: object) -> str:
    if values.text(value) in _UNVERIFIED:
        raise ValueError(f"{value} would take any certificate unchecked; use {_REQUIRED} with a client_ca_file")
    return values.one_of(_NONE, _IF_GIVEN, _REQUIRED)(value or _NONE)


def _version(value: object) -> ssl.TLSVersion:
    if values.text(value) not in _VERSIONS:
        raise ValueError(f"{values.shown(value)} is not offered; use {' or '.join(_VERSIONS)}")
    return _VERSIONS[values.text(value)]


_READERS = {
    "tls_server_config": _section(
        **dict.fromkeys(("cert_file", "key_file", "client_ca_file"), values.path),
        **dict.fromkeys(("min_version", "max_version"), _version),
        **dict.fromkeys(("cert", "key", "client_ca"), _not_offered("put it in a file and use the key ending in _file")),
        **dict.fromkeys(("cipher_suites", "curve_preferences"), _not_offered("remove it, or set min_version: TLS13")),
        client_auth_type=_client_auth,
        client_allowed_sans=_names,
        prefer_server_cipher_suites=values.boolean,
    ),
    "http_server_config": _section(http2=values.boolean, headers=_section(**dict.fromkeys(_HEADERS, _header))),
    "basic_auth_users": _users,
    "rate_limit": _not_offered("remove it: a scrape is served from a cache, and connections have bounds of their own"),
}


def load_access(path: Path) -> Access:
    document = documents.read_yaml(path)
    content = documents.read_mapping(document, _READERS)
    headers = content.get("http_server_config", {}).get("headers", {})
    access = Access(
        users=content.get("basic_auth_users", ()),
        headers=tuple((name.lower().encode(), value) for name, value in headers.items()),
        files=(path,),
    )
    if not (tls := content.get("tls_server_config")):
        return access
    places = document.places | cast(documents.Mapping, document["tls_server_config"]).places

    def fault(key: str, words: str) -> InputError:
        return InputError(f"{places[key]}: {key}: {words}")

    _check_together(tls, fault)
    files = {key: path.parent / value for key, value in tls.items() if isinstance(value, Path)}
    return access._replace(
        tls=_context(files, tls, fault),
        needs_certificate=tls.get("client_auth_type") == _REQUIRED,
        allowed_names=tls.get("client_allowed_sans", frozenset()),
        files=(path, *files.values()),
    )


def _check_together(tls: dict[str, Any], fault: _Fault) -> None:
    for key in ("cert_file", "key_file"):
        if key not in tls:
            raise fault("tls_server_config", f"has no {key}; give both cert_file and key_file")
    verifies = tls.get("client_auth_type", _NONE) != _NONE
    if verifies and "client_ca_file" not in tls:
        raise fault("client_auth_type", "nothing says whom to trust; add client_ca_file")
    for key in ("client_ca_file", "client_allowed_sans"):
        if tls.get(key) and not verifies:
            raise fault(key, f"no client is asked for a certificate; add client_auth_type: {_REQUIRED}")
    if tls.get("min_version", ssl.TLSVersion.TLSv1_2) > tls.get("max_version", ssl.TLSVersion.TLSv1_3):
        raise fault("min_version", "is above max_version; swap them")


def _context(files: dict[str, Path], tls: dict[str, Any], fault: _Fault) -> ssl.SSLContext:
    for key, file in files.items():
        if not (os.path.isfile(file) and os.access(file, os.R_OK)):  # Path.is_file raises in a closed folder
            raise fault(key, f"cannot read {file}; check the path and its permissions")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = tls.get("min_version", ssl.TLSVersion.TLSv1_2)
    context.maximum_version = tls.get("max_version", ssl.TLSVersion.TLSv1_3)
    # OpenSSL does not say which file of a pair is wrong, so the server's certificate is first tried by itself.
    for key, store in {"cert_file": ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), "client_ca_file": context}.items():
        try:
            if key in files:
                store.load_verify_locations(files[key])
        except OSError:
            raise fault(key, f"{files[key]} holds no whole certificate; give one in PEM format") from None
    try:
        context.load_cert_chain(files["cert_file"], files["key_file"], password="")  # never ask the terminal
    except OSError as error:
        words = _KEY_FAULTS.get(getattr(error, "reason", ""), "is not a private key; give one as PEM, unencrypted")
        raise fault("key_file", f"{files['key_file']} {words}") from None
    if "client_ca_file" in files:
        # The guard demands the certificate, not the handshake: the kubelet's probes have none.
        context.verify_mode = ssl.CERT_OPTIONAL
    return context


class AccessFile:
    """Follows the file and the certificates that it names. A change that is wrong keeps what was there."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._access = load_access(path) if path else Access()
        self._versions, self._checked = _versions(self._access), time.monotonic()
        self._complaint = ""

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
