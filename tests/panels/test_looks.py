"""What a person sees where Prometheus has no `cluster` label. series.py has the figures behind each expectation."""

import re

import pytest

from tests.deploy.dashboards import DASHBOARDS, panels
from tests.deploy.test_names import unknown
from tests.panels.series import CLUSTERS, EVERYTHING, scraped
from tests.panels.viewer import looks, row, texts

each_dashboard = pytest.mark.parametrize("name", DASHBOARDS)


def figures(page):
    return {title: looks(shown) for title, shown in page.stats.items()}


def lines(page, title):
    return {line.name: line.text for line in page.graphs[title]}


def test_the_made_up_series_are_ones_that_the_daemon_declares():
    selectors = {f"{name}{{{', '.join(labels)}}}" for name, labels, _ in scraped(CLUSTERS["east"], now=0)}
    assert {selector: wrong for selector in selectors if (wrong := list(unknown(selector)))} == {}


def test_the_libraries_show_the_fault_of_a_table_with_one_unit_for_all_columns(libraries):
    config = {"defaults": {"unit": "none"}, "overrides": []}
    panel = {"type": "table", "targets": [{"refId": "A", "format": "table"}], "fieldConfig": config}
    reply = [{"metric": {"driver": "595.80"}, "value": [0, "1"]}]
    (cells,) = libraries.call("draw", panel=panel, replies=[reply], variables=[], chosen={})
    assert {cell["name"]: cell["text"] for cell in cells}["driver"] == "596"


@each_dashboard
def test_a_dashboard_opens_on_the_default_data_source(libraries, name):
    installed = [{"name": "Archive", "uid": "a"}, {"name": "Live", "uid": "b", "isDefault": True}]
    variable = DASHBOARDS[name]["templating"]["list"][0]
    assert libraries.call("source", variable=variable, installed=installed) == "Live"
    installed[1]["isDefault"] = False  # the default is no Prometheus
    assert libraries.call("source", variable=variable, installed=installed) == "Archive"


@each_dashboard
def test_every_panel_shows_numbers_under_names_that_tell_them_apart(east, name):
    page = east.open(name, **EVERYTHING)
    assert page.messages == {}
    assert len(page.stats) + len(page.graphs) + len(page.tables) == len(panels(DASHBOARDS[name]))
    for title, (figure,) in page.stats.items():
        assert figure.name == "", title
        assert re.match(r"\d|not in sight", figure.text), title
    for title, shown in page.graphs.items():
        assert len({line.name for line in shown}) == len(shown), title
        assert not any(re.search(r"Value|[{}]|NaN|Inf", line.name + line.text) for line in shown), title
    for title, rows in page.tables.items():
        assert not any(re.match(r"Value|Time$|cluster", column) for column in rows[0]), title


@pytest.mark.parametrize("name", ["fleet", "node", "gpu", "workloads"])
def test_every_label_in_a_table_is_shown_as_it_is_written(east, name):
    cells = [cell for rows in east.open(name, **EVERYTHING).tables.values() for one in rows for cell in one.values()]
    labels = [cell for cell in cells if isinstance(cell.value, str)]
    assert "007" in {cell.value for cell in labels}
    assert [cell for cell in labels if cell.text != cell.value] == []


def test_the_cards_can_be_quoted_to_the_vendor(east):
    assert texts(east.open("gpu", node="007", gpu="0").tables["Cards"]) == [
        ["node", "gpu", "name", "uuid", "serial", "pci_bus_id", "driver", "State"],
        ["007", "0", "NVIDIA H100", "GPU-0", "0324021054320", "0:0:0.0", "595.80", "answers"],
    ]


@each_dashboard
def test_no_data_is_said_in_words_and_is_neither_good_nor_bad(viewers, name):
    page = viewers["empty"].open(name)
    assert page.stats
    for title, (text, color) in figures(page).items():
        assert text in ("No data", "no GPU seen", "No price, or no data"), title
        assert color == "text", title
    assert not {"none", "nothing", "not in sight"} & set(page.messages.values())
    assert page.messages.keys() == page.graphs.keys() | page.tables.keys()


def test_a_silent_node_does_not_look_healthy_or_without_gpus(east):
    shown = figures(east.open("node", node="flaky"))
    assert shown["Unhealthy GPUs"] == ("no GPU seen", "text")
    assert shown["Memory used"] == shown["Out of memory in"] == ("No data", "text")


def test_words_that_stand_for_a_value_have_their_own_colour(east):
    page = east.open("gpu", node="007")
    assert [looks(row(page.tables["Cards"], gpu=gpu)["State"]) for gpu in "02"] == [
        ("answers", "green"),
        ("lost", "red"),
    ]
    problems = {one["reason"].text: looks(one["State"]) for one in page.tables["What is wrong"]}
    assert problems == {"lost": ("present", "red"), "xid_13": ("over", "green")}
    assert [line[:3] for line in page.graphs["Throttle reasons"]] == [("007 GPU 1 sw_thermal", "throttled", "orange")]
    for calm in east.open("gpu", node="007", gpu="0"), east.open("node"), east.open("workloads", workload="4242"):
        assert looks(calm.stats["Out of memory in"]) == ("not in sight", "green")
    bands = east.open("workloads", workload=["4242", "team/train"]).graphs["Bottleneck"]
    assert {band[:3] for band in bands} == {("4242 on 007", "compute", "green"), ("team/train on kube", "io", "yellow")}
    holds = {band[:3] for band in east.open("autoscaling").graphs["Why it does not scale in"]}
    assert holds == {("web: load", "holds", "orange"), ("web: cooldown", " ", "transparent")}


def test_the_fleet(east):
    page = east.open("fleet")
    assert figures(page) == {
        "Unhealthy GPUs": ("1", "red"),
        "Missing GPUs": ("0", "green"),
        "Unhealthy nodes": ("1", "red"),
        "Silent nodes": ("1", "red"),
        "GPUs": ("4", "text"),
        "Allocated": ("75%", "text"),
        "Busy": ("35%", "text"),
        "Wasted GPU-hours": ("1.60", "text"),
        "GPU energy": ("620 Wh", "text"),
    }
    assert texts(page.tables["Who wastes GPUs"]) == [
        ["kind", "namespace", "GPU-hours wasted", "GPUs wasted now"],
        ["pod", "team", "0.500", "0.500"],
        ["slurm", "", "1.10", "1.10"],
    ]
    hottest = {one["node"].text: looks(one["Degrees left"]) for one in page.tables["Hottest"]}
    assert hottest == {"007": ("2 °C", "red"), "kube": ("5 °C", "yellow")}


def test_a_node(east):
    page = east.open("node", node="007")
    assert figures(page) == {
        "Unhealthy GPUs": ("1", "red"),
        "GPUs busy": ("45%", "text"),
        "CPU busy": ("90%", "text"),
        "Memory used": ("20%", "green"),
        "Out of memory in": ("not in sight", "green"),
        "Fullest disk": ("87%", "yellow"),
    }
    assert texts(page.tables["GPUs"]) == [
        ["node", "gpu", "Problems", "Busy", "Memory", "Power", "Degrees left"],
        ["007", "0", "0", "90%", "20 GiB", "300 W", "30 °C"],
        ["007", "1", "0", "0%", "0 B", "70 W", "2 °C"],
        ["007", "2", "1", "", "", "", ""],
    ]
    assert [row(page.tables["GPUs"], gpu=gpu)["Degrees left"].color for gpu in "012"] == ["green", "red", "text"]
    assert lines(page, "Network traffic") == {"007 eth0 in": "5 MB/s", "007 eth0 out": "5 MB/s"}


def test_a_gpu(east):
    page = east.open("gpu", node="007", gpu="1")
    assert figures(page) == {
        "Problems": ("0", "green"),
        "Busy": ("0%", "text"),
        "Out of memory in": ("10 mins", "red"),
        "Power": ("70 W", "text"),
        "Degrees left": ("2 °C", "red"),
        "Throttled": ("100%", "red"),
    }
    assert lines(page, "Clocks") == {"007 GPU 1 sm": "1.98 GHz"}
    assert lines(page, "Power") == {"007 GPU 1": "70 W", "007 GPU 1 peak": "120 W", "limit": "700 W"}
    assert texts(east.open("gpu", node="007").tables["XIDs"])[1:] == [["007", "2", "79", "2 hours ago"]]


def test_the_owners_of_gpus_have_their_users_even_where_they_hold_no_memory(east):
    for rows in east.open("node", node="007").tables["Who holds them"], east.open("gpu", node="007").tables["Owners"]:
        assert texts(rows) == [
            ["node", "gpu", "workload", "user", "GPU memory"],
            ["007", "0", "4242", "alice", "20 GiB"],
            ["007", "1", "4243", "bob", "0 B"],
        ]


def test_a_scaling_policy(east):
    assert {title: text for title, (text, _) in figures(east.open("autoscaling")).items()} == {
        "Desired": "4",
        "Actual": "3",
        "Load": "90%",
        "After a scale-in": "120%",
        "Baseline": "10%",
        "Changes": "1",
    }


def test_a_link_leads_to_the_node_that_was_clicked(east):
    link = row(east.open("fleet").tables["GPU problems"], reason="lost")["gpu"].link
    assert "var-datasource=default&from=now-1h&to=now" in link
    assert [one["serial"].text for one in east.follow(link).tables["Cards"]] == ["0324021054322"]


@pytest.mark.parametrize(("name", "chosen"), [("fleet", {}), ("node", {"node": "007"})])
def test_a_nodes_problem_is_named_with_its_action(east, name, chosen):
    found = row(east.open(name, **chosen).tables["Node problems"], component="fan")
    assert [found[column].text for column in ("node", "device", "reason", "action")] == [
        "007",
        "01",
        "fan_failed",
        "repair",
    ]
