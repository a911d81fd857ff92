"""Alerts on workloads that are born, killed and ended between a few scrapes."""

import pytest

from tests.deploy.alert_cases import CASES, G, gpu, pod
from tests.deploy.promtool import exporter, firing, needed_by, onsets, promtool, story
from tests.deploy.test_rules import played

KILLED, PART = "WorkloadOomKilled", f'{pod("train")},container="main"'
FIRST, RESTARTED, MISSED, AWAY = exporter(), exporter(started=2000), {"up": 0}, {}
FAILING = FIRST | {'rigvitals_collector_up{collector="workloads"}': 0}


def kills(count, uid="1"):
    return {f"workload_oom_kills_total{{{pod('train')}}}": count, f'workload_info{{{pod("train")},uid="{uid}"}}': 1}


def check_kills(spells, values):
    """At the usual pace of scrapes and rules. The spells are in minutes."""
    series = story(*((round(4 * minutes), served) for minutes, served in spells))
    promtool(needed_by(KILLED), series, values=values, scrape="15s", evaluate="30s")


# fmt: off
KILLS = {  # each at minute 20, and the last spell goes on
    "a new series": [(20, FIRST), (2, FIRST | kills(1)), (20, FIRST)],
    "a new series after a missed scrape": [(19, FIRST), (1, MISSED), (2, FIRST | kills(1)), (20, FIRST)],
    "a new series soon after a restart": [(17, FIRST), (3, RESTARTED), (2, RESTARTED | kills(1)), (20, RESTARTED)],
    "a count that rises": [(20, FIRST | kills(2)), (22, FIRST | kills(3))],
    "a count that rose while the exporter was away": [(5, FIRST | kills(2)), (15, AWAY), (22, RESTARTED | kills(3))],
    "a count seen between two evaluations": [(20.25, FIRST | kills(0)), (0.25, FIRST | kills(1)), (22, FIRST)],
    "a name that comes back": [(17, FIRST | kills(1)), (3, FIRST), (2, FIRST | kills(1, "2")), (20, FIRST)],
    "a name that comes back at once": [(20, FIRST | kills(1)), (2, FIRST | kills(1, "2")), (20, FIRST)],
    "a job that comes back with its id": [(17, FIRST | kills(1)), (3, FIRST), (2, FIRST | kills(1)), (20, FIRST)],
    "a count that starts again": [(20, FIRST | kills(3)), (2, FIRST | kills(1)), (20, FIRST)],
}
OLD_COUNTS = {
    "a node that is newly scraped": [(10, AWAY), (30, FIRST | kills(3))],
    "a new exporter that lists it late": [(10, AWAY), (0.5, FIRST), (30, FIRST | kills(3))],
    "a missed scrape": [(10, FIRST | kills(3)), (1, MISSED), (29, FIRST | kills(3))],
    "a collector that fails": [(10, FIRST | kills(3)), (12, FAILING), (18, FIRST | kills(3))],
    "a restart": [(10, FIRST | kills(3)), (12, AWAY), (18, RESTARTED | kills(3))],
    "a restart between two scrapes": [(10, FIRST | kills(3)), (0.5, RESTARTED), (30, RESTARTED | kills(3))],
    "a restart that forgets past containers": [(10, FIRST | kills(3)), (30, RESTARTED | kills(1))],
    "a restart that first finds the count": [(10, FIRST), (30, RESTARTED | kills(1))],
    "a long absence": [(2, FIRST | kills(3)), (70, AWAY), (8, FIRST | kills(3))],
    "a name that comes back unharmed": [(10, FIRST | kills(3)), (30, FIRST | kills(0, "2"))],
    "a job that just ends": [(10, FIRST), (2, FIRST | kills(0)), (28, FIRST)],
}
# fmt: on


@pytest.mark.parametrize("case", KILLS)
def test_a_kill_fires_once_and_for_a_quarter_of_an_hour(case):
    times = {19: None, 21: 1, 32: 1, 37: None}
    check_kills(KILLS[case], [*((m, firing(KILLED), v) for m, v in times.items()), (*onsets(KILLED, 40), 1)])


@pytest.mark.parametrize("case", OLD_COUNTS)
def test_an_old_count_is_no_kill(case):
    check_kills(OLD_COUNTS[case], [(80, "count_over_time(ALERTS[2h])", None)])


def test_an_old_count_is_no_kill_when_prometheus_has_been_down():
    """With no scrapes there are no stale markers either."""
    series = {name: [value] * 10 + [...] * 20 + [value] * 10 for name, value in (FIRST | kills(3)).items()}
    promtool(needed_by(KILLED), series, values=[(39, "count_over_time(ALERTS[1h])", None)])


def test_a_kill_with_no_owner_is_an_alert_for_the_host():
    series = story(*((10, FIRST | kills(0) | {"node_vmstat_oom_kill": count}) for count in (4, 5)))
    values = [(19, firing("HostOomKilled"), 1), (*onsets(KILLED, 19), None)]
    promtool(needed_by(KILLED, "HostOomKilled"), series, values=values)


def container(used, cpu_s=500, forecast=None):
    levels = {"bytes": used, "anonymous_bytes": used, "limit_bytes": 100, "exhaustion_seconds": forecast}
    series = {f"workload_memory_{name}{{{PART}}}": value for name, value in levels.items()}
    return series | {f'workload_cpu_seconds_total{{{PART},mode="user"}}': cpu_s} | kills(0)


LEAKING = container(97, forecast=600)
ENDED = {name: value for name, value in LEAKING.items() if "limit" in name or "total" in name or "info" in name}
MEMORY_ALERTS = ("WorkloadMemoryRunningOut", "WorkloadMemoryHigh")


@pytest.mark.parametrize("name", MEMORY_ALERTS)
@pytest.mark.parametrize("then", [ENDED, container(10, cpu_s=1)], ids=["for good", "and starts again"])
def test_a_memory_alert_ends_a_minute_after_its_container(name, then):
    series = story((15, FIRST | LEAKING), (2, FIRST | then), (20, FIRST | ({} if then is ENDED else then)))
    promtool(needed_by(name), series, values=[(14, firing(name), 1), (16, firing(name), None), (*onsets(name, 36), 1)])


def test_a_memory_alert_ends_if_its_container_did_while_the_exporter_was_away():
    name, series = "WorkloadMemoryRunningOut", story((15, FIRST | LEAKING), (8, AWAY), (10, RESTARTED))
    promtool(needed_by(name), series, values=[(22, firing(name), 1), (24, firing(name), None)])


@pytest.mark.parametrize("name", MEMORY_ALERTS)
@pytest.mark.parametrize(
    "spells",
    [[(4, MISSED)], [(4, FAILING)], [(3, AWAY), (1, RESTARTED), (8, RESTARTED | container(97))]],
    ids=["missed scrapes", "a failing collector", "a restart, after which the forecast takes a while"],
)
def test_a_memory_alert_holds_while_its_container_may_still_run(name, spells):
    series = story((15, FIRST | LEAKING), *spells, (15, FIRST | LEAKING))
    promtool(needed_by(name), series, values=[(30, firing(name), 1), (*onsets(name, 30), 1)])


FREE = {f"gpu_memory_used_bytes{{{G}}}": 0, f"gpu_up{{{G}}}": 1}
ABOUT_USE = ("GpuAllocatedIdle", "GpuMemoryRunningOut", "GpuStarved", "GpuStraggler", "PodStraggler")


def after_the_fault(name, then):
    """The alert's fault for 80 minutes, and then that for ten."""
    series = story((80, FIRST), (10, then))
    for selector, levels in CASES[name].series.items():
        series[selector] = [*played(levels, ["bad"] * 80, (), ()), *[then.get(selector)] * 10]
    return series


@pytest.mark.parametrize("name", ABOUT_USE)
@pytest.mark.parametrize(
    "next_pod", [{}, {f"workload_gpu_allocated{{{pod('next')},{gpu(0)}}}": 1}], ids=["free", "reused"]
)
def test_an_alert_on_the_use_of_a_gpu_ends_a_minute_after_its_user(name, next_pod):
    values = [(79, firing(name), 1), (81, firing(name), None), (*onsets(name, 89), 1)]
    promtool(needed_by(name), after_the_fault(name, FIRST | FREE | next_pod), values=values)


@pytest.mark.parametrize("name", ABOUT_USE)
def test_it_holds_while_the_exporter_cannot_see_the_user(name):
    promtool(needed_by(name), after_the_fault(name, FAILING | FREE), values=[(83, firing(name), 1)])
