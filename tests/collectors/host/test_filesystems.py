import os
import subprocess
import sys
import threading

import pytest

from tests.support.needs import program
from tests.support.scrapes import collected, eventually, write_tree


def mount(point, number="8:1", device="/dev/sda1", fstype="ext4", options="rw"):
    return f"1 1 {number} / {point} {options},relatime shared:1 master:2 - {fstype} {device} rw\n"


@pytest.fixture
def filesystems(collector, tmp_path):
    def build(*lines, file="1/mountinfo", **settings):
        write_tree(tmp_path, {f"proc/{file}": os.fsencode("".join(lines)), "root/data/x": "", "root/nfs/x": ""})
        return collector("filesystem", rootfs=tmp_path / "root", **settings)

    return build


def test_a_mount_listed_twice_or_hidden_by_another_gives_one_series(filesystems, tmp_path):
    lines = [mount("/"), mount("/"), mount("/data"), mount("/data", "8:2", "/dev/sdb", options="ro")]
    scrape = collected(filesystems(*lines))
    size = os.statvfs(tmp_path).f_blocks * os.statvfs(tmp_path).f_frsize
    assert scrape.by("device", "node_filesystem_size_bytes") == {"/dev/sda1": size, "/dev/sdb": size}
    assert scrape.by("mountpoint", "node_filesystem_readonly") == {"/": 0, "/data": 1}


def test_awkward_mount_points_are_found_and_stay_text(filesystems, tmp_path):
    write_tree(tmp_path / "root", {'a - "b"\n\\040/x': "", "c\udcff/x": ""})
    scrape = collected(filesystems(mount(r'/a\040-\040"b"\012\134040'), mount("/c\udcff"), mount("/gone")))
    errors = scrape.by("mountpoint", "node_filesystem_device_error")
    assert errors == {'/a - "b"\n\\040': 0, "/c\ufffd": 0, "/gone": 1}
    assert scrape.said == "/gone: No such file or directory"


def test_pod_mounts_are_left_out(filesystems):
    pods = [mount(f"/var/lib/kubelet/pods/{i}/volumes/token", f"0:{i}", "tmpfs", "tmpfs") for i in range(5000)]
    others = [mount("/run/containerd/x/shm", fstype="tmpfs"), mount("/x", fstype="overlay"), mount("/data")]
    assert set(collected(filesystems(*pods, *others)).by("mountpoint", "node_filesystem_device_error")) == {"/data"}


def test_with_process_1_hidden_the_hosts_mounts_are_found_under_the_root(filesystems, tmp_path):
    lines = [mount("/etc/hosts"), mount(f"{tmp_path}/root"), mount(f"{tmp_path}/root/data"), mount(f"{tmp_path}/root2")]
    scrape = collected(filesystems(*lines, file="self/mountinfo"))
    assert scrape.by("mountpoint", "node_filesystem_device_error") == {"/": 0, "/data": 0}


@pytest.mark.parametrize(
    ("own", "wrong"),
    [
        (["2 1 8:2 /data", "3 2 8:3 /data/x"], []),
        (["2 1 8:2 /data", "3 2 8:3 /data/x", "4 2 0:77 /data"], ["/data", "/data/x"]),  # a private folder on top
        (["2 1 8:2 /data", "3 2 8:3 /data/x", "4 2 8:2 /data"], ["/data/x"]),  # one that lies on the same disk
        (["4 2 8:2 /data", "2 1 0:77 /data", "3 4 8:3 /data/x"], []),  # listed out of order
        (["2 1 8:2 /dat"], ["/data", "/data/x"]),  # mounts that never reached a container
    ],
)
def test_a_path_that_leads_the_daemon_to_another_filesystem_has_no_figures(filesystems, tmp_path, own, wrong):
    lines = ["1 9 8:1 / / rw - ext4 /dev/sda1 rw\n"]
    for *numbers, point in map(str.split, own):
        lines.append(f"{' '.join(numbers)} / {tmp_path}/root{point} rw - tmpfs none rw\n")
    write_tree(tmp_path, {"proc/self/mountinfo": "".join(lines)})
    scrape = collected(filesystems(mount("/"), mount("/data", "8:2"), mount("/data/x", "8:3")))
    assert set(scrape.by("mountpoint", "node_filesystem_size_bytes")) == {"/", "/data", "/data/x"} - set(wrong)
    assert [point for point, error in scrape.by("mountpoint", "node_filesystem_device_error").items() if error] == wrong
    assert scrape.said.count("another filesystem") == len(wrong)


def test_a_mount_that_never_answers_costs_only_itself_and_one_thread(filesystems, monkeypatch):
    revived, calls, statvfs = threading.Event(), [], os.statvfs

    def hanging(path):
        if "/nfs" in path:
            calls.append(path)
            revived.wait()
        return statvfs(path)

    def probers():
        return sum(thread.name == "statvfs" for thread in set(threading.enumerate()) - before)

    monkeypatch.setattr(os, "statvfs", hanging)
    before = set(threading.enumerate())
    collect = filesystems(mount("/nfs", "0:50"), mount("/nfs/x", "0:50"), mount("/data"), interval="1s")
    try:
        for _ in range(20):
            scrape = collected(collect)
            assert scrape.by("mountpoint", "node_filesystem_device_error") == {"/nfs": 1, "/nfs/x": 1, "/data": 0}
            assert set(scrape.by("mountpoint", "node_filesystem_size_bytes")) == {"/data"}
        assert len(calls) == 1
        # One is stuck, and one stays for the other mounts until the collector is closed.
        eventually(lambda: probers() == 2)
        collect.close()
        eventually(lambda: probers() == 1)
    finally:
        revived.set()
    eventually(lambda: collected(collect).get("node_filesystem_size_bytes", mountpoint="/nfs"))


def test_the_daemons_own_mounts_are_read_again_when_one_comes_and_only_then(tmp_path):
    code = """if True:
        import subprocess, sys
        from rigvitals.collectors.host.filesystems import WatchedMounts
        mounts = WatchedMounts("/proc/self/mountinfo")
        assert mounts.text() is mounts.text() and sys.argv[1] not in mounts.text()
        subprocess.run(["mount", "-t", "tmpfs", "none", sys.argv[1]], check=True)
        assert sys.argv[1] in mounts.text()
    """
    run_with_own_mounts(code, tmp_path)


def test_a_filesystem_is_still_measured_after_a_folder_above_it_is_renamed(tmp_path):
    write_tree(tmp_path, {"a/disk/x": "", "proc/x": ""})
    for name in ("1", "self"):
        (tmp_path / "proc" / name).symlink_to("/proc/self")
    code = """if True:
        import os, re, subprocess, sys
        from pathlib import Path
        from rigvitals.collectors.host.filesystems import FilesystemCollector, Filter
        os.chdir(sys.argv[1])
        subprocess.run(["mount", "-t", "tmpfs", "none", "a/disk"], check=True)
        points, types = Filter(re.compile("/disk$"), None), Filter(None, None)
        collect = FilesystemCollector(Path("proc"), Path("/"), points, types, 9)
        assert not collect().failures
        os.rename("a", "b")
        sizes = [labels[-1] for metric, labels, _ in collect().samples if metric.name == "node_filesystem_size_bytes"]
        assert os.path.abspath("b/disk") in sizes
    """
    run_with_own_mounts(code, tmp_path)


def run_with_own_mounts(code, tmp_path):
    in_namespace = [program("unshare"), "--map-root-user", "--mount"]
    if subprocess.run([*in_namespace, "true"], check=False).returncode:
        pytest.skip("needs a mount namespace of its own")
    subprocess.run([*in_namespace, sys.executable, "-c", code, tmp_path], check=True)
