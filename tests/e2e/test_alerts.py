"""From a fault in the driver to a pager and back, on the shipped rules and routes with shorter waits."""

import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from deploy.generate import rule_file
from tests.deploy.alertmanager import Alertmanager, shipped_config
from tests.deploy.stack import ShippedPrometheus
from tests.support.driver import hopper, now_us, uuid
from tests.support.needs import ROOT, program
from tests.support.programs import RIGVITALS, Server, free_port
from tests.support.scrapes import eventually

LOST, FALLEN_OFF_THE_BUS = 15, 79
SOONER = (
    "--set=rules.interval=1s,rules.gap=3s,rules.hold=10s",
    "--set=alerts.GpuLost.for=4s,alerts.GpuLost.hold=14s,alerts.GpuNeedsReset.for=10s,alerts.GpuXid.for=12s",
)


class Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.notifications.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(200)
        self.end_headers()


@pytest.fixture
def webhook():
    with HTTPServer(("127.0.0.1", 0), Webhook) as server:
        server.notifications = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def alertmanager(webhook, tmp_path):
    config = shipped_config()
    config["route"] |= {"group_wait": "1s", "group_interval": "1s"}
    for receiver in config["receivers"]:
        if receiver["name"] != "nobody":
            receiver["webhook_configs"] = [{"url": f"http://127.0.0.1:{webhook.server_port}/"}]
    with Alertmanager(tmp_path, config) as server:
        yield server.wait_for("/-/ready")


def test_one_dead_gpu_is_one_page_and_then_resolves(serve, driver, alertmanager, webhook, tmp_path):
    def inhibited():
        return {labels["alertname"] for labels in alertmanager.alerts(inhibited=True)}

    def told(status):
        about_gpus = [n for n in webhook.notifications if n["alerts"][0]["labels"]["alertname"].startswith("Gpu")]
        return [notification for notification in about_gpus if notification["status"] == status]

    driver.install(hopper(0), hopper(1))
    daemon = serve("--interval", "1s")
    rules = rule_file(program("helm"), *SOONER)
    with ShippedPrometheus(tmp_path, {daemon.port: {"node": "n1"}}, rules, alertmanager=alertmanager.port) as server:
        eventually(lambda: len(server.query("gpu:rigvitals_lost:bool == 0")) == 2, 60, every_s=0.5)
        driver.xid(1, FALLEN_OFF_THE_BUS)
        daemon.until(lambda scrape: scrape.get("gpu_xid_errors_total", gpu=1, xid=FALLEN_OFF_THE_BUS))
        driver.set({"fault": LOST}, gpu=1)
        eventually(lambda: told("firing") and inhibited() == {"GpuNeedsReset", "GpuXid"}, 60, every_s=0.5)
        driver.set({"fault": None, "energy_mj": 0, "epoch_us": now_us()}, gpu=1)
        eventually(lambda: told("resolved") and not server.query('ALERTS{alertname=~"Gpu.+"}'), 90, every_s=0.5)
        assert server.rule_errors() == {}

    (page,) = told("firing")
    (alert,) = page["alerts"]
    assert page["receiver"] == told("resolved")[0]["receiver"] == "pager"
    assert alert["labels"] == {
        "alertname": "GpuLost",
        "severity": "critical",
        "node": "n1",
        "gpu": "1",
        "uuid": uuid(1),
    }
    assert alert["annotations"]["summary"] == "GPU 1 on n1 (no known owner) is lost or does not answer"


@pytest.mark.timeout(400)
def test_make_run_on_a_locked_and_slow_driver_raises_no_alert(driver, tmp_path):
    driver.install(*map(hopper, range(8))).make_awkward(init_ms=500)
    port, rules = (
        free_port(),
        (ROOT / "deploy/prometheus/rules.yaml").read_text().replace("interval: 30s", "interval: 1s"),
    )
    # The recipe's own command, since `make` would install into the tests' environment, and hide the daemon's pid.
    recipe = subprocess.check_output(
        [program("make"), "-nsC", ROOT, "run", f"ARGS=--listen 127.0.0.1:{port}"], text=True
    )
    with (
        Server([*RIGVITALS, *recipe.splitlines()[-1].split()[1:]], tmp_path / "daemon.log", port) as daemon,
        ShippedPrometheus(tmp_path, {port: {"node": "n1"}}, rules) as server,
    ):
        daemon.wait_for("/readyz")
        eventually(lambda: len(server.query("changes(gpu_energy_joules_total[5m]) >= 5")) == 8, 200, every_s=1)
        assert server.query("node:rigvitals_memory_used:ratio")
        assert server.query("fleet:rigvitals_gpus:count")[0][1] == 8
        assert server.rule_errors() == {}
        # A page takes minutes, so none may have been on its way either, but for one about this machine's own memory.
        assert server.query('max_over_time(ALERTS{severity="critical", alertname!~"Host.+"}[9m])') == []
        assert server.query('ALERTS{alertstate="firing", alertname!~".+OomKilled|RigvitalsAnomaly"}') == []
