"""The client against a real Prometheus with TLS, a password, a path prefix and low limits."""

import argparse
from contextlib import suppress
from urllib.parse import quote

import bcrypt
import pytest
import trustme
import yaml

from rigvitals.cli import prometheus_flags
from rigvitals.cli.prometheus_flags import PASSWORD, TOKEN, USERNAME
from rigvitals.errors import InputError
from rigvitals.usage.prometheus import Prometheus, QueryError, Series, TooLarge
from tests.support.needs import program
from tests.support.programs import Server, free_port, rigvitals
from tests.support.scrapes import eventually

SECRET, T = "s3cret/pass:wörd@", 1_700_000_000


def connect(*flags):
    parser = argparse.ArgumentParser()
    prometheus_flags.add_arguments(parser)
    return prometheus_flags.connect(parser.parse_args(map(str, flags)))


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    folder, port, authority = tmp_path_factory.mktemp("guarded"), free_port(), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    web = {"tls_server_config": dict.fromkeys(("cert_file", "key_file"), str(folder / "server.pem"))}
    web["basic_auth_users"] = {"ada": bcrypt.hashpw(SECRET.encode(), bcrypt.gensalt(4)).decode()}
    (folder / "web.yml").write_text(yaml.safe_dump(web))
    (folder / "prometheus.yml").touch()
    (folder / "password").write_text(SECRET + "\n")
    command = [program("prometheus"), f"--config.file={folder}/prometheus.yml", f"--web.config.file={folder}/web.yml"]
    command += [f"--storage.tsdb.path={folder}/tsdb", f"--web.listen-address=127.0.0.1:{port}"]
    with Server([*command, "--web.route-prefix=/prom", "--query.max-samples=5000"], folder / "log", port) as server:
        server.url, server.ca, server.password = (
            f"https://127.0.0.1:{port}/prom",
            folder / "ca.pem",
            folder / "password",
        )
        server.login = ["--username", "ada", "--password-file", server.password]
        server.client = connect("--prometheus", server.url, "--ca-file", server.ca, *server.login)

        def answers():
            with suppress(QueryError):
                return server.client.query("1", T)

        eventually(answers)
        yield server


def test_vectors_ranges_and_scalars_come_through_tls_and_a_login(guarded):
    named = 'label_replace(vector(time()), "pod", "a&b=ü", "", "")'
    assert guarded.client.query(named, T) == [Series({"pod": "a&b=ü"}, [(T, T)])]
    assert guarded.client.query_range("vector(time())", T, T + 60, 30) == [
        Series({}, [(t, t) for t in range(T, T + 61, 30)])
    ]
    assert guarded.client.query("2 + 2", T) == [Series({}, [(T, 4)])]
    assert guarded.client.query("nothing", T) == []


def test_what_is_not_a_number_is_absent(guarded):
    assert guarded.client.query("vector(0) / 0", T) == guarded.client.query("vector(1) / 0", T) == []
    (series,) = guarded.client.query_range(f"vector(time() - {T + 1}) / (time() - {T + 1})", T, T + 2, 1)
    assert series.points == [(T, 1), (T + 2, 1)]


@pytest.mark.parametrize("spelling", ["{url}/", "{url}/graph", "{url}/api/v1/query", "{bare}"])
def test_the_login_may_be_in_the_environment_and_the_url_as_it_was_pasted(guarded, monkeypatch, spelling):
    monkeypatch.setenv(USERNAME, "ada")
    monkeypatch.setenv(PASSWORD, SECRET)
    address = spelling.format(url=guarded.url, bare=guarded.url.removeprefix("https://"))
    client = connect("--prometheus", address, "--ca-file", guarded.ca)
    assert (client.url, client.query("7", T)[0].points) == (guarded.url, [(T, 7)])


def test_a_login_in_the_url_goes_before_the_environment_and_is_never_shown(guarded, monkeypatch):
    monkeypatch.setenv(TOKEN, "another")
    address = guarded.url.replace("//", f"//ada:{quote(SECRET, safe='')}@")
    client = connect("--prometheus", address, "--ca-file", guarded.ca)
    assert client.query("7", T)
    with pytest.raises(QueryError, match="parse error") as caught:
        client.query("(", T)
    assert "s3cret" not in f"{caught.value} {client.url} {client!r}"
    assert not isinstance(caught.value, TooLarge)


@pytest.mark.parametrize(
    ("address", "trusts", "words"),
    [
        ("https://127.0.0.1:{}/prom", True, "wants a login .*--token-file"),
        ("https://ada:wrong-password@127.0.0.1:{}/prom", True, "refused the login"),
        ("https://127.0.0.1:{}/prom", False, "certificate is not trusted .*--ca-file"),
        ("https://localhost:{}/prom", True, "certificate is for another name"),
        ("127.0.0.1:{}/prom", False, "speaks TLS; begin the URL with https"),
        ("https://ada:" + quote(SECRET, safe="") + "@127.0.0.1:{}/other", True, "no query API .* path"),
    ],
)
def test_a_way_in_that_fails_is_said_with_its_fix(guarded, address, trusts, words):
    client = Prometheus(address.format(guarded.port), ca_file=guarded.ca if trusts else None)
    with pytest.raises(QueryError, match=words) as caught:
        client.query("1", T)
    assert type(caught.value) is QueryError
    assert "wrong-password" not in str(caught.value)


def test_its_limits_of_samples_points_and_time_are_too_large_and_a_shorter_range_passes(guarded):
    with pytest.raises(TooLarge, match="too many samples"):
        guarded.client.query_range("vector(1)", T, T + 6000, 1)
    with pytest.raises(TooLarge, match="11,000 points"):
        guarded.client.query_range("vector(1)", T, T + 12_000, 1)
    assert len(guarded.client.query_range("vector(1)", T, T + 2000, 1)[0].points) == 2001
    hasty = connect("--prometheus", guarded.url, "--ca-file", guarded.ca, *guarded.login)
    hasty.timeout_s = 1e-6
    with pytest.raises(TooLarge, match="timed out"):
        hasty.query("max_over_time((vector(time()) < 0)[4000s:1s])", T)


def test_an_expression_that_cannot_be_evaluated_has_the_same_status_but_is_not_too_large(guarded):
    twice = 'label_replace(vector(1), "a", "1", "", "") or label_replace(vector(1), "a", "2", "", "")'
    with pytest.raises(QueryError, match=r"HTTP 422.*duplicate series") as caught:
        guarded.client.query(f"vector(1) + on () ({twice})", T)
    assert type(caught.value) is QueryError


def test_the_command_ends_with_one_line_and_status_1(guarded):
    address = guarded.url.replace("//", "//ada:wrong-password@")
    done = rigvitals("usage", "--prometheus", address, "--ca-file", guarded.ca, "--workload", "7", "--json")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert done.stderr.startswith(f"rigvitals: Prometheus at {guarded.url}: it refused the login")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--prometheus ftp://ada:hunter2@127.0.0.1", "not an address"),
        ("--prometheus http://ada:hunter2", "not an address"),
        ("--prometheus http://ada:12/hunter2@127.0.0.1", "%2F"),
        ("--prometheus http://127.0.0.1/?token=hunter2", "has a query"),
        ("--prometheus http://[::1", "not an address"),
        ("--token-file hunter2", "cannot read the file of --token-file"),
        ("--token-file {folder}/empty", "is empty"),
        ("--token-file /dev/zero", "larger than 64 KiB"),
        ("--token-file {folder}/lines", "not a token"),
        ("--token-file {folder}/lines --username ada", "two logins"),
        ("--username ada", "no password"),
        ("--username ada:hunter2", "colon"),
        ("--password-file {folder}/lines", "no user"),
        ("--header A:b --header hunter2", "number 2 is not a header"),
        ("--ca-file {folder}/lines", "holds no certificate"),
        ("--ca-file {folder}/none", "No such file"),
        ("--timeout 0", "not a duration"),
        ("--timeout nan", "not a duration"),
    ],
)
def test_wrong_flags_are_refused_with_no_secret_quoted(tmp_path, flags, words):
    (tmp_path / "empty").write_text("\n")
    (tmp_path / "lines").write_text("hunter2\nhunter2\n")
    with pytest.raises(InputError, match=words) as caught:
        connect("--prometheus", "127.0.0.1:1", *flags.format(folder=tmp_path).split())
    assert "hunter2" not in str(caught.value)


def test_a_login_for_another_machine_without_tls_is_warned_of_before_anything_is_sent(monkeypatch, capsys):
    monkeypatch.setenv(TOKEN, "abc")
    assert connect("--prometheus", "localhost").url == "http://localhost:9090"
    connect("--prometheus", "https://prometheus.invalid")
    assert capsys.readouterr().err == ""
    connect("--prometheus", "prometheus.invalid/prefix")
    assert "goes to http://prometheus.invalid/prefix unencrypted" in capsys.readouterr().err
