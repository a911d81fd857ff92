"""The accounts on a real Prometheus, against what a made-up schedule truly used. Each case is a cluster."""

import shutil
from dataclasses import replace

import pytest

from rigvitals.usage.accounting import NoSeries, account
from rigvitals.usage.period import Period
from rigvitals.usage.prometheus import Prometheus, TooLarge
from tests.usage.history import backfill, serving
from tests.usage.schedule import IDLE_WATTS, T0, Job, Target, random_jobs, scraped, truth

H = 3600
START, END = 1000, 4 * H + 500
FIGURES = ("gpu_hours", "gpu_busy_hours", "gpu_energy_joules", "cpu_hours", "oom_kills")
A0, A1, B0, B1 = ("a", 0), ("a", 1), ("b", 0), ("b", 1)
JOBS = [
    Job("old/before-and-after", -9000, 9 * H, (A0,), busy=0.3, kills=(-500, 300, 5000, END + 400)),
    Job("guest/shares", 3000, 12_000, (A0,), busy=0.6, containers=("one", "two"), allocated=False),
    Job("77", 2000, 11_000, (B0, A1), busy=0.9, cores=30, kills=(11_000,), user="ada"),
    Job("78", 1500, 13_500, (B1,), busy=0.1, user="bob"),
]
WHOLE = Target("a", 15, 5 * H)
BEFORE, AFTER = replace(WHOLE, end=7000), replace(WHOLE, start=7005, daemon_start=6990)
TARGETS = {  # of node a
    "plain": [WHOLE],
    "restart": [BEFORE, AFTER],
    "new-pod": [replace(BEFORE, labels={"instance": "1"}), replace(AFTER, labels={"instance": "2"})],
    "new-pod-label": [replace(BEFORE, labels={"revision": "1"}), replace(AFTER, labels={"revision": "2"})],
    "overlap": [replace(WHOLE, end=7900), replace(AFTER, labels={"instance": "2"})],
    "two-jobs": [WHOLE, replace(WHOLE, start=22, interval=20, labels={"job": "again", "instance": "10.0.0.1"})],
    "replicas": [replace(WHOLE, labels={"ha": "x"}), replace(WHOLE, start=21, labels={"ha": "y"})],
    "failover": [replace(WHOLE, end=5000), replace(WHOLE, start=9015), replace(WHOLE, start=8, labels={"job": "z"})],
    "no-node-label": [replace(WHOLE, start=at, labels={"node": "", "instance": f"a:{at}"}) for at in (15, 27)],
    "slower": [replace(WHOLE, end=6000, interval=10), replace(WHOLE, start=6025, interval=30)],
    "two-minutes": [replace(WHOLE, start=60, interval=120)],
}
GAP = {"gap": [replace(WHOLE, end=5000), replace(WHOLE, start=8625)], "late": [replace(WHOLE, start=6015)]}
SHORT = random_jobs(1, [[("a", index)] for index in range(8)], 5 * H, 120, 420, ("red", "green"))
QUICK = [Job("a/quick", 1100.2, 1290.7, (A0,), kills=(1290.7,))]
REBORN = [Job("a/web-0", start, start + 900, (A0,), kills=(start + 900,)) for start in (2010, 4020, 9000)]
DROPPED = {  # the series, and the figures that the workloads then lack
    "gpu_up gpu_info rigvitals_workloads_dropped_total workload_info": (),
    "workload_gpu_allocated": (),
    "workload_cpu_seconds_total": ("cpu_hours",),
    "workload_oom_kills_total": ("oom_kills",),
    "gpu_busy_seconds_total": ("gpu_busy_hours",),
    "workload_gpu_energy_joules_total": ("gpu_energy_joules",),
    "workload_gpu_allocated workload_gpu_memory_bytes": ("gpu_hours", "gpu_busy_hours"),
}


def cluster(name, targets, jobs=JOBS):
    for target in targets:
        yield from scraped(replace(target, labels=target.labels | {"cluster": name}), jobs)


def constant(cluster, name, /, value=1, start=0, end=5 * H, **labels):
    base = {"gpu": "0", "uuid": "GPU-0"} if "gpu" in name else {}
    points = [(T0 + t, value(t) if callable(value) else value) for t in range(start + 15, end, 30)]
    return name, {"cluster": cluster, "instance": "a"} | base | labels, points


def pod(name):
    return {"kind": "pod", "workload": f"{name}/p", "namespace": name, "pod": "p"}


def mig(name, says_whose):
    yield constant(name, "gpu_info", name="NVIDIA H100")
    for id, profile, activity, owner in (
        ("1", "3g.40gb", 0.5, "big"),
        ("2", "1g.10gb", 1, "small"),
        ("3", "2g.20gb", 0, ""),
    ):
        instance = {"gpu_instance": id, "profile": profile}
        yield constant(name, "gpu_mig_info", **instance)
        yield constant(name, "gpu_mig_graphics_active_ratio", activity, **instance)
        end = 2 * H if owner == "small" else 5 * H
        if owner:
            yield constant(name, "workload_gpu_allocated", end=end, **pod(owner))
        if owner and says_whose:
            yield constant(name, "workload_gpu_mig_info", end=end, **pod(owner), **instance)


def everything():
    node_b = replace(WHOLE, node="b", model="NVIDIA A10")
    for name, targets in (TARGETS | GAP).items():
        yield from cluster(name, [*targets, node_b])
    for names in DROPPED:
        yield from (series for series in cluster(names, [WHOLE, node_b]) if series[0] not in names.split())
    yield from cluster("short", [replace(WHOLE, gpus=8)], SHORT)
    yield from cluster("quick", [Target("a", 900, 1500, interval=1)], QUICK)
    yield from cluster("reborn", [WHOLE], REBORN)
    yield from mig("mig", says_whose=True)
    yield constant("a30", "gpu_info", name="NVIDIA A30")
    yield constant("a30", "gpu_mig_info", gpu_instance="1", profile="2g.12gb")
    for name in "xy":
        yield constant("a30", "workload_gpu_allocated", **pod(name))
    yield from mig("old-mig", says_whose=False)
    yield constant("odd", "gpu_up")
    yield constant("odd", "gpu_utilization_ratio", 0.25)
    yield constant("odd", "gpu_unowned_energy_joules_total", lambda t: 40 * (t % 9000))
    yield constant("odd", "workload_gpu_memory_bytes", 2**27, kind="process", workload="Xorg/9")
    yield constant("odd", "workload_gpu_memory_bytes", lambda t: 2**27 if t < 6000 else 2**30, **pod("grows"))
    yield constant("odd", "workload_cpu_seconds_total", lambda t: 1e6 + t, start=6000, **pod("grows"))
    yield constant("odd", "workload_cpu_seconds_total", lambda t: t % 6000, **pod("crashes"))
    yield constant("odd", "workload_cpu_seconds_total", 50, kind="slurm", workload="5", namespace="monitoring")
    yield constant("deaf", "gpu_up")
    for span in ({"end": 6000}, {"start": 9000}):
        yield constant("deaf", "rigvitals_workloads_dropped_total", 0, **span)
        yield constant("deaf", "workload_gpu_allocated", **span, **pod("a"))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("past")
    backfill(folder, everything())
    shutil.copytree(folder / "tsdb", folder / "strict/tsdb")
    return folder


@pytest.fixture(scope="module")
def prometheus(folder):
    with serving(folder) as url:
        yield Prometheus(url)


@pytest.fixture
def ask(prometheus):
    def ask(cluster, by="workload", start=START, end=END, server=prometheus, window_s=1800, **options):
        return account(server, Period(T0 + start, T0 + end), by, cluster=cluster, window_s=window_s, **options)

    return ask


def named(accounts):
    return {row.key.name: row for row in accounts.rows}


def figures(accounts, names=FIGURES):
    return {
        (row.key.name, name): getattr(row, name) for row in accounts.rows if row.key.name is not None for name in names
    }


def expected(jobs=JOBS, name_of=lambda job: job.name, start=START, end=END, names=FIGURES):
    return {(row, name): true[name] for row, true in truth(jobs, start, end, name_of).items() for name in names}


@pytest.mark.parametrize("case", TARGETS)
def test_nothing_is_billed_twice_or_lost_and_the_rows_add_up_to_the_fleet(ask, case):
    accounts = ask(case)
    assert figures(accounts) == pytest.approx(expected(), rel=0.01)
    assert sum(row.gpu_hours for row in accounts.rows) == pytest.approx(4 * (END - START) / H)
    joules = 4 * IDLE_WATTS * (END - START) + sum(expected(names=["gpu_energy_joules"]).values())
    assert sum(row.gpu_energy_joules for row in accounts.rows) == pytest.approx(joules, rel=1e-4)
    assert (accounts.warnings, {row.coverage for row in accounts.rows}) == ([], {1})


def test_jobs_of_a_few_minutes_are_within_one_percent(ask):
    true = expected(SHORT, lambda job: job.namespace)
    assert figures(ask("short", "namespace")) == pytest.approx(true, rel=0.01)


def test_one_job_of_three_minutes_at_a_scrape_a_second(ask):
    assert figures(ask("quick", end=1400)) == pytest.approx(expected(QUICK), rel=0.01)


@pytest.mark.parametrize("window_s", [600, 1800, 7200])
def test_a_name_that_comes_back_starts_its_counters_again(ask, window_s):
    assert figures(ask("reborn", window_s=window_s)) == pytest.approx(expected(REBORN), rel=0.01)


@pytest.mark.parametrize("case", ["plain", "overlap", "gap", "short"])
def test_the_windows_length_changes_nothing(ask, case):
    only_raw_samples = figures(ask(case, "namespace", window_s=86_400))
    for window_s in (600, 3600):
        assert figures(ask(case, "namespace", window_s=window_s)) == pytest.approx(only_raw_samples, rel=1e-4)


def test_two_periods_add_up_to_the_one_that_has_both(ask):
    first, second = (figures(ask("plain", start=start, end=end)) for start, end in ((START, 5003), (5003, END)))
    assert {key: first[key] + second[key] for key in first} == pytest.approx(figures(ask("plain")), rel=1e-4)


def test_a_low_limit_of_samples_changes_nothing(ask, folder):
    with serving(folder / "strict", "--query.max-samples=200") as url:
        with pytest.raises(TooLarge):
            Prometheus(url).query('gpu_up{cluster="plain"}[30m]', T0 + H)
        assert figures(ask("plain", server=Prometheus(url))) == figures(ask("plain"))


@pytest.mark.parametrize("by", ["user", "namespace"])
def test_those_without_the_label_have_a_row_and_one_node_of_a_job_can_name_its_user(ask, by):
    accounts = ask("plain", by)
    assert figures(accounts) == pytest.approx(expected(name_of=lambda job: getattr(job, by)), rel=0.01)
    idle = [row.gpu_idle_hours for row in accounts.rows[:-1]]
    assert (idle, accounts.rows[-1].key.name) == (sorted(idle, reverse=True), None)


@pytest.mark.parametrize(("by", "names"), [("node", ("a", "b")), ("model", ("NVIDIA H100 80GB HBM3", "NVIDIA A10"))])
def test_a_job_on_two_nodes_is_split_between_them(ask, by, names):
    hours = dict(zip(names, ((END - START + 9000) / H, (9000 + 12_000) / H), strict=True))
    assert {name: named(ask("plain", by))[name].gpu_hours for name in names} == pytest.approx(hours, rel=0.01)


def test_names_that_repeat_across_clusters_stay_apart(ask):
    rows = [row for row in ask(None, end=4000).rows if row.key.name == "78" and row.key.cluster in TARGETS]
    assert [row.gpu_hours for row in rows] == pytest.approx([2500 / H] * len(TARGETS), rel=0.01)


@pytest.mark.parametrize("workload", [("pod", "guest/shares"), ("slurm", "77")])
def test_one_workload_alone_has_the_figures_of_its_row(ask, workload):
    in_table = {key: value for key, value in figures(ask("new-pod")).items() if key[0] == workload[1]}
    assert figures(ask("new-pod", workload=workload)) == pytest.approx(in_table)


def test_a_gap_is_stated_and_not_filled_but_counters_bridge_it(ask):
    accounts = ask("gap")
    old, elsewhere = named(accounts)["old/before-and-after"], named(accounts)["78"]
    assert (old.gpu_hours, old.missing_gpu_hours) == pytest.approx((9400 / H - 0.5, 0.5), rel=0.01)
    assert (old.coverage, elsewhere.coverage) == pytest.approx((7600 / 9400, 1), rel=0.01)
    assert figures(accounts, FIGURES[2:]) == pytest.approx(expected(names=FIGURES[2:]), rel=0.01)
    assert "2.00 GPU-hours (12.9 %) are in no row" in accounts.warnings[0]


def test_what_was_counted_before_the_first_scrape_is_not_the_periods(ask):
    accounts = ask("late")
    row, true = named(accounts)["old/before-and-after"], truth(JOBS, 6000, END, lambda job: job.name)
    assert {name: getattr(row, name) for name in FIGURES} == pytest.approx(true["old/before-and-after"], rel=0.01)
    assert named(accounts)[None].missing_gpu_hours == pytest.approx(2 * 5000 / H)


def test_time_before_the_retention_lowers_every_coverage(ask):
    accounts = ask("plain", start=-END)
    assert [row.coverage for row in accounts.rows] == pytest.approx([0.5] * 5)
    assert accounts.warnings == ["Prometheus has no data for the first 4.1 h of the period, so no row has it"]


def test_scrapes_that_list_no_workloads_are_missing_and_not_unowned(ask):
    rows = named(ask("deaf", "namespace"))
    assert (rows["a"].missing_gpu_hours, rows[None].gpu_hours) == pytest.approx((3000 / H, 0))


@pytest.mark.parametrize(("dropped", "unknown"), DROPPED.items())
def test_a_figure_whose_series_are_dropped_is_unknown_with_a_reason_and_the_rest_stand(ask, dropped, unknown):
    accounts, known = ask(dropped), [name for name in FIGURES if name not in unknown]
    assert figures(accounts, known) == pytest.approx(expected(names=known), rel=0.01)
    assert set(figures(accounts, unknown).values()) <= {None}
    warnings = [words for words in accounts.warnings if "unowned GPU-hours" not in words]
    assert [dropped.split()[0] in words for words in warnings] == [True] * bool(unknown)
    assert (warnings != accounts.warnings) == (named(accounts)[None].gpu_energy_joules is None)


def test_a_mig_instance_is_its_slices_of_the_card(ask):
    accounts, hours = ask("mig", "namespace"), (END - START) / H
    big, small = 3 / 7 * hours, (2 * H - START) / H / 7
    true = {("big", "gpu_hours"): big, ("big", "gpu_busy_hours"): big / 2}
    true |= {("small", "gpu_hours"): small, ("small", "gpu_busy_hours"): small}
    assert figures(accounts, FIGURES[:2]) == pytest.approx(true)
    assert named(accounts)[None].gpu_hours == pytest.approx(hours - big - small)
    assert not any("estimate" in words for words in accounts.warnings)


def test_two_holders_of_the_only_instance_share_it_and_an_a30_has_four_slices(ask):
    rows, hours = named(ask("a30", "namespace")), (END - START) / H
    assert [rows[name].gpu_hours / hours for name in ("x", "y", None)] == pytest.approx([0.25, 0.25, 0.5])
    assert (rows["x"].estimated_gpu_hours, rows["x"].gpu_busy_hours) == (0, None)


def test_mig_from_before_the_series_of_instances_is_called_an_estimate(ask):
    accounts = ask("old-mig", "namespace")
    row = named(accounts)["big"]
    assert row.estimated_gpu_hours == row.gpu_hours == pytest.approx(2 / 7 * (END - START) / H)
    assert any("on MIG are an estimate" in words for words in accounts.warnings)


def test_thresholds_old_counts_resets_and_series_of_second_choice(ask):
    rows = named(ask("odd", "namespace"))
    hours = (END - 6000) / H
    assert (rows["grows"].gpu_hours, rows["grows"].gpu_busy_hours) == pytest.approx((hours, hours / 4))
    assert rows[""].gpu_hours == 0, "a display server holds nothing"
    assert rows["grows"].cpu_hours == pytest.approx(hours, rel=0.01), "its first value is older than its series"
    assert rows["crashes"].cpu_hours == pytest.approx((END - START) / H, rel=0.01)
    assert rows[None].gpu_energy_joules == pytest.approx(40 * (END - START), rel=0.01), "the card has no counter"
    assert "monitoring" not in rows, "that is the target's namespace"


@pytest.mark.parametrize(
    "options", [{"cluster": 'no"such\\'}, {"start": 6 * H, "end": 9 * H}, {"start": -H, "end": -100}]
)
def test_an_empty_reply_is_an_error(ask, options):
    with pytest.raises(NoSeries, match="no series"):
        ask(**{"cluster": "plain"} | options)
