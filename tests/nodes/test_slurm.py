"""The shipped unit, Prolog and Epilog beside a real Slurm."""

import json
import re
import shlex

import pytest

from tests.nodes.vm import MARKS, MINORS, booted_node
from tests.support.driver import MIB, uuid
from tests.support.scrapes import eventually

pytestmark = MARKS
JOB = r"/job_(\d+)"
HOG = "dd if=/dev/zero of=/dev/null bs=300M count=1"
SPIN = "python3 -c 'while True: pass'"


@pytest.fixture
def node(request):
    node = booted_node(request.config)
    yield node
    node.run("scancel --signal=KILL --full --me; scancel -u ada; scancel -u grace")
    node.wait_for_slurm()  # which it does in vain for a node that is drained


def sbatch(script, options=""):
    return f"sbatch --parsable {options} --wrap {shlex.quote(script)}"


def submit(node, script, options="", user="ada"):
    return node.run(sbatch(script, options), user)


def wait_for_end(node, *ids):
    eventually(lambda: not set(ids) & set(node.run("squeue -h -o %A").split()), 240, 2)


def state(node, id):
    return node.run(f"squeue -h -t all -j {id} -o %T")


def output(node, id):
    return node.attempt(f"cat slurm-{id}[.-]*", "ada").output


def labels(scrape, id):
    found = scrape.select("workload_info", kind="slurm", workload=id)
    return [found[0].labels[name] for name in ("user", "account", "partition", "array_id")] if found else None


def allocated(scrape, id):
    return {uuid for uuid, value in scrape.by("uuid", "workload_gpu_allocated", workload=id).items() if value}


def test_20_of_20_kills_count_each_for_its_job_with_no_capability_and_no_watch_is_left(node):
    scripts = [HOG, f"sleep 7; {HOG}", f"srun {HOG}", HOG] * 5 + ["true", "exit 1", "sleep 7", "kill -9 $$"]
    with node.daemon_with("CapabilityBoundingSet=", "AmbientCapabilities="):
        submit(node, "true", "--wait")  # Slurm's own cgroups come with its first job
        node.after_a_round()
        watches = node.watches()
        ids = node.run("\n".join(sbatch(script, "--mem=40M -A physics") for script in scripts), "ada").split()
        counted, owners = {}, {}

        def note(scrape):  # as Prometheus does: a job's series go some minutes after it
            counted.update(scrape.by("workload", "workload_oom_kills_total", kind="slurm"))
            owners.update({id: found for id in ids if (found := labels(scrape, id))})
            return not node.run("squeue -h")

        node.until(note, 300)
        note(node.after_a_round())
        assert {id: node.kills(JOB)[id] for id in ids} == dict.fromkeys(ids[:20], 1) | dict.fromkeys(ids[20:], 0)
        assert {id: count for id, count in counted.items() if count} == dict.fromkeys(ids[:20], 1)
        assert [owners.get(id) for id in ids[:20]] == [["ada", "physics", "batch", ""]] * 20
        assert node.watches() == watches > 0


def test_a_job_that_lives_between_two_rounds_is_counted(node):
    with node.daemon_with("Environment=RIGVITALS_INTERVAL=20s"):
        for _ in range(5):  # until one falls wholly between two
            before = node.scrape().get("node_time_seconds")
            node.until(lambda scrape, before=before: scrape.get("node_time_seconds") != before)
            before = node.scrape().get("node_time_seconds")
            id = node.attempt(sbatch(HOG, "--mem=40M --wait"), "ada").output
            if (scrape := node.scrape()).get("node_time_seconds") == before:
                break
        assert (scrape.get("node_time_seconds"), labels(scrape, id)) == (before, None)
        scrape = node.until(lambda scrape: scrape.get("workload_oom_kills_total", workload=id))
        assert scrape.get("workload_oom_kills_total", workload=id) == node.kills(JOB)[id] == 1
        assert scrape.get("workload_memory_peak_bytes", workload=id) == pytest.approx(40 * MIB, rel=0.05)
        assert labels(scrape, id) == ["ada", "", "batch", ""]


def test_a_steps_limit_counts_and_the_last_figures_outlast_the_job(node):
    hold = "python3 -c 'import time; held = b\"x\" * (900 << 20); time.sleep(600)'"
    id = submit(node, f"srun --mem=1G {hold}", "--mem=8G --gres=gpu:1")
    scrape = node.until(lambda scrape: (scrape.get("workload_memory_bytes", workload=id) or 0) > 900 * MIB)
    scrape = node.after_a_round()
    assert scrape.get("workload_memory_limit_bytes", workload=id) == 1024 * MIB
    assert scrape.get("workload_memory_headroom_bytes", workload=id) == pytest.approx(115 * MIB, abs=10 * MIB)
    assert allocated(scrape, id)
    node.run(f"scancel {id}")
    wait_for_end(node, id)
    scrape = node.after_a_round()
    assert 900 * MIB < scrape.get("workload_memory_peak_bytes", workload=id) < 1024 * MIB
    assert scrape.get("workload_memory_limit_bytes", workload=id) == 1024 * MIB
    assert scrape.get("workload_oom_kills_total", workload=id) == 0
    assert scrape.select("workload_cpu_seconds_total", workload=id)
    assert labels(scrape, id) == ["ada", "", "batch", ""]
    assert (scrape.get("workload_memory_bytes", workload=id), allocated(scrape, id)) == (None, set())


# Slurm lets a job open only its own cards. With no driver behind them, those fail otherwise than the forbidden.
OPENABLE = "for n in 0 1 2 3; do cat /dev/nvidia$n 2>&1 | grep -q 'not permitted' || echo $n; done; echo end; sleep 600"


def check_idle_gpus(node, *requests):
    ids = [submit(node, OPENABLE, f"--gres={request}") for request in requests]
    eventually(lambda: all(output(node, id).endswith("end") for id in ids), 90, 1)
    given = {id: {uuid(MINORS.index(int(minor))) for minor in output(node, id).split()[:-1]} for id in ids}
    assert [len(given[id]) for id in ids] == [int(request[-1]) for request in requests]
    scrape = node.after_a_round()
    assert {id: allocated(scrape, id) for id in ids} == given


def test_an_idle_gpu_is_shown_on_the_card_that_the_job_may_open(node):
    check_idle_gpus(node, "gpu:1", "gpu:2", "gpu:1")


def test_a_job_has_its_user_account_and_partition_and_with_squeue_its_array_id(node):
    plain = submit(node, "sleep 600", "-A 'a\"b\\c' -p debug", "grace")
    array = submit(node, "sleep 600", "-A physics --array=5,9")
    scrape = node.until(lambda scrape: labels(scrape, array) and labels(scrape, plain))
    tasks = dict(map(str.split, node.run(f"squeue -h -r -j {array} -o '%A %i'").splitlines()))
    assert sorted(tasks.values()) == [f"{array}_5", f"{array}_9"]
    scrape = node.after_a_round()
    assert labels(scrape, plain) == ["grace", 'a"b\\c', "debug", ""]
    assert labels(scrape, array) == ["ada", "physics", "batch", ""]
    with node.daemon_with("Environment=RIGVITALS_SLURM_SQUEUE=true"):
        scrape = node.until(lambda scrape: all((labels(scrape, id) or [""])[-1] for id in tasks))
        assert {id: labels(scrape, id) for id in tasks} == {id: ["ada", "physics", "batch", tasks[id]] for id in tasks}
        assert labels(scrape, plain) == ["grace", 'a"b\\c', "debug", ""]


@pytest.mark.parametrize("options", ["ro", "size=4k"])
def test_hooks_that_cannot_write_fail_no_job_and_the_job_still_has_its_user(node, options):
    folder = "/run/rigvitals-slurm"
    node.run(f"mkdir -p {folder}; mount -t tmpfs -o {options} none {folder}; cp /bin/sh {folder} 2>&- || true")
    try:
        id = submit(node, "until [ -e done-$SLURM_JOB_ID ]; do sleep 1; done", "--gres=gpu:1 -A physics")
        scrape = node.until(lambda scrape: labels(scrape, id) == ["ada", "", "", ""])
        assert allocated(scrape, id) == set()
        node.run(f"touch done-{id}", "ada")
        wait_for_end(node, id)
    finally:
        node.run(f"umount {folder}")
    assert state(node, id) == "COMPLETED"


def test_the_record_of_a_job_whose_epilog_never_ran_holds_no_gpu(node):
    node.run("env -i SLURM_JOB_ID=999999 SLURMD_NODENAME=gpu07 SLURM_JOB_GPUS=0 /etc/slurm/rigvitals-prolog")
    assert "gpus=0" in node.run("cat /run/rigvitals-slurm/999999")
    assert not node.after_a_round().select("workload_gpu_allocated", workload=999999)


def report(node, id):
    return json.loads(node.run(f"rigvitals report --json {id}.jsonl", "ada"))


def test_run_around_srun_gives_the_command_that_does_measure_the_job(node):
    spin = "python3 -c 'import time\nheld = b\"x\" * (80 << 20)\nwhile time.process_time() < 6: pass'"
    said = node.run(f"rigvitals run -- srun {spin}", "ada")
    assert ("only the client" in said, "idle" in said) == (True, False)
    command = re.findall(r"srun rigvitals run .*", said)[-1]
    said = node.run(command.replace("PROGRAM", spin), "ada")
    assert "bottleneck cpu" in said
    assert 80 < float(re.search(r"peak ([\d.]+) MiB of 200 MiB", said)[1]) < 100


def test_a_job_that_is_cancelled_or_out_of_time_leaves_a_report_and_a_verdict_if_it_was_told(node):
    run = "rigvitals run --hz 2 --out '{job}.jsonl' --"
    srun = "srun --output=slurm-%j-%t.out"
    deaf = "sh -c 'trap \"\" TERM; sleep 600'"
    scripts = {"step": f"{srun} {run} sleep 600", "deaf": f"exec {run} {deaf}", "deaf step": f"{srun} {run} {deaf}"}
    scripts |= {"unwarned": f"{run} sleep 600; true", "out of time": f"{srun} {run} sleep 600"}
    ids = {name: submit(node, script, "--time=10") for name, script in scripts.items()}
    for id in ids.values():
        eventually(lambda id=id: node.attempt(f"test $(wc -l <{id}.jsonl) -gt 8", "ada").status == 0, 180, 2)
    node.run(f"scancel {' '.join(list(ids.values())[:-1])}; scontrol update job={ids['out of time']} TimeLimit=1")
    wait_for_end(node, *ids.values())
    assert state(node, ids["out of time"]) == "TIMEOUT"
    found = {}
    for name, id in ids.items():
        figures = report(node, id)
        assert figures["bottleneck"] == "idle"
        found[name] = (figures["complete"], bool(figures["sigterm_at_seconds"]), "bottleneck" in output(node, id))
    assert found == {
        **dict.fromkeys(["step", "out of time"], (True, True, True)),
        **dict.fromkeys(["deaf", "deaf step"], (False, True, True)),
        "unwarned": (False, False, False),
    }
