"""All that shows in the dashboards' JSON. tests/e2e/test_dashboards.py runs their queries, and tests/panels draws."""

import itertools
import json
import re
import sys

import pytest

from rigvitals.analysis import bottlenecks
from tests.deploy.chart import VALUES, rendered
from tests.deploy.dashboards import DASHBOARDS, panels, variables
from tests.support.needs import ROOT

each_dashboard = pytest.mark.parametrize("dashboard", DASHBOARDS.values(), ids=DASHBOARDS)


@pytest.mark.skipif(sys.version_info < (3, 11), reason="Grafana's SDK needs Python 3.11")
def test_the_json_is_what_the_code_generates():
    from grafana import catalog

    committed = {
        f"grafana/dashboards/{n}.json": (ROOT / f"grafana/dashboards/{n}.json").read_text() for n in DASHBOARDS
    }
    assert catalog.files() == committed, "run `make generate`"


def test_the_chart_hands_every_dashboard_to_the_sidecar():
    maps = [found for found in rendered().values() if "grafana_dashboard" in found["metadata"]["labels"]]
    files = {name: json.loads(text) for found in maps for name, text in found["data"].items()}
    assert files == {f"rigvitals-{name}.json": dashboard for name, dashboard in DASHBOARDS.items()}


@each_dashboard
def test_panels_tile_the_grid_with_no_overlap_and_no_hole(dashboard):
    places = [panel["gridPos"] for panel in dashboard["panels"]]
    cells = [
        c for p in places for c in itertools.product(range(p["y"], p["y"] + p["h"]), range(p["x"], p["x"] + p["w"]))
    ]
    assert sorted(cells) == list(itertools.product(range(max(cells)[0] + 1), range(24)))
    assert len({panel["id"] for panel in dashboard["panels"]}) == len(places)


@each_dashboard
def test_the_top_row_is_figures(dashboard):
    top = min(panel["gridPos"]["y"] for panel in panels(dashboard))
    assert {panel["type"] for panel in panels(dashboard) if panel["gridPos"]["y"] == top} == {"stat"}


@each_dashboard
def test_every_panel_has_a_description_a_unit_and_the_chosen_data_source(dashboard):
    assert dashboard["templating"]["list"][0]["type"] == dashboard["templating"]["list"][0]["name"] == "datasource"
    for panel in panels(dashboard):
        assert panel["description"].endswith("."), panel["title"]
        assert panel["type"] == "table" or panel["fieldConfig"]["defaults"]["unit"], panel["title"]
        assert {user["datasource"]["uid"] for user in (panel, *panel["targets"], *variables(dashboard))} == {
            "${datasource}"
        }


@each_dashboard
def test_a_variable_is_used_only_as_a_whole_quoted_pattern_or_a_price_in_brackets(dashboard):
    queries = [target["expr"] for panel in panels(dashboard) for target in panel["targets"]]
    for query in queries + [variable["query"] for variable in variables(dashboard)]:
        assert not re.search(r"\$(?!__|\d)", re.sub(r'=~"\$\w+\|?"|\(\$price_\w+\)', "", query)), query


@each_dashboard
def test_a_panel_that_names_an_alert_has_its_levels(dashboard):
    for panel in panels(dashboard):
        for name in re.findall(r"(?:Colours|Lines): (\w+)", panel["description"]):
            config = panel["fieldConfig"]
            found = [p["value"] for o in config["overrides"] for p in o["properties"] if p["id"] == "thresholds"]
            levels = [{step["value"] for step in t["steps"][1:]} for t in found or [config["defaults"]["thresholds"]]]
            assert {VALUES["alerts"][name]["fire"], VALUES["alerts"][name]["clear"]} in levels, panel["title"]


def test_links_lead_from_the_whole_to_the_part_and_set_variables_that_exist():
    by_uid = {dashboard["uid"]: dashboard for dashboard in DASHBOARDS.values()}
    routes = set()
    for name, dashboard in DASHBOARDS.items():
        for panel in panels(dashboard):
            for uid, query in re.findall(r'"/d/([\w-]+)\?([^"]*)', json.dumps(panel)):
                routes.add((name, uid.removeprefix("rigvitals-")))
                for variable, field in re.findall(r"var-(\w+)=\$\{__data\.fields\.(\w+):percentencode\}", query):
                    assert variable in [found["name"] for found in variables(by_uid[uid])]
                    assert field in panel["transformations"][-1]["options"]["indexByName"]
    assert routes >= {("fleet", "node"), ("fleet", "workloads"), ("node", "gpu"), ("gpu", "workloads")}
    assert routes >= {("usage", "node"), ("usage", "workloads")}


def test_the_fleet_reads_only_recorded_series_and_draws_no_line_a_node():
    for panel in panels(DASHBOARDS["fleet"]):
        for target in panel["targets"]:
            assert not re.search(r"(?<![\w:])(gpu|node|workload|rigvitals)_\w+(?![\w:])", target["expr"])
            assert not target["range"] or target["expr"].startswith("sum(fleet:")


@each_dashboard
def test_no_graph_reads_a_series_of_every_node(dashboard):
    for query in (target["expr"] for panel in panels(dashboard) for target in panel["targets"] if target["range"]):
        bare = re.sub(
            r'fleet:[\w:]+\{[^}]*\}|[\w:]+\{[^}]*"\$(node|hosts|workload|policy)"[^}]*\}|\w+ ?\(|\$\w+', "", query
        )
        assert "_" not in bare, query


@each_dashboard
def test_every_selector_follows_the_chosen_cluster_and_every_join_matches_on_it(dashboard):
    queries = [target["expr"] for panel in panels(dashboard) for target in panel["targets"]]
    for query in queries + [variable["query"] for variable in variables(dashboard) if variable["name"] != "cluster"]:
        selectors = re.findall(r"\{.*?\}", query)
        assert selectors, query
        assert all('cluster=~"$cluster' in selector for selector in selectors), query
        assert all("cluster" in labels for labels in re.findall(r"\b(?:on|by) \((.*?)\)", query)), query


def test_the_timeline_has_a_word_for_every_bottleneck():
    (panel,) = [panel for panel in panels(DASHBOARDS["workloads"]) if panel["title"] == "Bottleneck"]
    words = [result["text"] for result in panel["fieldConfig"]["defaults"]["mappings"][0]["options"].values()]
    assert sorted(words) == sorted(bottlenecks.ADVICE)
