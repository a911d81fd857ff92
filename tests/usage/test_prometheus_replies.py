"""The client against mocks, for replies that proxies and other stores give and a real Prometheus does not."""

import gzip
import json
import threading
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

import pytest

from rigvitals.usage import prometheus as client
from rigvitals.usage.prometheus import Prometheus, QueryError, Series, TooLarge
from tests.support.programs import free_port
from tests.usage.test_prometheus import connect

GOOD = {"status": "success", "data": {"resultType": "vector", "result": [{"metric": {"a": "b"}, "value": [5, "2"]}]}}
FOUND, BODY = [Series({"a": "b"}, [(5, 2)])], json.dumps(GOOD).encode()


def reply(body, status=200, **headers):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    lines = {"Content-Length": len(body)} | {name.replace("_", "-"): value for name, value in headers.items()}
    head = "".join(f"{name}: {value}\r\n" for name, value in lines.items())
    return f"HTTP/1.1 {status} X\r\n{head}\r\n".encode() + body


def error(status, kind, words):
    return reply({"status": "error", "errorType": kind, "error": words}, status)


@pytest.fixture
def mock():
    """Starts a server that sends these bytes in turn, and the last ever after. It keeps what it was asked."""
    ended = threading.Event()

    def start(*replies, pause_s=0):
        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                self.form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
                server.asked.append(self)
                content = replies[min(len(replies), len(server.asked)) - 1]
                with suppress(OSError):
                    for piece in [bytes([byte]) for byte in content] if pause_s else [content]:
                        self.wfile.write(piece)
                        ended.wait(pause_s)

        server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        server.asked, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.005,)).start()
        stack.callback(server.shutdown)
        return server

    with ExitStack() as stack:
        yield start
        ended.set()


def test_a_token_and_headers_are_sent_and_a_packed_reply_is_read(mock, tmp_path):
    server = mock(reply(gzip.compress(BODY), Content_Encoding="gzip"))
    (tmp_path / "token").write_text("abc.def\n")
    (tmp_path / "headers").write_text("X-Api-Key: a=b: c\r\n\n")
    flags = ["--token-file", tmp_path / "token", "--header", "X-Scope-OrgID: a|b", "--header", f"@{tmp_path}/headers"]
    assert connect("--prometheus", server.url, "--timeout", "1m30s", *flags).query("up", 5) == FOUND
    (asked,) = server.asked
    sent = [asked.headers[name] for name in ("Authorization", "X-Scope-OrgID", "X-Api-Key", "Accept-Encoding")]
    assert sent == ["Bearer abc.def", "a|b", "a=b: c", "gzip"]
    assert asked.form == {"query": ["up"], "time": ["5"], "timeout": ["90.0"]}


@pytest.mark.parametrize(
    "remarks",
    [
        {"infos": ['PromQL info: metric might not be a counter, name does not end in _total/_sum/_count/_bucket: "a"']},
        {"warnings": ["PromQL info: metric might not be a counter", "3 more annotations omitted"]},
        {"warnings": ["PromQL warning: quantile value should be between 0 and 1, got 2"]},
        {"warnings": [], "isPartial": False},
    ],
)
def test_remarks_on_the_expression_do_not_make_a_reply_partial(mock, remarks):
    assert Prometheus(mock(reply(GOOD | remarks)).url).query("up", 5) == FOUND


FAULTS = {
    "thanos": (reply(GOOD | {"warnings": ["PromQL info: x", "receive series from a:\ndown"]}), r"partial .*a: down"),
    "dropped": (reply(GOOD | {"warnings": ["PromQL warning: encountered a mix of histograms and floats"]}), "partial"),
    "victoria": (reply(GOOD | {"isPartial": True}), "partial"),
    "login page": (reply(b"<!doctype html><form>"), "web page, perhaps for a login"),
    "login redirect": (
        reply(b"", 302, Location="/oauth2/start?rd=/api/v1/query"),
        "/oauth2/start, which may be a login",
    ),
    "circle": (reply(b"", 302, Location="/api/v1/query"), "in a circle"),
    "file": (reply(b"", 302, Location="file:///api/v1/query"), "check the URL"),
    "no address": (reply(b"", 302, Location="http://[/api/v1/query"), "no address"),
    "tenant": (reply(b"no org id\n", 401), "X-Scope-OrgID"),
    "short": (reply(BODY, Content_Length=len(BODY) + 1), "cut short"),
    "short with no length": (b"HTTP/1.0 200 OK\r\n\r\n" + BODY[:-9], "cut short"),
    "short chunk": (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nfff\r\n" + BODY, "cut short"),
    "short gzip": (reply(gzip.compress(BODY)[:-4], Content_Encoding="gzip"), "cut short"),
    "not gzip": (reply(BODY, Content_Encoding="gzip"), "damaged"),
    "nothing": (b"", "cut short"),
    "empty": (reply(b""), "cut short"),
    "not http": (b"SSH-2.0-OpenSSH\r\n", "not HTTP"),
    "other json": (reply([1]), "not the query API's"),
    "nested": (reply(b"[" * 100_000), "not the query API's"),
    "no data": (reply({"status": "success"}), "not the query API's"),
    "bad value": (reply(BODY.replace(b'"2"', b"null")), "not the query API's"),
    "bad label": (reply(BODY.replace(b'"b"', b"[]")), "not the query API's"),
    "error with 200": (error(200, "internal", "broken \x1b[2J"), r"broken \\x1b"),
    "starting": (reply(b"Service Unavailable", 503), "HTTP 503.*try again"),
    "bad gateway": (reply(b"<html>nginx</html>", 502), r"\(HTTP 502\); try again"),
    "rate": (reply(b"too many outstanding requests", 429), "try again later"),
    "long": (error(500, "internal", "x" * 99_999), "x; try again"),
}


@pytest.mark.parametrize(("content", "words"), FAULTS.values(), ids=FAULTS)
def test_what_is_no_whole_answer_is_said_in_one_line_and_is_not_too_large(mock, content, words):
    with pytest.raises(QueryError, match=words) as caught:
        Prometheus(mock(content).url).query("up", 5)
    assert type(caught.value) is QueryError
    assert str(caught.value).isprintable()
    assert len(str(caught.value)) < 600


@pytest.mark.parametrize(
    "content",
    [
        reply(b"<html>Gateway Time-out</html>", 504),
        error(422, "execution", "the query exceeded the maximum number of chunks (err-mimir-max-chunks-per-query)"),
        error(400, "bad_data", "the total query time range exceeds the limit (query length: 800h, limit: 744h)"),
        error(422, "422", "cannot select more than -search.maxSamplesPerQuery=1000000000 samples"),
    ],
)
def test_the_limits_of_other_stores_are_too_large(mock, content):
    with pytest.raises(TooLarge, match="shorter period"):
        Prometheus(mock(content).url).query("up", 5)


@pytest.mark.parametrize("packed", [False, True])
def test_a_reply_past_the_limit_of_size_is_not_kept(mock, monkeypatch, packed):
    monkeypatch.setattr(client, "MAX_REPLY_BYTES", 1 << 20)
    body = BODY + b" " * (1 << 20)
    server = mock(reply(gzip.compress(body), Content_Encoding="gzip") if packed else reply(body))
    with pytest.raises(TooLarge, match=r"larger than 1\.0 MiB"):
        Prometheus(server.url).query("up", 5)


@pytest.mark.parametrize("pause_s", [0.1, 0.01], ids=["in its headers", "in its body"])
def test_a_reply_that_trickles_runs_out_of_time(mock, pause_s):
    with pytest.raises(QueryError, match=r"no whole reply within 0\.2 s.*--timeout"):
        Prometheus(mock(reply(BODY + b" " * 999), pause_s=pause_s).url, timeout_s=0.2).query("up", 5)


def test_a_closed_port_and_tls_to_a_plain_one_are_told_apart(mock):
    with pytest.raises(QueryError, match=r"cannot connect \(Connection refused\)"):
        Prometheus(f"127.0.0.1:{free_port()}").query("up", 5)
    with pytest.raises(QueryError, match="begin with http://"):
        Prometheus(mock(b"").url.replace("http", "https"), timeout_s=5).query("up\r\n", 5)


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_a_redirect_on_the_same_server_keeps_the_query_and_the_login(mock, status):
    server = mock(reply(b"", status, Location="/new/api/v1/query"), reply(GOOD))
    assert Prometheus(server.url, {"Authorization": "Bearer abc"}).query("up", 5) == FOUND
    last = server.asked[1]
    assert (last.path, last.form["query"], last.headers["Authorization"]) == ("/new/api/v1/query", ["up"], "Bearer abc")


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_a_redirect_to_another_server_is_followed_only_with_nothing_to_give_away(mock, host):
    other = mock(reply(GOOD))
    server = mock(reply(b"", 307, Location=f"http://{host}:{other.server_port}/api/v1/query"))
    for guarded in (Prometheus(server.url, {"X-Api-Key": "abc"}), Prometheus(server.url.replace("//", "//ada:abc@"))):
        with pytest.raises(QueryError, match=f"{other.server_port}, where credentials and headers do not follow"):
            guarded.query("up", 5)
    assert other.asked == []
    assert Prometheus(server.url).query("up", 5) == FOUND


def test_a_secret_that_the_server_quotes_is_hidden(mock):
    server = mock(reply(b"bad: Basic YWRhOnB3MQ== is ada:pw1, key 0123456789", 400))
    with pytest.raises(QueryError, match=r"Basic \*\*\* is ada:\*\*\*, key \*\*\*\)"):
        Prometheus(server.url.replace("//", "//ada:pw1@"), {"X-Api-Key": "0123456789"}).query("up", 5)
