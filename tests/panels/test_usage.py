"""The Usage dashboard, on what the shipped rules make of a schedule, against its truth and `rigvitals usage`."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest

from tests.deploy.chart import GROUPS, RULES
from tests.panels.replay import Replay
from tests.panels.viewer import Viewer, looks, row
from tests.usage.schedule import IDLE_WATTS, T0, Job, Target, random_jobs, scraped, truth

H = 3600
START, END, LAST = 600, 600 + 3 * H, 3 * H + 900
SCRAPE_S = 30
TOLERANCE, OF_SHORT_JOBS = 0.01, 0.03  # docs/dashboards.md states them
PRICES = {"price_gpu_hour": 2, "price_kwh": 0.5, "price_cpu_hour": 0.1}
COLUMNS = {  # the command's key, and how many of its units make one of the column's
    "GPU-hours": ("gpu_hours", 1),
    "Busy": ("gpu_busy_hours", 1),
    "Idle": ("gpu_idle_hours", 1),
    "kWh": ("gpu_energy_joules", 3.6e6),
    "CPU-hours": ("cpu_hours", 1),
    "OOM kills": ("oom_kills", 1),
    "Cost": ("cost", 1),
}
A0, A1, B0, B1 = ("a", 0), ("a", 1), ("b", 0), ("b", 1)
JOBS = [
    Job("old/before-and-after", -9000, 9 * H, (A0,), busy=0.3, kills=(-500, 5000)),
    Job("guest/shares", 2011, 9500, (A0,), busy=0.6, containers=("one", "two"), allocated=False),
    Job("77", 1507, 10_000, (B0, A1), busy=0.8, cores=30, kills=(10_000,), user="ada"),
    Job("78", 1234, 8765, (B1,), busy=0.1, user="bob"),
]
SHORT = random_jobs(1, [[("a", index)] for index in range(8)], LAST, 300, 1200, ("red", "green"))
WHOLE = Target("a", 7, LAST, SCRAPE_S)
NODE_B = replace(WHOLE, node="b", start=19, model="NVIDIA A10")
CLUSTERS = {
    "plain": [WHOLE, NODE_B],
    "restart": [replace(WHOLE, end=6000), replace(WHOLE, start=6007, daemon_start=5995), NODE_B],
    "twice": [WHOLE, replace(WHOLE, start=22, labels={"job": "again", "instance": "10.0.0.1"}), NODE_B],
    "gap": [replace(WHOLE, end=6000), replace(WHOLE, start=6007 + H // 2), NODE_B],
    "short": [replace(WHOLE, gpus=8)],
}
MIG = {  # a model, and each instance's profile, activity and holders
    "mig": ("NVIDIA H100", [("3g.40gb", 0.5, "x"), ("2g.20gb", 0.75, "yz"), ("1g.10gb", 0, "")]),
    "a30": ("NVIDIA A30", [("2g.12gb", 0.25, "x"), ("1g.6gb", 1, "y")]),
    "rtx6000": ("NVIDIA RTX PRO 6000 Blackwell Server Edition", [("4g.96gb", 0.5, "xy")]),
    "rtx5000": ("NVIDIA RTX PRO 5000 Blackwell", [("1g.24gb", 0.5, "x")]),
    "unplaced": ("NVIDIA H100", [("3g.40gb", 0.5, "x"), ("1g.10gb", 0.5, "")]),
}


def steady(cluster, name, /, value=1, **labels):
    labels |= {"cluster": cluster, "job": "rigvitals", "node": "a", "instance": "a"}
    return name, labels, [(T0 + t, value) for t in range(7, LAST, SCRAPE_S)]


def split_card(cluster):
    (model, instances), card = MIG[cluster], {"gpu": "0", "uuid": "GPU-0"}
    yield from (steady(cluster, name) for name in ("up", "rigvitals_workloads_dropped_total"))
    yield steady(cluster, "gpu_up", **card)
    yield steady(cluster, "gpu_info", name=model, **card)
    for id, (profile, activity, holders) in enumerate(instances):
        instance = card | {"gpu_instance": str(id), "profile": profile}
        yield steady(cluster, "gpu_mig_info", **instance)
        yield steady(cluster, "gpu_mig_graphics_active_ratio", activity, **instance)
        for name in holders:
            pod = {"kind": "pod", "workload": f"{name}/p", "namespace": name, "pod": "p"}
            yield steady(cluster, "workload_info", **pod)
            yield steady(cluster, "workload_gpu_allocated", **pod, **card)
            if cluster != "unplaced":
                yield steady(cluster, "workload_gpu_mig_info", **pod, **instance)


def of_daemon(cluster, target):
    """The schedule's series, and the two more that the rules read."""
    target = replace(target, labels=target.labels | {"cluster": cluster})
    for name, labels, points in scraped(target, SHORT if cluster == "short" else JOBS):
        yield name, labels, points
        if name == "rigvitals_workloads_dropped_total":
            yield "up", labels, [(t, 1) for t, _ in points]
        if name == "gpu_up":
            joules = [(t, IDLE_WATTS * (t - T0 - target.daemon_start)) for t, _ in points]
            yield "gpu_unowned_energy_joules_total", labels, joules


def cut_off():
    """A process whose counters end at full speed after an hour, and whose CPU time fell when a child ended."""
    process, card = {"kind": "process", "workload": "python/9"}, {"gpu": "0", "uuid": "GPU-0"}
    yield from (steady("cut", "up"), steady("cut", "gpu_up", **card))
    yield steady("cut", "workload_info", user="eve", **process)
    for name, labels, value in [
        ("workload_gpu_memory_bytes", card, lambda t: 2**30),
        ("workload_gpu_energy_joules_total", card, lambda t: 1000 * t),
        ("workload_cpu_seconds_total", {"mode": "user"}, lambda t: 5000 + t - 2000 * (t > 2000)),
    ]:
        _, labels, points = steady("cut", name, **process, **labels)
        yield name, labels, [(t, value(t - T0)) for t, _ in points if t < T0 + START + H]


def past():
    """A restarted daemon goes on with the same series."""
    found = [one for name, targets in CLUSTERS.items() for target in targets for one in of_daemon(name, target)]
    found += [one for name in MIG for one in split_card(name)]
    found += cut_off()
    joined = {}
    for name, labels, points in found:
        joined.setdefault((name, *sorted(labels.items())), (name, labels, []))[2].extend(points)
    return joined.values()


def replayed(folder, series, interval_s, **more):
    (usage,) = [group["rules"] for group in GROUPS if group["name"] == "rigvitals-usage"]
    others = ("node:rigvitals_down:bool", "node:rigvitals_gpus:count", "node:rigvitals_gpus:hourly")
    with Replay(folder) as server:
        server.wait_for("/-/ready").write(series, SCRAPE_S)
        for rule in [rule for rule in RULES if rule.get("record") in others] + usage:
            server.record(rule, T0 + 13, T0 + LAST, interval_s, **more)
        yield server


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    yield from replayed(tmp_path_factory.mktemp("usage"), past(), 30)


@pytest.fixture
def stopped_for_half_an_hour(tmp_path):
    """With the rules every minute."""
    series = [one for target in CLUSTERS["plain"] for one in of_daemon("plain", target)]
    yield from replayed(tmp_path, series, 60, down=(T0 + 3000, T0 + 3000 + H // 2))


@pytest.fixture(scope="module")
def viewer(libraries, prometheus):
    return Viewer(libraries, prometheus, T0 + END, END - START)


def command(prometheus, cluster, by):
    arguments = ["--prometheus", f"http://127.0.0.1:{prometheus.port}", "--cluster", cluster, "--by", by, "--json"]
    arguments += [f"--from={T0 + START}", f"--to={T0 + END}"]
    arguments += [f"--{name.replace('_', '-')}={price}" for name, price in PRICES.items()]
    return json.loads(subprocess.check_output([sys.executable, "-m", "rigvitals", "usage", *arguments]))


def shown(page, by):
    """Each row's figures, in the command's keys and units."""

    def name(cells):
        return next((cells[label].value for label in (by, "note") if label in cells and cells[label].value), "")

    def figures(cells):
        known = [title for title in COLUMNS if title in cells and cells[title].value is not None]
        return {COLUMNS[title][0]: cells[title].value * COLUMNS[title][1] for title in known}

    rows = page.tables["Who used the GPUs"]
    assert len({name(cells) for cells in rows}) == len(rows)
    return {name(cells): figures(cells) for cells in rows}


def assert_close(found, expected, tolerance=TOLERANCE):
    assert found.keys() == expected.keys()
    for name, figures in expected.items():
        for key, value in figures.items():
            # The kills' cell is empty where there was none.
            figure = found[name].get(key, 0) if key == "oom_kills" else found[name][key]
            # Idle time is a difference, and the unowned row's busy time is near 0, so these go by the row's GPU-hours.
            is_small = key == "gpu_idle_hours" or (name, key) == ("(unowned)", "gpu_busy_hours")
            assert abs(figure - value) <= tolerance * (figures["gpu_hours"] if is_small else value), (name, key)


def figure(page, title):
    return float(looks(page.stats[title])[0].replace(",", "").rstrip("%"))


@pytest.mark.parametrize("cluster", ["plain", "restart", "twice", "short"])
def test_the_rows_are_what_the_schedule_truly_used(viewer, cluster):
    expected = truth(SHORT if cluster == "short" else JOBS, START, END, lambda job: job.namespace)
    gpu_hours, tolerance = (8 * 3, OF_SHORT_JOBS) if cluster == "short" else (4 * 3, TOLERANCE)
    held, busy = (sum(one[key] for one in expected.values()) for key in ("gpu_hours", "gpu_busy_hours"))
    expected["(unowned)"] = {"gpu_hours": gpu_hours - held, "gpu_energy_joules": gpu_hours * H * IDLE_WATTS}
    page = viewer.open("usage", cluster=cluster, **PRICES)
    assert_close(shown(page, "namespace"), expected, tolerance)
    top = [figure(page, title) for title in ("GPU-hours held", "Busy", "Wasted", "Unowned", "Coverage")]
    assert top == pytest.approx([held, busy, held - busy, gpu_hours - held, 100], rel=tolerance)
    assert top[0] + top[3] == pytest.approx(gpu_hours, abs=0.002)


@pytest.mark.parametrize("by", ["namespace", "user", "account", "workload", "node", "model"])
def test_every_kind_of_row_is_as_the_command_gives_it(viewer, prometheus, by):
    rows = command(prometheus, "twice", by)
    keys = [key for key, _ in COLUMNS.values()]
    expected = {
        "(unowned)" if one["unowned"] else one[by]: {key: one[key] for key in keys if one[key] is not None}
        for one in rows
    }
    page = viewer.open("usage", cluster="twice", by=by, **PRICES)
    assert_close(shown(page, by), expected)
    assert figure(page, "Cost") == pytest.approx(sum(one["cost"] for one in rows), rel=TOLERANCE)


@pytest.mark.parametrize(
    ("cluster", "parts"),
    [
        ("mig", {"x": (3 / 7, 0.5), "y": (1 / 7, 0.75), "z": (1 / 7, 0.75), "(unowned)": (2 / 7, None)}),
        ("a30", {"x": (2 / 4, 0.25), "y": (1 / 4, 1), "(unowned)": (1 / 4, None)}),
        ("rtx6000", {"x": (1 / 2, 0.5), "y": (1 / 2, 0.5)}),
        ("rtx5000", {"x": (1 / 2, 0.5), "(unowned)": (1 / 2, None)}),
        ("unplaced", {"x": (2 / 7, None), "(unowned)": (5 / 7, None)}),
    ],
)
def test_a_mig_instance_is_its_part_of_the_card_and_what_was_not_read_is_empty(viewer, cluster, parts):
    found = shown(viewer.open("usage", cluster=cluster), "namespace")
    assert found.keys() == parts.keys()
    for name, (part, busy) in parts.items():
        activity = {} if busy is None else {"gpu_busy_hours": 3 * part * busy, "gpu_idle_hours": 3 * part * (1 - busy)}
        assert found[name] == pytest.approx({"gpu_hours": 3 * part} | activity)


def test_a_counter_that_ends_or_falls_adds_nothing(viewer):
    expected = {"eve": {"gpu_hours": 1, "gpu_energy_joules": 3.6e6, "cpu_hours": 1}, "(unowned)": {"gpu_hours": 2}}
    assert_close(shown(viewer.open("usage", cluster="cut", by="user"), "user"), expected)


def test_there_is_no_cost_without_a_price_or_with_one_for_what_is_unknown(viewer):
    assert figure(viewer.open("usage", cluster="mig", price_gpu_hour=2), "Cost") == 6
    for prices in {}, {"price_gpu_hour": 2, "price_kwh": 1}:
        page = viewer.open("usage", cluster="mig", **prices)
        assert looks(page.stats["Cost"]) == ("No price, or no data", "text")
        assert {cells["Cost"].text for cells in page.tables["Who used the GPUs"]} == {""}


def test_a_silent_node_lowers_the_coverage_and_is_billed_to_nobody(viewer):
    page = viewer.open("usage", cluster="gap")
    assert figure(page, "Coverage") == pytest.approx(100 * 11 / 12, abs=0.3)
    whole = truth(JOBS, START, END, lambda job: job.namespace)["guest"]["gpu_hours"]
    assert shown(page, "namespace")["guest"]["gpu_hours"] == pytest.approx(whole - 0.25, rel=TOLERANCE)


def test_a_stop_of_prometheus_is_not_filled_in_at_another_rule_interval(libraries, stopped_for_half_an_hour):
    page = Viewer(libraries, stopped_for_half_an_hour, T0 + END, END - START).open("usage")
    assert figure(page, "GPU-hours held") + figure(page, "Unowned") == pytest.approx(10, rel=0.01)
    assert figure(page, "Coverage") == pytest.approx(100 * 10 / 12, abs=1)


def test_of_many_workloads_those_that_wasted_most_are_listed_with_the_unowned_row(libraries, tmp_path):
    series = [("fleet:rigvitals_usage_clock:time", {}), ("fleet:rigvitals_usage:step", {"unowned": "true"})]
    series = [(name, labels | {"figure": "gpu_hours"}, [(T0, 1)]) for name, labels in series]
    for job in range(250):
        for key, hours in {"gpu_hours": 1000 - job, "gpu_idle_hours": job}.items():
            labels = {"per": "workload", "kind": "slurm", "workload": str(job), "figure": key}
            series.append(("row:rigvitals_usage:step", labels, [(T0, hours)]))
    with Replay(tmp_path) as server:
        server.wait_for("/-/ready").write(series, 30)
        found = shown(Viewer(libraries, server, T0 + 600).open("usage", by="workload"), "workload")
    assert found.keys() == {"(unowned)", *map(str, range(50, 250))}


def test_the_graph_is_in_gpus(viewer):
    lines = {
        line.name: float(line.text) for line in viewer.open("usage", cluster="a30").graphs["Held, busy and unowned"]
    }
    assert lines == {"a30 held": 0.75, "a30 busy": 0.375, "a30 wasted": 0.375, "a30 unowned": 0.25}


@pytest.mark.parametrize(
    ("by", "name", "dashboard"), [("node", "b", "node"), ("user", "ada", "workloads"), ("workload", "78", "workloads")]
)
def test_a_name_leads_down_to_its_dashboard(viewer, by, name, dashboard):
    rows = viewer.open("usage", cluster="twice", by=by, **PRICES).tables["Who used the GPUs"]
    link = row(rows, **{by: name})[by].link
    assert link.startswith(f"/d/rigvitals-{dashboard}?")
    assert link.endswith(f"&var-cluster=twice&var-{by}={name}")
