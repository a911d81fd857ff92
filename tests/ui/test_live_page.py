import json
import signal
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from tests.support.cluster import GIB, Node
from tests.support.driver import hopper, uuid
from tests.support.scrapes import eventually

expect.set_options(timeout=30_000)
TRAP = "<img onerror=x>"  # a process's name has 15 bytes


def api(daemon, path):
    return json.loads(daemon.request(f"/api/v1/{path}").body)


@pytest.fixture
def quiet(serve, driver, tmp_path):
    """A daemon with two healthy GPUs, one of them used by a process with a hostile name."""
    node = Node(tmp_path / "node")
    node.process(10, "/user.slice", name=TRAP.encode())
    driver.install(hopper(0, **{"compute.0": f"10 {GIB}"}), hopper(1, power_mw=120_000))
    daemon = serve("--interval", "200ms", *node.flags(), "--disable", "filesystem")
    # At this pace, the first analysis can be over before the driver has started.
    eventually(lambda: sum(bool(gpu["power_watts"]) for gpu in api(daemon, "now").get("gpus", ())) == 2)
    return daemon


def test_it_shows_the_readings_and_says_what_to_do_when_a_gpu_fails(quiet, driver, visit):
    page = visit(f"http://127.0.0.1:{quiet.port}/")
    expect(page.locator("#gpus tbody tr").nth(1)).to_contain_text("120 W")
    expect(page.locator("#workloads td").first).to_contain_text(TRAP)
    assert page.locator("img").count() == 0
    assert page.locator("#gpu-charts canvas").count() == 6
    assert all(address.startswith(f"http://127.0.0.1:{quiet.port}/") for address in page.asked)
    driver.xid(1, 79)
    expect(page.locator("#status li.critical")).to_contain_text("GPU 1: XID 79. Move the work away, then reboot")


def test_it_opens_with_history_and_marks_an_anomaly(quiet, driver, visit):
    eventually(lambda: len(api(quiet, "history")["times"]) > 60, timeout_s=90)
    driver.set({"temperature": 80}, gpu=1)
    marks = eventually(lambda: [a for a in api(quiet, "history")["anomalies"] if a["signal"] == "gpu_temperature"])
    assert [mark["uuid"] for mark in marks] == [uuid(1)]
    page = visit(f"http://127.0.0.1:{quiet.port}/")
    expect(page.locator("figure:has-text('Temperature') > div")).to_have_attribute("data-anomalies", "1")
    assert page.evaluate("rounds.length") > 60
    page.locator("#gpus tbody tr").first.click()
    expect(page.locator("figure:has-text('Temperature') > div")).to_have_attribute("data-anomalies", "0")


def test_it_says_when_the_daemon_goes_away_and_recovers(serve, visit):
    daemon = serve("--demo", "--interval", "500ms")
    page = visit(f"http://127.0.0.1:{daemon.port}/")
    expect(page.locator("#simulated")).to_be_visible()
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        expect(page.locator("h1")).to_have_text("The daemon does not answer")
        expect(page.locator("#status")).to_contain_text("What is below is from")
    finally:
        daemon.process.send_signal(signal.SIGCONT)
    expect(page.locator("h1")).to_contain_text("attention")


def test_it_fits_a_phone_in_both_themes(serve, visit):
    daemon = serve("--demo", "--interval", "200ms")
    colours = set()
    for scheme in ("light", "dark"):
        page = visit(f"http://127.0.0.1:{daemon.port}/", viewport={"width": 360, "height": 740}, color_scheme=scheme)
        expect(page.locator("#workloads")).to_contain_text("memory bandwidth")
        overflow = "[document.documentElement, ...document.querySelectorAll('.scroll')]"
        assert page.evaluate(f"{overflow}.map(e => e.scrollWidth - e.clientWidth)") == [0, 0, 0]
        colours.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(colours) == 2


@contextmanager
def notebook_server(daemon):
    """As Jupyter's proxy does: the daemon under a prefix, in a frame of another page."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, kind, body = 404, "text/plain", b""
            if self.path == "/notebook":
                status, kind, body = 200, "text/html", b'<iframe src="/proxy/9484/" width=900 height=600></iframe>'
            elif self.path.startswith("/proxy/9484/"):
                reply = daemon.request(self.path.removeprefix("/proxy/9484"))
                status, kind, body = reply.status, reply.headers["Content-Type"], reply.body
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/notebook"
        finally:
            server.shutdown()


def test_it_works_in_a_frame_under_a_proxys_prefix(serve, visit):
    with notebook_server(serve("--demo")) as address:
        frame = visit(address).frame_locator("iframe")
        expect(frame.locator("#gpus tbody tr")).to_have_count(8)
        expect(frame.locator("canvas")).to_have_count(10)


def test_the_api_gives_what_the_driver_said_and_null_for_what_it_did_not(quiet, driver):
    driver.set({"temperature": None}, gpu=0)
    gpus = eventually(lambda: (gpus := api(quiet, "now")["gpus"])[0]["temperature_celsius"] is None and gpus)
    assert [(gpu["uuid"], gpu["power_watts"]) for gpu in gpus] == [(uuid(0), 300), (uuid(1), 120)]
    since = api(quiet, "history")["times"][-1]
    later = eventually(lambda: (found := api(quiet, f"history?since={since}"))["times"] and found)
    assert min(later["times"]) > since
    assert set(later["gpus"][uuid(1)]["power_watts"]) == {120}
    assert quiet.request("/api/v1/history?since=yesterday").status == 400
    assert quiet.request("/static/../../daemon/api.py").status == 404
