"""A real Alertmanager on loopback."""

import json
from pathlib import Path

import yaml

from tests.support.needs import ROOT, missing, program
from tests.support.programs import Server, free_port


def shipped_config():
    return yaml.safe_load((ROOT / "deploy/prometheus/alertmanager.yaml").read_text())


class Alertmanager(Server):
    def __init__(self, folder, config):
        if not Path("/usr/share/prometheus/alertmanager/default.tmpl").exists():
            missing("Debian's Alertmanager needs its templates in /usr/share/prometheus/alertmanager: see .ci/run")
        (folder / "alertmanager.yaml").write_text(yaml.safe_dump(config))
        port = free_port()
        command = [program("prometheus-alertmanager"), f"--config.file={folder}/alertmanager.yaml"]
        command += [f"--storage.path={folder}/am", f"--web.listen-address=127.0.0.1:{port}"]
        super().__init__([*command, "--cluster.listen-address="], folder / "alertmanager.log", port)

    def alerts(self, inhibited):
        """The labels of those that are inhibited, or of those that are not."""
        found = json.loads(self.request("/api/v2/alerts").body)
        return [alert["labels"] for alert in found if bool(alert["status"]["inhibitedBy"]) == inhibited]
