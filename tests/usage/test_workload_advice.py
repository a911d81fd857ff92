"""The rules of the advice, each on a healthy job with a few figures changed. test_workload_report.py measures them."""

import re

import pytest
import yaml

from rigvitals.usage.workload.advice import advised
from rigvitals.usage.workload.formatting import text
from rigvitals.usage.workload.report import Gpu, Part, Report
from tests.usage.workload_scenarios import GIB, HOUR

SERIAL = dict(cpu_mean_cores=1, cpu_p95_cores=1)
SMALL = dict(memory_peak_bytes=4 * GIB, memory_held_peak_bytes=4 * GIB, memory_kernel_peak_bytes=4 * GIB)
TWO_CPUS = "#SBATCH --cpus-per-task=2  # for each node: divide by its tasks"


def part(node="a", **changes):
    healthy = dict(node_cpus=64, cpu_limit_cores=16, cpu_limit_is_requested=True, cpu_mean_cores=12, cpu_p95_cores=13)
    healthy |= dict(node_memory_bytes=500 * GIB, memory_limit_bytes=64 * GIB, memory_limit_is_requested=True)
    return Part(node, "", **healthy | dict.fromkeys(SMALL, 50 * GIB) | {"killed": False} | changes)


def gpu(busy=0.95, index=0, **changes):
    healthy = dict(allocated=True, busy_peak_ratio=busy, memory_peak_bytes=3 * GIB, memory_total_bytes=80 * GIB)
    return Gpu("a", str(index), f"GPU-{index}", busy_ratio=busy, **healthy | changes)


def job(*parts, verdict=None, gpus=(), **changes):
    fields = dict.fromkeys(("cluster", "user", "account", "partition", "array_id", "cpu_hours"))
    fields |= dict.fromkeys(("gpu_hours", "gpu_busy_hours", "gpu_idle_hours", "gpu_energy_joules"))
    fields |= dict(kind="slurm", workload="7", nodes=["a"], state="finished", start_s=0, end_s=HOUR, duration_s=HOUR)
    fields |= dict(start_was_seen=True, coverage=1, oom_kills=0, parts=list(parts or [part()]), gpus=list(gpus))
    fields |= dict(bottleneck=verdict, bottleneck_shares={verdict: 1} if verdict else {}, notes=[])
    return advised(Report(**fields | changes))


def said(report):
    return " ".join(report.advice)


@pytest.mark.parametrize(
    ("verdict", "gpus"), [("cpu", []), ("compute", []), ("memory_bandwidth", []), ("cpu", [gpu(0.4)])]
)
def test_a_serial_job_may_start_more_workers_or_ask_for_fewer_cpus(verdict, gpus):
    found = job(part(**SERIAL), verdict=verdict, gpus=gpus)
    assert "Start more workers or threads to use the rest, or ask for 2 cores." in said(found)
    assert found.lines_to_paste == [TWO_CPUS]


@pytest.mark.parametrize("verdict", ["cpu", "compute", None])
@pytest.mark.parametrize(
    "parts",
    [
        [part(cpu_mean_cores=3, cpu_p95_cores=15)],
        [part(**SERIAL, cpu_throttled_ratio=0.1)],
        [part(**SERIAL, cpu_waiting_ratio=0.5)],
        [part(**SERIAL), part("b", cpu_mean_cores=16, cpu_p95_cores=16)],
    ],
    ids=["at its limit in one phase", "throttled", "waiting", "another node is full"],
)
def test_a_job_that_wants_the_cpus_that_it_has_is_not_told_to_take_fewer(parts, verdict):
    found = job(*parts, verdict=verdict)
    assert found.lines_to_paste == []
    assert not re.search("more workers|would do|ask for", said(found))


def test_a_serial_job_that_still_runs_is_only_told_of_workers():
    found = job(part(**SERIAL), verdict="cpu", state="running")
    assert (found.lines_to_paste, "or speed up what runs alone" in said(found)) == ([], True)


def test_a_serial_pod_lowers_its_request_and_keeps_its_limit():
    (request,) = job(part(**SERIAL), verdict="cpu", kind="pod").next_time
    assert (request.cpu_cores, request.cpu_limit_cores) == (1.2, None)


def test_a_job_that_starves_its_gpu_gets_twice_the_cpus():
    found = job(part(cpu_mean_cores=15.6, cpu_p95_cores=16), verdict="cpu", gpus=[gpu(0.2)])
    assert (found.next_time[0].cpu_cores, "while the GPU waited" in said(found)) == (32, True)


def test_a_percentile_below_the_mean_is_not_called_the_busiest():
    assert "1.50 cores on average, and at most 1.00 for 95 % of the time" in said(
        job(part(cpu_mean_cores=1.5, cpu_p95_cores=1))
    )


@pytest.mark.parametrize(("verdict", "busy"), [(None, 0.03), ("unknown", 0.08)])
def test_low_use_of_gpus_is_said_whatever_the_verdict(verdict, busy):
    found = job(verdict=verdict, gpus=[gpu(busy, index) for index in range(4)])
    assert re.search(rf"GPU 3 of a only {busy * 100:.0f} % busy.*larger batches.*3.0 GiB.*fewer GPUs", said(found))
    assert "GPUs fits" not in said(found)


@pytest.mark.parametrize(
    "changes",
    [
        dict(gpus=[gpu(0.4)]),
        dict(gpus=[gpu(0.08, shared=True)]),
        dict(gpus=[gpu(0.08, mig=True)]),
        dict(gpus=[gpu(None)]),
        dict(gpus=[gpu(0.08)], duration_s=300),
    ],
    ids=["moderate", "shared", "MIG", "unmeasured", "starting up"],
)
def test_what_only_looks_like_low_use_is_not_called_so(changes):
    assert "busy on average" not in said(job(**changes))


def test_the_fix_for_low_use_goes_by_the_bursts_and_the_memory():
    assert "came in bursts" in said(job(gpus=[gpu(0.1, busy_peak_ratio=1)]))
    assert "a smaller or a shared GPU" in said(job(gpus=[gpu(0.1)]))
    assert "shared" not in said(job(gpus=[gpu(0.1, memory_peak_bytes=70 * GIB)]))
    assert "shared" not in said(job(gpus=[gpu(0.1)], state="running"))


def test_a_smaller_request_has_its_condition_where_kills_are_unknown():
    unknown = part(**SMALL, killed=None)
    found = job(unknown, oom_kills=None)
    assert "4.0 GiB of memory at most, 6 % of its limit of 64.0 GiB. If it was not killed for memory, 5.0" in said(
        found
    )
    assert found.lines_to_paste == ["#SBATCH --mem=5G  # only if it was not killed for memory"]
    block = "\n".join(job(unknown, oom_kills=None, kind="pod").lines_to_paste)
    assert (yaml.safe_load(block)["resources"]["limits"], block.count("not killed")) == ({"memory": "5Gi"}, 2)
    for other in (job(part(**SERIAL, killed=None), oom_kills=None), job(gpus=[gpu(0)], oom_kills=None)):
        assert "If it was, ask for no less of anything" in said(other)


def test_a_job_that_is_known_to_have_had_no_kill_gets_no_condition():
    found = job(part(**SMALL))
    assert (found.lines_to_paste, "killed" in said(found)) == (["#SBATCH --mem=5G"], False)


def test_a_kill_on_one_node_counts_though_another_has_no_count():
    found = job(part(**SERIAL, killed=True), part("b", **SERIAL, killed=None), oom_kills=None)
    assert found.lines_to_paste == ["#SBATCH --mem=128G"]


@pytest.mark.parametrize(
    ("changes", "verdict", "memory", "words"),
    [
        (dict(memory_limit_bytes=480 * GIB, killed=True), None, None, "try a larger node"),
        (dict(memory_limit_is_requested=False, killed=True), None, None, "no limit but the node's"),
        (dict(memory_peak_bytes=63 * GIB), "memory_capacity", 96 * GIB, "often waited for memory"),
        (dict(memory_kernel_peak_bytes=64 * GIB), "io", None, "leave it the rest as page cache"),
        (dict(memory_kernel_peak_bytes=30 * GIB), None, 36 * GIB, "page cache or a spike"),
        (dict(memory_kernel_peak_bytes=55 * GIB), None, None, "page cache or a spike"),
    ],
)
def test_advice_on_memory(changes, verdict, memory, words):
    found = job(part(**SMALL | changes), verdict=verdict)
    assert [request.memory_bytes for request in found.next_time] == [memory] * bool(memory)
    assert words in said(found)


@pytest.mark.parametrize(
    ("state", "words"), [("finished", "to the end"), ("running", "so far"), ("unknown", "until it was last seen")]
)
def test_a_leak_grew_to_the_end_only_if_there_was_one(state, words):
    assert f"1.0 GiB an hour, {words}." in said(job(part(memory_growth_bytes_per_second=GIB / HOUR), state=state))


def test_a_healthy_job_is_told_that_its_request_fits_and_which_processor_sets_its_pace():
    fits, verdict = job(verdict="compute", gpus=[gpu()]).advice
    assert fits == "Its request for CPUs, memory and GPUs fits what it used."
    assert "The GPU's computing sets the pace" in verdict
    assert "The CPU's computing sets the pace" in said(job(verdict="compute"))


@pytest.mark.parametrize(
    ("found", "fitting"),
    [
        (job(part(**SERIAL)), "memory"),
        (job(part(cpu_waiting_ratio=0.5)), "memory"),
        (job(part(cpu_limit_cores=None), gpus=[gpu(None)]), "memory"),
        (job(part(killed=None), oom_kills=None), "CPUs"),
        (job(verdict="memory_capacity"), "CPUs"),
        (job(state="running"), None),
    ],
)
def test_only_what_was_measured_and_needs_no_change_fits(found, fitting):
    assert re.findall("request for (.*) fits", said(found)) == [fitting] * bool(fitting)


def test_a_job_that_is_told_to_take_fewer_gpus_is_not_told_to_take_more():
    found = job(verdict="compute", gpus=[gpu(), gpu(0, 1, memory_peak_bytes=None)])
    assert (found.lines_to_paste, "more hardware" in said(found)) == (["#SBATCH --gpus-per-node=1"], False)


@pytest.mark.parametrize(
    ("joules", "line"),
    [
        (None, "Used: 2.00 GPU-hours; out-of-memory kills: 0. Not known: busy GPU-hours, GPU energy, CPU-hours."),
        (216_000, "; GPU energy 0.06 kWh;"),
        (36, "; GPU energy under 0.001 kWh;"),
        (3.6e9, "; GPU energy 1,000.00 kWh;"),
    ],
)
def test_the_totals_have_one_unit_of_energy_and_list_what_is_not_known(joules, line):
    assert line in "\n".join(words for _, words in text(job(gpus=[gpu()], gpu_hours=2, gpu_energy_joules=joules), 120))
