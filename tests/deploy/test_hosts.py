"""The systemd unit and the Compose file."""

import re
import shlex
import subprocess
import sys

import yaml

from tests.support.driver import hopper
from tests.support.needs import ROOT, program

UNIT = ROOT / "deploy/systemd/rigvitals.service"
COMPOSE = ROOT / "deploy/compose"
SERVICES = yaml.safe_load((COMPOSE / "compose.yaml").read_text())["services"]


def test_systemd_accepts_the_unit_and_rates_it_well_confined(tmp_path):
    unit = tmp_path / UNIT.name
    unit.write_text(UNIT.read_text().replace("/opt/rigvitals/bin/rigvitals", sys.executable))
    verified = subprocess.run([program("systemd-analyze"), "verify", unit], capture_output=True, text=True)
    assert verified.returncode == 0, verified.stderr
    assert UNIT.name not in verified.stderr  # an unknown key is only a warning
    subprocess.run([program("systemd-analyze"), "security", "--offline=true", "--threshold=30", unit], check=True)


def test_the_daemon_takes_the_settings_of_the_unit(serve, driver, tmp_path):
    (line,) = re.findall(r"(?m)^Environment=(.*)", UNIT.read_text())
    (state,) = re.findall(r"(?m)^StateDirectory=(.*)", UNIT.read_text())
    variables = dict(word.split("=") for word in shlex.split(line.replace("/var/lib", str(tmp_path))))
    (log := tmp_path / "kmsg").touch()
    driver.install(hopper())
    daemon = serve("--interval", "500ms", environment=variables | {"RIGVITALS_KERNEL_LOG": str(log)})
    daemon.until(lambda scrape: scrape.get("gpu_xid_errors_total", xid=48) == 0)
    driver.xid(0, 48)
    daemon.until(lambda _: (tmp_path / state / "gpu-health.json").exists())


def mounted(service, path):
    """The file on the host that the service sees at `path`."""
    for volume in SERVICES[service]["volumes"]:
        source, target = volume.split(":")[:2]
        if f"{path}/".startswith(f"{target}/"):
            return COMPOSE / (source + path.removeprefix(target))
    raise AssertionError(f"{service} has nothing mounted at {path}")


def test_the_daemon_starts_on_the_command_of_the_compose_file(serve):
    verb, *flags = SERVICES["rigvitals"]["command"]
    demo = yaml.load((COMPOSE / "demo.yaml").read_text(), yaml.BaseLoader)["services"]["rigvitals"]["environment"]
    assert verb == "serve"
    daemon = serve(*(mounted("rigvitals", f) if f.startswith("/") else f for f in flags), environment=demo)
    daemon.until(lambda scrape: {"gpu_power_watts", "node_filesystem_size_bytes"} <= scrape.names)


def test_prometheus_accepts_the_files_that_compose_gives_it(tmp_path):
    for name in ("prometheus.yaml", "rules.yaml", "targets.yaml"):
        (tmp_path / name).write_bytes(mounted("prometheus", f"/etc/prometheus/{name}").read_bytes())
    assert "--config.file=/etc/prometheus/prometheus.yaml" in SERVICES["prometheus"]["command"]
    subprocess.run([program("promtool"), "check", "config", tmp_path / "prometheus.yaml"], check=True)
    assert yaml.safe_load((tmp_path / "targets.yaml").read_text()) == [{"targets": ["rigvitals:9484"]}]


def test_grafana_is_given_the_dashboards_and_that_prometheus():
    def provisioned(name):
        return yaml.safe_load(mounted("grafana", f"/etc/grafana/provisioning/{name}").read_text())

    folder = mounted("grafana", provisioned("dashboards/rigvitals.yaml")["providers"][0]["options"]["path"])
    home = mounted("grafana", SERVICES["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])
    assert home in list(folder.glob("*.json"))
    assert provisioned("datasources/prometheus.yaml")["datasources"][0]["url"] == "http://prometheus:9090"
    assert all(port.startswith("127.0.0.1:") for service in SERVICES.values() for port in service["ports"])
