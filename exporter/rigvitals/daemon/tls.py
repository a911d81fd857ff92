"""The TLS context that the `tls_server_config` of a web-config file asks for."""

import os
import re
import ssl
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from rigvitals.errors import InputError

# Each key that names a file, and the one that holds the same text inline.
INLINE = {"cert_file": "cert", "key_file": "key", "client_ca_file": "client_ca"}
CURVES = {"X25519": "X25519", "CurveP256": "prime256v1", "CurveP384": "secp384r1", "CurveP521": "secp521r1"}
_BULK_CIPHERS = ("AES_128_CBC_SHA", "AES_256_CBC_SHA", "AES_128_GCM_SHA256", "AES_256_GCM_SHA384")
_CHACHA = "CHACHA20_POLY1305_SHA256"
_TLS13_SUITES = ("TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384", f"TLS_{_CHACHA}")
SUITES = (  # Go's
    *(f"TLS_ECDHE_{key}_WITH_{bulk}" for key in ("ECDSA", "RSA") for bulk in (*_BULK_CIPHERS, _CHACHA)),
    *(f"TLS_RSA_WITH_{bulk}" for bulk in _BULK_CIPHERS),
    *_TLS13_SUITES,
)
_NOT_ITS_KEY = "is not the key of cert_file; give the pair that was issued together"
_KEY_FAULTS = {  # by OpenSSL's reason
    "KEY_VALUES_MISMATCH": _NOT_ITS_KEY,
    "NO_CERTIFICATE_ASSIGNED": _NOT_ITS_KEY,  # a key of another algorithm
    "EE_KEY_TOO_SMALL": "is too short; use RSA of 2048 bits or more, or an elliptic curve",
    "CA_KEY_TOO_SMALL": "has a certificate whose issuer's key is too short; have another one issued",
    "CA_MD_TOO_WEAK": "has a certificate with a weak signature; have one issued with SHA-256",
}

Fault = Callable[[str, str], InputError]  # from a key, and what is wrong with it


def make_context(files: dict[str, Path], tls: dict[str, Any], fault: Fault) -> ssl.SSLContext:
    for key, file in files.items():
        if not (os.path.isfile(file) and os.access(file, os.R_OK)):  # Path.is_file raises in a closed folder
            raise fault(key, f"cannot read {file}; check the path and its permissions")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = max(tls.get("min_version", 0), ssl.TLSVersion.TLSv1_2)
    context.maximum_version = tls.get("max_version", ssl.TLSVersion.TLSv1_3)
    _restrict(context, tls, fault)
    inline = {key: text_key for key, text_key in INLINE.items() if text_key in tls and key not in files}
    with ExitStack() as stack:
        held = {key: _in_memory(text_key, tls[text_key], stack, fault) for key, text_key in inline.items()}

        def blame(key: str, words: str) -> InputError:
            return fault(inline[key], f"the text {words}") if key in inline else fault(key, f"{files[key]} {words}")

        _load(context, files | held, blame)
    return context


def _in_memory(key: str, text: str, stack: ExitStack, fault: Fault) -> Path:
    """OpenSSL takes a key only from a file, and this one touches no disk."""
    try:
        file = stack.enter_context(open(os.memfd_create(key), "w+b", buffering=0))  # noqa: SIM115
        file.write(text.encode(errors="replace"))
    except (AttributeError, OSError):
        raise fault(key, f"not supported on this system; put it in a file and use {key}_file") from None
    return Path(f"/proc/self/fd/{file.fileno()}")


def _load(context: ssl.SSLContext, files: dict[str, Path], blame: Fault) -> None:
    # OpenSSL does not say which file of a pair is wrong, so the server's certificate is first tried by itself.
    for key, store in {"cert_file": ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), "client_ca_file": context}.items():
        try:
            if key in files:
                store.load_verify_locations(files[key])
        except OSError:
            raise blame(key, "holds no whole certificate; give one in PEM format") from None
    try:
        context.load_cert_chain(files["cert_file"], files["key_file"], password="")  # never ask the terminal
    except OSError as error:
        words = _KEY_FAULTS.get(getattr(error, "reason", ""), "is not a private key; give one as PEM, unencrypted")
        raise blame("key_file", words) from None
    if "client_ca_file" in files:
        # The guard demands the certificate, not the handshake: the kubelet's probes have none.
        context.verify_mode = ssl.CERT_OPTIONAL


def _restrict(context: ssl.SSLContext, tls: dict[str, Any], fault: Fault) -> None:
    """As in Go, the suites of TLS 1.3 cannot be chosen, and a list with no other leaves TLS 1.2 none."""
    suites = [_openssl_name(suite) for suite in tls.get("cipher_suites", ()) if suite not in _TLS13_SUITES]
    if tls.get("cipher_suites") and not suites:
        if context.maximum_version < ssl.TLSVersion.TLSv1_3:
            raise fault("cipher_suites", "none is for TLS 1.2, which is the max_version; add one")
        context.minimum_version = ssl.TLSVersion.TLSv1_3
    try:
        if suites:
            context.set_ciphers(":".join(suites))
    except ssl.SSLError:
        raise fault("cipher_suites", "this machine's OpenSSL has none of them; add another") from None
    for curve in tls.get("curve_preferences", ())[:1]:  # Python can set no more than one
        try:
            context.set_ecdh_curve(CURVES[curve])
        except (ValueError, ssl.SSLError):
            raise fault(
                "curve_preferences", f"this machine's OpenSSL cannot keep to {curve}; put another first"
            ) from None


def _openssl_name(suite: str) -> str:
    name = re.sub(r"^TLS_(RSA_)?|WITH_|CBC_|(?<=AES)_|(?<=POLY1305)_SHA256", "", suite)
    return name.replace("_", "-")
