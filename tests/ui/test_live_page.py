import re
import signal
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise

import pytest
from playwright.sync_api import expect

from rigvitals.collectors import Result
from rigvitals.daemon.view import why_none
from rigvitals.failures import failure_of
from tests.support.cluster import GIB, Node
from tests.support.driver import hopper, uuid
from tests.support.live_page import (
    STORE,
    address,
    chart,
    chosen,
    crowded_node,
    kill_in_crowd,
    legend,
    painted,
    refresh,
    shown_range,
    spot,
    wait_for_gpus,
)
from tests.support.pages import assert_usable_in_every_look
from tests.support.programs import Daemon
from tests.support.scrapes import eventually

expect.set_options(timeout=30_000)
TRAP = "<img onerror=x>"  # a process's name has 15 bytes
NO_ICON = b'<link rel="icon" href="data:,">'


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("demo") / "log", "--demo", "--interval", "500ms") as daemon:
        yield daemon


@pytest.fixture
def quiet(serve, driver, tmp_path):
    """A daemon with two healthy GPUs, one of them used by a process with a hostile name."""
    node = Node(tmp_path / "node")
    node.process(10, "/user.slice", name=TRAP.encode())
    driver.install(hopper(0, **{"compute.0": f"10 {GIB}"}), hopper(1, power_mw=120_000))
    return wait_for_gpus(serve("--interval", "100ms", *node.flags(), "--disable", "filesystem"), 2)


def test_it_shows_the_readings_and_says_what_to_do_when_a_gpu_fails(quiet, driver, visit):
    page = visit(address(quiet))
    expect(page.locator("#gpus tbody tr").nth(1)).to_contain_text("120 W")
    expect(page.locator("#workloads td").first).to_contain_text(TRAP)
    assert page.locator("img").count() == 0
    assert page.locator("#gpu-charts canvas").count() == 6
    assert all(asked.startswith(address(quiet)) for asked in page.asked)
    driver.xid(1, 79)
    expect(page.locator("#status li.critical")).to_contain_text("GPU 1: XID 79. Move the work away, then reboot")
    page.locator("#status li.critical a").click()
    assert chosen(page) == {"gpu": uuid(1)}


def test_it_opens_with_history_and_marks_an_anomaly(quiet, driver, visit):
    eventually(lambda: len(quiet.api("history")["times"]) > 60, timeout_s=90)
    driver.set({"temperature": 80}, gpu=1)
    marks = eventually(lambda: [a for a in quiet.api("history")["anomalies"] if a["signal"] == "gpu_temperature"])
    assert [mark["uuid"] for mark in marks] == [uuid(1)]
    page = visit(address(quiet))
    expect(page.locator("figure:has-text('Temperature') > div")).to_have_attribute("data-anomalies", "1")
    assert page.evaluate(f"async () => {STORE}.rounds.length") > 60
    page.locator("#gpus tbody tr").first.click()
    expect(page.locator("figure:has-text('Temperature') > div")).to_have_attribute("data-anomalies", "0")
    page.locator("#events a", has_text="GPU 1: unusual temperature").click()
    expect(chart(page, "Temperature").locator(".plot")).to_be_focused()
    assert legend(chart(page, "Temperature")) == ["GPU 1 80 °C"]


def gap_in_power(history):
    """Return the times of GPU 0's readings on either side of a gap as long as the page's patience."""
    readings = zip(history["times"], history["gpus"]["GPU-simulated-0"]["power_watts"], strict=True)
    return next(((a, b) for a, b in pairwise(time for time, watts in readings if watts) if b - a > 4.5), None)


def test_it_says_when_the_daemon_goes_away_and_leaves_a_gap_when_it_recovers(serve, visit):
    daemon = serve("--demo", "--interval", "500ms")
    page = visit(address(daemon, "gpu=0"))
    expect(page.locator("#simulated")).to_be_visible()
    refresh(page)
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        expect(page.locator("h1")).to_have_text("The daemon does not answer")
        expect(page.locator("#status")).to_contain_text("What is below is from")
    finally:
        daemon.process.send_signal(signal.SIGCONT)
    expect(page.locator("h1")).to_contain_text("attention")
    before, after = eventually(lambda: gap_in_power(daemon.api("history")))
    refresh(page)
    page.goto(address(daemon, f"gpu=0&from={before - 1}&to={after + 0.1}"))
    expect(page.locator("#zoom-reset")).to_be_enabled()
    (start, end), power = shown_range(page), chart(page, "Power")
    drawn = [start + share * (end - start) for share, _ in painted(power, "series-0")]
    assert min(drawn) < before + 0.2 < after - 0.2 < max(drawn)
    assert not [time for time in drawn if before + 0.2 < time < after - 0.2]
    page.mouse.move(*spot(power, ((before + after) / 2 - start) / (end - start)))
    expect(power.locator(".value")).to_have_text("–")  # noqa: RUF001


def test_it_fits_a_phone_in_both_themes(demo, visit):
    page, colours = visit(address(demo), viewport={"width": 360, "height": 740}), set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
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
                status, kind, body = (
                    200,
                    "text/html",
                    NO_ICON + b'<iframe src="/proxy/9484/" width=900 height=600></iframe>',
                )
            elif self.path.startswith("/proxy/9484/"):
                reply = daemon.request(self.path.removeprefix("/proxy/9484"))
                status, kind, body = reply.status, reply.headers["Content-Type"], reply.body
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write(body)

    class Server(ThreadingHTTPServer):
        request_queue_size = 64  # the default is less than the connections that a browser opens at once

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/notebook"
        finally:
            server.shutdown()


def test_it_works_in_a_frame_under_a_proxys_prefix(demo, visit):
    with notebook_server(demo) as notebook:
        page = visit(notebook)
        frame = page.frame_locator("iframe")
        expect(frame.locator("#gpus tbody tr")).to_have_count(8)
        expect(frame.locator("canvas")).to_have_count(10)
        frame.locator("#gpus").get_by_role("link", name="simulated/leaking-server").click()
        expect(frame.locator("#workload-charts .value").first).to_contain_text("GiB")
        inner = page.frames[1].evaluate("location.href")
        assert inner == notebook.replace("notebook", "proxy/9484/#workload=pod/simulated/leaking-server")
        page.evaluate("history.back()")
        expect(frame.locator("#workload")).to_be_hidden()
        page.close()  # or it would go on asking a proxy that has gone


@pytest.mark.parametrize(
    ("fault", "words"),
    [("segv", "driver crashes"), pytest.param("hang", "driver does not answer", marks=pytest.mark.slow)],
)
def test_the_drivers_trouble_is_told_first_and_once(quiet, driver, visit, fault, words):
    page = visit(address(quiet))
    expect(page.locator("#gpus")).to_contain_text("120 W")
    driver.set({"fault": fault})
    expect(page.locator("#findings li").first).to_contain_text(words)
    assert page.locator("#findings li").filter(has_text=re.compile(r"\b(driver|GPU|gpu)\b")).count() == 1


def test_with_the_analysis_off_it_says_so_and_how_to_turn_it_on(serve, visit):
    page = visit(address(serve("--demo", "--disable", "analysis"), "gpu=0"), failing_requests=True)
    expect(page.locator("h1")).to_have_text("The analysis collector is turned off")
    expect(page.locator("#status")).to_contain_text("without --disable analysis")
    assert "does not answer" not in page.content()
    assert_usable_in_every_look(page)


def test_with_gpus_and_workloads_off_it_says_so_in_their_places(serve, visit):
    page = visit(address(serve("--disable", "gpu,workloads,health"), "workload=pod/ml/train"))
    for name in ("gpu", "workloads"):
        expect(page.locator("#status")).to_contain_text(f"without --disable {name}")
    expect(page.locator("#gpu-section")).to_contain_text("the gpu collector is off")
    expect(page.locator("#workload-section")).to_contain_text("the workloads collector is off")
    expect(page.locator("#remarks")).to_contain_text("the workloads collector is off")
    expect(page.locator("h1")).not_to_have_text("All is well")


def test_a_daemon_that_is_starting_or_stale_is_not_called_silent(demo, visit):
    """Neither state lasts in a real daemon, so its own replies for them are put in the place of the real one."""
    page = visit(address(demo), failing_requests=True)
    expect(page.locator("#gpus tbody tr")).to_have_count(8)
    for heading, failures in {
        "The daemon is starting": [],
        "no fresh analysis": [failure_of(OSError("stuck"))],
    }.items():
        reply = why_none({"analysis": Result(failures=failures)})
        page.route("**/api/v1/now", lambda route, _, reply=reply: route.fulfill(status=503, json=reply))
        page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
        expect(page.locator("h1")).to_contain_text(heading)
        expect(page.locator("#status")).to_contain_text(reply["error"])
        expect(page.locator("#remarks")).to_contain_text("This is not live")


def test_16_gpus_and_500_workloads_make_a_short_page_in_which_all_can_be_found(serve, driver, visit, tmp_path):
    node = crowded_node(tmp_path / "node", driver)
    page = visit(address(wait_for_gpus(serve("--interval", "1s", *node.flags(), "--disable", "filesystem"), 16)))
    rows, power = page.locator("#workloads tbody tr"), chart(page, "Power")
    expect(page.locator("#more-workloads")).to_have_text("Show all 500 workloads")
    kill_in_crowd(node, 150)
    expect(page.locator("#event-kinds")).to_contain_text("Kills 150")
    expect(page.locator("#more-findings")).to_have_text(re.compile(r"Show all [1-9]\d\d findings"))
    assert [rows.count(), page.locator("#findings li").count(), page.locator("#events li").count()] == [20, 7, 7]
    assert page.locator("*").count() < 3500
    page.mouse.move(*spot(power, 0.999))
    expect(power.locator(".legend li")).to_have_text([f"GPU {n} {100 + n} W" for n in range(16)])

    page.locator("#gpus tbody tr").nth(15).get_by_text("Show all 8 processes").click()
    expect(page.locator("#gpus tbody tr").nth(15).locator(".pid")).to_have_text([str(n) for n in range(1120, 1128)])
    page.locator("#gpus .name a").first.click()
    expect(chart(page, "Utilisation")).to_be_in_viewport()
    page.locator("#workloads th.memory button").click()
    expect(rows.first).to_contain_text("ml/pod-499")
    page.locator("#filter").fill("POD-37")
    expect(rows.locator(".name a")).to_have_text([f"ml/pod-{n}" for n in (*range(379, 369, -1), 37)])
    page.locator("#filter").fill("1127")
    expect(rows.locator(".name a")).to_have_text(["ml/pod-127"])
    page.locator("#filter").fill("")

    page.locator("#more-workloads button").click()
    expect(rows).to_have_count(500)
    assert page.evaluate("[...document.querySelectorAll('*')].filter(e => e.tabIndex >= 0).length") < 60
    page.evaluate("""() => {
        window.changes = 0;
        const count = records => window.changes += records.filter(record => record.type === "childList").length;
        new MutationObserver(count).observe(document.querySelector("#workloads"), {childList: true, subtree: true});
    }""")
    refresh(page)
    assert page.evaluate("changes") < 50


def test_it_keeps_no_more_than_the_daemon_does(demo, visit):
    """The first reply is padded, since 400 real rounds would take minutes."""
    history = demo.api("history")
    last, event = history["times"][-1], {"kind": "xid", "level": "warning", "gpu": None, "workload": None}
    times = [last - 0.5 * ago for ago in range(400, 0, -1)]
    events = [event | {"time": time, "text": "XID"} for time in times]
    events.append(event | {"time": times[0], "kind": "kill", "text": "Too old"})
    page = visit("about:blank")
    page.route("**/api/v1/history", lambda route: route.fulfill(json=history | {"times": times, "events": events}))
    page.goto(address(demo))
    refresh(page)
    rounds, texts = page.evaluate(f"async () => [{STORE}.rounds.length, {STORE}.events.map(event => event.text)]")
    assert rounds == 360
    assert 190 < texts.count("XID") <= 200
    assert "Too old" not in texts


def test_the_api_gives_what_the_driver_said_and_null_for_what_it_did_not(quiet, driver):
    driver.set({"temperature": None}, gpu=0)
    gpus = eventually(lambda: (gpus := quiet.api("now")["gpus"])[0]["temperature_celsius"] is None and gpus)
    assert [(gpu["uuid"], gpu["power_watts"]) for gpu in gpus] == [(uuid(0), 300), (uuid(1), 120)]
    since = quiet.api("history")["times"][-1]
    later = eventually(lambda: (found := quiet.api(f"history?since={since}"))["times"] and found)
    assert min(later["times"]) > since
    assert set(later["gpus"][uuid(1)]["power_watts"]) == {120}
    assert quiet.request("/api/v1/history?since=yesterday").status == 400
    assert quiet.request("/static/../../daemon/api.py").status == 404
