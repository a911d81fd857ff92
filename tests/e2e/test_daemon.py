import gzip
import json
import signal
import socket
import subprocess
import sys

import psutil
import pytest

from rigvitals import __version__
from tests.support.driver import hopper
from tests.support.needs import missing, program
from tests.support.programs import RIGVITALS, rigvitals
from tests.support.scrapes import Scrape, eventually, write_tree

OPENMETRICS = {"Accept": "application/openmetrics-text;version=1.0.0"}


def test_formats_gzip_and_head(serve):
    daemon = serve("--demo", "--interval", "1h")
    text, packed = daemon.request("/metrics"), daemon.request("/metrics", OPENMETRICS | {"Accept-Encoding": "gzip"})
    assert text.headers["Content-Type"] == "text/plain; version=0.0.4; charset=utf-8"
    assert packed.headers["Content-Type"] == "application/openmetrics-text; version=1.0.0; charset=utf-8"
    assert (text.headers["Content-Encoding"], packed.headers["Content-Encoding"]) == (None, "gzip")
    assert Scrape(text.body.decode()).series == Scrape(gzip.decompress(packed.body).decode(), openmetrics=True).series
    head = daemon.request("/metrics", method="HEAD")
    assert (head.status, head.body, head.headers["Content-Length"]) == (200, b"", str(len(text.body)))
    assert (daemon.request("/metrics", method="POST").status, daemon.request("/nothing").status) == (405, 404)


def test_collect_chooses_collectors(serve):
    daemon = serve("--demo", "--disable", "hwmon")
    scrape = daemon.scrape("?collect[]=loadavg&collect%5B%5D=time")
    assert set(scrape.by("collector", "rigvitals_collector_up")) == {"loadavg", "time"}
    readings = [name for name in scrape.names if name.startswith(("node", "gpu")) and "_scrape_" not in name]
    assert {name.split("_")[1][:4] for name in readings} == {"load", "time"}
    assert {"node_load1", "gpu_up"} & daemon.scrape("?exclude[]=gpu").names == {"node_load1"}
    assert [daemon.request(f"/metrics?collect[]={name}").status for name in ("hwmon", "nope")] == [400, 400]


def test_the_first_lines_say_where_what_was_found_and_what_was_skipped(serve, driver, tmp_path):
    driver.install(hopper(0), hopper(1))
    daemon = serve("--log-format", "json", "--pod-resources-socket", tmp_path / "none.sock")
    eventually(lambda: "found 2 x NVIDIA H100 80GB HBM3, driver 580.105.08" in daemon.log)
    lines = [json.loads(line) for line in daemon.log.splitlines()]
    assert f"http://127.0.0.1:{daemon.port}/metrics" in lines[0]["message"]
    assert any(line.get("collector") == "kubelet" and "skipped" in line["message"] for line in lines)


def test_self_metrics_cover_the_worker(serve, driver):
    driver.install(hopper())
    daemon = serve("--interval", "500ms")
    first = daemon.until(lambda s: s.get("gpu_up"))
    processes = [psutil.Process(daemon.process.pid), *daemon.children()]
    cpu_s = sum(sum(process.cpu_times()[:2]) for process in processes)
    daemon.until(lambda s: s.get("node_time_seconds") > first.get("node_time_seconds") + 1.5)
    scrape = daemon.scrape()
    assert len(processes) == 2
    assert cpu_s <= scrape.get("process_cpu_seconds_total") <= sum(sum(p.cpu_times()[:2]) for p in processes) + 0.05
    assert scrape.get("process_resident_memory_bytes") == pytest.approx(
        sum(p.memory_info().rss for p in processes), 0.1
    )
    assert scrape.select("rigvitals_build_info", version=__version__)


def test_sighup_reloads_and_a_bad_reload_keeps_the_old_settings(serve, driver, tmp_path):
    driver.install(hopper())
    config = write_tree(tmp_path, {"c.yaml": "interval: 500ms\ndisable: [loadavg]\n"}) / "c.yaml"
    daemon = serve("--config", config)
    assert "node_load1" not in daemon.until(lambda s: s.get("gpu_up")).names
    driver.xid(0, 79)
    daemon.until(lambda s: s.get("gpu_healthy") == 0)
    with daemon.scraped_throughout():
        config.write_text("interval: 500ms\ncompat: dcgm\n")
        daemon.process.send_signal(signal.SIGHUP)
        scrape = daemon.until(lambda s: {"node_load1", "DCGM_FI_DEV_GPU_TEMP"} <= s.names)
        assert (scrape.get("gpu_xid_errors_total", xid=79), scrape.get("gpu_healthy")) == (1, 0)
        eventually(lambda: len(daemon.children()) == 1)
        config.write_text("disable: [loadavg]\nintervall: 1s\n")
        daemon.process.send_signal(signal.SIGHUP)
        eventually(lambda: "keeping the old configuration" in daemon.log)
    assert "node_load1" in daemon.scrape().names


def test_a_taken_port_and_wrong_usage_get_one_line_and_status_2():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        cases = {
            f"cannot listen on 127.0.0.1:{port}: the port is already in use": ["--listen", f"127.0.0.1:{port}"],
            "unrecognized arguments": ["--intervall", "1s"],
            "/nowhere is not a folder": ["--procfs", "/nowhere"],
        }
        for words, flags in cases.items():
            result = rigvitals("serve", *flags)
            assert (result.returncode, result.stderr.count("\n")) == (2, 1)
            assert words in result.stderr


def test_version():
    assert rigvitals("--version").stdout == f"rigvitals {__version__}\n"


def test_a_real_mount_whose_server_never_answers(serve, tmp_path):
    """A FUSE mount with nobody behind it, in a mount namespace of the daemon's own."""
    private = [program("unshare"), "--mount"]
    if subprocess.run([*private, "test", "-w", "/dev/fuse"], capture_output=True).returncode:
        missing("needs root and /dev/fuse")
    mounts = f"1 1 0:99 / {tmp_path}/dead rw - fuse dead rw\n2 1 8:1 / / rw - ext4 /dev/sda rw\n"
    write_tree(tmp_path, {"dead/x": "", "proc/1/mountinfo": mounts})
    mount_then_run = f"""
import ctypes, os
fuse = os.open("/dev/fuse", os.O_RDWR)
os.set_inheritable(fuse, True)
options = b"fd=%d,rootmode=40000,user_id=0,group_id=0" % fuse
assert ctypes.CDLL(None).mount(b"dead", b"{tmp_path}/dead", b"fuse", 0, options) == 0
os.execv({sys.executable!r}, {RIGVITALS} + os.sys.argv[1:])
"""
    flags = ["--procfs", tmp_path / "proc", "--interval", "200ms", "--disable", "gpu"]
    daemon = serve(*flags, command=[*private, sys.executable, "-c", mount_then_run])
    started, threads = daemon.scrape().get("node_time_seconds"), psutil.Process(daemon.process.pid).num_threads()
    scrape = daemon.until(lambda s: (s.get("node_time_seconds") or 0) > started + 2 and s.get("node_filesystem_files"))
    assert scrape.by("mountpoint", "node_filesystem_device_error") == {f"{tmp_path}/dead": 1, "/": 0}
    assert psutil.Process(daemon.process.pid).num_threads() <= threads + 2
    assert daemon.log.count("dead: no answer") == 1
