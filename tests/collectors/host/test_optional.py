"""The collectors that are off by default, against node_exporter's golden scrape and the real program."""

import json
import re
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from rigvitals.daemon.config import load_config
from rigvitals.daemon.optional_collectors import OPTIONAL_COLLECTORS
from rigvitals.daemon.registry import Registry
from rigvitals.failures import Cause
from rigvitals.metrics.catalog.index import BY_COLLECTOR
from rigvitals.metrics.model import declared_in
from tests.support.needs import ROOT, missing, program, shared_data
from tests.support.programs import node_exporter
from tests.support.scrapes import Scrape, collected, write_tree


@pytest.fixture(scope="module")
def proc(tmp_path_factory):
    folder = tmp_path_factory.mktemp("host")
    with tarfile.open(shared_data("node-fixtures/whole-host.tar.gz")) as archive:
        archive.extractall(folder, [member for member in archive if member.name.startswith("proc/")])
    return folder / "proc"


@pytest.fixture
def scrape(tmp_path):
    def collect(name, proc, **settings):
        (file := tmp_path / "config.yaml").write_text(json.dumps({"enable": name, "procfs": str(proc)} | settings))
        return collected(next(p.collector for p in Registry().plans(load_config(file, {}, {})) if p.name == name))

    return collect


def series(scrape, prefix):
    return {key: value for key, value in scrape.series.items() if key[0].startswith(prefix)}


def peers(tmp_path, proc, name):
    flags = f"--path.procfs={proc}", "--collector.disable-defaults", f"--collector.{name}"
    with node_exporter(tmp_path / "peer.log", *flags) as peer:
        return series(peer.wait_for("/metrics").scrape(), f"node_{name}")


@pytest.mark.parametrize(("name", "prefix"), [("mountstats", "node_mountstats"), ("process_counts", "node_processes")])
def test_the_golden_scrape_is_matched(scrape, proc, name, prefix):
    golden = Scrape(shared_data("node-fixtures/expected-whole-host.prom").read_text())
    assert scrape(name, proc).series == pytest.approx(series(golden, prefix), rel=1e-9)


def test_the_names_that_dashboards_and_alerts_use_are_declared():
    used = shared_data("node-fixtures/names-in-use.txt").read_text().split()
    wanted = {name for name in used if re.match("node_(systemd|processes|tcp_connection|interrupts|mountstats)", name)}
    assert wanted < {row.name for name in OPTIONAL_COLLECTORS for row in declared_in(BY_COLLECTOR[name])}


def test_nothing_of_theirs_is_imported_while_they_are_off():
    script = """if True:
        import sys
        from rigvitals.daemon import config, registry
        print(*(plan.name for plan in registry.Registry().plans(config.Config())), *sys.modules)"""
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "cpu" in loaded
    assert not [name for name in loaded if name in OPTIONAL_COLLECTORS or re.search("jeepney|host.optional", name)]


def test_interrupts_agree_with_node_exporter(scrape, proc, tmp_path):
    for number, source in enumerate((proc / "interrupts", Path("/proc/interrupts"))):
        copy = write_tree(tmp_path / str(number), {"interrupts": source.read_text()})
        assert scrape("interrupts", copy).series == peers(tmp_path, copy, "interrupts") != {}


def test_an_interrupt_keeps_its_cpus_number_when_another_is_offline(scrape, tmp_path):
    table = "      CPU0   CPU2\n 11:   5   7  GICv3  27 Level  arch_timer\nIPI0:4000000000  9  Rescheduling\nErr:  0\n"
    ours = scrape("interrupts", write_tree(tmp_path, {"interrupts": table}))
    assert ours.by("cpu", "node_interrupts_total", info="GICv3", devices="27 Level arch_timer") == {"0": 5, "2": 7}
    assert ours.by("cpu", "node_interrupts_total", type="IPI0") == {"0": 4e9, "2": 9}
    assert len(ours.samples) == 4


def test_the_patterns_of_interrupts_see_type_info_and_devices(scrape, proc):
    patterns = {"interrupts.name-include": "^[0-9];IR-IO-APIC-edge;", "interrupts.name-exclude": ";rtc0$"}
    ours = scrape("interrupts", proc, patterns=patterns)
    assert ours.by("devices", "node_interrupts_total", cpu=0) == {"timer": 18, "i8042": 17960}


def stat(pid, name, state, threads):
    return f"{pid} ({name}) {state} " + "1 " * 16 + f"{threads} " + "0 " * 32


def test_threads_are_counted_as_node_exporter_counts_them(scrape, tmp_path):
    files = {"1/stat": stat(1, "init", "S", 1), "7/stat": stat(7, "a) R (b", "S", 3), "9/stat": stat(9, "z", "Z", 1)}
    files |= {f"{path[0]}/task/{path}": text for path, text in files.items()}
    files |= {"7/task/70/stat": stat(70, "io", "D", 3), "7/task/71/stat": stat(71, "spin", "R", 3)}
    files |= {"8/ended": "", "7/task/72/ended": "", "sys/kernel/pid_max": 99, "sys/kernel/threads-max": 50}
    ours = scrape("process_counts", write_tree(tmp_path / "proc", files))
    assert ours.by("thread_state", "node_processes_threads_state") == {"S": 2, "D": 1, "R": 1, "Z": 1}
    assert ours.series == peers(tmp_path, tmp_path / "proc", "processes")


def test_processes_are_not_counted_where_those_of_others_are_hidden(scrape, tmp_path):
    ours = scrape("process_counts", write_tree(tmp_path / "proc", {"7/stat": stat(7, "ours", "R", 1)}))
    assert (ours.samples, ours.causes) == ([], [Cause.UNREADABLE])


def nfs_mount(folder, point, transports):
    body = "".join(f"\txprt:\t{line}\n" for line in transports)
    return {
        f"{folder}/mountstats": f"device nas:/data mounted on {point} with fstype nfs4 statvers=1.1\n\tage:\t9\n{body}",
        f"{folder}/mountinfo": f"9 1 0:4 / {point} rw - nfs4 nas:/data rw,clientaddr=10.0.0.9,addr=10.0.0.1\n",
    }


def test_each_connection_of_a_mount_is_a_transport_and_its_path_is_the_hosts(scrape, tmp_path):
    transports = [f"tcp 1 0 1 0 2 {sends} 5 0 6 0 7 8 9" for sends in (30, 40)]
    write_tree(tmp_path, nfs_mount("self", f"{tmp_path}/data", transports))
    ours = scrape("mountstats", tmp_path, rootfs=str(tmp_path))
    assert ours.by("transport", "node_mountstats_nfs_transport_sends_total") == {"0": 30, "1": 40}
    assert ours.by("mountpoint", "node_mountstats_nfs_mountpoint_info", mountaddr="10.0.0.1") == {"/data": 1}


def test_the_own_columns_of_rdma_are_not_taken_for_those_of_tcp(scrape, tmp_path):
    ours = scrape(
        "mountstats", write_tree(tmp_path, nfs_mount("1", "/data", ["rdma 0 0 1 0 2 30 5 0 6 0" + " 7" * 18]))
    )
    assert ours.get("node_mountstats_nfs_transport_sends_total", protocol="rdma") == 30
    assert "node_mountstats_nfs_transport_maximum_rpc_slots" not in ours.names


def test_a_host_without_nfs_is_no_fault(scrape, tmp_path):
    files = {"1/mountstats": "device /dev/sda1 mounted on / with fstype ext4\n", "1/mountinfo": ""}
    assert scrape("mountstats", write_tree(tmp_path, files)).causes == [Cause.ABSENT]


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("interrupts", {"interrupts": " CPU0 CPU1\n 0: 1 many edge timer\n"}),
        ("process_counts", {"1/stat": "1 (cut short) S 0"}),
        ("mountstats", nfs_mount("1", "/data", ["tcp 1 0 many"])),
    ],
)
def test_a_damaged_file_gives_no_number(scrape, tmp_path, name, files):
    ours = scrape(name, write_tree(tmp_path, files))
    assert (ours.samples, ours.causes) == ([], [Cause.MALFORMED])


IN_A_NETWORK_OF_ITS_OWN = """if True:
    import fcntl, json, socket, struct, sys
    from pathlib import Path
    from rigvitals.collectors.host.optional.tcpstat import collect
    from tests.support.programs import node_exporter
    from tests.support.scrapes import collected, eventually

    fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))  # SIOCSIFFLAGS: up
    def states(proc="/proc"):
        ours = collected(lambda: collect(Path(proc)))
        return ours.by("state", "node_tcp_connection_states") or ours.said

    server = socket.create_server(("127.0.0.1", 0), backlog=7)
    six = socket.create_server(("::1", 0), family=socket.AF_INET6, backlog=5)
    pairs = [(socket.create_connection(server.getsockname()), server.accept()[0]) for _ in range(200)]
    pairs[0][0].sendall(b"x" * 100)
    pairs[1][0].shutdown(socket.SHUT_WR)
    found = {"alone": eventually(lambda: (now := states())["tx_queued_bytes"] == 12 and now)}
    with node_exporter(Path(sys.argv[1], "peer.log"), "--collector.disable-defaults", "--collector.tcpstat") as peer:
        found["theirs"] = peer.wait_for("/").scrape().by("state", "node_tcp_connection_states")
        found["ours"] = states()
    print(json.dumps(found | {"foreign": states("/proc/1/..")}))"""


def test_tcp_sockets_are_counted_as_node_exporter_counts_them_and_never_for_another_network(tmp_path):
    program("prometheus-node-exporter")
    if subprocess.run([program("unshare"), "--net", "true"]).returncode:
        missing("needs the right to make a network namespace")
    command = [program("unshare"), "--net", sys.executable, "-c", IN_A_NETWORK_OF_ITS_OWN, tmp_path]
    found = json.loads(subprocess.check_output(command, cwd=ROOT).splitlines()[-1])
    queues = {"rx_queued_bytes": 101, "tx_queued_bytes": 7 + 5}  # a FIN counts as a byte
    assert found["alone"] == {"listen": 2, "established": 398, "close_wait": 1, "fin_wait2": 1} | queues
    assert found["theirs"]["established"] == 398 + 2  # with its own scrape
    assert found["ours"]["listen"] == found["theirs"]["listen"]
    assert found["ours"]["tx_queued_bytes"] == pytest.approx(found["theirs"]["tx_queued_bytes"], abs=2)
    assert "tcpstat needs the host's" in found["foreign"]
