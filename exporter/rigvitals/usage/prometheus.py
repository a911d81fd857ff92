"""A client of Prometheus' query API. An error or a partial reply is raised, so that it never reads as 0."""

import base64
import json
import math
import re
import ssl
import time
import zlib
from collections.abc import Mapping
from concurrent.futures import Future, wait
from http.client import HTTPException, HTTPResponse, IncompleteRead
from pathlib import Path
from threading import Thread
from typing import Any, NamedTuple
from urllib.parse import SplitResult, unquote, urlencode, urljoin, urlsplit
from urllib.request import HTTPHandler, HTTPSHandler, OpenerDirector, ProxyHandler, Request

from rigvitals import __version__, units
from rigvitals.errors import InputError, printable

TIMEOUT_S = 120.0  # Prometheus' own default
MAX_REPLY_BYTES = 256 << 20  # when unpacked
LOOPBACK = ("127.0.0.1", "::1", "localhost")
_MAX_REDIRECTS = 5
_PASTED_ENDING = re.compile(r"(/graph|/query|/api/v1(/query|/query_range)?)?/*$")
# How Prometheus, Thanos, Mimir and VictoriaMetrics word their limits of samples, points and time.
_LIMITS = re.compile(
    r"too many (samples|points)|maximum resolution of|query timed out|context deadline exceeded"
    r"|exceeded (samples|chunks|bytes) limit|time range exceeds the limit|err-mimir-max-(estimated-)?(chunks|memory)"
    r"|-search\.max(Samples|Points|QueryDuration|MemoryPerQuery)|not enough memory for processing"
)
# From 2.48, remarks on the expression come among the warnings. Only those on a mix of types mean that data is left out.
_HARMLESS = re.compile(r"PromQL (info|warning): (?!encountered a mix)|\d+ more (\w+ )?annotations omitted")
_LOGIN = "give --token-file, or --username and --password-file"
_SHORTER = "ask for a shorter period"


class QueryError(OSError):
    """Prometheus gave no whole answer. The message is one line that names the cause and the fix."""


class TooLarge(QueryError):
    """The query ran into a limit of samples, points or time. A shorter range may pass."""


class Series(NamedTuple):
    labels: dict[str, str]
    points: list[tuple[float, float]]  # Unix time and value, rising in time; never empty, and never NaN or infinite


class _Reply(NamedTuple):
    status: int
    location: str
    body: bytes


def basic_authorization(user: str, password: str) -> str:
    return f"Basic {base64.b64encode(f'{user}:{password}'.encode(errors='surrogateescape')).decode()}"


class Prometheus:
    """One server, which several threads may ask at once. `url` has no credentials, and is safe to show."""

    def __init__(
        self,
        url: str,
        headers: Mapping[str, str] | None = None,
        ca_file: Path | None = None,
        timeout_s: float = TIMEOUT_S,
    ) -> None:
        self.url, login = _split_address(url, "https" if ca_file else "http")
        self.timeout_s = timeout_s
        self._headers = {"Authorization": login} if login else {}
        self._headers |= {name.title(): value for name, value in (headers or {}).items()}
        try:
            context = ssl.create_default_context(cafile=ca_file)
        except OSError as error:
            why = "it holds no certificate" if isinstance(error, ssl.SSLError) else error.strerror
            raise InputError(f"--ca-file {ca_file}: {why}; give the CA's certificate as a PEM file") from None
        # It has no handler of errors or redirects: urllib's would send the query on as an empty GET.
        self._opener = OpenerDirector()
        proxies = ProxyHandler({} if urlsplit(self.url).hostname in LOOPBACK else None)
        for handler in (proxies, HTTPHandler(), HTTPSHandler(context=context)):
            self._opener.add_handler(handler)

    @property
    def has_login(self) -> bool:
        return "Authorization" in self._headers

    def query(self, expression: str, time_s: float) -> list[Series]:
        """Return an instant vector with one point a series, or a range vector with its raw samples."""
        return self._ask("query", query=expression, time=time_s)

    def query_range(self, expression: str, start_s: float, end_s: float, step_s: float) -> list[Series]:
        return self._ask("query_range", query=expression, start=start_s, end=end_s, step=step_s)

    def _ask(self, route: str, **fields: str | float) -> list[Series]:
        path, form = f"/api/v1/{route}", urlencode(fields | {"timeout": self.timeout_s}, errors="replace")
        url = self.url + path
        try:
            for _ in range(_MAX_REDIRECTS + 1):
                reply = self._exchange(url, form)
                if not (300 <= reply.status < 400 and reply.location):
                    return _parse(reply, self.has_login)
                url = self._redirected(url, reply.location, path)
            raise QueryError("it redirects in a circle; give the address at which it answers")
        except QueryError as error:
            raise type(error)(f"Prometheus at {self.url}: {self._fit_to_show(str(error))}") from None

    def _redirected(self, url: str, location: str, path: str) -> str:
        try:
            old, new = urlsplit(url), urlsplit(urljoin(url, location))
            is_trusted = _is_same_server(old, new)
        except ValueError:
            raise QueryError("it redirects to what is no address; check the proxy in front of it") from None
        target = f"{new.scheme}://{new.netloc.rpartition('@')[2]}{new.path}"
        if new.scheme not in ("http", "https") or not new.path.endswith(path):
            raise QueryError(f"it redirects to {target[:200]}, which may be a login page; {_LOGIN}, or check the URL")
        if self._headers and not is_trusted:  # without its tenant's header, the query might read another's data
            there = target.removesuffix(path)[:200]
            raise QueryError(f"it redirects to {there}, where credentials and headers do not follow; give that URL")
        return target

    def _exchange(self, url: str, form: str) -> _Reply:
        """Wait in another thread, since a socket's timeout starts anew with each byte of a reply that trickles."""
        within_s = 1.1 * self.timeout_s + 0.5  # so that the server's own word on the timeout comes first
        reply: Future[_Reply] = Future()

        def fetch() -> None:
            try:
                reply.set_result(self._fetch(url, form, time.monotonic() + within_s))
            except Exception as error:
                reply.set_exception(error)

        Thread(target=fetch, daemon=True).start()
        try:
            if not wait([reply], within_s).done:
                raise TimeoutError
            return reply.result()
        except QueryError:
            raise
        except (OSError, HTTPException, zlib.error, UnicodeError) as error:
            raise QueryError(_explain(error, self.timeout_s)) from None

    def _fetch(self, url: str, form: str, deadline_s: float) -> _Reply:
        headers = {"User-Agent": f"rigvitals/{__version__}", "Accept": "application/json"}
        request = Request(url, form.encode(), headers | self._headers | {"Accept-Encoding": "gzip"})
        with self._opener.open(request, timeout=max(0.1, deadline_s - time.monotonic())) as response:
            return _Reply(response.status, response.headers.get("Location", ""), _read(response, deadline_s))

    def _fit_to_show(self, message: str) -> str:
        """Hide what was sent in the headers, which a server's error may quote."""
        secrets = [value.split(" ")[-1] for value in self._headers.values() if len(value) >= 8]
        if (login := self._headers.get("Authorization", "")).startswith("Basic "):
            try:
                secrets.append(base64.b64decode(login[6:]).decode(errors="replace").partition(":")[2])
            except ValueError:
                secrets.append(login[6:])
        for secret in sorted(filter(None, secrets), key=len, reverse=True):
            whole = re.escape(secret) if len(secret) >= 8 else rf"(?<![\w-]){re.escape(secret)}(?![\w-])"
            message = re.sub(whole, "***", message)
        cause, _, fix = " ".join(message.split()).rpartition("; ")
        return printable(f"{cause[:400]}; {fix}")


def _split_address(address: str, default_scheme: str) -> tuple[str, str]:
    """Return the URL with no credentials, and those as a header. An error quotes nothing that may be secret."""
    scheme, has_scheme, rest = address.strip().partition("://")
    scheme, rest = (scheme.lower(), rest) if has_scheme else (default_scheme, scheme)
    login, _, rest = rest.rpartition("@")
    if re.search("[/?#]", login):
        raise InputError("--prometheus: write a / ? or # before the @ as %2F, %3F or %23, or use --password-file")
    try:
        parts = urlsplit(f"//{rest}")
        port = "" if parts.port or has_scheme or parts.path.strip("/") else ":9090"
        if scheme not in ("http", "https") or not parts.hostname or not re.fullmatch("[!-~]+", rest):
            raise ValueError
    except ValueError:
        raise InputError("--prometheus is not an address; write host:9090, or a URL with http or https") from None
    if parts.query:
        raise InputError("--prometheus has a query; leave out the ? and what follows it")
    user, _, password = map(unquote, login.partition(":"))
    url = f"{scheme}://{parts.netloc}{port}{_PASTED_ENDING.sub('', parts.path, count=1)}"
    return url, basic_authorization(user, password) if login else ""


def _is_same_server(old: SplitResult, new: SplitResult) -> bool:
    """Tell whether a redirect stays on its host and port, or only moves from port 80 to TLS on 443."""
    before, after = ((url.scheme, url.port or (443 if url.scheme == "https" else 80)) for url in (old, new))
    return old.hostname == new.hostname and (before == after or (before, after) == (("http", 80), ("https", 443)))


def _read(response: HTTPResponse, deadline_s: float) -> bytes:
    is_packed = response.headers.get("Content-Encoding", "").lower() == "gzip"
    unpacker, body = zlib.decompressobj(wbits=31), bytearray()
    while piece := response.read1(1 << 16):
        body += unpacker.decompress(piece, MAX_REPLY_BYTES + 1 - len(body)) if is_packed else piece
        if len(body) > MAX_REPLY_BYTES:
            if body[:1] != b"{":
                raise QueryError("the reply is endless, and not the query API's; check the URL")
            raise TooLarge(f"the reply is larger than {units.size(MAX_REPLY_BYTES)}; {_SHORTER}")
        if time.monotonic() > deadline_s:
            raise TimeoutError
    if response.length or (is_packed and body and not unpacker.eof):
        raise IncompleteRead(b"")
    return bytes(body)


def _explain(error: Exception, timeout_s: float) -> str:
    cause = error.reason if isinstance(getattr(error, "reason", None), Exception) else error  # type: ignore[attr-defined]
    if isinstance(cause, ssl.SSLCertVerificationError):
        said = cause.verify_message.rstrip(".")
        if "mismatch" in said:
            return f"its certificate is for another name ({said}); use the name that the certificate has"
        fix = "renew it, or check this machine's clock" if re.search("expired|not yet", said) else ""
        return f"its certificate is not trusted ({said}); {fix or 'give the certificate of its CA with --ca-file'}"
    if isinstance(cause, ssl.SSLError):
        return f"TLS failed ({cause.reason or cause}); check whether the URL should begin with http://"
    if isinstance(cause, TimeoutError):
        return f"no whole reply within {timeout_s:g} s; check the address and the network, or raise --timeout"
    if isinstance(cause, IncompleteRead | zlib.error | ConnectionResetError):
        return "the reply was cut short or damaged; try again, and see whether it or a proxy ran out of memory or time"
    if isinstance(cause, HTTPException):
        return "the reply is not HTTP; check the port, and whether the URL should begin with https://"
    return f"cannot connect ({getattr(cause, 'strerror', None) or cause}); check the address, and that it is running"


def _parse(reply: _Reply, has_login: bool) -> list[Series]:
    try:
        content = json.loads(reply.body)
    except (ValueError, RecursionError):
        content = None
    if not isinstance(content, dict) or content.get("status") != "success" or reply.status not in (200, 206):
        raise _refusal(reply, content if isinstance(content, dict) else {}, has_login)
    try:
        warnings = [words for words in content.get("warnings") or () if not _HARMLESS.match(words)]
        if warnings or content.get("isPartial") or reply.status == 206:
            why = warnings[0] if warnings else "some of its stores did not answer"
            raise QueryError(f"the reply is partial ({why}); try again when all of its stores answer")
        return _series(content["data"])
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
        raise QueryError("the reply is JSON, but not the query API's; check the URL") from None


def _series(data: dict[str, Any]) -> list[Series]:
    if data["resultType"] not in ("vector", "matrix", "scalar"):
        raise ValueError
    rows = [{"metric": {}, "value": data["result"]}] if data["resultType"] == "scalar" else data["result"]
    found = []
    for row in rows or ():
        pairs = [row["value"]] if "value" in row else row["values"]
        if not all(isinstance(value, str) for value in row["metric"].values()):
            raise ValueError
        if points := [(float(time_s), value) for time_s, text in pairs if math.isfinite(value := float(text))]:
            found.append(Series(row["metric"], points))
    return found


def _refusal(reply: _Reply, content: dict[str, Any], has_login: bool) -> QueryError:
    """Put words to a reply that holds no result."""
    status, text = reply.status, reply.body[:4000].decode(errors="replace").strip()
    is_page = text.startswith("<")
    said = str(content.get("error") or content.get("message") or ("" if is_page else text))[:4000]
    quoted = f"HTTP {status}" + (f": {said}" if said else "")
    if "no org id" in said.lower():
        return QueryError(f"it wants a tenant ({quoted}); give --header 'X-Scope-OrgID: TENANT'")
    if status in (401, 403):
        if has_login:
            return QueryError(f"it refused the login (HTTP {status}); check the token or password, and its rights")
        return QueryError(f"it wants a login (HTTP {status}); {_LOGIN}")
    if status == 504 or content.get("errorType") == "timeout" or _LIMITS.search(said):
        return TooLarge(f"the query ran into a limit ({quoted}); {_SHORTER}, or raise that limit")
    if "HTTP request to an HTTPS server" in text or "sent to HTTPS port" in text:
        return QueryError("it speaks TLS; begin the URL with https://")
    if status in (404, 405):
        return QueryError(f"it has no query API that takes a POST (HTTP {status}); check the URL's port and path")
    if status == 200 and not content.get("error"):
        if is_page:
            return QueryError(f"the reply is a web page, perhaps for a login; {_LOGIN}, or check the URL")
        if not content and text[:1] in ("{", ""):
            return QueryError(_explain(IncompleteRead(b""), 0))
        return QueryError("the reply is not the query API's; check the URL")
    fix = "try again later, or see its log" if status >= 500 or status == 429 else "see its log and its limits"
    return QueryError(f"the query failed ({quoted}); {fix}")
