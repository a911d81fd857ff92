"""A real Prometheus that runs on the configuration in deploy/prometheus, only faster."""

import json
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlencode

import yaml

from tests.support.needs import ROOT, program
from tests.support.programs import Prometheus, Server, free_port


class ShippedPrometheus(Prometheus):
    def __init__(self, folder, targets, rules="", job=None, alertmanager=None):
        """`targets` gives the labels of each loopback port, as a dict or as pairs. `job` changes the scrape job."""
        config = yaml.safe_load((ROOT / "deploy/prometheus/prometheus.yaml").read_text())
        config["global"]["scrape_interval"] = "1s"
        config["scrape_configs"][0] |= job or {}
        if alertmanager:
            config["alerting"] = {"alertmanagers": [{"static_configs": [{"targets": [f"127.0.0.1:{alertmanager}"]}]}]}
        pairs = targets.items() if isinstance(targets, dict) else targets
        groups = [{"targets": [f"127.0.0.1:{port}"], "labels": labels} for port, labels in pairs]
        (folder / "prometheus.yaml").write_text(yaml.safe_dump(config))
        (folder / "targets.yaml").write_text(yaml.safe_dump(groups))
        (folder / "rules.yaml").write_text(rules)
        port = free_port()
        command = [program("prometheus"), f"--config.file={folder}/prometheus.yaml"]
        command += [f"--storage.tsdb.path={folder}/tsdb", f"--web.listen-address=127.0.0.1:{port}"]
        Server.__init__(self, command, folder / "prometheus.log", port)

    def api(self, path, **parameters):
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=130)) as connection:  # past the server's own limit
            connection.request("GET", f"/api/v1/{path}?{urlencode(parameters)}")
            reply = json.load(connection.getresponse())
        assert reply["status"] == "success", (parameters, reply)
        return reply["data"]

    def rule_errors(self):
        rules = [rule for group in self.api("rules")["groups"] for rule in group["rules"]]
        return {rule["name"]: rule.get("lastError") for rule in rules if rule["health"] != "ok"}
