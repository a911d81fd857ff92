"""The systemd collector, on a real systemd and beside the real node_exporter."""

import json
import os
import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest

from rigvitals.daemon.config import load_config
from rigvitals.daemon.registry import Registry
from rigvitals.failures import Cause
from tests.support.programs import node_exporter
from tests.support.scrapes import collected, eventually
from tests.support.systemd import running_systemd

MANY = [f"many@{number}.service" for number in range(40)]  # more questions than go in one batch
UNITS = {
    "steady.service": "[Unit]\nWants=gone.service\n[Service]\nType=exec\nTasksMax=77\nExecStart=/bin/sleep 1d",
    "unlimited.service": "[Service]\nTasksMax=infinity\nExecStart=/bin/sleep 1d",
    "crashing.service": "[Unit]\nStartLimitBurst=3\nStartLimitIntervalSec=1d\n"
    "[Service]\nRestart=always\nRestartSec=0\nExecStart=/bin/false",
    "many@.service": "[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=/bin/true",
    "echo.socket": "[Socket]\nListenStream=%t/echo\nAccept=yes\nMaxConnections=1",
    "echo@.service": "[Service]\nStandardInput=socket\nExecStart=/bin/cat",
    "once.timer": "[Timer]\nOnActiveSec=1ms\nAccuracySec=1ms\nUnit=many@0.service",
    "later.timer": "[Timer]\nOnActiveSec=1d\nUnit=many@1.service",
}


@pytest.fixture(scope="module")
def systemd():
    with running_systemd(UNITS) as manager, socket.socket(socket.AF_UNIX) as taken:
        manager.ctl("start", *(name for name in UNITS if "@" not in name), *MANY[1:])
        taken.connect(f"{manager.root}/runtime/echo")
        taken.sendall(b"a")
        assert taken.recv(1) == b"a"
        with socket.socket(socket.AF_UNIX) as refused:
            refused.connect(f"{manager.root}/runtime/echo")
            assert refused.recv(1) == b""
        eventually(lambda: manager.ctl("is-active", "crashing", MANY[0]).split() == ["failed", "active"])
        yield manager


@pytest.fixture
def scrape(tmp_path, monkeypatch):
    monkeypatch.delenv("DBUS_SYSTEM_BUS_ADDRESS", raising=False)

    def collect(root, **settings):
        (file := tmp_path / "config.yaml").write_text(json.dumps({"enable": "systemd", "rootfs": str(root)} | settings))
        return collected(next(p.collector for p in Registry().plans(load_config(file, {}, {})) if p.name == "systemd"))

    return collect


@pytest.mark.parametrize(
    "patterns",
    [
        {"systemd.unit-exclude": r".+\.(automount|device|mount|scope|slice)"},
        {
            "systemd.unit-include": r"steady|.*\.timer|-\.mount|many@1.service",
            "systemd.unit-exclude": r"once|later\..*",
        },
    ],
)
def test_it_agrees_with_node_exporter(systemd, scrape, tmp_path, monkeypatch, patterns):
    ours = scrape(systemd.root, patterns=patterns)
    monkeypatch.setenv("DBUS_SYSTEM_BUS_ADDRESS", systemd.address)
    flags = [f"--collector.systemd.enable-{what}-metrics" for what in ("task", "restarts", "start-time")]
    flags += [f"--collector.{name}={pattern}" for name, pattern in patterns.items()]
    with node_exporter(tmp_path / "peer.log", "--collector.disable-defaults", "--collector.systemd", *flags) as peer:
        theirs = peer.wait_for("/metrics").scrape()
    assert theirs.get("node_systemd_unit_state", name="once.timer", state="active") == 1
    newer = "node_systemd_virtualization_info"  # than the packaged node_exporter
    assert {key: value for key, value in ours.series.items() if key[0] != newer} == {
        key: value for key, value in theirs.series.items() if key[0].startswith("node_systemd_")
    }
    assert ours.by("virtualization_type", newer) == {systemd.ctl("show", "-P", "Virtualization") or "none": 1}


def test_it_tells_a_failed_unit_from_a_healthy_one(systemd, scrape):
    ours = scrape(systemd.root)
    failed = ours.by("name", "node_systemd_unit_state", state="failed")
    assert [name for name, value in failed.items() if value] == ["crashing.service"]
    assert set(MANY) < failed.keys()
    assert not [name for name in failed if name.endswith((".slice", ".mount", ".scope")) or name == "gone.service"]
    assert ours.get("node_systemd_system_running") == 0
    assert ours.get("node_systemd_service_restart_total", name="crashing.service") == 3
    assert ours.get("node_systemd_service_restart_total", name="steady.service") == 0
    limits = ours.by("name", "node_systemd_unit_tasks_max")
    assert (limits["steady.service"], limits.get("unlimited.service")) == (77, None)
    for name in ("accepted_connections_total", "current_connections", "refused_connections_total"):
        assert ours.get(f"node_systemd_socket_{name}", name="echo.socket") == 1


def test_a_user_with_no_rights_finds_the_bus_by_its_variable(systemd):
    script = """if True:
        import os, pathlib
        from rigvitals.collectors.host.optional.systemd import collect
        os.setgroups([]), os.setgid(65534), os.setuid(65534)
        print(*collect(pathlib.Path("/"), None, None, 30))"""
    environment = os.environ | {"DBUS_SYSTEM_BUS_ADDRESS": systemd.address}
    said = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert "('crashing.service', 'failed', 'simple'), 1)" in said


@contextmanager
def stopped(process):
    process.suspend()
    try:
        yield
    finally:
        process.resume()


@pytest.mark.parametrize("hung", ["systemd", "dbus-daemon"])
def test_a_hung_bus_ends_the_round_with_no_samples_and_the_next_recovers(systemd, scrape, hung):
    with stopped(systemd.process(hung)):
        ours = scrape(systemd.root, collectors={"systemd": {"timeout": "500ms"}})
    assert (ours.samples, ours.causes) == ([], [Cause.UNREADABLE])
    assert "system_bus_socket: systemd did not answer within 0.4 s" in ours.said
    assert scrape(systemd.root).get("node_systemd_units", state="failed") == 1


@pytest.mark.parametrize(
    ("address", "said"),
    [("unix:path={}/none", "none: No such file"), ("{}/none", "DBUS_SYSTEM_BUS_ADDRESS: expected unix:path=FILE")],
)
def test_a_bus_that_is_not_there_is_named(scrape, tmp_path, monkeypatch, address, said):
    monkeypatch.setenv("DBUS_SYSTEM_BUS_ADDRESS", address.format(tmp_path))
    ours = scrape(tmp_path)
    assert ours.causes == [Cause.UNREADABLE]
    assert said in ours.said
