"""Fleets that are scraped unevenly: gaps, twins, and nodes that lack series. Each case has four hours to itself."""

import json
import re
from dataclasses import replace

import pytest

from rigvitals.usage import fleet_report
from rigvitals.usage.accounting import account
from rigvitals.usage.period import Period
from rigvitals.usage.prices import Prices
from rigvitals.usage.prometheus import Prometheus
from tests.usage.history import prometheus_with
from tests.usage.schedule import IDLE_WATTS, T0, Job, Target, scraped

H = 3600
A = Target("a", -570, 3 * H + 600, interval=60, gpus=1)
B = replace(A, node="b", model="NVIDIA A10")
TRAIN = Job("ml/train", -H, 9 * H, (("a", 0),), busy=0.5, watts=100, cores=2, user="ada")
ON_B = replace(TRAIN, name="ml/other", cards=(("b", 0),), watts=300, user="bob")
HOURLY = [replace(TRAIN, name=f"50{i}", start=i * H, end=(i + 1) * H - 1, cores=8) for i in range(3)]
APART = [replace(TRAIN, name="77", end=H), replace(TRAIN, name="78", start=2 * H)]
SHARES, HOLDING = "workload_gpu_energy", "workload_gpu_memory|workload_gpu_allocated"


def node(target=A, jobs=(TRAIN,), without="$", gap=(0, 0), **labels):
    """Yield a node's series, but for names that begin with `without` and times in `gap`, under other labels."""
    for name, own, points in scraped(target, jobs):
        kept = [(t, v) for t, v in points if not gap[0] < t - T0 < gap[1]]
        if kept and not re.match(without, name):
            yield name, own | {k: v for k, v in labels.items() if k != "uuid" or k in own}, kept


def twin(target=A, **options):
    return node(replace(target, start=target.start + 7), job="again", instance="10.0.0.1", **options)


NO_GPU = "gpu_|workload_gpu"
IDLE = replace(TRAIN, busy=0, watts=0)
CASES = {
    "cpu gap": [node(jobs=HOURLY, without=NO_GPU, gap=(H, 2 * H)), node(B, [ON_B])],
    "cpu rest": [node(jobs=APART, without=NO_GPU), node(B, [ON_B])],
    "cpu rest, no heartbeat": [node(jobs=APART, without=f"{NO_GPU}|rigvitals"), node(B, [ON_B])],
    "cpu node ends": [node(replace(A, end=2 * H), without=NO_GPU), node(B, [ON_B])],
    "two names": [node(), twin(node="a.example.org")],
    "two clusters": [node(), twin(cluster="prod")],
    "twin drops series": [node(), twin(node="z", without="workload_")],
    "twin fills a gap": [node(gap=(1500, 6000)), twin(target=replace(A, start=2430), node="z")],
    "moved": [node(replace(A, end=5400)), node(replace(B, start=5430), [ON_B], uuid="GPU-a-0")],
    "virtual": [node(), node(replace(A, node="b"), [ON_B], uuid="GPU-a-0")],
    "virtual, alike at first": [
        node(jobs=[replace(TRAIN, start=H + 900)]),
        node(replace(A, node="b"), [replace(ON_B, start=H + 900)], uuid="GPU-a-0"),
    ],
    "no shares": [node(without=SHARES), node(B, [ON_B])],
    "no meter": [node(without=f"{SHARES}|gpu_energy|workload_gpu_memory"), node(B, [ON_B])],
    "no process": [node(jobs=[IDLE], without=f"{SHARES}|workload_gpu_memory")],
    "idle process": [node(jobs=[IDLE], without=SHARES), node(B, [ON_B])],
    "no counters": [node(without="workload_cpu|workload_oom|gpu_busy"), node(B, [ON_B])],
    "no holders": [node(without=HOLDING), node(B, [ON_B])],
    "display server": [
        [(n, own, [(t, 2**20 if "memory" in n else v) for t, v in points]) for n, own, points in series]
        for series in [node(without="workload_gpu_allocated")]
    ],
    "gap": [node(gap=(H, H + 1800)), node(B, [ON_B])],
    "no gpu series": [node(jobs=APART, without="gpu_")],
    "no gpu series, gap between": [node(jobs=APART, without="gpu_", gap=(H + 900, H + 2700))],
    "no gpu series, gap inside": [node(without="gpu_|rigvitals", gap=(H, H + 1800))],
    "empty": [node(jobs=APART), node(B, [])],
}
STARTS = {case: 4 * H * at for at, case in enumerate(CASES)}


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    joined = {}
    for case, nodes in CASES.items():
        for name, labels, points in (series for own in nodes for series in own):
            _, _, own = joined.setdefault((name, *sorted(labels.items())), (name, labels, []))
            own += [(t + STARTS[case], value) for t, value in points]
    with prometheus_with(tmp_path_factory.mktemp("past"), joined.values()) as url:

        def ask(case, by="workload", **options):
            period = Period(T0 + STARTS[case], T0 + STARTS[case] + 3 * H)
            return account(Prometheus(url), period, by, window_s=1800, **options)

        yield ask


def column(accounts, figure):
    return {row.key.name: getattr(row, figure) for row in accounts.rows}


def near(expected):
    return pytest.approx(expected, rel=0.02)


def says(accounts, words):
    return any(words in warning for warning in accounts.warnings)


@pytest.mark.parametrize(("by", "rows"), [("user", ["ada"]), ("node", ["a"]), ("workload", ["500", "502"])])
def test_the_gap_of_a_node_with_no_gpu_lowers_the_coverage_of_its_rows_alone(ask, by, rows):
    accounts = ask("cpu gap", by)
    lowered = {name: coverage for name, coverage in column(accounts, "coverage").items() if coverage < 1}
    assert {name: lowered.pop(name) for name in rows} == near(dict.fromkeys(rows, 2 / 3))
    assert lowered.keys() <= {"501"}, "of which only the series that linger after its end were seen"
    assert accounts.coverage == near(5 / 6)
    assert says(accounts, "1.00 node-hours are missing, on a:")


def test_an_hour_without_jobs_is_no_gap(ask):
    for case, warnings in {"cpu rest": 0, "cpu rest, no heartbeat": 1}.items():
        accounts = ask(case, "user")
        assert (set(column(accounts, "coverage").values()), len(accounts.warnings)) == ({1}, warnings)
    assert says(accounts, "cannot be told from missed scrapes")


def test_a_node_with_no_gpu_whose_scrapes_end_is_named(ask):
    assert says(ask("cpu node ends"), "1.00 node-hours lie before the first scrape or after the last of a")


@pytest.mark.parametrize("case", ["two names", "two clusters", "twin drops series"])
def test_a_node_under_two_sets_of_labels_is_billed_once(ask, case):
    accounts = ask(case, "node")
    row, unowned = accounts.rows
    assert (row.gpu_hours, row.cpu_hours, row.gpu_energy_joules) == near((3, 6, 100 * 3 * H))
    assert (unowned.gpu_hours, unowned.gpu_energy_joules) == near((0, IDLE_WATTS * 3 * H))
    assert says(accounts, "count as one node")


def test_twins_that_overlap_only_later_are_billed_once_from_then_on(ask):
    accounts = ask("twin fills a gap")
    row, unowned = accounts.rows
    assert (row.gpu_hours, row.cpu_hours, unowned.missing_gpu_hours) == near((2.75, 5.5, 0.25))
    assert says(accounts, "count as one node")


def test_a_card_that_moves_to_another_node_is_no_twin_and_is_not_missing(ask):
    accounts = ask("moved", "node")
    assert (column(accounts, "gpu_hours"), accounts.warnings) == (near({"a": 1.5, "b": 1.5, None: 0}), [])


@pytest.mark.parametrize(("case", "hours"), [("virtual", 3), ("virtual, alike at first", 1.75)])
def test_nodes_whose_series_differ_stay_apart_though_a_uuid_repeats(ask, case, hours):
    accounts = ask(case, "user")
    assert [column(accounts, "gpu_hours")[user] for user in ("ada", "bob")] == near([hours, hours])
    assert says(accounts, "count as two nodes")


@pytest.mark.parametrize("case", ["no shares", "no meter", "idle process"])
def test_the_energy_of_an_unmetered_card_is_unknown_though_another_node_has_the_metric(ask, case):
    accounts = ask(case)
    row = next(row for row in accounts.rows if row.key.name == TRAIN.name)
    assert (row.gpu_energy_joules, Prices(kwh=1).cost(row), row.unmetered_gpu_hours) == (None, None, near(3))
    assert accounts.rows[-1].gpu_energy_joules == near(IDLE_WATTS * 3 * H), "only b's: the job's is not unowned"
    assert says(accounts, "3.00 held GPU-hours on a have no workload_gpu_energy_joules_total")


def test_a_row_on_both_kinds_of_card_has_what_was_measured_and_says_so(ask):
    accounts = ask("no shares", "namespace")
    assert column(accounts, "gpu_energy_joules")["ml"] == near(300 * 3 * H)
    assert says(accounts, "only what was measured for ml")


@pytest.mark.parametrize("workload", [None, ("pod", TRAIN.name)])
def test_a_metered_card_with_no_process_charges_its_holder_nothing(ask, workload):
    accounts = ask("no process", workload=workload)
    assert (accounts.rows[0].gpu_energy_joules, accounts.warnings) == (0, [])


def test_cpu_time_kills_and_activity_that_one_node_lacks_are_unknown_there_and_named(ask):
    row = next(row for row in ask("no counters").rows if row.key.name == TRAIN.name)
    assert (row.cpu_hours, row.oom_kills, row.gpu_busy_hours) == (None, None, None)
    accounts = ask("no counters", "namespace")
    assert (accounts.rows[0].cpu_hours, accounts.rows[0].gpu_busy_hours) == near((6, 1.5))
    for words in ("cpu_seconds_total from a,", "oom_kills_total from a,", "3.00 held GPU-hours count as neither"):
        assert says(accounts, words)


def test_a_node_that_names_no_holders_has_unknown_hours_unlike_one_with_only_a_display_server(ask):
    accounts = ask("no holders")
    assert column(accounts, "gpu_hours") == {ON_B.name: near(3), TRAIN.name: None, None: 0}
    assert says(accounts, "workload_gpu_allocated from a,")
    assert column(ask("display server"), "gpu_hours") == near({TRAIN.name: 0, None: 3})


def test_a_gap_breaks_its_rows_line_and_is_plotted(ask):
    page = fleet_report.as_page(ask("gap", "user"), Prices(), [])
    plots = [json.loads(text) for text in re.findall(r'<script type="application/json">(.*?)</script>', page, re.S)]
    fleet, rows = ({line["name"]: line["values"][:4] for line in plot["lines"]} for plot in plots)
    assert rows == {"ada": [1, 1, None, 1], "bob": [1] * 4, "not seen": [0, 0, 1, 0]}
    assert (fleet["held"], fleet["not seen"], fleet["in the fleet"]) == ([2, 2, 1, 2], [0, 0, 1, 0], [2] * 4)


@pytest.mark.parametrize(
    ("case", "missing"),
    [
        ("no gpu series", {"77": 0, "78": 0, None: 0}),
        ("no gpu series, gap between", {"77": 0, "78": 0, None: 0.5}),
        ("no gpu series, gap inside", {TRAIN.name: 0.5, None: 0}),
    ],
)
def test_with_no_series_of_the_gpus_only_a_time_with_no_scrape_is_a_gap(ask, case, missing):
    accounts = ask(case)
    assert column(accounts, "missing_gpu_hours") == near(missing)
    assert says(accounts, "were not scraped") == any(missing.values())


@pytest.mark.parametrize(("by", "used", "empty"), [("node", "a", "b"), ("model", A.model, B.model)])
def test_what_stood_empty_shows_by_node_and_by_model(ask, by, used, empty):
    accounts = ask("empty", by)
    records = fleet_report.records(accounts, Prices(kwh=1, cpu_hour=1), by)
    found = [(record[by], record["gpu_hours"], record["unowned_gpu_hours"]) for record in records]
    assert found == [(used, near(2), near(1)), (empty, 0, near(3)), (None, near(4), None)]
    assert (records[1]["cost"], accounts.warnings) == (0, [])
    assert "idle  unowned" in fleet_report.as_text(accounts, Prices(), "utf-8")


@pytest.mark.parametrize(("case", "order"), [("empty", "the largest waste"), ("no gpu series", "the most GPU-hours")])
def test_the_heading_names_the_order_that_the_rows_have(ask, case, order):
    assert fleet_report.as_text(ask(case), Prices(), "utf-8").splitlines()[0].endswith(f", {order} first.")
