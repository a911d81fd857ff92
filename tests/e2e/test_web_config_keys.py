"""Each key of the exporter toolkit's web configuration is kept, kept more strictly, or named once in a warning."""

# ruff: noqa: F811
import ssl

import pytest

from rigvitals.cli import main
from rigvitals.daemon.access import RateLimit, load_access
from rigvitals.daemon.guard import TokenBucket
from rigvitals.daemon.tls import SUITES
from tests.e2e.test_access import (  # noqa: F401
    CLIENTS,
    MUTUAL,
    STRANGERS,
    TLS,
    client,
    folder,
    guarded,
    pair,
    web_config,
)
from tests.support.needs import shared_data
from tests.support.programs import Daemon
from tests.support.scrapes import write_tree


def access_of(folder, text):
    return load_access(write_tree(folder, {"web.yml": text}) / "web.yml")


def test_the_daemon_starts_on_the_toolkits_rate_limit(tmp_path):
    path = shared_data("cases/web-config-rate-limit.yml")
    assert load_access(path).rate_limit == (pytest.approx(0.1), 20)
    with Daemon(tmp_path / "log", f"--web-config-file={path}", "--disable=gpu") as daemon:
        assert "node_load1" in daemon.scrape().names


def test_requests_past_the_burst_get_429_and_probes_do_not(guarded):
    daemon = guarded(rate_limit={"interval": "1h", "burst": 3})
    assert [daemon.status() for _ in range(5)] == [200, 200, 200, 429, 429]
    assert daemon.status("/healthz") == 200


def test_one_request_is_earned_in_each_interval_up_to_the_burst():
    bucket, limit = TokenBucket(), RateLimit(interval_s=10, burst=2)
    allowed = [bucket.take(limit, now) for now in (0, 0, 0, 5, 10, 10, 1000, 1000, 1000)]
    assert allowed == [True, True, False, False, True, False, True, True, False]


@pytest.mark.parametrize(("interval", "seconds"), [("500us", 0.0005), ("1m30s", 90), (".5s", 0.5), ("0s", 0), ("0", 0)])
def test_an_interval_is_read_as_go_writes_it_and_zero_is_no_limit(folder, interval, seconds):
    limit = access_of(folder, f"rate_limit: {{interval: {interval}, burst: 1}}").rate_limit
    assert limit == ((pytest.approx(seconds), 1) if seconds else None)


def test_inline_certificates_serve_and_verify(guarded):
    texts = {name: text.decode() for name, text in pair().items()}
    tls = {"cert": texts["tls.crt"], "key": texts["tls.key"], "client_ca": CLIENTS.cert_pem.bytes().decode()}
    daemon = guarded(tls | {"client_auth_type": "RequireAndVerifyClientCert", "cert_file": ""})
    contexts = (client("a"), client(), client("a", issuer=STRANGERS))
    assert [daemon.status(context=context) for context in contexts] == [200, 403, None]


def test_only_the_listed_suite_and_the_first_curve_are_offered(guarded):
    suites, curves = ["TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"], ["CurveP256", "CurveP384"]
    daemon = guarded(TLS | {"cipher_suites": suites, "curve_preferences": curves, "max_version": "TLS12"})
    other_suite, other_curve = client(), client()
    other_suite.set_ciphers("ECDHE-ECDSA-AES256-GCM-SHA384")
    other_curve.set_ecdh_curve("secp521r1")
    assert [daemon.status(context=context) for context in (client(), other_suite, other_curve)] == [200, None, None]
    assert daemon.log.count("web.yml:6: curve_preferences: only the first, CurveP256, is offered") == 1


def test_x25519_can_be_the_only_curve(guarded):
    daemon, other = guarded(TLS | {"curve_preferences": ["X25519"]}), client()
    other.set_ecdh_curve("prime256v1")
    assert [daemon.status(), daemon.status(context=other)] == [200, None]


# The numbers of IANA's registry of cipher suites.
@pytest.mark.parametrize(
    ("suite", "number"),
    [
        ("TLS_RSA_WITH_AES_128_CBC_SHA", 0x002F),
        ("TLS_RSA_WITH_AES_256_GCM_SHA384", 0x009D),
        ("TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA", 0xC00A),
        ("TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", 0xC02F),
        ("TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256", 0xCCA8),
    ],
)
def test_a_suite_is_the_one_that_its_name_stands_for(folder, suite, number):
    ciphers = access_of(folder, web_config(TLS | {"cipher_suites": [suite]})).tls.get_ciphers()
    assert [cipher["id"] & 0xFFFF for cipher in ciphers if cipher["protocol"] != "TLSv1.3"] == [number]


def test_all_17_suites_of_go_have_a_counterpart(folder):
    assert len(access_of(folder, web_config(TLS | {"cipher_suites": list(SUITES)})).tls.get_ciphers()) == 17


def test_suites_of_tls_13_alone_leave_no_tls_12(folder):
    access = access_of(folder, web_config(TLS | {"cipher_suites": ["TLS_AES_128_GCM_SHA256"]}))
    assert access.tls.minimum_version == ssl.TLSVersion.TLSv1_3


def test_any_certificate_is_kept_as_a_verified_one(guarded):
    daemon = guarded(MUTUAL | {"client_auth_type": "RequireAnyClientCert"})
    contexts = (client("a"), client(), client("a", issuer=STRANGERS))
    assert [daemon.status(context=context) for context in contexts] == [200, 403, None]


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (web_config(TLS | {"min_version": "TLS10"}), "4: min_version: nothing before TLS12"),
        (web_config(MUTUAL | {"client_auth_type": "RequestClientCert"}), "4: client_auth_type: RequestClientCert"),
        ("http_server_config: {http2: true}", "1: http2: has no effect"),
        ("rate_limit: {burst: 20}", "1: burst: has no effect"),
    ],
)
def test_what_is_not_kept_as_asked_is_a_warning_of_check_config(folder, capsys, text, warning):
    access = access_of(folder, text)
    assert not access.tls or access.tls.minimum_version == ssl.TLSVersion.TLSv1_2
    write_tree(folder, {"config.yml": f"web_config_file: {folder}/web.yml"})
    assert main(["check-config", f"{folder}/config.yml"]) == 0
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith(f"warning: {folder}/web.yml:{warning}")
