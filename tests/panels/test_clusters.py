"""One Prometheus with two clusters, held against two that each have one of them and no `cluster` label."""

import pytest

from tests.deploy.dashboards import ALL, DASHBOARDS
from tests.panels.series import CLUSTERS, EVERYTHING
from tests.panels.viewer import looks, row


def seen(page):
    """All that a page shows, as a sorted list of words: the panel, any cluster, then names, texts and colours."""
    found = [(title, one[:3]) for title, shown in (*page.stats.items(), *page.graphs.items()) for one in shown]
    for title, rows in page.tables.items():
        for cells in rows:
            cluster = cells["cluster"].text if "cluster" in cells else ""
            rest = [word for name, cell in cells.items() if name != "cluster" and cell.text for word in cell[:3]]
            found.append((title, (cluster, *rest)))
    return sorted([title, *" ".join(words).split()] for title, words in found)


def named(cluster, page):
    return [[title, cluster, *words] for title, *words in seen(page)]


@pytest.mark.parametrize("cluster", CLUSTERS)
@pytest.mark.parametrize("name", DASHBOARDS)
def test_a_chosen_cluster_looks_as_if_it_were_alone(viewers, name, cluster):
    among_others = seen(viewers["both"].open(name, cluster=cluster, **EVERYTHING))
    unnamed = sorted([word for word in words if word != cluster] for words in among_others)
    assert unnamed == seen(viewers[cluster].open(name, **EVERYTHING))


@pytest.mark.parametrize("name", [name for name in DASHBOARDS if name != "fleet"])
def test_with_all_chosen_each_cluster_has_its_own_figures_lines_and_rows(viewers, name):
    apart = [words for cluster in CLUSTERS for words in named(cluster, viewers[cluster].open(name, **EVERYTHING))]
    assert seen(viewers["both"].open(name, **EVERYTHING)) == sorted(apart)


def test_the_fleet_adds_the_clusters_up_and_lists_their_nodes_apart(both):
    page = both.open("fleet")
    assert (page.offered["cluster"], page.chosen["cluster"]) == (["east", "west"], ALL)
    assert {title: looks(shown)[0] for title, shown in page.stats.items()} == {
        "Unhealthy GPUs": "2",
        "Missing GPUs": "0",
        "Unhealthy nodes": "2",
        "Silent nodes": "1",
        "GPUs": "8",
        "Allocated": "75%",
        "Busy": "31.3%",
        "Wasted GPU-hours": "3.50",
        "GPU energy": "1.34 kWh",
    }
    assert [line[:2] for line in page.graphs["GPU power"]] == [("power", "1.34 kW")]
    assert [row(page.tables["Most waste"], cluster=c, node="007")["GPUs"].text for c in CLUSTERS] == ["1.10", "1.40"]


def test_a_policy_that_has_no_cluster_shows_whichever_is_chosen(both):
    page = both.open("autoscaling", cluster="west", policy="workers")
    assert page.offered["policy"] == ["web", "workers"]
    assert looks(page.stats["After a scale-in"]) == ("one replica", "text")


def test_a_node_that_is_up_does_not_pass_for_its_silent_namesake(both):
    assert [one[:2] for one in both.open("node", node="flaky").stats["Memory used"]] == [("west", "30%")]
    assert looks(both.open("node", cluster="east", node="flaky").stats["Memory used"]) == ("No data", "text")


def test_a_user_is_not_shown_the_job_of_the_same_id_in_another_cluster(both):
    shown = seen(both.open("workloads", user="carol", workload="4242"))
    assert ["GPU energy", "west", "400", "Wh", "text"] in shown
    assert [words for words in shown if "east" in words] == []


@pytest.mark.parametrize("name", ["fleet", "node", "gpu", "workloads"])
def test_every_link_leads_to_the_cluster_of_its_row(both, name):
    for title, rows in both.open(name, **EVERYTHING).tables.items():
        cells = next(one for one in rows if one["cluster"].text == "west")
        for cell in (cell for cell in cells.values() if cell.link):
            chosen = both.follow(cell.link).chosen
            assert (chosen["cluster"], chosen[cell.name]) == (["west"], [cell.value]), title
