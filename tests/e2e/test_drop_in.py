"""One command line, given to the real node_exporter and to us."""

import json
import re
import socket
import subprocess

import pytest

from rigvitals.inputs.values import go_pattern
from tests.support.programs import RIGVITALS, Server, free_port, node_exporter, rigvitals
from tests.support.scrapes import write_tree

NAMES = ["sda", "sda1", "SDA1", "sda12", "sd]", "d]", "a.b", "axb", "a{,2}", "aa", "é", "é1", "x-y", "x&y", "Ab", "aB"]
PATTERNS = [
    r"^sda[[:digit:]]+$",
    r"^[[:upper:][:digit:]]+\z",
    r"[[:^alnum:]]",
    r"^[^[:punct:][:digit:]]+$",
    r"\Qa.b\E|\Q{,",
    r"^a{,2}$",
    r"^\w+$",
    r"\x{e9}\d",
    r"^a(?i)b|^sda1$",
    r"^((?i)a)b",
    r"(?i)^sda(?-i:\d)$",
    r"(?U)^(?P<n>a+)$",
    r"[]&&[]",
]


def ours(log_path, *arguments):
    port = free_port()
    return Server([*RIGVITALS, f"--web.listen-address=127.0.0.1:{port}", *arguments], log_path, port)


@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_pattern_finds_the_names_that_go_finds(tmp_path, pattern):
    write_tree(tmp_path, {"diskstats": "".join(f"8 {n} {name}{' 1' * 11}\n" for n, name in enumerate(NAMES))})
    words = ["--collector.disable-defaults", "--collector.diskstats", f"--collector.diskstats.device-exclude={pattern}"]
    with node_exporter(tmp_path / "log", f"--path.procfs={tmp_path}", *words) as real:
        found = set(NAMES) - real.wait_for("/").scrape().by("device", "node_disk_io_now").keys()
    assert 0 < len(found) < len(NAMES)
    assert set(filter(go_pattern(pattern).search, NAMES)) == found


def test_the_same_command_line_gives_the_same_series(tmp_path):
    files = {"loadavg": "1 2 3 1/1 1\n", "vmstat": "nr_zone 1\nnr_2 2\npgfault 3\n"}
    write_tree(tmp_path, files | {"text/a/x.prom": "one 1\n", "text/.b/x.prom": "two 2\n"})
    words = ["--collector.disable-defaults", "--collector.loadavg", "--collector.vmstat", "--collector.textfile"]
    words += ["--path.procfs", tmp_path, "--collector.vmstat.fields=_[[:alpha:]]", "--web.disable-exporter-metrics"]
    words += [f"--collector.textfile.directory={tmp_path}/text/*"]
    with node_exporter(tmp_path / "real", *words) as real, ours(tmp_path / "ours", *words) as daemon:
        scrapes = real.wait_for("/").scrape(), daemon.wait_for("/readyz").wait_for("/").scrape()
    own = re.compile("rigvitals_|promhttp_|node_exporter_|node_scrape_collector_dur|node_textfile_mtime")
    theirs, mine = ({key: value for key, value in s.series.items() if not own.match(key[0])} for s in scrapes)
    assert {"one", "two", "node_vmstat_nr_zone", "node_load5"} < scrapes[0].names
    assert mine == theirs


@pytest.mark.parametrize("format", ["json", "logfmt"])
def test_a_lacking_flag_is_one_warning_in_the_logs_format_and_the_daemon_serves(tmp_path, format):
    words = ["--collector.wifi", f"--log.format={format}", "--log.level=warn", "--collector.textfile.directory="]
    words += ["--collector.disable-defaults", "--collector.textfile", "--collector.loadavg"]
    with ours(tmp_path / "log", *words) as daemon:
        scrape = daemon.wait_for("/readyz").scrape("?collect[]=wifi&collect[]=textfile")
    assert (scrape.get("node_textfile_scrape_error"), scrape.get("node_load1")) == (0, None)
    (line,) = (line for line in daemon.log.splitlines() if "--collector.wifi" in line)
    assert (
        json.loads(line)["level"] == "warning" if format == "json" else re.match(r'time=\S+ level=WARN msg=".*"$', line)
    )
    assert "listening" not in daemon.log


FEW = ["--collector.disable-defaults", "--collector.loadavg"]


def test_the_metrics_are_at_the_telemetry_path_alone_on_each_address(tmp_path):
    second = free_port()
    with ours(tmp_path / "log", f"--web.listen-address=127.0.0.1:{second}", "--web.telemetry-path=/m", *FEW) as daemon:
        for port in (daemon.port, second):
            daemon.port = port
            assert b"\nnode_load1 " in daemon.wait_for("/readyz").request("/m").body
            assert daemon.request("/metrics").status == 404


def test_it_serves_on_the_socket_that_systemd_passes_and_opens_none(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as passed, (tmp_path / "log").open("wb") as log:
        daemon = Server.__new__(Server)
        daemon.port, daemon._log_path = passed.getsockname()[1], tmp_path / "log"
        as_systemd = ["sh", "-c", 'LISTEN_PID=$$ LISTEN_FDS=1 exec "$@" 3<&0 </dev/null', "sh"]
        command = [*as_systemd, *RIGVITALS, "--web.systemd-socket", *FEW]
        daemon.process = subprocess.Popen(command, stdin=passed, stderr=log)
        with daemon:
            assert "node_load1" in daemon.wait_for("/readyz").scrape().names
    assert re.findall(r"listening on http://(.*)/", daemon.log) == [f"127.0.0.1:{daemon.port}"]


def test_with_no_socket_from_systemd_it_does_not_start():
    done = rigvitals("--web.systemd-socket", "--web.listen-address=127.0.0.1:0", *FEW)
    assert (done.returncode, "systemd passed no socket" in done.stderr) == (2, True)
