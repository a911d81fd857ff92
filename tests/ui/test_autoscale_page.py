"""The page of `autoscale simulate --html`, as someone who was sent the file sees it."""

import dataclasses
from datetime import datetime, timedelta

import pytest

from rigvitals.autoscale.policy import Policy
from rigvitals.cli import main
from tests.autoscale.support import VLLM, policy_file
from tests.support.pages import assert_usable_in_every_look
from tests.ui.saved_pages import Drawn, missing_from, spy_on_labels

TRAP = "</script><img src=x onerror=alert(1)>"
# Six hours from 21:00 on 1 March, without 22:00 to 22:20 and 00:00 to 02:00.
MINUTES = [*range(60), *range(80, 180), *range(300, 360)]


@pytest.fixture
def shown(tmp_path, visit):
    def shown(stamp, *flags, unit="", **policy):
        start = datetime(2026, 3, 1, 21)
        rows = [f"{stamp(start + timedelta(minutes=m), m)},{32 if m == 120 else 8}{unit}\n" for m in MINUTES]
        (trace := tmp_path / "load.csv").write_text("timestamp,value\n" + "".join(rows))
        files = [policy_file(tmp_path, **policy), "--trace", trace, "--html", tmp_path / "page.html"]
        assert main(["autoscale", "simulate", *map(str, files), *flags]) == 0
        return visit((tmp_path / "page.html").as_uri(), locale="en-US", timezone_id="America/Los_Angeles")

    return shown


def table(page, name):
    rows = page.get_by_role("group", name=name).locator("tbody tr").all_inner_texts()
    return {row.split("\t")[0]: row.split("\t")[1] for row in rows}


def test_the_page_has_the_policy_the_trace_the_terms_and_every_warning(shown, capsys):
    keys = {"signal": ["memory", "cpu"], "baseline": {"memory": 0.45}, "min_replicas": 2, "max_replicas": 3}
    keys |= {"scale_in_below": 0.88, "startup": "3m", "deployment": "web", "nodes": {"job": TRAP}, "cluster": "east"}
    page = shown(lambda at, _: at, "--signal", "memory", "--capacity", "16GiB", unit=" GiB", **keys)
    output, errors = capsys.readouterr()
    text, policy = page.locator("main").inner_text(), table(page, "The policy")
    assert missing_from(page, errors, at_least=3) == []
    assert all(line in text for line in output.split("\n\n")[1].splitlines())
    wanted = {"signal": "memory, cpu", "baseline": "memory: 45 %, cpu: 0 %", "deployment": "web", "cluster": "east"}
    wanted |= {"scale_out_above": "90 %", "scale_in_below": "88 %", "min_replicas": "2", "max_replicas": "3"}
    assert policy.items() >= (wanted | {"startup": "3m", "window": "5m", "nodes": f'{{job="{TRAP}"}}'}).items()
    fields = {field.name.removesuffix("_s") for field in dataclasses.fields(Policy)}
    assert fields - policy.keys() == {
        "baselines",
        "target",
        "pods",
        "queries",
        "capacities",
        "wake",
    }  # no new key is left off
    meanings = table(page, "What the columns mean")
    assert list(meanings) == page.get_by_role("group", name="Results").locator("th").all_inner_texts()[1:]
    assert "within 30 minutes" in meanings["flaps"]
    assert list(table(page, "The autoscalers")) == list(table(page, "Results"))
    trace = table(page, "The trace")
    assert trace["values"] == "up to 32.0 GiB; 16.0 GiB is taken as one replica's worth of demand"
    assert trace["time"] == "6.0 h, from 2026-03-01 21:00:00 to 2026-03-02 03:00:00 as in the trace"
    assert ("Only the trace's signal" in text, "sees the true demand" in text) == (True, True)

    plot = Drawn(page, "rigvitals", seconds=360)
    assert plot.readout()[1]["demand"] == "0.5 replicas to 2 replicas"
    assert plot.ink(185, 295) is None
    assert set(plot.point_at(240, 0.5)[1].values()) == {"no reading"}
    values = plot.point_at(70, 0.5)[1]
    assert (values["load"], values["load assumed in a gap"]) == ("no reading", "1.4 replicas")
    assert {"2026-03-01", "2026-03-02", "23:00", "time, as in the trace"} <= spy_on_labels(page)
    assert_usable_in_every_look(page)


def test_the_page_says_which_baseline_was_simulated_and_names_the_signal_in_words(shown):
    keys = {"signal": ["memory", "cpu"], "baseline": {"memory": 0.45, "cpu": 0.1}}
    page = shown(lambda at, _: at, "--signal", "cpu", "--baseline", "0.2", "--peak", "1", **keys)
    text = page.locator("main").inner_text()
    assert table(page, "The policy")["baseline"] == "memory: 45 %, cpu: 10 % (simulated with 20 %, from --baseline)"
    assert table(page, "The trace")["signal"] == "CPU load, on a baseline of 20 % of a replica"
    assert "above 90 % CPU load" in text
    assert "between two scale-outs is the longer of this and startup" in text


def test_the_page_of_a_model_server_has_its_keys_its_waits_and_what_they_assume(shown):
    keys = VLLM | dict(
        queries={"own": f'a{{b="{TRAP}"}}'}, capacity={"vllm": 16, "own": 2}, min_replicas=0, wake="held"
    )
    page = shown(lambda at, _: at, "--signal", "vllm", "--capacity", "8", "--service-time", "3s", **keys)
    wanted = {"capacity": "vllm: 16, own: 2", "queries: own": keys["queries"]["own"], "wake": "held"}
    assert table(page, "The policy").items() >= wanted.items()
    columns = page.get_by_role("group", name="Results").locator("th").all_inner_texts()[1:]
    assert (list(table(page, "What the columns mean")), columns[-1]) == (columns, "p95 wait")
    assert "on the requests that wait alone" in table(page, "The autoscalers")["keda"]
    assert "Each runs for 3 s" in page.locator("main").inner_text()


@pytest.mark.parametrize(
    ("stamp", "start"),
    [
        (lambda at, _: f"{at.isoformat()}+02:00", "2026-03-01 19:00:00 UTC (0:00:00 elapsed)"),
        (lambda _, minute: 1_772_398_800 + 60 * minute, "2026-03-01 21:00:00 UTC (0:00:00 elapsed)"),
        (lambda _, minute: 60 * minute, "0:00:00 elapsed"),
    ],
    ids=["a zone", "Unix time", "offsets"],
)
def test_a_time_says_which_clock_it_is_of(shown, stamp, start):
    plot = Drawn(shown(stamp, "--peak", "1", min_replicas=2), "hpa")
    plot.figure.locator(".plot").press("Home")
    assert plot.readout()[0] == start
