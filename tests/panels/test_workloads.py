"""The Workloads dashboard: whose a job is, and what is left of one that has ended."""

import pytest

from tests.panels.viewer import looks, row, texts


@pytest.mark.parametrize(
    ("chosen", "offered", "on_gpus"),
    [
        ({}, ["4100", "4242", "4243", "4300", "team/train", "team/web"], ["4242", "4243", "team/train"]),
        ({"user": "alice"}, ["4100", "4242"], ["4242"]),
        ({"user": ["alice", "bob"]}, ["4100", "4242", "4243"], ["4242", "4243"]),
        ({"account": "0815"}, ["4242"], ["4242"]),
        ({"user": "alice", "account": "chem"}, ["4100"], []),
    ],
)
def test_user_and_account_narrow_the_picker_and_the_table(east, chosen, offered, on_gpus):
    page = east.open("workloads", **chosen)
    assert page.offered["workload"] == offered
    assert sorted(one["workload"].text for one in page.tables["GPU workloads"]) == on_gpus


def test_the_holders_of_gpus_are_listed_with_user_and_account_where_they_have_them(east):
    assert texts(east.open("workloads").tables["GPU workloads"]) == [
        ["workload", "user", "account", "GPUs idle", "GPUs", "Memory of limit"],
        ["4242", "alice", "0815", "0.100", "1", "31.3%"],
        ["4243", "bob", "", "1", "1", "1.56%"],
        ["team/train", "", "", "0.500", "1", "87.5%"],
    ]


def test_a_click_on_a_workload_keeps_the_user(east):
    link = row(east.open("workloads", user=["alice", "bob"]).tables["GPU workloads"], user="bob")["workload"].link
    page = east.follow(link)
    assert (page.chosen["user"], page.chosen["workload"]) == (["alice", "bob"], ["4243"])
    assert looks(page.stats["GPUs busy"]) == ("0%", "red")


def test_a_running_pod(east):
    page = east.open("workloads", workload="team/train")
    assert {title: looks(shown) for title, shown in page.stats.items()} == {
        "Out of memory in": ("1 hour", "yellow"),
        "Memory of limit": ("87.5%", "yellow"),
        "OOM kills": ("2", "red"),
        "GPUs busy": ("50%", "green"),
        "Starved": ("100%", "red"),
        "GPU energy": ("250 Wh", "text"),
    }
    assert {line.name.split()[-1]: line.text for line in page.graphs["Memory against its limit"]} == {
        "kube": "56 GiB",
        "peak": "60 GiB",
        "limit": "64 GiB",
    }
    assert [line[:2] for line in page.graphs["Time a step"]] == [("bert rank 0", "333 ms")]


def test_each_chosen_workload_has_its_state_and_its_peak(east):
    rows = east.open("workloads", workload=["4100", "4242", "4300", "team/web"]).tables["Chosen workloads"]
    assert texts(rows) == [
        ["workload", "user", "account", "node", "State", "Peak memory", "Limit", "OOM kills"],
        ["4100", "alice", "chem", "007", "not running", "64 GiB", "64 GiB", "1"],
        ["4242", "alice", "0815", "007", "running", "24 GiB", "64 GiB", "0"],
        ["4300", "dave", "", "flaky", "node silent", "6 GiB", "64 GiB", "0"],
        ["team/web", "", "", "kube", "running", "5 GiB", "64 GiB", "0"],
    ]


def test_a_kill_counts_though_its_series_is_new_but_not_if_it_is_older_than_the_time_range(east):
    assert looks(east.open("workloads", workload="4100").stats["OOM kills"]) == ("1", "red")
    assert looks(east.open("workloads", workload="team/web").stats["OOM kills"]) == ("0", "green")


def test_a_job_that_has_ended_is_given_no_forecast_and_no_training_run_of_its_node(east):
    ended, running = east.open("workloads", workload="4100"), east.open("workloads", workload="4242")
    assert looks(ended.stats["Out of memory in"]) == ("No data", "text")
    assert [line[:2] for line in running.graphs["Training speed"]] == [("of-4242 rank 0", "4")]
    assert ended.messages.get("Training speed") == "not published"
