"""The rules and dashboards on 1,000 nodes. It counts work; benchmarks/fleet.py prints the times."""

import pytest

from benchmarks.fleet import Shape, measure, widened
from tests.deploy.chart import GROUPS
from tests.support.scrapes import Scrape


def test_a_copy_of_the_demo_has_the_cpus_and_pods_asked_for_and_names_of_its_own(serve):
    demo = serve("--demo").until(lambda scrape: "workload_info" in scrape.names)
    copy = Scrape(widened(demo.text, Shape(cpus=256, pods=110)).decode())
    assert len(copy.select("node_cpu_seconds_total", mode="idle")) == 256
    assert len(copy.select("workload_info", namespace="<team>")) == 110
    names = [value for s in copy.samples for label, value in s.labels.items() if label in ("uuid", "pod", "workload")]
    assert {name[-7:] for name in names if name} == {"-<node>"}


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_a_thousand_nodes_need_little_work_of_any_dashboard_query(tmp_path):
    result = measure(tmp_path, Shape(nodes=1000, rule_interval=60, clusters=4))
    assert (result.gpus, result.rule_errors) == (8000, {})
    assert {rule.group for rule in result.rules} >= {group["name"] for group in GROUPS}
    # Usage reads every evaluation of a day: the cost has three figures of 100 rows, 2,880 times each.
    most = {"usage": 1_200_000}
    assert [query for query in result.queries if query.samples > most.get(query.dashboard, 500_000)] == []
    assert [query for query in result.queries if query.dashboard == "fleet" and not 0 < query.series <= 100] == []
