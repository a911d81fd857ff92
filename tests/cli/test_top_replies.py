"""What `top` makes of replies: those of a daemon with a collector off, of an earlier release, and of no daemon."""

import json
import os
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from rigvitals.collectors import Result
from rigvitals.daemon.view import why_none
from tests.support.programs import rigvitals

# The replies of that commit's own `serve --demo`.
RELEASED = json.loads(Path(__file__).with_name("top-6d64ac1.json").read_text())


class Server(ThreadingHTTPServer):
    request_queue_size = 64


@contextmanager
def serving(replies):
    """Yield a URL and the paths asked for. `replies` gives a status and a body by path; a status of 0 never answers."""
    asked, done = [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            status, body = replies.get(self.path.replace("/api/v1", ""), (404, b"Not Found"))
            if not status:
                done.wait()
                return
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", asked
        finally:
            done.set()
            server.shutdown()


def once(*arguments, **environment):
    """Return the exit status, and the words of a text that must fit in 80 columns."""
    done = rigvitals("top", "--once", *arguments, env=os.environ | {"COLUMNS": "80"} | environment)
    assert done.stderr == ""
    assert max(map(len, done.stdout.splitlines())) <= 80
    return done.returncode, " ".join(done.stdout.split())


def test_a_collector_that_is_off_is_named_with_the_way_to_turn_it_on(serve):
    blank, blind = (f"127.0.0.1:{serve('--disable', names).port}" for names in ("analysis", "gpu,workloads"))
    _, words = once(blank, blind)
    assert f"{blank}: The analysis collector is turned off" in words
    for name in ("analysis", "gpu", "workloads"):
        assert f"start rigvitals without --disable {name}," in words
    assert not re.search("unreachable|All is well", words)
    done = rigvitals("top", "--json", blank)
    (node,) = json.loads(done.stdout)["nodes"]
    assert (done.returncode, node["reachable"], node["reason"]) == (1, False, "off")
    assert "--disable analysis" in node["error"]


def test_this_machine_says_which_setting_turned_the_analysis_off():
    status, words = once("--demo", RIGVITALS_DISABLE="analysis")
    assert (status, "unreachable" in words) == (1, False)
    assert re.search("this machine: The analysis collector is turned off .* RIGVITALS_DISABLE=analysis", words)


def test_only_a_daemons_own_503_is_not_an_error():
    bodies = {"starting": why_none({"analysis": Result([])}), "released": RELEASED["now, with --disable analysis"]}
    bodies |= {"html": b"<h1>503</h1>", "json": {"error": "no upstream", "reason": "overload", "summary": "x"}}
    with serving({f"/{name}/now": (503, body) for name, body in bodies.items()}) as (url, _):
        status, words = once(*(f"{url}/{name}" for name in bodies))
    assert status == 1
    assert "/starting: The daemon is starting Its first round is not over." in words
    assert re.search("/released: The daemon has no fresh analysis .* without --disable analysis", words)
    assert "/html: unreachable (Service Unavailable)" in words
    assert "/json: unreachable (Service Unavailable)" in words


def test_a_daemon_of_the_first_release_is_shown_and_asked_only_for_routes_that_it_has():
    with serving({f"/{route}": (200, RELEASED[route]) for route in ("now", "history")}) as (url, asked):
        status, words = once(url)
        assert asked == ["/api/v1/now", "/api/v1/history"]
        (node,) = json.loads(rigvitals("top", "--json", url).stdout)["nodes"]
    assert node == {"url": url, "reachable": True, "error": None} | RELEASED["now"]
    assert status == 0
    assert re.search(r" 6 ▁▁ 0 % ▄▄ 41.0/79.6 GiB \d+ W \d+ C idle PCIe 977 KiB/s NVLink 0 B/s", words)
    assert re.search(r"simulated/leaking-server 5 \S+ GiB 12 min 0 \w+ cores 2.5 mem \S+/16.0 GiB", words)
    assert "release gives no processes, events or histories of workloads" in words


def test_malformed_and_slow_replies_cost_only_what_they_hold():
    now, history = RELEASED["now"], RELEASED["history"]
    wrong = [b"", b"[" * 100_000, [], {}, now | {"gpus": [None]}, now | {"time": 10**400}, now | {"host": None}]
    wrong += [now | {"workloads": [now["workloads"][0] | {key: "x"}]} for key in ("gpus", "memory_bytes")]
    replies = {f"/{number}/now": (200, body) for number, body in enumerate(wrong)}
    short = history | {"machine": {"cpu_utilization_ratio": [1]}}
    for name, reply in {"short": (200, short), "list": (200, []), "slow": (0, b"")}.items():
        replies |= {f"/{name}/now": (200, now | {"host": name, "reachable": "?"}), f"/{name}/history": reply}
    with serving(replies) as (url, _):
        status, words = once(*(url + path.removesuffix("/now") for path in replies if path.endswith("/now")))
    assert (status, words.count("unreachable (this is not a rigvitals daemon)")) == (0, len(wrong))
    assert words.count("Histories and events could not be read: the reply is malformed.") == 2
    assert words.count("simulated/web") == 3
