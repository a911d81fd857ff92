"""TLS, client certificates and passwords, on a real daemon."""

import base64
import itertools
import os
import signal
import socket
import ssl
import threading
from collections import Counter
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection, HTTPSConnection

import bcrypt
import pytest
import trustme
import yaml
from cryptography.hazmat.primitives import serialization

from rigvitals.cli import main
from rigvitals.daemon.access import load_access
from rigvitals.errors import InputError
from tests.deploy.stack import ShippedPrometheus
from tests.support.needs import ROOT
from tests.support.programs import Daemon, rigvitals
from tests.support.scrapes import eventually, write_tree

SERVERS, CLIENTS, STRANGERS = trustme.CA(), trustme.CA(), trustme.CA()
TLS = {"cert_file": "tls.crt", "key_file": "tls.key"}
MUTUAL = TLS | {"client_auth_type": "RequireAndVerifyClientCert", "client_ca_file": "clients.crt"}
PROBES = ("/healthz", "/readyz", "/health")
CLOSED = ("/metrics", "/metrics?collect[]=cpu", "/", "/api/v1/now", "/api/v1/history", "/static/live.js", "/none")
CLOSED += ("/healthz/", "/healthz/../metrics", "/metrics?/healthz", "//healthz")


def hashed(password, cost=4):
    return bcrypt.hashpw(password.encode()[:72], bcrypt.gensalt(cost)).decode()


USERS = {"prometheus": hashed("secret")}
GOOD = "prometheus:secret"


def pair(issuer=SERVERS, **options):
    leaf = issuer.issue_cert("127.0.0.1", **options)
    return {"tls.crt": leaf.cert_chain_pems[0].bytes(), "tls.key": leaf.private_key_pem.bytes()}


def web_config(tls=None, users=None, **more):
    sections = {"tls_server_config": tls, "basic_auth_users": users} | more
    return yaml.safe_dump({key: value for key, value in sections.items() if value}, sort_keys=False)


def client(*names, issuer=CLIENTS, trusts=SERVERS):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    trusts.configure_trust(context)
    if names:
        issuer.issue_cert(*names).configure_cert(context)
    return context


def ask(connection, path="/metrics", login=None, headers=None):
    given = {"Authorization": b"Basic " + base64.b64encode(login.encode())} if login else {}
    connection.request("GET", path, headers=given | (headers or {}))
    response = connection.getresponse()
    response.body = response.read()
    return response


class Guarded(Daemon):
    def __init__(self, folder, tls):
        self.folder, self.context = folder, client() if tls else None
        super().__init__(folder.parent / "daemon.log", f"--web-config-file={folder}/web.yml", "--disable=gpu")

    def connect(self, context=None, source="127.0.0.1"):
        options = {"timeout": 30, "source_address": (source, 0)}
        if context := context or self.context:
            return HTTPSConnection("127.0.0.1", self.port, context=context, **options)
        return HTTPConnection("127.0.0.1", self.port, **options)

    def request(self, path="/metrics", login=None, context=None, headers=None):
        with closing(self.connect(context)) as connection:
            return ask(connection, path, login, headers)

    def status(self, *arguments, **options):
        """None where the handshake fails."""
        try:
            return self.request(*arguments, **options).status
        except (ssl.SSLError, ConnectionError):
            return None

    def write(self, files):
        """Each file whole or not at all, so that only the tests that mean to show the daemon a half-written one."""
        for name, content in files.items():
            write_tree(self.folder, {"next": content}).joinpath("next").replace(self.folder / name)

    def logs(self, words):
        """It looks at its files only when a request comes."""
        eventually(lambda: self.status("/healthz") and words in self.log)


@pytest.fixture
def folder(tmp_path):
    return write_tree(tmp_path / "web", pair() | {"clients.crt": CLIENTS.cert_pem.bytes()})


@pytest.fixture
def guarded(folder):
    with ExitStack() as stack:

        def start(tls=None, users=None, **more):
            write_tree(folder, {"web.yml": web_config(tls, users, **more)})
            return stack.enter_context(Guarded(folder, tls))

        yield start


def test_with_tls_it_serves_https_and_not_http(guarded):
    daemon = guarded(TLS)
    assert b"\nnode_load1 " in daemon.request().body
    assert "https://127.0.0.1" in daemon.log
    with closing(HTTPConnection("127.0.0.1", daemon.port, timeout=30)) as plain, pytest.raises(ConnectionError):
        ask(plain)
    assert daemon.status(context=client(trusts=STRANGERS)) is None
    assert daemon.status() == 200
    assert "ERROR" not in daemon.log


def test_each_cause_of_a_failed_handshake_is_logged_once_and_a_probe_of_the_port_is_not(guarded):
    daemon, old = guarded(MUTUAL | {"min_version": "TLS13"}), client("a")
    old.maximum_version = ssl.TLSVersion.TLSv1_2
    for _ in range(20):
        socket.create_connection(("127.0.0.1", daemon.port)).close()
        for context in (client("a", trusts=STRANGERS), client("a", issuer=STRANGERS), old):
            assert daemon.status(context=context) is None
        with closing(HTTPConnection("127.0.0.1", daemon.port, timeout=30)) as plain, pytest.raises(ConnectionError):
            ask(plain)
    causes = ["does not trust our certificate", "its certificate is not trusted", "TLS version", "plain HTTP"]
    assert daemon.status(context=client("a")) == 200
    assert [daemon.log.count(cause) for cause in causes] == [1] * 4
    assert daemon.log.count("a TLS handshake with 127.0.0.1 failed") == 4


@pytest.mark.parametrize(
    ("bounds", "statuses"),
    [({}, [200, 200]), ({"min_version": "TLS13"}, [None, 200]), ({"max_version": "TLS12"}, [200, None])],
)
def test_the_versions_of_tls_can_be_bounded(guarded, bounds, statuses):
    daemon, contexts = guarded(TLS | bounds), [client(), client()]
    for context, version in zip(contexts, (ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3), strict=True):
        context.minimum_version = context.maximum_version = version
    assert [daemon.status(context=context) for context in contexts] == statuses


@pytest.mark.parametrize(("tls", "users", "refusal"), [(None, USERS, 401), (TLS, USERS, 401), (MUTUAL, None, 403)])
def test_with_auth_on_only_the_two_probes_are_open(guarded, tls, users, refusal):
    daemon = guarded(tls, users)
    assert {daemon.status(path) for path in PROBES} == {200}
    assert {path: daemon.status(path) for path in CLOSED} == dict.fromkeys(CLOSED, refusal)
    known = {"login": GOOD, "context": tls and client("prometheus")}
    assert [daemon.status(path, **known) for path in ("/metrics", "/", "/none")] == [200, 200, 404]


def test_a_password_opens_it_only_for_its_own_user(guarded):
    long = "x" * 100
    users = USERS | {"zoë": hashed("pä:ss word"), "long": hashed(long), "apache": hashed("a").replace("$2b", "$2y")}
    daemon = guarded(users=users)
    right = [GOOD, "zoë:pä:ss word", f"long:{long}", "apache:a"]
    wrong = ["prometheus:Secret", "prometheus:", "prometheus", "nobody:secret", "zoë:secret", ":", "prometheus:se\0"]
    wrong.append(f"prometheus:{USERS['prometheus']}")
    for _ in range(2):  # the second time, the right ones are remembered
        assert {login: daemon.status(login=login) for login in right} == dict.fromkeys(right, 200)
        assert {login: daemon.status(login=login) for login in wrong} == dict.fromkeys(wrong, 401)
    token = base64.b64encode(GOOD.encode()).decode()
    for header in ("", "Basic", "Basic a", "Basic \xff\xfe", f"Bearer {token}"):
        refused = daemon.request(headers={"Authorization": header})
        assert (refused.status, refused.headers["WWW-Authenticate"].split()[0]) == (401, "Basic")
    assert daemon.status(headers={"Authorization": f"basic {token}"}) == 200
    assert "ERROR" not in daemon.log


def test_a_client_certificate_must_have_the_right_issuer_and_an_allowed_name(guarded):
    daemon = guarded(MUTUAL | {"client_allowed_sans": ["prometheus.monitoring", "::1", "ops@example.org"]})
    for names in (["prometheus.monitoring"], ["other", "::1"], ["ops@example.org"]):
        assert daemon.status(context=client(*names)) == 200
    assert daemon.status(context=client("prometheus.monitoring.other")) == 403
    assert daemon.status(context=client("prometheus.monitoring", issuer=STRANGERS)) is None


def test_an_optional_client_certificate_is_still_verified(guarded):
    daemon = guarded(MUTUAL | {"client_auth_type": "VerifyClientCertIfGiven"})
    contexts = client(), client("a"), client("a", issuer=STRANGERS)
    assert [daemon.status(context=context) for context in contexts] == [200, 200, None]


def test_configured_headers_are_sent_once_on_every_answer(guarded):
    headers = {"X-Frame-Options": "deny", "Content-Security-Policy": "default-src 'none'"}
    daemon = guarded(users=USERS, http_server_config={"http2": False, "headers": headers})
    for response in (daemon.request("/", GOOD), daemon.request("/"), daemon.request("/healthz")):
        assert {name: response.headers.get_all(name) for name in headers} == {n: [v] for n, v in headers.items()}


def test_prometheus_scrapes_through_tls_a_client_certificate_and_a_password(guarded, tmp_path):
    daemon, own = guarded(MUTUAL, USERS), tmp_path / "prometheus"
    write_tree(own, pair(CLIENTS) | {"ca.crt": SERVERS.cert_pem.bytes(), "password": "secret\n"})
    (job,) = example("scrape_configs")["scrape_configs"]
    job = {key: job[key] for key in ("scheme", "tls_config", "basic_auth")}
    job["tls_config"]["server_name"] = "127.0.0.1"
    with ShippedPrometheus(own, {daemon.port: {}}, job=job) as prometheus:
        eventually(lambda: prometheus.query("node_load1"), 60, 0.3)
        daemon.write({"web.yml": web_config(MUTUAL, {"prometheus": hashed("another")})})
        eventually(lambda: "401" in prometheus.api("targets")["activeTargets"][0]["lastError"], 60, 0.3)


def example(key):
    """The block of the manual that has this key."""
    blocks = (ROOT / "docs/access.md").read_text().split("```")[1::2]
    return next(yaml.safe_load(block.removeprefix("yaml")) for block in blocks if f"\n{key}:" in block)


def test_the_file_in_the_manual_is_accepted(folder):
    access = load_access(write_tree(folder, {"web.yml": yaml.safe_dump(example("tls_server_config"))}) / "web.yml")
    assert (access.needs_certificate, [name for name, _ in access.users]) == (True, ["prometheus"])


def test_a_rotated_certificate_is_served_once_its_key_has_come_too(guarded):
    daemon, new = guarded(TLS), pair(STRANGERS)
    with closing(daemon.connect()) as open_before:
        assert ask(open_before).status == 200
        daemon.write({"tls.crt": new["tls.crt"]})
        daemon.logs("is not the key of cert_file")
        assert daemon.status() == 200
        daemon.write({"tls.key": new["tls.key"]})
        eventually(lambda: daemon.status(context=client(trusts=STRANGERS)) == 200)
        assert daemon.status() is None
        assert ask(open_before).status == 200
    assert daemon.log.count("keeping the old web configuration") == 1


def test_a_secret_that_the_kubelet_swaps_by_a_link_is_followed(tmp_path):
    mount, config = tmp_path / "mount", {"web.yml": web_config(TLS)}
    write_tree(mount / "old", config | pair())
    write_tree(mount / "new", config | pair(STRANGERS))
    links = {"..data": "old", "..next": "new"} | {name: f"..data/{name}" for name in ("web.yml", "tls.crt", "tls.key")}
    for name, target in links.items():
        (mount / name).symlink_to(target)
    with Guarded(mount, TLS) as daemon:
        (mount / "..next").replace(mount / "..data")
        eventually(lambda: daemon.status(context=client(trusts=STRANGERS)) == 200)


def test_files_that_come_after_the_configuration_that_names_them_are_found(guarded):
    daemon = guarded(TLS)
    daemon.write({"web.yml": web_config({key: f"new.{name}" for key, name in TLS.items()})})
    daemon.logs("cannot read")
    daemon.write({f"new.{name}": content for name, content in pair(STRANGERS).items()})
    eventually(lambda: daemon.status(context=client(trusts=STRANGERS)) == 200)


def test_a_changed_password_shuts_out_the_remembered_one(guarded):
    daemon = guarded(users=USERS)
    assert daemon.status(login=GOOD) == 200
    daemon.write({"web.yml": web_config(users={"prometheus": hashed("another")})})
    eventually(lambda: daemon.status(login="prometheus:another") == 200)
    assert daemon.status(login=GOOD) == 401


def test_a_connection_from_before_client_certificates_were_required_is_closed(guarded):
    daemon = guarded(TLS)
    with closing(daemon.connect(client("prometheus"))) as scraper:
        assert ask(scraper).status == 200
        daemon.write({"web.yml": web_config(MUTUAL)})
        daemon.logs("web configuration reloaded")
        assert [ask(scraper).status for _ in range(2)] == [403, 200]  # the client connects again by itself


def test_a_half_written_file_switches_nothing_off_but_sighup_does(guarded):
    named = MUTUAL | {"client_allowed_sans": ["prometheus"]}
    daemon, known = guarded(named, USERS), client("prometheus")
    for text, words in [
        ("", "switch off TLS"),
        (web_config(named)[:-3] + "[", "keeping the old"),
        (web_config(TLS, USERS), "switch off client certificates"),
        (web_config(MUTUAL, USERS), "switch off client_allowed_sans"),
        (web_config(named), "switch off passwords"),
    ]:
        daemon.write({"web.yml": text})
        daemon.logs(words)
        assert [daemon.status(context=known), daemon.status(login=GOOD, context=client("other"))] == [401, 403]
    daemon.process.send_signal(signal.SIGHUP)
    eventually(lambda: daemon.status(context=known) == 200)


@contextmanager
def flood(daemon, clients=16):
    """Wrong passwords from 127.0.0.2, each a new one. Gives the count of each status, once the queue is full."""
    done, statuses, guesses = threading.Event(), Counter(), itertools.count()

    def guess():
        with closing(daemon.connect(source="127.0.0.2")) as connection:
            while not done.wait(0.01):
                try:
                    statuses[ask(connection, login=f"prometheus:{next(guesses)}").status] += 1
                except OSError:  # it had waited for as long as a request may, or the daemon has stopped
                    connection.close()

    threads = [threading.Thread(target=guess) for _ in range(clients)]
    for thread in threads:
        thread.start()
    try:
        eventually(lambda: statuses[429])
        yield statuses
    finally:
        done.set()
        daemon.process.terminate()
        for thread in threads:
            thread.join()


def test_a_scrape_does_not_wait_for_a_flood_of_wrong_passwords(guarded):
    """By order and not by the clock: to wait even for one check of the flood's, each scrape would see it refused."""
    daemon = guarded(users={"prometheus": hashed("secret", cost=13)})
    assert daemon.status(login=GOOD) == 200
    with flood(daemon) as statuses, closing(daemon.connect(source="127.0.0.2")) as beside_the_flood:
        before = statuses[401]
        assert {ask(beside_the_flood, path, GOOD).status for path in ("/metrics", *PROBES) * 20} == {200}
        assert statuses[401] - before < 10
    assert daemon.process.wait(30) == 0
    assert set(statuses) <= {401, 429, 503}
    assert "Traceback" not in daemon.log


def test_a_first_scrape_goes_ahead_of_a_flood_from_another_address(guarded):
    daemon = guarded(users={"prometheus": hashed("secret", cost=11)})
    with flood(daemon) as statuses:
        before = statuses[401]
        assert daemon.status(login=GOOD) == 200
        assert statuses[401] - before < 5  # of the eight that were waiting


def test_handshakes_that_stall_hold_up_no_scrape(guarded):
    daemon = guarded(TLS, USERS)
    with ExitStack() as stack:
        stalled = [stack.enter_context(socket.create_connection(("127.0.0.1", daemon.port))) for _ in range(50)]
        for connection in stalled[::2]:
            connection.sendall(b"\x16\x03\x01")
        assert daemon.status(login=GOOD) == 200
        with pytest.raises(BlockingIOError):  # it was served while they were still open
            stalled[-1].recv(1, socket.MSG_DONTWAIT)


def encrypted(key):
    lock = serialization.BestAvailableEncryption(b"passphrase")
    loaded = serialization.load_pem_private_key(key, None)
    return loaded.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, lock)


ODD_FILES = {
    "other.key": pair()["tls.key"],
    "rsa.key": pair(key_type=trustme.KeyType.RSA)["tls.key"],
    "locked.key": encrypted(pair()["tls.key"]),
    "cut.crt": pair()["tls.crt"][:200],
    "empty": "",
}
# fmt: off
WRONG = [
    ("tls_server_confg:\n  cert_file: a\n", "1: unknown key 'tls_server_confg'; did you mean 'tls_server_config'"),
    ("tls_server_config: true\n", "1: tls_server_config: expected lines"),
    ("tls_server_config:\n\tcert_file: a\n", "2: not valid YAML.*spaces, not tabs"),
    ("rate_limit: {bursts: 20}\n", "1: unknown key 'bursts'; did you mean 'burst'"),
    ("rate_limit: {interval: 1s}\n", "1: rate_limit: with no burst it would refuse every request"),
    ("rate_limit:\n  interval: 10\n", "2: interval: '10' is not a duration"),
    ("basic_auth_users: [alice]\n", "1: basic_auth_users: expected lines of the form 'name: bcrypt hash'"),
    ("basic_auth_users:\n  alice: hunter2\n", "2: not a bcrypt hash.*htpasswd"),
    ("basic_auth_users:\n  alice:hunter2\n", "1: basic_auth_users: expected lines of the form"),
    ("basic_auth_users:\n  alice:\n", "2: not a bcrypt hash"),
    (web_config(users={"a": USERS["prometheus"].replace("$04$", "$31$")}), "2: not a bcrypt hash of cost 4 to 16"),
    (web_config(users={"a:hunter2": USERS["prometheus"]}), "2: a name cannot hold a colon"),
    (web_config({"cert_file": "tls.crt"}), "1: tls_server_config: has no key_file"),
    (web_config({"key": "hunter2", "cert_file": "tls.crt"}), "2: key: the text is not a private key"),
    (web_config(TLS | {"key_file": "none"}), "3: key_file: cannot read .*/none; check the path"),
    (web_config(TLS | {"key_file": "."}), "3: key_file: cannot read"),
    (web_config(TLS | {"key_file": "x" * 300}), "3: key_file: cannot read"),
    (web_config(TLS | {"key_file": "other.key"}), "3: key_file: .*other.key is not the key of cert_file"),
    (web_config(TLS | {"key_file": "rsa.key"}), "3: key_file: .*rsa.key is not the key of cert_file"),
    (web_config(TLS | {"key_file": "locked.key"}), "3: key_file: .*locked.key is not a private key.*unencrypted"),
    (web_config(TLS | {"key_file": "tls.crt"}), "3: key_file: .*tls.crt is not a private key"),
    (web_config(TLS | {"cert_file": "tls.key"}), "2: cert_file: .*tls.key holds no whole certificate"),
    (web_config(TLS | {"cert_file": "cut.crt"}), "2: cert_file: .*cut.crt holds no whole certificate"),
    (web_config(MUTUAL | {"client_ca_file": "empty"}), "5: client_ca_file: .*empty holds no whole certificate"),
    (web_config(TLS | {"client_ca_file": "clients.crt"}), "4: client_ca_file: .*add client_auth_type: RequireAnd"),
    (web_config(TLS | {"client_allowed_sans": ["a"]}), "4: client_allowed_sans: .*add client_auth_type"),
    (web_config(TLS | {"client_auth_type": "VerifyClientCertIfGiven"}), "4: client_auth_type: .*add client_ca_file"),
    (web_config(TLS | {"client_auth_type": "RequireAnyClientCert"}), "4: client_auth_type: .*add client_ca_file"),
    (web_config(MUTUAL | {"client_auth_type": "RequestClientCert", "client_allowed_sans": "a"}), "6: client_allowed"),
    (web_config(TLS | {"min_version": "SSL3"}), "4: min_version: 'SSL3' is not offered; use TLS12 or TLS13"),
    (web_config(TLS | {"max_version": "TLS11"}), "4: max_version: nothing before TLS12 is offered"),
    (web_config(TLS | {"min_version": "TLS13", "max_version": "TLS12"}), "4: min_version: is above max_version"),
    (web_config(TLS | {"cipher_suites": ["TLS_RSA_WITH_RC4_128_SHA"]}), "4: cipher_suites: unknown name"),
    (web_config(http_server_config={"headers": {"X-Frame-Options": "a\nb"}}), "3: X-Frame-Options: .*one line"),
]
# fmt: on


@pytest.mark.parametrize(("text", "complaint"), WRONG, ids=[complaint for _, complaint in WRONG])
def test_a_wrong_file_gets_one_line_with_its_place_and_no_secret(folder, capsys, text, complaint):
    write_tree(folder, ODD_FILES | {"web.yml": text, "config.yml": f"web_config_file: {folder}/web.yml"})
    with pytest.raises(InputError, match=f"^{folder}/web.yml:{complaint}") as refusal:
        load_access(folder / "web.yml")
    assert "hunter2" not in str(refusal.value)
    assert main(["check-config", os.fspath(folder / "config.yml")]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert line.endswith(str(refusal.value))


@pytest.mark.parametrize("name", ["web.yml", "absent.yml"])
def test_the_daemon_does_not_start_on_a_wrong_file(folder, name):
    write_tree(folder, {"web.yml": "basic_auth_users: {alice: hunter2}"})
    done = rigvitals("serve", "--listen=127.0.0.1:0", f"--web-config-file={folder / name}")
    (line,) = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (2, "")
    assert str(folder / name) in line
