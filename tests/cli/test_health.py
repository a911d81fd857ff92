"""`rigvitals health` and `repaired`, and the plugin for node-problem-detector, on a real daemon."""

import json
import socket
import subprocess

import pytest

from rigvitals import cli
from rigvitals.ui import health_client
from tests.support.driver import hopper
from tests.support.hardware import Hardware
from tests.support.needs import ROOT, program
from tests.support.programs import free_port, rigvitals
from tests.support.scrapes import eventually

PLUGIN = ROOT / "deploy/node-problem-detector"


def plugin(port):
    """As its configuration starts it, and with nothing on the path."""
    (rule,) = json.loads((PLUGIN / "rigvitals.json").read_text())["rules"]
    script, host, _ = rule["args"]
    command = [program("bash"), PLUGIN / script.rpartition("/")[2], host, str(port)]
    done = subprocess.run(command, env={"PATH": "/nowhere"}, capture_output=True, text=True, timeout=60)
    return done.returncode, done.stdout.strip()


def health(port, *flags):
    done = rigvitals("health", f"127.0.0.1:{port}", *flags)
    return done.returncode, done.stdout if flags else done.stdout.partition("\n")[0]


def test_all_say_the_same_of_a_node_from_its_fault_to_its_repair(serve, driver, tmp_path):
    node, state = Hardware(tmp_path).add_server(gpus=1), f"--state-dir={tmp_path}/state"
    driver.install(hopper())
    flags = [f"--sysfs={node.sys}", f"--kernel-log={node.log}", state]
    daemon = serve("--interval=200ms", *flags)
    daemon.until(lambda scrape: scrape.get("rigvitals_node_healthy") == 1)
    assert health(daemon.port) == plugin(daemon.port) == (0, "healthy")

    node.write({"class/infiniband/mlx5_1/ports/1/rate": "100 Gb/sec (4X EDR)"})
    driver.xid(0, 48)
    daemon.until(lambda scrape: len(scrape.select("rigvitals_node_problem")) == 2)
    worst = "InfiniBand mlx5_1/1: link speed degraded"
    assert health(daemon.port) == (1, f"unhealthy: {worst} (repair)")
    assert plugin(daemon.port) == (1, f"{worst} (repair)")
    view = json.loads(health(daemon.port, "--json")[1])
    assert [(p["device"], p["action"]) for p in view["problems"]] == [("mlx5_1/1", "repair"), ("0", "reset")]
    assert [(c["check"], "ipmi" in c["fix"]) for c in view["unchecked"]] == [("fans and power supplies", True)]
    assert worst in rigvitals("top", "--once", f"127.0.0.1:{daemon.port}").stdout
    doctor = rigvitals("doctor", *flags)
    assert (doctor.returncode, worst in doctor.stdout, "fans and power supplies: " in doctor.stdout) == (1, True, True)

    assert rigvitals("repaired", state).returncode == 0
    eventually(lambda: plugin(daemon.port) == (0, "healthy"))
    assert daemon.scrape().get("gpu_healthy") == 1


def test_a_daemon_that_is_away_silent_or_not_checking_is_status_3(serve):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        for port in (free_port(), silent.getsockname()[1], serve("--disable=health,gpu").port):
            for status, line in (health(port), plugin(port)):
                assert (status, line.partition(":")[0]) == (3, "unknown")


@pytest.mark.parametrize("reply", [{}, [], {"healthy": 0, "summary": "", "problems": [], "unchecked": []}, KeyError])
def test_a_strange_reply_or_a_bug_of_ours_is_never_status_1(monkeypatch, capsys, reply):
    monkeypatch.setattr(health_client, "json_route", lambda *_: reply if reply is KeyError else ("url", lambda: reply))
    assert cli.main(["health"]) == 3
    assert capsys.readouterr().out.startswith("unknown: ")


@pytest.mark.parametrize(
    ("command", "words"),
    [(["health", "ftp://x"], "ftp://x"), (["repaired", "--state-dir=/nowhere"], "no state folder at /nowhere")],
)
def test_wrong_usage_is_status_2(capsys, command, words):
    assert cli.main(command) == 2
    assert words in capsys.readouterr().err


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("expect: {gpu: 8}", "gpus"),
        ("expect: {ports: {mlx5_0/1: fast}}", "not a speed in Gb/s"),
        ("expect: {pcie_widths: {3b: 16}}", "not a PCI address"),
        ("expect: 8", "expected keys under it"),
    ],
)
def test_a_wrong_expectation_names_its_place_and_the_fix(tmp_path, capsys, setting, words):
    (tmp_path / "c.yaml").write_text(f"ignore: [FAN 2, link_down@eth1]\n{setting}\n")
    assert cli.main(["check-config", str(tmp_path / "c.yaml")]) == 2
    said = capsys.readouterr().err
    assert ("c.yaml" in said, "2" in said.partition("c.yaml")[2], words in said) == (True, True, True)
