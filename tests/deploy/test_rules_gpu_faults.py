"""A GPU's page lasts as long as its fault, whatever becomes of the exporter, and the GPU's users are told."""

import pytest

from tests.deploy.alert_cases import NODE, POD, G, gpu, pod
from tests.deploy.promtool import exporter, firing, needed_by, onsets, promtool, says, story

PAGES = ("GpuLost", "GpuNeedsReplacement", "GpuNeedsReset", "GpuDriverDown", "GpuMissing")
DRIVER, NAMELESS = 'rigvitals_collector_up{collector="gpu"}', 'gpu="0",uuid=""'
AWAY, NO_ANSWER = {}, {"up": 0}


def problem(reason, action, labels=G):
    return {f'gpu_problem{{{labels},reason="{reason}",action="{action}"}}': 1}


def node(first, up):
    """With GPU 1 in order."""
    return exporter() | {f"gpu_up{{{gpu(1)}}}": 1, f"gpu_up{{{first}}}": up}


HEALTHY = node(G, 1)
LOST = node(G, 0) | problem("lost", "reboot")
LOST_AND_NAMELESS = node(NAMELESS, 0) | problem("lost", "reboot", NAMELESS)
VANISHED = exporter() | {'gpu_up{gpu="0",uuid="GPU-1"}': 1}  # the other has taken its index
NEEDS_RESET = HEALTHY | problem("xid_48", "reset")
DRIVER_DOWN = node(G, 0) | {f"gpu_up{{{gpu(1)}}}": 0, DRIVER: 0}
NO_DRIVER = exporter() | {DRIVER: 0}
FAULTS = {  # what the exporter serves, before its restart and after
    "GpuLost": (LOST, VANISHED),
    "GpuNeedsReplacement": (HEALTHY | problem("row_remap_failed", "replace"),) * 2,
    "GpuNeedsReset": (NEEDS_RESET, NEEDS_RESET),
    "GpuDriverDown": (DRIVER_DOWN, NO_DRIVER),
    "GpuMissing": (VANISHED, VANISHED),
}


@pytest.mark.parametrize("name", PAGES)
@pytest.mark.parametrize(("minutes", "meanwhile"), [(12, AWAY), (90, AWAY), (12, NO_ANSWER)])
def test_a_page_outlasts_the_exporter_and_ends_with_the_fault(name, minutes, meanwhile):
    before, after = FAULTS[name]
    series = story((5, HEALTHY), (15, before), (minutes, meanwhile), (30, after), (10, HEALTHY), (20, AWAY))
    mended = 50 + minutes
    values = [(mended - 1, firing(name), 1), (mended + 8, firing(name), None), (*onsets(name, mended + 29), 1)]
    promtool(needed_by(name), series, values=values)


@pytest.mark.parametrize("last", [HEALTHY, DRIVER_DOWN, NO_DRIVER], ids=["healthy", "driver stops", "no driver yet"])
def test_a_node_that_is_shut_down_without_a_fault_pages_nobody(last):
    series = story((5, HEALTHY), (1, last), (40, AWAY))
    promtool(needed_by(*PAGES), series, values=[(45, 'count_over_time(ALERTS{alertstate="firing"}[1h])', None)])


@pytest.mark.parametrize("name", ["GpuLost", "GpuMissing"])
def test_a_gpu_that_stays_away_pages_for_a_week(name):
    day = 24 * 15  # scrapes
    series = story((5, HEALTHY), (5, FAULTS[name][0]), (3 * day, VANISHED), (60, AWAY), (4 * day, VANISHED))
    minutes = 7 * 1440
    values = [(minutes - 60, firing(name), 1), (minutes + 120, firing(name), None), (*onsets(name, minutes, 4), 1)]
    promtool(needed_by(name), series, values=values, scrape="4m", evaluate="4m")


@pytest.mark.parametrize(("meanwhile", "after_7_hours"), [(AWAY, None), (NO_ANSWER, 1)])
def test_a_node_is_forgotten_six_hours_after_its_target_but_not_while_it_is_one(meanwhile, after_7_hours):
    series = story((2, HEALTHY), (3, LOST), (110, meanwhile))
    values = [(20 + 352, firing("GpuLost"), 1), (20 + 420, firing("GpuLost"), after_7_hours)]
    promtool(needed_by("GpuLost"), series, values=values, scrape="4m", evaluate="4m")


@pytest.mark.parametrize(("listed", "pages"), [(["n2"], None), (["n1", "n2"], 1), ([], 1)])
def test_a_node_that_kubernetes_has_deleted_is_forgotten_sooner(listed, pages):
    def cluster(names):
        return {f'kube_node_info{{job="kube-state-metrics",node="{name}"}}': 1 for name in names}

    both = cluster(["n1", "n2"])
    series = story((5, HEALTHY | both), (5, LOST | both), (90, cluster(listed)))
    promtool(needed_by("GpuLost"), series, values=[(30, firing("GpuLost"), pages), (99, firing("GpuLost"), pages)])


def test_a_name_that_passes_to_a_smaller_machine_after_a_day_is_not_short():
    series = story((5, HEALTHY), (400, AWAY), (20, VANISHED))
    values = [(*onsets("GpuMissing", 424 * 4, 4), None)]
    promtool(needed_by("GpuMissing"), series, values=values, scrape="4m", evaluate="4m")


def test_the_page_ends_when_another_card_takes_the_place():
    series = story((5, HEALTHY), (10, LOST), (30, NO_ANSWER), (10, node('gpu="0",uuid="GPU-new"', 1)), (20, AWAY))
    values = [(44, firing("GpuLost"), 1), (54, firing("GpuLost"), None), (*onsets("GpuLost", 74), 1)]
    promtool(needed_by("GpuLost"), series, values=values)


def test_a_lost_gpu_is_not_given_the_owner_of_the_one_that_took_its_index():
    owner = {f'workload_gpu_allocated{{{pod("other")},gpu="0",uuid="GPU-1"}}': 1}
    summary = "GPU 0 on n1 (no known owner) is lost or does not answer"
    alert = says(19, "GpuLost", NODE | {"gpu": "0", "uuid": "GPU-0"}, summary)
    promtool(needed_by("GpuLost"), story((5, HEALTHY), (5, LOST), (10, VANISHED | owner)), [alert])


@pytest.mark.parametrize("name", ["GpuLost", "GpuNeedsReset"])
@pytest.mark.parametrize(("before", "minutes_away"), [(LOST, 0), (LOST, 90), (NEEDS_RESET, 12), (HEALTHY, 12)])
def test_a_gpu_that_comes_back_without_its_uuid_is_the_same_alert(name, before, minutes_away):
    series = story((5, HEALTHY), (10, before), (minutes_away, AWAY), (90, LOST_AND_NAMELESS), (10, HEALTHY))
    mended = 105 + minutes_away
    values = [(mended - 1, firing(name, 'uuid="GPU-0"'), 1), (mended + 9, firing(name), None)]
    promtool(needed_by(name), series, values=[*values, (*onsets(name, mended + 9), 1)])


def test_a_gpu_whose_uuid_was_never_known_pages_without_one():
    series = story((10, LOST_AND_NAMELESS), (12, AWAY), (10, LOST_AND_NAMELESS), (10, HEALTHY))
    summary = "GPU 0 on n1 (no known owner) needs a reset or a reboot: lost (reboot)"
    alerts = [says(31, "GpuNeedsReset", NODE | {"gpu": "0"}, summary), says(41, "GpuNeedsReset"), says(41, "GpuLost")]
    values = [(*onsets(name, 41), 1) for name in ("GpuLost", "GpuNeedsReset")]
    promtool(needed_by("GpuLost", "GpuNeedsReset"), series, alerts, values)


def test_a_nameless_gpu_does_not_get_the_uuid_of_a_card_that_has_only_moved():
    moved = VANISHED | {'gpu_up{gpu="1",uuid=""}': 0}
    values = [(14, firing("GpuLost"), 1), (14, firing("GpuLost", 'uuid="GPU-1"'), None)]
    promtool(needed_by("GpuLost"), story((5, HEALTHY), (10, moved)), values=values)


TEAM, PART = "WorkloadOnBrokenGpu", f'{pod("train")},container="main"'
JOB = 'kind="slurm",workload="42"'
INFO = {f'workload_info{{{pod("train")},uid="1"}}': 1}
RUNS, ALLOCATED = INFO | {f"workload_memory_bytes{{{PART}}}": 9}, {f"workload_gpu_allocated{{{PART},{G}}}": 1}


def test_a_team_has_one_alert_from_the_fault_until_its_pod_ends():
    holds = RUNS | ALLOCATED
    spells = [(5, HEALTHY | holds), (10, LOST | holds), (12, AWAY), (1, VANISHED), (70, VANISHED | RUNS)]
    spells += [(5, VANISHED | INFO), (5, VANISHED | RUNS), (2, VANISHED | INFO), (10, VANISHED)]  # a crash, and the end
    summary = "pod ml/train on n1 is on GPU 0, which is broken"
    labels = POD | {"gpu": "0", "uuid": "GPU-0"}
    alerts = [says(14, TEAM, labels, f"{summary}: lost (reboot)"), says(107, TEAM, labels, summary), says(111, TEAM)]
    promtool(needed_by(TEAM, "GpuLost"), story(*spells), alerts, [(*onsets(TEAM, 119), 1)])


def test_the_alert_ends_a_minute_after_a_pod_that_the_kubelet_listed():
    series = story((10, LOST | RUNS | ALLOCATED), (2, LOST | INFO), (10, LOST))
    promtool(needed_by(TEAM), series, values=[(9, firing(TEAM), 1), (11, firing(TEAM), None), (*onsets(TEAM, 21), 1)])


@pytest.mark.parametrize("fault", [LOST, LOST_AND_NAMELESS], ids=["named", "nameless"])
def test_a_job_known_only_by_its_gpu_memory_is_told_though_that_reading_is_gone(fault):
    runs = {f"workload_memory_bytes{{{JOB}}}": 9}
    uses = runs | {f"workload_gpu_memory_bytes{{{JOB},{G}}}": 2**30}
    series = story((5, HEALTHY | uses), (90, fault | runs), (10, HEALTHY | runs))
    values = [(94, firing(TEAM, 'workload="42"'), 1), (104, firing(TEAM), None), (*onsets(TEAM, 104), 1)]
    promtool(needed_by(TEAM), series, values=values)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (HEALTHY | RUNS | ALLOCATED, LOST),
        (HEALTHY | RUNS | ALLOCATED, DRIVER_DOWN | RUNS | ALLOCATED),
        (HEALTHY | RUNS | {f"workload_gpu_memory_bytes{{{PART},{G}}}": 2**20}, LOST | RUNS),
        (HEALTHY | RUNS | {f"workload_gpu_allocated{{{PART},{gpu(1)}}}": 1}, LOST | RUNS),
    ],
    ids=["it has ended", "no GPU is blamed", "a display server", "on the next GPU"],
)
def test_a_team_that_is_not_on_a_broken_gpu_is_not_told(before, after):
    promtool(needed_by(TEAM), story((5, before), (20, after)), values=[(*onsets(TEAM, 24), None)])


def test_a_new_pod_of_the_same_name_on_a_good_gpu_does_not_inherit_the_alert():
    again = {f'workload_info{{{pod("train")},uid="2"}}': 1, f"workload_memory_bytes{{{PART}}}": 9}
    again |= {f"workload_gpu_allocated{{{PART},{gpu(1)}}}": 1}
    series = story((10, LOST | RUNS | ALLOCATED), (20, LOST | again))
    promtool(needed_by(TEAM), series, values=[(9, firing(TEAM), 1), (11, firing(TEAM), None), (*onsets(TEAM, 29), 1)])


def test_a_team_is_told_no_more_once_the_node_has_been_silent_for_an_hour():
    series = story((10, LOST | RUNS | ALLOCATED), (80, NO_ANSWER))
    values = [(65, firing(TEAM), 1), (80, firing(TEAM), None), (80, firing("GpuLost"), 1)]
    promtool(needed_by(TEAM, "GpuLost"), series, values=values)
