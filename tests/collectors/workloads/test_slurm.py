"""The shipped Prolog and Epilog, and the collector that reads what they write."""

import os
import subprocess

import pytest

from rigvitals.collectors.workloads.slurm import ASK_EVERY_S, RETRY_AFTER_S, SlurmCollector
from rigvitals.failures import Cause
from rigvitals.gpu.reading import GpuReading, MigInstance
from rigvitals.metrics.catalog.gpu import GpuId, GpuInfo
from rigvitals.system.slurm import SlurmJob
from tests.support.needs import ROOT, missing, program
from tests.support.scrapes import collected

HOOKS = [ROOT / "deploy/slurm/rigvitals-prolog", ROOT / "deploy/slurm/rigvitals-epilog"]
ADA = {"SLURM_JOB_USER": "ada", "SLURM_JOB_ACCOUNT": "physics", "SLURM_JOB_PARTITION": "batch"}


def cards(minors=(1, 3, 0, 2), names=("H100",) * 4):
    infos = [GpuInfo(name=name, minor=str(minor)) for minor, name in zip(minors, names, strict=True)]
    return [GpuReading(index, f"GPU-{index}", info=info) for index, info in enumerate(infos)]


class Node:
    def __init__(self, folder):
        self.folder, self.records = folder, folder / "records"
        self.gpus, self.running, self.now_s = cards(), {"7"}, 0

    def environment(self, id="7", **variables):
        """Slurm gives its hooks no PATH."""
        given = {"RIGVITALS_SLURM_JOBS_DIR": self.records, "SLURM_CONF": self.folder / "slurm.conf"}
        return given | {"SLURM_JOB_ID": id, "SLURMD_NODENAME": "gpu07"} | variables

    def hook(self, path, id="7", **variables):
        done = subprocess.run([path], env=self.environment(id, **variables), capture_output=True, umask=0o077)
        assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")

    def prolog(self, id="7", **variables):
        self.hook(HOOKS[0], id, **variables)

    def epilog(self, id="7"):
        self.hook(HOOKS[1], id)

    def collector(self, squeue=False, timeout_s=30):
        return SlurmCollector(
            self.records, squeue, timeout_s, lambda: self.gpus, lambda: self.running, lambda: self.now_s
        )

    def allocate(self, gres, indexes, devices=None):
        """Return NVML's indexes of the cards that the job is shown with, and what the collector said."""
        (self.folder / "gres.conf").write_text(gres)
        self.prolog(SLURM_JOB_GPUS=indexes, CUDA_VISIBLE_DEVICES=devices or indexes)
        scrape = collected(self.collector())
        assert all(gpu.uuid == f"GPU-{gpu.gpu}" for gpu in scrape.reading["7"].gpus)
        return [int(gpu.gpu) for gpu in scrape.reading["7"].gpus], scrape.said


@pytest.fixture
def node(tmp_path):
    return Node(tmp_path)


def test_a_machine_without_slurm_is_skipped(node, monkeypatch):
    monkeypatch.setenv("PATH", str(node.folder))
    node.running = set()
    assert collected(node.collector()).causes == collected(node.collector(squeue=True)).causes == [Cause.ABSENT]


def test_a_job_has_its_owner_and_keeps_it_after_the_epilog_but_not_its_gpus(node):
    (node.folder / "gres.conf").write_text("Name=gpu File=/dev/nvidia[0-3]")
    collect = node.collector()
    node.prolog(**ADA, SLURM_JOB_GPUS="0")
    assert collected(collect).reading == {"7": SlurmJob("ada", "physics", "batch", gpus=(GpuId("2", "GPU-2"),))}
    assert [path.stat().st_mode & 0o777 for path in (node.records, node.records / "7")] == [0o755, 0o644]
    node.epilog()
    assert collected(collect).reading == {"7": SlurmJob("ada", "physics", "batch")}


@pytest.mark.parametrize("epilog_ran", [False, True])
def test_a_job_id_that_comes_again_has_nothing_of_its_earlier_run(node, epilog_ran):
    node.allocate("Name=gpu File=/dev/nvidia[0-3]", "0")
    collected(collect := node.collector())
    if epilog_ran:
        node.epilog()
    node.prolog(SLURM_JOB_USER="grace")
    assert collected(collect).reading == {"7": SlurmJob("grace")}


@pytest.mark.parametrize(
    ("gres", "indexes", "expected"),
    [
        ("Name=gpu File=/dev/nvidia[0-3]", "0,3", [2, 1]),
        ("Name=gpu Type=h100 File=/dev/nvidia[2-3] Cores=0-7", "0", [3]),
        ("Name=gpu File=/dev/nvidia[2,3,0,1]", "1,2", [1, 2]),
        ("name=gpu file=/dev/nvidia3 # Name=gpu File=/dev/nvidia0\nName=gpu \\\n File=/dev/nvidia1", "0,1", [1, 0]),
        ("NodeName=gpu[1-9] Name=gpu File=/dev/nvidia0\nNodeName=a,gpu[01,05-12] Name=gpu File=/dev/nvidia2", "0", [3]),
        ("Name=nic File=/dev/nic0\nName=gpu File=/dev/nvidia[0-3]\nName=shard Count=8", "0", [2]),
        ("Name=gpu MultipleFiles=/dev/nvidia3,/dev/nvidia-caps/nvidia-cap[21-22]", "0", [1]),
        ("AutoDetect=nvml", "0,3", [0, 3]),
        ("AutoDetect=nvml\nName=gpu File=/dev/nvidia[0-3]", "1", [1]),
        ("NodeName=gpu07 AutoDetect=off Name=gpu File=/dev/nvidia[0-3]\nAutoDetect=nvml", "1", [0]),
        ("NodeName=gpu08 AutoDetect=off\nAutoDetect=nvml", "1", [1]),
    ],
)
def test_an_index_is_a_position_in_gres_conf_or_in_nvmls_order(node, gres, indexes, expected):
    assert node.allocate(gres, indexes) == (expected, "")


@pytest.mark.parametrize(
    "gres",
    [
        "",
        "Name=gpu Count=4",
        "Name=gpu File=/dev/nvidia[4-7]",
        "Name=gpu File=/dev/dri/renderD[128-131]",
        "Include more.conf\nName=gpu File=/dev/nvidia[0-3]",
        "Name=gpu Type=a File=/dev/nvidia[0-1]\nName=gpu Type=b File=/dev/nvidia[2-3]",
        "Name=gpu File=/dev/nvidia[0-3]\nName=shard Count=4 File=/dev/nvidia2",
        "AutoDetect=nvml\nName=gpu File=/dev/nvidia[2-3]",
        "AutoDetect=nvidia",
        "AutoDetect=rsmi",
        "NodeName=n[0-999999999][0-999999999] Name=gpu File=/dev/nvidia[0-3]",
    ],
)
def test_a_card_that_is_not_certain_is_not_guessed(node, gres):
    found, said = node.allocate(gres, "0")
    assert found == []
    assert "gres.conf does not tell" in said


def test_a_card_of_another_model_may_or_may_not_be_in_slurms_list(node):
    node.gpus = cards(names=("T400", "H100", "H100", "H100"))
    assert node.allocate("AutoDetect=nvml", "0,1,2")[0] == []


def test_under_mig_only_uuids_count(node):
    node.gpus[1] = node.gpus[1]._replace(instances=(MigInstance(1, "1g", {"MIG-a": "0", "MIG-b": "1"}, {}),))
    assert node.allocate("AutoDetect=nvml", "1,2", "MIG-a,MIG-b") == ([1], "")
    assert node.allocate("AutoDetect=nvml", "1", "MIG-GPU-1/1/0") == ([1], "")
    assert node.allocate("AutoDetect=nvml", "4", "GPU-3") == ([3], "")
    assert node.allocate("AutoDetect=nvml", "2,3", "MIG-b,3")[0] == [1]


@pytest.mark.parametrize("name", ['a"b\\n $(touch x) `touch x` %s *', "-n", "é=1"])
def test_odd_names_stay_text(node, name):
    node.prolog(SLURM_JOB_USER=name, SLURM_JOB_ACCOUNT="one\nuser=root", SLURM_JOB_PARTITION="\udcff\r")
    assert collected(node.collector()).reading == {"7": SlurmJob(name, "one", "\ufffd\ufffd")}
    assert os.listdir(node.records) == ["7"]


@pytest.mark.parametrize("id", ["", "../7", "7 8", "*", "-1"])
def test_what_is_no_job_id_touches_nothing(node, id):
    node.prolog()
    node.prolog(id)
    node.epilog(id)
    assert [str(path.relative_to(node.folder)) for path in sorted(node.folder.rglob("*"))] == ["records", "records/7"]


def test_a_record_that_is_cut_off_is_not_used(node):
    node.allocate("Name=gpu File=/dev/nvidia[0-3]", "1")
    (node.records / "7").write_text((node.records / "7").read_text()[:-5])
    assert collected(node.collector()).reading == {}


def test_a_gres_conf_that_never_answers_costs_only_the_gpus(node):
    os.mkfifo(node.folder / "gres.conf")
    node.prolog(**ADA, SLURM_JOB_GPUS="0")
    assert collected(node.collector()).reading == {"7": SlurmJob("ada", "physics", "batch")}


@pytest.mark.parametrize("hook", HOOKS, ids=lambda hook: hook.name)
@pytest.mark.parametrize(
    "trouble",
    [
        "mount -t tmpfs -o ro none $R",
        "mount -t tmpfs -o size=4k none $R; head -c 4096 /dev/zero >$R/other",
        "mount -t tmpfs -o nr_inodes=1 none $R",
        "rmdir $R; touch $R",
        "ulimit -f 0",
        "exec >&- 2>&- <&-",
        "unset SLURM_JOB_ID SLURM_CONF SLURMD_NODENAME",
    ],
)
def test_a_hook_never_fails_and_leaves_no_half_record(node, hook, trouble):
    private = [program("unshare"), "--mount"]
    if subprocess.run([*private, "true"], capture_output=True).returncode:
        missing("needs root")
    node.records.mkdir()
    script = f'R={node.records}; {trouble}; "$0"; test ! -e $R/7 || grep -qx end $R/7; test ! -e $R/7.new'
    environment = node.environment(**ADA, PATH=os.environ["PATH"])
    assert subprocess.run([*private, "sh", "-ec", script, hook], env=environment).returncode == 0


def test_records_do_not_pile_up(node):
    node.records.mkdir()
    for name in [*range(100, 1200), "5.ended"]:
        (path := node.records / str(name)).touch()
        os.utime(path, (0, name if isinstance(name, int) else 0))
    node.prolog()
    os.utime(node.records / "7", (0, 5000))  # it has run for long
    node.epilog()
    assert set(os.listdir(node.records)) == {"7.ended", *map(str, range(201, 1200))}


@pytest.fixture
def squeue(node, monkeypatch):
    """Give squeue a script, and return a function that lists what it was asked for."""
    monkeypatch.setenv("PATH", f"{node.folder}:{os.environ['PATH']}")
    (asked := node.folder / "asked").touch()

    def install(script):
        (node.folder / "squeue").write_text(f'#!/bin/sh\necho "$*" | sed "s/.*--jobs=//" >>{asked}\n{script}')
        (node.folder / "squeue").chmod(0o755)
        return lambda: asked.read_text().split()

    return install


def test_the_controller_is_asked_only_if_allowed_seldom_and_once_for_each_job(node, squeue):
    asked = squeue(r"printf '7\tada\t(null)\tbatch\t6\t3\n8\tgrace\tmaths\tdebug\t8\tN/A\n'")
    assert (collected(node.collector()).causes, asked()) == ([Cause.ABSENT], [])
    collect, task = node.collector(squeue=True), SlurmJob("ada", "", "batch", "6_3")
    assert collected(collect).reading == {"7": task}
    node.running |= {"8", "9"}  # of which it does not show us the last
    assert collected(collect).reading == {"7": task}
    for _ in range(3):
        node.now_s += ASK_EVERY_S
        assert collected(collect).reading == {"7": task, "8": SlurmJob("grace", "maths", "debug")}
    assert asked() == ["7", "8,9"]


@pytest.mark.parametrize(
    ("script", "words"),
    [("echo Unable to contact >&2; exit 1", "squeue: Unable to contact"), ("exec sleep 60", "no answer within 2 s")],
)
def test_a_controller_that_fails_is_left_alone_and_costs_only_the_array_id(node, squeue, script, words):
    asked, collect = squeue(script), node.collector(squeue=True, timeout_s=2)
    node.prolog(**ADA)
    for node.now_s in (0, RETRY_AFTER_S - 1):
        scrape = collected(collect)
        assert (scrape.reading, asked()) == ({"7": SlurmJob("ada", "physics", "batch")}, ["7"])
        assert words in scrape.said
    squeue(r"printf '7\tada\tphysics\tbatch\t6\t3\n'")
    node.now_s = RETRY_AFTER_S
    scrape = collected(collect)
    assert (scrape.reading["7"].array_id, scrape.said) == ("6_3", "")


def test_a_job_keeps_the_uuids_of_its_mig_instances(node):
    node.allocate("AutoDetect=nvml", "4,5", "MIG-b,GPU-3")
    assert collected(node.collector()).reading["7"].mig_uuids == ("MIG-b",)
